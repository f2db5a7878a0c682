"""Renders `report.html`, the instructor's summary of a class."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from markupsafe import Markup

from autograder.gradebook.changes import describe_change
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import SubmissionGrade, TaskGrade
from autograder.gradebook.rows import ScoreLog
from autograder.gradebook.scores import ScoreSheet
from autograder.grading.task import Task
from autograder.reports import charts
from autograder.reports.outcomes import find_missing_students
from autograder.reports.review import list_review_items
from autograder.reports.templating import TEMPLATES

MAX_LISTED_MISTAKES = 12
MESSAGE_DETAILS_PATTERN = re.compile(r" at line \d+ of .*?(?=\. |: )|: [A-Z]+\d.*")
"""Matches the parts of a message that vary by student: a source location, or pseudocode labels."""


def render_report(sheet: ScoreSheet) -> bytes:
    gradebook = sheet.gradebook
    submission_grades = gradebook.list_submission_grades()
    mistake_counts = Counter[tuple[str, str]]()
    for submission_grade in submission_grades:
        mistake_counts.update(_find_mistakes(submission_grade))
    page = TEMPLATES.get_template("report.html").render(
        bundle=gradebook.bundle,
        sheet=sheet,
        submission_grades={grade.identity.student: grade for grade in submission_grades},
        status_counts=Counter(map(sheet.get_status, sheet.recipients.by_submission)),
        review_items=list_review_items(gradebook),
        score_logs=_list_score_logs(gradebook),
        describe_change=describe_change,
        missing_students=find_missing_students(gradebook.run.people, sheet.recipients),
        histograms=list(_render_histograms(sheet)),
        mistake_counts=mistake_counts.most_common(MAX_LISTED_MISTAKES),
        curve_charts=list(_render_curve_charts(gradebook)),
    )
    return page.encode(errors="replace")


def _find_mistakes(submission_grade: SubmissionGrade) -> Iterator[tuple[str, str]]:
    """Yield the task number and the message of each mistake that cost automatic points.

    A missing answer does not count, nor does a learning check that fails because of an exercise.
    """
    for task_grade in filter(_has_lost_points, submission_grade.task_grades.values()):
        task = task_grade.task
        result = task_grade.auto_result
        if task.is_learning_check:
            is_mistake = not _has_failing_exercise(submission_grade, task)
        else:
            is_mistake = bool(result.answer)
        if is_mistake and result.messages:
            yield task.number, MESSAGE_DETAILS_PATTERN.sub("", result.messages[0])


def _has_lost_points(task_grade: TaskGrade) -> bool:
    points = task_grade.auto_result.points
    return points is not None and points < task_grade.task.points


def _has_failing_exercise(submission_grade: SubmissionGrade, learning_check: Task) -> bool:
    """Return whether an exercise that `learning_check` depends on lost automatic points.

    The dependencies are the exercises of the same lab, and those in `learning_check.borrows`.
    """
    for task_grade in submission_grade.task_grades.values():
        task = task_grade.task
        is_dependency = task.lab == learning_check.lab or task.name in learning_check.borrows
        if task.is_exercise and is_dependency and _has_lost_points(task_grade):
            return True
    return False


def _list_score_logs(gradebook: Gradebook) -> list[ScoreLog]:
    """Return the score logs, newest first, without the changes of withdrawn students."""
    score_logs = gradebook.database.read_rows(ScoreLog, after=0)
    for log in score_logs:
        log.changes = [change for change in log.changes if change.student in gradebook.attempts]
    return [log for log in reversed(score_logs) if log.changes]


def _render_histograms(sheet: ScoreSheet) -> Iterator[Markup]:
    """Yield a histogram of the automatic scores and one of the final scores.

    A histogram with fewer than two known scores is omitted.
    """
    gradebook = sheet.gradebook
    bundle = gradebook.bundle
    grades = gradebook.list_submission_grades()
    final_scores = [sheet.get_submission_score(grade.identity.student).value for grade in grades]
    series = [
        ("Automatic points", [grade.auto_score for grade in grades], bundle.max_auto_score),
        ("Final scores", final_scores, bundle.max_score),
    ]
    for title, scores, max_score in series:
        known_scores = [score for score in scores if score is not None]
        if len(known_scores) > 1:
            yield charts.render_histogram(gradebook.directory, title, known_scores, max_score)


def _render_curve_charts(gradebook: Gradebook) -> Iterator[tuple[Task, Markup]]:
    """Yield each task that has learning curves, with a chart of all students' curves."""
    caption = "The mean evaluation return, with one line for each student."
    results = [grade.result.grading for grade in gradebook.list_submission_grades()]
    for task in gradebook.bundle.tasks:
        curves = [result.curves[task.name] for result in results if task.name in result.curves]
        if curves:
            yield task, charts.render_learning_curves(gradebook, task.lab, curves, caption)
