"""Tests the conversion of each kind of gymnasium space, and a task in a local file."""

import subprocess
import sys
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from hypothesis import given
from hypothesis import strategies as st

from common.backend import keras
from common.demonstrations import load_demonstrations
from common.environments import make_environment
from common.environments.spaces import ActionCodec, ObservationCodec
from common.errors import KitError
from common.learning.saved_policies import build_export_policy

SPACES = {
    "discrete": Discrete(3, start=-1),
    "matrix": Box(-2, 2, (2, 2)),
    "unbounded": Box(np.float32([-np.inf, 2000, -1]), np.float32([np.inf, np.inf, 1])),
    "integers": Box(-5, 200, (2,), np.int32),
    "few-keys": MultiDiscrete([3, 2], start=[0, 5]),
    "many-keys": MultiDiscrete([9, 9]),
    "few-bits": MultiBinary(3),
    "many-bits": MultiBinary(10),
    "nested": Dict([("z", Box(0, 1, (2,))), ("a", Tuple([Discrete(2), MultiBinary(2)]))]),
}
TASK_SOURCE = """
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, MultiDiscrete


class Walk(gymnasium.Env):
    observation_space = Dict(x=Box(-9, 9, (1,)), y=Box(-9, 9, (1,)))
    action_space = MultiDiscrete([3, 3])

    def observe(self):
        return {"x": np.float32(self.position[:1]), "y": np.float32(self.position[1:])}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.integers(-4, 5, 2)
        return self.observe(), {}

    def step(self, action):
        self.position = np.clip(self.position + action - 1, -9, 9)
        return self.observe(), -float(np.abs(self.position).sum()), False, False, {}


gymnasium.register("Walk-v0", Walk, max_episode_steps=10)
"""


class IdleEnv(gymnasium.Env):
    def __init__(self, space):
        self.observation_space = space
        self.action_space = space

    def reset(self, seed=None, options=None):
        return self.observation_space.sample(), {}


for space_name, registered_space in SPACES.items():
    gymnasium.register(f"Idle.{space_name}-v0", IdleEnv, kwargs={"space": registered_space})


def to_row(element):
    if isinstance(element, dict | tuple):
        parts = element.values() if isinstance(element, dict) else element
        return np.concatenate([to_row(part) for part in parts])
    return np.ravel(element).astype(np.float32)


def sample_elements(space, seed):
    space.seed(seed)
    return [space.sample() for _ in range(5)]


@given(st.sampled_from(list(SPACES.values())), st.integers(0, 2**30))
def test_encoded_observations_equal_gymnasium_flatten(space, seed):
    elements = sample_elements(space, seed)
    actual = ObservationCodec(space).encode(np.array([to_row(element) for element in elements]))
    expected = [gymnasium.spaces.flatten(space, element) for element in elements]
    np.testing.assert_allclose(actual, expected)


@given(st.sampled_from(list(SPACES.values())), st.integers(0, 2**30))
def test_decoding_inverts_encoding_of_actions(space, seed):
    codec = ActionCodec(space)
    rows = np.array([to_row(element) for element in sample_elements(space, seed)])
    actions = codec.encode(rows)
    assert np.all((codec.low <= actions) & (actions <= codec.high))
    np.testing.assert_allclose(codec.decode(actions), rows, rtol=1e-5)


@given(st.sampled_from(list(SPACES.values())), st.integers(0, 2**30))
def test_any_policy_action_becomes_element_of_space(space, seed):
    codec = ActionCodec(space)
    actions = np.float32(np.random.default_rng(seed).normal(0, 100, (5, len(codec.low))))
    assert all(element in space for element in codec.to_elements(actions))


@pytest.mark.parametrize("name", SPACES)
def test_saved_policy_returns_decoded_actions(name, tmp_path):
    environment = make_environment(f"Idle.{name}-v0", 1, seed=0)
    codec = environment.action_codec
    rows = np.array([to_row(element) for element in sample_elements(SPACES[name], 0)])
    policy = keras.Sequential([keras.Input(codec.low.shape), keras.layers.Identity()])
    build_export_policy(policy, environment).save(tmp_path / "policy.keras")
    actions = keras.saving.load_model(tmp_path / "policy.keras")(codec.encode(rows))
    np.testing.assert_allclose(np.reshape(actions, rows.shape), rows, rtol=1e-5)


def test_space_without_fixed_size_is_refused():
    with pytest.raises(KitError, match=r"action\.name space Text.* no fixed size"):
        ActionCodec(Dict(name=Text(5)))


def test_action_outside_integer_range_is_refused():
    with pytest.raises(KitError, match=r"Row 1 has 7 where .* from 5 to 6"):
        ActionCodec(SPACES["few-keys"]).encode(np.float32([[0, 5], [0, 7]]))


def test_parts_of_recording_are_matched_by_name(tmp_path):
    elements = sample_elements(SPACES["nested"], 0)
    rows = np.array([to_row(element) for element in elements])
    with h5py.File(tmp_path / "demos.hdf5", "w") as file:
        parts = {"z": rows[:, :2], "a/0": rows[:, 2], "a/1": rows[:, 3:], "camera": rows}
        file.update({f"data/demo_0/obs/{name}": values for name, values in parts.items()})
        file["data/demo_0/actions"] = rows
    demonstrations = load_demonstrations(tmp_path / "demos.hdf5", "Idle.nested-v0")
    expected = [gymnasium.spaces.flatten(SPACES["nested"], element) for element in elements]
    np.testing.assert_allclose(demonstrations.observations, expected)
    with pytest.raises(KitError, match=r"has the parts observation\.a\.0, "):
        load_demonstrations(tmp_path / "demos.hdf5", "CartPole-v1")


@pytest.mark.slow
def test_task_in_working_directory_trains_and_is_evaluated(tmp_path):
    def run_gailkit(*arguments):
        command = [Path(sys.executable).with_name("gailkit"), *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    (tmp_path / "walks.py").write_text(TASK_SOURCE)
    starts = np.random.default_rng(0).integers(-4, 5, (30, 1, 2))
    positions = np.sign(starts) * np.maximum(np.abs(starts) - np.arange(11)[:, None], 0)
    np.savez(
        tmp_path / "expert.npz",
        observations=positions,
        actions=1 - np.sign(positions[:, :10]),
        rewards=-np.abs(positions[:, 1:]).sum(axis=2),
    )
    options = ["--env", "walks:Walk-v0", "--expert", "expert.npz", "--steps", "2000"]
    training = run_gailkit("train", *options, "--out", "run")
    assert training.returncode == 0, training.stderr
    evaluation = run_gailkit("evaluate", "run")
    (score_line,) = [line for line in evaluation.stdout.splitlines() if line.startswith("Score")]
    assert float(score_line.split()[1].rstrip(",")) > 0.9
    assert "has no config.json" in run_gailkit("evaluate", ".").stderr
