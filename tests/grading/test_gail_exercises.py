"""Tests the grading of the default release's code tasks.

`benchmarks.grading.accuracy` is the more extensive version of these tests.
"""

import itertools
import subprocess
import sys
from contextlib import closing

import pytest

from autograder.grading.grader import Grader
from autograder.grading.options import GradingOptions
from autograder.grading.results import PendingReason
from autograder.grading.runner import SubmissionRunner
from autograder.labs.gail.catalogue import RIGHT, SWAPPED, WRONG
from autograder.sandbox.child import InfrastructureError
from gailkit.release.command import prepare_release
from gailkit.sources.course import Course
from tests.grading.conftest import list_task_points
from tests.support.students import EXERCISES, LOSS, REWARD, TARGETS, make_submission

MAX_POINTS = {TARGETS: 8, LOSS: 12, REWARD: 10}
PAPER_CONVENTION = {TARGETS: SWAPPED, REWARD: WRONG["-log D"][1]}


def group_correct_answers():
    """Return the keys of `RIGHT` in groups that each have at most one answer per exercise."""
    names_by_exercise = [
        [name for name in RIGHT if RIGHT[name][0] == exercise] for exercise in EXERCISES
    ]
    return [list(filter(None, names)) for names in itertools.zip_longest(*names_by_exercise)]


@pytest.mark.parametrize("name", WRONG)
def test_wrong_answer_is_diagnosed_and_affects_no_other_task(quick_grader, bundle, name):
    exercise, body, diagnosis = WRONG[name]
    results = quick_grader.grade_submission(
        make_submission(bundle, **{exercise: body})
    ).task_results
    messages = results[exercise].messages
    assert diagnosis in messages[0]
    assert [task for task in EXERCISES if results[task].points < MAX_POINTS[task]] == [exercise]
    assert not any(word in " ".join(messages) for word in ("softplus", "logaddexp"))


@pytest.mark.parametrize("names", group_correct_answers(), ids=" + ".join)
def test_correct_answers_earn_full_points(quick_grader, bundle, names):
    bodies = dict(RIGHT[name] for name in names)
    result = quick_grader.grade_submission(make_submission(bundle, **bodies))
    assert list_task_points(result)[:4] == [12, 8, 12, 10]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ({TARGETS: RIGHT["boolean labels"][1], LOSS: RIGHT["a print left in"][1]}, [8, 12, 10, 20]),
        ({TARGETS: SWAPPED}, [0, 12, 10, 0]),
        (PAPER_CONVENTION, [0, 12, 10, 20]),
        (
            {LOSS: WRONG["epsilon in the loss"][1], REWARD: WRONG["epsilon in the reward"][1]},
            [8, 9, 7.5, 20],
        ),
        ({REWARD: None}, [8, 12, 0, 0]),
    ],
    ids=["unusual but correct", "swapped", "paper convention", "epsilon", "one stub"],
)
def test_learning_check_passes_only_if_exercises_can_train(grader, bundle, bodies, expected):
    result = grader.grade_submission(make_submission(bundle, **bodies))
    assert list_task_points(result)[1:] == expected


def test_paper_convention_is_named_in_feedback(quick_grader, bundle):
    result = quick_grader.grade_submission(make_submission(bundle, **PAPER_CONVENTION))
    assert "working GAIL" in result.task_results[TARGETS].messages[0]


@pytest.mark.slow
def test_cpu_load_does_not_change_result(grader, bundle):
    files = make_submission(bundle)
    expected = grader.grade_submission(files)
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(4)]
    try:
        assert grader.grade_submission(files) == expected
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_failed_learning_check_with_correct_exercises_needs_review(grader, bundle, monkeypatch):
    short_bundle = bundle.model_copy(deep=True)
    short_bundle.all_tasks[-1].limits["steps"] = 1024
    monkeypatch.setattr(grader, "bundle", short_bundle)
    result = grader.grade_submission(make_submission(bundle)).task_results["learning_curve"]
    assert result.points is None
    assert result.needs_review
    assert result.reason is PendingReason.INCONCLUSIVE_CHECK


def test_infrastructure_error_leaves_task_ungraded(quick_grader, bundle, monkeypatch):
    def raise_error(*args, **kwargs):
        raise InfrastructureError("the disk is full")

    monkeypatch.setattr(SubmissionRunner, "gradient", raise_error)
    result = quick_grader.grade_submission(make_submission(bundle))
    assert list_task_points(result)[1:4] == [8, None, 10]
    assert "disk is full" in result.task_results[LOSS].fault
    assert not result.is_repeatable


@pytest.mark.slow
def test_learning_check_ignores_edits_to_solved_exercises():
    _, bundle = prepare_release(Course(solved=[LOSS, REWARD]))
    files = make_submission(bundle, **{LOSS: None, REWARD: None})
    files["run_gail.py"] = files["run_gail.py"].replace(b"softplus(logits)", b"softplus(-logits)")
    with closing(Grader(bundle, GradingOptions())) as grader:
        assert list_task_points(grader.grade_submission(files)) == [12, 8, 20]


def test_crash_message_quotes_student_line(quick_grader, bundle):
    files = make_submission(bundle, **{REWARD: "x = logits\nreturn x.softer()"})
    result = quick_grader.grade_submission(files).task_results[REWARD]
    line_number = files["run_gail.py"].decode().split("\n").index("    return x.softer()") + 1
    assert f"line {line_number} of run_gail.py" in result.messages[0]
    assert "AttributeError" in result.messages[0]
    assert result.quote == "return x.softer()"
