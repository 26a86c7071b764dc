"""The worker: the one loop that every agent and every runner goes through."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rlcourse.update.actor import Actor, moments_of
from rlcourse.update.agent import Agent
from rlcourse.update.clipping import ClipRule, Gradients, as_gradient, norm
from rlcourse.update.experience import Batch, Episode, Rollout
from rlcourse.update.layout import Layout
from rlcourse.update.measures import Measures, measure
from rlcourse.update.replay import Draw, Replay
from rlcourse.update.server import WAITING, Pull, Receipt, Recipe, Server

if TYPE_CHECKING:
    from rlcourse.update.differentiation import Differentiator


class Stage(Enum):
    """What a paused worker has just done."""

    READ = "read"
    ROLL_OUT = "roll out"
    DIFFERENTIATE = "differentiate"
    CLIP = "clip"
    FETCH = "fetch"  # only when applying is split into its read and its write
    APPLY = "apply"
    WAIT = "wait"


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


@dataclass
class Job:
    """What every worker of a run is given. It can be pickled and sent to another process."""

    agent: Agent
    differentiator: "Differentiator"
    make_env: Callable[[int], Any]  # worker number -> environment
    recipe: Recipe
    seed: int
    first_step: int  # above 0 in a resumed run
    last_step: int
    record: bool = True
    # By worker; these outlive the run, for reopening and resuming.
    replays: dict[int, Replay] = field(default_factory=dict)
    memories: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)

    @property
    def layout(self) -> Layout:
        return self.differentiator.network.layout


class Worker:
    """Plays, differentiates and pushes. `stages()` pauses after each stage, and a runner decides
    who moves next. Finished episodes and pushes go to `report`."""

    def __init__(
        self,
        number: int,
        job: Job,
        server: Server,
        report: Callable[[Push | Episode], None],
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self.number, self.job, self.server = number, job, server
        self.report, self.clock = report, clock
        rng = np.random.default_rng([job.seed, number, job.first_step])
        self.actor = Actor(job.agent, job.differentiator.network, job.make_env(number), rng)
        self.actor.memory = job.memories.setdefault(number, {})
        self.actor.replay_buffer = job.replays.get(number)
        self.actor.make_replay = self.make_replay
        self.actor.on_rollout = self._count

    def stages(self, split_apply: bool = False) -> Iterator[Stage]:
        job, server, actor, clock = self.job, self.server, self.actor, self.clock
        batches: Iterator[Batch | Draw] = iter(())
        while True:
            times = [clock()]
            read = server.pull()
            actor.load(read.weights, read.moments)
            times.append(clock())
            yield Stage.READ

            batch = next(batches, None)
            if batch is None:  # the last rollout is used up
                if not self._may_roll_out():
                    break
                batches, version_acted = iter(job.agent.batches(actor)), read.version
                steps_left, batch = actor.steps_left, next(batches, None)
                if batch is None:
                    if actor.steps_left == steps_left:
                        raise ValueError(_IDLE.format(type(job.agent).__name__))
                    continue
            arrays = arrays_of(batch, actor.replay_buffer)
            times.append(clock())
            yield Stage.ROLL_OUT

            losses, gradients = job.differentiator(read.weights, read.lagging, arrays)
            if not math.isfinite(norm(gradients)):
                raise _not_finite(losses, gradients, server.pushes(), self.number)
            times.append(clock())
            yield Stage.DIFFERENTIATE

            clipped = clip(job.recipe.clip, losses, gradients, job.layout, server.pushes)
            measures = measure(losses, gradients, clipped, job.layout) if job.record else None
            times.append(clock())
            yield Stage.CLIP

            base = None
            if split_apply:
                base = server.pull()
                yield Stage.FETCH
            receipt = server.push(clipped, read.version, self.number, base)
            times.append(clock())
            if measures is not None:
                oldest = receipt.checkpoint_version
                held = [pull for pull in (read, base) if pull and pull.version < oldest]
                versions = version_acted, read.version, (base or receipt).version
                self.report(Push(self.number, *versions, receipt, times, measures, batch, held))
            yield Stage.APPLY

            if receipt.status == WAITING and job.recipe.synchronous:
                while (released := server.release(receipt.version)) is False:
                    yield Stage.WAIT
                if released is None:
                    break
        server.leave()

    def make_replay(self, capacity: int) -> Replay:
        replay = self.job.replays[self.number] = Replay(capacity, keep_past=self.job.record)
        return replay

    def close(self) -> None:
        self.actor.env.close()

    def _may_roll_out(self) -> bool:
        steps = self.server.count(0)
        self.actor.steps_left = self.job.last_step - steps
        self.actor.progress = self.job.recipe.progress(steps)
        return self.actor.steps_left > 0

    def _count(self, rollout: Rollout, total_reward: float, length: int) -> None:
        moments = moments_of(rollout.observations[:-1]) if self.job.recipe.normalise else None
        steps = self.server.count(len(rollout.rewards), moments)
        if rollout.terminated or rollout.truncated:
            self.report(Episode(self.number, steps, total_reward, length))


def arrays_of(batch: Batch | Draw, replay: Replay | None) -> Batch:
    """A batch's arrays, looked up in the replay if it is only a list of rows."""
    if not isinstance(batch, Draw):
        return batch
    if replay is None:
        raise ValueError("A batch was drawn from a replay that is not actor.replay(capacity).")
    return replay.gather(batch)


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
