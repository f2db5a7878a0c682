"""Measures grading time against nbgrader and by class size, and tests resuming after kills."""

from __future__ import annotations

import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Literal

import tyro

from autograder.grading.bundle import ReleaseBundle
from benchmarks.grading.in_kernel import measure_grading_time
from benchmarks.training.footprint import measure_command
from tests.support.courses import generate_class, release_course

Part = Literal["nbgrader", "scale", "kills"]


def build_grade_command(
    directory: Path, submissions_directory: Path, output_name: str, *options: str
) -> list[str]:
    """Return the `gailkit grade` command for the submissions in `submissions_directory`.

    The command reads the release `directory/record.zip` and writes to `directory/output_name`.
    """
    command = [sys.executable, "-m", "gailkit", "grade", str(submissions_directory)]
    command += ["--release", str(directory / "record.zip")]
    command += ["--out", str(directory / output_name)]
    return [*command, *options]


def _compare_with_nbgrader(directory: Path, bundle: ReleaseBundle, student_count: int) -> None:
    submissions = generate_class(directory / "peer", bundle, student_count)
    for title, options in (("with learning curves", []), ("without", ["--no-curves"])):
        command = build_grade_command(directory, submissions, title, *options)
        kit_seconds, _ = measure_command(command)
        nbgrader_seconds = measure_grading_time(bundle, submissions, curves=not options)
        print(
            f"{student_count} submissions {title}: nbgrader {nbgrader_seconds:.0f} s, "
            f"kit {kit_seconds:.1f} s ({nbgrader_seconds / kit_seconds:.1f}x)"
        )


def _measure_scaling(directory: Path, bundle: ReleaseBundle) -> None:
    for student_count in (100, 300, 1000):
        submissions = generate_class(directory / str(student_count), bundle, student_count)
        command = build_grade_command(directory, submissions, f"{student_count}-out", "--no-curves")
        seconds, megabytes = measure_command(command)
        rerun_seconds, _ = measure_command(command)
        print(
            f"{student_count} submissions: {seconds:.0f} s, {megabytes:.0f} MB; "
            f"again, unchanged: {rerun_seconds:.1f} s"
        )


def _check_resume_after_kills(
    directory: Path, bundle: ReleaseBundle, max_kills: int = 20, student_count: int = 24
) -> None:
    """Kill the grader `max_kills` times at random, and restart it after each kill.

    Print whether each completed `grades.csv` equals the file of an uninterrupted run.
    """
    submissions = generate_class(directory / "kills", bundle, student_count)
    measure_command(build_grade_command(directory, submissions, "clean"))
    expected_grades = (directory / "clean/grades.csv").read_bytes()
    rng = random.Random(0)
    kill_count = 0
    while kill_count < max_kills:
        output_name = f"killed-{kill_count}"
        command = build_grade_command(directory, submissions, output_name)
        exit_code = None
        while exit_code != 0:
            timeout = rng.uniform(0.2, 7) if kill_count < max_kills else None
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                try:
                    exit_code = process.wait(timeout)
                except subprocess.TimeoutExpired:
                    process.kill()
                    kill_count += 1
                if exit_code:
                    raise SystemExit(f"{command} failed with exit code {exit_code}.")
        is_equal = (directory / output_name / "grades.csv").read_bytes() == expected_grades
        print(f"after {kill_count} kills, the same grades.csv as a clean run: {is_equal}")


def main(parts: tuple[Part, ...] = ("nbgrader", "scale", "kills"), /, size: int = 60) -> None:
    """Run the benchmarks in `parts`. The machine should be idle.

    Args:
        parts: The benchmarks to run.
        size: The number of students in the comparison with nbgrader.
    """
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        bundle = release_course(directory)
        if "nbgrader" in parts:
            _compare_with_nbgrader(directory, bundle, size)
        if "scale" in parts:
            _measure_scaling(directory, bundle)
        if "kills" in parts:
            _check_resume_after_kills(directory, bundle)


if __name__ == "__main__":
    tyro.cli(main)
