"""The Jinja environment of the pages that are written to a class directory."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from autograder.grading.results import format_score
from autograder.reports.rendering import (
    CODE_STYLE,
    highlight_overlap,
    render_code,
    render_inline_markdown,
    render_markdown,
)
from autograder.storage.file_names import sanitize_file_name

FILTERS: dict[str, Callable[..., str]] = {
    "format_score": format_score,
    "highlight_overlap": highlight_overlap,
    "render_code": render_code,
    "render_inline_markdown": render_inline_markdown,
    "render_markdown": render_markdown,
    "sanitize_file_name": sanitize_file_name,
}
TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= FILTERS
TEMPLATES.globals["code_style"] = CODE_STYLE
