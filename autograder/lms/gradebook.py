"""Fills one column of a gradebook that an LMS exported, and reports the cells that it skipped."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from autograder.grading.results import format_score
from autograder.lms import load_adapters
from autograder.lms.adapter import GradeScale, LMSAdapter
from autograder.lms.names import LMSUser, normalize_text
from autograder.lms.table import Row, Table, get_cell, parse_possible_numbers
from common.errors import KitError

# The headings under which `fill_column` reports the users.
FILLED = "Filled in"
CHANGED = "Changed"
SKIPPED_CONFLICT = "Skipped, because the cell has a different score. --overwrite replaces it"
SKIPPED_TEXT = "Skipped, because the cell contains text. If it means no score, pass it to --blank"


class StudentGrade(NamedTuple):
    """The final grade of one user."""

    score: float
    has_passed: bool


class FillOptions(NamedTuple):
    """The options of `GradebookExport.fill_column`."""

    column: str | None
    """The title of the column to fill, or `None` for the adapter's `grade_header`."""
    max_score: float
    """The sum of the tasks' points."""
    stated_total: float | None = None
    """The value of `--out-of`, or `None`. It is used if the gradebook states no maximum score."""
    is_pass_fail: bool = False
    overwrite: bool = False
    """True if an existing, different score may be replaced."""
    blank_values: Collection[str] = ()
    """Further cell values that mean "no score yet", besides the adapter's."""
    is_scaled: bool = False
    """True if scores are scaled from `max_score` to the column's maximum."""


def scale_score(score: float, max_score: float, total: float) -> float:
    """Return `score`, which is out of `max_score`, as a score out of `total`."""
    return round(score * total / max_score, 2) if max_score else 0


class _CellFormat(NamedTuple):
    """The decimal separator and the fail and pass values of one gradebook column."""

    decimal_separator: str
    fail_and_pass: tuple[str, str]

    def format_grade(self, grade: StudentGrade, is_pass_fail: bool) -> str:
        if is_pass_fail:
            fail_value, pass_value = self.fail_and_pass
            return pass_value if grade.has_passed else fail_value
        return format_score(grade.score).replace(".", self.decimal_separator)

    def is_grade(self, cell: str) -> bool:
        """Return whether `cell` is a number or one of the `fail_and_pass` values."""
        is_fail_or_pass = normalize_text(cell) in map(normalize_text, self.fail_and_pass)
        return is_fail_or_pass or bool(parse_possible_numbers(cell))


