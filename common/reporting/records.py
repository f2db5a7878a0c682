"""The data types of the training plot, and re-exports of the training loop's report types."""

from __future__ import annotations

from typing import Any, NamedTuple

from common.arrays import Array
from common.learning.reports import DiscriminatorReport, Iteration, PolicyReport

__all__ = ["DiscriminatorReport", "Iteration", "Panel", "PolicyReport", "Snapshot"]


class Panel(NamedTuple):
    """An image that a lab adds to the plot."""

    image: Array
    """(rows, columns, 3) for colours, or (rows, columns) for values, which get a colour bar."""
    axes_properties: dict[str, Any]
    """The keyword arguments for Matplotlib's `Axes.set`, such as the title."""
    imshow_options: dict[str, Any]
    """The keyword arguments for `Axes.imshow`, such as the extent."""


class Snapshot(NamedTuple):
    """The data of one frame of the plot."""

    title: str
    total_steps: int
    curve: dict[str, list[float]]
    """The values in `curve.csv` so far, keyed by column name."""
    expert_return: float | None
    random_return: float
    label: str
    """The label of `curve` if several trainings are compared, and otherwise empty."""
    previous_curves: dict[str, dict[str, list[float]]]
    """The curves of the earlier trainings, keyed by label and then by column name."""
    output_labels: dict[str, Any] | None
    """The `Axes.set` arguments for the discriminator's outputs, or None without a discriminator."""
    panel: Panel | None
    styles: dict[str, dict[str, Any]]
    """The Matplotlib line style of each curve, keyed by curve label."""
