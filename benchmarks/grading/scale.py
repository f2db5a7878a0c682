"""Times the commands on classes of different sizes, whose students submit six written answers."""

from __future__ import annotations

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import tyro

from autograder.lms.table import format_csv
from benchmarks.training.footprint import measure_command
from tests.support.prose import CLASS_DATASETS, TUNING_DATASETS, load_synthetic_answers
from tests.support.students import write_files

TASK_NUMBERS = ("2d", "3", "4", "5a", "5c", "5d")
SENTENCES_PER_ANSWER = 6
GAILKIT = (sys.executable, "-m", "gailkit")


def write_class(directory: Path, student_count: int, group_size: int) -> None:
    """Write a Canvas download with one submission per group, its gradebook and its groups file."""
    rng = random.Random(0)
    students = load_synthetic_answers(*CLASS_DATASETS, *TUNING_DATASETS).values()
    texts = [text for answers in students for text in answers.values()]
    sentences = [part for text in texts for part in re.split(r"\.\s+", text) if len(part) > 40]
    gradebook = [["Student", "ID", "Section", "GAIL (1)"], ["Points Possible", "", "", "200"]]
    groups = [["student", "group"]]
    files = {}
    for index in range(student_count):
        user_id = str(10_000 + index)
        gradebook.append([f"Number{index}, Student", user_id, "A", ""])
        groups.append([user_id, f"Team {index // group_size + 1}"])
        if index % group_size:
            continue
        sections = []
        for number in TASK_NUMBERS:
            # The index makes every sentence distinct, as in a real class.
            parts = [f"{part} {index}." for part in rng.sample(sentences, SENTENCES_PER_ANSWER)]
            sections.append(f"## Task {number}\n\n{' '.join(parts)}\n\n")
        name = f"download/number{index}student_{user_id}_{90_000 + index}_answers.md"
        files[name] = "".join(sections).encode()
    files |= {"gradebook.csv": format_csv(gradebook), "groups.csv": format_csv(groups)}
    write_files(directory, files)


def _measure_mark_start(output_directory: Path) -> tuple[float, float]:
    """Return the seconds until `gailkit mark` prints its link, and its memory in MB by then."""
    start_time = time.monotonic()
    command = [*GAILKIT, "mark", str(output_directory), "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "Ctrl-C" in line)
        measurement = (time.monotonic() - start_time, process.memory_full_info().pss / 1e6)
        process.kill()
    return measurement


def _measure_class(directory: Path) -> dict[str, tuple[float, float]]:
    """Return the seconds and megabytes of each command on the class in `directory`."""
    output_directory = directory / "graded"
    roster = ["--gradebook", f"{directory}/gradebook.csv", "--groups", f"{directory}/groups.csv"]
    grade = [*GAILKIT, "grade", f"{directory}/download", "--out", str(output_directory), *roster]
    export = [*GAILKIT, "export", str(output_directory), "--column", "GAIL", *roster]
    return {
        "grade": measure_command(grade),
        "grade, nothing changed": measure_command(grade),
        "export": measure_command(export),
        "start of mark": _measure_mark_start(output_directory),
    }


def main(sizes: tuple[int, ...] = (150, 1500), group_size: int = 2) -> None:
    """Print the time and memory of each command, and their ratios to the first of `sizes`.

    To measure another version of gailkit, set PYTHONPATH to its checkout.
    """
    with tempfile.TemporaryDirectory() as directory_name:
        os.chdir(directory_name)
        for arguments in (["new", "."], ["release", "--out", "release"]):
            subprocess.run([*GAILKIT, *arguments], check=True, capture_output=True)
        baseline: dict[str, tuple[float, float]] = {}
        for size in sizes:
            write_class(Path(f"class-{size}"), size, group_size)
            measurements = _measure_class(Path(f"class-{size}"))
            baseline = baseline or measurements
            for name, (seconds, megabytes) in measurements.items():
                base_seconds, base_megabytes = baseline[name]
                print(
                    f"{size} students, {name}: {seconds:.1f} s ({seconds / base_seconds:.1f}x), "
                    f"{megabytes:.0f} MB ({megabytes / base_megabytes:.1f}x)"
                )


if __name__ == "__main__":
    tyro.cli(main)
