"""Importance weights and Retrace targets along the sequences of one of ACER's updates."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
import numpy as np
from matplotlib.ticker import MaxNLocator

from rlcourse.maths import checks, returns
from rlcourse.views.canvas import View
from rlcourse.views.style import COLOURS

if TYPE_CHECKING:
    from rlcourse.runs.run import Run

__all__ = ["ReplayedTrace"]

MAXIMA = {"0": 0.0, "0.5": 0.5, "1": 1.0, "2": 2.0, "none": math.inf}


class ReplayedTrace(View):
    """One sequence of an update at a time. `retrace` takes the arguments of `rl.retrace`."""

    def __init__(
        self, run: "Run", update: int, retrace: Callable[..., Any] = returns.retrace
    ) -> None:
        checks.function("retrace", retrace, "rl.retrace")
        self.update, self.retrace = run.update(update), retrace
        if "ratios" not in self.update.details or not hasattr(run.agent, "discount"):
            raise ValueError(f"{run.name!r} has no importance weights. Pass a run of rl.ACER().")
        self.discount = run.agent.discount
        sequences, self.length = self.update.details["mask"].shape
        controls = {
            "sequence": widgets.IntSlider(0, min=0, max=sequences - 1),
            "cut": widgets.SelectionSlider(options=MAXIMA, value=1.0, description="c max"),
        }
        super().__init__(self._draw, controls, rows=2, size=(8.5, 4.0), sharex=True)

    def _draw(self, axes: Any, sequence: int, cut: float) -> str:
        details = self.update.details
        real = details["mask"][sequence] > 0
        rewards, q, values, ratios, used = (
            details[name][sequence][real] for name in ("rewards", "Q", "V", "ratios", "targets")
        )
        last, t = float(details["last_value"][sequence]), np.arange(len(q))
        targets = np.asarray(self.retrace(rewards, q, values, ratios, self.discount, last, cut))
        kept = np.minimum(ratios, cut)
        products = np.cumprod([1, *kept[1:]])

        top, bottom = axes
        top.vlines(t, 0, kept, COLOURS["policy"], lw=9, alpha=0.4, label="trace coefficient c")
        top.plot(t, ratios, "o", color=COLOURS["policy"], ms=4, label="ρ = π / μ")
        top.plot(t, products, color=COLOURS["limit"], ls="--", label="product of c since t = 1")
        bottom.plot(t, q, "s:", color=COLOURS["value"], ms=4, label="Q of the action")
        bottom.plot(t, targets, color=COLOURS["applied"], lw=2.4, label="target at this c max")
        bottom.plot(t, used, "x", color=COLOURS["ink"], ms=5, label="target that ACER used")
        _fit(top, [0, 1], ratios, products)
        _fit(bottom, q, targets, used)
        if not self.figure.legends:
            self._frame(top, bottom)

        ends = self.update.batch["terminated"][sequence]
        return (
            f"Update {self.update.index}, sequence {sequence}, of length {len(q)}: the "
            f"episode {'terminates' if ends else 'does not terminate'}. At t = 0, Q is {q[0]:.2f} "
            f"and its target {targets[0]:.2f}. The last error reaches that target multiplied by "
            f"{products[-1]:.2g}."
        )

    def _frame(self, top: Any, bottom: Any) -> None:
        top.set(ylabel="weight", xlim=(-0.6, self.length - 0.4))
        bottom.set(ylabel="value", xlabel="time step t")
        bottom.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        for ax in (top, bottom):
            ax.yaxis.set_major_locator(MaxNLocator(3))
            ax.yaxis.set_label_coords(-0.07, 0.5)  # leaves room for wider numbers later
        self.figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)


def _fit(ax: Any, *series: Any) -> None:
    shown = np.concatenate(series)
    margin = max(0.08 * np.ptp(shown), 0.05)
    ax.set_ylim(shown.min() - margin, shown.max() + margin)
