"""Finds the recipients of each submission's grade: submitter, group and confirmed partners."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

from autograder.gradebook.gradebook import Gradebook
from autograder.lms import get_adapter
from autograder.lms.adapter import LMSAdapter
from autograder.lms.names import LMSUser
from autograder.lms.roster import Recipients, UserIndex, get_recipients


def get_class_adapter(gradebook: Gradebook) -> LMSAdapter:
    """Return the adapter for the most common layout among the students' last imported attempts."""
    counts = Counter(attempts[-1].identity.layout for attempts in gradebook.attempts.values())
    most_common_layout = max(counts, key=lambda layout: counts[layout], default="")
    return get_adapter(most_common_layout)


def get_class_recipients(gradebook: Gradebook) -> Recipients:
    return _resolve_recipients(gradebook, gradebook.revision)


@functools.lru_cache(maxsize=1)
def _resolve_recipients(gradebook: Gradebook, _revision: int) -> Recipients:
    identities = [grade.result.identity for grade in gradebook.list_submission_grades()]
    run = gradebook.run
    partners = {}
    for identity in identities:
        names = gradebook.get_confirmed_partners(identity.student)
        partners[identity.student] = exclude_erased_names(names, run.people, gradebook)
    return get_recipients(
        get_class_adapter(gradebook), identities, run.people, run.members, partners
    )


def exclude_erased_names(
    names: Sequence[str], users: Sequence[LMSUser] | None, gradebook: Gradebook
) -> list[str]:
    """Return `names` without those that identify an erased student and none of `users`."""
    erased_students = gradebook.erased_students
    erased_names = set(filter(erased_students.find_erasure, names))
    if erased_names:
        user_index = UserIndex(users or [], is_complete=True)
        erased_names = {name for name in erased_names if not user_index.find_user(name)}
    return [name for name in names if name not in erased_names]
