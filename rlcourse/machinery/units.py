"""Measure an environment's units in random play, and choose the run's `Rescaling`."""

import contextlib
import dataclasses
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

from rlcourse.envs.generators import GlobalGenerators
from rlcourse.envs.lasting import layers
from rlcourse.envs.making import EnvSource
from rlcourse.envs.observations import Entry
from rlcourse.envs.spaces import Adapted
from rlcourse.machinery import stock
from rlcourse.maths import rescaling
from rlcourse.maths.rescaling import Rescaling
from rlcourse.update.experience import Task
from rlcourse.update.server import Recipe

FIRST_STEPS = 200  # enough, if all that they show is ordinary
STEPS = 1_000  # on which a rescaling rests
MOST_STEPS = 20_000  # of looking for a first reward; never more than training itself takes
USUAL_REWARD_SCALE = 0.1  # the default of every agent that has this setting


def measured(agent: Any, task: Task, source: EnvSource, normalise: bool, steps: int) -> Rescaling:
    """It does not depend on the run's seed, so all seeds of a comparison get the same.

    `normalise`: the agent keeps running statistics of the observations, which need nothing more.
    """
    with (
        _spare(source) as env,
        GlobalGenerators(0).in_use(),
        warnings.catch_warnings(action="ignore"),
    ):
        wrapped = {type(layer) for layer in layers(env.env)}
        normalise = normalise or any(issubclass(k, wrappers.NormalizeObservation) for k in wrapped)
        entries = [] if normalise else [e for e in env.seen.entries if _holds_numbers(e)]
        # An output under another name could not be reported in the environment's units.
        scales_rewards = set(agent.heads(task)) <= {"policy", "value", "q"} and not any(
            issubclass(kind, wrappers.NormalizeReward) for kind in wrapped
        )
        seen: list[np.ndarray] = []
        rewards: list[float] = []
        playing = _random_play(env, seen if entries else [], rewards)

        def after(count: int) -> tuple[tuple[float, ...], tuple[float, ...], float]:
            for _ in itertools.islice(playing, count - len(rewards)):
                pass
            factor = _reward_factor(agent, task, rewards) if scales_rewards else 1.0
            return *_of_observations(entries, seen, task.size), factor

        mean, spread, factor = after(FIRST_STEPS if entries or scales_rewards else 0)
        if mean or factor != 1 or (scales_rewards and not any(rewards)):
            mean, spread, factor = after(STEPS)
        if scales_rewards and not any(rewards):
            looking = itertools.islice(playing, max(min(steps, MOST_STEPS) - STEPS, 0))
            factor = _reward_factor(agent, task, rewards) if any(looking) else 1.0

    if mean and _preprocesses(agent, task, np.array(seen[:: len(seen) // 16 + 1])):
        mean = spread = ()
    if not mean and factor == 1:
        return rescaling.NO_RESCALING
    return Rescaling(mean, spread, factor, rescaling.in_reward_units(agent))


@contextlib.contextmanager
def _spare(source: EnvSource) -> Iterator[Adapted]:
    """One that training will not use, unless the user's own object cannot be copied."""
    if not isinstance(source.given, gym.Env):
        with source() as env:
            yield env
        return
    try:
        env = source(1)  # a copy may share a window or a process with the original: do not close
    except TypeError:
        env = source(0)
    yield env


def _random_play(env: Adapted, seen: list[np.ndarray], rewards: list[float]) -> Iterator[float]:
    """Yields each reward. Adds it to `rewards`, and the first observations acted on to `seen`."""
    rng, env.doubts = np.random.RandomState(0), None
    with contextlib.suppress(Exception):  # training meets the same error, and says at which step
        observation, _ = env.reset(seed=0)
        while True:
            if len(seen) < STEPS:
                seen.append(np.array(observation).ravel())
            observation, reward, *ended, _ = env.step(env.actions.any_legal(rng, env.illegal))
            rewards.append(reward)
            yield reward
            if any(ended):
                observation, _ = env.reset()


def _reward_factor(agent: Any, task: Task, rewards: list[float]) -> float:
    scale = rescaling.reward_scale_of(agent)
    scales = (scale, USUAL_REWARD_SCALE) if scale else ()
    return rescaling.reward_factor(np.array(rewards, float), task.continuous, *scales)


def _holds_numbers(entry: Entry) -> bool:
    """Not pixels, codes or one-hot choices, whose size is known."""
    return entry.kind == "numbers" and isinstance(entry.space, spaces.Box)


def _of_observations(
    entries: list[Entry], seen: list[np.ndarray], size: int
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each number's mean and spread. If one is not ordinary, all are rescaled, to stay alike."""
    if not seen:
        return (), ()
    mean, spread, ordinary = np.zeros(size), np.zeros(size), True
    for entry in entries:
        place = slice(entry.start, entry.start + entry.size)
        samples = np.array([each[place] for each in seen], float)
        mean[place], varies = samples.mean(axis=0), _spreads(entry, samples)
        is_flag = np.isin(samples, (0, 1)).all(axis=0) & (varies <= 1)
        ordinary &= rescaling.are_ordinary(mean[place][~is_flag], varies[~is_flag])
        constant = np.maximum(np.abs(mean[place]), 1)  # for lack of a spread
        spread[place] = np.where(is_flag, 0, np.where(varies > 0, varies, constant))
    return ((), ()) if ordinary else (tuple(mean.tolist()), tuple(spread.tolist()))


def _spreads(entry: Entry, samples: np.ndarray) -> np.ndarray:
    """With an estimate, where there is one, for each number that random play never changed."""
    assert isinstance(entry.space, spaces.Box)
    shape, varies = entry.space.shape, np.ptp(samples, axis=0) > 0
    spread = np.where(varies, rescaling.spreads(samples), 0)
    if len(shape) > 2 or (len(shape) == 2 and min(shape) > 8):
        # A picture or a grid. All places in a channel share one scale, which takes them to -1..1.
        sides = entry._replace(kind="pixels").axes
        ranges = np.ptp(samples.reshape(-1, *shape), (0, *(axis + 1 for axis in sides)), None, True)
        ranges = np.where(ranges > 0, ranges, ranges.max())
        return np.broadcast_to(ranges[0] / 2, shape).ravel()
    low, high = entry.space.low.ravel().astype(float), entry.space.high.ravel().astype(float)
    # It starts on a bound, as a stock that is empty or full, so the bounds are meant seriously.
    on_a_bound = ((samples[0] == low) | (samples[0] == high)) & (high - low < 1e30)
    return np.where(on_a_bound & ~varies, (high - low) / 2, spread)


def _preprocesses(agent: Any, task: Task, seen: np.ndarray) -> bool:
    """Whether the user's network changes its inputs, and so was written for these units."""
    observations = task.split(seen.reshape(-1, *task.stored))[0].astype(np.float32)
    reached = _first_inputs(agent, task, observations)
    return reached is None or not np.isin(reached, [0, *observations.ravel()]).all()


def recipe_of(agent: Any, task: Task, workers: int | None) -> Recipe:
    """The agent's own, but without normalising if its network would spoil normalised inputs."""
    recipe = agent.recipe(task, workers)
    if not recipe.normalise:
        return recipe
    normalised = np.random.default_rng(0).standard_normal((64, *task.shape), np.float32)
    reached = _first_inputs(agent, task, normalised)
    if reached is None or not rescaling.are_ordinary(reached.mean(), reached.std()):
        return dataclasses.replace(recipe, normalise=False)
    return recipe


def _first_inputs(agent: Any, task: Task, observations: np.ndarray) -> np.ndarray | None:
    from rlcourse.networks.behaviour import first_inputs  # viewing a run needs no TensorFlow
    from rlcourse.networks.network import build_model

    if stock.is_inherited(agent, "build") and agent.network is None:
        return observations
    return first_inputs(build_model(agent, task, 0), observations)
