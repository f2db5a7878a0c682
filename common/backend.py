"""Provides TensorFlow and Keras, and compiles training steps."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from common.tensorflow_setup import keras, tf

__all__ = ["compile_loop", "compiled", "keras", "tf"]
Function = Callable[..., Any]


def compiled(function: Function, xla: bool = True, warmup_calls: int = 256) -> Function:
    """Wrap `function` in `tf.function`. Slow XLA compilation starts after `warmup_calls` calls."""
    graph = tf.function(lambda *tensors: function(*tensors), autograph=False)
    use_xla = xla and tf.test.is_built_with_xla()
    xla_graph = tf.function(lambda *tensors: graph(*tensors), jit_compile=use_xla, autograph=False)
    call_counter = itertools.count()
    traces = {}  # A lookup in tf.function's own cache takes longer than running a small graph.

    def call_graph(*arrays: Any) -> Any:
        if tf.config.functions_run_eagerly():  # Set by --eager.
            return function(*tf.nest.map_structure(tf.convert_to_tensor, arrays))
        variant = xla_graph if use_xla and next(call_counter) >= warmup_calls else graph
        key = id(variant), *(tuple(array.shape) for array in tf.nest.flatten(arrays))
        if key not in traces:
            traces[key] = variant.get_concrete_function(*arrays)
        return traces[key](*arrays)

    return call_graph


def compile_loop(step: Function, result_type: Any, **options: Any) -> Function:
    """Compile `[step(row) for row in rows]`. `step` returns the `NamedTuple` `result_type`."""
    signature = result_type(*[tf.float32] * len(result_type._fields))
    loop = functools.partial(tf.map_fn, step, fn_output_signature=signature, parallel_iterations=1)
    return compiled(loop, **options)
