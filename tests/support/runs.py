"""Helpers that run `gailkit train`, and evaluate policies in gymnasium's own Pendulum."""

from __future__ import annotations

import csv
import sys
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np

from common.arrays import Array
from common.backend import keras
from common.demonstrations import PENDULUM_EXPERT
from common.environments import pendulum

TARGET_RETURN = -200.0
HELD_OUT_STATES = pendulum.sample_initial_states(seed=10_000, num_envs=100)[:, 0]
"""100 initial states (angle, velocity) that no training, tuning or learning curve has used."""
EXPERT_POLICY_PATH = PENDULUM_EXPERT.with_name("pendulum_expert.keras")


def build_train_command(output_directory: Path, *options: object) -> list[str]:
    arguments = ["train", "--out", output_directory, *options]
    return [sys.executable, "-m", "gailkit", *map(str, arguments)]


def read_curve(directory: Path) -> list[dict[str, float]]:
    with (directory / "curve.csv").open(newline="") as file:
        return [{name: float(text) for name, text in row.items()} for row in csv.DictReader(file)]


def evaluate_in_gymnasium(
    policy: Callable[[Array], Array], initial_states: Array = HELD_OUT_STATES
) -> float:
    """Return the mean episode return of `policy` from `initial_states`, in gymnasium's Pendulum."""
    vector_env = gymnasium.make_vec(pendulum.NAME, len(initial_states), vectorization_mode="sync")
    vector_env.reset(seed=0)
    states = list(initial_states.astype(np.float64))
    vector_env.set_attr("state", states)  # type: ignore[attr-defined]
    observations = pendulum.to_observations(*initial_states.T)
    mean_return = 0.0
    for _ in range(pendulum.HORIZON):
        observations, rewards, *_ = vector_env.step(np.asarray(policy(observations)))
        mean_return += rewards.mean()
    return mean_return


def evaluate_saved_policy(path: Path, initial_states: Array = HELD_OUT_STATES) -> float:
    return evaluate_in_gymnasium(keras.saving.load_model(path), initial_states)


def evaluate_random_policy(initial_states: Array = HELD_OUT_STATES) -> float:
    rng = np.random.default_rng(0)

    def sample_actions(observations: Array) -> Array:
        return rng.uniform(-pendulum.MAX_TORQUE, pendulum.MAX_TORQUE, (len(observations), 1))

    return evaluate_in_gymnasium(sample_actions, initial_states)
