"""Matches the rows of a workbook to their export snapshots, and reads their editable cells."""

from __future__ import annotations

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.rows import ExportSnapshot, ResultRow
from autograder.migrations.exports import parse_answer_version
from autograder.sync.workbook_file import INPUT_COLUMNS, CellValue, Workbook

UNSEEN_FILES_KEY = "unseen files"
"""The key of `ExportSnapshot.values` that flags a row which asks to confirm unseen files.

A marker confirms the files by clearing the row's `changed` cell.
"""
NUMBER_TOLERANCE = 1e-6


def get_formula_key(column: str) -> str:
    """Return the key of `ExportSnapshot.values` that stores the formula in `column`."""
    return f"{column} formula"


def is_same_value(first: CellValue, second: CellValue) -> bool:
    """Compare cell values, ignoring the whitespace and rounding that spreadsheet programs change.

    Only `first` may contain `_x000D_`, the escape for a carriage return in an .xlsx file.
    """
    if isinstance(first, str) and isinstance(second, str):
        return first.replace("_x000D_", "").split() == second.split()
    if isinstance(first, float | int) and isinstance(second, float | int):
        return abs(first - second) < NUMBER_TOLERANCE
    return first == second


class WorkbookReader:
    """Reads a workbook's rows together with their export snapshots.

    The constructor raises `KitError` for a row with grades but no known `version`, and for a row
    whose student or task differs from its snapshot.
    """

    def __init__(self, workbook: Workbook, gradebook: Gradebook) -> None:
        self.workbook = workbook
        self.gradebook = gradebook
        self.snapshots: dict[int, ExportSnapshot] = {}
        """Each row's snapshot, keyed by row number. Empty and marker-added rows are omitted."""
        self.erased_rows: list[int] = []
        """The rows of erased students, which an old copy of the workbook may still have."""
        erased_students = gradebook.erased_students
        for row in workbook.data_rows:
            is_known = workbook.get_text(row, "version") in gradebook.snapshots
            if not is_known and erased_students.has_submission(workbook.get_text(row, "student")):
                self.erased_rows.append(row)
            elif snapshot := self._find_snapshot(row):
                self.snapshots[row] = snapshot

    def read_value(self, row: int, column: str) -> CellValue:
        """Return the comment or the points in a cell, or `None` if it is empty."""
        workbook = self.workbook
        if workbook.has_uncalculated_formula(row, column):
            # Saving with openpyxl drops the results of formulas, so the snapshot stores them.
            exported_values = self.snapshots[row].values
            if workbook.get_formula(row, column) != exported_values.get(get_formula_key(column)):
                problem = "holds a formula without a result. Open and save it in a spreadsheet."
                raise workbook.create_cell_error(row, column, problem)
            return exported_values.get(column)
        if column == "comment":
            return workbook.get_text(row, column) or None
        return workbook.get_number(row, column)

    def _find_snapshot(self, row: int) -> ExportSnapshot | None:
        """Return the snapshot for the `version` cell of `row`, or `None` if it is not a grade row.

        Raise `KitError` if the row's student or task differs from the snapshot, or if the row has
        grades but an unknown `version`.
        """
        workbook = self.workbook
        version = workbook.get_text(row, "version")
        student = workbook.get_text(row, "student")
        task_name = workbook.get_text(row, "task")
        snapshot = self.gradebook.snapshots.get(version) or self._build_format_1_snapshot(row)
        if snapshot is None:
            has_input = any(workbook.get_text(row, column) for column in INPUT_COLUMNS)
            if has_input and (student or task_name or version):
                problem = (
                    "holds no version of this class. Move the row's grades to a row that gailkit "
                    "wrote."
                )
                raise workbook.create_cell_error(row, "version", problem)
            return None
        is_known_student = bool(self.gradebook.results_by_student.get(student))
        is_other_student = is_known_student and student != snapshot.student.strip()
        is_other_task = task_name.lower() not in ("", snapshot.task.lower())
        if is_other_student or is_other_task:
            problem = (
                f"belongs to {snapshot.task} of {snapshot.student}. Were only some columns sorted?"
            )
            raise workbook.create_cell_error(row, "version", problem)
        return snapshot

    def _build_format_1_snapshot(self, row: int) -> ExportSnapshot | None:
        """Reconstruct the snapshot of a format 1 row, whose `version` holds an input digest."""
        workbook = self.workbook
        version = parse_answer_version(workbook.get_text(row, "version"))
        if version is None:
            return None
        task_name = workbook.get_text(row, "task")
        student = workbook.get_cell(row, "student").value  # an id may have surrounding spaces
        if not self._list_result_rows(student, task_name):
            student = workbook.get_text(row, "student")
        result_rows = self._list_result_rows(student, task_name)
        if not result_rows:
            return None

        matching_rows = [
            result_row
            for result_row in result_rows
            if result_row.task_results[task_name].input_digest == version.input_digest
        ]
        auto_points = workbook.get_number(row, "automatic")
        stored_points = [result_row.task_results[task_name].points for result_row in matching_rows]
        is_from_grader = not matching_rows or auto_points in stored_points
        is_answer_known = matching_rows and not workbook.get_text(row, "changed")
        snapshot = ExportSnapshot(
            student=student,
            task=task_name,
            result_id=matching_rows[0].id if is_answer_known else None,
            max_score=version.max_score,
            values={"automatic": auto_points} if is_from_grader and auto_points is not None else {},
        )
        return snapshot.with_content_key()

    def _list_result_rows(self, student: str, task_name: str) -> list[ResultRow]:
        result_rows = self.gradebook.results_by_student.get(student, [])
        return [result_row for result_row in result_rows if task_name in result_row.task_results]
