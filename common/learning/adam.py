"""Adam, with one TensorFlow operation for each weight's update."""

from common.backend import keras, tf


class FusedAdam(keras.optimizers.Adam):  # type: ignore[misc]
    """Keras's Adam, computed by TensorFlow's fused kernel.

    Keras builds each update from about 35 operations. For networks as small as the labs', tracing
    and dispatching those operations takes longer than the arithmetic.
    """

    def update_step(
        self, gradient: tf.Tensor, variable: keras.Variable, learning_rate: tf.Tensor
    ) -> None:
        index = self._get_variable_index(variable)
        step = tf.cast(self.iterations.value + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].handle,
            v=self._velocities[index].handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )
