"""Runs a study's trials, each one setting with one seed, and stores a curve for each trial."""

from __future__ import annotations

import csv
import dataclasses
import functools
import io
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common.arrays import Array
from common.demonstrations import Demonstrations
from common.environments import make_environment
from common.errors import KitError
from common.files import replace_atomically, write_atomically
from common.jobs import run_jobs
from common.labs import load_script, load_study
from common.learning.evaluation import EVAL_SEED, Evaluator, Policy, normalize_return, random_return
from common.learning.reports import Iteration
from common.reporting.output_directory import CONFIG_FILE_NAME
from common.resuming import open_resumable_directory, read_stored_settings
from common.settings import Count, apply_overrides, flatten_settings, validate_config

Row = dict[str, float]
Curves = dict[str, Array]
"""One setting's curves, keyed by column name. Each array is (seeds, evaluations)."""
RANDOM_BASELINE_EPISODES = 50
FULL_EVAL_EPISODES = 50
EVAL_SEED_RANGE = (10_000, 1_000_000)
"""The range of evaluation seeds: above the experts' recording seeds, below the training seeds."""


@dataclass(frozen=True)
class StudyConfig:
    out: Path
    """The output directory. Pass it again to resume, to add seeds, or to redraw the figures."""
    seeds: Count = 3
    """The number of runs of each setting, with the seeds 0, 1, ..."""
    only: tuple[str, ...] = ()
    """The names of the settings to run. By default all settings."""
    workers: Count | None = None
    """The number of processes on this machine. By default one for each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler to run on instead. Its workers need gailkit installed."""


class Trial(NamedTuple):
    """The description of one run. It is plain data, so that it can be sent to any worker."""

    lab: str
    env: str
    overrides: dict[str, Any]
    """The script's settings, in the form that `apply_overrides` takes."""
    eval_interval: int

    def build_config(self, excluded_keys: Collection[str] = ()) -> Any:
        """Return the script's `Config`. `excluded_keys` are overrides that only the study reads."""
        overrides = {
            key: value for key, value in self.overrides.items() if key not in excluded_keys
        }
        defaults = load_script(self.lab).Config.get_defaults(self.env, overrides.get("learner"))
        return validate_config(apply_overrides(defaults, overrides))


class TrialResult(NamedTuple):
    """A trial's curve, and any further arrays that a figure needs."""

    rows: list[Row]
    arrays: dict[str, Any] | None = None


class Study:
    """The script settings of a study.

    A resumed study reuses its stored settings, even if the defaults have changed. The keys of
    `script_settings` are `ENV` for the first of `learners`, and `ENV/LEARNER` for the others.
    """

    def __init__(
        self, lab: str, config: StudyConfig, envs: Iterable[str], learners: Sequence[str] = ()
    ) -> None:
        self.lab = lab
        self.config = config
        is_resumed = (config.out / CONFIG_FILE_NAME).exists()
        stored_settings = read_stored_settings(config.out).get("script", {}) if is_resumed else {}
        self.script_settings: dict[str, dict[str, Any]] = {}
        for env in envs:
            overrides_by_key = {env: {"learner": learners[0]} if learners else {}}
            for learner in learners[1:]:
                overrides_by_key[f"{env}/{learner}"] = {"learner": learner}
            for key, overrides in overrides_by_key.items():
                flat_overrides = flatten_settings(stored_settings.get(key, overrides))
                trial = Trial(lab, env, flat_overrides, eval_interval=0)
                self.script_settings[key] = dataclasses.asdict(trial.build_config())

    def make_trial(self, key: str, overrides: dict[str, Any], eval_interval: int) -> Trial:
        settings = self.script_settings[key]
        all_overrides = flatten_settings(settings) | overrides
        return Trial(self.lab, settings["env"], all_overrides, eval_interval)

    def open_output_directory(self) -> AbstractContextManager[Path]:
        """Return a context manager that locks and yields the output directory.

        The directory's `config.json` stores every setting that affects a curve.
        """
        lab_options = dataclasses.asdict(self.config)
        for field in dataclasses.fields(StudyConfig):
            del lab_options[field.name]
        return open_resumable_directory(
            requested_directory=self.config.out,
            name=self.lab,
            result_names=["curves"],
            settings={"study": self.lab, **lab_options, "script": self.script_settings},
            mutable_keys=[],
        )


@functools.cache
def compute_random_baseline(env: str) -> float:
    return random_return(make_environment(env, RANDOM_BASELINE_EPISODES, EVAL_SEED), EVAL_SEED)


