"""Reads the dataset directories of Minari, `imitation` and LeRobot, and separate files."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

from common.demonstrations.lerobot import read_lerobot
from common.demonstrations.recording import Recording, check_size_limit
from common.demonstrations.separate_files import read_separate_files
from common.errors import KitError


def _read_minari_dataset(directory: Path) -> Recording:
    import minari

    # Without stored spaces, Minari would get them by running the code that the dataset names.
    metadata = json.loads((directory / "metadata.json").read_bytes())
    if not {"observation_space", "action_space"} <= metadata.keys():
        raise KitError(f"{directory} does not state its spaces; save it with a recent Minari.")
    episodes = list(minari.MinariDataset(directory).iterate_episodes())
    return Recording.from_episodes(
        observations=[episode.observations for episode in episodes],
        actions=[episode.actions for episode in episodes],
        rewards=[episode.rewards for episode in episodes],
        terminal=np.array([episode.terminations[-1] for episode in episodes]),
    )


def _read_imitation_dataset(directory: Path) -> Recording:
    """Read an `imitation` dataset. The `infos` column, with objects pickled as JSON, is skipped."""
    import datasets

    episodes = datasets.load_from_disk(str(directory)).with_format("numpy")
    recording = Recording.from_episodes(
        observations=list(episodes["obs"]),
        actions=list(episodes["acts"]),
        rewards=list(episodes["rews"]) if "rews" in episodes.column_names else None,
        terminal=np.array(list(episodes["terminal"])),
    )
    return recording._replace(may_flag_timeouts=True)


_READERS_BY_MARKER_FILE = {
    "metadata.json": _read_minari_dataset,
    "data/metadata.json": _read_minari_dataset,
    "state.json": _read_imitation_dataset,
    "meta/info.json": lambda meta: read_lerobot(*sorted(meta.parent.glob("data/**/*.parquet"))),
}


def read_dataset_directory(directory: Path) -> Recording:
    for marker_name, read_dataset in _READERS_BY_MARKER_FILE.items():
        marker_path = directory / marker_name
        if not marker_path.is_file():
            continue
        paths = [path for path in directory.rglob("*") if path.suffix != ".mp4"]
        check_size_limit(sum(path.stat().st_size for path in paths), directory)
        return read_dataset(marker_path.parent)
    return read_separate_files(directory)
