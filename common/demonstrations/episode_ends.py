"""Finds where the demonstrations' episodes end, and whether they terminated or were truncated."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from common.arrays import Array
from common.demonstrations.recording import Recording
from common.demonstrations.replay import estimate_stride, is_mujoco_task, replay_steps
from common.environments.base import Environment
from common.normalization import Statistics

RESET_SAMPLE_COUNT = 200
"""The number of resets from which the range of the initial observations is estimated."""
RESET_RANGE_MARGIN = 0.25
"""The margin on each side of the initial observations' range, as a fraction of its width."""
MIN_EPISODES = 3
"""The minimum number of episodes whose lengths can rule out truncation by a time limit."""


class EpisodeEnds(NamedTuple):
    """Two arrays with one flag for each row of the demonstrations."""

    done: Array
    """True for a row whose successor step is not the next row, such as an episode's last row."""
    terminated: Array
    """True for a step that ends in a terminal state. For subsampled rows, 1 / stride instead."""

    @classmethod
    def from_episodes(cls, lengths: Array, terminations: Array) -> EpisodeEnds:
        """Build the per-row flags from the per-episode arrays `lengths` and `terminations`."""
        done, terminated = np.zeros((2, lengths.sum()), bool)
        last_row_indices = np.cumsum(lengths) - 1
        done[last_row_indices] = True
        terminated[last_row_indices] = terminations
        return cls(done, terminated)


def _split_at_horizon(recording: Recording, horizon: int) -> Recording:
    """Split each episode that is longer than `horizon`: a file may flag only its terminations."""
    lengths = np.asarray(recording.lengths)
    last_indices = np.cumsum(np.ceil(lengths / horizon).astype(int)) - 1
    split_lengths = np.full(last_indices[-1] + 1, horizon)
    split_lengths[last_indices] = (lengths - 1) % horizon + 1
    terminal = None
    if recording.terminal is not None:
        terminal = np.zeros(len(split_lengths), bool)
        terminal[last_indices] = recording.terminal
    return recording._replace(lengths=split_lengths, terminal=terminal)


def find_episode_ends(
    recording: Recording, environment: Environment
) -> tuple[EpisodeEnds | None, list[str]]:
    """Return the ends of the episodes of `recording`, or None if unknown, and notes on them."""
    recording = _split_at_horizon(recording, environment.horizon)
    lengths = np.asarray(recording.lengths)
    stride = estimate_stride(recording.rows, lengths, environment)
    ends = None
    description = "episodes"
    if stride is not None and stride > 1:
        description = "subsampled episodes"
        ends = _find_subsampled_ends(recording, environment, stride)
    elif (terminations := _find_terminations(recording, environment, stride == 1)) is not None:
        ends = EpisodeEnds.from_episodes(lengths, terminations)
    if ends is None:
        return None, []
    terminated_count = np.count_nonzero(ends.terminated)
    return ends, [f"Found {len(lengths):,} {description}, of which {terminated_count:,} terminate."]


def _find_terminations(
    recording: Recording, environment: Environment, is_replayable: bool
) -> Array | None:
    """Return whether each episode terminated, or None if that cannot be determined.

    An episode that is shorter than the horizon may also have been truncated or subsampled.
    """
    pairs = recording.rows
    lengths = np.asarray(recording.lengths)
    has_flags = recording.terminal is not None
    ends_early: Array = lengths < environment.horizon
    if recording.terminal is not None:
        ends_early &= recording.terminal.astype(bool)
    if not ends_early.any() or (has_flags and not recording.may_flag_timeouts):
        return ends_early

    last_steps = replay_steps(pairs[np.cumsum(lengths) - 1], environment)
    if last_steps is not None and is_replayable:
        terminations: Array = ends_early & last_steps.terminated
        return terminations
    if _has_shorter_time_limit(lengths, environment.horizon):
        return None
    if has_flags:
        return ends_early
    if last_steps is not None or len(lengths) < MIN_EPISODES:
        return None
    # If only the last episode is short, the recording was stopped during it.
    ends_early[-1] &= ends_early[:-1].any()
    return ends_early


