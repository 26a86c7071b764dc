"""Build a run from the arrays of an external training loop."""

import math
import warnings
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rlcourse.maths.clipping import no_clip, norm
from rlcourse.maths.optimizers import SGD
from rlcourse.recording.external_loop import add_loss, drop_unfinished
from rlcourse.recording.recording import Recording
from rlcourse.recording.table import Table
from rlcourse.runs.missing_code import Missing
from rlcourse.runs.record import Record
from rlcourse.runs.run import Run
from rlcourse.runs.segment import Segment
from rlcourse.update.columns import check_signal_name
from rlcourse.update.experience import Episode
from rlcourse.update.layout import Layout
from rlcourse.update.measures import Push, measure
from rlcourse.update.recipe import Recipe
from rlcourse.update.server import APPLIED, Receipt, new_state

_STAGE_TIMES = (0.0, 0.1, 0.3, 0.8, 0.9, 1.0)  # nominal: an external loop's stages are not timed


class ExternalUpdate(NamedTuple):
    """One optimizer step. Gradients and weights are flat vectors over all watched variables."""

    gradients: Mapping[str, np.ndarray]  # by loss
    losses: Mapping[str, float]
    clipped: np.ndarray
    before: np.ndarray
    after: np.ndarray
    rates: Sequence[float]  # the learning rate of each parameter group
    batch: Mapping[str, np.ndarray]
    steps: int = 1  # environment steps since the update before
    optimizer: int = 0
    signals: Mapping[str, float] = {}


def one_number(value: Any, message: str) -> float:
    """The number in `value`, which may be an array of any shape. `message` has {} for it."""
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        shown = f"an array of shape {array.shape}" if array.size != 1 else repr(value)
        raise TypeError(message.replace("{}", shown))
    return float(array.item())


