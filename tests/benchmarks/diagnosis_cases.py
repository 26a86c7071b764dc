"""The runs of the diagnosis benchmark: healthy setups, and the faults that are put into them.

A run's cause is known by construction: it is its healthy twin, with the same seed and one fault.
"""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

import rlcourse as rl
from tests.benchmarks import diagnosis_fourth as fourth
from tests.benchmarks import diagnosis_held_out as held_out
from tests.benchmarks import diagnosis_loops as loops
from tests.benchmarks import diagnosis_tutorials as tutorials
from tests.benchmarks import diagnosis_worlds as worlds

ENVIRONMENTS: dict[str, Callable[[], gym.Env]] = {
    "CartPole": lambda: gym.make("CartPole-v1"),
    "Maze": lambda: gym.make("rlcourse/Maze-v0"),
    "Corridor": lambda: gym.make("rlcourse/MemoryCorridor-v0", length=4),
    "Pendulum": lambda: gym.make("Pendulum-v1"),
    "Blackjack": lambda: gym.make("Blackjack-v1"),
    "Reach": worlds.Reach,
    "Acrobot": lambda: gym.make("Acrobot-v1"),
    "GridWorld": lambda: gym.make("rlcourse/GridWorld-v0", size=4),
    "GridWindow": lambda: gym.make("rlcourse/GridWorld-v0", partial=True),
    "FrozenLake": lambda: gym.make("FrozenLake-v1", is_slippery=False),
    "CliffWalking": lambda: gym.make("CliffWalking-v1", max_episode_steps=100),
    "Catch": worlds.Catch,
    "Dock": worlds.Dock,
    "Bandit": worlds.Bandit,
    "Dodge": worlds.Dodge,
    "Stock": worlds.Stock,
    "Chase": worlds.Chase,
    "Majority": worlds.Majority,
    "River": worlds.River,
    "Swing": worlds.Swing,
    "Hall": tutorials.Hall,
    "Seek": tutorials.Seek,
    "Ledge": tutorials.Ledge,
    "Thermostat": tutorials.Thermostat,
    "Ring": tutorials.Ring,
    "Errand": fourth.Errand,
    "Lamps": fourth.Lamps,
    "Lock": fourth.Lock,
    "Plates": fourth.Plates,
    "Crossing": fourth.Crossing,
    "Forage": fourth.Forage,
    "Cruise": fourth.Cruise,
    "Haggle": fourth.Haggle,
    "Echo": fourth.Echo,
    "Dial": held_out.Dial,
    "Ladder": held_out.Ladder,
    "Battery": held_out.Battery,
    "Router": held_out.Router,
    "Putt": held_out.Putt,
    "Sieve": held_out.Sieve,
}
# These have equal returns or none, so their scores are the rewards of each `WINDOW` steps.
UNLIMITED = {
    *("Hall", "Seek", "Ledge", "Thermostat", "Ring"),
    *("Errand", "Lamps", "Plates", "Crossing", "Forage", "Cruise"),
    *("Dial", "Ladder", "Battery", "Router"),
}
WINDOW = 100


@dataclass(frozen=True)
class Setup:
    """An agent that learns an environment in `steps`. `settings` are those not at their default."""

    env: str
    agent: str  # or "policy loop" or "supervised loop", which go through a Recorder
    steps: int
    settings: dict[str, Any] = field(default_factory=dict)


