"""Reads a directory with one file of observations and one of actions, each a table or an array."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from common.arrays import Array
from common.demonstrations.archives import ROLES_BY_KEY
from common.demonstrations.recording import Recording, check_size_limit
from common.errors import KitError

NAME_PATTERNS = {"observation": r"obs|observations?|states?", "action": r"acs|acts?|actions?"}
"""The regular expression for a word in the name of each file."""
SUFFIXES = (".npy", ".csv", ".tsv", ".txt")


def read_separate_files(directory: Path) -> Recording:
    """Read the observations and actions, and any files of flags such as `terminals.npy`."""
    from common.demonstrations import tables  # This import is slow.

    paths = {kind: _find_file(directory, kind) for kind in NAME_PATTERNS}
    for path in sorted(directory.iterdir()):
        if path.suffix.lower() in SUFFIXES and path.stem.lower() in ROLES_BY_KEY:
            paths[path.stem.lower()] = path
    header = []
    blocks = []
    for kind, path in paths.items():
        check_size_limit(path.stat().st_size, path)
        names: list[str] = []
        if path.suffix.lower() == ".npy":
            values: Array = np.load(path, allow_pickle=False)
            values = values.reshape(len(values), -1)
        else:
            names, values = tables.read_cells(path, min_columns=1)
        names = names or [kind] * values.shape[1]
        header += [name if tables.find_column_role(name) else kind for name in names]
        blocks.append(values)
        if len(values) != len(blocks[0]):
            raise KitError(
                f"{directory} has {len(blocks[0]):,} observations, and {len(values):,} rows in "
                f"{path.name}. Each file needs one row for each step, and no final observations."
            )
    return tables.build_recording(header, np.concatenate(blocks, axis=1, dtype=np.float64))


def _find_file(directory: Path, kind: str) -> Path:
    """Return the only file in `directory` whose name has a word for `kind`."""
    pattern = rf"(?<![a-z])(?<!next.)({NAME_PATTERNS[kind]})(?![a-z])"
    paths = [
        path
        for path in sorted(directory.iterdir())
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
        if re.search(pattern, path.stem.lower())
    ]
    if len(paths) > 1:
        names = ", ".join(path.name for path in paths)
        raise KitError(f"{directory} has several files of {kind}s: {names}. Keep one.")
    if not paths:
        raise KitError(
            f"{directory} is a directory, but not a dataset of Minari, `imitation` or LeRobot, and "
            f"it has no file such as {kind}s.csv or {kind}s.npy."
        )
    return paths[0]
