"""Reads and writes the cells of a marking workbook, and detects concurrent modification."""

from __future__ import annotations

import io
import re
import zipfile
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side

from autograder.storage.digests import hash_content
from common.errors import KitError
from common.files import replace_atomically, write_atomically
from common.formats import require_supported_format

CellValue = float | str | None

COLUMN_WIDTHS = {
    "student": 12,
    "name": 16,
    "task": 21,
    "answer": 80,
    "rubric": 55,
    "out of": 7,
    "automatic": 10,
    "points": 8,
    "comment": 35,
    "override": 9,
    "changed": 22,
    "version": 20,
}
"""The width of each column in characters, keyed by column header."""
INPUT_COLUMNS = ("points", "comment", "override")
SHEET_TITLE = "Marks"
FORMAT_PREFIX = "gailkit marks, format "
"""The prefix of the format version in the workbook's description property."""
FORMAT_VERSION = 2
DEFAULT_USER_NAMES = ("microsoft office user", "user", "admin", "administrator", "author")
"""Author names that do not identify a person."""
MAX_CELL_LENGTH = 32_000
MAX_HEADER_ROW = 20
MAX_UNPACKED_BYTES = 2**30
LINE_HEIGHT = 14
MAX_ROW_HEIGHT = 409
INVALID_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
CELL_ALIGNMENT = Alignment(wrap_text=True, vertical="top")
INPUT_FILL = PatternFill("solid", fgColor="FFF6D5")
INPUT_BORDER = Border(*[Side("thin", "BBBBBB")] * 4)


class MissingTableError(KitError):
    """No sheet of the workbook has a header row with the columns `student` and `task`."""


def sanitize_cell_text(text: str) -> str:
    """Remove the characters that XML forbids, and truncate `text` to `MAX_CELL_LENGTH`."""
    text = INVALID_XML_CHARACTERS.sub("", text)
    if len(text) > MAX_CELL_LENGTH:
        return text[:MAX_CELL_LENGTH] + "\n[Truncated. `gailkit mark` shows the full text.]"
    return text


