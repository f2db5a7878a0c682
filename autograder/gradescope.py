"""Grades one submission on Gradescope: `python -m autograder.gradescope /autograder`."""

from __future__ import annotations

import json
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from autograder.grading.bundle import ReleaseBundle
from autograder.grading.grader import Grader
from autograder.grading.options import GradingOptions
from autograder.grading.results import AutogradeResult, SubmissionResult
from autograder.grading.task import Task
from autograder.lms.entries import list_directory
from autograder.lms.unpacking import describe_rejection, unpack_entries
from autograder.sandbox import select_container_mode
from common.errors import KitError, exit_on_error
from common.files import write_atomically


def main(root: Path) -> None:
    """Grade `root/submission` with the bundle in `root/source`, and write `root/results`."""
    bundle = ReleaseBundle.from_zip(root / "source/record.zip")
    for private_directory in ("source", "results", "submission"):
        (root / private_directory).chmod(0o700)
    grading = _grade_submission(root, bundle)
    # Without a results file, Gradescope reports an autograder failure instead of a score of 0.
    for task_result in grading.task_results.values():
        if task_result.fault:
            raise KitError(f"The grader failed: {task_result.fault}")
    results_json = json.dumps(_build_results(bundle, grading), indent=1)
    write_atomically(root / "results/results.json", results_json.encode())


def _grade_submission(root: Path, bundle: ReleaseBundle) -> SubmissionResult:
    unpacked = unpack_entries(list(list_directory(root / "submission")))
    withheld = describe_rejection(unpacked.rejection_reason, unpacked.compute_fingerprint())
    options = GradingOptions(select_container_mode(), private_paths=(root / "source",))
    with closing(Grader(bundle, options)) as grader:
        return grader.grade_submission(unpacked.files, withheld=withheld)


def _build_results(bundle: ReleaseBundle, grading: SubmissionResult) -> dict[str, Any]:
    """Return the content of Gradescope's `results.json`."""
    tests = [_build_receipt(bundle, grading)]
    for task in bundle.tasks:
        if task.is_automatic:
            tests.append(_build_task_entry(task, grading.task_results[task.name]))
    return {"tests": tests, "stdout_visibility": "hidden", "test_output_format": "text"}


def _build_receipt(bundle: ReleaseBundle, grading: SubmissionResult) -> dict[str, Any]:
    """Return the `results.json` entry that lists the tasks for which an answer was found.

    This is the only entry that students see before the grades are published.
    """
    task_numbers = [task.number for task in bundle.tasks if grading.task_results[task.name].answer]
    lines = [f"Answers found for tasks: {', '.join(task_numbers) or 'none'}.", *grading.notes]
    if grading.manual_review_files:
        lines.append(f"A person will read: {', '.join(grading.manual_review_files)}.")
    return {
        "name": "Your submission",
        "score": 0,
        "max_score": 0,
        "status": "passed" if task_numbers else "failed",
        "output": "\n".join(lines),
        "visibility": "visible",
    }


def _build_task_entry(task: Task, result: AutogradeResult) -> dict[str, Any]:
    pending_note = " (pending: needs manual grading)" if result.points is None else ""
    return {
        "name": f"Task {task.number}: {task.title}{pending_note}",
        "score": result.points or 0,
        "max_score": task.points,
        "status": "passed" if result.points == task.points else "failed",
        "output": "\n".join([*result.messages, result.quote]).strip(),
        "visibility": "after_published",
    }


if __name__ == "__main__":
    with exit_on_error():
        main(Path(sys.argv[1]))
