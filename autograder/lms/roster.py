"""Resolves each grade's recipients from the gradebook, the groups file and the partner lists."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Annotated

from autograder.grading.results import Identity
from autograder.lms.adapter import LMSAdapter
from autograder.lms.names import (
    LMSUser,
    build_name_key,
    is_compatible_name,
    normalize_id,
    normalize_text,
    split_words,
)
from autograder.lms.table import Row, Table, parse_possible_numbers
from autograder.storage.models import StoredModel, create_alias
from common.errors import KitError

# The headers of the groups file.
STUDENT_HEADERS = (
    "student",
    "canvas_user_id",
    "id",
    "username",
    "github_username",
    "login_id",
    "email",
)
STUDENT_OR_NAME_HEADERS = (*STUDENT_HEADERS, "name")
GROUP_HEADERS = ("group", "groups", "group_name", "group name", "team", "teams")
SUBMISSION_HEADERS = ("hand-in", "hand in", "handin", "hand_in")
ADJUSTMENT_HEADERS = ("adjustment", "adjustments")
VALUE_HEADERS = (*GROUP_HEADERS, *SUBMISSION_HEADERS, *ADJUSTMENT_HEADERS)
NOTE_HEADERS = ("note", "notes", "comment", "comments", "remark", "remarks")
CANVAS_GROUP_SET_HEADERS = ("user_id", "sections", "canvas_group_id", "group_id")
IGNORED_HEADERS = (*NOTE_HEADERS, *CANVAS_GROUP_SET_HEADERS)

PLACEHOLDERS = ("", "0", "x", "na", "nan", "nogroup", "noteam", "tbd", "tba")
"""The labels that mean "no group", without spaces and punctuation."""
PLACEHOLDER_WORDS = """
    no not none null nil nobody without unassigned ungrouped alone solo single self own individual
    individually ingen alene individuell kein keine allein aucun sans seul
""".split()
"""A label that has one of these words and no digit also means "no group"."""


class GroupMember(StoredModel):
    """One row of the groups file, which `--groups` names."""

    student: str
    name: str = ""
    group: str = ""
    submission_id: Annotated[str, create_alias("hand_in")] = ""
    """The id of the submission whose grade this student gets, overriding name matching, or ""."""
    adjustment: float = 0
    """The points to add to the submission's score, for this student only."""


def is_placeholder(label: str) -> bool:
    """Return whether `label` means "no group", as "-", "N/A" and "works alone" do."""
    label_words = split_words(label)
    has_digit = any(character.isdigit() for character in label)
    means_no_group = not has_digit and any(word in PLACEHOLDER_WORDS for word in label_words)
    return means_no_group or "".join(label_words) in PLACEHOLDERS


def read_groups(path: Path) -> list[GroupMember]:
    """Return the distinct rows of the groups file at `path` that name a student."""
    table = Table(path, [*STUDENT_HEADERS, *GROUP_HEADERS])
    _validate_columns(table)
    members = []
    for row in table.body:
        member = _parse_member(table, row)
        if member.student and member not in members:
            members.append(member)
    return members


def _validate_columns(table: Table) -> None:
    """Raise `KitError` for a missing, duplicate or unknown column of the groups file.

    An unknown column is an error because it could contain adjustments or groups.
    """
    known_headers = {*STUDENT_OR_NAME_HEADERS, *VALUE_HEADERS, *IGNORED_HEADERS}
    table.require_known_columns(known_headers, "student, group, hand-in, adjustment or note")
    for aliases in (GROUP_HEADERS, SUBMISSION_HEADERS, ADJUSTMENT_HEADERS):
        table.require_single_column(aliases)
    if not (table.find_columns(STUDENT_OR_NAME_HEADERS) and table.find_columns(VALUE_HEADERS)):
        raise KitError(
            f"{table.path} needs the column student, and one of group, hand-in and adjustment."
        )


def parse_adjustment(table: Table, row: Row, student: str) -> float:
    """Return the number in the adjustment column of `row`, or 0 if the cell is empty."""
    text = table.get_value(row, ADJUSTMENT_HEADERS)
    possible_adjustments = parse_possible_numbers(text or "0")
    if len(possible_adjustments) != 1:
        raise KitError(
            f"In {table.path}, the adjustment of {student} is '{text}'; "
            "expected a number such as -2.5."
        )
    return possible_adjustments.pop()


def _parse_member(table: Table, row: Row) -> GroupMember:
    student = table.get_value(row, STUDENT_OR_NAME_HEADERS)
    table.require_row_width(row, student)
    return GroupMember(
        student=student,
        name=table.get_value(row, ["name"]),
        group=table.get_value(row, GROUP_HEADERS),
        submission_id=table.get_value(row, SUBMISSION_HEADERS),
        adjustment=parse_adjustment(table, row, student),
    )


@dataclass
class Recipients:
    """The users who get each submission's grade."""

    by_submission: dict[str, list[LMSUser]]
    """The recipients, keyed by the submission's student id. A list is empty if no user matches."""
    adjustments: dict[LMSUser, float] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """A warning for each name that could not be resolved."""

    def get_submissions_by_user(self) -> dict[LMSUser, list[str]]:
        submissions = defaultdict[LMSUser, list[str]](list)
        for student, users in self.by_submission.items():
            for user in users:
                submissions[user].append(student)
        return dict(submissions)


