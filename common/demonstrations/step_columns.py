"""Splits a table of steps into episodes, by its columns of episode ids and end flags."""

from __future__ import annotations

from enum import Enum

import numpy as np

from common.arrays import Array
from common.demonstrations.recording import Recording


class ColumnRole(Enum):
    """The role of a column that is neither an observation nor an action.

    Each value is a regular expression that matches the column's normalized header.
    """

    EPISODE = r"(episode|traj|trajectory)(id|index|number)?"
    REWARD = r"rewards?|rews?"
    TERMINATED = r"terminated|terminals?|terminations?"
    TRUNCATED = r"truncated|truncations?|timeouts?"
    DONE = r"dones?"
    UNUSED = r"|t|time|(time)?step|index|unnamed\d+|next.*"


END_FLAG_ROLES = {ColumnRole.TERMINATED, ColumnRole.TRUNCATED, ColumnRole.DONE}


def split_episodes(rows: Array, columns_by_role: dict[ColumnRole, Array]) -> Recording:
    """Derive the episodes' lengths, terminations and mean return from `columns_by_role`."""
    roles = columns_by_role.keys()
    if roles.isdisjoint({ColumnRole.EPISODE, *END_FLAG_ROLES}):
        return Recording(rows)
    is_last_row = np.arange(len(rows)) == len(rows) - 1
    for role in roles & END_FLAG_ROLES:
        is_last_row |= columns_by_role[role] != 0
    if ColumnRole.EPISODE in roles:
        is_last_row[:-1] |= np.diff(columns_by_role[ColumnRole.EPISODE]) != 0
    lengths = np.diff(np.flatnonzero(is_last_row), prepend=-1)

    terminal = None
    if ColumnRole.TERMINATED in roles:
        terminal = columns_by_role[ColumnRole.TERMINATED][is_last_row] != 0
    elif ColumnRole.TRUNCATED in roles:
        terminal = columns_by_role[ColumnRole.TRUNCATED][is_last_row] == 0

    has_all_ends = (
        ColumnRole.EPISODE in roles
        or ColumnRole.DONE in roles
        or roles >= {ColumnRole.TERMINATED, ColumnRole.TRUNCATED}
    )
    mean_return = None
    if has_all_ends and ColumnRole.REWARD in roles:
        mean_return = float(columns_by_role[ColumnRole.REWARD].sum()) / len(lengths)
    return Recording(rows, lengths, terminal, mean_return)
