"""SHA-256 digests of file contents and of structured data."""

from __future__ import annotations

import hashlib
import json
from datetime import datetime

from pydantic import BaseModel


def hash_content(content: bytes | str) -> str:
    """Return the hexadecimal SHA-256 of `content`. A string is encoded as UTF-8."""
    data = content if isinstance(content, bytes) else content.encode(errors="replace")
    return hashlib.sha256(data).hexdigest()


def hash_data(value: object) -> str:
    """Return the SHA-256 of `value` as canonical JSON.

    The result does not depend on class names, on the order of dictionary keys, or on `repr`.
    """
    return hash_content(json.dumps(value, sort_keys=True, default=_to_json_value))


def _to_json_value(value: object) -> object:
    if isinstance(value, bytes):
        return {"sha256": hash_content(value)}
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, datetime):
        return value.isoformat()
    raise TypeError(f"A {type(value).__name__} has no canonical JSON form.")
