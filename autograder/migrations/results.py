"""Upgrades values inside a stored result."""

from __future__ import annotations

from autograder.submission.formats import FileStatus

REPLACED_STATUSES = {
    "ignored: a Python environment": FileStatus.IGNORED_GENERATED,
    "ignored: data, settings or output": FileStatus.IGNORED_DATA,
}


def upgrade_file_status(status: str) -> str:
    """Return the current value for a file status that a format 1 class directory stored."""
    return REPLACED_STATUSES.get(status, status)
