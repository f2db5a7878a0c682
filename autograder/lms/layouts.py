"""Detects the layout of a download: an LMS's, nbgrader's, plain directories, or one submission."""

from __future__ import annotations

import bisect
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path, PurePosixPath

from dateutil import parser

from autograder.grading.results import Identity
from autograder.lms import load_adapters
from autograder.lms.download import Download, IdSource, Submission
from autograder.lms.entries import (
    ARCHIVE_ERRORS,
    CODE_SUFFIXES,
    ArchiveEntry,
    create_opener,
    is_ignored_name,
    list_directory,
    list_zip,
    normalize_path,
    read_text_prefix,
)
from autograder.submission.formats import VENV_MARKER_FILES
from common.errors import KitError

PLAIN_LAYOUTS = ("one", "folders")
"""The values of `--layout` besides "auto" and the names of the adapters."""
KIT_DIRECTORIES = ("common", "checks", "expert_data", "figures", "labs")
"""The directories of a release, whose names are therefore not student ids."""
SOURCE_SUFFIXES = (".py", ".ipynb")
GENERIC_WORDS = """
    my final v lab hw homework assignment oblig task exercise project report solution solutions work
    code files archive download handout submission student
""".split()
"""The words that identify no student. See `_is_generic_name`."""
NBGRADER_TIMESTAMP_FILE = "timestamp.txt"


@contextmanager
def open_download(
    path: Path, layout: str, labs: Sequence[str], stems: Sequence[str], output_directory: Path
) -> Iterator[Download]:
    """Yield the submissions at `path`. Their entries can be opened until the context exits.

    `layout`, `labs` and `stems` are as in `parse_download`. `output_directory` is never read,
    even if it is inside `path`.
    """
    layouts = ["auto", *PLAIN_LAYOUTS, *load_adapters()]
    if layout not in layouts:
        raise KitError(f"--layout must be one of {', '.join(layouts)}, but is '{layout}'.")
    with ExitStack() as stack:
        is_directory = path.is_dir()
        is_zip = not is_directory and path.suffix.lower() == ".zip"
        try:
            if is_directory:
                entries = list(list_directory(path, excluded_directory=output_directory.resolve()))
            elif is_zip:
                entries = list_zip(stack.enter_context(zipfile.ZipFile(path)))
            else:
                entries = [_create_file_entry(path)]
                layout = "one"
        except OSError as error:
            raise KitError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
        except ARCHIVE_ERRORS as error:
            raise KitError(f"{path} is damaged or is not a zip; download it again.") from error
        if not entries:
            raise KitError(f"{path} contains no files.")

        download = parse_download(
            [replace(entry, source_path=entry.path) for entry in entries],
            name=normalize_path(path.resolve().name if is_directory else path.stem),
            is_zip=is_zip,
            layout=layout,
            labs=labs,
            stems=stems,
        )
        submissions = download.submissions.values()
        if not submissions:
            raise KitError(
                f"{path} contains no student's files. If it is one submission, pass --layout one."
            )
        download.path = path.resolve()
        download.is_single_submission = any(
            submission.identity.layout == "one" for submission in submissions
        )
        if download.is_single_submission and is_zip:
            download.archive_dates = [path.stat().st_mtime]
        download.sizes = {entry.path: entry.size for entry in entries}
        for submission in submissions:
            submission.id_source = _find_id_source(submission.identity, is_directory, stems)
        yield download


