"""Erases a student from the files of a class directory, and searches for what remains."""

from __future__ import annotations

import re
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

from autograder.erasure.plan import ErasurePlan
from autograder.gradebook.gradebook import Gradebook
from autograder.lms.entries import ARCHIVE_ERRORS
from autograder.lms.roster import STUDENT_OR_NAME_HEADERS
from autograder.lms.table import Table
from autograder.storage.file_names import sanitize_file_name
from autograder.sync.workbook_file import MissingTableError, Workbook
from common.files import TEMPORARY_PREFIX, write_atomically

GENERATED_PATTERNS = (
    *("grades.csv", "report.html", ".cache", "upload", f"**/{TEMPORARY_PREFIX}*"),
    *("marks-history/upload-*", "marks-history/download.json"),
)
"""The paths that mention many students, and that a command can generate again."""
UNSEARCHED_NAMES = ("class.db", "record.zip")
"""The release bundle has no student's data, and the database's texts are also in other files."""
MAX_SEARCHED_BYTES = 2**28


def erase_from_files(plan: ErasurePlan, gradebook: Gradebook) -> None:
    """Erase the student from every file but `class.db`. Import the workbooks' grades first."""
    directory = gradebook.directory
    for path in [*directory.glob("[!.~]*.xlsx"), *directory.glob("marks-history/*.xlsx")]:
        _erase_from_workbook(path, plan)
    extensions_path = gradebook.extensions_path
    if extensions_path and extensions_path.is_relative_to(directory.resolve()):
        _erase_from_table(extensions_path, plan)
    paths = [path for pattern in GENERATED_PATTERNS for path in directory.glob(pattern)]
    paths += [directory / sanitize_file_name(student) for student in plan.former_students]
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _erase_from_workbook(path: Path, plan: ErasurePlan) -> None:
    try:
        workbook = Workbook(path)
    except MissingTableError:
        return  # the instructor's own workbook; `find_mentions` lists it
    workbook.keeps_history = False
    for row in workbook.data_rows:
        student = workbook.get_text(row, "student")
        if owner := plan.transfers.get(student):
            workbook.set_value(row, "student", owner.id)
            workbook.set_value(row, "name", owner.name)
            workbook.set_value(row, "answer", None)  # it may name the student's directory
        elif student in map(str.strip, plan.students):
            workbook.erase_row(row)
    workbook.save()


def _erase_from_table(path: Path, plan: ErasurePlan) -> None:
    if not path.exists():
        return
    table = Table(path, STUDENT_OR_NAME_HEADERS)
    kept_rows = [
        row
        for row in table.rows
        if not plan.is_student_key(table.get_value(row, STUDENT_OR_NAME_HEADERS))
    ]
    write_atomically(path, table.to_bytes(kept_rows))


def find_mentions(directory: Path, pattern: re.Pattern[str]) -> list[Path]:
    """Return the files under `directory` whose path or content matches `pattern`.

    The members of a zip archive, such as a workbook, are searched too. `UNSEARCHED_NAMES` are not.
    """
    return [
        path
        for path in sorted(directory.rglob("*"))
        if path.is_file()
        and path.name not in UNSEARCHED_NAMES
        and any(map(pattern.search, _read_texts(path, directory)))
    ]


def _read_texts(path: Path, directory: Path) -> Iterator[str]:
    yield str(path.relative_to(directory))
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                with archive.open(member) as file:
                    yield _extract_text(file.read(MAX_SEARCHED_BYTES))
    except ARCHIVE_ERRORS:
        yield _extract_text(path.read_bytes())


def _extract_text(data: bytes) -> str:
    """Return `data` without base64, or "" if it is binary. Both match a short id by chance."""
    return (
        "" if b"\0" in data else re.sub(r"[A-Za-z0-9+/]{200,}", "", data.decode(errors="replace"))
    )
