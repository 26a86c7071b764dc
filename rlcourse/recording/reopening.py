"""Rebuild an update by pushing the recorded batches again, from the checkpoint before it."""

import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from rlcourse.recording.recording import Recording, Stretch
from rlcourse.recording.update import Update
from rlcourse.update.clipping import norm
from rlcourse.update.replay import Draw
from rlcourse.update.server import STEPS, Pull, Server, State, copy_state
from rlcourse.update.threads import one_thread
from rlcourse.update.worker import arrays_of, clip

if TYPE_CHECKING:
    from rlcourse.update.differentiation import Differentiator


class DriftWarning(UserWarning):
    """A reopened update is not quite the one that was recorded."""


class Reopener:
    """Keeps its place, so that opening the next update costs one gradient."""

    def __init__(self, recording: Recording, differentiator: Callable[[], "Differentiator"]):
        self.recording, self.differentiator = recording, differentiator
        self._walk: _Walk | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_walk": None}  # a server cannot be sent to another process

    def open(self, update: int) -> Update:
        stretch = self.recording.stretch_of(update)
        walk, self._walk = self._walk, None  # if this is interrupted, the walk is not reused
        if walk is None or walk.stretch is not stretch or walk.next > update:
            walk = _Walk(self.recording, stretch, self.differentiator())
        with one_thread():
            while walk.next < update:
                walk.step()
            opened = walk.step(keep=True)
        assert opened is not None
        self._walk = walk
        self._check(opened)
        return opened

    def final_state(self) -> State:
        """The server's state after the last recorded update."""
        walk = _Walk(self.recording, self.recording.stretches[-1], self.differentiator())
        with one_thread():
            while walk.next < self.recording.table.rows:
                walk.step()
        return walk.server.state

    def _check(self, update: Update) -> None:
        table = self.recording.table
        size = (len(table.losses) + 1) * len(table.layers)
        squares = table.squares[update.index * size : (update.index + 1) * size]
        then = math.sqrt(sum(squares)), table.row(update.index)["step_norm"]
        lengths = map(norm, [*update.gradients.values(), update.clipped])
        now = math.hypot(*lengths), update.step_norm
        drift = max(abs(a - b) / max(a, b, 1e-12) for a, b in zip(then, now, strict=True))
        if not self.recording.exact:
            message = (
                "This run was lock-free: reads and writes overlapped, so its updates can only be "
                "rebuilt approximately. The columns of run.updates are as recorded."
            )
        elif drift > 1e-3:
            message = (
                f"Update {update.index} was rebuilt with norms {drift:.1%} away from the recorded "
                "ones. It was trained on another machine, or a rule, loss or network has changed "
                "since, or is random."
            )
        else:
            return
        warnings.warn(message, DriftWarning, stacklevel=4)


class _Walk:
    """A server restored from a checkpoint, and fed the same batches in the same order."""

    def __init__(self, recording: Recording, stretch: Stretch, differentiator: "Differentiator"):
        self.recording, self.stretch = recording, stretch
        self.differentiator = differentiator.by_own_length if stretch.own_length else differentiator
        self.server = Server(copy_state(stretch.state), stretch.recipe, recording.layout)
        self.next = stretch.first
        self.versions: dict[int, Pull] = dict(stretch.held)
        self.last_use = {
            int(recording.table.row(update)[name]): update
            for update in stretch.updates
            for name in ("version_read", "version_base")
        }

    def step(self, keep: bool = False) -> Update | None:
        server, index, row = self.server, self.next, self.recording.table.row(self.next)
        worker, recipe = int(row["worker"]), self.stretch.recipe
        now = server.pull()
        self.versions = {v: p for v, p in self.versions.items() if self.last_use[v] >= index}
        if now.version in self.last_use:
            self.versions.setdefault(now.version, now)
        read, base = (self.versions[int(row[name])] for name in ("version_read", "version_base"))
        server.counters[STEPS] = int(row["steps"])
        before = copy_state(server.state) if keep else {}

        stored = self.stretch.batches[index - self.stretch.first]
        batch = arrays_of(stored, self.recording.replays.get(worker))
        losses, gradients = self.differentiator(read.weights, read.lagging, batch)
        clipped = clip(recipe.clip, losses, gradients, server.layout, server.pushes)
        receipt = server.push(clipped, read.version, worker, base)
        self.next += 1
        if not keep:
            return None
        return Update(
            index, worker, self.differentiator, batch, losses, gradients, clipped,
            read, base, before, server, receipt, isinstance(stored, Draw),
        )  # fmt: skip