def train_and_evaluate(
    training: Iterable[Iteration],
    policy: Policy,
    config: Any,
    demonstrations: Demonstrations,
    eval_interval: int,
) -> Iterator[Row]:
    """Run `training`, and yield evaluations of `policy` at step 0 and every `eval_interval` steps.

    An evaluation has few episodes, so each evaluation uses new initial states. The initial states
    depend only on `config.seed`.
    """
    seed_rng = np.random.default_rng(config.seed)
    evaluator = Evaluator(policy, make_environment(config.env, config.eval_episodes, EVAL_SEED))
    start_time = time.monotonic()
    random_baseline = compute_random_baseline(config.env)
    expert_baseline = demonstrations.mean_return or np.nan

    def evaluate_policy(env_steps: int) -> Row:
        episodes = evaluator.evaluate(int(seed_rng.integers(*EVAL_SEED_RANGE)))
        mean_return = float(episodes.returns.mean())
        return {
            "env_steps": env_steps,
            "seconds": round(time.monotonic() - start_time, 1),
            "mean_return": round(mean_return, 1),
            "score": round(normalize_return(mean_return, random_baseline, expert_baseline), 4),
        }

    yield evaluate_policy(0)
    next_evaluation_step = eval_interval
    for iteration in training:
        iteration.require_finite_metrics()
        if iteration.env_steps >= next_evaluation_step:
            yield evaluate_policy(iteration.env_steps)
            next_evaluation_step += eval_interval


def run_full_evaluation(policy: Policy, config: Any, demonstrations: Demonstrations) -> Row:
    """Evaluate `policy` once, over `FULL_EVAL_EPISODES` episodes."""
    eval_config = apply_overrides(config, {"eval_episodes": FULL_EVAL_EPISODES})
    return next(train_and_evaluate([], policy, eval_config, demonstrations, eval_interval=1))


def require_settings(names: Iterable[str], settings: Mapping[str, Trial]) -> None:
    if unknown := set(names) - settings.keys():
        raise KitError(f"There is no setting '{min(unknown)}'. They are: {', '.join(settings)}.")


def run_trials(
    settings: Mapping[str, Trial], config: StudyConfig, first_seed: int = 0
) -> dict[str, Curves]:
    """Run the trials that have no stored curve, and return the curves, keyed by setting name.

    A setting is omitted from the result if the curve of any of its seeds is missing.
    """
    seeds = range(first_seed, first_seed + config.seeds)

    def get_curve_path(name: str, seed: int) -> Path:
        return config.out / f"curves/{name}_{seed}.csv"

    pending_trials = []
    for seed in seeds:
        for name, trial in settings.items():
            path = get_curve_path(name, seed)
            if name in (config.only or settings) and not path.exists():
                seeded_trial = trial._replace(overrides=trial.overrides | {"seed": seed})
                pending_trials.append((path, seeded_trial))
    (config.out / "curves").mkdir(exist_ok=True)
    _run_and_store_trials(pending_trials, config)

    curves_by_setting = {}
    for name in settings:
        paths = [get_curve_path(name, seed) for seed in seeds]
        if all(path.exists() for path in paths):
            curves_by_setting[name] = _read_curves(paths)
    return curves_by_setting


def write_report(output_directory: Path, *tables: Sequence[Mapping[str, str]]) -> None:
    """Write the non-empty `tables` to `table.md`, and print them."""
    text = "\n".join(_to_markdown_table(rows) for rows in tables if rows)
    write_atomically(output_directory / "table.md", text.encode())
    print(f"{text}\nResults are in {output_directory}")


def _run_and_store_trials(trials: Sequence[tuple[Path, Trial]], config: StudyConfig) -> None:
    """Run `trials` in parallel and store each result. Raise `KitError` at the end if any failed."""
    failures = []
    with closing(run_jobs(_run_trial, trials, config.workers, config.scheduler)) as completed:
        for count, (path, future) in enumerate(completed, 1):
            if error := future.exception():
                status = f"{path.stem}: {error or type(error).__name__}"
                failures.append(status)
            else:
                result = future.result()
                _write_result(path, result)
                status = f"{path.stem}: {result.rows[-1]['score']:.2f}"
            print(f"{count}/{len(trials)} {status}", flush=True)
    if failures:
        raise KitError(f"{len(failures)} trials failed; the others are kept. First {failures[0]}")


def _run_trial(trial: Trial) -> TrialResult:
    result: TrialResult = load_study(trial.lab).run_trial(trial)
    return result


def _write_result(curve_path: Path, result: TrialResult) -> None:
    if result.arrays:
        with replace_atomically(curve_path.with_suffix(".npz")) as temporary_path:
            np.savez_compressed(temporary_path, **result.arrays)
    table = io.StringIO()
    writer = csv.DictWriter(table, result.rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(result.rows)
    # The curve is written last, since its file marks the trial as complete.
    write_atomically(curve_path, table.getvalue().encode())


def _read_curves(paths: Sequence[Path]) -> Curves:
    try:
        tables = [
            np.genfromtxt(path, delimiter=",", names=True, loose=False, ndmin=1) for path in paths
        ]
        names = tables[0].dtype.names or ()
        return {name: np.stack([table[name] for table in tables]) for name in names}
    except (ValueError, IndexError) as error:
        raise KitError(
            f"{paths[0]} or another seed's curve is damaged. Delete it to run it again."
        ) from error


def _to_markdown_table(rows: Sequence[Mapping[str, str]]) -> str:
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
