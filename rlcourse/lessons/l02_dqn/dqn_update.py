"""One DQN update, opened: its minibatch, its TD targets, and its effect on a grid's Q-values."""

import functools
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
import numpy as np
from matplotlib.axes import Axes

from rlcourse.envs import GridWorld, Maze
from rlcourse.maths.clipping import norm
from rlcourse.views.canvas import View
from rlcourse.views.grids import draw_q_values, draw_values, outline
from rlcourse.views.style import COLOURS

if TYPE_CHECKING:
    from rlcourse.recording.update import Update
    from rlcourse.runs.run import Run

__all__ = ["DQNUpdate"]

_TITLES = {
    "change": "after minus before",
    "after": "Q-values after",
    "target network": "the target network's Q-values",
    "lag": "before minus target network",
}


class DQNUpdate(View):
    """Any update of a DQN run on the maze or the fully observed gridworld.

    Samples are ranked by the size of their TD error. The grids show the chosen sample's field,
    with the agent put on each cell in turn. `grids` holds those Q-values, [rows, columns, 4].
    In a grid of differences, bold marks the move that was best before the update.
    """

    def __init__(self, run: "Run", update: int = 0) -> None:
        world = getattr(run, "world", None)
        if not isinstance(world, GridWorld | Maze) or getattr(world, "partial", False):
            raise ValueError("DQNUpdate needs a run on the maze or the fully observed gridworld.")
        self.run, self._world = run, world
        self._open = functools.lru_cache(8)(run.update)
        self._grids_of = functools.lru_cache(64)(self._q_values)
        first = self._open(update)
        if np.ndim(first.details.get("TD_errors", 0)) != 1:
            raise ValueError(f"DQNUpdate needs a run of rl.DQN, not {type(run.agent).__name__}.")
        if run.sketch(first.batch["observations"][:1, 0]) is None:
            raise ValueError("A wrapper has changed the observations, so they cannot be drawn.")
        self.grids: dict[str, np.ndarray] = {}
        slider = functools.partial(widgets.IntSlider, continuous_update=False)
        controls = {
            "update": slider(first.index, 0, run.updates.rows - 1, layout={"width": "330px"}),
            "sample": slider(1, 1, len(first.batch["actions"]), layout={"width": "240px"}),
            "show": widgets.Dropdown(options=list(_TITLES), layout={"width": "180px"}),
        }
        super().__init__(self._draw, controls, columns=3, size=(8.5, 3.9), width_ratios=(2, 5, 5))

    def _draw(self, axes: Any, update: int, sample: int, show: str) -> str:
        opened = self._open(update)
        errors = opened.details["TD_errors"]
        i = int(np.argsort(-np.abs(errors), kind="stable")[sample - 1])
        seen, action = opened.batch["observations"][i, 0], int(opened.batch["actions"][i, 0])
        rows = self._world.sketch(seen)
        row, column = divmod("".join(rows).index("A"), len(rows[0]))
        grids = self.grids = self._grids_of(update, i)
        free = np.array([[symbol in "A." for symbol in each] for each in rows])

        _draw_batch(axes[0], opened, i)
        # Numbers for four moves are too small to read in a grid of more than five cells a side.
        draw = draw_q_values if max(free.shape) <= 5 else draw_values
        limit = float(np.abs(grids["before"][free]).max())
        draw(axes[1], rows, grids["before"], limit)
        axes[1].set_title("Q-values before", fontsize=10)
        if show in ("change", "lag"):
            unit = _unit(grids[show][free])
            draw_q_values(axes[2], rows, grids[show] / unit, best_of=grids["before"])
            axes[2].set_title(f"{_TITLES[show]} (unit: {unit:g})", fontsize=10)
        else:
            draw(axes[2], rows, grids[show], limit)
            axes[2].set_title(_TITLES[show], fontsize=10)
        for ax in axes[1:]:
            outline(ax, row, column, action, lw=1.5)

        target, reward = opened.details["targets"][i], opened.details["rewards"][i]
        before, after = (grids[name][row, column, action] for name in ("before", "after"))
        moved, behind = (np.abs(grids[name][free]).mean() for name in ("change", "lag"))
        lag = "There is no target network."
        if opened.lagging_read.size:
            distance = norm(opened.weights_read - opened.lagging_read)
            lag = (
                f"Before the update, they differed from the target network's by {behind:.4f} on "
                f"average, with ‖θ − θ⁻‖ = {distance:.3g}."
            )
        return (
            f"Update {update}, sample {sample}: move {self._world.action_names[action]}. "
            f"TD target {target:.3f} = reward {reward:.3g} + discounted next value "
            f"{target - reward:.3f}. TD error {errors[i]:+.3f}.\n"
            f"Its Q went from {before:.3f} to {after:.3f}. "
            f"The field's Q-values moved by {moved:.4f} on average.\n{lag}"
        )

    def _q_values(self, update: int, i: int) -> dict[str, np.ndarray]:
        opened, shape = self._open(update), self._world.shape
        seen = opened.batch["observations"][i, 0]
        everywhere = [self._world.observation_at(r, c, seen) for r, c in np.ndindex(shape)]
        target = opened.lagging_read if opened.lagging_read.size else opened.weights_read
        before, after, behind = (
            self.run.outputs(everywhere, weights)["q"].reshape(*shape, 4)
            for weights in (opened.weights_before, opened.weights_after, target)
        )
        return {
            "before": before,
            "after": after,
            "change": after - before,
            "target network": behind,
            "lag": before - behind,
        }


def _draw_batch(ax: Axes, opened: "Update", chosen: int) -> None:
    """Each sample's target against its Q-value. The height above the diagonal is its TD error."""
    q, targets = opened.details["Q"], opened.details["targets"]
    low, high = np.floor(min(q.min(), targets.min())), np.floor(max(q.max(), targets.max())) + 1
    ax.set(xlim=(low, high), ylim=(low, high), xlabel="Q-value", ylabel="TD target")
    ax.set(xticks=[low, high], yticks=[low, high])
    ax.yaxis.set_label_coords(-0.1, 0.5)  # it stays in the picture when the ticks grow wider
    ax.plot([low, high], [low, high], color=COLOURS["neutral"], lw=0.8, ls="--")
    stems = np.column_stack([q, targets, np.full(len(q), np.nan)])  # one line, broken at each NaN
    ax.plot(q.repeat(3), stems.ravel(), color=COLOURS["value"], lw=0.8)
    ax.plot(q, targets, "o", color=COLOURS["value"], ms=3.5, clip_on=False)
    ax.plot(q[chosen], targets[chosen], "o", mfc="none", mec=COLOURS["ink"], ms=10, mew=1.8)
    ax.set_title(f"the minibatch of {len(q)}", fontsize=10)


def _unit(differences: np.ndarray) -> float:
    """The power of ten that leaves the largest difference with two digits."""
    largest = float(np.abs(differences).max())
    return float(10 ** (np.floor(np.log10(largest)) - 1)) if largest else 1.0
