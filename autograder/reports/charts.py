"""Draws the pages' charts as SVG, and caches them in the class directory's `.cache/`."""

from __future__ import annotations

import base64
import io
import json
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from autograder.gradebook.gradebook import Gradebook
from autograder.grading.bundle import ReleaseBundle
from autograder.grading.results import Curve
from autograder.storage.digests import hash_content, hash_data
from common.files import write_atomically

BLUE = "#0072b2"
GREEN = "#009e73"
BIN_COUNT = 10
SOURCE_DIGEST = hash_content(Path(__file__).read_bytes())
CHART_HTML = Markup(
    '<figure><img src="data:image/svg+xml;base64,{}" alt="A chart">'
    "<figcaption>{}</figcaption></figure>"
)
ReferenceBand = dict[str, list[float]]
"""The range of the solution's returns: lists keyed by "steps", "low" and "high"."""

_render_lock = threading.Lock()


def render_learning_curves(
    gradebook: Gradebook, lab: str, curves: Sequence[Curve], caption: str
) -> Markup:
    """Plot `curves`, with the lab's reference band if a curve was evaluated at the same steps."""
    band = _load_reference_band(gradebook.bundle, lab)
    if band and any(band["steps"][: len(curve.steps)] == curve.steps for curve in curves):
        caption += " The green band contains 90% of the solution's runs."
    else:
        band = None
    return _render_chart(gradebook.directory, caption, _draw_curves, curves, band)


def render_histogram(
    class_directory: Path, title: str, scores: Sequence[float], max_score: float
) -> Markup:
    caption = f"{title} of {len(scores)} submissions."
    return _render_chart(class_directory, caption, _draw_histogram, sorted(scores), max_score)


def render_svg(draw_chart: Callable[..., None], data: Sequence[object]) -> bytes:
    """Return the figure that `draw_chart(axes, *data)` draws, as a reproducible SVG file."""
    import matplotlib
    from matplotlib.figure import Figure

    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "gailkit", "svg.fonttype": "none"}):
        figure = Figure(figsize=(5, 2.6))
        axes = figure.add_axes((0.15, 0.18, 0.73, 0.78))
        axes.spines[["top", "right"]].set_visible(False)
        draw_chart(axes, *data)
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def _load_reference_band(bundle: ReleaseBundle, lab: str) -> ReferenceBand | None:
    """Return the reference band of `lab` from `bundle.checks`, or `None` if the lab has none."""
    band: ReferenceBand | None = json.loads(bundle.checks.get(f"{lab}/reference_band.json", "null"))
    return band


def _render_chart(
    class_directory: Path, caption: str, draw_chart: Callable[..., None], *data: object
) -> Markup:
    cache_key = hash_data([SOURCE_DIGEST, draw_chart.__name__, data])[:24]
    path = class_directory / ".cache" / f"{cache_key}.svg"
    with _render_lock:
        if not path.exists():
            write_atomically(path, render_svg(draw_chart, data))
    return CHART_HTML.format(base64.b64encode(path.read_bytes()).decode(), caption)


def _draw_curves(axes: Any, curves: Sequence[Curve], band: ReferenceBand | None) -> None:
    longest_curve = max(curves, key=lambda curve: curve.steps[-1])
    expert_return = longest_curve.expert
    random_return = longest_curve.random
    if band:
        axes.fill_between(band["steps"], band["low"], band["high"], color=GREEN, alpha=0.2, lw=0)
    for label, baseline in (("expert", expert_return), ("random", random_return)):
        axes.axhline(baseline, color="grey", linestyle="--", linewidth=1)
        axes.text(1.01, baseline, label, va="center", transform=axes.get_yaxis_transform())
    opacity = max(0.15, len(curves) ** -0.5)
    for curve in curves:
        axes.plot(curve.steps, curve.returns, color=BLUE, alpha=opacity)
    axes.set(xlabel="environment steps", ylabel="return", xlim=(0, longest_curve.steps[-1]))
    return_range = expert_return - random_return
    axes.set_ylim(random_return - 0.6 * return_range, expert_return + 0.1 * return_range)
    axes.locator_params(nbins=4)


def _draw_histogram(axes: Any, scores: Sequence[float], max_score: float) -> None:
    upper_limit = max(max_score, *scores) or 1  # extra credit can exceed `max_score`
    axes.hist(scores, BIN_COUNT, range=(0, upper_limit), color=BLUE, rwidth=0.94)
    axes.set(xlabel="points", ylabel="students", xlim=(0, upper_limit))
    axes.locator_params(axis="y", integer=True, nbins=5)
