"""Grades a lab's catalogue of answers, and repeats the learning check with many secret seeds.

Malicious submissions are covered by `make test ARGS=tests/grading/test_sandbox.py`.
"""

from __future__ import annotations

import importlib
import json
import math
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Literal

import numpy as np
import tyro

from autograder.grading.bundle import ReleaseBundle
from autograder.grading.jobs import GradingJob, compute_grader_fingerprint, grade_job
from autograder.grading.options import GradingOptions
from autograder.grading.results import Curve, SubmissionResult
from common.jobs import run_jobs
from gailkit.release.command import prepare_release
from gailkit.sources.course import Course
from tests.support.students import EXERCISES, ROOT, make_submission


def _create_job(bundle: ReleaseBundle, files: dict[str, bytes]) -> GradingJob:
    options = GradingOptions()
    fingerprint = compute_grader_fingerprint(bundle, options)
    return GradingJob(bundle, options, fingerprint, files, recency={})


def _grade_jobs(jobs: Iterable[tuple[str, GradingJob]]) -> Iterator[tuple[str, SubmissionResult]]:
    for name, future in run_jobs(grade_job, jobs):
        yield name, future.result()


def _check_catalogue(bundle: ReleaseBundle, catalogue: ModuleType) -> None:
    jobs = (
        (name, _create_job(bundle, make_submission(bundle, **{exercise: body})))
        for name, (exercise, body, *_) in (catalogue.WRONG | catalogue.RIGHT).items()
    )
    diagnosed_count = 0
    accepted_count = 0
    pending_count = 0
    for name, result in _grade_jobs(jobs):
        task_results = result.task_results
        task_points = [task_results[task.name].points for task in bundle.tasks if task.is_automatic]
        total_points = sum(points or 0 for points in task_points)
        pending_count += None in task_points
        if name in catalogue.RIGHT:
            is_as_expected = total_points == bundle.max_auto_score
            accepted_count += is_as_expected
        else:
            exercise, _, diagnosis = catalogue.WRONG[name]
            first_message = next(iter(task_results[exercise].messages), "")
            is_as_expected = total_points < bundle.max_auto_score and diagnosis in first_message
            diagnosed_count += is_as_expected
        print(f"  {name}: {task_points}{'' if is_as_expected else '  MISGRADED'}")
    print(
        "wrong answers that lose points, with the expected diagnosis: "
        f"{diagnosed_count} of {len(catalogue.WRONG)}"
    )
    print(f"correct answers with every automatic point: {accepted_count} of {len(catalogue.RIGHT)}")
    print(f"answers with an automatic task that needs a manual grade: {pending_count}")


def _run_learning_checks(
    title: str, bundle: ReleaseBundle, files: dict[str, bytes], seed_count: int
) -> list[Curve]:
    """Grade `files` with `seed_count` secret seeds, print a summary, and return the curves.

    Each seed simulates a different course, with its own sensor offset, inputs and training seeds.
    """
    (task,) = (task for task in bundle.tasks if task.is_learning_check)
    jobs = (
        (str(seed), _create_job(bundle.model_copy(update={"secret_seed": seed}), files))
        for seed in range(seed_count)
    )
    results = [result for _, result in _grade_jobs(jobs)]
    point_counts = Counter(result.task_results[task.name].points for result in results)
    print(f"{title}: points {dict(point_counts)}")
    curves = [result.curves[task.name] for result in results if result.curves]
    if curves:
        final_scores = [curve.scores[-1] for curve in curves]
        best_score = max(max(curve.scores) for curve in curves)
        print(
            f"  final score {min(final_scores):.2f} to {max(final_scores):.2f}, "
            f"best ever {best_score:.2f}"
        )
    return curves


def _save_reference_band(lab: str, curves: list[Curve]) -> None:
    """Save the 5th and 95th percentiles of the returns of `curves` as the reference band of `lab`.

    Nothing is saved if `curves` is empty or the curves differ in length.
    """
    if len({len(curve.steps) for curve in curves}) != 1:
        return
    low, high = np.percentile([curve.returns for curve in curves], [5, 95], axis=0).round()
    band = {"steps": curves[0].steps, "low": low.tolist(), "high": high.tolist()}
    (ROOT / f"autograder/labs/{lab}/reference_band.json").write_text(json.dumps(band) + "\n")


def _time_cold_start() -> None:
    for directory in ("solutions", "assignment"):
        with tempfile.TemporaryDirectory() as output_directory:
            command = [sys.executable, "-m", "gailkit", "grade", directory]
            start_time = time.monotonic()
            subprocess.run(
                [*command, "--out", output_directory], cwd=ROOT, check=True, capture_output=True
            )
            seconds = time.monotonic() - start_time
            row = Path(output_directory, "grades.csv").read_text().splitlines()[1]
        _, points, max_points, *_ = row.split(",")
        print(f"{directory}/: {points} of {max_points} automatic points, in {seconds:.1f} s")


def main(
    lab: Literal["gail", "init", "bayes", "visual"] = "gail",
    seeds: int = 200,
    answers: bool = True,
    save_band: bool = False,
) -> None:
    """Grade the solution and the catalogue, and repeat the learning check with many secret seeds.

    Args:
        lab: The lab to grade. A later lab is released alone, with `gail`'s exercises solved.
        seeds: The number of secret seeds for the solution, and for the catalogue's fatal mistake.
        answers: Grade the whole catalogue.
        save_band: Save the range of the solution's curves, which feedback pages draw.
    """
    solved = [] if lab == "gail" else list(EXERCISES)
    _, bundle = prepare_release(Course(labs=[lab], solved=solved))
    catalogue = importlib.import_module(f"autograder.labs.{lab}.catalogue")
    if lab == "gail":
        _time_cold_start()
    if answers:
        _check_catalogue(bundle, catalogue)
    if save_band:  # the band needs whole curves
        for task in bundle.tasks:
            task.limits["stop_level"] = math.inf
    if seeds:
        curves = _run_learning_checks("solution", bundle, make_submission(bundle), seeds)
        if save_band:
            _save_reference_band(lab, curves)
        exercise, body, _ = catalogue.WRONG[catalogue.FATAL]
        wrong_files = make_submission(bundle, **{exercise: body})
        _run_learning_checks(catalogue.FATAL, bundle, wrong_files, seeds)


if __name__ == "__main__":
    tyro.cli(main)
