"""Records the edited cells of a workbook as actions in the gradebook.

The parts of an action's key are a stored format: they make the import of an edit idempotent.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from autograder.gradebook.grades import TaskGrade
from autograder.gradebook.rows import Action, CellEdit, ExportSnapshot, ManualGrade, Part
from autograder.gradebook.stored_keys import select_action_key
from autograder.sync import OUTDATED_KEY
from autograder.sync.import_log import ImportLog
from autograder.sync.workbook_file import CellValue
from autograder.sync.workbook_reader import UNSEEN_FILES_KEY, WorkbookReader, is_same_value

PART_BY_COLUMN: dict[str, Part] = {
    "points": "points",
    "automatic": "points",
    "override": "override",
    "comment": "comment",
}
"""The columns whose edits are imported, and the part of the grade that each sets."""


def import_edits(reader: WorkbookReader) -> list[str]:
    """Record each cell that differs from what was last exported to it, or imported from it.

    Return a message for each active stored grade that this workbook lacks, if this workbook may be
    a later version of the workbook from which the grade was imported.
    """
    gradebook = reader.gradebook
    with gradebook.transaction():
        importer = _WorkbookImporter(reader)
        actions = [action for row in reader.snapshots for action in importer.iter_actions(row)]
        gradebook.add_rows(*actions)
        importer.log.save()
    return importer.differences


class _WorkbookImporter:
    """The state of one import of one workbook."""

    def __init__(self, reader: WorkbookReader) -> None:
        self.reader = reader
        self.workbook = reader.workbook
        self.gradebook = reader.gradebook
        self.log = ImportLog(reader.workbook, reader.gradebook)
        self.differences: list[str] = []

    def iter_actions(self, row: int) -> Iterator[Action]:
        """Yield the actions for the edited cells of `row`, and for a cleared `changed` cell."""
        snapshot = self.reader.snapshots[row]
        edited_values = self._read_edited_values(row)
        for column in PART_BY_COLUMN:
            if action := self._import_cell(row, column, edited_values):
                yield action
        if self.workbook.get_text(row, "changed"):
            return
        if OUTDATED_KEY in snapshot.values:
            yield self._create_reconfirmation(snapshot, edited_values)
        if UNSEEN_FILES_KEY in snapshot.values and snapshot.result_id:
            seen_files = self.gradebook.results[snapshot.result_id].get_unread_file_keys()
            action = self._create_action([snapshot.key, UNSEEN_FILES_KEY], grades=[])
            yield action.copy_as_new(seen_files=seen_files)

    def _read_edited_values(self, row: int) -> dict[str, CellValue]:
        """Return the values of `row` that differ from its snapshot, by column."""
        snapshot = self.reader.snapshots[row]
        edited_values = {}
        for column in PART_BY_COLUMN:
            value = self.reader.read_value(row, column)
            if is_same_value(value, snapshot.values.get(column)):
                continue
            if column == "automatic" and value is None:  # an automatic grade cannot be cleared
                continue
            if isinstance(value, float) and value > snapshot.max_score:
                problem = f"gives {value:g} points, out of {snapshot.max_score:g}."
                raise self.workbook.create_cell_error(row, column, problem)
            edited_values[column] = value
        return edited_values

    def _import_cell(
        self, row: int, column: str, edited_values: dict[str, CellValue]
    ) -> Action | None:
        """Log the edit of the cell at `row` and `column`, and return its action.

        Return `None` if the cell is unchanged since it was exported or last imported.
        """
        snapshot = self.reader.snapshots[row]
        cell_key = _get_cell_key(snapshot, column)
        exported_value = snapshot.values.get(column)
        value = edited_values.get(column, exported_value)
        earlier_edit = self.log.same_copy_edits.get(cell_key)
        if earlier_edit is None and column in edited_values:
            earlier_edit = self.log.same_author_edits.get(cell_key)
        if earlier_edit is None:
            self._check_related_edit(row, column, value)
        if is_same_value(value, earlier_edit.value if earlier_edit else exported_value):
            return None
        action = self._create_edit_action(snapshot, column, value, earlier_edit)
        self.log.current.edits[cell_key] = CellEdit(value=value, action_key=action.key)
        return action

    def _check_related_edit(self, row: int, column: str, value: CellValue) -> None:
        """Check `value` against an active edit of the same cell in `ImportLog.related_edits`.

        A different `value` may be a correction or an independent grade. Raise `KitError` if the
        edit is in `ambiguous_edits` and the workbook is outside the class directory. Otherwise, add
        a differing comment or override to `differences`.
        """
        snapshot = self.reader.snapshots[row]
        cell_key = _get_cell_key(snapshot, column)
        related_edit = self.log.related_edits.get(cell_key)
        task_grade = self._find_task_grade(snapshot)
        if related_edit is None or task_grade is None or is_same_value(value, related_edit.value):
            return
        related_action = self.gradebook.actions[related_edit.action_key]
        if related_action.id not in task_grade.active_action_ids:  # it has since been replaced
            return
        path = self.workbook.path
        if cell_key in self.log.ambiguous_edits and path.parent != self.gradebook.directory:
            problem = (
                "differs from what was imported from this path before, and nothing shows that the "
                "same person saved both. If it is another marker's copy, give it another name. If "
                "it is a correction, make that in the marking page or the class's own marks.xlsx."
            )
            raise self.workbook.create_cell_error(row, column, problem)
        # Differing points need no message, because they are reported as a conflict.
        if column in ("comment", "override") and related_edit.value is not None:
            self.differences.append(
                f"{snapshot.student}, task {task_grade.task.number}: "
                f"the {column} is not in {path.name}"
            )

    def _create_edit_action(
        self, snapshot: ExportSnapshot, column: str, value: CellValue, earlier_edit: CellEdit | None
    ) -> Action:
        """Return the action that sets `column` of the row of `snapshot` to `value`.

        The action's key includes `value`, so the same edit in two copies is recorded once.
        """
        stored_actions = self.gradebook.actions
        key_parts: list[CellValue] = [snapshot.key, column, value]
        replaced_ids = list(snapshot.action_ids)
        if earlier_edit:
            replaced_ids.append(stored_actions[earlier_edit.action_key].id)
            is_reverted = is_same_value(value, snapshot.values.get(column))
            if is_reverted or select_action_key(key_parts, stored_actions) in stored_actions:
                key_parts.append(earlier_edit.action_key)
            if is_reverted and column == "automatic":
                # The cell equals the automatic points again; restore any exported manual points.
                value = snapshot.values.get("points")
        grade = snapshot.create_manual_grade(PART_BY_COLUMN[column], value, replaced_ids)
        return self._create_action(key_parts, [grade])

    def _create_reconfirmation(
        self, snapshot: ExportSnapshot, edited_columns: Collection[str]
    ) -> Action:
        """Return an action that reconfirms the grades of `snapshot`, except `edited_columns`."""
        grades = []
        if task_grade := self._find_task_grade(snapshot):
            grades = task_grade.reconfirm_grades(
                snapshot.action_ids, snapshot.result_id, snapshot.max_score
            )
        edited_parts = {PART_BY_COLUMN[column] for column in edited_columns}
        kept_grades = [grade for grade in grades if grade.part not in edited_parts]
        return self._create_action([snapshot.key, "changed", sorted(edited_columns)], kept_grades)

    def _create_action(self, key_parts: Sequence[object], grades: list[ManualGrade]) -> Action:
        return Action(
            key=select_action_key(key_parts, self.gradebook.actions),
            marker=self.workbook.marker_label,
            source="workbook",
            grades=grades,
        )

    def _find_task_grade(self, snapshot: ExportSnapshot) -> TaskGrade | None:
        """Return the current grade for `snapshot`, or `None` if its task has been dropped."""
        submission_grade = self.gradebook.get_submission_grade(snapshot.student)
        return submission_grade.task_grades.get(snapshot.task)


def _get_cell_key(snapshot: ExportSnapshot, column: str) -> str:
    """Return the cell's key in `WorkbookImport.edits`."""
    return f"{snapshot.key}/{column}"
