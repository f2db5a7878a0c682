"""Tests the release's packages with the real nbgrader, and in Gradescope's directory layout."""

import csv
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from autograder.labs.gail.catalogue import SWAPPED, WRONG
from gailkit.release.command import ReleaseConfig, run_release_command
from tests.support.classroom import WHY_IMITATE_TASK
from tests.support.courses import release_course, run_nbgrader
from tests.support.malicious_code import ESCAPE_SUFFIX
from tests.support.students import (
    LOSS,
    REWARD,
    TARGETS,
    WRITTEN_ANSWER,
    fill_notebook,
    make_submission,
    write_files,
)

pytestmark = pytest.mark.slow

DISABLE_LANDLOCK_CODE = """
import errno, pyseccomp

LANDLOCK_CREATE_RULESET = 444
syscall_filter = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
syscall_filter.add_rule(pyseccomp.ERRNO(errno.ENOSYS), LANDLOCK_CREATE_RULESET)
syscall_filter.load()
"""
"""Python code that simulates a kernel without Landlock, for its process and all child processes."""
EXEC_ARGUMENTS_CODE = """
import os, sys

os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture(scope="module")
def release_directory(tmp_path_factory):
    """The output of `gailkit release` for the default course. Tests must not change it."""
    directory = tmp_path_factory.mktemp("release")
    release_course(directory)
    return directory


@pytest.fixture(scope="module")
def nbgrader_template(release_directory, tmp_path_factory):
    """The release's nbgrader course after `generate_assignment`. Tests must not change it."""
    pytest.importorskip("nbgrader")
    directory = tmp_path_factory.mktemp("template") / "nbgrader"
    shutil.copytree(release_directory / "nbgrader", directory)
    run_nbgrader(directory, "generate_assignment", "gail")
    return directory


@pytest.fixture
def course_directory(release_directory, nbgrader_template, classroom):
    """A copy of the nbgrader course. `classroom` grades with the same release."""
    shutil.copy(release_directory / "record.zip", classroom.directory)
    return shutil.copytree(nbgrader_template, classroom.directory / "nbgrader")


def export_nbgrader_scores(course_directory):
    run_nbgrader(course_directory, "export")
    with (course_directory / "grades.csv").open() as file:
        return {row["student_id"]: float(row["score"]) for row in csv.DictReader(file)}


def solve_notebook(notebook_bytes, **bodies):
    return json.dumps(fill_notebook(notebook_bytes, **bodies)).encode()


