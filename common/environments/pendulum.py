"""gymnasium's `Pendulum-v1` in TensorFlow, so that a whole rollout compiles into one program.

The angle is 0 when the pendulum is upright. An observation is (cos, sin, angular velocity).
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from common.arrays import Array
from common.backend import tf
from common.environments.base import StepResult

NAME = "Pendulum-v1"
MAX_TORQUE = 2.0
MAX_SPEED = 8.0
TIME_STEP = 0.05
HORIZON = 200
INITIAL_STATE_RANGE = np.array([np.pi, 1.0])
INITIAL_STATES_PER_ENV = 1024
"""The number of initial states per environment, which are sampled outside compiled code.

The initial states repeat after this many episodes.
"""


def compute_acceleration(sines: Any, torques: Any, length: float = 1.0) -> Any:
    """Return the angular acceleration of a rod of `length`, with mass 1 and gravity 10.

    `sines` (of the angles) and `torques` may be arrays or tensors.
    """
    return 15.0 / length * sines + 3.0 / length**2 * torques


def compute_true_reward(angles: Any, velocities: Any, torques: Any) -> Any:
    """Return the environment's reward: 0 when upright at rest with no torque, otherwise negative.

    The arguments may be arrays or tensors.
    """
    wrapped_angles = (angles + np.pi) % (2 * np.pi) - np.pi
    return -(wrapped_angles**2 + 0.1 * velocities**2 + 0.001 * torques**2)


def to_observations(angles: Array, velocities: Array) -> Array:
    """Return the observations (cos, sin, velocity) of `angles` and `velocities`: (..., 3)."""
    return np.stack([np.cos(angles), np.sin(angles), velocities], axis=-1).astype(np.float32)


def to_angles(observations: Array) -> Array:
    """Recover the angles, between -pi and pi, from observations (..., 3)."""
    angles: Array = np.arctan2(observations[..., 1], observations[..., 0])
    return angles


def make_state_grid(angle_count: int, velocity_count: int) -> Array:
    """Return the observations of a uniform grid of states: (velocity_count, angle_count, 3)."""
    angles = np.linspace(-np.pi, np.pi, angle_count)
    velocities = np.linspace(-MAX_SPEED, MAX_SPEED, velocity_count)
    return to_observations(*np.meshgrid(angles, velocities))


@functools.lru_cache(maxsize=4)
def sample_initial_states(seed: int, num_envs: int) -> Array:
    """Return gymnasium's initial angles and velocities for `seed`: (num_envs, episodes, 2)."""
    shape = (INITIAL_STATES_PER_ENV, 2)
    rngs = [np.random.default_rng(seed + index) for index in range(num_envs)]
    states = [rng.uniform(-INITIAL_STATE_RANGE, INITIAL_STATE_RANGE, shape) for rng in rngs]
    return np.array(states, np.float32)


class Pendulum:
    """Parallel pendulums: an `Environment` that XLA can compile.

    With `staggered`, the first episodes are truncated after different numbers of steps. Every
    rollout then mixes swinging up with balancing, as the demonstrations do.
    """

    observation_size = 3
    action_low = np.array([-MAX_TORQUE], np.float32)
    action_high = np.array([MAX_TORQUE], np.float32)
    is_discrete = False
    can_terminate = False
    supports_xla = True

    def __init__(
        self,
        num_envs: int,
        seed: int,
        staggered: bool = False,
        length: float = 1.0,
        horizon: int = HORIZON,
    ) -> None:
        self.num_envs = num_envs
        self.length = length
        self.horizon = horizon
        stagger_steps = horizon if staggered else 0
        self.initial_step_counts = np.arange(num_envs, dtype=np.int32) * stagger_steps // num_envs
        initial_states_shape = (num_envs, INITIAL_STATES_PER_ENV, 2)
        self.initial_states = tf.Variable(np.zeros(initial_states_shape, np.float32))
        self.states = tf.Variable(np.zeros((num_envs, 2), np.float32))
        """(num_envs, 2): the angle and the angular velocity."""
        self.step_counts = tf.Variable(self.initial_step_counts)
        """(num_envs,): the steps since `reset`, summed over all episodes."""
        self.reset(seed)

    def reset(self, seed: int) -> None:
        initial_states = sample_initial_states(seed, self.num_envs)
        self.initial_states.assign(initial_states)
        self.states.assign(initial_states[:, 0])
        self.step_counts.assign(self.initial_step_counts)

    def set_state(self, angle: float, velocity: float) -> None:
        """Start a new episode in every environment from the state (`angle`, `velocity`)."""
        self.states.assign(np.full((self.num_envs, 2), (angle, velocity), np.float32))
        self.step_counts.assign(self.initial_step_counts)

    def observe(self) -> tf.Tensor:
        return self.compute_observations(*tf.unstack(self.states, axis=1))

    def compute_observations(self, angles: tf.Tensor, velocities: tf.Tensor) -> tf.Tensor:
        """Return the observations of the given states: (num_envs, observation size)."""
        return tf.stack([tf.cos(angles), tf.sin(angles), velocities], axis=1)

    def step(self, actions: tf.Tensor) -> StepResult:
        angles, velocities = tf.unstack(self.states, axis=1)
        torques = tf.clip_by_value(tf.squeeze(actions, 1), -MAX_TORQUE, MAX_TORQUE)
        rewards = compute_true_reward(angles, velocities, torques)

        velocities += TIME_STEP * compute_acceleration(tf.sin(angles), torques, self.length)
        velocities = tf.clip_by_value(velocities, -MAX_SPEED, MAX_SPEED)
        angles += TIME_STEP * velocities

        step_counts = self.step_counts.assign_add(tf.ones_like(self.step_counts))
        truncated = tf.equal(step_counts % self.horizon, 0)
        episode_indices = step_counts // self.horizon % INITIAL_STATES_PER_ENV
        reset_states = tf.gather(self.initial_states, episode_indices, batch_dims=1)
        next_states = tf.stack([angles, velocities], axis=1)
        self.states.assign(tf.where(tf.expand_dims(truncated, 1), reset_states, next_states))
        return StepResult(
            next_observations=self.compute_observations(angles, velocities),
            true_rewards=rewards,
            terminated=tf.zeros(self.num_envs),
            done=tf.cast(truncated, tf.float32),
        )
