"""Builds the Keras networks that the learners share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from common.arrays import Array
from common.backend import keras
from common.normalization import Statistics

__all__ = ["Statistics", "build_deterministic_policy", "build_mlp"]


def build_mlp(
    input_statistics: Statistics,
    hidden_sizes: Sequence[int],
    output_size: int,
    rng: np.random.Generator,
    activation: str = "tanh",
    output_gain: float = 1.0,
    rms_norm: bool = False,
) -> keras.Sequential:
    """Build a dense network from raw inputs (batch, size) to linear outputs (batch, output_size).

    Its first layer standardizes the inputs by `input_statistics`.
    """

    def build_dense_layer(units: int, gain: float, activation: str | None) -> keras.Layer:
        initializer = keras.initializers.Orthogonal(gain, seed=int(rng.integers(2**31)))
        return keras.layers.Dense(units, activation, kernel_initializer=initializer)

    mean, std = input_statistics
    layers = [keras.Input(mean.shape), _build_rescaling_layer(scale=1 / std, offset=-mean / std)]
    for units in hidden_sizes:
        if rms_norm:
            layers.append(build_dense_layer(units, gain=1.0, activation=None))
            layers.append(keras.layers.RMSNormalization())
            layers.append(keras.layers.Activation(activation))
        else:
            layers.append(build_dense_layer(units, gain=np.sqrt(2), activation=activation))
    layers.append(build_dense_layer(output_size, gain=output_gain, activation=None))
    return keras.Sequential(layers)


def build_deterministic_policy(
    actor: keras.Model, output_activation: str, low: Array, high: Array
) -> keras.Model:
    """Wrap `actor` in a model from raw observations to actions between `low` and `high`.

    The actor's first outputs are the mean action, which `output_activation` maps to [-1, 1]. If
    `output_activation` is "argmax", they are the logits of a one-hot action. The model has only
    built-in layers, so `keras.saving.load_model` can load it without the kit.
    """
    observations = keras.Input(actor.input_shape[1:])
    means = actor(observations)[:, : len(low)]
    if output_activation == "argmax":
        actions = keras.ops.one_hot(keras.ops.argmax(means, axis=1), len(low))
    else:
        squashed = keras.layers.Activation(output_activation)(means)
        actions = _build_rescaling_layer(scale=(high - low) / 2, offset=(high + low) / 2)(squashed)
    return keras.Model(observations, actions, name="policy")


def _build_rescaling_layer(scale: Array, offset: Array) -> keras.Layer:
    """Build a layer without weights that computes `scale * inputs + offset`."""
    return keras.layers.Rescaling(scale.tolist(), offset.tolist())
