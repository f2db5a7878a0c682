"""The adapter for Canvas.

It follows Canvas's `content_zipper.rb`, `gradebook_exporter.rb` and `abstract_assignment.rb`.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from autograder.grading.results import Identity
from autograder.lms.adapter import GradeScale, LMSAdapter
from autograder.lms.download import Download
from autograder.lms.entries import ArchiveEntry
from autograder.lms.feedback_formats import FEEDBACK_CONVERTERS
from autograder.lms.names import LMSUser, is_same_name, normalize_id, split_words
from autograder.lms.table import Row, Table, get_cell, parse_possible_numbers
from common.errors import KitError

FILE_NAME_SUFFIX_PATTERN = (
    r"(?P<late>_LATE)?)_(?P<id>(?(anonymous)[A-Za-z0-9]+|[1-9]\d*))"
    r"_(?:(?P<attachment>[1-9]\d*)_(?P<file>[^/]+)|(?P<text_entry>(?:text|link)\.html))"
)
"""The shared suffix of `FILE_NAME_PATTERN` and `NUMBERED_GROUP_PATTERN`.

It closes a non-capturing group that those patterns open.
"""
FILE_NAME_PATTERN = re.compile(
    rf"(?:(?P<anonymous>(?:LATE_)?anon)|(?P<name>[^/]*?){FILE_NAME_SUFFIX_PATTERN}"
)
"""Matches NAME[_LATE]_USERID_ATTACHMENTID_FILE, and its anonymous and text entry variants."""
NUMBERED_GROUP_PATTERN = re.compile(
    rf"(?:(?P<anonymous>(?!))|(?P<name>[^/]*?_(?P<number>\d{{1,3}})){FILE_NAME_SUFFIX_PATTERN}"
)
"""Matches team_1_501_9001_lab.zip, which `FILE_NAME_PATTERN` reads as user 1's 9001_lab.zip."""
DUPLICATE_SUFFIX_PATTERN = re.compile(r"(-\d+| ?\(\d+\))+(?=\.\w+$)")
"""Matches the `-1` or ` (1)` that is added to a file name which was used before."""
IDENTITY_HEADERS = (
    "id",
    "sis user id",
    "sis login id",
    "integration id",
    "root account",
    "section",
)
"""The headers of the columns that a gradebook import requires, besides the name columns."""


