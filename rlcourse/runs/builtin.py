"""The library's own agents, rules, optimizers and runners, by name.

A saved file can name these and nothing else, and only these agents share their compiled code.
"""

import functools
from typing import Any, Literal

from rlcourse.maths import clipping, exploration, optimizers, rules
from rlcourse.runners.remote.processes import Processes
from rlcourse.runners.remote.ray import Ray
from rlcourse.runners.simulated import Simulated
from rlcourse.runners.threads import Threads
from rlcourse.update.recipe import Chief, Recipe

RULES: dict[str, Any] = {
    "boltzmann": exploration.boltzmann,
    "drop_stale": rules.drop_stale,
    "epsilon_greedy": exploration.epsilon_greedy,
    "linear": rules.linear,
    "no_clip": clipping.no_clip,
    "periodic_copy": rules.periodic_copy,
    "scale_by_staleness": rules.scale_by_staleness,
    "separate_clip": clipping.separate_clip,
    "shared_clip": clipping.shared_clip,
    "soft_update": rules.soft_update,
}
PARTS: dict[str, type] = {
    "Adam": optimizers.Adam,
    "Chief": Chief,
    "Processes": Processes,
    "Ray": Ray,
    "Recipe": Recipe,
    "RMSProp": optimizers.RMSProp,
    "SGD": optimizers.SGD,
    "Simulated": Simulated,
    "Threads": Threads,
}
AGENTS = ("A3C", "ACER", "DPPO", "DQN", "DRQN", "PPO", "Reinforce", "SAC")


@functools.cache
def _agents() -> dict[str, type]:
    """Apart, because they import TensorFlow."""
    from rlcourse.agents import a3c, acer, dppo, dqn, drqn, reinforce, sac

    kinds = a3c.A3C, acer.ACER, dppo.DPPO, dqn.DQN, drqn.DRQN, dppo.PPO, reinforce.Reinforce
    return dict(zip(AGENTS, (*kinds, sac.SAC), strict=True))


def class_named(name: str) -> type:
    return (_agents() if name in AGENTS else PARTS)[name]


def is_class(kind: type) -> bool:
    return kind.__name__ in (*AGENTS, *PARTS) and class_named(kind.__name__) is kind


def has_method(agent: Any, name: str, among: tuple[str, ...] = AGENTS) -> bool:
    """Whether the agent's method is that of one of the library's agents, inherited or borrowed."""
    function = getattr(getattr(agent, name, None), "__func__", None)
    return any(function is vars(class_named(kind)).get(name, False) for kind in among)


def action_parts(agent: Any) -> Literal["parts", "product", "joint"]:
    """How an action with several parts is chosen: see `Reading`. Q-values, and the losses of a
    user's agent, need one number for an action."""
    if is_class(type(agent)) and getattr(agent, "continuous", False):
        return "parts"
    has_policy_head = has_method(agent, "build", among=("A3C", "ACER", "DPPO", "Reinforce"))
    return "product" if has_policy_head and getattr(agent, "network", None) is None else "joint"


def is_rule(value: Any) -> bool:
    return isinstance(value, rules.Rule) and RULES.get(value.name, False) is value.maker


def is_agent(agent: Any) -> bool:
    """Whether no code of the user's can reach its network or its losses."""
    return is_class(type(agent)) and all(map(is_rule, filter(callable, vars(agent).values())))
