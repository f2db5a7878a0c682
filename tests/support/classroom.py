"""Runs `gailkit grade` and `export` in the test process. Text-only answers need no sandbox."""

import csv
import io
import itertools
import os
import uuid
import zipfile
from concurrent.futures import Future
from contextlib import ExitStack, closing
from unittest.mock import patch

from autograder.gradebook.gradebook import Gradebook
from autograder.web.grading_queue import GradingQueue
from autograder.web.requests import GradeTarget, SaveGradeRequest, record_action
from gailkit.export import ExportConfig, run_export_command
from gailkit.grade import GradeConfig, run_grade_command
from tests.support.students import write_files

WHY_IMITATE_TASK = "why_imitate"
EXPLAIN_TARGETS_TASK = "explain_targets"
HEADINGS = {
    EXPLAIN_TARGETS_TASK: "## Task 2d",
    "guided_cost_learning": "## Task 3",
    WHY_IMITATE_TASK: "## Task 4",
}


def make_answer_files(why=None, explain=None):
    texts = {EXPLAIN_TARGETS_TASK: explain, WHY_IMITATE_TASK: why}
    parts = (f"{HEADINGS[task]}\n\n{text}\n\n" for task, text in texts.items() if text)
    return {"answers.md": "".join(parts).encode()}


def find_files_containing(directory, text):
    """Return the files under `directory` with `text` in their path, bytes or zip members."""

    def contains_text(data):
        if text.lower().encode() in data.lower():
            return True
        if not data.startswith(b"PK"):
            return False
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return any(contains_text(archive.read(name)) for name in archive.namelist())

    names = [str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()]
    return [
        name
        for name in sorted(names)
        if contains_text(name.encode()) or contains_text((directory / name).read_bytes())
    ]


def run_jobs_serially(function, jobs, *_):
    for label, job in jobs:
        future = Future()
        try:
            future.set_result(function(job))
        except Exception as error:
            future.set_exception(error)
        yield label, future


class GradingHarness(ExitStack):
    def __init__(self, bundle, directory):
        super().__init__()
        self.directory = directory
        self.output_directory = directory / "out"
        self.day_counter = itertools.count(1)
        self.enter_context(patch("autograder.gradebook.class_grading.run_jobs", run_jobs_serially))
        self.write_bundle(bundle)

    def write_bundle(self, bundle):
        (self.directory / "record.zip").write_bytes(bundle.to_zip())

    def create_download(self, students):
        """Write a new download directory, and return its path.

        `students` maps each student id to file contents, keyed by file name. The files'
        modification time is one day later than in the previous download.
        """
        day = next(self.day_counter)
        files = {
            f"{student}/{name}": data
            for student in students
            for name, data in students[student].items()
        }
        directory = write_files(self.directory / f"download-{day}", files)
        for name in files:
            os.utime(directory / name, (1.8e9 + 86400 * day,) * 2)
        return directory

    def run_grade(self, download, **options):
        path = self.create_download(download) if isinstance(download, dict) else download
        options = {"layout": "folders", "release": self.directory / "record.zip"} | options
        run_grade_command(GradeConfig(path, self.output_directory, **options))
        return path

    def run_export(self, *workbooks, **options):
        run_export_command(ExportConfig(self.output_directory, marks=workbooks, **options))
        return self.read_grades()

    def read_grades(self):
        with (self.output_directory / "grades.csv").open(encoding="utf-8", newline="") as file:
            return {row["student"]: row for row in csv.DictReader(file)}

    def get_task_grade(self, student, task=WHY_IMITATE_TASK):
        with closing(Gradebook(self.output_directory)) as gradebook:
            return gradebook.get_submission_grade(student).task_grades[task]

    def get_anonymous_id(self, student):
        with closing(Gradebook(self.output_directory)) as gradebook:
            return GradingQueue(gradebook).get_anonymous_id(student)

    def send_request(self, request_type, marker="kim", **values):
        """Record a `request_type` request with the fields `values`, as the marking page does."""
        with closing(Gradebook(self.output_directory)) as gradebook:
            return record_action(request_type(key=uuid.uuid4().hex, **values), gradebook, marker)

    def save_manual_grade(self, task_grade, marker="kim", **values):
        return self.send_request(
            SaveGradeRequest, marker, targets=[GradeTarget.from_task_grade(task_grade)], **values
        )

    def read_page(self, name):
        return (self.output_directory / name).read_text(encoding="utf-8")
