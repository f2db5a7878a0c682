"""Per-student pendulum variants, whose observations are a linear map seeded by the student id."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from common.arrays import Array
from common.backend import tf
from common.demonstrations import Demonstrations
from common.environments import pendulum
from common.errors import KitError
from common.own_runs import make_student_rng

SENSOR_COUNT = 6
"""The observation size. With 3, two students in a thousand would have nearly the same variant."""
OBSERVATION_SCALES = np.array([0.5, 0.4, 1.8])
"""The typical magnitudes of the cosine, the sine and the angular velocity."""
MIN_SWING_UP_ANGLE = 2.0
"""The initial angle from upright, in radians, above which an episode counts as a swing-up."""


def _sample_orthonormal_matrix(
    row_count: int, column_count: int, rng: np.random.RandomState
) -> Array:
    """Return a uniformly distributed matrix with orthonormal columns."""
    basis, triangular = np.linalg.qr(rng.standard_normal((row_count, column_count)))
    # The column signs of a QR decomposition depend on the library, so normalise the signs.
    matrix: Array = basis * np.sign(np.diag(triangular))
    return matrix


def create_mixing_matrix(student: str) -> Array:
    """Return the full-rank (3, SENSOR_COUNT) matrix from (cos, sin, velocity) to sensor values."""
    rng = make_student_rng(student, "sensors")
    orthonormal_rows = _sample_orthonormal_matrix(SENSOR_COUNT, 3, rng).T
    return np.asarray(orthonormal_rows / OBSERVATION_SCALES[:, None], np.float32)


def create_initial_kernel(student: str, label: str, width: int) -> Array:
    """Return the initial (width, width) kernel of a policy's second dense layer.

    The kernel is seeded by `student` and the policy's `label`. The trained kernel stays correlated
    with its initial value, which lets the grader identify the student.
    """
    rng = make_student_rng(student, label)
    return np.asarray(np.sqrt(2) * _sample_orthonormal_matrix(width, width, rng), np.float32)


class MixedPendulum(pendulum.Pendulum):
    """A pendulum whose observations are multiplied by `mixing_matrix`."""

    observation_size = SENSOR_COUNT

    def __init__(self, mixing_matrix: Array, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.mixing_matrix = tf.Variable(mixing_matrix)

    def compute_observations(self, angles: tf.Tensor, velocities: tf.Tensor) -> tf.Tensor:
        return super().compute_observations(angles, velocities) @ self.mixing_matrix


def select_student_demonstrations(
    all_demonstrations: Demonstrations, student: str, episode_count: int
) -> Demonstrations:
    """Return the student's first `episode_count` episodes, with their observations mixed.

    The first episode is a swing-up.
    """
    episode_starts = np.flatnonzero(all_demonstrations.require_ends().done)[:-1] + 1
    episodes = np.split(all_demonstrations.pairs, episode_starts)
    episodes = [episode for episode in episodes if len(episode) >= pendulum.HORIZON / 2]
    if len(episodes) < episode_count:
        raise KitError(
            f"The experiment needs {episode_count} whole episodes, and has {len(episodes)}."
        )
    make_student_rng(student, "episodes").shuffle(episodes)
    initial_angles = pendulum.to_angles(np.array([episode[0] for episode in episodes]))
    swing_up_index = int(np.argmax(np.abs(initial_angles) > MIN_SWING_UP_ANGLE))
    episodes.insert(0, episodes.pop(swing_up_index))

    rows = np.vstack(episodes[:episode_count])
    pairs = np.hstack([rows[:, :3] @ create_mixing_matrix(student), rows[:, 3:]])
    return dataclasses.replace(
        all_demonstrations, pairs=pairs, observation_size=SENSOR_COUNT, ends=None
    )
