"""Tests the class database, the order of attempts, and manual grades after their inputs change."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.gradebook import class_grading
from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import GradeState
from autograder.reports.review import ReviewReason
from autograder.storage.archives import build_zip
from autograder.storage.file_names import sanitize_file_name
from autograder.web.requests import EditRubricRequest
from autograder.web.undo import UndoRequest
from common.errors import KitError
from gailkit.sources.course import Course
from tests.gradebook.conftest import build_course_bundle, read_review_items, read_review_reasons
from tests.support.classroom import EXPLAIN_TARGETS_TASK, WHY_IMITATE_TASK, make_answer_files
from tests.support.students import LINE_NUMBERS_ANSWER, fill_answers, write_files


def test_database_rejects_row_changes_and_newer_format(classroom):
    classroom.run_grade({"ada": make_answer_files("First.")})
    classroom.save_manual_grade(classroom.get_task_grade("ada"), points=7)
    statements = ["DELETE FROM actions", "UPDATE results SET json = ''", "DELETE FROM files"]
    connection = sqlite3.connect(classroom.output_directory / "class.db", isolation_level=None)
    with closing(connection):
        for statement in statements:
            with pytest.raises(sqlite3.IntegrityError):
                connection.execute(statement)
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(KitError, match="newer gailkit"):
        classroom.run_export()


def test_export_regenerates_outputs_from_database(classroom):
    classroom.run_grade({"ada": make_answer_files("First.", "Also.")})
    classroom.save_manual_grade(classroom.get_task_grade("ada"), points=7, comment="Good.")
    classroom.run_export()
    names = ("grades.csv", "ada/feedback.html", "ada/results.json", "ada/files/answers.md")
    expected_contents = [classroom.read_page(name) for name in names]
    for path in classroom.output_directory.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != "class.db":
            path.unlink()
    classroom.run_export()
    assert [classroom.read_page(name) for name in names] == expected_contents


@pytest.mark.parametrize("is_already_imported", [True, False])
def test_older_download_does_not_replace_latest_attempt(classroom, capsys, is_already_imported):
    old_download = classroom.create_download({"ada": make_answer_files("First.")})
    new_download = classroom.create_download({"ada": make_answer_files("Later.")})
    if is_already_imported:
        classroom.run_grade(old_download)
    classroom.run_grade(new_download)
    classroom.save_manual_grade(classroom.get_task_grade("ada"), points=7)

    classroom.run_grade(old_download)
    task_grade = classroom.get_task_grade("ada")
    assert task_grade.auto_result.answer == "Later."
    assert task_grade.points == 7
    assert "later attempt" in capsys.readouterr().out
    assert (ReviewReason.OLDER_ATTEMPT in read_review_reasons(classroom)) != is_already_imported
    assert ("--replace" in classroom.read_page("report.html")) != is_already_imported

    classroom.run_grade(old_download, replace=True)
    task_grade = classroom.get_task_grade("ada")
    assert task_grade.auto_result.answer == "First."
    assert task_grade.state is GradeState.OUTDATED


def test_old_files_with_newer_date_request_review(classroom):
    for answer in ("First.", "Later.", "First."):
        classroom.run_grade({"ada": make_answer_files(answer)})
    assert classroom.get_task_grade("ada").auto_result.answer == "Later."
    assert read_review_reasons(classroom) == [ReviewReason.OLDER_ATTEMPT]


@pytest.mark.parametrize(
    ("student", "file_names"),
    [
        ("7", ["ada_7_90_answers.md", "ada_7_100_answers.md"]),
        ("ada", [f"Lab_ada_attempt_2027-03-0{day}-10-00-00_answers.md" for day in (1, 2)]),
    ],
    ids=["Canvas", "Blackboard"],
)
def test_lms_order_takes_precedence_over_file_dates(classroom, student, file_names):
    first_name, later_name = file_names
    for file_name, answer in ((later_name, "Later."), (first_name, "First.")):
        files = {file_name: make_answer_files(answer)["answers.md"]}
        classroom.run_grade(write_files(classroom.directory / answer, files), layout="auto")
    assert classroom.get_task_grade(student).auto_result.answer == "Later."
    assert read_review_items(classroom) == []


def test_partial_resubmission_keeps_other_answers(classroom, capsys):
    files = make_answer_files("First.", "Kept.")
    files["lines.txt"] = f"Task 1\n{LINE_NUMBERS_ANSWER}".encode()
    classroom.run_grade({"ada": files})
    for task in (WHY_IMITATE_TASK, EXPLAIN_TARGETS_TASK):
        classroom.save_manual_grade(classroom.get_task_grade("ada", task), points=7)
    classroom.run_grade({"ada": make_answer_files("Later.")})

    row = classroom.read_grades()["ada"]
    assert row["line_numbers"] == "12"
    assert row[EXPLAIN_TARGETS_TASK] == "7"
    assert row[WHY_IMITATE_TASK] == ""
    assert row["status"] == "review"
    for output in (capsys.readouterr().out, classroom.read_page("report.html")):
        assert "Task 4 from 7 to pending: the answer changed." in output
    event = classroom.get_task_grade("ada").deciding_events[0]
    assert event.action.marker == "kim"
    assert event.seen_result.task_results[WHY_IMITATE_TASK].answer == "First."


@pytest.mark.parametrize(
    "attempt_contents",
    [
        [build_zip({"../answers.md": b"one"}), build_zip({"../answers.md": b"two"})],
        [b"PK\3\4\0 cut off", b"PK\3\4\0 cut off!"],
        [b'{"cells": [1', b'{"cells": [2'],
    ],
    ids=["rejected", "corrupt", "truncated"],
)
def test_grade_of_unreadable_submission_is_reopened_by_next_one(
    classroom, bundle, attempt_contents
):
    for data in attempt_contents:
        classroom.run_grade({"ada": {"s.zip": data}})
        row = classroom.read_grades()["ada"]
        assert row["score"] == ""
        assert row["status"] == "review"
        for task in bundle.tasks:
            classroom.save_manual_grade(classroom.get_task_grade("ada", task.name), points=0)
        assert classroom.run_export()["ada"]["score"] == "0"
    assert "s.zip" in classroom.read_page("ada/feedback.html").split("Task 1")[0]


def test_grader_fault_keeps_manual_grade(classroom, monkeypatch):
    download = classroom.run_grade({"ada": make_answer_files("First.")})
    classroom.save_manual_grade(classroom.get_task_grade("ada"), points=7)
    monkeypatch.setattr(class_grading, "grade_job", lambda job: 1 / 0)
    with pytest.raises(SystemExit):
        classroom.run_grade(download, unconfined=True)  # a changed option forces a regrade
    assert classroom.get_task_grade("ada").points == 7
    assert classroom.read_grades()["ada"]["status"] == "error"


def test_outdated_comment_is_withheld_until_reconfirmed(classroom):
    classroom.run_grade({"ada": {"answers.md": b"## Task 1\nG1: 5"}})
    classroom.save_manual_grade(
        classroom.get_task_grade("ada", "line_numbers"), comment="Only one?"
    )
    classroom.run_grade({"ada": {"answers.md": b"## Task 1\nG1: 6"}})
    assert "Only one?" not in classroom.read_page("ada/feedback.html")
    task_grade = classroom.get_task_grade("ada", "line_numbers")
    assert task_grade.has_outdated_comment
    assert "comment is withheld" in classroom.read_page("report.html")

    classroom.save_manual_grade(task_grade, keep_previous=True)
    classroom.run_export()
    assert "Only one?" in classroom.read_page("ada/feedback.html")


def test_rubric_edit_updates_grades_and_can_be_undone(classroom):
    classroom.run_grade({"ada": make_answer_files("One."), "bo": make_answer_files("Two.")})
    first_key, second_key, *_ = (row.key for row in classroom.get_task_grade("ada").rubric)
    classroom.save_manual_grade(
        classroom.get_task_grade("ada"), shares={first_key: 1, second_key: 0.5}
    )
    classroom.save_manual_grade(
        classroom.get_task_grade("bo"), shares={first_key: 1}, is_draft=True
    )
    rows = classroom.run_export()
    assert rows["ada"][WHY_IMITATE_TASK] == "4.5"
    assert rows["bo"][WHY_IMITATE_TASK] == ""

    classroom.send_request(
        EditRubricRequest, task=WHY_IMITATE_TASK, row=first_key, text="Says why.", points=4
    )
    assert classroom.run_export()["ada"][WHY_IMITATE_TASK] == "5.5"
    feedback = classroom.read_page("ada/feedback.html")
    for expected_text in ("Says why.", "Met", "Partly met", "Missed", "One."):
        assert expected_text in feedback
    assert "Says why." not in classroom.read_page("bo/feedback.html")
    assert "the rubric changed" in classroom.read_page("report.html")

    (classroom.directory / "course.toml").write_text("show_rubric = false")
    classroom.send_request(UndoRequest)
    assert classroom.run_export()["ada"][WHY_IMITATE_TASK] == "4.5"
    (classroom.directory / "course.toml").unlink()
    classroom.run_export()
    assert "Criterion 1" in classroom.read_page("ada/feedback.html")
    assert "Argues that" not in classroom.read_page("ada/feedback.html")


def test_undo_is_rejected_after_another_marker_replaces_grade(classroom):
    classroom.run_grade({"ada": make_answer_files("One.")})
    classroom.save_manual_grade(classroom.get_task_grade("ada"), points=3)
    classroom.save_manual_grade(classroom.get_task_grade("ada"), "lee", points=4)
    with pytest.raises(KitError, match=r"\blee\b"):
        classroom.send_request(UndoRequest)
    classroom.send_request(UndoRequest, "lee")
    assert classroom.get_task_grade("ada").points == 3


def test_changed_task_points_rescale_rubric_and_reopen_typed_points(classroom, bundle):
    answers = fill_answers(bundle.files["answers.md"].decode(), lines="- G1: 5").encode()
    submissions = {"ada": bundle.files | {"answers.md": answers}, "blank": bundle.files}
    download = classroom.run_grade(submissions)
    task_grade = classroom.get_task_grade("ada")
    classroom.save_manual_grade(task_grade, shares={task_grade.rubric[0].key: 1})
    classroom.save_manual_grade(classroom.get_task_grade("ada", EXPLAIN_TARGETS_TASK), points=6)

    course = Course(points={WHY_IMITATE_TASK: 20, EXPLAIN_TARGETS_TASK: 24})
    classroom.write_bundle(build_course_bundle(course))
    classroom.run_grade(download)
    rows = classroom.read_grades()
    assert rows["ada"]["auto_score"] == "0"
    assert rows["ada"][WHY_IMITATE_TASK] == "6"
    assert rows["ada"][EXPLAIN_TARGETS_TASK] == ""
    assert rows["blank"]["score"] == "0"
    typed_grade = classroom.get_task_grade("ada", EXPLAIN_TARGETS_TASK)
    assert typed_grade.state is GradeState.OUTDATED
    assert "points or rubric changed" in typed_grade.review_message
    assert "another release" not in classroom.read_page("ada/feedback.html")
    assert "out of 20" in classroom.read_page("report.html")


def test_report_lists_blank_submission_without_counting_mistakes(classroom, bundle):
    blank_files = {"answers.md": bundle.files["answers.md"]}
    classroom.run_grade({"ada": blank_files, "bo": {"s.zip": build_zip({})}})
    report = classroom.read_page("report.html")
    items = read_review_items(classroom)
    (blank_item,) = [item for item in items if item.reason is ReviewReason.BLANK_SUBMISSION]
    assert blank_item.message in report
    assert "mistakes</h2>" not in report

    for task in bundle.tasks:
        classroom.save_manual_grade(classroom.get_task_grade("bo", task.name), points=0)
    assert classroom.run_export()["bo"]["score"] == "0"
    assert "No answer was found" in classroom.read_page("bo/feedback.html")


def test_failed_transaction_rolls_back_cached_rows(classroom):
    classroom.run_grade({"ada": make_answer_files("One.")})
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        with pytest.raises(ZeroDivisionError), gradebook.transaction():
            gradebook.add_rows(gradebook.run.copy_as_new(is_finished=False))
            raise ZeroDivisionError
        assert gradebook.run.is_finished


@given(st.text(min_size=1, max_size=300), st.text(min_size=1, max_size=4))
def test_sanitize_file_name_returns_safe_distinct_names(text, other_text):
    name = sanitize_file_name(text)
    assert "/" not in name
    assert not name.startswith(".")
    assert len(name.encode()) < 255
    assert (name == sanitize_file_name(other_text)) == (text == other_text)


@pytest.mark.parametrize(
    "files", [{"empty.zip": build_zip({})}, {"submission.zip": b"PK\x03\x04 cut off"}]
)
def test_feedback_on_empty_or_damaged_submission_gives_advice_once(classroom, files):
    classroom.run_grade({"ada": files})
    lines = re.findall(r"<p[^>]*>(.*?)</p>", classroom.read_page("ada/feedback.html"))
    assert len(lines) == len(set(lines))
    assert sum("Run submit.py again" in line for line in lines) == 1
