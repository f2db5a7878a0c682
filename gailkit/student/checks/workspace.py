"""Collects and parses the files that are saved in this directory, in the same way as the grader."""

import atexit
import functools
import json
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from autograder.submission.candidates import SolutionCandidate
from autograder.submission.formats import (
    IGNORED_NAME_PATTERN,
    VENV_MARKER_FILES,
    FileKind,
    detect_file_kind,
)
from autograder.submission.guard import Guard, preserve_kit_modules
from autograder.submission.images import find_image_links
from autograder.submission.interpreter import STUDENT_KIND, Interpreter
from autograder.submission.loading import build_load_plans, collect_sibling_files, write_files
from autograder.submission.parsed_submission import ParsedSubmission, parse_submission
from autograder.submission.receipt import build_receipt
from autograder.submission.release_outline import ReleaseOutline, TaskOutline
from common import own_runs
from common.errors import KitError
from common.exercises import Exercise

WORKSPACE_DIRECTORY = Path(__file__).parents[1]
KIT_DIRECTORIES = {"checks", "common", "expert_data", "figures", "labs", "runs"}
"""The names of the directories that are not searched for your own modules and data."""
MAX_DATA_BYTES = 8 * 2**20
"""The maximum size, in bytes, of a data file or a subdirectory's module that is submitted."""
STATEMENT_TIMEOUT = 5
"""The CPU time limit, in seconds, for each top-level statement of your files."""


@functools.cache
def load_release() -> ReleaseOutline:
    outline = json.loads((WORKSPACE_DIRECTORY / "checks/released.json").read_bytes())
    tasks = [TaskOutline(**task) for task in outline["tasks"]]
    return ReleaseOutline(tasks, outline["texts"], outline["digests"])


@functools.cache
def load_saved_submission() -> ParsedSubmission:
    """Parse the saved files once, since they do not change during a run of the self-checks."""
    return parse_files(collect_submission_files())


def parse_files(files: dict[str, bytes]) -> ParsedSubmission:
    return parse_submission(files, load_release())


def format_receipt(submission: ParsedSubmission) -> str:
    return build_receipt(submission, load_release())


def collect_submission_files() -> dict[str, bytes]:
    """Return the contents of the files to submit, keyed by relative path.

    These are your top-level files and saved runs, and the modules, data and images that they use.
    """
    top_level_paths = [path for path in sorted(WORKSPACE_DIRECTORY.iterdir()) if path.is_file()]
    kinds = {path: _read_file_kind(path) for path in top_level_paths}
    # The excluded archives include student.zip and the previous submission.zip.
    paths = [
        path
        for path, kind in kinds.items()
        if _is_student_file(path) and kind not in (FileKind.ARCHIVE, FileKind.DATA)
    ]
    paths += sorted(WORKSPACE_DIRECTORY.glob(f"{own_runs.RESULTS_DIRECTORY}/*.npz"))
    files = _read_student_files(_index_by_relative_name(paths))

    submission = parse_files(files)
    code = "\n".join(cell.text for source in submission.sources for cell in source.cells)
    used_paths = [
        path for path, kind in kinds.items() if kind is FileKind.DATA and path.name in code
    ]
    used_paths += _iter_used_subdirectory_files(code)
    small_paths = [path for path in used_paths if path.stat().st_size <= MAX_DATA_BYTES]
    extra_paths = _index_by_relative_name(small_paths) | _find_linked_images(submission)
    return files | _read_student_files(extra_paths)


def _read_file_kind(path: Path) -> FileKind:
    with path.open("rb") as file:
        return detect_file_kind(file)


def _is_student_file(path: Path) -> bool:
    return not (path.name.startswith(".") or IGNORED_NAME_PATTERN.fullmatch(path.name))


def _index_by_relative_name(paths: Iterable[Path]) -> dict[str, Path]:
    return {path.relative_to(WORKSPACE_DIRECTORY).as_posix(): path for path in paths}


