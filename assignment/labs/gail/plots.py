"""Adds a reward heatmap and a swing-up animation to the output of a pendulum run."""

import numpy as np

from common.arrays import Array
from common.environments import pendulum
from common.reporting.records import Panel
from common.reporting.run import Run

from .swing_up import save_gif


def create_state_heatmap(title: str, values: Array) -> Panel:
    """Return a heatmap panel of `values`, a 2D array indexed by (angular velocity, angle)."""
    axes_properties = {
        "title": title,
        "xlabel": "angle (0 is upright)",
        "ylabel": "angular velocity",
        "xticks": [-np.pi, 0, np.pi],
        "xticklabels": [r"$-\pi$", "0", r"$\pi$"],
    }
    imshow_options = {
        "extent": (-np.pi, np.pi, -pendulum.MAX_SPEED, pendulum.MAX_SPEED),
        "origin": "lower",
        "aspect": "auto",
        "interpolation": "bilinear",
    }
    return Panel(values, axes_properties, imshow_options)


class PendulumRun(Run):
    """A `Run` that, on the pendulum only, also plots the reward and animates the swing-up."""

    def make_panel(self) -> Panel | None:
        if self.config.env != pendulum.NAME or self.reward is None:
            return None
        state_grid = pendulum.make_state_grid(angle_count=49, velocity_count=33)
        observations = state_grid.reshape(-1, 3)
        pairs = np.hstack([observations, self.policy(observations)])
        rewards = self.reward(pairs).reshape(state_grid.shape[:2])
        return create_state_heatmap("Its reward for the policy's action", rewards)

    def save_extra_files(self) -> None:
        if self.config.env == pendulum.NAME and not self.label:
            save_gif(self.output_directory / "swing_up.gif", self.evaluator, self.demonstrations)
