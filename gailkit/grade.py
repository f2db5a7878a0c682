"""`gailkit grade`: imports a download into a class directory, and grades its submissions."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from autograder.erasure.database import erase_copied_answers
from autograder.erasure.downloads import exclude_erased_submissions, readmit_student
from autograder.gradebook import identity
from autograder.gradebook.class_grading import grade_class, grade_earlier_attempts
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import SubmissionGrade
from autograder.gradebook.importing import import_attempts
from autograder.gradebook.rows import Attempt, GradingRun, Withdrawal
from autograder.gradebook.scores import ScoreSheet
from autograder.grading.bundle import ReleaseBundle
from autograder.grading.jobs import compute_grader_fingerprint
from autograder.grading.lab_files import select_recorded_files
from autograder.grading.options import GradingOptions
from autograder.grading.results import format_score
from autograder.lms.download import Download
from autograder.lms.layouts import open_download
from autograder.publishing import open_class
from autograder.sandbox import get_default_mode
from autograder.similarity.earlier_classes import require_earlier_classes
from autograder.similarity.flags import collect_flags, update_comparison
from autograder.sync.nbgrader_course import open_nbgrader_gradebook
from common.errors import KitError
from common.settings import Count
from gailkit.grading_common import (
    MAX_PRINTED_CHANGES,
    import_student_files,
    print_list,
    print_roster_warnings,
    print_score_changes,
    print_unreviewed_files,
    publish_class,
    remove_unprintable,
    show_activity,
    sync_course_settings,
    update_roster,
)
from gailkit.release_selection import ReleaseSelector
from gailkit.sources.course import get_course_directory, read_course
from gailkit.sources.labs import read_labs
from gailkit.sources.tree import SourceTree

GRADER_ERROR_EXIT_CODE = 3
INHERITED_RUN_FIELDS = (
    *("course", "people", "members", "extensions", "scaled_total"),
    *("earlier_directories", "earlier_classes_digest"),
)
"""The fields of `GradingRun` that a new run copies from the previous one."""
DEADLINE_FIELDS = ("due", "time_zone", "late", "second_attempt")
"""The fields that a new run copies from the previous run of its release, or else the release."""


@dataclass(frozen=True)
class GradeConfig:
    """Grade one submission or a whole class. Run it again to resume, or to import manual grades."""

    path: tyro.conf.Positional[Path]
    """A script, notebook, zip or directory; an LMS download; or one directory for each student."""
    out: Annotated[Path, tyro.conf.arg(metavar="DIR")]
    """The output directory, which holds the class."""
    release: Annotated[Path | None, tyro.conf.arg(metavar="ZIP")] = None
    """The release's record.zip. By default, the recorded release that the submissions name."""
    course: Annotated[Path | None, tyro.conf.arg(metavar="TOML")] = None
    """The course's settings. By default ./course.toml, if it exists."""
    layout: Annotated[str, tyro.conf.arg(metavar="NAME")] = "auto"
    """one (one student's files), folders (one entry per student), or an LMS, such as canvas."""
    student: Annotated[str | None, tyro.conf.arg(metavar="ID")] = None
    """The id of the one student whose files these are. By default, the name of PATH."""
    gradebook: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """The LMS's gradebook export, which provides names, groups and the missing students."""
    groups: Annotated[Path | None, tyro.conf.arg(metavar="CSV")] = None
    """A table of students and their groups."""
    extensions: Annotated[Path | None, tyro.conf.arg(metavar="CSV")] = None
    """A table of students' own deadlines and adjustments. Later commands read it again."""
    times: Annotated[Path | None, tyro.conf.arg(metavar="CSV")] = None
    """A table of submission times, for a download that does not state them."""
    earlier: Annotated[tuple[Path, ...], tyro.conf.arg(help_behavior_hint="")] = ()
    """Earlier classes' output directories, for the similarity check. Later runs reuse them."""
    curves: Annotated[bool, tyro.conf.arg(help_behavior_hint="")] = True
    """Skip the learning checks. Any that no earlier run has graded stay pending."""
    checks: Literal["recorded", "current"] | None = None
    """Run the release's hidden tests (the default) or the sources'. Later runs reuse the choice."""
    replace: bool = False
    """Grade only these files, and ignore the other attempts of their students."""
    readmit: Annotated[str | None, tyro.conf.arg(metavar="ID")] = None
    """A student whom `gailkit remove` erased, and whose files are to be imported again."""
    workers: Count | None = None
    """The number of submissions to grade in parallel. By default, one for each core."""
    scheduler: Annotated[str | None, tyro.conf.arg(metavar="ADDRESS")] = None
    """A Dask scheduler, whose workers then grade the submissions."""
    nbgrader: Annotated[Path | None, tyro.conf.arg(metavar="DIR")] = None
    """An nbgrader course directory from `gailkit release`, which also receives the grades."""
    unconfined: bool = False
    """Run students' code with all your permissions, on a system that supports no sandbox."""


