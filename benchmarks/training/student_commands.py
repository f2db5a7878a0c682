"""Times a student's self-checks and experiment, beside those of another checkout."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import tyro

from common.labs import KIT_ROOT
from tests.support.students import fill_code

COMMANDS = {
    "self-checks": (["-m", "pytest"], " passed"),
    "experiment": (["-m", "labs.gail.experiment", "--student", "ada"], "GAIL from 10: test return"),
}
"""The arguments of each command, and text that it prints once it has done its work."""


def create_workspace(checkout: Path, directory: Path) -> Path:
    """Release a new course from `checkout`, and return a student's directory with correct code."""
    directory.mkdir()
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    for arguments in (["new", "."], ["release", "--out", "release"]):
        command = [sys.executable, "-m", "gailkit", *arguments]
        subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)
    with zipfile.ZipFile(directory / "release/student.zip") as archive:
        archive.extractall(directory / "student")
    script_path = next((directory / "student").rglob("run_gail.py"))
    script_path.write_text(fill_code(script_path.read_text("utf-8")), "utf-8")
    return script_path.parent


def time_command(name: str, workspace: Path) -> float:
    """Return the wall time of a command. The self-checks fail for the open written tasks."""
    arguments, expected_text = COMMANDS[name]
    command = [sys.executable, *arguments]
    start_time = time.monotonic()
    result = subprocess.run(command, cwd=workspace, capture_output=True, text=True, check=False)
    if expected_text not in result.stdout:
        raise RuntimeError(f"{name} did not print {expected_text!r}: {result.stderr}")
    return time.monotonic() - start_time


def main(beside: Path, /, rounds: int = 3) -> None:
    """Print the median time of each command here, and in the checkout at `beside`."""
    with tempfile.TemporaryDirectory() as root:
        own_workspace = create_workspace(KIT_ROOT, Path(root, "own"))
        other_workspace = create_workspace(beside, Path(root, "other"))
        for name in COMMANDS:
            pairs = [
                (time_command(name, own_workspace), time_command(name, other_workspace))
                for _ in range(rounds)
            ]
            own_seconds, other_seconds = map(statistics.median, zip(*pairs, strict=True))
            ratio = own_seconds / other_seconds
            print(f"{name}: {own_seconds:.1f} s, against {other_seconds:.1f} s ({ratio:.2f})")


if __name__ == "__main__":
    tyro.cli(main)
