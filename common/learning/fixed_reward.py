"""Adapts a fixed reward function to the training loop, which usually learns its reward."""

from collections.abc import Callable

from common.arrays import Array
from common.learning.reports import DiscriminatorReport


class FixedReward:
    """A `RewardModel` with a fixed `reward_fn`, for ordinary reinforcement learning."""

    def __init__(self, reward_fn: Callable[[Array], Array]) -> None:
        self.reward_fn = reward_fn

    def reward(self, pairs: Array) -> Array:
        return self.reward_fn(pairs)

    def update(
        self, expert_pairs: Array, policy_pairs: Array, progress_remaining: float
    ) -> DiscriminatorReport:
        return DiscriminatorReport(discriminator_loss=0, expert_output=0.5, policy_output=0.5)
