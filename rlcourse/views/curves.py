"""Learning curves: of one run, and of a comparison over seeds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from numpy.typing import ArrayLike

from rlcourse.maths import checks
from rlcourse.views.handed import Comparison, Run
from rlcourse.views.style import COLOURS, figure, literal, series_style


def smooth(values: ArrayLike, window: int = 20) -> np.ndarray:
    """The mean of each value and those before it, `window` in all where there are that many.

    >>> smooth([5, 5, 5], window=100), smooth([0, 2, 4], window=2)
    (array([5., 5., 5.]), array([0., 1., 3.]))
    """
    checks.whole("window", window)
    totals = np.cumsum(np.asarray(values, float))
    totals[window:] -= totals[:-window].copy()
    return totals / np.minimum(np.arange(1, len(totals) + 1), window)


def plot(what: Any, ax: Axes | None = None, window: int = 20) -> Figure:
    """Draw a run's learning curve, several ({name: run}), or a comparison. Returns the figure."""
    if hasattr(what, "verdict"):
        return what.plot(ax)
    runs = what if isinstance(what, Mapping) else {None: what}
    if not runs or not all(hasattr(run, "episode_returns") for run in runs.values()):
        raise TypeError(f"plot takes a run, a dict of runs or a comparison, not {what!r}.")
    checks.whole("window", window)
    if ax is None:
        _, ax = figure()
    assert ax is not None
    if None in runs:
        no_episodes = getattr(what, "own_loop", False) and not len(what.episode_returns)
        (_draw_losses if no_episodes else draw_run)(ax, what, window)
        ax.set_title(literal(what.name), fontsize=11)
    else:
        for i, (name, run) in enumerate(runs.items()):
            curve = smooth(run.episode_returns, window)
            ax.plot(run.episode_steps, curve, label=literal(name), **series_style(i))
        _finish(ax, next(iter(runs.values())).reference_returns, f"return (mean of {window})")
    return _figure_of(ax)


def draw_run(ax: Axes, run: Run, window: int = 20) -> None:
    """Every episode as a dot, so that the smoothed line hides nothing."""
    steps, returns = run.episode_steps, run.episode_returns
    ax.plot(steps, returns, ".", color=COLOURS["neutral"], alpha=0.35, ms=3, label="one episode")
    ax.plot(
        steps, smooth(returns, window), color=COLOURS["ink"], label=f"mean of the last {window}"
    )
    if not len(returns):
        ax.text(0.5, 0.5, "no episode has ended yet", ha="center", transform=ax.transAxes)
    _finish(ax, run.reference_returns, "return")


def _draw_losses(ax: Axes, run: Run, window: int) -> None:
    """A Recorder's losses or, if it was given none, the lengths of their gradients."""
    updates = run.updates
    given = all(np.isfinite(updates[f"{name}_loss"]).any() for name in updates.losses)
    for i, name in enumerate(updates.losses):
        values = updates[f"{name}_loss" if given else f"{name}_norm"]
        ax.plot(updates.steps, smooth(values, window), label=literal(name), **series_style(i))
    ax.set(xlabel="steps", ylabel=f"{'loss' if given else 'gradient length'} (mean of {window})")
    if updates.losses:
        ax.legend(fontsize=9, framealpha=0.75, edgecolor="none")


def draw_comparison(comparison: Comparison, ax: Axes | None = None) -> Figure:
    """Mean curves with their intervals and, unless given an `ax`, each seed's score beside them."""
    beside = None
    if ax is None:
        _, (ax, beside) = figure(1, 2, size=(8.5, 3.5), width_ratios=(5, 3))
    assert ax is not None
    for i, (name, curves) in enumerate(comparison.curves.items()):
        style = series_style(i)
        mean, low, high = comparison.band(name)
        ax.plot(comparison.steps, mean, label=literal(name), **style)
        # A t interval can reach past every return that occurred; the picture need not.
        low, high = (np.clip(edge, np.nanmin(curves), np.nanmax(curves)) for edge in (low, high))
        ax.fill_between(comparison.steps, low, high, color=style["color"], alpha=0.13, lw=0)
        if beside is not None:
            scores = comparison.scores[name]
            beside.plot(scores, np.full(len(scores), i - 0.16), "|", color=style["color"], ms=7)
            centre, *ends = comparison.interval(name)
            beside.plot(ends, [i + 0.08] * 2, color=style["color"], lw=2)
            beside.plot(centre, i + 0.08, "o", color=style["color"], ms=6)
    stored = "stored: " if comparison.stored else ""
    ax.set_title(f"{stored}mean of {comparison.seeds} seeds, 95% interval", fontsize=10)
    _finish(ax, comparison.references, "return", legend=beside is None)
    if beside is not None:
        names = [literal(name) for name in comparison.curves]
        beside.set_yticks(range(len(names)), names)
        beside.set(ylim=(len(names) - 0.5, -0.5))
        beside.set_xlabel(literal(comparison.measure), fontsize=9)
        beside.set_title("seeds, mean, interval", fontsize=10)
        # The legend goes below, since the bands leave no free corner.
        columns = max(1, min(len(names), 110 // (max(map(len, names)) + 8)))
        _figure_of(ax).legend(loc="outside lower center", ncols=columns, fontsize=9, frameon=False)
    return _figure_of(ax)


def _finish(ax: Axes, references: Mapping[str, float], ylabel: str, legend: bool = True) -> None:
    for name, level in references.items():
        ax.set_ymargin(0.09)  # room for the label above the highest line
        ax.axhline(level, color=COLOURS["neutral"], lw=0.8, ls=(0, (4, 3)))
        ax.annotate(
            f"{literal(name)} {level:.3g}", (1, level), (-2, 2), ax.get_yaxis_transform(),
            "offset points", ha="right", fontsize=8, color=COLOURS["ink"],
            bbox={"fc": "white", "ec": "none", "alpha": 0.7, "pad": 0.5},
        )  # fmt: skip
    ax.set(xlabel="environment steps", ylabel=ylabel)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    if legend:
        ax.legend(fontsize=9, framealpha=0.75, edgecolor="none")


def _figure_of(ax: Axes) -> Figure:
    root = ax.get_figure(root=True)
    assert root is not None
    return root
