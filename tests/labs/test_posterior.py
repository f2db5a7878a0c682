"""Tests the particles and the SVGD update of the `bayes` lab."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from common.backend import compiled, tf
from common.labs import load_script
from common.learning.networks import Statistics, build_mlp
from labs.bayes.particles import Particles, median

lab = load_script("bayes")
NUMBERS = st.integers(-64, 64).map(lambda number: number / 8)
MATRICES = arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=NUMBERS)


@given(MATRICES)
def test_median_matches_numpy(values):
    assert median(tf.constant(values)) == np.median(values)


@given(MATRICES)
def test_stein_direction_repulsion_matches_autodiff_of_kernel(positions):
    particles = tf.constant(positions)
    kernel, bandwidth = lab.rbf_kernel(particles)
    neighbours = tf.constant(np.repeat(positions[None], len(positions), axis=0))
    with tf.GradientTape() as tape:
        tape.watch(neighbours)
        squared_distances = tf.reduce_sum((neighbours - positions[:, None]) ** 2, axis=2)
        expected_kernel = tf.exp(-squared_distances / 2 / bandwidth)
    expected_direction = np.mean(tape.gradient(expected_kernel, neighbours), axis=1)
    np.testing.assert_allclose(kernel, expected_kernel, atol=1e-6)
    direction = lab.stein_direction(particles, tf.zeros_like(particles), kernel, bandwidth)
    np.testing.assert_allclose(direction, expected_direction, atol=1e-3)


def test_svgd_recovers_linear_regression_posterior(monkeypatch):
    """With a Gaussian prior, the exact posterior is Gaussian too."""
    # `median` equals NumPy's (tested above), but sorting 40,000 distances in every step is slow.
    monkeypatch.setattr(
        lab, "median", lambda values: tf.numpy_function(np.median, [values], tf.float32)
    )
    rng = np.random.default_rng(0)
    inputs = np.float32(rng.normal(size=(6, 2)) @ [[1, 0.8], [0, 0.6]])
    outputs = np.float32(inputs @ [2, -1] + rng.normal(size=6))
    expected_covariance = np.linalg.inv(inputs.T @ inputs + np.eye(2))
    expected_mean = expected_covariance @ inputs.T @ outputs
    particles = tf.Variable(np.float32(rng.normal(-3, 0.3, (200, 2))))

    def update_particles(_):
        scores = (outputs - particles @ inputs.T) @ inputs - particles
        directions = lab.compute_svgd_direction(particles.read_value(), scores)
        return particles.assign_add(0.2 * directions)[0, 0]

    compiled(lambda: tf.map_fn(update_particles, tf.zeros(1500), parallel_iterations=1))()
    np.testing.assert_allclose(np.mean(particles, axis=0), expected_mean, atol=0.02)
    np.testing.assert_allclose(np.cov(np.transpose(particles)), expected_covariance, rtol=0.1)


@pytest.fixture(scope="module")
def pairs():
    """The expert state-action pairs, of shape (200, 4), and the policy's, of shape (5, 40, 4)."""
    rng = np.random.default_rng(0)
    return np.float32(rng.normal(1, 2, (200, 4))), np.float32(rng.normal(0, 1, (5, 40, 4)))


def test_particles_match_separate_networks(pairs):
    expert_pairs, _ = pairs
    statistics = Statistics.from_rows(expert_pairs)
    particles = Particles(3, statistics, (8, 5), np.random.default_rng(1))
    rng = np.random.default_rng(1)
    expected = np.vstack([build_mlp(statistics, (8, 5), 1, rng)(expert_pairs) for _ in range(3)])
    np.testing.assert_allclose(particles(particles.tile_rows(expert_pairs)), expected, atol=1e-5)


def train_discriminator(discriminator, pairs):
    discriminator.rng = np.random.default_rng(2)
    for _ in range(3):
        discriminator.update(*pairs, progress_remaining=1)


@pytest.fixture(scope="module")
def gail_discriminator(pairs):
    expert_pairs, policy_pairs = pairs
    statistics = Statistics.from_rows(expert_pairs)
    discriminator = lab.run_gail.Discriminator(statistics, lab.Config(), np.random.default_rng(1))
    untrained_rewards = discriminator.reward(policy_pairs)
    train_discriminator(discriminator, pairs)
    assert np.abs(discriminator.reward(policy_pairs) - untrained_rewards).mean() > 0.1
    return discriminator


@pytest.mark.parametrize("settings", [{"particles": 1}, {"particles": 3, "svgd": False}])
def test_independent_particle_matches_gail_discriminator(pairs, gail_discriminator, settings):
    expert_pairs, policy_pairs = pairs
    config = lab.Config(**settings)
    posterior = lab.Posterior(Statistics.from_rows(expert_pairs), config, np.random.default_rng(1))
    train_discriminator(posterior, pairs)

    expected_logits = gail_discriminator.compute_logits(expert_pairs)[:, 0]
    first_particle_logits = posterior.compute_logits(expert_pairs)[0]
    np.testing.assert_allclose(first_particle_logits, expected_logits, atol=2e-3)
    gail_rewards = gail_discriminator.reward(policy_pairs)
    are_rewards_equal = np.allclose(posterior.reward(policy_pairs), gail_rewards, atol=2e-3)
    assert are_rewards_equal == (config.particles == 1)


@pytest.mark.slow
def test_bayes_command_learns_and_plots_posterior(run_command, tmp_path):
    output = run_command(lab.main, lab.Config, "--steps 20000 --learner trpo --out run")
    assert output.err == ""
    curve = np.genfromtxt(tmp_path / "run/curve.csv", delimiter=",", names=True)
    assert curve["mean_return"].max() > -300
    assert (tmp_path / "run/posterior.png").exists()
