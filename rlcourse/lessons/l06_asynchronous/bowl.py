"""Three workers descend a 2-D bowl, and the reader chooses who moves next."""

from functools import partial
from itertools import count
from typing import Any

import ipywidgets as widgets
import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from matplotlib.ticker import EngFormatter

from rlcourse.views.canvas import View, arrow
from rlcourse.views.style import COLOURS

__all__ = ["Bowl"]

CURVATURE = np.array([0.25, 1.0])
START = np.array([-4.0, 1.5])
WORKERS = 3
TURNS = 60  # that fit on the chart of the loss
FRAME = np.array([[-5.3, -2.8], [5.3, 3.2]])  # the plane's corners, until the path needs more room
_THOUSANDS = EngFormatter(sep="")
_LOSSES = {-6: "0.000001", -3: "0.001", 0: "1", 3: "1000"}


class Bowl(View):
    """In a turn, a worker pushes the gradient at the weights it read, then reads again.

    `order` lists the turns so far. Moving the learning rate plays the same turns again.

    >>> bowl = Bowl()
    >>> for name in ("Worker 0", "Worker 1"):
    ...     bowl.buttons[name].click()
    >>> bowl.path()[-1]
    array([-3.,  0.])
    """

    def __init__(self) -> None:
        self.order: list[int] = []
        buttons = {f"Worker {n}": partial(self._move, [n]) for n in range(WORKERS)}
        buttons["4 rounds in turn"] = partial(self._move, [*range(WORKERS)] * 4)
        rate = widgets.FloatSlider(0.5, min=0.05, max=1.0, step=0.05, description="learning rate")
        super().__init__(
            self._draw,
            {"rate": rate},
            {**buttons, "Undo": self._undo, "Reset": self.order.clear},
            columns=2,
            size=(8.5, 3.5),
            width_ratios=(5, 3),
        )

    def path(self) -> np.ndarray:
        """The shared weights at every version so far: (turns + 1, 2)."""
        path, rate = [START], self.controls["rate"].value
        for turn, worker in enumerate(self.order):
            path.append(path[-1] - rate * CURVATURE * path[self._version_read(worker, turn)])
        return np.array(path)

    def _version_read(self, worker: int, version: int) -> int:
        """What a worker holds when the server is at `version`: the result of its last push."""
        return max((t + 1 for t in range(version) if self.order[t] == worker), default=0)

    def _move(self, workers: list[int]) -> None:
        self.order += workers[: TURNS - len(self.order)]

    def _undo(self) -> None:
        del self.order[-1:]

    def _draw(self, axes: Any, rate: float) -> str:
        (plane, chart), path, now = axes, self.path(), len(self.order)
        losses = 0.5 * (CURVATURE * path**2).sum(axis=1)
        if not plane.get_xlabel():
            self._frame(plane, chart)
        heights = np.log10(np.maximum(losses, 1e-30))
        zoom = _fit_plane(plane, path)
        _fit_chart(chart, heights)
        for radius in (0.5, 1.0, 1.5, 2.0, 2.5):
            width, height = 2 * radius / np.sqrt(CURVATURE)
            plane.add_patch(Ellipse((0, 0), width, height, fill=False, color="#D1D5DB"))
        plane.plot(0, 0, "+", color=COLOURS["neutral"])
        plane.plot(*path.T, ".-", color=COLOURS["neutral"], lw=0.8, ms=4)
        chart.plot(heights, ".-", color=COLOURS["ink"], lw=1, ms=4)
        self._mark_copies(plane, path)
        if not now:
            return "All three workers hold version 0. Press a worker's button to give it a turn."

        worker, before = self.order[-1], path[-2]
        read = self._version_read(worker, now - 1)
        arrow(plane, path[-1], COLOURS["stale"], start=before, width=3)
        fresh = before - rate * CURVATURE * before
        arrow(plane, fresh, COLOURS["ink"], start=before, linestyle="--", width=1.2)
        change = "rose" if losses[-1] > losses[-2] else "fell"
        return (
            f"Worker {worker} read version {read} and pushed onto version {now - 1}: staleness "
            f"{now - 1 - read}. The loss {change} from {losses[-2]:.3g} to {losses[-1]:.3g}."
            + (" The map has zoomed out, to keep the path in sight." if zoom > 1 else "")
            + (" The chart is full: press Reset or Undo." if now == TURNS else "")
        )

    def _frame(self, plane: Any, chart: Any) -> None:
        plane.set(xlabel="weight x", ylabel="weight y", aspect="equal")
        chart.set(xlim=(-1, TURNS + 1), xlabel="version", ylabel="loss")
        plane.yaxis.set_label_coords(-0.115, 0.5)  # leaves room for wider numbers later
        lines = {
            "step taken": Line2D([], [], color=COLOURS["stale"], lw=3),
            "step with a fresh gradient": Line2D([], [], color=COLOURS["ink"], lw=1.2, ls="--"),
        }
        self.figure.legend(
            lines.values(), lines, loc="outside upper left", ncols=2, fontsize=9, frameon=False
        )

    def _mark_copies(self, plane: Any, path: np.ndarray) -> None:
        """Each worker's number beside the weights it holds, on its own side so that none hides."""
        for worker, offset in enumerate([(-15, 9), (0, 17), (15, 9)]):
            held = path[self._version_read(worker, len(self.order))]
            plane.annotate(
                str(worker), held, offset, textcoords="offset points", ha="center", fontsize=9,
                bbox={"boxstyle": "circle,pad=0.2", "fc": "white", "ec": COLOURS["neutral"]},
            )  # fmt: skip
            plane.plot(*held, "o", color=COLOURS["ink"], mfc="white", ms=6)


def _fit_plane(plane: Any, path: np.ndarray) -> float:
    """Zoom out by the least round factor that shows the path and the workers' numbers."""
    needed = np.max(path / np.where(path < 0, *(FRAME * [[0.92, 0.95], [0.92, 0.8]])))
    zoom = next(
        z for p in count() for digit in (1, 1.5, 2, 3, 5, 7) if (z := digit * 10.0**p) >= needed
    )
    for axis, stops in ((plane.xaxis, [-4, -2, 0, 2, 4]), (plane.yaxis, [-2, 0, 2])):
        ticks = zoom * np.array(stops)
        axis.set_ticks(ticks, [_THOUSANDS(tick) for tick in ticks])
    plane.set(xlim=zoom * FRAME[:, 0], ylim=zoom * FRAME[:, 1])
    return zoom


def _fit_chart(chart: Any, heights: np.ndarray) -> None:
    """`heights` are the losses' logarithms."""
    low, high = min(-6, 3 * int(heights.min() // 3)), max(3, -3 * int(-heights.max() // 3))
    ticks = range(low, high + 1, 3 if high - low < 20 else 6)
    chart.set_yticks(ticks, [_LOSSES.get(power, f"1e{power}") for power in ticks])
    chart.set_ylim(low - 0.3, high + 0.3)
