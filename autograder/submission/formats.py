"""Detects file kinds by content. Only tool-generated files are recognised by name."""

from __future__ import annotations

import re
import zipfile
from enum import Enum, auto
from typing import IO

HEAD_BYTES = 1024
IGNORED_NAME_PATTERN = re.compile(
    r"__MACOSX|__pycache__|site-packages|node_modules|Thumbs\.db|desktop\.ini|~\$.*|\._.*|\.~lock.*"
    r"|\.(git\w*|hg|svn|idea|vscode|DS_Store|ipynb_checkpoints|virtual_documents|\w*_?cache|v?env)"
)
"""Matches the files and directories that editors, tools and operating systems generate."""
VENV_MARKER_FILES = ("pyvenv.cfg", "conda-meta")
VENV_CONTENT_PATTERN = re.compile(
    r"pyvenv\.cfg|conda-meta|s?bin|scripts|lib(64|s|exec|rary)?|include|share|etc|ssl|man|dlls"
    r"|tools|compiler_compat|.*-conda.*",
    re.IGNORECASE,
)
"""Matches the standard entries of a virtual environment, which may also contain student files."""
KERAS_ARCHIVE_MEMBERS = {"model.weights.h5", "config.json", "metadata.json"}


class FileKind(Enum):
    TEXT = auto()
    DOCUMENT = auto()
    """A Word, OpenDocument or RTF file. Its text is parsed, but not its formulas and images."""
    IMAGE = auto()
    """An image, a PDF or any other file that a person can read and the grader cannot parse."""
    PLOT = auto()
    """A PNG file that Matplotlib wrote, or an animated GIF."""
    DATA = auto()
    RUN = auto()
    """A training run that a student saved for submission."""
    ARCHIVE = auto()
    UNKNOWN = auto()


IMAGE_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF|BM....\0\0|II\*\0|MM\0\*|....ftyp|\s*(<[?!][^>]*>\s*)*<svg",
    re.DOTALL,
)
SIGNATURES = {
    FileKind.DATA: (
        rb"\x93NUMPY|\x89HDF|\x80[\x02-\x05]|SQLite format"  # arrays, weights, pickles
        rb"|..\r\n\0\0\0\0|\x7fELF|MZ\x90\0|.{20,30}brain\.Event"  # programs, TensorBoard
        rb'|env_steps,seconds,|\{\s+"format": \d+,\s+"lab"'  # gailkit's training logs
        rb"|\d{4}-\d\d-\d\d [\d:.]+ ?\w{0,5}\s*\Z"  # nbgrader's timestamp.txt
    ),
    FileKind.PLOT: rb"\x89PNG.*Matplotlib version|GIF89a.*NETSCAPE2",
    FileKind.IMAGE: (
        IMAGE_SIGNATURE.pattern
        + rb"|%PDF|\xd0\xcf\x11\xe0|\s*<(?i:!doctype|html|svg|\?xml)"  # old Word files, web pages
    ),
    FileKind.DOCUMENT: rb"\{\\rtf",
    FileKind.ARCHIVE: rb"PK(\x03\x04|\x05\x06)|\x1f\x8b|BZh\d|\xfd7zXZ|.{257}ustar",
    FileKind.TEXT: rb"\xff\xfe|\xfe\xff|[^\0-\x08]*\Z",
}


def detect_kind_from_header(head: bytes) -> FileKind:
    """Return the kind that a file's leading bytes indicate. Every zip file gives `ARCHIVE`."""
    for kind, signature in SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    return FileKind.UNKNOWN


def detect_file_kind(file: IO[bytes]) -> FileKind:
    """Return the kind of `file`. Zip-based formats are distinguished by their member names."""
    head = file.read(HEAD_BYTES)
    if not head.startswith(b"PK\x03\x04"):
        return detect_kind_from_header(head)
    try:
        with zipfile.ZipFile(file) as archive:
            names = set(archive.namelist())
    except Exception:  # A corrupt file can raise almost any exception type.
        return FileKind.UNKNOWN
    if "word/document.xml" in names or b"vnd.oasis.opendocument.text" in head:
        return FileKind.DOCUMENT
    if names & {"[Content_Types].xml", "mimetype", "Index/Document.iwa"}:
        return FileKind.IMAGE  # slides, a spreadsheet, or Apple's Pages
    if "model.weights.h5" in names and names <= KERAS_ARCHIVE_MEMBERS:
        return FileKind.DATA
    if "gailkit_run.npy" in names:
        return FileKind.RUN
    if not names:  # The zip header declares a member, so the file is corrupt.
        return FileKind.UNKNOWN
    return FileKind.DATA if all(name.endswith(".npy") for name in names) else FileKind.ARCHIVE


class FileStatus(str, Enum):
    """The grader's handling of a submitted file. The values are stored and shown to students."""

    PARSED = "read"
    UNPARSED = "not read"
    FOR_MARKER = "kept for the marker"
    REJECTED = "refused"
    IGNORED_DATA = "ignored: data or output"
    IGNORED_OUTPUT = "ignored: output"
    IGNORED_RELEASED = "ignored: part of the kit"
    IGNORED_GENERATED = "ignored: made by a program"

    @property
    def is_ignored(self) -> bool:
        """Whether the file cannot hold an answer."""
        return self in (
            FileStatus.IGNORED_DATA,
            FileStatus.IGNORED_OUTPUT,
            FileStatus.IGNORED_RELEASED,
            FileStatus.IGNORED_GENERATED,
        )
