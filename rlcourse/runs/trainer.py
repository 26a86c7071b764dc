"""`Trainer`: `train`, a piece at a time."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from rlcourse.envs.adapter.reading import Kinds, Mask
from rlcourse.maths import checks
from rlcourse.maths.argument_names import advises_on_names
from rlcourse.maths.clipping import ClipRule
from rlcourse.maths.optimizers import Optimizers
from rlcourse.maths.rules import StaleRule
from rlcourse.recording.interrupts import explain
from rlcourse.recording.row import Row
from rlcourse.runners.runner import Runner
from rlcourse.runs.arguments import start_session
from rlcourse.runs.callbacks import Condition
from rlcourse.runs.changes import Changes, Operation
from rlcourse.runs.run import Run
from rlcourse.update.agent import Agent
from rlcourse.update.recipe import Chief


class Paused(NamedTuple):
    """A worker between two of its turns."""

    number: int
    version: int  # of the weights that it holds
    staleness: int  # of its next gradient, if it pushed now
    status: str  # "ready", "waiting" for the chief, or "finished"


@advises_on_names
class Trainer:
    """Takes the arguments of `rl.train`, and trains only when you call `advance`.

    With simulated workers, any pieces end on the same weights as one call to `train`. Threads,
    processes and Ray cannot be paused: there, a piece starts new episodes and runs a little over.

    >>> import rlcourse as rl
    >>> trainer = rl.Trainer(rl.A3C(), "CartPole-v1", steps=400, workers=3)
    >>> trainer.advance(updates=2, worker=1).staleness, trainer.advance(1, worker=0).staleness
    (0, 2)
    """

    def __init__(
        self,
        agent: Agent,
        env: Any,
        steps: int,
        *,
        workers: int | None = None,
        seed: int | None = None,
        clip: ClipRule | None = None,
        optimizer: Optimizers | None = None,
        runner: Runner | None = None,
        chief: Chief | None = None,
        on_stale: StaleRule | None = None,
        progress: bool = True,
        name: str | None = None,
        resume: Run | None = None,
        record: bool = True,
        memory_mb: float | None = None,
        callback: Condition | None = None,
        evaluate_every: int | None = None,
        observations: Kinds = None,
        action_mask: Mask = None,
        rescale: bool = True,
    ) -> None:
        self._session = session = start_session(locals())
        self._simulation, self._progress = session.simulation(), bool(progress)
        self._run: Run | None = None
        self._advancing = False
        self.listeners: list[Callable[[], None]] = []  # called after each advance or change
        weakref.finalize(self, session.close)

    @property
    def run(self) -> Run:
        """The run so far. Advancing leaves it as it is, and using it does not disturb training."""
        self._require_a_pause("trainer.run")
        if self._run is None or self._advancing:
            self._run = Run(self._session.record(in_training=True))
        return self._run

    @property
    def agent(self) -> Agent:
        return self._session.segment.agent

    @property
    def steps(self) -> int:
        """Environment steps so far."""
        return self._session.state.steps

    @property
    def finished(self) -> bool:
        return self._session.finished

    @property
    def workers(self) -> list[Paused]:
        """What each simulated worker holds."""
        if (simulation := self._simulation) is None:
            return []
        now = self._session.state.version
        return [
            Paused(
                number, worker.read.version, now - worker.read.version, simulation.status(number)
            )
            for number, worker in simulation.workers.items()
        ]

    def advance(
        self,
        updates: int | None = None,
        steps: int | None = None,
        until: Condition | None = None,
        worker: int | None = None,
    ) -> Row | None:
        """Train for so many more `updates` or `steps`, or just past the first update for which
        `until(row)` holds, whichever comes first; with none of them, to the end. A rollout is never
        split, so `steps` may run over by one. `worker` gets every turn, for one update by default.

        Returns the last update's row. With `until`, it is the row that met it, or else None.
        """
        session, state = self._session, self._session.state
        self._check(updates, steps, until, worker)
        if self.finished:
            checks.warn(_FINISHED.format(state.steps))
            return None
        open_ended = updates is None and steps is None
        if worker is not None and open_ended and until is None:
            updates, open_ended = 1, False
        pushes, last_step = state.pushes, state.steps + (steps or 0)
        table, simulation = session.recording.table, self._simulation

        def enough() -> bool:
            if worker is not None and simulation and worker not in simulation.due:
                return True
            made = state.pushes if simulation or not session.records_updates else table.rows
            taken = state.steps if simulation else session.recording.steps
            # At the last step, go on: the last rollouts have yet to be learned from.
            return bool(
                (updates and made >= pushes + updates)
                or (steps and last_step <= taken < session.segment.last_step)
            )

        if session.job.own_code and not session.segment.code.unchanged():
            self._switch(Changes())  # a global that a rule reads has been assigned to
        self._advancing = True
        try:
            session.advance(enough, until, lambda: worker, self._progress and open_ended)
        except BaseException as error:
            explain(error, f"trainer.run is the run so far ({state.steps:,} steps). It can go on.")
            raise
        finally:
            self._advancing = False
            if self.finished and simulation:
                simulation.close()
            self._notify_listeners()

        row = session.callbacks.stopped_at
        if until is None:
            made = table.rows > pushes
            return row or (Row(session.recording, table.rows - 1) if made else None)
        if row is None and self.finished:
            checks.warn(_NEVER_HELD.format(table.rows - pushes, state.steps))
        return row if session.callbacks.until_held else None  # the callback may have stopped it

    def change(self, **changes: Any) -> None:
        """From the next update on, use another `clip`, `optimizer`, `chief`, `on_stale`, `env` or
        `agent`. The spaces and the network must stay the same.

        A new schedule runs over the steps that are left. An optimizer of the same kind keeps the
        statistics. With a new `env`, every worker drops its episode and begins another.
        """
        self._require_a_pause("change")
        if self.finished:
            raise ValueError(_FINISHED.format(self.steps))
        asked = Changes.from_keywords(changes, self.agent)
        if asked.given():
            self._switch(asked)
            self._notify_listeners()

    def _switch(self, changes: Changes) -> None:
        session, self._run = self._session, None
        segment = session.segment.changed(changes, Operation.CHANGE, session.recording, self.steps)
        session.switch(segment)

    def __repr__(self) -> str:
        session = self._session
        return (
            f"<Trainer of {session.name!r}: {self.steps:,} of {session.segment.last_step:,} steps, "
            f"{session.state.pushes:,} updates>"
        )

    def _notify_listeners(self) -> None:
        self._run = None
        if not self._advancing:
            for listener in list(self.listeners):
                listener()

    def _require_a_pause(self, what: str) -> None:
        if self._advancing and self._simulation is None:
            raise RuntimeError(
                f"These workers go on during a callback, so {what} cannot be used in one. Return "
                "True from it, and use that between two calls to advance."
            )

    def _check(self, updates: Any, steps: Any, until: Any, worker: Any) -> None:
        if self._advancing:
            raise RuntimeError("advance was called from inside advance, by a callback or until.")
        for name, count in (("updates", updates), ("steps", steps)):
            if count is not None:
                checks.whole(name, count)
        if until is not None:
            checks.function("until", until, "lambda row: row.entropy < 0.1")
        if not self._session.records_updates and (until or (self._simulation is None and updates)):
            raise ValueError("This needs each update's row, so leave out record=False.")
        if worker is None or self.finished:
            return
        if self._simulation is None:
            raise ValueError("Only with rl.Simulated() can you choose the worker.")
        checks.whole("worker", worker, least=0, most=self._session.segment.recipe.workers - 1)
        if (status := self._simulation.status(worker)) != "ready":
            state = "waits for the chief's step" if status == "waiting" else "has no turns left"
            ready = ", ".join(map(str, sorted(self._simulation.due)))
            raise ValueError(f"Worker {worker} {state}. Choose one of these: {ready}.")


_FINISHED = (
    "This trainer has used all its {:,} steps. To go on, make another with resume=trainer.run, or "
    "go back with trainer.run.fork(update)."
)
_NEVER_HELD = (
    "until held for none of the {:,} updates, so training ran to its end at {:,} steps. "
    "trainer.run is the whole run: rl.plot(trainer.run, column) shows how near it came."
)