def run_grade_command(config: GradeConfig) -> None:
    if config.path.resolve().is_relative_to(config.out.resolve()):
        raise KitError(f"--out {config.out} must not be, or contain, the input path {config.path}.")
    layout = _select_layout(config)
    labs = read_labs(SourceTree(get_course_directory(config.course)))
    file_stems = ["answers", *labs, *(lab.module for lab in labs.values())]
    assigned_labs = _list_assigned_labs(config, default_labs=list(labs)[:1])
    options = _build_grading_options(config)

    with (
        open_download(config.path, layout, assigned_labs, file_stems, config.out) as download,
        open_class(config.out) as publisher,
    ):
        gradebook = publisher.gradebook
        if gradebook.runs:
            with show_activity("Reading the workbooks"):
                publisher.import_grades()
        require_earlier_classes(config.earlier, config.out)
        if config.student is not None:
            identity.assign_student(download, config.student, gradebook)
        if config.readmit:
            readmit_student(config.readmit, gradebook)
        erased_count = exclude_erased_submissions(download, gradebook)
        misread_attempts = _verify_identities(config, download, gradebook)
        removed_students = identity.list_removed_students(misread_attempts, download, gradebook)
        _start_run(config, download, options, gradebook)
        if misread_attempts:
            gradebook.add_rows(Withdrawal(attempts=[attempt.id for attempt in misread_attempts]))
        with show_activity("Storing the submissions"):
            superseded_students = import_attempts(
                download, gradebook, is_replacement=config.replace
            )
        gradebook_export = update_roster(gradebook, config.gradebook, config.groups)
        graded_count, unchanged_count = _grade_with_progress(config, options, gradebook)
        import_student_files(gradebook, gradebook_export, config.extensions, config.times)
        earlier_attempts = grade_earlier_attempts(
            gradebook, options, config.workers, config.scheduler
        )
        _track_progress(earlier_attempts, "Earlier attempts", total=None)
        with show_activity("Comparing the written answers"):
            _finish_run(gradebook)
        publish_class(publisher)
        flagged_students = {name for flag in collect_flags(gradebook) for name in flag.students}

    release_id = gradebook.bundle.release_id
    print(f"Release {release_id}: graded {graded_count}, unchanged {unchanged_count}.")
    title = "Removed, because their files now belong to other students"
    print_list(title, removed_students, MAX_PRINTED_CHANGES)
    print_list("These have a later attempt already, which takes precedence", superseded_students)
    if erased_count:
        print(f"Skipped submissions of erased students: {erased_count}. --readmit ID imports one.")
    deleted_classes = [path for path in gradebook.run.earlier_directories if not path.exists()]
    print_list(
        "Not compared, because the earlier class is deleted or moved", map(str, deleted_classes)
    )
    print_score_changes(publisher)
    _print_class_summary(gradebook, download, flagged_count=len(flagged_students))
    print(f"Open {config.out / 'report.html'}. To enter grades, run: gailkit mark {config.out}")
    if any(grade.status == "error" for grade in gradebook.list_submission_grades()):
        print("The grader failed for some students; see the report. Run it again.", file=sys.stderr)
        sys.exit(GRADER_ERROR_EXIT_CODE)


def _select_layout(config: GradeConfig) -> str:
    if config.student is None:
        return config.layout
    if not config.student.strip():
        raise KitError("--student needs an id that is not empty.")
    if config.layout not in ("auto", "one"):
        raise KitError(f"--student takes one student's files, so omit --layout {config.layout}.")
    return "one"


def _list_assigned_labs(config: GradeConfig, default_labs: Sequence[str]) -> Sequence[str]:
    """Return the lab names of `config.release`, else of the course, else `default_labs`.

    Without `config.release`, return an empty list if the course has `[assignments]`.
    """
    course = read_course(config.course)
    if config.release:
        return ReleaseBundle.from_zip(config.release).labs
    if course.assignments:
        return []
    return course.labs or default_labs


def _build_grading_options(config: GradeConfig) -> GradingOptions:
    private_paths = (config.path, config.out, get_course_directory(config.course))
    return GradingOptions(
        mode="unconfined" if config.unconfined else get_default_mode(),
        curves=config.curves,
        private_paths=tuple(path.resolve() for path in private_paths),
    )


def _verify_identities(
    config: GradeConfig, download: Download, gradebook: Gradebook
) -> list[Attempt]:
    """Raise `KitError` if the student id of a submission in `download` is ambiguous.

    Return the stored attempts that an earlier run assigned to the wrong student.
    """
    for submission in download.submissions.values():
        identity.require_known_owner(submission, download, gradebook)
    misread_attempts = identity.find_misread_attempts(download, gradebook)
    if not config.replace:
        for submission in download.submissions.values():
            identity.require_same_name(submission, gradebook)
        removed_students = identity.list_removed_students(misread_attempts, download, gradebook)
        identity.require_no_manual_grades(removed_students, gradebook)
    return misread_attempts


