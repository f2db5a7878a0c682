"""Computes final scores from task points, late penalties, second attempts and adjustments.

Every page, table and export takes its scores from `ScoreSheet`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from autograder.gradebook.arrangements import Arrangements, Person
from autograder.gradebook.attempts import merge_attempts
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import SubmissionGrade, sum_points
from autograder.gradebook.recipients import get_class_recipients
from autograder.gradebook.stored_keys import select_submission_fingerprint
from autograder.gradebook.timeline import (
    Timeline,
    Upload,
    collect_time_entries,
    get_time_zone,
    list_uploads,
)
from autograder.grading.policies import LatePolicy
from autograder.grading.results import format_score
from autograder.lms.names import LMSUser


class ScoreTerm(NamedTuple):
    label: str
    points: float


@dataclass(frozen=True)
class FinalScore:
    """A score as a sum of terms. It has no terms while it is pending."""

    terms: tuple[ScoreTerm, ...] = ()
    unmet_minimums: tuple[str, ...] = ()
    """A description of each requirement for a pass that is not met."""

    @property
    def value(self) -> float | None:
        return sum_points(term.points for term in self.terms) if self.terms else None

    def change_to(self, value: float, label: str) -> FinalScore:
        """Return a copy with a further term, if one is needed to make the sum equal `value`."""
        difference = round(value - (self.value or 0), 2)
        terms = (*self.terms, ScoreTerm(label, difference)) if difference else self.terms
        return replace(self, terms=terms)


class ScoreSheet:
    """The final scores of a class. It does not reflect rows that are added after its creation."""

    def __init__(self, gradebook: Gradebook) -> None:
        self.gradebook = gradebook
        self.recipients = get_class_recipients(gradebook)
        self.arrangements = Arrangements(gradebook, self.recipients)
        self.time_zone = get_time_zone(gradebook)
        self._time_entries = collect_time_entries(gradebook)
        self._late = gradebook.run.late or LatePolicy()
        policy = gradebook.run.second_attempt
        self._rule = policy.rule if policy else "latest"
        self._cap = policy.cap if policy else None
        self._timelines: dict[str, Timeline] = {}
        self._unadjusted_scores: dict[str, FinalScore] = {}

    def get_timeline(self, student: str) -> Timeline:
        if student not in self._timelines:
            attempts = self.gradebook.attempts[student]
            uploads = list_uploads(attempts, self._time_entries, self.time_zone)
            extension = self.arrangements.get_submission_extension(student)
            self._timelines[student] = Timeline(uploads, self.gradebook, extension)
        return self._timelines[student]

    def list_untimed_uploads(self, student: str) -> list[Upload]:
        """Return the uploads of `student` whose unknown submission time could change the score."""
        timeline = self.get_timeline(student)
        uploads = []
        if self.gradebook.run.late:
            if timeline.first_late_days is None:
                uploads.append(timeline.uploads[timeline.first_index])
            if timeline.has_second_attempt and timeline.second_late_days is None:
                uploads.append(timeline.uploads[-1])
        if self._rule != "latest":
            uploads += [upload for upload in timeline.uncertain_uploads if upload not in uploads]
        return uploads

    def list_earlier_indices(self, student: str) -> list[int]:
        """Return the indices of the uploads before the latest whose own grades affect the score."""
        timeline = self.get_timeline(student)
        indices = [timeline.first_index] if self._needs_first_attempt(timeline) else []
        return indices if timeline.accepted_index is None else [*indices, timeline.accepted_index]

    def _needs_first_attempt(self, timeline: Timeline) -> bool:
        if not (timeline.has_first_attempt and timeline.has_second_attempt):
            return False
        if self._rule != "latest":
            return True
        second_days = timeline.second_late_days
        is_later = second_days is None or second_days > (timeline.first_late_days or 0)
        return is_later and self.gradebook.run.late is not None

    def find_earlier_grade(self, student: str, index: int) -> SubmissionGrade | None:
        """Return the grades of the uploads up to `index`, or `None` if they have no result yet."""
        rows = self.gradebook.list_all_results(student)
        submission = merge_attempts(self.get_timeline(student).list_attempts(index))
        fingerprint = select_submission_fingerprint(submission, rows)
        for row in reversed(rows):
            if row.result.submission_fingerprint == fingerprint:
                return self.gradebook.build_submission_grade(row, is_earlier_attempt=True)
        return None

    def list_earlier_grades(self, student: str) -> list[SubmissionGrade | None]:
        indices = self.list_earlier_indices(student)
        return [self.find_earlier_grade(student, index) for index in indices]

    def get_personal_score(self, student: str, person: Person) -> FinalScore:
        """Return the score that `person` gets for the submission `student`."""
        return self._apply_adjustment(student, self.arrangements.get_adjustment(person))

    def get_submission_score(self, student: str) -> FinalScore:
        """Return the score of the submission, with an adjustment only if all its people have it."""
        people = self.arrangements.index.list_people(student)
        adjustments = set(map(self.arrangements.get_adjustment, people))
        return self._apply_adjustment(student, adjustments.pop() if len(adjustments) == 1 else 0)

    def get_differing_scores(self, student: str) -> dict[LMSUser, FinalScore]:
        """Return the score of each group member for whom it differs from the submission's score."""
        submission_score = self.get_submission_score(student)
        users = self.recipients.by_submission[student]
        scores = {user: self.get_personal_score(student, user) for user in users}
        return {user: score for user, score in scores.items() if score != submission_score}

    def list_unconfirmed_partners(self, student: str) -> list[str]:
        """Return the partners that the submission names, unless they all get its grade already."""
        partners = self.gradebook.get_submission_grade(student).result.grading.partners
        if not partners or self.gradebook.get_confirmed_partners(student):
            return []
        index = self.arrangements.index
        recipients = set(index.list_people(student))
        are_included = all(recipients.intersection(index.find_people(name)) for name in partners)
        return [] if are_included else partners

    def get_status(self, student: str) -> str:
        """Return `SubmissionGrade.status`, or "review" if a deadline rule blocks the score."""
        status = self.gradebook.get_submission_grade(student).status
        is_blocked = status == "complete" and self.get_submission_score(student).value is None
        return "review" if is_blocked else status

    def _apply_adjustment(self, student: str, adjustment: float) -> FinalScore:
        """Add `adjustment`, which cannot take the score below 0 or above the maximum score."""
        if student not in self._unadjusted_scores:
            self._unadjusted_scores[student] = self._compute_unadjusted_score(student)
        score = self._unadjusted_scores[student]
        if score.value is None:
            return score
        bundle = self.gradebook.bundle
        upper_limit = max(bundle.max_score, score.value)  # extra credit can exceed `max_score`
        value = round(min(max(score.value + adjustment, 0), upper_limit), 2)
        score = score.change_to(value, "Adjustment")
        if value < (bundle.pass_mark or 0):
            unmet_total = f"{format_score(bundle.pass_mark)} in all"
            return replace(score, unmet_minimums=(unmet_total, *score.unmet_minimums))
        return score

    def _compute_unadjusted_score(self, student: str) -> FinalScore:
        latest_grade = self.gradebook.get_submission_grade(student)
        if latest_grade.total_points is None or self.list_untimed_uploads(student):
            return FinalScore()
        earlier_grades = {}
        for index in self.list_earlier_indices(student):
            grade = self.find_earlier_grade(student, index)
            if grade is None or grade.task_points is None:
                return FinalScore()
            earlier_grades[index] = grade

        timeline = self.get_timeline(student)
        first_days = timeline.first_late_days or 0
        if not timeline.has_second_attempt:
            return self._score_attempt(latest_grade, first_days)
        is_first_graded = self._needs_first_attempt(timeline)
        first_grade = earlier_grades[timeline.first_index] if is_first_graded else None
        late_days = timeline.second_late_days or 0
        if timeline.accepted_index is None:
            return self._score_second_attempt(latest_grade, late_days, first_grade, first_days)
        accepted_score = self._score_second_attempt(
            grade=earlier_grades[timeline.accepted_index],
            late_days=timeline.count_second_late_days(timeline.accepted_index) or 0,
            first_grade=first_grade,
            first_days=first_days,
        )
        score = self._score_attempt(latest_grade, late_days)
        score = score.change_to(accepted_score.value or 0, "The score of the accepted uploads")
        return replace(score, unmet_minimums=accepted_score.unmet_minimums)

    def _score_attempt(self, grade: SubmissionGrade, late_days: int) -> FinalScore:
        points = grade.task_points or 0
        score = FinalScore(
            terms=(ScoreTerm("Points for the tasks", points),),
            unmet_minimums=tuple(grade.list_unmet_minimums(self.gradebook.bundle)),
        )
        value = self._apply_penalty(points, late_days)
        return score.change_to(value, self._describe_penalty(late_days))

    def _score_second_attempt(
        self,
        grade: SubmissionGrade,
        late_days: int,
        first_grade: SubmissionGrade | None,
        first_days: int,
    ) -> FinalScore:
        """Score `grade`, and raise the score to that of `first_grade` as far as the rule allows."""
        score = self._score_attempt(grade, late_days)
        if self._cap is not None:
            label = f"A second attempt is capped at {format_score(self._cap)}"
            score = score.change_to(min(score.value or 0, self._cap), label)
        if first_grade is None:
            return score
        is_accepted = self._late.accepts(late_days)
        first_points = first_grade.task_points or 0
        label = "Raised to the score of the first attempt"
        if self._rule == "latest" and is_accepted:
            first_points = min(first_points, grade.task_points or 0)
            label = "The later penalty does not apply to the first attempt's points"
        first_value = self._apply_penalty(first_points, first_days)
        score = score.change_to(max(first_value, score.value or 0), label)
        first_minimums = tuple(first_grade.list_unmet_minimums(self.gradebook.bundle))
        if not is_accepted or (self._rule != "latest" and not first_minimums):
            return replace(score, unmet_minimums=first_minimums)
        return score

    def _apply_penalty(self, points: float, late_days: int) -> float:
        return self._late.apply_penalty(points, late_days, self.gradebook.bundle.max_score)

    def _describe_penalty(self, late_days: int) -> str:
        text = f"{late_days} day{'' if late_days == 1 else 's'} late"
        if not self._late.accepts(late_days):
            return f"{text}, and the limit is {self._late.max_days}"
        max_score = format_score(self.gradebook.bundle.max_score)
        return f"{text}, at {self._late.percent_per_day:g}% of {max_score} points a day"
