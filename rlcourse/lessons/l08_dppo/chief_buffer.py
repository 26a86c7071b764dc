"""Seven workers push to a chief, and the reader chooses who arrives next."""

from functools import partial
from typing import Any, NamedTuple

import ipywidgets as widgets
import numpy as np

from rlcourse.views.canvas import View, arrow
from rlcourse.views.style import COLOURS

__all__ = ["ChiefBuffer"]

# Made up, one for each worker: a common direction, plus the noise of each one's own rollout.
GRADIENTS = np.array(
    [[1.0, 1.2], [1.4, -0.4], [0.3, 1.3], [1.5, 0.5], [0.9, -0.9], [0.6, 1.4], [1.3, 0.4]]
)
WORKERS = len(GRADIENTS)
SHOWN = 21  # pushes that fit on the chart
_GREY = COLOURS["neutral"]
_MARKS = {
    "buffered": ("o", _GREY),
    "applied": ("s", COLOURS["applied"]),
    "dropped": ("X", COLOURS["stale"]),
}


class Arrival(NamedTuple):
    """One push, and the chief's state when it came."""

    worker: int
    status: str
    version_read: int
    version: int
    buffer: tuple[int, ...]  # whose gradients it holds, this one included unless it was dropped


class ChiefBuffer(View):
    """A worker whose gradient is in the buffer waits. A late one is dropped, and reads again.

    `order` lists the buttons pressed so far. Moving a control plays them again, leaving out the
    pushes of workers that would then be waiting.

    >>> chief = ChiefBuffer()
    >>> chief.controls["wait_for"].value = 2
    >>> for name in ("Worker 0", "Worker 1", "Worker 2"):
    ...     chief.buttons[name].click()
    >>> [arrival.status for arrival in chief.arrivals()]
    ['buffered', 'applied', 'dropped']
    """

    def __init__(self) -> None:
        self.order: list[int] = []
        self._refused: int | None = None  # a waiting worker whose button was just pressed
        buttons = {f"Worker {n}": partial(self._push, n) for n in range(WORKERS)}
        controls = {
            "wait_for": widgets.IntSlider(WORKERS, min=1, max=WORKERS),
            "reduce": widgets.Dropdown(
                options=["mean", "sum"], description="apply the", layout={"width": "170px"}
            ),
        }
        super().__init__(
            self._draw, controls, {**buttons, "Reset": self.order.clear}, columns=2, size=(8.5, 3.2)
        )

    def arrivals(self) -> list[Arrival]:
        """What became of each push."""
        version, held = 0, [0] * WORKERS
        buffer: tuple[int, ...] = ()
        arrivals = []
        for worker in self.order:
            if worker in buffer:
                continue
            if held[worker] < version:
                arrivals.append(Arrival(worker, "dropped", held[worker], version, buffer))
                held[worker] = version
                continue
            buffer += (worker,)
            full = len(buffer) == self.controls["wait_for"].value
            status = "applied" if full else "buffered"
            arrivals.append(Arrival(worker, status, version, version, buffer))
            if full:
                version += 1
                held = [version if n in buffer else old for n, old in enumerate(held)]
                buffer = ()
        return arrivals

    def _waiting(self) -> tuple[int, ...]:
        arrivals = self.arrivals()
        return arrivals[-1].buffer if arrivals and arrivals[-1].status != "applied" else ()

    def _push(self, worker: int) -> None:
        if worker in self._waiting():
            self._refused = worker
        else:
            self.order.append(worker)

    def _draw(self, axes: Any, wait_for: int, reduce: str) -> str:
        (plane, chart), arrivals = axes, self.arrivals()
        if not plane.get_xlabel():
            plane.set(xlim=(-0.5, 7.6), ylim=(-1.7, 5.3))
            plane.set(xlabel="gradient of weight 1", ylabel="gradient of weight 2")
            chart.set(xlim=(-1, SHOWN), ylim=(WORKERS - 0.4, -1.9), xticks=[])
            chart.set(xlabel="the latest pushes, in order", ylabel="worker", yticks=range(WORKERS))
            chart.set_title("What became of each push", fontsize=10)
        self._draw_pushes(chart, arrivals[-SHOWN:])
        last, waiting = arrivals[-1] if arrivals else None, self._waiting()
        # Greyed, not disabled: a disabled button loses the focus, and JupyterLab then takes as long
        # to restyle the notebook as we take to draw.
        for n in range(WORKERS):
            self.buttons[f"Worker {n}"].style.text_color = "#8A8F98" if n in waiting else None
        refused, self._refused = self._refused, None
        if last is None:
            plane.set_title("The buffer, head to tail", fontsize=10)
            for ax, words in ((plane, "empty"), (chart, "no pushes yet")):
                ax.text(0.5, 0.5, words, transform=ax.transAxes, ha="center", color=_GREY)
            return "All seven workers have a gradient from version 0. Press a button to push one."

        # A push is only ever dropped after a step, so an empty buffer has a step to show.
        shown = next(each for each in reversed(arrivals) if each.status != "dropped")
        length = self._draw_buffer(plane, shown, reduce)
        step = f"{reduce} of {wait_for}, of length {length:.2f}"
        count = f"The buffer holds {len(last.buffer)} of {wait_for}."
        if refused is not None:
            return f"Worker {refused} is waiting for the chief's step, and cannot push. {count}"
        if last.status == "dropped":
            return (
                f"Worker {last.worker} read version {last.version_read}, but the chief is at "
                f"version {last.version}: its gradient is dropped, and it reads again. {count}"
                + f" On the left is the latest step: the {step}."
                * (not last.buffer)
            )
        if last.status == "buffered":
            return (
                f"Worker {last.worker} waits. {count} The weights stay at version {last.version}."
            )
        return (
            f"Worker {last.worker} fills the buffer. The optimizer gets the {step}, and makes "
            f"version {last.version + 1}. Those who took part read it and go on."
        )

    def _draw_buffer(self, plane: Any, arrival: Arrival, reduce: str) -> float:
        """The buffer just after this push. Returns the length of its sum or mean."""
        corners = np.cumsum([[0, 0], *GRADIENTS[list(arrival.buffer)]], axis=0)
        for worker, tail, tip in zip(arrival.buffer, corners, corners[1:], strict=False):
            arrow(plane, tip, _GREY, start=tail, width=1.2)
            x, y = GRADIENTS[worker] / np.linalg.norm(GRADIENTS[worker])
            beside = (tail + tip) / 2 + 0.3 * np.array([-y, x])
            plane.text(*beside, str(worker), fontsize=9, ha="center", va="center")
        combined = corners[-1] / (len(arrival.buffer) if reduce == "mean" else 1)
        which = ""
        if arrival.status == "applied":
            arrow(plane, combined, COLOURS["applied"], f"the {reduce}", width=3)
            plane.legend(loc="lower right", fontsize=9, frameon=False)
            which = f" that made version {arrival.version + 1}"
        plane.set_title(f"The buffer{which}, head to tail", fontsize=10)
        return float(np.linalg.norm(combined))

    def _draw_pushes(self, chart: Any, arrivals: list[Arrival]) -> None:
        for status, (marker, colour) in _MARKS.items():
            places = [i for i, each in enumerate(arrivals) if each.status == status]
            workers = [arrivals[i].worker for i in places]
            chart.plot(places, workers, marker, color=colour, ms=7, label=status)
            if status == "applied":
                chart.vlines(np.add(places, 0.5), -0.5, WORKERS - 0.5, color=colour, lw=0.8)
        chart.legend(
            loc="upper center", ncols=3, fontsize=9, frameon=False, handletextpad=0.1, borderpad=0
        )
