"""Tests `gailkit grade` and `gailkit export` through their command lines.

Most commands run in this process, where consecutive tests share one sandbox.
"""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
import zipfile
from contextlib import closing, redirect_stderr, redirect_stdout

import openpyxl
import psutil
import pytest

from autograder.gradebook import class_grading
from autograder.gradebook.gradebook import Gradebook
from autograder.grading.bundle import ReleaseBundle
from autograder.grading.task_source import BEGIN_MARKER, END_MARKER
from autograder.storage.archives import build_zip
from common import jobs
from gailkit.cli import COMMANDS
from gailkit.grade import GRADER_ERROR_EXIT_CODE
from tests.gradebook.conftest import fill_workbook, make_written_task_cells, read_grades
from tests.support.classroom import run_jobs_serially
from tests.support.courses import generate_class
from tests.support.students import (
    LINE_NUMBERS_ANSWER,
    LOSS,
    REWARD,
    ROOT,
    TARGETS,
    fill_answers,
    make_submission,
    replace_in_file,
    write_files,
)

pytestmark = pytest.mark.slow

GAILKIT_COMMAND = [sys.executable, "-m", "gailkit"]
RESULT_TIMEOUT_SECONDS = 120


def run_command(working_directory, *arguments):
    """Run `gailkit` with `arguments` in this process, and return a `CompletedProcess`."""
    stdout = io.StringIO()
    stderr = io.StringIO()
    exit_code = 0
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(stdout), redirect_stderr(stderr):
        patch.chdir(working_directory)
        patch.setattr(sys, "argv", [str(argument) for argument in arguments])
        patch.setattr(class_grading, "run_jobs", run_jobs_serially)
        try:
            COMMANDS[arguments[0]]()
        except SystemExit as error:
            exit_code = error.code
    if isinstance(exit_code, str):  # Python prints a string exit code to stderr, and exits with 1
        stderr.write(exit_code)
        exit_code = 1
    return subprocess.CompletedProcess(arguments, exit_code, stdout.getvalue(), stderr.getvalue())


def run_checked(working_directory, *arguments):
    """Assert that `run_command` succeeds without warnings, and return its standard output."""
    process = run_command(working_directory, *arguments)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def record_release(course_directory, bundle):
    """Store `bundle` as `gailkit release` does, so that `gailkit grade` need not build it."""
    write_files(course_directory / "releases", {f"{bundle.release_id}.zip": bundle.to_zip()})


def read_code_block(markdown, language):
    return textwrap.dedent(re.search(rf"(?s)```{language}\n(.*?) *```", markdown)[1])


def count_results(class_directory):
    if not (class_directory / "class.db").exists():
        return 0
    with closing(Gradebook(class_directory)) as gradebook:
        return len(gradebook.results)


def wait_for_results(class_directory, min_count):
    deadline = time.monotonic() + RESULT_TIMEOUT_SECONDS
    while count_results(class_directory) < min_count:
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def graded_canvas_course(tmp_path_factory, bundle, correct_submission_zip, swapped_targets_zip):
    """A course directory with a Canvas download in `download/`, graded into `out/`."""
    directory = tmp_path_factory.mktemp("canvas")
    injection_text = "=cmd|'/c calc'!A1 <script>alert(1)</script> \x07"
    answers = fill_answers(bundle.files["answers.md"].decode(), prose=injection_text)
    crashing_submission = make_submission(bundle, **{REWARD: "raise ValueError('<script>')"})
    files = {
        "åsbjørn_1_11_submission.zip": correct_submission_zip,
        "lindada_LATE_2_12_submission.zip": swapped_targets_zip,
        "=x_3_13_answers.md": answers.encode(),
        "=x_3_14_run_gail.py": crashing_submission["run_gail.py"],
        "stranger_9_19_submission.zip": correct_submission_zip,
    }
    write_files(directory / "download", files)
    record_release(directory, bundle)
    run_checked(directory, "grade", "download", "--out", "out")
    return directory


@pytest.fixture
def class_directory(graded_canvas_course, tmp_path):
    """The output directory in a copy of `graded_canvas_course` at `tmp_path`."""
    shutil.copytree(graded_canvas_course, tmp_path, dirs_exist_ok=True)
    return tmp_path / "out"


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory, bundle):
    """The arguments that grade 24 students, and the `grades.csv` bytes of an uninterrupted run."""
    directory = tmp_path_factory.mktemp("class")
    (directory / "record.zip").write_bytes(bundle.to_zip())
    arguments = ["grade", generate_class(directory, bundle, 24), "--no-curves", "--out", "out"]
    arguments += ["--release", directory / "record.zip"]
    run_checked(directory, *arguments)
    return arguments, (directory / "out/grades.csv").read_bytes()


