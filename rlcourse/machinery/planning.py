"""From the arguments of `train` to what it trains with, and from there to a finished record."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlcourse.envs.making import EnvSource
from rlcourse.machinery import resuming, stock
from rlcourse.machinery.kept_env import KeptEnv
from rlcourse.machinery.rebuilding import Blueprint, Rebuilt, differentiator_for
from rlcourse.machinery.record import Record
from rlcourse.maths import checks
from rlcourse.maths.clipping import ClipRule
from rlcourse.maths.optimizers import Optimizer, check_optimizer
from rlcourse.maths.rules import StaleRule, check_rule, drop_stale
from rlcourse.networks.network import build_model
from rlcourse.recording.recording import Leg, Recording
from rlcourse.recording.reopening import Reopener
from rlcourse.recording.sealing import Sealed
from rlcourse.recording.threads import one_thread
from rlcourse.runners.runner import Runner
from rlcourse.runners.simulated import Simulated
from rlcourse.update.agent import Agent, Task
from rlcourse.update.layout import flatten
from rlcourse.update.server import Chief, Recipe
from rlcourse.update.state import State
from rlcourse.update.worker import Job
from rlcourse.views.progress import showing_progress

MEMORY_MB = 256


class Plan:
    """The arguments of `train`, checked, with all that was left out filled in."""

    def __init__(
        self,
        agent: Agent,
        env: Any,
        steps: int,
        workers: int | None,
        seed: int | None,
        rules: dict[str, Any],  # clip, optimizer, chief and on_stale
        runner: Runner | None,
        name: str | None,
        resume: Any,
        record: bool,
        memory_mb: float | None,
    ) -> None:
        _check_arguments(agent, workers, seed, runner, resume, memory_mb)
        self.agent, self.steps, self.record = agent, checks.steps(steps), record
        earlier: Record | None = resume and resume.contents()
        self.earlier, self.seconds = earlier, earlier.seconds if earlier else 0.0
        self.seed = int(seed if seed is not None else earlier.seed if earlier else 0)
        self.runner = runner or (earlier.runner if earlier else Simulated())
        workers = workers or (resume.recipe.workers if earlier else self.runner.workers)
        self.source = EnvSource(env)
        with self.source.tried(workers or 2) as self.sample:
            self.task = task = Task.of(self.sample)
            _check_actions(agent, task, self.sample.env.action_space)
        usual = f"{type(agent).__name__} on {self.source.name}"
        self.name = str(name or (earlier.name if earlier else usual))

        own = agent.recipe(task, workers)
        if earlier is None:
            self.recipe = _overridden(
                dataclasses.replace(own, horizon=self.steps), workers, **rules
            )
        else:
            kept = dataclasses.replace(
                earlier.recipe.as_it_was(), lag=own.lag, normalise=own.normalise
            )
            recipe = _overridden(kept, workers, **rules)
            resuming.check(earlier, agent, task, recipe, self.runner, record)
            self.recipe = resuming.with_spans(earlier, agent, recipe, self.steps)
        self.own_code = self.recipe.has_own_code or not stock.is_agent(agent)
        self._build()
        self.memories = earlier.memories if earlier else {}
        self.recording = self._recording(memory_mb)

    def _build(self) -> None:
        old = self.earlier and self.earlier.blueprint
        if self.earlier and old:
            self.differentiator = differentiator_for(
                self.agent, self.task, self.earlier.seed, old.fixed
            )
            old.check(self.differentiator.network, resuming.ADVICE)
        else:
            self.differentiator = differentiator_for(self.agent, self.task, self.seed)
        new = Blueprint.of(self.differentiator.network, self.sample.observation_space)
        self.blueprint = dataclasses.replace(new, layout=old.layout) if old else new

    def _recording(self, memory_mb: float | None) -> Recording:
        code = Sealed((self.agent, self.recipe))
        rebuilt = Rebuilt(code, self.task, self.seed, self.blueprint, trained=self.differentiator)
        if self.earlier is None:
            recording = Recording(self.blueprint.layout, [], MEMORY_MB * 1e6)
        else:
            recording = self.earlier.recording
            recording.legs = resuming.earlier_legs(self.earlier, rebuilt)
        recording.legs.append(Leg(recording.table.rows, code, rebuilt))
        recording.budget = recording.budget if memory_mb is None else memory_mb * 1e6
        recording.exact &= self.runner.exact or self.recipe.workers == 1
        return recording

    def first_weights(self) -> np.ndarray:
        if self.seed == self.differentiator.seed:
            return self.differentiator.network.initial_weights
        return flatten(build_model(self.agent, self.task, self.seed).trainable_variables)

    @contextlib.contextmanager
    def watching(self, job: Job, state: State, progress: bool) -> Iterator[None]:
        """Show progress and keep time. However training ends, `state` agrees with the record."""
        recording, started = self.recording, time.perf_counter()
        state.working, state.next_checkpoint = self.recipe.workers, state.pushes
        at_first, so_far = state.copy(), _SoFar(state, recording, self.sample.unwrapped)
        span = job.first_step, job.last_step
        try:
            with (
                showing_progress(self.name, *span, "steps", progress, so_far) as recording.observer,
                one_thread(),
                recording.interrupts.watched(),
            ):
                yield
        except BaseException:
            if job.record and state.pushes != recording.table.rows:
                with contextlib.suppress(Exception):  # the first error is the one to show
                    _back_to_the_record(state, at_first, recording)
            raise
        finally:
            recording.observer = None
            recording.trim()
            self.seconds += time.perf_counter() - started

    def sealed(self, state: State) -> dict[str, Any]:
        """What a `Run` is made from."""
        env = KeptEnv(self.source.name, self.source, self.sample)
        record = Record(
            Sealed(self.agent), self.task, Sealed(self.recipe), state, self.recording, self.name,
            self.seed, self.seconds, self.runner, env, self.blueprint, self.memories,
        )  # fmt: skip
        return vars(record)


@dataclass
class _SoFar:
    """What the live curve reads while there is no run yet."""

    state: State
    recording: Recording
    world: Any

    steps = property(lambda self: self.state.steps)
    episode_steps = property(lambda self: self.recording.episode_steps)
    episode_returns = property(lambda self: self.recording.episode_returns)

    @functools.cached_property
    def reference_returns(self) -> dict[str, float]:
        return dict(getattr(self.world, "reference_returns", dict)())


def _back_to_the_record(state: State, at_first: State, recording: Recording) -> None:
    """Undo the pushes that were begun but never recorded."""
    none_recorded = recording.table.rows == at_first.pushes
    recorded = at_first if none_recorded else Reopener(recording).final_state()
    recorded.steps, recorded.moments = state.steps, state.moments
    state.assign(recorded)


def _overridden(
    recipe: Recipe,
    workers: int | None,
    clip: ClipRule | None,
    optimizer: Optimizer | None,
    chief: Chief | None,
    on_stale: StaleRule | None,
) -> Recipe:
    if clip is not None:
        check_rule("clip", clip, "rl.shared_clip(5.0)")
    if on_stale is not None:
        check_rule("on_stale", on_stale, "rl.drop_stale(2)")
    if optimizer is not None:
        check_optimizer(optimizer)
    if not isinstance(chief, Chief | None):
        raise TypeError(f"chief must be an rl.Chief, such as rl.Chief(wait_for=4), not {chief!r}.")
    given: dict[str, Any] = dict(
        workers=workers, clip=clip, optimizer=optimizer, chief=chief, on_stale=on_stale
    )
    recipe = dataclasses.replace(recipe, **{k: v for k, v in given.items() if v is not None})
    if recipe.synchronous and recipe.on_stale is None:  # a chief that waits drops latecomers
        return dataclasses.replace(recipe, on_stale=drop_stale(0))
    return recipe


def _check_arguments(
    agent: Any, workers: Any, seed: Any, runner: Any, resume: Any, memory_mb: Any
) -> None:
    if isinstance(agent, type):
        raise TypeError(f"Pass an agent, not its class: {agent.__name__}() with the brackets.")
    needed = ("recipe", "heads", "build", "act", "batches", "losses")
    if missing := [name for name in needed if not hasattr(agent, name)]:
        raise TypeError(f"{agent!r} is not an agent, such as rl.A3C(): it lacks {missing}.")
    if memory_mb is not None:
        checks.positive("memory_mb", memory_mb)
    if workers is not None:
        checks.whole("workers", workers)
    if seed is not None:
        checks.whole("seed", seed, least=0)
    if runner is not None and (isinstance(runner, type) or not isinstance(runner, Runner)):
        raise TypeError(f"runner must be a runner, such as rl.Simulated(), not {runner!r}.")
    if resume is not None and getattr(resume, "own_loop", True):
        raise TypeError(f"resume must be a run from rl.train or rl.load, not {resume!r}.")


def _check_actions(agent: Agent, task: Task, space: object) -> None:
    if task.continuous and not getattr(agent, "continuous", False):
        raise ValueError(
            f"{type(agent).__name__} needs discrete actions, but this environment's are "
            f"continuous: {space}. A3C, DPPO and Reinforce can serve them."
        )
