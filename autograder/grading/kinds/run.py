"""The task kind `run`: the student runs a module, and hidden tests check the saved arrays."""

from __future__ import annotations

import re

from pydantic import Field

from autograder.grading.kinds.training import (
    SKIPPED_CURVE,
    TrainingGrader,
    TrainingSource,
    TrainingTask,
)
from autograder.grading.results import AutogradeResult, PendingReason, request_review
from autograder.grading.task import Task
from autograder.grading.task_grader import GradingContext
from autograder.grading.task_source import (
    LabContext,
    NotebookCell,
)

SAVED_RUN_PATTERN = re.compile(rb"\.npz for your (hand-in|submission)")
"""Matches the message that a finished training run prints, in the wording of any release."""


class RunTask(TrainingTask):
    answer_format = "run"
    grading_order = 2


class RunSource(TrainingSource):
    module: str = Field(pattern=r"^labs(\.\w+){2,}$")

    @property
    def files(self) -> list[str]:
        return [f"{self.module.replace('.', '/')}.py"]

    @property
    def command(self) -> list[str]:
        return ["-m", self.module, "--student", "the solution"]

    def build_cells(self, task: Task, lab: LabContext) -> list[NotebookCell]:
        package, _, name = self.module.rpartition(".")
        source = f'from {package} import {name}\n\ntrain({name}, "--student YOUR_ID")'
        return [NotebookCell("code", f"{self.name}_run", source)]


class RunGrader(TrainingGrader):
    def __init__(self, task: TrainingTask, context: GradingContext) -> None:
        super().__init__(task, context)
        self.uses_hidden_tests = task.name in context.submission.runs

    def extract_answers(self) -> dict[str, str]:
        run = self.submission.runs.get(self.task.name)
        return {run.file: run.describe_returns()} if run else {}

    def grade_answers(self) -> AutogradeResult:
        result = self.merge_test_results()
        return self._require_working_exercises(result) if result.points else result

    def review_misplaced_answer(self) -> AutogradeResult | None:
        files = [
            name for name, data in self.submission.files.items() if SAVED_RUN_PATTERN.search(data)
        ]
        if not files:
            return None
        message = "The run's file is missing, but the submission has the output of a finished run."
        return request_review(PendingReason.MISSING_RUN, message, files)

    def is_blocking_file(self, name: str) -> bool:
        """Apply the base class's rule, but return False for an image, which cannot hold weights."""
        return name not in self.submission.image_files and super().is_blocking_file(name)

    def _require_working_exercises(self, result: AutogradeResult) -> AutogradeResult:
        """Return `result` if the submitted exercises are shown to train a policy.

        The run's weights do not prove this. Return 0 points if a required exercise is missing, and
        a pending result if the evidence is inconclusive.
        """
        exercise_results = self.exercise_results
        missing_names = [
            name
            for name, exercise_result in exercise_results.items()
            if name not in self.submission.candidates and exercise_result.points == 0
        ]
        if missing_names:
            names = ", ".join(missing_names)
            message = f"The run counts only with working functions. Missing: {names}."
            return AutogradeResult(points=0, messages=[message])
        exercises = [grader.task for grader in self.exercise_graders]
        if all(exercise_results[task.name].points == task.points for task in exercises):
            return result

        curve_results = [
            self.context.results[name]
            for name, grader in self.context.graders.items()
            if grader.task.is_learning_check and grader.task.lab == self.task.lab
        ]
        if any(curve.reason is PendingReason.CURVE_SKIPPED for curve in curve_results):
            return SKIPPED_CURVE
        if all(other.points for other in curve_results or exercise_results.values()):
            return result
        message = "The run passes, but the submitted functions were not shown to train a policy."
        return request_review(PendingReason.FAILING_EXERCISES, message)
