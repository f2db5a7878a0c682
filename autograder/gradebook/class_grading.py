"""Grades every student of a class whose stored result is out of date."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import replace

from autograder.gradebook.attempts import merge_attempts
from autograder.gradebook.carry_over import carry_over_grades
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.rows import Attempt, ResultRow
from autograder.gradebook.scores import ScoreSheet
from autograder.gradebook.stored_keys import select_input_digests, select_submission_fingerprint
from autograder.grading.jobs import GradingJob, grade_job
from autograder.grading.options import GradingOptions
from autograder.grading.results import (
    PendingReason,
    StudentResult,
    SubmissionResult,
    create_fault_result,
)
from autograder.submission.formats import FileStatus
from common.errors import KitError
from common.jobs import run_jobs


class _StudentUpdate:
    """The steps that bring one student's stored result up to date."""

    def __init__(
        self, gradebook: Gradebook, student: str, earlier_attempts: Sequence[Attempt] = ()
    ) -> None:
        """If `earlier_attempts` is not empty, grade only those instead of all attempts."""
        self.gradebook = gradebook
        self.student = student
        self.is_earlier_attempt = bool(earlier_attempts)
        self.submission = merge_attempts(earlier_attempts or gradebook.attempts[student])
        all_rows = gradebook.list_all_results(student)
        self.fingerprint = select_submission_fingerprint(self.submission, all_rows)

    @property
    def result_rows(self) -> list[ResultRow]:
        if not self.is_earlier_attempt:
            return self.gradebook.results_by_student[self.student]
        rows = self.gradebook.list_all_results(self.student)
        return [row for row in rows if row.result.submission_fingerprint == self.fingerprint]

    def find_reusable_row(self, options: GradingOptions) -> ResultRow | None:
        """Return the latest result row if grading with `options` would reproduce it, or `None`."""
        row = self._find_latest_row_for_same_files()
        if row is None or row.result.grader_fingerprint != self.gradebook.run.grader_fingerprint:
            return None
        reasons = {result.reason for result in row.task_results.values()}
        lacks_curve = options.curves and PendingReason.CURVE_SKIPPED in reasons
        return row if row.result.grading.is_repeatable and not lacks_curve else None

    def create_job(self, options: GradingOptions) -> GradingJob:
        """Build the student's grading job from `options`.

        Learning checks are enabled if a stored result for the same files includes them.
        """
        if any(map(self._has_learning_checks, self.result_rows)):
            options = replace(options, curves=True)
        submission = self.submission
        rejected_recency = max(submission.recency.values(), default=0)
        if not submission.latest.files:  # the rejected files are then newer than all stored files
            rejected_recency += 1
        read_file = self.gradebook.database.read_file
        return GradingJob(
            bundle=self.gradebook.bundle,
            options=options,
            fingerprint=self.gradebook.run.grader_fingerprint,
            files={name: read_file(digest) for name, digest in submission.files.items()},
            recency=submission.recency | dict.fromkeys(submission.rejected_files, rejected_recency),
            withheld=submission.withheld | submission.rejected_files,
        )

    def create_failed_result(self, cause: str) -> SubmissionResult:
        """Return a result in which every task has the grader fault `cause`.

        Copy `answer` and `input_digest` from the latest stored result if it is for the same files.
        """
        fault = create_fault_result(cause).model_copy(update={"input_digest": self.fingerprint})
        results = {task.name: fault for task in self.gradebook.bundle.tasks}
        if row := self._find_latest_row_for_same_files():
            for name, result in row.task_results.items():
                known_fields = {"answer": result.answer, "input_digest": result.input_digest}
                results[name] = fault.model_copy(update=known_fields)
        return SubmissionResult(task_results=results, is_repeatable=False)

    def store_result(self, grading: SubmissionResult, image_digests: dict[str, str]) -> None:
        """Store `grading` as a result row, unless it equals the student's latest stored result.

        `image_digests` has the digest of each embedded image, keyed by image name.
        """
        submission = self.submission
        statuses = dict.fromkeys(submission.files, FileStatus.PARSED)
        statuses |= submission.latest.excluded_files | grading.file_statuses
        result = StudentResult(
            identity=submission.latest.identity,
            grader_fingerprint=self.gradebook.run.grader_fingerprint,
            submission_fingerprint=self.fingerprint,
            file_statuses=dict(sorted(statuses.items())),
            grading=grading.model_copy(update={"images": {}}).model_copy(deep=True),
        )
        row = ResultRow(
            result=result,
            files=image_digests | submission.files,
            is_earlier_attempt=self.is_earlier_attempt,
        )
        select_input_digests(row.result.grading, self.result_rows)
        carry_over_grades(row, self.result_rows, self.gradebook.bundle.tasks)
        if not self.result_rows or self.result_rows[-1].result != row.result:
            self.gradebook.add_rows(row)

    def _find_latest_row_for_same_files(self) -> ResultRow | None:
        rows = self.result_rows
        is_same = rows and rows[-1].result.submission_fingerprint == self.fingerprint
        return rows[-1] if is_same else None

    def _has_learning_checks(self, row: ResultRow) -> bool:
        """Return whether `row` is for the current submission and has learning check results."""
        if row.result.submission_fingerprint != self.fingerprint:
            return False
        points = [
            row.task_results[task.name].points
            for task in self.gradebook.bundle.tasks
            if task.is_learning_check and task.name in row.task_results
        ]
        return bool(row.result.grading.curves or (points and None not in points))