class Canvas(LMSAdapter):
    title = "Canvas"
    has_ambiguous_names = True
    id_headers = ("id",)
    name_headers = (("student",), ("firstname", "lastname"))
    group_headers = ()
    upload_steps = (
        "In Grades, import the gradebook. If the assignment shows complete or incomplete, export "
        "with --pass-fail: Canvas treats any score above 0 as complete.",
        "On the assignment's page, upload feedback.zip with Re-Upload Submissions.",
    )

    def parse_download(self, entries: Sequence[ArchiveEntry]) -> Download:
        """Group `entries` by user id.

        A download has only the last attempt. Files whose names differ only by
        `DUPLICATE_SUFFIX_PATTERN` are versions of one file, ordered by attachment id.
        """
        download = Download()
        uploads = []
        for entry in entries:
            if match := _parse_file_name(entry.path):
                uploads.append((int(match["attachment"] or 0), entry, match))
            else:
                download.unassigned.append(entry.path)

        version_counts = Counter[tuple[str, str]]()
        for attachment_id, entry, match in sorted(uploads, key=lambda upload: upload[0]):
            name = match["name"] or ""
            file_name = match["file"] or match["text_entry"]
            is_late = bool(match["late"]) or entry.path.startswith("LATE_")
            file_key = (match["id"], DUPLICATE_SUFFIX_PATTERN.sub("", file_name))
            submission = download.assign_entry(
                Identity(student=match["id"], name=name, layout="canvas", marked_late=is_late),
                replace(entry, path=file_name, recency=version_counts[file_key]),
            )
            version_counts[file_key] += 1
            identity = submission.identity
            if identity.name != name:
                # One id has two names, so the numbers are dates, as in ada_2027_11_30.zip.
                return Download()
            identity.upload_id = attachment_id
            best_rank = _rank_feedback_format(identity.feedback_name)
            if match["file"] and _rank_feedback_format(file_name) <= best_rank:
                # Canvas reads the first two numbers of a re-uploaded file's name as the ids, so
                # a group's number must not stand alone: team_1 becomes team1.
                identity.feedback_name = re.sub(r"_(?=\d+$)", "", name) + entry.path[len(name) :]
        return download

    def matches_download(self, download: Download) -> bool:
        """Return whether enough paths of `download` match to rule out a false positive.

        A student's file name such as `lab_2027_01_final.py` also matches the pattern.
        """
        unassigned_roots = {path.partition("/")[0] for path in download.unassigned}
        match_count = sum(len(submission.entries) for submission in download.submissions.values())
        file_count = match_count + len(download.unassigned)
        return match_count > 0 and file_count > 2 * len(unassigned_roots)

    def find_id_column(self, table: Table, students: Collection[str]) -> int:
        columns = table.find_columns(self.id_headers)
        if not columns:
            raise KitError(f"{table.path} has no column ID. Is it Canvas's gradebook export?")
        return columns[0]

    def parse_user(self, table: Table, row: Row, id_column: int) -> LMSUser:
        """Return the user in `row`.

        In every language, the name precedes the id, and the test student's login is a hash.
        """
        user = super().parse_user(table, row, id_column)
        name = user.name or " ".join(get_cell(row, column) for column in range(id_column))
        has_hash_login = any(re.fullmatch(r"[0-9a-f]{40}", login) for login in user.logins)
        is_test = has_hash_login or is_same_name("Test Student", name)
        return user.model_copy(update={"name": name, "is_test": is_test})

    def is_from_group(self, identity: Identity, label: str, members: Sequence[LMSUser]) -> bool:
        """Return whether `identity` has the group's name, without spaces, and a member's id."""
        has_group_name = "".join(split_words(label)) == "".join(split_words(identity.name))
        member_ids = {member.id for member in members}
        return has_group_name and normalize_id(identity.student) in member_ids

    def read_scale(self, table: Table, column: int) -> GradeScale:
        """Read the maximum score from the row "Points Possible".

        In every language, that row has a number and no id.
        """
        rows = table.body[:3] if "id" in table.headers else []
        cells = (get_cell(row, column) for row in rows if not table.get_value(row, ["id"]))
        total = next(filter(parse_possible_numbers, cells), "")
        # With a total above 0, Canvas's `score_to_grade` reads these words as 0, and treats any
        # positive score as a pass.
        if parse_possible_numbers(total) == {0}:
            return GradeScale(total, fail_and_pass=("incomplete", "complete"))
        return GradeScale(total)

    def select_upload_rows(
        self, table: Table, column: int, filled_rows: Sequence[Row]
    ) -> list[Row]:
        """Return only the filled rows, with only the identity columns and `column`.

        Canvas imports every cell that differs, so a stale cell would overwrite a newer grade.
        """
        last_identity_column = max(table.find_columns(IDENTITY_HEADERS))
        columns = dict.fromkeys([*range(last_identity_column + 1), column])
        # A row without an id, such as "Points Possible", is part of the header.
        metadata_rows = [row for row in table.body if not table.get_value(row, ["id"])]
        return [
            [row[index] if index < len(row) else "" for index in columns]
            for row in (table.titles, *metadata_rows, *filled_rows)
        ]

    def build_feedback_files(
        self, identity: Identity, users: Sequence[LMSUser], page: bytes
    ) -> dict[str, bytes]:
        """Convert `page` to the format of `identity.feedback_name`, the student's uploaded file.

        Canvas requires that file name. Return no files if its suffix has no converter.
        """
        suffix = PurePosixPath(identity.feedback_name).suffix.lower()
        converter = FEEDBACK_CONVERTERS.get(suffix)
        return {identity.feedback_name: converter(page)} if converter else {}


def _parse_file_name(path: str) -> re.Match[str] | None:
    """Match `path` against `FILE_NAME_PATTERN`, or `NUMBERED_GROUP_PATTERN` if that is likelier.

    A group's number is small, and attachment ids are larger than user ids. An ambiguous `path` is
    therefore parsed as a group's if group number < user id < attachment id.
    """
    user_match = FILE_NAME_PATTERN.fullmatch(path)
    group_match = NUMBERED_GROUP_PATTERN.fullmatch(path)
    if not (user_match and group_match):
        return user_match
    is_ambiguous = group_match["number"] == user_match["id"] and not user_match["late"]
    attachment_id = int(group_match["attachment"] or 0) or math.inf
    is_increasing = int(group_match["number"]) < int(group_match["id"]) < attachment_id
    return group_match if is_ambiguous and is_increasing else user_match


def _rank_feedback_format(file_name: str) -> int:
    """Return the index of the suffix of `file_name` in `FEEDBACK_CONVERTERS`.

    An unknown suffix ranks last.
    """
    suffixes = list(FEEDBACK_CONVERTERS)
    suffix = PurePosixPath(file_name).suffix.lower()
    return suffixes.index(suffix) if suffix in suffixes else len(suffixes)


ADAPTER = Canvas()
