"""Tests releases of a course in its own directory, which modifies no file of the kit."""

import csv
import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from PIL import Image

from autograder.grading.bundle import SEED_FILE, ReleaseBundle
from autograder.grading.task_source import BEGIN_MARKER, END_MARKER
from autograder.submission.parsed_submission import parse_submission
from common.demonstrations import PENDULUM_EXPERT
from common.errors import KitError
from gailkit.grade import GradeConfig, run_grade_command
from gailkit.new import CopyConfig, NewConfig, copy_lab, create_course
from gailkit.release import verification
from gailkit.release.command import ReleaseConfig, run_release_command
from gailkit.release.leaks import extract_text
from tests.support.students import (
    EXERCISES,
    REWARD,
    ROOT,
    SOLUTION_BODIES,
    WRITTEN_ANSWER,
    fill_notebook,
    make_submission,
    replace_in_file,
    write_files,
)

OUTPUT_DIRECTORY = Path("out")
FORMAT_1_ARCHIVE = ROOT / "tests/gradebook/format-1.zip"
FORMAT_1_SETTINGS = """
format = 1
name = "Imitation learning"
labs = ["gail"]
solved = []
[points]
"""
TASK_OVERRIDE_SETTINGS = """
logo = "logo.png"
drop = ["guided_cost_learning"]

[tasks.why_imitate]
prompt = "Why would a crane imitate?"

[tasks.optimum]
title = "The best discriminator"
points = 6
prompt = '''
Derive $\\frac{p}{p + q}$. See [the paper](https://example.org/gail).

| Place | Visits |
|---|--:|
| Upright | 31 |

![](densities.png)
'''
answer = "Set the derivative of the loss at each single point to zero."
rubric = [{ weight = 2, text = "Differentiates." }, { weight = 1, text = "Solves." }]
"""
TWO_ASSIGNMENT_SETTINGS = """
time_zone = "Europe/Oslo"
[assignments.first]
labs = ["gail"]
due = 2027-02-01
column = "Lab 1"
[assignments.second]
labs = ["bayes"]
due = 2027-03-01
column = "Lab 2"
"""
EXERCISE_TEMPLATE = f"""def {{name}}(x):
    {BEGIN_MARKER}
    return np.multiply(x, 2.0)
    {END_MARKER}


"""
TASK_TEMPLATE = """
[[tasks]]
name = "{name}"
number = "{number}"
title = "Twice"
kind = "code"
points = 4
prompt = "Double it."
"""
HIDDEN_TEST_TEMPLATE = """import pytest

@pytest.mark.task("{name}")
def test_result(student):
    assert {condition}
"""


@pytest.fixture
def course_path(tmp_path, monkeypatch):
    """The `course.toml` of a new course, whose directory is the working directory."""
    create_course(NewConfig(tmp_path / "course"))
    monkeypatch.chdir(tmp_path / "course")
    return Path("course.toml")


@pytest.fixture
def no_solution_grading(monkeypatch):
    """Skip the release's grading of the kit's unchanged solution, which starts a sandbox."""
    monkeypatch.setattr(verification, "require_full_points", lambda plan, bundle: None)


def run_release(assignment_name=None):
    """Release the course in the working directory, and return the bundle that was written."""
    run_release_command(ReleaseConfig(assignment_name, OUTPUT_DIRECTORY))
    return ReleaseBundle.from_zip(OUTPUT_DIRECTORY / (assignment_name or "") / "record.zip")


