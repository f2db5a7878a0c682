"""Safe file names for the students and files of a class's output directory."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

from autograder.storage.digests import hash_content

MAX_NAME_BYTES = 150
RESERVED_NAMES = (
    "class.db",
    "class.db-journal",
    "grades.csv",
    "report.html",
    "marks.xlsx",
    "record.zip",
    "download.json",
    "upload",
    "marks-history",
)


def sanitize_file_name(text: str) -> str:
    """Return `text` if it is a safe file name, else a sanitised name with a digest of `text`."""
    safe_text = re.sub(r"[^\w.,@+' ()-]|^[. ]", "_", text)
    is_reserved = text.lower() in RESERVED_NAMES
    if safe_text == text and len(text.encode()) < MAX_NAME_BYTES and not is_reserved:
        return text
    suffix = PurePosixPath(safe_text).suffix[:8]
    stem = safe_text.removesuffix(suffix)[-50:].lstrip(".")
    return f"{stem}-{hash_content(text)[:6]}{suffix}"
