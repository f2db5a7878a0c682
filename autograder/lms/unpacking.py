"""Reads the entries of one submission into memory, including nested archives, within limits."""

from __future__ import annotations

import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import IO

from autograder.lms.entries import (
    ARCHIVE_ERRORS,
    CODE_SUFFIXES,
    PREFIX_BYTES,
    ArchiveEntry,
    UnpackError,
    is_ignored_name,
    list_tar,
    list_zip,
)
from autograder.storage.digests import hash_content, hash_data
from autograder.submission import formats
from autograder.submission.formats import (
    VENV_CONTENT_PATTERN,
    VENV_MARKER_FILES,
    FileKind,
    FileStatus,
)
from autograder.submission.parsed_submission import UnparsedFile

MAX_ENTRIES = 200_000
"""The maximum number of archive entries in a submission.

A virtual environment with TensorFlow has about 25,000 entries.
"""
MAX_FILES = 500
"""The maximum number of parsed files (code, text, documents) in a submission.

The same limit applies separately to data files.
"""
MAX_FILE_BYTES = 100 * 2**20
"""The maximum size of one parsed file."""
MAX_TOTAL_BYTES = 200 * 2**20
"""The maximum total size of a submission's parsed files."""
MAX_ARCHIVE_BYTES = 4 * 2**30
"""The maximum total size of a submission's archives."""
MAX_DATA_BYTES = 32 * 2**20
"""The maximum total size of a submission's data files and plots. Excess files are skipped."""
MAX_DEPTH = 4
"""The maximum nesting depth of archives."""
REJECTION_PREFIX = "The hand-in was not read. "
"""The start of every stored rejection reason. Legacy fingerprints include it; no page shows it."""


