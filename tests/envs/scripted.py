"""Environments that give just what a test needs."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Scripted(gym.Env):
    """Shows `seen(t, rng)` and pays `paid(t)` on step t of an episode of `length`."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, seen, paid=lambda t: 1.0, length=50):
        self.observation_space, self.seen, self.paid, self.length = space, seen, paid, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.seen(0, self.np_random), {}

    def step(self, action):
        self.t += 1
        return (
            self.seen(self.t, self.np_random),
            self.paid(self.t),
            False,
            self.t == self.length,
            {},
        )


class Matching(gym.Env):
    """Shows a random action of its space, and pays 1 for repeating all of it."""

    def __init__(self, space, length=100):
        self.observation_space, self.action_space, self.length = space, space, length

    def _next(self):
        space = self.action_space
        choices = self.np_random.integers(getattr(space, "nvec", 2), size=space.shape)
        self.shown = (choices + getattr(space, "start", 0)).astype(space.dtype)
        return self.shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._next(), {}

    def step(self, action):
        assert action in self.action_space
        self.t, right = self.t + 1, float(np.all(action == self.shown))
        return self._next(), right, False, self.t == self.length, {}


class Doors(gym.Env):
    """Two rooms. In the first, doors 0 and 1 are open and pay 0; in the second, doors 1 and 2 are,
    and pay 1 and 2. The mask is in the info."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(3)
    OPEN = ((1, 1, 0), (0, 1, 1), (0, 0, 0))

    def action_masks(self):
        return np.array(self.OPEN[self.room], np.int8)

    def reset(self, *, seed=None, options=None):
        self.room = 0
        return 0, {"action_mask": self.action_masks()}

    def step(self, action):
        assert self.OPEN[self.room][action], "an illegal action"
        reward, self.room = float(action * self.room), self.room + 1
        return self.room, reward, self.room == 2, False, {"action_mask": self.action_masks()}
