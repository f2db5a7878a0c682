"""Renders the marking page's templates for the current request."""

from __future__ import annotations

from collections.abc import Sequence

from flask import current_app, render_template, request, url_for
from markupsafe import Markup

from autograder.erasure.database import ERASED_SOURCE
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import GradeState, SubmissionGrade, TaskGrade
from autograder.gradebook.scores import ScoreSheet
from autograder.gradebook.timeline import format_time, get_time_zone, localize_time
from autograder.grading.line_numbers import format_line_ranges
from autograder.grading.task import Task
from autograder.reports import charts
from autograder.reports.answers import IMAGE_HEADER_BYTES, detect_image_type, render_answer
from autograder.reports.review import get_review_message
from autograder.similarity.flags import MODEL_ANSWER, SimilarityFlag
from autograder.submission.formats import FileStatus
from autograder.web import display
from autograder.web.flag_views import FlagView, create_flag_view, list_flag_views
from autograder.web.grading_queue import GradingQueue, has_same_manual_grade
from autograder.web.requests import GradeTarget, get_rubric_version


def get_grading_queue() -> GradingQueue:
    queue: GradingQueue = current_app.config["GRADING_QUEUE"]
    return queue


def get_gradebook() -> Gradebook:
    return get_grading_queue().gradebook


def render_page(template_name: str, **context: object) -> str:
    queue = get_grading_queue()
    return render_template(
        template_name,
        grading_queue=queue,
        bundle=queue.gradebook.bundle,
        show_names=_should_show_names(),
        **context,
    )


def build_answer_response(task_grade: TaskGrade) -> dict[str, object]:
    """Return an answer's HTML, and the initial value of `answer` in `static/mark.js`."""
    queue = get_grading_queue()
    duplicates = queue.find_duplicates(task_grade)
    linked_grades = [other for other in duplicates if has_same_manual_grade(other, task_grade)]
    source_grade = _select_prefill_source(task_grade, duplicates)
    is_prefilled = source_grade is not task_grade
    answer_html, inline_digests = _render_answer_body(task_grade)
    html = render_page(
        "answer.html",
        task_grade=task_grade,
        answer_html=answer_html,
        inline_digests=inline_digests,
        review_message=get_review_message(task_grade),
        duplicate_count=len(linked_grades),
        is_prefilled=is_prefilled,
        diff=None if task_grade.is_earlier_attempt else _render_answer_diff(task_grade),
        related_answers=_render_related_answers(task_grade),
        flag_views=[
            view
            for view in list_student_flags(task_grade.student)
            if view.concerns(task_grade.task)
        ],
    )
    has_typed_points = source_grade.shares is None and source_grade.state is GradeState.MANUAL
    answer = {
        "anonymousId": queue.get_anonymous_id(task_grade.student),
        "targets": _serialize_targets([task_grade, *linked_grades]),
        "earlierResultId": task_grade.result_row.id if task_grade.is_earlier_attempt else None,
        "shares": source_grade.shares,
        "rubricVersion": get_rubric_version(task_grade.rubric),
        "points": source_grade.points if has_typed_points else None,
        "comment": source_grade.comment or task_grade.comment,
        "isFinal": task_grade.state.is_final,
        "isUnsaved": is_prefilled,
        "isCommentUnsaved": is_prefilled or task_grade.has_outdated_comment,
    }
    return {"html": html, "answer": answer}


def _select_prefill_source(task_grade: TaskGrade, duplicates: Sequence[TaskGrade]) -> TaskGrade:
    """Return a manually graded duplicate of an ungraded `task_grade`, or else `task_grade`."""
    if task_grade.state is not GradeState.UNGRADED:
        return task_grade
    return next((other for other in duplicates if other.state is GradeState.MANUAL), task_grade)


def _render_answer_body(task_grade: TaskGrade) -> tuple[Markup, set[str]]:
    """Return the HTML of the answer or its learning curve, and the digests of its images."""
    gradebook = get_gradebook()
    inline_digests = set[str]()

    def get_image_url(digest: str) -> str | None:
        if not detect_image_type(gradebook.database.read_file(digest, IMAGE_HEADER_BYTES)):
            return None
        inline_digests.add(digest)
        return url_for(".serve_image", digest=digest)

    html = render_answer(task_grade, get_image_url)
    task = task_grade.task
    if curve := task_grade.result_row.result.grading.curves.get(task.name):
        caption = "The mean evaluation return."
        html = charts.render_learning_curves(gradebook, task.lab, [curve], caption)
    return html, inline_digests


