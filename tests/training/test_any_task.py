"""Tests the formulas and short training runs for terminating and discrete-action environments."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from common.backend import keras
from common.demonstrations import Demonstrations, EpisodeEnds
from common.environments import make_environment
from common.learning.absorbing import AbsorbingRewardModel
from common.learning.discrete import CategoricalActorCritic, sample_one_hot
from common.learning.evaluation import Evaluator
from common.learning.fixed_reward import FixedReward
from common.learning.networks import Statistics
from common.learning.saved_policies import build_export_policy
from common.settings import apply_overrides, parse_options

HORIZON = 30
CONTINUOUS_ENV = "LineWalk-v0"
DISCRETE_ENV = "DiscreteLineWalk-v0"


class LineWalkEnv(gymnasium.Env):
    """A one-dimensional environment whose episode terminates when the position reaches +1."""

    observation_space = Box(-1, 2, (1,))

    def __init__(self, is_discrete):
        self.action_space = Discrete(3, start=-1) if is_discrete else Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-0.1, 0.1)
        return np.float32([self.position]), {}

    def step(self, action):
        assert action in self.action_space
        self.position = max(-1, self.position + 0.25 * np.sum(action))
        return np.float32([self.position]), 0, bool(self.position >= 1), False, {}


for env_name in (CONTINUOUS_ENV, DISCRETE_ENV):
    env_options = {"is_discrete": env_name == DISCRETE_ENV}
    gymnasium.register(env_name, LineWalkEnv, max_episode_steps=HORIZON, kwargs=env_options)


def record_demonstrations(env_name, expert_policy):
    episodes = Evaluator(expert_policy, make_environment(env_name, 20, seed=0)).evaluate(0)
    ends = EpisodeEnds.from_episodes(episodes.lengths, episodes.terminations)
    return Demonstrations(episodes.pairs, observation_size=1, ends=ends)


def train_and_measure_lengths(gail, env_name, expert_policy, learner, **overrides):
    """Imitate `expert_policy`, and return the lengths of the trained policy's episodes."""
    settings = {"steps": 4000, "sac.bc_coef": 0} if learner == "sac" else {"steps": 12_000}
    settings |= {"hidden_sizes": (32, 32), **overrides}
    config = apply_overrides(gail.Config.get_defaults(env_name, learner), settings)
    environment = make_environment(env_name, config.num_envs, seed=1)
    demonstrations = record_demonstrations(env_name, expert_policy)
    rng = np.random.default_rng(0)
    policy, _, training = gail.create_trainer(environment, demonstrations, config, rng)
    list(training)
    return Evaluator(policy, make_environment(env_name, 20, seed=2)).evaluate(2).lengths


def seek_termination(observations):
    return 0 * observations + 0.8


def seek_termination_discretely(observations):
    return 0 * observations + np.float32([0, 0, 1])


def avoid_termination(observations):
    return keras.ops.clip(2 * (0.6 - observations), -1, 1)


@pytest.mark.parametrize("learner", ["ppo", "sac"])
def test_policy_reaches_terminal_goal(gail, learner):
    assert train_and_measure_lengths(gail, CONTINUOUS_ENV, seek_termination, learner).max() <= 8


def test_policy_delays_termination_without_absorbing_state(gail):
    lengths = train_and_measure_lengths(
        gail, CONTINUOUS_ENV, seek_termination, "ppo", absorbing=False
    )
    assert lengths.mean() > 10


@pytest.mark.parametrize("learner", ["ppo", "sac"])
def test_policy_avoids_terminal_failure(gail, learner):
    lengths = train_and_measure_lengths(gail, CONTINUOUS_ENV, avoid_termination, learner)
    assert lengths.min() == HORIZON


@pytest.mark.parametrize("learner", ["ppo", "trpo", "sac"])
def test_policy_learns_discrete_actions(gail, learner):
    lengths = train_and_measure_lengths(gail, DISCRETE_ENV, seek_termination_discretely, learner)
    assert lengths.max() <= 5


