"""Tests the loading of Pendulum demonstrations from valid, misaligned and corrupt files."""

import io
import json
import pickle

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.demonstrations import PENDULUM_EXPERT, files, load_demonstrations, recording
from common.errors import KitError

EXPERT_ROWS = np.load(PENDULUM_EXPERT)


class UnpicklingDetector:
    """An object that fails the test when it is unpickled."""

    def __reduce__(self):
        return pytest.fail, ("An object was unpickled.",)


def load_pendulum_file(path):
    return load_demonstrations(path, "Pendulum-v1")


def serialize_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def serialize_npz(**arrays):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def record_episodes(seed, velocity_gain):
    """Record 3 Pendulum episodes whose mean action is `velocity_gain` times the angular velocity.

    Return the observations, of shape (3, 201, 3), the unclipped actions, and the mean return.
    """
    env = gymnasium.make("Pendulum-v1")
    rng = np.random.default_rng(seed)
    observations = np.zeros((3, 201, 3))
    actions = np.zeros((3, 200, 1))
    total_reward = 0
    for episode in range(3):
        observations[episode, 0] = env.reset(seed=seed + episode)[0]
        for step in range(200):
            actions[episode, step] = rng.normal(velocity_gain * observations[episode, step, 2], 2)
            observations[episode, step + 1], reward, *_ = env.step(actions[episode, step])
            total_reward += reward
    return observations, actions, total_reward / 3


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("demonstrations") / "expert.npy"


def test_shipped_expert_matches_its_metadata():
    metadata = json.loads(PENDULUM_EXPERT.with_suffix(".json").read_text())
    demonstrations = load_pendulum_file(None)
    assert demonstrations.pairs.shape == (50 * 200, 4)
    assert metadata["sha256"] == files.hash_file(PENDULUM_EXPERT)
    assert demonstrations.mean_return == pytest.approx(metadata["mean_return"], abs=0.01)
    assert len(demonstrations.notes) == 1


@given(
    seed=st.integers(0, 10_000),
    velocity_gain=st.sampled_from([-1, 0, 1]),
    is_misaligned=st.booleans(),
    dtype=st.sampled_from(["f2", "f4", "f8", ">f8", "g"]),
    order=st.sampled_from("CF"),
)
def test_loader_recovers_pairs_from_any_array_layout(
    path, seed, velocity_gain, is_misaligned, dtype, order
):
    observations, actions, mean_return = record_episodes(seed, velocity_gain)
    stored_observations = observations[:, 1:] if is_misaligned else observations[:, :-1]
    rows = np.dstack([stored_observations, actions]).reshape(-1, 4)
    np.save(path, rows.astype(dtype, order=order))
    demonstrations = load_pendulum_file(path)
    expected = np.dstack([observations[:, :-1], actions.clip(-2, 2)]).reshape(-1, 4)
    np.testing.assert_allclose(demonstrations.pairs, expected, atol=5e-3)
    assert demonstrations.mean_return == pytest.approx(mean_return, rel=1e-3)
    notes = " ".join(demonstrations.notes)
    assert ("realigned" in notes) == is_misaligned
    assert "Clipped" in notes
    assert "expert has failed" in notes


def test_loader_realigns_smooth_actions(path):
    episodes = EXPERT_ROWS.reshape(50, 200, 4)
    np.save(path, np.dstack([episodes[:, 1:, :3], episodes[:, :-1, 3:]]).reshape(-1, 4))
    expected = episodes[:, :-1].reshape(-1, 4)
    np.testing.assert_allclose(load_pendulum_file(path).pairs, expected, atol=1e-4)


def test_loader_skips_pickled_infos_in_npz(path):
    observations, actions, mean_return = record_episodes(seed=0, velocity_gain=0)
    archive = serialize_npz(
        obs=observations.reshape(-1, 3),
        acts=actions.reshape(-1, 1),
        indices=[200, 400],
        infos=np.array([UnpicklingDetector()]),
    )
    path.write_bytes(archive)
    demonstrations = load_pendulum_file(path)
    np.testing.assert_array_equal(demonstrations.observations, np.vstack(observations[:, :-1]))
    assert demonstrations.mean_return == pytest.approx(mean_return, rel=1e-4)


def test_loader_keeps_shuffled_rows_without_mean_return(path):
    shuffled_rows = np.random.default_rng(0).permutation(EXPERT_ROWS)
    np.save(path, shuffled_rows)
    demonstrations = load_pendulum_file(path)
    np.testing.assert_array_equal(demonstrations.pairs, shuffled_rows)
    assert demonstrations.mean_return is None


def test_loader_warns_about_rescaled_actions(path):
    np.save(path, EXPERT_ROWS / [1, 1, 1, 2])
    assert "rescaled" in load_pendulum_file(path).notes[-1]


INVALID_FILES_BY_MESSAGE = {
    "0 bytes": b"",
    "truncated": serialize_npy(EXPERT_ROWS)[:5000],
    "truncated or damaged": serialize_npz(obs=EXPERT_ROWS)[:500],
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 160128\n",
    "pickled objects": serialize_npy(np.array([UnpicklingDetector()])),
    "neither a NumPy": b"the expert\n",
    r"shape \(4, 10000\)": serialize_npy(EXPERT_ROWS.T),
    r"shape \(\)": serialize_npy(1.0),
    "empty array": serialize_npy(EXPERT_ROWS[:0]),
    "NaN.*row 2": serialize_npy(np.vstack([EXPERT_ROWS[:2], [1, 0, np.nan, 0]])),
    "int64": serialize_npy(EXPERT_ROWS.astype("int64")),
    "cosine and a sine": serialize_npy(EXPERT_ROWS[:, ::-1]),
    "has the arrays obs, but needs obs, acts": serialize_npz(obs=EXPERT_ROWS),
    "do not fit": serialize_npz(obs=EXPERT_ROWS[:, :3], acts=EXPERT_ROWS[:, 3:], indices=[200]),
}


@pytest.mark.parametrize("message_pattern", INVALID_FILES_BY_MESSAGE)
def test_invalid_file_raises_one_line_error(path, message_pattern):
    path.write_bytes(INVALID_FILES_BY_MESSAGE[message_pattern])
    with pytest.raises(KitError, match=message_pattern) as error_info:
        load_pendulum_file(path)
    assert "\n" not in str(error_info.value)


def test_pickle_is_not_loaded(path):
    path.write_bytes(pickle.dumps(UnpicklingDetector()))
    with pytest.raises(KitError, match="is a pickle"):
        load_pendulum_file(path)


def test_loader_rejects_archive_above_uncompressed_size_limit(path, monkeypatch):
    monkeypatch.setattr(recording, "MAX_BYTES", 10_000)
    path.write_bytes(serialize_npz(obs=np.zeros(10_000)))
    with pytest.raises(KitError, match="the limit is 10,000"):
        load_pendulum_file(path)


SMALL_FILES = [
    serialize_npy(EXPERT_ROWS[:3]),
    serialize_npz(obs=EXPERT_ROWS[:3, :3], acts=EXPERT_ROWS[:2, 3:], indices=np.zeros(0, int)),
]


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(SMALL_FILES), st.integers(0, 255))
@pytest.mark.slow
def test_corrupt_byte_raises_kit_error_or_gives_finite_pairs(path, original, byte_value):
    for offset in range(0, len(original), 3):
        path.write_bytes(original[:offset] + bytes([byte_value]) + original[offset + 1 :])
        try:
            assert np.isfinite(load_pendulum_file(path).pairs).all()
        except KitError as error:
            assert path.name in str(error)
