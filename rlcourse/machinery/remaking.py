"""An environment as an id and plain arguments, from which a loaded run can make it again."""

import dataclasses
import json
import types
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from rlcourse.envs.making import EnvSource
from rlcourse.envs.reading import Reading
from rlcourse.envs.spaces import Adapted
from rlcourse.envs.trying import trace

Description = dict[str, Any]


def described(env: Adapted) -> Description | None:
    """The id and arguments that make `env` again, if plain data is enough for that."""
    spec = env.env.spec
    if spec is None or spec.additional_wrappers:
        return None
    arguments = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
    try:
        json.dumps(arguments)
    except (TypeError, ValueError):
        return None
    return {"id": spec.id, "kwargs": arguments, "max_episode_steps": spec.max_episode_steps}


def source_of(description: Description, reading: Reading) -> EnvSource:
    # Only an id that is registered here: Gymnasium would import a module named in any other.
    settings = {key: description[key] for key in ("kwargs", "max_episode_steps")}
    return EnvSource(dataclasses.replace(gym.registry[description["id"]], **settings), reading)


def checked_description(make: Callable[[], Adapted]) -> Description | None:
    """None unless Gymnasium makes this very environment from its id and arguments."""
    with make() as mine, make() as again:
        if not (description := described(mine) or {}):
            return None
        played, source = trace(mine), source_of(description, mine.reading)
        repeats = np.array_equal(played, trace(again))  # or else a seed does not fix it
        with source() as new, source() as used:
            differs = not np.array_equal(played, trace(used))
            if (repeats and differs) or _was_changed(mine, new, used):
                return None
    return description | {"trace": played if repeats else None}


def _was_changed(mine: Adapted, new: Adapted, used: Adapted) -> bool:
    """Whether an attribute differs that playing does not change, as `new` and `used` show."""

    def attributes(env: Adapted) -> dict[str, Any]:
        env.reset(seed=0)
        has_limit = env.env.has_wrapper_attr("_max_episode_steps")
        limit = has_limit and env.env.get_wrapper_attr("_max_episode_steps")
        return vars(env.unwrapped) | {"limit": limit, "spec": None, "render_mode": None}

    ours, fresh, played = map(attributes, (mine, new, used))
    return any(
        _equal(fresh[name], played.get(name)) and not _equal(value, fresh[name])
        if name in fresh
        else hasattr(new.unwrapped, name)  # it hides a method or a constant of the class
        for name, value in ours.items()
    )


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, types.FunctionType):  # a sealed copy is another object
        return one.__code__ == getattr(other, "__code__", None)
    try:
        np.testing.assert_equal(one, other)
    except Exception:
        return False
    return True
