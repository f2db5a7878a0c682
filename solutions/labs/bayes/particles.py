"""Evaluates several networks of the same architecture as one batched computation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from common.backend import keras, tf
from common.learning.networks import Statistics, build_mlp


class Particles:
    """K dense networks with one output each, evaluated as one batch.

    Row k of `positions`, (K, weights per network), holds the flattened weights of network k.
    """

    def __init__(
        self,
        particle_count: int,
        input_statistics: Statistics,
        hidden_sizes: Sequence[int],
        rng: np.random.Generator,
    ) -> None:
        self.particle_count = particle_count
        self.input_statistics = input_statistics
        rows = []
        for _ in range(particle_count):
            weights = build_mlp(input_statistics, hidden_sizes, 1, rng).get_weights()
            rows.append(np.concatenate([weight.ravel() for weight in weights]))
        self.weight_shapes = [np.atleast_2d(weight).shape for weight in weights]
        self.positions = keras.Variable(np.array(rows))
        # A student's training step may use any of a Keras model's names for its weights.
        self.trainable_weights = self.trainable_variables = [self.positions]
        self.weights = self.variables = [self.positions]

    def __call__(self, rows: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Return the logits, (K * batch, 1), of `rows`, (K * batch, input size).

        `rows` consists of K consecutive batches, and network k evaluates batch k.
        """
        weights = self._unflatten_weights()
        kernels = weights[::2]
        biases = weights[1::2]
        standardised_rows = (rows - self.input_statistics.mean) / self.input_statistics.std
        activations = tf.reshape(standardised_rows, (self.particle_count, -1, rows.shape[-1]))
        for kernel, bias in zip(kernels[:-1], biases[:-1], strict=True):
            activations = tf.tanh(activations @ kernel + bias)
        return tf.reshape(activations @ kernels[-1] + biases[-1], (-1, 1))

    def _unflatten_weights(self) -> list[tf.Tensor]:
        """Return a list that alternates each layer's kernels and biases, for all K networks.

        Kernels have shape (K, inputs, outputs), and biases have shape (K, 1, outputs).
        """
        sizes = [row_count * column_count for row_count, column_count in self.weight_shapes]
        flat_weights = tf.split(self.positions, sizes, axis=1)
        return [
            tf.reshape(weight, (-1, *shape))
            for weight, shape in zip(flat_weights, self.weight_shapes, strict=True)
        ]

    def tile_rows(self, rows: tf.Tensor) -> tf.Tensor:
        """Repeat `rows` K times, so that every network receives all of them."""
        return tf.tile(rows, (self.particle_count, 1))


def median(values: tf.Tensor) -> tf.Tensor:
    """Return the median of all entries of `values`, as NumPy defines it."""
    sorted_values = tf.sort(tf.reshape(values, [-1]))
    count = sorted_values.shape[0]
    return (sorted_values[(count - 1) // 2] + sorted_values[count // 2]) / 2
