"""A field on which the agent collects goals and avoids fires until time runs out."""

from functools import lru_cache
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlcourse.envs.base import CourseEnv
from rlcourse.envs.drawing import draw, tile
from rlcourse.envs.moves import MOVE_NAMES, destinations
from rlcourse.envs.players import mean_return, nearest_goal_player, random_player
from rlcourse.maths import checks

_OBJECTS = "GGGGFF"
_REWARDS = {"G": 1.0, "F": -1.0, ".": 0.0}
_CHANNELS = "GF#"
_PIXELS = 84
_MAX_SIZE = _PIXELS // 3  # a cell needs three pixels to show a shape

Observation = NDArray[np.uint8]


class GridWorld(CourseEnv):
    """Four goals (+1) and two fires (-1), which reappear on a random free cell when touched.

    Nothing terminates an episode: it is truncated after `max_steps`.

    Args:
        size: the side of the square field.
        partial: show the agent only the 3x3 window round it.
        observation: one of three forms, all uint8 with the channels last.
            "centred": planes of goals, fires and walls, with the agent in the middle, so of side
            2 * size - 1. "planes": goals, fires and the agent, of side `size`. With `partial`,
            both are the window's goals, fires and walls. "pixels": an 84x84 colour picture.

    >>> env = GridWorld(size=3, observation="planes")
    >>> observation, _ = env.reset(seed=0)
    >>> observation.sum(axis=(0, 1)).tolist()
    [4, 2, 1]
    """

    def __init__(
        self,
        size: int = 5,
        *,
        partial: bool = False,
        observation: str = "centred",
        max_steps: int = 50,
        render_mode: str | None = None,
    ):
        super().__init__(MOVE_NAMES, max_steps, render_mode)
        self.size = size = checks.whole("size", size, 3, _MAX_SIZE)
        if partial not in (True, False):
            raise ValueError(f"partial must be True or False, not {partial!r}.")
        if observation not in ("centred", "planes", "pixels"):
            raise ValueError(
                f"observation must be 'centred', 'planes' or 'pixels', not {observation!r}."
            )
        self.partial, self.observation = bool(partial), observation
        self.shape = (size, size)
        self.destinations = destinations(self.shape)
        self.position = 0  # row * size + column
        self.cells = ["."] * size**2  # goals and fires, row by row
        # The same as planes, inside a margin of wall: any view is then one slice.
        self._margin = 1 if partial else size - 1 if observation == "centred" else 0
        self._planes = self._planes_of(self.cells)
        self.observation_space = gym.spaces.Box(
            0, 255 if observation == "pixels" else 1, self._observe().shape, np.uint8
        )

    def world(self) -> list[str]:
        cells = self.cells.copy()
        cells[self.position] = "A"
        return ["".join(cells[at : at + self.size]) for at in range(0, len(cells), self.size)]

    def sketch(self, observation: Any) -> list[str]:
        """An observation as rows of A, G, F, # and dots: the field, or the window if partial.

        The observation may have been flattened, or its pixels scaled to between 0 and 1.
        """
        seen, shape = np.asarray(observation), self.observation_space.shape or ()
        if seen.shape not in (shape, (np.prod(shape),)):
            raise ValueError(f"This gridworld's observations have shape {shape}, not {seen.shape}.")
        seen = seen.reshape(shape)
        if self.observation == "pixels":
            return _read_picture(seen, 3 if self.partial else self.size)
        return self._read_planes(seen)

    def observation_at(self, row: int, column: int, observation: Any = None) -> Observation:
        """What the agent would observe on that cell. The environment is left as it is.

        The goals and fires are the present ones, or those of an earlier full `observation`. One on
        the cell itself is left out, because the agent never shares a cell.
        """
        last = self.size - 1
        position = checks.whole("row", row, 0, last) * self.size
        position += checks.whole("column", column, 0, last)
        if observation is None:
            cells = self.cells.copy()
        elif self.partial:
            raise ValueError(
                "A 3x3 window does not show the rest of the field. "
                "Leave out `observation` to use the field as it is now."
            )
        else:
            cells = list("".join(self.sketch(observation)).replace("A", "."))
        cells[position] = "."
        return self._view(self._planes_of(cells), position)

    def reference_returns(self) -> dict[str, float]:
        """The mean returns of random and of nearest-goal play, over seeded episodes."""
        return dict(_reference_returns(self.size, self.max_steps))

    def _begin(self) -> None:
        chosen = self.np_random.permutation(self.size**2)[: 1 + len(_OBJECTS)].tolist()
        for cell, symbol in enumerate(self.cells):
            if symbol != ".":
                self._put(cell, ".")
        self.position = chosen.pop()
        for cell, symbol in zip(chosen, _OBJECTS, strict=True):
            self._put(cell, symbol)

    def _act(self, action: int) -> tuple[float, bool]:
        self.position = self.destinations[self.position][action]
        touched = self.cells[self.position]
        if touched != ".":
            cell = self.position
            while self.cells[cell] != ".":  # the agent's own cell still counts as taken
                cell = int(self.np_random.random() * len(self.cells))
            self._put(cell, touched)
            self._put(self.position, ".")
        return _REWARDS[touched], False

    def _put(self, cell: int, symbol: str) -> None:
        self.cells[cell] = symbol
        row, column = cell // self.size + self._margin, cell % self.size + self._margin
        self._planes[row, column, 0] = symbol == "G"
        self._planes[row, column, 1] = symbol == "F"

    def _planes_of(self, cells: list[str]) -> Observation:
        side, field = self.size + 2 * self._margin, slice(self._margin, self._margin + self.size)
        symbols = np.full((side, side, 1), "#")
        symbols[field, field, 0] = np.reshape(cells, self.shape)
        return (symbols == np.array(list(_CHANNELS))).astype(np.uint8)

    def _observe(self) -> Observation:
        return self._view(self._planes, self.position)

    def _view(self, planes: Observation, position: int) -> Observation:
        row, column = divmod(position, self.size)
        if self._margin:
            side = 2 * self._margin + 1
            view = planes[row : row + side, column : column + side].copy()
        else:
            view = planes.copy()
            view[row, column, 2] = 1  # no wall is in sight, so this plane shows the agent
        return _picture(self._read_planes(view)) if self.observation == "pixels" else view

    def _read_planes(self, view: NDArray[Any]) -> list[str]:
        alphabet = np.array(list(".GF#" if self._margin else ".GFA"))
        symbols = alphabet[((view > 0) * (1, 2, 3)).max(axis=2)]
        if self._margin:
            symbols[self._margin, self._margin] = "A"
        rows = ["".join(row) for row in symbols.tolist()]
        if self.partial:
            return rows
        return [field for row in rows if (field := row.strip("#"))]


