"""Names and saves a run with `--student`, which the student submits."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from common.arrays import Array
from common.own_runs import build_download_link
from common.reporting.curves import CurvePoint
from common.reporting.live import is_in_notebook
from common.settings import RunConfig, flatten_settings

_UNNAMED_SETTINGS = {"student", "out", "live_plot", "eager"}


def format_run_name(config: RunConfig) -> str:
    """Return a run name made of `config.env` and each non-default setting, including the seed."""
    defaults = flatten_settings(dataclasses.asdict(config.get_defaults(config.env)))
    settings = flatten_settings(dataclasses.asdict(config))
    keys = sorted(settings.keys() - _UNNAMED_SETTINGS)
    changes = [f"{key} {settings[key]}" for key in keys if settings[key] != defaults[key]]
    return ", ".join([config.env, *changes])


def collect_run_arrays(
    output_directory: Path,
    curves: Mapping[str, list[CurvePoint]],
    weights: Mapping[str, list[Array]],
) -> dict[str, Array]:
    """Return the PNG files of `output_directory`, `curves` and `weights` as arrays.

    The keys are `figure/STEM`, `curve/LABEL` and `weights/LABEL/INDEX`.
    """
    arrays: dict[str, Array] = {}
    for path in sorted(output_directory.glob("*.png")):
        arrays[f"figure/{path.stem}"] = np.frombuffer(path.read_bytes(), np.uint8)
    for label, curve in curves.items():
        points = [[point["env_steps"], point["mean_return"]] for point in curve]
        arrays[f"curve/{label}"] = np.array(points)
        for index, weight in enumerate(weights[label]):
            arrays[f"weights/{label}/{index}"] = weight
    return arrays


def announce_saved_run(path: Path) -> None:
    """Print `path`. In a notebook, also embed the file in the cell's output."""
    print(f"Kept {path} for your submission.")
    if is_in_notebook():
        from IPython.display import HTML, DisplayHandle

        DisplayHandle().display(HTML(build_download_link(path)))
