"""The functions that a lab's notebook calls: `check`, `train` and `receipt`."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

from autograder.submission.parsed_submission import ParsedSubmission
from autograder.submission.statements import Statement
from common import own_runs
from common.errors import KitError
from common.exercises import Exercise, describe_stub
from common.notebooks import is_being_graded, run_in_notebook
from common.stubs import has_return

from . import kernel
from .tools import wrap_exercise_errors
from .workspace import (
    WORKSPACE_DIRECTORY,
    collect_submission_files,
    format_receipt,
    get_first_candidate,
    is_attempted,
    load_exercise,
    load_release,
    parse_files,
)


def _load_current_submission() -> ParsedSubmission:
    """Parse the saved files and, on Colab, the open notebook unless that request times out."""
    files = collect_submission_files()
    if kernel.is_on_colab():
        with suppress(KitError):
            files |= kernel.read_submission_files()
    return parse_files(files)


def _find_exercise(name: str, submission: ParsedSubmission, is_this_lab: bool = True) -> Exercise:
    """Return the function `name` that the grader will use, from the kernel or else from a file.

    `is_this_lab` is false for an exercise of an earlier lab, which has no cell in this notebook. If
    there is no usable definition, raise a `KitError` that tells the student how to fix that.
    """
    (task,) = (task for task in load_release().tasks if task.name == name)
    executed = kernel.find_executed_definition(name)
    if executed and executed.error:
        raise KitError(f"Task {task.number}: {executed.error}")

    function: Exercise | None = kernel.get_namespace().get(name)
    stub_message = describe_stub(function) if function else None
    if function and stub_message is None:
        return _choose_definition(name, function, executed, submission)
    if stub_message and executed and executed.node and has_return(executed.node):
        raise KitError(stub_message)
    if not is_attempted(name, submission):
        location = "its cell above, and run that cell"
        if not is_this_lab and function is None:
            location = "the earlier lab, and save it"
        raise KitError(f"Task {task.number}: complete {name} in {location}.")
    if is_this_lab and get_first_candidate(name, submission).source.is_notebook:
        raise KitError(f"Task {task.number}: run the cell of {name}, and those above it.")
    return load_exercise(name, submission)


def _choose_definition(
    name: str, function: Exercise, executed: Statement | None, submission: ParsedSubmission
) -> Exercise:
    """Return the kernel's `function`, unless the grader prefers another saved definition of `name`.

    In that case, return the preferred definition. `executed` is the statement that defined
    `function`, or `None` if it is unknown.
    """
    if executed is None or not is_attempted(name, submission):
        return function
    answers = [candidate.statement for candidate in submission.candidates[name].values()]
    if executed.normalized_ast in (answer.normalized_ast for answer in answers):
        return function
    alternatives = [candidate.statement for candidate in submission.alternatives[name]]
    if executed.normalized_ast in (alternative.normalized_ast for alternative in alternatives):
        print(f"Using {name} from {answers[0].cell.label}, as the grader will, not the other one.")
        return load_exercise(name, submission)
    print(
        f"Warning: the {name} that you last ran is not the one saved in {answers[0].cell.label}, "
        "which the grader takes. Save the notebook, or run that cell again."
    )
    return function


def _inject_script_names() -> None:
    """Add the scripts' public names to the kernel's namespace, as the grader does for exercises."""
    namespace = kernel.get_namespace()
    for file_name in load_release().scripts:
        module = sys.modules.get(Path(file_name).stem)
        if module is None:
            continue
        for name, value in vars(module).items():
            if not name.startswith("_") and name not in load_release().exercises:
                namespace.setdefault(name, value)


def train(script: ModuleType, options: str = "") -> None:
    """Run a lab's script from its notebook, with `options` as on its command line."""
    if is_being_graded():
        return
    with _keep_runs_in_output(is_needed="--student" in options or _is_lab_module(script)):
        _install_exercises(script)
        run_in_notebook(script, options)


def _install_exercises(script: ModuleType) -> None:
    """Replace each exercise in the imported scripts with the student's function, or a stub."""
    submission = _load_current_submission()
    _inject_script_names()
    for name, file_name in load_release().exercises.items():
        module = sys.modules.get(Path(file_name).stem)
        if module is None:
            continue
        is_this_lab = module is script or _is_lab_module(script)
        try:
            exercise = _find_exercise(name, submission, is_this_lab)
        except KitError as error:
            exercise = _create_stub(str(error))
        setattr(module, name, exercise)


def _is_lab_module(script: ModuleType) -> bool:
    return script.__name__.startswith("labs.")


@contextmanager
def _keep_runs_in_output(is_needed: bool) -> Iterator[None]:
    """If `is_needed`, display the saved runs' download links, and remove the stale links on exit.

    A link is stale if a new run has replaced its file. The links must be displayed again because
    running a cell clears its output, including the run that is embedded there.
    """
    from IPython.display import HTML, DisplayHandle

    paths = sorted(own_runs.RESULTS_DIRECTORY.glob("*.npz")) if is_needed else []
    links = {path: own_runs.build_download_link(path) for path in paths}
    handle = DisplayHandle()
    if links:
        handle.display(HTML("<br>".join(links.values())))
    yield
    if links:
        unchanged_links = [
            link for path, link in links.items() if link == own_runs.build_download_link(path)
        ]
        handle.update(HTML("<br>".join(unchanged_links)))


def _create_stub(reason: str) -> Exercise:
    """Return a replacement for an exercise, which raises `KitError(reason)` when it is called."""

    def raise_error(*_: object) -> None:
        raise KitError(reason)

    vars(raise_error)["open_task"] = reason  # `describe_stub` reads this attribute.
    return raise_error


def check(exercise_name: str) -> None:
    """Run the self-checks of one exercise, and print their results."""
    if is_being_graded():
        return
    if exercise_name not in load_release().exercises:
        print(f"Name an exercise, in quotes: {', '.join(map(repr, load_release().exercises))}.")
        return
    try:
        _inject_script_names()
        function = _find_exercise(exercise_name, _load_current_submission())
    except KitError as error:
        print(error)
        return
    exercise = wrap_exercise_errors(exercise_name, function)
    printed_messages = set()
    for test_name, test in _iter_self_checks(exercise_name):
        title = test_name.removeprefix("test_").replace("_", " ")
        try:
            test(exercise)
            print(f"passed: {title}")
        except Exception as error:
            message = str(error)
            print(f"FAILED: {title}.", "As above." if message in printed_messages else message)
            printed_messages.add(message)


def _iter_self_checks(exercise_name: str) -> Iterator[tuple[str, Callable[[Exercise], None]]]:
    """Yield the name and the function of each test that has the parameter `exercise_name`."""
    for path in sorted(WORKSPACE_DIRECTORY.glob("checks/test_*.py")):
        module = importlib.import_module(f"checks.{path.stem}")
        for name, test in vars(module).items():
            if name.startswith("test_") and exercise_name in inspect.signature(test).parameters:
                yield name, test


def receipt() -> None:
    """Print the answers that the grader will find in your saved files or this Colab notebook."""
    if is_being_graded():
        return
    try:
        submission = parse_files(kernel.read_submission_files())
    except KitError as error:
        print(error)
        return
    print(format_receipt(submission))
    if not kernel.is_on_colab():
        print(kernel.describe_last_save(submission))
