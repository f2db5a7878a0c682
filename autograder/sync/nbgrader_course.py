"""Adds students and notebooks to an nbgrader course, so that formgrader can show the answers."""

from __future__ import annotations

import html
import json
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from autograder.gradebook.grades import SubmissionGrade, TaskGrade
from autograder.grading.bundle import ReleaseBundle
from autograder.storage.file_names import sanitize_file_name
from common.errors import KitError
from common.files import write_atomically

DATABASE_NAME = "gradebook.db"


def open_nbgrader_gradebook(course_directory: Path, bundle: ReleaseBundle) -> Any:
    """Open the course's `nbgrader.api.Gradebook`.

    Raise `KitError` if nbgrader is not installed, or if the course in `course_directory` was not
    generated from `bundle`.
    """
    try:
        from nbgrader.api import Gradebook
    except ImportError as error:
        message = '--nbgrader needs nbgrader: pip install ".[nbgrader]" in the kit.'
        raise KitError(message) from error
    database_path = course_directory / DATABASE_NAME
    notebook_paths = [_get_released_path(course_directory, bundle, lab) for lab in bundle.labs]
    command = f"nbgrader generate_assignment {bundle.assignment}"
    if not all(path.exists() for path in [database_path, *notebook_paths]):
        raise KitError(f"First run `{command}` in {course_directory}.")
    if any(bundle.release_id.encode() not in path.read_bytes() for path in notebook_paths):
        raise KitError(
            f"{course_directory} was generated from another release than {bundle.release_id}. "
            f"Release into it, and run `{command} --force` there."
        )
    warnings.filterwarnings("ignore", module="nbgrader.api")  # it triggers SQLAlchemy's warnings
    return Gradebook(f"sqlite:///{database_path.resolve()}")


def enrol_students(
    nbgrader_gradebook: Any, bundle: ReleaseBundle, submission_grades: Sequence[SubmissionGrade]
) -> None:
    """Create each student and their submission in nbgrader, which adds a row for every task."""
    for submission_grade in submission_grades:
        identity = submission_grade.identity
        student_id = sanitize_file_name(identity.student)
        name_fields = {"last_name": identity.name} if identity.name else {}
        nbgrader_gradebook.update_or_create_student(student_id, **name_fields)
        nbgrader_gradebook.update_or_create_submission(bundle.assignment, student_id)


def get_grade_cell_id(task_grade: TaskGrade) -> str:
    """Return the id of the notebook cell that holds the task's points."""
    task = task_grade.task
    return f"{task.name}_points" if task.is_automatic else task.name


def get_autograded_directory(course_directory: Path, bundle: ReleaseBundle, student: str) -> Path:
    return course_directory / "autograded" / sanitize_file_name(student) / bundle.assignment


def write_notebooks(
    course_directory: Path, bundle: ReleaseBundle, submission_grade: SubmissionGrade
) -> None:
    """Write the student's notebook for each lab to the course's `autograded/` directory."""
    student = submission_grade.identity.student
    directory = get_autograded_directory(course_directory, bundle, student)
    for lab in bundle.labs:
        released_notebook = _get_released_path(course_directory, bundle, lab).read_bytes()
        filled_notebook = _fill_notebook(released_notebook, submission_grade)
        write_atomically(directory / f"{lab}.ipynb", filled_notebook)


def _get_released_path(course_directory: Path, bundle: ReleaseBundle, lab: str) -> Path:
    return course_directory / "release" / bundle.assignment / f"{lab}.ipynb"


def _fill_notebook(released_notebook: bytes, submission_grade: SubmissionGrade) -> bytes:
    """Return `released_notebook` with the student's answers and the grader's messages inserted."""
    notebook = json.loads(released_notebook)
    cells = {cell["id"]: cell for cell in notebook["cells"]}
    for task_grade in submission_grade.task_grades.values():
        result = task_grade.auto_result
        if answer_cell := cells.get(task_grade.task.name):
            is_code = answer_cell["cell_type"] == "code"
            answer_cell["source"] = result.answer if is_code else _format_text_answer(task_grade)
        grade_cell_id = get_grade_cell_id(task_grade)
        if task_grade.task.is_automatic and grade_cell_id in cells:
            text = "\n".join([*result.messages, result.quote]).strip() or "Right."
            output = {"output_type": "stream", "name": "stdout", "text": text}
            cells[grade_cell_id]["outputs"] = [output]
    return json.dumps(notebook, indent=1).encode()


def _format_text_answer(task_grade: TaskGrade) -> str:
    """Return the escaped answer, with the names of the files that the marker should open."""
    result = task_grade.auto_result
    review_files = task_grade.result_row.result.grading.list_review_files(result)
    file_names = ", ".join(map(sanitize_file_name, review_files))
    text = result.answer
    if file_names and result.points is None:
        text += f"\n\n[Also submitted, and stored in the class directory: {file_names}]"
    return _escape_markdown(text)


def _escape_markdown(text: str) -> str:
    """Escape the Markdown and HTML in `text`, which formgrader would render. Keep line breaks."""
    escaped = re.sub(r"[\\`*_\[\]$|~]", lambda match: f"&#{ord(match[0])};", html.escape(text))
    escaped = escaped.replace("\n", "<br>")
    return f'<div style="white-space: pre-wrap">{escaped}</div>'
