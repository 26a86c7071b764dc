"""Measure an environment's units in random play, and choose the run's `Rescaling`."""

import contextlib
import dataclasses
import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation, NormalizeObservation, NormalizeReward

from rlcourse.envs.adapter.observations import PICTURES, Entry
from rlcourse.envs.adapter.persistent_state import layers
from rlcourse.envs.adapter.source import EnvSource
from rlcourse.envs.adapter.wrapper import Adapted
from rlcourse.maths import checks, rescaling
from rlcourse.maths.global_generators import GlobalGenerators
from rlcourse.maths.optimizers import check_optimizer
from rlcourse.maths.rescaling import NO_RESCALING, Rescaling
from rlcourse.maths.scaling import moments_of
from rlcourse.runs import builtin
from rlcourse.update.experience import Task
from rlcourse.update.recipe import Recipe

FIRST_STEPS = 200  # enough, if all that they show is ordinary
STEPS = 1_000  # on which a rescaling rests
MOST_STEPS = 20_000  # of looking for a first reward; never more than training itself takes
SMALLEST_CONTRAST = 64  # between the darkest and the brightest pixel, out of 255
LARGEST_BACKGROUND = 100  # the sum of a picture's mean; more saturates the first layer
MOST_NUMBERS = 30_000_000  # that are kept of the observations, which may be large pictures
USUAL_REWARD_SCALE = 0.1  # the default of every agent that has this setting
_KNOWN_HEADS = {"policy", "action", "value", "q"}


