"""Runs one answer's hidden tests with many secret seeds, in one sandbox and one pytest session."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

import pytest

from autograder.grading.bundle import ReleaseBundle
from autograder.grading.grader import Grader
from autograder.grading.hidden_tests import HiddenTestPlugin, run_hidden_tests
from autograder.grading.loader import ExerciseLoader
from autograder.grading.runner import SubmissionRunner
from autograder.grading.task import Task
from autograder.submission.parsed_submission import parse_submission
from gailkit.release.command import prepare_release
from gailkit.sources.course import Course
from tests.support.students import LABS, SOLUTION_BODIES, make_submission


class Answer(NamedTuple):
    name: str
    exercise: str
    body: str
    is_correct: bool


def release_all_labs() -> ReleaseBundle:
    """Build a release with every lab, and with every optional task opened."""
    options = {task.opened_by for lab in LABS.values() for task in lab.source.tasks}
    _, bundle = prepare_release(Course(labs=list(LABS), open=sorted(filter(None, options))))
    return bundle


def list_answers() -> list[Answer]:
    """Return the solution of each exercise, followed by the entries of every lab's catalogue."""
    answers = [
        Answer(f"solution of {exercise}", exercise, body, is_correct=True)
        for exercise, body in SOLUTION_BODIES.items()
    ]
    for lab in LABS:
        catalogue = importlib.import_module(f"autograder.labs.{lab}.catalogue")
        for table_name in ("RIGHT", "FURTHER_RIGHT", "WRONG", "FURTHER_WRONG"):
            is_correct = table_name.endswith("RIGHT")
            for name, (exercise, body, *_) in getattr(catalogue, table_name, {}).items():
                answers.append(Answer(f"{lab}: {name}", exercise, body, is_correct))
    return answers


class _MultiSeedPlugin(HiddenTestPlugin):
    """Runs the collected tests of `task` once for each secret seed in `seeds`."""

    def __init__(
        self, runner: SubmissionRunner, bundle: ReleaseBundle, task: Task, seeds: Iterable[int]
    ) -> None:
        super().__init__(runner, bundle, [task])
        self.task = task
        self.seeds = list(seeds)
        self.points_by_seed: dict[int, float | None] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        for seed in self.seeds:
            self.bundle = self.bundle.model_copy(update={"secret_seed": seed})
            self.outcomes.clear()
            for item, next_item in zip(session.items, [*session.items[1:], None], strict=True):
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
            self.points_by_seed[seed] = self.build_result(self.task).points
        return True


def find_misgraded_seeds(grader: Grader, answer: Answer, seeds: Iterable[int]) -> list[int]:
    """Return the seeds with which a correct `answer` loses points, or a wrong one loses none.

    A seed that leaves the points pending also counts as misgraded.
    """
    bundle = grader.bundle
    (task,) = (task for task in bundle.tasks if task.name == answer.exercise)
    files = make_submission(bundle, **{answer.exercise: answer.body})
    submission = parse_submission(files, bundle.outline)
    candidates = {
        name: next(iter(by_file.values())) for name, by_file in submission.candidates.items()
    }
    loader = ExerciseLoader(submission, bundle, grader.trusted.sandbox)
    with closing(SubmissionRunner(candidates, loader, bundle, grader.trusted)) as runner:
        plugin = _MultiSeedPlugin(runner, bundle, task, seeds)
        run_hidden_tests(plugin)

    def is_misgraded(points: float | None) -> bool:
        return points is None or (points == task.points) != answer.is_correct

    return [seed for seed in plugin.seeds if is_misgraded(plugin.points_by_seed[seed])]
