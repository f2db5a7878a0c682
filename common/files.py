"""Atomic writes: after a kill or on a full disk, a file has its old or its new contents."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from common.errors import KitError

TEMPORARY_PREFIX = ".partial-"


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` if the block succeeds.

    The temporary file has the same name as `path`, since Keras and NumPy check the suffix. It is in
    a separate directory, so that no glob matches the partial file of a killed process.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=path.parent) as directory:
            temporary_path = Path(directory, path.name)
            yield temporary_path
            temporary_path.replace(path)
    except OSError as error:
        raise KitError(
            f"Cannot write {path}: {error.strerror or error}. Free some disk space, or close the "
            "program that has it open. Then run the same command again."
        ) from error


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to `path`. A file that already holds `data` keeps its modification time."""
    if not (path.is_file() and path.read_bytes() == data):
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(data)


def save_atomically(path: Path, save: Callable[[Path], object]) -> None:
    """Write `path` atomically by calling `save`, such as `figure.savefig`, on a temporary path."""
    with replace_atomically(path) as temporary_path:
        save(temporary_path)