def grade_class(
    gradebook: Gradebook,
    options: GradingOptions,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Generator[bool, None, None]:
    """Grade each student whose stored result is out of date, and store the new results.

    Yield once per student: `True` if the student was graded, or `False` if grading was skipped.
    """
    updates = (_StudentUpdate(gradebook, student) for student in sorted(gradebook.attempts))
    return _run_updates(updates, gradebook, options, workers, scheduler)


def grade_earlier_attempts(
    gradebook: Gradebook, options: GradingOptions, workers: int | None, scheduler: str | None
) -> Generator[bool, None, None]:
    """Like `grade_class`, for each earlier attempt whose own grades affect a score."""
    sheet = ScoreSheet(gradebook)
    updates = [
        _StudentUpdate(gradebook, student, sheet.get_timeline(student).list_attempts(index))
        for student in sheet.recipients.by_submission
        for index in sheet.list_earlier_indices(student)
    ]
    return _run_updates(updates, gradebook, options, workers, scheduler)


def _run_updates(
    updates: Iterable[_StudentUpdate],
    gradebook: Gradebook,
    options: GradingOptions,
    workers: int | None,
    scheduler: str | None,
) -> Generator[bool, None, None]:
    unchanged_students: list[str] = []

    def generate_jobs() -> Iterator[tuple[_StudentUpdate, GradingJob]]:
        for update in updates:
            student = update.student
            if not update.submission.latest.is_complete:
                unchanged_students.append(student)
            elif row := update.find_reusable_row(options):
                update.store_result(row.result.grading, row.files)
                unchanged_students.append(student)
            else:
                yield update, update.create_job(options)

    def report_unchanged_students() -> Iterator[bool]:
        while unchanged_students:
            unchanged_students.pop()
            yield False

    try:
        with closing(run_jobs(grade_job, generate_jobs(), workers, scheduler)) as finished_jobs:
            for update, future in finished_jobs:
                try:
                    grading = future.result()
                except (KitError, BrokenExecutor):
                    raise
                except Exception as error:
                    grading = update.create_failed_result(repr(error))
                with gradebook.transaction():
                    update.store_result(grading, gradebook.database.store_files(grading.images))
                yield True
                yield from report_unchanged_students()
        yield from report_unchanged_students()
    except BrokenExecutor as error:
        raise KitError(
            "A worker was killed, perhaps for lack of memory. Finished students are saved: run the "
            "same command again, with fewer --workers."
        ) from error