def parse_download(
    entries: list[ArchiveEntry],
    *,
    name: str,
    is_zip: bool,
    layout: str,
    labs: Sequence[str],
    stems: Sequence[str],
) -> Download:
    """Return `entries` grouped by student, according to `layout`, the value of `--layout`.

    `name` becomes the student id if the entries are one submission. `labs`, joined by hyphens,
    is the name of the nbgrader assignment. `stems` has the names, without suffixes, of the files
    that students edit.
    """
    visible_entries = _select_visible_entries(entries)
    if layout == "auto" and (download := _detect_lms_download(visible_entries)):
        return download
    if adapter := load_adapters().get(layout):
        download = adapter.parse_download(visible_entries)
        if not _has_wrapper_directory(visible_entries, download):
            if not download.submissions:
                raise KitError(f"No file name has the format of a download from {adapter.title}.")
            return download

    if layout != "one" and _find_nbgrader_assignments(visible_entries):
        return _parse_nbgrader_layout(visible_entries, assignment="-".join(labs))

    root = _find_single_root(visible_entries)
    if root is not None and layout not in PLAIN_LAYOUTS:
        return parse_download(
            [replace(entry, path=entry.path.partition("/")[2]) for entry in visible_entries],
            name=name if is_zip else root,
            is_zip=is_zip,
            layout=layout,
            labs=labs,
            stems=stems,
        )
    if layout == "auto":
        layout = "one" if _is_single_submission(visible_entries, is_zip, stems) else "folders"
    if layout == "one":
        return Download({name: Submission(Identity(student=name), entries)})

    download = _parse_directory_layout(visible_entries, stems)
    for entry in set(entries).difference(visible_entries):
        is_generated = any(map(is_ignored_name, entry.path.split("/")))
        if entry.suffix in CODE_SUFFIXES and not is_generated:
            bisect.insort(download.unassigned, entry.path)
    return download


def _create_file_entry(path: Path) -> ArchiveEntry:
    status = path.stat()
    return ArchiveEntry(
        path=normalize_path(path.name),
        size=status.st_size,
        open=create_opener(path),
        modified=status.st_mtime,
    )


def _get_top_level_name(entry: ArchiveEntry) -> str:
    return entry.path.partition("/")[0]


def _select_visible_entries(entries: Sequence[ArchiveEntry]) -> list[ArchiveEntry]:
    """Return the entries whose top-level name is not hidden, generated, or training output.

    `runs/` counts as training output if it contains a run's `config.json` and no code.
    """
    run_entries = [entry for entry in entries if entry.path.startswith("runs/")]
    has_run = any(re.fullmatch(r"runs/[^/]+/config\.json", entry.path) for entry in run_entries)
    is_output = has_run and not any(entry.suffix in CODE_SUFFIXES for entry in run_entries)

    def is_hidden(name: str) -> bool:
        is_dotfile = name.startswith(".") and name != ".."
        return is_ignored_name(name) or is_dotfile or (name == "runs" and is_output)

    return [entry for entry in entries if not is_hidden(_get_top_level_name(entry))]


def _detect_lms_download(entries: Sequence[ArchiveEntry]) -> Download | None:
    """Return the result of the only adapter that recognizes `entries`, or `None` if none does."""
    adapters = load_adapters()
    for has_ambiguous_names in (False, True):
        matches = {}
        for layout, adapter in adapters.items():
            if adapter.has_ambiguous_names == has_ambiguous_names:
                download = adapter.parse_download(entries)
                if adapter.matches_download(download):
                    matches[layout] = download
        if len(matches) > 1:
            titles = " and ".join(adapters[layout].title for layout in matches)
            options = ", or ".join(f"--layout {layout}" for layout in matches)
            raise KitError(f"The file names match both {titles}. Pass {options}.")
        if matches:
            return next(iter(matches.values()))
    return None


def _find_single_root(entries: Sequence[ArchiveEntry]) -> str | None:
    """Return the name of the top-level directory that contains all `entries`, if there is one."""
    top_level_names = set(map(_get_top_level_name, entries))
    if len(top_level_names) == 1 and all("/" in entry.path for entry in entries):
        return top_level_names.pop()
    return None


def _has_wrapper_directory(entries: Sequence[ArchiveEntry], download: Download) -> bool:
    """Return whether all `entries` are inside one directory that is not a student's."""
    has_no_student = all(student.endswith("-submissions") for student in download.submissions)
    return has_no_student and _find_single_root(entries) is not None


