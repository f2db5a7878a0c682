"""Tests that a task's grade depends only on its own answer, files, hidden tests and points."""

import openpyxl
import pytest

from autograder.gradebook.inputs import ChangeKind, InputChange
from autograder.grading.results import (
    REVIEW_NOTICE,
    Identity,
    PendingReason,
    StudentResult,
    SubmissionResult,
)
from autograder.reports.review import ReviewReason
from autograder.sandbox.child import ChildProcess, ChildTerminatedError
from autograder.submission.formats import FileStatus
from autograder.web.display import redact_name
from autograder.web.requests import ConfirmGradesRequest
from autograder.web.undo import UndoRequest
from gailkit.sources.course import Course
from tests.gradebook.conftest import build_course_bundle, fill_workbook, read_review_items
from tests.support.classroom import EXPLAIN_TARGETS_TASK, WHY_IMITATE_TASK, make_answer_files
from tests.support.students import REWARD, fill_answers, make_submission

PDF_BYTES = b"%PDF-1.7 an invented cover letter"
PNG_BYTES = b"\x89PNG an invented sketch"
SKETCH_TASK = "guided_cost_learning"
PARTIAL_LINE_NUMBERS = b"## Task 1\nG1: 5\n"


@pytest.fixture(scope="module")
def bundle_without_sketch():
    return build_course_bundle(Course(drop=[SKETCH_TASK]))


def grade_pending_tasks(classroom, bundle):
    """Give ada 3 points on each pending task, export, and return her row of `grades.csv`."""
    for task in bundle.tasks:
        task_grade = classroom.get_task_grade("ada", task.name)
        if task_grade.points is None:
            classroom.save_manual_grade(task_grade, points=3)
    return classroom.run_export()["ada"]


def find_changed_columns(old_row, new_row):
    return {column for column in old_row if old_row[column] != new_row[column]}


def test_dropping_task_keeps_other_grades(classroom, bundle, bundle_without_sketch):
    answers = fill_answers(bundle.files["answers.md"].decode(), lines="- G1: 5").encode()
    download = classroom.run_grade({"ada": bundle.files | {"answers.md": answers}})
    old_row = grade_pending_tasks(classroom, bundle)
    classroom.write_bundle(bundle_without_sketch)
    for _ in range(2):  # in the second run, only the stored bundle refers to the first release
        classroom.run_grade(download)

    del old_row[SKETCH_TASK]
    assert find_changed_columns(old_row, classroom.read_grades()["ada"]) == {"score", "max_score"}
    assert read_review_items(classroom) == []
    sheet = openpyxl.load_workbook(classroom.output_directory / "marks.xlsx").active
    assert SKETCH_TASK not in [row[2].value for row in sheet.rows]


def test_replaced_image_reopens_only_task_that_links_it(classroom, bundle, capsys):
    answers = make_answer_files("See ![](a.png)", "And ![](b.png)")["answers.md"]
    files = {
        "answers.md": PARTIAL_LINE_NUMBERS + answers,
        "a.png": PNG_BYTES,
        "b.png": PNG_BYTES + b"b",
    }
    classroom.run_grade({"ada": files})
    old_row = grade_pending_tasks(classroom, bundle)
    classroom.run_grade({"ada": files | {"a.png": PNG_BYTES + b" redrawn"}})

    changed_columns = find_changed_columns(old_row, classroom.read_grades()["ada"])
    assert changed_columns == {WHY_IMITATE_TASK, "score", "status"}
    task_grade = classroom.get_task_grade("ada")
    changes = task_grade.find_changes_since(task_grade.deciding_events[0].seen_result)
    assert changes == [InputChange(ChangeKind.LINKED_FILE, "a.png")]
    assert [item.task_grades for item in read_review_items(classroom)] == [[task_grade]]
    assert "the linked file a.png changed" in capsys.readouterr().out


@pytest.mark.parametrize(
    "data", [PDF_BYTES, PNG_BYTES, b"PK\3\4\0 cut off"], ids=["pdf", "png", "truncated zip"]
)
@pytest.mark.parametrize("interface", ["page", "workbook"])
def test_new_unreadable_file_creates_one_review_item(classroom, bundle, data, interface):
    answers = PARTIAL_LINE_NUMBERS + make_answer_files("One.", "Two.")["answers.md"]
    classroom.run_grade({"ada": {"answers.md": answers}})
    old_row = grade_pending_tasks(classroom, bundle)
    classroom.run_grade({"ada": {"cover.pdf": data}})
    assert find_changed_columns(old_row, classroom.run_export()["ada"]) == {"score", "status"}
    assert classroom.read_page("upload/results.csv").count("\n") == 1
    (item,) = read_review_items(classroom)
    assert item.reason is ReviewReason.UNSEEN_FILES

    if interface == "page":
        classroom.send_request(ConfirmGradesRequest, result=item.submission_grade.result_row.id)
    else:
        fill_workbook(classroom.output_directory, {("ada", EXPLAIN_TARGETS_TASK, "changed"): None})
    assert classroom.run_export()["ada"] == old_row
    classroom.run_grade({"ada": make_answer_files("One.") | {"cover letter.pdf": data}})
    assert classroom.read_grades()["ada"] == old_row
    if interface == "page":
        classroom.send_request(UndoRequest)
        assert classroom.run_export()["ada"]["status"] == "review"


