"""The marking page's routes. The server renders all HTML, and `static/mark.js` inserts it."""

from __future__ import annotations

import functools
import io
import threading
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, ParamSpec, TypeVar

from flask import Blueprint, Flask, Response, abort, current_app, g, request, send_file
from jinja2 import ChoiceLoader, PackageLoader, StrictUndefined
from pydantic import BaseModel, ValidationError

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import GradeState
from autograder.gradebook.regrades import list_regrade_requests
from autograder.gradebook.rows import Action
from autograder.gradebook.scores import ScoreSheet
from autograder.reports.answers import detect_image_type
from autograder.reports.rendering import CODE_STYLE
from autograder.reports.review import list_review_items
from autograder.reports.templating import FILTERS
from autograder.web import requests, student_requests
from autograder.web.access import install_access_control
from autograder.web.grading_queue import GradingQueue
from autograder.web.history import describe_action, list_history
from autograder.web.preview import render_file
from autograder.web.requests import SaveGradeRequest, get_task, record_action
from autograder.web.undo import RedoRequest, UndoRequest, find_reverted_action
from autograder.web.views import (
    TEMPLATE_GLOBALS,
    build_answer_response,
    describe_rubric_change,
    get_gradebook,
    get_grading_queue,
    get_test_points,
    list_student_flags,
    render_page,
)
from common.errors import KitError

MAX_REQUEST_BYTES = 2**20
IMAGE_SECURITY_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'"
"""The Content-Security-Policy for images. It blocks the scripts of a directly opened SVG."""
REQUEST_TYPES: dict[str, type[requests.ActionRequest]] = {
    "save": SaveGradeRequest,
    "rubric": requests.EditRubricRequest,
    "dismiss": requests.DismissNoticeRequest,
    "partners": requests.ConfirmPartnersRequest,
    "confirm": requests.ConfirmGradesRequest,
    "arrange": student_requests.ArrangementRequest,
    "time": student_requests.SubmissionTimeRequest,
    "regrade": student_requests.RecordRegradeRequest,
    "reply": student_requests.ReplyToRegradeRequest,
    "decide": student_requests.DecideFlagRequest,
    "undo": UndoRequest,
    "redo": RedoRequest,
}
Parameters = ParamSpec("Parameters")
ReturnType = TypeVar("ReturnType")
ErrorResponse = tuple[str, int, dict[str, str]]

_routes = Blueprint("marking", __name__, url_prefix="/<secret>", static_folder="static")


def create_app(gradebook: Gradebook, marker_secrets: Mapping[str, str]) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config.update(
        GRADING_QUEUE=GradingQueue(gradebook),
        TEST_POINTS={},
        GRADEBOOK_LOCK=threading.Lock(),
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES,
    )
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters |= FILTERS
    app.jinja_env.globals.update(TEMPLATE_GLOBALS)
    app.jinja_loader = ChoiceLoader(
        [PackageLoader("autograder.web"), PackageLoader("autograder.reports")]
    )
    install_access_control(app, marker_secrets)
    app.register_blueprint(_routes)
    return app


@_routes.url_value_preprocessor
def drop_secret_argument(_endpoint: str | None, values: Any) -> None:
    del values["secret"]


@_routes.url_defaults
def add_url_defaults(_endpoint: str, values: dict[str, Any]) -> None:
    values["secret"] = g.secret
    values.setdefault("names", request.args.get("names"))


@_routes.errorhandler(KitError)
def handle_kit_error(error: KitError) -> ErrorResponse:
    return str(error), 409, {"Content-Type": "text/plain; charset=utf-8"}


@_routes.errorhandler(ValidationError)
def handle_validation_error(error: ValidationError) -> ErrorResponse:
    details = error.errors()[0]
    field_name = details["loc"][0] if details["loc"] else ""
    return handle_kit_error(KitError(f"{field_name}: {details['msg']}."))


