"""The worker: the one loop that every agent and every runner goes through."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Protocol

import numpy as np

from rlcourse.maths.clipping import ClipRule, Gradients, as_gradient, norm
from rlcourse.maths.scaling import moments_of
from rlcourse.update.actor import Actor, Network
from rlcourse.update.agent import Agent
from rlcourse.update.experience import Batch, Episode, Rollout
from rlcourse.update.layout import Layout
from rlcourse.update.measures import Push, measure
from rlcourse.update.recipe import Recipe
from rlcourse.update.replay import Draw, Replay
from rlcourse.update.server import BUFFERED, Pull, Receipt, Server
from rlcourse.update.step_metrics import StepMetrics


class Stage(Enum):
    """What a paused worker has just done."""

    READ = "read"
    ROLL_OUT = "roll out"
    DIFFERENTIATE = "differentiate"
    CLIP = "clip"
    FETCH = "fetch"  # only when applying is split into its read and its write
    APPLY = "apply"
    WAIT = "wait"


class Worker:
    """Rolls out, differentiates and pushes. `stages()` pauses after each stage, and a runner
    decides who moves next. Pushes, finished episodes and weights to evaluate go to `report`."""

    def __init__(
        self,
        number: int,
        job: "Job",
        server: Server,
        report: Callable[[Push | Episode | Pull], None],
        clock: Callable[[], float] = time.perf_counter,
        make_replay: Callable[[int], Replay] | None = None,
    ) -> None:
        self.number, self.job, self.server = number, job, server
        self.report, self.clock = report, clock
        self.times: list[float] = []  # when this update began, and when each stage of it ended
        self.actor = Actor(
            job.agent,
            job.differentiator.network,
            job.make_env(number),
            np.random.default_rng([job.seed, number, job.first_step]),
            job.memories.setdefault(number, {}),
            make_replay or (lambda capacity: job.replay(number, capacity)),
            self._count,
            self._details,
        )
        self.latest: tuple[Differentiator, Pull, Batch] | None = None  # what it last learned from
        self.step_metrics = StepMetrics(self.actor.network, job.differentiator.heads, job.own_code)
        self.reward_since_push, self.steps_since_push = 0.0, 0
        self.return_so_far = 0.0
        if number in job.replays:  # the run is resumed
            self.actor.replay(job.replays[number].capacity)

    def updates(self, split_apply: bool) -> Iterator[Stage]:
        server, actor = self.server, self.actor  # not the job, which may change during a pause
        batches: Iterator[Batch | Draw] = iter(())
        while True:
            self.times = [self.clock()]
            self.read = read = server.pull()
            actor.load(read.weights, read.moments)
            yield Stage.READ

            batch = next(batches, None)
            if batch is None:  # the last rollout is used up
                if not self._may_roll_out():
                    break
                batches, acted, scaling = iter(self.job.agent.batches(actor)), read, actor.scaling
                steps_left, batch = actor.steps_left, next(batches, None)
                if batch is None:
                    if actor.steps_left == steps_left:
                        raise ValueError(_IDLE.format(type(self.job.agent).__name__))
                    continue
            arrays = arrays_of(batch, actor.replay_buffer)
            if sends_experience := self.job.recipe.send == "experience":
                while not server.acquire_learner():  # the one learner takes a batch at a time
                    yield Stage.WAIT
                read = server.pull()  # its weights, not those that acted
            try:
                yield Stage.ROLL_OUT

                losses, gradients, signals = self._differentiate(read, arrays)
                yield Stage.DIFFERENTIATE

                clipped, base, receipt = yield from clip_then_push(
                    server,
                    self.job.recipe,
                    self.job.layout,
                    losses,
                    gradients,
                    read,
                    self.number,
                    split_apply,
                )
            finally:
                if sends_experience:
                    server.release_learner()
            if self.job.record:
                times = [*self.times, self.clock()]
                measures = measure(losses, gradients, clipped, self.job.layout, self.job.own_code)
                self.step_metrics(arrays, isinstance(batch, Draw), receipt, signals)
                used = (acted, read) if sends_experience else (read, base)
                push = Push(
                    worker=self.number,
                    version_acted=acted.version,
                    version_read=read.version,
                    version_base=(base or receipt).version,
                    receipt=receipt._replace(moved=None),
                    times=times,
                    measures=measures,
                    batch=_copy_of(batch),
                    held=[p for p in used if p and p.version < receipt.checkpoint_version],
                    scaling=scaling,
                    signals=self._in_env_units(signals),
                )
                self.report(push)
            yield Stage.APPLY

            if receipt.status == BUFFERED and self.job.recipe.synchronous:
                while (released := server.may_continue(receipt.version)) is False:
                    yield Stage.WAIT
                if released is None:
                    break
        server.leave()

    def stages(self, split_apply: bool = False) -> Iterator[Stage]:
        """The loop above, with the clock read at each pause."""
        for stage in self.updates(split_apply):
            if len(self.times) < 5 and stage is not Stage.WAIT:  # up to the clip
                self.times.append(self.clock())
            yield stage

    def close(self) -> None:
        self.actor.env.close()

    def _differentiate(
        self, read: Pull, batch: Batch
    ) -> tuple[dict[str, float], np.ndarray, dict[str, float]]:
        job = self.job
        losses, gradients, signals = job.differentiator.with_signals(
            read.weights, read.lagging, batch
        )
        if not math.isfinite(sum(map(norm, gradients))):
            raise _not_finite(losses, gradients, self.server.pushes(), self.number)
        if job.losses and list(losses) != job.losses:
            raise ValueError(_OTHER_LOSSES.format(job.losses, list(losses)))
        self.latest = job.differentiator, read, batch
        return losses, gradients, signals

    def _in_env_units(self, signals: dict[str, float]) -> dict[str, float]:
        """The signals to record, with the mean reward since the last push."""
        if self.steps_since_push:
            signals.setdefault("reward_per_step", self.reward_since_push / self.steps_since_push)
            self.reward_since_push, self.steps_since_push = 0.0, 0
        return self.actor.task.rescaling.restored(signals)

    def _details(self) -> Batch | None:
        if self.latest is None:
            return None
        differentiator, read, batch = self.latest
        return differentiator.details(read.weights, read.lagging, batch)

    def _may_roll_out(self) -> bool:
        steps = self.server.count(0)
        self.actor.steps_left = self.job.last_step - steps
        self.actor.progress = self.job.recipe.progress(steps)
        return self.actor.steps_left > 0

    def _count(self, rollout: Rollout, total_reward: float, length: int) -> None:
        self.reward_since_push += total_reward - (0.0 if rollout.first else self.return_so_far)
        self.steps_since_push += len(rollout.rewards)
        self.return_so_far = total_reward
        moments = None
        if self.job.recipe.normalise:
            moments = moments_of(self.actor.task.split(rollout.observations[:-1])[0])
        steps = self.server.count(len(rollout.rewards), moments)
        if rollout.terminated or rollout.truncated:
            self.report(Episode(self.number, steps, total_reward, length))
        every = self.job.evaluate_every
        if every and steps % every < len(rollout.rewards) and steps < self.job.last_step:
            self.report(self.server.pull()._replace(steps=steps))


def clip_then_push(
    server: Server,
    recipe: Recipe,
    layout: Layout,
    losses: dict[str, float],
    gradients: np.ndarray,
    read: Pull,
    worker: int,
    split_apply: bool = False,
    base: Pull | None = None,
) -> Generator[Stage, None, tuple[np.ndarray, Pull | None, Receipt]]:
    """The last two stages, for training, reopening and `what_if` alike.

    Returns the clipped gradient, the earlier weights that its step was added to (if any), and the
    server's receipt.
    """
    clipped = clip(recipe.clip, losses, gradients, layout, server.pushes)
    yield Stage.CLIP
    if split_apply:
        base = server.pull()
        yield Stage.FETCH
    return clipped, base, server.push(clipped, read.version, worker, base)


class Differentiator(Protocol):
    """What an update needs of TensorFlow. `networks/differentiation.py` has the real one."""

    @property
    def network(self) -> Network: ...

    @property
    def heads(self) -> dict[str, int]: ...

    def __call__(
        self, weights: np.ndarray, lagging: np.ndarray, batch: Batch
    ) -> tuple[dict[str, float], np.ndarray]:
        """Each named loss, and their gradients as the rows of one array."""

    def with_signals(
        self, weights: np.ndarray, lagging: np.ndarray, batch: Batch
    ) -> tuple[dict[str, float], np.ndarray, dict[str, float]]:
        """Those, and the agent's signals."""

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
    own_code: bool = True  # whether any of the user's code affects an update
    # By worker; these outlive the run, for reopening and resuming.
    replays: dict[int, Replay] = field(default_factory=dict)
    memories: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)
    evaluate_every: int = 0  # steps
    losses: list[str] = field(default_factory=list)  # their names, if the run already has updates
    on_env_closed: Callable[..., None] | None = None  # given a remote environment's final state

    def replay(self, worker: int, capacity: int) -> Replay:
        """A worker's replay buffer: the one from before resuming, or a new one."""
        if worker not in self.replays:
            self.replays[worker] = Replay(capacity, keep_past=self.record)
        return self.replays[worker]


