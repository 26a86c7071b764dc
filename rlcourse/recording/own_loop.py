"""The updates of a `Recorder`. Their vectors were stored, so nothing has to be rebuilt."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlcourse.recording.recording import Recording, Stretch
from rlcourse.recording.update import UNRECORDED, Update
from rlcourse.update.experience import Batch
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


def stored_update(recording: Recording, stretch: Stretch, index: int) -> Update:
    kept: Any = stretch.batches[index - stretch.first]
    row, losses = recording.table.row(index), recording.table.measures(index).losses
    recipe = replace(recording.leg_of(index).code.copy()[1], optimizer=UNRECORDED)
    before, after = (
        Server(new_state(kept[when], recipe), recipe, recording.layout)
        for when in ("before", "after")
    )
    before.state.pushes = before.state.version = index
    before.state.steps, after.last_applied = int(row["steps"]), kept["clipped"].copy()
    receipt = Receipt(
        index, index, before.state.steps, APPLIED, 1, row["buffer_norm"], row["rate"],
        row["step_norm"], 0, index, None,
    )  # fmt: skip
    batch = recording.batch(index)
    stored: Any = _Stored(losses, kept["gradients"])
    return Update(
        index, 0, stored, batch, losses, kept["gradients"], kept["clipped"],
        before.pull(), before.pull(), before.state, after, receipt, False,
    )  # fmt: skip