def install_gradescope_package(package_path, root):
    """Set up `root` as Gradescope does, with this interpreter's libraries.

    The package's `setup.sh` is not run, because it needs the network.
    """
    root.chmod(0o755)
    subprocess.run(["unzip", "-q", package_path, "-d", root / "source"], check=True)
    shutil.copy(root / "source/run_autograder", root)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / "venv"], check=True)
    site_packages = next(root.glob("venv/lib/*/site-packages"))
    (site_packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    (root / "results").mkdir()


def test_nbgrader_autograde_matches_grade_command(classroom, course_directory, bundle):
    for path in (course_directory / "release").rglob("*.*"):
        for secret_text in (b"softplus(", b"gailkit_grades", b"Ho and Ermon have"):
            assert secret_text not in path.read_bytes(), path
    released_notebook = (course_directory / "release/gail/gail.ipynb").read_bytes()
    mistakes = {TARGETS: SWAPPED, LOSS: WRONG["sum for mean"][1]}
    submissions = {
        "notebook": {"gail.ipynb": solve_notebook(released_notebook, **mistakes)},
        "script": make_submission(bundle) | {"gail.ipynb": bundle.files["gail.ipynb"]},
        "untouched": {"gail.ipynb": released_notebook},
    }
    for student, files in submissions.items():
        write_files(course_directory / "submitted" / student / "gail", files)

    run_nbgrader(course_directory, "autograde", "gail")
    run_nbgrader(course_directory, "generate_feedback", "gail")
    classroom.run_grade(course_directory / "submitted", layout="auto")

    expected_scores = {"notebook": 28, "script": 62, "untouched": 0}
    scores = {student: float(row["auto_score"]) for student, row in classroom.read_grades().items()}
    assert scores == expected_scores
    assert export_nbgrader_scores(course_directory) == expected_scores
    feedback = (course_directory / "feedback/notebook/gail/gail.html").read_text()
    assert "The targets are swapped" in feedback
    assert "likely_mistake" not in feedback


def test_nbgrader_sync_keeps_formgrader_grade(classroom, course_directory, bundle, capfd):
    from nbgrader.api import Gradebook

    database_url = f"sqlite:///{course_directory}/gradebook.db"
    cell_key = (WHY_IMITATE_TASK, "gail", "gail", "ada")  # cell, notebook, assignment, student

    def grade_files(files):
        directory = write_files(classroom.directory / "ada", files)
        classroom.run_grade(directory, layout="auto", curves=False, nbgrader=course_directory)
        assert capfd.readouterr().err == ""

    files = make_submission(bundle)
    grade_files(files)
    with Gradebook(database_url) as gradebook:
        grade = gradebook.find_grade(*cell_key)
        assert grade.needs_manual_grade
        grade.manual_score = 7
        grade.needs_manual_grade = False
        gradebook.find_comment(*cell_key).manual_comment = "Well put."
        gradebook.db.commit()
    assert classroom.run_export()["ada"][WHY_IMITATE_TASK] == "7"
    assert "Well put." in classroom.read_page("ada/feedback.html")
    assert WRITTEN_ANSWER[:19] in (course_directory / "autograded/ada/gail/gail.ipynb").read_text()

    grade_files(files | {"answers.md": files["answers.md"] + b"<script>More.</script>"})
    with Gradebook(database_url) as gradebook:
        assert gradebook.find_grade(*cell_key).needs_manual_grade
    assert classroom.read_grades()["ada"]["status"] == "review"
    assert export_nbgrader_scores(course_directory) == {"ada": 42 + 7}
    run_nbgrader(course_directory, "generate_feedback", "gail")
    assert "<script>More" not in (course_directory / "feedback/ada/gail/gail.html").read_text()


@pytest.mark.skipif(os.geteuid() != 0, reason="Gradescope runs its scripts as root")
@pytest.mark.parametrize("has_landlock", [True, False])
def test_gradescope_package_grades_in_sandbox(release_directory, bundle, has_landlock):
    # The user `nobody` cannot access pytest's `tmp_path`.
    with tempfile.TemporaryDirectory() as root_name:
        root = Path(root_name)
        install_gradescope_package(release_directory / "gradescope.zip", root)
        read_bundle_code = f"open('{root}/source/record.zip')" + ESCAPE_SUFFIX
        write_files(root / "submission", make_submission(bundle, **{REWARD: read_bundle_code}))

        launcher_code = EXEC_ARGUMENTS_CODE
        if not has_landlock:
            launcher_code = DISABLE_LANDLOCK_CODE + launcher_code
        command = [sys.executable, "-c", launcher_code, root / "run_autograder"]
        subprocess.run(command, env=os.environ | {"AUTOGRADER_ROOT": root_name}, check=True)
        receipt, *task_entries = json.loads((root / "results/results.json").read_bytes())["tests"]

    assert [entry["score"] for entry in task_entries] == [12, 8, 12, 0, 0]
    assert "PermissionError" in task_entries[3]["output"]
    assert {entry["visibility"] for entry in task_entries} == {"after_published"}
    assert receipt["visibility"] == "visible"
    assert receipt["max_score"] == 0


def test_nbgrader_grades_notebook_that_depends_on_another(tmp_path, monkeypatch):
    """nbgrader processes notebooks one at a time, and `bayes.ipynb` before `gail.ipynb`."""
    pytest.importorskip("nbgrader")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "course.toml").write_text('labs = ["gail", "bayes"]')
    run_release_command(ReleaseConfig(out=tmp_path))
    course_directory = tmp_path / "nbgrader"
    run_nbgrader(course_directory, "generate_assignment", "gail-bayes")
    notebooks = {
        path.name: solve_notebook(path.read_bytes())
        for path in course_directory.glob("release/gail-bayes/*.ipynb")
    }
    write_files(course_directory / "submitted/ada/gail-bayes", notebooks)
    run_nbgrader(course_directory, "autograde", "gail-bayes")
    assert export_nbgrader_scores(course_directory) == {"ada": 62 + 58}