def _iter_used_subdirectory_files(code: str) -> Iterator[Path]:
    """Yield the used files in each subdirectory whose name occurs in `code`.

    A file is used if it is a Python module, or if its name occurs in `code`.
    """
    for word in sorted(set(re.findall(r"\w+", code)) - KIT_DIRECTORIES):
        directory = WORKSPACE_DIRECTORY / word
        if not directory.is_dir() or _is_virtual_environment(directory):
            continue
        for path in sorted(directory.rglob("*")):
            is_used = path.suffix == ".py" or path.name in code
            if is_used and path.is_file() and _is_student_file(path):
                yield path


def _is_virtual_environment(directory: Path) -> bool:
    return any((directory / name).exists() for name in VENV_MARKER_FILES)


def _find_linked_images(submission: ParsedSubmission) -> dict[str, Path]:
    """Return the path of each image that a written answer links to, keyed by submitted name."""
    links = []
    for parsed_file in submission.parsed_files.values():
        for passage in parsed_file.passages.values():
            links += find_image_links(passage.text)
    root = WORKSPACE_DIRECTORY.resolve()
    paths = {}
    for link in links:
        path = (WORKSPACE_DIRECTORY / link).resolve()
        if path.is_file() and _read_file_kind(path) in (FileKind.IMAGE, FileKind.PLOT):
            is_inside = path.is_relative_to(root)
            name = path.relative_to(root).as_posix() if is_inside else f"linked/{path.name}"
            paths[name] = path
    return paths


def _read_student_files(paths: dict[str, Path]) -> dict[str, bytes]:
    """Return the contents of `paths` under the same keys, without the released support files."""
    release = load_release()
    files = {name: path.read_bytes() for name, path in paths.items()}
    return {name: data for name, data in files.items() if not release.contains_file(name, data)}


def get_first_candidate(exercise: str, submission: ParsedSubmission) -> SolutionCandidate:
    return next(iter(submission.candidates[exercise].values()))


def is_attempted(exercise: str, submission: ParsedSubmission) -> bool:
    """Return whether `exercise` has a definition with valid syntax and a `return`."""
    if exercise not in submission.candidates:
        return False
    candidate = get_first_candidate(exercise, submission)
    return not (candidate.error or candidate.returns_nothing)


def load_exercise(exercise: str, submission: ParsedSubmission) -> Exercise:
    """Load and return your function named `exercise`, or raise `KitError` if loading fails.

    Your code runs on a temporary copy of your files, with training disabled.
    """
    release = load_release()
    candidates = {name: get_first_candidate(name, submission) for name in submission.candidates}
    plans = build_load_plans([exercise], candidates, release)
    directory = _create_working_directory(collect_sibling_files(plans, submission))
    guard = Guard(directory, STATEMENT_TIMEOUT)
    functions: dict[str, Any] = {}
    for plan in plans:
        interpreter = Interpreter(plan, submission.scripts, release.scripts, dict(functions), guard)
        with preserve_kit_modules():
            for _ in interpreter.execute_plan():
                pass
        functions[plan.name] = interpreter.function

    candidate = candidates[exercise]
    function: Exercise | None = functions[exercise]
    for error in interpreter.load_errors:  # The last plan is the one for `exercise`.
        is_dependency = error.statement in candidate.dependency_indices
        is_student_error = is_dependency and error.kind == STUDENT_KIND
        may_be_cause = function is None and candidate.depends_on_statement(error.statement)
        if is_student_error or may_be_cause:
            raise KitError(f"{exercise} cannot be set up: {error.reason}")
    if function is None:
        raise KitError(f"{candidate.statement.location} ran, but did not define {exercise}.")
    return function


def _create_working_directory(files: dict[str, bytes]) -> Path:
    """Return a temporary directory with `files` and the expert data. It is deleted at exit."""
    directory = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    write_files(directory, files)
    expert_data = WORKSPACE_DIRECTORY / "expert_data"
    if expert_data.exists():
        shutil.copytree(expert_data, directory / "expert_data", dirs_exist_ok=True)
    return directory
