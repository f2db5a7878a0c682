"""The learning check for pre-training. Errors in the `gail` lab's exercises deduct no points."""

import pytest

from autograder.checks import Crash, NeedsPerson

from ..gail.learning import GAIL_EXERCISES, evaluate_checkpoints, sample_sensor_offset

pytestmark = pytest.mark.task("head_start")

LAB_EXERCISES = ["cloning_loss", "run_stages"]
START = "random+cloning"
CHECKPOINT_COUNT = 4
MAX_ATTEMPTS = 3


@pytest.fixture
def train_with_retries(student, random, limits):
    """A function that trains up to `MAX_ATTEMPTS` times and returns a learning curve.

    The result is the first curve whose final score reaches `limits["level"]`, or else the last
    curve. Every call uses the same sensor offset and seeds. If `checkpoint_count` is 0, the
    function only pre-trains.
    """
    offset = sample_sensor_offset(random)
    seeds = random.integers(2**31, size=MAX_ATTEMPTS).tolist()
    steps = int(limits["steps"])

    def train_policy(exercises, checkpoint_count):
        curve_steps = [steps * index // CHECKPOINT_COUNT for index in range(checkpoint_count + 1)]
        for seed in seeds:
            checkpoints = student.train(
                "init.train_init",
                exercises,
                len(curve_steps),
                seed=seed,
                offset=offset,
                start=START,
                steps=steps,
                checkpoints=checkpoint_count,
            )
            curve = evaluate_checkpoints(student, offset, checkpoints, curve_steps)
            if curve.scores[-1] >= limits["level"]:
                break
        return curve

    return train_policy


def assert_pretraining_reaches_level(train_with_retries, earned, limits):
    try:
        (score,) = train_with_retries(LAB_EXERCISES, checkpoint_count=0).scores
        assert score >= limits["level"], "The pre-trained policy does not swing up."
    except AssertionError as failure:
        if min(map(earned, LAB_EXERCISES)) == 1:
            raise NeedsPerson(f"Your functions pass, but: {failure} A person will look.") from None
        raise
    if earned("cloning_loss") == 0:
        raise NeedsPerson(
            "The policy learned, though your loss should not work. A person will look."
        )


def test_pretrained_policy_keeps_score_during_gail(student, train_with_retries, earned, limits):
    assert_pretraining_reaches_level(train_with_retries, earned, limits)
    try:
        curve = train_with_retries(LAB_EXERCISES + GAIL_EXERCISES, CHECKPOINT_COUNT)
    except Crash as crash:
        raise NeedsPerson(
            f"Your start is good, but GAIL did not run: {crash} A person will look."
        ) from crash
    student.curves["head_start"] = curve
    if curve.scores[-1] < limits["level"]:
        raise NeedsPerson(
            "Your start is good, but GAIL did not keep it, perhaps through your functions in "
            "run_gail.py. A person will look."
        )
