"""Tests totals, scaling, the examiner's sample and next year's course."""

import csv
import shutil
from datetime import timedelta

import pytest

from autograder.storage.archives import build_zip
from common.errors import KitError
from gailkit.new import NewConfig, create_course
from gailkit.sample import SampleConfig, run_sample_command
from gailkit.sources.course import read_course
from gailkit.total import TotalConfig, run_total_command
from tests.support.classroom import find_files_containing
from tests.support.students import write_files
from tests.term.conftest import make_answer, read_feedback_score


def grade_moodle_assignment(classroom, name, first_id, points_by_name):
    """Grade a Moodle assignment into `name`. Students without points submit nothing."""
    rows = [("Identifier", "Full name", "Email address", "Grade", "Maximum grade")]
    files = {}
    for participant, (student, points) in enumerate(points_by_name.items(), first_id):
        rows.append((f"Participant {participant}", student, f"{student[:2]}@example.edu", "", 200))
        if points is not None:
            directory = f"{student}_{participant}_assignsubmission_file_"
            files[f"{directory}/answers.md"] = make_answer(points)["answers.md"]
    classroom.output_directory = classroom.directory / name
    download = write_files(classroom.directory / f"{name}-download", files)
    classroom.run_grade(
        download, layout="moodle", gradebook=classroom.write_csv("sheet.csv", *rows)
    )
    classroom.mark_all_answers()
    return classroom.output_directory


def test_total_weights_assignments_and_waits_for_pending_scores(classroom, tmp_path):
    first = grade_moodle_assignment(
        classroom, "first", 1, {"Ada Lind": 100, "Bo Ek": 200, "Cy Ng": 20}
    )
    second = grade_moodle_assignment(
        classroom, "second", 2, {"Ada Berg": 200, "Bo Ek": None, "Cy Ng": 20}
    )
    classroom.save_manual_grade(classroom.get_task_grade("4"), shares={}, is_draft=True)
    run_total_command(TotalConfig((first, second), tmp_path / "total.csv", weights=(1, 3)))
    with (tmp_path / "total.csv").open(encoding="utf-8") as file:
        totals = {row["name"]: (row["total"], row["note"]) for row in csv.DictReader(file)}
    assert totals == {
        "Ada Lind": ("87.5", ""),
        "Bo Ek": ("25", f"no submission: {second}"),
        "Cy Ng": ("", f"not final: {second}"),
    }
    with pytest.raises(KitError, match="1 numbers for 2"):
        TotalConfig((first, second), tmp_path / "total.csv", weights=(1,))


def test_scores_are_scaled_only_on_request(classroom):
    header = ("Username", "Full name", "GAIL [Total Pts: 15 Score] |1")
    options = {
        "gradebook": classroom.write_csv("book.csv", header, ("ada", "Ada Lind", "")),
        "column": "GAIL",
    }
    classroom.run_grade({"ada": make_answer(150)})
    with pytest.raises(KitError, match="--scale"):
        classroom.export_scores(**options)
    assert classroom.export_scores(scale=True, **options) == {"ada": "150"}
    assert "ada,Ada Lind,11.25" in classroom.read_page("upload/book.csv")
    assert "scaled to 11.25 of 15" in classroom.read_page("ada/feedback.html")


def test_sample_spans_scores_and_names_nobody(classroom, tmp_path):
    names = {f"user{index}": f"Given{index} O'Family{index}" for index in range(7)}
    roster = classroom.write_csv("roster.csv", ("Username", "Full name"), *names.items())
    submissions = {}
    for index, (student, name) in enumerate(names.items()):
        text = (
            f"I, **Given{index}** ([site](https://example.edu/{student})), asked {names['user3']}."
        )
        submissions[student] = make_answer(10 * index, f"{text} {name}, x{index}@example.edu")
    classroom.run_grade(submissions, gradebook=roster)
    classroom.mark_all_answers()
    classroom.save_manual_grade(classroom.get_task_grade("user0"), comment="Try again, given0.")
    run_sample_command(SampleConfig(classroom.output_directory, tmp_path / "sample", count=3))
    pages = [path.read_text("utf-8") for path in sorted((tmp_path / "sample").glob("candidate*"))]
    assert list(map(read_feedback_score, pages)) == [0, 30, 60]
    for text in (
        "user0",
        "user6",
        "Given0",
        "Given3",
        "Given6",
        "Family3",
        "Family6",
        "example.edu",
    ):
        assert find_files_containing(tmp_path / "sample", text) == []


def test_sample_redacts_name_that_canvas_joins(classroom, tmp_path):
    files = {"lindada_501_9001_answers.md": make_answer(5, "Signed Ada Lind.")["answers.md"]}
    classroom.run_grade(write_files(tmp_path / "canvas", files), layout="canvas")
    classroom.mark_all_answers()
    run_sample_command(SampleConfig(classroom.output_directory, tmp_path / "sample"))
    assert "Signed [name] [name]." in (tmp_path / "sample/candidate-1.html").read_text("utf-8")


def test_new_course_copies_material_and_names_solved_exercises(bundle, tmp_path, capsys):
    old = tmp_path / "2027"
    settings = 'due = 2027-03-01\ntime_zone = "UTC"\nlogo = "art/logo.png"\n[late]\nmax_days = 2\n'
    files = {"course.toml": settings.encode(), "releases/1.zip": bundle.to_zip()}
    private_files = {
        "releases/secret.txt": b"old",
        "graded/class.db": b"",
        "ada.zip": build_zip({}),
    }
    material = {"art/logo.png": b"logo", "expert_data/own.npy": b"data"}
    write_files(old, files | private_files | material)
    create_course(NewConfig(tmp_path / "2028", previous=old))

    old_course = read_course(old / "course.toml")
    shutil.rmtree(old)
    new = tmp_path / "2028"
    course = read_course(new / "course.toml")
    assert course.seed != old_course.seed
    assert (course.due, course.late) == (old_course.due + timedelta(weeks=52), old_course.late)
    paths = {path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file()}
    assert paths == {"course.toml", "releases/secret.txt", *material}
    assert (new / "releases/secret.txt").read_bytes() != b"old"
    solved_names = "discriminator_step, gradient_penalty, gae, clipped_objective."
    assert f"answers: {solved_names}" in capsys.readouterr().out
