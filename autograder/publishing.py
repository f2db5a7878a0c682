"""Synchronises a class's gradebook with the exported files in the class directory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from autograder.gradebook.changes import record_score_changes
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.opening import open_gradebook
from autograder.gradebook.rows import ScoreChange
from autograder.reports.pages import write_pages
from autograder.sync import GradeSync
from autograder.sync.formgrader import FormgraderSync
from autograder.sync.workbooks import WorkbookSync
from common.files import write_atomically


class Publisher:
    """Imports manual grades and writes every output. The class directory must be locked."""

    def __init__(self, gradebook: Gradebook, workbooks: Sequence[Path] = ()) -> None:
        self.gradebook = gradebook
        self.workbook_sync = WorkbookSync(gradebook, workbooks)
        self.changes: list[ScoreChange] = []
        """The score changes that `import_grades` has recorded."""

    def import_grades(self) -> None:
        """Import the markers' edits, and record the scores if the grading run has finished."""
        for sync in self._list_syncs():
            sync.import_grades()
        if self.gradebook.run.is_finished:
            self.changes += record_score_changes(self.gradebook)

    def write_outputs(self) -> None:
        """Write `record.zip`, the exports and the pages. Call `import_grades` first."""
        gradebook = self.gradebook
        bundle_zip = gradebook.database.read_file(gradebook.run.bundle_digest)
        write_atomically(gradebook.directory / "record.zip", bundle_zip)
        # The formgrader export also imports pending edits, so it precedes the workbook export.
        for sync in reversed(self._list_syncs()):
            sync.export_grades()
        write_pages(gradebook)

    def _list_syncs(self) -> list[GradeSync]:
        syncs: list[GradeSync] = [self.workbook_sync]
        if course_directory := self.gradebook.run.nbgrader:
            syncs.append(FormgraderSync(course_directory, self.gradebook))
        return syncs


@contextmanager
def open_class(class_directory: Path, workbooks: Sequence[Path] = ()) -> Iterator[Publisher]:
    """Lock `class_directory` against other commands, and yield its `Publisher`.

    The marking page can still add grades while the lock is held.
    """
    with open_gradebook(class_directory) as gradebook:
        yield Publisher(gradebook, workbooks)
