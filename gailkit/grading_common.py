"""The helper functions and terminal output that `gailkit grade`, `mark` and `export` share."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

from autograder.gradebook.attempts import order_attempts
from autograder.gradebook.changes import describe_change
from autograder.gradebook.directory import is_graded
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import SubmissionGrade
from autograder.gradebook.recipients import exclude_erased_names, get_class_adapter
from autograder.gradebook.scores import ScoreSheet
from autograder.gradebook.student_imports import (
    import_extensions,
    import_gradebook_times,
    import_times,
)
from autograder.lms.gradebook import GradebookExport
from autograder.lms.roster import get_recipients, read_groups
from autograder.publishing import Publisher, open_class
from autograder.reports.outcomes import find_missing_students
from common.errors import KitError
from gailkit.release_selection import ReleaseSelector
from gailkit.sources.course import DEFAULT_COURSE_PATH

MAX_PRINTED_CHANGES = 40
"""The maximum number of changes printed in the terminal. `report.html` lists all changes."""


def require_graded_directory(directory: Path) -> None:
    if not is_graded(directory):
        raise KitError(f"{directory} is not an output directory of `gailkit grade`.")


@contextmanager
def open_current_class(directory: Path) -> Iterator[Gradebook]:
    """Yield the class in `directory`, after importing its workbooks, settings and extensions."""
    require_graded_directory(directory)
    with open_class(directory) as publisher:
        gradebook = publisher.gradebook
        require_finished_run(gradebook)
        sync_course_settings(gradebook, course_path=None)
        import_student_files(gradebook)
        publish_class(publisher)
        print_score_changes(publisher)
        yield gradebook


@contextmanager
def show_activity(description: str) -> Iterator[None]:
    """Show `description` with a spinner and the elapsed time, if the output is a terminal."""
    columns = (SpinnerColumn(), description, TimeElapsedColumn())
    with Progress(*columns, transient=True, disable=not sys.stdout.isatty()) as progress:
        progress.add_task(description, total=None)
        yield


def publish_class(publisher: Publisher) -> None:
    with show_activity("Updating the workbooks and pages"):
        publisher.import_grades()
        publisher.write_outputs()


def require_finished_run(gradebook: Gradebook) -> None:
    if not (gradebook.runs and gradebook.run.is_finished):
        raise KitError(
            f"In {gradebook.directory}, the last `gailkit grade` did not finish. Run it again."
        )


def sync_course_settings(gradebook: Gradebook, course_path: Path | None) -> None:
    """Store `course_path`, and the settings of that file that can change after the release.

    These are the deadline, the rules for late work, and `show_rubric` if the file sets it. If
    `course_path` is `None`, use the stored course path, or else ./course.toml. If neither file
    exists, store nothing.
    """
    run = gradebook.run
    default_paths = (path for path in (run.course, DEFAULT_COURSE_PATH) if path and path.exists())
    course_path = course_path or next(default_paths, None)
    if course_path is None:
        return
    selector = ReleaseSelector(course_path, gradebook)
    course = selector.course
    settings = selector.find_deadline_settings(gradebook.bundle)
    settings["course"] = course_path.resolve()
    if "show_rubric" in course.model_fields_set:
        settings["show_rubric"] = course.show_rubric
    update_run(gradebook, **settings)


def update_run(gradebook: Gradebook, **settings: object) -> None:
    """Add a copy of the latest `GradingRun` with `settings`, unless it already has them."""
    if any(getattr(gradebook.run, name) != value for name, value in settings.items()):
        gradebook.add_rows(gradebook.run.copy_as_new(**settings))


def import_student_files(
    gradebook: Gradebook,
    export: GradebookExport | None = None,
    extensions_path: Path | None = None,
    times_path: Path | None = None,
) -> None:
    """Record the extensions and the submission times in the given files.

    If `extensions_path` is `None`, the previous extensions file is read again, if it still exists.
    """
    stored_path = gradebook.extensions_path
    if path := extensions_path or (stored_path if stored_path and stored_path.exists() else None):
        entries = import_extensions(path, gradebook)
        lines = [f"{entry.student}: {entry.kind}" for entry in entries]
        print_list(f"Cancelled, because {path.name} no longer has them", lines)
        relative_path = os.path.relpath(path.resolve(), gradebook.directory.resolve())
        update_run(gradebook, extensions=Path(relative_path))
    elif stored_path:
        print(
            f"{stored_path} is missing, so its last rows apply. Pass --extensions if it has moved."
        )
    if times_path:
        print_list(f"Not used from {times_path}", import_times(times_path, gradebook))
    if export:
        import_gradebook_times(export, gradebook)


def update_roster(
    gradebook: Gradebook, export_path: Path | None, groups_path: Path | None
) -> GradebookExport | None:
    """Store the users from `export_path` and the groups from `groups_path` in `gradebook`.

    If a path is `None`, the stored users or groups are kept. Return the parsed LMS gradebook, or
    `None` if `export_path` is `None`.
    """
    adapter = get_class_adapter(gradebook)
    run = gradebook.run
    identities = [order_attempts(attempts)[-1].identity for attempts in gradebook.attempts.values()]
    user_ids = [user.id for identity in identities for user in adapter.get_submitters(identity)]
    export = GradebookExport(export_path, adapter, user_ids) if export_path else None
    if export:
        for user in list(filter(gradebook.erased_students.has_user, export.rows)):
            export.remove_user(user)
    users = list(export.rows) if export else run.people
    members = read_groups(groups_path) if groups_path else run.members
    kept_names = set(exclude_erased_names([member.student for member in members], users, gradebook))
    members = [member for member in members if member.student in kept_names]
    names = {
        student: owners[0].name
        for student, owners in adapter.match_owners(identities, users or []).items()
        if len(owners) == 1 and owners[0].name
    }
    get_recipients(adapter, identities, users, members)  # an invalid file fails before it is stored
    update_run(gradebook, people=users, members=members, names=names)
    return export


def format_student(submission_grade: SubmissionGrade) -> str:
    return f"{submission_grade.identity.name} {submission_grade.identity.student}".strip()


def remove_unprintable(text: str) -> str:
    """Remove control characters, with which a student's text could manipulate the terminal."""
    return "".join(filter(str.isprintable, text))