def arrays_of(batch: Batch | Draw, replay: Replay | None) -> Batch:
    """A batch's arrays, looked up in the replay buffer if it is only a list of rows."""
    if not isinstance(batch, Draw):
        return batch
    if replay is None:
        raise ValueError("A minibatch was sampled from a buffer other than actor.replay(capacity).")
    return replay.gather(batch)


def _copy_of(batch: Batch | Draw) -> Batch | Draw:
    """For the recording, since the agent may go on to change its own."""
    if not isinstance(batch, Draw):
        return {name: array.copy() for name, array in batch.items()}
    rows = Draw(batch.starts.copy(), batch.length, batch.end, batch.ends_only)
    return rows.attach(**batch.attached) if batch.attached else rows


def clip(
    rule: ClipRule,
    losses: dict[str, float],
    gradients: np.ndarray,
    layout: Layout,
    update: Callable[[], int],
) -> np.ndarray:
    """Apply a clip rule to its own copy of the gradients, and check the result."""
    result = rule(Gradients(zip(losses, gradients.copy(), strict=True), *layout.slices))
    return as_gradient(result, layout.size, "clip rule", rule, update)


def _not_finite(
    losses: dict[str, float], gradients: np.ndarray, update: int, worker: int
) -> FloatingPointError:
    name = next(n for n, each in zip(losses, gradients, strict=True) if not np.isfinite(each).all())
    return FloatingPointError(
        f"Update {update}: worker {worker}'s gradient of the {name!r} loss (which is "
        f"{losses[name]:g}) holds NaN or infinity, so it was not applied. Check that rewards and "
        "observations are finite; if they are, lower the learning rate or scale the rewards down."
    )


_IDLE = "{}.batches neither took a step nor yielded a batch. Call actor.rollout(length) in it."
_OTHER_LOSSES = "A run keeps its losses: they were {}, and cannot become {}. Train anew for that."
