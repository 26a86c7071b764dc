"""The picture of lesson 16's stored result: each agent's final return at each delay."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from rlcourse.runs.comparison import Comparison
from rlcourse.views.style import figure, series_style

__all__ = ["compared", "plot_by_delay"]

Scores = Mapping[str, Mapping[str, Sequence[float]]]  # by agent, then by delay: one for each seed


def plot_by_delay(scores: Scores, title: str = "") -> Figure:
    """Each seed as a faint mark, and their mean with its 95% interval."""
    canvas, ax = figure(size=(8.5, 3.2))
    for n, (name, by_delay) in enumerate(scores.items()):
        style, comparison = series_style(n, marker=True), compared(by_delay)
        places = np.arange(len(by_delay)) + 0.24 * (n - (len(scores) - 1) / 2)
        for place, seeds in zip(places, by_delay.values(), strict=True):
            beside = place + np.linspace(0.035, 0.12, len(seeds))
            ax.plot(beside, seeds, **style | {"linestyle": "none"}, ms=3, alpha=0.4)
        mean, low, high = np.transpose([comparison.interval(delay) for delay in by_delay])
        errors = [mean - low, high - mean]
        ax.errorbar(places, mean, errors, **style | {"linestyle": "none"}, capsize=3, label=name)
        ax.set_xticks(range(len(by_delay)), list(by_delay))
    ax.set(xlabel="policy lag, or A3C's staleness", ylabel="return of the final policy")
    ax.set_title(title, fontsize=10)
    canvas.legend(loc="outside right center", frameon=False, fontsize=9)
    return canvas


def compared(scores: Mapping[str, Sequence[float]], measure: str = "return") -> Comparison:
    """Scores alone, for their intervals and differences."""
    arrays = {name: np.array(each) for name, each in scores.items()}
    return Comparison(np.zeros(0), {}, arrays, measure)
