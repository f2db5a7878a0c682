"""Evaluates a policy and its encoder in held-out rooms."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import RidgeCV

from common.arrays import Array
from common.backend import keras, tf
from common.learning.evaluation import Episodes, Policy

from ..episodes import compute_success_mask, create_state_evaluator
from ..rooms import DISC_RADIUS, GRID_SIZE, NavigationEnv, Rooms, render_observations, sample_rooms

EVAL_EPISODE_COUNT = 200
MAX_EPISODE_STEPS = 25
PROBE_ROOM_COUNT = 600
OVERSHOOT = 1.5
"""The distance of the disc beyond the goal's centre in an overshoot state, in tiles."""


def create_overshoot_states(rooms: Array) -> Array:
    """Return the states in `rooms` with each disc moved `OVERSHOOT` tiles past its goal.

    States in which the moved disc would cross a wall are omitted.
    """
    goals = rooms[:, 2:]
    offsets = goals - rooms[:, :2]
    positions = goals + OVERSHOOT * offsets / np.linalg.norm(offsets, axis=1)[:, None]
    is_inside = ((positions >= DISC_RADIUS) & (positions <= GRID_SIZE - DISC_RADIUS)).all(axis=1)
    return np.hstack([positions[is_inside], goals[is_inside]])


def compute_headings(rooms: Array) -> Array:
    """Return the direction from each disc to its goal, as a complex number of modulus 1."""
    headings: Array = np.exp(1j * np.angle((rooms[:, 2:] - rooms[:, :2]) @ [1, 1j]))
    return headings


def encode_rooms(encoder: keras.Model, rooms: Array) -> Array:
    """Return the features that `encoder` computes from the image of each room."""
    return np.asarray(encoder(render_observations(tf.constant(rooms))))


class RoomEvaluator:
    """Evaluates a policy on initial states that depend only on `seed`, not on the setting."""

    def __init__(self, policy_factory: Callable[[NavigationEnv], Policy], seed: int) -> None:
        rng = np.random.default_rng([seed, EVAL_EPISODE_COUNT])
        self.rooms = sample_rooms(rng, EVAL_EPISODE_COUNT, is_held_out=True)
        candidate_rooms = sample_rooms(rng, 4 * EVAL_EPISODE_COUNT, is_held_out=True)
        self.overshoot_states = create_overshoot_states(candidate_rooms)[:EVAL_EPISODE_COUNT]
        self.probe_training_rooms = sample_rooms(rng, PROBE_ROOM_COUNT, is_held_out=False)
        self.probe_eval_rooms = sample_rooms(rng, PROBE_ROOM_COUNT, is_held_out=True)
        self._envs_by_horizon = {
            horizon: Rooms(EVAL_EPISODE_COUNT, seed=0, horizon=horizon)
            for horizon in (MAX_EPISODE_STEPS, None)
        }
        self._evaluators_by_horizon = {
            horizon: create_state_evaluator(env, policy_factory(env))
            for horizon, env in self._envs_by_horizon.items()
        }

    def run_episodes(self, rooms: Array, max_episode_steps: int | None) -> Episodes:
        """Run one episode from each initial state in `rooms`.

        `max_episode_steps` must be `MAX_EPISODE_STEPS`, or `None` for the default `Rooms.horizon`.
        """
        self._envs_by_horizon[max_episode_steps].reset_to_states(rooms[:, None])
        return self._evaluators_by_horizon[max_episode_steps].evaluate(seed=None)

    def compute_success_rate(self, rooms: Array) -> float:
        """Return the fraction of episodes that reach the goal within `MAX_EPISODE_STEPS`."""
        return float(compute_success_mask(self.run_episodes(rooms, MAX_EPISODE_STEPS)).mean())

    def compute_probe_error(self, encoder: keras.Model) -> float:
        """Return the mean angular error, in degrees, of a linear probe on `encoder`'s features.

        The probe predicts the heading from the disc to the goal. Random predictions give 90
        degrees.
        """
        training_headings = compute_headings(self.probe_training_rooms)
        targets = np.column_stack([training_headings.real, training_headings.imag])
        probe = RidgeCV(alphas=np.logspace(-6, 2, 9))
        probe.fit(encode_rooms(encoder, self.probe_training_rooms), targets)
        predicted_headings = probe.predict(encode_rooms(encoder, self.probe_eval_rooms)) @ [1, 1j]
        errors = np.angle(predicted_headings / compute_headings(self.probe_eval_rooms), deg=True)
        return float(np.abs(errors).mean())
