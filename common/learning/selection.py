"""Selects the policy to save by the states that it visits, without the environment's reward."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from common.arrays import Array
from common.normalization import Statistics

SAMPLE_SIZE = 512
"""The number of observations of the expert, and of each policy, that are compared."""
TOLERANCE = 0.15
"""The range of the energy distances of Pendulum policies that all have the expert's return."""


class Checkpoint(NamedTuple):
    env_steps: int
    weights: list[Array]
    distance: float
    """The energy distance between the policy's and the expert's standardized observations."""


def _compute_mean_distance(first: Array, second: Array) -> float:
    """Return the mean Euclidean distance from a row of `first` to a row of `second`."""
    squares = np.square(first).sum(axis=1)[:, None] + np.square(second).sum(axis=1)
    return float(np.sqrt(np.maximum(squares - 2 * first @ second.T, 0)).mean())


def compute_energy_distance(first: Array, second: Array) -> float:
    """Return 2 E|X - Y| - E|X - X'| - E|Y - Y'| (Szekely, 2002) for two samples of rows.

    The result is 0 if the samples are equal, and positive otherwise.
    """
    spread = _compute_mean_distance(first, first) + _compute_mean_distance(second, second)
    return 2 * _compute_mean_distance(first, second) - spread


class PolicySelector:
    """Keeps the latest checkpoint, and the one whose observations are closest to the expert's."""

    def __init__(self, expert_observations: Array) -> None:
        self._statistics = Statistics.from_rows(expert_observations)
        self._expert_sample = self._sample_rows(expert_observations)
        self._checkpoints: list[Checkpoint] = []

    def add_checkpoint(self, env_steps: int, weights: list[Array], observations: Array) -> None:
        distance = compute_energy_distance(self._sample_rows(observations), self._expert_sample)
        latest = Checkpoint(env_steps, weights, distance)
        closest = min([latest, *self._checkpoints], key=lambda checkpoint: checkpoint.distance)
        self._checkpoints = [closest, latest]

    def select_checkpoint(self) -> Checkpoint:
        """Return the latest checkpoint, unless an earlier one is clearly closer to the expert."""
        closest, latest = self._checkpoints
        return closest if latest.distance > closest.distance + TOLERANCE else latest

    def _sample_rows(self, observations: Array) -> Array:
        indices = np.random.default_rng(0).integers(len(observations), size=SAMPLE_SIZE)
        mean, std = self._statistics
        return np.asarray((observations[indices] - mean) / std, np.float32)
