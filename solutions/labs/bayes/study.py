"""`gailkit study bayes`: compares the sample efficiency of Bayesian GAIL and standard GAIL."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from common.demonstrations import Demonstrations, EpisodeEnds
from common.demonstrations.experts import (
    EXPERT_EPISODE_COUNT,
    load_expert_demonstrations,
    require_expert,
)
from common.environments import make_environment, training_environment
from common.files import save_atomically
from common.labs import load_script
from common.learning.evaluation import RECORDING_SEED, Evaluator, make_random_policy
from common.robot_settings import ROBOT_SETTINGS
from common.settings import PositiveFloat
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
    run_trials,
    train_and_evaluate,
    write_report,
)

EVALUATION_COUNT = 25
FINAL_EVALUATION_COUNT = 5
SCORE_THRESHOLD = 0.8
NO_PENALTY = {"discriminator.gradient_penalty": 0}
METHODS: dict[str, dict[str, Any]] = {
    "plain": {"particles": 1, "discriminator.updates": 1} | NO_PENALTY,
    "tuned": {"particles": 1, "discriminator.updates": 12},
    "bayes": {},
}
"""The overrides of the script's PPO defaults, keyed by method. Each runs on all five robots."""
CONTROLS: dict[str, tuple[list[str], dict[str, Any]]] = {
    "one-particle": (["Hopper", "HalfCheetah"], {"particles": 1}),
    "ensemble": (["Hopper", "HalfCheetah"], {"svgd": False}),
    "no-penalty": (["Hopper", "HalfCheetah"], NO_PENALTY),
    "nine-particles": (["HalfCheetah"], {"particles": 9}),
    "useless": (list(ROBOT_SETTINGS), {"useless": True}),
}
"""The (environment names, overrides of the `bayes` method) of each control, keyed by its name."""
EXTENDED_STEPS = {
    "bayes": {"Walker2d": 1_000_000, "Ant": 1_000_000, "Humanoid": 3_000_000},
    "plain": {"Walker2d": 1_000_000, "HalfCheetah": 1_000_000},
}
"""The environment steps of an additional, longer trial, keyed by method and then by environment.

Only combinations whose score is still rising after the default step count are listed.
"""
OFF_POLICY_METHODS: dict[str, dict[str, Any]] = {"sac": {"particles": 1}, "sac-bayes": {}}
"""The overrides of the `--learner sac` defaults, keyed by method. No learning rate is tuned."""
LEARNING_RATE_KEY = "discriminator.learning_rate"
LEARNING_RATES = (1e-3, 3e-3, 1e-2)
TUNING_ENVS = ("Hopper", "HalfCheetah")
TUNING_SEED = 1000


@dataclass(frozen=True)
class Config(StudyConfig):
    """Tune plain, tuned and Bayesian GAIL in the same way, then compare them on five robots."""

    scale: PositiveFloat = 1.0
    """The factor by which the number of environment steps of every run is multiplied."""


def run_trial(trial: Trial) -> TrialResult:
    script = load_script(trial.lab)
    config = trial.build_config(excluded_keys=["useless", "cloning"])
    demonstrations = load_expert_demonstrations(trial.env)
    if trial.overrides.get("cloning"):
        return run_cloning_trial(config, demonstrations)
    if trial.overrides.get("useless"):
        demonstrations = _record_random_demonstrations(trial.env, demonstrations)
    rng = np.random.default_rng(config.seed)
    env = training_environment(config.env, config.num_envs, rng, config.max_episode_steps)
    policy, _, loop = script.create_trainer(env, demonstrations, config, rng)
    rows = train_and_evaluate(loop, policy, config, demonstrations, trial.eval_interval)
    return TrialResult(list(rows))


def run_study(config: Config) -> None:
    study = Study("bayes", config, ROBOT_SETTINGS, learners=["ppo", "sac"])
    untuned_trials = _create_trials(dict.fromkeys(METHODS, 0), study, config.scale)
    require_settings(config.only, untuned_trials)
    selected_envs = [untuned_trials[name].env for name in config.only or untuned_trials]
    for env_name in [*TUNING_ENVS, *selected_envs]:
        require_expert(env_name)
    with study.open_output_directory() as output_directory:
        trials = _create_trials(_tune_learning_rates(study, config), study, config.scale)
        results = run_trials(trials, config)
        _save_figures(results, output_directory)
        gail_names = [name for name in results if not name.endswith("-cloning")]
        rows = [_format_table_row(name, trials[name], results) for name in gail_names]
        write_report(output_directory, rows)


def _record_random_demonstrations(env_name: str, expert: Demonstrations) -> Demonstrations:
    """Return a copy of `expert` whose episodes are recorded with random actions.

    `mean_return` is unchanged, so that scores are still normalised by the expert's return.
    """
    env = make_environment(env_name, EXPERT_EPISODE_COUNT, RECORDING_SEED)
    episodes = Evaluator(make_random_policy(env, RECORDING_SEED), env).evaluate(seed=None)
    ends = EpisodeEnds.from_episodes(episodes.lengths, episodes.terminations)
    return dataclasses.replace(expert, pairs=episodes.pairs, ends=ends)


def _create_scaled_trial(study: Study, scale: float, key: str, overrides: dict[str, Any]) -> Trial:
    """Return a trial whose number of environment steps is multiplied by `scale`.

    `key` is a key of `study.script_settings`, in the form `ENV` or `ENV/LEARNER`.
    """
    steps = overrides.get("steps", study.script_settings[key]["steps"])
    eval_interval = math.ceil(scale * steps / EVALUATION_COUNT)
    overrides = overrides | {"steps": EVALUATION_COUNT * eval_interval}
    return study.make_trial(key, overrides, eval_interval)


