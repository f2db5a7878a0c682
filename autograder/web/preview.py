"""Renders a preview of a submitted file as safe HTML."""

from __future__ import annotations

import base64
import io
import itertools
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from autograder.reports.answers import encode_data_url
from autograder.reports.rendering import render_code, render_markdown
from autograder.submission.cells import read_cells
from autograder.submission.documents import extract_document_text
from autograder.submission.formats import FileKind, detect_file_kind
from autograder.submission.prose import normalize_line
from autograder.submission.release_outline import ReleaseOutline
from autograder.submission.statements import Cell
from common.errors import KitError
from common.text_files import decode_text

PDF_TIMEOUT_SECONDS = 60
CONTEXT_LINE_COUNT = 6
NO_PREVIEW_MESSAGE = Markup("This file has no preview. Download it.")
NOTE_HTML = Markup('<p class="muted">{}</p>')


def render_file(name: str, data: bytes, release: ReleaseOutline) -> Markup:
    """Return an HTML preview of the file `name` with the content `data`.

    Submitted HTML and PDF are converted, and never sent to the browser unchanged. Text and code
    that are in `release` are omitted.
    """
    if image_url := encode_data_url(data):
        return Markup('<img src="{}" alt="">').format(image_url)
    if data.startswith(b"%PDF"):
        return _render_pdf(data)
    kind = detect_file_kind(io.BytesIO(data))
    images: dict[str, bytes] = {}
    try:
        if kind is FileKind.DOCUMENT:
            note = NOTE_HTML.format("This preview shows only the text. Download it for the rest.")
            return note + render_markdown(extract_document_text(name, data))
        if data.lstrip().startswith(b"<"):  # Moodle and Canvas store online text as HTML
            from bs4 import BeautifulSoup

            return render_markdown(BeautifulSoup(data, "html.parser").get_text("\n", strip=True))
        if kind is not FileKind.TEXT:
            return NO_PREVIEW_MESSAGE
        cells = read_cells(name, decode_text(data), images)
    except KitError:
        return NO_PREVIEW_MESSAGE
    html = _render_cells(cells, images, release)
    return html or Markup("This file contains only released content.")


def _render_cells(
    cells: Sequence[Cell], images: Mapping[str, bytes], release: ReleaseOutline
) -> Markup:
    """Render the cells that have output, or content that is not in `release`."""

    def resolve_image(link: str) -> str | None:
        return encode_data_url(images.get(link, b""))

    fragments = []
    for cell_number, cell in enumerate(cells, 1):
        if cell.is_code:
            html = _render_student_code(cell, release)
        else:
            html = render_markdown(_extract_student_text(cell, release), resolve_image)
        html += render_markdown(cell.output, resolve_image)
        if html and len(cells) > 1:
            fragments.append(NOTE_HTML.format(f"Cell {cell_number}"))
        fragments.append(html)
    return Markup().join(fragments)


def _extract_student_text(cell: Cell, release: ReleaseOutline) -> str:
    """Return the headings of `cell` and its lines that are not in `release`.

    Return "" if all lines are in `release`.
    """
    kept_lines = []
    has_student_text = False
    for line in cell.text.split("\n"):
        normalized_line = normalize_line(line)
        is_released = normalized_line in release.prose_lines
        if normalized_line and not is_released:
            has_student_text = True
        if line != ">" and (not is_released or line.startswith("## ")):
            kept_lines.append(line)
    return "\n".join(kept_lines) if has_student_text else ""


def _render_student_code(cell: Cell, release: ReleaseOutline) -> Markup:
    """Render the lines that are not in `release`, with `CONTEXT_LINE_COUNT` lines on each side."""
    lines = cell.text.split("\n")
    visible_indices = set[int]()
    for index, line in enumerate(lines):
        if line.strip() not in release.code_lines:
            visible_indices.update(
                range(index - CONTEXT_LINE_COUNT, index + CONTEXT_LINE_COUNT + 1)
            )
    fragments = []
    for is_visible, group in itertools.groupby(range(len(lines)), visible_indices.__contains__):
        if not is_visible:
            continue
        indices = list(group)
        if indices[0] > 0:
            fragments.append(NOTE_HTML.format(f"From line {indices[0] + 1}"))
        fragments.append(render_code("\n".join(lines[index] for index in indices)))
    return Markup().join(fragments)


def _render_pdf(data: bytes) -> Markup:
    """Rasterize the pages in a subprocess, so that a malformed PDF cannot crash the server."""
    command = [sys.executable, "-m", "autograder.web.pdf"]
    try:
        process = subprocess.run(
            command, input=data, capture_output=True, timeout=PDF_TIMEOUT_SECONDS, check=True
        )
    except subprocess.SubprocessError:
        return NO_PREVIEW_MESSAGE
    page_count, encoded_pages = json.loads(process.stdout)
    page_html = Markup('<img class="page" src="{}" alt="A PDF page">')
    image_urls = [encode_data_url(base64.b64decode(page)) for page in encoded_pages]
    html = Markup().join(page_html.format(url) for url in image_urls)
    if page_count > len(image_urls):
        html += f"This preview shows {len(image_urls)} of {page_count} pages. Download the file."
    return html
