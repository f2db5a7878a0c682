"""`gailkit export`: writes the grades and the feedback to `upload/`, in the LMS's formats."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import tyro

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.recipients import get_class_adapter
from autograder.gradebook.regrades import list_regrade_requests
from autograder.gradebook.scores import ScoreSheet
from autograder.lms.gradebook import FILLED, FillOptions, GradebookExport, StudentGrade
from autograder.lms.names import LMSUser
from autograder.lms.roster import Recipients, UserIndex, get_recipients, is_placeholder
from autograder.publishing import open_class
from autograder.reports.feedback import FeedbackWriter
from autograder.reports.outcomes import compute_outcomes, format_results_csv
from autograder.storage.archives import build_zip
from common.errors import KitError
from common.files import write_atomically
from gailkit.grading_common import (
    format_student,
    import_student_files,
    print_list,
    print_roster_warnings,
    print_score_changes,
    print_unreviewed_files,
    publish_class,
    require_finished_run,
    require_graded_directory,
    sync_course_settings,
    update_roster,
    update_run,
)

UPLOAD_DIRECTORY = "upload"
RESULTS_FILE = "results.csv"


@dataclass(frozen=True)
class ExportConfig:
    """Import the grades from the workbooks, fill in an LMS's gradebook, and zip the feedback."""

    graded: tyro.conf.Positional[Path]
    """The directory that `gailkit grade --out` wrote."""
    gradebook: Path | None = None
    """The CSV gradebook that the LMS exported. This file is not changed."""
    column: str | None = None
    """The column to fill, without the LMS's suffix. By default, the course's, or else "Grade"."""
    groups: Path | None = None
    """A CSV file of students and their groups. By default, the one that was given last."""
    extensions: Path | None = None
    """A CSV file of students' own deadlines and adjustments. By default, the one given last."""
    times: Path | None = None
    """A CSV file of submission times, for a download that does not state them."""
    scale: bool = False
    """Scale the scores to the maximum of the gradebook's column."""
    pass_fail: bool = False
    """Write pass or fail, in the LMS's own scale, instead of points."""
    overwrite: bool = False
    """Replace the scores that the column already has. Text such as EX is never replaced."""
    blank: tuple[str, ...] = ()
    """The cell values that mean "no score yet", in the language of your LMS."""
    out_of: float | None = None
    """The column's maximum score, if the gradebook does not state it."""
    marks: tuple[Path, ...] = ()
    """Copies of marks.xlsx to import, besides those in the graded directory."""
    course: Path | None = None
    """The course's settings file. By default, the one that the class was graded with."""

    def __post_init__(self) -> None:
        if self.scale and (self.pass_fail or not self.gradebook):
            raise KitError("--scale needs --gradebook, and cannot be combined with --pass-fail.")


def run_export_command(config: ExportConfig) -> None:
    upload_directory = config.graded / UPLOAD_DIRECTORY
    require_graded_directory(config.graded)
    if config.gradebook and config.gradebook.resolve().parent == upload_directory.resolve():
        raise KitError(
            f"Each export replaces the files in {upload_directory}. "
            f"Move {config.gradebook.name} to another directory."
        )

    with open_class(config.graded, config.marks) as publisher:
        gradebook = publisher.gradebook
        require_finished_run(gradebook)
        if config.pass_fail and not gradebook.bundle.has_pass_rule:
            raise KitError(
                "--pass-fail needs a release with pass_mark or [minimum] in course.toml."
            )
        _archive_previous_uploads(upload_directory, config.graded / "marks-history")
        sync_course_settings(gradebook, config.course)
        gradebook_export = update_roster(gradebook, config.gradebook, config.groups)
        import_student_files(gradebook, gradebook_export, config.extensions, config.times)
        fill_options = _build_fill_options(config, gradebook)
        if gradebook_export is not None:
            update_run(gradebook, scaled_total=gradebook_export.get_scaled_total(fill_options))
        publish_class(publisher)
        print_score_changes(publisher)

        sheet = ScoreSheet(gradebook)
        outcomes, conflicts = compute_outcomes(sheet)
        results_csv = format_results_csv(outcomes, sheet.recipients, gradebook.bundle)
        write_atomically(upload_directory / RESULTS_FILE, results_csv)
        if gradebook_export is not None:
            _require_matching_row(gradebook_export, sheet.recipients, gradebook)
            _fill_gradebook_export(gradebook_export, outcomes, fill_options, upload_directory)
        _write_feedback_archive(sheet, outcomes, upload_directory / "feedback.zip")

        print_roster_warnings(sheet)
        print_list("Graded through the groups file", _list_group_recipients(gradebook, outcomes))
        print_list("Skipped, because several submissions belong to the student", conflicts)
        _print_export_warnings(sheet, outcomes)
        print_unreviewed_files(gradebook)
        upload_steps = enumerate(get_class_adapter(gradebook).upload_steps, start=1)
        print_list("To upload", [f"{number}. {step}" for number, step in upload_steps])


def _archive_previous_uploads(upload_directory: Path, history_directory: Path) -> None:
    """Move the files in `upload_directory` to `history_directory`, to prevent a stale upload."""
    for path in upload_directory.glob("[!.]*.*"):
        write_atomically(history_directory / f"upload-{path.name}", path.read_bytes())
        path.unlink()


