"""The options that every lab's script takes, and the parsing of its command line."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import Self

from common.errors import KitError, exit_on_error
from common.own_runs import derive_student_seed

Settings = TypeVar("Settings")
Count = Annotated[int, Field(gt=0)]
NonNegativeInt = Annotated[int, Field(ge=0)]
PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegativeFloat = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]


@dataclass(frozen=True)
class RunConfig:
    """The options of every training run: environment, demonstrations, evaluation and output."""

    seed: NonNegativeInt = 0
    """The random seed. The same seed gives the same curve on one machine."""
    student: str | None = None
    """Your student id. With it, the seed is derived from the id and the run is saved to submit."""
    steps: Count = 300_000
    """The number of environment steps to train for, rounded up to whole iterations."""
    expert: Path | None = None
    """The demonstrations: NumPy, CSV, HDF5, Parquet or a directory. By default the kit's."""
    out: Path | None = None
    """The output directory. By default a new one under runs/."""
    env: str = "Pendulum-v1"
    """The environment: any name that gymnasium.make accepts."""
    eval_episodes: Count = 100
    """The number of evaluation episodes for each point of the learning curve."""
    eval_interval: Count = 2000
    """The minimum number of environment steps between two evaluations."""
    live_plot: bool = True
    """Plot the learning curve during training: in a window, in the notebook, or to reward.png."""
    eager: bool = False
    """Run TensorFlow eagerly, so that breakpoints and prints work everywhere. Far slower."""

    @classmethod
    def get_defaults(cls, env: str, learner: str | None = None) -> Self:
        """Return the default settings for `env` and, if it is given, for `learner`."""
        return cls(env=env)


def validate_config(config: Settings) -> Settings:
    """Check the dataclass `config` against the bounds in its annotations."""
    values = dataclasses.asdict(config)  # type: ignore[call-overload]
    try:
        return TypeAdapter(type(config)).validate_python(values)
    except ValidationError as error:
        details = error.errors()[0]
        name = ".".join(part for part in details["loc"] if isinstance(part, str))
        constraint = details["msg"].replace("Input should", "must")
        raise KitError(f"{name} {constraint}, not {details['input']}.") from error


def apply_overrides(config: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Return a copy of `config` with `overrides`. A key like `ppo.clip_range` is a nested field."""
    fields: dict[str, Any] = {}
    for key, value in overrides.items():
        name, _, nested_key = key.partition(".")
        current_value = fields.get(name, getattr(config, name))
        fields[name] = apply_overrides(current_value, {nested_key: value}) if nested_key else value
    return dataclasses.replace(config, **fields)  # type: ignore[type-var]


def flatten_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Convert `{"ppo": {"clip_range": 0.2}}` to `{"ppo.clip_range": 0.2}`."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            for nested_key, nested_value in flatten_settings(value).items():
                flat[f"{key}.{nested_key}"] = nested_value
        else:
            flat[key] = value
    return flat


def parse_options(
    config_class: type[Settings], argv: list[str], program_name: str | None = None
) -> Settings:
    """Parse the command-line arguments `argv` into the dataclass `config_class`."""
    # Imported here because tyro is slow to import, and the grader does not need it.
    from common.command_line import create_parser

    # A training run's defaults vary by environment, so its flags need both forms.
    has_flag_pairs = issubclass(config_class, RunConfig)
    parse = create_parser(config_class, program_name, has_flag_pairs=has_flag_pairs)
    if not issubclass(config_class, RunConfig):
        return validate_config(parse(args=argv))

    # The defaults, including those in the help, depend on --env and then on --learner.
    options = [argument for argument in argv if argument not in ("-h", "--help")]
    env = cast(RunConfig, parse(args=options)).env
    learner = getattr(parse(args=options, default=config_class.get_defaults(env)), "learner", None)
    config = validate_config(parse(args=argv, default=config_class.get_defaults(env, learner)))
    run_config = cast(RunConfig, config)
    if run_config.student is None:
        return config
    student_seed = derive_student_seed(run_config.student, run_config.seed)
    return apply_overrides(config, {"seed": student_seed})


def run_script(main: Callable[[Settings], object], config_class: type[Settings]) -> None:
    """Call `main` with the parsed command line, and report a `KitError` without a traceback."""
    with exit_on_error():
        main(parse_options(config_class, sys.argv[1:]))
