"""Describes actions in words, for a student's history and for the messages of undo and redo."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from autograder.gradebook.changes import describe_change
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.rows import Action, Arrangement, ManualGrade, ScoreLog, SubmissionTime
from autograder.gradebook.scores import ScoreSheet
from autograder.gradebook.timeline import format_time, get_time_zone, localize_time
from autograder.grading.results import format_score

POINT_LABELS = {"points": "points", "override": "points as an override", "extra": "extra points"}


class HistoryEntry(NamedTuple):
    time: datetime
    author: str
    text: str
    is_undone: bool = False


def list_history(student: str, sheet: ScoreSheet) -> list[HistoryEntry]:
    """Return everything that happened to the submission `student`, newest first."""
    gradebook = sheet.gradebook
    entries = [
        HistoryEntry(attempt.time, "gailkit", "Imported an upload")
        for attempt in gradebook.attempts[student]
    ]
    for log in gradebook.database.read_rows(ScoreLog, after=0):
        changes = (change for change in log.changes if change.student == student)
        entries += [
            HistoryEntry(log.time, "gailkit", describe_change(change)) for change in changes
        ]

    texts = [
        (action, text)
        for action in gradebook.actions.values()
        for text in _describe_student_changes(action, student, gradebook)
    ]
    for person in sheet.arrangements.index.list_people(student):
        events = sheet.arrangements.history[person]
        texts += [(action, _describe_arrangement(entry, gradebook)) for action, entry in events]
    for action, text in texts:
        is_undone = action.id in gradebook.undone_action_ids
        entries.append(HistoryEntry(action.time, action.marker, _capitalize(text), is_undone))
    return sorted(entries, key=lambda entry: entry.time, reverse=True)


def describe_action(action: Action, gradebook: Gradebook) -> str:
    """Return a short description of `action`, which names no student."""
    if action.grades:
        student = action.grades[0].student
        grades = [grade for grade in action.grades if grade.student == student]
        return "; ".join(_describe_grade(grade, gradebook) for grade in grades[:2])
    if action.arrangements:
        return "; ".join(_describe_arrangement(entry, gradebook) for entry in action.arrangements)
    if action.times:
        return _describe_time(action.times[0], gradebook)
    if action.regrade:
        return "a reply to a regrade request" if action.regrade.request_id else "a regrade request"
    if action.rubric:
        return f"an edit of the rubric row '{action.rubric.text}'"
    if action.flag_decision:
        return f"a decision on a flag: {action.flag_decision.decision}"
    if action.partners:
        return "a confirmation of the partners"
    return "a confirmation of the earlier grades" if action.seen_files else "a dismissed notice"


def _describe_student_changes(action: Action, student: str, gradebook: Gradebook) -> Iterator[str]:
    """Yield a description of each change in `action` to the submission `student`, except drafts."""
    for grade in action.grades:
        if grade.student == student and not grade.is_draft:
            yield _describe_grade(grade, gradebook)
    for entry in action.times:
        if entry.student == student:
            yield _describe_time(entry, gradebook)
    affected_students = [*action.partners, *action.seen_files]
    if action.regrade:
        affected_students.append(action.regrade.student)
    if action.flag_decision:
        affected_students += [action.flag_decision.student, action.flag_decision.classmate]
    if student in affected_students:
        yield describe_action(action, gradebook)


def _describe_grade(grade: ManualGrade, gradebook: Gradebook) -> str:
    task = next((task for task in gradebook.bundle.tasks if task.name == grade.task), None)
    subject = f"task {task.number if task else grade.task}"
    if grade.is_earlier_attempt:
        subject += " of an earlier attempt"
    if grade.part == "comment":
        return f"{subject}, comment: {grade.comment}" if grade.comment else f"{subject}: no comment"
    if grade.shares is not None:
        rubric = gradebook.get_rubric(task) if task else []
        shares = {number: grade.shares.get(row.key, 0) for number, row in enumerate(rubric, 1)}
        rows = [
            str(number) if share == 1 else f"{share:.0%} of {number}"
            for number, share in shares.items()
            if share
        ]
        return f"{subject}: rubric rows {', '.join(rows)}" if rows else f"{subject}: no rubric row"
    if grade.points is None:
        return f"{subject}: the manual grade was removed"
    return f"{subject}: {format_score(grade.points)} {POINT_LABELS[grade.part]}"


def _describe_arrangement(entry: Arrangement, gradebook: Gradebook) -> str:
    if entry.due:
        text = f"an extension until {_format_local_time(entry.due, gradebook)}"
    elif entry.points:
        text = f"an adjustment of {entry.points:+g} points"
    else:
        text = f"the {entry.kind} was removed"
    return f"{text} ({entry.note})" if entry.note else text


def _describe_time(entry: SubmissionTime, gradebook: Gradebook) -> str:
    if entry.time is None:
        return "an upload was accepted as on time"
    return f"the submission time was set to {_format_local_time(entry.time, gradebook)}"


def _format_local_time(time: datetime, gradebook: Gradebook) -> str:
    return format_time(localize_time(time, get_time_zone(gradebook)))


def _capitalize(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}"
