"""Keeps erased students out of a later download, until the instructor readmits them."""

from __future__ import annotations

from dataclasses import replace

from autograder.gradebook.gradebook import Gradebook
from autograder.lms import get_adapter
from autograder.lms.download import Download
from autograder.lms.names import compile_mention_pattern
from common.errors import KitError


def exclude_erased_submissions(download: Download, gradebook: Gradebook) -> int:
    """Remove the erased students' submissions from `download`, and return their number.

    A group's submission that was renamed in an erasure is kept, under its new id.
    """
    erased_students = gradebook.erased_students
    identities = []
    skipped_count = 0
    for student, submission in list(download.submissions.items()):
        identity = submission.identity
        submitters = get_adapter(identity.layout).get_submitters(identity)
        is_erased = all(map(erased_students.has_submitter, submitters))
        if not (is_erased or erased_students.has_submission(student)):
            continue
        identities.append(identity)
        del download.submissions[student]
        successor = erased_students.find_successor(student)
        if successor and successor in gradebook.attempts and successor not in download.submissions:
            name = gradebook.attempts[successor][-1].identity.name
            fields = {"student": successor, "name": name, "feedback_name": ""}
            submission.identity = identity.model_copy(update=fields)
            submission.entries = [replace(entry, source_path="") for entry in submission.entries]
            download.submissions[successor] = submission
        else:
            skipped_count += 1
    names = [identity.name for identity in identities]
    pattern = compile_mention_pattern(names, [identity.student for identity in identities])
    download.unassigned = [path for path in download.unassigned if not pattern.search(path)]
    return skipped_count


def readmit_student(text: str, gradebook: Gradebook) -> None:
    """Revoke the erasure of the student whose id, login or name is `text`."""
    erasure = gradebook.erased_students.find_erasure(text)
    if erasure:
        gradebook.add_rows(erasure.copy_as_new(is_revoked=True))
    elif text not in gradebook.attempts:
        raise KitError(f"--readmit names '{text}', who was not erased from {gradebook.directory}.")
