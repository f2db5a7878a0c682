"""Reads the `.npz` layouts of `imitation`, stable-baselines, OpenAI's baselines and D4RL."""

from __future__ import annotations

import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from common.demonstrations.recording import Recording, check_size_limit
from common.demonstrations.step_columns import ColumnRole, split_episodes
from common.errors import KitError

ROLES_BY_KEY = {
    "rewards": ColumnRole.REWARD,
    "terminals": ColumnRole.TERMINATED,
    "terminations": ColumnRole.TERMINATED,
    "timeouts": ColumnRole.TRUNCATED,
    "truncations": ColumnRole.TRUNCATED,
    "dones": ColumnRole.DONE,
}
"""The role of each optional array beside `observations` and `actions`."""


def _read_imitation_archive(archive: NpzFile, path: Path) -> Recording:
    """Read the `imitation` layout, in which `indices` splits `acts` into episodes.

    `obs` has one extra row for each episode: the final observation.
    """
    observations = archive["obs"]
    actions = archive["acts"]
    split_indices = archive["indices"].astype(int)
    is_consistent = (
        split_indices.ndim == 1
        and len(observations) == len(actions) + len(split_indices) + 1
        and np.all(np.diff([0, *split_indices, len(actions)]) > 0)
    )
    if not is_consistent:
        raise KitError(
            f"In {path}, obs {observations.shape}, acts {actions.shape} and indices "
            f"{split_indices.shape} do not fit: indices must split acts into episodes, each with "
            "one more row in obs."
        )
    extra_row_counts = np.arange(len(split_indices)) + 1
    recording = Recording.from_episodes(
        observations=np.split(observations, split_indices + extra_row_counts),
        actions=np.split(actions, split_indices),
        rewards=np.split(archive["rews"], split_indices) if "rews" in archive else None,
    )
    # `imitation` sets `terminal` for every episode, even for one that a time limit truncated.
    is_all_terminal = "terminal" in archive and bool(archive["terminal"].all())
    return recording._replace(may_flag_timeouts=is_all_terminal)


def _read_stable_baselines_archive(archive: NpzFile, path: Path) -> Recording:
    """Read the stable-baselines layout, where `episode_starts` flags each episode's first row."""
    observations = archive["obs"]
    actions = archive["actions"]
    is_episode_start = archive["episode_starts"]
    if not len(observations) == len(actions) == len(is_episode_start):
        raise KitError(
            f"In {path}, obs has {len(observations):,} rows, actions {len(actions):,} and "
            f"episode_starts {len(is_episode_start):,}; the numbers must be equal."
        )
    split_indices = np.flatnonzero(is_episode_start[1:]) + 1
    return Recording.from_episodes(
        observations=np.split(observations, split_indices),
        actions=np.split(actions, split_indices),
        rewards=np.split(archive["rewards"], split_indices) if "rewards" in archive else None,
    )


def _read_baselines_archive(archive: NpzFile, path: Path) -> Recording:
    """Read the OpenAI baselines layout, in which `obs` and `acs` are (episodes, steps, ...)."""
    observations = archive["obs"]
    actions = archive["acs"]
    if observations.ndim < 3 or observations.shape[:2] != actions.shape[:2]:
        raise KitError(
            f"In {path}, obs {observations.shape} and acs {actions.shape} must both start with "
            "(episodes, steps)."
        )
    returns = list(archive["ep_rets"]) if "ep_rets" in archive else None
    return Recording.from_episodes(list(observations), list(actions), returns)


def read_plain_arrays(arrays: Mapping[str, Any], path: Path) -> Recording:
    """Read `observations` and `actions`, with a row for each step as in D4RL, or by episode.

    D4RL flags an episode's last row in `terminals` or `timeouts`. Arrays by episode have the shape
    (episodes, steps, ...), and `observations` may have one more step.
    """
    observations = arrays["observations"]
    actions = arrays["actions"]
    columns = {role: np.ravel(arrays[key]) for key, role in ROLES_BY_KEY.items() if key in arrays}
    has_flags = bool(columns.keys() - {ColumnRole.REWARD})
    has_episode_axis = not has_flags and np.ndim(observations) > 2 and actions.ndim > 1
    if has_episode_axis and observations.shape[1] - actions.shape[1] in (0, 1):
        rewards = list(arrays["rewards"]) if columns else None
        return Recording.from_episodes(list(observations), list(actions), rewards)

    parts = observations.values() if isinstance(observations, Mapping) else [observations]
    row_counts = {len(values) for values in (*parts, actions, *columns.values())}
    if len(row_counts) > 1:
        raise KitError(
            f"The arrays in {path} have {' and '.join(map(str, sorted(row_counts)))} rows; "
            "each must have one row for each step."
        )
    steps = Recording.from_episodes([observations], [actions])
    return split_episodes(steps.rows, columns)._replace(column_names=steps.column_names)


_READERS_BY_KEYS: dict[tuple[str, ...], Callable[[NpzFile, Path], Recording]] = {
    ("obs", "acts", "indices"): _read_imitation_archive,
    ("obs", "actions", "episode_starts"): _read_stable_baselines_archive,
    ("obs", "acs"): _read_baselines_archive,
    ("observations", "actions"): read_plain_arrays,
}


def read_archive(archive: NpzFile, path: Path) -> Recording:
    """Read `archive`, which was opened from `path`, in the layout that its keys indicate."""
    with zipfile.ZipFile(path) as zip_file:
        check_size_limit(sum(member.file_size for member in zip_file.infolist()), path)
    for keys, read_layout in _READERS_BY_KEYS.items():
        if all(key in archive for key in keys):
            recording = read_layout(archive, path)
            return recording._replace(terminal=archive.get("terminal", recording.terminal))
    layouts = "; or ".join(", ".join(keys) for keys in _READERS_BY_KEYS)
    raise KitError(f"{path} has the arrays {', '.join(archive.files)}, but needs {layouts}.")
