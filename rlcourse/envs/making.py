"""Make environments from whatever the user gave: an id, a function or an environment."""

import copy
import difflib
from typing import Any

import gymnasium as gym
import numpy as np

from rlcourse.envs.spaces import Adapted

_OLD_INTERFACE = (
    "This environment has the old Gym interface: {}. In Gymnasium, reset(seed=None, options=None) "
    "returns (observation, info) and step returns (observation, reward, terminated, truncated, "
    "info). Change it to that, or wrap it in shimmy.GymV21CompatibilityV0."
)


class EnvSource:
    """`source(k)` is an adapted environment for worker k. It can be sent to another process."""

    def __init__(self, env: Any) -> None:
        if isinstance(env, str):
            env = _spec(env)  # an id registered in a notebook is unknown to other processes
        elif not (callable(env) or hasattr(env, "step") or isinstance(env, EnvSpec)):
            raise TypeError(
                'env must be an id such as "CartPole-v1", a function that makes an environment, '
                f"or an environment, not {env!r}."
            )
        self.given = env
        self.name = env.id if isinstance(env, EnvSpec) else ""

    def __call__(self, worker: int = 0) -> Adapted:
        given = self.given
        if isinstance(given, EnvSpec):
            return _adapted(gym.make(given, disable_env_checker=True))
        if callable(given):
            return _adapted(given())
        if worker == 0:
            return _adapted(given, borrowed=True)
        try:
            return _adapted(copy.deepcopy(given))
        except (TypeError, copy.Error) as error:
            raise TypeError(
                f"Each worker needs its own environment, and this one cannot be copied ({error}). "
                "Pass a function that makes one: env=lambda: MyEnv()."
            ) from None

    def tried(self, workers: int = 1) -> Adapted:
        """An environment that has been seen to reset and step as Gymnasium's should."""
        env = self()
        try:
            _try_one_step(env)
            if workers > 1 and callable(self.given):
                with self(1) as other:
                    if other.unwrapped is env.unwrapped:
                        raise ValueError(
                            "The function returns the same environment every time, but each "
                            "worker needs its own. Make it inside: env=lambda: MyEnv()."
                        )
        except BaseException:
            env.close()
            raise
        self.name = env.env.spec.id if env.env.spec else type(env.unwrapped).__name__
        return env


EnvSpec = gym.envs.registration.EnvSpec


def _spec(name: str) -> EnvSpec:
    if name in gym.registry:
        return gym.registry[name]
    try:  # Gymnasium also takes "module:Id" and an id without its version
        env = gym.make(name, disable_env_checker=True)
        env.close()
        return gym.spec(env.spec.id if env.spec else name)
    except (gym.error.Error, ModuleNotFoundError) as error:
        known = {each.lower(): each for each in gym.registry}
        near = difflib.get_close_matches(name.lower(), known, n=1)
        advice = f"Did you mean {known[near[0]]!r}?" if near else f"({error})"
        raise ValueError(
            f"Unknown environment {name!r}. {advice} gymnasium.pprint_registry() lists the ids."
        ) from None


def _adapted(env: Any, borrowed: bool = False) -> Adapted:
    if isinstance(env, gym.vector.VectorEnv):
        raise TypeError("Pass a single environment, not a vector of them; workers= makes several.")
    if not isinstance(env, gym.Env):
        if hasattr(env, "step"):
            raise TypeError(_OLD_INTERFACE.format("it is not a gymnasium.Env"))
        raise TypeError(f"The env function returned {env!r}. It must return a gymnasium.Env.")
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gym.Space):
            raise TypeError(f"The environment needs an {name} from gymnasium.spaces.")
    return Adapted(env, borrowed)


def _try_one_step(env: Adapted) -> None:
    try:
        start = env.env.reset(seed=0)
    except TypeError as error:
        if "unexpected keyword" not in str(error):
            raise
        raise TypeError(_OLD_INTERFACE.format("reset takes no seed or no options")) from None
    if not (isinstance(start, tuple) and len(start) == 2 and isinstance(start[1], dict)):
        raise TypeError(_OLD_INTERFACE.format("reset returns only the observation"))
    shape = np.shape(env.encode(start[0]))
    if shape != env.observation_space.shape:
        raise ValueError(
            f"reset returned an observation of shape {shape}, which is not from the "
            f"observation_space {env.env.observation_space}. Make the two agree."
        )
    first_action = np.zeros(env.action_space.shape) if env.action_space.shape else 0
    try:
        values = len(env.env.step(env.decode(first_action)))
    except ValueError as error:  # a wrapper unpacked the result before we could
        if "expected 5, got 4" not in str(error):
            raise
        values = 4
    if values != 5:
        raise TypeError(_OLD_INTERFACE.format(f"step returns {values} values"))
