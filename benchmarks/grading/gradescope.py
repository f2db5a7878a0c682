"""Times the Gradescope entry point on the solutions, on one core that a busy process shares."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.training.footprint import measure_command
from gailkit.release.command import prepare_release
from gailkit.sources.course import Course
from tests.support.students import make_submission, write_files

LAB_SELECTIONS = (["gail"], ["gail", "init", "bayes", "visual"])


def _measure_course(labs: list[str]) -> None:
    _, bundle = prepare_release(Course(labs=labs))
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        write_files(root / "submission", make_submission(bundle))
        write_files(root, {"source/record.zip": bundle.to_zip(), "results/results.json": b""})
        command = [sys.executable, "-m", "autograder.gradescope", temporary_directory]
        seconds, megabytes = measure_command(command)
        tests = json.loads((root / "results/results.json").read_bytes())["tests"]
    points = sum(test["score"] for test in tests)
    score_text = f"{points:g} of {bundle.max_auto_score:g}"
    print(f"{' '.join(labs)}: {seconds:.0f} s, {megabytes:.0f} MB, {score_text}")


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
        try:
            for labs in LAB_SELECTIONS:
                _measure_course(labs)
        finally:
            busy_process.kill()


if __name__ == "__main__":
    main()
