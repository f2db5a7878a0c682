"""The marking page's write requests, and their conversion to gradebook actions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import RubricRow, TaskGrade
from autograder.gradebook.rows import Action, ManualGrade, Part, ResultRow, RubricEdit
from autograder.grading.task import Task
from autograder.storage.digests import hash_data
from common.errors import KitError

Key = Annotated[str, Field(min_length=8, max_length=64)]
Share = Annotated[float, Field(ge=0, le=1)]


class ActionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    key: Key
    """The idempotency key. The page repeats a request with this key until it gets a response."""

    def build_action(self, gradebook: Gradebook, marker: str) -> Action:
        return Action(key=self.key, marker=marker, source="page")


class GradeTarget(BaseModel):
    """Identifies one student's answer, in the state in which the page displayed it."""

    task: str
    result_id: int
    max_score: float = Field(ge=0, allow_inf_nan=False)
    seen_action_ids: list[int]
    is_earlier_attempt: bool = False

    @classmethod
    def from_task_grade(cls, task_grade: TaskGrade) -> GradeTarget:
        return cls(
            task=task_grade.task.name,
            result_id=task_grade.result_row.id,
            max_score=task_grade.task.points,
            seen_action_ids=task_grade.active_action_ids,
            is_earlier_attempt=task_grade.is_earlier_attempt,
        )

    def get_task_grade(self, gradebook: Gradebook) -> TaskGrade:
        """Return the current grade, which may have changed since the page displayed it."""
        result_row = get_result_row(self.result_id, gradebook)
        if self.is_earlier_attempt:
            submission_grade = gradebook.build_submission_grade(result_row, is_earlier_attempt=True)
        else:
            submission_grade = gradebook.get_submission_grade(result_row.result.identity.student)
        return submission_grade.task_grades[get_task(self.task, gradebook).name]


class SaveGradeRequest(ActionRequest):
    targets: list[GradeTarget] = Field(min_length=1)
    points: float | None = Field(default=None, ge=0)
    shares: dict[str, Share] | None = None
    is_draft: bool = False
    comment: str | None = Field(default=None, max_length=10_000)
    keep_previous: bool = False
    """True to reconfirm the grade and comment of an earlier answer for the current answer."""
    restore_automatic: bool = False
    """True to clear the manual points, so that the automatic grade counts again."""
    rubric_version: str | None = None
    """The `get_rubric_version` of the displayed rubric. If it is outdated, `shares` is a draft."""

    def build_action(self, gradebook: Gradebook, marker: str) -> Action:
        grades = []
        for target in self.targets:
            grades += self._build_manual_grades(target, target.get_task_grade(gradebook))
        return super().build_action(gradebook, marker).copy_as_new(grades=grades)

    def has_outdated_rubric(self, task_grade: TaskGrade) -> bool:
        current_version = get_rubric_version(task_grade.rubric)
        return self.shares is not None and self.rubric_version not in (None, current_version)

    def _build_manual_grades(self, target: GradeTarget, task_grade: TaskGrade) -> list[ManualGrade]:
        _require_points_in_range(self.points or 0, target.max_score)

        def build_grade(part: Part, **values: Any) -> ManualGrade:
            return ManualGrade(
                student=task_grade.student,
                task=target.task,
                part=part,
                result_id=target.result_id,
                max_score=target.max_score,
                replaces=target.seen_action_ids,
                is_earlier_attempt=target.is_earlier_attempt,
                **values,
            )

        grades = []
        if self.keep_previous:
            grades += task_grade.reconfirm_grades(
                target.seen_action_ids, target.result_id, target.max_score
            )
        cleared_parts: list[Part] = []
        if self.restore_automatic:
            cleared_parts = ["points", "override", "extra"]
        elif self.points is not None or self.shares is not None:
            points = self.points if self.shares is None else None
            is_draft = self.is_draft or self.has_outdated_rubric(task_grade)
            grades.append(
                build_grade("points", points=points, shares=self.shares, is_draft=is_draft)
            )
            cleared_parts = ["override", "extra"]
        grades += map(build_grade, filter(task_grade.list_effective_events, cleared_parts))
        if self.comment is not None:
            grades.append(build_grade("comment", comment=self.comment.strip()))
        return grades


class EditRubricRequest(ActionRequest):
    task: str
    row: Key
    """The key of the rubric row. An unknown key adds a row."""
    text: str = Field(min_length=1, max_length=2000)
    points: float

    def build_action(self, gradebook: Gradebook, marker: str) -> Action:
        max_score = get_task(self.task, gradebook).points
        _require_points_in_range(self.points, max_score)
        edit = RubricEdit(
            task=self.task, key=self.row, text=self.text, points=self.points, max_score=max_score
        )
        return super().build_action(gradebook, marker).copy_as_new(rubric=edit)


class DismissNoticeRequest(ActionRequest):
    notice: Key
    """The `ReviewItem.key` of the notice."""

    def build_action(self, gradebook: Gradebook, marker: str) -> Action:
        return super().build_action(gradebook, marker).copy_as_new(dismisses=self.notice)


class ConfirmPartnersRequest(ActionRequest):
    """Confirms the partners listed in the `ResultRow` whose id is `result`."""

    result: int

    def build_action(self, gradebook: Gradebook, marker: str) -> Action:
        result = get_result_row(self.result, gradebook).result
        partners = {result.identity.student: result.grading.partners}
        return super().build_action(gradebook, marker).copy_as_new(partners=partners)


class ConfirmGradesRequest(ActionRequest):
    """Confirms that the unassigned files of the `ResultRow` with id `result` affect no grade."""

    result: int

    def build_action(self, gradebook: Gradebook, marker: str) -> Action:
        seen_files = get_result_row(self.result, gradebook).get_unread_file_keys()
        return super().build_action(gradebook, marker).copy_as_new(seen_files=seen_files)


def record_action(request: ActionRequest, gradebook: Gradebook, marker: str) -> Action:
    """Store the action of `request`, unless `request.key` exists, and return the stored action."""
    with gradebook.transaction():
        if request.key not in gradebook.actions:
            gradebook.add_rows(request.build_action(gradebook, marker))
    return gradebook.actions[request.key]


def get_task(name: str, gradebook: Gradebook) -> Task:
    for task in gradebook.bundle.tasks:
        if task.name == name:
            return task
    raise KitError(f"The task '{name}' is not in the class's release. Reload the page.")


def get_result_row(result_id: int, gradebook: Gradebook) -> ResultRow:
    result_row = gradebook.results.get(result_id)
    if result_row is None or result_row.result.identity.student not in gradebook.attempts:
        raise KitError(f"Result {result_id} belongs to no student in the class. Reload the page.")
    return result_row


def _require_points_in_range(points: float, max_score: float) -> None:
    if abs(points) > max_score:
        raise KitError(f"Got {points:g} points, but this task is out of {max_score:g} points.")


def get_rubric_version(rubric: Sequence[RubricRow]) -> str:
    return hash_data(list(rubric))[:16]
