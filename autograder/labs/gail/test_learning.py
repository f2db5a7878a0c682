import pytest

from autograder.checks import Crash, NeedsPerson

from .conventions import uses_paper_convention
from .learning import (
    GAIL_EXERCISES,
    evaluate_checkpoints,
    list_checkpoint_steps,
    sample_sensor_offset,
)

pytestmark = pytest.mark.task("learning_curve")

CHECKPOINT_COUNT = 8
MAX_ATTEMPTS = 3


def create_stop_rule(limits, are_correct, could_learn):
    """Return a function that tells from a curve's scores so far whether its grade is decided."""
    stop_level = max(limits.get("stop_level", 0), limits["final_level"])

    def is_decided(scores):
        if could_learn:
            # Correct functions never lose points. Partly correct ones must also stay at the level.
            pass_count = 1 if are_correct else 2
            return len(scores) >= pass_count and min(scores[-pass_count:]) >= stop_level
        return len(scores) >= CHECKPOINT_COUNT // 2 and max(scores) < 0

    return is_decided


def train_and_evaluate(student, offset, seed, steps, is_decided):
    """Return the learning curve, which ends early once `is_decided` is true of its scores."""
    checkpoints = student.train_lazily(
        "gail.train_gail",
        GAIL_EXERCISES,
        CHECKPOINT_COUNT,
        offset=offset,
        seed=seed,
        steps=steps,
        checkpoints=CHECKPOINT_COUNT,
    )
    curve = None
    checkpoint_steps = list_checkpoint_steps(steps, CHECKPOINT_COUNT)
    for weights, env_steps in zip(checkpoints, checkpoint_steps, strict=True):
        point = evaluate_checkpoints(student, offset, [weights], [env_steps])
        if curve is None:
            curve = point
        else:
            curve.steps += point.steps
            curve.returns += point.returns
        if is_decided(curve.scores):
            break
    return curve


def find_best_curve(student, rng, limits, attempt_count, is_decided):
    """Train up to `attempt_count` times, and return the best learning curve.

    The best curve is the first whose final score reaches `limits["final_level"]`. If none does, it
    is the curve with the highest peak return.
    """
    offset = sample_sensor_offset(rng)
    curves = []
    for seed in rng.integers(2**31, size=attempt_count).tolist():
        curve = train_and_evaluate(student, offset, seed, int(limits["steps"]), is_decided)
        if curve.scores[-1] >= limits["final_level"]:
            return curve
        curves.append(curve)
    return max(curves, key=lambda curve: max(curve.returns))


@pytest.fixture
def scores(student, earned, random, limits):
    """The best training run's normalised score at each checkpoint.

    `student` caches training runs, so the second test that uses this fixture does not retrain.
    """
    earned_fractions = {name: earned(name) for name in GAIL_EXERCISES}
    if uses_paper_convention(student):
        earned_fractions["discriminator_targets"] = 1
    are_correct = min(earned_fractions.values()) == 1
    could_learn = min(earned_fractions.values()) > 0
    is_decided = create_stop_rule(limits, are_correct, could_learn)
    attempt_count = MAX_ATTEMPTS if could_learn else 1
    try:
        curve = find_best_curve(student, random, limits, attempt_count, is_decided)
    except Crash as crash:
        if are_correct:
            raise NeedsPerson(f"Your functions pass, but: {crash} A person will look.") from crash
        raise

    student.curves["learning_curve"] = curve
    if are_correct and curve.scores[-1] < limits["final_level"]:
        raise NeedsPerson("Your functions pass, yet training fell short. A person will look.")
    if not could_learn and max(curve.scores) >= limits["improvement"]:
        raise NeedsPerson(
            "The policy learned, though your functions should not work. A person will look."
        )
    return curve.scores


def test_policy_improves_on_random_actions(scores, limits):
    has_improved = max(scores) >= limits["improvement"]
    assert scores[-1] > -0.1 or has_improved, (
        "The policy ends up worse than random torques. Fix the functions above first."
    )
    assert has_improved, "The policy does not learn to swing up."


def test_policy_reaches_final_score_threshold(scores, limits):
    assert scores[-1] >= limits["final_level"], "The policy does not end near the expert's level."
