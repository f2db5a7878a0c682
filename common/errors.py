"""The errors that a user can fix, and their display in the terminal."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

MAX_MESSAGE_LENGTH = 300
_TENSORFLOW_MARKUP = re.compile(r"\x1b\[\d*m|\{\{function_node.*?\}\}|\[Op:\w+\]( name:.*)?")


class KitError(Exception):
    """An error whose message tells the user what happened, where, and how to fix it."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit without a traceback: with the message of a `KitError`, or with code 130 on Ctrl-C."""
    try:
        yield
    except KitError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def format_error(error_type: str, message: str, shapes: Sequence[Sequence[int]] = ()) -> str:
    """Format `error_type` and `message` as one line, with the likely cause of a TensorFlow error.

    `shapes` are the shapes of the arguments of the failed call, if they are known.
    """
    message = _TENSORFLOW_MARKUP.sub("", message)
    message = " ".join(message.split())[:MAX_MESSAGE_LENGTH]
    if message.startswith("No gradients provided"):
        return (
            "No gradient reaches the weights. Is all of the loss computed inside the tape's block?"
        )
    if error_type == "InvalidArgumentError":
        return f"{_explain_invalid_argument(message, shapes)} TensorFlow says: {message}"
    if error_type == "KitError":
        return message
    return f"{error_type}: {message}".rstrip(": ")


def _explain_invalid_argument(message: str, shapes: Sequence[Sequence[int]]) -> str:
    if re.search(r"was expected to be a|attr 'T'", message):
        return "Two data types are incompatible, such as an integer and a float."
    cause = "Two shapes are incompatible, or an axis or a size is out of range."
    if not shapes:
        return cause
    distinct_shapes = dict.fromkeys(str(tuple(shape)) for shape in shapes)
    return f"{cause} It was given {' and '.join(distinct_shapes)}, and must take any batch."
