"""Reads the CSV files of extensions and adjustments, and of submission times."""

from __future__ import annotations

from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from autograder.lms.roster import (
    ADJUSTMENT_HEADERS,
    NOTE_HEADERS,
    STUDENT_OR_NAME_HEADERS,
    parse_adjustment,
)
from autograder.lms.table import Row, Table, get_cell
from autograder.lms.times import parse_time
from common.errors import KitError

DUE_HEADERS = ("due", "due date", "deadline", "new deadline", "extension", "until")
REASON_HEADERS = (*NOTE_HEADERS, "reason")
TIME_HEADERS = (
    *("submitted", "submitted at", "submitted_at", "submission time", "submission_timestamp"),
    *("last modified (submission)", "datetime", "timestamp", "time"),
)
TIME_OWNER_HEADERS = (*STUDENT_OR_NAME_HEADERS, "sid", "identifier", "email address", "full name")
BLANK_CELLS = ("", "-")


class ExtensionRow(NamedTuple):
    student: str
    due: datetime | None
    adjustment: float
    note: str


class TimeRow(NamedTuple):
    identifiers: list[str]
    """The row's ids, logins and names, the most specific first."""
    time: datetime


def read_extensions(path: Path, zone: tzinfo) -> list[ExtensionRow]:
    """Return the rows of the `--extensions` file at `path`. A time without a zone is in `zone`."""
    table = Table(path, [*STUDENT_OR_NAME_HEADERS, *DUE_HEADERS, *ADJUSTMENT_HEADERS])
    table.require_known_columns(
        [*STUDENT_OR_NAME_HEADERS, *DUE_HEADERS, *ADJUSTMENT_HEADERS, *REASON_HEADERS],
        suggestion="student, due, adjustment or note",
    )
    for aliases in (DUE_HEADERS, ADJUSTMENT_HEADERS):
        table.require_single_column(aliases)
    value_columns = table.find_columns([*DUE_HEADERS, *ADJUSTMENT_HEADERS])
    if not (table.find_columns(STUDENT_OR_NAME_HEADERS) and value_columns):
        raise KitError(f"{path} needs the column student, and one of due and adjustment.")
    rows = []
    for row in table.body:
        if student := table.get_value(row, STUDENT_OR_NAME_HEADERS):
            rows.append(_parse_extension(table, row, student, zone))
        elif any(get_cell(row, column) for column in value_columns):
            raise KitError(f"In {path}, the row '{','.join(row)}' names no student.")
    return rows


def _parse_extension(table: Table, row: Row, student: str, zone: tzinfo) -> ExtensionRow:
    table.require_row_width(row, student)
    due_text = table.get_value(row, DUE_HEADERS)
    try:
        due = None if due_text in BLANK_CELLS else parse_time(due_text, zone, is_deadline=True)
    except KitError as error:
        raise KitError(f"In {table.path}, the deadline of {student}: {error}") from error
    adjustment = parse_adjustment(table, row, student)
    return ExtensionRow(student, due, adjustment, table.get_value(row, REASON_HEADERS))


def read_times(path: Path, zone: tzinfo) -> list[TimeRow]:
    """Return the rows of the `--times` file at `path` that have a time."""
    table = Table(path, TIME_HEADERS)
    owner_columns = table.find_columns(TIME_OWNER_HEADERS)
    if not (owner_columns and table.find_columns(TIME_HEADERS)):
        raise KitError(f"{path} needs the columns student and submitted.")
    rows = []
    for row in table.body:
        identifiers = list(filter(None, (get_cell(row, column) for column in owner_columns)))
        text = table.get_value(row, TIME_HEADERS)
        if not identifiers or text in BLANK_CELLS:
            continue
        table.require_row_width(row, identifiers[0])
        try:
            rows.append(TimeRow(identifiers, parse_time(text, zone, is_deadline=False)))
        except KitError as error:
            raise KitError(f"In {path}, the time of {identifiers[0]}: {error}") from error
    return rows