def _lock_gradebook(function: Callable[Parameters, ReturnType]) -> Callable[Parameters, ReturnType]:
    """Decorate `function` to hold the gradebook's lock, and to load new database rows first."""

    @functools.wraps(function)
    def call_with_lock(*args: Parameters.args, **kwargs: Parameters.kwargs) -> ReturnType:
        with current_app.config["GRADEBOOK_LOCK"]:
            get_gradebook().refresh()
            return function(*args, **kwargs)

    return call_with_lock


@_routes.get("/")
@_lock_gradebook
def show_overview() -> str:
    return render_page("overview.html", review_item_count=len(list_review_items(get_gradebook())))


@_routes.get("/queue")
@_lock_gradebook
def show_review_queue() -> str:
    gradebook = get_gradebook()
    review_items = list_review_items(gradebook)
    return render_page("queue.html", review_items=review_items, sheet=ScoreSheet(gradebook))


@_routes.get("/students")
@_lock_gradebook
def list_students() -> str:
    return render_page("students.html", sheet=ScoreSheet(get_gradebook()))


@_routes.get("/student/<int:anonymous_id>")
@_lock_gradebook
def show_student(anonymous_id: int) -> str:
    gradebook = get_gradebook()
    grade = get_grading_queue().find_submission_grade(anonymous_id) or abort(404)
    student = grade.identity.student
    sheet = ScoreSheet(gradebook)
    return render_page(
        "student.html",
        submission_grade=grade,
        earlier_grades=list(filter(None, sheet.list_earlier_grades(student))),
        sheet=sheet,
        regrades=[item for item in list_regrade_requests(gradebook) if item.student == student],
        flag_views=list_student_flags(student),
        history=list_history(student, sheet),
    )


@_routes.get("/task/<name>")
@_lock_gradebook
def show_task(name: str) -> str:
    task = get_task(name, get_gradebook())
    return render_page(
        "task.html",
        task=task,
        test_points=get_test_points(task),
        get_figure_url=lambda link: f"/{link}",
    )


@_routes.get("/task/<name>/all")
@_lock_gradebook
def list_answers(name: str) -> str:
    return render_page("answers.html", task=get_task(name, get_gradebook()))


class _OpenAnswerRequest(BaseModel):
    anonymous_id: int | None = None
    """The anonymous id of the student to open, or `None` for the next ungraded answer."""
    previous_id: int | None = None
    """The anonymous id after which the search for the next answer starts, or `None`."""
    earlier_result_id: int | None = None
    """The id of the result of an earlier attempt to open, or `None` for the latest attempt."""


@_routes.get("/task/<name>/rubric")
@_lock_gradebook
def check_rubric(name: str) -> dict[str, str]:
    """Return a `notice` if the rubric no longer has the version in the query string."""
    task = get_task(name, get_gradebook())
    is_current = request.args.get("version") == requests.get_rubric_version(
        get_gradebook().get_rubric(task)
    )
    return {"notice": "" if is_current else describe_rubric_change(task)}


@_routes.post("/task/<name>/open")
@_lock_gradebook
def open_answer(name: str) -> dict[str, object]:
    """Claim an answer to the task `name` for the marker, and return its HTML and its state."""
    open_request = _OpenAnswerRequest.model_validate_json(request.data)
    queue = get_grading_queue()
    with queue.gradebook.transaction():
        task = get_task(name, queue.gradebook)
        task_grade = queue.find_task_grade(name, open_request.anonymous_id)
        if open_request.earlier_result_id:
            result_row = requests.get_result_row(open_request.earlier_result_id, queue.gradebook)
            earlier = queue.gradebook.build_submission_grade(result_row, is_earlier_attempt=True)
            task_grade = earlier.task_grades[name]
        if task_grade is None:
            previous_grade = queue.find_task_grade(name, open_request.previous_id)
            task_grade = queue.find_next_answer(g.marker, name, after=previous_grade)
        queue.claim_answer(g.marker, name, task_grade)
    if task_grade is None:
        return {"html": render_page("done.html", task=task), "answer": None}
    return build_answer_response(task_grade)


