"""The models that are stored in a class's database. Each subclass of `Row` has a table."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from autograder.gradebook.database import Row
from autograder.grading.policies import LatePolicy, SecondAttemptPolicy
from autograder.grading.results import AutogradeResult, Identity, StudentResult
from autograder.lms.download import IdSource
from autograder.lms.names import LMSUser
from autograder.lms.roster import GroupMember
from autograder.storage.digests import hash_content
from autograder.storage.models import StoredModel, create_alias
from autograder.submission.formats import FileStatus
from autograder.submission.parsed_submission import UnparsedFile


class GradingRun(Row):
    """The settings of one `gailkit grade` command, which adds a row at its start and its end."""

    table = "runs"
    bundle_digest: Annotated[str, create_alias("release")]
    """The digest of the stored release bundle, `record.zip`."""
    grader_fingerprint: Annotated[str, create_alias("grader")]
    due: datetime | None
    time_zone: str | None = None
    """The time zone in course.toml, or `None` to use the release bundle's."""
    late: LatePolicy | None = None
    second_attempt: SecondAttemptPolicy | None = None
    unassigned: list[str]
    """The paths of the download's files that belong to no student."""
    is_finished: bool = False
    is_release_chosen: bool = False
    """True if `--release` was given. Later runs then ignore the release id in submitted files."""
    checks: Literal["recorded", "current"] = "recorded"
    """Whether the hidden tests come from the release bundle, or from the sources at each run."""
    nbgrader: Path | None = None
    """The nbgrader course directory from which formgrader grades are imported, or `None`."""
    course: Path | None = None
    show_rubric: bool = True
    people: list[LMSUser] | None = None
    """The users in the latest gradebook export from the LMS, or `None` if none was given."""
    members: list[GroupMember] = []
    """The rows of the latest `--groups` file."""
    names: dict[str, str] = {}
    """The student names in the LMS's gradebook export, keyed by the submission's student id.

    Only submissions with exactly one matching user have an entry.
    """
    extensions: Path | None = None
    """The path of the latest `--extensions` file, relative to the class directory, or `None`."""
    scaled_total: float | None = None
    """The gradebook's maximum score if the latest export used `--scale`, or else `None`."""
    earlier_directories: list[Path] = []
    """The output directories of the `--earlier` classes."""
    earlier_classes_digest: Annotated[str, create_alias("earlier")] = ""
    """The digest of the earlier classes' answers that a database of format 2 stored, or ""."""
    comparison_digest: Annotated[str, create_alias("comparison")] = ""
    """The digest of the stored `Comparison` of written answers. It is set when the run finishes."""


class Attempt(Row):
    """The files of one student in one download."""

    table = "attempts"
    identity: Identity
    fingerprint: str
    files: dict[str, str]
    """The digest of each file, keyed by file name. Unmodified released files are excluded."""
    recency: dict[str, int] = {}
    excluded_files: Annotated[dict[str, FileStatus], create_alias("left_out")] = {}
    withheld: dict[str, UnparsedFile] = {}
    rejection_reason: Annotated[str, create_alias("refusal")] = ""
    """The reason why the attempt's files were rejected, or "" if they were not."""
    dates: list[float] = []
    """The newest modification time at each archive nesting depth, in seconds since the epoch."""
    position: Annotated[Literal["latest", "earlier", "alone"], create_alias("place")] = "latest"
    """This attempt's order relative to the student's previously imported attempts.

    "latest" follows them, "earlier" precedes the latest, and "alone" discards all of them.
    """
    is_position_uncertain: Annotated[bool, create_alias("is_in_doubt")] = False
    """True if `position` is "earlier" based on file timestamps or contents, not LMS metadata."""
    is_complete: Annotated[bool, create_alias("is_whole")] = True
    """False if this attempt was migrated from a legacy directory that stored only some files."""
    id_source: IdSource = IdSource.LAYOUT
    download_path: str = ""
    source_sizes: dict[str, int] = {}
    """The sizes in bytes of this attempt's newest files, keyed by their paths in the download."""


class Withdrawal(Row):
    """The ids of attempts that are withdrawn because their files belong to other students."""

    table = "withdrawals"
    attempts: list[int]


class Erasure(Row):
    """The keys by which later downloads and rosters omit a student whom `gailkit remove` erased."""

    table = "erasures"
    keys: list[str]
    """The salted digests of the student's ids and name. See `ErasedStudents`."""
    successors: dict[str, str] = {}
    """The new id of each group submission that was named after the student, keyed by its key."""
    is_revoked: bool = False
    """True if this row readmits the student."""


