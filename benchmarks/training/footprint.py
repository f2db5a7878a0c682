"""Measures a whole run's time and memory, and the overhead of the live plot. Linux only.

To include the plot's window, run it with a display or under `xvfb-run`.
"""

from __future__ import annotations

import itertools
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from common.learning.config import PENDULUM_STEPS
from tests.support.runs import build_train_command

REPEAT_COUNT = 3
POLL_INTERVAL_SECONDS = 0.5


def measure_command(command: list[str]) -> tuple[float, float]:
    """Run `command`, and return its wall time in seconds and its peak memory in MB.

    The memory is the proportional set size, summed over the process tree.
    """
    start_time = time.monotonic()
    peak_bytes = 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while True:
        try:
            if exit_code := process.wait(POLL_INTERVAL_SECONDS):
                raise SystemExit(f"{command} failed with exit code {exit_code}.")
            return time.monotonic() - start_time, peak_bytes / 1e6
        except psutil.TimeoutExpired:
            with suppress(psutil.Error):
                process_tree = [process, *process.children(recursive=True)]
                total_bytes = sum(member.memory_full_info().pss for member in process_tree)
                peak_bytes = max(peak_bytes, total_bytes)


def measure_training(*options: object) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as directory:
        return measure_command(build_train_command(Path(directory), *options))


def measure_longest_pause() -> float:
    """Return the longest time in seconds between two frames of a default run's live plot."""
    frame_times: dict[int, float] = {}
    with tempfile.TemporaryDirectory() as directory:
        plot_path = Path(directory, "reward.png")
        command = build_train_command(Path(directory))
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with suppress(FileNotFoundError):
                    frame_times.setdefault(plot_path.stat().st_mtime_ns, time.monotonic())
                time.sleep(0.02)
    return max(later - earlier for earlier, later in itertools.pairwise(frame_times.values()))


def main() -> None:
    pauses = ", ".join(f"{measure_longest_pause():.2f}" for _ in range(REPEAT_COUNT))
    print(f"longest pause of the live plot after its first frame: {pauses} s")
    live_runs = []
    plotless_runs = []
    for _ in range(REPEAT_COUNT):
        live_runs.append(measure_training())
        plotless_runs.append(measure_training("--no-live-plot"))
    live_seconds = statistics.median(seconds for seconds, _ in live_runs)
    plotless_seconds = statistics.median(seconds for seconds, _ in plotless_runs)
    peak_megabytes = max(megabytes for _, megabytes in live_runs)
    plot_fraction = 1 - plotless_seconds / live_seconds
    print(f"default run: {live_seconds:.1f} s, {peak_megabytes:.0f} MB")
    print(f"without the live plot: {plotless_seconds:.1f} s, so the plot takes {plot_fraction:.0%}")

    seconds, megabytes = measure_training("--steps", 10 * PENDULUM_STEPS)
    print(f"ten times the steps: {seconds:.1f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
