import csv
import zipfile
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

from autograder.gradebook.gradebook import Gradebook
from autograder.labs.gail.catalogue import SWAPPED
from autograder.reports.review import list_review_items
from autograder.storage.archives import build_zip
from gailkit.release.build import build_bundle
from gailkit.sources.plan import ReleasePlan
from gailkit.sources.tree import SourceTree
from tests.support.students import TARGETS, make_submission


def build_course_bundle(course, assignment_name=None):
    """Build the release bundle of `course` without the leak scan, which takes most of the time."""
    return build_bundle(ReleasePlan(course, SourceTree(), assignment_name))


def extract_class_archive(classroom, archive_name):
    """Extract `archive_name` from tests/gradebook/ into `classroom.directory`.

    The archive's `graded/` becomes `classroom.output_directory`.
    """
    with zipfile.ZipFile(Path(__file__).with_name(archive_name)) as archive:
        archive.extractall(classroom.directory)
    (classroom.directory / "graded").rename(classroom.output_directory)


def read_grades(directory):
    """Return the rows of `grades.csv` in `directory`, keyed by student id."""
    with (directory / "grades.csv").open(encoding="utf-8", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


def read_review_items(classroom):
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        return list_review_items(gradebook)


def read_review_reasons(classroom):
    return [item.reason for item in read_review_items(classroom)]


def fill_workbook(directory, cells, file_name="marks.xlsx"):
    """Write the values of `cells`, keyed by (student, task, column), to the workbook."""
    workbook = openpyxl.load_workbook(directory / file_name)
    header, *rows = workbook.active.rows
    columns = [cell.value for cell in header]
    for (student, task, column), value in cells.items():
        (row,) = [row for row in rows if (row[0].value, row[2].value) == (student, task)]
        row[columns.index(column)].value = value
    workbook.save(directory / file_name)


def make_written_task_cells(student, *points):
    """Return the `cells` for `fill_workbook` that give `points` on the three written tasks."""
    tasks = ("explain_targets", "guided_cost_learning", "why_imitate")
    return {(student, task, "points"): value for task, value in zip(tasks, points, strict=True)}


@pytest.fixture(scope="session")
def correct_submission_zip(bundle):
    """A zipped submission with the solution's code."""
    return build_zip(make_submission(bundle))


@pytest.fixture(scope="session")
def swapped_targets_zip(bundle):
    """A zipped submission that swaps the discriminator's targets."""
    return build_zip(make_submission(bundle, **{TARGETS: SWAPPED}))
