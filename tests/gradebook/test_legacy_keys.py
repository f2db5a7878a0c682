"""Tests that the keys and digests in a legacy class directory remain valid.

`notices-4af553b.zip` contains a synthetic class that commit 4af553b graded, with every notice
dismissed. `lee.xlsx` gave Ada 4 points, which a marker then changed to 5.
"""

import os
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from autograder.gradebook.gradebook import Gradebook
from autograder.migrations import legacy_keys
from autograder.reports.review import ReviewReason, list_review_items
from autograder.similarity.flags import FlagKind
from tests.support.classroom import WHY_IMITATE_TASK

DOWNLOAD_TIME = 1.8e9 + 5 * 86400


@pytest.fixture
def old_class(classroom):
    with zipfile.ZipFile(Path(__file__).with_name("notices-4af553b.zip")) as archive:
        archive.extractall(classroom.directory)
    for path in (classroom.directory / "download").rglob("*"):
        os.utime(path, (DOWNLOAD_TIME, DOWNLOAD_TIME))
    (classroom.directory / "graded").rename(classroom.output_directory)
    return classroom


def list_review_reasons(classroom):
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        return {item.reason for item in list_review_items(gradebook)}


def count_attempts(classroom):
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        return {student: len(attempts) for student, attempts in gradebook.attempts.items()}


def test_dismissed_notices_need_legacy_keys(old_class, monkeypatch):
    assert list_review_reasons(old_class) == set()
    monkeypatch.setattr(legacy_keys, "_hash_repr", lambda value: "0" * 64)
    assert list_review_reasons(old_class) >= {
        ReviewReason.BLANK_SUBMISSION,
        ReviewReason.UNCONFIRMED_PARTNERS,
        ReviewReason.OLDER_ATTEMPT,
        FlagKind.SIMILAR_WORDING,
        FlagKind.OTHER_RELEASE,
    }


def test_regrading_same_download_adds_no_attempt_and_keeps_notices_dismissed(old_class):
    expected_grades = old_class.read_grades()
    expected_counts = count_attempts(old_class)
    old_class.run_grade(old_class.directory / "download", release=None)
    assert count_attempts(old_class) == expected_counts
    assert old_class.read_grades() == expected_grades
    assert list_review_reasons(old_class) == set()


def test_reimporting_old_workbook_adds_no_conflicting_grade(old_class):
    grades = old_class.run_export(old_class.directory / "lee.xlsx")
    assert (grades["ada"][WHY_IMITATE_TASK], grades["ada"]["status"]) == ("5", "complete")


def test_regrading_keeps_stored_input_digest(old_class):
    before = old_class.get_task_grade("ada")
    old_class.run_grade(old_class.directory / "download", release=None)
    after = old_class.get_task_grade("ada")
    assert after.result_row.id > before.result_row.id
    assert after.auto_result.input_digest == before.auto_result.input_digest
