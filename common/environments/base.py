"""The interface between the training loop and an environment."""

from typing import NamedTuple, Protocol

from common.arrays import Array
from common.backend import tf


class StepResult(NamedTuple):
    """The result of one step of all `num_envs` environments. Flags are 0.0 or 1.0."""

    next_observations: tf.Tensor  # (num_envs, observation size): after the action, before a reset.
    true_rewards: tf.Tensor  # (num_envs,): for evaluation and experts. GAIL never reads it.
    terminated: tf.Tensor  # (num_envs,): the episode reached a terminal state, such as a fall.
    done: tf.Tensor  # (num_envs,): the episode terminated, or was truncated by the time limit.


class Environment(Protocol):
    """`num_envs` environments that step together. Each resets as soon as its episode is done."""

    num_envs: int
    observation_size: int
    action_low: Array
    action_high: Array
    is_discrete: bool  # Discrete actions are one-hot vectors.
    can_terminate: bool
    horizon: int  # The maximum number of steps in an episode.
    supports_xla: bool  # `observe` and `step` are pure TensorFlow, with no Python callback.

    def reset(self, seed: int) -> None:
        """Reset all environments, seeding the environment at index `i` with `seed + i`."""

    def observe(self) -> tf.Tensor:
        """Return the current observations, (num_envs, observation size)."""

    def step(self, actions: tf.Tensor) -> StepResult:
        """Apply `actions` of shape (num_envs, action size), clipped to their bounds."""
