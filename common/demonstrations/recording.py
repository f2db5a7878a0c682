"""The result type and the size limit that all readers of demonstrations share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common.arrays import Array
from common.errors import KitError

MAX_BYTES = 2**30
"""The maximum size in bytes of a file, a dataset directory, or an uncompressed `.npz` file."""


class Recording(NamedTuple):
    """A file's contents before validation. A field that the file does not store is None."""

    rows: Array
    """Each row is an observation, then its action, unless `column_names` gives another order."""
    lengths: Array | None = None
    """The number of rows of each episode, in order."""
    terminal: Array | None = None
    """For each episode, true if it terminated and false if it was truncated."""
    mean_return: float | None = None
    may_flag_timeouts: bool = False
    """Whether `terminal` may also be true for an episode that a time limit truncated."""
    column_names: tuple[str, ...] = ()
    """The part that each column belongs to, such as "observation.position", if it is stored."""

    @classmethod
    def from_episodes(
        cls,
        observations: Sequence[Any],
        actions: Sequence[Any],
        rewards: Sequence[Array] | None = None,
        terminal: Array | None = None,
    ) -> Recording:
        """Build a recording from each episode's array, or its nested dicts and tuples of arrays.

        An observation after an episode's last action is dropped.
        """
        episodes = []
        parts: dict[str, Array] = {}
        for episode_observations, episode_actions in zip(observations, actions, strict=True):
            action_parts = _flatten_parts(episode_actions, "action")
            step_count = min(map(len, action_parts.values()))
            parts = _flatten_parts(episode_observations, "observation") | action_parts
            episodes.append(np.hstack([parts[name][:step_count] for name in sorted(parts)]))
        names = tuple(name for name in sorted(parts) for _ in range(parts[name].shape[1]))
        return cls(
            rows=np.concatenate(episodes, dtype=np.float32),
            lengths=np.array([len(episode) for episode in episodes]),
            terminal=terminal,
            mean_return=None if rewards is None else float(np.mean(list(map(np.sum, rewards)))),
            column_names=names,
        )


def check_size_limit(byte_count: int, path: Path) -> None:
    if byte_count > MAX_BYTES:
        raise KitError(
            f"{path} holds {byte_count:,} bytes; the limit is {MAX_BYTES:,}. Keep fewer episodes."
        )


def _flatten_parts(values: Any, name: str) -> dict[str, Array]:
    """Return each array in `values` with one row for each step, keyed by its path below `name`."""
    if not isinstance(values, Mapping | tuple):
        return {name: np.reshape(values, (len(values), -1))}
    parts: dict[str, Array] = {}
    for key, child in values.items() if isinstance(values, Mapping) else enumerate(values):
        parts |= _flatten_parts(child, f"{name}.{key}")
    return parts
