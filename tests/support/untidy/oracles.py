"""Checks that a mutated submission runs locally, and gets the same grade as an unmutated one."""

from __future__ import annotations

import io
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import nbclient

from autograder.grading.bundle import ReleaseBundle
from autograder.grading.results import SubmissionResult
from autograder.labs.gail.catalogue import WRONG
from autograder.lms.entries import ArchiveEntry
from autograder.lms.unpacking import unpack_entries
from common.notebook_format import nbformat
from tests.support import untidy
from tests.support.students import EXERCISES, write_files
from tests.support.untidy.builder import TRAINING_ANCHOR, WRITTEN_TASKS, SubmissionBuilder

PROBE_SOURCE = """
import sys
_trained = sys.modules[{module!r}]
_x = np.float32([[-2], [50]])
assert np.allclose(_trained.discriminator_targets(2), [[[1], [1]], [[0], [0]]])
assert np.isclose(_trained.discriminator_loss(_x * 0, _x), np.logaddexp(0, _x).mean())
assert np.allclose(_trained.imitation_reward(_x), np.logaddexp(0, _x))
print("CONFIRMED")
"""
"""Python code that runs directly after training, and checks the functions that training used."""


def unpack_submission(builder: SubmissionBuilder) -> dict[str, bytes]:
    """Package the submission, and return the files that the grader unpacks from that upload."""
    entries = [
        ArchiveEntry(name, len(data), partial(io.BytesIO, data))
        for name, data in untidy.package_submission(builder).items()
    ]
    unpacked = unpack_entries(entries)
    assert not unpacked.rejection_reason, unpacked.rejection_reason
    return unpacked.files


def find_grading_errors_for_solution(
    builder: SubmissionBuilder, files: dict[str, bytes], result: SubmissionResult
) -> list[str]:
    """Return a message for each task in `result` that has a grader fault or loses points.

    Also report each written task whose result lacks the expected text or images.
    """
    errors = []
    for task in builder.bundle.tasks:
        task_result = result.task_results[task.name]
        if task_result.fault or task_result.points not in (None, task.points):
            details = task_result.fault or task_result.messages
            errors.append(f"{task.name}: {task_result.points} {details}")
    all_files = files | result.images
    for name in WRITTEN_TASKS:
        task_result = result.task_results[name]
        if not re.fullmatch(rf"(?s)My answer on {name}.*So ends {name}\.", task_result.answer):
            errors.append(f"{name}: the extracted answer is {task_result.answer[:300]!r}")
        attached_files = [all_files.get(file_name) for file_name in task_result.files]
        has_all_images = all(image in attached_files for image in builder.expected_images[name])
        if "base64" in task_result.answer or not has_all_images:
            errors.append(f"{name}: an image is missing from the files {task_result.files}")
    return errors


def list_review_reasons(result: SubmissionResult, has_curve: bool) -> list[str]:
    """Return the first message of each task in `EXERCISES` whose points are pending.

    If `has_curve`, the task `learning_curve` is checked too.
    """
    names = [*EXERCISES, "learning_curve"] if has_curve else EXERCISES
    task_results = [result.task_results[name] for name in names]
    return [task_result.messages[0] for task_result in task_results if task_result.points is None]


def find_grading_errors_for_mistake(
    mistake: str, baseline_result: SubmissionResult, result: SubmissionResult
) -> list[str]:
    """Return a message for each score that differs from the baseline, and for a wrong diagnosis.

    `mistake` is a key of `WRONG`, and `baseline_result` grades that mistake without mutations.
    """
    errors = []
    for name, expected in baseline_result.task_results.items():
        actual = result.task_results[name]
        if actual.points != expected.points:
            errors.append(f"{name}: {actual.points} {actual.messages}")
    exercise, _, diagnosis = WRONG[mistake]
    message = "".join(result.task_results[exercise].messages[:1])
    if diagnosis not in message:
        errors.append(f"diagnosed as {message}")
    return errors


def is_runnable_locally(bundle: ReleaseBundle, seed: int) -> bool:
    """Return whether the submission for `seed` trains with correct functions outside the grader."""
    builder = untidy.generate_submission(bundle, seed)
    module = "run_gail" if builder.is_notebook else "__main__"
    builder.cells_after[TRAINING_ANCHOR].insert(0, PROBE_SOURCE.format(module=module))
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = write_files(Path(temporary_directory), bundle.files | builder.build_files())
        output = _run_notebook(directory) if builder.is_notebook else _run_script(directory)
    return "Test return" in output and "CONFIRMED\n" in output


def _run_notebook(directory: Path) -> str:
    """Execute the notebook in a real kernel, and return the text that it prints."""
    notebook = nbformat.read(directory / "gail.ipynb", 4)
    client = nbclient.NotebookClient(
        notebook, allow_errors=True, extra_arguments=["--log-level=ERROR"]
    )
    cells = client.execute(cwd=str(directory)).cells
    return "".join(output.get("text", "") for cell in cells for output in cell.get("outputs", []))


def _run_script(directory: Path) -> str:
    """Run the script in a new interpreter, and return its standard output."""
    command = [sys.executable, "run_gail.py", "--steps", "512", "--no-live-plot"]
    return subprocess.run(command, cwd=directory, input="", capture_output=True, text=True).stdout
