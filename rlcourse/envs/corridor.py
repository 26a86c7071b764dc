"""A task that only an agent with memory can solve."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlcourse.envs.base import CourseEnv
from rlcourse.maths import checks


class MemoryCorridor(CourseEnv):
    """A cue in the first cell says whether to turn up (0) or down (1) in the last.

    The right turn pays +1 and the wrong one -1. The corridor carries the agent one cell on at
    every step, whatever it does, so an episode always takes `length` steps. An agent that could
    wait or turn back could store the cue in its own position, and would need no memory.

    The observation is [cue says up, cue says down, fraction of the way walked, at the junction].

    >>> env = MemoryCorridor(length=3)
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[0].tolist()
    [0.0, 0.0, 0.5, 0.0]
    """

    def __init__(self, length: int = 8, *, render_mode: str | None = None):
        self.length = checks.whole("length", length, 2, 1000)
        super().__init__(("up", "down"), self.length, render_mode)
        self.observation_space = gym.spaces.Box(0, 1, (4,), np.float32)
        self.cue = 0
        self._turn: int | None = None

    def world(self) -> list[str]:
        grid = self._grid(self.cue if self.steps == 0 else None)
        grid[0][-1], grid[2][-1] = "GF" if self.cue == 0 else "FG"
        if self._turn is None:
            grid[1][self.steps] = "A"
        else:
            grid[2 * self._turn][-1] = "A"
        return ["".join(row) for row in grid]

    def sketch(self, observation: Any) -> list[str]:
        """What an observation tells the agent, as rows of characters. The cue is ^ or v.

        >>> MemoryCorridor(length=4).sketch([1, 0, 0, 0])
        ['^##.', 'A...', '###.']
        """
        seen = np.asarray(observation, dtype=float)
        if seen.shape != (4,) or not ((seen >= 0) & (seen <= 1)).all():
            raise ValueError(f"A corridor's observation is 4 numbers from 0 to 1, not {seen}.")
        grid = self._grid(int(seen[:2].argmax()) if seen[:2].any() else None)
        grid[1][round(seen[2] * (self.length - 1))] = "A"
        return ["".join(row) for row in grid]

    def reference_returns(self) -> dict[str, float]:
        """The exact mean returns of guessing, the best without memory, and of remembering."""
        return {"random": 0.0, "optimal": 1.0}

    def _grid(self, cue: int | None) -> list[list[str]]:
        grid = [[symbol] * (self.length - 1) + ["."] for symbol in "#.#"]
        if cue is not None:
            grid[2 * cue][0] = "^v"[cue]
        return grid

    def _begin(self) -> None:
        self.cue, self._turn = int(self.np_random.integers(2)), None

    def _act(self, action: int) -> tuple[float, bool]:
        if self.steps < self.length:
            return 0.0, False
        self._turn = action
        return (1.0 if action == self.cue else -1.0), True

    def _observe(self) -> NDArray[np.float32]:
        walked = min(self.steps / (self.length - 1), 1.0)
        observation = np.array([0, 0, walked, walked == 1], dtype=np.float32)
        if self.steps == 0:
            observation[self.cue] = 1
        return observation
