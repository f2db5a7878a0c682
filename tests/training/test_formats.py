"""Tests loading the same episodes from each supported format, and inferring the episode ends."""

import csv
import itertools
import pickle
import subprocess
import sys
import textwrap

import gymnasium
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.demonstrations import PENDULUM_EXPERT, load_demonstrations
from common.demonstrations.experts import load_expert_demonstrations
from common.errors import KitError

ENV_NAME = "CartPole-v1"


def record_episode(env, seed, policy):
    """Return the observations, including the final one, the actions, and `terminated`."""
    observations = [env.reset(seed=seed)[0]]
    actions = []
    done = False
    while not done:
        actions.append(policy(observations[-1]))
        observation, _, terminated, truncated, _ = env.step(actions[-1])
        observations.append(observation)
        done = terminated or truncated
    return np.array(observations), np.array(actions), terminated


def record_episodes():
    """Return five episodes. The third reaches the time limit, and the others terminate."""
    env = gymnasium.make(ENV_NAME)
    episodes = [record_episode(env, seed, lambda state: int(state[2] > 0)) for seed in range(4)]
    episodes.insert(2, record_episode(env, 9, lambda state: int(state[2] + state[3] > 0)))
    return episodes


EPISODES = record_episodes()
OBSERVATIONS, ACTIONS, TERMINATIONS = zip(*EPISODES, strict=True)
LENGTHS = [len(actions) for actions in ACTIONS]
ROWS = np.column_stack([np.vstack([episode[:-1] for episode in OBSERVATIONS]), np.hstack(ACTIONS)])
EPISODE_INDICES = np.repeat(np.arange(len(LENGTHS)), LENGTHS)
IS_LAST_ROW = np.diff(EPISODE_INDICES, append=-1) != 0


def save_npy(directory):
    path = directory / "rows.npy"
    np.save(path, ROWS)
    return path


def save_npz(directory, **arrays):
    path = directory / "episodes.npz"
    np.savez(path, **arrays)
    return path


def save_imitation_archive(directory):
    return save_npz(
        directory,
        obs=np.vstack(OBSERVATIONS),
        acts=np.hstack(ACTIONS),
        indices=np.cumsum(LENGTHS)[:-1],
        terminal=[True] * 5,  # `imitation` also stores true for a truncated episode.
    )


def save_stable_baselines_archive(directory):
    is_start = np.roll(IS_LAST_ROW, 1)
    return save_npz(directory, obs=ROWS[:, :4], actions=ROWS[:, 4:], episode_starts=is_start)


def save_imitation_dataset(directory):
    datasets = pytest.importorskip("datasets")
    columns = {
        "obs": list(OBSERVATIONS),
        "acts": list(ACTIONS),
        "infos": [["{}"]] * 5,
        "terminal": [True] * 5,
    }
    path = directory / "final.npz"
    datasets.Dataset.from_dict(columns).save_to_disk(path)
    return path


