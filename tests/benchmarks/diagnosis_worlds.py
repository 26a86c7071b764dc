"""Small environments for the diagnosis benchmark, beside Gymnasium's and the course's own."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Reach(gym.Env):
    """Steer a point to the origin in 20 steps. Continuous actions; each step costs its distance."""

    observation_space, action_space = Box(-3, 3, (2,)), Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.uniform(-1, 1, 2), 0
        return self.place.astype("f"), {}

    def step(self, action):
        self.place, self.time = np.clip(self.place + 0.2 * action, -3, 3), self.time + 1
        return self.place.astype("f"), -float(np.hypot(*self.place)), False, self.time == 20, {}


class Catch(gym.Env):
    """Move a paddle under a falling ball: +1 or -1 at the end, on a board of 7 by 5."""

    observation_space, action_space = Box(0, 1, (35,)), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column, self.paddle = 0, int(self.np_random.integers(5)), 2
        return self._board(), {}

    def step(self, action):
        self.row, self.paddle = self.row + 1, min(max(self.paddle + int(action) - 1, 0), 4)
        landed = self.row == 6
        return (
            self._board(),
            landed * (1.0 if self.paddle == self.column else -1.0),
            landed,
            False,
            {},
        )

    def _board(self):
        board = np.zeros(35, "f")
        board[[5 * self.row + self.column, 30 + self.paddle]] = 1
        return board


class Dock(gym.Env):
    """Brake a sliding cart at the origin. One continuous force; nearness pays up to 1 a step."""

    observation_space, action_space = Box(-4, 4, (2,)), Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.speed, self.time = self.np_random.uniform(-1.5, 1.5), 0.0, 0
        return np.array([self.place, self.speed], "f"), {}

    def step(self, action):
        self.speed = 0.9 * self.speed + 0.3 * float(action[0])
        self.place, self.time = min(max(self.place + 0.2 * self.speed, -4), 4), self.time + 1
        seen = np.array([self.place, self.speed], "f")
        return seen, float(np.exp(-4 * self.place**2)), False, self.time == 40, {}
