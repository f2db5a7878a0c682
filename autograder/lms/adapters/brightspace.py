"""The adapter for D2L Brightspace, written from its manuals and from public samples."""

from __future__ import annotations

import io
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

from autograder.grading.results import Identity
from autograder.lms.adapter import GradeScale, LMSAdapter
from autograder.lms.download import Download, Submission
from autograder.lms.entries import ArchiveEntry
from autograder.lms.names import LMSUser, build_name_key, split_words
from autograder.lms.table import Row, Table
from common.errors import KitError

TIME_PATTERN = (
    r"(?P<date>[^/-]*\d{4}),?\s(?:à\s)?"
    r"(?P<hour>\d\d?)(?:[:_.]|\s?h\s?)?(?P<minute>\d\d)(?:\s?(?P<meridiem>[AP])M)?"
)
"""Matches a time such as "Mar 1, 2027 926 PM" or "1 mars 2027 23 h 59"."""
FILE_NAME_PATTERN = re.compile(
    rf"(?P<prefix>(?P<id>\d+)-\d+ ?- (?P<name>[^/]+?) ?- {TIME_PATTERN})(?:/| - )(?P<file>.+)"
)
"""Matches a path in a download.

The group `prefix` identifies one attempt, and is a directory or the start of a file name.
"""
INDEX_FILE = "index.html"
"""The name of the file in a download that contains the students' comments."""
COMMENT_FILE = "comment in Brightspace.txt"
"""The file name under which a student's comments are added to their attempt."""
MONTH_PATTERNS = (
    *("jan|ene", "feb|f[ée]v", "m[aä]r|mrz", "a[pvb]r", "ma[iy]|mei", "jun|juin"),
    *("jul|juil", "aug|ao[uû]|ago", "sep", "o[ck]t", "nov", "d[eéi][csz]"),
)
"""A regular expression for the start of each month's name in several languages, January first."""
HEADER_PATTERN = re.compile(r"<(?P<type>\w+) [^<>:]*: *(?P<total>\d[\d.,]*)")
"""Matches a header such as "GAIL Points Grade <Numeric MaxPoints:100 Weight:10>"."""


class Brightspace(LMSAdapter):
    title = "Brightspace"
    id_headers = ("orgdefinedid", "username")
    name_headers = (("first name", "last name"),)
    title_suffix_pattern = r" (points grade|<)"
    mismatch_hint = "Export it with Last Name and First Name, since a download has only names."
    upload_steps = (
        "In Grades, import the gradebook.",
        "In the assignment's submissions, upload feedback.zip with Add Feedback Files.",
    )

    def parse_download(self, entries: Sequence[ArchiveEntry]) -> Download:
        """Group `entries` by id, and add each comment in `INDEX_FILE` to its attempt."""
        download = Download()
        students_by_name = defaultdict[str, set[str]](set)
        for entry in entries:
            if match := FILE_NAME_PATTERN.fullmatch(entry.path):
                _assign_attempt_file(download, entry, match)
                for name in match["name"].split(" - "):
                    students_by_name[build_name_key(name)].add(match["id"])
            elif entry.path != INDEX_FILE:
                download.unassigned.append(entry.path)
        for entry in entries:
            if entry.path == INDEX_FILE and not entry.is_link:
                _attach_comments(download, entry, students_by_name)
        return download

    def get_upload_time(self, path: str) -> datetime | None:
        match = re.fullmatch(TIME_PATTERN, path.partition("/")[0])
        return _parse_time(match) if match else None

    def find_id_column(self, table: Table, students: Collection[str]) -> int:
        for column in table.find_columns(self.id_headers):
            if all(self.get_row_id(row, column) for row in table.body):
                return column
        raise KitError(f"{table.path} needs an OrgDefinedId or a Username in every row.")

    def parse_user(self, table: Table, row: Row, id_column: int) -> LMSUser:
        user = super().parse_user(table, row, id_column)
        return user.model_copy(update={"is_test": "zzstudent" in split_words(user.name)})

    def match_owners(
        self, identities: Sequence[Identity], users: Sequence[LMSUser]
    ) -> dict[str, list[LMSUser]]:
        """Match `identities` to `users` by name, since the gradebook lacks the download's ids.

        The name must be unique both among `identities` and among `users`.
        """
        users_by_name = defaultdict[str, list[LMSUser]](list)
        for user in users:
            users_by_name[build_name_key(user.name)].append(user)
        names = {identity.student: build_name_key(identity.name) for identity in identities}
        submission_counts = Counter(names.values())
        owners = {}
        for student, name in names.items():
            is_unique = len(users_by_name[name]) == submission_counts[name] == 1
            owners[student] = users_by_name[name] if is_unique else []
        return owners

    def read_scale(self, table: Table, column: int) -> GradeScale:
        """Read the scale from the header. A pass/fail item accepts only its total or 0."""
        match = HEADER_PATTERN.search(table.headers[column])
        if not match:
            return GradeScale()
        total = match["total"]
        if match["type"] == "numeric":
            return GradeScale(total)
        if match["type"] == "passfail":
            return GradeScale(total, fail_and_pass=("0", total), rejection_reason="is pass or fail")
        return GradeScale(total, rejection_reason=f"is of the type {match['type']}")


