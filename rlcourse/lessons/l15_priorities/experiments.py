"""Lesson 15's stored results: where priorities help, their bias, and its correction by weights."""

import functools
from typing import Any

import numpy as np

import rlcourse as rl
from rlcourse.lessons import experiment
from rlcourse.lessons.l15_priorities import agents
from rlcourse.lessons.l15_priorities.agents import Prioritised, Weighted
from rlcourse.lessons.l15_priorities.measures import fire_share, learned_q, value_errors
from rlcourse.runs.comparison import Comparison

VARIANTS: dict[str, Any] = {
    "uniform": functools.partial(Prioritised, alpha=0.0),
    "prioritised": Prioritised,
    "weighted": Weighted,
}
RATES = (4.0, 8.0, 16.0, 32.0)
FEW, MANY = range(5), range(10)

Curves = dict[str, list[np.ndarray]]  # by variant, each seed's `value_errors`


@experiment
def priorities_far_goal() -> Curves:
    return {name: [_far(name, 4.0, seed)[0] for seed in MANY] for name in VARIANTS}


@experiment
def priorities_by_rate() -> dict[str, Any]:
    """By variant, rate and seed, the error averaged over training."""
    errors = {
        name: [[_far(name, rate, seed)[0].mean() for seed in MANY] for rate in RATES]
        for name in VARIANTS
    }
    return {"rates": RATES, "errors": errors}


@experiment
def priorities_tossing_fire() -> dict[str, Any]:
    """The curves with the fire that tosses a coin, and each seed's `fire_share` with both fires."""
    return {
        "errors": {name: [_far(name, 4.0, seed, True)[0] for seed in MANY] for name in VARIANTS},
        "shares": {
            fire: {name: [_far(name, 4.0, seed, *flag)[1] for seed in MANY] for name in VARIANTS}
            for fire, flag in (("steady", ()), ("tossing", (True,)))
        },
    }


@experiment
def priorities_slippery() -> dict[str, list[np.ndarray]]:
    """By variant and seed, the four Q-values of the start. The weights have beta = 1 throughout."""
    kinds = VARIANTS | {"weighted": functools.partial(Weighted, beta=(1.0, 1.0))}
    start = agents.slippery.start
    return {
        name: [learned_q(agents.train_slippery(kind, seed))[start] for seed in FEW]
        for name, kind in kinds.items()
    }


@experiment
def priorities_with_a_network() -> Curves:
    """The far goal again, with rl.DQN's own network, target network and optimizer."""

    def errors(kind: Any, seed: int) -> np.ndarray:
        at_random = rl.epsilon_greedy(1.0)
        agent = kind(discount=0.95, n_steps=1, batch=32, every=8, exploration=at_random)
        return value_errors(rl.train(agent, agents.far, 6_000, seed=seed, progress=False))

    return {name: [errors(kind, seed) for seed in FEW] for name, kind in VARIANTS.items()}


@experiment
def priorities_on_the_gridworld() -> Comparison:
    """Lesson 02's agent and task."""

    def train(kind: Any, seed: int) -> Any:
        agent, adam = kind(discount=0.9, n_steps=1), rl.Adam(rl.linear(2e-3, 1e-4))
        world = "rlcourse/GridWorld-v0"
        return rl.train(agent, world, 8_000, seed=seed, optimizer=adam, progress=False)

    kinds = {"uniform": rl.DQN, "weighted": Weighted}
    return Comparison.of({name: [train(kind, s) for s in FEW] for name, kind in kinds.items()})


@functools.cache
def _far(name: str, rate: float, seed: int, tossing: bool = False) -> tuple[np.ndarray, float]:
    world = agents.TossingFire(agents.far) if tossing else agents.far
    run = agents.train_far(VARIANTS[name], world, rate, seed)
    return value_errors(run), fire_share(run)