def _is_single_submission(
    entries: Sequence[ArchiveEntry], is_zip: bool, stems: Sequence[str]
) -> bool:
    """Return whether `entries` are one student's files, rather than those of a class."""
    top_level_files = [entry for entry in entries if "/" not in entry.path]
    code_directory_count = len(_find_code_directories(entries))
    has_released_file = any(
        entry.path.lower().startswith(tuple(stems)) and entry.suffix in (*SOURCE_SUFFIXES, ".md")
        for entry in top_level_files
    )
    if has_released_file:
        return code_directory_count < 2
    code_files = [entry for entry in top_level_files if entry.suffix in CODE_SUFFIXES]
    has_source_file = any(entry.suffix in SOURCE_SUFFIXES for entry in code_files)
    if has_source_file and len(code_files) > 1 and code_directory_count < 2:
        raise KitError(
            f"Are {code_files[0].path} and {code_files[1].path} from one student, or from two? "
            "Pass --layout one, or --layout folders."
        )
    if is_zip:
        return code_directory_count + len(code_files) < 2
    directories = {_get_top_level_name(entry) for entry in entries if "/" in entry.path}
    has_only_kit_directories = all(name.startswith(KIT_DIRECTORIES) for name in directories)
    return len(code_files) < 2 and code_directory_count == 0 and has_only_kit_directories


def _find_code_directories(entries: Sequence[ArchiveEntry]) -> set[str]:
    """Return the top-level directories that may contain a student's code.

    `KIT_DIRECTORIES` are excluded. A virtual environment is included only if its top level has a
    code file.
    """
    venvs = set()
    with_code = set()
    with_direct_code = set()
    for entry in entries:
        directory, separator, inner_path = entry.path.partition("/")
        if not separator:
            continue
        if inner_path.startswith(VENV_MARKER_FILES):
            venvs.add(directory)
        if entry.suffix in CODE_SUFFIXES:
            with_code.add(directory)
            if "/" not in inner_path:
                with_direct_code.add(directory)
    return with_code - set(KIT_DIRECTORIES) - (venvs - with_direct_code)


def _find_nbgrader_assignments(entries: Sequence[ArchiveEntry]) -> set[str]:
    """Return each ASSIGNMENT that occurs in a path STUDENT/ASSIGNMENT/timestamp.txt."""
    paths = (entry.path.split("/") for entry in entries)
    return {parts[1] for parts in paths if parts[2:] == [NBGRADER_TIMESTAMP_FILE]}


def _parse_nbgrader_layout(entries: Sequence[ArchiveEntry], assignment: str) -> Download:
    """Parse nbgrader's `submitted/`, whose paths are STUDENT/ASSIGNMENT/FILE.

    If `entries` have only one assignment, it is used even if its name is not `assignment`.
    """
    assignments = _find_nbgrader_assignments(entries)
    if assignment not in assignments:
        if len(assignments) > 1:
            names = " and ".join(sorted(assignments))
            advice = f"but no '{assignment}'" if assignment else "so choose one with --release"
            raise KitError(f"The download contains the assignments {names}, {advice}.")
        (assignment,) = assignments

    download = Download()
    for entry in entries:
        student, _, student_path = entry.path.partition("/")
        directory, _, file_path = student_path.partition("/")
        if not file_path or directory not in assignments:
            download.unassigned.append(entry.path)
        elif directory == assignment:
            identity = Identity(student=student, layout="folders")
            submission = download.assign_entry(identity, replace(entry, path=file_path))
            if file_path == NBGRADER_TIMESTAMP_FILE and (timestamp := _read_timestamp(entry)):
                submission.identity.submitted = timestamp
    return download


def _read_timestamp(entry: ArchiveEntry) -> datetime | None:
    """Return the time in the file `entry`, or `None` if it cannot be parsed.

    An example is "2027-03-01 22:10:00.123456 UTC". The default time zone is UTC.
    """
    try:
        timestamp: datetime = parser.parse(read_text_prefix(entry))
    except (ValueError, OverflowError):
        return None
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=timezone.utc)


