"""What a lab's notebook calls: `check`, `train` and `receipt`."""

import importlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

from autograder.handin.statements import Statement
from autograder.handin.work import Work
from common import own_runs
from common.errors import KitError
from common.exercises import Exercise, open_task
from common.notebooks import is_being_graded, run_in_notebook
from common.stubs import has_return

from . import kernel
from .folder import (
    FOLDER,
    files_to_hand_in,
    format_receipt,
    is_attempted,
    load_exercise,
    parse_files,
    released,
)
from .tools import explaining


def read_work() -> Work:
    """If Colab does not send the notebook, the exercises are taken from the kernel alone."""
    files = files_to_hand_in()
    if kernel.is_on_colab():
        with suppress(KitError):
            files |= kernel.read_submission()
    return parse_files(files)


def find_exercise(name: str, work: Work, is_this_lab: bool = True) -> Exercise:
    """The definition that the grader will take: its own cell's as last run, or else a file's."""
    (task,) = (task for task in released().tasks if task.name == name)
    executed = kernel.find_executed_definition(name)
    if executed and executed.error:
        raise KitError(f"Task {task.number}: {executed.error}")

    function: Exercise | None = kernel.get_namespace().get(name)
    stub_message = open_task(function) if function else None
    if function and stub_message is None:
        return choose_definition(name, function, executed, work)
    if stub_message and executed and executed.node and has_return(executed.node):
        raise KitError(stub_message)
    if not is_attempted(name, work):
        location = "its cell above, and run that cell"
        if not is_this_lab and function is None:
            location = "the earlier lab, and save it"
        raise KitError(f"Task {task.number}: complete {name} in {location}.")
    if is_this_lab and next(iter(work.programs[name].values())).source.is_notebook:
        raise KitError(f"Task {task.number}: run the cell of {name}, and those above it.")
    saved_function: Exercise = load_exercise(name, work)
    return saved_function


def choose_definition(
    name: str, function: Exercise, executed: Statement | None, work: Work
) -> Exercise:
    """The kernel's `function`, unless the saved notebook shows that it is not the answer."""
    if executed is None or not is_attempted(name, work):
        return function
    answers = [program.statement for program in work.programs[name].values()]
    if executed.meaning in (answer.meaning for answer in answers):
        return function
    if executed.meaning in (other.statement.meaning for other in work.alternatives[name]):
        print(f"Using {name} from {answers[0].cell.label}, as the grader will, not the other one.")
        graded_function: Exercise = load_exercise(name, work)
        return graded_function
    print(
        f"Warning: the {name} that you last ran is not the one saved in {answers[0].cell.label}, "
        "which the grader takes. Save the notebook, or run that cell again."
    )
    return function


def supply_script_names() -> None:
    """An exercise may use any name of its script, here as in the script and in the grader."""
    namespace = kernel.get_namespace()
    for file in released().scripts:
        module = sys.modules.get(Path(file).stem)
        for name, value in vars(module).items() if module else []:
            if not name.startswith("_") and name not in released().exercises:
                namespace.setdefault(name, value)


def train(script: ModuleType, options: str = "") -> None:
    """Run a lab's script from its notebook, with `options` as on its command line."""
    if is_being_graded():
        return
    with keep_runs_in_output(is_needed="--student" in options or is_lab_module(script)):
        work = read_work()
        supply_script_names()
        for name, file in released().exercises.items():
            if owner := sys.modules.get(Path(file).stem):
                try:
                    is_this_lab = owner is script or is_lab_module(script)
                    setattr(owner, name, find_exercise(name, work, is_this_lab))
                except KitError as error:
                    setattr(owner, name, still_open(str(error)))
        run_in_notebook(script, options)


def is_lab_module(script: ModuleType) -> bool:
    return script.__name__.startswith("labs.")


@contextmanager
def keep_runs_in_output(is_needed: bool) -> Iterator[None]:
    """Running a cell clears its output, and the run in it. Put that back until one replaces it."""
    from IPython.display import HTML, DisplayHandle

    paths = sorted(own_runs.FOLDER.glob("*.npz")) if is_needed else []
    links = {path: own_runs.link_to(path) for path in paths}
    handle = DisplayHandle()
    if links:
        handle.display(HTML("<br>".join(links.values())))
    yield
    if links:
        unchanged = (link for path, link in links.items() if link == own_runs.link_to(path))
        handle.update(HTML("<br>".join(unchanged)))


def still_open(reason: str) -> Exercise:
    """Stands in for an exercise. A run that needs it stops, with the reason."""

    def exercise(*_: object) -> None:
        raise KitError(reason)

    vars(exercise)["open_task"] = reason
    return exercise


def check(exercise_name: str) -> None:
    """Run the self-checks of one exercise, and print what they find."""
    if is_being_graded():
        return
    if exercise_name not in released().exercises:
        print(f"Name an exercise, in quotes: {', '.join(map(repr, released().exercises))}.")
        return
    try:
        supply_script_names()
        exercise = explaining(exercise_name, find_exercise(exercise_name, read_work()))
    except KitError as error:
        print(error)
        return
    findings = set()
    for path in sorted(FOLDER.glob("checks/test_*.py")):
        for name, test in vars(importlib.import_module(f"checks.{path.stem}")).items():
            if name.startswith("test_") and exercise_name in inspect.signature(test).parameters:
                title = name.removeprefix("test_").replace("_", " ")
                try:
                    test(exercise)
                    print(f"passed: {title}")
                except Exception as error:
                    print(f"FAILED: {title}.", "As above." if str(error) in findings else error)
                    findings.add(str(error))


def receipt() -> None:
    """Print what the grader will find: in your saved files or, on Colab, in this notebook."""
    if is_being_graded():
        return
    try:
        work = parse_files(kernel.read_submission())
    except KitError as error:
        print(error)
        return
    print(format_receipt(work))
    if not kernel.is_on_colab():
        print(kernel.describe_last_save(work))
