"""Reads a class directory of format 1, which has `download.json` in place of `class.db`.

Its manual grades are not read here: they are imported from `marks.xlsx` and formgrader as usual.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from autograder.storage.file_names import sanitize_file_name
from common.errors import KitError
from common.formats import require_supported_format

SETTINGS_FILE = "download.json"


class StudentRecord(NamedTuple):
    result: dict[str, Any]
    """The student's `results.json`, with `identity` upgraded to the current format."""
    files: dict[str, bytes]
    """The contents of the submitted files that the class directory stored, keyed by file name."""


def has_format_1_class(directory: Path) -> bool:
    return (directory / SETTINGS_FILE).exists()


@contextmanager
def report_damaged_file(path: Path) -> Iterator[None]:
    """Turn an error in parsing or validating the file `path` into a `KitError`."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        raise KitError(
            f"{path} is damaged. Restore it, or move it away and grade those files again."
        ) from error


def read_run_settings(directory: Path) -> dict[str, Any]:
    """Return the settings of the class's single grading run, keyed as in `download.json`."""
    path = directory / SETTINGS_FILE
    settings: dict[str, Any] = json.loads(path.read_bytes())
    require_supported_format(path, settings.pop("format"), 1)
    return settings


def read_student_record(path: Path) -> StudentRecord:
    """Read the `results.json` at `path`, and the submitted files beside it."""
    result = json.loads(path.read_bytes())
    files = {}
    for name in result["files"]:
        file_path = path.parent / "files" / sanitize_file_name(name)
        if file_path.is_file():
            files[name] = file_path.read_bytes()

    identity = result["identity"]
    feedback_name = identity.get("feedback_name", "")
    if match := re.search(r"_(\d+)_feedback\.html$", feedback_name):
        identity["upload"] = int(match[1])
        # Canvas names feedback after the uploaded file, which is known only for a single upload.
        uploads = {name.partition("/")[0] for name in result["files"]}
        prefix = feedback_name.removesuffix("feedback.html")
        identity["feedback_name"] = prefix + uploads.pop() if len(uploads) == 1 else ""
    return StudentRecord(result, files)


def archive_settings_file(directory: Path) -> None:
    """Move `download.json` to `marks-history/`, which completes the migration."""
    archive = directory / "marks-history"
    archive.mkdir(exist_ok=True)
    (directory / SETTINGS_FILE).replace(archive / SETTINGS_FILE)
