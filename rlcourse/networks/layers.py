"""The three Keras layers that the agents need and Keras lacks."""

from typing import Any

import keras
import tensorflow as tf

__all__ = ["Dueling", "EachStep", "WithLogStd"]


@keras.saving.register_keras_serializable("rlcourse")
class Dueling(keras.layers.Layer):
    """Q = V + A - mean(A) (Wang et al., 2016)."""

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        value, advantages = inputs
        return value + advantages - tf.reduce_mean(advantages, axis=-1, keepdims=True)


@keras.saving.register_keras_serializable("rlcourse")
class WithLogStd(keras.layers.Layer):
    """Append a learned log standard deviation, the same in every state, to each mean."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.log_std = self.add_weight(shape=shape[-1:], initializer="zeros", name="log_std")

    def call(self, mean: tf.Tensor) -> tf.Tensor:
        return tf.concat([mean, tf.zeros_like(mean) + self.log_std], axis=-1)


@keras.saving.register_keras_serializable("rlcourse")
class EachStep(keras.layers.TimeDistributed):
    """TimeDistributed in one call: fold time into the batch instead of looping over it."""

    def call(self, inputs: tf.Tensor, training: Any = None, mask: Any = None) -> tf.Tensor:
        outputs = self.layer(tf.reshape(inputs, [-1, *inputs.shape[2:]]))
        batch, time = tf.shape(inputs)[0], tf.shape(inputs)[1]
        return tf.reshape(outputs, [batch, time, *outputs.shape[1:]])