@given(st.floats(0, 0.99), st.floats(-3, 3))
def test_terminal_reward_includes_discounted_absorbing_return(gail, gamma, absorbing_reward):
    inner_model = FixedReward(lambda pairs: np.where(pairs[:, -1], absorbing_reward, pairs[:, 0]))
    model = AbsorbingRewardModel(inner_model, np.zeros(1), gail.Config(gamma=gamma), horizon=30)
    pairs = np.float32([[5, 0], [7, 1]])
    absorbing_return = sum(gamma**step * absorbing_reward for step in range(1, 3000))
    np.testing.assert_allclose(model.reward(pairs), [5, 7 + absorbing_return], rtol=1e-4, atol=1e-4)
    expected_count = round(np.float32(1 / (1 - gamma)))  # The model rounds in float32 too.
    assert model.append_absorbing_pairs(pairs)[:, -1].sum() == expected_count


@given(st.lists(st.floats(-4, 4, width=32), min_size=2, max_size=5))
def test_sample_one_hot_follows_softmax(logits):
    noise = np.random.default_rng(0).standard_normal((20_000, len(logits)), np.float32)
    samples = sample_one_hot(np.float32([logits]), noise)
    np.testing.assert_allclose(np.mean(samples, axis=0), special.softmax(logits), atol=0.015)


def test_categorical_policy_matches_scipy_and_exports_action_numbers(tmp_path):
    environment = make_environment(DISCRETE_ENV, 1, seed=0)
    rng = np.random.default_rng(0)
    agent = CategoricalActorCritic(environment, Statistics.neutral(1), (8,), rng)
    observations = np.float32(rng.normal(size=(50, 1)))
    old_distribution = agent.get_distribution(observations)
    agent.actor.set_weights([rng.normal(size=weight.shape) for weight in agent.actor.weights])

    old_probs = np.exp(old_distribution[0])
    probs = special.softmax(agent.actor(observations), axis=1)
    kl = float(agent.compute_kl(old_distribution, observations))
    assert kl == pytest.approx(stats.entropy(old_probs, probs, axis=1).mean(), rel=1e-4)
    log_probs, entropies = agent.evaluate_actions(observations, agent.policy(observations))
    np.testing.assert_allclose(log_probs, np.log(probs.max(axis=1)), atol=1e-5)
    np.testing.assert_allclose(entropies, stats.entropy(probs, axis=1), atol=1e-5)

    build_export_policy(agent.policy, environment).save(tmp_path / "policy.keras")
    actions = keras.saving.load_model(tmp_path / "policy.keras")(observations)
    np.testing.assert_array_equal(actions, probs.argmax(axis=1) - 1)


@pytest.mark.parametrize(
    ("options", "learner", "steps"),
    [
        ("", "ppo", 49_152),
        ("--learner sac", "sac", 4000),
        ("--env CartPole-v1", "sac", 30_000),
        ("--env CartPole-v1 --learner trpo", "trpo", 300_000),
        ("--env Hopper --learner ppo", "ppo", 400_000),
        ("--env Hopper --steps 77", "sac", 77),
    ],
)
def test_environment_selects_default_learner_and_steps(gail, options, learner, steps):
    config = parse_options(gail.Config, options.split())
    assert (config.learner, config.steps) == (learner, steps)


@pytest.mark.filterwarnings("ignore:.*unversioned")
@pytest.mark.parametrize(
    ("name", "observation_size"),
    [("CartPole", 4), ("gymnasium:Pendulum-v1", 3), ("FrozenLake-v1", 16), ("Blackjack-v1", 45)],
)
def test_make_environment_accepts_any_gymnasium_name(name, observation_size):
    environment = make_environment(name, 2, seed=0)
    result = environment.step(np.stack([environment.action_high] * 2))
    assert result.next_observations.shape == (2, observation_size)
