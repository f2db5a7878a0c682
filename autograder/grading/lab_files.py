"""Selects files of `autograder/labs/` for a release bundle, by names such as `LAB/probe.py`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePosixPath


def is_probe(name: str) -> bool:
    """Return whether the file `name` runs in the sandbox, where student code can read it."""
    return PurePosixPath(name).name.startswith("probe")


def select_recorded_files(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return `files` without the `catalogue.py` files of sample answers, which grading ignores."""
    return {
        name: data for name, data in files.items() if PurePosixPath(name).name != "catalogue.py"
    }
