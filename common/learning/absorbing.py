"""Removes the reward's survival bias with an absorbing state (Kostrikov et al., 2019).

If a terminal state had the value 0, an always positive reward would favour survival, whatever the
expert does. So an episode that terminates continues forever in one absorbing pair, and the
discriminator learns that pair's reward like any other.

If the environment can terminate, each pair has one extra column. In the result of `build_pairs` it
flags a step that terminated its episode. In the discriminator's input it flags the absorbing pair.
"""

from typing import Protocol

import numpy as np

from common.arrays import Array
from common.demonstrations import Demonstrations
from common.environments.base import Environment
from common.learning.config import GAILConfig
from common.learning.interfaces import RewardModel
from common.learning.reports import DiscriminatorReport
from common.normalization import Statistics

FLAG_STD = 0.04
"""The standard deviation by which the absorbing flag is standardized.

The value is small, so that the gradient penalty barely constrains the absorbing pair.
"""


class StepBatch(Protocol):
    """A rollout, a batch of transitions, or demonstrations."""

    @property
    def observations(self) -> Array: ...
    @property
    def actions(self) -> Array: ...
    @property
    def terminated(self) -> Array: ...


def build_pairs(steps: StepBatch, environment: Environment) -> Array:
    """Return the input of a `RewardModel` for each of `steps`: (..., pair size)."""
    # An out-of-bounds action has no further effect, but would reveal that the pair is the policy's.
    actions = np.clip(steps.actions, environment.action_low, environment.action_high)
    flags = [steps.terminated[..., None]] if environment.can_terminate else []
    return np.concatenate([steps.observations, actions, *flags], axis=-1, dtype=np.float32)


class AbsorbingRewardModel:
    """Wraps the `RewardModel` `model`, so that `absorbing_pair` follows each termination."""

    def __init__(
        self, model: RewardModel, absorbing_pair: Array, config: GAILConfig, horizon: int
    ) -> None:
        self.model = model
        self.absorbing_pair = np.append(absorbing_pair, 1).astype(np.float32)[None]
        self.gamma = config.gamma
        effective_horizon = 1 / (1 - config.gamma) if config.gamma < 1 else horizon
        self.discounted_duration = effective_horizon if config.absorbing else 0
        """The discounted number of absorbing steps after a termination.

        Like a value function, this number ignores the time limit. It is 0 without
        `config.absorbing`.
        """

    def reward(self, pairs: Array) -> Array:
        """Return the reward of each of `pairs`, plus the absorbing return for terminal steps."""
        inputs = np.vstack([_clear_terminal_flags(pairs), self.absorbing_pair])
        model_rewards = self.model.reward(inputs)
        step_rewards = model_rewards[:-1].reshape(pairs.shape[:-1])
        absorbing_return = self.gamma * self.discounted_duration * model_rewards[-1]
        rewards: Array = step_rewards + pairs[..., -1] * absorbing_return
        return rewards

    def update(
        self, expert_pairs: Array, policy_pairs: Array, progress_remaining: float
    ) -> DiscriminatorReport:
        return self.model.update(
            self.append_absorbing_pairs(expert_pairs),
            self.append_absorbing_pairs(policy_pairs),
            progress_remaining,
        )

    def append_absorbing_pairs(self, pairs: Array) -> Array:
        """Flatten `pairs`, and append `discounted_duration` absorbing pairs per termination."""
        absorbing_count = round(self.discounted_duration * pairs[..., -1].sum())
        absorbing_pairs = np.repeat(self.absorbing_pair, absorbing_count, axis=0)
        return np.vstack([_clear_terminal_flags(pairs), absorbing_pairs])


def _clear_terminal_flags(pairs: Array) -> Array:
    rows = pairs.reshape(-1, pairs.shape[-1]).copy()
    rows[:, -1] = 0
    return rows


def compute_pair_statistics(demonstrations: Demonstrations, environment: Environment) -> Statistics:
    """Return the mean and standard deviation by which a discriminator standardizes its inputs."""
    mean, std = Statistics.from_rows(demonstrations.pairs)
    if not environment.can_terminate:
        return Statistics(mean, std)
    return Statistics(np.append(mean, np.float32(0)), np.append(std, np.float32(FLAG_STD)))


def add_absorbing_state(
    model: RewardModel, environment: Environment, demonstrations: Demonstrations, config: GAILConfig
) -> RewardModel:
    """Wrap `model` in an `AbsorbingRewardModel` if `environment` can terminate."""
    if not environment.can_terminate:
        return model
    if config.absorbing:
        demonstrations.require_ends()
    absorbing_pair = demonstrations.pairs.mean(axis=0)
    return AbsorbingRewardModel(model, absorbing_pair, config, environment.horizon)
