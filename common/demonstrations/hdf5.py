"""Reads the HDF5 layouts of D4RL and robomimic."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from common.demonstrations.archives import ROLES_BY_KEY, read_plain_arrays
from common.demonstrations.recording import Recording, check_size_limit
from common.errors import KitError

D4RL_KEYS = ("observations", "actions", *ROLES_BY_KEY)
ROBOMIMIC_KEYS = ("obs", "actions", "rewards")
"""robomimic's `dones` is not read: it may flag success or the last step, but not termination."""


def read_hdf5(path: Path) -> Recording:
    import h5py

    byte_count = 0

    def load_group(group: Any, keys: Any) -> dict[str, Any]:
        """Return the arrays and subgroups under `keys`, without following links to other files."""
        nonlocal byte_count
        contents = {}
        for key in keys:
            if not isinstance(group.get(key, getlink=True), h5py.HardLink):
                continue
            item = group[key]
            if isinstance(item, h5py.Group):
                contents[key] = load_group(item, item)
            elif not (item.external or item.is_virtual):
                byte_count += item.nbytes
                check_size_limit(byte_count, path)
                contents[key] = item[()]
        return contents

    with h5py.File(path, "r") as file:
        if "observations" in file and "actions" in file:
            return read_plain_arrays(load_group(file, D4RL_KEYS), path)
        names = [name for name in file.get("data", []) if str(name).startswith("demo_")]
        names.sort(key=lambda name: (len(name), name))
        episodes = [load_group(file["data"][name], ROBOMIMIC_KEYS) for name in names]
    if not episodes or not all(episode.keys() >= {"obs", "actions"} for episode in episodes):
        raise KitError(
            f"{path} is an HDF5 file, but has neither D4RL's `observations` and `actions`, nor "
            "robomimic's `obs` and `actions` in each group data/demo_N."
        )
    has_rewards = all("rewards" in episode for episode in episodes)
    return Recording.from_episodes(
        observations=[episode["obs"] for episode in episodes],
        actions=[episode["actions"] for episode in episodes],
        rewards=[episode["rewards"] for episode in episodes] if has_rewards else None,
    )
