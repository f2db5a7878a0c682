"""gymnasium's MuJoCo robots with the labs' options, and an Ant with two resized legs."""

from __future__ import annotations

import tempfile
import warnings
from importlib.resources import files
from pathlib import Path
from typing import Any

import gymnasium

from common.errors import KitError

ROBOT_OPTIONS: dict[str, dict[str, Any]] = {
    "Ant": {"include_cfrc_ext_in_observation": False},
    "HalfCheetah": {},
    "Hopper": {},
    "Humanoid": {
        f"include_{component}_in_observation": False
        for component in ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")
    },
    "Walker2d": {},
}
"""The `gymnasium.make` options for version 5 of each robot, keyed by robot name.

The options restrict the observations to positions and velocities.
"""

RESIZED_LEGS = ("aux_1", "aux_2")
"""The names of the Ant's thigh bodies to resize: the adjacent front left and front right legs."""


def make_robot(name: str, length_scale: float = 1.0) -> gymnasium.Env[Any, Any]:
    """Create a robot of `ROBOT_OPTIONS`. `length_scale` scales the Ant's `RESIZED_LEGS`."""
    try:
        import mujoco
    except ImportError as error:
        raise KitError(f'{name} needs MuJoCo: pip install "gymnasium[mujoco]"') from error
    mujoco.set_mju_user_warning(_forward_mujoco_warning)
    if length_scale == 1:
        return gymnasium.make(f"{name}-v5", **ROBOT_OPTIONS[name])

    ant_spec = mujoco.MjSpec.from_file(str(files("gymnasium") / "envs/mujoco/assets/ant.xml"))
    for thigh in map(ant_spec.body, RESIZED_LEGS):
        shin = thigh.first_body()
        shin.pos *= length_scale
        for body in (thigh, shin):
            body.first_geom().fromto *= length_scale
    with tempfile.TemporaryDirectory() as directory:
        xml_path = Path(directory, "ant.xml")
        xml_path.write_text(ant_spec.to_xml(), encoding="utf-8")
        return gymnasium.make("Ant-v5", xml_file=str(xml_path), **ROBOT_OPTIONS[name])


def _forward_mujoco_warning(message: str) -> None:
    """Reissue a MuJoCo warning, except the one about `settotalmass` in gymnasium's HalfCheetah."""
    if "settotalmass" not in message:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
