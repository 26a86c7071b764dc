"""Reconstruct an update by pushing the recorded batches again, from the checkpoint before it."""

from collections.abc import Sequence
from typing import Any, Protocol

from rlcourse.maths import checks
from rlcourse.recording.blas_threads import one_thread
from rlcourse.recording.drift import TOLERANCE, DriftWarning, drift
from rlcourse.recording.external_loop import stored_update
from rlcourse.recording.recording import Chunk, Recording
from rlcourse.recording.update import Update, WorkerResult, pushed_again
from rlcourse.update.measures import measure
from rlcourse.update.recipe import Recipe
from rlcourse.update.replay import Draw
from rlcourse.update.server import Pull, Server
from rlcourse.update.state import State
from rlcourse.update.worker import arrays_of


class Segment(Protocol):
    """What reconstruction needs of `runs/segment.py`."""

    @property
    def first_update(self) -> int: ...

    def as_recorded(self) -> tuple[Any, Recipe]:
        """Its differentiator and its recipe, which no cell can have changed since."""


class Reconstructor:
    """Keeps its place, so that opening the next update costs one gradient."""

    def __init__(self, recording: Recording, segments: Sequence[Segment]):
        self.recording, self.segments = recording, segments
        self._walk: _Walk | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_walk": None}  # a server cannot be sent to another process

    def open(self, update: int) -> Update:
        chunk = self.recording.chunk_of(update)
        if chunk.state is None:
            return stored_update(self.recording, self._segment(chunk).as_recorded()[1], update)
        walk, self._walk = self._walk, None  # if this is interrupted, the walk is not reused
        if walk is None or walk.chunk is not chunk or walk.next > update:
            walk = _Walk(self.recording, chunk, self._segment(chunk))
        with one_thread():
            while walk.next < update:
                walk.step()
            opened = walk.step(keep=True)
        assert opened is not None
        self._walk = walk
        if message := self._warning(update, *walk.worst):
            checks.warn(message, DriftWarning)
        return opened

    def state_before(self, update: int) -> State:
        """The server's state before an update or, given their number, after the last."""
        chunk = self.recording.chunk_of(min(update, self.recording.table.rows - 1))
        walk = _Walk(self.recording, chunk, self._segment(chunk))
        with one_thread():
            while walk.next < update:
                walk.step()
        return walk.server.state

    def _segment(self, chunk: Chunk) -> Segment:
        return next(each for each in reversed(self.segments) if each.first_update <= chunk.first)

    def _warning(self, update: int, difference: float, where: int) -> str:
        if not self.recording.exact:
            return (
                "This run was lock-free: reads and writes overlapped, so its updates can only be "
                "reconstructed approximately. The columns of run.updates are as recorded."
            )
        if difference <= TOLERANCE:
            return ""
        which = "" if where == update else f" rests on update {where}, which"
        message = (
            f"Update {update}{which} was reconstructed {difference:.1%} away from the recorded "
            "one, in norm or direction. It was trained on another machine, or a rule, loss or "
            "network is not the one that it was trained with, or is random."
        )
        if len(self.segments) > 1:
            message += (
                " If it was resumed or changed with other code, give rl.load a list, with one for "
                "each call to train or change: clip=[first, second]."
            )
        return message


class _Walk:
    """A server restored from a checkpoint, and fed the same batches in the same order."""

    def __init__(self, recording: Recording, chunk: Chunk, segment: Segment):
        assert chunk.state is not None
        self.recording, self.chunk = recording, chunk
        self.differentiator, recipe = segment.as_recorded()
        self.server = Server(chunk.state.copy(), recipe, recording.layout, checkpoints=True)
        self.next = chunk.first
        self.worst = 0.0, chunk.first  # the largest drift so far, and its update
        self.versions: dict[int, Pull] = dict(chunk.held)
        self.sends_experience = recipe.send == "experience"
        other = "version_acted" if self.sends_experience else "version_base"
        self.last_use = {  # for each version, the last update that needs its weights
            int(recording.table.row(update)[name]): update
            for update in chunk.updates
            for name in ("version_read", other)
        }

    def step(self, keep: bool = False) -> Update | None:
        server, chunk, table, index = self.server, self.chunk, self.recording.table, self.next
        row, place = table.row(index), index - chunk.first
        worker, now = int(row["worker"]), server.pull()
        self.versions = {v: p for v, p in self.versions.items() if self.last_use[v] >= index}
        if now.version in self.last_use:
            self.versions.setdefault(now.version, now)
        if now.version != row["version"]:
            raise ValueError(
                f"Update {index} cannot be reconstructed: other gradients before it are dropped "
                "now than in training. Pass rl.load the on_stale= that the run was made with."
            )
        read, base = (self.versions[int(row[name])] for name in ("version_read", "version_base"))
        server.state.steps = int(row["steps"])
        before = server.state.copy() if keep else None

        stored = chunk.batches[place]
        batch = arrays_of(stored, self.recording.replays.get(worker))
        losses, gradients = self.differentiator(read.weights, read.lagging, batch)
        result = WorkerResult(
            worker,
            self.differentiator,
            batch,
            losses,
            gradients,
            read,
            base,
            version_acted=int(row["version_acted"]),
            acted=self.versions[int(row["version_acted"])] if self.sends_experience else None,
            replayed=isinstance(stored, Draw),
            scaling=chunk.scalings[place] if chunk.scalings else None,
        )
        clipped, receipt = pushed_again(server, result)
        self.next += 1

        fingerprints = chunk.fingerprints[place] if chunk.fingerprints else b""
        again = measure(losses, gradients, clipped, server.layout, bool(fingerprints))
        if fingerprints:
            again = again._replace(fingerprints=again.fingerprints + receipt.step_fingerprints)
        difference = drift(
            table.measures(index)._replace(fingerprints=fingerprints),
            again,
            [row["buffer_norm"], row["step_norm"]],
            [receipt.buffer_norm, receipt.step_norm],
        )
        self.worst = max(self.worst, (difference, index))
        return None if before is None else Update(index, result, clipped, before, server, receipt)
