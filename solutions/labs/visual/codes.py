"""InfoGAIL's latent code, which is appended to each observation.

A pair then consists of the image, the one-hot code, the action, and the absorbing flag of
`common.learning.absorbing`.
"""

from __future__ import annotations

import dataclasses
import itertools

import numpy as np

from common.arrays import Array
from common.backend import keras, tf
from common.demonstrations import Demonstrations
from common.environments.base import StepResult

from .rooms import IMAGE_SHAPE, IMAGE_SIZE, MODE_COUNT, NavigationEnv

MAX_CODES = 8


class LatentCodeWrapper:
    """An `Environment` that appends a one-hot latent code to each observation of `base_env`.

    The code is constant within an episode. Successive episodes cycle through `code_count` codes.
    """

    def __init__(self, base_env: NavigationEnv, code_count: int) -> None:
        self.base_env = base_env
        self.code_count = code_count
        self.observation_size = IMAGE_SIZE + code_count
        self.num_envs = base_env.num_envs
        self.horizon = base_env.horizon
        self.action_low = base_env.action_low
        self.action_high = base_env.action_high
        self.is_discrete = base_env.is_discrete
        self.can_terminate = base_env.can_terminate
        self.supports_xla = base_env.supports_xla

    def get_codes(self) -> tf.Tensor:
        """Return the one-hot code of each current episode, (num_envs, code_count)."""
        code_indices = (tf.range(self.num_envs) + self.base_env.episode_counts) % self.code_count
        return tf.one_hot(code_indices, self.code_count)

    def reset(self, seed: int) -> None:
        self.base_env.reset(seed)

    def observe(self) -> tf.Tensor:
        return tf.concat([self.base_env.observe(), self.get_codes()], axis=1)

    def step(self, actions: tf.Tensor) -> StepResult:
        codes = self.get_codes()
        result = self.base_env.step(actions)
        next_observations = tf.concat([result.next_observations, codes], axis=1)
        return result._replace(next_observations=next_observations)


def insert_zero_codes(demonstrations: Demonstrations, code_count: int) -> Demonstrations:
    """Return `demonstrations` with `code_count` zero columns inserted after the image.

    Expert pairs have no latent code, but must have the same columns as policy pairs.
    """
    pairs = np.insert(demonstrations.pairs, [IMAGE_SIZE] * code_count, 0, axis=1)
    observation_size = IMAGE_SIZE + code_count
    return dataclasses.replace(demonstrations, pairs=pairs, observation_size=observation_size)


def extract_codes(policy_pairs: tf.Tensor) -> tf.Tensor:
    return policy_pairs[:, IMAGE_SIZE:-3]


def build_policy_encoder(encoder: keras.Model, code_count: int) -> keras.Model:
    """Build a model that maps an observation to its image's `encoder` features and its code."""
    observations = keras.Input((IMAGE_SIZE + code_count,))
    features = encoder(observations[:, :IMAGE_SIZE])
    codes = observations[:, IMAGE_SIZE:]
    return keras.Model(observations, keras.layers.Concatenate()([features, codes]))


def build_image_policy(policy: keras.Model) -> keras.Model:
    """Wrap `policy` to take images of `IMAGE_SHAPE` or, with several codes, [images, codes]."""
    code_count = policy.input_shape[1] - IMAGE_SIZE
    images = keras.Input(IMAGE_SHAPE)
    pixels = keras.layers.Flatten()(images)
    if code_count == 1:
        codes = keras.ops.ones_like(pixels[:, :1])
        inputs = images
    else:
        codes = keras.Input((code_count,))
        inputs = [images, codes]
    actions = policy(keras.layers.Concatenate()([pixels, codes]))
    return keras.Model(inputs, actions, name="policy_from_pictures")


def compute_clustering_accuracy(codes: Array, modes: Array) -> float:
    """Return the fraction of episodes whose entry in `codes` matches their entry in `modes`.

    Code indices are arbitrary, so the result is the maximum over all assignments of a distinct code
    to each mode. A mode of -1 marks an episode that followed no mode, and counts as incorrect.
    """
    code_count = max(codes.max() + 1, MODE_COUNT)
    accuracies = []
    for code_by_mode in itertools.permutations(range(code_count), MODE_COUNT):
        is_correct = (np.take(code_by_mode, modes) == codes) & (modes >= 0)
        accuracies.append(float(np.mean(is_correct)))
    return max(accuracies)
