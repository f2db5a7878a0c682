"""A pendulum of one's own: the usual physics, seen through sensors that a student's id wires."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from common.arrays import Array
from common.backend import tf
from common.demonstrations import Demonstrations
from common.environments import pendulum
from common.errors import KitError
from common.own_runs import own_generator

SENSORS = 6
"""With only three, two students in a thousand would have much the same pendulum."""
TYPICAL_SIZES = np.array([0.5, 0.4, 1.8])
"""Of cos, sin and the angular velocity."""
SWING_UP = 2.0
"""An episode that starts this far from upright, in radians, has to swing."""


def orthonormal(rows: int, columns: int, random: np.random.RandomState) -> Array:
    """A uniformly drawn matrix with orthonormal columns."""
    basis, triangle = np.linalg.qr(random.standard_normal((rows, columns)))
    signed: Array = basis * np.sign(np.diag(triangle))  # libraries differ in these signs
    return signed


def mixing_of(student: str) -> Array:
    """(3, SENSORS): each sensor reads a blend of cos, sin and velocity. Nothing is lost."""
    blends = orthonormal(SENSORS, 3, own_generator(student, "sensors")).T
    return np.asarray(blends / TYPICAL_SIZES[:, None], np.float32)


def first_kernel(student: str, label: str, width: int) -> Array:
    """Where a policy's second layer starts. Training leaves enough of it to tell whose it is."""
    return np.asarray(np.sqrt(2) * orthonormal(width, width, own_generator(student, label)), "f4")


class MixedPendulum(pendulum.Pendulum):
    observation_size = SENSORS

    def __init__(self, mixing: Array, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.mixing = tf.Variable(mixing)

    def sense(self, angles: tf.Tensor, velocities: tf.Tensor) -> tf.Tensor:
        return super().sense(angles, velocities) @ self.mixing


def own_demonstrations(every: Demonstrations, student: str, count: int) -> Demonstrations:
    """The student's first `count` episodes, as their sensors read them. The first one swings up."""
    episodes = np.split(every.pairs, np.flatnonzero(every.require_ends().done)[:-1] + 1)
    episodes = [each for each in episodes if len(each) >= pendulum.HORIZON / 2]
    if len(episodes) < count:
        raise KitError(f"The experiment needs {count} whole episodes, and has {len(episodes)}.")
    own_generator(student, "episodes").shuffle(episodes)
    starts = np.abs(pendulum.to_angles(np.array([each[0] for each in episodes])))
    episodes.insert(0, episodes.pop(int(np.argmax(starts > SWING_UP))))
    rows = np.vstack(episodes[:count])
    pairs = np.hstack([rows[:, :3] @ mixing_of(student), rows[:, 3:]])
    return dataclasses.replace(every, pairs=pairs, observation_size=SENSORS, ends=None)
