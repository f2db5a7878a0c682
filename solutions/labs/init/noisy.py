"""An environment wrapper with observation noise and action noise."""

from __future__ import annotations

import numpy as np

from common.arrays import Array
from common.backend import tf
from common.environments.base import Environment, StepResult


class NoisyEnvironment:
    """An `Environment` that adds Gaussian noise to the observations and actions of `base_env`.

    The noise's standard deviation is `noise_scale` times `observation_std` for observations, and
    `noise_scale` times half the action range for actions. `latest_rewards` buffers the true rewards
    of the last `reward_buffer_size` steps, so that a learner can train on these rewards.
    """

    def __init__(
        self,
        base_env: Environment,
        noise_scale: float,
        observation_std: Array,
        reward_buffer_size: int,
        rng: np.random.Generator,
    ) -> None:
        self.base_env = base_env
        self.num_envs = base_env.num_envs
        self.horizon = base_env.horizon
        self.observation_size = base_env.observation_size
        self.action_low = base_env.action_low
        self.action_high = base_env.action_high
        self.is_discrete = base_env.is_discrete
        self.can_terminate = base_env.can_terminate
        self.supports_xla = base_env.supports_xla

        self.observation_noise_std = noise_scale * observation_std
        self.action_noise_std = noise_scale * (base_env.action_high - base_env.action_low) / 2
        self.noise_rng = tf.random.Generator.from_seed(int(rng.integers(2**31)))
        self.latest_rewards = tf.Variable(np.zeros((reward_buffer_size, self.num_envs), np.float32))

    def reset(self, seed: int) -> None:
        self.base_env.reset(seed)

    def observe(self) -> tf.Tensor:
        return self._add_noise(self.base_env.observe(), self.observation_noise_std)

    def step(self, actions: tf.Tensor) -> StepResult:
        result = self.base_env.step(self._add_noise(actions, self.action_noise_std))
        new_rewards = tf.expand_dims(result.true_rewards, axis=0)
        self.latest_rewards.assign(tf.concat([self.latest_rewards[1:], new_rewards], axis=0))
        next_observations = self._add_noise(result.next_observations, self.observation_noise_std)
        return result._replace(next_observations=next_observations)

    def _add_noise(self, values: tf.Tensor, noise_std: Array) -> tf.Tensor:
        return values + self.noise_rng.normal(values.shape) * noise_std
