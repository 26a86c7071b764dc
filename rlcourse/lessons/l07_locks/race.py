"""Two workers race to update one weight, and the reader chooses who moves next."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import ipywidgets as widgets
from matplotlib.axes import Axes

from rlcourse.views.canvas import View, arrow
from rlcourse.views.style import COLOURS

__all__ = ["Race"]

START, RATE = 8.0, 0.25  # the loss is weight ** 2 / 2, so the gradient is the weight
MOVES = ("read", "fetch", "write")
LOCKS = {"none": None, "fetch to write": "fetch", "read to write": "read"}  # where it is taken
PRESSES = 12  # that fit in the picture
_LANES = (1.0, -1.0)  # the workers' heights; the shared weight is between them


class Move(NamedTuple):
    worker: int
    kind: str  # one of MOVES, or "wait"
    value: float  # what was read, fetched or written
    weight: float  # the shared one, afterwards
    holder: int | None  # who had the lock during this move
    says: str


@dataclass
class Outcome:
    """What a list of presses comes to."""

    moves: list[Move] = field(default_factory=list)
    weight: float = START
    writes: list[int] = field(default_factory=list)  # places in `moves`
    kept: list[int] = field(default_factory=list)  # the writes whose steps are in `weight`
    staleness: list[int] = field(default_factory=list)  # of each write

    @property
    def lost(self) -> list[int]:
        return [write for write in self.writes if write not in self.kept]


def play(presses: Iterable[int], lock: str = "none") -> Outcome:
    """Each press lets that worker make its next move, unless it must wait for the lock.

    >>> [play([0, 1, 0, 1, 0, 1, 1, 1], lock).weight for lock in LOCKS]
    [6.0, 4.0, 4.5]
    """
    now, holder, made = Outcome(), None, [0, 0]
    read: dict[int, tuple[float, int]] = {}  # by worker: the weight and the version
    fetched: dict[int, tuple[float, list[int]]] = {}  # the weight and the writes that are in it
    for place, worker in enumerate(presses):
        kind, value = MOVES[made[worker] % 3], now.weight
        if kind == LOCKS[lock] and holder is not None:
            kind, says = "wait", f"must wait, because worker {holder} has the lock."
        elif kind == "read":
            read[worker] = value, len(now.writes)
            says = f"reads {value:.3g} and computes its step, −{RATE * value:.3g}."
        elif kind == "fetch":
            fetched[worker] = value, now.kept
            says = f"fetches {value:.3g}, to add its step to."
        else:
            (gradient, version), (base, included) = read[worker], fetched[worker]
            value = base - RATE * gradient
            says = f"writes {base:.3g} − {RATE * gradient:.3g} = {value:.3g}."
            if included != now.kept:
                says += f" That wipes out what worker {1 - worker} wrote since the fetch."
            now.staleness.append(len(now.writes) - version)
            now.writes.append(place)
            now.weight, now.kept = value, [*included, place]
        holder = worker if kind == LOCKS[lock] else holder
        now.moves.append(Move(worker, kind, value, now.weight, holder, f"Worker {worker} {says}"))
        holder = None if kind == "write" else holder
        made[worker] += kind != "wait"
    return now


class Race(View):
    """A button gives a worker its next move. Changing the lock plays the same presses again.

    >>> race = Race()
    >>> for worker in [0, 1] * 3:
    ...     race.buttons[f"Worker {worker}"].click()
    >>> race.outcome.weight, len(race.outcome.lost)
    (6.0, 1)
    """

    def __init__(self) -> None:
        self.presses: list[int] = []
        buttons = {f"Worker {n}": partial(self._press, n) for n in (0, 1)}
        super().__init__(
            self._draw,
            {"lock": widgets.Dropdown(options=list(LOCKS), layout={"width": "180px"})},
            {**buttons, "Undo": self._undo, "Reset": self.presses.clear},
            size=(8.5, 2.9),
        )

    @property
    def outcome(self) -> Outcome:
        return play(self.presses, self.controls["lock"].value)

    def _press(self, worker: int) -> None:
        if len(self.presses) < PRESSES:
            self.presses.append(worker)

    def _undo(self) -> None:
        del self.presses[-1:]

    def _draw(self, ax: Axes, lock: str) -> str:
        if not ax.get_xlabel():
            ax.set(xlim=(-0.5, PRESSES + 0.55), ylim=(-1.65, 1.65), xlabel="move")
            ax.set_xticks(range(1, PRESSES + 1))
            ax.set_yticks([_LANES[0], 0, _LANES[1]], ["worker 0", "shared weight", "worker 1"])
        now = self.outcome
        ax.axhspan(-0.22, 0.22, color="#F3F4F6", lw=0)
        ax.text(0, 0, f"{START:g}", fontsize=11, color=COLOURS["ink"], ha="center", va="center")
        for place, move in enumerate(now.moves):
            self._draw_move(ax, place + 1, move, place in now.lost)
        if not now.moves:
            return "Press a worker's button to give it its next move: read, fetch, then write."
        waits = sum(move.kind == "wait" for move in now.moves)
        return (
            f"{now.moves[-1].says}"
            f"{' The picture is full: press Reset or Undo.' * (len(now.moves) == PRESSES)}\n"
            f"Weight: {now.weight:.3g}.  Writes lost: {len(now.lost)} of {len(now.writes)}.  "
            f"Staleness of each write: {', '.join(map(str, now.staleness)) or 'none yet'}.  "
            f"Moves spent waiting: {waits}."
        )

    def _draw_move(self, ax: Axes, x: int, move: Move, lost: bool) -> None:
        y, wrote = _LANES[move.worker], move.kind == "write"
        colour = COLOURS["limit" if lost else "applied" if wrote else "neutral"]
        label = "wait" if move.kind == "wait" else f"{move.kind}\n{move.value:.3g}"
        box = {"boxstyle": "round,pad=0.3", "fc": "white", "ec": colour, "lw": 1 + wrote}
        box["ls"] = ":" if move.kind == "wait" else "-"
        ax.text(x, y, label, ha="center", va="center", fontsize=10, bbox=box)
        ax.text(
            x, 0, f"{move.weight:.3g}", ha="center", va="center", fontsize=11,
            color=colour, weight="bold" if wrote else "normal",
        )  # fmt: skip
        if move.kind != "wait":
            near, far = (x, 0.24 * y), (x, 0.68 * y)
            arrow(ax, near if wrote else far, colour, start=far if wrote else near, width=1.2)
        if lost:
            ax.text(x + 0.13, 0.46 * y, "lost", va="center", color=colour, weight="bold")
        if move.holder is not None:
            edge = 1.47 * _LANES[move.holder]
            ax.fill_between([x - 0.5, x + 0.5], edge - 0.11, edge + 0.11, color="#374151", lw=0)
            if move.holder == move.worker and move.kind == LOCKS[self.controls["lock"].value]:
                ax.text(x, edge, "lock", ha="center", va="center", color="white", fontsize=9)
