"""Tests formgrader's grades, and the migration of a class with formgrader and workbook grades.

`format-1.zip` contains a synthetic class that was graded and exported in storage format 1.
"""

import shutil
from pathlib import Path

import pytest

from autograder.gradebook.grades import GradeState
from autograder.grading.bundle import ReleaseBundle
from gailkit.export import ExportConfig, run_export_command
from tests.gradebook.conftest import extract_class_archive, fill_workbook
from tests.support.classroom import WHY_IMITATE_TASK, make_answer_files

nbgrader_api = pytest.importorskip("nbgrader.api")
pytestmark = pytest.mark.filterwarnings("ignore:::nbgrader.api")


@pytest.fixture
def legacy_class(classroom):
    extract_class_archive(classroom, "format-1.zip")
    classroom.write_bundle(ReleaseBundle.from_zip(classroom.output_directory / "record.zip"))
    return classroom


def open_nbgrader_gradebook():
    return nbgrader_api.Gradebook("sqlite:///nbgrader/gradebook.db")


def load_grade_id(student, cell_id=WHY_IMITATE_TASK):
    """Return the id of the nbgrader grade row that formgrader loads for `student` and `cell_id`."""
    with open_nbgrader_gradebook() as gradebook:
        return gradebook.find_grade(cell_id, "gail", "gail", student).id


def save_formgrader_score(grade_id, score, extra_credit=None):
    """Update the row `grade_id` as formgrader's server does when a page saves a score."""
    with open_nbgrader_gradebook() as gradebook:
        grade = gradebook.find_grade_by_id(grade_id)
        grade.manual_score = score
        grade.extra_credit = extra_credit
        grade.needs_manual_grade = False
        gradebook.db.commit()


def read_nbgrader_total(student):
    with open_nbgrader_gradebook() as gradebook:
        return gradebook.find_submission("gail", student).score


def add_flags_column(csv_text):
    """Append the empty `flags` column, which format 1's `grades.csv` lacks."""
    return csv_text.replace("\n", ",\n").replace(",\n", ",flags\n", 1)


def test_format_1_migration_preserves_export(legacy_class):
    expected_grades = add_flags_column(legacy_class.read_page("grades.csv"))
    upload_lines = legacy_class.read_page("upload/book.csv").splitlines(keepends=True)
    expected_upload = "".join(line for line in upload_lines if not line.endswith(",\n"))

    assert list(legacy_class.run_export()) == list("123456")
    assert legacy_class.read_page("grades.csv") == expected_grades
    shutil.copy(legacy_class.output_directory / "marks.xlsx", "copy.xlsx")
    for _ in range(2):
        run_export_command(ExportConfig(legacy_class.output_directory, Path("book.csv"), "GAIL"))
        assert legacy_class.read_page("grades.csv").lower() == expected_grades.lower()
        assert legacy_class.read_page("upload/book.csv").lower() == expected_upload.lower()
    assert "From the sheet." in legacy_class.read_page("1/feedback.html")
    assert "From formgrader." in legacy_class.read_page("2/feedback.html")
    assert "Half for a slip." in legacy_class.read_page("2/feedback.html")
    states = [legacy_class.get_task_grade(student).state for student in "345"]
    assert states == [GradeState.OUTDATED, GradeState.OUTDATED, GradeState.CONFLICT]

    legacy_class.save_manual_grade(legacy_class.get_task_grade("1"), points=1)
    fill_workbook(legacy_class.directory, {("2", "line_numbers", "points"): 3}, "copy.xlsx")
    rows = legacy_class.run_export(Path("copy.xlsx"))
    assert rows["1"][WHY_IMITATE_TASK] == "1"
    assert rows["2"]["line_numbers"] == "3"


@pytest.mark.slow
def test_regrading_migrated_class_preserves_grades(legacy_class):
    expected_grades = add_flags_column(legacy_class.read_page("grades.csv"))
    legacy_class.run_grade(Path("download"), layout="auto")
    assert legacy_class.read_page("grades.csv") == expected_grades


def test_extra_credit_adds_to_automatic_grade_unless_overridden(legacy_class):
    legacy_class.run_export()
    save_formgrader_score(load_grade_id("1", "line_numbers_points"), None, extra_credit=2)
    assert legacy_class.run_export()["1"]["score"] == "94"
    assert read_nbgrader_total("1") == 94
    fill_workbook(legacy_class.output_directory, {("2", WHY_IMITATE_TASK, "override"): 2})
    for _ in range(2):
        assert legacy_class.run_export()["2"]["score"] == "55"
        assert read_nbgrader_total("2") == 55


def test_stale_formgrader_page_grades_previous_answer(legacy_class):
    def export_points():
        return legacy_class.run_export()["new"][WHY_IMITATE_TASK]

    legacy_class.run_grade({"new": make_answer_files("First.")})
    stale_grade_id = load_grade_id("new")
    legacy_class.run_grade({"new": make_answer_files("Rewritten.")})
    save_formgrader_score(stale_grade_id, 4)
    assert export_points() == ""
    event = legacy_class.get_task_grade("new").deciding_events[0]
    assert event.seen_result.task_results[WHY_IMITATE_TASK].answer == "First."

    save_formgrader_score(load_grade_id("new"), 4)  # as formgrader's Resolve button does
    assert export_points() == "4"
    save_formgrader_score(load_grade_id("new"), 5)
    assert export_points() == "5"
    legacy_class.save_manual_grade(legacy_class.get_task_grade("new"), points=6)
    for _ in range(2):
        assert export_points() == "6"
    assert read_nbgrader_total("new") == 6
