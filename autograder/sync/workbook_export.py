"""Writes the gradebook's current answers and grades to the rows of a workbook."""

from __future__ import annotations

import itertools
from collections import defaultdict

from autograder.gradebook.grades import GradeState, SubmissionGrade, TaskGrade
from autograder.gradebook.rows import ExportSnapshot
from autograder.grading.results import format_score
from autograder.storage.file_names import sanitize_file_name
from autograder.sync import OUTDATED_KEY
from autograder.sync.workbook_file import CellValue, sanitize_cell_text
from autograder.sync.workbook_reader import (
    UNSEEN_FILES_KEY,
    WorkbookReader,
    get_formula_key,
    is_same_value,
)


def export_rows(reader: WorkbookReader) -> None:
    """Update and save the workbook. New rows are grouped by task, with the written tasks first."""
    workbook = reader.workbook
    gradebook = reader.gradebook
    existing_rows = defaultdict[tuple[str, str], list[int]](list)
    for row, snapshot in reader.snapshots.items():
        existing_rows[snapshot.student, snapshot.task].append(row)

    submission_grades = gradebook.list_submission_grades()
    new_snapshots = {}
    for task in sorted(gradebook.bundle.tasks, key=lambda task: task.is_automatic):
        for submission_grade in submission_grades:
            task_grade = submission_grade.task_grades[task.name]
            rows = existing_rows.pop((task_grade.student, task.name), None) or [workbook.add_row()]
            for row in rows:
                snapshot = _write_row(reader, row, task_grade, submission_grade)
                if snapshot.key not in gradebook.snapshots:
                    new_snapshots[snapshot.key] = snapshot
    # The remaining rows belong to dropped tasks and withdrawn students.
    for row in itertools.chain.from_iterable(existing_rows.values()):
        workbook.remove_row(row)
    for row in reader.erased_rows:
        workbook.erase_row(row)
    gradebook.add_rows(*new_snapshots.values())
    workbook.save()


def _write_row(
    reader: WorkbookReader, row: int, task_grade: TaskGrade, submission_grade: SubmissionGrade
) -> ExportSnapshot:
    """Write `task_grade` to `row`, and return the snapshot whose key is in its `version` cell."""
    exported_values = _write_editable_cells(reader, row, task_grade)
    instruction = ""
    if task_grade.state is GradeState.CONFLICT:
        instruction = f"{task_grade.review_message} Enter the one that counts."
    elif task_grade.state is GradeState.OUTDATED or task_grade.has_outdated_comment:
        instruction = f"{task_grade.review_message} Check, then clear this."
        exported_values[OUTDATED_KEY] = instruction
    elif task_grade is _select_confirmation_task(submission_grade):
        instruction = f"{submission_grade.describe_unseen_files()} Clear this to confirm them all."
        exported_values[UNSEEN_FILES_KEY] = instruction
    snapshot = ExportSnapshot(
        student=task_grade.student,
        task=task_grade.task.name,
        result_id=task_grade.result_row.id,
        max_score=task_grade.task.points,
        action_ids=task_grade.active_action_ids,
        values=exported_values,
    ).with_content_key()
    other_cells: dict[str, CellValue] = {
        "student": task_grade.student,
        "name": submission_grade.identity.name,
        "task": task_grade.task.name,
        "answer": _format_answer(task_grade),
        "rubric": _format_rubric(task_grade),
        "out of": task_grade.task.points,
        "changed": instruction,
        "version": snapshot.key,
    }
    for column, value in other_cells.items():
        reader.workbook.set_value(row, column, value)
    reader.workbook.fit_row_height(row)
    return snapshot


def _write_editable_cells(
    reader: WorkbookReader, row: int, task_grade: TaskGrade
) -> dict[str, float | str]:
    """Write the editable cells of `row`, and return their values for `ExportSnapshot.values`.

    A formula is kept if its result equals the current value. The order of the returned keys is
    part of the snapshot's key.
    """
    values: dict[str, CellValue] = {
        "points": task_grade.get_agreed_points("points"),
        "automatic": task_grade.auto_result.points,
        "override": task_grade.get_agreed_points("override"),
        "comment": sanitize_cell_text(task_grade.entered_comment) or None,
    }
    exported_values: dict[str, float | str] = {}
    for column, value in values.items():
        formula = reader.workbook.get_formula(row, column)
        if formula and is_same_value(reader.read_value(row, column), value):
            exported_values[get_formula_key(column)] = formula
        else:
            reader.workbook.set_value(row, column, value)
        if value is not None:
            exported_values[column] = value
    return exported_values


def _select_confirmation_task(submission_grade: SubmissionGrade) -> TaskGrade | None:
    """Return the task grade whose row asks the marker to confirm the submission's `unseen_files`.

    A written task is preferred. Return `None` if there are no such files, or if no task has a final
    grade without a review message.
    """
    if not submission_grade.unseen_files:
        return None
    final_grades = [
        task_grade
        for task_grade in submission_grade.task_grades.values()
        if task_grade.state.is_final and not task_grade.review_message
    ]
    return min(final_grades, key=lambda task_grade: task_grade.task.is_automatic, default=None)


def _format_answer(task_grade: TaskGrade) -> str:
    """Return the answer, with a reference to the student's files if the marker needs them."""
    result = task_grade.auto_result
    review_files = task_grade.result_row.result.grading.list_review_files(result)
    file_names = ", ".join(map(sanitize_file_name, review_files))
    paragraphs = [result.answer] if result.answer else []
    if result.points is None and (file_names or not result.answer):
        directory = f"{sanitize_file_name(task_grade.student)}/files/"
        paragraphs.append(f"[See also {directory}: {file_names or 'the other answers'}]")
    return "\n\n".join(paragraphs)


def _format_rubric(task_grade: TaskGrade) -> str:
    """Return the grader's messages, the rubric rows and any extra credit, one on each line."""
    lines = list(task_grade.auto_result.messages)
    lines += [f"[{format_score(row.points)}] {row.text}" for row in task_grade.rubric]
    if extra_credit := task_grade.get_agreed_points("extra"):
        lines.append(f"Extra credit: {format_score(extra_credit)}")
    return "\n".join(lines)
