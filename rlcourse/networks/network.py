"""A Keras model as a pure function of a flat weight vector.

A feed-forward model maps observations (batch, ...) to one output for each of the agent's heads. A
recurrent model takes [observations (batch, time, ...), *states] and returns [*heads, *states].
The model knows nothing of units or action masks: observations are rescaled here, and illegal
scores of the first head are overwritten.

An agent may have several networks, whose weights lie end to end in the one vector. The first acts.
"""

import random
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from rlcourse.maths.exploration import ILLEGAL
from rlcourse.maths.global_generators import GlobalGenerators
from rlcourse.networks import numpy_forward
from rlcourse.networks.model_checks import Part, check_parts
from rlcourse.networks.shapes import reshaped
from rlcourse.networks.stateless import KERAS_LOCK, stateless_parts
from rlcourse.update.agent import Agent, Task
from rlcourse.update.layout import Layout, flatten

SATURATED = 0.05  # a unit is, if its mean slope over a batch is below this times its steepest


def build_models(agent: Agent, task: Task, seed: int) -> dict[str, Part]:
    """New models whose weights depend only on `seed`. Global random state is left as it was."""
    with KERAS_LOCK, GlobalGenerators(seed).in_use():
        random.seed(seed)  # Keras's initialisers sample from this, so it fixes the first weights
        built = agent.build(task)
    return check_parts(built, task, agent.heads(task), type(agent).__name__)


