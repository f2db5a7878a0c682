"""`gailkit study init`: measures which pre-training method speeds up GAIL the most."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from common.files import save_atomically
from common.labs import load_script
from common.reporting.colors import POLICY_COLOR, RANDOM_COLOR
from common.settings import Count
from common.studies import metrics
from common.studies.figures import draw_curves
from common.studies.trials import (
    Curves,
    Study,
    StudyConfig,
    Trial,
    TrialResult,
    require_settings,
    run_trials,
    train_and_evaluate,
    write_report,
)

SCORE_THRESHOLD = 0.9
FINAL_EPOCH_COUNT = 10
FEW_PAIRS_PREFIX = "few-"
EXPERIMENTS = {
    "method": ("The method", ["random", "reward", "noisy", "cloning"]),
    "cloning": (
        "The body, for cloning",
        ["random", "cloning@50", "cloning@75", "cloning", "cloning@50+cloning@75"],
    ),
    "gail": ("The body, for GAIL", ["random", "gail@50", "gail@75", "gail@50+gail@75"]),
    "few": ("Few demonstrations", [f"{FEW_PAIRS_PREFIX}random", f"{FEW_PAIRS_PREFIX}cloning"]),
}
"""The (title, setting names) of each figure, keyed by the figure's file name without extension."""
PUBLISHED_RETURNS = {
    "random": "160 ± 223",
    "noisy": "-985 ± 93",
    "cloning": "1,634 ± 109",
    "cloning@50": "1,274 ± 33",
    "cloning@75": "-159 ± 121",
    "cloning@50+cloning@75": "946 ± 112",
    "gail@50": "1,091 ± 91",
    "gail@75": "912 ± 110",
    "gail@50+gail@75": "1,158 ± 129",
}
"""The returns on Ant-v0 that Yang, Yu and Zhu report, keyed by setting name.

Each value is from the best of three seeds, over the last ten epochs.
"""


@dataclass(frozen=True)
class Config(StudyConfig):
    """Run GAIL after each pre-training sequence, and plot and tabulate the learning curves."""

    env: str = "Ant"
    """The environment: Ant or Pendulum-v1."""
    epochs: Count = 70
    """The number of evaluations of the final GAIL stage. Each RL stage runs for `epochs *
    epoch_steps` environment steps."""
    epoch_steps: Count = 5632
    """The number of environment steps between evaluations."""
    few_pairs: Count = 500
    """The number of demonstration pairs in the settings few-random and few-cloning."""


def run_trial(trial: Trial) -> TrialResult:
    config = trial.build_config()
    trainer = load_script(trial.lab).Trainer(config, np.random.default_rng(config.seed))
    policy, pretraining_steps = trainer.pretrain_policy(*config.starts)
    _, (agent, loop) = trainer.create_final_stage(policy)
    demonstrations = trainer.get_demonstrations(config.env)
    rows = train_and_evaluate(loop, agent.policy, config, demonstrations, trial.eval_interval)
    return TrialResult([row | {"earlier_steps": pretraining_steps} for row in rows])


def run_study(config: Config) -> None:
    study = Study("init", config, [config.env])
    names = [name for _, settings in EXPERIMENTS.values() for name in settings]
    trials = {name: _create_trial(name, study, config) for name in names}
    require_settings(config.only, trials)
    with study.open_output_directory() as output_directory:
        results = run_trials(trials, config)
        _save_figures(results, output_directory)
        rows = [_format_table_row(name, curves, config.env) for name, curves in results.items()]
        write_report(output_directory, rows)


def _create_trial(name: str, study: Study, config: Config) -> Trial:
    steps = config.epochs * config.epoch_steps
    overrides = {
        "starts": (name.removeprefix(FEW_PAIRS_PREFIX),),
        "steps": steps,
        "stage_steps": steps,
        "pairs": config.few_pairs if name.startswith(FEW_PAIRS_PREFIX) else None,
    }
    if name == "cloning":
        # More episodes reduce the variance enough to verify the cloned policy's score per epoch.
        overrides["eval_episodes"] = 20
    return study.make_trial(config.env, overrides, config.epoch_steps)


