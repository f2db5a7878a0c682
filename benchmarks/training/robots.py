"""Measures the Ant's throughput against `imitation`, and the cost of discriminator particles.

Run it on an idle machine. The peer needs its own virtual environment:
pip install torch==2.13.0 imitation mujoco imageio
"""

from __future__ import annotations

import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tyro

from benchmarks.training.speed import format_ratios, run_peer, to_peer_settings
from common.demonstrations.experts import load_expert_demonstrations
from common.environments import training_environment
from common.labs import load_script
from common.learning.reports import Iteration
from common.settings import apply_overrides

ROUND_COUNT = 3
KIT_STEPS = 140_800
PEER_STEPS = 14_080
WARMUP_ITERATIONS = 100
"""The number of untimed initial iterations, after which XLA compilation has finished."""


def measure_kit_throughput(config: object) -> float:
    """Return the environment steps per second of training a randomly initialized policy.

    The time includes compilation, but no evaluation.
    """
    trainer = load_script("init").Trainer(config, np.random.default_rng(0))
    _, (_, training) = trainer.create_final_stage(trainer.pretrain_policy("random")[0])
    start_time = time.monotonic()
    *_, last_iteration = training
    return float(last_iteration.env_steps / (time.monotonic() - start_time))


def compare_ant_throughput(peer_python: Path) -> None:
    """Print the environment steps per second of gailkit and of the peer on the Ant.

    The peer's gymnasium lacks Ant-v5, so the peer uses Ant-v4, which matches gailkit's Ant.
    """
    overrides = {"steps": KIT_STEPS, "handover.frozen_updates": 0}
    config = apply_overrides(load_script("init").Config.get_defaults("Ant"), overrides)
    peer_rates = []
    kit_rates = []
    with tempfile.TemporaryDirectory() as directory:
        demonstrations_path = Path(directory, "ant.npy")
        np.save(demonstrations_path, load_expert_demonstrations("Ant").pairs)

        def measure_peer_throughput(parallelism: tuple[int, bool]) -> float:
            thread_count, use_processes = parallelism
            settings = to_peer_settings(config) | {
                "seed": 0,
                "steps": PEER_STEPS,
                "threads": thread_count,
                "env_options": {"env": "Ant-v4", "use_processes": use_processes},
            }
            result = run_peer(peer_python, settings, demonstrations_path)
            return float(result["steps"] / result["training_seconds"])

        candidates = itertools.product((1, 2), (False, True))
        best_parallelism = max(candidates, key=measure_peer_throughput)
        for _ in range(ROUND_COUNT):
            peer_rates.append(measure_peer_throughput(best_parallelism))
            kit_rates.append(measure_kit_throughput(config))
    peer_rate = np.median(peer_rates)
    kit_rate = np.median(kit_rates)
    ratios = format_ratios(kit_rates, peer_rates)
    print(f"steps/s on Ant: peer {peer_rate:,.0f} at (threads, processes) = {best_parallelism}")
    print(f"  kit {kit_rate:,.0f} ({kit_rate / peer_rate:.2f}x; by round: {ratios})")


def create_warm_training(env: str, particle_count: int) -> Iterator[Iteration]:
    """Return a training iterator that skips its first `WARMUP_ITERATIONS` iterations."""
    script = load_script("bayes")
    rng = np.random.default_rng(0)
    overrides = {"particles": particle_count, "steps": 10**7}
    config = apply_overrides(script.Config.get_defaults(env, "ppo"), overrides)
    environment = training_environment(env, config.num_envs, rng, config.max_episode_steps)
    training = script.create_trainer(environment, load_expert_demonstrations(env), config, rng)[2]
    return itertools.islice(training, WARMUP_ITERATIONS, None)


def measure_particle_cost(env: str, iteration_count: int) -> None:
    """Print the median time per iteration on `env` with 1 and with 5 discriminator particles.

    The two trainings alternate, so that a change in the machine's load affects both.
    """
    trainings = [create_warm_training(env, particle_count) for particle_count in (1, 5)]
    seconds = np.zeros((iteration_count + 1, len(trainings)))
    for iteration, training_index in np.ndindex(seconds.shape):
        start_time = time.monotonic()
        next(trainings[training_index])
        seconds[iteration, training_index] = time.monotonic() - start_time
    single_ms, ensemble_ms = 1000 * np.median(seconds[1:], axis=0)
    print(
        f"{env}: {single_ms:.1f} ms per iteration, {ensemble_ms:.1f} ms with 5 particles "
        f"({ensemble_ms / single_ms:.2f}x)"
    )


def main(peer_python: Path | None = None) -> None:
    """Measure the cost of discriminator particles. With `peer_python`, compare Ant throughput."""
    if peer_python:
        compare_ant_throughput(peer_python)
    for env, iteration_count in {"Pendulum-v1": 300, "HalfCheetah": 30, "Ant": 20}.items():
        measure_particle_cost(env, iteration_count)


if __name__ == "__main__":
    tyro.cli(main)
