"""Compare variants over seeds: curves, intervals and a plain verdict."""

import contextlib
import html
import os
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rlcourse.machinery import spreading
from rlcourse.maths import checks
from rlcourse.recording.history import parting
from rlcourse.recording.interrupts import explain
from rlcourse.run import Run
from rlcourse.runners.remote.processes import Processes
from rlcourse.runners.remote.ray import Ray
from rlcourse.views.progress import showing_progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

POINTS = 40  # on a curve
AVERAGE = "return averaged over training"
AFTER_FORK = "return averaged after the fork"


class Interval(NamedTuple):
    """A mean and its 95% confidence interval."""

    mean: float
    low: float
    high: float

    def __repr__(self) -> str:
        return "{} ({} to {})".format(*map(_short, self))


@dataclass(repr=False)
class Comparison:
    """`curves` (seeds, points) and `scores` (seeds,) by variant, at the step counts `steps`.

    Intervals are Student's t over seeds, and Welch's for a difference. Each is 95% on its own, so
    among many differences a few false alarms are to be expected.
    """

    steps: np.ndarray
    curves: dict[str, np.ndarray]
    scores: dict[str, np.ndarray]
    measure: str = AVERAGE
    references: dict[str, float] = field(default_factory=dict)
    stored: bool = False  # read from a file, not trained just now
    runs: dict[str, list[Run]] = field(default_factory=dict)
    forks: list[int] = field(default_factory=list)  # for each seed, the step where its runs part

    @classmethod
    def of(
        cls,
        runs: Mapping[str, Iterable[Run]],
        score: Callable[[Run], float] | None = None,
        measure: str | None = None,
    ) -> "Comparison":
        """Compare runs that are already trained, or score them in another way."""
        kept = {str(name): list(each) for name, each in runs.items()}
        last = max(run.steps for each in kept.values() for run in each)
        edges = np.linspace(0, last, POINTS + 1)
        curves = {name: np.array([_curve(r, edges) for r in each]) for name, each in kept.items()}
        forks = _forks(list(kept.values()))
        scores = {
            name: np.array(
                [
                    float(np.mean(score(run))) if score else _average(run, forks[k] if forks else 0)
                    for k, run in enumerate(each)
                ]
            )
            for name, each in kept.items()
        }
        measure = measure or ("score" if score else AFTER_FORK if forks else AVERAGE)
        references = next(iter(kept.values()))[0].reference_returns
        steps = (edges[1:] + edges[:-1]) / 2
        return cls(steps, curves, scores, measure, references, runs=kept, forks=forks)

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
        gap = float(a.mean() - b.mean())
        if min(len(a), len(b)) < 2:
            return Interval(gap, -np.inf, np.inf)
        if np.ptp(a) == np.ptp(b) == 0:
            return Interval(gap, gap, gap)
        with warnings.catch_warnings(action="ignore"):  # about a variant whose seeds all agree
            welch = stats.ttest_ind(a, b, equal_var=False)
        return Interval(gap, *map(float, welch.confidence_interval()))

    @property
    def verdict(self) -> str:
        """Each variant against the first, in words."""
        first, *others = self.scores
        source = "Stored result. " if self.stored else ""
        lines = [f"{source}{self.measure[:1].upper()}{self.measure[1:]}, with 95% intervals:"]
        for name in self.scores:
            seeds = len(self.scores[name])
            line = f"{name}: {self.interval(name)} over {seeds} seed{'s' * (seeds != 1)}."
            if name in others:
                gap = self.difference(name, first)
                finding = "Higher than" if gap.low > 0 else "Lower than" if gap.high < 0 else ""
                finding = finding or "No detectable difference from"
                line += f" {finding} {first}: the difference in means is {gap}."
            lines.append(line)
        if self.seeds < 5:
            lines.append("Fewer than five seeds say little.")
        return "\n".join(lines)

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

    def _scores(self, name: str) -> np.ndarray:
        if name not in self.scores:
            raise KeyError(f"There is no variant {name!r}, only {list(self.scores)}.")
        return self.scores[name]


