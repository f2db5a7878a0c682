"""The adapter for Blackboard Learn, written from its manuals."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from autograder.grading.results import Identity
from autograder.lms.adapter import GradeScale, LMSAdapter
from autograder.lms.download import Download, Submission
from autograder.lms.entries import ArchiveEntry, read_text_prefix
from autograder.lms.names import LMSUser, normalize_id
from autograder.lms.table import Row, Table

FILE_NAME_PATTERN = re.compile(
    r"(?P<prefix>[^/]+)_attempt_(?P<time>\d{4}(?:-\d\d){5})(?:_(?P<file>[^/]+)|\.txt)"
)
"""Matches a file name in a download.

The group `prefix` is TITLE_USERNAME. The group `file` is absent for an attempt's receipt.
"""
HEADER_PATTERN = re.compile(
    r"\[[^\[\]]*: *[^\d\[\]]*(?P<total>\d[\d.,\s]*)(?P<display>[^\[\]]*)\] *\|"
)
"""Matches a header such as "GAIL [Total Pts: 100 Score] |123", in any language."""
NON_POINT_SCALE_PATTERN = re.compile(
    r"%|p(er|ro|our|or)[csz]ent|letter|bokstav|buchstabe|text|tekst|/"
)
RECEIPT_SENDER_PATTERN = re.compile(
    r"[^:\n]*: *(?P<name>.*?) *(?:\((?P<username>[^()\n]+)\))? *(?:\n|$)"
)
"""Matches a receipt's first line, such as "Name: Ada Lind (alind)". A group has no username."""
MAX_SENDER_LENGTH = 300
RECEIPT_BOILERPLATE_PATTERN = re.compile(
    r"\A.*?(\n *\n|\Z)|^(Submission Field|Comments|Files):$|^\t[^\n]*: [^\n]*$"
    r"|^(There (is|are) no student|No files were attached)[^\n]*$",
    re.DOTALL | re.MULTILINE,
)
"""Matches a receipt's header, file list and fixed English text, which are hidden from markers."""
DEFAULT_ID_COLUMN = 2
"""The index of the username column, which follows the last and first name in every language."""


class Blackboard(LMSAdapter):
    title = "Blackboard"
    id_headers = ("username",)
    name_headers = (("first name", "last name"),)
    group_headers = ()
    blank_values = ("", "-", "needs grading", "in progress")
    upload_steps = (
        "In the Grade Center, choose Work Offline and Upload.",
        "Blackboard imports no feedback in bulk. feedback.zip has a directory for each submission.",
    )

    def parse_download(self, entries: Sequence[ArchiveEntry]) -> Download:
        """Group `entries` by username.

        Both the assignment's title and a username may contain `_`, so the receipts are used to
        find where the title ends.
        """
        matches = {
            entry.path: match
            for entry in entries
            if (match := FILE_NAME_PATTERN.fullmatch(entry.path))
        }
        receipts = {
            entry.path: read_text_prefix(entry)
            for entry in entries
            if entry.path in matches and not matches[entry.path]["file"]
        }
        names_by_username, titles = _parse_senders(receipts, matches)
        default_title = _find_common_title({match["prefix"] for match in matches.values()})

        download = Download()
        for entry in entries:
            match = matches.get(entry.path)
            if not match or not (attempt_time := _parse_attempt_time(match["time"])):
                download.unassigned.append(entry.path)
                continue
            prefix = match["prefix"]
            title = max(filter(prefix.startswith, titles), key=len, default=default_title)
            username = prefix.removeprefix(title)
            name = names_by_username.get(username, "")
            identity = Identity(student=username, name=name, layout="blackboard")
            submission = download.submissions.setdefault(username, Submission(identity))
            previous_time = submission.identity.submitted or attempt_time
            submission.identity.submitted = max(attempt_time, previous_time)

            attempt_entry = replace(
                entry,
                path=f"{match['time']}/{match['file'] or 'typed.txt'}",
                recency=int(f"{attempt_time:%Y%m%d%H%M%S}"),
            )
            if match["file"]:
                submission.entries.append(attempt_entry)
            elif data := _extract_student_text(receipts[entry.path]).encode():
                text_entry = replace(attempt_entry, size=len(data), open=partial(io.BytesIO, data))
                submission.entries.append(text_entry)
        return download

    def get_upload_time(self, path: str) -> datetime | None:
        return _parse_attempt_time(path.partition("/")[0])

    def find_id_column(self, table: Table, students: Collection[str]) -> int:
        """Return the username column, or `DEFAULT_ID_COLUMN` if no header or id identifies it."""
        column = super().find_id_column(table, students)
        row_ids = {self.get_row_id(row, column) for row in table.body}
        has_known_id = not row_ids.isdisjoint(map(normalize_id, students))
        return column if has_known_id or table.find_columns(self.id_headers) else DEFAULT_ID_COLUMN

    def parse_user(self, table: Table, row: Row, id_column: int) -> LMSUser:
        user = super().parse_user(table, row, id_column)
        name = user.name
        if not name and id_column == DEFAULT_ID_COLUMN:
            name = " ".join(reversed(row[:DEFAULT_ID_COLUMN]))
        return user.model_copy(update={"name": name, "is_test": user.id.endswith("_previewuser")})

    def read_scale(self, table: Table, column: int) -> GradeScale:
        match = HEADER_PATTERN.search(table.headers[column])
        if not match:
            return GradeScale()
        total = match["total"].strip()
        if NON_POINT_SCALE_PATTERN.search(match["display"]):
            return GradeScale(total, rejection_reason=f"is shown as {match['display'].strip()}")
        return GradeScale(total)


def _parse_senders(
    receipts: Mapping[str, str], file_name_matches: Mapping[str, re.Match[str]]
) -> tuple[dict[str, str], set[str]]:
    """Return the submitters' names, keyed by username, and the set of assignment title prefixes.

    `receipts` and `file_name_matches` are keyed by path. A group's name is used as its username.
    """
    names_by_username = {}
    titles = set()
    for path, receipt in receipts.items():
        sender = RECEIPT_SENDER_PATTERN.match(receipt[:MAX_SENDER_LENGTH])
        if not sender:
            continue
        username = sender["username"] or sender["name"]
        prefix = file_name_matches[path]["prefix"]
        if prefix.endswith(f"_{username}"):
            names_by_username[username] = sender["name"]
            titles.add(prefix.removesuffix(username))
    return names_by_username, titles


def _extract_student_text(receipt: str) -> str:
    """Return the text that the student entered in Blackboard's submission and comment fields."""
    return RECEIPT_BOILERPLATE_PATTERN.sub("", receipt).strip()


def _parse_attempt_time(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(text, "%Y-%m-%d-%H-%M-%S")
    return None


def _find_common_title(prefixes: set[str]) -> str:
    """Return the longest common prefix of `prefixes` that ends with `_`, or ""."""
    common_prefix = os.path.commonprefix(list(prefixes))  # noqa: RUF071
    return common_prefix[: common_prefix.rfind("_") + 1]


ADAPTER = Blackboard()
