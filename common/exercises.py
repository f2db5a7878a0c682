"""Error messages for exercises that are unimplemented, crash, or return the wrong shape."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common.backend import tf
from common.errors import KitError, format_error
from common.stubs import find_stub_raise, has_return

Exercise = Callable[..., Any]
_SYMBOLIC_TENSOR_HINT = (
    "it runs inside compiled code, where a tensor has no value yet. Use TensorFlow "
    "operations, not NumPy, `.numpy()` or `if`. To print values, pass --eager."
)


@contextmanager
def relying_on(*exercises: Exercise) -> Iterator[None]:
    """Raise `KitError` on entry if any of `exercises` is a stub, and later if one crashes."""
    functions = list(filter(inspect.isfunction, map(inspect.unwrap, exercises)))
    if stub_messages := list(filter(None, map(describe_stub, functions))):
        raise KitError("Some tasks are still open.\n  " + "\n  ".join(stub_messages))
    try:
        yield
    except Exception as error:
        if crash_message := describe_crash(error, functions):
            raise KitError(crash_message) from None
        raise


def describe_stub(exercise: Exercise) -> str | None:
    """Return an error message if `exercise` is a stub, and otherwise None.

    A stub raises `NotImplementedError` before any `return`.
    """
    if message := getattr(exercise, "open_task", None):  # Set on a notebook's placeholder.
        return str(message)
    if not inspect.isfunction(exercise) or exercise.__name__ == "<lambda>":
        return None
    try:
        lines, first_line_number = inspect.getsourcelines(exercise)
        definition = ast.parse(textwrap.dedent("".join(lines))).body[0]
    except (OSError, SyntaxError):  # The source of a cell under %%time is not available.
        return None
    stub_raise = find_stub_raise(definition)
    if stub_raise is None:
        return None
    arguments = getattr(stub_raise.exc, "args", [])
    task_label = ast.unparse(arguments[0]).strip("'") if arguments else "To do"
    location = _format_location(exercise, first_line_number + stub_raise.lineno - 1)
    if has_return(definition):
        return f"{task_label}: Remove the `raise` at {location}. Your code below it never runs."
    return f"{task_label}: complete {exercise.__name__} at {location}, in place of the `raise`"


def describe_crash(
    error: BaseException, exercises: Sequence[Exercise], shapes: Sequence[Sequence[int]] = ()
) -> str | None:
    """Return a message with the name and line of the exercise that raised `error`, and the cause.

    Return None if none of `exercises` is in the traceback. `shapes` is passed to `format_error`.
    """
    exercises_by_code = {exercise.__code__: exercise for exercise in exercises}
    frames = list(traceback.walk_tb(error.__traceback__))
    for frame, line_number in reversed(frames):  # One exercise may call another.
        exercise = exercises_by_code.get(frame.f_code)
        if exercise is None:
            continue
        if isinstance(error, NotImplementedError) and (stub_message := describe_stub(exercise)):
            return stub_message
        if "symbolic" in str(error).lower():
            reason = _SYMBOLIC_TENSOR_HINT
        else:
            reason = format_error(type(error).__name__, str(error), shapes)
        return f"{exercise.__name__} failed at {_format_location(exercise, line_number)}: {reason}"
    return None


def expect_shape(result: Any, shape: Sequence[int], exercise: str) -> tf.Tensor:
    """Return the `result` of `exercise` as a float32 tensor. Raise unless it has `shape`."""
    if result is None:
        raise KitError(f"{exercise} returned None. Is a `return` missing?")
    tensor = tf.cast(tf.convert_to_tensor(result), tf.float32)
    if not tensor.shape.is_compatible_with(shape):  # In compiled code, a size may be unknown.
        raise KitError(f"{exercise} gave shape {tuple(tensor.shape)}; it must be {tuple(shape)}.")
    return tensor if tensor.shape.is_fully_defined() else tf.ensure_shape(tensor, shape)


def expect_pair(result: Any, shapes: Sequence[Sequence[int]], exercise: str) -> list[tf.Tensor]:
    """Apply `expect_shape` to both arrays of a `result` that must be a pair."""
    sizes = [len(result)] if isinstance(result, Sequence) else list(getattr(result, "shape", ()))
    if sizes[:1] != [2]:
        raise KitError(f"{exercise} must return two arrays, as in `return first, second`.")
    return [
        expect_shape(array, shape, exercise) for array, shape in zip(result, shapes, strict=True)
    ]


def compute_gradients(tape: tf.GradientTape, loss: tf.Tensor, weights: list[Any]) -> Any:
    """Return `tape.gradient`, with zeros instead of None for weights that `loss` does not use."""
    return tape.gradient(loss, [weight.value for weight in weights], unconnected_gradients="zero")


def _format_location(exercise: Exercise, line_number: int) -> str:
    """Return "line N of FILE", without the generated file name of a notebook cell."""
    file_name = Path(exercise.__code__.co_filename).name
    is_cell = re.fullmatch(r"\d+\.py|.*ipython-input.*", file_name)
    return f"line {line_number} of {'its cell' if is_cell else file_name}"
