"""The write requests of a student's page: deadlines, adjustments, regrades and flag decisions."""

from __future__ import annotations

from typing import Annotated

from pydantic import StringConstraints

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.regrades import list_regrade_requests
from autograder.gradebook.rows import (
    Action,
    Arrangement,
    FlagDecision,
    RegradeMessage,
    SubmissionTime,
)
from autograder.gradebook.scores import ScoreSheet
from autograder.gradebook.student_imports import require_later_deadline, require_past_time
from autograder.gradebook.timeline import get_time_zone
from autograder.lms.table import parse_possible_numbers
from autograder.lms.times import parse_time
from autograder.reports.review import create_flag_item
from autograder.similarity.flags import collect_flags
from autograder.web.requests import ActionRequest, Key, get_result_row, get_task
from common.errors import KitError

Note = Annotated[str, StringConstraints(strip_whitespace=True, max_length=10_000)]
Text = Annotated[Note, StringConstraints(min_length=1)]


class ArrangementRequest(ActionRequest):
    """Sets the extension and the adjustment of one recipient of the result with id `result`."""

    result: int
    person_index: int
    due: Note
    adjustment: Note
    note: Note

    def build_action(self, gradebook: Gradebook, marker: str) -> Action:
        sheet = ScoreSheet(gradebook)
        arrangements = sheet.arrangements
        people = arrangements.index.list_people(_get_student(self.result, gradebook))
        if self.person_index not in range(len(people)):
            raise KitError("The group has changed. Reload the page.")
        person = people[self.person_index]
        student, name = (person, "") if isinstance(person, str) else (person.id, person.name)
        due = parse_time(self.due, sheet.time_zone, is_deadline=True) if self.due else None
        require_later_deadline(due, gradebook, "The new deadline")
        numbers = parse_possible_numbers(self.adjustment or "0")
        if len(numbers) != 1:
            raise KitError(
                f"The adjustment is '{self.adjustment}'; expected a number such as -2.5."
            )
        points = numbers.pop()
        entry = Arrangement(student=student, name=name, kind="extension", note=self.note)
        entries = []
        if due != arrangements.get_extension(person):
            entries.append(entry.model_copy(update={"due": due}))
        if points != arrangements.get_adjustment(person):
            entries.append(entry.model_copy(update={"kind": "adjustment", "points": points}))
        if not entries:
            raise KitError("Neither the deadline nor the adjustment has changed.")
        return super().build_action(gradebook, marker).copy_as_new(arrangements=entries)


class SubmissionTimeRequest(ActionRequest):
    """Sets the submission time of the attempts with the ids `attempts`."""

    attempts: list[int]
    time: Note = ""
    """The time as the marker typed it, or "" to accept the attempts as on time."""

    def build_action(self, gradebook: Gradebook, marker: str) -> Action:
        zone = get_time_zone(gradebook)
        time = parse_time(self.time, zone, is_deadline=False) if self.time else None
        require_past_time(time, gradebook, "The submission time")
        entries = [
            SubmissionTime(student=student, attempt_id=attempt.id, time=time)
            for student, attempts in gradebook.attempts.items()
            for attempt in attempts
            if attempt.id in self.attempts
        ]
        return super().build_action(gradebook, marker).copy_as_new(times=entries)


class RecordRegradeRequest(ActionRequest):
    result: int
    task: str
    """The name of the disputed task, or "" for the whole submission."""
    text: Text

    def build_action(self, gradebook: Gradebook, marker: str) -> Action:
        message = RegradeMessage(
            student=_get_student(self.result, gradebook),
            task=self.task and get_task(self.task, gradebook).name,
            text=self.text,
        )
        return super().build_action(gradebook, marker).copy_as_new(regrade=message)


class ReplyToRegradeRequest(ActionRequest):
    request_id: int
    text: Text

    def build_action(self, gradebook: Gradebook, marker: str) -> Action:
        for request in list_regrade_requests(gradebook):
            if request.action_id == self.request_id:
                message = RegradeMessage(
                    student=request.student,
                    task=request.task_name,
                    text=self.text,
                    request_id=self.request_id,
                )
                return super().build_action(gradebook, marker).copy_as_new(regrade=message)
        raise KitError("That regrade request was undone. Reload the page.")


class DecideFlagRequest(ActionRequest):
    """Stores a decision with the flag's evidence, and takes the flag out of the queue."""

    notice: Key
    """The `ReviewItem.key` of the flag."""
    decision: Text

    def build_action(self, gradebook: Gradebook, marker: str) -> Action:
        for flag in collect_flags(gradebook):
            if create_flag_item(flag, gradebook).key == self.notice:
                decision = FlagDecision(
                    student=flag.student,
                    classmate=flag.classmate,
                    external_source=flag.external_source,
                    reason=flag.reason,
                    passages=list(flag.passages),
                    decision=self.decision,
                )
                action = super().build_action(gradebook, marker)
                return action.copy_as_new(dismisses=self.notice, flag_decision=decision)
        raise KitError("The files have changed since this flag was shown. Reload the page.")


def _get_student(result_id: int, gradebook: Gradebook) -> str:
    return get_result_row(result_id, gradebook).result.identity.student
