"""Tests each LMS's file names, and the workflow from its download to its upload."""

import html
import io
import json
import zipfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

import docx
import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.gradebook.gradebook import Gradebook
from autograder.grading.results import Identity
from autograder.lms import get_adapter, load_adapters
from autograder.lms.adapter import LMSAdapter
from autograder.lms.adapters.brightspace import COMMENT_FILE
from autograder.lms.names import LMSUser
from autograder.lms.roster import GroupMember, UserIndex, get_recipients
from autograder.lms.unpacking import unpack_entries
from autograder.reports.review import ReviewReason, list_review_items
from autograder.storage.archives import build_zip
from autograder.web.requests import ConfirmPartnersRequest
from common.errors import KitError
from gailkit.release.command import prepare_release
from gailkit.sources.course import Course
from tests.lms.conftest import get_latest_path, parse_download_files
from tests.support.classroom import WHY_IMITATE_TASK, make_answer_files
from tests.support.students import LINE_NUMBERS_ANSWER, ROOT, write_files

# These files contain no other text, so the grades of all other tasks are final.
TWELVE_POINT_ANSWER = f"## Task 1\n{LINE_NUMBERS_ANSWER}".encode()
ZERO_POINT_ANSWER = b"## Task 1\nG1: 5"
CANVAS_GRADEBOOK = """\
LastName,FirstName,ID,GAIL (7)
Points Possible,,,100
Lind,Ada,501,
Ek,Bo,502,
Ng,Cy,503,
Dee,Di,504,
Student,Test,9,"""


def grade_download(classroom, files):
    """Grade the download `files`, and give 0 points for every task that needs a manual grade."""
    directory = classroom.directory / f"download-{next(classroom.day_counter)}"
    classroom.run_grade(write_files(directory, files), layout="auto")
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        pending_tasks = [
            (submission_grade.identity.student, task)
            for submission_grade in gradebook.list_submission_grades()
            for task, task_grade in submission_grade.task_grades.items()
            if task_grade.points is None
        ]
    for student, task in pending_tasks:
        classroom.save_manual_grade(classroom.get_task_grade(student, task), points=0)


def export_gradebook(classroom, gradebook_text, **options):
    """Run the export with the CSV `gradebook_text`, and return the lines of the filled file."""
    path = classroom.directory / "gradebook.csv"
    path.write_text(gradebook_text)
    classroom.run_export(gradebook=path, **options)
    return classroom.read_page("upload/gradebook.csv").splitlines()


