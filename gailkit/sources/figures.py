"""Collects the images that prompts and model answers link to."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from common.errors import KitError
from gailkit.sources.tree import read_file

IMAGE_LINK_PATTERN = re.compile(
    r"(`+).*?\1|(?P<start>!\[[^\]]*\]\()(?P<link>[^)\"]+?)(?=\s*[)\"])", re.DOTALL
)
"""Matches a Markdown image link, or a code span, for which the group `link` is `None`."""
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".svg")
MAX_IMAGE_BYTES = 20 * 2**20


class Figures(dict[str, bytes]):
    """The contents of image files, keyed by released path."""

    def add_image(self, path: Path) -> str:
        """Add the image at `path`, and return its path in the release."""
        suffix = path.suffix.lower()
        if suffix not in IMAGE_SUFFIXES:
            raise KitError(f"{path} must be an image with a suffix in {', '.join(IMAGE_SUFFIXES)}.")
        data = read_file(path)
        if len(data) > MAX_IMAGE_BYTES:
            raise KitError(f"{path} has {len(data):,} bytes; the limit is {MAX_IMAGE_BYTES:,}.")
        released_path = f"figures/{hashlib.sha256(data).hexdigest()[:12]}{suffix}"
        self[released_path] = data
        return released_path

    def collect_images(self, markdown: str, resolve_link: Callable[[str], Path]) -> str:
        """Add the images that `markdown` links to, and return `markdown` with their released paths.

        `resolve_link` maps a link target to the path of the image file.
        """

        def rewrite_link(match: re.Match[str]) -> str:
            link = match["link"]
            if link is None:
                return match[0]
            if "://" in link:
                raise KitError(f"Save {link} in the course directory, and link to that file.")
            path = resolve_link(_decode_link(link))
            return match["start"] + self.add_image(path)

        return IMAGE_LINK_PATTERN.sub(rewrite_link, markdown)


def list_image_paths(markdown: str) -> list[Path]:
    """Return the path of each image that `markdown` links to."""
    links = (match["link"] for match in IMAGE_LINK_PATTERN.finditer(markdown))
    return [Path(_decode_link(link)) for link in links if link and "://" not in link]


def _decode_link(link: str) -> str:
    return unquote(link.strip("<> "))
