"""Assigns answers to markers, so that no two get the same answer, and reports their progress."""

from __future__ import annotations

import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import GradeState, SubmissionGrade, TaskGrade
from autograder.gradebook.inputs import find_linked_file
from autograder.gradebook.rows import PARTS, MarkerLink
from autograder.similarity.flags import SimilarityFlag, collect_flags
from autograder.storage.digests import hash_content
from autograder.submission.formats import FileStatus
from autograder.submission.images import find_image_links

CLAIM_TIMEOUT_SECONDS = 15 * 60
"""The time after which an inactive marker's claim on an answer expires."""
ANONYMOUS_IDS = range(1000, 10_000)


class MarkerStatistics(NamedTuple):
    answer_count: int
    mean_points: float


class TaskProgress(NamedTuple):
    final_count: int
    total_count: int
    marker_statistics: dict[str, MarkerStatistics]
    """The count and mean points of the manual grades, keyed by marker name."""


class GradingQueue:
    """Lists a class's answers in an anonymous order, and stores the markers' claims on them."""

    def __init__(self, gradebook: Gradebook) -> None:
        self.gradebook = gradebook
        self._anonymous_ids: dict[str, int] = {}
        self._flags: list[SimilarityFlag] = []
        self._cached_revision = -1

    def _update_cache(self) -> None:
        if self._cached_revision != self.gradebook.revision:
            self._anonymous_ids = _assign_anonymous_ids(self.gradebook)
            self._flags = collect_flags(self.gradebook)
            self._cached_revision = self.gradebook.revision

    def list_flags(self, student: str) -> list[SimilarityFlag]:
        self._update_cache()
        return [flag for flag in self._flags if student in flag.students]

    def list_submission_grades(self) -> list[SubmissionGrade]:
        grades = self.gradebook.list_submission_grades()
        return sorted(
            grades, key=lambda grade: self.get_anonymous_id(grade.result.identity.student)
        )

    def list_task_grades(self, task_name: str) -> list[TaskGrade]:
        return [grade.task_grades[task_name] for grade in self.list_submission_grades()]

    def get_anonymous_id(self, student: str) -> int:
        self._update_cache()
        return self._anonymous_ids[student]

    def find_submission_grade(self, anonymous_id: int | None) -> SubmissionGrade | None:
        for grade in self.gradebook.list_submission_grades():
            if self.get_anonymous_id(grade.result.identity.student) == anonymous_id:
                return grade
        return None

    def find_task_grade(self, task_name: str, anonymous_id: int | None) -> TaskGrade | None:
        submission_grade = self.find_submission_grade(anonymous_id)
        return submission_grade.task_grades[task_name] if submission_grade else None

    def find_duplicates(self, task_grade: TaskGrade) -> list[TaskGrade]:
        """Return the grades of the other students who gave an identical answer."""
        if task_grade.is_earlier_attempt:
            return []
        return [
            other
            for other in self.list_task_grades(task_grade.task.name)
            if other.student != task_grade.student and _is_same_answer(task_grade, other)
        ]

    def claim_answer(self, marker: str, task_name: str, task_grade: TaskGrade | None) -> None:
        """Claim the answer of `task_grade` for `marker`, replacing their claim in `task_name`.

        If `task_grade` is `None`, only release the existing claim.
        """
        student = task_grade.student if task_grade else ""
        expiry_time = time.time() + CLAIM_TIMEOUT_SECONDS if task_grade else 0
        query = "INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?)"
        self.gradebook.database.connection.execute(query, [marker, task_name, student, expiry_time])

    def list_other_claimants(self, task_grade: TaskGrade, marker: str) -> list[str]:
        """Return the markers besides `marker` who have claimed this answer or a duplicate."""
        return [
            claimant
            for claimant, claimed_grade in self._read_claims(task_grade.task.name).items()
            if claimant != marker and _is_same_answer(claimed_grade, task_grade)
        ]

    def find_next_answer(
        self, marker: str, task_name: str, after: TaskGrade | None
    ) -> TaskGrade | None:
        """Return the next answer that has no final grade, no fault and no other marker's claim.

        The search starts at the answer that follows `after`, and wraps around. If `after` is
        `None`, it starts at the answer that `marker` has claimed. Return `None` if no answer
        qualifies.
        """
        other_claims = self._read_claims(task_name)
        own_claim = other_claims.pop(marker, None)
        task_grades = self.list_task_grades(task_name)
        if after:
            start_index = [grade.student for grade in task_grades].index(after.student) + 1
            task_grades = task_grades[start_index:] + task_grades[:start_index]
        elif own_claim:
            task_grades.insert(0, own_claim)
        for task_grade in task_grades:
            if task_grade.state.is_final or task_grade.state is GradeState.FAULT:
                continue
            if not any(_is_same_answer(task_grade, claimed) for claimed in other_claims.values()):
                return task_grade
        return None

    def get_progress(self, task_name: str) -> TaskProgress:
        task_grades = self.list_task_grades(task_name)
        points_by_marker = defaultdict[str, list[float]](list)
        for task_grade in task_grades:
            if task_grade.state is GradeState.MANUAL:
                marker = task_grade.deciding_events[-1].action.marker
                points_by_marker[marker].append(task_grade.points or 0)
        return TaskProgress(
            final_count=sum(task_grade.state.is_final for task_grade in task_grades),
            total_count=len(task_grades),
            marker_statistics={
                marker: MarkerStatistics(len(points), fmean(points))
                for marker, points in sorted(points_by_marker.items())
            },
        )

    def list_shared_comments(self, task_name: str) -> list[str]:
        """Return the distinct paragraphs of the task's comments, the most frequent first."""
        paragraph_counts = Counter[str]()
        for task_grade in self.list_task_grades(task_name):
            paragraph_counts.update(map(str.strip, task_grade.entered_comment.split("\n\n")))
        return [paragraph for paragraph, _ in paragraph_counts.most_common() if paragraph]

    def _read_claims(self, task_name: str) -> dict[str, TaskGrade]:
        """Return the task grade of each unexpired claim in `task_name`, keyed by marker name."""
        query = "SELECT marker, student FROM claims WHERE task = ? AND until > ?"
        cursor = self.gradebook.database.connection.execute(query, [task_name, time.time()])
        return {
            marker: self.gradebook.get_submission_grade(student).task_grades[task_name]
            for marker, student in cursor.fetchall()
        }


