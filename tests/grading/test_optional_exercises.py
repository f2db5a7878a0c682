"""Tests the grading of the `gail` exercises that are released solved unless `open` lists them."""

import pytest

from autograder.labs.gail.catalogue import FURTHER_RIGHT, FURTHER_WRONG
from tests.grading.catalogue_grader import CatalogueGrader
from tests.grading.conftest import OPTIONAL_EXERCISES
from tests.support.students import SOLUTION_BODIES


@pytest.fixture(scope="module")
def catalogue_grader(optional_task_grader):
    entries = [*FURTHER_WRONG.values(), *FURTHER_RIGHT.values()]
    return CatalogueGrader(optional_task_grader, entries)


@pytest.mark.parametrize("exercise", OPTIONAL_EXERCISES)
def test_catalogue_covers_optional_exercise(exercise):
    assert sum(entry[0] == exercise for entry in FURTHER_WRONG.values()) >= 8
    assert sum(entry[0] == exercise for entry in FURTHER_RIGHT.values()) >= 4


@pytest.mark.parametrize("exercise", OPTIONAL_EXERCISES)
def test_optional_exercise_is_solved_unless_opened(optional_task_grader, bundle, exercise):
    solution_lines = SOLUTION_BODIES[exercise].encode().splitlines()
    assert solution_lines[-1] in bundle.files["run_gail.py"]
    assert exercise not in [task.name for task in bundle.tasks]
    longest_line = max(solution_lines, key=len).strip()
    assert not any(longest_line in data for data in optional_task_grader.bundle.files.values())


@pytest.mark.parametrize("name", FURTHER_WRONG)
def test_wrong_answer_is_diagnosed(catalogue_grader, name):
    exercise, body, diagnosis = FURTHER_WRONG[name]
    result = catalogue_grader.grade_answer(exercise, body)
    assert diagnosis in result.messages[0]
    assert result.points < catalogue_grader.get_max_points(exercise)


@pytest.mark.parametrize("name", FURTHER_RIGHT)
def test_correct_answer_earns_full_points(catalogue_grader, name):
    exercise, body = FURTHER_RIGHT[name]
    result = catalogue_grader.grade_answer(exercise, body)
    assert result.points == catalogue_grader.get_max_points(exercise)
