"""Tests the pre-training stages of the `init` lab, with the real training loop."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.backend import keras
from common.demonstrations import experts
from common.environments import make_environment, pendulum
from common.errors import KitError
from common.labs import load_script
from common.learning.evaluation import Evaluator
from common.learning.networks import Statistics
from labs.init.handover import HandoverConfig, Policy, estimate_exploration_std
from labs.init.noisy import NoisyEnvironment
from labs.init.stages import METHODS, Stage, parse_stages

lab = load_script("init")


def create_trainer(**settings):
    return lab.Trainer(lab.Config(**settings), np.random.default_rng(0))


def create_agent(policy):
    env = make_environment(pendulum.NAME, num_envs=1, seed=0)
    return policy.create_agent(env, hidden_sizes=(64, 64), rng=np.random.default_rng(0))


def compute_mean_return(policy):
    env = make_environment(pendulum.NAME, num_envs=50, seed=0)
    return Evaluator(create_agent(policy).policy, env).evaluate(seed=0).returns.mean()


def run_iterations(loop, iteration_count):
    list(itertools.islice(loop, iteration_count))


@pytest.fixture(scope="module")
def cloned_policy():
    policy, _ = create_trainer().pretrain_policy("cloning")
    return policy


@given(
    st.lists(st.tuples(st.sampled_from(METHODS[1:]), st.integers(5, 300)), min_size=1, max_size=20),
    st.sampled_from([str, str.upper, lambda text: f" {text} ".replace("+", "% + ")]),
)
def test_parse_stages_ignores_case_spaces_and_percent_signs(stages, reformat):
    start_spec = reformat("+".join(f"{method}@{length}" for method, length in stages))
    expected = [
        Stage(method, "Ant" if length == 100 else f"Ant@{length}") for method, length in stages
    ]
    assert parse_stages(start_spec, "Ant") == expected


@given(st.lists(st.sampled_from(["gail", "@", "+", "50", "0", ".", "-", "%", " ", "²", "nan"])))
def test_parse_stages_explains_invalid_input(tokens):
    try:
        stages = parse_stages("".join(tokens), "Ant")
    except KitError as error:
        assert any(hint in str(error) for hint in ("such as", "as in", "up to"))
    else:
        assert len(stages) == tokens.count("gail") == tokens.count("+") + 1


def test_pretraining_keeps_first_stage_input_statistics():
    trainer = create_trainer(stage_steps=512)
    policy, steps = trainer.pretrain_policy("gail@50+cloning@75+reward+noisy@120")
    demonstrations = experts.load_expert_demonstrations(f"{pendulum.NAME}@50")
    np.testing.assert_array_equal(policy.inputs, Statistics.from_rows(demonstrations.observations))
    assert steps == 3 * 512


def test_reward_stage_learns_without_discriminator_or_true_reward(monkeypatch):
    # Load the demonstrations first, so that their cached mean return is not NaN.
    experts.load_expert_demonstrations(pendulum.NAME)
    with monkeypatch.context() as patch:
        patch.setattr(pendulum, "compute_true_reward", lambda angles, *_: angles * np.nan)
        patch.setattr(lab.run_gail, "Discriminator", None)
        policy, _ = create_trainer().pretrain_policy("reward")
    assert compute_mean_return(policy) > -400


def test_noisy_environment_perturbs_observations_and_actions_and_buffers_rewards():
    base_env = make_environment(pendulum.NAME, num_envs=2000, seed=0)
    noisy_env = NoisyEnvironment(
        base_env,
        noise_scale=0.25,
        observation_std=np.float32([1, 2, 4]),
        reward_buffer_size=3,
        rng=np.random.default_rng(0),
    )
    observation_noise = noisy_env.observe() - base_env.observe()
    np.testing.assert_allclose(np.std(observation_noise, axis=0), [0.25, 0.5, 1], rtol=0.1)

    base_env.set_state(angle=0, velocity=0)
    rewards = [noisy_env.step(np.zeros((2000, 1), np.float32)).true_rewards for _ in range(4)]
    expected_torque_cost = 0.001 * (0.25 * 2) ** 2
    np.testing.assert_allclose(-np.mean(rewards[0]), expected_torque_cost, rtol=0.1)
    np.testing.assert_array_equal(noisy_env.latest_rewards, rewards[1:])


def test_warm_up_freezes_policy_while_critic_learns(cloned_policy):
    original_weights = [weight.copy() for weight in cloned_policy.weights]
    _, (agent, loop) = create_trainer().create_final_stage(cloned_policy)
    observations = experts.load_expert_demonstrations(pendulum.NAME).observations[:500]
    cloned_actions = create_agent(cloned_policy).policy(observations)

    run_iterations(loop, HandoverConfig.frozen_updates)
    np.testing.assert_array_equal(agent.policy(observations), cloned_actions)
    assert np.mean(agent.predict_values(observations)) > 5

    run_iterations(loop, 8)
    assert np.any(agent.policy(observations) != cloned_actions)
    assert compute_mean_return(Policy.from_agent(agent)) > -300
    assert all(map(np.array_equal, original_weights, cloned_policy.weights))


def test_exploration_std_is_low_only_with_many_demonstrations(cloned_policy):
    agent = create_agent(cloned_policy)
    config = HandoverConfig()
    demonstrations = experts.load_expert_demonstrations(pendulum.NAME)
    assert estimate_exploration_std(agent, demonstrations, config) < 0.4 * config.max_std
    ten_pairs = experts.subsample_demonstrations(demonstrations, 10)
    assert estimate_exploration_std(agent, ten_pairs, config) > 0.99 * config.max_std


def test_ant_expert_runs_forward_and_is_cached_on_disk(monkeypatch):
    monkeypatch.setattr(experts, "EXPERT_EPISODE_COUNT", 3)
    load_without_memory_cache = experts.load_expert_demonstrations.__wrapped__
    demonstrations = load_without_memory_cache("Ant")
    assert demonstrations.mean_return > 4600
    forward_return = lab.speed_reward(demonstrations.observations).sum() / 3
    assert 0.7 * demonstrations.mean_return < forward_return < demonstrations.mean_return

    monkeypatch.setattr(experts, "Evaluator", None)
    np.testing.assert_array_equal(load_without_memory_cache("Ant").pairs, demonstrations.pairs)


@pytest.mark.slow
def test_init_command_records_one_curve_per_start(run_command, tmp_path):
    options = "--starts random cloning@75 --steps 1024 --eval-episodes 20 --out run"
    assert run_command(lab.main, lab.Config, options).err == ""
    curve = np.genfromtxt(tmp_path / "run/curve.csv", dtype=None, delimiter=",", names=True)
    assert curve["label"].tolist() == ["random"] * 2 + ["cloning@75"] * 2
    assert curve["mean_return"][0] < -900
    assert curve["mean_return"][2] > -300
    assert keras.saving.load_model(tmp_path / "run/policy.keras").output_shape == (None, 1)
    assert (tmp_path / "run/reward.png").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--starts clone", "'clone' is not a method"),
        ("--starts cloning@0.5", "must be a percentage"),
        ("--starts random gail@60", "no expert for Pendulum-v1@60"),
        ("--starts random@50", "trains on no body"),
        ("--starts gail gail", "each only once"),
        ("--env Hopper", "runs on Pendulum-v1 or Ant"),
        ("--pairs 0", "pairs must be greater than 0"),
    ],
)
def test_init_command_rejects_invalid_options_before_training(
    run_command, tmp_path, options, message
):
    with pytest.raises(SystemExit, match=message):
        run_command(lab.main, lab.Config, options)
    assert not list(tmp_path.iterdir())