def _find_subsampled_ends(
    recording: Recording, environment: Environment, stride: float
) -> EpisodeEnds | None:
    """Return the ends of episodes that keep one of about `stride` steps, or None if unknown.

    A MuJoCo task terminates only on failure, so without flags its longest episodes count as
    truncated. A termination has the weight 1 / stride, so that it is no more frequent among the
    rows than among the expert's steps.
    """
    lengths = np.asarray(recording.lengths)
    if recording.terminal is not None and not recording.may_flag_timeouts:
        terminations = recording.terminal.astype(bool)
    elif is_mujoco_task(environment):
        terminations = lengths < lengths.max() - 1
    else:
        return None
    if not terminations.all():  # A periodic motion makes the replay's estimate too low.
        stride = max(stride, environment.horizon / lengths.max())
    terminated = EpisodeEnds.from_episodes(lengths, terminations).terminated
    return EpisodeEnds(done=np.ones(len(terminated), bool), terminated=terminated / stride)


def infer_episode_lengths(pairs: Array, environment: Environment) -> Array | None:
    """Return the episode lengths of `pairs`, or None if the rows are not consecutive steps.

    An episode starts at a row that a reset could produce and that does not follow from the
    previous row.
    """
    may_be_start = _is_in_reset_range(pairs[:, : environment.observation_size], environment)
    is_discontinuity = _find_discontinuities(pairs, may_be_start, environment.observation_size)
    if is_discontinuity is None:
        return None

    start_indices = [0]
    for index in np.flatnonzero(may_be_start)[1:]:
        if is_discontinuity[index] or index - start_indices[-1] == environment.horizon:
            start_indices.append(index)
    lengths = np.diff(start_indices, append=len(pairs))
    return lengths if lengths.max() <= environment.horizon and np.median(lengths) > 2 else None


def _find_discontinuities(pairs: Array, may_be_start: Array, observation_size: int) -> Array | None:
    """Flag the rows of `pairs` that a linear dynamics model fails to predict from the previous row.

    Return None if `may_be_start[0]` is false, or if there are too few rows to fit the model.
    """
    mean, std = Statistics.from_rows(pairs)
    features = np.column_stack([(pairs - mean) / std, np.ones(len(pairs))]).astype(np.float64)
    inputs = features[:-1]
    targets = features[1:, :observation_size]
    is_transition = ~may_be_start[1:]
    if not may_be_start[0] or is_transition.sum() < 5 * features.shape[1]:
        return None
    dynamics = np.linalg.lstsq(inputs[is_transition], targets[is_transition], rcond=1e-6)[0]
    errors = np.linalg.norm(inputs @ dynamics - targets, axis=1)
    # The model can be far more accurate near the initial states than elsewhere.
    leaves_reset_range = is_transition & may_be_start[:-1]
    typical_error = min(
        np.quantile(errors[is_transition], 0.95), np.quantile(errors[leaves_reset_range], 0.95)
    )
    return np.append(True, errors > 2 * typical_error + 1e-3)


def _has_shorter_time_limit(lengths: Array, horizon: int) -> bool:
    """Return whether `lengths` suggests a time limit below `horizon`.

    The criterion is that several episodes have (nearly) the maximum length, as truncated or
    subsampled episodes do.
    """
    max_length = lengths.max()
    is_tied = np.sum(lengths == max_length) > 1 or np.mean(lengths >= max_length - 1) > 0.5
    return bool(max_length < horizon and is_tied)


def _is_in_reset_range(observations: Array, environment: Environment) -> Array:
    """Return whether a reset of `environment` could produce each of `observations`: (rows,)."""
    initial_observations = []
    for seed in range(RESET_SAMPLE_COUNT):
        environment.reset(seed)
        initial_observations.append(np.asarray(environment.observe())[0])
    low = np.min(initial_observations, axis=0)
    high = np.max(initial_observations, axis=0)
    margin = RESET_RANGE_MARGIN * (high - low) + 1e-3 * np.abs(high) + 1e-6
    is_in_range = (observations >= low - margin) & (observations <= high + margin)
    is_row_in_range: Array = is_in_range.all(axis=1)
    return is_row_in_range
