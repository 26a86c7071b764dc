"""What lesson 15 measures in a run on a maze, and how it shows that over seeds."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from rlcourse.envs import Maze
from rlcourse.envs.moves import MOVE_NAMES
from rlcourse.envs.solver import optimal_values
from rlcourse.maths import checks
from rlcourse.runs.comparison import Comparison, Interval
from rlcourse.views.style import COLOURS, series_style

if TYPE_CHECKING:
    from rlcourse.runs.run import Run

__all__ = [
    "draw_errors",
    "draw_starts",
    "fire_share",
    "interval",
    "learned_q",
    "report",
    "report_rates",
    "resting_q",
    "value_errors",
]

POINTS = 13  # on a curve of errors


def learned_q(run: "Run", weights: np.ndarray | None = None) -> np.ndarray:
    """The Q-values of every cell, [cells, 4], at the end of the run or under `weights`."""
    return run.outputs(range(len(_maze(run).cells)), weights)["q"]


def value_errors(run: "Run") -> np.ndarray:
    """The mean distance of the floor's values from the exact ones, at evenly spaced updates."""
    maze = _maze(run)
    floor = [symbol in "S." for symbol in maze.cells]
    exact = optimal_values(maze, run.agent.discount)
    chosen = np.linspace(0, run.updates.rows - 1, POINTS).astype(int)
    values = [learned_q(run, run.update(index).weights_after).max(axis=1) for index in chosen]
    return np.abs(values - exact)[:, floor].mean(axis=1)


def fire_share(run: "Run") -> float:
    """The fraction of the samples in the last quarter of the run that end in a fire."""
    fires = [symbol == "F" for symbol in _maze(run).cells]
    late = range(3 * run.updates.rows // 4, run.updates.rows)
    return float(np.mean([run.batch(index)["observations"][:, 1] @ fires for index in late]))


def resting_q(maze: Maze, discount: float, alpha: float) -> np.ndarray:
    """Where the Q-values of endless experience settle under priorities without weights, [cells, 4].

    This is value iteration in which each backup finds, by bisection, the value at which the
    outcomes' errors, each weighted by its probability times its priority, add up to 0.
    """
    checks.between("discount", discount, 0, 0.99)
    checks.between("alpha", alpha, 0, 1)
    outcomes = np.zeros((len(maze.cells), 4, 3, 4))  # a move has at most three
    for cell, move in np.ndindex(outcomes.shape[:2]):
        outcomes[cell, move, : len(maze.P[cell][move])] = maze.P[cell][move]
    chances, arrived, rewards, ended = np.moveaxis(outcomes, -1, 0)
    q, change = np.zeros(outcomes.shape[:2]), np.inf
    while change > 1e-8 * np.abs(rewards).max():
        targets = rewards + discount * (1 - ended) * q.max(axis=1)[arrived.astype(int)]
        low, high = targets.min(axis=2), targets.max(axis=2)
        for _ in range(50):
            middle = (low + high) / 2
            errors = targets - middle[..., None]
            rises = (chances * np.abs(errors) ** alpha * errors).sum(axis=2) > 0
            low, high = np.where(rises, middle, low), np.where(rises, high, middle)
        q, change = middle, np.abs(middle - q).max()
    return q


def interval(seeds: ArrayLike) -> Interval:
    """The mean of one number from each seed, with its 95% interval by Student's t."""
    return Comparison(np.zeros(0), {}, {"seeds": np.asarray(seeds, float)}).interval("seeds")


def report(curves: Mapping[str, ArrayLike]) -> None:
    """Print each variant's error averaged over training, and its gap from the first's.

    Variants with the same seed played the same steps, so the gap is taken seed by seed.
    """
    scores = {name: np.asarray(each).mean(axis=1) for name, each in curves.items()}
    first, base = next(iter(scores.items()))
    print(f"Stored: value error averaged over training, {len(base)} seeds, with 95% intervals.")
    print(f"{'':13}{'error':22}minus {first}")
    for name, each in scores.items():
        gap = "" if name == first else f"{interval(each - base):+.2f}"
        own = f"{interval(each):.2f}"
        print(f"{name:13}{own:22}{gap}".rstrip())


def draw_errors(ax: Axes, curves: Mapping[str, Sequence[ArrayLike]], title: str) -> None:
    """Each variant's mean curve of `value_errors`, over a faint one for each of its seeds."""
    for i, (name, seeds) in enumerate(curves.items()):
        done, style = np.linspace(0, 100, POINTS), series_style(i)
        ax.plot(done, np.asarray(seeds).T, color=style["color"], lw=0.6, alpha=0.25)
        ax.plot(done, np.asarray(seeds).mean(axis=0), lw=2, label=name, **style)
    ax.set(title=title, xlabel="% of the updates", ylabel="value error", ylim=(0, 1.05))
    ax.legend(frameon=False, fontsize=9, ncols=3, loc="upper center", columnspacing=1)


def report_rates(result: Mapping[str, Any]) -> None:
    """Print the result of `priorities_by_rate`, with a row for each learning rate."""
    errors = {name: np.array(each) for name, each in result["errors"].items()}
    seeds = next(iter(errors.values())).shape[1]
    print(f"Stored: value error averaged over training, {seeds} seeds, with 95% intervals.")
    print(("learning\n    rate  " + "".join(f"{name:17}" for name in errors)).rstrip())
    for i, rate in enumerate(result["rates"]):
        cells = [_mean_or_failures(each[i]) for each in errors.values()]
        print((f"{rate:8g}  " + "".join(f"{cell:17}" for cell in cells)).rstrip())


def draw_starts(ax: Axes, starts: Mapping[str, ArrayLike], exact: Any, resting: Any) -> None:
    """Each variant's Q-values of one cell, [seeds, 4], beside the exact and the resting ones."""
    moves = np.arange(len(MOVE_NAMES))
    for i, (name, seeds) in enumerate(starts.items()):
        places = np.broadcast_to(moves + 0.22 * (i - (len(starts) - 1) / 2), np.shape(seeds))
        style = series_style(i, marker=True)
        style.update(linestyle="none", markerfacecolor="none")
        ax.plot(places.ravel(), np.ravel(seeds), label=name, **style)
    ax.hlines(exact, moves - 0.4, moves + 0.4, COLOURS["ink"], lw=1.2, label="exact")
    ax.hlines(
        resting, moves - 0.4, moves + 0.4, COLOURS["limit"], ":", label="predicted fixed point"
    )
    ax.set_xticks(moves, MOVE_NAMES)
    ax.set(xlabel="action at the start", ylabel="Q-value", ylim=(0, None))
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))


def _mean_or_failures(seeds: np.ndarray) -> str:
    if failed := np.sum(~(seeds < 1)):
        return f"{failed} diverged"
    mean, _, high = interval(seeds)
    return f"{mean:.2f} ± {high - mean:.2f}"


def _maze(run: "Run") -> Maze:
    if not isinstance(world := getattr(run, "world", None), Maze):
        raise ValueError("Pass a run that was trained on an rl.Maze.")
    return world
