"""Renders a student's answer and its images as HTML, for the marking page and the feedback."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from urllib.parse import unquote

from markupsafe import Markup

from autograder.gradebook.grades import TaskGrade
from autograder.gradebook.inputs import find_linked_file
from autograder.reports.rendering import render_code, render_markdown

IMAGE_HEADER_BYTES = 1024
IMAGE_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
    "image/bmp": rb"BM....\0\0",
    "image/svg+xml": rb"\s*(<[?!][^>]*>\s*)*<svg",
}
"""The signature pattern of each image format that browsers display, keyed by MIME type.

SVG is safe to include, because an SVG inside an `<img>` cannot run scripts.
"""
IMG_TAG_PATTERN = re.compile(
    r"""<img\b[^<>]{0,300}?\bsrc *= *["']([^"'<>\n]{1,300})["'][^<>]{0,300}>"""
)


def detect_image_type(data: bytes) -> str | None:
    """Return the image's MIME type, from the first `IMAGE_HEADER_BYTES` of `data`, or `None`."""
    for mime_type, signature in IMAGE_SIGNATURES.items():
        if re.match(signature, data[:IMAGE_HEADER_BYTES], re.DOTALL):
            return mime_type
    return None


def encode_data_url(data: bytes) -> str | None:
    """Return a `data:` URL for `data`, or `None` if it is not an image."""
    mime_type = detect_image_type(data)
    return f"data:{mime_type};base64,{base64.b64encode(data).decode()}" if mime_type else None


def render_answer(task_grade: TaskGrade, get_image_url: Callable[[str], str | None]) -> Markup:
    """Render the answer of `task_grade` as HTML.

    `get_image_url` maps a file's digest to a URL, or to `None` to omit the image.
    """
    result = task_grade.auto_result
    if task_grade.task.is_exercise:
        return render_code(result.answer) if result.answer else Markup()

    def resolve_image(link: str) -> str | None:
        path = unquote(link).replace("\\", "/")
        digest = find_linked_file(path, task_grade.result_row, result)
        return get_image_url(digest) if digest else None

    markdown = IMG_TAG_PATTERN.sub(r"![](<\1>)", result.answer)
    html = render_markdown(markdown, resolve_image)
    figure_html = Markup('<figure><img src="{}" alt=""><figcaption>{}</figcaption></figure>')
    for name, caption in result.figures.items():
        if url := resolve_image(name):
            html += figure_html.format(url, "" if caption == result.answer else caption)
    return html