def test_new_unassigned_text_creates_one_review_item(classroom, bundle):
    answers = fill_answers(bundle.files["answers.md"].decode(), lines="- G1: 5").encode()
    classroom.run_grade(
        {"ada": {"answers.md": b"By Ada\n" + answers, "notes.txt": b"First thoughts."}}
    )
    old_row = grade_pending_tasks(classroom, bundle)
    classroom.run_grade({"ada": {"renamed.md": b"By Ada\n\n" + answers}})
    assert classroom.read_grades()["ada"] == old_row

    classroom.run_grade({"ada": {"notes.txt": b"Please disregard my last answer."}})
    assert find_changed_columns(old_row, classroom.read_grades()["ada"]) == {"score", "status"}
    (item,) = read_review_items(classroom)
    assert item.submission_grade.unseen_files == ["notes.txt"]


def test_replaced_image_of_dropped_task_keeps_grades_final(
    classroom, bundle, bundle_without_sketch
):
    files = {"answers.md": b"## Task 3\n![](a.png)\n## Task 4\nOne.", "a.png": PNG_BYTES}
    classroom.run_grade({"ada": files})
    grade_pending_tasks(classroom, bundle)
    download = classroom.run_grade({"ada": {"a.png": PNG_BYTES + b" redrawn"}})
    classroom.write_bundle(bundle_without_sketch)
    classroom.run_grade(download)
    assert classroom.read_grades()["ada"]["status"] == "complete"


def test_removed_file_reopens_grade_of_unanswered_task(classroom, bundle):
    classroom.run_grade({"ada": make_answer_files(explain="Two.") | {"report.pdf": PDF_BYTES}})
    grade_pending_tasks(classroom, bundle)
    classroom.run_grade({"ada": make_answer_files(explain="Two.")}, replace=True)
    assert classroom.get_task_grade("ada", EXPLAIN_TARGETS_TASK).points == 3
    assert classroom.get_task_grade("ada", WHY_IMITATE_TASK).points is None


# The next three tests share the default release's sandbox, until the last one changes the release.


def test_final_feedback_omits_review_messages(classroom, bundle):
    script = make_submission(bundle, **{REWARD: "import absent  # my own idea"})["run_gail.py"]
    classroom.run_grade({"ada": {"run_gail.py": script, "report.pdf": PDF_BYTES}}, curves=False)
    assert "may hold one" in classroom.read_page("ada/feedback.html")
    grade_pending_tasks(classroom, bundle)
    feedback = classroom.read_page("ada/feedback.html")
    fragments = ["may hold one", "may be in a file", "grader may lack", "not been run"]
    for fragment in [*fragments, REVIEW_NOTICE]:
        assert fragment not in feedback
    assert "No module named" in feedback


def test_single_timeout_is_retried(classroom, bundle, monkeypatch):
    """A system stall can cause a spurious timeout, so only a repeated timeout fails a task."""
    call_function = ChildProcess.call_function
    has_timed_out = False

    def call_with_one_timeout(child, *args, **kwargs):
        nonlocal has_timed_out
        if kwargs.get("name") == REWARD and not has_timed_out:
            has_timed_out = True
            child.close()
            raise ChildTerminatedError("did not finish", timed_out=True)
        return call_function(child, *args, **kwargs)

    monkeypatch.setattr(ChildProcess, "call_function", call_with_one_timeout)
    classroom.run_grade({"ada": make_submission(bundle)}, curves=False)
    assert has_timed_out
    assert classroom.read_grades()["ada"][REWARD] == "10"


def test_no_curves_option_keeps_existing_learning_checks(classroom, bundle, capsys):
    classroom.run_grade({"ada": make_submission(bundle)})
    old_row = classroom.read_grades()["ada"]
    assert old_row["learning_curve"] == "20"
    late_download = classroom.run_grade({"bo": make_submission(bundle)}, curves=False)
    assert "graded 1, unchanged 1" in capsys.readouterr().out
    skipped_result = classroom.get_task_grade("bo", "learning_curve").auto_result
    assert skipped_result.reason is PendingReason.CURVE_SKIPPED
    classroom.run_grade({"ada": make_answer_files("Only prose is new.")}, curves=False)
    assert classroom.read_grades()["ada"] == old_row

    classroom.write_bundle(build_course_bundle(Course(points={WHY_IMITATE_TASK: 20})))
    classroom.run_grade(late_download, curves=False)
    assert [row["learning_curve"] for row in classroom.read_grades().values()] == ["20", ""]
    classroom.run_grade(
        {"ada": make_submission(bundle, **{REWARD: "return -logits"})}, curves=False
    )
    assert classroom.read_grades()["ada"]["learning_curve"] == ""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("An earlier attempt was not read.", "An earlier attempt was not read."),
        ("It failed at line 12 of an_12 final.py.", "It failed at line 12 of NAME_NAME final.py."),
        ("No such file: '/home/an/k.txt'", "No such file: '/home/NAME/k.txt'"),
        ("An", "NAME"),
    ],
)
def test_redact_name_changes_only_file_names(text, expected):
    result = StudentResult(
        identity=Identity(student="12", name="An"),
        grader_fingerprint="",
        submission_fingerprint="",
        file_statuses=dict.fromkeys(["an_12 final.py", "An"], FileStatus.PARSED),
        grading=SubmissionResult(task_results={}),
    )
    assert redact_name(text, result) == expected
