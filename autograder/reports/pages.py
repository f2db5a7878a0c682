"""Writes `grades.csv`, the report and each student's directory from the class's database."""

from __future__ import annotations

import shutil
from collections import defaultdict
from contextlib import suppress

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import SubmissionGrade
from autograder.gradebook.scores import FinalScore, ScoreSheet
from autograder.grading.results import format_score
from autograder.lms.table import escape_formula, format_csv
from autograder.reports.feedback import FeedbackWriter
from autograder.reports.report import render_report
from autograder.similarity.flags import collect_flags
from autograder.storage.file_names import sanitize_file_name
from common.files import write_atomically

TOTAL_COLUMNS = ("auto_score", "auto_max", "score", "max_score")


def write_pages(gradebook: Gradebook) -> None:
    _delete_withdrawn_student_files(gradebook)
    sheet = ScoreSheet(gradebook)
    feedback_writer = FeedbackWriter(sheet)
    for submission_grade in gradebook.list_submission_grades():
        _write_result(gradebook, submission_grade)
        feedback_writer.write_pages(submission_grade)
    write_atomically(gradebook.directory / "grades.csv", _format_grades_csv(sheet))
    write_atomically(gradebook.directory / "report.html", render_report(sheet))


def _format_grades_csv(sheet: ScoreSheet) -> bytes:
    """Return a row for each submission, and one for each group member with another score."""
    gradebook = sheet.gradebook
    bundle = gradebook.bundle
    flag_summaries = defaultdict[str, list[str]](list)
    for flag in collect_flags(gradebook):
        for student in flag.students:
            flag_summaries[student].append(flag.format_summary(student))

    def build_row(grade: SubmissionGrade, row_id: str, name: str, score: FinalScore) -> list[str]:
        student = grade.identity.student
        totals = (grade.auto_score, max_auto_score, score.value, max_score)
        return [
            escape_formula(row_id),
            *map(format_score, totals),
            sheet.get_status(student),
            *(format_score(task_grade.points) for task_grade in grade.task_grades.values()),
            escape_formula(name),
            sheet.get_timeline(student).describe_lateness(),
            "; ".join(flag_summaries[student]),
        ]

    max_auto_score = bundle.max_auto_score
    max_score = bundle.max_score
    task_names = [task.name for task in bundle.tasks]
    rows = [["student", *TOTAL_COLUMNS, "status", *task_names, "name", "late", "flags"]]
    for grade in gradebook.list_submission_grades():
        student = grade.identity.student
        rows.append(
            build_row(grade, student, grade.identity.name, sheet.get_submission_score(student))
        )
        for user, score in sheet.get_differing_scores(student).items():
            rows.append(build_row(grade, f"{student}/{user.id}", user.name, score))
    return format_csv(rows)


def _write_result(gradebook: Gradebook, submission_grade: SubmissionGrade) -> None:
    """Write the student's `files/`, and then `results.json`, which marks the write as complete."""
    directory = gradebook.directory / sanitize_file_name(submission_grade.identity.student)
    result_path = directory / "results.json"
    result_json = submission_grade.result.model_dump_json(indent=1).encode()
    digests_by_path = {
        directory / "files" / sanitize_file_name(name): digest
        for name, digest in submission_grade.result_row.files.items()
    }
    existing_paths = {path for path in directory.glob("files/*") if path.is_file()}
    is_result_current = result_path.exists() and result_path.read_bytes() == result_json
    if is_result_current and existing_paths == digests_by_path.keys():
        return
    for path, digest in digests_by_path.items():
        write_atomically(path, gradebook.database.read_file(digest))
    for stale_path in existing_paths - digests_by_path.keys():
        stale_path.unlink()
    write_atomically(result_path, result_json)


def _delete_withdrawn_student_files(gradebook: Gradebook) -> None:
    """Delete the output files of students without attempts. Their data stays in `class.db`."""
    for student in gradebook.results_by_student.keys() - gradebook.attempts.keys():
        directory = gradebook.directory / sanitize_file_name(student)
        shutil.rmtree(directory / "files", ignore_errors=True)
        for path in [*directory.glob("feedback*.html"), directory / "results.json"]:
            path.unlink(missing_ok=True)
        with suppress(OSError):  # the directory may contain the instructor's own files
            directory.rmdir()
