"""Combines automatic results and manual grades into task grades and submission grades.

A manual grade replaces only the manual grades that its marker saw. Concurrent grades therefore all
stay active, and `TaskGrade.state` says whether they agree.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from autograder.gradebook.inputs import InputChange, describe_changes, find_changes
from autograder.gradebook.rows import PARTS, Action, ManualGrade, Part, ResultRow
from autograder.grading.bundle import ReleaseBundle
from autograder.grading.results import (
    REVIEW_NOTICE,
    AutogradeResult,
    Identity,
    StudentResult,
    format_score,
)
from autograder.grading.task import Task

MAX_ROUNDING_ERROR = 0.005
"""The largest error in the points of one rubric row, which are rounded to two decimals."""


class GradeState(Enum):
    AUTOMATIC = "automatic"
    MANUAL = "marked"
    UNGRADED = "unmarked"
    DRAFT = "begun"
    NEEDS_REVIEW = "undecided"
    """The grader could not determine the points, and requested a manual review."""
    OUTDATED = "changed"
    """The answer or the task's maximum score changed after the manual grade was given."""
    CONFLICT = "conflict"
    """Concurrent manual grades give different points."""
    FAULT = "error"
    """Grading failed because of an error in the grader or on the host."""

    @property
    def is_final(self) -> bool:
        return self in (GradeState.AUTOMATIC, GradeState.MANUAL)


STATES_BY_STATUS = {
    "error": {GradeState.FAULT},
    "review": {GradeState.NEEDS_REVIEW, GradeState.OUTDATED, GradeState.CONFLICT},
    "pending": {GradeState.UNGRADED, GradeState.DRAFT},
}
"""The task states that imply each submission status, keyed by status.

A submission has the first status that matches any of its tasks, or else "complete".
"""


class RubricRow(NamedTuple):
    key: str
    text: str
    points: float


class GradeEvent(NamedTuple):
    """A manual grade with the action that recorded it."""

    action: Action
    grade: ManualGrade
    seen_result: ResultRow | None
    """The result row that the marker graded (`grade.result_id`), or `None` if it is unknown."""


