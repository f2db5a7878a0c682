"""Tests the import and export of `marks.xlsx` and its copies, with several markers."""

import shutil
import subprocess
from contextlib import contextmanager
from datetime import datetime, timedelta
from unittest.mock import patch

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.gradebook.grades import GradeState
from autograder.sync.workbook_file import Workbook
from common.errors import KitError
from tests.gradebook.conftest import fill_workbook
from tests.support.classroom import (
    EXPLAIN_TARGETS_TASK,
    WHY_IMITATE_TASK,
    find_files_containing,
    make_answer_files,
)

ADA_POINTS = ("ada", WHY_IMITATE_TASK, "points")
ADA_COMMENT = ("ada", WHY_IMITATE_TASK, "comment")
ADA_EXPLAIN_POINTS = ("ada", EXPLAIN_TARGETS_TASK, "points")
BO_POINTS = ("bo ", WHY_IMITATE_TASK, "points")


@pytest.fixture
def class_directory(classroom):
    """A graded class, with the workbook copies `kim.xlsx` and `lee.xlsx` beside its directory.

    The id "bo " ends in a space, which is stripped when a cell is read.
    """
    classroom.run_grade(
        {"ada": make_answer_files("One.", "Also."), "bo ": make_answer_files("Two.")}
    )
    for file_name in ("kim.xlsx", "lee.xlsx"):
        shutil.copy(classroom.output_directory / "marks.xlsx", classroom.directory / file_name)
    return classroom.output_directory


@contextmanager
def edit_sheet(path):
    """Yield the active sheet of the workbook at `path`, and then save the workbook."""
    workbook = openpyxl.load_workbook(path)
    yield workbook.active
    workbook.save(path)


def save_with_author(source_path, target_path, author):
    workbook = openpyxl.load_workbook(source_path)
    workbook.properties.lastModifiedBy = author
    workbook.save(target_path)


def list_why_points(rows):
    """Return each student's points on `WHY_IMITATE_TASK`, from the `rows` of `grades.csv`."""
    return [row[WHY_IMITATE_TASK] for row in rows.values()]


def test_overwriting_main_workbook_keeps_imported_grades(classroom, class_directory):
    fill_workbook(classroom.directory, {ADA_POINTS: 7, ADA_EXPLAIN_POINTS: 1}, "kim.xlsx")
    fill_workbook(classroom.directory, {BO_POINTS: 5, ADA_EXPLAIN_POINTS: 2}, "lee.xlsx")
    for file_name in ("kim.xlsx", "lee.xlsx", "kim.xlsx"):
        shutil.copy(classroom.directory / file_name, class_directory / "marks.xlsx")
        rows = classroom.run_export()
    assert list_why_points(rows) == ["7", "5"]
    assert rows["ada"][EXPLAIN_TARGETS_TASK] == ""
    assert classroom.get_task_grade("ada", EXPLAIN_TARGETS_TASK).state is GradeState.CONFLICT
    fill_workbook(class_directory, {ADA_EXPLAIN_POINTS: 2})
    assert classroom.run_export()["ada"][EXPLAIN_TARGETS_TASK] == "2"


def test_concurrent_edits_conflict_but_corrections_do_not(classroom, class_directory):
    for file_name, points in (("kim.xlsx", 7), ("lee.xlsx", 8)):
        shutil.move(classroom.directory / file_name, class_directory)
        fill_workbook(class_directory, {ADA_POINTS: points}, file_name)
    fill_workbook(class_directory, {BO_POINTS: 1}, "kim.xlsx")
    classroom.run_export()
    assert classroom.get_task_grade("ada").state is GradeState.CONFLICT
    assert "7 from kim.xlsx and 8 from lee.xlsx" in classroom.read_page("report.html")

    fill_workbook(class_directory, {BO_POINTS: 2}, "kim.xlsx")
    assert classroom.run_export()["bo "][WHY_IMITATE_TASK] == "2"
    fill_workbook(class_directory, {BO_POINTS: None}, "lee.xlsx")
    assert classroom.run_export()["bo "][WHY_IMITATE_TASK] == ""


def test_stale_copy_grades_previous_answer(classroom, class_directory):
    copy_path = classroom.directory / "kim.xlsx"
    classroom.run_grade({"ada": make_answer_files("Rewritten.")})
    fill_workbook(classroom.directory, {ADA_POINTS: 7, ADA_COMMENT: "Thin."}, copy_path.name)
    assert classroom.run_export(copy_path)["ada"][WHY_IMITATE_TASK] == ""
    assert "Thin." not in classroom.read_page("ada/feedback.html")

    fill_workbook(class_directory, {("ada", WHY_IMITATE_TASK, "changed"): None})
    assert classroom.run_export(copy_path)["ada"][WHY_IMITATE_TASK] == "7"
    assert "Thin." in classroom.read_page("ada/feedback.html")


