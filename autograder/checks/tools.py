"""Numerical comparisons and input generators for hidden tests.

Tests in release bundles call these functions, so their names and parameters must stay stable.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from common.arrays import Array

DIAGNOSIS_TOLERANCE = 2e-3


def close(actual: ArrayLike, expected: ArrayLike, tolerance: float) -> bool:
    """Return whether `actual` is within `tolerance` of `expected`, element by element.

    The tolerance is absolute for magnitudes up to 1, and relative above. The sizes must be equal,
    but the shapes may differ.
    """
    actual_values = np.ravel(actual)
    expected_values = np.ravel(expected)
    if actual_values.size != expected_values.size:
        return False
    max_errors = tolerance * np.maximum(1, np.abs(expected_values))
    return bool(np.all(np.abs(actual_values - expected_values) <= max_errors))


def diagnose(actual: ArrayLike, mistakes: Mapping[str, ArrayLike], otherwise: str) -> str:
    """Return the message of the first mistake that matches `actual`, or `otherwise` if none does.

    `mistakes` maps each diagnostic message to the incorrect result that the mistake produces.
    """
    for message, wrong_result in mistakes.items():
        if close(actual, wrong_result, DIAGNOSIS_TOLERANCE):
            return message
    return otherwise


def sigmoid(logits: Array) -> Array:
    probabilities: Array = np.exp(-np.logaddexp(0, -logits))
    return probabilities


def softmax(values: Array, axis: int | tuple[int, ...]) -> Array:
    probabilities: Array = np.exp(values - values.max(axis, keepdims=True))
    probabilities /= probabilities.sum(axis, keepdims=True)
    return probabilities


def rounded(values: ArrayLike) -> Array:
    """Round `values` to float32 precision, so that the sandbox receives exactly these numbers."""
    return np.asarray(values, np.float32).astype(np.float64)


def column(values: ArrayLike) -> Array:
    """Round `values` to float32 precision, and reshape them to (n, 1)."""
    return rounded(values).reshape(-1, 1)


def moderate_logits(random: np.random.Generator, size: int, bound: float) -> Array:
    """Sample (size, 1) logits with magnitudes from 0.1 to `bound`.

    The logits exclude 0, where a correct formula with `abs` and `maximum` has a wrong gradient.
    """
    return column(random.uniform(0.1, bound, size) * random.choice([-1, 1], size))


def extreme_logits(random: np.random.Generator) -> Array:
    """Sample (12, 1) logits: six magnitudes from 10 to 100, each with both signs."""
    magnitudes = [100, *random.uniform(90, 100, 1), *random.uniform(10, 60, 4)]
    return column([*magnitudes, *np.negative(magnitudes)])