def compare(
    variants: Mapping[str, Callable[[int], Run]],
    seeds: int | Iterable[int] = 5,
    *,
    score: Callable[[Run], float] | None = None,
    measure: str | None = None,
    runner: Processes | Ray | None = None,
    progress: bool = True,
) -> Comparison:
    """Call each `f(seed) -> Run` for seeds 0 to `seeds` - 1, and compare each with the first.

    A run's score is its return averaged over training, unless `score(run)` gives another, such as
    `rl.Run.evaluate`; `measure` names it. If any run is a fork, the average leaves out the past,
    for the other variants too. After an interrupt or an error, `rl.last_run()` is the unfinished
    run and `rl.last_comparison()` compares the finished ones.

    With `runner=rl.Processes()` or `rl.Ray()`, the runs are trained side by side, one to a core,
    with the same results. An unfinished run is then not kept.
    """
    numbers = _check(variants, seeds, score)
    trained: dict[tuple[str, int], Run] = {}
    runs: dict[str, list[Run]] = {}
    jobs = [(name, seed) for seed in numbers for name in variants]
    try:
        with (
            contextlib.closing(_training(variants, jobs, runner)) as results,
            showing_progress("Comparing", 0, len(jobs), "runs", progress) as advance,
        ):
            for (name, seed), run in results:
                _check_result(run, name, runs.get(name, []))
                trained[name, seed] = run
                runs = {  # in the order asked for, whichever finished first
                    each: kept
                    for each in variants
                    if (kept := [trained[each, s] for s in numbers if (each, s) in trained])
                }
                if advance:
                    advance(len(trained))
        return Comparison.of(runs, score, measure)
    except BaseException as error:
        _cut_short[:] = [(runs, score, measure)] if runs else []
        if runs:
            finished = sum(map(len, runs.values()))
            explain(error, f"rl.last_comparison() has the {finished} finished runs.")
        raise


def _training(
    variants: Mapping[str, Callable[[int], Run]], jobs: list[tuple[str, int]], runner: Any
) -> Generator[tuple[tuple[str, int], Run], None, None]:
    if runner is None:
        return spreading.in_turn(variants, jobs)
    spreading.check_runner(runner)
    return spreading.spread(runner, variants, jobs)


_cut_short: list[Any] = []


def last_comparison() -> Comparison:
    """The finished runs of the latest `compare` that was interrupted or met an error."""
    if not _cut_short:
        raise LookupError("No comparison has been cut short after finishing a run.")
    return Comparison.of(*_cut_short[0])


def _check(variants: Any, seeds: Any, score: Any) -> list[int]:
    example = '{"A3C": lambda seed: rl.train(rl.A3C(), "CartPole-v1", 20_000, seed=seed)}'
    if not isinstance(variants, Mapping) or not variants:
        raise TypeError(f"compare takes named functions of the seed, as in {example}.")
    for name, make in variants.items():
        checks.function(f"The variant {name!r}", make, "lambda seed: rl.train(..., seed=seed)")
    if score is not None:
        checks.function("score", score, "rl.Run.evaluate")
    if isinstance(seeds, Integral) or not np.iterable(seeds):
        checks.whole("seeds", seeds)
        seeds = range(seeds)
    numbers = list(seeds)
    for seed in numbers:
        checks.whole("A seed", seed, least=0)
    if not numbers or len(set(numbers)) < len(numbers):
        raise ValueError(f"seeds must be a count, or a list of different seeds, not {numbers}.")
    return numbers[: int(os.environ.get("RLCOURSE_MAX_SEEDS", len(numbers)))]


def _check_result(run: Any, name: str, earlier: list[Run]) -> None:
    if not hasattr(run, "episode_returns"):
        raise TypeError(f"The variant {name!r} returned {run!r}. It must return rl.train's run.")
    if any(run.seed == other.seed for other in earlier):
        forked = getattr(run, "branch", None)  # under its parent's own seed, a fork has its dice
        call = "run.fork(..., seed=100 + seed)" if forked else "rl.train(..., seed=seed)"
        raise ValueError(
            f"The variant {name!r} trained with seed {run.seed} twice, which would make its "
            f"interval falsely narrow. Pass the seed on: lambda seed: {call}."
        )


def _curve(run: Run, edges: np.ndarray) -> np.ndarray:
    """The mean return of the episodes that ended between each two edges; NaN past the run's end."""
    steps, returns = run.episode_steps, run.episode_returns
    counts = np.histogram(steps, edges)[0]
    if not counts.any():
        return np.full(len(counts), np.nan)
    filled = np.flatnonzero(counts)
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
    found = [parting([runs[k] for runs in variants if k < len(runs)]) for k in seeds]
    known = [steps for steps in found if steps is not None]
    return [min(known) if steps is None else steps for steps in found] if known else []


def _interval(samples: np.ndarray) -> tuple[Any, Any, Any]:
    from scipy import stats

    mean, n = samples.mean(axis=0), len(samples)
    reach = stats.t.ppf(0.975, n - 1) * samples.std(axis=0, ddof=1) / n**0.5 if n > 1 else np.inf
    return mean, mean - reach, mean + reach


def _short(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
