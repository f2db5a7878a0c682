"""Checks that harmless mutations change no grade, in correct and in wrong submissions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import tyro

from autograder.grading.bundle import ReleaseBundle
from autograder.grading.jobs import GradingJob, compute_grader_fingerprint, grade_job
from autograder.grading.options import GradingOptions
from autograder.grading.results import SubmissionResult
from autograder.labs.gail.catalogue import WRONG
from common.jobs import run_jobs
from gailkit.release.command import prepare_release
from gailkit.sources.course import Course
from tests.support import untidy
from tests.support.students import make_submission
from tests.support.untidy.builder import SubmissionBuilder
from tests.support.untidy.oracles import (
    find_grading_errors_for_mistake,
    find_grading_errors_for_solution,
    is_runnable_locally,
    list_review_reasons,
    unpack_submission,
)


class _MutatedSubmission(NamedTuple):
    seed: int
    builder: SubmissionBuilder
    files: dict[str, bytes]


def _prepare_job(bundle: ReleaseBundle, curves: bool) -> partial[GradingJob]:
    """Return a `GradingJob` constructor with every argument except `files` already bound."""
    options = GradingOptions(curves=curves)
    fingerprint = compute_grader_fingerprint(bundle, options)
    return partial(GradingJob, bundle, options, fingerprint, recency={})


def _grade_submissions(
    bundle: ReleaseBundle, builders: Iterable[tuple[int, SubmissionBuilder]], curves: bool
) -> Iterator[tuple[_MutatedSubmission, SubmissionResult]]:
    create_job = _prepare_job(bundle, curves)
    submissions = (
        _MutatedSubmission(seed, builder, unpack_submission(builder)) for seed, builder in builders
    )
    jobs = ((submission, create_job(files=submission.files)) for submission in submissions)
    for submission, future in run_jobs(grade_job, jobs):
        yield submission, future.result()


def _check_correct_submissions(bundle: ReleaseBundle, seeds: range, curve_interval: int) -> None:
    counts = Counter[str]()
    for curves in (False, True):
        selected_seeds = (seed for seed in seeds if (seed % curve_interval == 0) == curves)
        builders = ((seed, untidy.generate_submission(bundle, seed)) for seed in selected_seeds)
        for (seed, builder, files), result in _grade_submissions(bundle, builders, curves):
            errors = find_grading_errors_for_solution(builder, files, result)
            review_reasons = list_review_reasons(result, curves)
            mutations = builder.applied_mutations
            counts["misgraded"] += bool(errors)
            counts["code_reviews"] += bool(review_reasons)
            counts["line_reviews"] += result.task_results["line_numbers"].points is None
            counts["mutations"] += len(mutations)
            if errors or review_reasons:
                print(f"  seed {seed}: {errors} {review_reasons} after {mutations}", flush=True)
    print(
        f"{len(seeds)} correct submissions, with {counts['mutations'] / len(seeds):.1f} mutations "
        f"each: {counts['misgraded']} with a lower final grade or misplaced prose; "
        f"{counts['code_reviews']} need a review of the code, and {counts['line_reviews']} of the "
        "line numbers"
    )


def _check_wrong_submissions(bundle: ReleaseBundle, seeds: range) -> None:
    names = list(WRONG)
    bodies = {name: {exercise: body} for name, (exercise, body, _) in WRONG.items()}
    create_job = _prepare_job(bundle, curves=False)
    jobs = ((name, create_job(files=make_submission(bundle, **bodies[name]))) for name in names)
    baselines = {name: future.result() for name, future in run_jobs(grade_job, jobs)}

    mistakes = {seed: names[seed % len(names)] for seed in seeds}
    builders = (
        (seed, untidy.generate_submission(bundle, seed, bodies[name]))
        for seed, name in mistakes.items()
    )
    unchanged_count = 0
    for (seed, builder, _), result in _grade_submissions(bundle, builders, curves=False):
        name = mistakes[seed]
        if errors := find_grading_errors_for_mistake(name, baselines[name], result):
            print(f"  seed {seed}, {name}: {errors} after {builder.applied_mutations}", flush=True)
        else:
            unchanged_count += 1
    print(f"{len(seeds)} wrong submissions: {unchanged_count} keep their grades and diagnosis")


def _check_local_runs(bundle: ReleaseBundle, seeds: range) -> None:
    futures = run_jobs(partial(is_runnable_locally, bundle), ((seed, seed) for seed in seeds))
    failed_seeds = [seed for seed, future in futures if not future.result()]
    passed_count = len(seeds) - len(failed_seeds)
    print(f"{passed_count} of {len(seeds)} work in a real kernel or interpreter", *failed_seeds)


def main(
    right: int = 2000, wrong: int = 470, kernels: int = 40, first: int = 0, curve_every: int = 5
) -> None:
    """Grade mutated submissions, and run some of them as a student would.

    Args:
        right: The number of correct submissions.
        wrong: The number of wrong submissions, which cycle through the catalogue's mistakes.
        kernels: The number of correct submissions to run in a real kernel or interpreter.
        first: The first seed.
        curve_every: The learning check runs if a correct submission's seed is a multiple of this.
    """
    _, bundle = prepare_release(Course())
    if right:
        _check_correct_submissions(bundle, range(first, first + right), curve_every)
    if wrong:
        _check_wrong_submissions(bundle, range(first, first + wrong))
    _check_local_runs(bundle, range(first, first + kernels))


if __name__ == "__main__":
    tyro.cli(main)
