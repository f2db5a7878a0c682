from typing import NamedTuple

import numpy as np
import pytest

from autograder.checks import Array, close, diagnose, rounded

pytestmark = pytest.mark.task("gae")

TRUNCATION = 1
TERMINATION = 2
STEP_KINDS = [0, 0, 0, TRUNCATION, 0, TERMINATION]


class Arguments(NamedTuple):
    """The arguments of `gae`. All arrays are (T, num_envs)."""

    rewards: Array
    values: Array
    next_values: Array
    terminated: Array
    done: Array
    """1 at each step where an episode is terminated or truncated, and 0 elsewhere."""
    gamma: float
    gae_lambda: float


def compute_advantages(rewards, values, next_values, terminated, done, gamma, gae_lambda):
    """Return the advantages as explicit sums over later steps, independently of the recursion."""
    td_errors = rewards - values + np.where(terminated, 0, gamma * next_values)
    advantages = np.zeros_like(rewards)
    for step, later_step in zip(*np.triu_indices(len(rewards)), strict=True):
        is_same_episode = ~done[step:later_step].any(axis=0)
        decay = (gamma * gae_lambda) ** (later_step - step)
        advantages[step] += is_same_episode * decay * td_errors[later_step]
    return advantages


def sample_arguments(rng, shape, truncates=False, terminates=False):
    step_kinds = rng.permutation(np.resize(STEP_KINDS, np.prod(shape))).reshape(shape)
    terminated = (step_kinds == TERMINATION) & terminates
    truncated = (step_kinds == TRUNCATION) & truncates
    rewards, values, next_values = rounded(rng.normal(size=(3, *shape)))
    return Arguments(
        rewards=rewards,
        values=values,
        next_values=next_values,
        terminated=rounded(terminated),
        done=rounded(terminated | truncated),
        gamma=rng.uniform(0.8, 0.95),
        gae_lambda=rng.uniform(0.5, 0.7),
    )


def diagnose_advantages(actual, arguments):
    def compute_with(**changes):
        return compute_advantages(*arguments._replace(**changes))

    _, values, next_values, terminated, done, gamma, gae_lambda = arguments
    expected = compute_with()
    td_errors = compute_with(gae_lambda=0)
    zeros = np.zeros_like(done)
    forward_sums = compute_with(
        rewards=td_errors[::-1], values=zeros, next_values=zeros, terminated=zeros, done=done[::-1]
    )[::-1]
    standardised = (expected - expected.mean()) / expected.std()
    undiscounted = compute_with(next_values=next_values / gamma)
    always_terminated = compute_with(terminated=done)
    across_truncations = compute_with(done=terminated)
    swapped_flags = compute_with(terminated=done, done=terminated)
    mistakes = {
        "These are the TD errors alone: no credit flows back from later steps.": td_errors,
        "These are the returns. An advantage is the return less the value.": expected + values,
        "The decay lacks gae_lambda.": compute_with(gae_lambda=1),
        "The decay lacks gamma.": compute_with(gae_lambda=gae_lambda / gamma),
        "The TD error does not discount the next value.": undiscounted,
        "The TD error does not subtract the value.": compute_with(values=zeros),
        "The sum runs forwards in time, so a step gets credit for its past.": forward_sums,
        "The advantages are standardised. PPO does that later.": standardised,
        "A truncated episode is treated as terminated, but it has a future.": always_terminated,
        "A terminated episode bootstraps, but it has no future.": compute_with(terminated=zeros),
        "Credit flows back from the next episode.": compute_with(done=zeros),
        "Credit flows back across a truncation, from the next episode.": across_truncations,
        "`terminated` and `done` have changed places.": swapped_flags,
        "The ends of episodes are ignored.": compute_with(terminated=zeros, done=zeros),
    }
    return diagnose(actual, mistakes, "These are not the generalised advantage estimates.")


def assert_advantages(student, limits, arguments):
    actual = student.call("gae", *arguments, numpy=True)
    expected = compute_advantages(*arguments)
    assert actual.shape == expected.shape, (
        f"The result has shape {actual.shape}, not (T, num_envs)."
    )
    assert close(actual, expected, limits["tolerance"]), diagnose_advantages(actual, arguments)


@pytest.mark.weight(2)
def test_gae_matches_reference_within_episode(student, random, limits):
    for shape in (9, 4), (2, 1):
        assert_advantages(student, limits, sample_arguments(random, shape))


def test_gae_bootstraps_at_truncation(student, random, limits):
    assert_advantages(student, limits, sample_arguments(random, (8, 3), truncates=True))


def test_gae_stops_at_termination(student, random, limits):
    assert_advantages(student, limits, sample_arguments(random, (6, 6), terminates=True))


def test_gae_handles_truncation_and_termination(student, random, limits):
    arguments = sample_arguments(random, (32, 5), truncates=True, terminates=True)
    assert_advantages(student, limits, arguments)
