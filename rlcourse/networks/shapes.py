"""Reshape a tensor only where that changes it."""

from collections.abc import Sequence

import tensorflow as tf


def reshaped(tensor: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    """`tf.reshape`, which takes time to trace and to differentiate even if it changes nothing."""
    return tensor if tuple(tensor.shape) == tuple(shape) else tf.reshape(tensor, shape)