def _frame(side: int) -> tuple[int, slice]:
    """The pixels to a cell, and the stretch of the picture that `side` cells fill."""
    pixels = _PIXELS // side
    edge = (_PIXELS - pixels * side) // 2
    return pixels, slice(edge, edge + pixels * side)


def _picture(rows: list[str]) -> Observation:
    pixels, inside = _frame(len(rows))
    picture = tile("#", _PIXELS).copy()
    picture[inside, inside] = draw(rows, pixels)
    return picture


def _read_picture(picture: NDArray[Any], side: int) -> list[str]:
    """Name each cell after the tile that it is most like."""
    pixels, inside = _frame(side)
    scaled = picture[inside, inside] * (255.0 if picture.max() <= 1 else 1.0)
    cells = scaled.reshape(side, pixels, side, pixels, 3).swapaxes(1, 2)
    symbols = ".GF#A"
    errors = [np.abs(cells - tile(symbol, pixels)).sum(axis=(2, 3, 4)) for symbol in symbols]
    return ["".join(symbols[best] for best in row) for row in np.argmin(errors, axis=0)]


@lru_cache(maxsize=64)
def _reference_returns(size: int, max_steps: int) -> dict[str, float]:
    env = GridWorld(size, max_steps=max_steps)
    episodes = max(10, 250_000 // (size * max_steps))  # fewer where searching takes longer
    return {
        "random": mean_return(env, random_player, episodes),
        "nearest goal": mean_return(env, nearest_goal_player, episodes),
    }