def _tune_learning_rates(study: Study, config: Config) -> dict[str, float]:
    """Return the best discriminator learning rate in `LEARNING_RATES`, keyed by method.

    The best rate maximises the area under the learning curve, averaged over `TUNING_ENVS`.
    """

    def format_trial_name(env_name: str, method: str, learning_rate: float) -> str:
        return f"tuning-{env_name}-{method}-{learning_rate:g}"

    trials = {}
    for env_name, method, learning_rate in itertools.product(TUNING_ENVS, METHODS, LEARNING_RATES):
        name = format_trial_name(env_name, method, learning_rate)
        overrides = METHODS[method] | {LEARNING_RATE_KEY: learning_rate}
        trials[name] = _create_scaled_trial(study, config.scale, env_name, overrides)
    results = run_trials(trials, dataclasses.replace(config, seeds=1, only=()), TUNING_SEED)

    def compute_mean_area(method: str, learning_rate: float) -> float:
        areas = []
        for env_name in TUNING_ENVS:
            curves = results[format_trial_name(env_name, method, learning_rate)]
            areas.append(metrics.compute_area_under_curve(curves["env_steps"], curves["score"]))
        return float(np.mean(areas))

    return {
        method: max(LEARNING_RATES, key=functools.partial(compute_mean_area, method))
        for method in METHODS
    }


def _create_trials(
    learning_rates: dict[str, float], study: Study, scale: float
) -> dict[str, Trial]:
    create_trial = functools.partial(_create_scaled_trial, study, scale)
    tuned_overrides = {
        method: overrides | {LEARNING_RATE_KEY: learning_rates[method]}
        for method, overrides in METHODS.items()
    }
    trials = {}
    for env_name in ROBOT_SETTINGS:
        for method, overrides in tuned_overrides.items():
            trials[f"{env_name}-{method}"] = create_trial(env_name, overrides)
        for control, (env_names, control_overrides) in CONTROLS.items():
            if env_name in env_names:
                overrides = tuned_overrides["bayes"] | control_overrides
                trials[f"{env_name}-{control}"] = create_trial(env_name, overrides)
        for method, steps_by_env in EXTENDED_STEPS.items():
            if env_name in steps_by_env:
                overrides = tuned_overrides[method] | {"steps": steps_by_env[env_name]}
                trials[f"{env_name}-{method}-longer"] = create_trial(env_name, overrides)
        for method, overrides in OFF_POLICY_METHODS.items():
            trials[f"{env_name}-{method}"] = create_trial(f"{env_name}/sac", overrides)
        trials[f"{env_name}-cloning"] = create_trial(env_name, {"cloning": True})
    return trials


def _format_table_row(name: str, trial: Trial, results: dict[str, Curves]) -> dict[str, str]:
    steps = results[name]["env_steps"]
    scores = results[name]["score"]
    final_scores = scores[:, -FINAL_EVALUATION_COUNT:].mean(axis=1)
    cloning_curves = results.get(f"{trial.env}-cloning")

    def format_steps_to_threshold(threshold: float) -> str:
        return metrics.format_steps(metrics.compute_steps_to_threshold(threshold, steps, scores))

    return {
        "Task": trial.env,
        "Setting": f"`{name.partition('-')[2]}`",
        "Rate": f"{trial.overrides[LEARNING_RATE_KEY]:g}",
        "Steps run (k)": f"{steps[0, -1] / 1000:,.0f}",
        f"Steps to {SCORE_THRESHOLD} (k)": format_steps_to_threshold(SCORE_THRESHOLD),
        "Steps to 0.9 (k)": format_steps_to_threshold(0.9),
        "Area": metrics.format_with_margin(metrics.compute_area_under_curve(steps, scores), ".2f"),
        "Final score": metrics.format_with_margin(final_scores, ".2f"),
        "Cloning alone": f"{cloning_curves['score'].mean():.2f}" if cloning_curves else "",
    }


def _save_figures(results: dict[str, Curves], output_directory: Path) -> None:
    controls = ["bayes", "one-particle", "ensemble", "no-penalty"]
    particle_sweep = ["bayes", "one-particle", "nine-particles"]
    extended = ["bayes", *(f"{method}-longer" for method in EXTENDED_STEPS)]
    panels_by_figure = {  # Each panel is (title, environment, settings).
        "tasks": [(env, env, [*METHODS, "useless"]) for env in ROBOT_SETTINGS],
        "controls": [
            *((f"{env}: the controls", env, controls) for env in CONTROLS["ensemble"][0]),
            ("HalfCheetah: K = 1, 5 and 9", "HalfCheetah", particle_sweep),
        ],
        "off-policy": [(env, env, list(OFF_POLICY_METHODS)) for env in ROBOT_SETTINGS],
        "longer": [(env, env, extended) for env in EXTENDED_STEPS["bayes"]],
    }
    for figure_name, panels in panels_by_figure.items():
        row_count = math.ceil(len(panels) / 3)
        figure = Figure((13, 3.6 * row_count), layout="constrained")
        for index, (title, env_name, settings) in enumerate(panels, start=1):
            names = {setting: f"{env_name}-{setting}" for setting in settings}
            curves = {setting: results[name] for setting, name in names.items() if name in results}
            if curves:
                draw_curves(figure.add_subplot(row_count, 3, index), title, curves, window_size=3)
        if figure.axes:
            save_atomically(output_directory / f"{figure_name}.png", figure.savefig)
