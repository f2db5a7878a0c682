"""Replays recorded steps in an environment whose state can be set from an observation."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

from common.arrays import Array
from common.environments.base import Environment

SAMPLE_STEP_COUNT = 50
TOLERANCE = 0.02
"""The maximum median error of replayed steps, relative to the median recorded displacement."""
MIN_SUBSAMPLING_ERROR = 0.4
"""The relative error from which rows count as subsampled. Omitting every other step gives 0.5."""


class ReplayedSteps(NamedTuple):
    """The outcomes of replayed steps, with one row for each step."""

    next_observations: Array
    terminated: Array


def replay_steps(pairs: Array, environment: Environment) -> ReplayedSteps | None:
    """Simulate one step of `environment` from each (observation, action) row of `pairs`.

    Return None if the state of `environment` cannot be set from an observation.
    """
    from common.environments.gym import GymEnvironment  # Pendulum starts faster without gymnasium.

    if not isinstance(environment, GymEnvironment):
        return None
    if len(environment.observation_codec.parts) > 1:
        return None
    env = environment.envs[0].unwrapped
    observations, actions = np.hsplit(pairs, [environment.observation_size])
    native_actions = environment.action_codec.to_elements(actions)
    next_observations = []
    terminations = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for observation, action in zip(observations, native_actions, strict=True):
            if not _set_state(env, observation):
                return None
            next_observation, _, terminated, *_ = env.step(action)
            next_observations.append(np.ravel(next_observation))
            terminations.append(terminated)
    steps = ReplayedSteps(np.array(next_observations), np.array(terminations))
    return steps if steps.next_observations.shape == observations.shape else None


def estimate_stride(pairs: Array, lengths: Array, environment: Environment) -> float | None:
    """Return the number of environment steps from a row of `pairs` to the next, by replaying some.

    The result is exactly 1 if the replayed steps reproduce the next rows, and otherwise at least 2.
    It is None if the state of `environment` cannot be set, or if the replay is inconclusive.
    """
    indices = np.setdiff1d(np.arange(len(pairs)), np.cumsum(lengths) - 1)
    indices = indices[:: 1 + len(indices) // SAMPLE_STEP_COUNT]
    replayed = replay_steps(pairs[indices], environment) if len(indices) else None
    if replayed is None:
        return None
    observations = pairs[:, : environment.observation_size]

    def measure_distance(first: Array, second: Array) -> float:
        return float(np.median(np.linalg.norm(first - second, axis=1)))

    row_distance = measure_distance(observations[indices + 1], observations[indices])
    error = measure_distance(replayed.next_observations, observations[indices + 1])
    if error <= TOLERANCE * row_distance:
        return 1
    step_distance = measure_distance(replayed.next_observations, observations[indices])
    if error < MIN_SUBSAMPLING_ERROR * row_distance or not step_distance:
        return None
    return max(2, row_distance / step_distance)


def is_mujoco_task(environment: Environment) -> bool:
    envs = getattr(environment, "envs", [])
    return bool(envs) and hasattr(envs[0].unwrapped, "init_qpos")


def _set_state(env: Any, observation: Array) -> bool:
    """Set a MuJoCo or classic-control `env` to the state `observation`. Return True on success."""
    env.reset(seed=0)
    if hasattr(env, "set_state") and hasattr(env, "init_qpos"):
        state = np.concatenate([env.init_qpos, env.init_qvel])
        if sizes := getattr(env, "observation_structure", None):  # Forces may follow the state.
            observation = observation[: sizes["qpos"] + sizes["qvel"]]
        if not len(env.init_qvel) < len(observation) <= len(state):
            return False
        state[-len(observation) :] = observation  # The horizontal position is not observed.
        env.set_state(*np.split(state, [len(env.init_qpos)]))
        return True
    if np.shape(getattr(env, "state", ())) == observation.shape:
        env.state = observation.astype(np.float64)
        return True
    return False
