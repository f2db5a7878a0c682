from contextlib import closing

import pytest

from autograder.grading.grader import Grader
from autograder.grading.options import GradingOptions
from autograder.sandbox.child import Limits
from gailkit.release.command import prepare_release
from gailkit.sources.course import Course
from tests.support.students import EXERCISES

OPTIONAL_EXERCISES = ["discriminator_step", "gradient_penalty", "gae", "clipped_objective"]
AUTOMATIC_TASKS = ["line_numbers", *EXERCISES, "learning_curve"]


@pytest.fixture(scope="session")
def grader(bundle):
    with closing(Grader(bundle, GradingOptions())) as grader:
        yield grader


@pytest.fixture(scope="session")
def quick_grader(bundle):
    """A grader without learning checks, and with a call timeout of 3 seconds."""
    options = GradingOptions(curves=False, limits=Limits(call_timeout=3))
    with closing(Grader(bundle, options)) as grader:
        yield grader


@pytest.fixture(scope="session")
def optional_task_grader():
    """A grader without learning checks, for a release that opens all of `gail`'s optional tasks."""
    _, bundle = prepare_release(Course(open=[*OPTIONAL_EXERCISES, "experiment"]))
    with closing(Grader(bundle, GradingOptions(curves=False))) as grader:
        yield grader


def list_task_points(result):
    """Return the points of each task in `AUTOMATIC_TASKS` that `result` has, in that order."""
    task_results = result.task_results
    return [task_results[name].points for name in AUTOMATIC_TASKS if name in task_results]
