"""Tests Gradescope's bulk export, and the files of GitHub Classroom's successor."""

import pytest

from common.errors import KitError
from tests.lms.conftest import encode_csv, parse_download_files
from tests.support.classroom import WHY_IMITATE_TASK, make_answer_files
from tests.support.students import write_files

METADATA = """---
submission_11:
  :submitters:
  - :name: Bjørn Ek
    :sid: 007
    :email: bo@example.edu
  - :name: Ada Lind
    :sid: '3'
  :created_at: 2026-03-01 23:30:00.861687000 Z
  :results: {score: 2.0}
submission_12:
  :submitters:
  - :name: Cy Ng
    :sid:
    :email: cy@example.edu
  :created_at: &1 2026-03-04 10:00:00.000000000 -08:00
"""


def make_export(metadata=METADATA):
    answer = make_answer_files("Because.")["answers.md"]
    files = {f"submission_{number}/answers.md": answer for number in (11, 12, 13)}
    files["submission_metadata.yml"] = metadata.encode()
    return {f"assignment_42_export/{name}": data for name, data in files.items()}


def test_gradescope_export_has_submitters_and_times():
    download = parse_download_files(make_export())
    times = {
        student: str(item.identity.submitted) for student, item in download.submissions.items()
    }
    assert times == {
        "007 + 3": "2026-03-01 23:30:00.861687+00:00",
        "cy@example.edu": "2026-03-04 18:00:00+00:00",
    }
    assert download.unassigned == ["submission_13/answers.md"]


@pytest.mark.parametrize("metadata", ["a: [", "- 1", "a: {':submitters': 1}", "\0"])
def test_damaged_gradescope_metadata_is_refused(metadata):
    with pytest.raises(KitError, match="damaged"):
        parse_download_files(make_export(metadata))


def test_gradescope_grades_fill_only_one_column_of_canvas_gradebook(classroom, bundle):
    rows = [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "Quiz (1)", "GAIL (2)"],
        ["Points Possible", "", "", "", "", "5", "100"],
        ["Ek, Bjørn", "3", "007", "bo", "A", "4", ""],
        ["Lind, Ada", "102", "3", "ada", "A", "4", ""],
        ["Ng, Cy", "103", "9", "cy@example.edu", "A", "4", ""],
    ]
    write_files(classroom.directory, {"book.csv": encode_csv(rows)})
    classroom.run_grade(write_files(classroom.directory / "export", make_export()), layout="auto")
    for student, points in (("007 + 3", 7), ("cy@example.edu", 2)):
        for task in bundle.tasks:
            task_points = points if task.name == WHY_IMITATE_TASK else 0
            classroom.save_manual_grade(
                classroom.get_task_grade(student, task.name), points=task_points
            )
    classroom.run_export(gradebook=classroom.directory / "book.csv", column="GAIL")
    assert classroom.read_page("upload/book.csv").splitlines()[2:] == [
        '"Ek, Bjørn",3,007,bo,A,7',
        '"Lind, Ada",102,3,ada,A,7',
        '"Ng, Cy",103,9,cy@example.edu,A,2',
    ]


def test_classroom50_roster_and_scores_give_names_and_times(classroom, capsys):
    roster = [
        ["username", "first_name", "last_name", "email", "section", "github_id", "role"],
        ["ada-l", "Ada", "Lind", "ada@example.edu", "A", "1", "student"],
        ["bo", "Bo", "Ek", "", "A", "2", ""],
        ["kim", "Kim", "Teacher", "", "", "3", "teacher"],
    ]
    scores = [["username", "score", "datetime"], ["ada-l", "1", "2026-03-01T10:00:00Z"]]
    scores.append(["ada-l", "2", "2026-03-02T10:00:00Z"])
    files = {"scores.csv": encode_csv(scores)}
    for login in ("ada-l", "bo"):
        files[f"rl-gail-{login}/.github/workflow.yml"] = b""
        files[f"rl-gail-{login}/answers.md"] = make_answer_files("Because.")["answers.md"]
    download = write_files(classroom.directory / "clones", files)
    settings = b'due = 2026-03-01\ntime_zone = "UTC"'
    write_files(classroom.directory, {"roster.csv": encode_csv(roster), "course.toml": settings})
    options = {"gradebook": classroom.directory / "roster.csv", "times": download / "scores.csv"}
    classroom.run_grade(download, layout="auto", **options)
    assert [(row["name"], row["late"]) for row in classroom.read_grades().values()] == [
        ("Ada Lind", "late: 2026-03-02 10:00 UTC"),
        ("Bo Ek", ""),
    ]
    assert "Kim" not in capsys.readouterr().out
