"""Combines the final scores of several assignments into a weighted total for each student."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from autograder.gradebook.scores import ScoreSheet
from autograder.grading.results import format_score
from autograder.lms.names import LMSUser, build_name_key, is_compatible_name
from autograder.lms.table import escape_formula, format_csv
from autograder.reports.outcomes import compute_outcomes, find_missing_students

NUMBER_PATTERN = re.compile(r"(.* )?\d+")
"""Matches an id such as 501 or "participant 7", which another assignment may reuse."""


class WeightedClass(NamedTuple):
    title: str
    sheet: ScoreSheet
    weight: float


@dataclass
class TermRecord:
    """One student's results in a term."""

    users: dict[str, LMSUser] = field(default_factory=dict)
    """The student in each class that knows them, keyed by `WeightedClass.title`."""
    scores: dict[str, float | None] = field(default_factory=dict)
    """The score, or `None` if it is pending, in each class in which they have a submission."""
    failed_titles: list[str] = field(default_factory=list)
    is_uncertain: bool = False
    """True if another record has the same name or id, and may be the same student's."""

    @property
    def user(self) -> LMSUser:
        """The student in the first class that knows their name."""
        return max(self.users.values(), key=lambda user: bool(user.name))


class _RecordIndex:
    """Finds a student's record from another class. Moodle's ids differ between assignments."""

    def __init__(self) -> None:
        self.records: list[TermRecord] = []
        self._records_by_key = defaultdict[str, list[TermRecord]](list)

    def add_user(self, user: LMSUser, title: str) -> TermRecord:
        """Add `user` to the only record with their login or number and name, or to a new one."""
        keys = [user.id, *(login for login in user.logins if not login.isdigit())]
        matches = {
            id(record): record
            for key in keys
            for record in self._records_by_key[key]
            if title not in record.users
            and (
                not NUMBER_PATTERN.fullmatch(key) or is_compatible_name(record.user.name, user.name)
            )
        }
        if len(matches) == 1:
            (record,) = matches.values()
        else:
            record = TermRecord()
            self.records.append(record)
        record.users[title] = user
        for key in keys:
            self._records_by_key[key].append(record)
        return record


def collect_term_records(classes: Sequence[WeightedClass]) -> list[TermRecord]:
    """Return a record for each user of any of `classes`, except test accounts."""
    index = _RecordIndex()
    for title, sheet, _ in classes:
        outcomes, _ = compute_outcomes(sheet)
        for user in sheet.recipients.get_submissions_by_user():
            if user.is_test:
                continue
            record = index.add_user(user, title)
            record.scores[title] = outcomes[user].score if user in outcomes else None
            if user in outcomes and not outcomes[user].has_passed:
                record.failed_titles.append(title)
        has_unmatched_submission = not all(sheet.recipients.by_submission.values())
        for user in find_missing_students(sheet.gradebook.run.people, sheet.recipients):
            record = index.add_user(user, title)
            if has_unmatched_submission:  # that submission may be this student's
                record.scores[title] = None

    incomplete_records = [record for record in index.records if len(record.users) < len(classes)]
    key_counts = Counter(key for record in incomplete_records for key in _list_weak_keys(record))
    for record in incomplete_records:
        record.is_uncertain = any(key_counts[key] > 1 for key in _list_weak_keys(record))
    return index.records


def _list_weak_keys(record: TermRecord) -> set[str]:
    """Return the ids and names of `record`. One of them alone does not prove who a student is."""
    users = record.users.values()
    return {key for user in users for key in (user.id, build_name_key(user.name)) if key}


def compute_total(record: TermRecord, classes: Sequence[WeightedClass]) -> float | None:
    """Return the weighted mean of the percentages, or `None` if one is not final.

    An assignment without a submission counts as 0.
    """
    if record.is_uncertain or None in record.scores.values():
        return None
    weighted_sum = sum(
        weight * (record.scores.get(title) or 0) / (sheet.gradebook.bundle.max_score or 1)
        for title, sheet, weight in classes
    )
    return round(100 * weighted_sum / sum(weight for _, _, weight in classes), 2)


def format_totals_csv(records: Sequence[TermRecord], classes: Sequence[WeightedClass]) -> bytes:
    titles = [title for title, _, _ in classes]
    rows = [["student", "name", *map(escape_formula, titles), "total", "note"]]
    for record in sorted(records, key=lambda record: record.user.id):
        scores = [*map(record.scores.get, titles), compute_total(record, classes)]
        identity_cells = map(escape_formula, (record.user.id, record.user.name))
        rows.append([*identity_cells, *map(format_score, scores), _describe_record(record, titles)])
    return format_csv(rows)


def _describe_record(record: TermRecord, titles: Sequence[str]) -> str:
    if record.is_uncertain:
        return "another row has this name or id; export each class with a gradebook that has logins"
    titles_by_note = {
        "not final": [title for title, score in record.scores.items() if score is None],
        "no submission": [title for title in titles if title not in record.scores],
        "no pass": record.failed_titles,
    }
    return "; ".join(
        f"{note}: {', '.join(names)}" for note, names in titles_by_note.items() if names
    )
