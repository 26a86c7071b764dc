"""Refuse a Keras model that does not fit its agent, and say why."""

from collections.abc import Iterator
from typing import Any

import keras

from rlcourse.update.agent import Task


def check_model(model: Any, task: Task, heads: dict[str, int], agent: str) -> keras.Model:
    """Return `model` as a functional model whose outputs are the heads, in order."""
    if not isinstance(model, keras.Model):
        raise TypeError(
            f"The network function returned a {type(model).__name__}. It must take "
            "(observation_shape, outputs) and return a keras.Model."
        )
    if not isinstance(model, keras.Function):  # Sequential or subclassed
        model = _as_functional(model, task)
    if isinstance(model.output, dict):
        if set(model.output) != set(heads):
            raise ValueError(f"{agent} needs the outputs {list(heads)}, not {list(model.output)}.")
        model = keras.Model(model.input, [model.output[name] for name in heads])

    states = [tuple(each.shape[1:]) for each in model.inputs[1:]]
    time = (None,) if states else ()
    takes, gives = (tuple(model.inputs[0].shape[1:]), [tuple(o.shape[1:]) for o in model.outputs])
    if takes != time + task.shape:
        raise ValueError(
            f"The network takes observations of shape {takes}, but must take {time + task.shape}. "
            + ("A recurrent network has a time axis first. " if states else "")
            + "Start from the observation_shape that the network function is given."
        )
    wanted = [(*time, size) for size in heads.values()] + states
    if gives != wanted:
        names = [*heads, *["state"] * len(states)]
        listed = ", ".join(f"{name} {shape}" for name, shape in zip(names, wanted, strict=True))
        raise ValueError(
            f"{agent} needs a network with these outputs, in this order and not counting the "
            f"batch axis: {listed}. Yours gives {', '.join(map(str, gives))}."
        )
    if not model.trainable_variables:
        raise ValueError("The network has no trainable weights, so there is nothing to learn.")
    for layer in all_layers(model):
        if problem := _problem(layer):
            raise ValueError(
                f"The layer {layer.name!r} ({type(layer).__name__}) cannot be used: {problem}"
            )
    return model


def _as_functional(model: keras.Model, task: Task) -> keras.Model:
    outputs = inputs = keras.Input(task.shape)
    try:
        for layer in model.layers if isinstance(model, keras.Sequential) else [model]:
            outputs = layer(outputs)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(
            f"The network cannot take observations of shape {task.shape}. Start from the "
            f"observation_shape that the network function is given. Keras says: {error}"
        ) from None
    return keras.Model(inputs, outputs)


def all_layers(layer: keras.Layer) -> Iterator[keras.Layer]:
    yield layer
    for inner in getattr(layer, "_layers", ()):
        if isinstance(inner, keras.Layer):
            yield from all_layers(inner)


def _problem(layer: keras.Layer) -> str | None:
    """An update must be a pure function of weights and batch, or it could not be reopened."""
    if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable:
        return "its running statistics change outside the gradient. Use LayerNormalization."
    noisy = keras.layers.Dropout | keras.layers.GaussianDropout | keras.layers.GaussianNoise
    if isinstance(layer, noisy) or getattr(layer, "dropout", False):
        return "its noise would make acting and learning disagree. Remove it."
    if getattr(layer, "stateful", False):
        return "workers cannot share hidden state. Make the state an input and an output."
    if any(getattr(each, "regularizer", None) for each in layer.weights) and not layer._layers:
        return "only the agent's losses are differentiated. Remove its regularizer."
    if any(getattr(each, "constraint", None) for each in layer.weights) and not layer._layers:
        return "the server does not apply weight constraints. Remove its constraint."
    return None
