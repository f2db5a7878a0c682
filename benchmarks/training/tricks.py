"""Measures the time that each TensorFlow backend optimization saves. Run it on an idle machine."""

from __future__ import annotations

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tyro

from common.labs import KIT_ROOT

DISABLING_EDITS = {
    "XLA": ("xla and tf.test.is_built_with_xla()", "False"),
    "wide vectors": ("--xla_cpu_prefer_vector_width=512", ""),
    "the warm-up before XLA": ("next(call_counter) >= warmup_calls", "True"),
    "the trace cache": ("traces[key](*arrays)", "variant(*arrays)"),
    "the frozen garbage collector": ("gc.disable()", "gc.freeze = gc.enable"),
}
"""The (old, new) text replacement that disables each optimization, keyed by optimization name."""
BACKEND_FILES = ("common/backend.py", "common/tensorflow_setup.py")


def create_edited_checkout(directory: Path, old_text: str, new_text: str) -> Path:
    """Copy the kit to `directory`, and replace `old_text` with `new_text` in `BACKEND_FILES`."""
    for name in ("common", "expert_data", "gailkit", "solutions"):
        shutil.copytree(KIT_ROOT / name, directory / name)
    for name in BACKEND_FILES:
        source = (directory / name).read_text(encoding="utf-8")
        if old_text in source:
            (directory / name).write_text(source.replace(old_text, new_text), encoding="utf-8")
            return directory
    raise ValueError(f"Neither of {BACKEND_FILES} contains {old_text!r}.")


def time_default_run(checkout: Path, lab: str) -> float:
    with tempfile.TemporaryDirectory() as output_directory:
        command = [sys.executable, "-m", "gailkit", "train", lab, "--out", output_directory]
        start_time = time.monotonic()
        subprocess.run(command, cwd=checkout, check=True, capture_output=True)
        return time.monotonic() - start_time


def main(lab: str = "gail", rounds: int = 5, beside: Path | None = None) -> None:
    """Time default runs of `lab` with all optimizations, and with each one disabled.

    With `beside`, compare with the checkout at that path instead.
    """
    with tempfile.TemporaryDirectory() as root:
        checkouts = {}
        if beside:
            checkouts[f"in {beside}"] = beside
        else:
            for name, edit in DISABLING_EDITS.items():
                checkouts[f"without {name}"] = create_edited_checkout(Path(root, name), *edit)
        default_times = []
        variant_times: dict[str, list[float]] = {label: [] for label in checkouts}
        for _ in range(rounds):
            default_times.append(time_default_run(KIT_ROOT, lab))
            for label, checkout in checkouts.items():
                variant_times[label].append(time_default_run(checkout, lab))

    print(f"A default run takes {statistics.median(default_times):.1f} s.")
    for label, times in variant_times.items():
        ratios = np.divide(default_times, times)
        ratio_range = f"{ratios.min():.2f} to {ratios.max():.2f}"
        print(f"That is {np.median(ratios):.2f} of the time {label} ({ratio_range}).")


if __name__ == "__main__":
    tyro.cli(main)