# No environment is in two parts. The rules were written and amended on all but the last, so only
# that says how they do on what is new. To change a rule, add a new last part.
PARTS = {
    "tuning": [
        Setup("CartPole", "A3C", 30_000),
        Setup("CartPole", "DPPO", 12_000),
        Setup("CartPole", "DQN", 10_000),
        Setup("CartPole", "ACER", 6_000),
        Setup("CartPole", "Reinforce", 25_000),
        Setup("CartPole", "policy loop", 15_000),
        Setup("Maze", "A3C", 20_000),
        Setup("Maze", "DQN", 4_000),
        Setup("Maze", "Reinforce", 10_000),
        Setup("Corridor", "DRQN", 3_000),
        Setup("Reach", "A3C", 20_000, {"discount": 0.9}),
        Setup("Reach", "DPPO", 8_000),
        Setup("Reach", "Reinforce", 15_000),
        Setup("Pendulum", "DPPO", 40_000),
        Setup("Blackjack", "DQN", 5_000),
        Setup("Regression", "supervised loop", 500),
    ],
    "second": [
        Setup("Acrobot", "A3C", 25_000),
        Setup("Acrobot", "DPPO", 16_000),
        Setup("Acrobot", "DQN", 10_000),
        Setup("Acrobot", "ACER", 6_000),
        Setup("GridWorld", "DQN", 6_000),
        Setup("GridWorld", "DPPO", 12_000),
        Setup("GridWindow", "DRQN", 5_000),
        Setup("GridWindow", "A3C", 30_000),
        Setup("FrozenLake", "DQN", 4_000),
        Setup("FrozenLake", "Reinforce", 8_000),
        Setup("CliffWalking", "DPPO", 12_000),
        Setup("Catch", "A3C", 18_000),
        Setup("Catch", "Reinforce", 10_000),
        Setup("Catch", "policy loop", 6_000),
        Setup("Dock", "A3C", 20_000),
        Setup("Dock", "Reinforce", 15_000),
        Setup("Classes", "supervised loop", 500),
    ],
    "third": [
        Setup("Bandit", "A3C", 6_000),
        Setup("Bandit", "DQN", 3_000),
        Setup("Bandit", "policy loop", 5_000),
        Setup("Dodge", "A3C", 15_000),
        Setup("Dodge", "ACER", 3_000),
        Setup("Dodge", "DPPO", 10_000),
        Setup("Stock", "DQN", 5_000),
        Setup("Stock", "Reinforce", 15_000),
        Setup("Chase", "A3C", 15_000),
        Setup("Chase", "Reinforce", 10_000),
        Setup("Majority", "DRQN", 3_000),
        Setup("River", "DQN", 3_000),
        Setup("River", "Reinforce", 8_000),
        Setup("Swing", "DQN", 8_000),
        Setup("Swing", "DPPO", 16_000),
    ],
    "tutorials": [
        Setup("Hall", "DQN", 3_000),
        Setup("Seek", "DPPO", 8_000),
        Setup("Ledge", "Reinforce", 8_000),
        Setup("Thermostat", "DQN", 3_000),
        Setup("Ring", "A3C", 10_000),
    ],
    "fourth": [
        Setup("Errand", "DQN", 3_000),
        Setup("Errand", "Reinforce", 10_000),
        Setup("Lamps", "DPPO", 8_000),
        Setup("Lock", "A3C", 15_000),
        Setup("Lock", "Reinforce", 10_000),
        Setup("Plates", "A3C", 15_000),
        Setup("Crossing", "DQN", 4_000),
        Setup("Forage", "A3C", 15_000),
        Setup("Forage", "ACER", 3_000),
        Setup("Cruise", "DPPO", 8_000),
        Setup("Haggle", "A3C", 15_000),
        Setup("Haggle", "policy loop", 6_000),
        Setup("Echo", "DRQN", 3_000),
    ],
    "held out": [
        Setup("Dial", "DQN", 3_000),
        Setup("Ladder", "A3C", 10_000),
        Setup("Ladder", "Reinforce", 6_000),
        Setup("Battery", "DQN", 3_000),
        Setup("Router", "A3C", 10_000),
        Setup("Putt", "DPPO", 6_000),
        Setup("Sieve", "ACER", 2_000),
        Setup("Sieve", "policy loop", 4_000),
    ],
}