def test_outputs_escape_student_text(class_directory):
    assert read_grades(class_directory)["3"]["name"] == "'=x"
    for name in ("report.html", "3/feedback.html"):
        html = (class_directory / name).read_text()
        assert "<script>" not in html
        assert "&lt;script&gt;" in html
    worksheet = openpyxl.load_workbook(class_directory / "marks.xlsx").active
    cells = [cell for row in worksheet.rows for cell in row]
    assert {cell.data_type for cell in cells if str(cell.value).startswith("=")} == {"s"}


def test_regrade_keeps_manual_grades_and_flags_changed_answer(class_directory, tmp_path, bundle):
    cells = make_written_task_cells("1", 10, "12,5", 7.5)
    cells["2", TARGETS, "override"] = 4
    cells["1", "why_imitate", "comment"] = "Good <b>"
    fill_workbook(class_directory, cells)
    assert "graded 0, unchanged 4" in run_checked(tmp_path, "grade", "download", "--out", "out")
    rows = read_grades(class_directory)
    assert (rows["1"]["score"], rows["1"]["status"]) == ("92", "complete")
    assert (rows["2"][TARGETS], rows["2"]["auto_score"], rows["2"]["late"]) == ("4", "34", "late")
    assert "Good &lt;b&gt;" in (class_directory / "1/feedback.html").read_text()

    files = make_submission(bundle)
    files["answers.md"] += b"A further thought.\n"
    (tmp_path / "download/åsbjørn_1_11_submission.zip").write_bytes(build_zip(files))
    assert "graded 1, unchanged 3" in run_checked(tmp_path, "grade", "download", "--out", "out")
    row = read_grades(class_directory)["1"]
    assert (row["score"], row["status"]) == ("", "review")
    assert (row["explain_targets"], row["why_imitate"]) == ("10", "")
    fill_workbook(class_directory, {("1", "why_imitate", "changed"): None})
    run_checked(tmp_path, "export", "out")
    assert read_grades(class_directory)["1"]["score"] == "92"


@pytest.mark.parametrize(
    ("points", "expected_message"),
    [("ten", "not a number"), (11, "out of 10"), (-1, "not a number")],
)
def test_export_rejects_invalid_points_and_keeps_workbook(
    class_directory, tmp_path, points, expected_message
):
    fill_workbook(class_directory, {("1", "why_imitate", "points"): points})
    original_workbook = (class_directory / "marks.xlsx").read_bytes()
    process = run_command(tmp_path, "export", "out")
    assert process.returncode == 1
    assert expected_message in process.stderr
    assert "cell H10" in process.stderr
    assert (class_directory / "marks.xlsx").read_bytes() == original_workbook


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_export_reads_workbook_saved_by_german_libreoffice(class_directory, tmp_path):
    fill_workbook(class_directory, make_written_task_cells("1", "=4+4.5", 12.5, 7))
    workbook_path = class_directory / "marks.xlsx"
    command = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    command += ["--convert-to", "xlsx", "--outdir", tmp_path, workbook_path]
    environment = os.environ | {"LANG": "de_DE.UTF-8"}
    subprocess.run(command, check=True, capture_output=True, env=environment)
    (tmp_path / "marks.xlsx").replace(workbook_path)
    for _ in range(2):
        run_checked(tmp_path, "export", "out")
        assert read_grades(class_directory)["1"]["score"] == "90"


