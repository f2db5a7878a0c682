"""Reads the format 1 version strings that identify the answer that a manual grade applies to."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import NamedTuple


class AnswerVersion(NamedTuple):
    input_digest: str
    max_score: float


def parse_answer_version(text: str) -> AnswerVersion | None:
    """Parse a `version` cell of a format 1 workbook. Return `None` for any other text."""
    match = re.fullmatch(r"(\w*) of ([\d.]+)", text)
    return AnswerVersion(match[1], float(match[2])) if match else None


def is_formgrader_version(directory: Path, task_name: str, version: AnswerVersion) -> bool:
    """Return whether `directory/versions.json` records `version` for the task `task_name`."""
    path = directory / "versions.json"
    versions = json.loads(path.read_bytes()) if path.exists() else {}
    return bool(versions.get(task_name) == f"{version.input_digest} of {version.max_score:g}")
