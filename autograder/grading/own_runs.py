"""Extracts the figures and the weight digests of the training runs in a submission."""

from __future__ import annotations

from autograder.grading.task import Task
from autograder.storage.digests import hash_content
from autograder.submission.parsed_submission import ParsedSubmission

MIN_WEIGHT_COUNT = 1000
"""The minimum number of elements in a weight array that is hashed.

A smaller array, such as an all-zero bias, may equal another student's by chance.
"""


def collect_figures(submission: ParsedSubmission) -> dict[str, bytes]:
    """Return the PNG figures of all runs, by file name."""
    figures = (figure for run in submission.runs.values() for figure in run.figures)
    return {_get_figure_name(figure): figure for figure in figures}


def collect_captions(task: Task, submission: ParsedSubmission) -> dict[str, str]:
    """Return the caption of each figure that a marker sees with `task`, by file name."""
    captions = {}
    for run in submission.runs.values():
        if run.lab == task.lab and (task.shows_runs or run.name == task.name):
            for figure in run.figures:
                captions[_get_figure_name(figure)] = run.describe_returns()
    return captions


def digest_weights(submission: ParsedSubmission) -> list[str]:
    """Return the digest of each weight array that has at least `MIN_WEIGHT_COUNT` elements."""
    digests = set()
    for run in submission.runs.values():
        for weights in run.select_arrays("weights/").values():
            if weights.size >= MIN_WEIGHT_COUNT:
                digests.add(hash_content(weights.astype("f4").tobytes())[:16])
    return sorted(digests)


def _get_figure_name(figure: bytes) -> str:
    """Return a file name from the hash of `figure`. A run's name could identify the student."""
    return f"run-{hash_content(figure)[:12]}.png"
