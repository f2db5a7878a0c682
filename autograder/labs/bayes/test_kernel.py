import numpy as np
import pytest

from autograder.checks import close, diagnose, remark_if_only_eager

from .particle_sets import sample_particle_set

EXERCISE = "rbf_kernel"
SPACING = 0.25
"""The particle grid spacing. It keeps the bandwidth far from 1, where h, h^2 and h^4 coincide."""

pytestmark = pytest.mark.task(EXERCISE)


@pytest.fixture
def particle_set(random):
    return sample_particle_set(random, (5, 6), SPACING)


def call_exercise(student, particle_set):
    kernel, bandwidth = student.call_for_parts(EXERCISE, 2, particle_set.particles)
    if kernel.size == 1 and bandwidth.size > 1:
        pytest.fail("The two results are in each other's place: the kernel comes first.")
    return kernel, bandwidth


def diagnose_bandwidth(actual, particle_set):
    expected = particle_set.bandwidth
    squares = particle_set.squared_distances
    particle_count, weight_count = particle_set.particles.shape
    divisor = 2 * np.log(particle_count + 1)
    off_diagonal = squares[~np.eye(particle_count, dtype=bool)]
    mistakes = {
        "The bandwidth that is returned is h, not h^2.": np.sqrt(expected),
        "The bandwidth lacks its factor of a half.": 2 * expected,
        "The bandwidth divides by log K, not by log(K + 1).": (
            np.median(squares) / np.log(particle_count**2)
        ),
        "The bandwidth multiplies by the logarithm. Check the brackets.": expected * divisor**2 / 4,
        "The bandwidth uses the mean where it should use the median.": squares.mean() / divisor,
        "The median leaves out the zeros on the diagonal.": np.median(off_diagonal) / divisor,
        "The distances are not squared.": np.median(np.sqrt(squares)) / divisor,
        "The squares are averaged over the weights, not added.": expected / weight_count,
        "The bandwidth is the bare median.": np.median(squares),
    }
    return diagnose(actual, mistakes, "The bandwidth is not the one that the docstring gives.")


def diagnose_kernel(actual, particle_set):
    if actual.shape != particle_set.kernel.shape:
        return "The kernel must have shape (K, K): one value for each two particles."
    squares = particle_set.squared_distances
    bandwidth = particle_set.bandwidth
    mistakes = {
        "The kernel grows with distance. Check the sign.": 1 / particle_set.kernel,
        "The kernel's exponent lacks its factor of a half.": particle_set.kernel**2,
        "The kernel squares the bandwidth, which is h^2 already.": (
            np.exp(-squares / 2 / bandwidth**2)
        ),
        "The kernel multiplies by the bandwidth. Check the brackets.": (
            np.exp(-squares / 2 * bandwidth)
        ),
        "The kernel's distances are not squared.": np.exp(-np.sqrt(squares) / 2 / bandwidth),
    }
    return diagnose(actual, mistakes, "The kernel is not exp(-d^2 / 2h^2).")


def assert_bandwidth(actual, particle_set, limits):
    assert close(actual, particle_set.bandwidth, limits["tolerance"]), diagnose_bandwidth(
        actual, particle_set
    )


@pytest.mark.weight(3)
def test_bandwidth_matches_reference(student, particle_set, limits):
    _, bandwidth = call_exercise(student, particle_set)
    assert_bandwidth(bandwidth, particle_set, limits)


@pytest.mark.weight(3)
def test_kernel_matches_reference_or_returned_bandwidth(student, particle_set, limits):
    kernel, bandwidth = call_exercise(student, particle_set)
    accepted_kernels = [particle_set.kernel]
    if bandwidth.size == 1 and 0.02 < bandwidth.item() / particle_set.bandwidth < 50:
        accepted_kernels.append(np.exp(-particle_set.squared_distances / 2 / bandwidth.item()))
    is_correct = any(close(kernel, expected, limits["tolerance"]) for expected in accepted_kernels)
    assert is_correct, diagnose_kernel(kernel, particle_set)


@pytest.mark.weight(1)
def test_kernel_accepts_any_particle_count(student, particle_set, random, limits):
    other_swarms = [sample_particle_set(random, shape, SPACING) for shape in [(9, 3), (4, 25)]]
    for current_swarm in particle_set, *other_swarms:
        kernel, bandwidth = call_exercise(student, current_swarm)
        expected = current_swarm.kernel
        assert_bandwidth(bandwidth, current_swarm, limits)
        assert close(kernel, expected, limits["tolerance"]), diagnose_kernel(kernel, current_swarm)
        assert kernel.shape == expected.shape and bandwidth.shape == (), (
            "The kernel must have shape (K, K), and the bandwidth must be a scalar."
        )
    kernel, _ = call_exercise(student, sample_particle_set(random, (1, 7), SPACING))
    assert close(kernel, 1, limits["tolerance"]), "With one particle the kernel is 1. Is it 0 / 0?"


@pytest.mark.weight(0)
def test_kernel_compiles(student, particle_set, earned, remark):
    remark_if_only_eager(student, earned, remark, EXERCISE, particle_set.particles)
