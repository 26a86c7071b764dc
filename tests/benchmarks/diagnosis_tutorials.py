"""Environments as tutorials and students write them: many pay only at a goal, or never end."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


class Hall(gym.Env):
    """Walk right. Arriving pays 1, and there is no time limit, so every return is 1."""

    observation_space, action_space = Discrete(7), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.place, {}

    def step(self, action):
        self.place = max(0, self.place + (1 if action else -1))
        return self.place, float(self.place == 6), self.place == 6, False, {}


class Seek(gym.Env):
    """Reach a target on a grid of 4 by 4. Only that pays, and there is no time limit."""

    observation_space = Dict({name: Box(0, 3, (2,), int) for name in ("agent", "target")})
    action_space = Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cells = self.np_random.choice(16, 2, replace=False)
        self.agent, self.target = (np.array(divmod(cell, 4)) for cell in cells)
        return {"agent": self.agent, "target": self.target}, {}

    def step(self, action):
        self.agent = np.clip(self.agent + [(1, 0), (0, 1), (-1, 0), (0, -1)][action], 0, 3)
        found = np.array_equal(self.agent, self.target)
        return {"agent": self.agent, "target": self.target}, int(found), found, False, {}


class Ledge(gym.Env):
    """Stay on a ledge in the wind. Falling costs 1, and nothing else ends an episode."""

    observation_space, action_space = Box(-2, 2, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0.0
        return np.array([self.place], "f"), {}

    def step(self, action):
        self.place += (0.2 if action else -0.2) + self.np_random.uniform(-0.1, 0.1)
        fell = abs(self.place) > 1
        return np.array([self.place], "f"), -float(fell), fell, False, {}


class Thermostat(gym.Env):
    """Heat a room or let it cool, for ever. Each step costs the distance from comfort."""

    observation_space, action_space = Box(-3, 3, (1,)), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.warmth = self.np_random.uniform(-1, 1)
        return np.array([self.warmth], "f"), {}

    def step(self, action):
        change = 0.3 * (action - 1) + 0.1 * self.np_random.normal()
        self.warmth = min(max(0.98 * self.warmth + change, -3), 3)
        return np.array([self.warmth], "f"), -abs(self.warmth), False, False, {}


class Ring(gym.Env):
    """Run round a ring of six cells, for ever. Each lap pays 1."""

    observation_space, action_space = Discrete(6), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.place, {}

    def step(self, action):
        lap = self.place == 5 and action == 1
        self.place = (self.place + 1) % 6 if action else max(self.place - 1, 0)
        return self.place, float(lap), False, False, {}


class Switched(gym.Env):
    """Sutton and Barto's short corridor. All cells look alike, and in the second the actions are
    swapped, so only a random policy ever arrives. Each step costs 0.1."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.time = 0
        return np.ones(1, "f"), {}

    def step(self, action):
        forward = bool(action) != (self.place == 1)
        self.place, self.time = max(self.place + (1 if forward else -1), 0), self.time + 1
        return np.ones(1, "f"), -0.1, self.place == 3, self.time == 100, {}
