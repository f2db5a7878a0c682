"""The training plot: the return, the discriminator's outputs, and a lab's optional panel."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from common.reporting.colors import COLORS, EXPERT_COLOR, POLICY_COLOR, RANDOM_COLOR
from common.reporting.records import Panel, Snapshot

FIGURE_SIZE = (10, 6.4)
LINE_STYLES = ("-", "-.", ":")
LINEAR_AXIS_STEPS = 10_000
"""A long run's x-axis is linear up to this many steps, and logarithmic beyond."""
INITIAL_AXIS_STEPS = 50_000
"""The upper limit of the x-axis, in environment steps, before the first snapshot."""


def get_line_style(index: int) -> dict[str, Any]:
    """Return a distinct colour and line style for the curve at `index`."""
    cycle, color_index = divmod(index, len(COLORS))
    return {"color": COLORS[color_index], "linestyle": LINE_STYLES[cycle % len(LINE_STYLES)]}


def draw_panel(axes: Axes, panel: Panel) -> AxesImage:
    image = axes.imshow(panel.image, **panel.imshow_options)
    axes.set(**panel.axes_properties)
    if panel.image.ndim == 2:
        axes.figure.colorbar(image, fraction=0.05, pad=0.03)
    return image


class TrainingFigure:
    """The training plot. The axes are created once, and each snapshot updates their data."""

    def __init__(self, figure: Figure) -> None:
        self.figure = figure
        margins = {"left": 0.08, "right": 0.96, "top": 0.93, "bottom": 0.09, "hspace": 0.48}
        self.grid = figure.add_gridspec(2, 2, height_ratios=[1.2, 1], **margins)

        self.return_axes = figure.add_subplot(self.grid[0, :])
        self.return_axes.set(title="Starting TensorFlow...", ylabel="mean test return")
        self.return_line = _add_line(self.return_axes, "policy", POLICY_COLOR)
        self.return_line.set(marker=".", zorder=3)
        self.previous_lines: list[Line2D] = []

        self.output_axes = figure.add_subplot(self.grid[1, :])
        self.expert_output_line = _add_line(self.output_axes, "expert pairs", EXPERT_COLOR)
        self.policy_output_line = _add_line(self.output_axes, "policy pairs", POLICY_COLOR)
        self.output_axes.legend(loc="upper right", frameon=False)

        for axes in (self.return_axes, self.output_axes):
            _configure_steps_axis(axes, INITIAL_AXIS_STEPS)
            axes.set_xlim(0, INITIAL_AXIS_STEPS)

    def draw_snapshot(self, snapshot: Snapshot) -> None:
        is_first_snapshot = self.return_axes.get_legend() is None
        if is_first_snapshot:
            self._add_reference_lines(snapshot)
            self._configure_layout(snapshot)
        steps = snapshot.curve["env_steps"]
        returns = snapshot.curve["mean_return"]
        self.return_line.set_data(steps, returns)
        if snapshot.label:
            self._draw_comparison(snapshot)
        if snapshot.output_labels:
            self.expert_output_line.set_data(steps, snapshot.curve["expert_output"])
            self.policy_output_line.set_data(steps, snapshot.curve["policy_output"])
        title = f"{snapshot.title}: return {returns[-1]:.0f} at step {steps[-1]:,}"
        self.return_axes.set_title(title)
        for axes in (self.return_axes, self.output_axes):
            axes.set_xlim(0, 1.03 * max(snapshot.total_steps, steps[-1]))
            axes.relim()
            axes.autoscale_view(scalex=False)
        if snapshot.panel is not None and np.isfinite(snapshot.panel.image).all():
            self.panel_image.set_data(snapshot.panel.image)
            self.panel_image.autoscale()

    def _draw_comparison(self, snapshot: Snapshot) -> None:
        """Add the previous curves that are not yet drawn, and move the legend outside the axes."""

        def get_style(label: str) -> dict[str, Any]:
            return snapshot.styles.get(label) or get_line_style(len(self.previous_lines))

        for label, curve in list(snapshot.previous_curves.items())[len(self.previous_lines) :]:
            returns = curve["mean_return"]
            style = {"label": f"{label} ({returns[-1]:.0f})", **get_style(label)}
            self.previous_lines += self.return_axes.plot(curve["env_steps"], returns, **style)
        current_label = f"{snapshot.label} ({snapshot.curve['mean_return'][-1]:.0f})"
        self.return_line.set(label=current_label, **get_style(snapshot.label))
        bottom = self.return_axes.get_position().y0
        self.return_axes.set_position((0.08, bottom, 0.6, 0.93 - bottom))
        self.return_axes.legend(
            handles=[*self.reference_lines, *self.previous_lines, self.return_line],
            loc="upper left",
            bbox_to_anchor=(1, 1.05),
            frameon=False,
        )

    def _add_reference_lines(self, snapshot: Snapshot) -> None:
        axes = self.return_axes
        if snapshot.expert_return is not None:
            label = f"expert ({snapshot.expert_return:.0f})"
            axes.axhline(snapshot.expert_return, color=EXPERT_COLOR, ls="--", label=label)
        label = f"random actions ({snapshot.random_return:.0f})"
        axes.axhline(snapshot.random_return, color=RANDOM_COLOR, ls=":", label=label)
        self.reference_lines = axes.get_lines()[1:]
        axes.legend(loc="center right", frameon=False)

    def _configure_layout(self, snapshot: Snapshot) -> None:
        """Lay out the discriminator's outputs and the panel in the lower row, if present."""
        for axes in (self.return_axes, self.output_axes):
            _configure_steps_axis(axes, snapshot.total_steps)
        self.output_axes.set(**snapshot.output_labels or {"visible": False})
        if snapshot.panel is not None:
            self.output_axes.set_subplotspec(self.grid[1, 0])
            self.panel_image = draw_panel(self.figure.add_subplot(self.grid[1, 1]), snapshot.panel)
        elif snapshot.output_labels is None:
            self.return_axes.set_subplotspec(self.grid[:, :])


def _add_line(axes: Axes, label: str, color: str) -> Line2D:
    return axes.plot([], [], label=label, color=color)[0]


def _configure_steps_axis(axes: Axes, total_steps: int) -> None:
    """Configure the x-axis of `axes` for a run of `total_steps` environment steps.

    A long run gets a logarithmic scale, since most learning happens early.
    """
    if total_steps > 5 * LINEAR_AXIS_STEPS:
        axes.set_xscale("symlog", linthresh=LINEAR_AXIS_STEPS, linscale=0.7)
        log_ticks = [factor * 10**power for power in range(4, 9) for factor in (1, 3)]
        axes.set_xticks([0, 5000, *log_ticks])
        axes.set_xlabel("environment steps (log scale from 10k)")
    else:
        axes.set_xscale("linear")
        axes.set_xlabel("environment steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
