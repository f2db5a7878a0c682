"""The adapter for Moodle, written from `classes/downloader.php` and `feedback/` in `mod/assign`."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from autograder.grading.results import Identity
from autograder.lms.adapter import GradeScale, LMSAdapter
from autograder.lms.download import Download
from autograder.lms.entries import ArchiveEntry
from autograder.lms.names import LMSUser, is_same_name, normalize_text, split_words
from autograder.lms.table import Row, Table, get_cell, parse_possible_numbers
from common.errors import KitError

FILE_NAME_PATTERN = re.compile(
    r"(?P<name>[^/]+?)(?:_(?P<id>\d+))?"
    r"_assignsubmission_(?:file|onlinetext|[a-z0-9]+)_?/?(?P<file>.+)"
)
"""Matches a path in a download.

The group `id` is a participant id or a group id, and is absent for Moodle's default group.
"""
PARTICIPANT_PATTERN = re.compile(r"[^\d@]+(?P<id>\d+)")
"""Matches an identifier such as "Participant 123", in any language."""
FAILING_GRADE_PATTERN = re.compile(
    r"\b(fail\w*|not?|non|ikke|nicht|ej|niet|incomplete|underk\w+|stryk)\b"
)


class Moodle(LMSAdapter):
    title = "Moodle"
    id_headers = ("identifier",)
    group_headers = ("group", "gruppe", "grupp", "groupe", "groep", "grupo", "gruppo")
    zero_warning = "Moodle 5.3.0 skips a grade of 0. After the upload, enter any that is missing"
    upload_steps = (
        "First choose Upload grading worksheet. After the feedback, Moodle would skip its rows.",
        "Then choose Upload multiple feedback files in a zip, with feedback.zip. Groups need "
        "Moodle 4.3 or later: 4.1 and 4.2 read a group's id as a participant's.",
        "Before another export, download the worksheet again.",
    )

    def parse_download(self, entries: Sequence[ArchiveEntry]) -> Download:
        download = Download()
        for entry in entries:
            match = FILE_NAME_PATTERN.fullmatch(entry.path)
            if not match:
                download.unassigned.append(entry.path)
                continue
            name = match["name"]
            identity = Identity(student=match["id"] or name, name=name, layout="moodle")
            submission = download.assign_entry(identity, replace(entry, path=match["file"]))
            if submission.identity.name != name:
                raise KitError(
                    f"'{submission.identity.name}' and '{name}' both have the id "
                    f"{identity.student}. Are their directories from one download?"
                )
        return download

    def find_id_column(self, table: Table, students: Collection[str]) -> int:
        """Return the first column in which most rows match `PARTICIPANT_PATTERN`."""
        for column in table.find_columns(self.id_headers) or range(len(table.headers)):
            id_count = sum(bool(self.get_row_id(row, column)) for row in table.body)
            if 2 * id_count > len(table.body):
                return column
        raise KitError(f"{table.path} is not the assignment's grading worksheet.")

    def get_row_id(self, row: Row, column: int) -> str:
        match = PARTICIPANT_PATTERN.fullmatch(normalize_text(get_cell(row, column)))
        return match["id"] if match else ""

    def parse_user(self, table: Table, row: Row, id_column: int) -> LMSUser:
        """Return the user in `row`. The name follows the identifier, unless grading is anonymous.

        The first of the user's `logins` is the whole identifier, which `matches_user` relies on.
        """
        is_english = "identifier" in table.headers
        name = table.get_value(row, ["full name"]) if is_english else get_cell(row, id_column + 1)
        identifier = normalize_text(get_cell(row, id_column))
        email_addresses = [normalize_text(cell) for cell in row if "@" in cell]
        return LMSUser(
            id=self.get_row_id(row, id_column),
            name=name,
            logins=(identifier, *email_addresses),
            group=table.get_value(row, self.group_headers),
        )

    def matches_user(self, identity: Identity, user: LMSUser) -> bool:
        """Return whether `user` has the name in `identity`, since an equal id may be a group id.

        Before Moodle 4.1, each member of a group had a directory named GROUP-NAME.
        """
        anonymous_name = user.logins[0].removesuffix(user.id)
        names = (user.name, anonymous_name)
        if user.group:
            directory_words = split_words(identity.name)
            return any(
                split_words(f"{user.group} {name}") == directory_words for name in names if name
            )
        return any(is_same_name(name, identity.name) for name in names)

    def is_from_group(self, identity: Identity, label: str, members: Sequence[LMSUser]) -> bool:
        """Return whether `label` matches `identity`. The default group must have one member.

        The default group has no id, and contains everyone who is in no other group.
        """
        is_real_group = identity.student.isdigit() or len(members) == 1
        return is_real_group and super().is_from_group(identity, label, members)

    def read_scale(self, table: Table, column: int) -> GradeScale:
        """Read the maximum grade or scale from the column after `column`, equal in every row.

        A column with the header "Maximum grade" or "Scale" takes precedence.
        """
        has_participant_ids = any(self.get_row_id(row, 0) for row in table.body[:3])
        if not has_participant_ids and "identifier" not in table.headers:
            return GradeScale()
        scale_columns = table.find_columns(["maximum grade", "scale"]) or [column + 1]
        cells = {get_cell(row, scale_columns[0]) for row in table.body} - {""}
        scale_text = cells.pop() if len(cells) == 1 else ""
        steps = [line.strip() for line in scale_text.splitlines()]
        if len(steps) < 2:
            return GradeScale(scale_text if parse_possible_numbers(scale_text) else "")
        if len(steps) > 2:
            return GradeScale(rejection_reason=f"has a scale of {len(steps)} steps")
        fail_value, pass_value = sorted(steps, key=_is_failing_grade, reverse=True)
        return GradeScale(
            fail_and_pass=(fail_value, pass_value),
            rejection_reason=f"has the scale {fail_value}, {pass_value}",
        )

    def build_feedback_files(
        self, identity: Identity, users: Sequence[LMSUser], page: bytes
    ) -> dict[str, bytes]:
        """Return `page`, keyed by one path for each of `users`, or by one path for their group.

        In a group assignment, Moodle 4.3 and later read the id in a directory name as a group's.
        """
        is_group_submission = any(
            user.group and not self.matches_user(identity, user) for user in users
        )
        if not is_group_submission:
            return {_build_feedback_path(user.name, user.id): page for user in users}
        if identity.student.isdigit():
            return {_build_feedback_path(identity.name, identity.student): page}
        return {}


def _is_failing_grade(text: str) -> bool:
    return bool(FAILING_GRADE_PATTERN.search(normalize_text(text)))


def _build_feedback_path(name: str, moodle_id: str) -> str:
    safe_name = " ".join(split_words(name)) or "participant"
    return f"{safe_name}_{moodle_id}_assignsubmission_file_/feedback.html"


ADAPTER = Moodle()
