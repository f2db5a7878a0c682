"""Compares the default learner on two robots with `imitation`'s GAIL. Run it on an idle machine.

The peer needs its own virtual environment: pip install torch==2.13.0 imitation mujoco imageio
"""

from __future__ import annotations

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tyro

from benchmarks.training.learning import find_steps_to_target
from benchmarks.training.speed import run_kit, run_peer, to_peer_settings
from common.demonstrations.experts import load_expert_demonstrations
from common.labs import load_script
from common.learning.evaluation import normalize_return
from common.studies.trials import compute_random_baseline
from tests.support.runs import TARGET_RETURN

TARGET_SCORE = 0.9
PEER_TIMEOUT_FACTOR = 3.2
"""The peer's training timeout, as a multiple of gailkit's time to reach `TARGET_SCORE`."""


def build_peer_settings(env: str) -> dict[str, dict[str, Any]]:
    """Return the kit's default settings for PPO and for SAC, in the format of `peer.py`."""
    config_class = load_script("gail").Config
    ppo_settings = to_peer_settings(config_class.get_defaults(env, "ppo"))
    ppo_settings["eval_interval"] = 10_000

    config = config_class.get_defaults(env, "sac")
    sac_settings = to_peer_settings(config)
    sac_settings["sac"] = {
        "learning_rate": config.sac.learning_rate,
        "batch_size": config.sac.batch_size,
        "tau": config.sac.tau,
        "gamma": config.gamma,
        "ent_coef": f"auto_{config.sac.initial_alpha}",
        "learning_starts": config.sac.learning_starts,
        "gradient_steps": -1,
    }
    sac_settings["gail"]["gen_train_timesteps"] = config.num_envs * config.rollout_steps
    return {"PPO": ppo_settings, "SAC": sac_settings}


def compare_time_to_score(peer_python: Path, env: str, seed: int) -> None:
    """Print the seconds that gailkit and each peer learner take to reach `TARGET_SCORE` on `env`.

    Each peer process gets one core, because it cannot use more.
    """
    demonstrations = load_expert_demonstrations(env)
    random_return = compute_random_baseline(env)
    expert_return = demonstrations.mean_return or np.nan
    target_return = random_return + TARGET_SCORE * (expert_return - random_return)

    curve = run_kit("--env", env, "--seed", seed, target_return=target_return)
    final_point = next((row for row in curve if row["mean_return"] >= target_return), curve[-1])
    kit_seconds = final_point["process_seconds"]
    best_return = max(row["mean_return"] for row in curve)
    kit_score = normalize_return(best_return, random_return, expert_return)
    print(f"{env}, seed {seed}: kit {kit_seconds:.0f} s, best score {kit_score:.2f}")

    run_settings = {
        "seed": seed,
        "threads": 1,
        "steps": 10**8,
        "target_return": target_return,
        "timeout": PEER_TIMEOUT_FACTOR * kit_seconds,
        "eval_episodes": 5,
        "env_options": {"env": f"{env}-v4", "horizon": 1000},
    }
    settings_by_learner = build_peer_settings(env)
    jobs = [settings | run_settings for settings in settings_by_learner.values()]
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor() as pool:
        path = Path(directory, "rows.npy")
        np.save(path, demonstrations.pairs)
        results = pool.map(partial(run_peer, peer_python, demonstrations_path=path), jobs)
        for learner, result in zip(settings_by_learner, results, strict=True):
            seconds = result["process_seconds"]
            score = normalize_return(result["best_return"], random_return, expert_return)
            print(
                f"  peer with {learner}: {seconds:.0f} s ({seconds / kit_seconds:.1f}x), "
                f"{result['steps']:,} steps, best score {score:.2f}",
                flush=True,
            )


def measure_pendulum_steps(seed_count: int) -> None:
    steps = []
    for seed in range(seed_count):
        curve = run_kit("--learner", "sac", "--seed", seed, target_return=TARGET_RETURN)
        steps.append(find_steps_to_target(curve))
    steps.sort()
    print(f"Pendulum, steps to {TARGET_RETURN:.0f}: median {np.median(steps):,.0f} of {steps}")


def main(peer_python: Path | None = None, seeds: int = 3) -> None:
    """Measure SAC's environment steps to the target return on Pendulum.

    With `peer_python`, compare the time to the target score on Hopper and HalfCheetah instead.
    """
    if peer_python is None:
        measure_pendulum_steps(seeds)
        return
    for seed in range(seeds):
        for env in ("Hopper", "HalfCheetah"):
            compare_time_to_score(peer_python, env, seed)


if __name__ == "__main__":
    tyro.cli(main)
