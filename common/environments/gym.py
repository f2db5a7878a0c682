"""Adapts any gymnasium environment to the `Environment` interface."""

from __future__ import annotations

import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from common.arrays import Array
from common.backend import tf
from common.environments.base import StepResult
from common.environments.locomotion import ROBOT_OPTIONS, make_robot
from common.environments.spaces import ActionCodec, ObservationCodec
from common.errors import KitError

DEFAULT_HORIZON = 1000
"""The time limit in steps for an environment that is registered without a time limit."""
MAX_THREADS = 4
"""The maximum number of threads that step MuJoCo environments.

A fifth of each step holds Python's global interpreter lock, so more threads give no speedup.
"""


class GymEnvironment:
    """`num_envs` instances of a gymnasium environment, stepped through `tf.numpy_function`.

    If `horizon` is given, the first episodes are truncated after different numbers of steps.
    """

    can_terminate = True
    supports_xla = False

    def __init__(
        self,
        name: str,
        num_envs: int,
        seed: int,
        length_scale: float = 1.0,
        horizon: int | None = None,
    ) -> None:
        self.num_envs = num_envs
        self.envs = [_make_single_env(name, length_scale) for _ in range(num_envs)]
        observation_space = self.envs[0].observation_space
        self.observation_codec = ObservationCodec(observation_space)
        if not (isinstance(observation_space, Box) and len(observation_space.shape) == 1):
            self.envs = [gymnasium.wrappers.FlattenObservation(env) for env in self.envs]
        self.observation_size = gymnasium.spaces.flatdim(observation_space)

        self.action_codec = ActionCodec(self.envs[0].action_space)
        self.is_discrete = self.action_codec.is_discrete
        self.action_low = self.action_codec.low
        self.action_high = self.action_codec.high

        self.horizon: int = horizon or self.envs[0].get_wrapper_attr("_max_episode_steps")
        self.initial_step_counts = np.arange(num_envs) * (horizon or 0) // num_envs
        self.observations = tf.Variable(np.zeros((num_envs, self.observation_size), np.float32))
        self.reset(seed)

        self.thread_count = _select_thread_count(name, num_envs)
        self._executor = ThreadPoolExecutor(self.thread_count)

    def reset(self, seed: int) -> None:
        observations = [env.reset(seed=seed + index)[0] for index, env in enumerate(self.envs)]
        self.observations.assign(np.array(observations, np.float32))
        self.step_counts = self.initial_step_counts.copy()  # Counts the current episode's steps.

    def observe(self) -> tf.Tensor:
        return self.observations.read_value()

    def step(self, actions: tf.Tensor) -> StepResult:
        outputs = tf.numpy_function(self.step_envs, [actions], [tf.float32] * 5)
        observations, next_observations, rewards, terminated, done = outputs
        self.observations.assign(tf.ensure_shape(observations, self.observations.shape))
        return StepResult(
            next_observations=tf.ensure_shape(next_observations, self.observations.shape),
            true_rewards=tf.ensure_shape(rewards, [self.num_envs]),
            terminated=tf.ensure_shape(terminated, [self.num_envs]),
            done=tf.ensure_shape(done, [self.num_envs]),
        )

    def step_envs(self, actions: Array) -> list[Array]:
        """Apply the NumPy `actions` to all environments, and reset each finished environment.

        Return the observations after any reset, followed by the fields of a `StepResult`.
        """
        native_actions = self.action_codec.to_elements(actions)
        shape = (self.num_envs, self.observation_size)
        observations, next_observations = np.empty((2, *shape), np.float32)
        rewards, terminations, dones = np.empty((3, self.num_envs), np.float32)
        self.step_counts += 1
        is_at_horizon = (self.step_counts >= self.horizon).tolist()
        pending_indices = iter(range(self.num_envs))  # All threads share this iterator.

        def step_pending_envs() -> None:
            for index in pending_indices:
                env = self.envs[index]
                observation, reward, terminated, truncated, _ = env.step(native_actions[index])
                done = terminated or truncated or is_at_horizon[index]
                next_observations[index] = observation
                rewards[index] = reward
                terminations[index] = terminated
                dones[index] = done
                if done:
                    observation, _ = env.reset()
                    self.step_counts[index] = 0
                observations[index] = observation

        futures = [self._executor.submit(step_pending_envs) for _ in range(self.thread_count - 1)]
        step_pending_envs()
        for future in futures:
            future.result()
        return [observations, next_observations, rewards, terminations, dones]


def _make_single_env(name: str, length_scale: float) -> gymnasium.Env[Array, Array]:
    if name in ROBOT_OPTIONS:
        return make_robot(name, length_scale)
    if ":" in name and str(Path.cwd()) not in sys.path:  # `module:Name` may name a local file.
        sys.path.append(str(Path.cwd()))
    try:
        env = gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise KitError(f"gymnasium cannot make {name}: {error}") from error
    has_time_limit = env.has_wrapper_attr("_max_episode_steps")
    return env if has_time_limit else gymnasium.wrappers.TimeLimit(env, DEFAULT_HORIZON)


def _select_thread_count(name: str, num_envs: int) -> int:
    """Return the number of threads that step `num_envs` instances of the environment `name`.

    Only MuJoCo robots get several threads, since MuJoCo releases the global interpreter lock while
    it steps. A worker process gets one thread, since the other workers occupy the other cores.
    """
    if name not in ROBOT_OPTIONS or multiprocessing.parent_process() is not None:
        return 1
    return min(MAX_THREADS, os.cpu_count() or 1, num_envs)
