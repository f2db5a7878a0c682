"""Writes the students' feedback pages.

The template's context contains no answer key and no model answer, so the page cannot leak one.
"""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any

from markupsafe import Markup

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import GradeState, SubmissionGrade, TaskGrade
from autograder.gradebook.regrades import RegradeRequest, list_regrade_requests
from autograder.gradebook.scores import FinalScore, ScoreSheet
from autograder.gradebook.timeline import format_time, localize_time
from autograder.grading.results import PendingReason
from autograder.lms.gradebook import scale_score
from autograder.lms.names import LMSUser
from autograder.reports import charts
from autograder.reports.answers import encode_data_url, render_answer
from autograder.reports.templating import TEMPLATES
from autograder.storage.digests import hash_content, hash_data
from autograder.storage.file_names import sanitize_file_name
from common.files import write_atomically

MAX_IMAGE_BYTES = 4 * 2**20
PACKAGE_DIRECTORY = Path(__file__).parent
SOURCE_PATHS = sorted([*PACKAGE_DIRECTORY.glob("*.py"), *PACKAGE_DIRECTORY.glob("*/*.html")])
SOURCE_DIGEST = hash_content(b"".join(path.read_bytes() for path in SOURCE_PATHS))


FILE_REASONS = (PendingReason.UNREAD_FILE, PendingReason.EMPTY_SUBMISSION)
"""The reasons that concern the files as a whole, so that every task would repeat their message."""
RESUBMISSION_ADVICE = (
    "Run submit.py again, check that its receipt lists your answers, and ask your instructor "
    "whether you may submit the new submission.zip."
)


class FeedbackWriter:
    """Writes the feedback pages of a class, with the scores in `sheet`."""

    def __init__(self, sheet: ScoreSheet) -> None:
        self.sheet = sheet
        self.gradebook = sheet.gradebook
        self._regrades = defaultdict[str, list[RegradeRequest]](list)
        for request in list_regrade_requests(self.gradebook):
            self._regrades[request.student].append(request)

    def write_pages(self, submission_grade: SubmissionGrade) -> dict[LMSUser | None, Path]:
        """Write the submission's page, and one for each group member with another score.

        Return the paths, keyed by that member, or by `None` for the submission's page.
        """
        student = submission_grade.identity.student
        directory = self.gradebook.directory / sanitize_file_name(student)
        paths: dict[LMSUser | None, Path] = {None: directory / "feedback.html"}
        differing_scores = self.sheet.get_differing_scores(student)
        context = self.build_context(submission_grade, self.sheet.get_submission_score(student))
        context["has_personal_pages"] = bool(differing_scores)
        self._write_page(paths[None], context, submission_grade)
        for user, score in differing_scores.items():
            paths[user] = directory / sanitize_file_name(f"feedback-{user.id}.html")
            context = self.build_context(submission_grade, score) | {"name": user.name or user.id}
            self._write_page(paths[user], context, submission_grade)
        for stale_path in set(directory.glob("feedback-*.html")).difference(paths.values()):
            stale_path.unlink()
        return paths

    def build_context(self, submission_grade: SubmissionGrade, score: FinalScore) -> dict[str, Any]:
        """Return the context of `feedback.html`, except the rendered answers."""
        run = self.gradebook.run
        max_score = self.gradebook.bundle.max_score
        identity = submission_grade.identity
        task_grades = submission_grade.task_grades.values()
        tasks = [build_task_context(task_grade, run.show_rubric) for task_grade in task_grades]
        if _is_empty(submission_grade):
            tasks = [task | {"messages": []} for task in tasks]
        scaled_score = None
        if score.value is not None and run.scaled_total:
            scaled_score = scale_score(score.value, max_score, run.scaled_total)
        return {
            "course": self.gradebook.bundle.course,
            "name": identity.name or identity.student,
            "score": score.value,
            "terms": score.terms,
            "partial_score": sum(task_grade.points or 0 for task_grade in task_grades),
            "max_score": max_score,
            "scaled_score": scaled_score,
            "scaled_total": run.scaled_total,
            "unmet_minimums": score.unmet_minimums,
            "timing": self._describe_timing(identity.student),
            "has_personal_pages": False,
            "regrades": self._regrades[identity.student],
            "tasks": tasks,
            "notes": _list_notes(submission_grade),
            "file_statuses": submission_grade.result.file_statuses,
        }

    def _describe_timing(self, student: str) -> str:
        """State the deadline and the submission times, if the late rules apply to any of them."""
        timeline = self.sheet.get_timeline(student)
        is_second_late = timeline.has_second_attempt and timeline.second_late_days
        is_late = timeline.first_late_days or is_second_late
        if not (self.gradebook.run.late and timeline.due and is_late):
            return ""
        due = format_time(localize_time(timeline.due, self.sheet.time_zone))
        return f"Your deadline was {due}. Submitted {timeline.describe_lateness()}."

    def _write_page(self, path: Path, context: dict[str, Any], grade: SubmissionGrade) -> None:
        """Write the page to `path`, unless it is up to date.

        Rendering is slow, so a page ends with a digest of its inputs, which serves as a cache key.
        """
        input_digest = hash_data([SOURCE_DIGEST, context, grade.result])[:16]
        trailer = f"<!-- {input_digest} -->\n".encode()
        if path.exists() and path.read_bytes().endswith(trailer):
            return
        answers = {
            name: _render_task_answer(self.gradebook, task_grade)
            for name, task_grade in grade.task_grades.items()
        }
        page = TEMPLATES.get_template("feedback.html").render(**context, answers=answers)
        write_atomically(path, page.encode(errors="replace") + trailer)


