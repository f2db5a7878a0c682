"""Tests the training loops on minimal environments with known values and optimal actions."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

from common.demonstrations import Demonstrations, EpisodeEnds
from common.environments import make_environment
from common.learning.config import SACConfig
from common.learning.evaluation import Evaluator
from common.learning.fixed_reward import FixedReward
from common.learning.networks import Statistics
from common.learning.replay import ReplayBuffer
from common.learning.sac import SAC
from gailkit.expert import run_training_step

OBSERVATIONS = np.float32([[-1], [1]])
DEMONSTRATIONS = Demonstrations(
    pairs=np.hstack([OBSERVATIONS, 2 + OBSERVATIONS / 2]),
    observation_size=1,
    ends=EpisodeEnds.from_episodes(lengths=np.ones(2, int), terminations=np.ones(2, bool)),
)


class ProbeEnv(gymnasium.Env):
    """The observation is -1 or +1 at random. The optimal action is 2 + observation / 2."""

    observation_space = Box(-1, 1, (1,))
    action_space = Box(0, 4, (1,))

    def __init__(self, terminates, has_reward):
        self.terminates = terminates
        self.has_reward = has_reward

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.observation = self.np_random.choice(np.float32([-1, 1]), 1)
        return self.observation, {}

    def step(self, action):
        assert action in self.action_space
        error = float(action[0] - 2 - self.observation[0] / 2)
        reward = -(error**2) if self.has_reward else np.nan
        return self.observation.copy(), reward, self.terminates, False, {}


class ObservationReward(FixedReward):
    """A reward model that returns the observation, and records the last update's `policy_pairs`."""

    def __init__(self):
        super().__init__(lambda pairs: pairs[..., 0])

    def update(self, expert_pairs, policy_pairs, progress_remaining):
        self.policy_pairs = policy_pairs
        return super().update(expert_pairs, policy_pairs, progress_remaining)


def make_probe_environment(*, terminates=True, has_reward=True, time_limit=1):
    name = f"Probe_{terminates}_{has_reward}_{time_limit}-v0"
    if name not in gymnasium.registry:
        gymnasium.register(
            name,
            ProbeEnv,
            max_episode_steps=time_limit,
            disable_env_checker=True,
            kwargs={"terminates": terminates, "has_reward": has_reward},
        )
    return make_environment(name, num_envs=8, seed=0)


def create_training(gail, environment, reward_model=None, config=None):
    """Return the learner and its training iterator. If `reward_model` is `None`, use GAIL's own."""
    config = config or gail.Config(steps=10_000, rollout_steps=16, gamma=0.5)
    rng = np.random.default_rng(0)
    learner, discriminator = gail.initialise_models(environment, DEMONSTRATIONS, config, rng)
    reward_model = reward_model or discriminator
    return learner, gail.train(environment, learner, reward_model, DEMONSTRATIONS, config, rng)


@pytest.mark.parametrize(("terminates", "expected_value"), [(True, 1), (False, 2)])
def test_critic_bootstraps_from_final_observation_only_on_truncation(
    gail, terminates, expected_value
):
    """Bootstrapping from the next episode's first observation would give 1 in both cases."""
    environment = make_probe_environment(terminates=terminates)
    learner, training = create_training(gail, environment, ObservationReward())
    list(training)
    values = learner.agent.predict_values(OBSERVATIONS)
    np.testing.assert_allclose(values, [-expected_value, expected_value], atol=0.05)


def test_gail_imitates_expert_without_true_reward(gail):
    learner, training = create_training(gail, make_probe_environment(has_reward=False))
    list(training)
    np.testing.assert_allclose(learner.agent.policy(OBSERVATIONS), DEMONSTRATIONS.actions, atol=0.1)


def test_policy_updates_follow_policy_interval_and_epochs(gail):
    rollout_size = 8 * 32
    config = gail.Config(steps=6 * rollout_size, policy_interval=3, epochs=5)
    learner, training = create_training(gail, make_probe_environment(), config=config)
    minibatch_count = rollout_size // config.ppo.minibatch_size
    epoch_counts = [int(learner.optimizer.iterations.numpy()) / minibatch_count for _ in training]
    assert epoch_counts == [0, 0, 5, 5, 5, 10]


def test_discriminator_gets_clipped_actions_with_independent_noise(gail):
    reward_model = ObservationReward()
    _, training = create_training(gail, make_probe_environment(), reward_model)
    next(training)
    actions = reward_model.policy_pairs[..., 1]
    assert (actions.min(), actions.max()) == (0, 4)
    assert actions.std(axis=1).min() > 0.3


def test_evaluator_returns_cover_only_first_episodes():
    environment = make_probe_environment(time_limit=5)
    episodes = Evaluator(lambda observations: 3 + observations / 2, environment).evaluate(0)
    assert episodes.returns.tolist() == [-1] * 8


def test_sac_learns_optimal_action():
    sac = SAC(
        environment=make_probe_environment(),
        input_statistics=Statistics.neutral(1),
        hidden_sizes=(32, 32),
        gamma=0.99,
        config=SACConfig(learning_starts=200, learning_rate=3e-3),
        rng=np.random.default_rng(0),
    )
    buffer = ReplayBuffer(capacity=3000, observation_size=1, action_size=1)
    while buffer.step_count < 3000:
        run_training_step(sac, buffer)
    np.testing.assert_allclose(sac.policy(OBSERVATIONS), DEMONSTRATIONS.actions, atol=0.1)