@dataclass
class TaskGrade:
    """The grade of one student on one task."""

    task: Task
    auto_result: AutogradeResult
    result_row: ResultRow
    rubric: Sequence[RubricRow]
    events: Sequence[GradeEvent]
    """The manual grades that have not been undone, oldest first."""
    result_history: Sequence[ResultRow] = ()
    """All of the student's result rows, oldest first."""
    is_earlier_attempt: bool = False
    """True if this is the grade of an earlier attempt, which counts besides the latest one."""

    @property
    def student(self) -> str:
        return self.result_row.result.identity.student

    @cached_property
    def active_events(self) -> list[GradeEvent]:
        """The `events` that no other event for the same grade part has replaced."""
        replaced = {
            (event.grade.part, action_id)
            for event in self.events
            for action_id in event.grade.replaces
        }
        return [
            event for event in self.events if (event.grade.part, event.action.id) not in replaced
        ]

    @property
    def active_action_ids(self) -> list[int]:
        """The sorted action ids of `active_events`, for `ManualGrade.replaces` of a new grade."""
        return sorted({event.action.id for event in self.active_events})

    def find_changes_since(self, earlier: ResultRow) -> list[InputChange]:
        """Return the changes of the task's inputs from `earlier` to `result_row`.

        Different gailkit versions may represent equal inputs differently. The inputs therefore
        count as unchanged if some row of `result_history` matches both rows.
        """
        changes = find_changes(self.task, earlier, self.result_row)
        if not changes:
            return []
        for intermediate in self.result_history:
            matches_earlier = not find_changes(self.task, earlier, intermediate)
            if matches_earlier and not find_changes(self.task, intermediate, self.result_row):
                return []
        return changes

    def has_same_inputs(self, earlier: ResultRow | None) -> bool:
        return earlier is not None and not self.find_changes_since(earlier)

    def is_current(self, event: GradeEvent) -> bool:
        """Return whether `event` applies to the task's current inputs, rubric and maximum score.

        Rubric shares scale with the maximum score, but directly entered points do not.
        """
        grade = event.grade
        has_same_scale = grade.points is None or grade.max_score == self.task.points
        has_known_rows = set(grade.shares or {}) <= {row.key for row in self.rubric}
        return has_same_scale and has_known_rows and self.has_same_inputs(event.seen_result)

    def list_effective_events(self, part: Part) -> list[GradeEvent]:
        """Return the active, non-empty events of `part` that have the highest precedence.

        The precedence is: current non-draft grades, then current drafts, then outdated grades.
        """
        events = [
            event
            for event in self.active_events
            if event.grade.part == part and not event.grade.is_empty
        ]
        current_events = [event for event in events if self.is_current(event)]
        return _exclude_drafts(current_events) or current_events or events

    def compute_points(self, event: GradeEvent) -> float:
        """Return the points entered in `event`, or its rubric total clipped to [0, task.points]."""
        shares = event.grade.shares
        if shares is None:
            return event.grade.points or 0
        total = sum(row.points * shares.get(row.key, 0) for row in self.rubric)
        meets_all_rows = all(shares.get(row.key) == 1 for row in self.rubric if row.points > 0)
        tolerance = MAX_ROUNDING_ERROR * len(self.rubric)
        if meets_all_rows and abs(total - self.task.points) <= tolerance:
            return self.task.points
        return round(min(max(total, 0), self.task.points), 2)

    def get_agreed_points(self, part: Part) -> float | None:
        """Return the points that all effective non-draft grades of `part` give.

        Return `None` if there is no such grade, or if the grades differ.
        """
        finished_events = _exclude_drafts(self.list_effective_events(part))
        distinct_points = {self.compute_points(event) for event in finished_events}
        return distinct_points.pop() if len(distinct_points) == 1 else None

    @cached_property
    def deciding_events(self) -> list[GradeEvent]:
        """The events that determine `points`: the overrides, or else points and extra credit."""
        if overrides := self.list_effective_events("override"):
            return overrides
        return [*self.list_effective_events("points"), *self.list_effective_events("extra")]

    @cached_property
    def state(self) -> GradeState:
        finished_events = _exclude_drafts(self.deciding_events)
        parts = {event.grade.part for event in finished_events}
        if not all(map(self.is_current, finished_events)):
            return GradeState.OUTDATED
        if any(self.get_agreed_points(part) is None for part in parts):
            return GradeState.CONFLICT
        if parts - {"extra"}:
            return GradeState.MANUAL
        if self.auto_result.points is not None:
            return GradeState.MANUAL if parts else GradeState.AUTOMATIC
        if self.auto_result.fault:
            return GradeState.FAULT
        if self.auto_result.needs_review:
            return GradeState.NEEDS_REVIEW
        if any(map(self.is_current, self.list_effective_events("points"))):
            return GradeState.DRAFT
        return GradeState.UNGRADED

    @cached_property
    def points(self) -> float | None:
        """The final points, or `None` while `state` is not final."""
        if not self.state.is_final:
            return None
        if (override := self.get_agreed_points("override")) is not None:
            return override
        manual_points = self.get_agreed_points("points")
        base_points = self.auto_result.points if manual_points is None else manual_points
        return (base_points or 0) + (self.get_agreed_points("extra") or 0)

    @cached_property
    def unseen_files(self) -> list[str]:
        """The names of the unassigned files that were submitted after this task was graded."""
        if not self.state.is_final:
            return []
        seen_results = [
            event.seen_result
            for event in _exclude_drafts(self.deciding_events)
            if event.seen_result and event.grade.part != "extra"
        ]
        if not seen_results:
            return self.auto_result.unseen_files
        if any(map(self.result_row.has_same_files, seen_results)):
            return []
        return [
            name
            for name in self.result_row.result.grading.unassigned_files
            if not any(row.has_file_from(self.result_row, name) for row in seen_results)
        ]

    @property
    def shares(self) -> dict[str, float] | None:
        """The fraction of each rubric row that the final or draft grade awards, keyed by row key.

        It is `None` if there is no rubric grade, or if the grade is conflicting or outdated.
        """
        rubric_events = [event for event in self.deciding_events if event.grade.shares is not None]
        if not rubric_events or self.state in (GradeState.CONFLICT, GradeState.OUTDATED):
            return None
        latest_event = rubric_events[-1]
        return latest_event.grade.shares if self.is_current(latest_event) else None

    @cached_property
    def entered_comment(self) -> str:
        """The markers' distinct comments, joined by blank lines, including outdated comments."""
        comments = [event.grade.comment for event in self.list_effective_events("comment")]
        return "\n\n".join(dict.fromkeys(comments))

    @property
    def has_outdated_comment(self) -> bool:
        return not all(map(self.is_current, self.list_effective_events("comment")))

    @property
    def comment(self) -> str:
        """The comment for the student's feedback, or "" if the entered comment is outdated."""
        return "" if self.has_outdated_comment else self.entered_comment

    @property
    def grader_messages(self) -> list[str]:
        """The grader's messages without `REVIEW_NOTICE`."""
        messages = self.auto_result.messages
        return [message.removesuffix(REVIEW_NOTICE).strip() for message in messages]

    @property
    def review_message(self) -> str:
        """The reason why a marker must review this task, or "" if there is none."""
        if self.state is GradeState.CONFLICT:
            return f"The manual grades disagree: {self._format_manual_grades()}."
        if self.state is GradeState.OUTDATED:
            cause = self._describe_staleness(self.deciding_events)
            message = f"{cause}: {self._format_manual_grades()}."
            if self.auto_result.points is not None:
                message += f" The automatic grade is now {format_score(self.auto_result.points)}."
            return message
        if self.state is GradeState.FAULT:
            return f"The grader failed: {self.auto_result.fault}"
        if self.state is GradeState.NEEDS_REVIEW:
            return f"The grader cannot decide. {self.grader_messages[0]}"
        if self.has_outdated_comment:
            cause = self._describe_staleness(self.list_effective_events("comment"))
            return f"{cause}, so its comment is withheld from the feedback."
        return ""

    def _format_manual_grades(self) -> str:
        """Format the points and markers of `deciding_events`: "7 from kim and 2 extra from lee"."""
        texts = []
        for event in self.deciding_events:
            points = format_score(self.compute_points(event))
            suffix = " extra" if event.grade.part == "extra" else ""
            texts.append(f"{points}{suffix} from {event.action.marker}")
        return " and ".join(texts)

    def _describe_staleness(self, events: Sequence[GradeEvent]) -> str:
        """Return why `events` are outdated, as a sentence without a full stop."""
        seen_results = [event.seen_result for event in events if event.seen_result]
        if len(seen_results) < len(events):
            return "This grade may have been given for another answer"
        changes = [change for row in seen_results for change in self.find_changes_since(row)]
        if not changes:
            return "The task's points or rubric changed after it was graded"
        description = describe_changes(changes)
        return f"{description[0].upper()}{description[1:]} after it was graded"

    def reconfirm_grades(
        self, action_ids: Sequence[int], result_id: int | None, max_score: float
    ) -> list[ManualGrade]:
        """Return copies of the grades of `action_ids`, updated to `result_id` and `max_score`.

        Grades above `max_score` are omitted, except extra credit. Shares of rows that are not in
        `rubric` are dropped.
        """
        seen_events = [event for event in self.events if event.action.id in action_ids]
        seen_task_grade = replace(self, events=seen_events)
        new_fields = {
            "result_id": result_id,
            "max_score": max_score,
            "replaces": list(action_ids),
            "is_earlier_attempt": self.is_earlier_attempt,
        }
        grades = []
        for part in PARTS:
            for event in seen_task_grade.list_effective_events(part):
                grade = event.grade.model_copy(update=new_fields)
                if grade.shares:
                    known_keys = [row.key for row in self.rubric if row.key in grade.shares]
                    grade.shares = {key: grade.shares[key] for key in known_keys}
                if part == "extra" or (grade.points or 0) <= max_score:
                    grades.append(grade)
        return grades


