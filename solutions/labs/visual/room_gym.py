"""Exposes `Rooms` as a Gymnasium environment, for use outside gailkit's training loop.

gymnasium.make("labs.visual.room_gym:gailkit/Rooms-v0")
"""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from common.arrays import Array
from common.backend import compiled, tf

from . import rooms


def _compute_transition(state: tf.Tensor, action: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Return the next state, its rendered image, and whether the next state is terminal."""
    next_state = rooms.apply_actions(state, action)
    image = tf.cast(rooms.render_images(next_state)[0], tf.uint8)
    return next_state, image, rooms.is_on_goal(next_state)


class RoomEnv(gymnasium.Env[Array, Array]):
    """A non-vectorised `Rooms` environment. If `for_tests` is true, it uses held-out goals."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}

    def __init__(self, for_tests: bool = False, render_mode: str | None = None) -> None:
        self.for_tests = for_tests
        self.render_mode = render_mode
        self.observation_space = Box(0, 255, rooms.IMAGE_SHAPE, np.uint8)
        self.action_space = Box(rooms.Rooms.action_low, rooms.Rooms.action_high)
        self._compiled_transition = compiled(_compute_transition)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = rooms.sample_rooms(self.np_random, room_count=1, is_held_out=self.for_tests)
        observation, *_ = self.step(np.zeros(2))
        return observation, {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        transition = self._compiled_transition(self.state, np.array([action], np.float32))
        self.state, self.image, terminated = map(np.array, transition)
        return self.image.copy(), -1.0, bool(terminated[0]), False, {}

    def render(self) -> Any:
        return self.image.copy() if self.render_mode == "rgb_array" else None


gymnasium.register("gailkit/Rooms-v0", f"{__name__}:RoomEnv", max_episode_steps=rooms.Rooms.horizon)
