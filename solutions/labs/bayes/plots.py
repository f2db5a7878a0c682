"""Plots Bayesian GAIL's posterior over the pendulum's states."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np

from common.backend import keras, tf
from common.demonstrations import Demonstrations
from common.environments import pendulum
from common.files import save_atomically
from common.reporting.live import is_in_notebook

from ..gail.plots import create_state_heatmap

PLOTTED_STATE_COUNT = 3000


def draw_posterior(
    output_directory: Path,
    compute_logits: Callable[[tf.Tensor], tf.Tensor],
    policy: keras.Model,
    demonstrations: Demonstrations,
) -> None:
    """Save heatmaps of D's mean and standard deviation over the particles as `posterior.png`.

    D is evaluated on a grid of pendulum states, each paired with the action of `policy`.
    """
    # Matplotlib is slow to import, and is needed only after training.
    from matplotlib.figure import Figure

    from common.reporting.figure import draw_panel

    state_grid = pendulum.make_state_grid(angle_count=121, velocity_count=81)
    observations = state_grid.reshape(-1, 3)
    pairs = tf.concat([observations, policy(observations)], axis=1)
    probabilities = np.asarray(tf.sigmoid(compute_logits(pairs)))
    mean_title = f"Mean of D over {len(probabilities)} particles (dots: the expert's states)"
    panels = {
        mean_title: probabilities.mean(axis=0),
        "Their standard deviation": probabilities.std(axis=0),
    }

    stride = max(1, len(demonstrations.pairs) // PLOTTED_STATE_COUNT)
    expert_observations = demonstrations.observations[::stride]
    expert_angles = pendulum.to_angles(expert_observations)
    expert_velocities = expert_observations[:, 2]

    figure = Figure((10, 3.8), layout="constrained")
    for axes, (title, values) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        draw_panel(axes, create_state_heatmap(title, values.reshape(state_grid.shape[:2])))
        axes.scatter(expert_angles, expert_velocities, s=2, c="white", alpha=0.6, lw=0)
    image_path = output_directory / "posterior.png"
    save_atomically(image_path, figure.savefig)
    if is_in_notebook():
        from IPython.display import Image, display

        display(Image(image_path))
