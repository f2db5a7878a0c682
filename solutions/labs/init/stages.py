"""Parses a pre-training specification, such as `cloning@50+gail`, into stages.

Stages are joined by `+`. Each is a method name, optionally followed by `@` and the body length as a
percentage of the standard length.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from common.environments import format_environment_name, parse_environment_name
from common.errors import KitError

METHODS = ("random", "reward", "noisy", "cloning", "gail")
MAX_STAGES = 20


class Stage(NamedTuple):
    method: str
    env_name: str
    """The name of the environment in which this stage trains the policy."""

    @property
    def is_imitation(self) -> bool:
        return self.method in ("cloning", "gail")


def parse_stages(start_spec: str, env_name: str) -> list[Stage]:
    """Return the stages of `start_spec`, on variants of the environment `env_name`.

    For example, `cloning@50+gail` is cloning on the 50% body, and then GAIL on the standard body.
    """
    stage_specs = start_spec.lower().split("+")
    if len(stage_specs) > MAX_STAGES:
        raise KitError(f"A start may have up to {MAX_STAGES} stages, not {len(stage_specs)}.")
    stages = []
    for stage_spec in stage_specs:
        method, separator, length = re.sub(r"\s", "", stage_spec).partition("@")
        if method not in METHODS:
            raise KitError(
                f"In the start '{start_spec}', '{method}' is not a method. Join any of "
                f"{', '.join(METHODS)} with +, as in cloning@50+gail@75."
            )
        if method == "random" and separator:
            raise KitError(
                f"In the start '{start_spec}', write random without @: it trains on no body."
            )
        base_name, length_percent = parse_environment_name(env_name + separator + length)
        stages.append(Stage(method, format_environment_name(base_name, length_percent)))
    return stages
