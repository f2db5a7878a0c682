"""Builds the model in `policy.keras`, which returns actions as the environment takes them."""

from common.arrays import Array
from common.backend import keras, tf
from common.environments import get_action_codec
from common.environments.base import Environment


def _mask_columns(actions: tf.Tensor, mask: Array) -> tf.Tensor:
    return keras.layers.Rescaling(mask.astype(float).tolist())(actions)


def build_export_policy(policy: keras.Model, environment: Environment) -> keras.Model:
    """Return a model of built-in layers that applies `ActionCodec.decode` to `policy`.

    A `Discrete` action is an integer, of shape (batch,). Any other action is a row of floats.
    """
    codec = get_action_codec(environment)
    if codec is None:
        return policy
    observations = keras.Input(policy.input_shape[1:])
    actions = policy(observations)
    if codec.is_scalar:
        actions = keras.ops.argmax(actions, axis=1) + int(codec.action_table[0, 0])
    elif codec.is_discrete:
        lookup = keras.layers.Dense(codec.column_count, use_bias=False)
        actions = lookup(actions)
        lookup.set_weights([codec.action_table])
    else:
        for mask, function in (
            (codec.is_unbounded, keras.ops.sinh),
            (codec.is_integer, keras.ops.round),
        ):
            actions = function(_mask_columns(actions, mask)) + _mask_columns(actions, ~mask)
    return keras.Model(observations, actions, name="export_policy")
