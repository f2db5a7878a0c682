"""Measures the marking page's latency for the next answer, and the time to export a class."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import tyro

from benchmarks.grading.classes import build_grade_command
from tests.support.browser import (
    MarkingServer,
    launch_chromium,
    open_page,
    press_keys,
    press_keys_and_wait,
)
from tests.support.courses import release_course
from tests.support.students import MODEL_ANSWERS, fill_answers, write_files

KEY_INTERVAL_MS = 100
"""The interval between two key presses of a fast human marker, in milliseconds."""
LATENCY_SCRIPT = """
window.latencies = [];
let keyTime;
addEventListener("keydown", (event) => (keyTime = event.timeStamp), true);
const recordLatency = () => setTimeout(() => latencies.push(performance.now() - keyTime));
new MutationObserver(() => requestAnimationFrame(recordLatency))
  .observe(document.querySelector("#shown"), { childList: true });
"""


def _time_command(command: list[str]) -> float:
    start_time = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - start_time


def _create_graded_class(directory: Path, student_count: int) -> Path:
    """Grade `student_count` students with distinct long answers. Return the output directory."""
    template = release_course(directory).files["answers.md"].decode()
    submissions_directory = directory / "class"
    for index in range(student_count):
        formula = rf"$$\frac{{{index}}}{{N}} \sum_j \log D_j$$"
        text = fill_answers(template, prose=f"{formula}\n\n{MODEL_ANSWERS['3']}")
        write_files(submissions_directory / f"s{index}", {"answers.md": text.encode()})
    command = build_grade_command(directory, submissions_directory, "out", "--layout", "folders")
    subprocess.run(command, check=True, capture_output=True)
    return directory / "out"


def _measure_latencies(class_directory: Path, answer_count: int) -> list[float]:
    """Grade `answer_count` answers, and return the milliseconds from each Enter to the repaint."""
    with closing(MarkingServer(class_directory, ["kim"])) as server, launch_chromium() as browser:
        page = open_page(browser, f"{server.links['kim']}task/guided_cost_learning")
        page.wait_for_selector(".work")
        page.evaluate(LATENCY_SCRIPT)
        for _ in range(answer_count):
            for key in "12":
                press_keys(page, key)
                page.wait_for_timeout(KEY_INTERVAL_MS)
            press_keys_and_wait(page, "Enter")
            page.wait_for_timeout(KEY_INTERVAL_MS)
        latencies: list[float] = page.evaluate("latencies")
        server.kill()
    return latencies


def main(sizes: tuple[int, ...] = (30, 1000), /, max_answers: int = 300) -> None:
    """Measure marking latency and export time for each class size. The machine should be idle.

    Args:
        sizes: The number of students in each class.
        max_answers: The maximum number of answers to grade in each class.
    """
    for student_count in sizes:
        with tempfile.TemporaryDirectory() as temporary_directory:
            class_directory = _create_graded_class(Path(temporary_directory), student_count)
            latencies = _measure_latencies(class_directory, min(student_count, max_answers))
            export_command = [sys.executable, "-m", "gailkit", "export", str(class_directory)]
            export_seconds = _time_command(export_command)
            reexport_seconds = _time_command(export_command)
        median, percentile_95, maximum = np.percentile(latencies, [50, 95, 100])
        print(
            f"{student_count} students: from Enter to the next answer on the screen, median "
            f"{median:.0f} ms, 95% within {percentile_95:.0f} ms, slowest {maximum:.0f} ms; "
            f"export {export_seconds:.1f} s, and again {reexport_seconds:.1f} s"
        )


if __name__ == "__main__":
    tyro.cli(main)
