"""Parses the dates and times that people type, and that an LMS writes to a CSV file."""

from __future__ import annotations

import re
from datetime import datetime, timedelta, timezone, tzinfo

from dateutil import parser

from common.errors import KitError

MAX_TIME_LENGTH = 100
START_OF_DAY = datetime(2000, 1, 1)
END_OF_DAY = datetime(2004, 3, 3, 23, 59)
"""The defaults for missing fields. A field is missing if the two give different results."""


def parse_time(text: str, zone: tzinfo, *, is_deadline: bool) -> datetime:
    """Return the time in `text`, which is in `zone` unless it states a UTC offset.

    A deadline without a time of day is at 23:59. Raise `KitError`, with a message that starts with
    the quoted `text`, if `text` is incomplete or can be read in two ways.
    """
    try:
        time = _parse_unambiguous_time(" ".join(text.split()), zone, is_deadline)
        return time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)
    except (ValueError, OverflowError) as error:
        cause = "is not a date" if isinstance(error, parser.ParserError | OverflowError) else error
        raise KitError(
            f"'{text[:MAX_TIME_LENGTH]}' {cause}. Write it as 2027-03-01 23:59."
        ) from error


def _parse_unambiguous_time(text: str, zone: tzinfo, is_deadline: bool) -> datetime:
    if len(text) > MAX_TIME_LENGTH or not re.search(r"(?<![\d+])20\d\d(?!\d)", text):
        raise ValueError("is not a date with a four-digit year")
    text = re.sub(r"(?<= )(\d\d?)\.(\d\d)$", r"\1:\2", text)
    text = re.sub(r"(?i)(UTC|GMT) ?(?=[+-]\d)", "", text)  # dateutil would invert the offset

    def resolve_zone(name: str | None, offset_seconds: int | None) -> tzinfo | None:
        if offset_seconds is not None:
            return timezone(timedelta(seconds=offset_seconds))
        local_names = {datetime(2027, month, 1, tzinfo=zone).tzname() for month in (1, 7)}
        if name and name not in local_names:
            raise KitError(f"'{text}' has the time zone {name}. Write an offset, such as +01:00.")
        return None

    def parse_fields(default: datetime, is_day_first: bool) -> datetime:
        time: datetime = parser.parse(
            text, default=default, dayfirst=is_day_first, tzinfos=resolve_zone
        )
        return time

    is_day_first = bool(re.match(r"\d\d?\.", text))  # no locale writes month.day.year
    time = parse_fields(START_OF_DAY, is_day_first)
    late_time = parse_fields(END_OF_DAY, is_day_first)
    if time.date() != late_time.date():
        raise ValueError("lacks the day or the month")
    is_year_first = re.search(r"\d{4}[-/.]\d\d?[-/.]\d", text)
    if not is_year_first and parse_fields(START_OF_DAY, is_day_first=True) != time:
        raise ValueError("may have the day or the month first")
    if time.hour == late_time.hour:
        return time
    if not is_deadline:
        raise ValueError("lacks the time of day")
    return late_time