@dataclass(frozen=True)
class Change:
    """What is done to a setup. With no field given, nothing."""

    rate: float = 1.0  # times the usual
    length: float = 1.0  # times the usual
    rewards: float = 1.0  # times the true ones
    paid: float = 1.0  # the share of episodes in which rewards reach the agent
    stretch: float = 1.0  # observations are multiplied by this,
    shift: float = 0.0  # and then this is added
    rescale: bool = True  # `train`'s option, without which other units are a fault
    certain: float = 0.0  # the first policy's lead in one logit, or minus its log deviation
    workers: int | None = None
    wait_for: int | None = None
    tolerated: int | None = None  # staleness, beyond which a gradient is dropped
    settings: dict[str, Any] = field(default_factory=dict)  # the agent's

    def __str__(self) -> str:
        given = {name: each for name, each in vars(self).items() if each != vars(Change())[name]}
        given |= given.pop("settings", {})
        return ",".join(f"{name}={each}" for name, each in given.items()) or "unchanged"


def harmless(setup: Setup) -> list[tuple[int, Change]]:
    """(seed, change) for the healthy runs beside the twin, which is unchanged and has seed 0."""
    changes = [Change(), Change(length=0.4), Change(rate=0.5), Change(rate=2)]
    if not setup.agent.endswith("loop"):
        changes.append(Change(rewards=1000, stretch=20, shift=3000))
    return list(enumerate(changes, 1))


def faults(setup: Setup) -> dict[str, list[Change]]:
    """Each cause that can befall this setup, at several doses."""
    agent = setup.agent
    raw = {"normalise": False} if agent == "DPPO" else {}
    found = {
        "rate too high": [Change(rate=each) for each in (10, 30, 100)],
        "rate too low": [Change(rate=each) for each in (0.03, 0.01, 0.001)],
        "observations badly scaled": [
            Change(stretch=100, rescale=False, settings=raw),
            Change(stretch=0.001, rescale=False, settings=raw),
            Change(stretch=1000, rescale=False, settings=raw),
            Change(shift=50, rescale=False, settings=raw),
        ],
        "never stepped": [Change(rate=0)],
    }
    if agent == "supervised loop":
        return found
    found["no reward signal"] = [Change(paid=0), Change(paid=0.01)]
    if agent in ("A3C", "ACER", "DPPO", "policy loop"):
        found["entropy bonus too large"] = [
            Change(settings={"entropy_weight": each}) for each in (0.3, 1.0, 5.0)
        ]
        # A bonus with the wrong sign, or a first policy that is already sure of itself.
        found["policy collapsed"] = [
            Change(settings={"entropy_weight": -0.3}),
            Change(certain=6),
            Change(settings={"entropy_weight": -2.0}),
        ]
    if agent == "Reinforce":
        found["policy collapsed"] = [Change(certain=6), Change(certain=9)]
    if agent == "policy loop":
        return found
    found["never stepped"].append(Change(wait_for=10**6))
    if agent in ("DQN", "DRQN", "ACER"):
        found["never stepped"].append(Change(settings={"warm_up": 10**6}))
    if agent != "Reinforce":
        found["rewards too large"] = [
            Change(rewards=each, rescale=False) for each in (100, 1000, 10_000)
        ]
        # Nothing shrinks a bootstrapped value, or something swells it.
        bare = {"target": None, "double": False} if agent in ("DQN", "DRQN") else {}
        found["values diverge"] = [
            Change(settings={"discount": each} | bare) for each in (1.0, 1.05, 1.2)
        ]
    if agent == "A3C":
        found["too stale"] = [
            Change(workers=64),
            Change(workers=200),
            Change(workers=32, tolerated=0),
        ]
    if agent == "DPPO":
        found["too stale"] = [
            Change(workers=each, wait_for=1, settings={"rollout": 64}) for each in (32, 64)
        ]
    if agent == "Reinforce":
        found["too stale"] = [Change(workers=each, wait_for=1) for each in (32, 100)]
    return found


