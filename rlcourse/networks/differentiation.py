"""One gradient for each named loss. This is the only place where training opens a GradientTape."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from rlcourse.networks.compiling import Compiled
from rlcourse.networks.network import Network, build_model
from rlcourse.update.agent import Agent, Task
from rlcourse.update.experience import Batch


class Differentiator:
    """(weights, lagging weights, batch) -> (losses by name, gradients as rows of one array)."""

    def __init__(
        self, agent: Agent, task: Task, seed: int = 0, fixed: list[np.ndarray] | None = None
    ) -> None:
        self.agent, self.task, self.seed = agent, task, seed
        self.network = Network(build_model(agent, task, seed), task, fixed)
        self.names: list[str] = []
        self._gradients = Compiled(self._differentiate, xla=True)
        self._details = Compiled(self._explain, xla=False)

    def __call__(
        self, weights: np.ndarray, lagging: np.ndarray, batch: Batch
    ) -> tuple[dict[str, float], np.ndarray]:
        rows = self._gradients(weights, lagging, batch)  # (losses, weights + 1)
        return dict(zip(self.names, rows[:, -1].tolist(), strict=True)), rows[:, :-1]

    def _differentiate(self, weights: tf.Tensor, lagging: tf.Tensor, batch: Batch) -> tf.Tensor:
        online, behind = self._networks(weights, lagging)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(weights)
            losses = self.agent.losses(online, behind, batch)
        self._check(losses)
        rows = []
        for name, loss in losses.items():
            gradient = tape.gradient(loss, weights)
            if gradient is None:
                raise ValueError(
                    f"The {name!r} loss does not depend on the weights, so it has no gradient. "
                    "Compute it from online(...) with TensorFlow operations, not with NumPy."
                )
            rows.append(tf.concat([gradient, [loss]], axis=0))
        self.names = list(losses)
        return tf.stack(rows)

    def details(self, weights: np.ndarray, lagging: np.ndarray, batch: Batch) -> Batch:
        """What the agent's `explain` says about a batch, if it has one."""
        return self._details(weights, lagging, batch) if hasattr(self.agent, "explain") else {}

    def _explain(self, weights: tf.Tensor, lagging: tf.Tensor, batch: Batch) -> Batch:
        agent: Any = self.agent
        return agent.explain(*self._networks(weights, lagging), batch)

    def _networks(self, weights: tf.Tensor, lagging: tf.Tensor) -> list[Callable[..., Any]]:
        """Without a lagging copy, `lagging` is the online network with its gradient stopped."""
        behind = lagging if lagging.shape[0] else tf.stop_gradient(weights)
        return [self.network.bound(weights), self.network.bound(behind)]

    def _check(self, losses: Any) -> None:
        where = f"{type(self.agent).__name__}.losses"
        if not isinstance(losses, Mapping) or not losses:
            raise TypeError(f'{where} must return named losses, as in {{"policy": loss}}.')
        for name, loss in losses.items():
            if not tf.is_tensor(loss) or loss.shape.rank != 0:
                raise ValueError(
                    f"{where} must return scalar tensors, but {name!r} is "
                    f"{f'of shape {loss.shape}' if tf.is_tensor(loss) else repr(loss)}. "
                    "Reduce it with tf.reduce_mean."
                )

    def take_over(self, other: "Differentiator") -> None:
        """Use what `other` has compiled, for the same agent and network."""
        if not other._gradients.reads_variables:
            self._gradients.by_shape, self.names = dict(other._gradients.by_shape), other.names

    def __reduce__(self) -> tuple[Any, ...]:
        return Differentiator, (self.agent, self.task, self.seed, self.network.fixed)  # over there
