"""Synchronises the gradebook with `marks.xlsx` and its copies.

Each row is one task of one student. Its `version` cell holds the key of the `ExportSnapshot` that
it was exported from. So only a marker's edits are imported, even from an old copy, and they apply
to the answer that the copy showed.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from autograder.gradebook.gradebook import Gradebook
from autograder.storage.digests import hash_content, hash_data
from autograder.sync import GradeSync
from autograder.sync.import_log import MAIN_WORKBOOK
from autograder.sync.workbook_export import export_rows
from autograder.sync.workbook_file import MissingTableError, Workbook
from autograder.sync.workbook_import import import_edits
from autograder.sync.workbook_reader import WorkbookReader
from common.errors import KitError
from common.files import write_atomically

UNSUPPORTED_SUFFIXES = (".csv", ".ods", ".xls", ".xlsm", ".numbers")
WORKBOOK_NAME_PATTERN = re.compile(r"[^.~].*\.xlsx", re.IGNORECASE)
"""Matches .xlsx file names, except hidden files and the lock files of spreadsheet programs."""


class WorkbookSync(GradeSync):
    """Imports and updates the workbooks in the class directory. `extra_paths` are only imported."""

    def __init__(self, gradebook: Gradebook, extra_paths: Sequence[Path] = ()) -> None:
        super().__init__(gradebook)
        self.extra_paths = extra_paths
        self._readers: dict[Path, WorkbookReader] = {}
        """The reader of each workbook imported since the last export, keyed by path."""
        self._skipped_paths = set[Path]()

    def import_grades(self) -> None:
        main_path = self.gradebook.directory / MAIN_WORKBOOK
        for path in self._list_workbook_paths():
            if path in self._readers and self._readers[path].workbook.is_unchanged_on_disk():
                continue
            if self._is_synchronized(path):
                self._skipped_paths.add(path)
                continue
            self._skipped_paths.discard(path)
            try:
                workbook = Workbook(path)
            except MissingTableError:
                if path == main_path or path in self.extra_paths:
                    raise
                continue  # the class directory may hold unrelated workbooks
            reader = WorkbookReader(workbook, self.gradebook)
            self.differences += import_edits(reader)
            self._readers[path] = reader

    def export_grades(self) -> None:
        if not all(map(self._is_synchronized, self._skipped_paths)):
            self.import_grades()
        while self._readers:
            path, reader = self._readers.popitem()
            if path.parent == self.gradebook.directory:
                grades_digest = self.gradebook.compute_grades_digest()  # the export may load more
                export_rows(reader)
                stamp = _compute_stamp(reader.workbook.data, grades_digest)
                write_atomically(self._get_stamp_path(path), stamp)

    def _is_synchronized(self, path: Path) -> bool:
        """Return whether the file and the grades are as the last export left them.

        Such a workbook need not be parsed, which is the slowest step of an unchanged class.
        """
        stamp_path = self._get_stamp_path(path)
        if path.parent != self.gradebook.directory or not (path.exists() and stamp_path.exists()):
            return False
        grades_digest = self.gradebook.compute_grades_digest()
        return stamp_path.read_bytes() == _compute_stamp(path.read_bytes(), grades_digest)

    def _get_stamp_path(self, path: Path) -> Path:
        return self.gradebook.directory / ".cache" / f"{hash_content(path.name)[:16]}.stamp"

    def _list_workbook_paths(self) -> list[Path]:
        """Return the main workbook, which may not exist yet, its copies, and `extra_paths`."""
        directory = self.gradebook.directory
        _require_xlsx_format(directory)
        for path in self.extra_paths:
            if not path.is_file():
                raise KitError(f"{path} is not a file.")
        copy_paths = sorted(
            path
            for path in directory.iterdir()
            if WORKBOOK_NAME_PATTERN.fullmatch(path.name) and path.is_file()
        )
        return list(dict.fromkeys([directory / MAIN_WORKBOOK, *copy_paths, *self.extra_paths]))


def _compute_stamp(workbook_data: bytes | None, grades_digest: str) -> bytes:
    return hash_data([workbook_data, grades_digest]).encode()


def _require_xlsx_format(directory: Path) -> None:
    """Raise `KitError` if newer grades may be in a file format that is not imported."""
    for path in directory.glob("marks*"):
        if path.suffix not in UNSUPPORTED_SUFFIXES:
            continue
        xlsx_path = path.with_suffix(".xlsx")
        if not xlsx_path.exists() or path.stat().st_mtime > xlsx_path.stat().st_mtime:
            raise KitError(
                f"{path} is newer than {xlsx_path.name}, and only .xlsx files are imported. "
                f"Save it as {xlsx_path.name}, or move it to another directory."
            )
