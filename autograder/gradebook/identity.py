"""Decides whether a submission belongs to a student who is already in the class."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.rows import Attempt
from autograder.gradebook.stored_keys import select_attempt_fingerprint
from autograder.lms.download import Download, IdSource, Submission
from autograder.lms.names import is_compatible_name, normalize_id
from autograder.lms.unpacking import unpack_entries
from common.errors import KitError

MAX_SAMPLED_FILES = 20


def get_newest_file_sizes(submission: Submission, download: Download) -> dict[str, int]:
    """Return the sizes in bytes of the `MAX_SAMPLED_FILES` newest files, keyed by source path.

    The sample identifies `submission` if `download` is later parsed with another layout.
    """
    entries = heapq.nlargest(MAX_SAMPLED_FILES, submission.entries, lambda entry: entry.modified)
    return {
        entry.source_path: download.sizes[entry.source_path]
        for entry in entries
        if entry.source_path
    }


def assign_student(download: Download, student: str, gradebook: Gradebook) -> None:
    """Assign the download's only submission to `student`, reusing their stored identity."""
    (submission,) = download.submissions.values()
    identity = submission.identity
    identity.student = student.strip()
    normalized_id = normalize_id(student)
    matching_ids = [
        known_id for known_id in gradebook.attempts if normalize_id(known_id) == normalized_id
    ]
    if len(matching_ids) == 1:
        stored_identity = gradebook.attempts[matching_ids[0]][-1].identity
        fields = stored_identity.model_dump(include={"student", "name", "layout", "feedback_name"})
        submission.identity = identity.model_copy(update=fields)
    submission.id_source = IdSource.OPTION
    download.submissions = {submission.identity.student: submission}


def require_same_name(submission: Submission, gradebook: Gradebook) -> None:
    """Raise `KitError` if the class has the submission's student id under another name.

    Numeric ids are reused across assignments and systems, and between groups and users.
    """
    identity = submission.identity
    attempts = gradebook.attempts.get(identity.student)
    if not attempts:
        return
    stored_name = attempts[-1].identity.name
    if not is_compatible_name(stored_name, identity.name):
        raise KitError(
            f"{identity.student} is {stored_name} in {gradebook.directory}, and {identity.name} in "
            "this download, which may belong to another assignment. If they are the same student, "
            "pass --replace."
        )


def require_known_owner(submission: Submission, download: Download, gradebook: Gradebook) -> None:
    """Raise `KitError` if only a file or directory name links `submission` to a stored student.

    An id from a file name is accepted if both the download path and the file contents match the
    stored attempts. An id from a directory name requires only one of these two matches.
    """
    student = submission.identity.student
    attempts = gradebook.attempts.get(student, [])
    if not attempts or submission.id_source.is_stated:
        return
    unpacked = unpack_entries(submission.entries, submission.ambiguous_files)
    fingerprint = select_attempt_fingerprint(unpacked, submission.entries, attempts)
    has_known_files = any(attempt.fingerprint == fingerprint for attempt in attempts)
    paths = {attempt.download_path for attempt in attempts if not attempt.id_source.is_stated}
    has_same_path = paths <= {str(download.path)}
    if submission.id_source is IdSource.DIRECTORY_NAME:
        is_same_student = has_known_files or has_same_path
    else:
        is_same_student = has_known_files and has_same_path
    if not is_same_student:
        raise KitError(
            f"{gradebook.directory} already has a student '{student}', and a name does not show "
            f"that {download.path} is theirs. Grade these files alone with --student ID: "
            f"'{student}' for a resubmission, or another id for another student."
        )


def find_misread_attempts(download: Download, gradebook: Gradebook) -> list[Attempt]:
    """Return the stored attempts whose files `download` assigns to other students.

    Such attempts come from reading the same download with another layout.
    """
    file_owners = {
        entry.source_path: student
        for student, submission in download.submissions.items()
        for entry in submission.entries
    }
    directory_owners = defaultdict[str, set[str]](set)
    for path, student in file_owners.items():
        directory_owners[path.partition("/")[0]].add(student)

    def is_misread(attempt: Attempt) -> bool:
        student = attempt.identity.student
        paths = attempt.source_sizes.keys()
        if attempt.id_source is IdSource.OPTION or not paths:
            return False
        # Single submissions of different students have the same file names, and may be equal.
        if download.is_single_submission and attempt.download_path != str(download.path):
            return False
        if all(path.startswith(f"{student}/") for path in paths):
            # Only the directory is compared, because a newer download may have other files in it.
            new_owners = directory_owners[student]
            return bool(new_owners) and student not in new_owners
        has_same_files = attempt.source_sizes.items() <= download.sizes.items()
        return has_same_files and {file_owners.get(path) for path in paths} != {student}

    all_attempts = itertools.chain.from_iterable(gradebook.attempts.values())
    return [attempt for attempt in all_attempts if is_misread(attempt)]


def list_removed_students(
    misread_attempts: list[Attempt], download: Download, gradebook: Gradebook
) -> list[str]:
    """Return the students who are not in `download`, and have only `misread_attempts`."""
    misread_ids = {attempt.id for attempt in misread_attempts}
    return [
        student
        for student, attempts in gradebook.attempts.items()
        if student not in download.submissions
        and all(attempt.id in misread_ids for attempt in attempts)
    ]


def require_no_manual_grades(removed_students: list[str], gradebook: Gradebook) -> None:
    """Raise `KitError` if one of `removed_students` has a manual grade."""
    graded_students = {student for (student, _), events in gradebook.grade_events.items() if events}
    if students := sorted(graded_students.intersection(removed_students)):
        raise KitError(
            f"These files were graded with another layout, as {', '.join(students[:5])}, and have "
            "manual grades. Pass that --layout again, or pass --replace to import the files "
            "without those grades."
        )