def read_grade_rows(class_directory):
    with Path(class_directory, "grades.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def read_auto_scores(class_directory):
    return {row["student"]: row["auto_score"] for row in read_grade_rows(class_directory)}


def grade_files(files, **options):
    """Grade `files` as one submission without learning curves, and return its grades.csv row."""
    submission_directory = write_files(Path("ada"), files)
    config = GradeConfig(submission_directory, out=Path("graded"), curves=False, **options)
    run_grade_command(config)
    return read_grade_rows("graded")[0]


def list_image_sizes(pdf):
    sizes = []
    for page in pypdfium2.PdfDocument(pdf):
        images = page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
        sizes += [image.get_px_size() for image in images]
    return sizes


def add_exercise(name, number, condition):
    """Add the exercise `name` as task `number` to the course's copy of the `gail` lab.

    The exercise's hidden test asserts the Python expression `condition`.
    """
    function = EXERCISE_TEMPLATE.format(name=name)
    replace_in_file(Path("solutions/run_gail.py"), "if __name__", f"{function}if __name__")
    with Path("solutions/labs/gail/lab.toml").open("a") as file:
        file.write(TASK_TEMPLATE.format(name=name, number=number))
    hidden_test = HIDDEN_TEST_TEMPLATE.format(name=name, condition=condition)
    Path(f"autograder/labs/gail/test_{name}.py").write_text(hidden_test)


@pytest.mark.usefixtures("course_path", "no_solution_grading")
def test_new_courses_have_distinct_seeds_and_secrets(monkeypatch):
    first_bundle = run_release()
    create_course(NewConfig(Path("other")))
    monkeypatch.chdir("other")
    second_bundle = run_release()
    assert first_bundle.files[SEED_FILE] != second_bundle.files[SEED_FILE]
    assert first_bundle.secret_seed != second_bundle.secret_seed


@pytest.mark.usefixtures("course_path")
def test_create_course_rejects_existing_course():
    with pytest.raises(KitError, match=r"course\.toml already exists"):
        create_course(NewConfig(Path()))


def test_course_settings_drop_override_and_add_tasks(course_path):
    course_path.write_text(TASK_OVERRIDE_SETTINGS)
    image_size = (37, 23)
    Image.new("RGB", image_size, "red").save("logo.png")
    Image.new("RGB", image_size, "blue").save("densities.png")
    bundle = run_release()

    tasks = {task.name: task for task in bundle.tasks}
    assert "guided_cost_learning" not in tasks
    assert [criterion.points for criterion in tasks["optimum"].rubric] == [4, 2]
    assert bundle.max_score == 100 - 16 + 6
    notebook = json.dumps(fill_notebook(bundle.files["gail.ipynb"])).encode()
    for files in (make_submission(bundle), {"gail.ipynb": notebook}):
        (answer,) = parse_submission(files, bundle.outline).answers["optimum"].values()
        assert answer.text == WRITTEN_ANSWER

    handout = extract_text("handout.pdf", bundle.files["handout.pdf"])
    for expected in ("Why would a crane imitate?", "Upright 31", "https://example.org/gail"):
        assert expected in handout
    for unexpected in ("frac{", "|---", "densities.png", "derivative of"):
        assert unexpected not in handout
    assert list_image_sizes(bundle.files["handout.pdf"]).count(image_size) == 2


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (f'drop = ["{REWARD}"]', f"{REWARD}.*under `solved`"),
        ('[tasks.why_imitat]\nprompt = "Why?"', "why_imitate"),
        ('logo = "absent.png"', "absent.png"),
        ('labs = ["gail"]\n[assignments.one]\nlabs = ["init"]', "'labs'.*under each"),
    ],
)
def test_release_rejects_invalid_course_settings(course_path, text, expected_message):
    course_path.write_text(text)
    with pytest.raises(KitError, match=expected_message):
        run_release()
    assert not OUTPUT_DIRECTORY.exists()


@pytest.mark.slow
def test_second_assignment_excludes_first_assignment_solutions(course_path):
    course_path.write_text(TWO_ASSIGNMENT_SETTINGS)
    bundle = run_release("second")
    assert bundle.column == "Lab 2"
    assert bundle.due.month == 3
    assert bundle.max_score == 100
    assert bundle.files["run_gail.py"].count(b"NotImplementedError") == len(EXERCISES)
    solution_line = SOLUTION_BODIES[REWARD].split("\n")[-1].encode()
    assert not any(solution_line in data for data in bundle.files.values())

    row = grade_files(make_submission(bundle, imitation_reward="return -logits"))
    assert REWARD not in row
    assert float(row["predictive_reward"]) == 8


