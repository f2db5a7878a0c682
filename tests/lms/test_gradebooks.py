"""Tests filling one column of an LMS's gradebook in any CSV dialect, and reading a groups file."""

from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.lms import get_adapter
from autograder.lms.gradebook import (
    CHANGED,
    FILLED,
    SKIPPED_CONFLICT,
    SKIPPED_TEXT,
    FillOptions,
    GradebookExport,
    StudentGrade,
)
from autograder.lms.roster import GroupMember, read_groups
from autograder.lms.table import parse_possible_numbers
from common.errors import KitError
from tests.lms.conftest import encode_csv


class SampleGradebook(NamedTuple):
    """An LMS gradebook with rows for the student ids 12 and 13, and the grade column at index 3."""

    column: str | None
    header: list[str]
    graded_row: list[str]
    other_row: list[str]
    metadata_rows: tuple[list[str], ...] = ()


SAMPLE_GRADEBOOKS = {
    "canvas": SampleGradebook(
        column="GAIL",
        header=["Student", "ID", "SIS User ID", "GAIL (7)", "GAIL quiz (8)"],
        metadata_rows=(["Mulige poeng", "", "", "100.00", "5"],),
        graded_row=["Ås, Bjørn", "12", "13", "", "1"],
        other_row=["Bo", "13", "12", "", ""],
    ),
    "moodle": SampleGradebook(
        column="Karakter",
        header=["Identifikator", "Fullt navn", "E-post", "Karakter", "Høyeste karakter"],
        graded_row=["Deltaker 12", "Bjørn", "s13@example.org", "", "100"],
        other_row=["Deltaker 13", "Bo", "s12@example.org", "", "100"],
    ),
    "blackboard": SampleGradebook(
        column="GAIL",
        header=["Last Name", "Student ID", "Username", "GAIL [Total Pts: 100 Score] |9", "Notes"],
        graded_row=["Ås", "13", "12", "Needs Grading", 'a "b"\nc'],
        other_row=["Bo", "12", "13", "", ""],
    ),
    "brightspace": SampleGradebook(
        column="GAIL",
        header=[
            "OrgDefinedId",
            "Last Name",
            "First Name",
            "GAIL Points Grade <Numeric MaxPoints:100 Weight:5>",
            "End-of-Line Indicator",
        ],
        graded_row=["#12", "Ås", "Bjørn", "", "#"],
        other_row=["#13", "Ek", "Bo", "", "#"],
    ),
    "github": SampleGradebook(
        column=None,
        header=[
            "github_username",
            "roster_identifier",
            "student_repository_name",
            "points_awarded",
            "points_available",
        ],
        graded_row=["12", "Bjørn", "gail-12", "", "100"],
        other_row=["13", "Bo", "gail-13", "", "100"],
    ),
}


@pytest.fixture(scope="module")
def csv_path(tmp_path_factory):
    """A path that each test overwrites. Hypothesis does not allow a function-scoped fixture."""
    return tmp_path_factory.mktemp("gradebook") / "gradebook.csv"


def fill_gradebook(path, layout, grades_by_id, column="GAIL", **options):
    """Fill `column` of the gradebook at `path` with `grades_by_id`, which is keyed by user id.

    Return the report of `fill_column` and the bytes to upload.
    """
    gradebook = GradebookExport(path, get_adapter(layout), grades_by_id)
    grades = {user: grades_by_id[user.id] for user in gradebook.rows if user.id in grades_by_id}
    report = gradebook.fill_column(grades, FillOptions(column, max_score=100, **options))
    return report, gradebook.upload_bytes


