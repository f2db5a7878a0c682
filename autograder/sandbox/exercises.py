"""Loads and calls a student's exercises inside the sandbox. It must work with any release."""

from __future__ import annotations

import importlib
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from autograder.submission.guard import Guard, preserve_kit_modules
from autograder.submission.interpreter import Interpreter, LoadPlan
from common.errors import KitError

ACTIVE_LOADERS: list[Iterator[Any]] = []
ACTIVE_PROBES: list[Iterator[Any]] = []


def start_loading(**setup: Any) -> Any:
    """Start `_load_exercises` with `setup`, and return the first result of `advance_loading`."""
    ACTIVE_LOADERS.append(_load_exercises(**setup))
    return advance_loading()


def advance_loading() -> Any:
    """Run until the next student statement, and return its [exercise name, statement index].

    The grader uses this pair to skip the statement if the process dies. After the last statement,
    return the load reports, keyed by exercise name.
    """
    return next(ACTIVE_LOADERS[-1])


def _load_exercises(
    *,
    plans: list[Any],
    student_statements: dict[str, list[int]],
    modules: dict[str, str],
    released_scripts: dict[str, str],
    lent: dict[str, Any],
    statement_timeout: float,
) -> Iterator[Any]:
    """Run `plans`, and install each resulting function in its released script.

    Yield the values that `advance_loading` returns. `lent` holds lookup tables that replace
    exercises, keyed by exercise name.
    """
    functions = {name: _make_interpolator(**table) for name, table in lent.items()}
    guard = Guard(Path.cwd(), statement_timeout)
    reports = {}
    for plan in (LoadPlan(*fields) for fields in plans):
        interpreter = Interpreter(plan, modules, released_scripts, dict(functions), guard)
        with preserve_kit_modules():
            for index in interpreter.execute_plan():
                if index in student_statements[plan.name]:
                    yield [plan.name, index]
        function = interpreter.function
        functions[plan.name] = function
        setattr(sys.modules[plan.script.removesuffix(".py")], plan.name, function)
        supplied_names = interpreter.list_fallback_names()
        reports[plan.name] = [function is not None, interpreter.load_errors, supplied_names]
    yield reports


def restore_defaults() -> None:
    """Reset the global TensorFlow and Keras settings that a student's file may have changed."""
    tf.config.run_functions_eagerly(False)
    keras.config.set_floatx("float32")
    keras.config.set_dtype_policy("float32")


def start_probe(module: str, function: str, probe_arguments: dict[str, Any]) -> Any:
    """Call a probe that returns or yields arrays, and return the result of `advance_probe`."""
    probe = getattr(importlib.import_module(module), function)
    ACTIVE_PROBES.append(iter(probe(**probe_arguments)))
    return advance_probe()


def advance_probe() -> list[Any]:
    """Return a list with the probe's next array, or an empty list if it has no more."""
    return list(itertools.islice(ACTIVE_PROBES[-1], 1))


def _make_interpolator(knots: Any, values: Any) -> Callable[[Any], tf.Tensor]:
    """Return a tensor function that interpolates linearly between `values` at `knots`."""

    def interpolate_values(inputs: Any) -> tf.Tensor:
        x = tf.cast(tf.convert_to_tensor(inputs), tf.float32)
        row = tf.reduce_sum(tf.cast(x[..., None] >= knots[1:-1], tf.int32), axis=-1)
        slopes = np.diff(values) / np.diff(knots)
        return tf.gather(values, row) + tf.gather(slopes, row) * (x - tf.gather(knots, row))

    return interpolate_values


def _convert_argument(argument: Any) -> Any:
    """Convert an array to a tensor, and a lookup table to a function."""
    if isinstance(argument, dict):
        return _make_interpolator(**argument)
    return tf.constant(argument) if isinstance(argument, np.ndarray) else argument


def _to_result_tensor(result: Any) -> tf.Tensor:
    if result is None:
        raise KitError("It returned None. Is a `return` missing?")
    try:
        return tf.cast(tf.convert_to_tensor(result), tf.float32)
    except (TypeError, ValueError, tf.errors.OpError):
        raise KitError(f"It returned a {type(result).__name__}, not an array of numbers.") from None


# Stored hidden tests pass the next three function names to `student.ask`. Do not rename them.
def call(script: str, name: str, arguments: list[Any], parts: int, numpy: bool) -> list[Any]:
    inputs = map(np.array if numpy else _convert_argument, arguments)
    result = getattr(sys.modules[script], name)(*inputs)
    if parts > 1 and result is not None:
        if not hasattr(result, "__len__") or len(result) != parts:
            raise KitError(f"It must return {parts} separate arrays.")
        return [_to_result_tensor(part).numpy() for part in result]
    return [_to_result_tensor(result).numpy()]


def gradient(script: str, name: str, arguments: list[Any], of: int) -> list[Any]:
    """Return the gradient of the summed result with respect to `arguments[of]`.

    The gradient is zero if the result does not depend on that argument.
    """
    inputs = list(map(_convert_argument, arguments))
    with tf.GradientTape() as tape:
        tape.watch(inputs[of])
        result = _to_result_tensor(getattr(sys.modules[script], name)(*inputs))
    gradients = tape.gradient(result, inputs[of], unconnected_gradients="zero")
    return [tf.convert_to_tensor(gradients).numpy()]


def compiles(script: str, name: str, arguments: list[Any]) -> list[Any]:
    """Return [1] if the exercise works inside `tf.function`, and otherwise [0]."""
    exercise = getattr(sys.modules[script], name)
    inputs = list(map(_convert_argument, arguments))
    constants = [value for value in inputs if not tf.is_tensor(value)]  # passed after the tensors

    def call_exercise(*tensors: tf.Tensor) -> Any:
        return tf.nest.map_structure(tf.convert_to_tensor, exercise(*tensors, *constants))

    try:
        tf.function(call_exercise, autograph=False)(*filter(tf.is_tensor, inputs))
    except Exception:
        return [np.array(0)]
    return [np.array(1)]