class Altered(gym.Wrapper):
    """A named environment, with a change to what the agent is given. `true` gains the real return
    of each episode, or of each window."""

    def __init__(self, name: str, change: Change, true: list[float]) -> None:
        env = ENVIRONMENTS[name]()
        if (change.stretch, change.shift) != (1, 0):
            env = gym.wrappers.FlattenObservation(env)
            space = gym.spaces.Box(-np.inf, np.inf, env.observation_space.shape)
            env = gym.wrappers.TransformObservation(
                env, lambda seen: change.stretch * seen.astype("f") + change.shift, space
            )
        super().__init__(env)
        self.change, self.true, self.dice = change, true, np.random.default_rng(0)
        self.by_window = name in UNLIMITED
        self._begin_score()

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.dice = np.random.default_rng(seed)
        if seed is not None or not self.by_window:
            self._begin_score()
        return self.env.reset(seed=seed)

    def step(self, action):
        seen, reward, terminated, truncated, info = self.env.step(action)
        paid = self.factor * reward
        self.total, self.steps = self.total + float(reward), self.steps + 1
        if self.steps == WINDOW if self.by_window else terminated or truncated:
            self.true.append(self.total)
            if self.by_window:
                self._begin_score()
        return seen, paid, terminated, truncated, info

    def _begin_score(self):
        self.total, self.steps = 0.0, 0
        self.factor = self.change.rewards * (self.dice.random() < self.change.paid)


def train(setup: Setup, change: Change, seed: int) -> tuple[rl.Run, list[float]]:
    """The run, and how well it did as it went: true returns, or a supervised loop's -loss."""
    steps, true = round(setup.steps * change.length), []
    if setup.agent == "supervised loop":
        return loops.supervised(setup.env, steps, change, seed)

    def env() -> gym.Env:
        return Altered(setup.env, change, true)

    if setup.agent == "policy loop":
        return loops.policy_gradient(env(), steps, change, seed), true
    agent = _agent(setup, change)
    usual = agent.recipe(rl.Trainer(agent, env, 1, progress=False).run.task, change.workers)
    start, end, _ = usual.optimizer.rate.arguments
    options = {
        "optimizer": rl.Adam(rl.linear(change.rate * start, change.rate * end)),
        "workers": change.workers,
        "chief": change.wait_for and rl.Chief(change.wait_for),
        "on_stale": None if change.tolerated is None else rl.drop_stale(change.tolerated),
        "rescale": change.rescale,
    }
    try:
        with warnings.catch_warnings(action="ignore"):  # that it never stepped is the fault
            run = rl.train(agent, env, steps, seed=seed, progress=False, **options)
    except FloatingPointError:
        run = rl.last_run()
    # The scores before these come from the random play with which `train` tries an environment.
    count = len(run.episode_returns)
    if setup.env in UNLIMITED:
        count = max(run.steps // WINDOW - run.recipe.workers + 1, 0)
    return run, true[len(true) - count :]


def greedy_scores(run: rl.Run, setup: Setup, change: Change) -> list[float]:
    """True scores of the greedy policy, over 3,000 steps."""
    true: list[float] = []
    env, policy = Altered(setup.env, change, true), run.policy(greedy=True)
    seen, _ = env.reset(seed=0)
    for _ in range(3000):
        seen, _, terminated, truncated, _ = env.step(policy(seen))
        if terminated or truncated:
            seen, _ = env.reset()
            policy.reset()
    return true


@functools.cache
def chance(env: str) -> float:
    """The mean score of random play, over 20,000 steps."""
    true: list[float] = []
    played = Altered(env, Change(), true)
    played.action_space.seed(0)
    played.reset(seed=0)
    for _ in range(20_000):
        if any(played.step(played.action_space.sample())[2:4]):
            played.reset()
    return float(np.mean(true))


def _agent(setup: Setup, change: Change) -> Any:
    kind, settings = getattr(rl, setup.agent), setup.settings | change.settings
    refused = settings.get("discount", 0) > 1 or settings.get("entropy_weight", 0) < 0
    if not (refused or change.certain):
        return kind(**settings)

    @dataclasses.dataclass(frozen=True)
    class Faulty(kind):
        """As an agent from a cell might be: nothing checks its settings."""

        def __post_init__(self) -> None:
            pass

        def build(self, task):
            model = kind.build(self, task)
            if change.certain and task.continuous:
                (log_std,) = model.get_layer("policy_std").weights
                log_std.assign(log_std - change.certain)
            elif change.certain:
                model.get_layer("policy").bias.assign(change.certain * np.eye(task.actions)[0])
            return model

    return Faulty(**settings)