def _parse_directory_layout(entries: Sequence[ArchiveEntry], stems: Sequence[str]) -> Download:
    """Group `entries` by student directory, or by file name as in `ada.py` and `ada_answers.md`."""
    download = Download()

    def assign_entry(student: str, entry: ArchiveEntry) -> None:
        identity = Identity(student=student, layout="folders")
        download.assign_entry(identity, replace(entry, path=entry.path.split("/", 1)[-1]))

    remaining_entries = []
    for entry in entries:
        can_define_student = "/" in entry.path or entry.is_link or entry.suffix in CODE_SUFFIXES
        if can_define_student and (owner := _infer_owner(entry, stems)):
            assign_entry(owner, entry)
        else:
            remaining_entries.append(entry)

    # A PDF that names no known student defines a new one, so PDFs come first.
    for entry in sorted(remaining_entries, key=lambda entry: entry.suffix != ".pdf"):
        students = _find_students_in_path(entry.path, download.submissions)
        students = [name for name in students if not _is_part_of_longer_name(name, students)]
        if len(students) == 1:
            assign_entry(students[0], entry)
        elif not students and entry.suffix == ".pdf" and (owner := _infer_owner(entry, stems)):
            assign_entry(owner, entry)
        else:
            download.unassigned.append(entry.path)

    _record_ambiguous_files(download, entries, stems)
    return download


def _record_ambiguous_files(
    download: Download, entries: Sequence[ArchiveEntry], stems: Sequence[str]
) -> None:
    """Add each top-level file to the `ambiguous_files` of the other students who may own it."""
    top_level_files = [entry for entry in entries if "/" not in entry.path]
    inferred_owners = {_infer_owner(entry, stems) for entry in top_level_files}
    top_level_students = inferred_owners & download.submissions.keys()
    for entry in top_level_files:
        named_students = set(_find_students_in_path(entry.path, download.submissions))
        if entry.path in download.unassigned:
            possible_owners = named_students or top_level_students
        elif entry.suffix in CODE_SUFFIXES:
            # `ada_v2.py` may belong to the student `ada`, or to another student `ada_v2`.
            possible_owners = named_students - {_infer_owner(entry, stems)}
        else:
            continue
        for student in possible_owners:
            download.submissions[student].ambiguous_files.append(entry.path)


def _infer_owner(entry: ArchiveEntry, stems: Sequence[str]) -> str:
    """Return the student id that the path of `entry` implies, or "" if it implies none.

    The id is the top-level directory, or else the file's stem without a trailing "handout",
    "submission" or item of `stems`. For example, `ada_answers.md` gives "ada", and `answers.md`
    gives "".
    """
    if "/" in entry.path:
        return _get_top_level_name(entry)
    kit_names = sorted([*stems, "handout", "submission"], key=len, reverse=True)
    kit_name_pattern = "|".join(map(re.escape, kit_names))
    stem = PurePosixPath(entry.path).stem.removesuffix(".tar")
    return re.sub(rf"(?i)(^|[-_ ]+)({kit_name_pattern})$", "", stem)


def _find_students_in_path(path: str, students: Iterable[str]) -> list[str]:
    """Return the `students` whose id occurs as whole words in the stem of `path`."""
    stem = PurePosixPath(path).stem
    return [student for student in students if _contains_words(stem, student)]


def _is_part_of_longer_name(name: str, names: Iterable[str]) -> bool:
    """Return whether another of `names` contains `name`, as "ada_lind" contains "ada"."""
    return any(_contains_words(other_name, name) for other_name in names if other_name != name)


def _contains_words(text: str, words: str) -> bool:
    return f" {_normalize_words(words)} " in f" {_normalize_words(text)} "


def _normalize_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def _find_id_source(identity: Identity, is_directory: bool, stems: Sequence[str]) -> IdSource:
    """Return the source of `identity.student`. `is_directory` is true for a directory download."""
    is_generic = _is_generic_name(identity.student, stems)
    if identity.layout == "one":
        return IdSource.DIRECTORY_NAME if is_directory and not is_generic else IdSource.FILE_NAME
    if identity.layout == "folders" and is_generic:
        return IdSource.FILE_NAME
    return IdSource.LAYOUT


def _is_generic_name(name: str, stems: Sequence[str]) -> bool:
    """Return whether `name` identifies no student, as with "my final lab 2".

    A generic name consists only of `GENERIC_WORDS`, words of `stems` and numbers.
    """
    if re.fullmatch(r"(student|submission)[-_ ]?\d+", name.casefold()):
        return False  # The number identifies one student of the class.
    name_words = set(re.findall(r"[^\W\d_]+", name.casefold()))
    generic_words = {*GENERIC_WORDS, *_normalize_words(" ".join(stems)).split()}
    return bool(name_words) and name_words <= generic_words
