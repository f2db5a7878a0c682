"""Creates a released course on disk, and a synthetic class in nbgrader's directory layout."""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
from pathlib import Path

from autograder.grading.bundle import ReleaseBundle
from autograder.labs.gail.catalogue import RIGHT, WRONG
from tests.support.students import REWARD, SOLUTION_BODIES, fill_notebook, write_files


def generate_class(directory: Path, bundle: ReleaseBundle, student_count: int) -> Path:
    """Write `student_count` notebook submissions to `directory/submitted`, and return that path.

    All notebooks differ, and every third one has a wrong answer.
    """
    rng = random.Random(0)
    submitted_directory = directory / "submitted"
    for index in range(student_count):
        variants = WRONG if index % 3 == 0 else RIGHT
        exercise, body, *_ = rng.choice(list(variants.values()))
        bodies = {exercise: body}
        reward_body = bodies.get(REWARD, SOLUTION_BODIES[REWARD])
        bodies[REWARD] = f"student = {index}\n{reward_body}"
        notebook = fill_notebook(bundle.files["gail.ipynb"], **bodies)
        files = {
            "gail.ipynb": json.dumps(notebook).encode(),
            "timestamp.txt": b"2027-03-01 12:00:00.000000 UTC",
        }
        write_files(submitted_directory / f"s{index:04}" / "gail", files)
    return submitted_directory


def release_course(directory: Path) -> ReleaseBundle:
    """Run `gailkit release` in `directory`, and return the release bundle that it writes there."""
    command = [sys.executable, "-m", "gailkit", "release", "--out", "."]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return ReleaseBundle.from_zip(directory / "record.zip")


def run_nbgrader(course_directory: Path, *arguments: str) -> None:
    """Run nbgrader in `course_directory`, and raise `RuntimeError` with its stderr if it fails."""
    command = [sys.executable, "-m", "nbgrader", *arguments]
    # nbgrader looks for `alembic` on PATH.
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"GAILKIT_OPTIONS": "", "PATH": search_path}
    result = subprocess.run(
        command, cwd=course_directory, env=environment, capture_output=True, text=True
    )
    if result.returncode:
        raise RuntimeError(result.stderr[-2000:])
