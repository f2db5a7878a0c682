"""Base classes of the task kinds `curve` and `run`, which train with the student's exercises."""

from __future__ import annotations

from typing import Any

from autograder.grading.results import AutogradeResult, PendingReason
from autograder.grading.task import Task
from autograder.grading.task_grader import TaskGrader
from autograder.grading.task_source import (
    LabContext,
    TaskSource,
)

SKIPPED_CURVE = AutogradeResult(
    points=None,
    messages=["The learning check has not been run yet."],
    reason=PendingReason.CURVE_SKIPPED,
)


class TrainingTask(Task):
    part = "code"
    needs_training = True


class TrainingSource(TaskSource):
    trains_with: list[str] = []

    def build_extra_fields(self, lab: LabContext, points: float) -> dict[str, Any]:
        lab.require_exercises(self.trains_with)
        return {"trains_with": self.trains_with, "borrows": lab.prerequisite_exercises}


class TrainingGrader(TaskGrader[TrainingTask]):
    @property
    def exercise_graders(self) -> list[TaskGrader[Task]]:
        """The graders of this lab's open exercises that training needs."""
        required_names = self.task.trains_with
        return [
            grader
            for name, grader in self.context.graders.items()
            if grader.task.is_exercise and grader.task.lab == self.task.lab
            if not required_names or name in required_names
        ]

    @property
    def exercise_results(self) -> dict[str, AutogradeResult]:
        names = [grader.task.name for grader in self.exercise_graders]
        return {name: self.context.results[name] for name in names}

    def list_blocking_files(self) -> list[str]:
        """Return the unparsed files that could change this task's points.

        If an answered task lost points, include the blocking files of its required exercises.
        """
        files = super().list_blocking_files()
        points = self.context.results[self.task.name].points
        if self.answers and points not in (None, self.task.points):
            for grader in self.exercise_graders:
                files += grader.list_blocking_files()
        return list(dict.fromkeys(files))
