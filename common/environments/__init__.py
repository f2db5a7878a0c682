"""Vectorized environments: each steps `num_envs` instances of one task at once."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from common.environments import pendulum
from common.environments.base import Environment
from common.errors import KitError

if TYPE_CHECKING:
    from common.environments.spaces import ActionCodec

RESIZABLE_ENVIRONMENTS = (pendulum.NAME, "Ant")
MIN_LENGTH_PERCENT = 5
MAX_LENGTH_PERCENT = 300


def make_environment(
    name: str, num_envs: int, seed: int, staggered: bool = False, horizon: int | None = None
) -> Environment:
    """Create `num_envs` instances of `name`: the TensorFlow Pendulum or a gymnasium environment."""
    base_name, length_percent = parse_environment_name(name)
    length_scale = length_percent / 100
    if base_name == pendulum.NAME:
        horizon = horizon or pendulum.HORIZON
        return pendulum.Pendulum(num_envs, seed, staggered, length_scale, horizon)

    from common.environments.gym import GymEnvironment  # Pendulum starts faster without gymnasium.

    return GymEnvironment(base_name, num_envs, seed, length_scale, horizon)


def training_environment(
    name: str, num_envs: int, rng: np.random.Generator, horizon: int | None = None
) -> Environment:
    """Create an environment for training. `horizon` can shorten its default time limit."""
    seed = sample_training_seed(rng)
    return make_environment(name, num_envs, seed, staggered=True, horizon=horizon)


def sample_training_seed(rng: np.random.Generator) -> int:
    """Return a seed above all evaluation seeds, so that no initial state is shared."""
    return int(rng.integers(2**20, 2**30))


def format_environment_name(base_name: str, length_percent: float) -> str:
    """Return `base_name` with the suffix `@LENGTH_PERCENT`, unless `length_percent` is 100.

    For example, `Ant@50` has two legs of half length, and `Pendulum-v1@50` a rod of half length.
    """
    return base_name if length_percent == 100 else f"{base_name}@{length_percent:g}"


def parse_environment_name(name: str) -> tuple[str, float]:
    """Split `name` into base name and length in percent, inverting `format_environment_name`."""
    base_name, separator, suffix = name.partition("@")
    if not separator:
        return base_name, 100
    if base_name not in RESIZABLE_ENVIRONMENTS:
        resizable_names = " and ".join(RESIZABLE_ENVIRONMENTS)
        raise KitError(f"Only {resizable_names} come in other lengths, not {base_name}.")
    match = re.fullmatch(r"(\d+(?:\.\d+)?)%?", suffix)
    if not (match and MIN_LENGTH_PERCENT <= float(match[1]) <= MAX_LENGTH_PERCENT):
        raise KitError(
            f"The length in {name} must be a percentage from {MIN_LENGTH_PERCENT} to "
            f"{MAX_LENGTH_PERCENT}, such as 50."
        )
    return base_name, float(match[1])


def get_action_codec(environment: Environment) -> ActionCodec | None:
    """Return the converter of the actions of `environment`, or None if they need no conversion."""
    codec: ActionCodec | None = getattr(environment, "action_codec", None)
    if codec is None and environment.is_discrete:
        from common.environments import spaces  # Pendulum starts faster without gymnasium.

        return spaces.create_discrete_codec(len(environment.action_low))
    return None if codec is None or codec.is_identity else codec
