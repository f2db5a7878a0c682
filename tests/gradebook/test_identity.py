"""Tests that a submission's student id comes from the LMS or the instructor, never a heuristic."""

import functools
import stat
import zipfile
from datetime import datetime, timezone

import openpyxl
import pytest

from autograder.reports.review import ReviewReason
from autograder.similarity.flags import FlagKind
from autograder.storage.archives import build_zip
from common.errors import KitError
from gailkit.sources.course import Course
from tests.gradebook.conftest import build_course_bundle, read_review_items, read_review_reasons
from tests.support.classroom import WHY_IMITATE_TASK, make_answer_files
from tests.support.students import fill_answers, write_files

CANVAS_FILES = {
    f"{name}_{number}_90{number}_submission.zip": build_zip(make_answer_files(f"By {name}."))
    for number, name in enumerate(["ada", "bo", "cy"], 1)
}
LAST_YEAR_DUE = datetime(2026, 3, 1, tzinfo=timezone.utc)
THIS_YEAR_DUE = datetime(2027, 3, 1, tzinfo=timezone.utc)


def grade_single_zip(classroom, path, answer, **options):
    write_files(classroom.directory, {path: build_zip(make_answer_files(answer))})
    classroom.run_grade(classroom.directory / path, layout="auto", **options)


def grade_directory(classroom, path, files, layout):
    """Write `files` to the directory `path`, grade it, and return its absolute path."""
    return classroom.run_grade(write_files(classroom.directory / path, files), layout=layout)


def make_completed_answers(bundle):
    return {"answers.md": fill_answers(bundle.files["answers.md"].decode()).encode()}


def record_release(classroom, bundle):
    """Store `bundle` in `releases/`, as `gailkit release` does, and return its path."""
    file_name = f"{bundle.release_id}.zip"
    return write_files(classroom.directory / "releases", {file_name: bundle.to_zip()}) / file_name


@functools.cache
def build_bundle_with_deadline(due):
    return build_course_bundle(Course(due=due) if due else Course())


def release_with_deadline(classroom, due):
    """Record a release with the deadline `due`, which may be `None`, and return its bundle."""
    bundle = build_bundle_with_deadline(due)
    record_release(classroom, bundle)
    (classroom.directory / "course.toml").write_text(f"due = {due.isoformat()}" if due else "")
    return bundle


@pytest.fixture(scope="module")
def assignment_bundles():
    course = Course(assignments={"first": {"labs": "gail"}, "second": {"labs": "bayes"}})
    return [build_course_bundle(course, name) for name in course.assignments]


@pytest.mark.parametrize("second_path", ["bob/submission.zip", "ada/submission.zip"])
@pytest.mark.parametrize("replace", [False, True])
def test_different_file_with_known_name_requires_student_option(classroom, second_path, replace):
    grade_single_zip(classroom, "ada/submission.zip", "By Ada.")
    classroom.save_manual_grade(classroom.get_task_grade("submission"), points=7)
    grade_single_zip(classroom, "ada/submission.zip", "By Ada.")
    with pytest.raises(KitError, match="--student"):
        grade_single_zip(classroom, second_path, "By Bob.", replace=replace)

    grade_single_zip(classroom, second_path, "By Bob, who rewrote it.", student="bob")
    points = {student: row[WHY_IMITATE_TASK] for student, row in classroom.read_grades().items()}
    assert points == {"bob": "", "submission": "7"}
    assert "By Ada" not in classroom.read_page("bob/feedback.html")


@pytest.mark.parametrize("name", ["lab1.zip", "GAIL_final.zip", "submission (1).zip", "hw 2.zip"])
def test_generic_file_name_in_second_download_requires_student_option(classroom, name):
    grade_directory(classroom, "first", {name: build_zip(make_answer_files("By Ada."))}, "folders")
    with pytest.raises(KitError, match="--student"):
        grade_directory(
            classroom, "late", {name: build_zip(make_answer_files("By Bob."))}, "folders"
        )


def test_resubmission_without_timestamp_stays_late(classroom):
    files = {"ada_LATE_1_901_answers.md": make_answer_files("Late.")["answers.md"]}
    grade_directory(classroom, "download", files, layout="auto")
    grade_single_zip(classroom, "by mail.zip", "Later still.", student="1")
    assert classroom.read_grades()["1"]["late"] == "late"


def test_layout_correction_applies_to_newer_download(classroom):
    for layout, answer in (("folders", "First."), ("moodle", "A longer resubmission.")):
        classroom.run_grade(
            {"Bo Ek_2_assignsubmission_file": make_answer_files(answer)}, layout=layout
        )
    assert list(classroom.read_grades()) == ["2"]


def test_different_directory_with_known_name_requires_student_option(classroom):
    for answer in ("First.", "Edited in place."):
        grade_directory(classroom, "ada/rl", make_answer_files(answer), layout="auto")
    with pytest.raises(KitError, match="--student"):
        grade_directory(classroom, "bob/rl", make_answer_files("By Bob."), layout="auto")


def test_student_option_accepts_resubmission_with_any_file_name(classroom):
    grade_directory(classroom, "download", CANVAS_FILES, layout="auto")
    grade_single_zip(classroom, "by mail.zip", "Rewritten.", student="2")
    rows = classroom.read_grades()
    assert list(rows) == ["1", "2", "3"]
    assert rows["2"]["name"] == "bo"
    assert classroom.get_task_grade("2").auto_result.answer == "Rewritten."


