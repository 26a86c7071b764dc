"""The Keras layers that the agents need and Keras lacks."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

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


@keras.saving.register_keras_serializable("rlcourse")
class Picked(keras.layers.Layer):
    """The numbers at these places of a flat input, in the shape of `places`."""

    def __init__(self, places: ArrayLike, **options: Any) -> None:
        super().__init__(**options)
        self.places = np.asarray(places, np.int32)

    def call(self, flat: tf.Tensor) -> tf.Tensor:
        return tf.gather(flat, self.places, axis=len(flat.shape) - 1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"places": self.places.tolist()}


@keras.saving.register_keras_serializable("rlcourse")
class Combined(keras.layers.Layer):
    """From logits for each part of an action to one for each combination: their sum. Its softmax
    is the product of the parts' own, so they are chosen independently."""

    def __init__(self, parts: tuple[int, ...], **options: Any) -> None:
        super().__init__(**options)
        self.parts = tuple(parts)
        choices = np.unravel_index(np.arange(np.prod(parts)), parts)
        rows = [np.eye(size, dtype="f")[:, each] for size, each in zip(parts, choices, strict=True)]
        self.sums = np.concatenate(rows)  # (logits, combinations)

    def call(self, logits: tf.Tensor) -> tf.Tensor:
        return keras.ops.matmul(logits, self.sums)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"parts": self.parts}
