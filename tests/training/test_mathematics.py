"""Compares the kit's formulas with independent implementations."""

from decimal import Decimal, localcontext
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.backend import keras, tf
from common.learning.actor_critic import gaussian_log_prob
from common.learning.adam import FusedAdam
from common.learning.config import DiscriminatorConfig
from common.learning.networks import Statistics

SEEDS = st.integers(0, 2**31)
LOGIT_LISTS = st.lists(st.floats(-100, 100, width=32), min_size=1, max_size=8)


def compute_exact_cross_entropy(logit, is_expert):
    """Return -log D if `is_expert` and otherwise -log(1 - D), computed with 80 digits."""
    with localcontext() as context:
        context.prec = 80
        expert_probability = 1 / (1 + Decimal(-logit).exp())
        probability = expert_probability if is_expert else 1 - expert_probability
        return float(-probability.ln())


@given(LOGIT_LISTS)
def test_reward_is_minus_log_one_minus_d(gail, logits):
    rewards = gail.imitation_reward(tf.constant(logits)[:, None]).numpy()
    expected = [[compute_exact_cross_entropy(logit, is_expert=False)] for logit in logits]
    np.testing.assert_allclose(rewards, expected, rtol=1e-5, atol=1e-6)


@given(LOGIT_LISTS, SEEDS)
def test_discriminator_loss_is_mean_cross_entropy(gail, logits, seed):
    labels = np.random.default_rng(seed).integers(2, size=len(logits))
    loss = gail.discriminator_loss(tf.constant(labels, "float32")[:, None], np.float32([logits]).T)
    expected = np.mean(list(map(compute_exact_cross_entropy, logits, labels)))
    assert float(loss) == pytest.approx(expected, rel=1e-5, abs=1e-6)


@given(SEEDS, st.floats(0, 1), st.floats(0, 1))
def test_gae_is_weighted_mean_of_n_step_returns(gail, seed, gamma, gae_lambda):
    rng = np.random.default_rng(seed)
    step_count = 7
    rewards, values, final_values = rng.normal(size=(3, step_count))
    done = rng.random(step_count) < 0.3
    terminated = done & (rng.random(step_count) < 0.5)
    next_values = np.where(done, final_values, np.append(values[1:], final_values[-1]))

    def compute_n_step_return(first, last):
        bootstrap = 0 if terminated[last] else gamma ** (last - first + 1) * next_values[last]
        return sum(gamma ** (t - first) * rewards[t] for t in range(first, last + 1)) + bootstrap

    expected = []
    for first in range(step_count):
        end = next(t for t in range(first, step_count) if done[t] or t == step_count - 1)
        weights = [(1 - gae_lambda) * gae_lambda**n for n in range(end - first)]
        weights.append(gae_lambda ** (end - first))
        returns = [compute_n_step_return(first, last) for last in range(first, end + 1)]
        expected.append(np.dot(weights, returns) - values[first])

    columns = (array[:, None] for array in (rewards, values, next_values, terminated, done))
    advantages = gail.gae(*columns, gamma, gae_lambda)
    np.testing.assert_allclose(advantages[:, 0], expected, atol=1e-9)


@given(SEEDS)
def test_gaussian_log_prob_matches_normal_density(seed):
    samples, means, log_stds = np.random.default_rng(seed).uniform(-1, 1, (3, 4)).astype("f")
    normals = map(NormalDist, means, np.exp(log_stds))
    expected = sum(np.log(normal.pdf(x)) for normal, x in zip(normals, samples, strict=True))
    assert float(gaussian_log_prob(samples, means, log_stds)) == pytest.approx(expected, rel=1e-4)


@given(st.floats(0, 3, width=32), st.floats(-5, 5, width=32), st.floats(0.01, 0.5))
def test_clipped_objective_limits_gains_but_not_losses(gail, ratio, advantage, clip_range):
    limited_ratio = min(ratio, 1 + clip_range) if advantage > 0 else max(ratio, 1 - clip_range)
    objective = gail.clipped_objective(tf.constant([ratio]), tf.constant([advantage]), clip_range)
    assert float(objective) == pytest.approx(advantage * limited_ratio, abs=1e-5)


def test_discriminator_learns_density_ratio(gail):
    """If the expert's density at a state-action pair is 3 times the policy's, D is 3/4 there.

    The reward at that pair is then log 4.
    """
    pairs = np.eye(2, dtype=np.float32)
    expert_pairs = pairs[[0, 0, 0, 1]]
    policy_pairs = pairs[[0, 1, 1, 1]]
    config = gail.Config(discriminator=DiscriminatorConfig(gradient_penalty=0))
    rng = np.random.default_rng(0)
    discriminator = gail.Discriminator(Statistics.from_rows(expert_pairs), config, rng)
    for progress_remaining in np.linspace(1, 0, 60):
        discriminator.update(expert_pairs, policy_pairs, progress_remaining)
    np.testing.assert_allclose(discriminator.reward(pairs), np.log([4, 4 / 3]), atol=0.05)


@settings(max_examples=5)
@given(seed=st.integers(0, 2**31), clip_norm=st.sampled_from([None, 0.5]))
def test_fused_adam_matches_keras_adam(seed, clip_norm):
    gradients = np.random.default_rng(seed).standard_normal((20, 3, 2), np.float32)
    results = []
    for optimizer_class in (FusedAdam, keras.optimizers.Adam):
        weights = keras.Variable(np.ones((3, 2), np.float32))
        optimizer = optimizer_class(0.01, global_clipnorm=clip_norm)
        for gradient in gradients:
            optimizer.apply_gradients([(tf.constant(gradient), weights)])
        results.append(weights.numpy())
    np.testing.assert_allclose(*results, atol=1e-5)
