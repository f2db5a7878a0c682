"""The task kind `curve`: a learning check, in which the grader trains with student code."""

from __future__ import annotations

from autograder.grading.kinds.training import (
    SKIPPED_CURVE,
    TrainingGrader,
    TrainingSource,
    TrainingTask,
)
from autograder.grading.results import AutogradeResult, PendingReason
from autograder.grading.task import Task
from autograder.grading.task_grader import GradingContext
from autograder.grading.task_source import (
    LabContext,
    NotebookCell,
)


class CurveTask(TrainingTask):
    answer_format = "none"
    is_learning_check = True
    grading_order = 1


class CurveSource(TrainingSource):
    def is_solved(self, lab: LabContext) -> bool:
        return set(self.trains_with or lab.exercises) <= lab.solved

    def build_cells(self, task: Task, lab: LabContext) -> list[NotebookCell]:
        source = f'train({lab.module}, "--seed 0")  # with your functions as their cells last ran'
        return [NotebookCell("code", f"{self.name}_run", source)]


class CurveGrader(TrainingGrader):
    def __init__(self, task: TrainingTask, context: GradingContext) -> None:
        super().__init__(task, context)
        self.uses_hidden_tests = context.runs_learning_checks

    def extract_answers(self) -> dict[str, str]:
        """Return the concatenated source of the required exercises, keyed by file name."""
        answers: dict[str, str] = {}
        for grader in self.exercise_graders:
            for name, text in grader.answers.items():
                answers[name] = f"{answers.get(name, '')}\n\n{text}".strip()
        return answers

    def grade_task(self) -> AutogradeResult:
        """Grade the task, but defer any deduction while a required exercise's grade is pending."""
        result = super().grade_task()
        exercise_results = self.exercise_results.values()
        is_pending = any(exercise_result.points is None for exercise_result in exercise_results)
        if is_pending and result.points not in (None, self.task.points):
            return AutogradeResult(
                points=None,
                messages=["This grade is pending until the functions that it uses are graded."],
                reason=PendingReason.PENDING_EXERCISES,
            )
        return result

    def grade_answers(self) -> AutogradeResult:
        if self.uses_hidden_tests:
            return self.merge_test_results()
        return self.merge_versions([SKIPPED_CURVE])

    def grade_missing_answer(self) -> AutogradeResult:
        message = "There is nothing to train until the functions are written."
        return AutogradeResult(points=0, messages=[message])

    def review_misplaced_answer(self) -> None:
        """Return `None`, because the exercises' own graders search for misplaced code."""

    def list_answer_files(self) -> list[str]:
        return [name for grader in self.exercise_graders for name in grader.list_answer_files()]

    def list_inputs(self) -> list[str]:
        inputs = super().list_inputs()
        for exercise in self.task.borrows:
            candidates = self.submission.candidates.get(exercise, {})
            inputs += [candidate.listing for candidate in candidates.values()]
        return inputs

    def format_answers(self) -> str:
        """Return "", because the results of the exercise tasks already include the code."""
        return ""
