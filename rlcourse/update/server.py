"""The parameter server: the shared weights, the optimizer's statistics and a version number."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from rlcourse.maths.clipping import Gradients, as_gradient, norm
from rlcourse.maths.optimizers import each_of, for_network
from rlcourse.update.experience import Task
from rlcourse.update.layout import Layout
from rlcourse.update.measures import fingerprints
from rlcourse.update.recipe import Recipe
from rlcourse.update.state import Pull, Receipt, State, split

STATUSES = ("applied", "buffered", "dropped")
APPLIED, BUFFERED, DROPPED = range(3)
CHECKPOINT_EVERY = 100  # pushes; reopening an update recomputes at most this many


def new_state(weights: np.ndarray, recipe: Recipe, task: Task | None = None) -> State:
    size, optimizers = len(weights), each_of(recipe.optimizer)
    moments = np.zeros((3, 0))
    if task is not None and recipe.normalise:
        moments = np.array(task.rescaling.moments or np.zeros((3, task.size)))
    sets = 1 if optimizers[0].shared else recipe.workers
    return State(
        vector=np.concatenate([weights, [0]], dtype=np.float32),
        lagging=np.array(weights if recipe.lag else [], np.float32),
        statistics=np.zeros((sets, max(each.slots for each in optimizers), size), np.float32),
        optimizer_steps=np.zeros(sets, np.int64),
        buffer=np.zeros(size if recipe.chief.wait_for > 1 else 0, np.float32),
        moments=moments,
        counters=np.zeros(7, np.int64),
    )


def reset_optimizer(state: State, recipe: Recipe) -> None:
    """Replace the optimizer's statistics with empty ones for the recipe's."""
    empty = new_state(state.weights, recipe)
    state.statistics, state.optimizer_steps = empty.statistics, empty.optimizer_steps


class Server:
    """Serves the weights and applies gradients to them, changing `state` in place.

    `lock` guards a whole pull or push. A lock-free runner passes a `counter_lock` instead, which
    guards only the counters, so that the order of pushes is still known. `learner` is one more
    lock, which workers that send experience and run at the same time take in turn.
    """

    def __init__(
        self,
        state: State,
        recipe: Recipe,
        layout: Layout,
        checkpoints: bool = False,
        lock: AbstractContextManager[Any] | None = None,
        counter_lock: AbstractContextManager[Any] | None = None,
        learner: Any = None,
    ) -> None:
        self.state, self.layout, self.checkpoints = state, layout, checkpoints
        self.lock, self.counter_lock = lock or nullcontext(), counter_lock or nullcontext()
        self.learner = learner
        self.last_applied: np.ndarray | None = None  # what the optimizer was given last
        self.follow(recipe)

    def follow(self, recipe: Recipe) -> None:
        self.recipe, self.periods = recipe, recipe.periods(self.layout)
        # Only the user's code can differ when a saved run is loaded.
        self.takes_fingerprints = self.checkpoints and recipe.has_own_code

    def pull(self) -> Pull:
        state = self.state
        with self.lock:
            moments = state.moments.copy() if self.recipe.normalise else None
            vector, lagging = state.vector.copy(), state.lagging.copy()
            return Pull(state.version, vector, lagging, state.steps, moments)

    def push(
        self, gradient: np.ndarray, version_read: int, worker: int, base: Pull | None = None
    ) -> Receipt:
        """Drop, accumulate or apply a gradient. `base` is for losing an update on purpose: the step
        is added to that earlier copy of the weights, not to the present ones."""
        state = self.state
        with self.lock:
            with self.counter_lock:
                update, version, steps = state.pushes, state.version, state.steps
                checkpoint = self._checkpoint()
                status, buffered, total = self._collect(gradient, version - version_read)
                state.pushes += 1
                if status == APPLIED:
                    state.version += 1
                checkpoint_version = state.checkpoint_version
            rate = self.recipe.rate(steps)
            step_norm, step_fingerprints, moved = 0.0, b"", None
            if status == APPLIED:
                before = state.weights.copy()
                after, step_norm, step_fingerprints = self._apply(total, rate, worker, base, update)
                moved = before, after
            return Receipt(
                update=update,
                version=version,
                steps=steps,
                status=status,
                buffered=buffered,
                buffer_norm=norm(total),
                rate=rate,
                step_norm=step_norm,
                lost_writes=state.version - state.write_count,
                checkpoint_version=checkpoint_version,
                checkpoint=checkpoint,
                step_fingerprints=step_fingerprints,
                moved=moved,
            )

    def _collect(self, gradient: np.ndarray, staleness: int) -> tuple[int, int, np.ndarray]:
        """Returns the gradient's status, and the count and sum of the accumulated gradients."""
        recipe, state, buffer = self.recipe, self.state, self.state.buffer
        if recipe.on_stale is not None:
            kept = recipe.on_stale(gradient.copy(), staleness)
            if kept is None:
                return DROPPED, state.buffered, buffer
            gradient = as_gradient(
                kept, len(gradient), "on_stale rule", recipe.on_stale, self.pushes
            )
        if recipe.chief.wait_for == 1:
            return APPLIED, 1, gradient
        buffer += gradient
        state.buffered += 1
        if state.buffered < recipe.chief.wait_for:
            return BUFFERED, state.buffered, buffer
        total = buffer.copy()
        buffer[:] = state.buffered = 0
        return APPLIED, recipe.chief.wait_for, total

    def _apply(
        self, gradient: np.ndarray, rate: float, worker: int, base: Pull | None, update: int
    ) -> tuple[np.ndarray, float, bytes]:
        """Read the weights, add the optimizer's step, write them back. Returns them, the step's
        norm and its fingerprints."""
        state, recipe, chief = self.state, self.recipe, self.recipe.chief
        if chief.reduce == "mean" and chief.wait_for > 1:
            gradient = gradient / chief.wait_for
        if chief.clip is not None:
            combined = Gradients([("combined", gradient.copy())], *self.layout.slices)
            gradient = as_gradient(
                chief.clip(combined), len(gradient), "chief's clip rule", chief.clip, lambda: update
            )

        vector = (state.vector if base is None else base.vector).copy()
        own = worker if len(state.statistics) > 1 else 0
        statistics = state.statistics[own]
        state.optimizer_steps[own] = t = int(state.optimizer_steps[own]) + 1
        if self.periods:
            gradient, step = self._step_each_network(gradient, statistics, t)
        else:
            step = for_network(recipe.optimizer, None).step(gradient, statistics, t, rate)
        self.last_applied = gradient
        step_norm = norm(step)
        if not math.isfinite(step_norm):
            raise FloatingPointError(
                f"Update {update}: the optimizer's step is not finite, so it was not applied. "
                f"Lower the learning rate (now {rate:g}) or clip the gradient."
            )
        weights, write_count = split(vector)
        weights += step
        write_count += 1
        state.vector[:] = vector

        if recipe.lag is not None:
            recipe.lag(state.lagging, weights, state.version)
        if t % 64 == 0:  # averages that decay into denormal numbers slow some processors badly
            statistics[np.abs(statistics) < 1e-30] = 0
        if not self.takes_fingerprints:
            return weights, step_norm, b""
        moved = [gradient, step, state.lagging - weights] if recipe.lag else [gradient, step]
        return weights, step_norm, fingerprints(moved)

    def _step_each_network(
        self, gradient: np.ndarray, statistics: np.ndarray, t: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient that was used, and the step. Both are 0 for a network that is not due."""
        used, step = np.zeros_like(gradient), np.zeros_like(gradient)
        for name, every in self.periods.items():
            place, optimizer = self.layout.networks[name], for_network(self.recipe.optimizer, name)
            # By the version, since t starts anew with a new optimizer.
            if (self.state.version if optimizer.shared else t) % every == 0:
                used[place], rate = gradient[place], self.recipe.rate(self.state.steps, name)
                own = statistics[: optimizer.slots, place]
                step[place] = optimizer.step(gradient[place], own, math.ceil(t / every), rate)
        return used, step

    def _checkpoint(self) -> State | None:
        state = self.state
        if not self.checkpoints or state.pushes < state.next_checkpoint:
            return None
        state.next_checkpoint = state.pushes + CHECKPOINT_EVERY
        state.checkpoint_version = state.version
        return state.copy()

    def count(self, steps: int, moments: np.ndarray | None = None) -> int:
        """Add a rollout's steps, and its observations' moments. Returns all workers' steps."""
        if not steps:
            return self.state.steps
        with self.lock, self.counter_lock:
            self.state.steps += steps
            if moments is not None:
                self.state.moments += moments
            return self.state.steps

    def pushes(self) -> int:
        return self.state.pushes

    def acquire_learner(self, timeout: float = 0.02) -> bool:
        """Take the learner's lock. False if it stays busy for that many seconds."""
        return self.learner is None or self.learner.acquire(True, timeout)

    def release_learner(self) -> None:
        if self.learner is not None:
            self.learner.release()

    def may_continue(self, version: int) -> bool | None:
        """May a worker that was buffered at `version` go on? None if the step can never come."""
        if self.state.version > version:
            return True
        return False if self.state.working >= self.recipe.chief.wait_for else None

    def leave(self) -> None:
        """A worker has finished, so the chief must no longer wait for it."""
        with self.lock, self.counter_lock:
            self.state.working -= 1
