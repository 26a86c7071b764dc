"""Differentiators for training, and for going back to a run: always with the run's own network."""

import contextlib
import copy
import functools
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rlcourse.machinery import stock
from rlcourse.machinery.settings import Missing
from rlcourse.recording.sealing import Sealed
from rlcourse.update.agent import Agent, Task
from rlcourse.update.layout import Layout
from rlcourse.update.server import Recipe

if TYPE_CHECKING:  # these import TensorFlow, which viewing a loaded run may not need
    from rlcourse.networks.differentiation import Differentiator
    from rlcourse.networks.network import Network

_REUSING = threading.Lock()
_kept: ContextVar[dict[tuple[int, Task], "Differentiator"]] = ContextVar("kept")


def differentiator_for(
    agent: Agent, task: Task, seed: int, fixed: list[np.ndarray] | None = None
) -> "Differentiator":
    """Compiling takes a good part of a short run, so the library's own agents reuse it.

    Code from a notebook never does: a compiled function keeps the values that its globals had, and
    would hide the learner's edits.
    """
    if stock.is_agent(agent):
        with _REUSING:
            return _reused(agent, task)
    kept, key = _kept.get({}), (id(agent), task)
    if key not in kept:
        kept[key] = _new(agent, task, seed, fixed)
    return kept[key]


@contextlib.contextmanager
def compiling_once() -> Iterator[None]:
    """Within this block any agent object is compiled only once. No cell can be edited meanwhile."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def _new(*arguments: Any) -> "Differentiator":
    from rlcourse.networks.differentiation import Differentiator

    return Differentiator(*arguments)


_reused: Callable[..., "Differentiator"] = functools.lru_cache(maxsize=32)(_new)


@dataclass(frozen=True)
class Blueprint:
    """What a run keeps of its network besides the trained weights. Format 1 has only the layout."""

    layout: Layout
    fixed: list[np.ndarray] | None = None  # the non-trainable weights
    fingerprint: np.ndarray | None = None

    @classmethod
    def of(cls, network: "Network") -> "Blueprint":
        return cls(network.layout, network.fixed, _fingerprint(network))

    def check(self, network: "Network", advice: str) -> None:
        """Refuse any network but the run's."""
        # Keras numbers unnamed layers anew in each model, so only the shapes can be compared.
        then, now = ([v[2] for v in each.layout.variables] for each in (self, network))
        if then != now:
            raise ValueError(
                f"The run's network had weights of shapes {then}, but this has {now}. {advice}"
            )
        if self.fingerprint is not None:
            found, size = _fingerprint(network), np.abs(self.fingerprint).max()
            same_shape = found.shape == self.fingerprint.shape
            if not (same_shape and np.allclose(found, self.fingerprint, 0, 1e-3 * size, True)):
                raise ValueError(
                    "This network has the shapes of the run's, but gives other outputs for the "
                    f"same weights: an activation, a scale or a constant differs. {advice}"
                )


def _fingerprint(network: "Network") -> np.ndarray:
    """Its outputs for made-up weights and observations, which are the same in every NumPy."""
    rng, task = np.random.RandomState(0), network.task
    shapes = [shape for _, _, shape in network.layout.variables]
    weights = [rng.standard_normal(s).ravel() / np.sqrt(np.prod(s[:-1])) for s in shapes]
    seen = rng.uniform(*((0, 256) if task.dtype == "uint8" else (-2, 2)), (3, *task.shape))
    predict = network.for_predicting(np.concatenate(weights, dtype=np.float32))
    return np.concatenate(predict(seen.astype(task.dtype), network.initial_state), axis=None)


@dataclass
class Rebuilt:
    """Call it for a leg's differentiator. That is made on first use, from the sealed agent."""

    code: Sealed[tuple[Any, Recipe]]
    task: Task
    seed: int
    blueprint: Blueprint
    own_length: bool = False
    trained: "Differentiator | None" = None  # the one that the leg was trained with

    def __call__(self) -> "Differentiator":
        return self._made

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if name != "_made"} | {
            "trained": None
        }

    @functools.cached_property
    def _made(self) -> "Differentiator":
        agent, _ = self.code.copy()
        if isinstance(agent, Missing):
            agent()
        if self.own_length and callable(getattr(agent, "divisor", None)):
            agent = _dividing_by_own_length(agent)
        try:
            if stock.is_agent(agent):
                made = differentiator_for(agent, self.task, self.seed)
            else:
                made = _new(agent, self.task, self.seed, self.blueprint.fixed)
            self.blueprint.check(
                made.network, "Pass rl.load the one that the run was trained with."
            )
        except Exception:
            if self.trained is None:
                raise
            return self.trained  # its network function never makes the same model twice
        if self.trained is not None and made is not self.trained:
            made.take_over(self.trained)
        return made


def _dividing_by_own_length(agent: Any) -> Any:
    """A3C, ACER, DRQN or a subclass, with the biased losses of the runs in format 1."""
    import tensorflow as tf

    twin = copy.copy(agent)
    vars(twin)["divisor"] = lambda mask: tf.maximum(tf.reduce_sum(mask), 1.0)
    return twin
