"""Draws the three Ant bodies for the handout, from the geometry that MuJoCo compiles."""

from pathlib import Path

import mujoco
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from common.environments.locomotion import RESIZED_LEGS, make_robot
from common.reporting.colors import COLORS, RANDOM_COLOR

IMAGE_PATH = Path(__file__).with_name("bodies.png")
POINTS_PER_METRE = 76


def _draw_top_view(axes: Axes, leg_length_percent: int) -> None:
    robot = make_robot("Ant", leg_length_percent / 100)
    model = robot.unwrapped.model  # type: ignore[attr-defined]
    pose = mujoco.MjData(model)
    mujoco.mj_kinematics(model, pose)
    resized_body_ids = [model.body(name).id for name in RESIZED_LEGS]
    for geom_id in np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_CAPSULE):
        radius, half_length, _ = model.geom_size[geom_id]
        direction = pose.geom_xmat[geom_id].reshape(3, 3)[:, 2]
        endpoints = pose.geom_xpos[geom_id] + np.outer([-half_length, half_length], direction)
        body_id = model.geom_bodyid[geom_id]
        is_resized = body_id in resized_body_ids or model.body_parentid[body_id] in resized_body_ids
        axes.plot(
            endpoints[:, 0],
            endpoints[:, 1],
            "-o",
            color=COLORS[1] if is_resized else COLORS[0],
            linewidth=2 * radius * POINTS_PER_METRE,
            solid_capstyle="round",
            markerfacecolor="white",
            markersize=4,
        )
    axes.add_patch(Circle((0, 0), model.geom("torso_geom").size[0], color=COLORS[0], zorder=3))
    axes.annotate(
        "forward",
        xy=(1, 0),
        xytext=(0.33, 0),
        va="center",
        color=RANDOM_COLOR,
        arrowprops={"arrowstyle": "->", "color": RANDOM_COLOR},
        size=8,
    )
    axes.set(title=f"{leg_length_percent}%", xlim=(-1, 1), ylim=(-1, 1), aspect="equal")
    axes.axis("off")


def main() -> None:
    figure = Figure((7, 2.4), dpi=150, layout="constrained")
    for axes, leg_length_percent in zip(figure.subplots(1, 3), (100, 75, 50), strict=True):
        _draw_top_view(axes, leg_length_percent)
    figure.savefig(IMAGE_PATH)


if __name__ == "__main__":
    main()