def measured(agent: Any, task: Task, source: EnvSource, normalise: bool, steps: int) -> Rescaling:
    """It does not depend on the run's seed, so all seeds of a comparison get the same.

    `normalise`: the agent keeps running statistics of the observations, which only need a start.
    """
    with (
        GlobalGenerators(0).in_use(),
        _spare_env(source) as env,
        warnings.catch_warnings(action="ignore"),
    ):
        wrapped = {type(layer) for layer in layers(env.env)}
        normalised = any(issubclass(kind, NormalizeObservation) for kind in wrapped)
        entries = [] if normalised else [e for e in env.observations.entries if _is_measured(e)]
        # An output under another name could not be reported in the environment's units.
        scales_rewards = set(agent.heads(task)) <= _KNOWN_HEADS and not any(
            issubclass(kind, NormalizeReward) for kind in wrapped
        )
        stacks = [each for each in layers(env.env) if isinstance(each, FrameStackObservation)]
        frames = math.prod(each.stack_size for each in stacks)
        played: list[np.ndarray] = []
        rewards: list[float] = []
        errors: list[Exception] = []
        playing = _random_play(env, played if entries else [], rewards, errors)

        def after(count: int) -> Rescaling:
            for _ in itertools.islice(playing, count - len(rewards)):
                pass
            factor = _reward_factor(agent, task, rewards) if scales_rewards else 1.0
            found = _of_observations(entries, played, task.size, frames)
            return dataclasses.replace(found, reward_factor=factor)

        found = after(FIRST_STEPS if entries or scales_rewards else 0)
        if found != NO_RESCALING or (scales_rewards and not any(rewards)):
            found = after(STEPS)
        looking = itertools.islice(playing, max(min(steps, MOST_STEPS) - STEPS, 0))
        if scales_rewards and not any(rewards) and any(looking):
            found = dataclasses.replace(found, reward_factor=_reward_factor(agent, task, rewards))

    for error in errors:
        checks.warn(
            f"Random play before training failed at step {len(rewards) + 1:,}, so the size of "
            f"observations and rewards is judged from those before. {type(error).__name__}: {error}"
        )
    if found.mean and normalise:
        moments = tuple(map(tuple, moments_of(np.array(played)[:, : task.size]).tolist()))
        found = Rescaling(moments=moments, reward_factor=found.reward_factor)
    elif found.mean and _preprocesses(agent, task, np.array(played[:: len(played) // 16 + 1])):
        found = Rescaling(reward_factor=found.reward_factor)
    if found.reward_factor == 1:
        return found
    return dataclasses.replace(found, in_reward_units=rescaling.in_reward_units(agent))


@contextlib.contextmanager
def _spare_env(source: EnvSource) -> Iterator[Adapted]:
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


def _random_play(
    env: Adapted, played: list[np.ndarray], rewards: list[float], errors: list[Exception]
) -> Iterator[float]:
    """Yields each reward. Adds it to `rewards`, and the first observations acted on to `seen`."""
    rng, env.warnings = np.random.RandomState(0), None
    try:
        observation, _ = env.reset(seed=0)
        while True:
            if len(played) < STEPS and len(played) * np.size(observation) < MOST_NUMBERS:
                played.append(np.array(observation).ravel())
            observation, reward, *ended, _ = env.step(env.actions.any_legal(rng, env.illegal))
            rewards.append(reward)
            yield reward
            if any(ended):
                observation, _ = env.reset()
    except Exception as error:  # training may never take these actions, so it is not refused
        errors.append(error)


def _reward_factor(agent: Any, task: Task, rewards: list[float]) -> float:
    scale = rescaling.reward_scale_of(agent)
    scales = (scale, USUAL_REWARD_SCALE) if scale else ()
    return rescaling.reward_factor(np.array(rewards, float), task.continuous, *scales)


def _is_measured(entry: Entry) -> bool:
    """Not codes or one-hot choices, whose size is known."""
    return entry.kind in ("numbers", *PICTURES) and isinstance(entry.space, spaces.Box)


def _of_observations(
    entries: list[Entry], played: list[np.ndarray], size: int, frames: int
) -> Rescaling:
    """If one number is not ordinary, all are rescaled, so that they stay alike in size."""
    mean, spread = np.zeros(size), np.zeros(size)
    is_pixel, ordinary = np.zeros(size, bool), True
    for entry in entries if played else ():
        place = slice(entry.start, entry.start + entry.size)
        samples = np.array([each[place] for each in played], np.float32)
        is_a_grid = _is_a_grid(entry, frames)
        if not is_a_grid and entry.size % frames == 0:  # stacked frames are in the same units
            samples = np.tile(samples.reshape(-1, entry.size // frames), frames)
        mean[place] = samples.mean(axis=0, dtype=float)
        if entry.kind in PICTURES:
            is_pixel[place], contrast = True, np.ptp(samples)
            spread[place] = contrast / 2 if contrast < SMALLEST_CONTRAST else 0
            continue
        measure = _of_picture if is_a_grid else _of_numbers
        spread[place], are_ordinary = measure(entry, samples, mean[place])
        ordinary &= are_ordinary
    if ordinary:
        spread[~is_pixel] = 0
    if not spread.any():
        return NO_RESCALING
    pixels = tuple((e.start, e.start + e.size) for e in entries if e.kind in PICTURES)
    return Rescaling(tuple(mean.tolist()), tuple(spread.tolist()), pixels)


def _is_a_grid(entry: Entry, frames: int) -> bool:
    shape = (entry.space.shape or ())[1 if frames > 1 else 0 :]
    return len(shape) > 2 or (len(shape) == 2 and min(shape) > 8)


def _of_picture(entry: Entry, samples: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, bool]:
    """The spreads of a float picture or a grid, and whether it is ordinary. All places in a
    channel share one spread, half of its range, also those that random play never changed."""
    shape, (rows, columns) = entry.space.shape or (), entry._replace(kind="pixels").axes
    ranges = np.ptp(samples.reshape(-1, *shape), (0, rows + 1, columns + 1), keepdims=True)[0]
    ranges = np.where(ranges > 0, ranges, ranges.max() or 1)
    spread, own = np.broadcast_to(ranges / 2, shape).ravel(), np.ptp(samples, axis=0)
    spread = np.where(own > 0, np.minimum(spread, 3 * own), spread)  # it may be a table of numbers
    return spread, rescaling.are_ordinary(mean, spread) and np.abs(mean).sum() <= LARGEST_BACKGROUND


def _of_numbers(entry: Entry, samples: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, bool]:
    """Each number's spread, which is 0 for a flag, and whether all are ordinary."""
    assert isinstance(entry.space, spaces.Box)
    low, high = entry.space.low.ravel().astype(float), entry.space.high.ravel().astype(float)
    # One that never changes and lies on a bound, as an empty stock does, may fill its bounds later.
    on_a_bound = ((samples[0] == low) | (samples[0] == high)) & (high - low < 1e30)
    guess = np.where(on_a_bound, (high - low) / 2, 0)
    spread = np.where(np.ptp(samples, axis=0) > 0, rescaling.spreads(samples.astype(float)), guess)
    is_flag = np.isin(samples, (0, 1)).all(axis=0) & (spread <= 1)
    ordinary = rescaling.are_ordinary(mean[~is_flag], spread[~is_flag])
    spread = np.where(spread > 0, spread, np.maximum(np.abs(mean), 1))
    return np.where(is_flag, 0, spread), ordinary


def _preprocesses(agent: Any, task: Task, played: np.ndarray) -> bool:
    """Whether the user's network changes its inputs, and so was written for these units."""
    observations = task.split(played.reshape(-1, *task.stored))[0].astype(np.float32)
    reached = _first_inputs(agent, task, observations)
    return reached is None or not np.isin(reached, [0, *observations.ravel()]).all()


def recipe_of(agent: Any, task: Task, workers: int | None) -> Recipe:
    """The agent's own, but without normalising if its network would spoil normalised inputs."""
    recipe = agent.recipe(task, workers)
    check_optimizer(recipe.optimizer)
    if not recipe.normalise:
        return recipe
    normalised = np.random.default_rng(0).standard_normal((64, *task.shape), np.float32)
    reached = _first_inputs(agent, task, normalised)
    if reached is None or not rescaling.are_ordinary(reached.mean(), reached.std()):
        return dataclasses.replace(recipe, normalise=False)
    return recipe


def _first_inputs(agent: Any, task: Task, observations: np.ndarray) -> np.ndarray | None:
    from rlcourse.networks.behaviour import first_inputs  # viewing a run needs no TensorFlow
    from rlcourse.networks.network import build_models

    if builtin.has_method(agent, "build") and agent.network is None:
        return observations
    acting, *_ = build_models(agent, task, 0).values()
    return first_inputs(acting, observations)
