"""Reads LeRobot's Parquet files, which have one row for each step."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from common.arrays import Array
from common.demonstrations.recording import Recording, check_size_limit
from common.errors import KitError

REQUIRED_COLUMNS = ("episode_index", "frame_index", "action")
OBSERVATION_PREFIX = "observation."
REWARD_COLUMN = "next.reward"


def read_lerobot(*paths: Path) -> Recording:
    """Read the files `paths` as one dataset. Encoded images and videos are not read."""
    from pyarrow import parquet

    if not paths:
        raise KitError("The LeRobot dataset has no Parquet files under data/.")
    dataset = parquet.ParquetDataset(list(paths))
    names = dataset.schema.names
    observation_names = [
        field.name
        for field in dataset.schema
        if field.name.startswith(OBSERVATION_PREFIX) and _is_numeric(field.type)
    ]
    if not (observation_names and set(REQUIRED_COLUMNS) <= set(names)):
        raise KitError(
            f"{paths[0]} is a Parquet file with the columns {', '.join(names)}. LeRobot's layout "
            f"needs {', '.join(REQUIRED_COLUMNS)}, and numbers such as observation.state."
        )
    row_groups = [group for fragment in dataset.fragments for group in fragment.row_groups]
    check_size_limit(sum(group.total_byte_size for group in row_groups), paths[0])
    reward_names = [REWARD_COLUMN] if REWARD_COLUMN in names else []
    table = dataset.read([*REQUIRED_COLUMNS, *observation_names, *reward_names])
    table = table.sort_by([("episode_index", "ascending"), ("frame_index", "ascending")])
    split_indices = np.flatnonzero(np.diff(table["episode_index"].to_numpy())) + 1

    def split_column(name: str) -> list[Array]:
        return np.split(np.array(table[name].to_pylist(), np.float32), split_indices)

    keys = [name.removeprefix(OBSERVATION_PREFIX) for name in observation_names]
    episodes = zip(*map(split_column, observation_names), strict=True)
    return Recording.from_episodes(
        observations=[dict(zip(keys, parts, strict=True)) for parts in episodes],
        actions=split_column("action"),
        rewards=split_column(REWARD_COLUMN) if reward_names else None,
    )


def _is_numeric(column_type: Any) -> bool:
    """Return whether the Arrow type `column_type` is a number, or nested lists of numbers."""
    from pyarrow import types

    column_type = getattr(column_type, "storage_type", column_type)
    if hasattr(column_type, "value_type"):
        return _is_numeric(column_type.value_type)
    return bool(types.is_primitive(column_type) and not types.is_temporal(column_type))