class ResultRow(Row):
    """The grader's result for one student's merged attempts."""

    table = "results"
    result: StudentResult
    files: dict[str, str]
    """The digest of each graded file and of each embedded image, keyed by file name."""
    is_earlier_attempt: bool = False
    """True if the result omits the student's last upload, so it is never their latest result."""

    @property
    def task_results(self) -> dict[str, AutogradeResult]:
        return self.result.grading.task_results

    def get_file_key(self, name: str) -> str:
        """Return the key that identifies the content of the file `name`.

        The key is the digest of the file's text outside all answers, or else the digest of the
        whole file, or `name` if the file is not stored.
        """
        return self.result.grading.unassigned_digests.get(name) or self.files.get(name, name)

    def get_unread_file_keys(self) -> dict[str, list[str]]:
        """Return the key of each unassigned file, in the format of `Action.seen_files`."""
        keys = list(map(self.get_file_key, self.result.grading.unassigned_files))
        return {self.result.identity.student: keys}

    def has_file_from(self, other: ResultRow, name: str) -> bool:
        """Return whether this row has the content of the file `name` of `other`, under any name.

        A match of only the text outside all answers is sufficient.
        """
        keys = set(self.files.values())
        keys.update(map(self.get_file_key, self.result.grading.manual_review_files))
        return not keys.isdisjoint([other.get_file_key(name), other.files.get(name)])

    def has_same_files(self, earlier: ResultRow) -> bool:
        """Return whether this row has all files of `earlier`, and adds only ignored files."""
        if self.result.submission_fingerprint == earlier.result.submission_fingerprint:
            return True
        if not (earlier.files and earlier.files.items() <= self.files.items()):
            return False
        statuses = self.result.file_statuses  # an image inside another file has no status
        added_names = (self.files.keys() - earlier.files.keys()) & statuses.keys()
        return all(statuses[name].is_ignored for name in added_names)


Part = Literal["points", "override", "extra", "comment"]
PARTS: tuple[Part, ...] = ("points", "override", "extra", "comment")


class ManualGrade(StoredModel):
    """A marker's value for one part of a task grade.

    A grade without points, shares or a comment clears the grades in `replaces`.
    """

    student: str
    task: str
    part: Part
    points: float | None = None
    shares: dict[str, float] | None = None
    """An alternative to `points`: the awarded fraction of each rubric row, keyed by row key."""
    comment: str = ""
    is_draft: bool = False
    """True while the marker is still grading this answer."""
    result_id: Annotated[int | None, create_alias("result")]
    """The id of the `ResultRow` whose answer and files the marker saw, or `None` if unknown."""
    max_score: Annotated[float, create_alias("out_of")]
    replaces: list[int] = []
    """The ids of the actions whose grades the marker saw, and which this grade supersedes."""
    is_earlier_attempt: bool = False
    """True if the grade applies only to the earlier attempt that the marker saw."""

    @property
    def is_empty(self) -> bool:
        return self.points is None and self.shares is None and not self.comment


class RubricEdit(StoredModel):
    task: str
    key: str
    """The key of the edited rubric row. An unknown key adds a row."""
    text: str
    points: float
    max_score: Annotated[float, create_alias("out_of")]


class Arrangement(StoredModel):
    """An extension or an adjustment for one student. Without a value, it cancels an earlier one."""

    student: str
    """The id, login or name of a user, or the id of a submission."""
    name: str = ""
    """The user's name, which distinguishes a user from a group with the same id, or ""."""
    kind: Literal["extension", "adjustment"]
    due: datetime | None = None
    points: float | None = None
    note: str = ""
    """The reason, which only markers see."""

    @property
    def is_empty(self) -> bool:
        return self.due is None and not self.points


class SubmissionTime(StoredModel):
    """The time of an attempt, from a source other than the download."""

    student: str
    attempt_id: int
    time: datetime | None
    """The submission time, or `None` if a marker accepted the attempt as on time."""


class RegradeMessage(StoredModel):
    """A student's regrade request, or a marker's reply to one."""

    student: str
    task: str
    """The name of the disputed task, or "" if the request concerns the whole submission."""
    text: str
    request_id: int | None = None
    """The id of the action whose request this message answers, or `None` for a request."""


