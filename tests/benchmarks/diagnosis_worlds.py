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


class Timed(gym.Env):
    """An episode of at most `length` steps, if any. A subclass has `begin`, `move` and `seen`."""

    length: int | None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.begin(self.np_random)
        return np.array(self.seen(), "f"), {}

    def step(self, action):
        self.time += 1
        reward, terminated = self.move(action, self.np_random)
        return np.array(self.seen(), "f"), float(reward), terminated, self.time == self.length, {}


class Bandit(Timed):
    """Five rounds with four arms. Each arm's noisy pay is one of the four numbers seen."""

    observation_space, action_space, length = Box(-9, 9, (4,)), Discrete(4), 5

    def begin(self, rng):
        self.means = rng.normal(size=4)

    def move(self, action, rng):
        reward = self.means[action] + rng.normal()
        self.begin(rng)
        return reward, self.time == self.length

    def seen(self):
        return self.means


class Dodge(Timed):
    """Change among three lanes as rocks come. Each step survived pays 1."""

    observation_space, action_space, length = Box(0, 1, (9,)), Discrete(3), 60

    def begin(self, rng):
        self.lane, self.rocks = 1, [0, int(rng.integers(3))]

    def move(self, action, rng):
        self.lane = min(max(self.lane + int(action) - 1, 0), 2)
        hit = self.lane == self.rocks[0]
        self.rocks = [self.rocks[1], int(rng.integers(3))]
        return not hit, hit

    def seen(self):
        return np.eye(3)[[self.lane, *self.rocks]].ravel()


class Stock(Timed):
    """Order up to five items a day for an uncertain demand. Sales pay; orders and storage cost."""

    observation_space, action_space, length = Box(0, 4, (2,)), Discrete(6), 30

    def begin(self, rng):
        self.stock, self.demand = 0, rng.uniform(0.5, 3)

    def move(self, action, rng):
        self.stock = min(self.stock + int(action), 20)
        sold = min(self.stock, rng.poisson(self.demand))
        self.stock -= sold
        return 2 * sold - action - 0.2 * self.stock, False

    def seen(self):
        return self.stock / 5, self.demand / 2


class Chase(Timed):
    """Catch a wandering point in three dimensions. Continuous actions; a catch pays 5."""

    observation_space, action_space, length = Box(-3, 3, (3,)), Box(-1, 1, (3,)), 30

    def begin(self, rng):
        self.gap = rng.uniform(-1, 1, 3)

    def move(self, action, rng):
        self.gap = np.clip(self.gap - 0.25 * action + 0.05 * rng.normal(size=3), -3, 3)
        distance = np.linalg.norm(self.gap)
        return (5, True) if distance < 0.3 else (-0.2 * distance, False)

    def seen(self):
        return self.gap


class Majority(Timed):
    """See five coins, one at a time, then say which side came up more: +1 or -1."""

    observation_space, action_space, length = Box(-1, 1, (2,)), Discrete(2), 5

    def begin(self, rng):
        self.coins = rng.choice([-1, 1], 5)

    def move(self, action, rng):
        over = self.time == self.length
        return over * (1 if action == (self.coins.sum() > 0) else -1), over

    def seen(self):
        return self.coins[min(self.time, 4)], self.time / 4


class River(Timed):
    """Swim up six places against a current that sometimes wins. Only arriving pays."""

    observation_space, action_space, length = Box(0, 1, (7,)), Discrete(2), 15

    def begin(self, rng):
        self.place = 0

    def move(self, action, rng):
        self.place = max(self.place + (1 if action and rng.random() < 0.9 else -1), 0)
        return self.place == 6, self.place == 6

    def seen(self):
        return np.eye(7)[self.place]


class Swing(gym.Wrapper):
    """Gymnasium's MountainCar, paid for speed, which is also rescaled to about 1."""

    def __init__(self):
        car = gym.make("MountainCar-v0")
        seen = gym.wrappers.TransformObservation(
            car, lambda o: o * np.float32([1, 15]), Box(-2, 2, (2,))
        )
        super().__init__(seen)

    def step(self, action):
        seen, _, terminated, truncated, info = self.env.step(action)
        return seen, abs(float(seen[1])) - 1, terminated, truncated, info