def ensure_marker_secrets(
    gradebook: Gradebook, markers: Sequence[str], regenerate: bool = False
) -> dict[str, str]:
    """Return the URL secret of each of `markers`, keyed by marker name.

    A new secret is created and stored if a marker has none, or if `regenerate` is true.
    """
    with gradebook.transaction():
        links = gradebook.database.read_rows(MarkerLink, after=0)
        marker_secrets = {link.marker: link.secret for link in links}
        for marker in markers:
            if regenerate or marker not in marker_secrets:
                marker_secrets[marker] = secrets.token_hex(16)
                gradebook.add_rows(MarkerLink(marker=marker, secret=marker_secrets[marker]))
    return {marker: marker_secrets[marker] for marker in markers}


def has_same_manual_grade(first: TaskGrade, second: TaskGrade) -> bool:
    return first.state is second.state and _list_manual_values(first) == _list_manual_values(second)


def _list_manual_values(task_grade: TaskGrade) -> list[tuple[object, ...]]:
    grades = [event.grade for part in PARTS for event in task_grade.list_effective_events(part)]
    return [(grade.part, grade.points, grade.shares, grade.comment) for grade in grades]


def _is_same_answer(first: TaskGrade, second: TaskGrade) -> bool:
    """Return whether `first` and `second` have the same student, or equal words and attachments.

    Answers to an automatic task never match, since equal functions may depend on different code.
    """
    if first.student == second.student:
        return True
    answer = first.auto_result.answer
    if first.task.is_automatic or not answer or answer.split() != second.auto_result.answer.split():
        return False
    if _list_linked_digests(first) != _list_linked_digests(second):
        return False
    return _list_attachment_digests(first) == _list_attachment_digests(second)


def _list_linked_digests(task_grade: TaskGrade) -> list[str | None]:
    """Return the digest of the file behind each image link of the answer, in the links' order."""
    result = task_grade.auto_result
    links = find_image_links(result.answer)
    return [find_linked_file(link, task_grade.result_row, result) for link in links]


def _list_attachment_digests(task_grade: TaskGrade) -> list[str]:
    """Return the digests of the files that a marker may need besides the answer's text.

    A file that is not stored is represented by a key that is unique to the student.
    """
    result = task_grade.result_row.result
    names = set(result.grading.list_review_files(task_grade.auto_result))
    for name, status in result.file_statuses.items():
        if status is FileStatus.FOR_MARKER:
            names.add(name)
    digests = task_grade.result_row.files
    return sorted(digests.get(name, f"{task_grade.student}/{name}") for name in names)


def _assign_anonymous_ids(gradebook: Gradebook) -> dict[str, int]:
    """Return a number for each student id, which reveals nothing and survives later imports.

    The number is derived from the course's secret. On a collision, the later student moves up.
    """
    students_by_number: dict[int, str] = {}
    imported_students = (student for student, attempts in gradebook.attempts.items() if attempts)
    for student in imported_students:
        digest = hash_content(f"{gradebook.bundle.secret_seed} {student}")
        number = ANONYMOUS_IDS[int(digest, 16) % len(ANONYMOUS_IDS)]
        while number in students_by_number:
            number += 1
        students_by_number[number] = student
    return {student: number for number, student in students_by_number.items()}
