"""Stores the attempts of a download in the gradebook."""

from __future__ import annotations

from autograder.gradebook.attempts import order_attempts, position_attempt
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.identity import get_newest_file_sizes
from autograder.gradebook.rows import Attempt
from autograder.gradebook.stored_keys import select_attempt_fingerprint
from autograder.lms.download import Download
from autograder.lms.unpacking import unpack_entries
from autograder.submission.formats import FileStatus


def import_attempts(download: Download, gradebook: Gradebook, *, is_replacement: bool) -> list[str]:
    """Store each new attempt in `download`, with its files.

    Return the ids of the students whose latest attempt is not the one in `download`. If
    `is_replacement` is true, each attempt discards the student's earlier attempts.
    """
    release = gradebook.bundle.outline
    superseded_students = []
    for student, submission in sorted(download.submissions.items()):
        known_attempts = gradebook.attempts[student]
        unpacked = unpack_entries(submission.entries, submission.ambiguous_files)
        student_files = {
            name: data
            for name, data in unpacked.files.items()
            if not release.contains_file(name, data)
        }
        released_names = unpacked.files.keys() - student_files.keys()
        excluded_files = dict.fromkeys(released_names, FileStatus.IGNORED_RELEASED)
        attempt = Attempt(
            identity=submission.identity,
            fingerprint=select_attempt_fingerprint(unpacked, submission.entries, known_attempts),
            files={},
            recency={name: unpacked.recency[name] for name in student_files},
            excluded_files=excluded_files | unpacked.skipped_files,
            withheld=unpacked.withheld,
            rejection_reason=unpacked.rejection_reason,
            dates=[*download.archive_dates, *unpacked.dates],
            id_source=submission.id_source,
            download_path=str(download.path),
            source_sizes=get_newest_file_sizes(submission, download),
        )
        if new_attempt := position_attempt(attempt, known_attempts, is_replacement):
            with gradebook.transaction():
                digests = gradebook.database.store_files(student_files)
                gradebook.add_rows(new_attempt.model_copy(update={"files": digests}))
        if order_attempts(gradebook.attempts[student])[-1].fingerprint != attempt.fingerprint:
            superseded_students.append(student)
    return superseded_students
