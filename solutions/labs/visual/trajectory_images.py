"""Draws trajectories over the images that the policy observed."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from common.arrays import Array
from common.backend import tf
from common.learning.evaluation import Episodes

from .episodes import compute_final_states
from .rooms import GRID_SIZE, render_images

CANVAS_SIZE = 480
DOWNSAMPLE_FACTOR = 2
"""The factor by which the canvas is downsampled after drawing, to anti-alias the lines."""
CODE_COLOURS = "#0072b2 #009e73 #000000 #cc79a7 #e69f00 #56b4e9 #d55e00 #777777".split()


def render_trajectories(
    episodes: Episodes, env_indices: Iterable[int], code_count: int = 1
) -> Array:
    """Return an image of the trajectories of the environments `env_indices`, coloured by code.

    The background is the initial observation of the first environment in `env_indices`.
    """
    env_indices = list(env_indices)
    final_states = compute_final_states(episodes)
    initial_state = tf.constant(episodes.observations[0, env_indices[:1]])
    background = np.asarray(render_images(initial_state)[0], np.uint8)
    image = Image.fromarray(background).resize((CANVAS_SIZE, CANVAS_SIZE), Image.Resampling.NEAREST)
    canvas = ImageDraw.Draw(image)
    for env_index in env_indices:
        states = episodes.observations[: episodes.lengths[env_index], env_index]
        positions = np.vstack([states, final_states[env_index]])[:, :2]
        points = [(x, y) for x, y in (positions * CANVAS_SIZE / GRID_SIZE).tolist()]
        colour = CODE_COLOURS[env_index % code_count]
        canvas.line(points, colour, width=4, joint="curve")
        for point in points:
            canvas.circle(point, 6, colour)
    return np.asarray(ImageOps.expand(image.reduce(DOWNSAMPLE_FACTOR), border=2, fill="#777777"))


def render_overview(env_name: str, episodes: Episodes, code_count: int) -> Array:
    """Return one image of `episodes`: overlaid laps for Circles, or a 2 x 4 grid for Rooms."""
    num_envs = len(episodes.lengths)
    if env_name == "Circles":
        lap_count = min(num_envs, 4 * max(code_count, 3))
        return render_trajectories(episodes, range(lap_count), code_count)
    images = [render_trajectories(episodes, [index % num_envs], code_count) for index in range(8)]
    return np.vstack([np.hstack(images[:4]), np.hstack(images[4:])])
