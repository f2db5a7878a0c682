"""An in-memory index of a class's database, from which the grades are computed."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from autograder.gradebook.database import Database, Row, RowT
from autograder.gradebook.erased_students import ErasedStudents
from autograder.gradebook.grades import (
    GradeEvent,
    RubricRow,
    SubmissionGrade,
    TaskGrade,
)
from autograder.gradebook.rows import (
    Action,
    Attempt,
    Erasure,
    ExportSnapshot,
    GradingRun,
    ResultRow,
    Withdrawal,
)
from autograder.grading.bundle import ReleaseBundle
from autograder.grading.results import AutogradeResult
from autograder.grading.task import Task
from autograder.storage.digests import hash_content, hash_data

STALE_MESSAGE = (
    "This was graded with other settings or hidden tests. Grade the student's files again."
)


class Gradebook:
    """A cache of the rows of `class.db` in `directory`.

    Call `refresh` to load the rows that other processes have added.
    """

    bundle: ReleaseBundle
    """The release bundle of the latest grading run."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.database = Database(directory / "class.db")
        self.revision = 0
        """A counter that increases with every new row, except manual grades and snapshots."""
        self.reload()

    def close(self) -> None:
        self.database.connection.close()

    def reload(self) -> None:
        """Discard the cache, and read every row again."""
        self._clear_cache()
        self._erasures = self._read_new_rows(Erasure)
        self.refresh()

    def _clear_cache(self) -> None:
        self.runs: list[GradingRun] = []
        self.attempts = defaultdict[str, list[Attempt]](list)
        """Each student's attempts in import order, keyed by student id."""
        self.results: dict[int, ResultRow] = {}
        """All result rows, keyed by row id."""
        self.results_by_student = defaultdict[str, list[ResultRow]](list)
        """Each student's result rows, oldest first, except those with `is_earlier_attempt`."""
        self.earlier_attempt_results = defaultdict[str, list[ResultRow]](list)
        self.actions: dict[str, Action] = {}
        """All actions, including undone actions, keyed by `Action.key`."""
        self.undone_action_ids = set[int]()
        self.grade_events = defaultdict[tuple[str, str], list[GradeEvent]](list)
        """All grade events, including undone events, keyed by (student id, task name)."""
        self.snapshots: dict[str, ExportSnapshot] = {}
        """The latest version of each export snapshot, keyed by `ExportSnapshot.key`."""
        self._last_row_ids = defaultdict[str, int](int)
        self._rubric_actions: list[Action] = []
        self._partner_confirmations = defaultdict[str, list[Action]](list)
        self._file_confirmations = defaultdict[str, list[Action]](list)
        self._submission_grades: dict[str, SubmissionGrade] = {}
        self._rubrics: dict[str, list[RubricRow]] = {}

    @property
    def run(self) -> GradingRun:
        """The latest grading run."""
        return self.runs[-1]

    def compute_grades_digest(self) -> str:
        """Return a digest that changes whenever a student, an answer or a task's grade does."""
        tables = (Attempt, Withdrawal, Erasure, ResultRow, Action)
        row_ids = [self._last_row_ids[model.table] for model in tables]
        last_times = [row.time for row in (self.runs[0], *list(self.actions.values())[-1:])]
        run = self.run
        return hash_data(
            [row_ids, last_times, run.bundle_digest, run.grader_fingerprint, run.names]
        )

    @property
    def extensions_path(self) -> Path | None:
        relative_path = self.run.extensions
        return (self.directory / relative_path).resolve() if relative_path else None

    @property
    def erased_students(self) -> ErasedStudents:
        salt = self.runs[0].time.isoformat() if self.runs else ""
        return ErasedStudents(self._erasures, salt)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Open a write transaction and call `refresh`, so the cache is current within the block."""
        is_outermost = not self.database.connection.in_transaction
        try:
            with self.database.transaction():
                self.refresh()
                yield
        except BaseException:
            if is_outermost and self._has_rolled_back_rows():
                self.reload()
            raise

    def _has_rolled_back_rows(self) -> bool:
        """Return whether the cache holds a row that the database no longer has."""
        return any(
            row_id and not self.database.has_row(table, row_id)
            for table, row_id in self._last_row_ids.items()
        )

    def add_rows(self, *rows: Row) -> None:
        """Append `rows` atomically, skipping each `Action` whose key is already stored."""
        with self.transaction():
            added_keys = set[str]()
            for row in rows:
                if isinstance(row, Action):
                    if row.key in self.actions or row.key in added_keys:
                        continue
                    added_keys.add(row.key)
                self.database.append_row(row)
            self.refresh()

    def refresh(self) -> None:
        """Read and index the rows that were added since the previous call."""
        if self._read_new_rows(Erasure):  # an erasure also changes earlier rows
            self.reload()
        # Another process may commit between two reads. A table is therefore read before the
        # tables that it refers to, so that every referenced row is loaded.
        withdrawals = self._read_new_rows(Withdrawal)
        snapshots = self._read_new_rows(ExportSnapshot)
        actions = self._read_new_rows(Action)
        result_rows = self._read_new_rows(ResultRow)
        attempts = self._read_new_rows(Attempt)
        runs = self._read_new_rows(GradingRun)

        self.snapshots |= {snapshot.key: snapshot for snapshot in snapshots}
        for attempt in attempts:
            self.attempts[attempt.identity.student].append(attempt)
        for withdrawal in withdrawals:
            self._apply_withdrawal(withdrawal)
        for result_row in result_rows:
            self._index_result(result_row)
        for action in actions:
            self._index_action(action)
        if runs:
            self._load_bundle(runs[-1].bundle_digest)
        self.runs += runs
        has_other_actions = not all(action.grades for action in actions)
        if runs or attempts or withdrawals or result_rows or has_other_actions:
            self.revision += 1
        if runs or any(action.rubric or action.undoes or action.redoes for action in actions):
            self._submission_grades.clear()
            self._rubrics.clear()

    def _read_new_rows(self, model: type[RowT]) -> list[RowT]:
        rows = self.database.read_rows(model, after=self._last_row_ids[model.table])
        if rows:
            self._last_row_ids[model.table] = rows[-1].id
        return rows

    def _load_bundle(self, digest: str) -> None:
        """Load `bundle` from the stored file with `digest`, unless it is already loaded."""
        if not self.runs or self.run.bundle_digest != digest:
            self.bundle = ReleaseBundle.from_zip(io.BytesIO(self.database.read_file(digest)))

    def _apply_withdrawal(self, withdrawal: Withdrawal) -> None:
        withdrawn_ids = set(withdrawal.attempts)
        for student, attempts in list(self.attempts.items()):
            if remaining := [attempt for attempt in attempts if attempt.id not in withdrawn_ids]:
                self.attempts[student] = remaining
            else:
                del self.attempts[student]

    def _index_result(self, result_row: ResultRow) -> None:
        student = result_row.result.identity.student
        self.results[result_row.id] = result_row
        if result_row.is_earlier_attempt:
            self.earlier_attempt_results[student].append(result_row)
        else:
            self.results_by_student[student].append(result_row)
        self._submission_grades.pop(student, None)

    def _index_action(self, action: Action) -> None:
        self.actions[action.key] = action
        if action.undoes:
            self.undone_action_ids.add(action.undoes)
        if action.redoes:
            self.undone_action_ids.discard(action.redoes)
        if action.rubric:
            self._rubric_actions.append(action)
        for student in action.partners:
            self._partner_confirmations[student].append(action)
        for student in action.seen_files:
            self._file_confirmations[student].append(action)
            self._submission_grades.pop(student, None)
        for grade in action.grades:
            seen_result = self.results[grade.result_id] if grade.result_id else None
            event = GradeEvent(action, grade, seen_result)
            self.grade_events[grade.student, grade.task].append(event)
            self._submission_grades.pop(grade.student, None)

    def _exclude_undone_actions(self, actions: Iterable[Action]) -> list[Action]:
        return [action for action in actions if action.id not in self.undone_action_ids]

    def list_active_actions(self) -> list[Action]:
        """Return the actions that are not undone, oldest first."""
        return self._exclude_undone_actions(self.actions.values())

    def get_rubric(self, task: Task) -> list[RubricRow]:
        if task.name not in self._rubrics:
            self._rubrics[task.name] = self._build_rubric(task)
        return self._rubrics[task.name]

    def _build_rubric(self, task: Task) -> list[RubricRow]:
        """Return the released rubric with the markers' edits, scaled to `task.points`."""
        rows_by_key = {}
        for criterion in task.rubric:
            key = hash_content(criterion.text)[:8]
            rows_by_key[key] = RubricRow(key, criterion.text, criterion.points)
        for action in self._exclude_undone_actions(self._rubric_actions):
            edit = action.rubric
            if edit and edit.task == task.name:
                points = edit.points * task.points / (edit.max_score or 1)
                rows_by_key[edit.key] = RubricRow(edit.key, edit.text, round(points, 2))
        return list(rows_by_key.values())

    def _get_auto_result(self, result_row: ResultRow, task: Task) -> AutogradeResult:
        """Return the result of `task` in `result_row`.

        If that result is missing or has a stale grader fingerprint, return a result with no points
        and with `needs_review` set.
        """
        result = result_row.task_results.get(task.name)
        if result is None:
            return AutogradeResult(points=None, messages=[STALE_MESSAGE], needs_review=True)
        is_stale = result_row.result.grader_fingerprint != self.run.grader_fingerprint
        if is_stale and (task.is_automatic or result.points is not None):
            stale_fields = {"points": None, "messages": [STALE_MESSAGE], "needs_review": True}
            return result.model_copy(update=stale_fields)
        return result

    def _build_task_grade(self, result_row: ResultRow, task: Task, is_earlier: bool) -> TaskGrade:
        student = result_row.result.identity.student
        all_events = self.grade_events.get((student, task.name), [])
        events = [event for event in all_events if event.action.id not in self.undone_action_ids]
        task_grade = TaskGrade(
            task=task,
            auto_result=self._get_auto_result(result_row, task),
            result_row=result_row,
            rubric=self.get_rubric(task),
            events=[event for event in events if not event.grade.is_earlier_attempt],
            result_history=self.results_by_student[student],
            is_earlier_attempt=is_earlier,
        )
        if is_earlier:  # A grade of another answer must not replace the grade of this answer.
            task_grade.events = [
                event for event in events if task_grade.has_same_inputs(event.seen_result)
            ]
        return task_grade

    def build_submission_grade(
        self, result_row: ResultRow, *, is_earlier_attempt: bool = False
    ) -> SubmissionGrade:
        """Return the grades of `result_row`, which is of the latest or an earlier attempt."""
        student = result_row.result.identity.student
        task_grades = {
            task.name: self._build_task_grade(result_row, task, is_earlier_attempt)
            for task in self.bundle.tasks
        }
        confirmations = self._exclude_undone_actions(self._file_confirmations[student])
        return SubmissionGrade(
            result_row=result_row,
            task_grades=task_grades,
            name=self.run.names.get(student),
            seen_files={key for action in confirmations for key in action.seen_files[student]},
        )

    def list_all_results(self, student: str) -> list[ResultRow]:
        """Return the result rows of `student`, with those of earlier attempts, oldest first."""
        rows = [*self.results_by_student[student], *self.earlier_attempt_results[student]]
        return sorted(rows, key=lambda row: row.id)

    def get_submission_grade(self, student: str) -> SubmissionGrade:
        if student not in self._submission_grades:
            latest_row = self.results_by_student[student][-1]
            self._submission_grades[student] = self.build_submission_grade(latest_row)
        return self._submission_grades[student]

    def get_confirmed_partners(self, student: str) -> list[str]:
        """Return the partners that the submission of `student` lists.

        The result is empty unless a marker has confirmed exactly that list.
        """
        partners = self.get_submission_grade(student).result.grading.partners
        confirmations = self._exclude_undone_actions(self._partner_confirmations[student])
        is_confirmed = any(action.partners[student] == partners for action in confirmations)
        return partners if is_confirmed else []

    def list_submission_grades(self) -> list[SubmissionGrade]:
        """Return the grade of each student who has an attempt and a result, sorted by id."""
        students = sorted(student for student in self.attempts if self.results_by_student[student])
        return [self.get_submission_grade(student) for student in students]
