"""One item of the review queue, and the key by which a marker dismisses it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from autograder.gradebook.grades import SubmissionGrade, TaskGrade
from autograder.migrations.legacy_keys import compute_notice_key
from autograder.similarity.flags import FlagKind, SimilarityFlag
from autograder.storage.digests import hash_data


class ReviewReason(str, Enum):
    """The reason for a `ReviewItem`. The values are part of the keys of dismissed notices."""

    TASK_GRADE = "task_grade"
    UNSEEN_FILES = "unseen_files"
    UNASSIGNED_TEXT = "unassigned_text"
    BLANK_SUBMISSION = "blank_submission"
    UNCONFIRMED_PARTNERS = "unconfirmed_partners"
    OLDER_ATTEMPT = "older_attempt"
    POSSIBLE_RESUBMISSION = "possible_resubmission"
    COMPARISON_FAILED = "comparison_failed"
    UNASSIGNED_FILES = "unassigned_files"
    REGRADE_REQUEST = "regrade_request"
    UNKNOWN_TIME = "unknown_time"
    EARLIER_ATTEMPT = "earlier_attempt"
    UNMATCHED_ARRANGEMENT = "unmatched_arrangement"


REQUIRED_REASONS = (
    ReviewReason.TASK_GRADE,
    ReviewReason.UNSEEN_FILES,
    ReviewReason.REGRADE_REQUEST,
    ReviewReason.UNKNOWN_TIME,
    ReviewReason.EARLIER_ATTEMPT,
    ReviewReason.UNMATCHED_ARRANGEMENT,
)
"""The reasons of the items that must be resolved, and cannot be dismissed."""


@dataclass(frozen=True, kw_only=True)
class ReviewItem:
    reason: ReviewReason | FlagKind
    details: Sequence[str] = ()
    """The names or dates that distinguish items with the same `reason`."""
    message: str
    instruction: str
    submission_grade: SubmissionGrade | None = None
    other_submission: SubmissionGrade | None = None
    """The second student's submission grade, or `None` unless the item concerns two students."""
    task_grades: Sequence[TaskGrade] = ()
    flag: SimilarityFlag | None = None
    untimed_submissions: Sequence[SubmissionGrade] = ()
    """The submissions of an item with the reason `UNKNOWN_TIME`."""

    @property
    def is_dismissible(self) -> bool:
        return self.reason not in REQUIRED_REASONS

    @property
    def partners(self) -> Sequence[str]:
        """The partners that a marker is asked to confirm."""
        return self.details if self.reason is ReviewReason.UNCONFIRMED_PARTNERS else ()

    @property
    def confirms_grades(self) -> bool:
        """Whether a marker resolves the item by confirming all of the student's grades."""
        return self.reason is ReviewReason.UNSEEN_FILES

    @property
    def key(self) -> str:
        """The digest stored in `Action.dismisses`. It changes if the submitted files change."""
        submission = _identify_submission(self.submission_grade)
        return hash_data([self.reason, list(self.details), submission, self._flag_parties])[:16]

    @property
    def _flag_parties(self) -> list[object]:
        if self.flag is None:
            return []
        return [_identify_submission(self.other_submission), self.flag.external_source]

    def is_dismissed(self, dismissed_keys: set[str]) -> bool:
        """Return whether `dismissed_keys` contains this item's current or legacy key."""
        if not self.is_dismissible:
            return False
        legacy_key = compute_notice_key(
            self.reason.value,
            self.details,
            stored_message=self.message,
            submission=_identify_submission(self.submission_grade),
            flag_parties=self._flag_parties,
        )
        return not dismissed_keys.isdisjoint([self.key, legacy_key])


def _identify_submission(grade: SubmissionGrade | None) -> tuple[str, str] | None:
    return (grade.identity.student, grade.result.submission_fingerprint) if grade else None
