"""Runs `gailkit grade` for the notebooks' hidden test cells during `nbgrader autograde`."""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any


def _find_submission_directory() -> Path:
    """Return the directory that contains all of the student's files.

    This is the working directory, except that `autograded/STUDENT/ASSIGNMENT` maps to
    `submitted/STUDENT/ASSIGNMENT`: nbgrader copies a student's notebooks to `autograded/` one at a
    time, so some may be missing there.
    """
    directory = Path.cwd()
    if directory.parents[1].name != "autograded":
        return directory
    course_directory = directory.parents[2]
    return course_directory / "submitted" / directory.parent.name / directory.name


SUBMISSION_DIRECTORY = _find_submission_directory()
BUNDLE_PATH = Path(__file__).with_name("record.zip")


@functools.cache
def grade_submission() -> Any:
    """Grade `SUBMISSION_DIRECTORY`, and return its task results, keyed by task name."""
    with tempfile.TemporaryDirectory() as output_directory:
        command = [sys.executable, "-m", "gailkit", "grade", str(SUBMISSION_DIRECTORY)]
        command += ["--layout", "one", "--release", str(BUNDLE_PATH), "--out", output_directory]
        command += os.getenv("GAILKIT_OPTIONS", "").split()
        # With the submission as `cwd`, the student's `common/` would shadow the installed package.
        process = subprocess.run(command, cwd=output_directory, capture_output=True, check=False)
        if process.returncode != 0:
            # nbgrader scores an exception as 0 points, but reports a kernel exit as a failure.
            os._exit(1)
        (results_path,) = Path(output_directory).glob("*/results.json")
        return json.loads(results_path.read_bytes())["grading"]["marks"]


def get_points(task_name: str) -> float:
    """Print the feedback for `task_name`, and return the task's points, or 0 if they are pending.

    The result is a built-in `float`, because nbgrader gives full points if the last value of a cell
    does not print as a number.
    """
    result = grade_submission()[task_name]
    print(*result["messages"], result["quote"], sep="\n")
    if result["points"] is None:
        print("NEEDS A MANUAL GRADE: set this task's points in formgrader.")
    return float(result["points"] or 0)