def _format_table_row(name: str, curves: Curves, env_name: str) -> dict[str, str]:
    steps = curves["env_steps"]
    scores = curves["score"]
    steps_to_threshold = metrics.compute_steps_to_threshold(SCORE_THRESHOLD, steps, scores)
    # Column 0 is the evaluation before GAIL, which never counts as a final epoch.
    final_scores = scores[:, 1:][:, -FINAL_EPOCH_COUNT:]
    final_returns = curves["mean_return"][:, 1:][:, -FINAL_EPOCH_COUNT:]
    best_seed_returns = final_returns[final_returns[:3].mean(axis=1).argmax()]
    return {
        "Start": f"`{name}`",
        "Steps before (k)": f"{curves['earlier_steps'][0, 0] / 1000:.0f}",
        "Score before GAIL": metrics.format_with_margin(scores[:, 0], ".2f"),
        f"Steps to {SCORE_THRESHOLD} (k)": metrics.format_steps(steps_to_threshold),
        "Area": metrics.format_with_margin(metrics.compute_area_under_curve(steps, scores), ".2f"),
        "Final score": metrics.format_with_margin(final_scores.mean(axis=1), ".2f"),
        "Final return": metrics.format_with_margin(final_returns.mean(axis=1)),
        "Best of three": f"{best_seed_returns.mean():,.0f} ± {best_seed_returns.std():,.0f}",
        "Published": PUBLISHED_RETURNS.get(name, "") if env_name == "Ant" else "",
    }


def _save_figures(results: dict[str, Curves], output_directory: Path) -> None:
    for figure_name, (title, names) in EXPERIMENTS.items():
        if curves := {name: results[name] for name in names if name in results}:
            figure = Figure((6.4, 4), layout="constrained")
            draw_curves(figure.subplots(), title, curves, window_size=5)
            save_atomically(output_directory / f"{figure_name}.png", figure.savefig)
    save_atomically(output_directory / "summary.png", _plot_summary(results).savefig)


def _plot_summary(results: dict[str, Curves]) -> Figure:
    """Plot each setting's environment steps to `SCORE_THRESHOLD` and area under the curve."""
    figure = Figure((10, 1.4 + 0.3 * len(results)), layout="constrained")
    step_axes, area_axes = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    for row, curves in enumerate(results.values()):
        steps = curves["env_steps"]
        scores = curves["score"]
        steps_to_threshold = metrics.compute_steps_to_threshold(SCORE_THRESHOLD, steps, scores)
        areas = metrics.compute_area_under_curve(steps, scores)
        seed_rows = [row] * len(scores)
        step_axes.barh(row, -curves["earlier_steps"][0, 0], color=RANDOM_COLOR, alpha=0.5)
        if np.isfinite(steps_to_threshold).all():
            step_axes.barh(row, steps_to_threshold.mean(), color=POLICY_COLOR, alpha=0.6)
            step_axes.plot(steps_to_threshold, seed_rows, "k.", clip_on=False)
        else:
            step_axes.text(0, row, f" {metrics.format_steps(steps_to_threshold)}", va="center")
        area_axes.barh(row, areas.mean(), color=POLICY_COLOR, alpha=0.6)
        area_axes.plot(areas, seed_rows, "k.")
    step_axes.set_yticks(range(len(results)), list(results))
    step_axes.invert_yaxis()
    step_axes.axvline(0, color="black", lw=0.8)
    step_axes.xaxis.set_major_formatter(lambda tick, _: EngFormatter(sep="")(abs(tick)))
    step_axes.set_title(f"Steps beforehand (grey), and of GAIL to a score of {SCORE_THRESHOLD}")
    area_axes.set_title("Area under the curve (dots: the seeds)")
    for axes in (step_axes, area_axes):
        axes.spines[["top", "right"]].set_visible(False)
    return figure
