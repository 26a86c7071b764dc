"""The environments of the diagnosis benchmark's fourth part."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from tests.benchmarks.diagnosis_worlds import Timed


class Errand(Timed):
    """Fetch a parcel from the left end of a street, and take it to the right end. Only delivering
    pays, and there is no time limit."""

    observation_space, action_space, length = Box(0, 1, (6,)), Discrete(2), None

    def begin(self, rng):
        self.place, self.carrying = int(rng.integers(1, 4)), False

    def move(self, action, rng):
        self.place = min(max(self.place + (1 if action else -1), 0), 4)
        self.carrying |= self.place == 0
        delivered = self.carrying and self.place == 4
        return delivered, delivered

    def seen(self):
        return [*np.eye(5)[self.place], self.carrying]


class Lamps(Timed):
    """Toggle four lamps, one at a time, until all are lit. That pays 2; there is no time limit."""

    observation_space, action_space, length = Box(0, 1, (4,)), Discrete(4), None

    def begin(self, rng):
        self.lit = rng.permutation([False, False, *(rng.random(2) < 0.5)])

    def move(self, action, rng):
        self.lit[action] = not self.lit[action]
        return 2 * self.lit.all(), bool(self.lit.all())

    def seen(self):
        return self.lit


class Lock(Timed):
    """Enter a code of four digits within 20 tries. A wrong digit starts it again."""

    observation_space, action_space, length = Box(0, 1, (5,)), Discrete(3), 20

    def begin(self, rng):
        self.entered = 0

    def move(self, action, rng):
        self.entered = self.entered + 1 if action == (2, 0, 1, 1)[self.entered] else 0
        return self.entered == 4, self.entered == 4

    def seen(self):
        return np.eye(5)[self.entered]


class Plates(Timed):
    """Keep three plates spinning, one push at a time. A fall costs 1, and nothing else ends it."""

    observation_space, action_space, length = Box(-1, 1, (3,)), Discrete(3), None

    def begin(self, rng):
        self.spins = rng.uniform(0.6, 1, 3)

    def move(self, action, rng):
        self.spins -= rng.uniform(0.05, 0.25, 3)
        self.spins[action] = 1
        fell = bool(self.spins.min() <= 0)
        return -float(fell), fell

    def seen(self):
        return self.spins


class Crossing(Timed):
    """Give green to one of two queues, for ever. Each waiting car costs 0.1 a step."""

    observation_space, action_space, length = Box(0, 2, (2,)), Discrete(2), None

    def begin(self, rng):
        self.queues = rng.integers(0, 6, 2)

    def move(self, action, rng):
        self.queues[action] = max(self.queues[action] - 2, 0)
        self.queues = np.minimum(self.queues + rng.poisson([1.1, 0.4]), 10)
        return -0.1 * self.queues.sum(), False

    def seen(self):
        return self.queues / 5


class Forage(Timed):
    """Walk along a line, for ever. Food pays 1, and then appears somewhere else."""

    observation_space, action_space, length = Box(-2, 2, (2,)), Discrete(3), None

    def begin(self, rng):
        self.place, self.food = rng.choice(7, 2, replace=False)

    def move(self, action, rng):
        self.place = min(max(self.place + int(action) - 1, 0), 6)
        if ate := self.place == self.food:
            self.food = (self.food + rng.integers(1, 7)) % 7
        return ate, False

    def seen(self):
        return self.place / 3 - 1, (self.food - self.place) / 3


class Cruise(Timed):
    """Match a speed limit that drifts, for ever. One continuous pedal; nearness pays up to 1."""

    observation_space, action_space, length = Box(-2, 2, (2,)), Box(-1, 1, (1,)), None

    def begin(self, rng):
        self.speed, self.limit = rng.uniform(-1, 1, 2)

    def move(self, action, rng):
        self.speed = 0.6 * self.speed + 0.6 * float(action[0])
        self.limit = min(max(0.95 * self.limit + 0.2 * rng.normal(), -1), 1)
        return 1 - min(abs(self.speed - self.limit), 1), False

    def seen(self):
        return self.speed, self.limit


class Haggle(Timed):
    """Name one of four prices to ten customers, whose budgets are seen through noise."""

    observation_space, action_space, length = Box(-3, 4, (1,)), Discrete(4), 10

    def begin(self, rng):
        self.budget = rng.uniform(0, 2.5)
        self.hint = self.budget - 1.25 + 0.1 * rng.normal()

    def move(self, action, rng):
        price = 0.5 * (int(action) + 1)
        reward = price if price <= self.budget else 0
        self.begin(rng)
        return reward, self.time == self.length

    def seen(self):
        return [self.hint]


class Echo(Timed):
    """For eight steps, repeat the sign that was shown one step earlier: +1 or -1."""

    observation_space, action_space, length = Box(-1, 1, (1,)), Discrete(2), 8

    def begin(self, rng):
        self.earlier, self.sign = 1, rng.choice([-1, 1])

    def move(self, action, rng):
        reward = self.earlier * (1 if action else -1)
        self.earlier, self.sign = self.sign, rng.choice([-1, 1])
        return reward, self.time == self.length

    def seen(self):
        return [self.sign]
