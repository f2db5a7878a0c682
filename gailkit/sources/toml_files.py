"""Reads and validates the TOML files that instructors edit. Each error names the invalid key."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TypeVar

import tomli
from pydantic import ValidationError

from autograder.grading.task_source import StrictModel
from common.errors import KitError
from common.text_files import decode_text

MAX_TOML_BYTES = 1_000_000
ModelT = TypeVar("ModelT", bound=StrictModel)


def format_suggestion(name: str, choices: Collection[str]) -> str:
    """Return a hint that names the closest match for `name` in `choices`, or else all `choices`."""
    if matches := difflib.get_close_matches(name.lower(), list(choices), n=1):
        return f"Did you mean '{matches[0]}'?"
    return f"Choose from: {', '.join(choices)}."


def require_known_names(
    category: str, names: Iterable[str], known_names: Collection[str], path: str = "course.toml"
) -> None:
    """Raise `KitError` unless all `names`, which come from the file `path`, are `known_names`."""
    for name in names:
        if name not in known_names:
            suggestion = format_suggestion(name, known_names)
            raise KitError(f"In {path}, '{name}' is not a known {category}. {suggestion}")


def read_toml(path: Path, model: type[ModelT]) -> ModelT:
    try:
        size = path.stat().st_size
        if size > MAX_TOML_BYTES:
            raise KitError(f"{path} has {size:,} bytes; the limit is {MAX_TOML_BYTES:,}.")
        return model.model_validate(tomli.loads(decode_text(path.read_bytes())))
    except OSError as error:
        raise KitError(f"Cannot read {path}: {error.strerror}.") from error
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise KitError(
            f"{path} is not valid TOML: {error}. A string needs straight quotes, a decimal needs a "
            "point, and a date has the format 2027-03-01 23:59."
        ) from error
    except ValidationError as error:
        raise KitError(f"In {path}, {_format_validation_error(error, model)}") from error


def _format_validation_error(error: ValidationError, model: type[StrictModel]) -> str:
    messages = []
    for detail in error.errors():
        key = ".".join(map(str, detail["loc"]))
        if detail["type"] == "extra_forbidden":
            is_top_level = "." not in key
            suggestion = format_suggestion(key, model.model_fields) if is_top_level else ""
            messages.append(f"unknown key '{key}'. {suggestion}")
        else:
            reason = detail["msg"].removeprefix("Value error, ")
            messages.append(f"{key}: {reason}." if key else f"{reason}.")
    return " Also, ".join(messages)