@given(
    layout=st.sampled_from(list(SAMPLE_GRADEBOOKS)),
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    title_rows=st.sampled_from([[], [["Grades for GAIL", "spring"], []]]),
    convert_case=st.sampled_from([str, str.upper]),
)
def test_fill_column_changes_only_grade_cell(
    csv_path, layout, separator, encoding, newline, title_rows, convert_case
):
    sample = SAMPLE_GRADEBOOKS[layout]
    dialect = {"separator": separator, "encoding": encoding, "newline": newline}
    header_rows = [list(map(convert_case, sample.header)), *sample.metadata_rows]
    rows = [*title_rows, *header_rows, sample.graded_row, [], sample.other_row]
    csv_path.write_bytes(encode_csv(rows, **dialect))

    grades = {"12": StudentGrade(87.5, has_passed=True)}
    _, upload_bytes = fill_gradebook(csv_path, layout, grades, sample.column)

    filled_row = [*sample.graded_row[:3], "87.5", sample.graded_row[4]]
    if layout == "canvas":  # Canvas would import the stale cells of other columns and rows.
        expected_rows = [row[:4] for row in [*header_rows, filled_row]]
    else:
        expected_rows = [*title_rows, *header_rows, filled_row, [], sample.other_row]
    assert upload_bytes == encode_csv(expected_rows, **dialect)


@given(
    hundredths=st.integers(0, 10**8),
    separators=st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]),
)
def test_parse_possible_numbers_accepts_any_locale(hundredths, separators):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", separators))
    assert parse_possible_numbers(text) == {hundredths / 100}


def test_fill_column_uses_decimal_comma_of_total(csv_path):
    csv_path.write_text('Identifier,Grade,Maximum Grade\nParticipant 1,,"100,00"')
    grades = {"1": StudentGrade(87.5, has_passed=True)}
    _, upload_bytes = fill_gradebook(csv_path, "moodle", grades, column=None)
    assert b'"87,5"' in upload_bytes


@pytest.mark.parametrize(
    ("layout", "text", "error_pattern"),
    [
        ("canvas", "Student,ID,GAIL (7)\nPoints Possible,,10\nAda,1,", "out of 10"),
        ("canvas", 'Student,ID,GAIL (7)\nMögliche Punkte,,"1.000,00"\nAda,1,', "out of 1.000,00"),
        ("canvas", "Student,ID,GAIL (7)\nAda,1,", "--out-of"),
        ("canvas", "Student,ID,GAIL (7),GAIL (8)\nAda,1,,", r"GAIL \(7\); GAIL \(8\)"),
        ("canvas", "Student,ID,GAIL (7)\nAda,1,\nAda,1,", "2 rows for the id '1'"),
        ("canvas", "", "no table"),
        ("moodle", 'Identifikator,Navn,GAIL,Maks\nDeltaker 1,Ada,,"200,00"', "out of 200,00"),
        (
            "moodle",
            'Identifier,Full name,GAIL,Scale\nParticipant 1,Ada,,"Fail\nPass"',
            "--pass-fail",
        ),
        ("moodle", 'Identifier,Full name,GAIL,Scale\nParticipant 1,Ada,,"1\n2\n3"', "3 steps"),
        ("blackboard", "Username,GAIL [Gesamtpunkte: 50 Punktzahl] |1\n1,", "out of 50"),
        ("blackboard", "Username,GAIL [Total Pts: 100 Percentage] |1\n1,", "percentage"),
        ("brightspace", "Username,GAIL Points Grade <PassFail MaxPoints:100>\n#1,", "--pass-fail"),
        ("folders", "Username,GAIL [Total Pts: 20 Score] |1\n1,", "out of 20"),
        ("folders", "Username,ID,GAIL\n1,2,\n2,1,", "both 'Username' and 'ID'"),
    ],
)
def test_export_rejects_ambiguous_or_mismatched_gradebook(csv_path, layout, text, error_pattern):
    csv_path.write_text(text)
    with pytest.raises(KitError, match=error_pattern):
        fill_gradebook(csv_path, layout, {"1": StudentGrade(50, has_passed=True)})


@pytest.mark.parametrize(
    ("overwrite", "heading", "overwritten_rows"),
    [(False, SKIPPED_CONFLICT, []), (True, CHANGED, ["B,2,50"])],
    ids=["keep", "overwrite"],
)
def test_fill_column_reports_existing_values(csv_path, overwrite, heading, overwritten_rows):
    csv_path.write_text("Student,ID,GAIL\nA,1,EX\nB,2,95.00\nC,3,50.00\nD,4,Til vurdering\n")
    report, upload_bytes = fill_gradebook(
        csv_path,
        "canvas",
        dict.fromkeys("1234", StudentGrade(50, has_passed=True)),
        stated_total=100,
        overwrite=overwrite,
        blank_values=["til vurdering"],
    )
    assert report == {
        SKIPPED_TEXT: ["A 1: EX"],
        heading: ["B 2: from 95.00 to 50"],
        FILLED: ["C 3", "D 4"],
    }
    assert upload_bytes.decode().split()[1:] == [*overwritten_rows, "C,3,50.00", "D,4,50"]