@dataclass
class UnpackedSubmission:
    """The readable files of one submission, and the status of every other file."""

    files: dict[str, bytes] = field(default_factory=dict)
    recency: dict[str, int] = field(default_factory=dict)
    """The `ArchiveEntry.recency` of each of `files`, keyed by file name."""
    skipped_files: dict[str, FileStatus] = field(default_factory=dict)
    rejection_reason: str = ""
    """The error message for the first rejected file, or "" if no file was rejected."""
    withheld: dict[str, UnparsedFile] = field(default_factory=dict)
    """Files of uncertain ownership that are excluded from `files`, keyed by name."""
    data_files: set[str] = field(default_factory=set)
    """The keys of `files` that are data or plots, and so contain no answer."""
    rejected_names: list[str] = field(default_factory=list)
    rejected_digest: str = ""
    """A digest of all entries. It is set only if a file was rejected."""
    dates: list[float] = field(default_factory=list)
    """The newest modification time at each archive nesting depth, in seconds since the epoch."""
    entry_count: int = 0
    archive_bytes: int = 0

    def compute_fingerprint(self) -> str:
        """Return a 16-character digest that identifies the content of this attempt."""
        if self.rejection_reason:
            return self.rejected_digest[:16]
        return hash_data([self.files, self.recency, sorted(self.withheld)])[:16]

    def add_entries(
        self, entries: Sequence[ArchiveEntry], prefix: str = "", depth: int = 0
    ) -> None:
        """Read `entries`, which are at archive nesting `depth`, and prepend `prefix` to each path.

        A rejected entry does not prevent the others from being read.
        """
        self.entry_count += len(entries)
        if self.entry_count > MAX_ENTRIES:
            raise UnpackError(
                f"The submission has {self.entry_count:,} entries; the limit is {MAX_ENTRIES:,}."
            )
        venv_roots = _find_venv_roots(entries)
        for entry in entries:
            if len(self.rejected_names) >= MAX_FILES:
                return
            name = prefix + entry.path
            parts = entry.path.split("/")
            with self.catch_unpack_error(name):
                if ".." in parts or re.match(r"/|[A-Za-z]:/", entry.path):
                    raise UnpackError(f"The path {name} points outside its archive.")
                if ignored_prefix := _find_ignored_prefix(parts, venv_roots):
                    self.skipped_files[prefix + ignored_prefix] = FileStatus.IGNORED_GENERATED
                elif entry.is_link:
                    raise UnpackError(f"{name} is a link, not a file.")
                else:
                    self._update_date(entry, depth)
                    self._add_entry(entry, name, depth)

    @contextmanager
    def catch_unpack_error(self, name: str) -> Iterator[None]:
        """Record the file `name` as rejected if the block fails to read it."""
        try:
            yield
        except UnpackError as error:
            self._reject_file(name, str(error))
        except (OSError, *ARCHIVE_ERRORS) as error:
            self._reject_file(name, f"A file cannot be opened: {error}")

    def _reject_file(self, name: str, reason: str) -> None:
        self.rejection_reason = self.rejection_reason or REJECTION_PREFIX + reason
        self.rejected_names.append(name)

    def _update_date(self, entry: ArchiveEntry, depth: int) -> None:
        while len(self.dates) <= depth:
            self.dates.append(0)
        self.dates[depth] = max(self.dates[depth], entry.modified)

    def _add_entry(self, entry: ArchiveEntry, name: str, depth: int) -> None:
        with ExitStack() as stack:
            file = stack.enter_context(entry.open())
            kind = formats.detect_kind_from_header(file.read(formats.HEAD_BYTES))
            if kind is FileKind.ARCHIVE:
                self.archive_bytes += entry.size
                if self.archive_bytes > MAX_ARCHIVE_BYTES:
                    raise UnpackError(
                        f"With {name}, archives exceed {MAX_ARCHIVE_BYTES >> 30} GiB."
                    )
                # Documents and NumPy data are zip archives too, so the header is not enough.
                file = stack.enter_context(_open_seekable(entry))
                kind = formats.detect_file_kind(file)
            members = _open_archive(file, stack) if kind is FileKind.ARCHIVE else None
            if members is not None:
                if depth >= MAX_DEPTH:
                    raise UnpackError(f"{name} is nested more than {MAX_DEPTH} archives deep.")
                members = [replace(member, recency=entry.recency) for member in members]
                self.add_entries(members, prefix=f"{name}/", depth=depth + 1)
            elif kind in (FileKind.DATA, FileKind.PLOT):
                self._add_data_file(entry, name)
            else:
                self._add_parsed_file(entry, name)

    def _add_data_file(self, entry: ArchiveEntry, name: str) -> None:
        total_bytes = entry.size + sum(len(self.files[path]) for path in self.data_files)
        if total_bytes > MAX_DATA_BYTES or len(self.data_files) >= MAX_FILES:
            self.skipped_files[name] = FileStatus.IGNORED_DATA
        else:
            self.data_files.add(self._store_entry(entry, name))

    def _add_parsed_file(self, entry: ArchiveEntry, name: str) -> None:
        if entry.size > MAX_FILE_BYTES:
            raise UnpackError(f"{name} is larger than {MAX_FILE_BYTES >> 20} MiB.")
        sizes = [len(data) for path, data in self.files.items() if path not in self.data_files]
        if entry.size + sum(sizes) > MAX_TOTAL_BYTES:
            raise UnpackError(
                f"With {name}, code and documents exceed {MAX_TOTAL_BYTES >> 20} MiB."
            )
        if len(sizes) >= MAX_FILES:
            raise UnpackError(
                f"The submission has more than {MAX_FILES} files of code, text and documents."
            )
        self._store_entry(entry, name)

    def _store_entry(self, entry: ArchiveEntry, name: str) -> str:
        """Read `entry` into `files`, and return its key: `name`, prefixed if it is a duplicate."""
        while name in self.files:  # An archive may contain one path twice.
            name = f"again/{name}"
        with entry.open() as file:
            self.files[name] = file.read(entry.size)
            self.recency[name] = entry.recency
        return name


