"""Tracks the edits imported from each workbook, so that a later edit replaces an earlier one."""

from __future__ import annotations

import re
from pathlib import Path

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.rows import CellEdit, WorkbookImport
from autograder.sync.workbook_file import Workbook

MAIN_WORKBOOK = "marks.xlsx"
VERSION_SUFFIX = re.compile(r"( ?\(\d+\)|[-_ ]+(v\d+|final|new|corrected|updated|copy))+$")
"""Matches the suffixes that a browser or a user appends to a new version of a file's name."""


def _normalize_name(path: Path) -> str:
    return VERSION_SUFFIX.sub("", path.stem.casefold())


class ImportLog:
    """The edits imported earlier from `workbook`, and from files that may be versions of it.

    Each dictionary holds the last edit of each cell, with the keys of `WorkbookImport.edits`.
    """

    def __init__(self, workbook: Workbook, gradebook: Gradebook) -> None:
        self._gradebook = gradebook
        self.current = WorkbookImport(
            path=workbook.path.resolve(), author=workbook.author, saved=workbook.saved_at, edits={}
        )
        """The row that `save` stores. The importer adds its edits to it."""
        self.same_copy_edits: dict[str, CellEdit] = {}
        """The edits from this copy of the workbook. A changed or cleared cell replaces its edit."""
        self.same_author_edits: dict[str, CellEdit] = {}
        """The edits from any copy by the same author. Only a newly entered value replaces one."""
        self.related_edits: dict[str, CellEdit] = {}
        """The edits from any file with the same name or author.

        A cell that differs from such an edit is reported, but does not replace the edit.
        """
        self.ambiguous_edits: dict[str, CellEdit] = {}
        """The edits from a file at this path, which may be this copy or another marker's."""
        self._is_outdated = False
        """True if a later version of this copy has been imported."""
        for earlier in gradebook.database.read_rows(WorkbookImport, after=0):
            self._add_earlier_import(earlier)
        if self._is_outdated:
            self.same_copy_edits.clear()
            self.same_author_edits.clear()

    def save(self) -> None:
        """Store `current`, unless it has no edits or a later version has been imported."""
        if self.current.edits and not self._is_outdated:
            self._gradebook.add_rows(self.current)

    def _add_earlier_import(self, earlier: WorkbookImport) -> None:
        current = self.current
        # Any copy may have the main workbook's name, so that name does not identify a copy.
        has_main_name = current.path.name.casefold() == MAIN_WORKBOOK
        has_main_stem = _normalize_name(current.path) == Path(MAIN_WORKBOOK).stem
        is_same_path = earlier.path == current.path
        is_same_name = _normalize_name(earlier.path) == _normalize_name(current.path)
        is_same_author = bool(current.author) and earlier.author == current.author
        if current.author or earlier.author:
            is_same_copy = is_same_author and (is_same_path if has_main_stem else is_same_name)
            is_ambiguous = is_same_path and not has_main_name
        else:
            is_same_copy = is_same_path and not has_main_name
            is_ambiguous = is_same_path
        if earlier.saved > current.saved:
            self._is_outdated |= is_same_copy
            return
        if is_same_copy:
            self.same_copy_edits |= earlier.edits
        if is_same_author:
            self.same_author_edits |= earlier.edits
        if is_ambiguous:
            self.ambiguous_edits |= earlier.edits
        if is_same_name or is_same_author:
            self.related_edits |= earlier.edits