def _assign_attempt_file(download: Download, entry: ArchiveEntry, match: re.Match[str]) -> None:
    """Add `entry` to its submission. `match` is the match of `FILE_NAME_PATTERN` on its path."""
    attempt_time = _parse_time(match)
    directory = f"{match['date']} {match['hour']}{match['minute']}{match['meridiem'] or ''}"
    name = match["name"].split(" - ")[0]  # For a group, the match is "GROUP - SENDER".
    submission = download.assign_entry(
        Identity(student=match["id"], name=name, layout="brightspace"),
        replace(entry, path=f"{directory}/{match['file']}", recency=_compute_recency(attempt_time)),
    )
    identity = submission.identity
    is_later = attempt_time and attempt_time > (identity.submitted or datetime.min)
    if is_later or not identity.feedback_name:
        identity.submitted = attempt_time
        identity.feedback_name = f"{match['prefix']}/feedback.html"


def _parse_time(match: re.Match[str]) -> datetime | None:
    """Return the time in a match of `TIME_PATTERN`, or `None` if its date is not recognized.

    Attempts without a time have equal recency, so differing answers need a manual review.
    """
    months = [
        month
        for month, pattern in enumerate(MONTH_PATTERNS, start=1)
        if re.search(rf"\b({pattern})", match["date"], re.IGNORECASE)
    ]
    hour = int(match["hour"])
    if match["meridiem"]:
        hour = hour % 12 + (12 if match["meridiem"] == "P" else 0)
    with suppress(ValueError):
        (month,) = months
        day, year = map(int, re.findall(r"\d+", match["date"]))
        return datetime(year, month, day, hour, int(match["minute"]))
    return None


def _compute_recency(time: datetime | None) -> int:
    return int(f"{time:%Y%m%d%H%M}") if time else 0


class _Comment(NamedTuple):
    """The text that a student entered with one uploaded file."""

    author_name: str
    file_name: str
    time: datetime | None
    text: str


class _Attempt(NamedTuple):
    student: str
    directory: str
    recency: int


def _read_comments(index_entry: ArchiveEntry) -> Iterator[_Comment]:
    """Yield the comments in the HTML table of `INDEX_FILE`.

    A row with one cell names a student. Each following row has a file, its time and its comment.
    """
    from bs4 import BeautifulSoup

    with index_entry.open() as file:
        document = BeautifulSoup(file.read(), "html.parser")
    author_name = ""
    for row in document.find_all("tr"):
        cells = row.find_all("td", recursive=False)
        if len(cells) == 1:
            author_name = cells[0].get_text(" ", strip=True)
        elif cells and (label := cells[-1].select_one("b:has(+ br)")):
            # The label is "Comments:" in the user's language. It separates the time from the text.
            label.replace_with("\0")
            for tag in cells[-1].find_all(["br", "p", "div", "li"]):
                tag.insert_before("\n")
            time_text, _, text = cells[-1].get_text().replace("\xa0", " ").partition("\0")
            time_match = re.match(TIME_PATTERN, re.sub(r"^\D*:", "", time_text).strip())
            if text.strip():
                yield _Comment(
                    author_name=author_name,
                    file_name=cells[0].get_text(" ", strip=True),
                    time=_parse_time(time_match) if time_match else None,
                    text=text.strip(),
                )


def _find_attempts(comment: _Comment, submissions: Sequence[Submission]) -> set[_Attempt]:
    """Return the attempts of `submissions` that match the file name and the time of `comment`."""
    attempts = set()
    for submission in submissions:
        for entry in submission.entries:
            directory, _, file_name = entry.path.partition("/")
            matches_time = not comment.time or entry.recency == _compute_recency(comment.time)
            if matches_time and comment.file_name.startswith(file_name):
                attempts.add(_Attempt(submission.identity.student, directory, entry.recency))
    return attempts


def _attach_comments(
    download: Download, index_entry: ArchiveEntry, students_by_name: Mapping[str, set[str]]
) -> None:
    """Add the comments in `index_entry` to their attempts, as `COMMENT_FILE`.

    `students_by_name` has the student ids, keyed by `build_name_key`. If a comment does not match
    exactly one attempt, `INDEX_FILE` is recorded as ambiguous, so that a marker reads it.
    """
    texts_by_attempt = defaultdict[_Attempt, list[str]](list)
    for comment in _read_comments(index_entry):
        students = students_by_name.get(build_name_key(comment.author_name), ())
        candidates = [download.submissions[student] for student in students]
        attempts = _find_attempts(comment, candidates)
        if len(attempts) == 1:
            texts_by_attempt[attempts.pop()].append(comment.text)
            continue
        download.unassigned = list(dict.fromkeys([*download.unassigned, INDEX_FILE]))
        for submission in candidates:
            submission.ambiguous_files = [INDEX_FILE]
    for attempt, texts in texts_by_attempt.items():
        # Brightspace repeats an attempt's comment for each of its files.
        data = "\n\n".join(dict.fromkeys(texts)).encode()
        comment_entry = replace(
            index_entry,
            path=f"{attempt.directory}/{COMMENT_FILE}",
            size=len(data),
            open=partial(io.BytesIO, data),
            recency=attempt.recency,
            modified=0,
        )
        download.submissions[attempt.student].entries.append(comment_entry)


ADAPTER = Brightspace()
