"""Tests exporting and regrading the course and the fully graded class in `class-4af553b.zip`.

Commit 4af553b wrote this synthetic class. With the course's secret, the recorded hidden test gave a
correct `discriminator_step` 17 of 20 points.
"""

from contextlib import closing

import pytest

from autograder.grading.grader import Grader
from autograder.grading.options import GradingOptions
from gailkit.release.command import prepare_release
from gailkit.sources.course import get_or_create_secret, read_course
from tests.gradebook.conftest import extract_class_archive, read_review_items
from tests.support.students import make_submission

STEP_TASK = "discriminator_step"


@pytest.fixture
def legacy_class(classroom):
    extract_class_archive(classroom, "class-4af553b.zip")
    return classroom


def test_upgrade_preserves_grades_and_dismissed_notices(legacy_class):
    expected_rows = legacy_class.read_grades()
    assert {row["status"] for row in expected_rows.values()} == {"complete"}
    assert legacy_class.run_export() == expected_rows
    assert read_review_items(legacy_class) == []


@pytest.mark.slow
def test_regrade_corrects_only_training_step(legacy_class, capsys):
    expected_rows = legacy_class.read_grades()
    expected_row = expected_rows["ada"]
    assert expected_row[STEP_TASK] == "17"
    for column in (STEP_TASK, "score"):
        expected_row[column] = f"{float(expected_row[column]) + 3:g}"
    # The archived `auto_score` is empty, because ada's image counted as a possible training run.
    expected_row["auto_score"] = "82"

    legacy_class.run_grade({"ada": {"notes.npy": b"\x93NUMPY\1\0"}}, release=None)
    assert legacy_class.read_grades() == expected_rows
    assert read_review_items(legacy_class) == []
    output = capsys.readouterr().out
    assert "Changed scores (1):\n  ada" in output
    assert "Task 2e from 17 to 20" in output


def test_new_release_with_legacy_secret_gives_solution_full_points(legacy_class):
    _, bundle = prepare_release(read_course(None), secret=get_or_create_secret(None))
    with closing(Grader(bundle, GradingOptions(curves=False))) as grader:
        result = grader.grade_submission(make_submission(bundle))
    assert result.task_results[STEP_TASK].points == 20
