"""Compares the kit's environments with gymnasium's, and tests their time limits and variants."""

import gymnasium
import numpy as np
import pytest

from common.backend import compiled
from common.environments import make_environment, training_environment
from common.environments.gym import GymEnvironment
from common.environments.pendulum import MAX_SPEED, Pendulum
from common.errors import KitError
from common.learning.evaluation import Evaluator


@pytest.mark.parametrize(("warmup_calls", "length"), [(0, 1), (1000, 1), (1000, 0.5)])
def test_pendulum_matches_gymnasium_at_every_step(warmup_calls, length):
    environment = make_environment(f"Pendulum-v1@{100 * length}", 16, seed=5)
    reference = GymEnvironment("Pendulum-v1", 16, seed=5)
    step = compiled(environment.step, warmup_calls=warmup_calls)
    rng = np.random.default_rng(0)
    done_count = 0
    max_speed = 0
    for _ in range(450):
        observations = environment.observe().numpy()
        np.testing.assert_allclose(observations, reference.observe(), atol=1e-4)
        # The pendulum is chaotic, so the states are copied to keep rounding errors from growing.
        states = environment.states.numpy().astype(float)
        for env, state in zip(reference.envs, states, strict=True):
            env.unwrapped.state = state
            env.unwrapped.l = length
        speeds = observations[:, 2:]
        # These actions accelerate the pendulum, and are often out of bounds.
        actions = np.float32(rng.normal(np.sign(speeds), 2))
        result = step(actions)
        for actual, expected in zip(result, reference.step(actions), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-3)
        done_count += np.sum(result.done)
        max_speed = max(max_speed, speeds.max())
    assert done_count == 2 * 16
    assert max_speed == MAX_SPEED == 8


def test_staggered_episodes_have_different_lengths():
    environment = Pendulum(num_envs=4, seed=0, staggered=True)
    episodes = Evaluator(lambda observations: 0 * observations[:, :1], environment).evaluate(0)
    assert episodes.lengths.tolist() == [200, 150, 100, 50]


@pytest.mark.parametrize(
    ("name", "message"),
    [("Pendulm-v1", "cannot make"), ("Hopper@50", "other lengths"), ("Ant@0.5", "percentage")],
)
def test_make_environment_rejects_invalid_name(name, message):
    with pytest.raises(KitError, match=message):
        make_environment(name, 1, seed=0)


def test_ant_matches_gymnasium_across_resets():
    """The kit's Ant steps on several threads, and omits the contact forces from observations."""
    environment = make_environment("Ant", 3, seed=4)
    reference = gymnasium.make_vec("Ant-v5", 3, "sync", {"autoreset_mode": "SameStep"})
    rng = np.random.default_rng(0)
    observations, _ = reference.reset(seed=4)
    termination_count = 0
    for _ in range(150):
        np.testing.assert_array_equal(environment.observe(), np.float32(observations[:, :27]))
        actions = rng.uniform(-1, 1, (3, 8)).astype(np.float32)
        result = environment.step(actions)
        observations, rewards, terminated, *_ = reference.step(actions)
        np.testing.assert_allclose(result.true_rewards, rewards, rtol=1e-6)
        np.testing.assert_array_equal(result.terminated, terminated)
        termination_count += terminated.sum()
    assert termination_count > 0


def measure_ant_legs(name):
    """Return the four hip positions, and the vector from each hip to its foot."""
    ant = make_environment(name, 1, seed=0).envs[0].unwrapped
    ant.set_state(ant.init_qpos, ant.init_qvel)
    thigh_names = [f"aux_{leg}" for leg in (1, 2, 3, 4)]
    hips = np.array([ant.data.body(thigh_name).xpos for thigh_name in thigh_names])
    shin_ids = [ant.model.body(thigh_name).id + 1 for thigh_name in thigh_names]
    shin_centers = ant.data.geom_xpos[ant.model.body_geomadr[shin_ids]]
    feet = 2 * shin_centers - ant.data.xpos[shin_ids]
    return hips, feet - hips


@pytest.mark.parametrize("percent", [50, 75, 133.3])
def test_resized_ant_scales_two_adjacent_legs(percent):
    default_hips, default_legs = measure_ant_legs("Ant")
    hips, legs = measure_ant_legs(f"Ant@{percent}")
    scales = np.array([percent / 100, percent / 100, 1, 1])
    np.testing.assert_allclose(hips, default_hips, atol=1e-6)
    np.testing.assert_allclose(legs, default_legs * scales[:, None], atol=1e-5)
    assert abs(default_hips[0, :2] @ default_hips[1, :2]) < 1e-6  # The hips are 90 degrees apart.


@pytest.mark.parametrize("name", ["Pendulum-v1", "Ant"])
def test_custom_horizon_truncates_at_staggered_steps(name):
    environment = training_environment(name, 4, np.random.default_rng(0), horizon=8)
    actions = np.zeros((4, len(environment.action_low)), np.float32)
    results = [environment.step(actions) for _ in range(16)]
    done_by_env = np.transpose([result.done for result in results])
    end_steps = np.argwhere(done_by_env)[:, 1] + 1
    assert end_steps.tolist() == [8, 16, 6, 14, 4, 12, 2, 10]
    assert not np.any([result.terminated for result in results])
