"""Verifies, before a release is written, that its solution earns full points and its labs run."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from importlib.metadata import packages_distributions
from pathlib import Path

from autograder.grading.bundle import ReleaseBundle
from autograder.grading.grader import Grader
from autograder.grading.options import GradingOptions
from autograder.grading.results import SubmissionResult
from autograder.grading.task import Task
from autograder.sandbox import SandboxUnavailableError
from autograder.submission.loading import write_files
from common import own_runs
from common.errors import KitError
from gailkit.release import templates
from gailkit.sources.imports import iter_imported_names
from gailkit.sources.labs import Lab
from gailkit.sources.markers import make_stub
from gailkit.sources.plan import ReleasePlan

RUN_TIMEOUT_SECONDS = 1800
MAX_OUTPUT_LINES = 12
STUB_PATTERN = re.compile(r"raise NotImplementedError\(.*\)")
FAILING_STATEMENT = 'return int("a stub")'
"""The statement that replaces each stub's `raise` when the stubs are graded.

The grader runs no hidden tests on an unchanged stub.
"""


def list_changed_labs(plan: ReleasePlan) -> list[Lab]:
    """Return the assignment's labs whose files, dependencies or data the course overrides."""
    if plan.course.demonstrations:
        return list(plan.labs.values())
    changed_labs = []
    for lab in plan.labs.values():
        dependencies = plan.resolve_dependencies(lab).values()
        if lab.is_changed or any(dependency.is_changed for dependency in dependencies):
            changed_labs.append(lab)
    return changed_labs


def require_full_points(plan: ReleasePlan, bundle: ReleaseBundle) -> None:
    """Raise `KitError` if the solution loses points under the bundle's `secret_seed`.

    Tasks that need training are not graded.
    """
    if not hasattr(os, "fork"):
        print("The solution was not graded, because the grader needs os.fork. Release under WSL 2.")
        return
    (result,) = _grade_submissions(bundle, [_build_solution_files(plan, bundle)], curves=False)
    tasks = [task for task in bundle.tasks if task.is_automatic and not task.needs_training]
    if problems := list(_find_lost_points(tasks, result)):
        raise _create_error("a correct answer would lose points", problems)


def verify_labs(plan: ReleasePlan, bundle: ReleaseBundle, labs: list[Lab]) -> None:
    """Raise `KitError` if a lab in `labs` fails its verification.

    The lab's commands must succeed, its solution must earn full points, and its stubs must earn 0.
    """
    solution = _build_solution_files(plan, bundle)
    problems = list(_find_missing_packages(bundle))
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        write_files(directory, bundle.files | solution)
        problems += _find_failing_commands(_list_commands(plan, labs), directory)
        for path in directory.glob(f"{own_runs.RESULTS_DIRECTORY}/*"):
            solution[path.name] = path.read_bytes()
    if not problems:
        problems += _find_grading_errors(bundle, solution, labs)
    if problems:
        raise _create_error("a lab failed its verification", problems)


def _create_error(reason: str, problems: list[str]) -> KitError:
    return KitError("\n  ".join([f"Nothing was written, because {reason}:", *problems]))


def _build_solution_files(plan: ReleasePlan, bundle: ReleaseBundle) -> dict[str, bytes]:
    """Return the files of a submission with the solutions and model answers, keyed by file name."""
    files = {}
    for lab in plan.released_labs.values():
        files[lab.script] = make_stub(lab.text, lab.regions, open_tasks={}).encode()
    model_answers = templates.render_answers_file(plan, bundle.release_id, with_solutions=True)
    files["answers.md"] = model_answers.encode()
    return files


def _find_missing_packages(bundle: ReleaseBundle) -> Iterator[str]:
    """Yield a message for each import that the released requirements.txt does not provide.

    Running the lab would not detect a missing requirement, because the run uses the instructor's
    installed packages.
    """
    available_modules = _collect_available_modules(bundle)
    for path, data in bundle.files.items():
        if path.endswith(".py") and not path.startswith("common/"):
            imported_names = iter_imported_names(path, data.decode())
            imported_modules = {name.partition(".")[0] for name in imported_names}
            for module in sorted(imported_modules - available_modules):
                yield f"{path} imports {module}, which is missing from `requirements` in lab.toml."


