"""Measures the sample efficiency and the final score of default runs over many seeds."""

from __future__ import annotations

import math
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import tyro

from common.arrays import Array
from common.demonstrations import load_demonstrations
from common.demonstrations.pendulum_rows import find_complete_episodes
from common.environments import pendulum
from common.jobs import run_jobs
from common.learning.evaluation import normalize_return
from tests.support import runs
from tests.support.runs import TARGET_RETURN


def load_expert_baseline(expert_path: Path | None) -> tuple[Array, float]:
    """Return the initial states for the evaluation, and the expert's mean return from them."""
    if expert_path is None:
        return runs.HELD_OUT_STATES, runs.evaluate_saved_policy(runs.EXPERT_POLICY_PATH)
    demonstrations = load_demonstrations(expert_path, pendulum.NAME)
    first_rows = demonstrations.pairs[find_complete_episodes(demonstrations.pairs)[:, 0]]
    initial_states = np.stack([pendulum.to_angles(first_rows), first_rows[:, 2]], axis=1)
    return initial_states, demonstrations.mean_return or math.nan


def find_steps_to_target(curve: list[dict[str, float]]) -> float:
    """Return `env_steps` of the first point of `curve` to reach `TARGET_RETURN`, or infinity."""
    steps = (point["env_steps"] for point in curve if point["mean_return"] >= TARGET_RETURN)
    return next(steps, math.inf)


def main(seeds: int = 20, expert: Path | None = None) -> None:
    """Train with seeds 0, 1, ... and evaluate each saved policy in gymnasium.

    Args:
        seeds: The number of runs.
        expert: A demonstrations file, whose initial states and mean return become the baseline.
    """
    initial_states, expert_return = load_expert_baseline(expert)
    random_return = runs.evaluate_random_policy(initial_states)
    steps = []
    scores = []
    with tempfile.TemporaryDirectory() as root:
        jobs = []
        for seed in range(seeds):
            options = ("--seed", seed, "--expert", expert, "--no-live-plot")
            jobs.append((seed, runs.build_train_command(Path(root, str(seed)), *options)))
        for seed, future in run_jobs(subprocess.check_output, jobs):
            future.result()
            directory = Path(root, str(seed))
            steps.append(find_steps_to_target(runs.read_curve(directory)))
            final_return = runs.evaluate_saved_policy(directory / "policy.keras", initial_states)
            scores.append(normalize_return(final_return, random_return, expert_return))
            print(f"seed {seed}: {steps[-1]:,.0f} steps to the target, score {scores[-1]:.3f}")

    print(f"random {random_return:.1f}, expert {expert_return:.1f}")
    print(f"steps to {TARGET_RETURN:.0f}: median {np.median(steps):,.0f}, max {max(steps):,.0f}")
    print(f"final score: median {np.median(scores):.4f}, min {min(scores):.3f}")


if __name__ == "__main__":
    tyro.cli(main)