def _is_empty(submission_grade: SubmissionGrade) -> bool:
    """Return whether the submission has no answer, no points and no file for a marker to read."""
    task_grades = submission_grade.task_grades.values()
    has_work = any(grade.auto_result.answer or grade.points for grade in task_grades)
    return not (has_work or submission_grade.result.grading.manual_review_files)


def _list_notes(submission_grade: SubmissionGrade) -> list[str]:
    """Return the notes on the submitted files, with advice if they are empty or damaged."""
    notes = list(submission_grade.result.grading.notes)
    if _is_empty(submission_grade):
        return [*notes, f"No answer was found in your files. {RESUBMISSION_ADVICE}"]
    affected_grades = [
        grade
        for grade in submission_grade.task_grades.values()
        if grade.auto_result.reason in FILE_REASONS and (grade.points or 0) < grade.task.points
    ]
    if any(grade.auto_result.needs_review for grade in affected_grades):
        return [*notes, f"Some of your answers could not be read. {RESUBMISSION_ADVICE}"]
    if any(grade.points is None for grade in affected_grades):
        return [*notes, "A marker will look for the remaining answers in your documents."]
    return notes


def build_task_context(task_grade: TaskGrade, show_rubric: bool) -> dict[str, Any]:
    task = task_grade.task
    has_auto_points = task_grade.auto_result.points is not None
    return {
        "name": task.name,
        "number": task.number,
        "title": task.title,
        "max_score": task.points,
        "points": task_grade.points,
        "messages": _select_messages(task_grade),
        "quote": task_grade.auto_result.quote,
        "is_overridden": task_grade.state is GradeState.MANUAL and has_auto_points,
        "rubric": _build_rubric_rows(task_grade, show_rubric),
        "comment": task_grade.comment,
    }


def _select_messages(task_grade: TaskGrade) -> list[str]:
    """Return the grader's messages for the student's feedback.

    If a marker graded a task without automatic points, return the `diagnosis` instead, or no
    messages if the marker gave full points.
    """
    result = task_grade.auto_result
    if result.reason in FILE_REASONS:
        return []
    if task_grade.state is not GradeState.MANUAL or result.points is not None:
        return result.messages
    has_lost_points = (task_grade.points or 0) < task_grade.task.points
    return result.diagnosis if has_lost_points else []


def _build_rubric_rows(task_grade: TaskGrade, show_text: bool) -> list[dict[str, Any]]:
    """Return the template context of each rubric row of a final grade.

    A deduction is listed only if it applies. If `show_text` is false, each row's text is replaced
    with its number.
    """
    if task_grade.shares is None or not task_grade.state.is_final:
        return []
    rows = []
    for row_number, row in enumerate(task_grade.rubric, 1):
        share = task_grade.shares.get(row.key, 0)
        if row.points > 0 or share:
            text = row.text if show_text else f"Criterion {row_number}"
            rows.append({"text": text, "share": share, "points": row.points})
    return rows


def _render_task_answer(gradebook: Gradebook, task_grade: TaskGrade) -> Markup:
    def embed_image(digest: str) -> str | None:
        data = gradebook.database.read_file(digest, MAX_IMAGE_BYTES + 1)
        return encode_data_url(data) if len(data) <= MAX_IMAGE_BYTES else None

    if curve := task_grade.result_row.result.grading.curves.get(task_grade.task.name):
        caption = "The mean evaluation return with your functions."
        return charts.render_learning_curves(gradebook, task_grade.task.lab, [curve], caption)
    return render_answer(task_grade, embed_image)
