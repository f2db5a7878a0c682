"""The statistics by which a network standardizes its inputs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from common.arrays import Array

MIN_STD = 0.05
"""The lower bound of a standard deviation, so that a nearly constant input is not amplified."""


class Statistics(NamedTuple):
    """The mean and the standard deviation of each input."""

    mean: Array
    std: Array

    @classmethod
    def from_rows(cls, rows: Array) -> Statistics:
        return cls(rows.mean(axis=0), np.maximum(rows.std(axis=0), MIN_STD))

    @classmethod
    def neutral(cls, size: int) -> Statistics:
        """Return mean 0 and standard deviation 1 for `size` inputs, which leaves them unchanged."""
        return cls(np.zeros(size), np.ones(size))
