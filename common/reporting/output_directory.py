"""Creates the directory that a run writes its results to."""

from __future__ import annotations

import itertools
import json
from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from common.errors import KitError

CONFIG_FILE_NAME = "config.json"
FORMAT_VERSION = 2
"""The format version of `config.json`. `common.migrations` converts earlier versions."""


def serialize_settings(settings: dict[str, Any]) -> str:
    """Return the text of the `config.json` that stores `settings`."""
    return json.dumps({"format": FORMAT_VERSION, **settings}, indent=2, default=str) + "\n"


def create_output_directory(
    requested_directory: Path | None,
    name: str,
    result_names: Collection[str],
    settings: dict[str, Any],
) -> Path:
    """Return a directory that contains none of `result_names`, and store `settings` in it.

    If `requested_directory` is None, a new directory is created under runs/. `config.json` is
    created exclusively, so two runs that start at the same time never share a directory.
    """
    candidates = [requested_directory] if requested_directory else _generate_default_paths(name)
    config_text = serialize_settings(settings)
    for directory in candidates:
        if any((directory / result_name).exists() for result_name in result_names):
            continue
        config_path = directory / CONFIG_FILE_NAME
        try:
            directory.mkdir(parents=True, exist_ok=True)
            with config_path.open("x", encoding="utf-8") as file:
                file.write(config_text)
            return directory
        except OSError as error:
            if not config_path.exists():
                raise KitError(f"Cannot write results to {directory}: {error.strerror}.") from error
    raise KitError(
        f"{requested_directory} already holds the results of a run. Choose another --out."
    )


def _generate_default_paths(name: str) -> Iterator[Path]:
    stem = f"runs/{name}-{datetime.now():%Y%m%d-%H%M%S}"
    yield Path(stem)
    for number in itertools.count(2):
        yield Path(f"{stem}-{number}")
