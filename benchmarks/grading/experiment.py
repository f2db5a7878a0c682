"""Checks that authentic runs of the experiment earn its points, and that forged runs do not."""

from __future__ import annotations

import io
import itertools
import os
import statistics
import time
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import tyro

from autograder.grading.grader import Grader
from autograder.grading.options import GradingOptions
from common.jobs import run_jobs
from common.labs import load_entry_module
from gailkit.release.command import prepare_release
from gailkit.sources.course import Course
from tests.support.students import make_submission

TASK = "own_experiment"
SHIPPED_COURSE = Course(open=["discriminator_step", "experiment"])
RUNS_PER_POOL = 10
"""The workers are restarted after this many runs, because compiled graphs accumulate in them."""
TIMED_SUBMISSION_COUNT = 8
RunArrays = dict[str, Any]


def _run_experiment(directory: Path) -> None:
    """Run `gail.experiment` in `directory`, with the directory's name as the student id."""
    directory.mkdir(parents=True, exist_ok=True)
    experiment = load_entry_module("gail.experiment")
    os.chdir(directory)
    with redirect_stdout(io.StringIO()):
        experiment.main(experiment.Config(directory.name, live_plot=False))


def _collect_runs(
    output_directory: Path, student_count: int, worker_count: int | None
) -> list[RunArrays]:
    """Return each student's run arrays, first creating the runs missing from `output_directory`."""
    root = output_directory.resolve()
    directories = [root / f"student{index:03}" for index in range(student_count)]
    jobs = [(path, path) for path in directories if not any(path.glob("results/*.npz"))]
    for start in range(0, len(jobs), RUNS_PER_POOL):
        for _, future in run_jobs(
            _run_experiment, jobs[start : start + RUNS_PER_POOL], worker_count
        ):
            future.result()
    return [dict(np.load(next(path.glob("results/*.npz")))) for path in directories]


def _serialize_run(run: RunArrays) -> dict[str, bytes]:
    buffer = io.BytesIO()
    np.savez(buffer, **run)
    return {"results/run.npz": buffer.getvalue()}


def _grade_run(grader: Grader, run: RunArrays) -> float | None:
    files = make_submission(grader.bundle) | _serialize_run(run)
    result = grader.grade_submission(files).task_results[TASK]
    if result.fault:
        raise RuntimeError(result.fault)
    return result.points


def _list_policy_labels(run: RunArrays) -> list[str]:
    return [name.removeprefix("curve/") for name in run if name.startswith("curve/")]


def _get_final_return(run: RunArrays, label: str) -> float:
    return float(run[f"curve/{label}"][-1, 1])


def _reset_to_initial_weights(run: RunArrays) -> RunArrays:
    """Return a forged copy of `run` whose second-layer kernels have their untrained values."""
    from labs.gail.variant import create_initial_kernel

    student = str(run["student"])
    return run | {
        f"weights/{label}/2": create_initial_kernel(student, label, 64)
        for label in _list_policy_labels(run)
    }


def _forge_run_for_student(run: RunArrays, student: str) -> RunArrays:
    """Return a copy of `run` forged for `student`, with first-layer kernels for their sensors."""
    from labs.gail.variant import create_mixing_matrix

    source_matrix = create_mixing_matrix(str(run["student"]))
    transform = np.linalg.pinv(create_mixing_matrix(student)) @ source_matrix
    names = [f"weights/{label}/0" for label in _list_policy_labels(run)]
    first_kernels = {name: transform @ run[name] for name in names}
    return run | first_kernels | {"student": student}


def _report_returns(runs: list[RunArrays]) -> None:
    for label in _list_policy_labels(runs[0]):
        final_returns = [_get_final_return(run, label) for run in runs]
        low, median, high = np.quantile(final_returns, [0, 0.5, 1])
        print(f"{label}: median {median:.0f}, from {low:.0f} to {high:.0f}")
    win_count = sum(
        _get_final_return(run, "GAIL from 1") > _get_final_return(run, "cloning from 1")
        for run in runs
    )
    print(f"GAIL beats cloning at one demonstration: {win_count} of {len(runs)}")


def _report_pass_rates(runs: list[RunArrays], pair_count: int) -> None:
    run_pairs = itertools.islice(itertools.permutations(runs, 2), pair_count)
    runs_by_kind = {
        "authentic": runs,
        "untrained": map(_reset_to_initial_weights, runs),
        "adapted": (_forge_run_for_student(run, "a forger") for run in runs),
        "copied": (run | {"student": other["student"]} for run, other in run_pairs),
    }
    _, bundle = prepare_release(SHIPPED_COURSE)
    with closing(Grader(bundle, GradingOptions(curves=False))) as grader:
        for kind, kind_runs in runs_by_kind.items():
            passes = [bool(_grade_run(grader, run)) for run in kind_runs]
            print(f"{kind} weights earn the points: {sum(passes)} of {len(passes)}", flush=True)


def _time_grading(grader: Grader, extra_files: dict[str, bytes]) -> float:
    start_time = time.monotonic()
    grader.grade_submission(make_submission(grader.bundle) | extra_files)
    return time.monotonic() - start_time


def _report_time_ratio(runs: list[RunArrays]) -> None:
    """Print the median ratio of the grading time of `SHIPPED_COURSE` to that of `Course()`.

    The two courses alternately grade the reference solution, including the learning check.
    """
    _, classic_bundle = prepare_release(Course())
    _, shipped_bundle = prepare_release(SHIPPED_COURSE)
    ratios = []
    with (
        closing(Grader(classic_bundle, GradingOptions())) as classic_grader,
        closing(Grader(shipped_bundle, GradingOptions())) as shipped_grader,
    ):
        for run in runs[: TIMED_SUBMISSION_COUNT + 1]:
            classic_seconds = _time_grading(classic_grader, {})
            shipped_seconds = _time_grading(shipped_grader, _serialize_run(run))
            ratios.append(shipped_seconds / classic_seconds)
    median_ratio = statistics.median(ratios[1:])  # The first ratio includes sandbox startup.
    print(f"The shipped course takes {median_ratio:.2f}x the classic one's time")


def main(out: Path, ids: int = 200, pairs: int = 2000, workers: int | None = None) -> None:
    """Run the experiment for many students, grade the runs and forgeries, and time the grader.

    Args:
        out: The directory for the runs. Existing runs are reused.
        ids: The number of student ids.
        pairs: The number of runs to submit under another student's id.
        workers: The number of processes that run the experiment.
    """
    load_entry_module("gail.experiment")  # This makes the package `labs` importable.
    runs = _collect_runs(out, ids, workers)
    _report_returns(runs)
    _report_pass_rates(runs, pairs)
    _report_time_ratio(runs)


if __name__ == "__main__":
    tyro.cli(main)