def test_override_and_edited_automatic_cell_replace_points(classroom, class_directory):
    classroom.save_manual_grade(classroom.get_task_grade("ada"), points=3)
    fill_workbook(classroom.directory, {ADA_POINTS: 4}, "kim.xlsx")
    cells = {("ada", WHY_IMITATE_TASK, "override"): 9, ("ada", "line_numbers", "automatic"): 5}
    fill_workbook(class_directory, cells)
    row = classroom.run_export(classroom.directory / "kim.xlsx")["ada"]
    assert row[WHY_IMITATE_TASK] == "9"
    assert row["line_numbers"] == "5"
    fill_workbook(class_directory, {ADA_POINTS: 1})
    assert classroom.run_export()["ada"][WHY_IMITATE_TASK] == "9"


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
@pytest.mark.slow
def test_export_preserves_formula(classroom, class_directory):
    path = class_directory / "marks.xlsx"

    def recalculate_workbook():
        profile_option = f"-env:UserInstallation={(classroom.directory / 'profile').as_uri()}"
        options = ["--headless", "--convert-to", "xlsx", "--outdir", classroom.directory]
        subprocess.run(["soffice", profile_option, *options, path], check=True)
        (classroom.directory / "marks.xlsx").replace(path)

    fill_workbook(class_directory, {ADA_POINTS: "=N1+1"})
    with pytest.raises(KitError, match="formula without a result"):
        classroom.run_export()
    for operand in (3, 5):
        with edit_sheet(path) as sheet:
            sheet["N1"] = operand
        recalculate_workbook()
        for _ in range(2):
            assert classroom.run_export()["ada"][WHY_IMITATE_TASK] == str(operand + 1)
    assert len(classroom.get_task_grade("ada").events) == 2


def enter_percentage(sheet):
    sheet["H2"] = 0.75
    sheet["H2"].number_format = "0%"


def swap_students(sheet):
    sheet["A2"] = sheet["A3"].value
    sheet["A3"] = "ada"


def append_row_without_version(sheet):
    sheet.append(["ada", "", WHY_IMITATE_TASK, "", "", "", "", 3])


@pytest.mark.parametrize(
    ("apply_edit", "expected_message"),
    [
        (enter_percentage, "H2 holds a percentage"),
        (swap_students, "sorted"),
        (append_row_without_version, "Move the row"),
    ],
)
def test_import_rejects_ambiguous_edit(classroom, class_directory, apply_edit, expected_message):
    path = class_directory / "marks.xlsx"
    with edit_sheet(path) as sheet:
        apply_edit(sheet)
    edited_bytes = path.read_bytes()
    with pytest.raises(KitError, match=expected_message):
        classroom.run_export()
    assert path.read_bytes() == edited_bytes


def test_import_accepts_reordered_rows_and_columns(classroom, class_directory):
    fill_workbook(class_directory, {ADA_POINTS: " 7,5 ", BO_POINTS: 5})
    with edit_sheet(class_directory / "marks.xlsx") as sheet:
        header, _deleted_row, *rows = sheet.values
        sheet.delete_rows(1, sheet.max_row)
        header = [name.upper() for name in header]
        rows = [[f"{student.strip()}  ", *values] for student, *values in reversed(rows)]
        for row in (["Marks of the first lab"], [], header, [], *rows):
            sheet.append(["extra column", *reversed(row)])
    openpyxl.Workbook().save(class_directory / "my notes.xlsx")
    for _ in range(2):
        assert list_why_points(classroom.run_export()) == ["7.5", "5"]


@given(st.integers(0, 9999), st.sampled_from(["{}", " {} "]), st.sampled_from(".,"))
def test_get_number_parses_decimal_text(tmp_path_factory, hundredths, template, separator):
    workbook = Workbook(tmp_path_factory.getbasetemp() / "absent.xlsx")
    points = hundredths / 100
    text = template.format(f"{points:g}".replace(".", separator))
    workbook.set_value(workbook.add_row(), "points", text)
    assert workbook.get_number(2, "points") == points


