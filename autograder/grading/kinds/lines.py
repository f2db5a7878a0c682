"""The task kind `lines`: the student matches pseudocode statements to line numbers."""

from __future__ import annotations

import re
from typing import Any

from autograder.grading.line_numbers import format_line_ranges, grade_line_numbers
from autograder.grading.results import AutogradeResult, PendingReason, request_review
from autograder.grading.task import Task
from autograder.grading.task_grader import TextAnswerGrader
from autograder.grading.task_source import (
    LabContext,
    NotebookCell,
    TaskSource,
)

LINE_NUMBER_PATTERN = r"(?<![\d.])\d{2,3}(?!\d)"


class LinesTask(Task):
    """A line-number task. `statements` holds the pseudocode and the expected line numbers."""


class LinesSource(TaskSource):
    pseudocode: str
    """The name of one of the lab's `[[pseudocode.NAME]]` lists."""

    @property
    def secret_pseudocode_names(self) -> list[str]:
        return [self.pseudocode]

    def build_extra_fields(self, lab: LabContext, points: float) -> dict[str, Any]:
        return {"statements": lab.resolve_pseudocode(self.pseudocode)}

    def build_cells(self, task: Task, lab: LabContext) -> list[NotebookCell]:
        functions = ", ".join(f"{lab.module}.{name}" for name in lab.listing)
        return [
            NotebookCell("code", f"{self.name}_listing", f"show_lines({functions})", role="locked"),
            # The cell is plain because nbgrader demands a manual grade for a Markdown answer.
            NotebookCell("markdown", self.name, self.render_placeholder(task)),
        ]

    def render_placeholder(self, task: Task) -> str:
        return "\n".join(f"- {statement.label}:" for statement in task.statements)

    def render_model_answer(self, task: Task) -> str:
        return "\n".join(
            f"- {statement.label}: {format_line_ranges(statement.lines)}"
            for statement in task.statements
        )


class LinesGrader(TextAnswerGrader[LinesTask]):
    @property
    def _label_pattern(self) -> str:
        labels = "|".join(re.escape(statement.label) for statement in self.task.statements)
        return rf"(?i:\b({labels})\b)"

    def grade_answers(self) -> AutogradeResult:
        released_script = self.context.release.texts[self.task.script]
        student_scripts = self.submission.scripts.values()
        results = [
            grade_line_numbers(self.task, answer, released_script, student_scripts)
            for answer in self.answers.values()
        ]
        result = self.merge_versions(results)
        if result.points in (None, self.task.points):
            return result
        if self.context.has_other_scripts:
            message = "These numbers may refer to another release of the script."
            return request_review(PendingReason.UNCLEAR_LINE_NUMBERS, message)
        if result.is_partial and (files := self._list_files_with_labels()):
            message = f"More of this answer may be elsewhere in {files[0]}."
            return request_review(PendingReason.MISPLACED_ANSWER, message, files)
        return result

    def list_candidate_files(self) -> list[str]:
        pattern = f"{self._label_pattern}|{LINE_NUMBER_PATTERN}"
        texts = self.submission.get_student_text()
        return [name for name, text in texts.items() if re.search(pattern, text)]

    def _list_files_with_labels(self) -> list[str]:
        """Return the names of the files that contain a pseudocode label outside this answer."""
        texts = self.submission.get_student_text(excluded_task=self.task.name)
        return [name for name, text in texts.items() if re.search(self._label_pattern, text)]