def _require_matching_row(
    gradebook_export: GradebookExport, recipients: Recipients, gradebook: Gradebook
) -> None:
    """Raise `KitError` if `gradebook_export` has users, but none of them matches a submission."""
    if gradebook_export.rows and not any(recipients.by_submission.values()):
        example = format_student(gradebook.list_submission_grades()[0])
        raise KitError(
            f"No row of {gradebook_export.table.path} matches a submission, such as '{example}'. "
            f"{gradebook_export.adapter.mismatch_hint} "
            "If the submissions are from groups, list their members with --groups."
        )


def _build_fill_options(config: ExportConfig, gradebook: Gradebook) -> FillOptions:
    return FillOptions(
        column=config.column or gradebook.bundle.column,
        max_score=gradebook.bundle.max_score,
        stated_total=config.out_of,
        is_pass_fail=config.pass_fail,
        overwrite=config.overwrite,
        blank_values=config.blank,
        is_scaled=config.scale,
    )


def _fill_gradebook_export(
    gradebook_export: GradebookExport,
    outcomes: dict[LMSUser, StudentGrade],
    options: FillOptions,
    upload_directory: Path,
) -> None:
    """Write a copy of `gradebook_export` with `outcomes`, and print the changes."""
    report = gradebook_export.fill_column(outcomes, options)
    file_name = gradebook_export.table.path.name
    if file_name.lower() == RESULTS_FILE:
        file_name = f"gradebook-{file_name}"
    path = upload_directory / file_name
    write_atomically(path, gradebook_export.upload_bytes)
    filled_count = len(report.pop(FILLED, []))
    print(f"Rows filled in {path}: {filled_count}.")
    for heading, lines in report.items():
        print_list(heading, lines)


def _list_group_recipients(
    gradebook: Gradebook, outcomes: dict[LMSUser, StudentGrade]
) -> list[str]:
    """Return one line per group, naming the members who are graded only via the groups file."""
    identities = [grade.result.identity for grade in gradebook.list_submission_grades()]
    adapter = get_class_adapter(gradebook)
    direct_recipients = get_recipients(adapter, identities, gradebook.run.people)
    submitters = direct_recipients.get_submissions_by_user()
    user_index = UserIndex(list(outcomes), is_complete=True)
    names_by_group = defaultdict[str, list[str]](list)
    for member in gradebook.run.members:
        user = user_index.find_user(member.student, member.name)
        if user and user not in submitters and not is_placeholder(member.group):
            names_by_group[member.group].append(str(user))
    return [f"{group}: {', '.join(names)}" for group, names in names_by_group.items()]


def _write_feedback_archive(
    sheet: ScoreSheet, outcomes: dict[LMSUser, StudentGrade], path: Path
) -> None:
    """Zip the feedback pages of the submissions with a final score to `path`.

    Print the paths of the pages that the LMS cannot import in bulk.
    """
    gradebook = sheet.gradebook
    adapter = get_class_adapter(gradebook)
    feedback_writer = FeedbackWriter(sheet)
    has_roster = bool(gradebook.run.people)
    archive_files: dict[str, bytes] = {}
    page_count = 0
    manual_uploads = []
    for grade in gradebook.list_submission_grades():
        student = grade.identity.student
        if sheet.get_submission_score(student).value is None:
            continue
        page_paths = feedback_writer.write_pages(grade)
        users = [user for user in sheet.recipients.by_submission[student] if user in outcomes]
        shared_path = page_paths.pop(None)
        shared_files = adapter.build_feedback_files(
            grade.result.identity, users if has_roster else [], shared_path.read_bytes()
        )
        archive_files |= shared_files
        if shared_files:
            page_count += 1
        else:
            manual_uploads.append(f"{format_student(grade)}: {shared_path}")
        # An LMS gives one file to a whole group, so a member's own score is never in the archive.
        manual_uploads += [f"{user} only: {page_path}" for user, page_path in page_paths.items()]
    write_atomically(path, build_zip(archive_files))
    print(f"Feedback pages in {path}: {page_count}.")
    advice = "" if has_roster else ", or pass --gradebook"
    heading = f"This feedback cannot be imported in bulk. Send it manually{advice}"
    print_list(heading, manual_uploads)


def _print_export_warnings(sheet: ScoreSheet, outcomes: dict[LMSUser, StudentGrade]) -> None:
    """Print what was not exported, the students who failed, and the open regrade requests."""
    gradebook = sheet.gradebook
    pending_grades = []
    outdated_comments = []
    for grade in gradebook.list_submission_grades():
        student = format_student(grade)
        if sheet.get_submission_score(grade.identity.student).value is None:
            pending_grades.append(f"{student}: {sheet.get_status(grade.identity.student)}")
            continue
        for task_grade in grade.task_grades.values():
            if task_grade.has_outdated_comment:
                outdated_comments.append(f"{student}: task {task_grade.task.number}")
    failed_students = [
        f"{user}: {outcome.score:g}" for user, outcome in outcomes.items() if not outcome.has_passed
    ]
    print_list("Not exported, because the grade is not final", pending_grades)
    print_list("Comments omitted, because the answer has changed", outdated_comments)
    print_list("Below the pass mark, or below a minimum", failed_students)
    open_requests = [
        f"{format_student(gradebook.get_submission_grade(request.student))}: {request.subject}"
        for request in list_regrade_requests(gradebook)
        if request.reply is None
    ]
    print_list("Regrade requests without a reply", open_requests)
