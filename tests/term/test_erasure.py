"""Tests `gailkit remove`."""

import shutil
import sqlite3
from contextlib import closing

import pytest
import yaml

from autograder.gradebook.gradebook import Gradebook
from autograder.reports.review import list_review_items
from autograder.web.app import create_app
from autograder.web.student_requests import DecideFlagRequest, RecordRegradeRequest
from common.errors import KitError
from gailkit.remove import RemoveConfig, run_remove_command
from tests.gradebook.conftest import extract_class_archive, fill_workbook
from tests.gradebook.test_similarity import ADA_ANSWER
from tests.support.classroom import WHY_IMITATE_TASK, find_files_containing
from tests.support.students import write_files
from tests.term.conftest import make_answer

PRIVATE_TEXTS = (
    "Zelda",
    "Quux",
    "zquux",
    "7654321",
    "Okapi",
    "Narwhal",
    "Migraine",
    "Wombat",
    "Lemur",
)
"""The erased student's name, login and id, and a word from each kind of text about them."""
ROSTER = [
    ("Student", "ID", "SIS Login ID", "Section", "GAIL (1)"),
    ("Points Possible", "", "", "", "200"),
    ("Lind, Ada", "501", "alind", "A", ""),
    ("Ek, Bo", "502", "boek", "A", ""),
    ("Quux, Zelda", "7654321", "zquux", "A", ""),
]


def remove_student(classroom, student):
    run_remove_command(RemoveConfig(classroom.output_directory, student, yes=True))


def write_canvas_download(classroom, name, answers):
    files = {f"{prefix}_answers.md": files["answers.md"] for prefix, files in answers.items()}
    return write_files(classroom.directory / name, files)


def list_private_files(classroom):
    paths = {
        text: find_files_containing(classroom.output_directory, text) for text in PRIVATE_TEXTS
    }
    return {text: names for text, names in paths.items() if names}


@pytest.fixture
def options(classroom):
    """Grade, mark and export a class with Zelda's data in every store. Return the grade options."""
    classroom.write_course()
    extensions = [
        ("student", "due", "note"),
        ("zquux", "2026-04-01", "Migraine"),
        ("boek", "2026-04-02", ""),
    ]
    options = {
        "layout": "canvas",
        "gradebook": classroom.write_csv("gradebook.csv", *ROSTER),
        "extensions": classroom.write_csv("extensions.csv", *extensions),
    }
    answers = {"lindada_501_9001": make_answer(100, ADA_ANSWER), "ekbo_502_9002": make_answer(50)}
    for attachment_id, word in ((90000003, "Okapi"), (90000004, "Narwhal")):
        own_answer = {f"quuxzelda_7654321_{attachment_id}": make_answer(70, f"{ADA_ANSWER} {word}")}
        download = write_canvas_download(
            classroom, f"download-{attachment_id}", answers | own_answer
        )
        classroom.run_grade(download, **options)
        classroom.export_scores(gradebook=options["gradebook"], column="GAIL")
    result_id = classroom.get_result_id("7654321")
    classroom.send_request(RecordRegradeRequest, result=result_id, task="", text="Wombat")
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        (key,) = [item.key for item in list_review_items(gradebook) if item.flag]
    classroom.send_request(DecideFlagRequest, notice=key, decision="No misconduct.")
    shutil.copy(classroom.output_directory / "marks.xlsx", classroom.directory / "old.xlsx")
    shutil.copy(classroom.output_directory / "marks.xlsx", classroom.output_directory / "lee.xlsx")
    cells = {
        ("7654321", WHY_IMITATE_TASK, "comment"): "Lemur",
        ("502", WHY_IMITATE_TASK, "points"): 55,
    }
    fill_workbook(classroom.output_directory, cells, "lee.xlsx")
    return options


@pytest.mark.parametrize("student", ["7654321", "zelda quux"])
def test_remove_leaves_no_trace_and_keeps_other_grades(classroom, options, student):
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        client = create_app(gradebook, {"kim": "secret"}).test_client()
        assert "Zelda" in client.get("/secret/students?names=1").text
        assert len(list_private_files(classroom)) == len(PRIVATE_TEXTS)
        remove_student(classroom, student)
        assert "Zelda" not in client.get("/secret/students?names=1").text
        page = client.get(f"/secret/student/{classroom.get_anonymous_id('501')}").text
        assert "No misconduct." in page
        with pytest.raises(sqlite3.IntegrityError):
            gradebook.database.connection.execute("DELETE FROM actions")
    assert list_private_files(classroom) == {}
    assert classroom.export_scores() == {"501": "100", "502": "55"}


