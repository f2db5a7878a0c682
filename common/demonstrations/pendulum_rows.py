"""Checks rows of (cos, sin, velocity, torque) against the pendulum's dynamics."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from common.arrays import Array
from common.environments import pendulum
from common.environments.pendulum import HORIZON, MAX_SPEED, MAX_TORQUE, TIME_STEP
from common.errors import KitError

TOLERANCE = 0.02
"""The largest accepted deviation from the dynamics. It allows for rounding to float16."""
MIN_COMPLETE_FRACTION = 0.8
"""The minimum fraction of rows in complete episodes for the mean return to be reported."""
MIN_EXPERT_RETURN = -400.0
"""The mean return below which a warning is shown: many episodes never balanced the pendulum."""


def validate_and_align_rows(rows: Array, path: Path) -> tuple[Array, float | None, list[str]]:
    """Return `rows` with each action aligned to its observation, the mean return, and user notes.

    The mean return is None if less than `MIN_COMPLETE_FRACTION` of the rows form complete episodes.
    """
    is_off_circle = np.abs(np.hypot(rows[:, 0], rows[:, 1]) - 1) > TOLERANCE
    if is_off_circle.any():
        raise KitError(
            f"In {path}, row {is_off_circle.argmax()} does not start with a cosine and a sine. "
            "The columns must be cos, sin, angular velocity and torque, unscaled."
        )

    notes = []
    is_continuation = find_continuations(rows)
    if is_continuation.mean() > 0.5:
        aligned_error = _compute_speed_error(rows, rows[:-1, 3], is_continuation)
        shifted_error = _compute_speed_error(rows, rows[1:, 3], is_continuation)
        if shifted_error < aligned_error / 2:
            rows = _realign_observations(rows, _find_episode_starts(is_continuation))
            notes.append("Each action was stored with the observation after it; realigned them.")
        if min(aligned_error, shifted_error) > TOLERANCE:
            notes.append("Warning: these torques do not explain the motion. Are they rescaled?")

    episode_row_indices = find_complete_episodes(rows)
    if episode_row_indices.size < MIN_COMPLETE_FRACTION * len(rows):
        return rows, None, [*notes, f"Too few rows form whole episodes of {HORIZON} steps."]
    rewards = pendulum.compute_true_reward(pendulum.to_angles(rows), rows[:, 2], rows[:, 3])
    mean_return = float(rewards[episode_row_indices].sum(axis=1).mean())
    if mean_return < MIN_EXPERT_RETURN:
        notes.append("Warning: this expert has failed. A good one scores about -150.")
    return rows, mean_return, notes


def find_continuations(rows: Array) -> Array:
    """Return whether each row's state is reachable in one step from the previous row: (rows,)."""
    previous_rows = rows[:-1]
    speeds = rows[1:, 2]
    angle_changes = np.diff(np.unwrap(pendulum.to_angles(rows).astype(np.float64)))
    # Pendulum-v0 updated the angle before it clipped the speed, so allow more error at the limit.
    is_at_max_speed = np.abs(speeds) > MAX_SPEED - TOLERANCE
    angle_tolerances = np.where(is_at_max_speed, 4 * TOLERANCE, TOLERANCE)
    is_reachable = (
        (np.abs(angle_changes - TIME_STEP * speeds) < angle_tolerances)
        & (speeds > _predict_next_speeds(previous_rows, -MAX_TORQUE) - TOLERANCE)
        & (speeds < _predict_next_speeds(previous_rows, MAX_TORQUE) + TOLERANCE)
    )
    return np.append(False, is_reachable)


def find_complete_episodes(rows: Array) -> Array:
    """Return the row indices of each episode that lasts the full horizon: (episodes, HORIZON)."""
    start_indices = _find_episode_starts(find_continuations(rows))
    is_complete = np.diff(start_indices, append=len(rows)) >= HORIZON
    row_indices: Array = start_indices[is_complete, None] + np.arange(HORIZON)
    return row_indices


def _find_episode_starts(is_continuation: Array) -> Array:
    """Return the index of each episode's first row.

    An episode can continue the previous one by chance, so a run of rows whose length is a multiple
    of `HORIZON` is split into episodes.
    """
    run_starts = np.flatnonzero(~is_continuation)
    run_lengths = np.diff(run_starts, append=len(is_continuation))
    is_merged = (run_lengths > HORIZON) & (run_lengths % HORIZON == 0)
    inner_starts = [
        np.arange(start + HORIZON, start + length, HORIZON)
        for start, length in zip(run_starts[is_merged], run_lengths[is_merged], strict=True)
    ]
    return np.sort(np.concatenate([run_starts, *inner_starts]))


def _predict_next_speeds(rows: Array, torques: Array | float) -> Array:
    speeds: Array = rows[:, 2] + TIME_STEP * pendulum.compute_acceleration(rows[:, 1], torques)
    return np.clip(speeds, -MAX_SPEED, MAX_SPEED)


def _compute_speed_error(rows: Array, torques: Array, is_continuation: Array) -> float:
    """Return the mean absolute error of the next angular velocities predicted from `torques`.

    Only the rows that `is_continuation` flags are included.
    """
    errors = np.abs(_predict_next_speeds(rows[:-1], torques) - rows[1:, 2])
    return float(errors[is_continuation[1:]].mean())


def _realign_observations(rows: Array, start_indices: Array) -> Array:
    """Return `rows` with each observation moved to the next row.

    The initial observations, at `start_indices`, are recovered by inverting one dynamics step.
    """
    first_rows = rows[start_indices]
    angles = pendulum.to_angles(first_rows) - TIME_STEP * first_rows[:, 2]
    accelerations = pendulum.compute_acceleration(np.sin(angles), first_rows[:, 3])
    speeds = first_rows[:, 2] - TIME_STEP * accelerations
    observations = np.roll(rows[:, :3], 1, axis=0)
    observations[start_indices] = pendulum.to_observations(angles, speeds)
    return np.hstack([observations, rows[:, 3:]])