class Workbook:
    """The workbook at `path`, or a new one if there is no such file.

    A cell is addressed by its row number and its column's header, so markers may sort the rows,
    and add columns and sheets.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_edited = False
        self.keeps_history = True
        """Whether `save` copies the old file to `marks-history/`."""
        self.data = self._read_bytes()
        """The file's content when it was last read or saved, or `None` if it does not exist."""
        if self.data is None:
            self._document = openpyxl.Workbook()
            _initialize_sheet(self._document.active)
        else:
            self._document = self._load_document(values_only=False)
            description = self._document.properties.description or ""
            if match := re.match(rf"{FORMAT_PREFIX}(\d+)", description):
                require_supported_format(path, int(match[1]), FORMAT_VERSION)
        self._sheet, self._header_row, self._column_numbers = self._find_header()
        self._last_row: int = self._sheet.max_row

    @property
    def data_rows(self) -> range:
        """The numbers of the rows below the header."""
        return range(self._header_row + 1, self._last_row + 1)

    @property
    def author(self) -> str:
        """The user who last saved the file, or "" if the name is missing or a default."""
        user_name = (self._document.properties.lastModifiedBy or "").strip()
        return "" if user_name.casefold() in DEFAULT_USER_NAMES else user_name

    @property
    def marker_label(self) -> str:
        """The value of `Action.marker`: the file name, and the user who saved it if known."""
        user_name = self._document.properties.lastModifiedBy
        return f"{user_name} ({self.path.name})" if user_name else self.path.name

    @property
    def saved_at(self) -> datetime:
        """The modification time in the workbook's metadata."""
        modified: datetime = self._document.properties.modified
        return modified.replace(tzinfo=timezone.utc)

    def is_unchanged_on_disk(self) -> bool:
        return self.data == self._read_bytes()

    def get_cell(self, row: int, column: str) -> Any:
        return self._sheet.cell(row, self._column_numbers[column])

    def create_cell_error(self, row: int, column: str, problem: str) -> KitError:
        """Return a `KitError` whose message is the file path and cell address, then `problem`."""
        return KitError(f"In {self.path}, cell {self.get_cell(row, column).coordinate} {problem}")

    def get_formula(self, row: int, column: str) -> str:
        """Return the cell's formula, or "" if it holds a constant."""
        cell = self.get_cell(row, column)
        if cell.data_type != "f":
            return ""
        return str(getattr(cell.value, "text", cell.value))  # an array formula is an object

    def has_uncalculated_formula(self, row: int, column: str) -> bool:
        """Return whether the cell holds a formula whose result is not saved in the file."""
        cell = self._get_result_cell(row, column)
        lacks_result = cell.value is None and cell.data_type == "n"
        return bool(lacks_result and self.get_formula(row, column))

    def get_text(self, row: int, column: str) -> str:
        value = self._get_result_cell(row, column).value
        return "" if value is None else str(value).strip()

    def get_number(self, row: int, column: str) -> float | None:
        """Return the non-negative number in a cell, or `None` if the cell is empty.

        The decimal separator may be a point or a comma. Any other content raises `KitError`.
        """
        text = self.get_text(row, column)
        if not text:
            return None
        cell = self._get_result_cell(row, column)
        if "%" in text or "%" in cell.number_format:
            problem = "holds a percentage. Give points, and format the cell as a plain number."
            raise self.create_cell_error(row, column, problem)
        may_have_thousands_separator = re.fullmatch(r"\d+,\d{3}", text)
        if may_have_thousands_separator or not re.fullmatch(r"\d*[.,]?\d+", text):
            problem = f"holds '{text}', not a number of points."
            if cell.is_date:
                problem += " The spreadsheet program converted it to a date."
            raise self.create_cell_error(row, column, problem)
        return round(float(text.replace(",", ".")), 9)

    def set_value(self, row: int, column: str, value: CellValue) -> None:
        if isinstance(value, str):
            value = sanitize_cell_text(value) or None
        cell = self.get_cell(row, column)
        if cell.value != value:
            cell.value = value
            self._is_edited = True
            if isinstance(value, str):
                cell.data_type = "s"  # otherwise a leading "=" would make it a formula

    def add_row(self) -> int:
        """Append an empty, formatted row, and return its number."""
        self._last_row += 1
        for column in COLUMN_WIDTHS:
            self.get_cell(self._last_row, column).alignment = CELL_ALIGNMENT
        for column in INPUT_COLUMNS:
            cell = self.get_cell(self._last_row, column)
            cell.fill = INPUT_FILL
            cell.border = INPUT_BORDER
        return self._last_row

    def remove_row(self, row: int) -> None:
        """Clear and hide `row`. Deleting it would shift the cells that formulas refer to."""
        for column in COLUMN_WIDTHS:
            self.set_value(row, column, None)
        self._sheet.row_dimensions[row].hidden = True

    def erase_row(self, row: int) -> None:
        """Remove `row`, with the markers' own cells and notes, and keep no copy of the old file."""
        for cell in self._sheet[row]:
            cell.value = None
            cell.comment = None
        self.remove_row(row)
        self._is_edited = True
        self.keeps_history = False

    def fit_row_height(self, row: int) -> None:
        """Enlarge `row` to fit its text, which some spreadsheet programs do not do themselves."""
        line_count = max(
            self._count_wrapped_lines(row, column) for column in ("answer", "rubric", "changed")
        )
        required_height = min(LINE_HEIGHT * line_count + 4, MAX_ROW_HEIGHT)
        dimensions = self._sheet.row_dimensions[row]
        dimensions.height = max(dimensions.height or 0, required_height)

    def save(self) -> None:
        """Write the file if a cell has changed, after copying the old file to `marks-history/`."""
        if not self._is_edited:
            return
        last_column = openpyxl.utils.get_column_letter(self._sheet.max_column)
        self._sheet.auto_filter.ref = f"A{self._header_row}:{last_column}{self._last_row}"
        self._document.properties.description = f"{FORMAT_PREFIX}{FORMAT_VERSION}"
        self._document.properties.lastModifiedBy = None
        buffer = io.BytesIO()
        self._document.save(buffer)
        if self.data and self.keeps_history:
            backup_name = f"{self.path.stem}-{hash_content(self.data)[:8]}.xlsx"
            write_atomically(self.path.parent / "marks-history" / backup_name, self.data)
        with replace_atomically(self.path) as temporary_path:
            temporary_path.write_bytes(buffer.getvalue())
            if not self.is_unchanged_on_disk():
                raise KitError(f"{self.path} was saved just now. Run the same command again.")
        self.data = buffer.getvalue()

    def _read_bytes(self) -> bytes | None:
        return self.path.read_bytes() if self.path.exists() else None

    def _load_document(self, *, values_only: bool) -> Any:
        """Parse the file. With `values_only`, a formula cell holds its saved result."""
        buffer = io.BytesIO(self.data or b"")
        try:
            with zipfile.ZipFile(buffer) as archive:
                size = sum(member.file_size for member in archive.infolist())
            if size > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to {size} bytes; the limit is {MAX_UNPACKED_BYTES}")
            return openpyxl.load_workbook(buffer, data_only=values_only)
        except Exception as error:  # a corrupt file can raise almost any type of exception
            raise KitError(
                f"{self.path} cannot be read as a workbook ({error}). Save it again, or move it "
                "to another directory. The grades that were already imported from it are kept."
            ) from error

    def _find_header(self) -> tuple[Any, int, dict[str, int]]:
        """Return the grades sheet, its header row number, and column numbers keyed by header."""
        for sheet in sorted(self._document, key=lambda sheet: sheet.title != SHEET_TITLE):
            for cells in sheet.iter_rows(max_row=min(MAX_HEADER_ROW, sheet.max_row)):
                # Iterate in reverse, so that the leftmost of duplicate headers takes precedence.
                numbers = {str(cell.value).strip().lower(): cell.column for cell in reversed(cells)}
                if not {"student", "task"} <= numbers.keys():
                    continue
                for column in COLUMN_WIDTHS:
                    if column not in numbers:
                        raise KitError(f"{self.path} has no column '{column}'. Restore it.")
                return sheet, cells[0].row, numbers
        raise MissingTableError(
            f"{self.path} has no header row in its first {MAX_HEADER_ROW} rows. "
            f"Expected the columns {', '.join(COLUMN_WIDTHS)}."
        )

    @cached_property
    def _calculated_sheet(self) -> Any:
        return self._load_document(values_only=True)[self._sheet.title]

    def _get_result_cell(self, row: int, column: str) -> Any:
        """Return the cell, or for a formula, a cell with the result that is saved in the file."""
        cell = self.get_cell(row, column)
        return self._calculated_sheet[cell.coordinate] if cell.data_type == "f" else cell

    def _count_wrapped_lines(self, row: int, column: str) -> int:
        lines = self.get_text(row, column).split("\n")
        return sum(1 + len(line) // COLUMN_WIDTHS[column] for line in lines)


def _initialize_sheet(sheet: Any) -> None:
    """Write the header row, and set the column widths and the print layout."""
    sheet.title = SHEET_TITLE
    sheet.append(list(COLUMN_WIDTHS))
    for cell in sheet[1]:
        cell.font = Font(bold=True)
        sheet.column_dimensions[cell.column_letter].width = COLUMN_WIDTHS[cell.value]
    sheet.freeze_panes = "D2"
    sheet.page_setup.orientation = "landscape"
    sheet.page_setup.fitToHeight = 0
    sheet.sheet_properties.pageSetUpPr.fitToPage = True
