"""Behavioural cloning: supervised learning of the expert's actions, with no environment steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from common.arrays import Array
from common.backend import compile_loop, tf
from common.errors import KitError
from common.exercises import compute_gradients
from common.learning.actor_critic import ActorCritic
from common.learning.adam import FusedAdam
from common.learning.reports import PolicyReport
from common.settings import Count, NonNegativeFloat

UPDATES_PER_CALL = 50


@dataclass(frozen=True)
class CloningConfig:
    """The hyperparameters of behavioural cloning."""

    updates: Count = 2000
    """The number of gradient steps, rounded up to a multiple of 50."""
    batch_size: Count = 128
    learning_rate: NonNegativeFloat = 5e-3
    """The initial learning rate. It decays linearly to zero."""


def clone(
    agent: ActorCritic,
    observations: Array,
    actions: Array,
    loss_function: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    config: CloningConfig,
    rng: np.random.Generator,
) -> None:
    """Train the actor of `agent` to minimize `loss_function(expert actions, mean actions)`.

    For discrete actions, `loss_function` gets the policy's log probabilities instead of means.
    """
    weights = agent.actor.trainable_weights
    optimizer = FusedAdam()
    optimizer.build(weights)

    def train_step(batch: list[tf.Tensor]) -> PolicyReport:
        batch_observations, expert_actions = batch
        with tf.GradientTape() as tape:
            predictions = agent.get_distribution(batch_observations)[0]
            loss = loss_function(expert_actions, predictions)
        gradients = compute_gradients(tape, loss, weights)
        optimizer.apply_gradients(zip(gradients, weights, strict=True))
        return PolicyReport(policy_loss=loss)

    run_train_steps = compile_loop(train_step, PolicyReport)
    for update_count in range(0, config.updates, UPDATES_PER_CALL):
        indices = rng.integers(len(actions), size=(UPDATES_PER_CALL, config.batch_size))
        optimizer.learning_rate = (1 - update_count / config.updates) * config.learning_rate
        reports = run_train_steps([observations[indices], actions[indices]])
        if not np.isfinite(reports.policy_loss).all():
            raise KitError(
                "The cloning loss, or its gradient, is NaN or infinite. Is there a root or a "
                "logarithm of 0, or is the learning rate too high?"
            )
