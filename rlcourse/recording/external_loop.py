"""The updates of a `Recorder`. Their vectors were stored, so nothing has to be reconstructed."""

from array import array
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlcourse.recording.recording import Recording
from rlcourse.recording.table import Table, Updates
from rlcourse.recording.update import UNRECORDED, Update, WorkerResult
from rlcourse.update.columns import FIELDS
from rlcourse.update.experience import Batch
from rlcourse.update.recipe import Recipe
from rlcourse.update.server import APPLIED, Receipt, Server, new_state


@dataclass
class _Stored:
    """Answers as a differentiator would. One loop is never stale, so there is only one answer."""

    losses: dict[str, float]
    gradients: np.ndarray
    network: Any = None

    def __call__(self, *_: Any) -> tuple[dict[str, float], np.ndarray]:
        return self.losses, self.gradients

    def details(self, weights: np.ndarray, lagging: np.ndarray, batch: Batch) -> Batch:
        return {name: each.copy() for name, each in batch.items()}


def stored_update(recording: Recording, recipe: Recipe, index: int) -> Update:
    chunk = recording.chunk_of(index)
    kept: Any = chunk.batches[index - chunk.first]
    row, losses = recording.table.row(index), recording.table.measures(index).losses
    recipe = replace(recipe, optimizer=UNRECORDED)
    if getattr(recipe.clip, "place", None) == "clip":  # there is no rule, only what it gave

        def as_recorded(_: Any) -> np.ndarray:
            return kept["clipped"]

        as_recorded.__name__ = recipe.clip.__name__
        recipe = replace(recipe, clip=as_recorded)
    later = len(losses) - len(kept["gradients"])  # losses that were first named after this update
    gradients = np.pad(kept["gradients"], ((0, later), (0, 0)))
    before, after = (
        Server(new_state(kept[when], recipe), recipe, recording.layout)
        for when in ("before", "after")
    )
    before.state.pushes = before.state.version = index
    before.state.steps, after.last_applied = int(row["steps"]), kept["clipped"].copy()
    receipt = Receipt(
        update=index,
        version=index,
        steps=before.state.steps,
        status=APPLIED,
        buffered=1,
        buffer_norm=row["buffer_norm"],
        rate=row["rate"],
        step_norm=row["step_norm"],
        lost_writes=0,
        checkpoint_version=index,
        checkpoint=None,
    )
    batch = recording.batch(index)
    stored: Any = _Stored(losses, gradients)
    read = before.pull()
    result = WorkerResult(int(row["worker"]), stored, batch, losses, gradients, read, read, index)
    return Update(index, result, kept["clipped"], before.state, after, receipt)


def add_loss(table: Table, name: str) -> None:
    """In the rows so far, the new loss has the value NaN and the gradient 0."""
    rows, old = table.rows, len(table.losses)
    numbers = np.array(table.numbers).reshape(rows, table.width)
    # Its products with the other losses come before the clipped gradient's, which gains one too.
    places = [len(FIELDS) + old, *[table.width - old] * old, table.width]
    numbers = np.insert(numbers, places, [np.nan, *[0] * (old + 1)], axis=1)
    squares = np.array(table.squares).reshape(rows, old + 1, len(table.layers))
    table.numbers = array("d", numbers.tobytes())
    table.squares = array("f", np.insert(squares, old, 0, axis=1).tobytes())
    table.losses = [*table.losses, name]


def drop_unfinished(recording: Recording) -> None:
    """An interrupt may have stopped a loop with half an update written."""
    table = recording.table
    del table.numbers[table.rows * table.width :]
    del table.squares[table.rows * (len(table.losses) + 1) * len(table.layers) :]
    for column in table.signals.values():
        del column[table.rows :]
    for last in recording.chunks[-1:]:
        del last.batches[table.rows - last.first :], last.fingerprints[table.rows - last.first :]
        if not last.batches:
            recording.chunks.pop()


def counts_steps(updates: Updates) -> bool:
    """Whether a recorded loop reported its environment steps. If not, `steps` counts updates."""
    return not np.array_equal(updates["steps"], np.arange(1, updates.rows + 1))


def total_loss(updates: Updates) -> np.ndarray:
    """The sum of each loss's latest value, since optimizers that take turns each bring their own.
    Before its first value a loss counts with that one. All is NaN if no loss has any."""
    columns = []
    for column in (updates[f"{name}_loss"] for name in updates.losses):
        if len(known := np.flatnonzero(~np.isnan(column))):
            latest = np.searchsorted(known, np.arange(updates.rows), "right") - 1
            columns.append(column[known[np.maximum(latest, 0)]])
    return np.sum(columns, axis=0) if columns else np.full(updates.rows, np.nan)
