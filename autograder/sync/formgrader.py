"""Synchronises the gradebook with nbgrader's formgrader.

A formgrader page saves a score or a comment to a row of nbgrader's database, by the row id that it
loaded. When an answer changes, its rows are detached from the notebook but keep their ids, and new
rows replace them. So a page's edits always apply to the answer that the page showed.
"""

from __future__ import annotations

import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from autograder.gradebook.database import LOCK_TIMEOUT_SECONDS
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import GradeState, TaskGrade
from autograder.gradebook.rows import Action, ExportSnapshot, Part
from autograder.migrations.exports import AnswerVersion, is_formgrader_version
from autograder.storage.file_names import sanitize_file_name
from autograder.sync import OUTDATED_KEY, GradeSync, nbgrader_course
from common.errors import KitError

MANUAL_COLUMNS: dict[str, dict[str, Part]] = {
    "grade": {"manual_score": "points", "extra_credit": "extra"},
    "comment": {"manual_comment": "comment"},
}
"""The grade part that each editable nbgrader column sets, keyed by table and column name."""
CELL_ROWS_QUERY = """
    SELECT {table}.id, submitted_assignment.student_id, base_cell.name FROM {table}
    JOIN base_cell ON base_cell.id = {table}.cell_id
    JOIN submitted_notebook ON submitted_notebook.id = {table}.notebook_id
    JOIN submitted_assignment ON submitted_assignment.id = submitted_notebook.assignment_id
    JOIN assignment ON assignment.id = submitted_assignment.assignment_id
    WHERE assignment.name = ?
"""


class FormgraderSync(GradeSync):
    """Exchanges manual grades with the nbgrader course in `course_directory`."""

    def __init__(self, course_directory: Path, gradebook: Gradebook) -> None:
        super().__init__(gradebook)
        self.course_directory = course_directory
        self._database_path = course_directory / nbgrader_course.DATABASE_NAME

    def import_grades(self) -> None:
        """Import formgrader's edits, or do nothing if the course's database is missing.

        `export_grades` reports a moved course, unless `--nbgrader` gives its new path.
        """
        if self._database_path.exists():
            with _open_transaction(self._database_path) as connection:
                self._import_rows(connection)

    def export_grades(self) -> None:
        """Import pending edits, and write the notebooks and grades to the nbgrader course.

        The snapshots are committed before nbgrader's rows, so that every row has a snapshot.
        """
        gradebook = self.gradebook
        bundle = gradebook.bundle
        submission_grades = gradebook.list_submission_grades()
        with nbgrader_course.open_nbgrader_gradebook(
            self.course_directory, bundle
        ) as nbgrader_gradebook:
            nbgrader_course.enrol_students(nbgrader_gradebook, bundle, submission_grades)
        for submission_grade in submission_grades:
            nbgrader_course.write_notebooks(self.course_directory, bundle, submission_grade)
        with _open_transaction(self._database_path) as connection, gradebook.transaction():
            self._import_rows(connection)
            new_snapshots = []
            for table in MANUAL_COLUMNS:
                for row_id, task_grade in self._map_rows_to_grades(connection, table).items():
                    if snapshot := self._export_row(connection, table, row_id, task_grade):
                        new_snapshots.append(snapshot)
            gradebook.add_rows(*new_snapshots)

    def _map_rows_to_grades(
        self, connection: sqlite3.Connection, table: str
    ) -> dict[str, TaskGrade]:
        """Return the task grade of each row of `table` that formgrader shows, keyed by row id."""
        grades_by_cell = {}
        for submission_grade in self.gradebook.list_submission_grades():
            for task_grade in submission_grade.task_grades.values():
                if table == "grade":
                    cell_id = nbgrader_course.get_grade_cell_id(task_grade)
                else:
                    cell_id = task_grade.task.name
                grades_by_cell[sanitize_file_name(task_grade.student), cell_id] = task_grade
        query = CELL_ROWS_QUERY.format(table=table)
        rows = connection.execute(query, [self.gradebook.bundle.assignment])
        return {
            row_id: grades_by_cell[student, cell_id]
            for row_id, student, cell_id in rows
            if (student, cell_id) in grades_by_cell
        }

    def _import_rows(self, connection: sqlite3.Connection) -> None:
        with self.gradebook.transaction():
            for table in MANUAL_COLUMNS:
                task_grades = self._map_rows_to_grades(connection, table)
                for row in connection.execute(f"SELECT * FROM {table}").fetchall():
                    snapshot = self.gradebook.snapshots.get(row["id"])
                    task_grade = task_grades.get(row["id"])
                    if snapshot is None and task_grade and _read_manual_values(table, row):
                        snapshot = self._create_initial_snapshot(table, row, task_grade)
                    if snapshot:
                        self._import_row(table, row, snapshot)

    def _create_initial_snapshot(
        self, table: str, row: sqlite3.Row, task_grade: TaskGrade
    ) -> ExportSnapshot:
        """Create a snapshot for a `row` that has none.

        Its `result_id` is `None`, unless the legacy `versions.json` of format 1 records the current
        answer's version and `row` is not flagged as needing a manual grade.
        """
        task = task_grade.task
        directory = nbgrader_course.get_autograded_directory(
            self.course_directory, self.gradebook.bundle, task_grade.student
        )
        version = AnswerVersion(task_grade.auto_result.input_digest, task.points)
        is_flagged = table == "grade" and row["needs_manual_grade"]
        snapshot = _create_snapshot(row["id"], task_grade)
        if not is_formgrader_version(directory, task.name, version) or is_flagged:
            snapshot.result_id = None
        return snapshot

    def _import_row(self, table: str, row: sqlite3.Row, snapshot: ExportSnapshot) -> None:
        """Record the values of `row` that differ from `snapshot`, or that a marker reconfirmed.

        The new grades replace only earlier formgrader grades, because the page may not have shown
        grades from other sources.
        """
        values = _read_manual_values(table, row)
        is_reconfirmed = OUTDATED_KEY in snapshot.values and not row["needs_manual_grade"]
        grades = []
        for part in MANUAL_COLUMNS[table].values():
            value = values.get(part)
            if value != snapshot.values.get(part) or (is_reconfirmed and value is not None):
                grades.append(snapshot.create_manual_grade(part, value, snapshot.action_ids))
        if not grades:
            return
        key = uuid.uuid4().hex
        action = Action(key=key, marker="formgrader", source="formgrader", grades=grades)
        self.gradebook.add_rows(action)
        action_ids = [*snapshot.action_ids, self.gradebook.actions[key].id]
        self.gradebook.add_rows(snapshot.copy_as_new(values=values, action_ids=action_ids))

    def _export_row(
        self, connection: sqlite3.Connection, table: str, row_id: str, task_grade: TaskGrade
    ) -> ExportSnapshot | None:
        """Write `task_grade` to the row `row_id` of `table`.

        Return the row's new snapshot, or `None` if the stored snapshot is still current.
        """
        row = dict(connection.execute(f"SELECT * FROM {table} WHERE id = ?", [row_id]).fetchone())
        manual_values = _get_formgrader_values(table, task_grade)
        row |= manual_values
        snapshot = _create_snapshot(row_id, task_grade)
        for column, part in MANUAL_COLUMNS[table].items():
            if (value := manual_values[column]) is not None:
                snapshot.values[part] = value
        snapshot.action_ids = [
            event.action.id
            for event in task_grade.active_events
            if event.action.source == "formgrader"
        ]
        if table == "grade":
            points = task_grade.points
            # nbgrader adds the extra credit to an automatic score too.
            extra_credit = float(manual_values["extra_credit"] or 0)
            row["auto_score"] = None if points is None else points - extra_credit
            row["needs_manual_grade"] = points is None
            if task_grade.state is GradeState.OUTDATED and snapshot.values:
                snapshot.values[OUTDATED_KEY] = "until it is resolved"

        old_snapshot = self.gradebook.snapshots.get(row_id)
        is_unchanged = (
            old_snapshot is not None
            and old_snapshot.values == snapshot.values
            and self._is_snapshot_current(old_snapshot, task_grade)
        )
        if old_snapshot and not is_unchanged:
            # An open page can still save to the detached row, which keeps the old snapshot.
            connection.execute(f"UPDATE {table} SET notebook_id = NULL WHERE id = ?", [row_id])
            snapshot.key = uuid.uuid4().hex
            row["id"] = snapshot.key
        columns = ", ".join(row)
        parameters = ", ".join(f":{column}" for column in row)
        connection.execute(f"INSERT OR REPLACE INTO {table} ({columns}) VALUES ({parameters})", row)
        return None if is_unchanged else snapshot

    def _is_snapshot_current(self, snapshot: ExportSnapshot, task_grade: TaskGrade) -> bool:
        """Return whether `snapshot` has the current inputs and maximum score of the task."""
        seen_result = self.gradebook.results[snapshot.result_id] if snapshot.result_id else None
        has_same_scale = snapshot.max_score == task_grade.task.points
        return has_same_scale and task_grade.has_same_inputs(seen_result)


