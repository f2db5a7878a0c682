"""Extracts the images that a written answer embeds, and resolves the ones that it links to."""

from __future__ import annotations

import base64
import hashlib
import mimetypes
import posixpath
import re
from collections.abc import Collection
from urllib.parse import unquote

DATA_URI_PATTERN = re.compile(r"data:([\w.+-]+/[\w.+-]+);base64,([\w+/=\n]+)", re.ASCII)
LINK_REFERENCE_PATTERN = re.compile(r"^\[([^\]\n]+)\]: *<?([^\s>]+\.\w+)>? *$", re.MULTILINE)
IMAGE_LINK_PATTERN = re.compile(
    r"""(?:\]\( *<?|\bsrc *= *["']?|\[\[|\\includegraphics(?:\[[^\]\n]{0,99}\])?\{)"""
    r"""([^\n"<>|\[\]{}]{1,300}?\.(?:png|jpe?g|gif|svg|webp|bmp|heic|tiff?|pdf))\b""",
    re.IGNORECASE,
)


def to_data_uri(media_type: str, encoded: str) -> str:
    return f"data:{media_type};base64,{encoded}"


def extract_inline_images(text: str, images: dict[str, bytes]) -> str:
    """Move each data URI's content into `images`, and return `text` with links to those files.

    Each file is named by the hash of its content. Stored digests depend on these names.
    """

    def store_image(match: re.Match[str]) -> str:
        media_type, encoded = match.groups()
        data = _decode_base64(encoded)
        suffix = mimetypes.guess_extension(media_type) if media_type.startswith("image/") else None
        name = f"picture-{hashlib.sha256(data).hexdigest()[:8]}{suffix or '.bin'}"
        images[name] = data
        return name

    return _inline_link_references(DATA_URI_PATTERN.sub(store_image, text))


def _decode_base64(encoded: str) -> bytes:
    """Decode `encoded`, which may be truncated or lack its padding."""
    digits = re.sub(r"[^A-Za-z0-9+/]", "", encoded)
    if len(digits) % 4 == 1:
        digits += "A"
    return base64.b64decode(digits + "==")


def _inline_link_references(text: str) -> str:
    """Rewrite each reference link `[text][id]` as `[text](target)`.

    Google Docs puts its reference definitions at the end of the file, where they would be parsed as
    part of the last task's answer.
    """
    targets = dict(LINK_REFERENCE_PATTERN.findall(text))

    def replace_reference(match: re.Match[str]) -> str:
        return f"]({targets[match[1]]})" if match[1] in targets else match[0]

    return re.sub(r"\]\[([^\]\n]{1,99})\]", replace_reference, text)


def find_image_links(text: str) -> list[str]:
    """Return the distinct paths of the images and PDFs that `text` links to, without URLs."""
    links = (
        unquote(link).replace("\\", "/").removeprefix("file://")
        for link in IMAGE_LINK_PATTERN.findall(text)
    )
    return list(dict.fromkeys(link for link in links if "://" not in link))


def resolve_link(link: str, origin: str, names: Collection[str]) -> str | None:
    """Return the file in `names` that `link` in the file `origin` refers to, or `None`.

    An upload may drop directories, so the first file with the same base name is the fallback.
    """
    exact_path = posixpath.normpath(posixpath.join(posixpath.dirname(origin), link))
    if exact_path in names:
        return exact_path
    base_name = posixpath.basename(link).casefold()
    return next((name for name in names if posixpath.basename(name).casefold() == base_name), None)
