"""The task kind `code`: a function in the lab's script, graded by hidden tests."""

from __future__ import annotations

import re
from typing import Any

from autograder.grading import evidence
from autograder.grading.results import AutogradeResult
from autograder.grading.task import Task
from autograder.grading.task_grader import TaskGrader
from autograder.grading.task_source import (
    BEGIN_MARKER,
    END_MARKER,
    LabContext,
    NotebookCell,
    TaskSource,
)
from autograder.submission.prose import NO_TASK


class CodeTask(Task):
    answer_format = "function"
    part = "code"


class CodeSource(TaskSource):
    """The `lab.toml` definition of a code task. `name` is the name of the exercise's function."""

    is_exercise = True

    def is_solved(self, lab: LabContext) -> bool:
        return self.name in lab.solved

    def build_extra_fields(self, lab: LabContext, points: float) -> dict[str, Any]:
        lines = lab.get_solution_source(self.name).splitlines()
        markers = (BEGIN_MARKER, END_MARKER)
        return {
            "solution": "\n".join(line for line in lines if not line.strip().startswith(markers))
        }

    def build_cells(self, task: Task, lab: LabContext) -> list[NotebookCell]:
        stub = lab.get_stub_source(self.name)
        if task.solved:
            return [NotebookCell("code", self.name, stub, role="locked")]
        return [
            NotebookCell("code", self.name, stub, role="answer"),
            NotebookCell("code", f"{self.name}_check", f'check("{self.name}")', role="locked"),
        ]

    def render_solution_cell(self, task: Task, lab: LabContext) -> str:
        return lab.get_solution_source(self.name)


class CodeGrader(TaskGrader[CodeTask]):
    uses_hidden_tests = True

    def extract_answers(self) -> dict[str, str]:
        candidates = self.submission.candidates.get(self.task.name, {})
        return {name: candidate.listing.strip() for name, candidate in candidates.items()}

    def grade_answers(self) -> AutogradeResult:
        return self.merge_test_results()

    def review_misplaced_answer(self) -> AutogradeResult | None:
        stray_code = evidence.find_stray_code(self.submission, self.context.release)
        stray_files = {name for name, _ in stray_code}
        texts = self.submission.get_student_text()
        files = [
            name
            for name in self.submission.parsed_files
            if name in stray_files or self._has_code_in_prose(name, texts.get(name, ""))
        ]
        return self.request_misplaced_review(files, needs_review=True)

    def list_answer_files(self) -> list[str]:
        candidates = self.submission.candidates.get(self.task.name, {})
        return [self.submission.get_file_name(candidate) for candidate in candidates.values()]

    def list_inputs(self) -> list[str]:
        if self.answers:
            return super().list_inputs()
        texts = evidence.collect_unassigned_prose(self.submission, self.context.release)
        for _, statement in evidence.find_stray_code(self.submission, self.context.release):
            texts.add(statement.normalized_ast)
        return sorted(texts)

    def _has_code_in_prose(self, file_name: str, student_text: str) -> bool:
        exercise = self.task.name
        passages = self.submission.parsed_files[file_name].passages
        if exercise in passages or re.search(rf"def +{exercise}\b|{exercise} *=", student_text):
            return True
        return NO_TASK in passages and bool(re.search(r"\breturn\b.*\(", passages[NO_TASK].text))
