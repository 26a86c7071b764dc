"""A map of learning rate against staleness: where gradient descent converges."""

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as widgets
import numpy as np
from matplotlib.colors import ListedColormap

from rlcourse.views.canvas import View
from rlcourse.views.style import COLOURS

__all__ = ["DelayMap"]

Descent = Callable[[float, int, int], Sequence[float]]  # rate, delay, updates -> the weights

DELAYS = np.arange(16)
RATES = np.geomspace(0.04, 2.5, 48)
STOPS = [0.05, 0.07, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.9, 1, 1.2, 1.5, 1.9, 2, 2.2]
UPDATES = 600  # for each cell of the map
SHOWN = 150  # of those, beside the map
Y_LIMIT = 3  # of that chart, above and below 0


def limit(delay: Any) -> Any:
    """Descent on x² / 2 with gradients `delay` updates old converges below this learning rate."""
    return 2 * np.sin(np.pi / (4 * delay + 2))


class DelayMap(View):
    """Each cell is one call of `descent(rate, delay, updates)`, which starts from a weight of 1.

    `grows` (rates, delays) says where the oscillation was wider at the end than at half time.
    """

    def __init__(self, descent: Descent) -> None:
        self._descent = descent
        self.grows = np.array(
            [[self._grows(r, d) for d in DELAYS.tolist()] for r in RATES.tolist()]
        )
        rate = widgets.SelectionSlider(options=STOPS, value=0.3, description="learning rate")
        delay = widgets.IntSlider(0, 0, DELAYS[-1], description="staleness")
        controls = {"delay": delay, "rate": rate}
        super().__init__(self._draw, controls, columns=2, size=(8.5, 3.4))

    def _grows(self, rate: float, delay: int) -> bool:
        sizes = np.abs(self._descent(rate, delay, UPDATES))
        return bool(sizes[-100:].max() > sizes[UPDATES // 2 - 100 : UPDATES // 2].max())

    def _draw(self, axes: Any, delay: int, rate: float) -> str:
        chart, path = axes
        heights = np.log10(RATES)  # a linear axis of logarithms redraws faster than a log axis
        half = (heights[1] - heights[0]) / 2
        extent = (-0.5, DELAYS[-1] + 0.5, heights[0] - half, heights[-1] + half)
        if not chart.get_xlabel():
            ticks = [0.05, 0.1, 0.2, 0.5, 1, 2]
            chart.set_yticks(np.log10(ticks), map(str, ticks))
            chart.set(xticks=DELAYS[::3], xlabel="staleness", ylabel="learning rate")
            path.set(xlim=(0, SHOWN), ylim=(-Y_LIMIT, Y_LIMIT), xlabel="update", ylabel="weight")
            path.set(xticks=range(0, SHOWN + 1, 50), yticks=[-2, 0, 2])
        chart.imshow(
            self.grows, ListedColormap(["#F3F4F6", "#E3B3CE"]), vmin=0, vmax=1, extent=extent,
            origin="lower", aspect="auto", interpolation="nearest", gid="themed",
        )  # fmt: skip
        chart.plot(DELAYS, np.log10(limit(DELAYS)), ".-", color=COLOURS["limit"])
        chart.text(10, -0.86, "stability limit", color=COLOURS["ink"], fontsize=9, rotation=-11)
        chart.text(9, 0, "diverges", fontsize=11)
        chart.text(1, -0.9, "converges", fontsize=11, va="center")
        chart.plot(
            delay, np.log10(rate), "o", color=COLOURS["ink"], mfc="white", mew=2, ms=8, zorder=4
        )
        path.axhline(0, color=COLOURS["neutral"], lw=0.6)
        weights = np.array(self._descent(rate, delay, SHOWN), float)
        path.plot(np.clip(weights, -10 * Y_LIMIT, 10 * Y_LIMIT), color=COLOURS["ink"])

        edge = limit(delay)
        if np.isclose(rate, edge):
            verdict = "exactly on it, so the oscillation neither grows nor shrinks"
        else:
            verdict = "below it, and converges" if rate < edge else "above it, and diverges"
        said = (
            f"With staleness {delay} the stability limit is {edge:.3f}. "
            f"A learning rate of {rate:g} is {verdict}."
        )
        if len(beyond := np.flatnonzero(np.abs(weights) > Y_LIMIT)):
            said += (
                f"\nThe weight goes off the chart at update {beyond[0]}, and its largest size by "
                f"update {SHOWN} is {np.abs(weights).max():.3g}."
            )
        return said
