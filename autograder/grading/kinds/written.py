"""The task kind `written`: a question that a marker grades with a rubric."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from autograder.grading.results import AutogradeResult
from autograder.grading.task import Criterion, Task
from autograder.grading.task_grader import TextAnswerGrader
from autograder.grading.task_source import (
    BEGIN_MARKER,
    END_MARKER,
    LabContext,
    NotebookCell,
    StrictModel,
    TaskName,
    TaskSource,
)
from autograder.submission.prose import PLACEHOLDER
from common.errors import KitError


class WrittenTask(Task):
    is_automatic = False
    part = "prose"


class CriterionSource(StrictModel):
    weight: float = Field(gt=0)
    text: str


class WrittenSource(TaskSource):
    rubric: list[CriterionSource] = []
    answer: str = ""
    """The model answer. The default is the text under the task's number in `answers.md`."""
    shows_runs: bool = False
    shows_answers: list[TaskName] = []

    def build_extra_fields(self, lab: LabContext, points: float) -> dict[str, Any]:
        model_answer = self._get_model_answer(lab)
        if not (self.rubric and model_answer):
            raise KitError(f"Task {self.number} ({self.name}) needs a rubric and a model answer.")
        total_weight = sum(row.weight for row in self.rubric)
        rubric = [
            Criterion(points=round(points * row.weight / total_weight, 2), text=row.text)
            for row in self.rubric
        ]
        return {
            "rubric": rubric,
            "model_answer": model_answer,
            "shows_runs": self.shows_runs,
            "shows_answers": self.shows_answers,
        }

    def list_secret_texts(self, lab: LabContext) -> list[tuple[str, str]]:
        rubric_texts = [("the rubric of", row.text) for row in self.rubric]
        return [("the model answer to", self._get_model_answer(lab)), *rubric_texts]

    def build_cells(self, task: Task, lab: LabContext) -> list[NotebookCell]:
        return [NotebookCell("markdown", self.name, PLACEHOLDER, role="answer", points=task.points)]

    def render_placeholder(self, task: Task) -> str:
        return PLACEHOLDER

    def render_model_answer(self, task: Task) -> str:
        return task.model_answer

    def render_solution_cell(self, task: Task, lab: LabContext) -> str:
        return f"{BEGIN_MARKER}\n{task.model_answer}\n{END_MARKER}"

    def _get_model_answer(self, lab: LabContext) -> str:
        return (self.answer or lab.get_model_answer(self.number)).strip()


class WrittenGrader(TextAnswerGrader[WrittenTask]):
    def grade_answers(self) -> AutogradeResult:
        """Return a pending result, because a marker assigns the points."""
        return AutogradeResult(points=None)
