"""Records each change of a student's score, with its cause."""

from __future__ import annotations

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import GradeState, SubmissionGrade, TaskGrade, sum_points
from autograder.gradebook.inputs import describe_changes
from autograder.gradebook.rows import ScoreChange, ScoreLog, TaskScore
from autograder.gradebook.scores import ScoreSheet
from autograder.grading.results import format_score


def record_score_changes(gradebook: Gradebook) -> list[ScoreChange]:
    """Store the current scores, and return their changes since the previous call.

    The first manual grade for a pending task does not count as a change.
    """
    with gradebook.transaction():
        logged_scores: dict[str, dict[str, TaskScore]] = {}
        logged_totals: dict[str, float | None] = {}
        for score_log in gradebook.database.read_rows(ScoreLog, after=0):
            logged_scores |= score_log.scores
            logged_totals |= score_log.totals
        sheet = ScoreSheet(gradebook)
        log = ScoreLog(scores={}, changes=[])
        for submission_grade in gradebook.list_submission_grades():
            student = submission_grade.identity.student
            old_scores = logged_scores.get(student, {})
            new_scores = {
                name: _create_task_score(task_grade)
                for name, task_grade in submission_grade.task_grades.items()
            }
            old_points = sum_points(score.points for score in old_scores.values())
            before = logged_totals.get(student, old_points if old_scores else None)
            after = sheet.get_submission_score(student).value
            if new_scores != old_scores or before != after:
                log.scores[student] = new_scores
                log.totals[student] = after
            reasons = _list_task_changes(old_scores, submission_grade, gradebook)
            has_same_points = old_points == submission_grade.total_points
            if not reasons and has_same_points and before not in (None, after):
                reasons = ["A deadline, a submission time, a late rule or an adjustment changed."]
            if reasons:
                change = ScoreChange(student=student, before=before, after=after, reasons=reasons)
                log.changes.append(change)
        if log.scores:
            gradebook.add_rows(log)
    return log.changes


def describe_change(change: ScoreChange) -> str:
    """Describe `change`: the old and new score if they differ, then each task's change."""
    sentences = list(change.reasons)
    if change.before != change.after:
        sentences.insert(0, f"Score {_format_transition(change.before, change.after)}.")
    return " ".join(sentences)


def _create_task_score(task_grade: TaskGrade) -> TaskScore:
    return TaskScore(
        points=task_grade.points,
        result_id=task_grade.result_row.id,
        action_ids=task_grade.active_action_ids,
        max_score=task_grade.task.points,
    )


def _list_task_changes(
    old_scores: dict[str, TaskScore], submission_grade: SubmissionGrade, gradebook: Gradebook
) -> list[str]:
    """Describe each task whose points differ from `old_scores`, which is keyed by task name."""
    reasons = []
    for name, task_grade in submission_grade.task_grades.items():
        old_score = old_scores.get(name)
        if old_score is None or old_score.points == task_grade.points:
            continue
        if old_score.points is None and task_grade.state is GradeState.MANUAL:
            continue
        transition = _format_transition(old_score.points, task_grade.points)
        cause = _describe_cause(old_score, task_grade, gradebook)
        reasons.append(f"Task {task_grade.task.number} {transition}: {cause}.")
    return reasons


def _describe_cause(old_score: TaskScore, task_grade: TaskGrade, gradebook: Gradebook) -> str:
    """Return a clause that says why the points of `task_grade` differ from `old_score`."""
    old_row = gradebook.results[old_score.result_id]
    has_same_actions = old_score.action_ids == task_grade.active_action_ids
    if changes := task_grade.find_changes_since(old_row):
        return describe_changes(changes)
    if has_same_actions and not task_grade.result_row.has_same_files(old_row):
        return "other files were submitted"
    if old_score.max_score != task_grade.task.points:
        return f"the task is now out of {format_score(task_grade.task.points)}"
    if not has_same_actions:
        return _describe_manual_change(task_grade)
    if task_grade.shares is not None:
        return "the rubric changed"
    if old_row.result.grader_fingerprint != gradebook.run.grader_fingerprint:
        return "the hidden tests or the settings changed"
    return "it was graded again"


def _describe_manual_change(task_grade: TaskGrade) -> str:
    markers = dict.fromkeys(event.action.marker for event in task_grade.deciding_events)
    marker_names = " and ".join(markers)
    cause = f"graded by {marker_names}" if marker_names else "a manual grade was removed"
    return f"{cause}, who disagree" if task_grade.state is GradeState.CONFLICT else cause


def _format_transition(before: float | None, after: float | None) -> str:
    return f"from {format_score(before) or 'pending'} to {format_score(after) or 'pending'}"
