"""Compares the shipped Pendulum expert with a near-optimal policy from value iteration."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from common.arrays import Array
from common.environments import pendulum
from common.environments.pendulum import MAX_SPEED, MAX_TORQUE, TIME_STEP
from common.learning.evaluation import normalize_return
from tests.support.runs import (
    EXPERT_POLICY_PATH,
    evaluate_in_gymnasium,
    evaluate_random_policy,
    evaluate_saved_policy,
)

ANGLE_COUNT = 360
SPEED_COUNT = 321
SWEEP_COUNT = 200
TORQUES = np.linspace(-MAX_TORQUE, MAX_TORQUE, 21)


def build_q_function(angles: Array, speeds: Array) -> Callable[[Array], Array]:
    """Return a function that computes the Q-values of the states (`angles`, `speeds`).

    The function maps the value of each grid point to an array of shape (states, torques).

    The value of a next state is interpolated bilinearly between four grid points.
    """
    angles = angles[:, None]
    speeds = speeds[:, None]
    rewards = pendulum.compute_true_reward(angles, speeds, TORQUES)
    next_speeds = speeds + TIME_STEP * pendulum.compute_acceleration(np.sin(angles), TORQUES)
    next_speeds = np.clip(next_speeds, -MAX_SPEED, MAX_SPEED)
    next_angles = angles + TIME_STEP * next_speeds
    rows, row_fractions = np.divmod(next_angles / (2 * np.pi) * ANGLE_COUNT, 1)
    columns, column_fractions = np.divmod((next_speeds / MAX_SPEED + 1) / 2 * (SPEED_COUNT - 1), 1)

    corners = []
    for row_offset, column_offset in itertools.product((0, 1), repeat=2):
        corner_rows = (rows + row_offset) % ANGLE_COUNT
        corner_columns = np.minimum(columns + column_offset, SPEED_COUNT - 1)
        indices = (corner_rows * SPEED_COUNT + corner_columns).astype(int)
        row_weights = row_fractions if row_offset else 1 - row_fractions
        column_weights = column_fractions if column_offset else 1 - column_fractions
        corners.append((indices, row_weights * column_weights))
    return lambda values: rewards + sum(weights * values[indices] for indices, weights in corners)


def run_value_iteration() -> Array:
    """Return the value of each grid point, flattened from (ANGLE_COUNT, SPEED_COUNT)."""
    angles = np.repeat(np.linspace(0, 2 * np.pi, ANGLE_COUNT, endpoint=False), SPEED_COUNT)
    speeds = np.tile(np.linspace(-MAX_SPEED, MAX_SPEED, SPEED_COUNT), ANGLE_COUNT)
    compute_q_values = build_q_function(angles, speeds)
    values = np.zeros(ANGLE_COUNT * SPEED_COUNT)
    for _ in range(SWEEP_COUNT):
        values = compute_q_values(values).max(axis=1)
    return values


def main() -> None:
    values = run_value_iteration()

    def select_greedy_actions(observations: Array) -> Array:
        q_values = build_q_function(pendulum.to_angles(observations), observations[:, 2])(values)
        torques: Array = TORQUES[q_values.argmax(axis=1), None]
        return torques

    best_return = evaluate_in_gymnasium(select_greedy_actions)
    expert_return = evaluate_saved_policy(EXPERT_POLICY_PATH)
    random_return = evaluate_random_policy()
    score = normalize_return(expert_return, random_return, best_return)
    print(f"random {random_return:.1f}, value iteration {best_return:.1f}")
    print(f"expert {expert_return:.1f}, a score of {score:.3f} against value iteration")


if __name__ == "__main__":
    main()
