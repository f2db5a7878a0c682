"""The output directory of a long job, which the same command resumes after an interruption."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from common.errors import KitError
from common.files import write_atomically
from common.formats import require_supported_format
from common.migrations import migrate_settings
from common.reporting.output_directory import (
    CONFIG_FILE_NAME,
    FORMAT_VERSION,
    create_output_directory,
    serialize_settings,
)


def read_stored_settings(directory: Path) -> dict[str, Any]:
    """Return the `config.json` of `directory`, converted to the current format."""
    settings = json.loads((directory / CONFIG_FILE_NAME).read_text(encoding="utf-8"))
    require_supported_format(directory, settings["format"], FORMAT_VERSION)
    return migrate_settings(settings)


@contextmanager
def open_resumable_directory(
    requested_directory: Path | None,
    name: str,
    result_names: Collection[str],
    settings: dict[str, Any],
    mutable_keys: Collection[str],
) -> Iterator[Path]:
    """Lock and yield a new output directory, or `requested_directory` if it has equal `settings`.

    The settings named in `mutable_keys` may differ from the stored ones.
    """
    config_text = serialize_settings(settings)
    if requested_directory is not None and (requested_directory / CONFIG_FILE_NAME).exists():
        directory = requested_directory
        _require_same_settings(directory, json.loads(config_text), {"out", *mutable_keys})
    else:
        directory = create_output_directory(requested_directory, name, result_names, settings)
    try:
        with FileLock(directory / ".lock", blocking=False):
            write_atomically(directory / CONFIG_FILE_NAME, config_text.encode())
            yield directory
    except Timeout as error:
        raise KitError(f"Another job is running in {directory}.") from error


def _require_same_settings(
    directory: Path, settings: dict[str, Any], ignored_keys: Collection[str]
) -> None:
    stored = read_stored_settings(directory)
    compared = {key: value for key, value in stored.items() if key not in ignored_keys}
    if changed_keys := list(_find_changed_keys(compared, settings)):
        raise KitError(
            f"{directory} holds a job with other settings ({', '.join(changed_keys)}; see its "
            "config.json). Pass the same settings to resume it, or choose another --out."
        )


def _find_changed_keys(stored: dict[str, Any], current: dict[str, Any]) -> Iterator[str]:
    """Yield the dotted keys of `stored` that differ in `current`. New keys are not changes."""
    for key, value in stored.items():
        if isinstance(value, dict) and isinstance(current.get(key), dict):
            for nested_key in _find_changed_keys(value, current[key]):
                yield f"{key}.{nested_key}"
        elif key not in current or current[key] != value:
            yield key
