"""The `visual` lab's learning check. The only `gail` lab exercise that it calls is `gae`."""

import numpy as np
import pytest

from autograder.checks import Crash, Curve, NeedsPerson

pytestmark = pytest.mark.task("find_the_goal")

LAB_EXERCISES = ["spatial_soft_argmax", "critic_loss", "critic_reward"]
CHECKPOINT_COUNT = 8
MAX_ATTEMPTS = 3


def train_and_evaluate(student, seed, limits):
    steps = int(limits["steps"])
    max_episode_steps = int(limits["patience"])
    first_actions, *later_actions = student.train(
        "visual.train_visual",
        [*LAB_EXERCISES, "gae"],
        CHECKPOINT_COUNT,
        steps=steps,
        checkpoints=CHECKPOINT_COUNT,
        level=limits["level"],
        seed=seed,
        patience=max_episode_steps,
    )
    # The arrays after an early stop are empty.
    checkpoints = [first_actions, *(actions for actions in later_actions if actions.size)]
    evaluation = student.trusted.run(
        "visual.replay", checkpoints=checkpoints, seed=seed, patience=max_episode_steps
    )
    if not np.isfinite(evaluation["returns"]).all():
        raise Crash("Training did not produce a usable policy.")
    curve_steps = [steps * (index + 1) // CHECKPOINT_COUNT for index in range(len(checkpoints))]
    return Curve(steps=curve_steps, **evaluation)


def assert_policy_learns(student, rng, limits):
    for seed in rng.integers(2**31, size=MAX_ATTEMPTS).tolist():
        curve = train_and_evaluate(student, seed, limits)
        student.curves["find_the_goal"] = curve
        if curve.scores[-1] >= limits["level"]:
            return
    raise AssertionError(
        f"The policy does not find the goal in unseen rooms: its last score is "
        f"{curve.scores[-1]:.2f}, and it needs {limits['level']:g}."
    )


def test_policy_reaches_score_threshold(student, earned, random, limits):
    if unusable := student.unusable([name for name in LAB_EXERCISES if name in student.open]):
        raise Crash(f"Training needs a working {' and '.join(unusable)}.")
    try:
        assert_policy_learns(student, random, limits)
    except AssertionError as failure:
        if earned("gae") < 1:
            raise NeedsPerson(f"{failure} Your gae may be the cause. A person will look.") from None
        if min(map(earned, LAB_EXERCISES)) == 1:
            raise NeedsPerson(f"Your functions pass, but: {failure} A person will look.") from None
        raise
    if min(map(earned, LAB_EXERCISES)) == 0:
        raise NeedsPerson(
            "The policy learned, though a function earns nothing. A person will look."
        )
