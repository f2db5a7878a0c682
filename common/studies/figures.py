"""Draws learning curves with their confidence intervals over seeds."""

from __future__ import annotations

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter
from scipy.ndimage import uniform_filter1d

from common.reporting.colors import EXPERT_COLOR, RANDOM_COLOR
from common.reporting.figure import get_line_style
from common.studies.metrics import compute_margin_of_error
from common.studies.trials import Curves


def draw_curves(
    axes: Axes, title: str, curves_by_setting: Mapping[str, Curves], window_size: int = 1
) -> None:
    """Draw each setting's mean score as a line, and its 95% confidence interval as a band.

    Each seed's curve is first smoothed by a running mean over `window_size` evaluations.
    """
    axes.axhline(1, color=EXPERT_COLOR, ls="--", lw=1)
    axes.axhline(0, color=RANDOM_COLOR, ls=":", lw=1)
    for index, (name, curves) in enumerate(curves_by_setting.items()):
        steps = curves["env_steps"][0]
        style = get_line_style(index)
        scores = uniform_filter1d(curves["score"], window_size, axis=1, mode="nearest")
        mean = scores.mean(axis=0)
        margin = compute_margin_of_error(scores)
        axes.plot(steps, mean, label=name, **style)
        band_style = {"color": style["color"], "alpha": 0.08, "lw": 0}
        axes.fill_between(steps, mean - margin, mean + margin, **band_style)
    axes.set(title=title, xlabel="environment steps of GAIL", ylim=(-0.3, 1.2))
    axes.set_ylabel("score (0: random actions, 1: expert)")
    axes.margins(x=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(loc="best", framealpha=0.8, edgecolor="none")