def _exclude_drafts(events: Iterable[GradeEvent]) -> list[GradeEvent]:
    return [event for event in events if not event.grade.is_draft]


def sum_points(points: Iterable[float | None]) -> float | None:
    """Return the sum of `points` to two decimals, or `None` if any of them is `None`."""
    values = list(points)
    if None in values:
        return None
    return round(sum(value or 0 for value in values), 2)


@dataclass
class SubmissionGrade:
    """The grades of one student on all tasks."""

    result_row: ResultRow
    task_grades: dict[str, TaskGrade]
    """The grade of each task, keyed by task name."""
    name: str | None = None
    """The student's name in the LMS's gradebook export, or `None` if it is unknown."""
    seen_files: Collection[str] = ()
    """The `ResultRow.get_file_key` of each file that a marker confirmed as affecting no grade."""

    @cached_property
    def unseen_files(self) -> list[str]:
        """The sorted names in all tasks' `unseen_files` that no marker has confirmed.

        While this list is not empty, `total_points` is `None`.
        """
        names = {name for grade in self.task_grades.values() for name in grade.unseen_files}
        return sorted(
            name for name in names if self.result_row.get_file_key(name) not in self.seen_files
        )

    @property
    def result(self) -> StudentResult:
        return self.result_row.result

    @property
    def identity(self) -> Identity:
        identity = self.result.identity
        return identity.model_copy(update={"name": self.name}) if self.name else identity

    @property
    def auto_score(self) -> float | None:
        """The total automatic points of the automatic tasks, or `None` if any task is pending."""
        grades = self.task_grades.values()
        return sum_points(grade.auto_result.points for grade in grades if grade.task.is_automatic)

    @property
    def task_points(self) -> float | None:
        """The sum of the tasks' points, or `None` if a task is pending."""
        return sum_points(grade.points for grade in self.task_grades.values())

    @property
    def total_points(self) -> float | None:
        """`task_points`, or `None` while `unseen_files` is not empty."""
        return None if self.unseen_files else self.task_points

    @property
    def status(self) -> str:
        """The submission status: a key of `STATES_BY_STATUS`, or "complete"."""
        states = {grade.state for grade in self.task_grades.values()}
        if self.unseen_files:
            states.add(GradeState.NEEDS_REVIEW)
        for status, status_states in STATES_BY_STATUS.items():
            if states & status_states:
                return status
        return "complete"

    def describe_unseen_files(self) -> str:
        """Return the message that asks a marker to check `unseen_files` against the grades."""
        grades = "; ".join(
            f"{task_grade.task.number}: {format_score(task_grade.points)}"
            for task_grade in self.task_grades.values()
            if task_grade.state.is_final
        )
        return (
            f"No marker has seen {', '.join(self.unseen_files)}, which arrived after these grades "
            f"were given, by task: {grades}."
        )

    def list_unmet_minimums(self, bundle: ReleaseBundle) -> list[str]:
        """Describe each part of `bundle.minimum` in which the tasks have too few points."""
        unmet_minimums = []
        grades = self.task_grades.values()
        for part, min_points in bundle.minimum.items():
            points = sum_points(grade.points for grade in grades if grade.task.is_in_part(part))
            if (points or 0) < min_points:
                unmet_minimums.append(f"{format_score(min_points)} in {part}")
        return unmet_minimums
