"""Grades one task of one submission. Each module of `kinds/` has a subclass."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

from autograder.grading import evidence, own_runs
from autograder.grading.results import AutogradeResult, PendingReason, request_review
from autograder.grading.task import Task
from autograder.storage.digests import hash_data
from autograder.submission.parsed_submission import ParsedSubmission
from autograder.submission.release_outline import ReleaseOutline, compute_digest

MAX_VERSIONS = 3
"""The maximum number of differing answers to one task that are graded automatically."""
TaskT = TypeVar("TaskT", bound=Task)


@dataclass
class GradingContext:
    """The state that the task graders of one submission share."""

    submission: ParsedSubmission
    release: ReleaseOutline
    is_empty: bool
    """True if the files hold no answer and no release id."""
    has_other_scripts: bool
    """True if the files contain the id of a release whose scripts may have other line numbers."""
    runs_learning_checks: bool
    graders: dict[str, TaskGrader[Task]] = field(default_factory=dict)
    """The grader of each open task, keyed by task name, in grading order."""
    test_results: list[dict[str, AutogradeResult]] = field(default_factory=list)
    """The hidden tests' results by task name, for each version of the student's code."""
    results: dict[str, AutogradeResult] = field(default_factory=dict)
    """The result of `TaskGrader.grade_task` for each task graded so far, keyed by task name."""


class TaskGrader(ABC, Generic[TaskT]):
    """The base class of all task graders. A subclass extracts the answers and grades them."""

    uses_hidden_tests = False
    """True if `context.test_results` must include this task."""

    def __init__(self, task: TaskT, context: GradingContext) -> None:
        self.task = task
        self.context = context
        self.submission = context.submission

    @abstractmethod
    def extract_answers(self) -> dict[str, str]:
        """Return the text of each answer to the task, by the name of its file."""

    @abstractmethod
    def grade_answers(self) -> AutogradeResult:
        """Grade `self.answers`, which is not empty."""

    @abstractmethod
    def review_misplaced_answer(self) -> AutogradeResult | None:
        """Return a review request if a file may contain the missing answer, otherwise `None`."""

    @cached_property
    def answers(self) -> dict[str, str]:
        return self.extract_answers()

    def grade_task(self) -> AutogradeResult:
        """Grade the task from the parsed files alone."""
        return self.grade_answers() if self.answers else self.grade_missing_answer()

    def grade_missing_answer(self) -> AutogradeResult:
        """Return 0 points, or a review request for a misplaced answer or an empty submission."""
        if review := self.review_misplaced_answer():
            return review
        if self.context.is_empty and not self.submission.unparsed_files:
            message = "The grader found nothing of this assignment."
            files = self.submission.parsed_files
            review = request_review(PendingReason.EMPTY_SUBMISSION, message, files)
            return review.model_copy(update={"diagnosis": [message]})
        message = "Not answered: the answer is missing, or is unchanged from the release."
        return AutogradeResult(points=0, messages=[message])

    def request_misplaced_review(
        self, files: Sequence[str], *, needs_review: bool
    ) -> AutogradeResult | None:
        """Return a review request for `files`, which may hold the answer, or `None` if empty."""
        if not files:
            return None
        return request_review(
            PendingReason.MISPLACED_ANSWER,
            f"No answer is in the expected location, but {' or '.join(files[:3])} may hold one.",
            [*files, *self.submission.unparsed_files],
            needs_review=needs_review,
        )

    def merge_versions(self, results: Sequence[AutogradeResult]) -> AutogradeResult:
        """Merge `results`, which has one entry for each version of the answer.

        Return the first grader fault, if any. Request a review if the points differ or there are
        more than `MAX_VERSIONS` answers. Otherwise return the first result.
        """
        for result in results:
            if result.fault:
                return result
        scores = dict.fromkeys(result.points for result in results)
        if len(scores) == 1 and len(self.answers) <= MAX_VERSIONS:
            return results[0]
        score_texts = dict.fromkeys("?" if score is None else f"{score:.3g}" for score in scores)
        message = (
            f"There are different answers in {' and '.join(self.answers)}, worth "
            f"{' or '.join(score_texts)} points, and their order is unknown."
        )
        return request_review(PendingReason.DIFFERENT_VERSIONS, message, self.answers)

    def merge_test_results(self) -> AutogradeResult:
        """Merge the hidden tests' results for all versions of the student's code."""
        name = self.task.name
        return self.merge_versions([results[name] for results in self.context.test_results])

    def list_answer_files(self) -> list[str]:
        """Return the names of the submitted files that hold `self.answers`."""
        return list(self.answers)

    def list_blocking_files(self) -> list[str]:
        """Return the unparsed files that could change this task's points."""
        if self.context.results[self.task.name].points is None:
            return []
        return [name for name in self.submission.unparsed_files if self.is_blocking_file(name)]

    def is_blocking_file(self, name: str) -> bool:
        """Return whether the unparsed file `name` could contain an answer that changes the grade.

        Any file could contain a missing answer, and a file of a later attempt replaces an answer. A
        file of the same attempt blocks only if it is not human-readable and points were lost.
        """
        result = self.context.results[self.task.name]
        recency = self.submission.recency
        answer_files = self.list_answer_files()
        if not answer_files or result.is_partial:
            return True
        answer_recency = max(recency[answer_file] for answer_file in answer_files)
        is_readable = self.submission.unparsed_files[name].is_human_readable
        has_full_points = result.points == self.task.points
        if recency[name] > answer_recency:
            # A later report can replace a text answer, but not correct code or a run.
            return self.task.answer_format == "text" or not (is_readable and has_full_points)
        return recency[name] == answer_recency and not is_readable and not has_full_points

    def list_inputs(self) -> list[str]:
        """Return the texts that the grade depends on. A change invalidates a manual grade."""
        return list(self.answers.values())

    def format_answers(self) -> str:
        """Return the answer text that is displayed on the marking page and in the feedback."""
        if len(self.answers) == 1:
            return "".join(self.answers.values())
        return "\n\n".join(f"[{name}]\n{text}" for name, text in self.answers.items())

    def build_final_result(self) -> AutogradeResult:
        """Return the task's result, or a request for review if an unparsed file could change it."""
        result = self._attach_answer(self.context.results[self.task.name])
        if files := self.list_blocking_files():
            deferred = evidence.defer_for_unread_files(result, files, self.submission)
            return self._attach_answer(deferred)
        return result

    def _attach_answer(self, result: AutogradeResult) -> AutogradeResult:
        """Copy `result` with the answer, the files for the marker and the digest of the inputs."""
        submission = self.submission
        images = [
            image
            for name, text in self.answers.items()
            for image in submission.resolve_image_links(name, text).values()
            if image
        ]
        image_digests = [
            compute_digest(submission.files[image]) for image in images if image in submission.files
        ]
        figures = own_runs.collect_captions(self.task, submission)
        input_words = [*" ".join(self.list_inputs()).split(), *image_digests, *figures]
        unparsed_files = list(submission.unparsed_files) if result.points is None else []
        return result.model_copy(
            update={
                # Adding 0.0 turns an integer, or a negative zero, into a plain float.
                "points": None if result.points is None else round(result.points, 2) + 0.0,
                "answer": self.format_answers(),
                "files": list(dict.fromkeys([*images, *result.files, *unparsed_files, *figures])),
                "figures": figures,
                "input_digest": hash_data(input_words)[:12],
                "input_words": input_words,
            }
        )


class TextAnswerGrader(TaskGrader[TaskT]):
    """The base class for a task that is answered under its heading, or in a Markdown cell."""

    def extract_answers(self) -> dict[str, str]:
        passages = self.submission.answers.get(self.task.name, {})
        return {name: passage.text for name, passage in passages.items()}

    def list_candidate_files(self) -> list[str]:
        """Return the names of the files whose text may contain a misplaced answer to this task."""
        return list(self.submission.get_student_text())

    def review_misplaced_answer(self) -> AutogradeResult | None:
        return self.request_misplaced_review(self.list_candidate_files(), needs_review=False)

    def list_inputs(self) -> list[str]:
        if self.answers:
            return super().list_inputs()
        texts = evidence.collect_unassigned_prose(self.submission, self.context.release)
        for parsed_file in self.submission.parsed_files.values():
            texts.update(parsed_file.comments)
        return sorted(texts)
