"""Reads demonstrations from CSV: one row for each step, with the observation and the action."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from common.arrays import Array
from common.demonstrations.recording import Recording
from common.demonstrations.step_columns import ColumnRole, split_episodes
from common.errors import KitError
from common.text_files import decode_text, detect_separator, read_csv_rows

SEPARATORS = ";\t,| "
"""The candidate separators, in order of preference."""
MAX_PREAMBLE_LINES = 20
"""The number of leading non-empty lines that are searched for the header and first data row."""
BOOLEAN_LITERALS = {"true": "1", "false": "0"}


def read_table(path: Path) -> Recording:
    return build_recording(*read_cells(path))


def build_recording(header: list[str], values: Array) -> Recording:
    """Return the steps in `values`, whose columns `header` names unless it is empty."""
    columns_by_role = {}
    observation_indices = []
    action_indices = []
    for index, name in enumerate(header):
        if role := find_column_role(name):
            columns_by_role[role] = values[:, index]
        elif _is_action_header(name):
            action_indices.append(index)
        else:
            observation_indices.append(index)
    rows = values[:, observation_indices + action_indices] if header else values
    return split_episodes(rows, columns_by_role)


def read_cells(path: Path, min_columns: int = 2) -> tuple[list[str], Array]:
    """Return the header of the CSV file `path` (empty if absent) and the values (rows, columns)."""
    text = decode_text(path.read_bytes())
    separator = detect_separator(text, SEPARATORS, _has_numeric_row, skip_spaces=True)
    leading_rows = _take_leading_rows(read_csv_rows(text, separator, skip_spaces=True))
    widths = Counter(len(cells) for cells in leading_rows if _count_numbers(cells) >= min_columns)
    if not widths:
        raise KitError(f"{path} is neither a NumPy file nor a table of numbers.")
    column_count = widths.most_common(1)[0][0]
    header, first_data_index = _find_header(leading_rows, column_count)

    numbered_rows = _enumerate_rows(read_csv_rows(text, separator, skip_spaces=True))
    values = []
    for line_number, cells in itertools.islice(numbered_rows, first_data_index, None):
        if len(cells) != column_count:
            raise KitError(
                f"Line {line_number} of {path} has {len(cells)} cells; expected {column_count}."
            )
        try:
            values.append([_parse_number(cell) for cell in cells])
        except ValueError:
            index = [_is_number(cell) for cell in cells].index(False)
            column = f"'{header[index]}'" if header else index + 1
            raise KitError(
                f"Line {line_number} of {path} has '{cells[index]}' in column {column}, where a "
                "number is needed. Correct that cell, or remove its episode."
            ) from None
    return header, np.array(values)


def _enumerate_rows(rows: Iterable[list[str]]) -> Iterator[tuple[int, list[str]]]:
    """Yield each non-empty row's line number, and its cells without trailing blank ones."""
    for line_number, cells in enumerate(rows, 1):
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield line_number, cells


def _take_leading_rows(rows: Iterable[list[str]]) -> list[list[str]]:
    return [cells for _, cells in itertools.islice(_enumerate_rows(rows), MAX_PREAMBLE_LINES)]


def _has_numeric_row(rows: list[list[str]]) -> bool:
    """Return whether one of the leading `rows` holds several numbers."""
    return any(_count_numbers(cells) > 1 for cells in _take_leading_rows(rows))


def _find_header(leading_rows: list[list[str]], column_count: int) -> tuple[list[str], int]:
    """Return the header, which is empty if there is none, and the index of the first data row."""

    def is_data_row(cells: list[str]) -> bool:
        min_numbers = max(min(2, column_count), column_count / 2)
        return _count_numbers(cells) >= min_numbers and not _is_header_row(cells)

    data_index = next((index for index, cells in enumerate(leading_rows) if is_data_row(cells)), 0)
    candidates = [index for index in range(data_index) if len(leading_rows[index]) == column_count]
    if not candidates:
        return [], data_index
    recognized = [index for index in candidates if _is_header_row(leading_rows[index])]
    header_index = (recognized or candidates)[-1]
    return leading_rows[header_index], header_index + 1


def _is_header_row(cells: list[str]) -> bool:
    """Return whether one of `cells` names an action or a `ColumnRole`."""
    names = filter(None, map(_normalize_header, cells))
    return any(find_column_role(name) or _is_action_header(name) for name in names)


def _is_action_header(cell: str) -> bool:
    return _normalize_header(cell).startswith("act")


def find_column_role(cell: str) -> ColumnRole | None:
    """Return the role that the header `cell` names, or None for an observation or an action."""
    name = _normalize_header(cell)
    return next((role for role in ColumnRole if re.fullmatch(role.value, name)), None)


def _normalize_header(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _parse_number(cell: str) -> float:
    """Parse a number or a boolean. A comma inside `cell` is a decimal separator."""
    cell = cell.strip().lower()
    return float(BOOLEAN_LITERALS.get(cell, cell).replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def _is_number(cell: str) -> bool:
    try:
        _parse_number(cell)
    except ValueError:
        return False
    return True


def _count_numbers(cells: list[str]) -> int:
    return sum(map(_is_number, cells))
