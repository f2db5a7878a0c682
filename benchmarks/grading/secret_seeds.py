"""Grades each lab's solution and catalogue with many secret seeds, without learning checks."""

from __future__ import annotations

from contextlib import closing

import tyro

from autograder.grading.grader import Grader
from autograder.grading.options import GradingOptions
from common.jobs import run_jobs
from tests.support.secret_seeds import Answer, find_misgraded_seeds, list_answers, release_all_labs

MisgradedSeeds = dict[Answer, list[int]]


def _grade_answers(job: tuple[list[Answer], int]) -> MisgradedSeeds:
    answers, seed_count = job
    seeds = range(seed_count)
    with closing(Grader(release_all_labs(), GradingOptions(curves=False))) as grader:
        return {answer: find_misgraded_seeds(grader, answer, seeds) for answer in answers}


def _print_summary(title: str, misgraded: MisgradedSeeds, seed_count: int) -> None:
    misgraded_count = sum(map(len, misgraded.values()))
    print(f"{title}: {misgraded_count} of {len(misgraded)} answers x {seed_count} secrets")
    for answer, seeds in misgraded.items():
        if seeds:
            print(f"  {answer.name}: with the seeds {seeds}")


def main(secrets: int = 200, workers: int = 2) -> None:
    """Print each correct answer that loses points, and each wrong answer that earns full points.

    Args:
        secrets: The number of secret seeds.
        workers: The number of processes.
    """
    answers = list_answers()
    jobs = [(index, (answers[index::workers], secrets)) for index in range(workers)]
    misgraded: MisgradedSeeds = {}
    for _, future in run_jobs(_grade_answers, jobs, workers):
        misgraded |= future.result()
    correct = {answer: misgraded[answer] for answer in answers if answer.is_correct}
    wrong = {answer: misgraded[answer] for answer in answers if not answer.is_correct}
    _print_summary("correct answers that lose points", correct, secrets)
    _print_summary("wrong answers that earn full points", wrong, secrets)


if __name__ == "__main__":
    tyro.cli(main)
