"""The format version check that all readers of stored files share."""

from __future__ import annotations

from common.errors import KitError


def require_supported_format(source: object, version: int, max_version: int) -> None:
    """Raise `KitError` if `version`, the format version of `source`, exceeds `max_version`."""
    if version > max_version:
        raise KitError(
            f"{source} was written by a newer gailkit: it has format {version}, and this version "
            f"reads up to format {max_version}. Upgrade gailkit."
        )
