"""`gailkit evaluate`: scores a run's saved policy beside the expert and a random policy."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro
from pydantic import Field
from scipy import stats

from common.arrays import Array
from common.demonstrations.experts import find_demonstrations, load_policy
from common.environments import make_environment
from common.errors import KitError
from common.formats import require_supported_format
from common.learning.evaluation import Evaluator, make_random_policy, normalize_return
from common.reporting.output_directory import CONFIG_FILE_NAME, FORMAT_VERSION
from common.reporting.run import POLICY_FILE_NAME
from common.settings import NonNegativeInt

CONFIDENCE = 0.95


@dataclass(frozen=True)
class EvaluateConfig:
    """Print the return of a run's saved policy, beside the expert's and a random policy's."""

    run: tyro.conf.Positional[Annotated[Path, tyro.conf.arg(metavar="RUN")]]
    """The output directory of `gailkit train`."""
    episodes: Annotated[int, Field(ge=2, le=1000)] = 50
    """The number of episodes."""
    seed: NonNegativeInt = 10_000
    """The seed of the first initial state. By default, the states are new to the run."""


def _read_settings(directory: Path) -> dict[str, Any]:
    path = directory / CONFIG_FILE_NAME
    for name in (CONFIG_FILE_NAME, POLICY_FILE_NAME):
        if not (directory / name).is_file():
            raise KitError(f"{directory} has no {name}. Name the output directory of a run.")
    try:
        settings: dict[str, Any] = json.loads(path.read_bytes())
        require_supported_format(path, settings["format"], FORMAT_VERSION)
        return {"env": settings["env"], "expert": settings["expert"]}
    except (ValueError, LookupError, TypeError) as error:
        raise KitError(f"{path} is not the settings file of a run ({error!r}).") from error


def format_returns(returns: Array) -> str:
    """Return the mean of `returns`, with the half-width of its Student's t interval."""
    half_width = stats.t.ppf((1 + CONFIDENCE) / 2, len(returns) - 1) * stats.sem(returns)
    return f"{returns.mean():.1f} +- {half_width:.1f}"


def _load_expert_return(settings: dict[str, Any]) -> float | None:
    """Return the demonstrations' mean return, or None if it or the file is unavailable."""
    path = Path(settings["expert"]) if settings["expert"] else None
    if path and not path.exists():
        return None
    return find_demonstrations(path, settings["env"]).mean_return


def run_evaluate_command(config: EvaluateConfig) -> None:
    settings = _read_settings(config.run)
    environment = make_environment(settings["env"], config.episodes, config.seed)
    policy_path = config.run / POLICY_FILE_NAME
    try:
        policy = load_policy(policy_path, environment)
    except (OSError, ValueError, LookupError) as error:
        raise KitError(f"{policy_path} is damaged, or is not a saved policy.") from error
    returns = Evaluator(policy, environment).evaluate(config.seed).returns
    random_policy = make_random_policy(environment, config.seed)
    random_returns = Evaluator(random_policy, environment).evaluate(config.seed).returns
    expert_return = _load_expert_return(settings)

    print(f"{settings['env']}: mean return of {config.episodes} episodes, with a 95% interval")
    print(f"Policy  {format_returns(returns)}")
    print(f"Random  {format_returns(random_returns)}")
    if expert_return is None:
        print("Expert  unknown: the demonstrations have no rewards, or have been moved")
        return
    print(f"Expert  {expert_return:.1f} in {settings['expert'] or 'the demonstrations'}")
    if expert_return > random_returns.mean():
        score = normalize_return(returns.mean(), random_returns.mean(), expert_return)
        print(f"Score   {score:.2f}, where random is 0 and the expert is 1")