@pytest.mark.parametrize(
    ("layout", "header", "row_template", "expected_cells"),
    [
        (
            "canvas",
            "Student,ID,GAIL (7)\nPoints Possible,,0.00",
            "Ada,{},",
            ["incomplete", "complete"],
        ),
        ("canvas", "Student,ID,GAIL (7)\nPoints Possible,,1.00", "Ada,{},", ["0", "1.00"]),
        (
            "moodle",
            "Identifier,Full name,GAIL,Scale",
            'Participant {},Ada,,"Fail\nPass"',
            ["Fail", "Pass"],
        ),
        (
            "moodle",
            "Identifikator,Navn,GAIL,Skala",
            'Deltaker {},Ada,,"Godkjent\nIkke godkjent"',
            ["Ikke godkjent", "Godkjent"],
        ),
        ("blackboard", "Notes,Username,GAIL [Total Pts: 1 Score] |1", ",{},", ["0", "1"]),
        (
            "brightspace",
            "Username,Last Name,GAIL Points Grade <PassFail MaxPoints:10>",
            "#{},A,",
            ["0", "10"],
        ),
    ],
)
def test_pass_fail_export_uses_lms_scale(csv_path, layout, header, row_template, expected_cells):
    csv_path.write_text("\n".join([header, row_template.format(1), row_template.format(2)]))
    grades = {"1": StudentGrade(70, has_passed=False), "2": StudentGrade(60, has_passed=True)}
    _, upload_bytes = fill_gradebook(csv_path, layout, grades, is_pass_fail=True)
    csv_path.write_bytes(upload_bytes)
    uploaded = GradebookExport(csv_path, get_adapter(layout), students=["1", "2"])
    assert [row[2] for row in uploaded.rows.values()] == expected_cells


def test_moodle_export_lists_zero_grades(csv_path):
    csv_path.write_text("Identifier,Grade,Maximum Grade\nParticipant 1,,100\nParticipant 2,,100")
    grades = {"1": StudentGrade(0, has_passed=False), "2": StudentGrade(5, has_passed=True)}
    report, _ = fill_gradebook(csv_path, "moodle", grades, column=None)
    assert report[get_adapter("moodle").zero_warning] == ["1"]


@given(
    separator=st.sampled_from(",;\t"),
    convert_case=st.sampled_from([str, str.upper]),
    adjustment=st.sampled_from(["-2.5", "\u22122,5", " -2,50"]),
)
def test_read_groups_accepts_irregular_formatting(csv_path, separator, convert_case, adjustment):
    rows = [
        ["Our groups"],
        [],
        [convert_case("Group"), convert_case("student "), "Adjustment"],
        ["A ", " ada", adjustment],
        [],
        ["A", "bo"],
    ]
    csv_path.write_bytes(encode_csv(rows, separator, encoding="utf-8-sig"))
    assert read_groups(csv_path) == [
        GroupMember(student="ada", group="A", adjustment=-2.5),
        GroupMember(student="bo", group="A"),
    ]


@pytest.mark.parametrize("header", ["penalty", "adjustmnet", "Grup", ""])
def test_read_groups_rejects_unknown_column(csv_path, header):
    csv_path.write_text(f"student,group,{header},note\nada,A,-5,late")
    with pytest.raises(KitError, match=f"column 3 .* '{header}'"):
        read_groups(csv_path)


def test_read_groups_accepts_plural_and_canvas_headers(csv_path):
    csv_path.write_text(
        "name,canvas_user_id,user_id,sections,group_name,group_id,Adjustments\nA,1,9,S,T,4,-5"
    )
    assert read_groups(csv_path) == [GroupMember(student="1", name="A", group="T", adjustment=-5)]
