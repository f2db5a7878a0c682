"""Hidden tests for the exercises `mix_actions` and `aggregate`."""

import numpy as np
import pytest

from autograder.checks import close, diagnose

TOLERANCE = 1e-3


@pytest.mark.task("mix_actions")
@pytest.mark.parametrize("beta", [0.0, 0.3, 1.0])
def test_mix_actions_follows_coins(student, random, beta):
    expert, policy = random.normal(size=(2, 40, 1))
    coins = random.uniform(0.01, 0.99, (40, 1))
    result = student.call("mix_actions", expert, policy, coins, beta, numpy=True)
    assert result.shape == (40, 1), "The result does not have one action for each row."
    mistakes = {
        "The expert and the learner have changed places.": np.where(coins < beta, policy, expert),
        "The actions are averaged, so nobody chose them.": beta * expert + (1 - beta) * policy,
    }
    expected = np.where(coins < beta, expert, policy)
    diagnosis = diagnose(result, mistakes, "Some rows do not follow their coin.")
    assert close(result, expected, TOLERANCE), diagnosis


def call_aggregate(student, rng):
    """Call the student's `aggregate` on random inputs, and return the inputs and the result."""
    dataset, rollout, labels = (rng.normal(size=size) for size in [(7, 4), (11, 4), (11, 1)])
    result = student.call("aggregate", dataset, rollout, labels, numpy=True)
    assert result.shape == (18, 4), "Rows or columns have been lost or added."
    return dataset, rollout, labels, result


@pytest.mark.task("aggregate")
def test_aggregate_keeps_old_rows(student, random):
    dataset, _, _, result = call_aggregate(student, random)
    assert close(result[:7], dataset, TOLERANCE), "The earlier rows have moved or changed."


@pytest.mark.task("aggregate")
@pytest.mark.weight(3)
def test_aggregate_labels_new_rows(student, random):
    _, rollout, labels, result = call_aggregate(student, random)
    mistakes = {"The new rows keep the actions played, so the learner copies itself.": rollout}
    expected = np.c_[rollout[:, :3], labels]
    diagnosis = diagnose(result[7:], mistakes, "The new rows are not the right pairs.")
    assert close(result[7:], expected, TOLERANCE), diagnosis