def _collect_available_modules(bundle: ReleaseBundle) -> set[str]:
    """Return the top-level modules that a student can import after installing the requirements."""
    requirements = re.findall(r"(?m)^[\w.-]+", bundle.files["requirements.txt"].decode().lower())
    modules = {Path(path).parts[0].removesuffix(".py") for path in bundle.files}
    modules |= sys.stdlib_module_names
    for module, distributions in packages_distributions().items():
        if any(name.lower().replace("_", "-") in requirements for name in distributions):
            modules.add(module)
    return modules


def _list_commands(plan: ReleasePlan, labs: list[Lab]) -> list[list[str]]:
    """Return the interpreter arguments for the scripts, self-checks and task commands of `labs`."""
    commands = [[lab.script, *shlex.split(lab.source.quick_run)] for lab in labs]
    commands.append(["-m", "pytest", *(f"checks/test_{lab.name}.py" for lab in labs)])
    for task in plan.tasks:
        source, lab = plan.task_sources[task.name]
        if source.command and lab in labs:
            commands.append(source.command)
    return commands


def _find_failing_commands(commands: list[list[str]], directory: Path) -> Iterator[str]:
    """Run `commands` in `directory`, and yield a message for each failure or timeout."""
    for arguments in commands:
        description = f"With the solution, `python3 {shlex.join(arguments)}`"
        try:
            process = subprocess.run(
                [sys.executable, "-E", *arguments],
                cwd=directory,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=RUN_TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            yield (
                f"{description} exceeds the timeout of {RUN_TIMEOUT_SECONDS} seconds. "
                "Shorten it with `quick_run` in lab.toml."
            )
            continue
        if process.returncode != 0:
            output_lines = (process.stdout + process.stderr).decode(errors="replace").splitlines()
            yield "\n    ".join([f"{description} fails:", *output_lines[-MAX_OUTPUT_LINES:]])


def _find_grading_errors(
    bundle: ReleaseBundle, solution: dict[str, bytes], labs: list[Lab]
) -> Iterator[str]:
    """Yield a message for each task of `labs` where `solution` loses points or a stub earns any."""
    stubs = {
        path: STUB_PATTERN.sub(FAILING_STATEMENT, script).encode()
        for path, script in bundle.outline.scripts.items()
    }
    solution_result, stub_result = _grade_submissions(bundle, [solution, stubs], curves=True)
    lab_names = {lab.name for lab in labs}
    tasks = [task for task in bundle.tasks if task.is_automatic and task.lab in lab_names]
    yield from _find_lost_points(tasks, solution_result)
    for task in tasks:
        if points := stub_result.task_results[task.name].points:
            yield (
                f"Task {task.number} ({task.name}): a stub earns {points:g} points. "
                "Each hidden test must call the exercise."
            )


def _find_lost_points(tasks: list[Task], result: SubmissionResult) -> Iterator[str]:
    for task in tasks:
        task_result = result.task_results[task.name]
        if task_result.points != round(task.points, 2):
            cause = task_result.fault or " ".join(task_result.messages)
            yield (
                f"Task {task.number} ({task.name}): the solution does not earn its "
                f"{task.points:g} points. {cause}"
            )


def _grade_submissions(
    bundle: ReleaseBundle, submissions: list[dict[str, bytes]], *, curves: bool
) -> list[SubmissionResult]:
    def grade_with_options(options: GradingOptions) -> list[SubmissionResult]:
        with closing(Grader(bundle, options)) as grader:
            return [grader.grade_submission(files) for files in submissions]

    try:
        return grade_with_options(GradingOptions(curves=curves))
    except SandboxUnavailableError:
        # The submissions are the instructor's own code, so they may run without a sandbox.
        return grade_with_options(GradingOptions("unconfined", curves=curves))
