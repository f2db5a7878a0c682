"""Tests `height_reward` and `speed_reward`. Correct values for one batch shape earn most points."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pytest

from autograder.checks import Crash, close, diagnose, rounded

ROLLOUT_SHAPE = (32, 16)
FLAT_SHAPE = (41,)
BATCH_SHAPES = [ROLLOUT_SHAPE, FLAT_SHAPE, (5, 3, 3), (1, 4), ()]


class HeightReference:
    exercise = "height_reward"

    def sample_observations(self, rng, batch_shape):
        angles = rng.uniform(-np.pi, np.pi, batch_shape)
        velocities = rng.uniform(-8, 8, batch_shape)
        return np.stack([np.cos(angles), np.sin(angles), velocities], -1)

    def compute_rewards(self, observations):
        return 0.5 + 0.5 * observations[..., 0]

    def compute_mistakes(self, observations):
        cos, sin, _ = np.moveaxis(observations, -1, 0)
        return {
            "The reward is upside down: the angle is 0 when upright.": (1 - cos) / 2,
            "The reward runs from -1 to 1, not from 0 to 1.": cos,
            "The reward runs from 0 to 2, not from 0 to 1.": 1 + cos,
            "The reward uses the sine, which is the tip's sideways position.": (1 + sin) / 2,
            "The first value is not the angle but its cosine.": (1 + np.cos(cos)) / 2,
            "The reward is as high hanging as upright.": abs(cos),
            "The reward follows the angle, not the height.": 1 - np.arccos(cos) / np.pi,
        }


class SpeedReference:
    exercise = "speed_reward"

    def sample_observations(self, rng, batch_shape):
        return rng.normal(0, 3, (*batch_shape, 27))

    def compute_rewards(self, observations):
        return np.take(observations, 13, axis=-1)

    def compute_mistakes(self, observations):
        expected = self.compute_rewards(observations)
        features = np.moveaxis(observations, -1, 0)
        return {
            "The reward is the torso's height: x itself is not observed.": features[0],
            "The reward is a joint's angle. Count the positions again.": features[12],
            "The reward is the velocity along y. Count from 0.": features[14],
            "The reward is the velocity along z. Are x and y among the positions?": features[15],
            "The reward has the wrong sign.": -expected,
            "The reward pays as much for running backwards.": abs(expected),
            "The reward must be negative going backwards.": np.maximum(expected, 0),
            "The reward pays for speed in any direction.": np.hypot(expected, features[14]),
        }


REFERENCES = [
    pytest.param(reference, marks=pytest.mark.task(reference.exercise))
    for reference in (HeightReference(), SpeedReference())
]


class Comparison(NamedTuple):
    has_correct_values: bool
    has_correct_shape: bool
    diagnosis: str
    """The failure message if `has_correct_values` is false."""


def compare_rewards(student, reference, rng, batch_shape, limits):
    observations = rounded(reference.sample_observations(rng, batch_shape))
    actual = student.call(reference.exercise, observations, numpy=True)
    expected = reference.compute_rewards(observations)
    if actual.size != expected.size:
        diagnosis = "There must be one reward for each observation: see the last axis."
    else:
        mistakes = reference.compute_mistakes(observations)
        diagnosis = diagnose(actual, mistakes, "The reward is not the one asked for.")
    return Comparison(
        has_correct_values=close(actual, expected, limits["tolerance"]),
        has_correct_shape=actual.shape == batch_shape,
        diagnosis=diagnosis,
    )


@pytest.mark.weight(3)
@pytest.mark.parametrize("reference", REFERENCES)
def test_reward_matches_reference(student, reference, random, limits):
    with suppress(Crash):
        if compare_rewards(student, reference, random, FLAT_SHAPE, limits).has_correct_values:
            return
    comparison = compare_rewards(student, reference, random, ROLLOUT_SHAPE, limits)
    assert comparison.has_correct_values, comparison.diagnosis


@pytest.mark.weight(1)
@pytest.mark.parametrize("reference", REFERENCES)
def test_reward_accepts_any_leading_axes(student, reference, random, limits):
    for batch_shape in BATCH_SHAPES:
        comparison = compare_rewards(student, reference, random, batch_shape, limits)
        assert comparison.has_correct_values, comparison.diagnosis
        assert comparison.has_correct_shape, (
            "The rewards must have the shape of the observations, less the last axis."
        )
