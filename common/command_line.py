"""Configures tyro, which builds a command's options and its `--help` from a dataclass."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from types import NoneType
from typing import Any, TypeVar, get_args

import tyro
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

Config = TypeVar("Config")

_registry = ConstructorRegistry()


def create_parser(
    config_class: type[Config], program_name: str | None, *, has_flag_pairs: bool
) -> Callable[..., Config]:
    """Return `tyro.cli` for `config_class`. It takes the keyword arguments `args` and `default`.

    With `has_flag_pairs`, a boolean has both `--flag` and `--no-flag`. Otherwise it has only the
    form that changes its default.
    """
    markers: list[Any] = [tyro.conf.PositionalMetavarFromFieldName]
    if not has_flag_pairs:
        markers.append(tyro.conf.FlagCreatePairsOff)
    return functools.partial(
        tyro.cli, config_class, prog=program_name, config=markers, registry=_registry
    )


@_registry.primitive_rule
def _hide_none_in_help(type_info: PrimitiveTypeInfo) -> PrimitiveConstructorSpec[Any] | None:
    """Show `int | None` as INT in `--help`. Unlike `DisallowNone`, still accept the value `None`.

    The value is needed for `--max-episode-steps None`, which removes a default time limit.
    """
    if NoneType not in get_args(type_info.type) or tyro.conf.DisallowNone in type_info.markers:
        return None
    markers: set[Any] = {*type_info.markers, tyro.conf.DisallowNone}
    spec = ConstructorRegistry.get_primitive_spec(dataclasses.replace(type_info, markers=markers))
    if not isinstance(spec, PrimitiveConstructorSpec):
        return None
    return dataclasses.replace(
        spec,
        instance_from_str=lambda args: None if args == ["None"] else spec.instance_from_str(args),
    )
