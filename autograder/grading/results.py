"""The results of automatic grading, as `class.db` and each `results.json` store them."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from enum import Enum
from typing import Annotated

from pydantic import BeforeValidator, Field

from autograder.migrations.results import upgrade_file_status
from autograder.storage.models import StoredModel, create_alias
from autograder.submission.formats import FileStatus

FORMAT_VERSION = 1
REVIEW_NOTICE = "A person will look."
"""The last sentence of a stored request for review. The marking page removes it."""
StoredFileStatus = Annotated[FileStatus, BeforeValidator(upgrade_file_status)]


class PendingReason(str, Enum):
    """The reason why the grader left a task's points pending."""

    UNREAD_FILE = "unread_file"
    MISPLACED_ANSWER = "misplaced_answer"
    EMPTY_SUBMISSION = "empty_submission"
    MISSING_RUN = "missing_run"
    DIFFERENT_VERSIONS = "different_versions"
    UNCLEAR_ANSWER = "unclear_answer"
    UNCLEAR_LINE_NUMBERS = "unclear_line_numbers"
    UNCERTAIN_FAILURE = "uncertain_failure"
    INCONCLUSIVE_CHECK = "inconclusive_check"
    FAILING_EXERCISES = "failing_exercises"
    PENDING_EXERCISES = "pending_exercises"
    CURVE_SKIPPED = "curve_skipped"


class AutogradeResult(StoredModel):
    """The automatic result for one task of one submission."""

    points: float | None
    """The points earned, or `None` if the grade is pending."""
    messages: list[str] = []
    """Feedback messages. The first gives the main error or, if `points` is `None`, the reason."""
    reason: PendingReason | None = None
    diagnosis: list[str] = []
    """The feedback that the student receives if `points` is `None` and a marker deducts points."""
    quote: str = ""
    """The student's source line that raised an exception, or ""."""
    answer: str = ""
    """The text of the submitted answer."""
    files: list[str] = []
    """The files that a marker should open for this task."""
    figures: dict[str, str] = {}
    """The captions of the training-run figures in `files`, keyed by file name."""
    input_digest: Annotated[str, create_alias("version")] = ""
    """The digest of `input_words`. A manual grade stays valid while this digest is unchanged."""
    is_partial: bool = False
    """True if some parts of the task have no answer."""
    needs_review: bool = False
    """True if a marker must resolve a problem, in addition to routine manual grading."""
    fault: str = ""
    """The description of a grader or machine failure, or "". Only the instructor sees it."""
    unseen_files: list[str] = []
    """The names of unparsed files that were submitted after `points` was first awarded."""
    input_words: list[str] | None = Field(default=None, exclude=True)
    """The tokens that `input_digest` hashes, or `None` once the result has been stored."""
    provisional: AutogradeResult | None = Field(default=None, exclude=True)
    """The result for the parsed files alone if `reason` is `UNREAD_FILE`, otherwise `None`."""


def request_review(
    reason: PendingReason, message: str, files: Iterable[str] = (), *, needs_review: bool = True
) -> AutogradeResult:
    return AutogradeResult(
        points=None,
        messages=[f"{message} {REVIEW_NOTICE}"],
        reason=reason,
        files=list(files),
        needs_review=needs_review,
    )


def create_fault_result(cause: str) -> AutogradeResult:
    message = "The grader failed here, through no fault of yours. This task will be graded again."
    return AutogradeResult(points=None, messages=[message], fault=cause)


class Curve(StoredModel):
    steps: list[int]
    returns: list[float]
    expert: float
    random: float

    @property
    def scores(self) -> list[float]:
        """The returns, normalised so that a random policy has 0 and the expert has 1."""
        return [(each - self.random) / (self.expert - self.random) for each in self.returns]


class SubmissionResult(StoredModel):
    """The automatic results of one submission, which stay valid while its files are unchanged."""

    task_results: Annotated[dict[str, AutogradeResult], create_alias("marks")]
    curves: dict[str, Curve] = {}
    notes: list[str] = []
    manual_review_files: Annotated[list[str], create_alias("for_a_person")] = []
    """The files that were not parsed, or that have text outside all answers."""
    unassigned_files: Annotated[list[str], create_alias("unread_files")] = []
    """The `manual_review_files`, without linked images and replaced files of earlier attempts."""
    unassigned_digests: dict[str, str] = {}
    """The digest of each parsed file's text outside all answers, if any, keyed by file name."""
    partners: list[str] = []
    """The partner names listed on the submission's "Partners:" line."""
    other_releases: list[str] = []
    """The release ids in the files that are not in `ReleaseBundle.expected_release_ids`."""
    run_ids: list[str] = []
    """The student ids recorded in the submitted training runs."""
    run_weights: list[str] = []
    """The digest of each large weight array in the submitted runs."""
    is_repeatable: bool = True
    """False after a timeout or a grader fault, so that the next grading run regrades the files."""
    file_statuses: Annotated[dict[str, StoredFileStatus], create_alias("fates")] = {}
    """The status of each file passed to the parser, keyed by file name."""
    images: dict[str, bytes] = Field(default={}, exclude=True)
    """The embedded images and run figures, keyed by generated name. They are stored as files."""

    def list_review_files(self, result: AutogradeResult) -> list[str]:
        """Return the files that a marker should open to grade the task of `result`."""
        return list(dict.fromkeys([*result.files, *self.manual_review_files]))


class Identity(StoredModel):
    """The student and submission time, as recorded in the LMS download."""

    student: str
    name: str = ""
    layout: str = "one"
    feedback_name: str = ""
    """The file name under which the LMS accepts this student's feedback."""
    submitted: datetime | None = None
    marked_late: bool | None = None
    upload_id: Annotated[int, create_alias("upload")] = 0
    """The LMS id of the last uploaded file, or 0 unless the LMS's ids increase with time."""


class StudentResult(StoredModel):
    format: int = FORMAT_VERSION
    identity: Identity
    grader_fingerprint: Annotated[str, create_alias("grader")]
    """A digest of the release, the hidden tests, the settings and the libraries."""
    submission_fingerprint: Annotated[str, create_alias("submission")]
    """A digest of the submitted files."""
    file_statuses: Annotated[dict[str, StoredFileStatus], create_alias("files")]
    """The status of each submitted file, keyed by file name."""
    grading: SubmissionResult


def format_score(points: float | None) -> str:
    """Format `points` with at most two decimals, and `None` as an empty string."""
    return "" if points is None else f"{round(points, 2):.10g}"