def _start_run(
    config: GradeConfig, download: Download, options: GradingOptions, gradebook: Gradebook
) -> None:
    """Add a `GradingRun` to `gradebook`.

    A setting that `config` omits keeps its value from the previous run.
    """
    previous_run = gradebook.run if gradebook.runs else None
    selector = ReleaseSelector(config.course, gradebook)
    bundle = selector.select_bundle(download, config.release)
    checks = config.checks or (previous_run.checks if previous_run else "recorded")
    if checks == "current":
        sources = SourceTree(get_course_directory(config.course))
        hidden_tests = select_recorded_files(sources.read_directory("autograder/labs/"))
        bundle = bundle.with_checks(hidden_tests)
    nbgrader_directory = config.nbgrader or (previous_run.nbgrader if previous_run else None)
    if nbgrader_directory is not None:
        open_nbgrader_gradebook(
            nbgrader_directory, bundle
        ).close()  # an invalid course fails before grading
    has_same_release = previous_run and gradebook.bundle.release_id == bundle.release_id
    deadline_source = previous_run if has_same_release else bundle
    inherited_fields = {name: getattr(deadline_source, name) for name in DEADLINE_FIELDS}
    if previous_run:
        inherited_fields |= {name: getattr(previous_run, name) for name in INHERITED_RUN_FIELDS}
    if config.earlier:
        erase_copied_answers(gradebook)
        inherited_fields["earlier_classes_digest"] = ""
        inherited_fields["earlier_directories"] = [path.resolve() for path in config.earlier]
    run = GradingRun(
        bundle_digest=gradebook.database.store_files({"bundle": bundle.to_zip()})["bundle"],
        grader_fingerprint=compute_grader_fingerprint(bundle, options),
        checks=checks,
        unassigned=download.unassigned,
        is_release_chosen=bool(config.release or (previous_run and previous_run.is_release_chosen)),
        nbgrader=nbgrader_directory.resolve() if nbgrader_directory else None,
        show_rubric=bundle.show_rubric and (previous_run.show_rubric if previous_run else True),
        **inherited_fields,
    )
    gradebook.add_rows(run)
    sync_course_settings(gradebook, config.course)


def _grade_with_progress(
    config: GradeConfig, options: GradingOptions, gradebook: Gradebook
) -> tuple[int, int]:
    """Grade the class, and return the numbers of graded and of unchanged submissions."""
    updates = grade_class(gradebook, options, config.workers, config.scheduler)
    is_graded_flags = _track_progress(updates, "Grading", total=len(gradebook.attempts))
    return is_graded_flags.count(True), is_graded_flags.count(False)


def _track_progress(
    updates: Generator[bool, None, None], description: str, total: int | None
) -> list[bool]:
    """Exhaust `updates` while a progress bar is shown, and return its values."""
    columns = (description, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with (
        Progress(*columns, transient=True, disable=not sys.stdout.isatty()) as progress_bar,
        closing(updates),
    ):
        return list(progress_bar.track(updates, total=total))


def _finish_run(gradebook: Gradebook) -> None:
    digest = update_comparison(gradebook)
    gradebook.add_rows(gradebook.run.copy_as_new(is_finished=True, comparison_digest=digest))


def _print_class_summary(gradebook: Gradebook, download: Download, flagged_count: int) -> None:
    """Print the class's warnings, and the statuses of the submissions in `download`."""
    print_unreviewed_files(gradebook)
    sheet = ScoreSheet(gradebook)
    print_roster_warnings(sheet)
    grades = gradebook.list_submission_grades()
    grades = [grade for grade in grades if grade.identity.student in download.submissions]
    if len(grades) == 1:
        _print_task_grades(grades[0], gradebook.bundle)
    status_counts = sorted(
        Counter(sheet.get_status(grade.identity.student) for grade in grades).items()
    )
    status_summary = ", ".join(f"{status}: {count}" for status, count in status_counts)
    if status_summary:
        print(f"{status_summary.capitalize()}.")
    if flagged_count:
        print(f"Similar submissions, or from another release: {flagged_count}. See the report.")
    if unassigned_count := len(download.unassigned):
        print(f"Files that belong to no student: {unassigned_count}. The report lists them.")


def _print_task_grades(submission_grade: SubmissionGrade, bundle: ReleaseBundle) -> None:
    for task_grade in submission_grade.task_grades.values():
        task = task_grade.task
        points = f"{format_score(task_grade.points) or 'pending'} / {format_score(task.points)}"
        message = task_grade.review_message or next(iter(task_grade.auto_result.messages), "")
        print(f"  Task {task.number:<3} {points:>13}  {remove_unprintable(message)}".rstrip())
    auto_score = format_score(submission_grade.auto_score) or "pending"
    print(f"Automatic points: {auto_score} of {format_score(bundle.max_auto_score)}.")