def test_student_option_separates_identical_files(classroom):
    for student in ("ada", "bob"):
        grade_single_zip(classroom, "submission.zip", "Written together.", student=student)
    assert list(classroom.read_grades()) == ["ada", "bob"]


def test_file_name_with_student_prefix_requests_review(classroom):
    classroom.run_grade({"ada": make_answer_files("First."), "bo": make_answer_files("Other.")})
    grade_single_zip(classroom, "ada_v2.zip", "Later.")
    assert read_review_reasons(classroom) == [ReviewReason.POSSIBLE_RESUBMISSION]
    grade_single_zip(classroom, "ada_v2.zip", "Later.", student="ada")
    assert list(classroom.read_grades()) == ["ada", "bo"]


@pytest.mark.parametrize("wrong_layout", ["folders", "one"])
def test_layout_correction_removes_misread_students(classroom, wrong_layout):
    download = write_files(classroom.directory / "download", CANVAS_FILES)
    classroom.run_grade({"late": make_answer_files("By mail.")})
    classroom.run_grade(download, layout=wrong_layout)
    classroom.run_grade(download, layout="canvas")

    expected_students = ["1", "2", "3", "late"]
    assert list(classroom.run_export()) == expected_students
    feedback_paths = classroom.output_directory.glob("*/feedback.html")
    assert sorted(path.parent.name for path in feedback_paths) == expected_students
    sheet = openpyxl.load_workbook(classroom.output_directory / "marks.xlsx").active
    assert {row[0].value for row in sheet.iter_rows(min_row=2)} == {*expected_students, None}


def test_layout_change_with_manual_grades_requires_replace_option(classroom):
    download = grade_directory(classroom, "download", CANVAS_FILES, layout="canvas")
    classroom.save_manual_grade(classroom.get_task_grade("1"), points=7)
    with pytest.raises(KitError, match="--replace"):
        classroom.run_grade(download, layout="one")
    classroom.run_grade(download, layout="one", replace=True)
    assert list(classroom.read_grades()) == ["download"]
    classroom.run_grade(download, layout="canvas")
    assert classroom.read_grades()["1"][WHY_IMITATE_TASK] == "7"


def test_layout_detection_accepts_student_named_runs(classroom):
    submissions = {"ada": make_answer_files("One."), "runs": make_answer_files("Two.")}
    classroom.run_grade(submissions, layout="auto")
    assert list(classroom.read_grades()) == ["ada", "runs"]


def test_code_in_hidden_directory_is_reported_as_unassigned(classroom):
    classroom.run_grade({"ada": make_answer_files("One."), ".bo": {"run_gail.py": b"x = 1"}})
    assert read_review_reasons(classroom) == [ReviewReason.UNASSIGNED_FILES]
    assert ".bo/run_gail.py" in classroom.read_page("report.html")


def test_archive_with_symlink_keeps_regular_files(classroom):
    path = classroom.directory / "ada.zip"
    with zipfile.ZipFile(path, "w") as archive:
        symlink = zipfile.ZipInfo("a link.py")
        symlink.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(symlink, "../solutions/run_gail.py")
        archive.writestr("answers.md", make_answer_files("Kept.")["answers.md"])
    classroom.run_grade(path, layout="one")
    assert "Kept." in classroom.read_page("ada/files/answers.md")
    assert classroom.get_task_grade("ada").auto_result.answer == "Kept."
    assert classroom.read_grades()["ada"]["status"] == "review"


@pytest.mark.parametrize("has_release_option", [False, True])
def test_grade_rejects_files_of_other_assignment(classroom, assignment_bundles, has_release_option):
    first_bundle, second_bundle = assignment_bundles
    record_release(classroom, first_bundle)
    second_path = record_release(classroom, second_bundle)
    first_files = make_completed_answers(first_bundle)
    classroom.run_grade({"ada": first_files, "bo": first_files}, release=None)
    expected_rows = classroom.read_grades()

    release_path = second_path if has_release_option else None
    with pytest.raises(KitError, match="another assignment: 'second'"):
        classroom.run_grade({"ada": make_completed_answers(second_bundle)}, release=release_path)
    assert classroom.run_export() == expected_rows


@pytest.mark.parametrize(
    ("old_due", "expected_students"),
    [(None, ["ada"]), (LAST_YEAR_DUE, ["ada"]), (THIS_YEAR_DUE.replace(month=2, day=20), [])],
    ids=["no deadline", "last year", "extended deadline"],
)
def test_earlier_release_is_flagged_unless_deadline_was_extended(
    classroom, old_due, expected_students
):
    old_bundle = release_with_deadline(classroom, old_due)
    new_bundle = release_with_deadline(classroom, THIS_YEAR_DUE)
    classroom.run_grade({"ada": make_completed_answers(old_bundle)}, release=None)
    classroom.run_grade({"bo": make_completed_answers(new_bundle)}, release=None)

    items = [item for item in read_review_items(classroom) if item.reason is FlagKind.OTHER_RELEASE]
    assert [item.flag.student for item in items] == expected_students
    rows = classroom.read_grades()
    flagged = [student for student, row in rows.items() if old_bundle.release_id in row["flags"]]
    assert flagged == expected_students


def test_grade_rejects_new_release_in_last_years_class(classroom):
    old_bundle = release_with_deadline(classroom, LAST_YEAR_DUE)
    classroom.run_grade({"ada": make_completed_answers(old_bundle)}, release=None)
    new_bundle = release_with_deadline(classroom, THIS_YEAR_DUE)
    with pytest.raises(KitError, match="another assignment"):
        classroom.run_grade({"bo": make_completed_answers(new_bundle)}, release=None)
