"""Tests that SIGKILL or a failed write leaves every stored file valid, and that a rerun succeeds.

The environment variable `KILLS` sets how many times each command is killed.
"""

import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
import zipfile
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import openpyxl
import pypdf
import pytest

from autograder.grading.bundle import ReleaseBundle
from gailkit.export import ExportConfig, run_export_command
from gailkit.grade import GradeConfig, run_grade_command
from gailkit.release import verification
from gailkit.release.command import ReleaseConfig, run_release_command
from tests.gradebook.conftest import fill_workbook, read_grades
from tests.support.classroom import WHY_IMITATE_TASK, make_answer_files
from tests.support.students import write_files

pytestmark = pytest.mark.slow

KILL_COUNT = int(os.getenv("KILLS", "2"))
GAILKIT = [sys.executable, "-m", "gailkit"]
COMMAND_LINES = {
    "release": [*GAILKIT, "release", "--out", "release"],
    "grade": [*GAILKIT, "grade", "download", "--out", "graded"],
    "export": [*GAILKIT, "export", "graded"],
}
OUTPUT_DIRECTORIES = ("release", "releases", "graded")
STUDENTS = [f"s{number}" for number in range(12)]


class ReleaseRun(NamedTuple):
    directory: Path
    exit_code: int
    stderr: bytes


def run_in_process(directory, command):
    """Run the equivalent of `COMMAND_LINES[command]` in `directory`, in this process.

    A release skips the grading of the solution, which is slow and writes no output file.
    """
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        if command == "release":
            monkeypatch.setattr(verification, "require_full_points", lambda plan, bundle: None)
            run_release_command(ReleaseConfig(out=Path("release")))
        elif command == "grade":
            run_grade_command(GradeConfig(Path("download"), Path("graded"), workers=1))
        else:
            run_export_command(ExportConfig(Path("graded")))


@pytest.fixture(scope="module")
def closed_pipe_release(tmp_path_factory):
    """A run of `gailkit release` whose standard output was closed at its start."""
    directory = tmp_path_factory.mktemp("release")
    with subprocess.Popen(
        COMMAND_LINES["release"], cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        stderr = process.stderr.read()
    return ReleaseRun(directory, process.returncode, stderr)


@pytest.fixture(scope="module")
def graded_course(closed_pipe_release, tmp_path_factory):
    """A course directory with a release, and a graded and exported class of `STUDENTS`."""
    directory = tmp_path_factory.mktemp("course")
    shutil.copytree(closed_pipe_release.directory, directory, dirs_exist_ok=True)
    for student in STUDENTS:
        write_files(directory / "download" / student, make_answer_files(f"By {student}.", "Also."))
    run_in_process(directory, "grade")
    run_in_process(directory, "export")
    return directory


def modify_inputs(directory, command, revision):
    """Change the inputs of `command`, so that it must replace its output files."""
    if command == "release":
        (directory / "releases/secret.txt").write_text(f"secret {revision}")
    elif command == "grade":
        for student in STUDENTS:
            files = make_answer_files(f"By {student}, {revision}.")
            write_files(directory / "download" / student, files)
    else:
        cells = {(student, WHY_IMITATE_TASK, "points"): revision % 9 + 1 for student in STUDENTS}
        fill_workbook(directory / "graded", cells)


def iter_stored_files(directory):
    """Yield the files in `OUTPUT_DIRECTORIES`, except hidden ones such as partial writes."""
    for name in OUTPUT_DIRECTORIES:
        for path in (directory / name).rglob("*"):
            is_hidden = any(part.startswith(".") for part in path.relative_to(directory).parts)
            if path.is_file() and not is_hidden:
                yield path


def assert_stored_files_are_valid(directory):
    for path in iter_stored_files(directory):
        if path.name == "record.zip" or (path.parent.name, path.suffix) == ("releases", ".zip"):
            assert ReleaseBundle.from_zip(path).tasks
        elif path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                assert archive.testzip() is None
        elif path.suffix == ".xlsx":
            assert openpyxl.load_workbook(path).active.max_row > len(STUDENTS)
        elif path.suffix == ".pdf":
            assert pypdf.PdfReader(path, strict=True).pages
        elif path.suffix in (".json", ".ipynb"):
            assert json.loads(path.read_bytes())
        elif path.suffix == ".html":
            assert "</html>" in path.read_text(encoding="utf-8")
        elif path.suffix == ".db":
            with closing(sqlite3.connect(path)) as connection:
                assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert sorted(read_grades(directory / "graded")) == sorted(STUDENTS)


def wait_for_writes(process, directory, write_count):
    """Return when the output directories have changed `write_count` times, or `process` exits."""
    paths = [directory / name for name in (*OUTPUT_DIRECTORIES, "graded/upload")]
    previous_times = [path.stat().st_mtime_ns for path in paths]
    while write_count and process.poll() is None:
        modification_times = [path.stat().st_mtime_ns for path in paths]
        if modification_times != previous_times:
            write_count -= 1
        previous_times = modification_times
        time.sleep(0.0005)


def kill_after_writes(directory, command, write_count):
    """Start `command`, and send SIGKILL after `write_count` changes to the output directories.

    Return `False` if the process exited before the signal.
    """
    with subprocess.Popen(
        COMMAND_LINES[command], cwd=directory, stdout=subprocess.DEVNULL, start_new_session=True
    ) as process:
        wait_for_writes(process, directory, write_count)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return process.returncode == -signal.SIGKILL


@pytest.mark.parametrize("command", COMMAND_LINES)
def test_killed_command_leaves_valid_files(graded_course, tmp_path, command):
    directory = shutil.copytree(graded_course, tmp_path / "course")
    max_write_count = 30 if command == "grade" else 6
    rng = random.Random(0)
    kill_count = 0
    revision = 0
    while kill_count < KILL_COUNT:
        revision += 1
        assert revision <= 10 * KILL_COUNT
        modify_inputs(directory, command, revision)
        if kill_after_writes(directory, command, rng.randint(1, max_write_count)):
            kill_count += 1
        assert_stored_files_are_valid(directory)
    run_in_process(directory, command)
    assert_stored_files_are_valid(directory)


@pytest.mark.parametrize("command", COMMAND_LINES)
def test_failed_write_leaves_valid_files(graded_course, tmp_path, command):
    """A limit on the file size makes a write fail partway, as a full disk does."""
    directory = shutil.copytree(graded_course, tmp_path / "course")
    modify_inputs(directory, command, revision=1)
    max_bytes = 300_000 if command == "release" else 100_000

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))

    result = subprocess.run(
        COMMAND_LINES[command],
        cwd=directory,
        capture_output=True,
        text=True,
        preexec_fn=limit_file_size,
    )
    assert result.returncode == 1, result.stderr
    assert result.stderr.startswith("Error: ")
    assert_stored_files_are_valid(directory)
    run_in_process(directory, command)


def test_release_succeeds_with_closed_stdout(closed_pipe_release):
    assert closed_pipe_release.stderr == b""
    assert closed_pipe_release.exit_code == 0
    assert ReleaseBundle.from_zip(closed_pipe_release.directory / "release/record.zip").tasks
