"""Converts a feedback page to other file formats, for an LMS that requires a fixed file name."""

from __future__ import annotations

import io
import json
import re
import textwrap
from collections.abc import Callable

from autograder.storage.archives import build_zip


def _convert_to_text(page: bytes) -> str:
    """Return the text of the HTML `page`, without its figures and collapsed sections."""
    from bs4 import BeautifulSoup

    body = BeautifulSoup(page, "html.parser").select("body")[0]
    for tag in body.select("figure, details"):
        tag.decompose()
    for tag in body.select("td"):
        tag.append("  ")
    for tag in body.select("h2"):
        tag.string = f"\n{' '.join(tag.get_text().split())}"
    return re.sub(r"\n{3,}", "\n\n", body.get_text()).strip() + "\n"


def _convert_to_markdown(page: bytes) -> bytes:
    return textwrap.indent(_convert_to_text(page), "    ").encode()


def _convert_to_script(page: bytes) -> bytes:
    return textwrap.indent(_convert_to_text(page), "# ").encode()


def _convert_to_notebook(page: bytes) -> bytes:
    """Return a notebook with one raw cell, so that the student's text is not rendered or run."""
    cell = {"cell_type": "raw", "metadata": {}, "source": _convert_to_text(page)}
    notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(notebook).encode()


def _convert_to_pdf(page: bytes) -> bytes:
    import typst

    return typst.compile(b"#sys.inputs.text", sys_inputs={"text": _convert_to_text(page)})


def _convert_to_docx(page: bytes) -> bytes:
    import docx

    document = docx.Document()
    for line in _convert_to_text(page).splitlines():
        document.add_paragraph("".join(filter(str.isprintable, line)))
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


FEEDBACK_CONVERTERS: dict[str, Callable[[bytes], bytes]] = {
    ".html": lambda page: page,
    ".zip": lambda page: build_zip({"feedback.html": page}),
    ".pdf": _convert_to_pdf,
    ".docx": _convert_to_docx,
    ".txt": lambda page: _convert_to_text(page).encode(),
    ".md": _convert_to_markdown,
    ".ipynb": _convert_to_notebook,
    ".py": _convert_to_script,
}
"""The converter from HTML for each output format, keyed by suffix, in order of preference.

Only `.html` and `.zip` keep images.
"""
