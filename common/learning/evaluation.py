"""Evaluates a policy by its true return, relative to a random policy and to the expert."""

from __future__ import annotations

from common.backend import tf
from common.environments.base import Environment
from common.environments.episodes import (
    EVAL_SEED,
    RECORDING_SEED,
    SELECTION_SEED,
    Episodes,
    Evaluator,
    Policy,
)

__all__ = [
    "EVAL_SEED",
    "RECORDING_SEED",
    "SELECTION_SEED",
    "Episodes",
    "Evaluator",
    "Policy",
    "make_random_policy",
    "normalize_return",
    "random_return",
]


def make_random_policy(environment: Environment, seed: int) -> Policy:
    """Return a policy that samples its actions uniformly."""
    low = environment.action_low
    high = environment.action_high
    call_count = tf.Variable(0)

    def sample_actions(_: tf.Tensor) -> tf.Tensor:
        key = tf.stack([seed, call_count.assign_add(1)])
        samples = tf.random.stateless_uniform((environment.num_envs, len(low)), key, low, high)
        return tf.one_hot(tf.argmax(samples, 1), len(low)) if environment.is_discrete else samples

    return sample_actions


def random_return(environment: Environment, seed: int) -> float:
    """Return the mean return of a random policy, from the initial states for `seed`."""
    policy = make_random_policy(environment, seed)
    evaluator = Evaluator(policy, environment, record_fn=lambda: tf.zeros(0))
    return float(evaluator.evaluate(seed).returns.mean())


def normalize_return(mean_return: float, random_baseline: float, expert_baseline: float) -> float:
    """Rescale `mean_return` so that `random_baseline` is 0 and `expert_baseline` is 1."""
    return (mean_return - random_baseline) / (expert_baseline - random_baseline)