def test_later_edit_of_copy_replaces_earlier_edit(classroom, class_directory):
    copy_path = classroom.directory / "kim.xlsx"
    override = ("ada", "line_numbers", "override")
    explain_comment = ("ada", EXPLAIN_TARGETS_TASK, "comment")
    versions = [
        {override: 9, ADA_COMMENT: "Rude.", explain_comment: "Wordy.", ADA_POINTS: 1},
        {override: None, ADA_COMMENT: None, explain_comment: "Brief.", ADA_POINTS: 2},
        {override: 9, ADA_COMMENT: None, explain_comment: "Wordy.", ADA_POINTS: 1},
    ]
    for cells in versions:
        fill_workbook(classroom.directory, cells, copy_path.name)
        for _ in range(2):
            row = classroom.run_export(copy_path)["ada"]
            assert row["line_numbers"] == str(cells[override] or 0)
            assert row[WHY_IMITATE_TASK] == str(cells[ADA_POINTS])
            feedback = classroom.read_page("ada/feedback.html")
            comments = {text for text in ("Rude.", "Wordy.", "Brief.") if text in feedback}
            assert comments == {cells[ADA_COMMENT], cells[explain_comment]} - {None}


def test_older_version_of_copy_does_not_revert_grade(classroom, class_directory):
    copy_path = classroom.directory / "kim.xlsx"
    original_bytes = copy_path.read_bytes()
    with patch("openpyxl.writer.excel.datetime") as mock_datetime:
        mock_datetime.datetime.now.return_value = datetime.now() + timedelta(days=2)
        fill_workbook(classroom.directory, {ADA_EXPLAIN_POINTS: 7}, copy_path.name)
    assert classroom.run_export(copy_path)["ada"][EXPLAIN_TARGETS_TASK] == "7"
    copy_path.write_bytes(original_bytes)
    assert classroom.run_export(copy_path)["ada"][EXPLAIN_TARGETS_TASK] == "7"


def test_second_copy_at_same_path_requires_author(classroom, class_directory):
    path = classroom.directory / "marks.xlsx"
    fill_workbook(classroom.directory, {ADA_POINTS: 5}, "kim.xlsx")
    fill_workbook(classroom.directory, {BO_POINTS: 5}, "lee.xlsx")
    shutil.copy(classroom.directory / "kim.xlsx", path)
    classroom.run_export(path)
    shutil.copy(classroom.directory / "lee.xlsx", path)
    with pytest.raises(KitError, match="nothing shows that the same person"):
        classroom.run_export(path)
    save_with_author(path, path, "Lee")
    assert list_why_points(classroom.run_export(path)) == ["5", "5"]


@pytest.mark.parametrize(
    ("new_name", "is_correction"),
    [("kim (1).xlsx", True), ("Kim_v2.xlsx", True), ("out/kim.xlsx", True), ("task 3.xlsx", False)],
)
def test_renamed_copy_clears_comment_only_if_name_matches(
    classroom, class_directory, capsys, new_name, is_correction
):
    copy_path = classroom.directory / "kim.xlsx"
    fill_workbook(classroom.directory, {ADA_COMMENT: "Rude.", ADA_POINTS: 1}, copy_path.name)
    save_with_author(copy_path, copy_path, "Kim")
    classroom.run_export(copy_path)

    fill_workbook(classroom.directory, {ADA_COMMENT: None, ADA_POINTS: 2}, copy_path.name)
    save_with_author(copy_path, classroom.directory / new_name, "Kim")
    assert classroom.run_export(classroom.directory / new_name)["ada"][WHY_IMITATE_TASK] == "2"
    assert ("Rude." in classroom.read_page("ada/feedback.html")) != is_correction
    warning = f"task 4: the comment is not in {new_name}"
    assert (warning in capsys.readouterr().out) != is_correction


def test_same_author_copies_with_main_name_keep_both_grades(classroom, class_directory):
    copies = [("kim.xlsx", ADA_POINTS, "marks.xlsx"), ("lee.xlsx", BO_POINTS, "marks (1).xlsx")]
    for source_name, cell, target_name in copies:
        fill_workbook(classroom.directory, {cell: 5}, source_name)
        save_with_author(
            classroom.directory / source_name, classroom.directory / target_name, "Kim"
        )
        rows = classroom.run_export(classroom.directory / target_name)
    assert list_why_points(rows) == ["5", "5"]


def test_unchanged_workbook_is_not_parsed_until_it_or_a_grade_changes(classroom, monkeypatch):
    classroom.run_grade({"ada": make_answer_files("One."), "bo": make_answer_files("Two.")})
    with monkeypatch.context() as patch:
        patch.delattr(openpyxl, "load_workbook")
        classroom.run_export()
    fill_workbook(classroom.output_directory, {("ada", WHY_IMITATE_TASK, "points"): 3})
    assert classroom.run_export()["ada"][WHY_IMITATE_TASK] == "3"
    classroom.save_manual_grade(classroom.get_task_grade("bo"), comment="Seen in the page.")
    classroom.run_export()
    assert "marks.xlsx" in find_files_containing(classroom.output_directory, "Seen in the page.")
