"""An agent's network and losses, compiled: for training, and again for looking back at a run."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rlcourse.envs.adapter.wrapper import Adapted
from rlcourse.maths import checks
from rlcourse.runs import builtin, validation
from rlcourse.runs.architecture import Architecture
from rlcourse.runs.changes import Operation
from rlcourse.runs.earlier_losses import with_biases
from rlcourse.runs.missing_code import Missing
from rlcourse.update.agent import Agent, Task
from rlcourse.update.recipe import Recipe
from rlcourse.user_code.snapshot import Snapshot

if TYPE_CHECKING:  # this imports TensorFlow, which viewing a loaded run does not need
    from rlcourse.networks.differentiation import Differentiator

Code = Snapshot[tuple[Any, Recipe]]


@dataclass(eq=False)
class CompiledAgent:
    """Segments share one of these until the agent changes."""

    code: Code
    architecture: Architecture
    biases: tuple[str, ...] = ()  # see `earlier_losses.py`
    trained: "Differentiator | None" = None  # made from the user's own agent; a loaded run has none

    @classmethod
    def new(cls, code: Code, task: Task, seed: int, sample: Adapted) -> "CompiledAgent":
        differentiator = differentiator_for(code.original[0], task, seed)
        validation.check_network(differentiator)
        architecture = Architecture.of(differentiator.network, sample.observation_space, seed)
        return cls(code, architecture, trained=differentiator)

    def with_agent(
        self, code: Code, sample: Adapted | None, operation: Operation
    ) -> "CompiledAgent":
        """Another agent, if it has the same network."""
        known = self.architecture
        differentiator = differentiator_for(code.original[0], known.task, known.seed, known.fixed)
        known.check(differentiator.network, operation.value)
        validation.check_network(differentiator, only_warn=operation is Operation.RESUME)
        if known.observations is None and sample is not None:  # a file of version 1
            found = Architecture.of(differentiator.network, sample.observation_space, known.seed)
            known = replace(found, layout=known.layout)
        return CompiledAgent(code, known, trained=differentiator)

    @functools.cached_property
    def recorded(self) -> "Differentiator":
        """Made on first use, from a copy of the agent that no later cell can change."""
        agent, _ = self.code.isolated_copy()
        if isinstance(agent, Missing):
            raise agent.error()
        biased, known = with_biases(agent, self.biases), self.architecture
        try:
            if builtin.is_agent(agent):
                made = _shared(agent, known.task, () if biased is agent else self.biases)
            else:
                made = _compiled(biased, known.task, known.seed, known.fixed)
            known.check(made.network, "Pass rl.load the one that the run was trained with.")
        except Exception as error:
            if self.trained is None or builtin.is_agent(agent):
                raise
            checks.warn(_NOT_REPEATABLE.format(str(error).partition(". ")[0][:200]))
            self.trained.agent = biased
            return self.trained
        if self.trained is not None and made is not self.trained:
            made.take_over(self.trained)
        return made

    @property
    def can_be_built_again(self) -> bool:
        """Whether the agent's `build` makes the same network every time."""
        return self.recorded is not self.trained or builtin.is_agent(self.recorded.agent)

    def __getstate__(self) -> dict[str, Any]:
        """Another process compiles for itself."""
        return {"code": self.code, "architecture": self.architecture, "biases": self.biases}


def initial_weights(differentiator: "Differentiator", seed: int) -> np.ndarray:
    from rlcourse.networks.network import Network, build_models

    agent, task, network = differentiator.agent, differentiator.task, differentiator.network
    if seed != differentiator.seed:
        network = Network(build_models(agent, task, seed), task)
    return network.initial_weights


_NOT_REPEATABLE = (
    "This run's network cannot be built a second time ({}). The one from training is used, so a "
    "change to a global that its layers read would show in this run."
)
_CACHE_LOCK = threading.Lock()
_by_identity: ContextVar[dict[tuple[int, Task], "Differentiator"]] = ContextVar("by_identity")


def differentiator_for(
    agent: Agent, task: Task, seed: int = 0, fixed: list[np.ndarray] | None = None
) -> "Differentiator":
    """Compiling takes a good part of a short run, so the library's own agents reuse it.

    Code from a notebook never does: a compiled function keeps the values that its globals had, and
    would hide the learner's edits.
    """
    if builtin.is_agent(agent):
        return _shared(agent, task)
    known, key = _by_identity.get({}), (id(agent), task)
    if key not in known:
        known[key] = _compiled(agent, task, seed, fixed)
    return known[key]


@contextlib.contextmanager
def compiling_once() -> Iterator[None]:
    """Within this block any agent object is compiled only once. No cell can be edited meanwhile."""
    token = _by_identity.set({})
    try:
        yield
    finally:
        _by_identity.reset(token)


def _compiled(*arguments: Any) -> "Differentiator":
    from rlcourse.networks.differentiation import Differentiator

    return Differentiator(*arguments)


def _shared(agent: Any, task: Task, biases: tuple[str, ...] = ()) -> "Differentiator":
    with _CACHE_LOCK:
        return _cached(agent, task, biases)


@functools.lru_cache(maxsize=32)
def _cached(agent: Any, task: Task, biases: tuple[str, ...]) -> "Differentiator":
    return _compiled(with_biases(agent, biases), task)
