"""The learning check, which runs DAgger with the student's functions."""

import pytest

from autograder.checks import Curve

pytestmark = pytest.mark.task("dagger_curve")
STEPS = [0, 2000, 4000, 6000]


def test_policy_reaches_final_score(student, random, limits):
    seed, eval_seed = random.integers(2**20, size=2).tolist()
    exercises = ["mix_actions", "aggregate"]
    (checkpoints,) = student.train("dagger.learn", exercises, 1, seed=seed, steps=STEPS[-1])
    evaluation = student.trusted.run("dagger.play", rows=checkpoints, seed=eval_seed)
    returns, expert_return, random_return = evaluation
    curve = Curve(steps=STEPS, returns=returns, expert=expert_return, random=random_return)
    student.curves["dagger_curve"] = curve
    score = curve.scores[-1]
    assert score >= limits["final_score"], f"The policy ends at a score of only {score:.2f}."
