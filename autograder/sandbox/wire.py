"""Messages between the grader and a sandboxed process: JSON, with arrays of numbers.

The sandbox's helper loads this file by its path, so it imports nothing of the grader.
"""

from __future__ import annotations

import base64
import json
import struct
from typing import Any

import numpy as np

HEADER = struct.Struct("!I")
MAX_BYTES = 32 * 2**20


def encode_message(message: Any) -> bytes:
    body = json.dumps(message, default=_encode_array).encode()
    return HEADER.pack(len(body)) + body


def _encode_array(value: Any) -> dict[str, Any]:
    array = np.asarray(value, "<f4")
    return {"shape": array.shape, "float32": base64.b64encode(array.tobytes()).decode()}


def decode_message(buffer: bytes | bytearray) -> Any:
    """Return the message in `buffer`, or `None` if it is incomplete.

    Raise `ValueError` if the message is malformed or too long.
    """
    if len(buffer) < HEADER.size:
        return None
    (length,) = HEADER.unpack_from(buffer)
    if length > MAX_BYTES or len(buffer) > HEADER.size + length:
        raise ValueError(f"the message exceeds {MAX_BYTES} bytes, or its stated length")
    if len(buffer) < HEADER.size + length:
        return None
    try:
        message = json.loads(buffer[HEADER.size :], object_hook=_decode_array)
    except (TypeError, RecursionError, OverflowError) as error:
        raise ValueError("the message is malformed") from error
    if not isinstance(message, dict):
        raise ValueError("the message is not an object")
    return message


def _decode_array(fields: dict[str, Any]) -> Any:
    if fields.keys() != {"shape", "float32"}:
        return fields
    return np.frombuffer(base64.b64decode(fields["float32"]), "<f4").reshape(fields["shape"])
