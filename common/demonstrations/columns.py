"""Matches the columns of a recording to an environment's observations and actions."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from common.arrays import Array
from common.demonstrations.recording import Recording
from common.environments import get_action_codec
from common.environments.base import Environment
from common.errors import KitError


def build_demonstration_pairs(
    recording: Recording, environment: Environment, path: Path, environment_name: str
) -> Array:
    """Return the rows of `recording` as the networks' observations and actions."""
    rows = recording.rows
    if recording.column_names:
        indices = [
            index
            for root in ("observation", "action")
            for index in _select_columns(recording.column_names, root, environment, path)
        ]
        rows = rows[:, indices]

    action_codec = get_action_codec(environment)
    observation_codec = getattr(environment, "observation_codec", None)
    action_width = action_codec.column_count if action_codec else len(environment.action_low)
    flat_width = environment.observation_size
    observation_width = observation_codec.column_count if observation_codec else flat_width
    if rows.ndim != 2 or rows.shape[1] - action_width not in (observation_width, flat_width):
        raise KitError(
            f"{path} has shape {rows.shape}, but {environment_name} needs "
            f"(N, {observation_width + action_width}): in each row {observation_width} observation "
            "values, then the action."
        )

    observations, actions = np.hsplit(rows, [-action_width])
    is_flattened = observations.shape[1] == flat_width
    if is_flattened and action_codec is None:
        return rows
    try:
        if observation_codec and not is_flattened:
            observations = observation_codec.encode(observations)
        if action_codec:
            actions = action_codec.encode(actions)
    except KitError as error:
        raise KitError(f"{path}: {error}") from error
    return np.hstack([observations, actions])


def _select_columns(
    column_names: tuple[str, ...], root: str, environment: Environment, path: Path
) -> list[int]:
    """Return the indices of the columns of `root`, "observation" or "action", in row order.

    A recording's parts are matched by name, and those that the environment lacks are dropped.
    """
    codec = getattr(environment, f"{root}_codec", None)
    expected_parts = list(codec.parts) if codec else [root]
    parts = [name for name in dict.fromkeys(column_names) if name.partition(".")[0] == root]
    if len(parts) > 1:
        if not set(expected_parts) <= set(parts):
            raise KitError(
                f"{path} has the parts {', '.join(parts)}, but the environment has "
                f"{', '.join(expected_parts)}. Give it a Dict space with the file's keys, or save "
                "the parts as one array."
            )
        parts = expected_parts
    return [index for part in parts for index, name in enumerate(column_names) if name == part]
