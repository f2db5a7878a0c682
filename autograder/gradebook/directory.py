"""Locks and recognises a class directory, the output of `gailkit grade --out`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from autograder.migrations.class_directory import has_format_1_class
from common.errors import KitError


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`, or raise `KitError` if another command holds it.

    The lock is also released if the process is killed.
    """
    from filelock import FileLock, Timeout

    try:
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / ".lock", blocking=False):
            yield
    except Timeout as error:
        raise KitError(f"Another gailkit command has locked {directory}.") from error
    except OSError as error:
        raise KitError(
            f"Cannot write {error.filename2 or error.filename or directory}: {error.strerror}. "
            "If it is open in another program, close it. Then run the same command again."
        ) from error


def is_graded(directory: Path) -> bool:
    """Return whether `directory` contains a graded class, in any format version."""
    return (directory / "class.db").exists() or has_format_1_class(directory)
