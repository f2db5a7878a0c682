"""The evaluation schedule of a learning curve, and the rows of `curve.csv`."""

from __future__ import annotations

import csv
from collections.abc import Mapping
from pathlib import Path

from common.arrays import Array
from common.learning.reports import Iteration
from common.settings import RunConfig

CurvePoint = dict[str, float]
"""The metrics of one evaluation, keyed by `curve.csv` column name."""
CURVE_FILE_NAME = "curve.csv"
MIN_EVALUATIONS = 40


def compute_next_evaluation_step(env_steps: int, config: RunConfig) -> int:
    """Return the step count at which to evaluate next, after an evaluation at `env_steps`.

    The interval is a tenth of `env_steps`, but short enough for `MIN_EVALUATIONS` in the run. It is
    never below `config.eval_interval`.
    """
    interval = min(env_steps // 10, config.steps // MIN_EVALUATIONS)
    interval = max(interval, config.eval_interval)
    return min(env_steps + interval, config.steps)


def make_curve_point(iteration: Iteration, returns: Array, elapsed_seconds: float) -> CurvePoint:
    return {
        "env_steps": iteration.env_steps,
        "seconds": round(elapsed_seconds, 3),
        "mean_return": round(float(returns.mean()), 3),
        "std_return": round(float(returns.std()), 3),
        **{name: round(value, 5) for name, value in iteration.get_metrics().items()},
    }


def append_csv_row(path: Path, row: Mapping[str, object]) -> None:
    """Append `row` to the file `path`, after a header if the file is new."""
    with path.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(row))
        if file.tell() == 0:
            writer.writeheader()
        writer.writerow(row)


def to_columns(curve: list[CurvePoint]) -> dict[str, list[float]]:
    return {name: [point[name] for point in curve] for name in curve[0]}
