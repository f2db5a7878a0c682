"""Reads a CSV file in any common encoding and dialect, and writes rows back in the same format."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from autograder.lms.names import normalize_text
from common.errors import KitError
from common.text_files import detect_encoding, detect_separator, read_csv_rows

MAX_BYTES = 100 * 2**20
MAX_HEADER_ROWS = 50
"""The number of leading rows that are searched for the header row."""
WORKBOOK_SIGNATURES = (b"PK", b"\xd0\xcf")
"""The magic bytes of .xlsx and .ods files (zip), and of .xls files (OLE)."""
Row = list[str]


class Table:
    """A CSV file whose header need not be its first row."""

    def __init__(self, path: Path, expected_headers: Collection[str]) -> None:
        """Read the file at `path`. The normalized `expected_headers` identify the header row."""
        self.path = path
        text, self.encoding, self.byte_order_mark = detect_encoding(_read_csv_bytes(path))
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self.separator = detect_separator(text, ",;\t|", _compute_median_width)
        self.rows = list(read_csv_rows(text, self.separator))
        """Every row of the file, including those above the header."""
        header_index = self._find_header_index(expected_headers)
        self.titles = self.rows[header_index]
        """The header cells, without normalization."""
        self.headers = [normalize_text(title) for title in self.titles]
        """The normalized header cells."""
        self.body = [
            row
            for row in self.rows[header_index + 1 :]
            if _count_values(row) and list(map(normalize_text, row)) != self.headers
        ]
        """The rows below the header, except blank rows and repeated headers.

        The row objects are shared with `rows`.
        """

    def _find_header_index(self, expected_headers: Collection[str]) -> int:
        """Return the index of the first row with 2 or more values and one of `expected_headers`.

        If there is no such row, return the index of the row with the most values.
        """
        value_counts = [_count_values(row) for row in self.rows[:MAX_HEADER_ROWS]]
        if max(value_counts, default=0) < 2:
            raise KitError(f"{self.path} contains no table with at least 2 columns.")
        for index, value_count in enumerate(value_counts):
            cells = map(normalize_text, self.rows[index])
            if value_count >= 2 and any(cell in expected_headers for cell in cells):
                return index
        return value_counts.index(max(value_counts))

    def find_columns(self, headers: Iterable[str]) -> list[int]:
        """Return the column index of each of `headers` that the table has, in the given order."""
        return [self.headers.index(header) for header in headers if header in self.headers]

    def get_value(self, row: Row, headers: Iterable[str]) -> str:
        """Return the cell of `row` under the first of `headers` that the table has, or ""."""
        columns = self.find_columns(headers)
        return get_cell(row, columns[0]) if columns else ""

    def require_known_columns(self, known_headers: Collection[str], suggestion: str) -> None:
        """Raise `KitError` for a non-empty column whose header is not in `known_headers`."""
        for column, header in enumerate(self.headers):
            if header not in known_headers and any(get_cell(row, column) for row in self.body):
                title = self.titles[column].strip()
                raise KitError(
                    f"In {self.path}, column {column + 1} has the unknown header '{title}'. "
                    f"Rename it to {suggestion}, or remove it."
                )

    def require_single_column(self, aliases: Collection[str]) -> None:
        """Raise `KitError` if several columns have a header in `aliases`."""
        headers = [header for header in self.headers if header in aliases]
        if len(headers) > 1:
            raise KitError(f"{self.path} has both '{headers[0]}' and '{headers[1]}'. Remove one.")

    def require_row_width(self, row: Row, student: str) -> None:
        """Raise `KitError` if `row` has a value beyond the last header, as after a stray comma."""
        header_count = len(self.headers)
        if any(cell.strip() for cell in row[header_count:]):
            raise KitError(
                f"In {self.path}, the row of {student} has {len(row)} cells, "
                f"but the header has {header_count}."
            )

    def to_bytes(self, rows: Iterable[Row]) -> bytes:
        """Return `rows` as CSV with this file's encoding, separator and line ending."""
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=self.separator, lineterminator=self.newline).writerows(rows)
        return self.byte_order_mark + buffer.getvalue().encode(self.encoding)


def _read_csv_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise KitError(f"{path} is larger than {MAX_BYTES >> 20} MiB.")
        data = path.read_bytes()
    except OSError as error:
        raise KitError(f"Cannot read {path}: {error.strerror}.") from error
    if data.startswith(WORKBOOK_SIGNATURES):
        raise KitError(f"{path} is a workbook. Use a CSV file.")
    return data


def _count_values(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _compute_median_width(rows: list[Row]) -> int:
    """Return the median number of cells in `rows`, as the score of a candidate separator.

    The correct separator splits most rows into many cells, but the comma in a name only into two.
    """
    widths = sorted(len(row) for row in rows)
    return widths[len(widths) // 2] if widths else 0


def get_cell(row: Row, column: int) -> str:
    """Return the stripped cell at index `column`, or "" if `row` is too short."""
    return row[column].strip() if column < len(row) else ""


def format_csv(rows: Iterable[Row]) -> bytes:
    """Return `rows` as comma-separated UTF-8."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue().encode()


def escape_formula(cell: str) -> str:
    """Return `cell`, with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if re.match(r"\s*[=+@-]", cell) else cell


def parse_possible_numbers(text: str) -> set[float]:
    """Return the numbers that `text` can denote, with a point or a comma as decimal separator.

    For example, "1,000" gives {1000, 1}, "2,5" gives {2.5}, and a word gives the empty set.
    """
    text = re.sub(r"[\s'\u2019]", "", text).replace("\u2212", "-")
    numbers = set()
    for decimal_separator, thousands_separator in ((".", ","), (",", ".")):
        integer_pattern = rf"\d+|[1-9]\d?\d?([{thousands_separator}]\d{{3}})+"
        if re.fullmatch(rf"[-+]?({integer_pattern})([{decimal_separator}]\d+)?", text):
            digits = text.replace(thousands_separator, "")
            numbers.add(float(digits.replace(decimal_separator, ".")))
    return numbers
