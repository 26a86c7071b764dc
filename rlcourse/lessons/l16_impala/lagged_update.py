"""Ratios, V-trace's targets and its advantages along the rollout of one update."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
import numpy as np
from matplotlib.ticker import MaxNLocator

from rlcourse.lessons.l16_impala.exercises import vtrace_targets
from rlcourse.maths import checks, returns
from rlcourse.views.canvas import View
from rlcourse.views.style import COLOURS

if TYPE_CHECKING:
    from rlcourse.recording.update import Update
    from rlcourse.runs.run import Run

__all__ = ["LaggedUpdate"]

_MAXIMA = {"0.5": 0.5, "1": 1.0, "2": 2.0, "none": math.inf}
_DETAILS = ("ratios", "values", "targets", "next_targets")


class LaggedUpdate(View):
    """One of `updates` at a time, starting with the one whose ratios stray furthest from 1.

    `vtrace` takes the arguments of `rl.vtrace`, and returns only the targets.
    """

    def __init__(
        self, run: "Run", updates: Iterable[int], vtrace: Callable[..., Any] = vtrace_targets
    ) -> None:
        checks.function("vtrace", vtrace, "vtrace_targets")
        if not np.iterable(updates) or not (opened := [run.update(i) for i in updates]):
            raise ValueError(f"updates must list some updates, such as [10, 20], not {updates!r}.")
        if not hasattr(run.agent, "discount") or not set(_DETAILS) <= set(opened[0].details):
            raise ValueError(f"{run.name!r} has no V-trace targets. Pass a run of IMPALA().")
        self.updates = {update.index: update for update in opened}
        self.vtrace, self.discount = vtrace, run.agent.discount
        furthest = max(opened, key=lambda update: np.abs(_real(update)["ratios"] - 1).sum())
        controls = {
            "update": widgets.SelectionSlider(options=list(self.updates), value=furthest.index),
            "rho_cut": widgets.SelectionSlider(options=_MAXIMA, value=1.0, description="ρ max"),
            "c_cut": widgets.SelectionSlider(
                options={"0": 0.0} | _MAXIMA, value=1.0, description="c max"
            ),
        }
        for control in controls.values():
            control.layout.width = "250px"
        self._length = len(furthest.batch["mask"])
        super().__init__(self._draw, controls, rows=3, size=(8.5, 4.5), sharex=True)

    def _draw(self, axes: Any, update: int, rho_cut: float, c_cut: float) -> str:
        shown = self.updates[update]
        steps = _real(shown)
        rewards, values, ratios = steps["rewards"], steps["values"], steps["ratios"]
        last = float(steps["next_targets"][-1]) if steps["discounts"][-1] else 0.0
        targets = np.asarray(
            self.vtrace(rewards, values, ratios, self.discount, last, rho_cut, c_cut)
        )
        plain = returns.n_step_returns(rewards, self.discount, last)
        rho = np.minimum(ratios, rho_cut)
        products = np.cumprod([1, *np.minimum(ratios, c_cut)[:-1]])
        advantages = rho * (rewards + self.discount * np.append(targets[1:], last) - values)

        t, (top, middle, bottom) = np.arange(len(values)), axes
        ours = {"color": COLOURS["applied"], "lw": 2.4, "marker": ".", "label": "V-trace"}
        naive = {"color": COLOURS["stale"], "ls": "-.", "marker": ".", "label": "no correction"}
        top.plot(t, ratios, "o", color=COLOURS["policy"], ms=4, label="ρ = π / μ")
        top.vlines(t, 0, rho, COLOURS["policy"], lw=9, alpha=0.4, label="ρ, truncated")
        top.plot(t, products, color=COLOURS["limit"], ls="--", label="product of earlier c")
        middle.plot(t, values, "s:", color=COLOURS["value"], ms=4, label="critic's V")
        middle.plot(t, plain, **naive)
        middle.plot(t, targets, **ours)
        middle.plot(t, steps["targets"], "x", color=COLOURS["ink"], ms=5, label="used in the run")
        bottom.axhline(0, color=COLOURS["neutral"], lw=0.8)
        bottom.plot(t, plain - values, **naive)
        bottom.plot(t, advantages, **ours)
        _fit_weights(top, max(1, *ratios, *products))
        _fit(middle, values, plain, targets, steps["targets"])
        _fit(bottom, [0], plain - values, advantages)
        if not self.figure.legends:
            self._frame(axes)

        advice = " The paper keeps c max at or below ρ max." if c_cut > rho_cut else ""
        return (
            f"Update {update}: played by version {shown.version_acted} and learned from at version "
            f"{shown.version_read}, a policy lag of {shown.policy_lag}. The ratios run from "
            f"{ratios.min():.2f} to {ratios.max():.2f}. At t = 0, V is {values[0]:.2f} and its "
            f"target {targets[0]:.2f} ({plain[0]:.2f} with no correction). The trace coefficients "
            f"before the last TD error multiply to {products[-1]:.2g}.{advice}"
        )

    def _frame(self, axes: Any) -> None:
        for ax, label in zip(axes, ("weight", "target", "advantage"), strict=True):
            ax.set_ylabel(label)
            ax.yaxis.set_label_coords(-0.09, 0.5)  # leaves room for wider numbers later
        for ax in axes[1:]:
            ax.yaxis.set_major_locator(MaxNLocator(3))
        axes[-1].set(xlabel="time step t", xlim=(-0.6, self._length - 0.4))
        axes[-1].xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        handles = [h for ax in axes[:2] for h in ax.get_legend_handles_labels()[0]]
        self.figure.legend(handles=handles, loc="outside right center", frameon=False, fontsize=9)


def _real(update: "Update") -> dict[str, np.ndarray]:
    """The columns of an update, without the padding."""
    columns = {name: update.details[name] for name in _DETAILS}
    columns |= {name: update.batch[name] for name in ("rewards", "discounts")}
    return {name: each[update.batch["mask"] > 0].astype(float) for name, each in columns.items()}


def _fit_weights(ax: Any, largest: float) -> None:
    """Linear up to 1 and logarithmic above, so that one large ratio does not flatten the rest."""
    ticks = [0, 1, *([math.floor(largest)] if largest >= 3 else [])]
    ax.set_yscale("symlog", linthresh=1)
    ax.set_yticks(ticks, [f"{each:.3g}" for each in ticks])
    ax.set_ylim(-0.1, 1.3 * largest)
    ax.minorticks_off()


def _fit(ax: Any, *series: Any) -> None:
    shown = np.concatenate(series)
    margin = max(0.1 * np.ptp(shown), 0.02)
    ax.set_ylim(shown.min() - margin, shown.max() + margin)
