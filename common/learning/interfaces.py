"""The data types of the training loop, and the interfaces of its components."""

from typing import NamedTuple, Protocol

from common.arrays import Array
from common.learning.actor_critic import ActorCritic
from common.learning.reports import DiscriminatorReport, PolicyReport


class Rollout(NamedTuple):
    """Consecutive steps of all environments, without rewards. Arrays are (T, num_envs, ...)."""

    observations: Array
    actions: Array  # As the policy sampled them, before the environment clipped them.
    next_observations: Array
    terminated: Array
    done: Array


class Experience(NamedTuple):
    """The input of a policy update, with one row for each step of a rollout."""

    observations: Array
    actions: Array
    advantages: Array
    returns: Array

    @classmethod
    def from_rollout_arrays(cls, *arrays: Array) -> "Experience":
        """Flatten `arrays` from (T, num_envs, ...) to (T * num_envs, ...)."""
        return cls(*(array.reshape(-1, *array.shape[2:]) for array in arrays))


class PolicyLearner(Protocol):
    """An algorithm that improves `agent` from its experience, such as PPO."""

    agent: ActorCritic

    def update(
        self, experience: Experience, epochs: int, progress_remaining: float
    ) -> PolicyReport:
        """Train `agent` at `progress_remaining` times the initial learning rate."""


class RewardModel(Protocol):
    """A learned reward for (observation, action) pairs, such as GAIL's discriminator."""

    def reward(self, pairs: Array) -> Array:
        """Return the reward of each pair, from (..., pair size) to (...)."""

    def update(
        self, expert_pairs: Array, policy_pairs: Array, progress_remaining: float
    ) -> DiscriminatorReport:
        """Train the model at `progress_remaining` times the initial learning rate."""
