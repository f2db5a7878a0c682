"""Renders a GIF of the expert's and the learned policy's pendulum swing-ups, side by side."""

from __future__ import annotations

from pathlib import Path
from typing import cast

from PIL import Image, ImageDraw, ImageFont

from common.arrays import Array
from common.demonstrations import Demonstrations
from common.demonstrations.pendulum_rows import find_complete_episodes
from common.environments import pendulum
from common.files import replace_atomically
from common.learning.evaluation import Evaluator

FRAME_COUNT = 100
PANEL_SIZE = 240
"""The side length of each square panel, in pixels."""
ROD_LENGTH = 90
EXPERT_CENTRE_X = PANEL_SIZE / 2
POLICY_CENTRE_X = PANEL_SIZE * 3 / 2
PALETTE = bytes.fromhex("ffffff 333333 009e73 0072b2")
BACKGROUND_COLOUR, FOREGROUND_COLOUR, EXPERT_COLOUR, POLICY_COLOUR = range(4)


def save_gif(path: Path, evaluator: Evaluator, demonstrations: Demonstrations) -> None:
    """Save a GIF to `path` of an expert episode and a policy episode from the same initial state.

    The expert episode is the one whose initial angle is farthest from upright. No file is written
    if `demonstrations` holds no complete episode.
    """
    episodes = demonstrations.pairs[find_complete_episodes(demonstrations.pairs)]
    if len(episodes) == 0:
        return
    expert_episode = episodes[episodes[:, 0, 0].argmin()]
    env = cast(pendulum.Pendulum, evaluator.environment)
    env.set_state(angle=float(pendulum.to_angles(expert_episode[0])), velocity=expert_episode[0, 2])
    policy_episode = evaluator.evaluate(seed=None).observations[:, 0]

    background = _create_background()
    frames = [background.copy() for _ in range(FRAME_COUNT)]
    _draw_episode(frames, expert_episode, EXPERT_CENTRE_X, EXPERT_COLOUR)
    _draw_episode(frames, policy_episode, POLICY_CENTRE_X, POLICY_COLOUR)
    frame_ms = round(1000 * pendulum.TIME_STEP)
    with replace_atomically(path) as temp_path:
        frames[0].save(
            temp_path, save_all=True, append_images=frames[1:], duration=frame_ms, loop=0
        )


def _create_background() -> Image.Image:
    background = Image.new("P", (2 * PANEL_SIZE, PANEL_SIZE + 20), BACKGROUND_COLOUR)
    background.putpalette(PALETTE)
    font = ImageFont.load_default(18)
    canvas = ImageDraw.Draw(background)
    for centre_x, label in ((EXPERT_CENTRE_X, "expert"), (POLICY_CENTRE_X, "learned policy")):
        canvas.text((centre_x, PANEL_SIZE), label, FOREGROUND_COLOUR, font, anchor="mm")
    return background


def _draw_episode(frames: list[Image.Image], episode: Array, centre_x: float, colour: int) -> None:
    """Draw one pendulum on each frame. Each row of `episode` starts with (cos, sin)."""
    pivot = (centre_x, PANEL_SIZE / 2)
    for frame, (cos, sin) in zip(frames, episode[:FRAME_COUNT, :2].tolist(), strict=True):
        tip = (centre_x - ROD_LENGTH * sin, PANEL_SIZE / 2 - ROD_LENGTH * cos)
        canvas = ImageDraw.Draw(frame)
        canvas.line([pivot, tip], colour, width=12)
        canvas.circle(tip, 9, colour)
        canvas.circle(pivot, 8, FOREGROUND_COLOUR)
