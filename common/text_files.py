"""Decodes text files and splits CSV files, as editors and spreadsheet programs save them."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

MAX_CELL_LENGTH = 100 * 2**20
SAMPLE_ROW_COUNT = 200


class DecodedText(NamedTuple):
    text: str
    encoding: str
    byte_order_mark: bytes


def detect_encoding(data: bytes) -> DecodedText:
    """Decode `data` by its byte order mark, or else as UTF-8, or else as Windows-1252."""
    if not data:
        return DecodedText("", "utf-8", b"")
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"])
    return DecodedText(
        text=decoded.unicode_markup or "",
        encoding=decoded.original_encoding or "utf-8",
        byte_order_mark=data[: len(data) - len(decoded.markup)],
    )


def decode_text(data: bytes) -> str:
    """Decode `data` without its byte order mark, and convert every line ending to a line feed."""
    return re.sub(r"\r\n?", "\n", detect_encoding(data).text)


def read_csv_rows(text: str, separator: str, *, skip_spaces: bool = False) -> Iterator[list[str]]:
    """Yield each row's cells. With `skip_spaces`, spaces that follow a separator are dropped."""
    csv.field_size_limit(MAX_CELL_LENGTH)
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=skip_spaces)


def detect_separator(
    text: str,
    separators: Iterable[str],
    score_rows: Callable[[list[list[str]]], float],
    *,
    skip_spaces: bool = False,
) -> str:
    """Return the first of `separators` whose leading non-empty rows get the highest score."""

    def score_separator(separator: str) -> float:
        rows = filter(any, read_csv_rows(text, separator, skip_spaces=skip_spaces))
        return score_rows(list(itertools.islice(rows, SAMPLE_ROW_COUNT)))

    return max(separators, key=score_separator)