def read_feedback_archive(classroom):
    with zipfile.ZipFile(classroom.output_directory / "upload/feedback.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def get_scores(lines):
    return [line.split(",")[3] for line in lines]


def list_open_items(classroom):
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        return list_review_items(gradebook)


def build_moodle_worksheet(*participants):
    """Return a Moodle grading worksheet as CSV. Each of `participants` is (id, name, group)."""
    lines = ["Identifier,Full name,Group,Grade,Maximum grade"]
    for user_id, name, group in participants:
        lines.append(f"Participant {user_id},{name},{group},,100.00")
    return "\n".join(lines)


def build_brightspace_index(*comments):
    """Return Brightspace's `index.html`. Each of `comments` is (name, time, comment)."""
    rows = (
        f"<tr bgcolor=#AAAAAA><td colspan=2><b>{name}</b></td></tr><tr><td>a.md (1 KB)</td>"
        f"<td><b>Submitted:</b> {time}<p><b>Comments:</b><br>{comment}</td></tr>"
        for name, time, comment in comments
    )
    return f"<html><body><table>{''.join(rows)}</table></body></html>".encode()


def test_adapter_name_occurs_only_in_its_module():
    """Adding an LMS must require only one new module in `adapters/`."""
    for path in [*ROOT.glob("autograder/**/*.py"), *ROOT.glob("gailkit/*.py")]:
        source = path.read_text(encoding="utf-8")
        adapter_names = [name for name in load_adapters() if f'"{name}"' in source]
        assert adapter_names in ([], [path.stem]), path


def test_ambiguous_download_requires_matching_layout_option():
    path = "Ada_1_assignsubmission_file/deadline-2027-03-01-2359/a.py"
    with pytest.raises(KitError, match="--layout devilry, or --layout moodle"):
        parse_download_files([path])
    assert list(parse_download_files([f"all/{path}"], layout="moodle").submissions) == ["1"]
    with pytest.raises(KitError, match="from Canvas"):
        parse_download_files(["ada.py", "bo.py"], layout="canvas")


@pytest.mark.parametrize(
    ("name", "is_match"),
    [("ekbo", True), ("Robert (Bo) Ek", True), ("", True), ("Bo", False), ("Bo Ng", False)],
)
def test_match_owners_requires_compatible_name(name, is_match):
    identity = Identity(student="7", name=name)
    user = LMSUser(id="7", name="Ek, Bo")
    owners = get_adapter("blackboard").match_owners([identity], [user])
    assert owners == {"7": [user] if is_match else []}


def test_find_user_returns_none_for_punctuation():
    assert UserIndex([LMSUser(id="7")], is_complete=True).find_user("?") is None


@pytest.mark.parametrize(
    "label",
    [
        "-",
        "none",
        "N/A",
        "#N/A",
        "\u2014",
        "No group assigned",
        "Not in a group",
        "Individual submission",
        "x",
        "?",
    ],
)
def test_get_recipients_ignores_placeholder_group(label):
    users = [LMSUser(id="ada"), LMSUser(id="bo")]
    members = [GroupMember(student=user.id, group=label, submission_id=label) for user in users]
    recipients = get_recipients(LMSAdapter(), [Identity(student="ada")], users, members)
    assert recipients.by_submission == {"ada": users[:1]}
    assert recipients.problems == []


@pytest.mark.parametrize(
    ("path", "student", "expected_path"),
    [
        ("team_1_501_9001_lab.zip", "501", "lab.zip"),
        ("team_1_LATE_501_9001_lab.zip", "501", "lab.zip"),
        ("ada_501_9001_2027_lab.zip", "501", "2027_lab.zip"),
        ("ada_LATE_5_90_2027_lab.zip", "5", "2027_lab.zip"),
    ],
)
def test_canvas_finds_user_id_among_other_numbers(path, student, expected_path):
    assert parse_download_files([path]).submissions[student].entries[0].path == expected_path


def test_canvas_export_applies_groups_adjustments_and_partners(classroom, capsys):
    files = {
        "team_1_501_9001_a.md": TWELVE_POINT_ANSWER,
        "ngcy_503_9002_a.md": b"Partners: Di Dee, Nobody\n" + TWELVE_POINT_ANSWER,
    }
    grade_download(classroom, files)
    lines = export_gradebook(classroom, CANVAS_GRADEBOOK, column="GAIL")
    assert lines[2:] == ["Ng,Cy,503,12"]
    output = capsys.readouterr().out
    assert "(1):\n  team_1 501" in output  # the submission without a row
    assert "Di Dee 504" in output  # a user without a submission
    assert "503: Di Dee, Nobody" in output  # the unconfirmed partners
    assert "Test" not in output
    assert classroom.read_grades()["503"]["name"] == "Cy Ng"

    groups_path = Path("groups.csv")
    groups_path.write_text(
        "name,canvas_user_id,group_name,adjustment\nAda Lind,501,Team_1,\nBo Ek,502,Team_1,-2\n"
    )
    classroom.send_request(
        ConfirmPartnersRequest, result=classroom.get_task_grade("503").result_row.id
    )
    lines = export_gradebook(classroom, CANVAS_GRADEBOOK, column="GAIL", groups=groups_path)
    assert get_scores(lines[2:]) == ["12", "10", "12", "12"]
    assert list(read_feedback_archive(classroom)) == ["ngcy_503_9002_a.md", "team1_501_9001_a.md"]
    output = capsys.readouterr().out
    assert "partner 'Nobody' does not match" in output
    assert "groups file (1):\n  Team_1: Ada Lind 501, Bo Ek 502" in output


def read_zip_feedback(data):
    return zipfile.ZipFile(io.BytesIO(data)).read("feedback.html").decode()


def read_pdf_feedback(data):
    return pypdf.PdfReader(io.BytesIO(data)).pages[0].extract_text()


def read_docx_feedback(data):
    return " ".join(paragraph.text for paragraph in docx.Document(io.BytesIO(data)).paragraphs)


def read_notebook_feedback(data):
    return json.loads(data)["cells"][0]["source"]


def read_script_feedback(data):
    assert not compile(data, "feedback.py", "exec").co_names, "The script must contain no code."
    return data.decode()


def test_canvas_feedback_has_format_of_upload(classroom, capsys):
    readers = {
        "zip": read_zip_feedback,
        "pdf": read_pdf_feedback,
        "docx": read_docx_feedback,
        "ipynb": read_notebook_feedback,
        "py": read_script_feedback,
    }
    archive = build_zip({"a.md": TWELVE_POINT_ANSWER})
    suffixes = enumerate([*readers, "rar"], start=1)
    files = {f"s_{user_id}_90{user_id}_a.{suffix}": archive for user_id, suffix in suffixes}
    grade_download(classroom, files)
    classroom.run_export()
    feedback_files = read_feedback_archive(classroom).values()
    for data, read_feedback in zip(feedback_files, readers.values(), strict=True):
        assert "12 points of 100" in read_feedback(data)
    assert "manually, or pass --gradebook (1):\n  s 6" in capsys.readouterr().out


def test_pass_fail_export_applies_minimum_across_attempts(classroom):
    _, bundle = prepare_release(Course(pass_mark=10, minimum={"prose": 5}))
    classroom.write_bundle(bundle)
    grade_download(classroom, {"lindada_501_9001_a.md": TWELVE_POINT_ANSWER})
    lines = export_gradebook(classroom, CANVAS_GRADEBOOK, column="GAIL", pass_fail=True)
    assert lines[2] == "Lind,Ada,501,0"
    assert "at least 5 in prose" in classroom.read_page("501/feedback.html")

    written_answer = make_answer_files("Now with prose.")["answers.md"]
    grade_download(classroom, {"lindada_501_9005_b.md": written_answer})
    classroom.save_manual_grade(classroom.get_task_grade("501", WHY_IMITATE_TASK), points=6)
    lines = export_gradebook(
        classroom, "\n".join(lines), column="GAIL", pass_fail=True, overwrite=True
    )
    assert lines[2] == "Lind,Ada,501,100"
    assert classroom.read_page("upload/results.csv").split("\n")[1] == "501,Ada Lind,501,18,pass"


@pytest.mark.parametrize("minimum", [{"porse": 1}, {"prose": 39}])
def test_release_rejects_unattainable_minimum(minimum):
    with pytest.raises(KitError, match="minimum"):
        prepare_release(Course(minimum=minimum))


def test_moodle_export_distinguishes_group_id_from_participant_id(classroom, capsys):
    files = {
        "Team A_13_assignsubmission_file/a.md": TWELVE_POINT_ANSWER,
        "Default group_assignsubmission_file/a.md": ZERO_POINT_ANSWER,
    }
    grade_download(classroom, files)
    classroom.run_export()
    assert read_feedback_archive(classroom) == {}

    worksheet = build_moodle_worksheet(
        (11, "Ada", "Team A"),
        (12, "Bo", "Team A"),
        (13, "Cy", "Team B"),
        (14, "Di", "Default group"),
    )
    lines = export_gradebook(classroom, worksheet)
    assert get_scores(lines[1:]) == ["12", "12", "", "0"]
    feedback_ids = [path.split("_")[1] for path in read_feedback_archive(classroom)]
    assert feedback_ids == ["13"]  # the id of Team A
    output = capsys.readouterr().out
    assert "(1):\n  Cy 13" in output  # the only user without a submission
    assert output.index("grading worksheet") < output.index("feedback files in a zip")

    with pytest.raises(KitError, match="another assignment"):
        grade_download(classroom, {"Cy_13_assignsubmission_file/a.md": ZERO_POINT_ANSWER})
    assert classroom.run_export()["13"]["score"] == "12"


def test_moodle_export_skips_default_group_with_several_members(classroom):
    files = {
        "Default group_assignsubmission_file/a.md": TWELVE_POINT_ANSWER,
        "A_7_assignsubmission_file/a.md": TWELVE_POINT_ANSWER,
    }
    grade_download(classroom, files)
    worksheet = build_moodle_worksheet(
        (11, "Ada", "A"), (12, "Bo", "Default group"), (13, "Cy", "Default group")
    )
    lines = export_gradebook(classroom, worksheet)
    assert get_scores(lines[1:]) == ["12", "", ""]


def test_devilry_orders_attempts_and_records_lateness():
    first_deadline = "deadline-2027-03-01-2359"
    second_deadline = "deadline-2027-03-15-2359"
    late_directory = f"{first_deadline}/after_deadline_not_part_of_delivery"
    paths = [
        f"ada/{first_deadline}/a.py",
        f"ada/{first_deadline}/old_duplicates/a.py",
        f"bo/{late_directory}/a.py",
        f"bo/{first_deadline}/a.py",
        f"cy, di/{second_deadline}/a.py",
        f"cy, di/{late_directory}/a.py",
    ]
    actual = {
        student: (get_latest_path(submission), submission.identity.marked_late)
        for student, submission in parse_download_files(paths).submissions.items()
    }
    assert actual == {
        "ada": (f"{first_deadline}/a.py", False),
        "bo": (f"{late_directory}/a.py", True),
        "cy, di": (f"{second_deadline}/a.py", False),
    }


@pytest.mark.parametrize("separator", ["/", " - "])
@pytest.mark.parametrize(
    ("earlier_time", "later_time"),
    [
        ("Mar 1, 2027 926 AM", "Mar 1, 2027 1202 PM"),
        ("28 februar 2027 2359", "1 mars 2027 1202"),
        ("28 février 2027 23 h 59", "1 mars 2027 12\xa0h\xa002"),
    ],
)
def test_brightspace_orders_attempts_by_time(separator, earlier_time, later_time):
    paths = [
        "index.html",
        f"7-55 - Ada Lind-Ek - {later_time}{separator}later.py",
        f"7-55 - Ada Lind-Ek - {earlier_time}{separator}earlier.py",
    ]
    download = parse_download_files(paths)
    (submission,) = download.submissions.values()
    assert submission.identity.name == "Ada Lind-Ek"
    assert submission.identity.submitted == datetime(2027, 3, 1, 12, 2)
    assert get_latest_path(submission).endswith("/later.py")
    assert download.unassigned == []


def test_brightspace_comment_is_parsed_and_listed_for_review(classroom):
    comment = "<p>It did not <b>save</b>:</p><p>Task 4: Demos &amp; data are cheap.</p>"
    files = {
        "5-7 - Ada Lind - Feb 20, 2027 1120 AM/a.md": TWELVE_POINT_ANSWER,
        "6-7 - Bo Ek - Feb 20, 2027 1121 AM/a.md": TWELVE_POINT_ANSWER,
        "index.html": build_brightspace_index(
            ("Lind, Ada", "Feb 20, 2027 11:20 AM", comment), ("Ek, Bo", "Feb 20, 2027 11:21 AM", "")
        ),
    }
    classroom.run_grade(write_files(classroom.directory / "download", files), layout="auto")
    task_grade = classroom.get_task_grade("5")
    assert task_grade.auto_result.answer == "Task 4: Demos & data are cheap."
    assert COMMENT_FILE in task_grade.result_row.result.grading.manual_review_files[0]
    assert list(classroom.get_task_grade("6").result_row.files) == ["Feb 20, 2027 1121A/a.md"]


@given(
    text=st.text("ab &<>é\n", min_size=1, max_size=20).filter(str.strip),
    has_same_time=st.booleans(),
)
def test_brightspace_assigns_comment_by_time_for_duplicate_names(text, has_same_time):
    other_time = "1120" if has_same_time else "1121"
    comment = ("Lind, Ada", "Feb 20, 2027 11:20 AM", html.escape(text))
    files = {
        "5-7 - Ada Lind - Feb 20, 2027 1120 AM/a.md": b"",
        f"6-7 - Ada Lind - Feb 20, 2027 {other_time} AM/a.md": b"",
        "index.html": build_brightspace_index(comment),
    }
    download = parse_download_files(files)
    author, classmate = (
        unpack_entries(submission.entries, submission.ambiguous_files)
        for submission in download.submissions.values()
    )
    expected_comments = [] if has_same_time else [text.strip().encode()]
    expected_withheld = ["index.html"] if has_same_time else []
    assert list(author.files.values())[1:] == expected_comments
    assert len(classmate.files) == 1
    assert list(author.withheld) == expected_withheld
    assert list(classmate.withheld) == expected_withheld
    assert download.unassigned == expected_withheld


def test_unassigned_text_is_listed_when_all_tasks_are_automatic(classroom):
    written_tasks = [WHY_IMITATE_TASK, "explain_targets", "guided_cost_learning"]
    _, bundle = prepare_release(Course(drop=written_tasks))
    classroom.write_bundle(bundle)
    answer_files = {"a.md": TWELVE_POINT_ANSWER}
    classroom.run_grade({"ada": answer_files | {"note.txt": b"See my mail."}, "bo": answer_files})
    (item,) = [
        item for item in list_open_items(classroom) if item.reason is ReviewReason.UNASSIGNED_TEXT
    ]
    assert item.submission_grade.identity.student == "ada"
    assert classroom.read_page("report.html").count(item.message) == 1
