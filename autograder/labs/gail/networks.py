"""A NumPy implementation of `probe._build_network`, with all weights in one flat vector."""

from collections.abc import Callable

import numpy as np

from autograder.checks import Array

INPUT_SIZE = 4
HIDDEN_SIZE = 5
WEIGHT_COUNT = (INPUT_SIZE + 2) * HIDDEN_SIZE + 1
DIFFERENCE_STEP = 1e-5


def split_weights(weights: Array) -> list[Array]:
    """Split the flat `weights` into [hidden kernel, hidden bias, output kernel, output bias]."""
    boundaries = np.cumsum([INPUT_SIZE * HIDDEN_SIZE, HIDDEN_SIZE, HIDDEN_SIZE])
    hidden_kernel, hidden_bias, output_kernel, output_bias = np.split(weights, boundaries)
    hidden_kernel = hidden_kernel.reshape(INPUT_SIZE, HIDDEN_SIZE)
    return [hidden_kernel, hidden_bias, output_kernel[:, None], output_bias]


def compute_logits(weights: Array, pairs: Array) -> Array:
    """Return the logits, (batch, 1), of `pairs`, (batch, INPUT_SIZE)."""
    hidden_kernel, hidden_bias, output_kernel, output_bias = split_weights(weights)
    logits: Array = np.tanh(pairs @ hidden_kernel + hidden_bias) @ output_kernel + output_bias
    return logits


def estimate_gradient(function: Callable[[Array], float], weights: Array) -> Array:
    """Return the gradient of `function` at `weights`, by central differences."""
    steps = DIFFERENCE_STEP * np.eye(len(weights))
    differences = [function(weights + step) - function(weights - step) for step in steps]
    return np.array([difference / (2 * DIFFERENCE_STEP) for difference in differences])
