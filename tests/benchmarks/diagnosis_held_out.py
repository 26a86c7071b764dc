"""The environments of the diagnosis benchmark's last part. No rule was adjusted to them."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from tests.benchmarks.diagnosis_worlds import Timed


class Dial(Timed):
    """Turn a dial of eight positions to 0, by one back, one on or three on. Only that pays, and
    there is no time limit."""

    observation_space, action_space, length = Box(0, 1, (8,)), Discrete(3), None

    def begin(self, rng):
        self.position = int(rng.integers(1, 8))

    def move(self, action, rng):
        self.position = (self.position + (-1, 1, 3)[action]) % 8
        return self.position == 0, self.position == 0

    def seen(self):
        return np.eye(8)[self.position]


class Ladder(Timed):
    """Climb five rungs with alternate hands. The wrong hand slips one down. The top pays 3, and
    there is no time limit."""

    observation_space, action_space, length = Box(0, 1, (6,)), Discrete(2), None

    def begin(self, rng):
        self.rung = 0

    def move(self, action, rng):
        self.rung = max(self.rung + (1 if action == self.rung % 2 else -1), 0)
        return 3 * (self.rung == 5), self.rung == 5

    def seen(self):
        return np.eye(6)[self.rung]


class Battery(Timed):
    """Work or recharge, for ever. Work pays 1 and drains the battery; running flat costs 2."""

    observation_space, action_space, length = Box(0, 1, (1,)), Discrete(2), None

    def begin(self, rng):
        self.charge = rng.uniform()

    def move(self, action, rng):
        if not action:
            self.charge = 1.0
            return 0, False
        self.charge = max(self.charge - rng.uniform(0.1, 0.3), 0)
        return 1 if self.charge else -2, False

    def seen(self):
        return [self.charge]


class Router(Timed):
    """Send each job to one of three servers, for ever. It is done, and pays 1, less often on a
    server that is busy."""

    observation_space, action_space, length = Box(0, 1, (3,)), Discrete(3), None

    def begin(self, rng):
        self.loads = rng.uniform(size=3)

    def move(self, action, rng):
        done = rng.random() > self.loads[action]
        self.loads = np.where(rng.random(3) < 0.3, rng.uniform(size=3), self.loads)
        return done, False

    def seen(self):
        return self.loads


class Putt(Timed):
    """Roll a ball into a hole within six strokes of continuous strength. Only that pays."""

    observation_space, action_space, length = Box(-3, 3, (1,)), Box(-1, 1, (1,)), 6

    def begin(self, rng):
        self.gap = rng.choice([-1, 1]) * rng.uniform(0.4, 1.2)

    def move(self, action, rng):
        self.gap = min(max(self.gap - float(action[0]), -3), 3)
        holed = bool(abs(self.gap) < 0.15)
        return holed, holed

    def seen(self):
        return [self.gap]


class Sieve(Timed):
    """Keep or throw away twelve stones. One that is kept pays a sum of its three features."""

    observation_space, action_space, length = Box(-1, 1, (3,)), Discrete(2), 12

    def begin(self, rng):
        self.stone = rng.uniform(-1, 1, 3)

    def move(self, action, rng):
        reward = action * (self.stone @ [1, -1, 0.5])
        self.begin(rng)
        return reward, self.time == self.length

    def seen(self):
        return self.stone
