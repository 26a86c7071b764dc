"""A run's signals side by side, each with what is healthy."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from rlcourse.views.curves import has_reward_curve, learning_measure
from rlcourse.views.handed import Run
from rlcourse.views.style import COLOURS, figure, literal, series_style

__all__ = ["dashboard"]

STRETCHES = 40  # a curve has one point for each: the median of what was measured in it
_SHADE: dict[str, Any] = {"color": COLOURS["applied"], "alpha": 0.14, "lw": 0}


class Panel(NamedTuple):
    healthy: str = ""  # in words
    band: tuple[float, float] | None = None
    log: bool = False
    mean: bool = False  # where most values are equal and the rest matter, a median hides them


# The bands hold what the healthy runs of docs/diagnosis.md show.
PANELS = {
    "return": Panel("rises, and stays up", mean=True),
    "reward_per_step": Panel("rises, and stays up", mean=True),
    "entropy": Panel("falls slowly, if at all; never at once"),
    "kl": Panel("small steps, but not none", (1e-8, 0.02), log=True),
    "changed_actions": Panel("a few in each step", (0, 0.2), mean=True),
    "clipped_ratios": Panel("a minority", (0, 0.35), mean=True),
    "explained_variance": Panel("nears 1, but erratic on short rollouts"),
    "td_error": Panel("starts below 10, and does not swell", (0, 10), log=True),
    "mean_value": Panel("levels off at what rewards can pay"),
    "mean_q": Panel("levels off at what rewards can pay"),
    "saturated": Panel("near 0 for tanh, up to 0.3 for ReLU", (0, 0.3)),
    "staleness": Panel("a few versions", (0, 6), mean=True),
}
STEP = Panel("steady, or shrinking slowly", log=True)
LOSS = Panel("need not fall, if its targets move")


def dashboard(what: Run | Mapping[Any, Run]) -> Figure:
    """Draw the return and every signal of a run, or of several ({name: run}). Returns the figure.

    Each curve is smoothed over fortieths of its run. For one run, the middle 80% of the values is
    shown in grey. Green shading and the words above a panel say what is healthy.
    """
    runs = dict(what) if isinstance(what, Mapping) else {None: what}
    if not runs or not all(hasattr(run, "updates") for run in runs.values()):
        hint = " Pass its .run." * hasattr(type(what), "run")
        raise TypeError(f"dashboard takes a run of a network, or several, not {what!r}.{hint}")
    measured = {name: _measurements(run) for name, run in runs.items()}
    titles = list(dict.fromkeys(title for each in measured.values() for title in each))
    titles.sort(key=lambda title: [*PANELS, title].index(title))
    columns = 2 if len(titles) == 4 else min(len(titles), 3)
    rows = math.ceil(len(titles) / columns)
    canvas, axes = figure(rows, columns, size=(8.5, 0.8 + 1.85 * rows), squeeze=False)
    last_step = max(1, *(run.steps for run in runs.values()))

    for ax, title in zip(axes.flat, titles, strict=False):
        panel = _panel(title)
        curves = {i: each[title] for i, each in enumerate(measured.values()) if title in each}
        for i, (steps, values) in curves.items():
            _draw(ax, steps, values, panel.mean, len(runs) == 1, series_style(i))
        _finish(ax, title, panel)
        ax.set_xlim(0, last_step)
    for ax in axes.flat[len(titles) :]:
        ax.remove()
    for ax in axes.flat[len(titles) - columns : len(titles)]:
        ax.set_xlabel("steps", fontsize=9)

    if None in runs:
        canvas.suptitle(literal(runs[None].name), fontsize=11)
    key: list[Any] = [
        Line2D([], [], label=literal(name), **series_style(i))
        for i, name in enumerate(runs)
        if name is not None
    ]
    if any(_panel(title).band for title in titles):
        key.append(Patch(label="healthy range", **_SHADE))
    if key:
        across = max(1, min(len(key), 110 // (max(len(each.get_label()) for each in key) + 8)))
        canvas.legend(
            handles=key, loc="outside lower center", ncols=across, fontsize=9, frameon=False
        )
    return canvas


def draw_measurement(
    ax: Axes, label: str, steps: np.ndarray, values: np.ndarray, level: float | None,
    meaning: str, log: bool,
) -> Figure:  # fmt: skip
    """The small picture of a finding: one curve, and perhaps a level to hold it against."""
    _draw(ax, steps, values, label in ("return", "reward per step"), True, series_style(0))
    if level is not None:
        ax.axhline(level, color=COLOURS["limit"], lw=1, ls=(0, (4, 3)), label=meaning)
        ax.legend(
            fontsize=8, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.96), borderpad=0
        )
    ax.update_datalim([(0, 0)], updatey=not log)  # or a slight change would fill the picture
    _scale(ax, log)
    ax.set_xlabel("steps", fontsize=9)
    ax.set_ylabel(label, fontsize=9)
    root = ax.get_figure(root=True)
    assert root is not None
    return root


def _panel(title: str) -> Panel:
    other = STEP if title == "step_norm" else LOSS if title.endswith("_loss") else Panel()
    return PANELS.get(title, other)


def _measurements(run: Run) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """(steps, values) for each panel. A run with few signals shows its losses and steps too."""
    updates, found = run.updates, {}
    if learning_measure(run)[0] == "return":
        found["return"] = run.episode_steps, run.episode_returns
    names = list(updates.signals)
    if run.own_loop or not names:
        names += [*(f"{name}_loss" for name in updates.losses), "step_norm"]
    if updates["staleness"].any():
        names.append("staleness")
    # Returns that are few, or all the same, say nothing of progress.
    returns = run.episode_returns
    if has_reward_curve(run) and (len(returns) < 10 or not np.ptp(returns)):
        names.append("reward_per_step")
    for name in names:
        rows = np.isfinite(updates[name])
        if name == "step_norm":
            rows &= updates["status"] == "applied"
        if rows.any():
            title = "return (signal)" if name == "return" else name
            found[title] = updates["steps"][rows], updates[name][rows]
    return found


def _draw(
    ax: Axes, steps: np.ndarray, values: np.ndarray, mean: bool, spread: bool, style: dict[str, Any]
) -> None:
    finite = np.isfinite(values)
    steps, values = steps[finite], values[finite]
    if not len(values):
        return
    count = len(values) if len(values) <= STRETCHES else min(STRETCHES, len(values) // 5)
    edges = np.linspace(steps.min(), steps.max(), count + 1)[1:-1]
    stretch = np.searchsorted(edges, steps) if count < len(values) else np.arange(count)
    groups = [stretch == each for each in np.unique(stretch)]
    x = [steps[each].mean() for each in groups]
    y = [(np.mean if mean else np.median)(values[each]) for each in groups]
    ax.plot(x, y, lw=1.5, marker="o" if len(x) < 3 else "", ms=3, **style)
    if spread:
        low, high = np.transpose([np.percentile(values[each], [10, 90]) for each in groups])
        ax.fill_between(x, low, high, color=COLOURS["neutral"], alpha=0.2, lw=0)


def _finish(ax: Axes, title: str, panel: Panel) -> None:
    ax.set_title(literal(title), fontsize=10, loc="left", pad=15, fontweight="bold")
    words: dict[str, Any] = {"fontsize": 8.5, "color": COLOURS["ink"], "in_layout": False}
    ax.annotate(panel.healthy, (0, 1), (0, 4), "axes fraction", "offset points", **words)
    drawn = np.concatenate([np.zeros(0), *(np.asarray(line.get_ydata()) for line in ax.lines)])
    wide = len(drawn) and drawn.min() > 0 and drawn.max() > 1000 * drawn.min()
    _scale(ax, panel.log or bool(wide and title not in PANELS))
    low, high = ax.get_ylim()
    if title == "explained_variance":  # it has no floor, and one batch can reach -1000
        ax.set_ylim(-1.1, 1.1)
        for line in ax.lines:
            line.set_ydata(np.maximum(np.asarray(line.get_ydata()), -1))
        if drawn.min() < -1:
            ax.set_yticks([-1, 0, 1], ["≤ −1", "0", "1"])
    elif title == "entropy":  # or a fall of a thousandth would fill the panel
        ax.set_ylim(min(low, -0.04 * abs(high)), high + 0.04 * abs(high))
    elif panel.band:
        bottom, top = panel.band
        if ax.get_yscale() == "log":
            low, high = min(low, bottom or top / 10) / 2, max(high, top) * 2
        else:
            low, high = -0.04 * max(high, top), max(high, 1.25 * top)
        ax.axhspan(bottom or low, top, zorder=0, **_SHADE)
        ax.set_ylim(low, high)


def _scale(ax: Axes, log: bool) -> None:
    curves = [np.asarray(line.get_ydata()) for line in ax.lines]
    if not curves:
        ax.text(0.5, 0.5, "no episode has ended", ha="center", fontsize=9, transform=ax.transAxes)
    if log and any((each > 0).any() for each in curves):
        values = np.concatenate(curves)
        top = values.max()
        floor = max(values[values > 0].min(), top * 1e-40)
        for line, each in zip(ax.lines, curves, strict=True):
            line.set_ydata(np.maximum(each, floor))  # 0 has no place on this axis
        ax.set_yscale("log")
        margin = max(2, math.sqrt(100 * floor / top))  # room for two powers of ten
        ax.set_ylim(floor / margin, top * margin)
        ax.yaxis.set_major_locator(LogLocator(numticks=5))
        ax.yaxis.set_minor_locator(NullLocator())
    else:
        ax.yaxis.set_major_locator(MaxNLocator(4))
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
