"""Reads a script, a notebook or a text file as a list of cells."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from common.errors import KitError

from .images import extract_inline_images, to_data_uri
from .statements import Cell, split_statements

MAX_TEXT_LENGTH = 500_000
"""The maximum number of characters of code and prose in one file, without outputs and images."""
NOTEBOOK_START_PATTERN = re.compile(r'\s*\{\s*"(cells|metadata|nbformat\w*|worksheets)"')
IMAGE_MEDIA_TYPES = ("image/png", "image/jpeg")


def is_notebook(text: str) -> bool:
    return bool(NOTEBOOK_START_PATTERN.match(text))


def read_cells(name: str, text: str, images: dict[str, bytes]) -> list[Cell]:
    """Return the cells of the file `name`, and move its embedded images into `images`."""
    if is_notebook(text):
        try:
            cells = list(_iter_notebook_cells(name, text, images))
        except Exception as error:  # nbformat can raise almost any exception type.
            raise KitError(f"{name} is cut off or is not a notebook; save it again.") from error
    elif _is_script(name, text):
        cells = [Cell(name, text, is_code=True)]
    else:
        cells = [Cell(name, extract_inline_images(text, images), is_code=False)]
    text_length = sum(len(cell.text) for cell in cells)
    if text_length > MAX_TEXT_LENGTH:
        raise KitError(
            f"{name} has {text_length:,} characters of text; the limit is {MAX_TEXT_LENGTH:,}."
        )
    return cells


def _is_script(name: str, text: str) -> bool:
    """Return whether the file `name` is a Python script, judging by its suffix and `text`.

    Prose that quotes code is not a script.
    """
    if "<!-- gailkit release" in text:
        return False
    if ".py" in PurePosixPath(name.lower()).suffixes or "\n# gailkit release" in text:
        return True
    if len(text) > MAX_TEXT_LENGTH or not re.search(r"^(def|import|from) ", text, re.MULTILINE):
        return False
    statements = split_statements(Cell(name, text, is_code=True))
    return not any(statement.error for statement in statements)


def _iter_notebook_cells(name: str, text: str, images: dict[str, bytes]) -> Iterator[Cell]:
    for number, cell in enumerate(_parse_notebook(text).cells, 1):
        is_code = cell.cell_type == "code"
        source = _read_cell_source(cell)
        yield Cell(
            label=f"{name}, cell {number}",
            text=textwrap.dedent(source) if is_code else extract_inline_images(source, images),
            is_code=is_code,
            grade_id=str(cell.metadata.get("nbgrader", {}).get("grade_id", cell.get("id", ""))),
            output=extract_inline_images(_format_output_images(cell), images),
        )


def _read_cell_source(cell: Any) -> str:
    """Return the source of a notebook cell, with Unix newlines and attachments as data URIs."""
    source = re.sub(r"\r\n?", "\n", cell.source.encode(errors="replace").decode())
    for attachment_name, data_by_media_type in cell.get("attachments", {}).items():
        data_uri = to_data_uri(*min(data_by_media_type.items()))
        for spelling in {attachment_name, attachment_name.replace(" ", "%20")}:
            source = source.replace(f"attachment:{spelling}", data_uri)
    return source


def _format_output_images(cell: Any) -> str:
    """Return one line of Markdown, with a data URI, for each image in a cell's outputs."""
    links = []
    for output in cell.get("outputs", []):
        data = output.get("data", {})
        for media_type in IMAGE_MEDIA_TYPES:
            if media_type in data:
                links.append(f"![]({to_data_uri(media_type, data[media_type])})")
    return "\n".join(links)


def _parse_notebook(text: str) -> Any:
    """Return the notebook in nbformat 4. It is not validated, so invalid metadata is harmless."""
    from common.notebook_format import nbformat

    document = {"metadata": {}, "nbformat": 4} | json.loads(text)
    for cell in document.get("cells", []):
        cell["metadata"] = cell.get("metadata") or {}
    reader: Any = nbformat.versions[4 if "cells" in document else document["nbformat"]]
    notebook = reader.to_notebook_json(document, minor=document.get("nbformat_minor", 0))
    return notebook if "cells" in notebook else nbformat.convert(notebook, 4)
