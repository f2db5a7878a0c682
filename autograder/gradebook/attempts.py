"""Orders a student's attempts, and merges them into one submission for the grader."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from autograder.gradebook.rows import Attempt
from autograder.grading.results import Identity
from autograder.lms.unpacking import describe_rejection
from autograder.submission.parsed_submission import EARLIER_ATTEMPT_PREFIX, UnparsedFile


def order_attempts(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Return the `attempts` that no replacement discarded, oldest first.

    `attempts` must be in import order.
    """
    ordered: list[Attempt] = []
    for attempt in attempts:
        if attempt.position == "alone":
            ordered = [attempt]
        elif attempt.position == "latest":
            ordered.append(attempt)
        else:
            ordered.insert(_find_insertion_index(attempt, ordered), attempt)
    return ordered


def _find_insertion_index(attempt: Attempt, ordered: Sequence[Attempt]) -> int:
    """Return the index of the first of `ordered` newer than `attempt`, or else the last index."""
    for index, other in enumerate(ordered):
        if _is_older(attempt, other):
            return index
    return len(ordered) - 1


def _compare_lms_order(first: Identity, second: Identity) -> int:
    """Compare two attempts by the LMS's submission time, or else by upload id.

    The result is negative if `first` is older, positive if `first` is newer, and 0 if the order is
    unknown.
    """
    if first.submitted and second.submitted and first.layout == second.layout:
        return round(first.submitted.timestamp() - second.submitted.timestamp())
    if first.upload_id and second.upload_id:
        return first.upload_id - second.upload_id
    return 0


def _is_older(attempt: Attempt, other: Attempt) -> bool:
    """Return whether `attempt` precedes `other`, by LMS metadata or else by file timestamps."""
    if lms_order := _compare_lms_order(attempt.identity, other.identity):
        return lms_order < 0
    date_pairs = zip(attempt.dates, other.dates, strict=False)
    return any(date < other_date for date, other_date in date_pairs)


def position_attempt(
    attempt: Attempt, known_attempts: Sequence[Attempt], is_replacement: bool
) -> Attempt | None:
    """Return `attempt` with its `position` among `known_attempts`, or `None` if it is redundant.

    If `is_replacement` is true, the position is "alone", which discards `known_attempts`.
    """
    ordered = order_attempts(known_attempts)
    if not ordered:
        return attempt
    latest = ordered[-1]
    lms_order = _compare_lms_order(attempt.identity, latest.identity)
    has_latest_files = attempt.fingerprint == latest.fingerprint
    equals_latest = has_latest_files and attempt.identity == latest.identity
    if is_replacement:
        if equals_latest and len(ordered) == 1:
            return None
        return attempt.model_copy(update={"position": "alone"})
    if equals_latest:
        return None
    if lms_order > 0 or (lms_order == 0 and has_latest_files):
        return attempt

    duplicates = [known for known in known_attempts if known.fingerprint == attempt.fingerprint]
    if not duplicates and not _is_older(attempt, latest):
        return attempt
    # A duplicate with later timestamps may be a resubmission, or a copy of an old download.
    is_uncertain = lms_order == 0 and (not duplicates or _is_older(latest, attempt))
    is_reported = any(duplicate.is_position_uncertain for duplicate in duplicates)
    if duplicates and (is_reported or not is_uncertain):
        return None
    return attempt.model_copy(update={"position": "earlier", "is_position_uncertain": is_uncertain})


@dataclass
class MergedSubmission:
    """The files of all of a student's attempts."""

    latest: Attempt
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each file, keyed by file name."""
    recency: dict[str, int] = field(default_factory=dict)
    """The recency rank of each file, keyed by file name.

    The grader takes each task's answer from the file with the highest rank.
    """
    withheld: dict[str, UnparsedFile] = field(default_factory=dict)
    """Files of uncertain ownership and rejected earlier attempts, keyed by name.

    They are excluded from `files`.
    """

    @property
    def rejected_files(self) -> dict[str, UnparsedFile]:
        return describe_rejection(self.latest.rejection_reason, self.latest.fingerprint)


def merge_attempts(attempts: Sequence[Attempt]) -> MergedSubmission:
    """Merge the files of `attempts` into one submission.

    If a later attempt has a different file with the same name, the earlier file's name is prefixed
    with `EARLIER_ATTEMPT_PREFIX` and its attempt number.
    """
    ordered = order_attempts(attempts)
    latest = ordered[-1]
    submission = MergedSubmission(latest, withheld=dict(latest.withheld))
    # A file's sort key is the number of its attempt, and its recency within that attempt.
    sort_keys = dict.fromkeys(submission.withheld, (len(ordered), 0))
    merged_files = set[tuple[str, str]]()
    for attempt_number, attempt in reversed(list(enumerate(ordered, 1))):
        prefix = f"{EARLIER_ATTEMPT_PREFIX}{attempt_number}"
        for name, digest in attempt.files.items():
            if (name, digest) in merged_files:
                continue
            merged_files.add((name, digest))
            unique_name = f"{prefix}/{name}" if name in submission.files else name
            submission.files[unique_name] = digest
            sort_keys[unique_name] = (attempt_number, attempt.recency.get(name, 0))
        if attempt.rejection_reason and attempt is not latest:
            reason = "An earlier attempt was not read."
            submission.withheld[prefix] = UnparsedFile(reason, is_human_readable=False)
            sort_keys[prefix] = (attempt_number, 0)
    distinct_keys = sorted(set(sort_keys.values()))
    submission.recency = {name: distinct_keys.index(key) for name, key in sort_keys.items()}
    return submission