class Network:
    """Runs an agent's models under any weights. `model` is the one that acts.

    `fixed` stands for their non-trainable variables: by default, the present values.
    """

    def __init__(self, parts: dict[str, Part], task: Task, fixed: list[np.ndarray] | None = None):
        self.parts = stateless_parts(parts, fixed)
        self.acting, *self.others = self.parts.values()
        self.model = model = self.acting.part
        self.task, self.fixed = task, [a for each in self.parts.values() for a in each.fixed]
        layouts = {name: each.layout for name, each in self.parts.items()}
        self.layout = layouts[""] if "" in layouts else Layout.joined(layouts)
        self.state_sizes = [int(each.shape[-1]) for each in model.inputs[1:]]
        self.heads = len(model.outputs) - len(self.state_sizes)
        self.initial_state = np.zeros(sum(self.state_sizes), np.float32)  # all states, end to end
        ends = np.cumsum(self.state_sizes).tolist()
        self._never_legal = task.split(np.zeros(task.stored))[1]  # None if nothing is ever illegal
        self._states = [slice(end - n, end) for end, n in zip(ends, self.state_sizes, strict=True)]

    @property
    def initial_weights(self) -> np.ndarray:
        return flatten([each for part in self.parts.values() for each in part.trainable])

    def pieces(self, weights: tf.Tensor) -> dict[str, tf.Tensor]:
        """Each network's weights."""
        sizes = [part.layout.size for part in self.parts.values()]
        pieces = tf.split(weights, sizes) if self.others else [weights]
        return dict(zip(self.parts, pieces, strict=True))

    def call(self, name: str, weights: tf.Tensor, observations: Any, *more: Any) -> list[tf.Tensor]:
        """The outputs of a network that does not act, under its own piece of the weights."""
        part = self.parts[name]
        inputs, leading, _ = self._as_batch(observations, has_time=False)
        wanted = [(*leading, each.shape[-1]) for each in part.part.inputs[1:]]
        if (given := [tuple(np.shape(each)) for each in more]) != wanted:
            raise ValueError(
                f"Beside these observations, the network {name!r} takes inputs of the shapes "
                f"{wanted}, and was given {given}."
            )
        rows = [tf.reshape(tf.cast(each, tf.float32), [-1, each.shape[-1]]) for each in more]
        return _unfolded(part(weights, [inputs, *rows]), leading)

    def other_outputs(
        self, weights: np.ndarray, observations: np.ndarray, actions: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Each variable's value, and the first output of each network that does not act. Without
        `actions`, further inputs are random. With them, a network that needs more is left out."""
        rng, outputs, count = np.random.RandomState(0), {}, len(observations)
        for name, part in list(self.parts.items())[1:]:
            piece = tf.constant(weights[self.layout.networks[name]], tf.float32)
            if not part.is_model:
                outputs[name] = part(piece, [])[0].numpy()
                continue
            more = [rng.uniform(-1, 1, (count, each.shape[-1])) for each in part.part.inputs[1:]]
            if actions is not None and more:
                if [each.shape for each in more] != [actions.shape]:
                    continue
                more = [actions]
            outputs[name] = self.call(name, piece, observations, *more)[0].numpy()
        return outputs

    def for_acting(self, weights: np.ndarray) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
        """f(one observation, state) -> (first head, next state), following `weights` in place."""
        states = list(range(self.heads, len(self.model.outputs)))
        forward = self._forward(weights, [0, *states])
        if not states:
            return lambda observation, state: (forward(observation)[0], state)

        def step(observation: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            scores, *after = forward(observation[None], *(state[part] for part in self._states))
            return scores[0], np.concatenate(after)

        return step

    def for_predicting(self, weights: np.ndarray) -> Callable[..., list[np.ndarray]]:
        """f(a sequence of observations, state) -> all heads, following `weights` in place."""
        forward = self._forward(weights, list(range(self.heads)))
        return lambda stored, state: forward(stored, *(state[part] for part in self._states))

    def for_batches(self, weights: np.ndarray, heads: list[int]) -> Callable[..., list[np.ndarray]]:
        """f(a sequence or a stack of them, state or None) -> those heads, following `weights`."""
        return self._on_sequences(self._forward(weights, heads))

    def for_saturation(self, weights: np.ndarray) -> Callable[..., float] | None:
        """f(observations, state, which are real) -> the fraction of hidden units that pass almost
        no gradient. None if NumPy cannot run the network, or it has no such units."""
        hidden = numpy_forward.hidden_layers(self.model) if self.acts_in_numpy else {}
        if not hidden:
            return None
        views = self.acting.layout.split(weights)
        outputs = [keras.tree.flatten(layer.output)[0] for layer in hidden]
        translated = numpy_forward.translate(self.model, views, outputs, self.acting.fixed)
        forward = self._on_sequences(self._on_stored(translated, first_head=None))

        def saturated(stored: np.ndarray, state: np.ndarray | None, real: np.ndarray) -> float:
            outputs, means = forward(stored, state), []
            for slope_of, output in zip(hidden.values(), outputs, strict=True):
                slopes = slope_of(output[real])
                means.append(slopes.reshape(-1, slopes.shape[-1]).mean(axis=0))
            return float(np.mean(np.concatenate(means) < SATURATED))

        return saturated

    def _on_sequences(self, forward: Callable[..., list[np.ndarray]]) -> Callable[..., Any]:
        def run(stored: np.ndarray, state: np.ndarray | None) -> list[np.ndarray]:
            axes = stored.ndim - len(self.task.stored)
            if not self.state_sizes:
                if axes == 1:
                    return forward(stored)
                outputs = forward(stored.reshape(-1, *self.task.stored))
                return [each.reshape(*stored.shape[:2], *each.shape[1:]) for each in outputs]
            state = self.initial_state if state is None else state
            if axes == 1 or self.acts_in_numpy:
                return forward(stored, *(state[..., part] for part in self._states))
            states = np.broadcast_to(state, (len(stored), len(self.initial_state)))
            return [np.array(each) for each in zip(*map(run, stored, states), strict=True)]

        return run

    @cached_property
    def acts_in_numpy(self) -> bool:
        """Whether NumPy can run this model. It is 30 times faster for one observation."""
        rng = np.random.default_rng(0)
        weights = flatten(self.acting.trainable)
        weights += rng.normal(0, 0.02, len(weights)).astype(np.float32)
        stored = random_observations(self.task, rng, 3)
        inputs = [stored, *(rng.random(size, np.float32) for size in self.state_sizes)]
        try:
            outputs = list(range(len(self.model.outputs)))
            ours = self._translated(weights, outputs)(*inputs)
        except numpy_forward.Untranslatable:  # it has a layer that only TensorFlow can run
            return False
        theirs = self.call_acting(
            weights, stored, np.concatenate([self.initial_state[:0], *inputs[1:]])
        )
        return all(
            a.shape == b.shape and np.allclose(a, b, rtol=1e-3, atol=1e-3)
            for a, b in zip(ours, theirs, strict=True)
        )

    def _translated(self, weights: np.ndarray, wanted: list[int]) -> Callable[..., Any]:
        outputs, views = [self.model.outputs[i] for i in wanted], self.acting.layout.split(weights)
        forward = numpy_forward.translate(self.model, views, outputs, self.acting.fixed)
        return self._on_stored(forward, wanted.index(0) if 0 in wanted else None)

    def _on_stored(self, forward: Callable[..., Any], first_head: int | None) -> Callable[..., Any]:
        """From a function of the model's inputs to one of stored observations."""
        if self._never_legal is None and not self.task.rescaling.mean:
            return forward

        def on_stored(stored: np.ndarray, *states: np.ndarray) -> list[np.ndarray]:
            observations, illegal = self.task.split(stored)
            inputs = self.task.rescaling.observations(observations, self.task.shape)
            outputs = forward(inputs, *states)
            if first_head is not None and illegal is not None:
                outputs[first_head] = np.where(illegal, np.float32(ILLEGAL), outputs[first_head])
            return outputs

        return on_stored

    def _forward(self, weights: np.ndarray, wanted: list[int]) -> Callable[..., list[np.ndarray]]:
        if self.acts_in_numpy:
            return self._translated(weights, wanted)
        shape = self.task.stored

        def forward(stored: np.ndarray, *states: np.ndarray) -> list[np.ndarray]:
            sequence = stored.reshape(-1, *shape).astype(np.float32)
            state = np.concatenate([self.initial_state[:0], *states])
            outputs = self._compiled(weights[: self.acting.layout.size].copy(), sequence, state)
            return [outputs[i].numpy()[0 if stored.ndim == len(shape) else ...] for i in wanted]

        return forward

    @cached_property
    def _compiled(self) -> Callable[..., list[tf.Tensor]]:
        shapes = [(self.acting.layout.size,), (None, *self.task.stored), self.initial_state.shape]
        function = tf.function(self.call_acting, autograph=False)
        return function.get_concrete_function(*map(tf.TensorSpec, shapes))

    def call_acting(self, weights: tf.Tensor, observations: Any, state: Any) -> list[tf.Tensor]:
        """The acting network's heads and then its states, under its own piece of the weights."""
        batch, leading, illegal = self._as_batch(observations, has_time=bool(self.state_sizes))
        inputs = [batch]
        if self.state_sizes:
            shape = [int(np.prod(leading)), len(self.initial_state)]
            state = tf.zeros(shape) if state is None else tf.reshape(state, shape)
            inputs += tf.split(state, self.state_sizes, axis=1)
        outputs = _unfolded(self.acting(weights, inputs), leading)
        if illegal is not None:
            outputs[0] = tf.where(illegal, ILLEGAL, outputs[0])
        return outputs

    def _as_batch(self, observations: Any, has_time: bool) -> tuple[tf.Tensor, list[int], Any]:
        """Stored observations as a model takes them, with their leading axes folded into one; the
        sizes of those axes; and which actions are illegal, or None."""
        observations, illegal = tf.cast(observations, tf.float32), self._never_legal
        sizes = [-1 if size is None else size for size in observations.shape]
        if self.task.masked:
            observations, flags = tf.split(observations, [self.task.size, self.task.actions], -1)
            sizes, illegal = [*sizes[:-1], *self.task.shape], tf.logical_or(flags > 0, illegal)
        axes = len(sizes) - len(self.task.shape) - has_time
        inputs = reshaped(observations, [int(np.prod(sizes[:axes])), *sizes[axes:]])
        inputs = self.task.rescaling.observations(inputs, self.task.shape, keras.ops)
        return inputs, sizes[:axes], illegal


def _unfolded(outputs: Sequence[tf.Tensor], leading: list[int]) -> list[tf.Tensor]:
    return [
        reshaped(each, leading + [-1 if size is None else size for size in each.shape[1:]])
        for each in outputs
    ]


def random_observations(task: Task, rng: np.random.Generator, count: int) -> np.ndarray:
    """Stored observations, in which every action is legal."""
    stored = rng.random((count, *task.stored)) * (255 if task.pixels else 2)
    for picture in task.pictures:
        stored[:, picture.places] *= 127
    if task.masked:
        stored[:, task.size :] = 0
    return stored.astype(task.dtype)
