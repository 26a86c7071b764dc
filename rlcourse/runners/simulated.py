"""Any number of workers in one thread, on a made-up clock. One seed gives one result."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rlcourse.maths import checks
from rlcourse.recording.recording import Recording
from rlcourse.update.experience import Episode
from rlcourse.update.measures import Push
from rlcourse.update.server import Server
from rlcourse.update.state import State
from rlcourse.update.worker import Job, Stage, Worker

# The share of a turn that has passed at the end of each stage. It only shapes the timeline.
_SHARES = (0.0, 0.1, 0.55, 0.8, 0.9, 1.0)


@dataclass(frozen=True)
class Simulated:
    """Workers take turns. In one turn a worker rolls out, differentiates, clips and pushes, all
    with the weights that it read at the end of its last turn; then it reads again.

    By default they go in turn, so with n workers every gradient is n - 1 versions stale.
    `speeds` gives each worker's turns per tick, and `jitter` varies each turn's length at random by
    about that share. `order` lists whose turn it is instead, and repeats.

    With `split_apply`, applying takes two turns: the first fetches the weights, and the second
    writes them back plus the step, over whatever was written between.
    """

    order: Sequence[int] | None = None
    speeds: Sequence[float] | None = None
    jitter: float = 0.0
    split_apply: bool = False

    exact: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name, example in (("order", "[0, 1, 1]"), ("speeds", "[1, 1, 0.25]")):
            given = getattr(self, name)
            if given is not None:
                if isinstance(given, str) or not np.iterable(given) or not (given := tuple(given)):
                    raise ValueError(f"{name} must be a list such as {example}, not {given!r}.")
                object.__setattr__(self, name, given)
        for number in self.order or ():
            checks.whole("A worker's number in order", number, least=0)
        for speed in self.speeds or ():
            checks.between("A speed", speed, 1e-6, 1e6)
        checks.between("jitter", self.jitter, 0, 5)
        if self.order and (self.speeds or self.jitter):
            raise ValueError(
                "Give either an order, or speeds and jitter: an order fixes the turns."
            )

    @property
    def workers(self) -> int | None:
        if self.order:
            return max(self.order) + 1
        return len(self.speeds) if self.speeds else None

    def run(self, job: Job, state: State, recording: Recording) -> None:
        self._check(job)
        server = Server(state, job.recipe, job.layout, checkpoints=job.record)
        with ExitStack() as closing:
            simulation = _Simulation(server, recording)
            for number in range(job.recipe.workers):
                if self.order and number not in self.order:
                    server.leave()
                    continue
                worker = Worker(number, job, server, simulation.report, lambda: simulation.now)
                closing.callback(worker.close)
                simulation.add(number, worker.stages(self.split_apply))
            if self.order:
                simulation.in_order(self.order)
            else:
                speeds = self.speeds or [1.0] * job.recipe.workers
                simulation.at_speeds(speeds, self.jitter, np.random.default_rng(job.seed))

    def _check(self, job: Job) -> None:
        workers, chief = job.recipe.workers, job.recipe.chief
        if self.speeds and len(self.speeds) != workers:
            raise ValueError(f"There are {len(self.speeds)} speeds for {workers} workers.")
        if self.order and max(self.order) >= workers:
            raise ValueError(
                f"order names worker {max(self.order)}, but {workers} workers are numbered 0 to "
                f"{workers - 1}. Pass workers={max(self.order) + 1}."
            )
        if self.order and job.recipe.synchronous and len(set(self.order)) < chief.wait_for:
            raise ValueError(
                f"The chief waits for {chief.wait_for} workers, but order lets only "
                f"{len(set(self.order))} move. Name more of them in order."
            )


class _Simulation:
    """The paused workers and the clock."""

    def __init__(self, server: Server, recording: Recording) -> None:
        self.server, self.recording = server, recording
        self.now = recording.last_time
        self.stages: dict[int, Iterator[Stage]] = {}  # of the workers that have not finished
        self.waiting: list[int] = []

    def add(self, number: int, stages: Iterator[Stage]) -> None:
        self.stages[number] = stages
        next(stages)  # all read the first weights

    def report(self, event: Push | Episode) -> None:
        if isinstance(event, Push):
            start = event.times[0]
            event.times[:] = [start + share * (self.now - start) for share in _SHARES]
        self.recording.add(event)

    def in_order(self, order: Sequence[int]) -> None:
        for number in itertools.cycle(order):
            if not self.stages:
                return
            if number in self.stages and number not in self.waiting:
                self.now += 1 / len(set(order))
                self._turn(number)

    def at_speeds(self, speeds: Sequence[float], jitter: float, rng: np.random.Generator) -> None:
        def duration(number: int) -> float:
            return (rng.lognormal(0, jitter) if jitter else 1.0) / speeds[number]

        stagger = 0 if self.server.recipe.synchronous else 1 / len(speeds)
        due = sorted((self.now + duration(n) + n * stagger / max(speeds), n) for n in self.stages)
        while due:
            self.now, number = heapq.heappop(due)
            for ready in self._turn(number):
                heapq.heappush(due, (self.now + duration(ready), ready))

    def _turn(self, number: int) -> list[int]:
        """Give a worker its turn, then wake those who waited for it. Returns who is now ready."""
        before = self.server.state.version, len(self.stages)
        ready = [number] if self._advance(number) else []
        if self.waiting and before != (self.server.state.version, len(self.stages)):
            waiting, self.waiting = self.waiting, []
            ready += [other for other in waiting if self._advance(other)]
        return ready

    def _advance(self, number: int) -> bool:
        """Run a worker up to its next read. False if it must wait instead, or has finished."""
        interrupts = self.recording.interrupts
        for stage in self.stages[number]:
            if stage is Stage.CLIP:  # a push and its record must not be parted
                interrupts.hold()
                continue
            interrupts.release()
            if stage is Stage.READ or stage is Stage.FETCH:
                return True
            if stage is Stage.WAIT:
                self.waiting.append(number)
                return False
        del self.stages[number]
        return False
