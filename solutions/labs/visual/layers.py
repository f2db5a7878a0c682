"""Applies an exercise function as a Keras layer, and raises a `KitError` if that fails."""

from collections.abc import Sequence

from common.backend import keras, tf
from common.errors import KitError
from common.exercises import Exercise, expect_shape


def expect_layer(
    exercise: Exercise, inputs: keras.KerasTensor, shape: Sequence[int]
) -> keras.KerasTensor:
    """Return the result of applying `exercise` to the symbolic tensor `inputs`.

    Raise a `KitError` if the result's shape without the batch axis is not `shape`, or if `exercise`
    cannot run inside a Keras model.
    """
    name = exercise.__name__
    example_batch = tf.ones((3, *inputs.shape[1:]))
    expect_shape(exercise(example_batch), (3, *shape), name)
    try:
        # A model can build and still fail to run, so run a temporary one first.
        temporary_inputs = keras.Input(inputs.shape[1:])
        keras.Model(temporary_inputs, exercise(temporary_inputs))(example_batch)
        return exercise(inputs)
    except Exception as error:
        raise KitError(
            f"{name} works on numbers, but not as a part of a model. Write -1 for the batch "
            "size, which is not known yet. Use only `keras.ops`, also to multiply by an array."
        ) from error
