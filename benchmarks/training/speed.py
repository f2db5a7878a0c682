"""Compares the kit's speed with the `imitation` package (the peer). Run it on an idle machine.

The peer needs its own virtual environment: pip install torch==2.13.0 imitation
"""

from __future__ import annotations

import json
import math
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import tyro

from common.demonstrations import PENDULUM_EXPERT
from common.labs import load_script
from tests.support.runs import TARGET_RETURN, build_train_command, read_curve

PEER_SCRIPT = Path(__file__).with_name("peer.py")
TUNED_PEER_SETTINGS = Path(__file__).with_name("peer_best.json")
PEER_THROUGHPUT_STEPS = 60_000
KIT_THROUGHPUT_STEPS = 300_000
MAX_PEER_STEPS = 200_000
ROUND_COUNT = 3
OPTIONS_BY_SIMULATOR: dict[str, list[object]] = {
    "gymnasium": [
        *("--env", "gymnasium:Pendulum-v1"),
        *("--expert", PENDULUM_EXPERT),
        *("--learner", "ppo"),
        *("--eval-episodes", 1),
    ],
    "TensorFlow": [],
}


def to_peer_settings(config: Any) -> dict[str, Any]:
    """Convert a script's `Config` to the settings of `peer.py`."""
    return {
        "num_envs": config.num_envs,
        "hidden_sizes": config.hidden_sizes,
        "activation": "Tanh",
        "normalise_policy": False,
        "ppo": {
            "n_steps": config.rollout_steps,
            "batch_size": config.ppo.minibatch_size,
            "n_epochs": config.epochs,
            "learning_rate": config.ppo.learning_rate,
            "gamma": config.gamma,
            "gae_lambda": config.gae_lambda,
            "clip_range": config.ppo.clip_range,
            "ent_coef": config.ppo.ent_coef,
        },
        "gail": {
            "demo_batch_size": config.discriminator.batch_size,
            "n_disc_updates_per_round": config.discriminator.updates,
            "disc_opt_kwargs": {"lr": config.discriminator.learning_rate},
        },
    }


def run_peer(
    peer_python: Path, settings: dict[str, Any], demonstrations_path: Path = PENDULUM_EXPERT
) -> dict[str, Any]:
    """Run `peer.py` with `settings`, and return its JSON result with `process_seconds` added.

    `process_seconds` is the time from launch to the end of training, excluding evaluations.
    """
    command = [str(peer_python), str(PEER_SCRIPT), str(demonstrations_path), json.dumps(settings)]
    start_time = time.time()
    output = subprocess.run(command, check=True, capture_output=True).stdout
    result: dict[str, Any] = json.loads(output.splitlines()[-1])
    result["process_seconds"] = result["end_time"] - start_time - result["evaluation_seconds"]
    return result


def run_kit(*options: object, target_return: float = math.inf) -> list[dict[str, float]]:
    """Train with the command-line `options`, and return the rows of `curve.csv`.

    Each row also has `process_seconds`, the time from launch until the row was written.

    The run is killed once an evaluation reaches `target_return`.
    """
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        curve_path = directory / "curve.csv"
        row_times: list[float] = []
        start_time = time.monotonic()
        command = build_train_command(directory, *options)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                time.sleep(0.01)
                row_count = curve_path.read_bytes().count(b"\n") - 1 if curve_path.exists() else 0
                if row_count > len(row_times):
                    row_times += [time.monotonic() - start_time] * (row_count - len(row_times))
                    if read_curve(directory)[-1]["mean_return"] >= target_return:
                        process.kill()
        timed_points = zip(read_curve(directory), row_times, strict=target_return == math.inf)
        return [point | {"process_seconds": seconds} for point, seconds in timed_points]


def format_ratios(kit_rates: Sequence[float], peer_rates: Sequence[float]) -> str:
    return ", ".join(f"{ratio:.2f}x" for ratio in np.divide(kit_rates, peer_rates))


def measure_kit_throughput(*options: object) -> float:
    """Return the steps per second over `KIT_THROUGHPUT_STEPS`, with compilation and evaluations."""
    curve = run_kit(*options, "--steps", KIT_THROUGHPUT_STEPS, "--no-live-plot")
    return curve[-1]["env_steps"] / (curve[-1]["seconds"] - curve[0]["seconds"])


def compare_throughput(peer_python: Path) -> None:
    settings = to_peer_settings(load_script("gail").Config())
    settings |= {"seed": 0, "steps": PEER_THROUGHPUT_STEPS}
    peer_rates = []
    kit_rates: dict[str, list[float]] = {simulator: [] for simulator in OPTIONS_BY_SIMULATOR}
    for _ in range(ROUND_COUNT):
        results = [run_peer(peer_python, settings | {"threads": count}) for count in (1, 2)]
        peer_rates.append(max(result["steps"] / result["training_seconds"] for result in results))
        for simulator, options in OPTIONS_BY_SIMULATOR.items():
            kit_rates[simulator].append(measure_kit_throughput(*options))
    print(f"steps/s: peer {median(peer_rates):,.0f}")
    for simulator, rates in kit_rates.items():
        ratios = format_ratios(rates, peer_rates)
        print(f"  kit, with Pendulum in {simulator}: {median(rates):,.0f} (by round: {ratios})")


def compare_time_to_target(peer_python: Path, seed_count: int) -> None:
    settings = json.loads(TUNED_PEER_SETTINGS.read_text())
    settings |= {"steps": MAX_PEER_STEPS, "target_return": TARGET_RETURN}
    kit_times = []
    peer_times = []
    for seed in range(seed_count):
        curve = run_kit("--seed", seed)
        target_point = next(point for point in curve if point["mean_return"] >= TARGET_RETURN)
        kit_times.append(target_point["process_seconds"])
        result = run_peer(peer_python, settings | {"seed": seed})
        peer_times.append(result["process_seconds"])
        print(
            f"  seed {seed}: kit {kit_times[-1]:.2f} s, peer {peer_times[-1]:.2f} s, "
            f"{result['steps']:,} steps"
        )
    kit_seconds = median(kit_times)
    peer_seconds = median(peer_times)
    print(
        f"launch to {TARGET_RETURN:.0f}: peer {peer_seconds:.2f} s, kit {kit_seconds:.2f} s "
        f"({peer_seconds / kit_seconds:.2f}x)"
    )


def main(peer_python: Path, /, seeds: int = 10) -> None:
    """Compare the throughput, and the time from launch to a mean return of -200."""
    compare_throughput(peer_python)
    compare_time_to_target(peer_python, seeds)


if __name__ == "__main__":
    tyro.cli(main)