class Passage(StoredModel):
    """Excerpts from two similar answers to the task with the number `task`."""

    task: str
    text: Annotated[str, create_alias("own")]
    other_text: Annotated[str, create_alias("other")]
    """The other source's excerpt. It is not stored for an earlier class."""


class FlagDecision(StoredModel):
    """A marker's decision on a similarity flag, with the evidence that the marker saw."""

    student: str
    classmate: str
    external_source: str
    reason: str
    passages: list[Passage]
    decision: str


class Action(Row):
    """One atomic grading operation by one marker, or one import of a file."""

    table = "actions"
    key: str
    """The idempotency key: a second action with the same key is ignored."""
    marker: str
    source: Literal["page", "workbook", "formgrader", "file"]
    grades: Annotated[list[ManualGrade], create_alias("entries")] = []
    rubric: RubricEdit | None = None
    undoes: int | None = None
    """The id of the action that this action reverts, or `None` if it is not an undo."""
    redoes: int | None = None
    """The id of the undone action that this action restores, or `None` if it is not a redo."""
    dismisses: str = ""
    """The `ReviewItem.key` of the notice that this action dismisses, or ""."""
    partners: dict[str, list[str]] = {}
    """The confirmed partners, keyed by the id of the student whose submission lists them."""
    seen_files: dict[str, list[str]] = {}
    """The keys of the unassigned files confirmed as affecting no grade, keyed by student id."""
    arrangements: list[Arrangement] = []
    times: list[SubmissionTime] = []
    regrade: RegradeMessage | None = None
    flag_decision: FlagDecision | None = None


class CellEdit(StoredModel):
    """An imported cell value, and the key of the action that recorded it."""

    value: float | str | None
    action_key: str


class WorkbookImport(Row):
    """The cells of one workbook that changed since it was last imported."""

    table = "imports"
    path: Path
    author: str
    """The user who last saved the workbook, or "" if its metadata names none."""
    saved: datetime
    edits: dict[str, CellEdit]
    """The edit of each changed cell, keyed by `f"{snapshot.key}/{column}"`."""


class ExportSnapshot(Row):
    """The state from which a workbook row or a formgrader row was exported.

    `with_content_key` hashes the JSON of this model, so the order of its fields is a stored format.
    """

    table = "views"
    key: str = ""
    student: str
    task: str
    result_id: Annotated[int | None, create_alias("result")]
    max_score: Annotated[float, create_alias("out_of")]
    action_ids: Annotated[list[int], create_alias("seen")] = []
    """The ids of the actions whose grades the exported row shows."""
    values: Annotated[dict[str, float | str], create_alias("shown")] = {}
    """The non-empty exported values that a marker can edit, keyed by column or grade part."""

    def with_content_key(self) -> ExportSnapshot:
        """Return a copy whose `key` is a digest of its content.

        The key has the prefix "v", so that spreadsheet programs treat it as text.
        """
        content = self.model_dump_json(exclude={"time", "key"})
        return self.model_copy(update={"key": f"v{hash_content(content)[:15]}"})

    def create_manual_grade(
        self, part: Part, value: float | str | None, replaces: list[int]
    ) -> ManualGrade:
        """Return a grade of `part` for the exported answer.

        `value` is the points if it is a number, and the comment if it is a string. `None` clears
        the grades of the action ids in `replaces`.
        """
        return ManualGrade(
            student=self.student,
            task=self.task,
            part=part,
            points=None if isinstance(value, str) else value,
            comment=value if isinstance(value, str) else "",
            result_id=self.result_id,
            max_score=self.max_score,
            replaces=replaces,
        )


class TaskScore(StoredModel):
    """One student's logged points on one task, and the result and actions that determined them."""

    points: float | None
    result_id: Annotated[int, create_alias("result")]
    action_ids: Annotated[list[int], create_alias("seen")]
    max_score: Annotated[float, create_alias("out_of")]


class ScoreChange(StoredModel):
    student: str
    before: float | None
    after: float | None
    reasons: list[str]


class ScoreLog(Row):
    """The task scores that changed since the previous logs, keyed by student id and task name."""

    table = "tallies"
    scores: dict[str, dict[str, TaskScore]]
    totals: dict[str, float | None] = {}
    """The final score of each student in `scores`. It defaults to the sum of the tasks' points."""
    changes: list[ScoreChange]


class MarkerLink(Row):
    """A marker's URL secret for the marking page. Only each marker's latest row is valid."""

    table = "links"
    marker: str
    secret: str
