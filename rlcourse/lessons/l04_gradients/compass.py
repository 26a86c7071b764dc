"""A gradient buffer turning towards the exact gradient as it fills, drawn on a maze."""

from collections.abc import Mapping
from typing import Any

import ipywidgets as widgets
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike

from rlcourse.envs import MOVE_OFFSETS, Maze
from rlcourse.views.canvas import View
from rlcourse.views.style import COLOURS

__all__ = ["BufferCompass", "buffer_angles"]

_DASHES = {False: "--", True: "-"}  # without and with the baseline
_FLOORS = ListedColormap(["#F3F4F6", "#D1FAE5", "#FFE4D0", "#4B5563"])
_KINDS = {"G": 1, "F": 2, "#": 3}


def buffer_angles(gradients: ArrayLike, exact: ArrayLike) -> np.ndarray:
    """Degrees between `exact` and the sum of the first 1, 2, 3... gradients, for each seed.

    `gradients` has the shape (seeds, episodes, *exact.shape). A sum of zero counts as 90.

    >>> buffer_angles([[[0, 0], [0, 1], [1, 0], [0, -1]]], [2, 0]).round()
    array([[90., 90., 45.,  0.]])
    """
    gradients, exact = np.asarray(gradients, float), np.asarray(exact, float)
    if gradients.shape[2:] != exact.shape or gradients.ndim < 3 or not gradients.size:
        raise ValueError(
            f"gradients has the shape {gradients.shape}, but needs (seeds, episodes) followed by "
            f"the exact gradient's shape, {exact.shape}."
        )
    if not (np.isfinite(gradients).all() and np.isfinite(exact).all()):
        raise ValueError("A gradient holds NaN or infinity. Check the rewards and the policy.")
    if not exact.any():
        raise ValueError("The exact gradient is zero and has no direction. Is a goal within reach?")
    sums = gradients.reshape(*gradients.shape[:2], -1).cumsum(axis=1)
    lengths = np.maximum(np.linalg.norm(sums, axis=-1) * np.linalg.norm(exact), 1e-300)
    return np.degrees(np.arccos(np.clip(sums @ exact.ravel() / lengths, -1, 1)))


class BufferCompass(View):
    """Where a buffer pushes a table of logits, beside where the `exact` gradient does.

    `exact` has the shape (cells, 4). `gradients[bonus, baseline]` holds one such gradient for each
    seed and episode, for every bonus with the baseline off (False) and on (True).
    """

    def __init__(
        self, maze: Maze, exact: ArrayLike, gradients: Mapping[tuple[float, bool], np.ndarray]
    ) -> None:
        self.maze, self.exact, self.gradients = maze, np.asarray(exact, float), dict(gradients)
        if self.exact.shape != (len(maze.cells), 4):
            raise ValueError(
                f"exact has the shape {self.exact.shape}, but this maze needs one number for each "
                f"cell and move: ({len(maze.cells)}, 4)."
            )
        bonuses = sorted({bonus for bonus, _ in gradients})
        if not bonuses or any((bonus, on) not in gradients for bonus in bonuses for on in _DASHES):
            raise ValueError(
                "gradients needs keys (bonus, False) and (bonus, True) for each bonus."
            )
        self.angles = {key: buffer_angles(each, exact) for key, each in gradients.items()}
        seeds, episodes = np.min([each.shape for each in self.angles.values()], axis=0).tolist()
        self._counts = np.unique(np.geomspace(1, episodes, 30).round().astype(int))
        self._dressed = False
        narrow = {"width": "120px"}
        controls = {
            "episodes": widgets.SelectionSlider(options=self._counts.tolist()),
            "baseline": widgets.Checkbox(False, indent=False, layout={"width": "90px"}),
            "bonus": widgets.Dropdown(options=bonuses, layout=narrow),
            "seed": widgets.Dropdown(options=range(seeds), layout=narrow),
        }
        super().__init__(self._draw, controls, columns=2, size=(8.5, 3.4), width_ratios=[1, 1.5])

    def _draw(self, axes: Any, episodes: int, baseline: bool, bonus: float, seed: int) -> str:
        if not self._dressed:
            self._dress(*axes)
        buffer = self.gradients[bonus, baseline][seed, :episodes].sum(axis=0)
        angles = self.angles[bonus, baseline][:, episodes - 1]
        self._draw_maze(axes[0], buffer)
        so_far = self._counts[self._counts <= episodes]  # the rest would give the answer away
        for on, dashes in _DASHES.items():
            shown = self.angles[bonus, on][:, so_far - 1]
            colour = COLOURS["policy" if on == baseline else "neutral"]
            axes[1].plot(so_far, shown.mean(axis=0), dashes, color=colour)
            if on == baseline:
                edges = shown.min(axis=0), shown.max(axis=0)
                axes[1].fill_between(so_far, *edges, color=colour, alpha=0.15, lw=0)
        axes[1].plot(episodes, angles[seed], "o", color=COLOURS["policy"], clip_on=False)

        state = f"points {angles[seed]:.0f}° from the exact gradient"
        return (
            f"After {episodes} episode{'s' * (episodes > 1)} the buffer "
            f"{state if buffer.any() else 'is still zero, which counts as 90°'}. "
            f"Mean of {len(angles)} seeds: {angles.mean():.0f}°."
        )

    def _draw_maze(self, ax: Axes, buffer: np.ndarray) -> None:
        maze = self.maze
        kinds = np.reshape([_KINDS.get(symbol, 0) for symbol in maze.cells], maze.shape)
        edges = [np.arange(count + 1) - 0.5 for count in maze.shape[::-1]]
        ax.pcolormesh(*edges, kinds, cmap=_FLOORS, vmin=0, vmax=3, edgecolors="white")
        rows, columns = np.divmod(np.arange(len(maze.cells)), maze.shape[1])
        for row, column, symbol in zip(rows, columns, maze.cells, strict=True):
            if symbol in "SGF":
                ax.text(column - 0.43, row - 0.43, symbol, va="top", weight="bold")
        style: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "minlength": 0}
        style |= {"headwidth": 3, "headlength": 3, "headaxislength": 2.7}
        arrows = (self.exact, "#B6BCC6", 0.03), (buffer, COLOURS["policy"], 0.011)
        for gradient, colour, width in arrows:
            down, right = _pushes(gradient).T
            ax.quiver(columns, rows, right, down, color=colour, width=width, **style)

    def _dress(self, left: Axes, right: Axes) -> None:
        height, width = self.maze.shape
        left.set(xlim=(-0.75, width - 0.25), ylim=(height - 0.25, -0.75), aspect="equal")
        left.set_axis_off()
        left.set_title("wide grey: exact     thin blue: the buffer", size=10)
        most = max(int(self._counts[-1]), 2)
        ticks = [n for n in (1, 3, 10, 30, 100, 300, 1000, 3000) if n <= most]
        right.set(xscale="log", xlim=(1, most), ylim=(0, 180), yticks=range(0, 181, 45))
        right.set(xlabel="episodes in the buffer", ylabel="angle to the exact gradient (°)")
        right.set_xticks(ticks, [str(n) for n in ticks])
        right.xaxis.set_minor_locator(NullLocator())
        key = "dashed: no baseline     solid: baseline     band: all seeds"
        right.set_title(key, size=10)
        self._dressed = True


def _pushes(gradient: np.ndarray) -> np.ndarray:
    """The net (down, right) way in which a step against the gradient turns each cell's policy."""
    pushes = -gradient @ np.array(MOVE_OFFSETS, float)
    return 0.7 * pushes / max(np.linalg.norm(pushes, axis=1).max(), 1e-300)
