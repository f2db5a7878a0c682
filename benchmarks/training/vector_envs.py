"""Compares the step time of `GymEnvironment` with that of gymnasium's vector environments.

All variants step identically wrapped environments with the same seeds and actions, reset in the
same step, and must return identical float32 arrays. The TensorFlow callback, which every variant
would need, is not timed. Run this benchmark on an idle machine.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import tyro
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from common.arrays import Array
from common.environments.gym import GymEnvironment
from common.environments.locomotion import ROBOT_OPTIONS, make_robot

StepFunction = Callable[[Array], list[Array]]
ENVIRONMENT_NAMES = ("CartPole-v1", "Hopper")
REFERENCE = "GymEnvironment"
SEED = 0


def step_vector_env(
    vector_env: VectorEnv[Any, Any, Any], convert_actions: Callable[[Array], Any], actions: Array
) -> list[Array]:
    """Step `vector_env`, and return the same arrays as `GymEnvironment.step_envs`."""
    observations, rewards, terminated, truncated, infos = vector_env.step(convert_actions(actions))
    done = terminated | truncated
    next_observations = observations.astype(np.float32)
    for index in np.flatnonzero(done):
        next_observations[index] = infos["final_obs"][index]
    outputs = [observations, next_observations, rewards, terminated, done]
    return [output.astype(np.float32, copy=False) for output in outputs]


def create_step_functions(name: str, num_envs: int, stack: ExitStack) -> dict[str, StepFunction]:
    """Return the step functions, keyed by variant name. `stack` closes the vector environments."""
    environment = GymEnvironment(name, num_envs, SEED)
    step_functions: dict[str, StepFunction] = {REFERENCE: environment.step_envs}
    if environment.thread_count > 1:
        single_threaded = GymEnvironment(name, num_envs, SEED)
        single_threaded.thread_count = 1
        step_functions[f"{REFERENCE} on 1 thread"] = single_threaded.step_envs

    make_env = partial(make_robot if name in ROBOT_OPTIONS else gymnasium.make, name)
    for vector_class in (SyncVectorEnv, AsyncVectorEnv):
        vector_env: VectorEnv[Any, Any, Any] = vector_class(
            [make_env] * num_envs, copy=False, autoreset_mode=AutoresetMode.SAME_STEP
        )
        stack.enter_context(closing(vector_env))
        vector_env.reset(seed=SEED)
        step_functions[vector_class.__name__] = partial(
            step_vector_env, vector_env, environment.action_codec.to_elements
        )
    return step_functions


def time_steps(step: StepFunction, actions: Array) -> tuple[float, list[Array]]:
    """Call `step` on each row of `actions`. Return the total seconds and the last outputs."""
    start_time = time.perf_counter()
    for step_actions in actions:
        outputs = step(step_actions)
    return time.perf_counter() - start_time, outputs


def compare_variants(name: str, num_envs: int, round_count: int, step_count: int) -> None:
    """Print each variant's step time on the environment `name`, relative to `REFERENCE`.

    The variants are interleaved, so that a change in the machine's load affects all of them.
    """
    rng = np.random.default_rng(SEED)
    action_size = len(GymEnvironment(name, 1, SEED).action_low)
    with ExitStack() as stack:
        step_functions = create_step_functions(name, num_envs, stack)
        durations: dict[str, list[float]] = {variant: [] for variant in step_functions}
        for _ in range(round_count):
            actions = rng.uniform(-1, 1, (step_count, num_envs, action_size)).astype(np.float32)
            outputs = {}
            for variant in rng.permutation(list(step_functions)):
                duration, outputs[variant] = time_steps(step_functions[variant], actions)
                durations[variant].append(duration)
            for variant_outputs in outputs.values():
                np.testing.assert_equal(variant_outputs, outputs[REFERENCE])

    reference_durations = durations.pop(REFERENCE)
    steps_per_second = step_count * num_envs / np.median(reference_durations)
    print(f"{name}, {num_envs} envs: {REFERENCE} takes {steps_per_second:,.0f} steps/s")
    for variant, variant_durations in durations.items():
        ratios = np.divide(variant_durations, reference_durations)
        low, median, high = np.quantile(ratios, [0.25, 0.5, 0.75])
        print(f"  {variant}: {median:.2f}x its time (quartiles {low:.2f} to {high:.2f})")


def main(num_envs: tuple[int, ...] = (8, 16), rounds: int = 60, steps: int = 25) -> None:
    """Print each variant's time as a multiple of GymEnvironment's.

    Args:
        num_envs: The numbers of parallel environments. The defaults are those of SAC and PPO.
        rounds: The number of times that each variant is timed.
        steps: The number of vector steps in a round.
    """
    for name in ENVIRONMENT_NAMES:
        for env_count in num_envs:
            compare_variants(name, env_count, round_count=rounds, step_count=steps)


if __name__ == "__main__":
    tyro.cli(main)
