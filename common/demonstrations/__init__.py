"""Loads expert demonstrations from a file, and validates them against an environment."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common.arrays import Array
from common.demonstrations import files, pendulum_rows
from common.demonstrations.columns import build_demonstration_pairs
from common.demonstrations.episode_ends import (
    EpisodeEnds,
    find_episode_ends,
    infer_episode_lengths,
)
from common.environments import make_environment, pendulum
from common.environments.base import Environment
from common.errors import KitError

__all__ = ["PENDULUM_EXPERT", "Demonstrations", "EpisodeEnds", "load_demonstrations"]
PENDULUM_EXPERT = Path(__file__).parents[2] / "expert_data" / "expert_traj.npy"
MIN_CONTINUED_FRACTION = 0.9
"""If fewer of Pendulum's rows lead to the next row, the rows count as subsampled."""


@dataclass(frozen=True)
class Demonstrations:
    """The expert's observations and actions, with one row for each step."""

    pairs: Array
    """(rows, observation size + action size), float32: an observation, then its action."""
    observation_size: int
    mean_return: float | None = None
    """The episodes' mean true return, or None if it is unknown. Training never reads it."""
    notes: tuple[str, ...] = ()
    """A summary of the file and any warnings, to print for the user."""
    ends: EpisodeEnds | None = None
    """Each row's episode-end flags, or None if they are neither stored nor inferable."""

    def require_ends(self) -> EpisodeEnds:
        if self.ends is None:
            raise KitError(
                "The demonstrations do not show where their episodes end, or which ones "
                "terminated: they may be cut at a time limit, subsampled or shuffled. "
                "Give whole episodes in order, as a CSV file with the columns "
                "`episode` and `terminated`, or as an .npz file with an array `terminal`. "
                "`--learner ppo --no-absorbing` trains without that, with a bias for staying alive."
            )
        return self.ends

    @property
    def terminated(self) -> Array:
        return np.zeros(len(self.pairs), bool) if self.ends is None else self.ends.terminated

    @property
    def observations(self) -> Array:
        return self.pairs[:, : self.observation_size]

    @property
    def actions(self) -> Array:
        return self.pairs[:, self.observation_size :]


def load_demonstrations(
    path: Path | None, environment_name: str, environment: Environment | None = None
) -> Demonstrations:
    """Read the file or dataset directory `path`, or `PENDULUM_EXPERT` if it is None.

    Pass `environment` for a lab's custom environment, which `make_environment` cannot create.
    Episode lengths that the file does not store are then not inferred.
    """
    is_pendulum = environment_name == pendulum.NAME
    is_custom_environment = environment is not None
    if path is None and not is_pendulum:
        raise KitError(f"{environment_name} needs demonstrations of its own: pass --expert FILE.")
    path = path or PENDULUM_EXPERT
    recording = files.read_recording(path)
    environment = environment or make_environment(environment_name, 1, seed=0)
    pairs = build_demonstration_pairs(recording, environment, path, environment_name)
    mean_return = recording.mean_return

    notes = []
    if clipped_count := _clip_actions_in_place(pairs, environment):
        notes.append(f"Clipped {clipped_count:,} actions to their bounds, as the environment does.")

    ends = None
    if is_pendulum:
        pairs, mean_return, pendulum_notes = pendulum_rows.validate_and_align_rows(pairs, path)
        notes += pendulum_notes
        is_continued = np.roll(pendulum_rows.find_continuations(pairs), -1)
        if is_continued.mean() < MIN_CONTINUED_FRACTION:  # Only rows at rest seem consecutive.
            is_continued[:] = False
        ends = EpisodeEnds(done=~is_continued, terminated=np.zeros(len(pairs), bool))
    else:
        lengths = recording.lengths
        if lengths is None and not is_custom_environment:
            lengths = infer_episode_lengths(pairs, environment)
        if lengths is not None:
            recording = recording._replace(rows=pairs, lengths=lengths)
            ends, episode_notes = find_episode_ends(recording, environment)
            notes += episode_notes

    return_text = "unknown" if mean_return is None else f"{mean_return:.0f}"
    summary = f"{path.name}: {len(pairs):,} expert steps, mean return {return_text}."
    return Demonstrations(pairs, environment.observation_size, mean_return, (summary, *notes), ends)


def _clip_actions_in_place(pairs: Array, environment: Environment) -> int:
    """Clip the actions of `pairs` to their bounds, and return the number of changed rows."""
    actions = pairs[:, environment.observation_size :]
    is_out_of_bounds = (actions < environment.action_low) | (actions > environment.action_high)
    clipped_count = int(is_out_of_bounds.any(axis=1).sum())
    if clipped_count:
        np.clip(actions, environment.action_low, environment.action_high, out=actions)
    return clipped_count