class GradebookExport:
    """A CSV gradebook from an LMS. It is filled in memory, and the file is never changed."""

    def __init__(self, path: Path, adapter: LMSAdapter, students: Collection[str]) -> None:
        """Read the file at `path`. `students` has the submitters' ids, to find the id column."""
        self.adapter = adapter
        self.table = Table(path, adapter.id_headers)
        id_column = adapter.find_id_column(self.table, students)
        users = [adapter.parse_user(self.table, row, id_column) for row in self.table.body]
        for user_id, row_count in Counter(user.id for user in users).items():
            if user_id and row_count > 1:
                raise KitError(f"{path} has {row_count} rows for the id '{user_id}'; expected 1.")
        self.rows = {user: row for user, row in zip(users, self.table.body, strict=True) if user.id}
        self.upload_bytes = b""
        """The content of the file to upload. `fill_column` sets it."""

    def remove_user(self, user: LMSUser) -> None:
        """Remove the row of `user`, so that the file to upload omits it."""
        removed_row = self.rows.pop(user)
        self.table.rows = [row for row in self.table.rows if row is not removed_row]

    def get_scaled_total(self, options: FillOptions) -> float | None:
        """Return the column's maximum score if `options.is_scaled`, and otherwise `None`."""
        if not options.is_scaled:
            return None
        column = self._find_column(options.column or self.adapter.grade_header)
        _, total = self._resolve_cell_format(column, options).fail_and_pass
        totals = parse_possible_numbers(total) - {0}
        if options.stated_total in totals:
            return options.stated_total
        if len(totals) != 1:
            raise KitError(
                f"Cannot scale to '{total}', the maximum in {self.table.path}. If it has a "
                "thousands separator, pass the maximum with --out-of."
            )
        return totals.pop()

    def fill_column(
        self, grades: Mapping[LMSUser, StudentGrade], options: FillOptions
    ) -> dict[str, list[str]]:
        """Write `grades` into one column, and return a report line per user, keyed by heading.

        The headings are `FILLED`, `CHANGED`, `SKIPPED_CONFLICT`, `SKIPPED_TEXT` and the adapter's
        `zero_warning`.
        """
        column = self._find_column(options.column or self.adapter.grade_header)
        cell_format = self._resolve_cell_format(column, options)
        blank_values = {*self.adapter.blank_values, *map(normalize_text, options.blank_values)}
        report = defaultdict[str, list[str]](list)
        filled_rows: dict[LMSUser, Row] = {}
        scaled_total = self.get_scaled_total(options)
        for user, grade in grades.items():
            if scaled_total:
                score = scale_score(grade.score, options.max_score, scaled_total)
                grade = grade._replace(score=score)
            row = self.rows[user]
            old_value = get_cell(row, column)
            new_value = cell_format.format_grade(grade, options.is_pass_fail)
            if _is_same_value(old_value, new_value):
                report[FILLED].append(str(user))
            elif normalize_text(old_value) in blank_values:
                report[FILLED].append(str(user))
                _set_cell(row, column, new_value)
            elif not cell_format.is_grade(old_value):
                report[SKIPPED_TEXT].append(f"{user}: {old_value}")
                continue
            elif options.overwrite:
                report[CHANGED].append(f"{user}: from {old_value} to {new_value}")
                _set_cell(row, column, new_value)
            else:
                report[SKIPPED_CONFLICT].append(f"{user}: from {old_value} to {new_value}")
                continue
            filled_rows[user] = row

        users_with_zero = [
            str(user)
            for user, row in filled_rows.items()
            if parse_possible_numbers(row[column]) == {0}
        ]
        if users_with_zero and self.adapter.zero_warning:
            report[self.adapter.zero_warning] = users_with_zero
        rows = self._find_format_adapter(column).select_upload_rows(
            self.table, column, list(filled_rows.values())
        )
        self.upload_bytes = self.table.to_bytes(rows)
        return report

    def _find_column(self, title: str) -> int:
        """Return the index of the only column named `title`, with or without the LMS's suffix."""
        name = normalize_text(title)
        headers = dict(enumerate(self.table.headers))
        suffixed_name = re.compile(rf"{re.escape(name)}{self.adapter.title_suffix_pattern}.*")
        partial_matches = [column for column, header in headers.items() if name in header]
        matches = [column for column in partial_matches if headers[column] == name]
        if not matches:
            matches = [
                column for column in partial_matches if suffixed_name.fullmatch(headers[column])
            ]
        if len(matches) == 1:
            return matches[0]
        choices = [self.table.titles[column] for column in matches or partial_matches or headers]
        raise KitError(
            f"{self.table.path} has {len(matches) or 'no'} columns named '{title}'. "
            f"Pass --column with one of: {'; '.join(choices)}"
        )

    def _resolve_cell_format(self, column: int, options: FillOptions) -> _CellFormat:
        """Return the cell format of `column`.

        Raise `KitError` if the column's scale is unknown or is incompatible with `options`.
        """
        scale = self._find_format_adapter(column).read_scale(self.table, column) or GradeScale()
        location = f"Column '{self.table.titles[column]}' of {self.table.path}"
        if options.is_pass_fail and scale.fail_and_pass:
            return _CellFormat(".", scale.fail_and_pass)
        if scale.rejection_reason:
            advice = " Pass --pass-fail." if scale.fail_and_pass else ""
            raise KitError(
                f"{location} {scale.rejection_reason}, so no points were written.{advice}"
            )
        total = scale.total or format_score(options.stated_total)
        possible_totals = parse_possible_numbers(total)
        if not possible_totals:
            raise KitError(
                f"{location} does not state its maximum score, so nothing was written. "
                "Look it up in the LMS, and pass it with --out-of."
            )
        if options.max_score not in possible_totals and not (
            options.is_pass_fail or options.is_scaled
        ):
            raise KitError(
                f"{location} is out of {total}, but the tasks total {options.max_score:g} points. "
                "Pass --scale, or set the same total in the LMS and export the gradebook again."
            )
        return _CellFormat(self._detect_decimal_separator(scale), ("0", total))

    def _find_format_adapter(self, column: int) -> LMSAdapter:
        """Return the adapter of the LMS that exported the file.

        If the download's adapter has no gradebook format, the file may come from any LMS.
        """
        if self.adapter.read_scale(self.table, column) is None:
            for adapter in load_adapters().values():
                scale = adapter.read_scale(self.table, column)
                if scale is not None and (scale.total or scale.rejection_reason):
                    return adapter
        return self.adapter

    def _detect_decimal_separator(self, scale: GradeScale) -> str:
        """Return the decimal separator in `scale.total`, or else the most frequent in the table."""
        if match := re.search(r"([.,])\d\d?$", scale.total):
            return match[1]
        cells = (cell.strip() for row in self.table.body for cell in row)
        matches = (re.fullmatch(r"\d+([.,])\d\d?", cell) for cell in cells)
        counts = Counter(match[1] for match in matches if match)
        return "," if counts[","] > counts["."] else "."


def _is_same_value(first: str, second: str) -> bool:
    """Return whether two cells have the same text, or can be read as the same number."""
    common_numbers = parse_possible_numbers(first) & parse_possible_numbers(second)
    return normalize_text(first) == normalize_text(second) or bool(common_numbers)


def _set_cell(row: Row, column: int, value: str) -> None:
    while len(row) <= column:
        row.append("")
    row[column] = value