@contextmanager
def _open_transaction(database_path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection that holds the write lock, so formgrader waits until it commits."""
    try:
        connection = sqlite3.connect(database_path, timeout=LOCK_TIMEOUT_SECONDS)
        with closing(connection), connection:
            connection.row_factory = sqlite3.Row
            connection.execute("BEGIN IMMEDIATE")
            yield connection
    except sqlite3.DatabaseError as error:
        raise KitError(f"Cannot use {database_path}: {error}.") from error


def _read_manual_values(table: str, row: sqlite3.Row) -> dict[str, float | str]:
    """Return the non-empty values in the `MANUAL_COLUMNS` of `row`, keyed by grade part."""
    values = {str(part): row[column] for column, part in MANUAL_COLUMNS[table].items()}
    return {part: value for part, value in values.items() if value not in (None, "")}


def _create_snapshot(row_id: str, task_grade: TaskGrade) -> ExportSnapshot:
    return ExportSnapshot(
        key=row_id,
        student=task_grade.student,
        task=task_grade.task.name,
        result_id=task_grade.result_row.id,
        max_score=task_grade.task.points,
    )


def _get_formgrader_values(table: str, task_grade: TaskGrade) -> dict[str, float | str | None]:
    """Return the effective values that were entered in formgrader, keyed by column of `table`.

    Grades from other sources are exported as the automatic score instead.
    """
    events = [*task_grade.deciding_events, *task_grade.list_effective_events("comment")]
    values: dict[str, float | str | None] = dict.fromkeys(MANUAL_COLUMNS[table])
    for column, part in MANUAL_COLUMNS[table].items():
        for event in events:
            if event.action.source == "formgrader" and event.grade.part == part:
                values[column] = event.grade.comment or event.grade.points
    return values