@pytest.mark.slow
@pytest.mark.usefixtures("course_path")
def test_verification_accepts_new_exercise():
    copy_lab(CopyConfig("gail"))
    add_exercise("twice", "2i", 'student.call("twice", 3.0) == 6')
    assert run_release().max_score == 204


@pytest.mark.slow
def test_verification_rejects_failing_and_vacuous_hidden_tests(course_path):
    course_path.write_text("")  # The default course has fewer tasks to verify.
    copy_lab(CopyConfig("gail"))
    add_exercise("failing", "2i", 'student.call("failing", 3.0) == 7')
    add_exercise("vacuous", "2j", "True")
    with pytest.raises(KitError) as error:
        run_release()
    error.match(r"\(failing\): the solution does not earn its 4 points")
    error.match(r"\(vacuous\): a stub earns 4 points")
    assert not OUTPUT_DIRECTORY.exists()


@pytest.mark.slow
def test_verification_rejects_crashing_script(course_path):
    course_path.write_text("")  # The default course has fewer commands to run.
    copy_lab(CopyConfig("gail"))
    script_path = Path("solutions/run_gail.py")
    replace_in_file(script_path, "run_script(main, Config)", "run_script(main, Confg)")
    with pytest.raises(KitError, match=r"(?s)run_gail\.py.*fails.*Confg"):
        run_release()


@pytest.mark.slow
def test_release_includes_course_demonstrations(course_path):
    np.save("half.npy", np.load(PENDULUM_EXPERT)[:5000])
    course_path.write_text('demonstrations = "half.npy"')
    released_file = run_release().files["expert_data/expert_traj.npy"]
    assert len(np.load(io.BytesIO(released_file))) == 5000


@pytest.mark.slow
@pytest.mark.usefixtures("course_path", "no_solution_grading")
def test_grading_uses_recorded_hidden_tests_unless_current_are_requested():
    files = make_submission(run_release())
    failing_test = HIDDEN_TEST_TEMPLATE.format(name=REWARD, condition="False")
    write_files(Path("autograder/labs/gail"), {"test_reward.py": failing_test.encode()})
    assert grade_files(files)[REWARD] == "10"
    assert grade_files(files, checks="current")[REWARD] == "0"


@pytest.mark.slow
@pytest.mark.usefixtures("course_path")
def test_format_1_bundle_reproduces_recorded_scores():
    with zipfile.ZipFile(FORMAT_1_ARCHIVE) as archive:
        archive.extractall("old")
    bundle_path = Path("old/graded/record.zip")
    run_grade_command(GradeConfig(Path("old/download"), out=Path("regraded"), release=bundle_path))
    assert read_auto_scores("regraded") == read_auto_scores("old/graded")


@pytest.mark.usefixtures("no_solution_grading")
def test_format_1_course_settings_select_same_tasks(course_path):
    def summarize_tasks(bundle):
        return [(task.name, task.number, task.points) for task in bundle.tasks]

    course_path.write_text(FORMAT_1_SETTINGS)
    with zipfile.ZipFile(FORMAT_1_ARCHIVE) as archive:
        format_1_bundle = ReleaseBundle.from_zip(Path(archive.extract("graded/record.zip")))
    assert summarize_tasks(run_release()) == summarize_tasks(format_1_bundle)


@pytest.mark.slow
def test_example_course_passes_verification(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/course", tmp_path / "course"))
    bundle = run_release()
    assert {task.kind for task in bundle.tasks} == {"code", "written", "curve"}
    # No module imports the viewer, which runs as a subprocess with `python -m`.
    assert "common/reporting/viewer.py" in bundle.files
