"""Converts a course's demonstrations to the file that replaces the default demonstrations."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np

from common.demonstrations import PENDULUM_EXPERT, load_demonstrations
from common.environments import pendulum
from common.errors import KitError
from common.labs import KIT_ROOT


def build_demonstration_files(path: Path) -> dict[str, bytes]:
    """Return the demonstrations at `path` as a `.npy` file, keyed by its released path."""
    demonstrations = load_demonstrations(path, pendulum.NAME)
    if demonstrations.mean_return is None:
        raise KitError(f"{path} must contain whole episodes, because grading needs their return.")
    buffer = io.BytesIO()
    np.save(buffer, demonstrations.pairs)
    released_path = PENDULUM_EXPERT.resolve().relative_to(KIT_ROOT).as_posix()
    return {released_path: buffer.getvalue()}