def unpack_entries(
    entries: Sequence[ArchiveEntry], ambiguous_files: Sequence[str] = ()
) -> UnpackedSubmission:
    """Read one submission's `entries`. An unreadable file is recorded, and raises no error.

    `ambiguous_files` has the paths of further files that may belong to this student.
    """
    unpacked = UnpackedSubmission()
    for name in ambiguous_files:
        unpacked.withheld[name] = UnparsedFile(
            reason=f"The download holds {name}, which may be yours.",
            is_human_readable=not name.lower().endswith(CODE_SUFFIXES),
        )
    with unpacked.catch_unpack_error("all files"):
        unpacked.add_entries(entries)
    if unpacked.rejection_reason:
        unpacked.skipped_files |= dict.fromkeys(unpacked.rejected_names, FileStatus.REJECTED)
        unpacked.rejected_digest = _hash_entries(entries)
        unpacked.dates = [max((entry.modified for entry in entries), default=0)]
    return unpacked


def describe_rejection(rejection_reason: str, fingerprint: str) -> dict[str, UnparsedFile]:
    """Return a dictionary with one `UnparsedFile` that represents an attempt's rejected files.

    The dictionary is empty if `rejection_reason` is empty. The key includes `fingerprint`, so that
    it differs between attempts.
    """
    if not rejection_reason:
        return {}
    reason = f"Not all files were read. {rejection_reason.removeprefix(REJECTION_PREFIX)}"
    return {f"refused files {fingerprint[:8]}": UnparsedFile(reason, is_human_readable=False)}


def read_entry_prefixes(entries: Sequence[ArchiveEntry]) -> Iterator[bytes]:
    """Yield the first MiB of each readable file among the first `MAX_FILES` of `entries`."""
    for entry in entries[:MAX_FILES]:
        if not entry.is_link:
            with suppress(OSError, *ARCHIVE_ERRORS), entry.open() as file:
                yield file.read(PREFIX_BYTES)


def _hash_entries(entries: Sequence[ArchiveEntry]) -> str:
    """Return a digest of a rejected submission, from its entries' sizes and leading bytes."""
    sizes = [(entry.path, entry.size) for entry in entries]
    digests = [hash_content(prefix) for prefix in read_entry_prefixes(entries)]
    return hash_data([sizes, digests])


def _find_venv_roots(entries: Sequence[ArchiveEntry]) -> set[str]:
    """Return the directories that are virtual environments, each with its trailing slash."""
    marker_pattern = re.compile(rf"(?P<root>(?:.*/)?)(?:{'|'.join(VENV_MARKER_FILES)})(/|$)")
    matches = (marker_pattern.match(entry.path) for entry in entries)
    return {match["root"] for match in matches if match}


def _find_ignored_prefix(parts: list[str], venv_roots: set[str]) -> str:
    """Return the shortest prefix of the path `parts` that is ignored, or "" if there is none.

    A prefix is ignored if its last component is generated or belongs to a virtual environment in
    `venv_roots`.
    """
    directory = ""
    for part in parts:
        is_venv_content = directory in venv_roots and VENV_CONTENT_PATTERN.fullmatch(part)
        if is_ignored_name(part) or is_venv_content:
            return directory + part
        directory += f"{part}/"
    return ""


@contextmanager
def _open_seekable(entry: ArchiveEntry) -> Iterator[IO[bytes]]:
    """Open `entry` for random access.

    An archive member is copied to a temporary file, since each backward seek would decompress it
    again.
    """
    with entry.open() as file, tempfile.TemporaryFile() as temporary_file:
        if not isinstance(file, zipfile.ZipExtFile | tarfile.ExFileObject):
            yield file
            return
        shutil.copyfileobj(file, temporary_file)
        temporary_file.seek(0)
        yield temporary_file


def _open_archive(file: IO[bytes], stack: ExitStack) -> list[ArchiveEntry] | None:
    """Return the entries of the archive `file`, which stays open until `stack` closes.

    Return `None` if `file` is corrupt or is a single compressed file. It is then stored as it is,
    and the submission parser reports it for manual review.
    """
    file.seek(0)
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    with suppress(OSError, *ARCHIVE_ERRORS):
        if is_zip:
            return list_zip(stack.enter_context(zipfile.ZipFile(file)))
        archive = stack.enter_context(tarfile.TarFile.open(fileobj=file))
        return list_tar(archive, max_entries=MAX_ENTRIES, max_bytes=MAX_ARCHIVE_BYTES)
    return None
