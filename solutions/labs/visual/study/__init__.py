"""`gailkit study visual`: runs baselines and ablations for InfoGAIL from images.

The ablations isolate why the published configuration performed worse than a random policy.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from common.arrays import Array
from common.settings import PositiveFloat
from common.studies import metrics
from common.studies.trials import (
    Curves,
    Study,
    StudyConfig,
    Trial,
    require_settings,
    run_trials,
    write_report,
)

from ..rooms import ENV_CLASSES
from .evaluator import MAX_EPISODE_STEPS
from .figures import save_figures
from .learners import run_trial

__all__ = ["Config", "run_study", "run_trial"]
SCORE_THRESHOLD = 0.95
EVAL_INTERVAL = 2048
FLAT_OVERRIDES = {"features": "flat"}
CLIPPED_OVERRIDES = {"clip": 0.01, "score_penalty": 0}
FRESH_ROOMS_OVERRIDES = {"fresh_rooms": True}
BIASED_OVERRIDES = {"absorbing": False}
WASSERSTEIN_OVERRIDES = {
    "score_penalty": 0.001,
    "absorbing": True,
    "steps": 70_000,
    "channels": 16,  # With 8, the encoder sometimes stops tracking the goal.
    "discriminator.learning_rate": 1e-3,
    "discriminator.gradient_penalty": 100,
}
MIN_LEAST_SQUARES_PENALTY = 0.1
"""The minimum `score_penalty` at which the critic's loss counts as a least-squares GAN loss."""
CONTROL_OVERRIDES = {
    "reward": "constant",
    "steps": 120_000,
    "rollout_steps": 16,
    "max_episode_steps": 25,
    "gae_lambda": 0.9,
    "trpo.ent_coef": 0.03,
}
"""The config overrides of the control setting, which replaces the critic's reward with a constant.

That reward is sparse, so credit must propagate over more steps than with the critic.
"""
ROOMS_SETTINGS: dict[str, dict[str, Any]] = {
    "expert": {"method": "expert"},
    "random": {"method": "random"},
    "cloning-flat": {"method": "cloning"} | FLAT_OVERRIDES,
    "study": {"reward": "bonus"} | FLAT_OVERRIDES | CLIPPED_OVERRIDES | BIASED_OVERRIDES,
    "cloning": {"method": "cloning"},
    "dagger": {"method": "dagger"},
    "wasserstein": WASSERSTEIN_OVERRIDES,
    "default": {},
    "fresh": FRESH_ROOMS_OVERRIDES,
    "control": CONTROL_OVERRIDES | FRESH_ROOMS_OVERRIDES,
    "positive": {"reward": "positive"} | BIASED_OVERRIDES,
    "positive-absorbing": {"reward": "positive", "absorbing": True},
    "bonus": {"reward": "bonus"} | BIASED_OVERRIDES,
    "flat": FLAT_OVERRIDES,
    "no-anchor": {"score_penalty": 0},
    "clipped": CLIPPED_OVERRIDES,
}
"""The overrides of the script's defaults on `Rooms`, keyed by setting name.

The key `method` selects a baseline that replaces the script's training loop.
"""
CIRCLES_SETTINGS: dict[str, dict[str, Any]] = {
    "infogail": {},
    "no-information": {"info_coef": 0},
    "no-code": {"codes": 1},
}
PUBLISHED_LENGTHS = {
    "expert": "5.39 ± 1.87",
    "random": "155.18 ± 90.90",
    "cloning-flat": "64.70 ± 117.68",
    "study": "172.00 ± 146.42",
}
"""The episode lengths that Ivanovic reports, as mean ± standard deviation, keyed by setting."""


@dataclass(frozen=True)
class Config(StudyConfig):
    """Compare image-based imitation methods on Rooms, and InfoGAIL with GAIL on Circles."""

    scale: PositiveFloat = 1.0
    """The factor by which the number of environment steps of every RL run is multiplied."""