def test_export_fills_canvas_gradebook(class_directory, tmp_path):
    cells = make_written_task_cells("1", 10, 12.5, 7.5) | make_written_task_cells("9", 0, 0, 0)
    fill_workbook(class_directory, cells)
    gradebook_csv = (
        "Student,ID,SIS User ID,Section,Essay (70),GAIL (71),Current Score\n"
        "    Points Possible,,,,10.00,100.00,(read only)\n"
        '"Ås, Bjørn",1,2,A,7.00,,70.00\n'
        '"Lind, Ada",2,007,A,,5.00,\n'
        '"Moe, Per",4,1,A,,,\n'
    )
    (tmp_path / "book.csv").write_text(gradebook_csv, encoding="utf-8-sig")
    assert "GAIL (71)" in run_command(tmp_path, "export", "out", "--gradebook", "book.csv").stderr
    stdout = run_checked(tmp_path, "export", "out", "--gradebook", "book.csv", "--column", "gail")
    expected_csv = (
        "Student,ID,SIS User ID,Section,GAIL (71)\n"
        "    Points Possible,,,,100.00\n"
        '"Ås, Bjørn",1,2,A,92\n'
    )
    assert (class_directory / "upload/book.csv").read_bytes() == expected_csv.encode("utf-8-sig")
    assert "whose they are (2):\n  =x 3\n  stranger 9" in stdout
    assert "no submission (1):\n  Moe, Per 4" in stdout
    assert "Lind, Ada 2: pending" in stdout
    feedback_names = zipfile.ZipFile(class_directory / "upload/feedback.zip").namelist()
    assert feedback_names == ["stranger_9_19_submission.zip", "åsbjørn_1_11_submission.zip"]


def test_grade_resumes_after_kill_and_leaves_no_processes(reference_run, tmp_path):
    arguments, expected_csv = reference_run
    for result_count, stop_signal in ((2, signal.SIGKILL), (9, signal.SIGINT)):
        process = psutil.Popen(
            GAILKIT_COMMAND + arguments,
            cwd=tmp_path,
            start_new_session=True,
            stderr=subprocess.PIPE,
        )
        wait_for_results(tmp_path / "out", result_count)
        descendants = process.children(recursive=True)
        process.send_signal(stop_signal)
        assert b"Traceback" not in process.communicate()[1]
        _, survivors = psutil.wait_procs(descendants, timeout=10)
        assert all(survivor.status() == psutil.STATUS_ZOMBIE for survivor in survivors)
        assert "did not finish" in run_command(tmp_path, "export", "out").stderr
    assert "unchanged 0" not in run_checked(tmp_path, *arguments)
    assert (tmp_path / "out/grades.csv").read_bytes() == expected_csv