class UserIndex:
    """Looks up users by id, login or name."""

    def __init__(self, users: Sequence[LMSUser], is_complete: bool) -> None:
        """Index `users`. `is_complete` is true if the class has no other users."""
        self.is_complete = is_complete
        self._users_by_key = defaultdict[str, set[LMSUser]](set)
        for user in users:
            for key in filter(None, (user.id, *user.logins, build_name_key(user.name))):
                self._users_by_key[key].add(user)

    def find_user(self, text: str, name: str = "") -> LMSUser | None:
        """Return the user whose id, login or name is `text`, and whose name matches `name`.

        Return `None` unless exactly one user matches. If `is_complete` is false, an unknown `text`
        gives a new `LMSUser` with that id.
        """
        user_id = normalize_id(text)
        candidates = self._users_by_key[user_id] | self._users_by_key[build_name_key(text)]
        if not candidates and not self.is_complete:
            return LMSUser(id=user_id, name=name)
        matches = [user for user in candidates if is_compatible_name(user.name, name)]
        return matches[0] if len(matches) == 1 else None


def get_recipients(
    adapter: LMSAdapter,
    identities: Sequence[Identity],
    users: Sequence[LMSUser] | None,
    members: Sequence[GroupMember] = (),
    partners: Mapping[str, Sequence[str]] | None = None,
) -> Recipients:
    """Return the users who get the grade of each of the submissions `identities`.

    `users` has the gradebook's users, or is `None` without a gradebook. `members` has the rows of
    the groups file. `partners` has each submission's confirmed partners, keyed by student id.
    """
    has_gradebook = users is not None
    if users is None:
        owners = {identity.student: adapter.get_submitters(identity) for identity in identities}
        users = list(chain.from_iterable(owners.values()))
    else:
        owners = adapter.match_owners(identities, users)
    user_index = UserIndex(users, is_complete=has_gradebook)
    recipients = Recipients(owners)

    file_groups, explicit_owners = _resolve_members(members, user_index, recipients)
    submission_ids = {normalize_id(identity.student) for identity in identities}
    for unknown_id in sorted(explicit_owners.keys() - submission_ids):
        recipients.problems.append(f"The groups file names the unknown submission '{unknown_id}'.")
    groups_by_key = defaultdict[str, dict[str, list[LMSUser]]](dict)
    for label, group in (_collect_lms_groups(users) | file_groups).items():
        groups_by_key[_build_label_key(label)][label] = group
    groups_by_user = defaultdict[LMSUser, list[list[LMSUser]]](list)
    for group in file_groups.values():
        for user in group:
            groups_by_user[user].append(group)

    for identity in identities:
        student = identity.student
        submitters = owners[student]
        similar_groups = groups_by_key[_build_label_key(identity.name or student)]
        group = _find_group_members(adapter, identity, similar_groups)
        if normalize_id(student) in explicit_owners:
            submitters = explicit_owners[normalize_id(student)]
        elif not (has_gradebook and submitters):
            submitters = group or submitters
        elif group and not set(submitters) <= set(group):
            name = identity.name or student
            recipients.problems.append(f"'{name}' is both a student and a group.")
            submitters = []
        for partner_name in (partners or {}).get(student, []):
            if partner := user_index.find_user(partner_name):
                submitters = [*submitters, partner]
            else:
                recipients.problems.append(
                    f"{student}'s partner '{partner_name}' does not match exactly one student."
                )
        teammates = [
            user for owner in submitters for team in groups_by_user[owner] for user in team
        ]
        recipients.by_submission[student] = list(dict.fromkeys([*submitters, *teammates]))
    return recipients


def _collect_lms_groups(users: Sequence[LMSUser]) -> dict[str, list[LMSUser]]:
    """Return the `users` in each gradebook group, keyed by normalized group label."""
    groups: dict[str, list[LMSUser]] = {}
    for user in users:
        if not is_placeholder(user.group):
            groups.setdefault(normalize_text(user.group), []).append(user)
    return groups


def _resolve_members(
    members: Sequence[GroupMember], user_index: UserIndex, recipients: Recipients
) -> tuple[dict[str, list[LMSUser]], dict[str, list[LMSUser]]]:
    """Return the users in `members` in two dictionaries, keyed by group label and submission id.

    The keys are normalized. Each adjustment, and a warning for each unresolved row, is added to
    `recipients`.
    """
    users_by_group: dict[str, list[LMSUser]] = {}
    users_by_submission: dict[str, list[LMSUser]] = {}
    for member in members:
        user = user_index.find_user(member.student, member.name)
        if user is None:
            recipients.problems.append(
                f"In the groups file, '{member.student}' does not match exactly one student."
            )
            continue
        if member.adjustment:
            adjustment = recipients.adjustments.setdefault(user, member.adjustment)
            if adjustment != member.adjustment:
                raise KitError(
                    f"The groups file gives {user} two adjustments: "
                    f"{adjustment:g} and {member.adjustment:g}."
                )
        if not is_placeholder(member.group):
            users_by_group.setdefault(normalize_text(member.group), []).append(user)
        if not is_placeholder(member.submission_id):
            users_by_submission.setdefault(normalize_id(member.submission_id), []).append(user)
    return users_by_group, users_by_submission


def _find_group_members(
    adapter: LMSAdapter, identity: Identity, groups: Mapping[str, list[LMSUser]]
) -> list[LMSUser]:
    """Return the members of the only group in `groups` that matches `identity`, or else `[]`."""
    matches = [
        members
        for label, members in groups.items()
        if adapter.is_from_group(identity, label, members)
    ]
    return matches[0] if len(matches) == 1 else []


def _build_label_key(label: str) -> str:
    """Return `label` without case and separators, which a group shares with its submission."""
    return "".join(split_words(label))
