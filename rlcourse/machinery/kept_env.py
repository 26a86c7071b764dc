"""A run's environment, as it was when training ended."""

import contextlib
import dataclasses
import json
import types
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rlcourse.envs.making import EnvSource
from rlcourse.envs.spaces import Adapted
from rlcourse.recording.sealing import Sealed
from rlcourse.update.experience import Task

Description = dict[str, Any]  # an id and its arguments, as plain data


@dataclasses.dataclass(frozen=True)
class GivenEnv:
    """The user's own, while it is trained on. `sample` is one that was made and tried."""

    make: EnvSource
    sample: Adapted

    @classmethod
    def tried(cls, env: Any, workers: int, task: Task | None = None) -> "GivenEnv":
        source = EnvSource(env)
        sample = source.tried(workers) if task is None else fitting(source, task, workers)
        sample.close()
        return cls(source, sample)

    @property
    def name(self) -> str:
        return self.make.name

    @property
    def references(self) -> dict[str, float]:
        return dict(getattr(self.sample.unwrapped, "reference_returns", dict)())

    def kept(self, in_use: bool) -> "KeptEnv":
        return KeptEnv(self.name, self.make, self.sample, in_use=in_use)

    def differs_from(self, kept: "KeptEnv") -> bool:
        """As far as names and plain arguments tell."""
        mine = described(self.sample)
        return self.name != kept.name or bool(mine and kept.arguments not in (None, mine))


class KeptEnv:
    """`sample` is an environment that `source` has made. A loaded run may have neither.

    If it is `in_use`, training goes on in the original, which must then never be handed out.
    """

    def __init__(
        self,
        name: str = "",
        source: EnvSource | None = None,
        sample: Adapted | None = None,
        references: dict[str, float] | None = None,
        description: Description | None = None,
        in_use: bool = False,
    ) -> None:
        self.in_use, self.arguments = in_use, sample and described(sample)
        self.name, self._references, self._description = name, references, description
        self._given = None if source is None else Sealed(_resolved(source.given))
        spec = sample and sample.unwrapped.spec  # its function may call gym.make with this id
        self._registered = Sealed(_resolved(gym.registry.get(spec.id)) if spec else None)
        bare = sample and sample.unwrapped
        self._world = Sealed(bare if {"reference_returns", "sketch"} & set(dir(bare)) else None)

    @classmethod
    def restored(
        cls, name: str, references: dict[str, float], description: Any, env: Any, task: Task
    ) -> "KeptEnv":
        """A loaded run's: `env`, or else the described one if it is still the same."""
        if env is not None:
            with fitting(source := EnvSource(env), task) as sample:
                return cls(source.name, source, sample)
        with contextlib.suppress(Exception):  # then using the environment asks for env=
            trace = description["trace"]
            with fitting(source := _source_of(description), task) as sample:
                if trace is None or np.allclose(_trace(sample), trace, 1e-4, 1e-4):
                    return cls(name, source, sample, references, description)
        return cls(name, references=references, description=description)

    @property
    def can_be_made(self) -> bool:
        return self._given is not None

    def make(self, worker: int) -> Adapted:
        return self.open()

    def kept(self, in_use: bool) -> "KeptEnv":
        return self

    def open(self) -> Adapted:
        if self._given is None:
            raise LookupError(
                f"This run's environment ({self.name or 'your own'}) was made or changed by code, "
                "and a saved file holds none. Pass it back: rl.load(path, env=...)."
            )
        if self._given.shares(gym.Env):
            if self.in_use:
                raise TypeError(
                    f"This {self.name} cannot be copied, and playing in it would disturb training. "
                    "Train on a function that makes a new one each time: env=lambda: MyEnv()."
                )
            warnings.warn(
                f"This run's {self.name} cannot be copied, so it is used as it is now, with any "
                "change made since training. To avoid that, train on a function that makes it.",
                stacklevel=4,
            )
        spec = self._registered.for_one_use()
        with _registered(spec) if spec else contextlib.nullcontext():
            return EnvSource(self._given.copy() if self.in_use else self._given.for_one_use())()

    @cached_property
    def encode(self) -> Callable[[Any], Any]:
        """From an observation as the environment gives it to what the agent stores."""
        with warnings.catch_warnings(action="ignore"), self.open() as env:
            encode = env.encode
        return encode

    @cached_property
    def world(self) -> Any:
        """The bare environment, if it can draw or rate itself."""
        return self._world.copy()

    def new_world(self) -> Any:
        return self._world.for_one_use()

    @cached_property
    def references(self) -> dict[str, float]:
        if self._references is not None:
            return self._references
        return dict(getattr(self.world, "reference_returns", dict)())

    @cached_property
    def description(self) -> Description | None:
        """None unless Gymnasium makes this very environment from its id and arguments."""
        if self._description is not None or self._given is None:
            return self._description
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            return self._checked_description()
        return None

    def _checked_description(self) -> Description | None:
        with self.open() as mine, self.open() as again:
            description, trace = described(mine), None
            if description is not None:
                trace, source = _trace(mine), _source_of(description)
                repeats = np.array_equal(trace, _trace(again))  # or else a seed does not fix it
                with source() as new, source() as used:
                    differs = not np.array_equal(trace, _trace(used))
                    if (repeats and differs) or _was_changed(mine, new, used):
                        return None
        return description and description | {"trace": trace if repeats else None}


def fitting(source: EnvSource, task: Task, workers: int = 1) -> Adapted:
    """An environment from `source`, if it has the spaces that a run was trained for."""
    made = source.tried(workers)
    if Task.of(made) != task:
        made.close()
        raise ValueError(f"The run was trained for {task}, not {Task.of(made)}.")
    return made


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


def _source_of(description: Description) -> EnvSource:
    # Only an id that is registered here: Gymnasium would import a module named in any other.
    settings = {key: description[key] for key in ("kwargs", "max_episode_steps")}
    return EnvSource(dataclasses.replace(gym.registry[description["id"]], **settings))


@contextlib.contextmanager
def _registered(spec: EnvSpec) -> Iterator[None]:
    """For the moment, its id means what it did in training."""
    now, gym.registry[spec.id] = gym.registry.get(spec.id), spec
    try:
        yield
    finally:
        if now is None:
            del gym.registry[spec.id]
        else:
            gym.registry[spec.id] = now


def _resolved(given: Any) -> Any:
    """An id's entry point may be the name of a class that a later cell defines again."""
    if isinstance(given, EnvSpec) and isinstance(given.entry_point, str):
        creator: Any = load_env_creator(given.entry_point)
        return dataclasses.replace(given, entry_point=creator)
    return given


def _trace(env: Adapted) -> np.ndarray:
    """A few numbers for each step of one fixed play."""
    rng, space, rows = np.random.RandomState(0), env.action_space, []
    env.reset(seed=0)
    for _ in range(30):
        action = rng.uniform(-1, 1, space.shape) if space.shape else rng.randint(space.n)  # type: ignore[attr-defined]
        seen, reward, terminated, truncated, _ = env.step(action)
        flat = np.ravel(seen)
        rows.append([flat @ np.linspace(1, 2, len(flat)), reward, terminated, truncated])
        if terminated or truncated:
            env.reset()
    return np.array(rows, float)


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
