"""Tests the grading of the `init`, `bayes` and `visual` labs, which use `gail`'s exercises."""

from contextlib import closing

import pytest

from autograder.grading.grader import Grader
from autograder.grading.options import GradingOptions
from autograder.labs.bayes import catalogue as bayes
from autograder.labs.init import catalogue as init
from autograder.labs.visual import catalogue as visual
from gailkit.release.command import prepare_release
from gailkit.sources.course import Course
from tests.grading.catalogue_grader import CatalogueGrader
from tests.support.students import EXERCISES, REWARD, SOLUTION_BODIES, TARGETS, make_submission

WRONG = init.WRONG | bayes.WRONG | visual.WRONG
RIGHT = init.RIGHT | bayes.RIGHT | visual.RIGHT
EAGER_ONLY_ANSWERS = (
    "cloning with a print",
    "kernel in NumPy",
    "one product",
    "Python loops",
    "loss with an if",
    "points in tf",
)
"""The keys of `RIGHT` whose code fails in graph mode, and so would stop a student's training."""
NAN_REWARD = "return -tf.math.log(-logits)"


@pytest.fixture(scope="module")
def later_lab_grader():
    """A grader without learning checks, for the later labs with `gail`'s exercises solved."""
    _, bundle = prepare_release(Course(labs=["init", "bayes", "visual"], solved=EXERCISES))
    with closing(Grader(bundle, GradingOptions(curves=False))) as grader:
        yield grader


@pytest.fixture(scope="module")
def combined_grader():
    """A grader for `gail` together with the labs whose learning checks use its exercises."""
    _, bundle = prepare_release(Course(labs=["init", "bayes", "gail"]))
    with closing(Grader(bundle, GradingOptions())) as grader:
        yield grader


@pytest.fixture(scope="module")
def catalogue_grader(later_lab_grader):
    return CatalogueGrader(later_lab_grader, [*WRONG.values(), *RIGHT.values()])


def assert_full_points(grader, files):
    results = grader.grade_submission(files).task_results
    expected = {task.name: task.points for task in grader.bundle.tasks if task.is_automatic}
    assert {name: results[name].points for name in expected} == expected


@pytest.mark.parametrize("name", WRONG)
def test_wrong_answer_is_diagnosed(catalogue_grader, name):
    exercise, body, diagnosis = WRONG[name]
    result = catalogue_grader.grade_answer(exercise, body)
    assert diagnosis in result.messages[0]
    assert result.points < catalogue_grader.get_max_points(exercise)


@pytest.mark.parametrize(("name", "expected"), [("two slips", 6), ("steep rows only", 4)])
def test_partly_correct_answer_earns_partial_credit(catalogue_grader, name, expected):
    exercise, body, _ = WRONG[name]
    assert catalogue_grader.grade_answer(exercise, body).points == expected


@pytest.mark.parametrize("name", RIGHT)
def test_correct_answer_earns_full_points(catalogue_grader, name):
    exercise, body = RIGHT[name]
    result = catalogue_grader.grade_answer(exercise, body)
    assert result.points == catalogue_grader.get_max_points(exercise)
    if name in EAGER_ONLY_ANSWERS:
        (message,) = result.messages
        assert "your own run stops" in message
    else:
        assert result.messages == []


@pytest.mark.slow
def test_learning_checks_use_released_gail_exercises(later_lab_grader, monkeypatch):
    bundle = later_lab_grader.bundle
    files = make_submission(bundle, **dict(RIGHT[name] for name in EAGER_ONLY_ANSWERS))
    files["run_gail.py"] = bundle.files["run_gail.py"].replace(b"softplus(l", b"softplus(-l")
    monkeypatch.setattr(later_lab_grader, "options", GradingOptions(curves=True))
    assert_full_points(later_lab_grader, files)


@pytest.mark.parametrize(
    "bodies", [{visual.REWARD: "return scores / 0 * 0"}, {visual.LOSS: None}], ids=["NaN", "stub"]
)
def test_visual_learning_check_gives_zero_without_policy(later_lab_grader, bodies, monkeypatch):
    solutions = {
        name: SOLUTION_BODIES[name] for name in (visual.POINTS, visual.LOSS, visual.REWARD)
    }
    stubs = dict.fromkeys(SOLUTION_BODIES)
    files = make_submission(later_lab_grader.bundle, **stubs | solutions | bodies)
    monkeypatch.setattr(later_lab_grader, "options", GradingOptions(curves=True))
    result = later_lab_grader.grade_submission(files).task_results["find_the_goal"]
    assert result.points == 0
    assert result.fault == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bodies", "expected_points"),
    [
        ({init.CLONING: WRONG["a half"][1], init.SPEED: None, bayes.KERNEL: None}, [20, 0]),
        ({REWARD: NAN_REWARD}, [None, None]),
        ({REWARD: None, init.STAGES: WRONG["reversed"][1]}, [0, None]),
        ({init.CLONING: None, bayes.DIRECTION: WRONG["downhill"][1]}, [0, 0]),
        ({init.STAGES: None, bayes.DIRECTION: "return scores"}, [0, None]),
    ],
    ids=["harmless mistake", "gail wrong", "gail stub", "lab mistakes", "learns despite mistake"],
)
def test_learning_check_needs_review_if_only_gail_fails(
    combined_grader, bodies, expected_points, monkeypatch
):
    bundle = combined_grader.bundle
    # test_gail_exercises.py covers the `gail` lab's own learning check.
    tasks = [task for task in bundle.all_tasks if task.name != "learning_curve"]
    monkeypatch.setattr(combined_grader, "bundle", bundle.with_fields(all_tasks=tasks))
    results = combined_grader.grade_submission(make_submission(bundle, **bodies)).task_results
    for name, expected in zip(["head_start", "posterior_curve"], expected_points, strict=True):
        assert results[name].points == expected, name
        assert results[name].needs_review == (expected is None), name
        assert results[name].fault == "", name


@pytest.mark.slow
def test_input_digest_changes_with_borrowed_exercise(combined_grader, monkeypatch):
    monkeypatch.setattr(combined_grader, "options", GradingOptions(curves=False))
    digests = []
    for body in None, "return 0":
        files = make_submission(combined_grader.bundle, **{REWARD: body, TARGETS: None})
        result = combined_grader.grade_submission(files).task_results["head_start"]
        digests.append(result.input_digest)
    assert digests[0] != digests[1]


@pytest.mark.slow
def test_exercises_can_use_student_code_from_earlier_script(combined_grader):
    bodies = {
        init.CLONING: "return tf.reduce_mean(run_gail.squares(actions - expert_actions))",
        bayes.PREDICTION: "result = imitation_reward(logits)\nreturn tf.reduce_mean(result, 0)",
        bayes.KERNEL: "from run_bayesian_gail import median\n" + SOLUTION_BODIES[bayes.KERNEL],
    }
    files = make_submission(combined_grader.bundle, **bodies)
    files["run_gail.py"] += b"def squares(x):\n    return tf.reduce_sum(x * x, -1)\n"
    files["run_bayesian_gail.py"] += (
        b"from run_gail import imitation_reward\nresult = input('This line must not run')\n"
    )
    assert_full_points(combined_grader, files)