def _render_related_answers(task_grade: TaskGrade) -> list[tuple[Task, Markup]]:
    """Return each task in `Task.shows_answers` that the release has, with the student's answer."""
    names = task_grade.task.shows_answers
    if not names:
        return []
    task_grades = get_gradebook().build_submission_grade(task_grade.result_row).task_grades
    related_grades = [task_grades[name] for name in names if name in task_grades]
    return [(grade.task, _render_answer_body(grade)[0]) for grade in related_grades]


def list_student_flags(student: str) -> list[FlagView]:
    queue = get_grading_queue()
    return list_flag_views(student, queue.list_flags(student), queue.gradebook)


def get_test_points(task: Task) -> dict[str, float]:
    """Return the points of each hidden test of an exercise, keyed by a readable name."""
    if not task.is_exercise:
        return {}
    from autograder.grading.hidden_tests import list_test_points  # imports pytest

    gradebook = get_gradebook()
    cache: dict[tuple[str, str], dict[str, float]] = current_app.config["TEST_POINTS"]
    key = (gradebook.run.bundle_digest, task.name)
    if key not in cache:
        cache[key] = list_test_points(gradebook.bundle, task)
    return {
        name.removeprefix("test_").replace("_", " "): points for name, points in cache[key].items()
    }


def describe_rubric_change(task: Task) -> str:
    """Return the notice for a marker whose page shows an outdated rubric of `task`."""
    actions = get_gradebook().list_active_actions()
    editors = [
        action.marker for action in actions if action.rubric and action.rubric.task == task.name
    ]
    editor = editors[-1] if editors else "A colleague"
    return f"{editor} changed the rubric. Check the rows and their points before you go on."


def _render_answer_diff(task_grade: TaskGrade) -> Markup | None:
    previous_answer = display.find_previous_answer(task_grade, get_gradebook())
    if previous_answer is None:
        return None
    return display.render_diff(previous_answer, task_grade.auto_result.answer)


def _should_show_names() -> bool:
    return bool(request.args.get("names"))


def _format_student_label(grade: SubmissionGrade | TaskGrade) -> str:
    queue = get_grading_queue()
    student = grade.result_row.result.identity.student
    if _should_show_names():
        name = queue.gradebook.get_submission_grade(student).identity.name
        return f"{name} {student}".strip()
    return f"Student {queue.get_anonymous_id(student)}"


def _anonymize_text(text: str, grade: SubmissionGrade | TaskGrade | None) -> str:
    if grade is None or _should_show_names():
        return text
    return display.redact_name(text, grade.result_row.result)


def _format_external_source(flag: SimilarityFlag | FlagView) -> str:
    """Return the label of `flag.external_source`.

    Unless names are shown, an earlier class's submission is anonymized, because it may be the same
    student's.
    """
    if _should_show_names() or flag.external_source in ("", MODEL_ANSWER, ERASED_SOURCE):
        return flag.external_source
    return "an earlier class"


def _serialize_targets(task_grades: Sequence[TaskGrade]) -> list[dict[str, object]]:
    """Return the JSON value of `SaveGradeRequest.targets` for `task_grades`."""
    return [GradeTarget.from_task_grade(task_grade).model_dump() for task_grade in task_grades]


def _list_untimed_attempts(grades: Sequence[SubmissionGrade], sheet: ScoreSheet) -> list[int]:
    """Return the value of `SubmissionTimeRequest.attempts` for the unknown times of `grades`."""
    students = [grade.identity.student for grade in grades]
    return [
        upload.attempt.id for student in students for upload in sheet.list_untimed_uploads(student)
    ]


TEMPLATE_GLOBALS: dict[str, object] = {
    "format_student_label": _format_student_label,
    "anonymize_text": _anonymize_text,
    "format_external_source": _format_external_source,
    "serialize_targets": _serialize_targets,
    "create_flag_view": lambda flag: create_flag_view(flag, get_gradebook()),
    "format_line_ranges": format_line_ranges,
    "format_local_time": lambda time: format_time(
        localize_time(time, get_time_zone(get_gradebook()))
    ),
    "list_untimed_attempts": _list_untimed_attempts,
    "GradeState": GradeState,
    "FileStatus": FileStatus,
}
