"""Selects the keys that identify attempts, submissions, task inputs and actions in a class.

The key is a digest of canonical data, unless the class already stores a legacy key for the same
content. Then that key stays in use, so that equal content has equal keys within a class.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from autograder.gradebook.attempts import MergedSubmission
from autograder.gradebook.rows import Attempt, ResultRow
from autograder.grading.results import SubmissionResult
from autograder.lms.entries import ArchiveEntry
from autograder.lms.unpacking import UnpackedSubmission, read_entry_prefixes
from autograder.migrations import legacy_keys
from autograder.storage.digests import hash_data


def select_attempt_fingerprint(
    unpacked: UnpackedSubmission, entries: Sequence[ArchiveEntry], attempts: Sequence[Attempt]
) -> str:
    """Return the fingerprint of `unpacked`, or its legacy fingerprint if `attempts` use that."""
    fingerprint = unpacked.compute_fingerprint()
    stored_fingerprints = {attempt.fingerprint for attempt in attempts}
    if not attempts or fingerprint in stored_fingerprints:
        return fingerprint
    if unpacked.rejection_reason:
        sizes = [(entry.path, entry.size) for entry in entries]
        legacy_fingerprints = {
            legacy_keys.compute_rejected_fingerprint(reason, sizes, read_entry_prefixes(entries))
            for reason in {
                attempt.rejection_reason for attempt in attempts if attempt.rejection_reason
            }
        }
    else:
        legacy_fingerprints = {
            legacy_keys.compute_attempt_fingerprint(
                unpacked.files, unpacked.recency, unpacked.withheld
            )
        }
    return min(legacy_fingerprints & stored_fingerprints, default=fingerprint)


def select_submission_fingerprint(
    submission: MergedSubmission, result_rows: Sequence[ResultRow]
) -> str:
    """Return the fingerprint of `submission`, or its legacy fingerprint if `result_rows` use it."""
    latest = submission.latest
    rejected_fingerprint = latest.fingerprint if latest.rejection_reason else ""
    legacy_fingerprint = legacy_keys.compute_submission_fingerprint(
        submission.files,
        submission.recency,
        withheld=submission.withheld,
        rejected_attempts=submission.withheld.keys() - latest.withheld.keys(),
        rejected_fingerprint=rejected_fingerprint,
    )
    if any(row.result.submission_fingerprint == legacy_fingerprint for row in result_rows):
        return legacy_fingerprint
    withheld = {name: file.is_human_readable for name, file in submission.withheld.items()}
    return hash_data([submission.files, submission.recency, withheld, rejected_fingerprint])[:16]


def select_input_digests(grading: SubmissionResult, result_rows: Sequence[ResultRow]) -> None:
    """Set each `input_digest` in `grading` to its legacy digest if `result_rows` use that digest.

    The `input_words` of every task result are cleared.
    """
    for name, task_result in grading.task_results.items():
        stored_digests = {
            row.task_results[name].input_digest for row in result_rows if name in row.task_results
        }
        for result in filter(None, [task_result, task_result.provisional]):
            legacy_digest = legacy_keys.compute_input_digest(result.input_words or [])
            if result.input_words is not None and legacy_digest in stored_digests:
                result.input_digest = legacy_digest
            result.input_words = None


def select_action_key(parts: Sequence[object], stored_keys: Container[str]) -> str:
    """Return the `Action.key` of the workbook edit that `parts` identifies.

    This is the legacy key if `stored_keys` contains it, and otherwise the digest of `parts`.
    """
    legacy_key = legacy_keys.compute_action_key(parts)
    return legacy_key if legacy_key in stored_keys else hash_data(parts)
