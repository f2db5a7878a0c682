"""`gailkit study gail`: benchmarks GAIL's default hyperparameters on `ALL_ENVS`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from common.demonstrations.experts import load_expert_demonstrations, take_first_episodes
from common.environments import training_environment
from common.files import save_atomically
from common.labs import load_script
from common.robot_settings import ROBOT_SETTINGS
from common.studies import metrics
from common.studies.cloning import run_cloning_trial
from common.studies.figures import draw_curves
from common.studies.trials import (
    Curves,
    Study,
    StudyConfig,
    Trial,
    TrialResult,
    require_settings,
    run_full_evaluation,
    run_trials,
    train_and_evaluate,
    write_report,
)

EVALUATION_COUNT = 20
FINAL_EVALUATION_COUNT = 5
SCORE_THRESHOLD = 0.9
SMALL_ENVS = (
    "MountainCarContinuous-v0",
    "InvertedDoublePendulum-v5",
    "Swimmer-v5",
    "CartPole-v1",
    "Acrobot-v1",
)
HELD_OUT_ENVS = ("Reacher-v5", "MountainCar-v0")
"""Environments that were not used to tune the default hyperparameters."""
ALL_ENVS = (*ROBOT_SETTINGS, *SMALL_ENVS, *HELD_OUT_ENVS)
SETTINGS: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "default": (ALL_ENVS, {}),
    "one": (("Hopper", "Walker2d", "HalfCheetah", "Ant"), {"episodes": 1}),
    "unaided": (("Hopper", "HalfCheetah"), {"sac.bc_coef": 0}),
}
"""The (environment names, config overrides) of each setting, keyed by setting name."""
CLONING_SETTINGS = ("default", "one")
"""The settings that have their own cloning baseline. `unaided` uses the baseline of `default`."""


@dataclass(frozen=True)
class Config(StudyConfig):
    """Run GAIL with its defaults, and behavioural cloning, on each environment with an expert."""


def run_trial(trial: Trial) -> TrialResult:
    script = load_script(trial.lab)
    config = trial.build_config(excluded_keys=["episodes", "cloning"])
    demonstrations = load_expert_demonstrations(trial.env)
    if "episodes" in trial.overrides:
        demonstrations = take_first_episodes(demonstrations, trial.overrides["episodes"])
    if trial.overrides.get("cloning"):
        return run_cloning_trial(config, demonstrations)
    rng = np.random.default_rng(config.seed)
    env = training_environment(config.env, config.num_envs, rng, config.max_episode_steps)
    policy, _, loop = script.create_trainer(env, demonstrations, config, rng)
    rows = list(train_and_evaluate(loop, policy, config, demonstrations, trial.eval_interval))
    final_score = run_full_evaluation(policy, config, demonstrations)["score"]
    return TrialResult([row | {"final_score": final_score} for row in rows])


def run_study(config: Config) -> None:
    study = Study("gail", config, ALL_ENVS)
    trials = _create_trials(study)
    require_settings(config.only, trials)
    with study.open_output_directory() as output_directory:
        results = run_trials(trials, config)
        _save_figure(results, output_directory)
        gail_names = [name for name in results if not name.endswith("-cloning")]
        write_report(output_directory, [format_table_row(name, results) for name in gail_names])


def _create_trials(study: Study) -> dict[str, Trial]:
    trials = {}
    for setting, (env_names, overrides) in SETTINGS.items():
        for env_name in env_names:
            name = f"{env_name}-{setting}"
            eval_interval = study.script_settings[env_name]["steps"] // EVALUATION_COUNT
            trials[name] = study.make_trial(env_name, overrides, eval_interval)
            if setting in CLONING_SETTINGS:
                with_cloning = overrides | {"cloning": True}
                trials[f"{name}-cloning"] = study.make_trial(env_name, with_cloning, eval_interval)
    return trials


def format_table_row(name: str, results: dict[str, Curves]) -> dict[str, str]:
    env_name, _, setting = name.rpartition("-")
    curves = results[name]
    steps = curves["env_steps"]
    scores = curves["score"]
    steps_to_threshold = metrics.compute_steps_to_threshold(SCORE_THRESHOLD, steps, scores)
    late_scores = scores[:, -FINAL_EVALUATION_COUNT:].mean(axis=1)
    # Curves stored in a legacy format have no `final_score` column.
    final_scores = curves["final_score"][:, 0] if "final_score" in curves else np.empty(0)

    cloning_setting = setting if setting in CLONING_SETTINGS else "default"
    cloning_score = ""
    if cloning_curves := results.get(f"{env_name}-{cloning_setting}-cloning"):
        cloning_score = metrics.format_with_margin(cloning_curves["score"][:, 0], ".2f")
    return {
        "Task": env_name,
        "Setting": f"`{setting}`",
        "Steps run (k)": f"{steps[0, -1] / 1000:.0f}",
        f"Steps to {SCORE_THRESHOLD} (k)": metrics.format_steps(steps_to_threshold, ".1f"),
        "Last five tests": metrics.format_with_margin(late_scores, ".2f"),
        "Lowest last test": f"{scores[:, -1].min():.2f}",
        "Final score, by seed": ", ".join(f"{score:.2f}" for score in final_scores),
        "Cloning alone": cloning_score,
        "Longest run (s)": f"{curves['seconds'][:, -1].max():.0f}",
    }


def _save_figure(results: dict[str, Curves], output_directory: Path) -> None:
    row_count = math.ceil(len(ALL_ENVS) / 3)
    figure = Figure((13, 3 * row_count), layout="constrained")
    for index, env_name in enumerate(ALL_ENVS, start=1):
        names = {setting: f"{env_name}-{setting}" for setting in SETTINGS}
        curves = {setting: results[name] for setting, name in names.items() if name in results}
        if curves:
            draw_curves(figure.add_subplot(row_count, 3, index), env_name, curves)
    save_atomically(output_directory / "tasks.png", figure.savefig)