def print_list(title: str, items: Iterable[str], max_items: int | None = None) -> None:
    """Print `title`, the item count and the first `max_items` of `items` (all if it is `None`).

    Print nothing if `items` is empty.
    """
    lines = [remove_unprintable(item) for item in items]
    if not lines:
        return
    print(f"{title} ({len(lines)}):", *lines[:max_items], sep="\n  ")
    if max_items and len(lines) > max_items:
        print("  The report lists the rest.")


def print_roster_warnings(sheet: ScoreSheet) -> None:
    gradebook = sheet.gradebook
    recipients = sheet.recipients
    missing_students = find_missing_students(gradebook.run.people, recipients)
    untimed_students = []
    unmatched_students = []
    unconfirmed_partners = []
    for grade in gradebook.list_submission_grades():
        student = grade.identity.student
        partners = sheet.list_unconfirmed_partners(student)
        if not recipients.by_submission[student]:
            unmatched_students.append(format_student(grade))
        if sheet.list_untimed_uploads(student):
            untimed_students.append(format_student(grade))
        if partners:
            unconfirmed_partners.append(f"{format_student(grade)}: {', '.join(partners)}")
    print_list(
        "Submissions that match no row of the gradebook. --groups can say whose they are",
        unmatched_students,
    )
    print_list("In the gradebook, with no submission", map(str, missing_students))
    print_list("Roster problems to fix", recipients.problems)
    print_list("Partners who are not confirmed in the marking page's queue", unconfirmed_partners)
    print_list(
        "Extensions or adjustments that match no student", sheet.arrangements.unmatched_names
    )
    title = "No score until the submission time is known. Pass --times, or see the queue"
    print_list(title, untimed_students, MAX_PRINTED_CHANGES)


def print_score_changes(publisher: Publisher) -> None:
    lines = []
    for change in publisher.changes:
        submission_grade = publisher.gradebook.get_submission_grade(change.student)
        lines.append(f"{format_student(submission_grade)}: {describe_change(change)}")
    print_list("Changed scores", lines, MAX_PRINTED_CHANGES)
    print_list(
        "Kept from an earlier workbook. If its marker removed these, remove them in the page too",
        publisher.workbook_sync.differences,
    )


def print_unreviewed_files(gradebook: Gradebook) -> None:
    lines = [
        f"{format_student(grade)}: {', '.join(grade.unseen_files)}"
        for grade in gradebook.list_submission_grades()
        if grade.unseen_files
    ]
    title = "New files that a marker must read. Then confirm the earlier grades in the queue"
    print_list(title, lines)