def test_grade_on_cluster_survives_worker_loss(reference_run, tmp_path):
    arguments, expected_csv = reference_run
    scheduler_file = tmp_path / "scheduler.json"

    def start_dask_process(*dask_arguments):
        command = [sys.executable, "-m", "dask", *dask_arguments]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", scheduler_file]
        return psutil.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)

    scheduler = start_dask_process("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
    worker_options = ["--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
    workers = [start_dask_process("worker", *worker_options) for _ in range(2)]
    try:
        while not (scheduler_file.exists() and scheduler_file.stat().st_size):
            assert scheduler.poll() is None
            time.sleep(0.1)
        address = json.loads(scheduler_file.read_bytes())["address"]
        grade_command = [*GAILKIT_COMMAND, *arguments, "--scheduler", address]
        grader = subprocess.Popen(grade_command, cwd=tmp_path)
        wait_for_results(tmp_path / "out", 6)
        workers[0].kill()
        assert grader.wait(timeout=200) == 0
    finally:
        for process in (scheduler, *workers):
            process.kill()
            process.wait()
    assert (tmp_path / "out/grades.csv").read_bytes() == expected_csv


def test_run_jobs_falls_back_if_scheduler_has_no_workers(monkeypatch, capsys):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(jobs, "WORKER_TIMEOUT", 0)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        finished_jobs = jobs.run_jobs(abs, [("label", -1)], 1, cluster.scheduler_address)
        assert [future.result() for _, future in finished_jobs] == [1]
    assert "has no workers" in capsys.readouterr().err


def test_regrade_ignores_rubric_edit_and_retries_grader_error(kit, tmp_path, bundle):
    (kit / "course.toml").unlink()
    write_files(tmp_path / "ada", make_submission(bundle))
    arguments = ["grade", tmp_path / "ada", "--out", tmp_path / "out", "--no-curves"]
    assert "graded 1" in run_checked(kit, *arguments)
    replace_in_file(kit / "solutions/labs/gail/lab.toml", "Names a real price", "Names a price")
    assert "graded 0" in run_checked(kit, *arguments)
    with (kit / "autograder/labs/gail/test_reward.py").open("a") as hidden_tests:
        hidden_tests.write("\n\n@pytest.mark.weight(1)\ndef test_raises_error():\n    1 / 0\n")
    for _ in range(2):
        process = run_command(kit, *arguments, "--checks", "current")
        assert process.returncode == GRADER_ERROR_EXIT_CODE == 3
        assert "graded 1" in process.stdout
    row = read_grades(tmp_path / "out")["ada"]
    assert (row["status"], row[REWARD], row[LOSS]) == ("error", "", "12")


def test_solution_earns_full_points_and_stubs_earn_zero(tmp_path):
    for name in ("solutions", "assignment"):
        run_checked(
            tmp_path, "grade", ROOT / name, "--out", "out", "--course", ROOT / "course.toml"
        )
    rows = read_grades(tmp_path / "out")
    # The experiment's task is omitted, because `solutions/` contains no run of it.
    tasks = ("line_numbers", TARGETS, LOSS, REWARD, "discriminator_step", "learning_curve")
    assert [rows["solutions"][task] for task in tasks] == ["12", "8", "12", "10", "20", "20"]
    assert list(rows["assignment"].values())[1:6] == ["0", "110", "0", "200", "complete"]
    feedback = (tmp_path / "out/assignment/feedback.html").read_text()
    bundle = ReleaseBundle.from_zip(tmp_path / "out/record.zip")
    assert not any(row.text[:30] in feedback for task in bundle.tasks for row in task.rubric)


def test_example_class_gets_expected_points(gailkit, tmp_path):
    """Unlike `run_command`, the `gailkit` fixture runs a subprocess with the worker pool."""
    process = gailkit("grade", ROOT / "examples/class", "--out", "out")
    assert (process.returncode, process.stderr) == (0, "")
    actual_points = {
        student: [row[task] for task in (TARGETS, LOSS, REWARD, "learning_curve")]
        for student, row in read_grades(tmp_path / "out").items()
    }
    assert actual_points == {
        "ada": ["8", "12", "10", "20"],
        "bjørn": ["0", "12", "10", "20"],
        "chidi": ["8", "9", "0", "0"],
        "dana": ["8", "12", "0", "0"],
        "emre": ["", "", "", ""],
    }


def test_grade_uses_recorded_release_after_course_edit(tmp_path):
    (tmp_path / "course.toml").write_text("points.imitation_reward = 33")
    run_checked(tmp_path, "release", "--out", "first")
    first_bundle = ReleaseBundle.from_zip(tmp_path / "first/record.zip")
    write_files(tmp_path / "ada", make_submission(first_bundle))
    (tmp_path / "course.toml").write_text("points.imitation_reward = 1")
    run_checked(tmp_path, "release", "--out", "second")
    arguments = ["grade", "ada/run_gail.py", "--out", "out", "--no-curves"]
    run_checked(tmp_path, *arguments)
    assert read_grades(tmp_path / "out")["run_gail"][REWARD] == "33"
    for options in (["--release", "second/record.zip"], []):
        run_checked(tmp_path, *arguments, *options)
        assert read_grades(tmp_path / "out")["run_gail"][REWARD] == "1"
    shutil.rmtree(tmp_path / "releases")
    assert "--release" in run_command(tmp_path, "grade", "ada", "--out", "elsewhere").stderr


def test_exercise_added_as_documented_is_graded(kit):
    (kit / "course.toml").unlink()
    guide = (ROOT / "docs/labs.md").read_text()
    script_path = kit / "solutions/run_gail.py"
    exercise_source = (
        "def accuracy(targets, logits):\n"
        f"    {BEGIN_MARKER}\n"
        "    return np.mean((logits > 0) == (targets > 0))\n"
        f"    {END_MARKER}\n"
    )
    replace_in_file(script_path, "if __name__", f"{exercise_source}\n\nif __name__")
    with (kit / "solutions/labs/gail/lab.toml").open("a") as lab_file:
        lab_file.write(read_code_block(guide, "toml"))
    (kit / "autograder/labs/gail/test_accuracy.py").write_text(read_code_block(guide, "python"))
    answers = f"## Task 1\n{LINE_NUMBERS_ANSWER}".encode()
    write_files(kit / "correct", {"run_gail.py": script_path.read_bytes(), "answers.md": answers})
    write_files(kit / "wrong", {"run_gail.py": b"def accuracy(y, x):\n    return -1"})
    for student in ("correct", "wrong"):
        run_checked(kit, "grade", student, "--out", "out")
    assert [row["auto_score"] for row in read_grades(kit / "out").values()] == ["66", "0"]
