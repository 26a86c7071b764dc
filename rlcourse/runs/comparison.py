"""`Comparison`: variants over random seeds, as curves, intervals and a plain verdict."""

import html
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rlcourse.recording.history import shared_fork_step
from rlcourse.runs.run import Run
from rlcourse.runs.storage import exports
from rlcourse.runs.storage.archive import FilePath

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

POINTS = 40  # on a curve
AVERAGE = "return averaged over training"
AFTER_FORK = "return averaged after the fork"


class Interval(NamedTuple):
    """A mean and its 95% confidence interval. A format applies to each of the three numbers.

    Without one, they get the fewest decimals that show two digits of the interval's width, and on
    which side of zero each end lies.

    >>> Interval(16.02, 15.31, 16.73), Interval(0.703, 0.0175, 1.3885)
    (16.0 (15.3 to 16.7), 0.70 (0.02 to 1.39))
    >>> f"{Interval(0.5, -0.25, 1.25):+.2f}"
    '+0.50 (-0.25 to +1.25)'
    """

    mean: float
    low: float
    high: float

    def __repr__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        spec = spec or self._common_format()
        return "{} ({} to {})".format(*(format(x, spec) if spec else _short(x) for x in self))

    def _common_format(self) -> str:
        """Empty if the interval has no finite width, or would need more than six decimals."""
        width, ends = self.high - self.low, (self.low, self.high)
        for decimals in range(7):
            signs_show = all(round(end, decimals) != 0 or end == 0 for end in ends)
            if 10 <= width * 10**decimals < np.inf and signs_show:
                return f"z,.{decimals}f"
        return ""