@_routes.post("/do/<kind>")
@_lock_gradebook
def submit_action(kind: str) -> dict[str, object]:
    """Record a request of the type `REQUEST_TYPES[kind]`, and return the id of its action.

    `unresolvedId` is the anonymous id of a student whose saved grade is conflicting or outdated,
    or was given with an outdated rubric. `message` is a text for the marker.
    """
    queue = get_grading_queue()
    gradebook = queue.gradebook
    request_type = REQUEST_TYPES.get(kind) or abort(404)
    action_request = request_type.model_validate_json(request.data)
    response: dict[str, object] = {}
    with gradebook.transaction():
        action = record_action(action_request, gradebook, g.marker)
        if isinstance(action_request, SaveGradeRequest):
            response = _finish_save(action_request, queue)
    return {"actionId": action.id} | response | _describe_reversal(action, queue)


def _finish_save(save_request: SaveGradeRequest, queue: GradingQueue) -> dict[str, object]:
    """Renew the marker's claim, and return the response's fields for an unresolved grade."""
    task_grades = [target.get_task_grade(queue.gradebook) for target in save_request.targets]
    first = task_grades[0]
    queue.claim_answer(g.marker, first.task.name, first)
    if save_request.has_outdated_rubric(first):
        message = describe_rubric_change(first.task)
        return {"unresolvedId": queue.get_anonymous_id(first.student), "message": message}
    for task_grade in task_grades:
        if task_grade.state in (GradeState.CONFLICT, GradeState.OUTDATED):
            return {"unresolvedId": queue.get_anonymous_id(task_grade.student)}
    return {}


def _describe_reversal(action: Action, queue: GradingQueue) -> dict[str, object]:
    """Return a `message` on what `action` undoes or redoes, with the location of that answer.

    The result is empty for any other action.
    """
    target = find_reverted_action(action, queue.gradebook)
    if target is None:
        return {}
    verb = "Undid" if action.undoes else "Redid"
    message = f"{verb}: {describe_action(target, queue.gradebook)}"
    if not target.grades or target.grades[0].student not in queue.gradebook.attempts:
        return {"message": message}
    grade = target.grades[0]
    anonymous_id = queue.get_anonymous_id(grade.student)
    return {
        "message": f"{message}, for student {anonymous_id}",
        "task": grade.task,
        "anonymousId": anonymous_id,
        "earlierResultId": grade.result_id if grade.is_earlier_attempt else None,
    }


@_lock_gradebook
def _read_stored_file(digest: str) -> bytes:
    database = get_gradebook().database
    return database.read_file(digest) if database.has_file(digest) else abort(404)


def _build_image_response(data: bytes) -> Response:
    mime_type = detect_image_type(data) or abort(404)
    headers = {"Content-Security-Policy": IMAGE_SECURITY_POLICY}
    return Response(data, headers=headers, mimetype=mime_type)


@_routes.get("/picture/<digest>")
def serve_image(digest: str) -> Response:
    return _build_image_response(_read_stored_file(digest))


@_routes.get("/figures/<name>")
def serve_figure(name: str) -> Response:
    """Serve an image that a task's prompt links to."""
    data = get_gradebook().bundle.files.get(f"figures/{name}") or abort(404)
    return _build_image_response(data)


@_routes.get("/file/<digest>")
def download_file(digest: str) -> Response:
    requested_name = PurePosixPath(request.args.get("as", "")).name
    file_name = "".join(filter(str.isprintable, requested_name))
    return send_file(
        io.BytesIO(_read_stored_file(digest)),
        mimetype="application/octet-stream",
        as_attachment=True,
        download_name=file_name or "file",
    )


@_routes.get("/view/<digest>")
def preview_file(digest: str) -> dict[str, str]:
    file_name = request.args.get("as", "")
    data = _read_stored_file(digest)
    return {"html": render_file(file_name, data, get_gradebook().bundle.outline)}


@_routes.get("/style.css")
def serve_stylesheet() -> Response:
    page_style = (Path(__file__).parent / "static/mark.css").read_text(encoding="utf-8")
    return Response(page_style + str(CODE_STYLE), mimetype="text/css")
