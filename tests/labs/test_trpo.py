"""Tests TRPO's conjugate gradients, Fisher-vector product and update."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from common.backend import tf
from common.environments import make_environment
from common.learning.actor_critic import ActorCritic
from common.learning.config import PPOConfig, TRPOConfig
from common.learning.interfaces import Experience
from common.learning.networks import Statistics
from common.learning.ppo import PPO
from common.learning.trpo import TRPO, conjugate_gradients, flatten_tensors

SMALL_NUMBERS = st.integers(-8, 8).map(lambda number: number / 4)


def create_trpo(**settings):
    rng = np.random.default_rng(0)
    env = make_environment("Pendulum-v1", num_envs=1, seed=0)
    agent = ActorCritic(env, Statistics.neutral(3), (4,), rng)
    trpo = TRPO(agent, TRPOConfig(**settings), PPO(agent, PPOConfig(), rng, objective=None))
    trpo.set_flat_weights(np.float32(rng.normal(0, 0.3, flatten_tensors(trpo.weights).shape)))
    return trpo


def sample_experience(agent, compute_advantages):
    rng = np.random.default_rng(1)
    observations = np.float32(rng.normal(size=(300, 3)))
    noise = np.float32(rng.normal(size=(300, 1)))
    actions = agent.sample_actions(observations, noise).numpy()
    advantages = np.float32(compute_advantages(observations, actions))
    return Experience(observations, actions, advantages, returns=np.ones(300, np.float32))


@given(arrays(float, (4, 4), elements=SMALL_NUMBERS), arrays(float, 4, elements=SMALL_NUMBERS))
def test_conjugate_gradients_solves_4_unknowns_in_4_iterations(factor, target):
    matrix = factor @ factor.T + np.eye(4)
    solution = conjugate_gradients(
        lambda vector: tf.linalg.matvec(matrix, vector), tf.constant(target), 4
    )
    np.testing.assert_allclose(solution, np.linalg.solve(matrix, target), atol=1e-8)


def compute_fisher_matrix(trpo, observations):
    """Return the expected outer product of log density gradients, by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(3)
    fisher = 0
    for observation in observations[:, None]:
        for node, weight in zip(np.float32(nodes), weights / weights.sum(), strict=True):
            action = trpo.agent.sample_actions(observation, node)
            with tf.GradientTape() as tape:
                log_density, _ = trpo.agent.evaluate_actions(observation, action)
            gradient = flatten_tensors(tape.gradient(log_density, trpo.weights)).numpy()
            fisher += weight * np.outer(gradient, gradient) / len(observations)
    return fisher


def test_fisher_vector_product_matches_explicit_matrix():
    trpo = create_trpo()
    observations = np.float32(np.random.default_rng(1).normal(size=(4, 3)))
    fisher = compute_fisher_matrix(trpo, observations)
    unit_vectors = np.eye(len(fisher), dtype=np.float32)
    products = [trpo.compute_fisher_vector_product(observations, unit) for unit in unit_vectors]
    assert np.abs(fisher).max() > 1
    np.testing.assert_allclose(products, fisher, atol=1e-4)


@pytest.mark.parametrize("max_kl", [1e-3, 0.03, 3])
def test_update_improves_policy_within_kl_bound(max_kl):
    trpo = create_trpo(max_kl=max_kl, cg_damping=1e-3)
    experience = sample_experience(
        trpo.agent, lambda observations, actions: -((actions[:, 0] - observations[:, 0]) ** 2)
    )
    observations = experience.observations
    old_means, old_log_stds = map(np.asarray, trpo.agent.get_distribution(observations))
    trpo.update(experience, epochs=1, progress_remaining=0.5)
    means, log_stds = map(np.asarray, trpo.agent.get_distribution(observations))

    variance_ratios = np.exp(2 * (old_log_stds - log_stds))
    mean_terms = (means - old_means) ** 2 / np.exp(2 * log_stds)
    kl = np.mean(variance_ratios - np.log(variance_ratios) - 1 + mean_terms) / 2
    assert 0.1 * max_kl < kl <= 0.5001 * max_kl
    optimal_actions = observations[:, :1]
    assert np.mean((means - optimal_actions) ** 2) < np.mean((old_means - optimal_actions) ** 2)


def test_update_with_zero_advantages_changes_only_critic():
    trpo = create_trpo(ent_coef=0)
    actor_weights = flatten_tensors(trpo.weights)
    critic_kernel = trpo.agent.critic.get_weights()[0]
    experience = sample_experience(trpo.agent, lambda observations, _: np.zeros(len(observations)))
    trpo.update(experience, epochs=1, progress_remaining=1)
    np.testing.assert_array_equal(flatten_tensors(trpo.weights), actor_weights)
    assert not np.array_equal(trpo.agent.critic.get_weights()[0], critic_kernel)
