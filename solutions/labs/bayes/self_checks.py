"""Self-checks for the `bayes` lab's exercises. The grader runs more tests, on other inputs."""

import math

import numpy as np

from checks.tools import call_compiled
from common.backend import tf
from common.exercises import expect_pair, expect_shape


def to_tensor(values):
    return tf.constant(values, tf.float32)


def compute_kernel(function, particles):
    kernel_shape = (len(particles), len(particles))
    result = function(to_tensor(particles))
    kernel, bandwidth = expect_pair(result, [kernel_shape, ()], "rbf_kernel")
    return kernel.numpy(), bandwidth.numpy()


def compute_direction(function, particles, scores, kernel, bandwidth):
    result = function(*map(to_tensor, (particles, scores, kernel, bandwidth)))
    return expect_shape(result, np.shape(particles), "stein_direction").numpy()


def test_kernel_matches_formula_for_three_particles(rbf_kernel):
    kernel, bandwidth = compute_kernel(rbf_kernel, [[0, 0], [3, 4], [6, 8]])
    assert np.allclose(np.diag(kernel), 1), "The kernel of a particle with itself must be 1."
    assert kernel[0, 2] < kernel[0, 1] < 1, "The kernel must fall with distance. Check the sign."
    assert np.isclose(bandwidth, 9.017, atol=0.01), (
        f"The median of these nine squared distances is 25, so h^2 is 9.017, not {bandwidth:.3f}."
    )
    assert np.isclose(kernel[0, 1], 1 / 4, atol=1e-3), (
        "At the median distance the kernel is 1 / (K + 1). Check the exponent's 2, and its h^2."
    )


def test_kernel_is_1_for_single_particle(rbf_kernel):
    kernel, _ = compute_kernel(rbf_kernel, [[1, 2]])
    assert np.isclose(kernel, 1), "With K = 1 the kernel must be 1. Do you divide 0 by 0?"


def test_kernel_compiles(rbf_kernel):
    call_compiled(rbf_kernel, tf.ones((5, 3)))


def test_direction_equals_score_for_single_particle(stein_direction):
    direction = compute_direction(
        stein_direction, particles=[[1, 2]], scores=[[3, -4]], kernel=[[1]], bandwidth=1e-8
    )
    assert np.allclose(direction, [[3, -4]]), (
        "A single particle follows its score. Its bandwidth is tiny: subtract before you divide."
    )


def compute_two_particle_direction(function, scores):
    """Call `function` for particles at -1 and 1, with their correct kernel and bandwidth."""
    kernel = [[1, 1 / 9], [1 / 9, 1]]
    return compute_direction(function, [[-1], [1]], scores, kernel, bandwidth=1 / math.log(3))


def test_direction_repels_neighbours(stein_direction):
    (left,), (right,) = compute_two_particle_direction(stein_direction, scores=[[0], [0]])
    assert left != 0, "With scores of 0, the particles should still move. Is a term missing?"
    assert left < 0 < right, "The particles attract each other. Which one is the gradient taken at?"
    assert np.isclose(right, 0.122, atol=1e-3), (
        f"Each should move by 0.122, not {right:.3f}. Check the bandwidth, the 2 and the mean."
    )


def test_direction_includes_neighbour_scores(stein_direction):
    with_score = compute_two_particle_direction(stein_direction, scores=[[18], [0]])
    without_score = compute_two_particle_direction(stein_direction, scores=[[0], [0]])
    score_term = with_score - without_score
    assert score_term[1, 0] > 0, "A particle should follow its neighbour's score too."
    assert np.allclose(score_term, [[9], [1]]), "Weight each score by the kernel, in a mean over K."


def test_direction_compiles(stein_direction):
    call_compiled(stein_direction, *map(tf.ones, [(5, 3), (5, 3), (5, 5), ()]))


def test_predictive_reward_averages_rewards_not_logits(predictive_reward):
    def approximate_reward(logits):
        """Return a quadratic that equals `imitation_reward` at the logits -4, 0 and 4."""
        return 0.69315 + 0.5 * tf.convert_to_tensor(logits) + 0.082813 * tf.square(logits)

    result = predictive_reward(to_tensor([[0, 4, 0], [0, -4, 0]]), approximate_reward)
    agreeing, disagreeing, _ = expect_shape(result, (3,), "predictive_reward").numpy()
    assert np.isclose(agreeing, math.log(2), atol=1e-3), (
        "If all particles agree, the result is the reward of any one of them."
    )
    assert disagreeing > agreeing + 0.1, "Something is averaged before the reward is computed."
    assert np.isclose(disagreeing, 2.018, atol=1e-3), "Every particle's reward must count equally."