def test_later_files_do_not_restore_student_until_readmitted(classroom, options):
    remove_student(classroom, "zquux")
    shutil.copy(classroom.directory / "old.xlsx", classroom.output_directory)
    download = classroom.run_grade(classroom.directory / "download-90000004", **options)
    scores = classroom.export_scores(gradebook=options["gradebook"], column="GAIL")
    assert scores == {"501": "100", "502": "55"}
    assert list_private_files(classroom) == {}
    classroom.run_grade(download, readmit="7654321", **options)
    assert classroom.read_grades()["7654321"]["status"] == "pending"


@pytest.mark.parametrize("submitter", ["quuxzelda_7654321", "lindada_501"])
def test_group_keeps_its_grade_without_the_student(classroom, submitter):
    rows = [("student", "group"), ("Zelda Quux", "Team 1"), ("alind", "Team 1")]
    options = {
        "gradebook": classroom.write_csv("gradebook.csv", *ROSTER),
        "groups": classroom.write_csv("groups.csv", *rows),
    }
    download = write_canvas_download(
        classroom, "download", {f"{submitter}_90000001": make_answer(90)}
    )
    classroom.run_grade(download, layout="canvas", **options)
    classroom.export_scores(column="GAIL", **options)
    remove_student(classroom, "zquux")
    classroom.run_grade(download, layout="canvas", **options)
    assert classroom.run_export(column="GAIL", **options)["501"]["score"] == "90"
    assert '"Lind, Ada",501,alind,A,90' in classroom.read_page("upload/gradebook.csv")
    assert list_private_files(classroom) == {}


def test_group_keeps_members_extension_and_later_uploads(classroom):
    def grade_upload(number, points):
        submitters = [{":name": name, ":sid": sid} for name, sid, *_ in ROSTER[2:]]
        record = {":submitters": submitters, ":created_at": f"2026-03-30 1{number}:00:00 Z"}
        files = {
            f"submission_{number}/answers.md": make_answer(points)["answers.md"],
            "submission_metadata.yml": yaml.safe_dump({f"submission_{number}": record}).encode(),
        }
        download = write_files(classroom.directory / f"export-{number}", files)
        classroom.run_grade(download, layout="gradescope", extensions=extensions)

    classroom.write_course("[late]\nmax_days = 0")
    rows = [("student", "due", "note"), ("7654321", "2026-04-01", "Migraine")]
    extensions = classroom.write_csv("extensions.csv", *rows)
    grade_upload(1, 90)
    classroom.mark_all_answers()
    remove_student(classroom, "7654321")
    assert classroom.export_scores() == {"501 + 502": "90"}
    grade_upload(2, 150)
    assert classroom.export_scores() == {"501 + 502": "150"}
    assert classroom.read_page("upload/results.csv").count(",150,") == 2
    assert list_private_files(classroom) == {}


def test_student_who_is_erased_before_submitting_is_not_imported(classroom):
    answers = {"lindada_501_9001": make_answer(1)}
    options = {"layout": "canvas", "gradebook": classroom.write_csv("gradebook.csv", *ROSTER)}
    classroom.run_grade(write_canvas_download(classroom, "first", answers), **options)
    remove_student(classroom, "zquux")
    answers["quuxzelda_7654321_90000001"] = make_answer(2, "Okapi")
    classroom.run_grade(write_canvas_download(classroom, "second", answers), **options)
    assert list_private_files(classroom) == {}


def test_remove_lists_mentions_in_other_students_work(classroom, capsys):
    classroom.run_grade({"zquux": make_answer(1), "ada": make_answer(2, "Thanks to zquux.")})
    remove_student(classroom, "zquux")
    assert "ada/files/answers.md" in capsys.readouterr().out


def test_remove_needs_confirmation_and_one_match(classroom, gailkit):
    classroom.run_grade({"ada": make_answer(1)})
    with pytest.raises(KitError, match="does not match"):
        remove_student(classroom, "bo")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KitError, match="Nothing was erased"):
        patch.setattr("builtins.input", lambda _: "")
        run_remove_command(RemoveConfig(classroom.output_directory, "ada"))
    assert list(classroom.read_grades()) == ["ada"]
    assert gailkit("remove", "out", "ada", "--yes").returncode == 0
    assert classroom.read_grades() == {}


@pytest.mark.parametrize("archive_name", ["format-1.zip", "class-4af553b.zip"])
def test_remove_keeps_other_grades_of_older_class(classroom, archive_name):
    extract_class_archive(classroom, archive_name)
    grades = classroom.run_export()
    student = max(grades, key=len)
    remove_student(classroom, student)
    del grades[student]
    scores = {student: row["score"] for student, row in classroom.run_export().items()}
    assert scores == {student: row["score"] for student, row in grades.items()}
