"""A run as a student gets it: the numbers of every update, and none of its settings.

What is withheld is not in the student's data at all, so no attribute or file can give it back.
"""

from array import array
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from rlcourse.lessons.homework.case import Data
from rlcourse.maths.clipping import no_clip
from rlcourse.maths.optimizers import SGD
from rlcourse.recording.recording import Recording
from rlcourse.recording.table import Updates
from rlcourse.runs.missing_code import Missing
from rlcourse.runs.record import Record
from rlcourse.runs.run import Run
from rlcourse.runs.segment import Segment
from rlcourse.update.columns import FIELDS
from rlcourse.update.experience import Episode
from rlcourse.update.layout import Layout
from rlcourse.update.recipe import Recipe
from rlcourse.update.server import APPLIED, new_state


def redacted(run: Run, rows: int, withheld: Collection[str]) -> Data:
    """The first `rows` updates of a run, without the `withheld` columns."""
    recording, recipe = run.contents().recording, run.recipe
    table = recording.table.part(0, rows)
    numbers = np.array(table.numbers, np.float32).reshape(rows, table.width)
    numbers[:, [k for k, name in enumerate(FIELDS) if name in withheld]] = 0
    last_step = run.updates.steps[:rows].max()
    episodes = [each for each in recording.episodes if each.steps <= last_step]
    return {
        "fields": list(FIELDS),
        "withheld": list(withheld),
        "numbers": numbers.T.copy(),  # by column, which compresses better
        "squares": np.array(table.squares, np.float32),
        "episodes": np.array(episodes, np.float32),
        "losses": table.losses,
        "layout": recording.layout.variables,
        "workers": recipe.workers,
        "wait_for": recipe.chief.wait_for,
        "optimizer": type(recipe.optimizer).__name__,
        **{f"signal {name}": np.array(each, np.float32) for name, each in table.signals.items()},
    }


@dataclass(frozen=True)
class HiddenChief:
    wait_for: int
    reduce: str = "sum or mean"
    clip: Missing = Missing("chief_clip", "hidden")  # noqa: RUF009  (it never changes)


class RedactedRun(Run):
    """Its columns, curves and inspector work. It has no weights, batches, agent or environment."""

    def __init__(self, given: Data) -> None:
        recording = _recording(given)
        hidden: dict[str, Any] = {
            "clip": Missing("clip", "the hidden clip rule"),
            "optimizer": Missing("optimizer", given["optimizer"]),
            "chief": HiddenChief(given["wait_for"]),
        }
        recipe = Recipe(**hidden, workers=given["workers"])
        segment = Segment.of_external_loop(recipe, recording.layout)
        weights = np.full(recording.layout.size, np.nan, np.float32)
        state = new_state(weights, Recipe(no_clip(), SGD()))
        state.steps, state.pushes = recording.steps, recording.table.rows
        state.version = int(np.sum(given["numbers"][FIELDS.index("status")] == APPLIED))
        super().__init__(Record((segment,), segment, state, recording, "Your case"))
        self.own_loop, self._withheld = False, given["withheld"]

    @cached_property
    def updates(self) -> Updates:
        return Updates(self._recording.table, self._withheld)

    @property
    def description(self) -> str:
        return f"{self!r}\nThese columns are withheld, and hold NaN: {', '.join(self._withheld)}."

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise LookupError(
            "A homework's run keeps no weights, batches or settings. Its numbers are in "
            "run.updates."
        )

    update = batch = contents = save = _refuse_own_loop = _refuse


def _recording(given: Data) -> Recording:
    if tuple(given["fields"]) != FIELDS:
        raise ValueError("This case was made by a newer rlcourse. Upgrade yours.")
    recording = Recording(Layout(given["layout"]), budget=0)
    table, numbers = recording.table, given["numbers"].T
    table.losses, table.rows = given["losses"], len(numbers)
    table.numbers = array("d", numbers.astype(np.float64).tobytes())
    table.squares = array("f", given["squares"].tobytes())
    table.signals = {
        name.removeprefix("signal "): array("f", column.tobytes())
        for name, column in given.items()
        if name.startswith("signal ")
    }
    recording.episodes = [
        Episode(int(worker), int(steps), total, int(length))
        for worker, steps, total, length in given["episodes"].tolist()
    ]
    recording.steps = int(numbers[:, FIELDS.index("steps")].max())
    return recording
