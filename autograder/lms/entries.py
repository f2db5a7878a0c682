"""Lists the files of a directory, a zip archive or a tar archive, without extracting them."""

from __future__ import annotations

import lzma
import os
import stat
import tarfile
import time
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NoReturn

from autograder.submission.formats import (
    IGNORED_NAME_PATTERN,
    VENV_CONTENT_PATTERN,
    VENV_MARKER_FILES,
)
from common.text_files import decode_text

CODE_SUFFIXES = (".py", ".ipynb", ".zip", ".tar", ".tgz", ".gz")
"""The suffixes of source files and archives. Used to infer a file's owner, never its format."""
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    ValueError,
    RuntimeError,
    OverflowError,
)
"""The exceptions for a corrupt or encrypted archive, or for an unsupported compression method."""
PREFIX_BYTES = 2**20
"""The number of bytes to read if only the start of a file is needed."""
ZIP_UTF8_FLAG = 0x800


class UnpackError(Exception):
    """A file of a submission exceeds a limit, or is unsafe to unpack."""


@dataclass(frozen=True)
class ArchiveEntry:
    """One file of a directory or an archive."""

    path: str
    """The relative path, with forward slashes."""
    size: int
    """The uncompressed size in bytes."""
    open: Callable[[], IO[bytes]]
    is_link: bool = False
    """True for a link or another special file, which must not be opened."""
    recency: int = 0
    """The rank of this file's attempt among the student's attempts. Higher is more recent."""
    modified: float = 0
    """The modification time, in seconds since the epoch."""
    source_path: str = ""
    """The path in the download, before the layout removed the student's name from `path`."""

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix.lower()


def is_ignored_name(name: str) -> bool:
    """Return whether `name` is that of a generated file or directory, such as a cache."""
    return bool(IGNORED_NAME_PATTERN.fullmatch(name))


def normalize_path(path: str) -> str:
    """Return `path` as valid Unicode in NFC form, with forward slashes and no leading `./`."""
    valid_path = path.encode(errors="replace").decode()
    posix_path = valid_path.replace("\\", "/").removeprefix("./")
    return unicodedata.normalize("NFC", posix_path)


def create_opener(path: Path) -> Callable[[], IO[bytes]]:
    return lambda: path.open("rb")


def list_directory(root: Path, excluded_directory: Path | None = None) -> Iterator[ArchiveEntry]:
    """Yield an entry for each file under `root`, except those under `excluded_directory`.

    Links are listed but never followed. A generated directory, or one that is part of a virtual
    environment, is not traversed: it becomes one entry whose path ends with a slash.
    """

    def raise_error(error: OSError) -> NoReturn:
        raise error

    for directory_name, subdirectory_names, file_names in os.walk(root, onerror=raise_error):
        directory = Path(directory_name)
        is_venv = any((directory / marker).exists() for marker in VENV_MARKER_FILES)
        pruned_names = [
            name
            for name in subdirectory_names
            if is_ignored_name(name)
            or (directory / name).is_symlink()
            or (is_venv and VENV_CONTENT_PATTERN.fullmatch(name))
        ]
        subdirectory_names[:] = sorted(
            name
            for name in subdirectory_names
            if name not in pruned_names and (directory / name).resolve() != excluded_directory
        )
        for name in sorted(file_names + pruned_names):
            yield _create_entry(directory / name, root)


def _create_entry(path: Path, root: Path) -> ArchiveEntry:
    status = path.lstat()
    is_directory = stat.S_ISDIR(status.st_mode)
    relative_path = path.relative_to(root).as_posix()
    if is_directory:
        relative_path += "/"
    return ArchiveEntry(
        path=normalize_path(relative_path),
        size=status.st_size,
        open=create_opener(path),
        is_link=not (is_directory or stat.S_ISREG(status.st_mode)),
        modified=status.st_mtime,
    )


def list_zip(archive: zipfile.ZipFile) -> list[ArchiveEntry]:
    return [
        ArchiveEntry(
            path=normalize_path(_decode_member_name(member)),
            size=member.file_size,
            open=partial(archive.open, member),
            is_link=stat.S_ISLNK(member.external_attr >> 16),
            modified=time.mktime((*member.date_time, 0, 0, -1)),
        )
        for member in archive.infolist()
        if not member.filename.endswith(("/", "\\"))
    ]


def _decode_member_name(member: zipfile.ZipInfo) -> str:
    """Return the name of `member`. Canvas and macOS write UTF-8 without `ZIP_UTF8_FLAG`."""
    if member.flag_bits & ZIP_UTF8_FLAG:
        return member.filename
    try:
        return member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def list_tar(archive: tarfile.TarFile, *, max_entries: int, max_bytes: int) -> list[ArchiveEntry]:
    """Return the entries of `archive`, or raise `UnpackError` if it exceeds a limit.

    Finding a member decompresses the previous one, so the limits are checked during the listing.
    """
    entries: list[ArchiveEntry] = []
    for member in archive:
        if member.offset_data + member.size > max_bytes:
            raise UnpackError(f"A tar archive exceeds {max_bytes >> 30} GiB when unpacked.")
        if len(entries) > max_entries:
            raise UnpackError(f"A tar archive has more than {max_entries:,} files.")
        if member.isdir():
            continue
        open_member: Any = partial(archive.extractfile, member)
        entry = ArchiveEntry(
            path=normalize_path(member.name),
            size=member.size,
            open=open_member,
            is_link=not member.isfile(),
            modified=member.mtime,
        )
        entries.append(entry)
    return entries


def read_text_prefix(entry: ArchiveEntry) -> str:
    """Return the first `PREFIX_BYTES` of `entry` as text, or "" if it cannot be read."""
    if not entry.is_link:
        with suppress(OSError, *ARCHIVE_ERRORS), entry.open() as file:
            return decode_text(file.read(PREFIX_BYTES))
    return ""
