"""What a worker is given, and what it reports back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from rlcourse.maths.scaling import Scaling
from rlcourse.update.actor import Network
from rlcourse.update.agent import Agent
from rlcourse.update.experience import Batch
from rlcourse.update.layout import Layout
from rlcourse.update.measures import Measures
from rlcourse.update.replay import Draw, Replay
from rlcourse.update.server import Pull, Receipt, Recipe


class Differentiator(Protocol):
    """What an update needs of TensorFlow. `networks/differentiation.py` has the real one."""

    @property
    def network(self) -> Network: ...

    def __call__(
        self, weights: np.ndarray, lagging: np.ndarray, batch: Batch
    ) -> tuple[dict[str, float], np.ndarray]:
        """Each named loss, and their gradients as the rows of one array."""

    def details(self, weights: np.ndarray, lagging: np.ndarray, batch: Batch) -> Batch:
        """What the agent works out on the way to its losses."""


@dataclass
class Job:
    """What every worker of a run is given. It can be pickled and sent to another process."""

    agent: Agent
    differentiator: Differentiator
    make_env: Callable[[int], Any]  # worker number -> environment
    recipe: Recipe
    layout: Layout
    seed: int
    first_step: int  # above 0 in a resumed run
    last_step: int
    record: bool = True
    # By worker; these outlive the run, for reopening and resuming.
    replays: dict[int, Replay] = field(default_factory=dict)
    memories: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)

    def replay(self, worker: int, capacity: int) -> Replay:
        """A worker's replay: the one from before resuming, or a new one."""
        if worker not in self.replays:
            self.replays[worker] = Replay(capacity, keep_past=self.record)
        return self.replays[worker]


class Push(NamedTuple):
    """A worker's report of one pushed gradient."""

    worker: int
    version_acted: int
    version_read: int
    version_base: int  # the version that the step was added to
    receipt: Receipt
    times: list[float]  # when the worker began, then when each of the five stages ended
    measures: Measures
    batch: Batch | Draw
    held: list[Pull]  # weights that it used and that are older than the latest checkpoint
    scaling: Scaling | None = None  # of the observations, when the rollout was played

    @classmethod
    def of(
        cls,
        worker: int,
        acted: Pull,
        read: Pull,
        base: Pull | None,
        receipt: Receipt,
        times: list[float],
        measures: Measures,
        batch: Batch | Draw,
        scaling: Scaling | None,
    ) -> "Push":
        """With a copy of the batch, since the agent may go on to change its own."""
        if isinstance(batch, Draw):
            batch = Draw(batch.starts.copy(), *batch[1:])
        else:
            batch = {name: array.copy() for name, array in batch.items()}
        held = [each for each in (read, base) if each and each.version < receipt.checkpoint_version]
        versions = acted.version, read.version, (base or receipt).version
        return cls(worker, *versions, receipt, times, measures, batch, held, scaling)