@dataclass(repr=False)
class Comparison:
    """`curves` (seeds, points) and `scores` (seeds,) by variant, at the step counts `steps`.

    Intervals are Student's t over seeds, and Welch's for a difference. Each is 95% on its own, so
    among many differences a few false alarms are to be expected.

    A score that is NaN or infinite is missing, and its variant's mean, interval and differences are
    then NaN. The other seeds cannot stand in for it: they are the ones where nothing went wrong.
    """

    steps: np.ndarray
    curves: dict[str, np.ndarray]
    scores: dict[str, np.ndarray]
    measure: str = AVERAGE
    references: dict[str, float] = field(default_factory=dict)
    stored: bool = False  # read from a file, not trained just now
    runs: dict[str, list[Run]] = field(default_factory=dict)
    forks: list[int] = field(default_factory=list)  # for each seed, the step where its runs part
    seed_numbers: dict[str, list[int]] = field(default_factory=dict)  # by default 0, 1, 2, ...
    unfinished: dict[str, int] = field(default_factory=dict)  # runs, if `compare` was stopped early

    @classmethod
    def of(
        cls,
        runs: Mapping[str, Iterable[Run]],
        score: Callable[[Run], float | np.ndarray] | None = None,
        measure: str | None = None,
    ) -> "Comparison":
        """Compare runs that are already trained, or score them in another way."""
        kept = {str(name): list(each) for name, each in runs.items()}
        if not kept or not all(kept.values()):
            raise ValueError('Each variant needs at least one run, as in {"A3C": [run, other]}.')
        last = max(run.steps for each in kept.values() for run in each)
        edges = np.linspace(0, last, POINTS + 1)
        curves = {name: np.array([_curve(r, edges) for r in each]) for name, each in kept.items()}
        forks = _forks(list(kept.values()))
        scores = {
            name: np.array(
                [
                    _number(score(run)) if score else _average(run, forks[k] if forks else 0)
                    for k, run in enumerate(each)
                ]
            )
            for name, each in kept.items()
        }
        measure = measure or ("score" if score else AFTER_FORK if forks else AVERAGE)
        references = next(iter(kept.values()))[0].reference_returns
        steps = (edges[1:] + edges[:-1]) / 2
        numbers = {name: [run.seed for run in each] for name, each in kept.items()}
        return cls(
            steps, curves, scores, measure, references, runs=kept, forks=forks, seed_numbers=numbers
        )

    @property
    def seeds(self) -> int:
        return min(map(len, self.scores.values()))

    def interval(self, name: str) -> Interval:
        """A variant's mean score."""
        return Interval(*map(float, _interval(self._scores(name))))

    def band(self, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A variant's mean curve, with the interval's lower and upper edge."""
        return _interval(self.curves[name])

    def difference(self, name: str, other: str) -> Interval:
        """The mean score of `name` minus that of `other`."""
        from scipy import stats

        a, b = self._scores(name), self._scores(other)
        if not (_is_complete(a) and _is_complete(b)):
            return Interval(np.nan, np.nan, np.nan)
        difference = float(a.mean() - b.mean())
        if min(len(a), len(b)) < 2:
            return Interval(difference, -np.inf, np.inf)
        if np.ptp(a) == np.ptp(b) == 0:
            return Interval(difference, difference, difference)
        with warnings.catch_warnings(action="ignore"):  # SciPy's, if all seeds of one agree
            welch = stats.ttest_ind(a, b, equal_var=False)
        return Interval(difference, *map(float, welch.confidence_interval()))

    @property
    def verdict(self) -> str:
        """Each variant against the first, in words."""
        names = list(self.unfinished or self.scores)
        source = "Stored result. " if self.stored else ""
        lines = [f"{source}{self.measure[:1].upper()}{self.measure[1:]}, with 95% intervals:"]
        for name in names:
            finding = "" if name == names[0] else f" {self._finding(name, names[0])}"
            lines.append(f"{name}: {self._summary(name)}.{finding}")
        if not all(map(_is_complete, self.scores.values())):
            lines.append(_NO_EPISODE if self.measure in (AVERAGE, AFTER_FORK) else _NO_NUMBER)
        if self.unfinished:
            lines.append(_CUT_SHORT)
        if self.seeds < 5:
            lines.append("Fewer than five seeds say little.")
        return "\n".join(lines)

    def to_dataframe(self) -> Any:
        """A pandas DataFrame with a row for each variant and seed."""
        return exports.dataframe(self._columns())

    def to_csv(self, path: FilePath) -> None:
        """Write a table with a row for each variant and seed. A missing score is left empty."""
        exports.write_scores(self._columns(), path)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        from rlcourse.views.curves import draw_comparison

        return draw_comparison(self, ax)

    def __repr__(self) -> str:
        return self.verdict

    def _ipython_display_(self) -> None:
        from IPython.display import display

        head, *lines = map(html.escape, self.verdict.split("\n"))
        items = "".join(f"<li>{line}</li>" for line in lines)
        page = f'<div class="mathjax_ignore tex2jax_ignore">{head}<ul>{items}</ul></div>'
        display(self.plot())
        display({"text/html": page, "text/plain": self.verdict}, raw=True)

    def _summary(self, name: str) -> str:
        if name not in self.scores:
            return "no run has finished"
        scores, unfinished = self._scores(name), self.unfinished.get(name)
        seeds = f"{len(scores)} seed" if len(scores) == 1 else f"{len(scores)} seeds"
        if not _is_complete(scores):
            summary = f"no score for {np.sum(~np.isfinite(scores))} of {seeds}"
        elif len(scores) == 1:
            summary = f"{_short(scores[0])} over 1 seed, which gives no interval"
        else:
            summary = f"{self.interval(name)} over {seeds}"
        return f"{summary}; {unfinished} more did not finish" if unfinished else summary

    def _finding(self, name: str, first: str) -> str:
        if self.unfinished.get(name) or self.unfinished.get(first):
            return f"Not compared with {first}, since runs are unfinished."
        difference = self.difference(name, first)
        if np.isnan(difference.mean):
            return f"Not compared with {first}, since scores are missing."
        if not np.isfinite(difference.low):
            return f"Not compared with {first}, since that takes two seeds of each."
        if difference.low > 0 or difference.high < 0:
            finding = "Higher than" if difference.low > 0 else "Lower than"
        else:
            finding = "No detectable difference from"
        return f"{finding} {first}: the difference in means is {difference}."

    def _columns(self) -> dict[str, list[Any]]:
        columns: dict[str, list[Any]] = {name: [] for name in exports.SCORE_COLUMNS}
        for name in self.scores:
            scores = self._scores(name).tolist()
            columns["variant"] += [name] * len(scores)
            columns["seed"] += map(int, self.seed_numbers.get(name, range(len(scores))))
            columns["score"] += scores
            columns["measure"] += [self.measure] * len(scores)
        return columns

    def _scores(self, name: str) -> np.ndarray:
        if name not in self.scores:
            raise KeyError(f"There is no variant {name!r}, only {list(self.scores)}.")
        return np.asarray(self.scores[name], float)


_NO_EPISODE = (
    "A run has no score if none of its episodes ended, or if a return is not finite. Train for "
    "more steps, or limit the length of an episode."
)
_NO_NUMBER = "A run has no score where `score` gave None, NaN or infinity."
_CUT_SHORT = (
    "Runs that fail or take long may score differently from those that finished. To compare the "
    "finished ones all the same, call rl.Comparison.of(comparison.runs)."
)


def _curve(run: Run, edges: np.ndarray) -> np.ndarray:
    """The mean return of the episodes that ended between each two edges; NaN past the run's end."""
    steps, returns = run.episode_steps, run.episode_returns
    counts = np.histogram(steps, edges)[0]
    if not counts.any():
        return np.full(len(counts), np.nan)
    filled = np.flatnonzero(counts)
    returns = np.where(np.isfinite(returns), returns, np.nan)
    means = np.histogram(steps, edges, weights=returns)[0][filled] / counts[filled]
    return np.where(edges[:-1] < run.steps, np.interp(range(len(counts)), filled, means), np.nan)


def _average(run: Run, after: int = 0) -> float:
    """Averaged over steps, not episodes: short, bad episodes are many."""
    first = after + 0.5 * bool(after)  # an episode that ended on the fork's step is in the past
    if first >= run.steps:
        return np.nan
    return float(_curve(run, np.linspace(first, run.steps, POINTS + 1)).mean())


def _forks(variants: list[list[Run]]) -> list[int]:
    """Where the runs of each seed part. Empty if there is no fork among them."""
    seeds = range(max(map(len, variants)))
    found = [shared_fork_step([runs[k] for runs in variants if k < len(runs)]) for k in seeds]
    known = [steps for steps in found if steps is not None]
    return [min(known) if steps is None else steps for steps in found] if known else []


def _number(score: Any) -> float:
    """The mean of what `score(run)` gave. None and an empty list are NaN."""
    scores = np.asarray(score, float)
    return float(scores.mean()) if _is_complete(scores) else np.nan


def _is_complete(scores: Any) -> bool:
    return bool(np.size(scores) and np.isfinite(np.asarray(scores, float)).all())


def _interval(samples: np.ndarray) -> tuple[Any, Any, Any]:
    from scipy import stats

    samples = np.where(np.isfinite(samples), samples, np.nan)
    mean, n = samples.mean(axis=0), len(samples)
    half_width = (
        stats.t.ppf(0.975, n - 1) * samples.std(axis=0, ddof=1) / n**0.5 if n > 1 else np.inf
    )
    return mean, mean - half_width, mean + half_width


def _short(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
