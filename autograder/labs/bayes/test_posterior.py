import pytest

from autograder.checks import Crash, NeedsPerson

from ..gail.learning import (
    GAIL_EXERCISES,
    evaluate_checkpoints,
    list_checkpoint_steps,
    sample_sensor_offset,
)

pytestmark = pytest.mark.task("posterior_curve")

LAB_EXERCISES = ["rbf_kernel", "stein_direction", "predictive_reward"]
CHECKPOINT_COUNT = 8
MAX_ATTEMPTS = 3


def assert_policy_learns(student, rng, limits, attempt_count):
    offset = sample_sensor_offset(rng)
    steps = int(limits["steps"])
    checkpoint_steps = list_checkpoint_steps(steps, CHECKPOINT_COUNT)
    for seed in rng.integers(2**31, size=attempt_count).tolist():
        checkpoints = student.train(
            "bayes.train_bayes",
            LAB_EXERCISES + GAIL_EXERCISES,
            CHECKPOINT_COUNT,
            seed=seed,
            offset=offset,
            steps=steps,
            checkpoints=CHECKPOINT_COUNT,
        )
        curve = evaluate_checkpoints(student, offset, checkpoints, checkpoint_steps)
        student.curves["posterior_curve"] = curve
        if curve.scores[-1] >= limits["level"]:
            return
    raise AssertionError("The policy does not end near the expert's level.")


def test_policy_reaches_score_threshold(student, earned, random, limits):
    if unusable := student.unusable(LAB_EXERCISES):
        raise Crash(f"Training needs a working {' and '.join(unusable)}.")
    is_gail_correct = min(map(earned, GAIL_EXERCISES)) == 1
    try:
        assert_policy_learns(student, random, limits, MAX_ATTEMPTS if is_gail_correct else 1)
    except AssertionError as failure:
        if not is_gail_correct:
            raise NeedsPerson(
                f"{failure} Your functions in run_gail.py may be the cause. A person will look."
            ) from None
        if min(map(earned, LAB_EXERCISES)) == 1:
            raise NeedsPerson(f"Your functions pass, but: {failure} A person will look.") from None
        raise
    if min(map(earned, LAB_EXERCISES)) == 0:
        raise NeedsPerson(
            "The policy learned, though a function earns nothing. A person will look."
        )