def save_minari_dataset(directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINARI_DATASETS_PATH", str(directory))
        minari = pytest.importorskip("minari")
        buffers = []
        for observations, actions, terminated in EPISODES:
            is_last_step = np.arange(len(actions)) == len(actions) - 1
            buffer = minari.data_collector.EpisodeBuffer(
                observations=observations,
                actions=actions,
                rewards=np.ones(len(actions)),
                terminations=is_last_step & terminated,
                truncations=is_last_step & (not terminated),
            )
            buffers.append(buffer)
        minari.create_dataset_from_buffers("synthetic-v0", buffers, ENV_NAME)
    return directory / "synthetic-v0"


def save_csv(
    directory, *, separator=",", decimal=".", title="", encoding="utf-8", has_blank_lines=False
):
    path = directory / "steps.csv"
    terminated_flags = IS_LAST_ROW & np.repeat(TERMINATIONS, LENGTHS)
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        if title:
            writer.writerow([title])
        writer.writerow(["Episode", "x", "v", "angle", "spin", "Action", "terminated"])
        for episode, row, terminated in zip(EPISODE_INDICES, ROWS, terminated_flags, strict=True):
            writer.writerow(str(cell).replace(".", decimal) for cell in [episode, *row, terminated])
            if has_blank_lines:
                writer.writerow([])
    return path


def list_d4rl_arrays():
    is_terminal = IS_LAST_ROW & np.array(TERMINATIONS)[EPISODE_INDICES]
    return {
        "observations": ROWS[:, :4],
        "actions": np.hstack(ACTIONS),
        "terminals": is_terminal,
        "timeouts": IS_LAST_ROW & ~is_terminal,
    }


def save_d4rl_archive(directory):
    return save_npz(directory, **list_d4rl_arrays())


def save_archive_without_timeouts(directory):
    arrays = list_d4rl_arrays()
    del arrays["timeouts"]
    return save_npz(directory, **arrays)


def save_d4rl_arrays_separately(directory):
    for name, array in list_d4rl_arrays().items():
        np.save(directory / name, array)
    return directory


def save_d4rl_file(directory):
    with h5py.File(directory / "d4rl.hdf5", "w") as file:
        file.update(list_d4rl_arrays())
    return directory / "d4rl.hdf5"


def save_robomimic_file(directory):
    with h5py.File(directory / "robomimic.hdf5", "w") as file:
        for index, (observations, actions, _) in enumerate(EPISODES, 8):
            file[f"data/demo_{index}/obs/state"] = observations[:-1]
            file[f"data/demo_{index}/actions"] = actions
    return directory / "robomimic.hdf5"


def save_lerobot_dataset(directory):
    """Save the rows in reverse order, in two files."""
    pyarrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    columns = {
        "observation.state": ROWS[:, :4].tolist(),
        "observation.images.top": [{"bytes": b"PNG", "path": ""}] * len(ROWS),
        "observation.language": ["Balance the pole."] * len(ROWS),
        "action": np.hstack(ACTIONS),
        "episode_index": EPISODE_INDICES,
        "frame_index": np.hstack([np.arange(length) for length in LENGTHS]),
    }
    table = pyarrow.table(columns).take(np.arange(len(ROWS))[::-1])
    for name in ("meta", "data/chunk-000"):
        (directory / name).mkdir(parents=True)
    (directory / "meta/info.json").write_text("{}")
    parquet.write_table(table[:100], directory / "data/chunk-000/file-000.parquet")
    parquet.write_table(table[100:], directory / "data/chunk-000/file-001.parquet")
    return directory


def save_separate_tables(directory):
    np.savetxt(directory / "expert_observations.csv", ROWS[:, :4])
    np.savetxt(directory / "Actions.csv", ROWS[:, 4], fmt="%d", header="push", comments="")
    return directory


def save_separate_arrays(directory):
    np.save(directory / "obs.npy", ROWS[:, :4])
    np.save(directory / "next_obs.npy", ROWS[:, :4] + 1)
    np.save(directory / "acts.npy", np.hstack(ACTIONS))
    return directory


def assert_file_matches_episodes(path):
    demonstrations = load_demonstrations(path, ENV_NAME)
    np.testing.assert_allclose(demonstrations.observations, ROWS[:, :4], atol=1e-6)
    np.testing.assert_array_equal(demonstrations.actions, np.eye(2)[np.hstack(ACTIONS)])
    np.testing.assert_array_equal(demonstrations.ends.done, IS_LAST_ROW)
    assert demonstrations.terminated[IS_LAST_ROW].tolist() == [True, True, False, True, True]


@pytest.mark.filterwarnings("ignore:::minari")
@pytest.mark.parametrize(
    "save_episodes",
    [
        save_npy,
        save_imitation_archive,
        save_stable_baselines_archive,
        save_imitation_dataset,
        save_minari_dataset,
        save_csv,
        save_d4rl_archive,
        save_archive_without_timeouts,
        save_d4rl_arrays_separately,
        save_d4rl_file,
        save_robomimic_file,
        save_lerobot_dataset,
        save_separate_tables,
        save_separate_arrays,
    ],
)
def test_every_format_gives_same_pairs_and_ends(tmp_path, save_episodes):
    assert_file_matches_episodes(save_episodes(tmp_path))


@given(
    st.sampled_from([(",", "."), (",", ","), (";", ","), ("\t", "."), (" ", ".")]),
    st.sampled_from(["", "Bjørn's expert, 2027"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.booleans(),
)
def test_csv_reader_accepts_any_dialect_and_encoding(
    tmp_path_factory, dialect, title, encoding, has_blank_lines
):
    separator, decimal = dialect
    path = save_csv(
        tmp_path_factory.mktemp("table"),
        separator=separator,
        decimal=decimal,
        title=title,
        encoding=encoding,
        has_blank_lines=has_blank_lines,
    )
    assert_file_matches_episodes(path)


@pytest.mark.parametrize(
    ("text", "message_pattern"),
    [
        ("0,0,0,0,1\n\n0,0,0,1\n", "Line 3"),
        ("0,0,0,0,1\n0,0,0,0,0.5\n", r"Row 1 .* 0\.5 .* from 0 to 1"),
    ],
    ids=["short line", "fractional action"],
)
def test_csv_error_locates_invalid_row(tmp_path, text, message_pattern):
    path = tmp_path / "invalid.csv"
    path.write_text(text)
    with pytest.raises(KitError, match=message_pattern):
        load_demonstrations(path, ENV_NAME)


@pytest.mark.parametrize(
    ("save_episodes", "format_name"),
    [(save_d4rl_file, "an HDF5 file"), (save_d4rl_archive, "a NumPy archive")],
)
@given(fraction=st.floats(0.01, 0.9))
def test_truncated_file_is_refused_by_format_name(
    tmp_path_factory, save_episodes, format_name, fraction
):
    path = save_episodes(tmp_path_factory.mktemp("truncated"))
    data = path.read_bytes()
    path.write_bytes(data[: int(fraction * len(data))])
    with pytest.raises(KitError, match=f"is {format_name} that is truncated"):
        load_demonstrations(path, ENV_NAME)


def test_loader_reads_arrays_by_episode(tmp_path):
    observations = np.array([episode[:11] for episode in OBSERVATIONS])
    actions = np.array([episode[:10] for episode in ACTIONS])
    np.save(tmp_path / "rows.npy", np.dstack([observations[:, :10], actions]))
    archive_path = save_npz(tmp_path, observations=observations, actions=actions)
    for path in (tmp_path / "rows.npy", archive_path):
        demonstrations = load_demonstrations(path, ENV_NAME)
        np.testing.assert_allclose(demonstrations.observations, np.vstack(observations[:, :10]))
        assert np.flatnonzero(demonstrations.ends.done).tolist() == [9, 19, 29, 39, 49]


def test_separate_files_need_equal_lengths(tmp_path):
    save_separate_arrays(tmp_path)
    np.save(tmp_path / "obs.npy", np.vstack(OBSERVATIONS))
    with pytest.raises(KitError, match=f"{len(ROWS) + 5} observations, and {len(ROWS)} rows"):
        load_demonstrations(tmp_path, ENV_NAME)


def test_printed_pickle_conversion_gives_same_episodes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    episodes = [{"observations": episode[0], "actions": episode[1]} for episode in EPISODES]
    (tmp_path / "expert.pkl").write_bytes(pickle.dumps(episodes))
    with pytest.raises(KitError, match="is a pickle") as error_info:
        load_demonstrations(tmp_path / "expert.pkl", ENV_NAME)
    code = textwrap.dedent(str(error_info.value).partition("\n\n")[2])
    subprocess.run([sys.executable, "-c", code], check=True)
    assert_file_matches_episodes(tmp_path / "demonstrations.npz")


def test_loader_reads_openai_baselines_archive(tmp_path):
    episodes = np.load(PENDULUM_EXPERT).reshape(50, 200, 4)
    path = save_npz(tmp_path, obs=episodes[..., :3], acs=episodes[..., 3:])
    demonstrations = load_demonstrations(path, "Pendulum-v1")
    np.testing.assert_array_equal(demonstrations.pairs, np.vstack(episodes))


def test_mean_return_is_unknown_if_most_episodes_are_incomplete(tmp_path):
    episodes = np.load(PENDULUM_EXPERT).reshape(50, 200, 4)
    np.save(tmp_path / "rows.npy", np.vstack([episodes[0], *episodes[1:9, :150]]))
    assert load_demonstrations(tmp_path / "rows.npy", "Pendulum-v1").mean_return is None


def test_csv_error_names_invalid_cell_in_any_row(tmp_path):
    header, *rows = save_csv(tmp_path).read_text().splitlines()
    path = tmp_path / "invalid.csv"
    for index, invalid_cell in itertools.product([0, 1, 30], ["n/a", "", "1.2.3"]):
        cells = rows[index].split(",")
        cells[3] = invalid_cell
        path.write_text("\n".join([header, *rows[:index], ",".join(cells), *rows[index + 1 :]]))
        message_pattern = f"Line {index + 2} .* '{invalid_cell}' in column 'angle'"
        with pytest.raises(KitError, match=message_pattern):
            load_demonstrations(path, ENV_NAME)


def test_csv_reader_does_not_use_invalid_first_row_as_header(tmp_path):
    header, *rows = save_csv(tmp_path).read_text().splitlines()
    path = tmp_path / "invalid.csv"
    path.write_text("\n".join([header, ",".join(["n/a"] * 7), *rows]))
    with pytest.raises(KitError, match=r"Line 2 .* 'Episode'"):
        load_demonstrations(path, ENV_NAME)


@given(st.integers(15, 300), st.booleans())
def test_truncated_episodes_are_not_terminated(tmp_path_factory, time_limit, has_terminal_flags):
    """The `imitation` library flags every episode as terminal, even a truncated one."""
    actions = [episode[:time_limit] for episode in ACTIONS]
    observations = [episode[: time_limit + 1] for episode in OBSERVATIONS]
    path = save_npz(
        tmp_path_factory.mktemp("truncated"),
        obs=np.vstack(observations),
        acts=np.hstack(actions),
        indices=np.cumsum([len(episode) for episode in actions])[:-1],
        **({"terminal": [True] * 5} if has_terminal_flags else {}),
    )
    ends = load_demonstrations(path, ENV_NAME).ends
    expected = np.array(TERMINATIONS) & (np.array(LENGTHS) <= time_limit)
    assert ends.terminated[ends.done].tolist() == expected.tolist()


@pytest.mark.parametrize("lengths", [[200, 200, 90, 120, 150], [50, 49, 50, 51], [80]])
def test_ends_are_unknown_without_replay_or_distinct_lengths(tmp_path, lengths):
    is_start = np.isin(np.arange(sum(lengths)), np.cumsum([0, *lengths]))
    rows = np.zeros((sum(lengths), 7))
    path = save_npz(tmp_path, obs=rows[:, :6], actions=rows[:, 6:], episode_starts=is_start)
    assert load_demonstrations(path, "Acrobot-v1").ends is None


@pytest.mark.parametrize("has_flags", [False, True])
@pytest.mark.parametrize("stride", [4, 10])
def test_subsampled_rows_are_not_transitions(tmp_path, stride, has_flags):
    env_name = "MountainCarContinuous-v0"
    env = gymnasium.make(env_name)
    episodes = [
        record_episode(
            env, 0, lambda state, force=force: np.float32([np.copysign(force, state[1])])
        )
        for force in (1, 0.6, 0.4)
    ]
    observations = [episode[0][:-1:stride] for episode in episodes]
    path = save_npz(
        tmp_path,
        obs=np.vstack(observations),
        actions=np.vstack([episode[1][::stride] for episode in episodes]),
        episode_starts=np.hstack([np.arange(len(episode)) == 0 for episode in observations]),
        **({"terminal": [True] * 3} if has_flags else {}),
    )
    ends = load_demonstrations(path, env_name).ends
    if not has_flags:  # the episodes may have reached the goal, or the time limit
        assert ends is None
        return
    assert ends.done.all()
    last_rows = np.cumsum([len(episode) for episode in observations]) - 1
    np.testing.assert_array_equal(np.flatnonzero(ends.terminated), last_rows)
    assert ends.terminated[last_rows] == pytest.approx(1 / stride, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("env_name", ["Hopper-v5", "HalfCheetah-v5", "Ant-v5"])
def test_robot_episodes_at_every_20th_step_are_not_transitions(tmp_path, env_name):
    expert = load_expert_demonstrations(env_name)
    path = save_npz(
        tmp_path,
        obs=expert.observations[:4000:20].reshape(4, 50, -1),
        acs=expert.actions[:4000:20].reshape(4, 50, -1),
    )
    ends = load_demonstrations(path, env_name).ends
    assert ends.done.all()
    assert not ends.terminated.any()


@pytest.mark.parametrize("stride", [2, 5, 20])
def test_subsampled_pendulum_rows_are_not_transitions(tmp_path, stride):
    np.save(tmp_path / "rows.npy", np.load(PENDULUM_EXPERT)[::stride])
    assert load_demonstrations(tmp_path / "rows.npy", "Pendulum-v1").ends.done.all()


def test_training_rejects_shuffled_steps(gail, tmp_path):
    path = tmp_path / "shuffled.npy"
    np.save(path, np.random.default_rng(0).permutation(ROWS))
    config = gail.Config(env=ENV_NAME, expert=path, out=tmp_path / "run", live_plot=False)
    with pytest.raises(KitError, match="where their episodes end"):
        gail.main(config)


@pytest.mark.slow
@pytest.mark.parametrize(
    "env_name", ["Hopper-v5", "Walker2d", "Ant", "Acrobot-v1", "MountainCarContinuous-v0"]
)
def test_loader_infers_ends_without_metadata(tmp_path, env_name):
    expected = load_expert_demonstrations(env_name)
    actions = expected.actions.argmax(axis=1) if env_name == "Acrobot-v1" else expected.actions
    path = tmp_path / "rows.npy"
    np.save(path, np.column_stack([expected.observations, actions]))
    np.testing.assert_array_equal(load_demonstrations(path, env_name).ends, expected.ends)
