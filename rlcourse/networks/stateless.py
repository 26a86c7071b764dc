"""One Keras model or variable, run under given weights. Its own are never written to."""

import contextlib
import itertools
import threading
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from rlcourse.networks.model_checks import Part, all_layers, variables_of
from rlcourse.networks.shapes import reshaped
from rlcourse.update.layout import Layout

KERAS_LOCK = threading.RLock()  # building a model, or replacing its statistics, is not thread-safe


class Stateless:
    """`fixed` stands for the part's non-trainable variables."""

    def __init__(self, part: Part, fixed: list[np.ndarray]) -> None:
        self.part, self.fixed = part, fixed
        self.is_model = isinstance(part, keras.Model)
        self.trainable, self.non_trainable = variables_of(part)
        bare = tuple(("", "value", tuple(each.shape)) for each in self.trainable)
        self.layout = Layout.of(part) if self.is_model else Layout(bare)

    def __call__(self, weights: tf.Tensor, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        """A model's outputs for a batch of inputs, or a variable's value. `weights` is flat."""
        pieces = tf.split(weights, self.layout.sizes) if self.trainable else []
        variables = [
            tf.cast(reshaped(piece, each.shape), each.dtype)  # a model may use another type
            for piece, each in zip(pieces, self.trainable, strict=True)
        ]
        fixed = [tf.constant(each) for each in self.fixed]
        outputs = [*variables, *fixed]
        if self.is_model:
            given = keras.tree.pack_sequence_as(self.part.input, inputs)
            with self._fixed_statistics():
                outputs, _ = self.part.stateless_call(variables, fixed, given)
        return [tf.cast(each, tf.float32) for each in keras.tree.flatten(outputs)]

    @contextlib.contextmanager
    def _fixed_statistics(self) -> Iterator[None]:
        """A `Normalization` layer computes with a copy of its variables, made when it was adapted,
        which a stateless call does not replace. So that copy is replaced here, for the moment."""
        fixed = dict(zip(map(id, self.non_trainable), self.fixed, strict=True))
        adapted = [layer for layer in all_layers(self.part) if hasattr(layer, "adapt_mean")]
        with KERAS_LOCK, contextlib.ExitStack() as undo:
            for layer, name in itertools.product(adapted, ("mean", "variance")):
                own, saved = getattr(layer, name), fixed[id(getattr(layer, f"adapt_{name}"))]
                undo.callback(setattr, layer, name, own)
                setattr(layer, name, tf.constant(saved.reshape(own.shape), own.dtype))
            yield


def stateless_parts(parts: dict[str, Part], fixed: list[np.ndarray] | None) -> dict[str, Stateless]:
    """`fixed` has all their non-trainable variables, in order: by default, the present values."""
    own = {name: [*map(np.array, variables_of(part)[1])] for name, part in parts.items()}
    present = [each for arrays in own.values() for each in arrays]
    if fixed is not None and [each.shape for each in fixed] != [each.shape for each in present]:
        raise ValueError(
            f"The run's network had non-trainable weights of shapes "
            f"{[each.shape for each in fixed]}, but this has {[each.shape for each in present]}."
        )
    left = iter(present if fixed is None else fixed)
    return {name: Stateless(part, [next(left) for _ in own[name]]) for name, part in parts.items()}
