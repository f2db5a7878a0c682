"""Tests the attraction and repulsion terms of `stein_direction` separately.

Zero scores isolate the repulsion. Subtracting the repulsion from the result gives the attraction.
"""

from typing import NamedTuple

import numpy as np
import pytest

from autograder.checks import Array, close, diagnose, remark_if_only_eager

from .particle_sets import sample_particle_set

EXERCISE = "stein_direction"
SPACING = 1 / 64

pytestmark = pytest.mark.task(EXERCISE)


class Comparison(NamedTuple):
    actual: Array
    expected: Array
    diagnosis: str
    """The failure message if `actual` differs from `expected`."""


@pytest.fixture
def particle_set(random):
    return sample_particle_set(random, (5, 3), SPACING)


def call_exercise(student, particle_set):
    # The true bandwidth of one particle is 1e-8, which would only test rounding errors.
    bandwidth = particle_set.bandwidth if len(particle_set.particles) > 1 else 1.0
    directions = student.call(EXERCISE, *particle_set, particle_set.kernel, np.array(bandwidth))
    assert directions.shape == particle_set.particles.shape, (
        "The result must have the particles' shape."
    )
    assert np.isfinite(directions).all(), "The direction is NaN or infinite."
    return directions


def measure_repulsion(student, particle_set):
    return call_exercise(student, particle_set._replace(scores=0 * particle_set.scores))


def compare_attraction(student, particle_set):
    repulsion = measure_repulsion(student, particle_set)
    actual = call_exercise(student, particle_set) - repulsion
    expected = particle_set.attraction
    particle_count = len(particle_set.particles)
    mistakes = {
        "The scores have no effect.": 0 * expected,
        "The particles go down the scores, where they should climb.": -expected,
        "Each particle follows its own score, not its neighbours' too.": (
            particle_set.scores / particle_count
        ),
        "Each particle follows its own score alone.": particle_set.scores,
        "The kernel weights a particle's own score, not its neighbours'.": (
            particle_set.kernel.mean(1, keepdims=True) * particle_set.scores
        ),
        "A sum over the particles should be a mean.": particle_count * expected,
    }
    default_message = "The term with the scores is not the one in the handout."
    return Comparison(actual, expected, diagnose(actual, mistakes, default_message))


def compare_repulsion(student, particle_set):
    actual = measure_repulsion(student, particle_set)
    expected = particle_set.repulsion
    bandwidth = particle_set.bandwidth
    mistakes = {
        "There is no repulsion, so the particles would collapse into one.": 0 * expected,
        "The repulsion has the wrong sign: it draws the particles together.": -expected,
        "The repulsion is not divided by the bandwidth.": expected * bandwidth,
        "The repulsion squares the bandwidth, which is h^2 already.": expected / bandwidth,
        "The repulsion is twice too large: the kernel's 2 cancels.": 2 * expected,
        "The repulsion is half of what it should be: the kernel's 2 cancels.": expected / 2,
        "The repulsion is not weighted by the kernel.": particle_set.differences.mean(1)
        / bandwidth,
        "A sum over the particles should be a mean.": len(particle_set.particles) * expected,
    }
    default_message = "The repulsion is not the one in the handout."
    return Comparison(actual, expected, diagnose(actual, mistakes, default_message))


TERM_COMPARISONS = [compare_attraction, compare_repulsion]


@pytest.mark.weight(3)
@pytest.mark.parametrize("compare_term", TERM_COMPARISONS)
def test_term_is_parallel_to_reference(student, particle_set, compare_term):
    actual, expected, diagnosis = compare_term(student, particle_set)
    norm = np.linalg.norm(actual)
    is_parallel = np.vdot(actual, expected) > 0.999 * norm * np.linalg.norm(expected)
    assert norm > 1e-4 and is_parallel, diagnosis


@pytest.mark.weight(3)
@pytest.mark.parametrize("compare_term", TERM_COMPARISONS)
def test_term_matches_reference(student, particle_set, compare_term, limits):
    actual, expected, diagnosis = compare_term(student, particle_set)
    assert close(actual, expected, limits["tolerance"]), diagnosis


@pytest.mark.weight(4)
def test_direction_accepts_any_particle_count(student, particle_set, random, limits):
    other_swarms = [
        sample_particle_set(random, shape, SPACING) for shape in [(9, 2), (4, 4), (1, 6)]
    ]
    for current_swarm in particle_set, *other_swarms:
        for compare_term in TERM_COMPARISONS:
            actual, expected, diagnosis = compare_term(student, current_swarm)
            assert close(actual, expected, limits["tolerance"]), diagnosis


@pytest.mark.weight(0)
def test_direction_compiles(student, random, earned, remark):
    particles, scores = random.normal(size=(2, 5, 3))
    arguments = particles, scores, np.eye(5), np.array(1.0)
    remark_if_only_eager(student, earned, remark, EXERCISE, *arguments)
