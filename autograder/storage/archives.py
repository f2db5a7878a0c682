"""Reproducible zip archives."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping

UNIX_SYSTEM_ID = 3


def build_zip(files: Mapping[str, bytes]) -> bytes:
    """Build a zip whose bytes depend only on `files`. A file that starts with #! is executable."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(files.items()):
            entry = zipfile.ZipInfo(name, date_time=(2000, 1, 1, 0, 0, 0))
            entry.create_system = UNIX_SYSTEM_ID  # unzip ignores the mode for other systems
            entry.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def read_archive_directory(prefix: str, archive: zipfile.ZipFile) -> dict[str, bytes]:
    """Read the members whose names start with `prefix`, keyed by the rest of the name."""
    names = [name for name in archive.namelist() if name.startswith(prefix)]
    return {name.removeprefix(prefix): archive.read(name) for name in names}
