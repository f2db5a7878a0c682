"""Decides what belongs to the student who is to be erased."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property

from autograder.gradebook.arrangements import PersonIndex
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.recipients import get_class_adapter, get_class_recipients
from autograder.grading.results import Identity
from autograder.lms.names import (
    LMSUser,
    build_name_key,
    compile_mention_pattern,
    normalize_id,
)
from common.errors import KitError


@dataclass
class ErasurePlan:
    users: list[LMSUser] = field(default_factory=list)
    """The users to erase from the roster, the groups and the extensions."""
    identities: list[Identity] = field(default_factory=list)
    """The submissions to erase."""
    transfers: dict[str, LMSUser] = field(default_factory=dict)
    """The new id and name of each shared submission that is named after the student, by its id."""
    shared_students: list[str] = field(default_factory=list)
    """The ids of the submissions that stay, because other students get their grade."""

    @property
    def students(self) -> set[str]:
        """The ids of the submissions to erase."""
        return {identity.student for identity in self.identities}

    @property
    def former_students(self) -> set[str]:
        """The submission ids that no longer exist after the erasure."""
        return self.students | self.transfers.keys()

    @property
    def names(self) -> list[str]:
        names = [user.name for user in self.users] + [identity.name for identity in self.identities]
        return list(dict.fromkeys(filter(None, names)))

    @cached_property
    def mention_pattern(self) -> re.Pattern[str]:
        logins = [login for user in self.users for login in (user.id, *user.logins)]
        return compile_mention_pattern(self.names, [*self.former_students, *logins])

    def is_student_key(self, text: str) -> bool:
        """Return whether all of `text` is one of the student's ids, logins or names."""
        logins = {login for user in self.users for login in (user.id, *user.logins)}
        ids = logins | set(map(normalize_id, self.former_students))
        return normalize_id(text) in ids or build_name_key(text) in map(build_name_key, self.names)


def plan_erasure(text: str, gradebook: Gradebook) -> ErasurePlan:
    """Return the plan for the student, or the group's submission, that `text` identifies."""
    recipients = get_class_recipients(gradebook)
    people = PersonIndex(gradebook, recipients).find_people(text)
    # `gradebook.attempts` also has the students whom an interrupted run did not grade.
    students = [student for student in gradebook.attempts if student == text]
    if not people and (not students or text in recipients.by_submission):
        raise KitError(
            f"'{text}' does not match exactly one student of {gradebook.directory}. Pass a full "
            "name, a login, or the id in the column student of grades.csv."
        )
    users = [person for person in people if isinstance(person, LMSUser)]
    submissions_by_user = recipients.get_submissions_by_user()
    students += [person for person in people if isinstance(person, str)]
    students += [student for user in users for student in submissions_by_user.get(user, [])]

    plan = ErasurePlan(users)
    for student in dict.fromkeys(students):
        identity = gradebook.attempts[student][-1].identity
        others = [user for user in recipients.by_submission.get(student, []) if user not in users]
        if not others:
            plan.identities.append(identity)
            continue
        plan.shared_students.append(student)
        if _is_named_after(identity, users, gradebook):
            plan.transfers[student] = _select_new_owner(identity, others, plan, gradebook)
    return plan


def _is_named_after(identity: Identity, users: list[LMSUser], gradebook: Gradebook) -> bool:
    """Return whether `identity` is that of one of `users`, and not that of a group."""
    adapter = get_class_adapter(gradebook)
    if gradebook.run.people is None:
        owners = adapter.get_submitters(identity)
    else:
        owners = adapter.match_owners([identity], gradebook.run.people)[identity.student]
    return not set(owners).isdisjoint(users)


def _select_new_owner(
    identity: Identity, users: list[LMSUser], plan: ErasurePlan, gradebook: Gradebook
) -> LMSUser:
    """Return the remaining submitters as one user, or else the first of `users` with a free id."""
    adapter = get_class_adapter(gradebook)
    submitters = adapter.get_submitters(identity)
    other_submitters = [user for user in submitters if not plan.is_student_key(user.id)]
    candidates = users
    if 0 < len(other_submitters) < len(submitters):
        joint_id, joint_name = adapter.join_submitters(other_submitters)
        candidates = [LMSUser(id=joint_id, name=joint_name)]
    taken_ids = set(map(normalize_id, gradebook.attempts))
    for user in candidates:
        if user.id not in taken_ids:
            return user
    raise KitError(
        f"The submission {identity.student} also gives a grade to {users[0]}, who has "
        "a submission of their own. Take them out of that group first. Nothing was erased."
    )
