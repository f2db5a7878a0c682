"""Helper functions for the self-checks of all labs."""

import functools
import inspect
from typing import Any

from common.backend import compiled
from common.errors import KitError, format_error
from common.exercises import Exercise, describe_crash


def wrap_exercise_errors(name: str, exercise: Exercise) -> Exercise:
    """Wrap `exercise` so that an exception becomes a `KitError` with a line and an explanation.

    `AssertionError` and `KitError` propagate unchanged.
    """

    def call_exercise(*arguments: Any) -> Any:
        try:
            return exercise(*arguments)
        except (AssertionError, KitError):
            raise
        except Exception as error:
            shapes = [argument.shape for argument in arguments if getattr(argument, "shape", ())]
            unwrapped = inspect.unwrap(exercise)
            functions = [unwrapped] if inspect.isfunction(unwrapped) else []
            reason = format_error(type(error).__name__, str(error), shapes)
            message = describe_crash(error, functions, shapes) or f"{name} failed: {reason}"
            raise KitError(message) from None

    functools.update_wrapper(call_exercise, exercise, updated=())
    call_exercise.__name__ = name
    return call_exercise


def call_compiled(function: Exercise, *arguments: Any) -> Any:
    """Return the result of `function(*arguments)`, run as a TensorFlow graph.

    `function` runs eagerly first, so that a runtime error is not reported as a compilation error.
    """
    function(*arguments)
    try:
        return compiled(function)(*arguments)
    except Exception as error:
        raise AssertionError(
            "It works line by line, but not in compiled code, so training would stop. Use "
            "TensorFlow's operations only: no NumPy, `.numpy()` or `if` on a tensor."
        ) from error