class RunWriter:
    """`weights` are the latest. `optimizers` are names, for the inspector."""

    def __init__(
        self,
        layout: Layout,
        weights: np.ndarray,
        recipe: Recipe,
        optimizers: Sequence[str],
        memory_mb: float,
    ) -> None:
        named: Any = Missing("optimizer", ", ".join(optimizers))  # its statistics are not kept
        self._segment = Segment.of_external_loop(replace(recipe, optimizer=named), layout)
        self.recording = Recording(layout, memory_mb * 1e6)
        self.recording.optimizers = list(optimizers) if len(optimizers) > 1 else []
        self.layout, self._waiting = layout, deque[ExternalUpdate]()
        self.weights, self.steps = weights, 0
        recipe = replace(recipe, optimizer=recipe.optimizer or named)
        self._end = Segment.of_external_loop(recipe, layout)
        self._reported_steps: int | None = None  # environment steps, if the loop reports them

    @property
    def table(self) -> Table:
        """With every update so far."""
        self._flush()
        return self.recording.table

    def enqueue(self, update: ExternalUpdate) -> None:
        """As `add`, for arrays that nobody will change. Between two steps of a small network this
        code drops out of the processor's caches, so it is much quicker on many at once."""
        self._waiting.append(update)
        if not self.recording.table.rows or len(self._waiting) * self.layout.size > 500_000:
            self._flush()

    def _flush(self) -> None:
        while self._waiting:
            self.add(self._waiting.popleft())

    def flat(self, gradient: Any, which: str) -> np.ndarray:
        """One vector, from a list with an array or `None` for each variable."""
        self.check(gradient, which)
        pairs = zip(gradient, self.layout.sizes, strict=True)
        parts = [np.zeros(size) if part is None else np.ravel(part) for part, size in pairs]
        return np.concatenate(parts, dtype=np.float32)

    def check(self, gradient: Any, which: str) -> None:
        wanted = [shape for _, _, shape in self.layout.variables]
        parts = list(gradient) if isinstance(gradient, list | tuple) else []
        if parts and all(part is None for part in parts):
            raise ValueError(
                f"Every gradient {which} is None. Compute the loss from the model, with its "
                "framework's operations: for Keras inside the tape, for PyTorch outside no_grad."
            )
        if len(parts) != len(wanted) or any(
            part is not None and (part.shape if hasattr(part, "shape") else np.shape(part)) != shape
            for part, shape in zip(parts, wanted, strict=True)
        ):
            raise ValueError(
                f"The gradients {which} must be a list with the shapes {wanted}: one for each of "
                "recorder.variables, as tape.gradient or torch.autograd.grad returns."
            )

    def check_losses(self, names: Sequence[str]) -> None:
        for name in names:
            taken = {f"{name}_loss", f"{name}_norm"} & set(self.table.signals)
            if taken or name in ("sum", "clipped", "step", "buffer"):
                column = min(taken, default=f"{name}_norm")
                raise ValueError(f"{column} is already a column of updates. Rename that loss.")

    def add(self, update: ExternalUpdate) -> None:
        """A loss that this update lacks has the gradient 0, and the value NaN."""
        recording, table = self.recording, self.recording.table
        index = table.rows
        drop_unfinished(recording)
        for name in update.gradients:
            if name not in table.losses:
                add_loss(table, name)
        rows = np.zeros((len(table.losses), self.layout.size), np.float32)
        for name, gradient in update.gradients.items():
            rows[table.losses.index(name)] = gradient
        before, after = update.before, update.after
        if (before == self.weights).all():  # the usual case: store them only once
            before = self.weights
        vectors = {"gradients": rows, "clipped": update.clipped, "before": before, "after": after}
        kept = {name: each.astype(np.float32, copy=False) for name, each in vectors.items()}
        kept |= {f"batch/{name}": np.array(each, np.float32) for name, each in update.batch.items()}
        if not index:
            self._set_chunk_length(sum(each.nbytes for each in kept.values()))
        if not index % recording.every:
            recording.begin_chunk(None)

        if self._reported_steps is None:
            self.steps += update.steps
        receipt = Receipt(
            update=index,
            version=index,
            steps=self.steps,
            status=APPLIED,
            buffered=1,
            buffer_norm=norm(update.clipped),
            rate=update.rates[0],
            step_norm=norm(after - before),
            lost_writes=0,
            checkpoint_version=index,
            checkpoint=None,
        )
        times = [index + offset for offset in _STAGE_TIMES]
        values = {name: update.losses.get(name, np.nan) for name in table.losses}
        measures = measure(values, rows, kept["clipped"], self.layout, with_fingerprints=False)
        signals = {f"rate_{group}": rate for group, rate in enumerate(update.rates) if group}
        signals |= update.signals
        worker = update.optimizer
        recording.add(
            Push(worker, index, index, index, receipt, times, measures, kept, [], None, signals)
        )
        self.weights = after

    def log(self, signals: Mapping[str, Any]) -> None:
        if not self.table.rows:
            raise ValueError(
                "log adds numbers to the latest update, and there is none yet. Call it after the "
                "optimizer's step and, without auto=True, call record first."
            )
        numbers = {}
        for name, value in signals.items():
            check_signal_name(name, self.table.losses)
            numbers[name] = one_number(value, name + " must be one number, such as a mean, not {}.")
        self.table.note(self.table.rows - 1, numbers)

    def episode(self, total_reward: float, length: int = 0) -> None:
        """A `length` of 0 is unknown."""
        self._flush()
        self.recording.add(Episode(0, self.steps, float(total_reward), int(length)))

    def add_steps(self, steps: int) -> None:
        self._flush()
        self._reported_steps = (self._reported_steps or 0) + int(steps)
        self.steps = max(self.steps, self._reported_steps)

    def run(self, name: str, seed: int, backward_passes: int) -> Run:
        self._flush()
        drop_unfinished(self.recording)
        self.recording.trim()
        state = new_state(self.weights, Recipe(no_clip(), SGD()))
        state.steps = self.steps
        state.pushes = self.table.rows or backward_passes  # a loop may never call `step`
        recording = self.recording.continued()
        return Run(Record((self._segment,), replace(self._end, seed=seed), state, recording, name))

    def _set_chunk_length(self, size: int) -> None:
        """Whole vectors are kept, so a large model needs short chunks."""
        budget = self.recording.budget
        self.recording.every = int(np.clip(budget / 20 / size, 1, 100))
        if 2 * size > budget:
            warnings.warn(
                f"One update of this model takes {size / 1e6:.3g} MB, so with memory_mb="
                f"{budget / 1e6:g} only the latest can be opened. Every update keeps its numbers. "
                f"To open ten, pass memory_mb={math.ceil(10.5 * size / 1e6)}.",
                stacklevel=4,
            )
