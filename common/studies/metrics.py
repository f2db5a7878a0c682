"""The summary statistics of a study's curves. The first axis of each array is the seed."""

from __future__ import annotations

import numpy as np
from scipy import stats

from common.arrays import Array


def compute_margin_of_error(values: Array) -> Array:
    """Return the half-width of the mean's 95% t-interval over seeds, or NaN for a single seed."""
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    half_width: Array = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return half_width


def format_with_margin(values: Array, format_spec: str = ",.0f") -> str:
    mean_text = format(values.mean(), format_spec)
    if len(values) < 2:
        return mean_text
    return f"{mean_text} ± {compute_margin_of_error(values):{format_spec}}"


def compute_steps_to_threshold(threshold: float, steps: Array, scores: Array) -> Array:
    """Return each seed's step count when `scores` first reaches `threshold`, or else infinity."""
    first_steps: Array = np.where(scores >= threshold, steps, np.inf).min(axis=1)
    return first_steps


def format_steps(steps: Array, format_spec: str = ",.0f") -> str:
    """Format the mean of `steps` in thousands, with its margin of error.

    If any value is infinite, report how many seeds reached the threshold instead, because a mean
    over only those seeds would be biased downwards.
    """
    reached_count = int(np.isfinite(steps).sum())
    if reached_count < len(steps):
        return f"{reached_count} of {len(steps)} seeds" if reached_count else "never"
    return format_with_margin(steps / 1000, format_spec)


def compute_area_under_curve(steps: Array, scores: Array) -> Array:
    """Return each seed's normalized area under the curve, which is 1 for a constant score of 1."""
    areas: Array = np.trapezoid(scores, steps) / steps[:, -1]
    return areas
