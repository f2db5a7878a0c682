"""Navigation environments: a red disc on a white grid of 10 x 10 tiles, observed as an image.

In `Rooms` the disc must reach a yellow tile. In `Circles` it must follow one of three circles.
A state is (disc x, disc y, goal centre x, goal centre y), and is hidden from the learner.
Coordinates are in tiles, with y increasing downwards. An action is a displacement (dx, dy).
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from common.arrays import Array
from common.backend import tf
from common.environments.base import StepResult

GRID_SIZE = 10
PIXELS_PER_TILE = 4
IMAGE_WIDTH = GRID_SIZE * PIXELS_PER_TILE
IMAGE_SHAPE = (IMAGE_WIDTH, IMAGE_WIDTH, 3)
IMAGE_SIZE = IMAGE_WIDTH * IMAGE_WIDTH * 3
WHITE = np.array([255, 255, 255], np.float32)
YELLOW = np.array([255, 220, 0], np.float32)
RED = np.array([220, 20, 20], np.float32)
DISC_RADIUS = 0.5
CENTRE = GRID_SIZE / 2
STARTS_PER_ENV = 512
"""The number of initial states per environment, which are sampled outside compiled code.

An environment cycles through these states, one per episode.
"""

ALL_GOALS = np.indices((GRID_SIZE, GRID_SIZE)).reshape(2, -1).T + 0.5
HELD_OUT_OFFSETS = ([0.5, 2.5], [1.5, 4.5], [3.5, 3.5])
IS_HELD_OUT = np.array([sorted(abs(goal - CENTRE)) in HELD_OUT_OFFSETS for goal in ALL_GOALS])
"""A boolean mask over `ALL_GOALS` of the 20 goal tiles that are reserved for evaluation.

