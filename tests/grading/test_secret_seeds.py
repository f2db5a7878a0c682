"""Tests that grades do not depend on the secret seed.

`benchmarks.grading.secret_seeds` is the more extensive version of these tests.
"""

from contextlib import closing

import pytest

from autograder.grading.grader import Grader
from autograder.grading.options import GradingOptions
from tests.support.secret_seeds import Answer, find_misgraded_seeds, list_answers, release_all_labs
from tests.support.students import SOLUTION_BODIES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def grader():
    with closing(Grader(release_all_labs(), GradingOptions(curves=False))) as grader:
        yield grader


@pytest.mark.parametrize("exercise", SOLUTION_BODIES)
def test_answers_are_graded_correctly_for_many_seeds(grader, exercise):
    solution, *catalogue = (answer for answer in list_answers() if answer.exercise == exercise)
    assert find_misgraded_seeds(grader, solution, range(40)) == []
    for answer in catalogue[::6]:
        assert find_misgraded_seeds(grader, answer, range(5)) == [], answer.name


def test_find_misgraded_seeds_detects_mislabelled_answer(grader):
    answer = Answer("mislabelled", "imitation_reward", "return logits", is_correct=True)
    assert find_misgraded_seeds(grader, answer, range(3)) == [0, 1, 2]
