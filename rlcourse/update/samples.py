"""The samples in a batch, whichever agent made it: what was seen and done, without the padding."""

from typing import Any, NamedTuple

import numpy as np

from rlcourse.update.experience import Batch, Task


class Samples(NamedTuple):
    """A batch holds a sequence of T steps, or B traces of T steps each."""

    seen: np.ndarray  # (T, ...) or (B, T, ...), as the network is given them
    real: np.ndarray  # (T,) or (B, T): False on the padding
    state: np.ndarray | None  # a recurrent network's, before the first step; None for zeros

    @classmethod
    def of(cls, batch: Batch, task: Task) -> "Samples":
        seen = batch.get("observations", np.zeros(()))
        axes = seen.ndim - len(task.shape)
        if axes not in (1, 2) or seen.shape[axes:] != task.shape:
            raise ValueError(
                "What the agent saw is not known for this batch. Have `batches` keep it under the "
                f'name "observations", with the shape (steps, {", ".join(map(str, task.shape))}).'
            )
        # The observation that a replayed trace ends on is no sample, nor is any without an action.
        steps = seen.shape[axes - 1] - (axes == 2 and "terminated" in batch)
        if np.ndim(actions := batch.get("actions", 0)) >= axes:
            steps = min(steps, actions.shape[axes - 1])
        seen = seen[:steps] if axes == 1 else seen[:, :steps]
        samples = cls(seen, np.ones(seen.shape[:axes], bool), batch.get("state"))
        mask = samples.aligned(batch.get("mask"))
        return samples if mask is None else cls(seen, mask > 0, samples.state)

    def aligned(self, column: Any) -> np.ndarray | None:
        """A column of the batch, cut to line up with `real`; None if it cannot."""
        shape = self.real.shape
        if column is None:
            return None
        if column.shape == shape:
            return column
        if shape[1:] == (1,) and column.shape == shape[:1]:  # one number for each one-step trace
            return column[:, None]
        column = column[tuple(map(slice, shape[: column.ndim]))]
        return column if column.shape[: len(shape)] == shape else None

    def picked(self, column: Any) -> np.ndarray | None:
        """A column's entries for the real samples, in order."""
        column = self.aligned(column)
        return None if column is None else column[self.real]


def has_policy(heads: dict[str, int], task: Task) -> bool:
    """Whether there is an output named "policy" that has the size of one."""
    return heads.get("policy") == task.actions * (2 if task.continuous else 1)