No reflection or rotation of the grid maps a training goal to a held-out goal.
"""
MIN_START_DISTANCE = 2.0

MODE_COUNT = 3
LAP_STEPS = 30
LAP_START = np.array([CENTRE, 9], np.float32)
CIRCLE_RADII = np.array([1.5, 2.75, 4], np.float32)
CIRCLE_CENTRES = LAP_START - np.outer(CIRCLE_RADII, [0, 1]).astype(np.float32)
"""The (x, y) centre of each circle, in tiles. The circles are nested, and touch at `LAP_START`."""


def render_images(states: tf.Tensor) -> tf.Tensor:
    """Render `states`, (batch, 4), as RGB images, (batch, 40, 40, 3), with values from 0 to 255."""
    pixel_centres = (np.arange(IMAGE_WIDTH, dtype=np.float32) + 0.5) / PIXELS_PER_TILE
    disc_dx, disc_dy, goal_dx, goal_dy = tf.unstack(pixel_centres - states[:, :, None], axis=1)
    is_goal_pixel = tf.maximum(tf.abs(goal_dy)[:, :, None], tf.abs(goal_dx)[:, None, :]) < 0.5
    disc_distances = tf.sqrt(tf.square(disc_dy)[:, :, None] + tf.square(disc_dx)[:, None, :])
    # The disc's edge is anti-aliased over one pixel.
    disc_opacity = tf.clip_by_value((DISC_RADIUS - disc_distances) * PIXELS_PER_TILE + 0.5, 0, 1)
    background = tf.where(is_goal_pixel[..., None], YELLOW, WHITE)
    return tf.round(background + disc_opacity[..., None] * (RED - background))


def render_observations(states: tf.Tensor) -> tf.Tensor:
    """Render `states` as flattened images, (batch, 4800), which the training loop expects."""
    return tf.reshape(render_images(states), (-1, IMAGE_SIZE))


def decode_states(observations: Array) -> Array:
    """Invert `render_observations`, using the centroids of the red and of the yellow pixels."""
    _, green, blue = np.moveaxis(observations.reshape(-1, *IMAGE_SHAPE), 3, 0)
    disc_positions = _compute_centroids(np.maximum(YELLOW[1] - green, 0))
    goal_positions = _compute_centroids(np.maximum(green - blue, 0))
    return np.hstack([disc_positions, np.floor(goal_positions) + 0.5]).astype(np.float32)


def _compute_centroids(weights: Array) -> Array:
    """Return the weighted centroid (x, y), in tiles, of each map in `weights`, (batch, 40, 40)."""
    pixel_centres = (np.arange(IMAGE_WIDTH) + 0.5) / PIXELS_PER_TILE
    weighted_sums = np.stack([weights.sum(axis=axis) @ pixel_centres for axis in (1, 2)], axis=1)
    centroids: Array = weighted_sums / np.maximum(weights.sum(axis=(1, 2)), 1e-6)[:, None]
    return centroids


def apply_actions(states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    """Return the next states. The disc moves at most one tile, and stops at a wall."""
    displacements = tf.clip_by_norm(tf.clip_by_value(actions, -1.0, 1.0), 1.0, axes=[1])
    positions = states[:, :2] + displacements
    positions = tf.clip_by_value(positions, DISC_RADIUS, GRID_SIZE - DISC_RADIUS)
    return tf.concat([positions, states[:, 2:]], axis=1)


def is_on_goal(states: tf.Tensor) -> tf.Tensor:
    return tf.reduce_max(tf.abs(states[:, :2] - states[:, 2:]), axis=1) <= 0.5


def sample_rooms(rng: np.random.Generator, room_count: int, is_held_out: bool) -> Array:
    """Return initial states, (room_count, 4), with the disc at least two tiles from the goal."""
    goals = rng.choice(ALL_GOALS[is_held_out == IS_HELD_OUT], room_count)
    positions = goals.copy()
    while (is_too_close := np.linalg.norm(positions - goals, axis=1) < MIN_START_DISTANCE).any():
        sample_shape = (is_too_close.sum(), 2)
        positions[is_too_close] = rng.uniform(DISC_RADIUS, GRID_SIZE - DISC_RADIUS, sample_shape)
    return np.hstack([positions, goals]).astype(np.float32)


def _compute_circle_actions(states: tf.Tensor) -> tf.Tensor:
    """Return the actions, (batch, 3, 2), that lead to the next point on each circle, clockwise."""
    offsets = states[:, None, :2] - CIRCLE_CENTRES
    next_angles = tf.atan2(offsets[..., 1], offsets[..., 0]) + 2 * np.pi / LAP_STEPS
    unit_vectors = tf.stack([tf.cos(next_angles), tf.sin(next_angles)], axis=2)
    return CIRCLE_RADII[:, None] * unit_vectors - offsets


class NavigationEnv(ABC):
    """A vectorised `Environment` that XLA can compile.

    If `is_training` is true, the first episodes are truncated at staggered times, and held-out
    goals are never sampled.
    """

    observation_size = IMAGE_SIZE
    action_low = np.full(2, -1, np.float32)
    action_high = np.full(2, 1, np.float32)
    is_discrete = False
    can_terminate = True
    supports_xla = True
    horizon: int
    expert_noise_std: float

    def __init__(
        self, num_envs: int, seed: int, is_training: bool = False, horizon: int | None = None
    ) -> None:
        self.num_envs = num_envs
        self.is_training = is_training
        self.horizon = horizon or self.horizon
        stagger_steps = self.horizon if is_training else 0
        self.initial_elapsed_steps = np.arange(num_envs, dtype=np.int32) * stagger_steps // num_envs
        self.initial_states = tf.Variable(np.zeros((num_envs, STARTS_PER_ENV, 4), np.float32))
        self.states = tf.Variable(np.zeros((num_envs, 4), np.float32))
        self.elapsed_steps = tf.Variable(self.initial_elapsed_steps)
        self.episode_counts = tf.Variable(np.zeros(num_envs, np.int32))
        self.reset(seed)

    @abstractmethod
    def sample_initial_states(self, rng: np.random.Generator) -> Array:
        """Return the initial states of one environment's episodes, (STARTS_PER_ENV, 4)."""

    @abstractmethod
    def compute_reward_and_termination(
        self, states: tf.Tensor, next_states: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return each step's true reward, and whether it terminates the episode."""

    @abstractmethod
    def compute_expert_actions(self, states: tf.Tensor) -> tf.Tensor:
        """Return the expert's noise-free actions, (num_envs, 2), for `states`, (num_envs, 4)."""

    def reset(self, seed: int) -> None:
        rngs = [np.random.default_rng(seed + env_index) for env_index in range(self.num_envs)]
        self.reset_to_states(np.array([self.sample_initial_states(rng) for rng in rngs]))

    def reset_to_states(self, initial_states: Array) -> None:
        """Reset with `initial_states`, of shape (num_envs, STARTS_PER_ENV or 1, 4)."""
        self.initial_states.assign(np.broadcast_to(initial_states, self.initial_states.shape))
        self.states.assign(initial_states[:, 0])
        self.elapsed_steps.assign(self.initial_elapsed_steps)
        self.episode_counts.assign(np.zeros(self.num_envs, np.int32))

    def observe(self) -> tf.Tensor:
        return render_observations(self.states)

    def step(self, actions: tf.Tensor) -> StepResult:
        states = self.states.read_value()
        next_states = apply_actions(states, actions)
        rewards, terminated = self.compute_reward_and_termination(states, next_states)
        done = terminated | (self.elapsed_steps + 1 >= self.horizon)

        self.elapsed_steps.assign(tf.where(done, 0, self.elapsed_steps + 1))
        episode_counts = self.episode_counts.assign_add(tf.cast(done, tf.int32))
        reset_states = tf.gather(self.initial_states, episode_counts % STARTS_PER_ENV, batch_dims=1)
        self.states.assign(tf.where(done[:, None], reset_states, next_states))
        return StepResult(
            next_observations=render_observations(next_states),
            true_rewards=rewards,
            terminated=tf.cast(terminated, tf.float32),
            done=tf.cast(done, tf.float32),
        )


class Rooms(NavigationEnv):
    """The task of reaching the goal tile. Each step has reward -1, so the return is -length."""

    horizon = 250
    expert_noise_std = 0.2

    def sample_initial_states(self, rng: np.random.Generator) -> Array:
        return sample_rooms(rng, STARTS_PER_ENV, is_held_out=not self.is_training)

    def compute_reward_and_termination(
        self, states: tf.Tensor, next_states: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        return -tf.ones(self.num_envs), is_on_goal(next_states)

    def compute_expert_actions(self, states: tf.Tensor) -> tf.Tensor:
        return tf.math.l2_normalize(states[:, 2:] - states[:, :2], axis=1)


class Circles(NavigationEnv):
    """The task of following one of three circles, for one lap per episode.

    The reward is the negative distance between the disc's displacement and the nearest of the three
    noise-free expert actions.
    """

    horizon = LAP_STEPS
    expert_noise_std = 0.1

    def sample_initial_states(self, rng: np.random.Generator) -> Array:
        positions = rng.normal(LAP_START, 0.1, (STARTS_PER_ENV, 2))
        goals = np.full_like(positions, -1)  # The goals lie outside the image.
        return np.hstack([positions, goals]).astype(np.float32)

    def compute_reward_and_termination(
        self, states: tf.Tensor, next_states: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        displacements = (next_states - states)[:, None, :2]
        errors = tf.norm(_compute_circle_actions(states) - displacements, axis=2)
        return -tf.reduce_min(errors, axis=1), tf.zeros(self.num_envs, tf.bool)

    def compute_expert_actions(self, states: tf.Tensor) -> tf.Tensor:
        """Return actions with which environment i follows circle i % MODE_COUNT."""
        modes = np.arange(self.num_envs) % MODE_COUNT
        return tf.gather(_compute_circle_actions(states), modes, batch_dims=1)


ENV_CLASSES: dict[str, type[NavigationEnv]] = {"Rooms": Rooms, "Circles": Circles}
