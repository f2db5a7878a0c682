import numpy as np
import pytest

from autograder.checks import close, diagnose, rounded, sigmoid

EXERCISE = "predictive_reward"
KNOTS = np.concatenate([[-200], np.linspace(-15, 15, 1501), [200]])
REWARD_TABLE = {"knots": KNOTS, "values": np.logaddexp(0, KNOTS)}
"""A lookup table that replaces the student's `imitation_reward`, so this task is graded alone."""

pytestmark = pytest.mark.task(EXERCISE)


def sample_logits(rng, shape, bound=5):
    return rounded(rng.uniform(-bound, bound, shape))


def call_exercise(student, logits):
    student.lent[EXERCISE] = {"imitation_reward": REWARD_TABLE}
    return student.call(EXERCISE, logits, REWARD_TABLE)


def is_prediction_correct(actual, logits, limits):
    return close(actual, np.logaddexp(0, logits).mean(0), limits["tolerance"])


def diagnose_prediction(actual, logits):
    rewards = np.logaddexp(0, logits)
    mistakes = {
        "That is the log of the mean, where the mean of the log is expected.": (
            -np.log(sigmoid(-logits).mean(0))
        ),
        "The logits are averaged first. Average the rewards.": np.logaddexp(0, logits.mean(0)),
        "The particles' rewards are added up, not averaged.": rewards.sum(0),
        "The mean is over the batch, where it should be over the particles.": rewards.mean(1),
        "The mean is over the batch too, which leaves one reward for all pairs.": rewards.mean(),
        "Nothing is averaged: there is still a reward from each particle.": rewards,
        "Only one particle counts.": rewards[0],
        "Only the most generous particle counts.": rewards.max(0),
        "Only the strictest particle counts.": rewards.min(0),
        "`reward` takes logits, and is given D.": np.logaddexp(0, sigmoid(logits)).mean(0),
        "That is the mean of D, with no reward computed from it.": sigmoid(logits).mean(0),
        "That is the mean logit, with no reward computed from it.": logits.mean(0),
    }
    return diagnose(actual, mistakes, "That is not the mean of the particles' rewards.")


@pytest.mark.weight(2)
def test_prediction_matches_reference(student, random, limits):
    logits = sample_logits(random, (5, 37))
    actual = call_exercise(student, logits)
    assert is_prediction_correct(actual, logits, limits), diagnose_prediction(actual, logits)


@pytest.mark.weight(1)
def test_identical_particles_give_gail_reward(student, random, limits):
    logits = sample_logits(random, (5, 37))
    # Diagnose with distinct particles, because identical particles hide most mistakes.
    diagnosis = diagnose_prediction(call_exercise(student, logits), logits)
    identical_logits = logits[[0] * 5]
    actual = call_exercise(student, identical_logits)
    assert is_prediction_correct(actual, identical_logits, limits), diagnosis


@pytest.mark.weight(1)
def test_prediction_accepts_any_shape_and_extreme_logits(student, random, limits):
    for shape in (5, 37), (9, 9), (1, 12), (3, 1):
        logits = sample_logits(random, shape)
        actual = call_exercise(student, logits)
        assert is_prediction_correct(actual, logits, limits), diagnose_prediction(actual, logits)
        assert actual.shape == shape[1:], "The rewards must have shape (batch,)."
    logits = sample_logits(random, (5, 20), bound=100)
    assert is_prediction_correct(call_exercise(student, logits), logits, limits), (
        "The reward overflows or levels off at large logits. `reward` does neither."
    )