def run_study(config: Config) -> None:
    study = Study("visual", config, ENV_CLASSES)
    trials = {}
    for env_name, settings in {"Rooms": ROOMS_SETTINGS, "Circles": CIRCLES_SETTINGS}.items():
        for name, overrides in settings.items():
            trials[name] = _create_scaled_trial(study, config.scale, env_name, overrides)
    require_settings(config.only, trials)
    with study.open_output_directory() as output_directory:
        results = run_trials(trials, config)
        save_figures(results, output_directory)
        rooms_rows = []
        circles_rows = []
        for name, curves in results.items():
            if name in ROOMS_SETTINGS:
                rooms_rows.append(_format_rooms_row(name, trials[name], curves))
            else:
                circles_rows.append(_format_circles_row(name, curves))
        write_report(output_directory, rooms_rows, circles_rows)


def _create_scaled_trial(
    study: Study, scale: float, env_name: str, overrides: dict[str, Any]
) -> Trial:
    steps = math.ceil(scale * overrides.get("steps", study.script_settings[env_name]["steps"]))
    return study.make_trial(env_name, overrides | {"steps": steps}, EVAL_INTERVAL)


def _format_percentage(fractions: Array) -> str:
    """Format the mean of the per-seed `fractions` as a percentage, with the minimum if it differs.

    The minimum replaces a margin of error, because rates near 100% are not normally distributed.
    """
    mean = f"{100 * fractions.mean():.1f}".removesuffix(".0")
    minimum = f"{100 * fractions.min():.1f}".removesuffix(".0")
    return f"{mean}%" if minimum == mean else f"{mean}% (from {minimum})"


def _get_loss_name(trial: Trial) -> str:
    if "method" in trial.overrides or trial.overrides["reward"] == "constant":
        return ""
    is_least_squares = trial.overrides["score_penalty"] >= MIN_LEAST_SQUARES_PENALTY
    return "least squares" if is_least_squares else "Wasserstein"


def _format_steps_to_threshold(curves: Curves) -> str:
    """Format the mean number of environment steps to reach `SCORE_THRESHOLD`, in thousands.

    If only some seeds reach the threshold, the text starts with a lower bound on that mean.
    """
    steps = curves["env_steps"]
    steps_to_threshold = metrics.compute_steps_to_threshold(SCORE_THRESHOLD, steps, curves["score"])
    text = metrics.format_steps(steps_to_threshold, ".1f")
    if 0 < np.isfinite(steps_to_threshold).mean() < 1:
        lower_bound = np.minimum(steps_to_threshold, steps[:, -1]).mean()
        return f"over {lower_bound / 1000:.1f} ({text})"
    return text


def _format_rooms_row(name: str, trial: Trial, curves: Curves) -> dict[str, str]:
    final_values = {key: column[:, -1] for key, column in curves.items()}
    probe_errors = final_values["probe_error"]
    has_encoder = np.isfinite(probe_errors).all()
    steps_header = f"Steps (k) until {SCORE_THRESHOLD:.0%} arrive within {MAX_EPISODE_STEPS}"
    is_baseline = "method" in ROOMS_SETTINGS[name]
    return {
        "Setting": f"`{name}`",
        "Critic's loss": _get_loss_name(trial),
        "Published length": PUBLISHED_LENGTHS.get(name, ""),
        "Length": metrics.format_with_margin(final_values["length"], ".1f"),
        "Reach the goal": _format_percentage(final_values["reached"]),
        steps_header: "" if is_baseline else _format_steps_to_threshold(curves),
        "Turn back": _format_percentage(final_values["recovered"]),
        "Probe's error (°)": metrics.format_with_margin(probe_errors) if has_encoder else "",
    }


def _format_circles_row(name: str, curves: Curves) -> dict[str, str]:
    return {
        "Setting": f"`{name}`",
        "Return": metrics.format_with_margin(curves["mean_return"][:, -1], ".1f"),
        "Drives the circle asked for": _format_percentage(curves["score"][:, -1]),
        "The expert's laps sorted rightly": _format_percentage(curves["recognised"][:, -1]),
    }
