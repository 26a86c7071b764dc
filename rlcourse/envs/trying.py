"""Try an environment before training, for what its spaces do not tell."""

import contextlib
import dataclasses
import itertools
import math
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces, wrappers

from rlcourse.envs.lasting import layers, same_dice
from rlcourse.envs.observations import Entry
from rlcourse.envs.reading import Reading
from rlcourse.envs.spaces import Adapted

OLD_INTERFACE = (
    "This environment has the old Gym interface: {}. In Gymnasium, reset(seed=None, options=None) "
    "returns (observation, info) and step returns (observation, reward, terminated, truncated, "
    "info). Change it to that, or wrap it in shimmy.GymV21CompatibilityV0."
)
STEPS, SECONDS = 30, 1.0  # of one trial: whichever comes first
LARGEST_CODE = 31  # a picture with nothing brighter would be all but black


def try_one_step(env: Adapted) -> np.ndarray:
    """Refuse what does not reset and step as Gymnasium's should. Returns the first observation."""
    try:
        start = env.env.reset(seed=0)
    except TypeError as error:
        if "unexpected keyword" not in str(error):
            raise
        raise TypeError(OLD_INTERFACE.format("reset takes no seed or no options")) from None
    if not (isinstance(start, tuple) and len(start) == 2 and isinstance(start[1], dict)):
        raise TypeError(OLD_INTERFACE.format("reset returns only the observation"))
    seen = np.array(env.begin(*start)[0])
    action: Any = np.zeros(env.action_space.shape, env.action_space.dtype)
    if env.illegal is not None:
        action = env.actions.any_legal(np.random.RandomState(0), env.illegal)
    try:
        values = len(env.env.step(env.decode(action if np.ndim(action) else int(action))))
    except ValueError as error:  # a wrapper unpacked the result before we could
        if "expected 5, got 4" not in str(error):
            raise
        values = 4
    if values != 5:
        raise TypeError(OLD_INTERFACE.format(f"step returns {values} values"))
    return seen


def trace(env: Adapted) -> np.ndarray:
    """A few numbers for each step of one fixed play."""
    rows = []
    with same_dice():
        for seen, *outcome in itertools.islice(_play(env), 1, STEPS + 1):
            rows.append([seen @ np.linspace(1, 2, len(seen)), *outcome])
    return np.array(rows, float)


def trial(env: Adapted) -> list[np.ndarray]:
    """The steps of that play, as far as it gets. An error is left for training to meet."""
    steps, deadline = [], time.monotonic() + SECONDS
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        for seen, *outcome in itertools.islice(_play(env), STEPS + 1):
            steps.append(np.append(seen, outcome))
            if time.monotonic() > deadline:
                break
    return steps


def differ(one: list[np.ndarray], other: list[np.ndarray]) -> bool:
    return not all(map(np.allclose, one, other))


def _play(env: Adapted) -> Iterator[tuple[np.ndarray, float, bool, bool]]:
    rng = np.random.RandomState(0)
    yield np.ravel(env.reset(seed=0)[0]), 0.0, False, False
    while True:
        seen, reward, terminated, truncated, _ = env.step(env.actions.any_legal(rng, env.illegal))
        yield np.ravel(seen), reward, terminated, truncated
        if terminated or truncated:
            env.reset()


def doubts_of_seeding(first: list[Any], twin: list[Any], env: Adapted) -> Iterator[str]:
    """`first` is the trial of `env`, and `twin` that of another one like it."""
    if differ(first, twin):
        yield (
            "A seed does not determine this environment: two of them played differently from the "
            "same seed and actions. So runs will not repeat, and forks are not exact. In reset, "
            "call super().reset(seed=seed), and draw every random number from self.np_random."
        )
    elif not any(isinstance(each, _RUNNING) for each in layers(env.env)) and differ(
        first, trial(env)
    ):
        yield (
            "A seed does not determine this environment: reset with the same seed, it played "
            "differently the second time. It keeps state between episodes, or has a generator that "
            "reset does not seed (use self.np_random). Each worker has its own such state, and "
            "evaluation starts from a copy of worker 0's."
        )


_RUNNING = wrappers.NormalizeObservation | wrappers.NormalizeReward  # they are meant to keep state


def settled(env: Adapted, steps: list[np.ndarray]) -> tuple[Reading, list[str]]:
    """The reading that fits what was seen in these steps, and what is doubtful about it."""
    kinds, doubts, seen = env.seen.kinds, [], np.array(steps, float)
    for entry in env.seen.entries:
        values = seen[:, entry.start : entry.start + entry.size]
        if entry.chosen:
            continue
        if entry.kind == "pixels" and 0 < values.max() <= LARGEST_CODE:
            kinds[entry.name] = "codes"
            doubts.append(_ask(entry, "codes", "pixels", _CODES.format(int(values.max()))))
        elif entry.kind == "pixels" and (other := _other_axes(entry)):
            taken = "channels last" if other == "channels first" else "channels first"
            doubts.append(
                _ask(entry, taken, other, "either end of its shape could be the channels")
            )
        elif entry.kind == "numbers" and _looks_like_a_picture(entry.space):
            why = "it is shaped like a picture, but does not hold uint8 from 0 to 255"
            doubts.append(_ask(entry, "numbers", "pixels", why))
    origin = env.reading.origin
    if origin is None:
        origin = () if env.seen.pixels else _origin(seen[:, : math.prod(env.seen.space.shape)])
    return dataclasses.replace(env.reading, observations=kinds, origin=origin), doubts


_CODES = "it is declared like a picture, but no value seen was above {}, as in a grid of codes"


def _ask(entry: Entry, taken: str, other: str, why: str) -> str:
    what = f"The observation's {entry.name!r}" if entry.name else "The observation"
    say = [
        f'{{"{entry.name}": "{kind}"}}' if entry.name else f'"{kind}"' for kind in (taken, other)
    ]
    return (
        f'{what}, of shape {entry.space.shape}, is read as "{taken}": {why}. Pass '
        f"observations={say[0]} to confirm that, or observations={say[1]}."
    )


def _other_axes(entry: Entry) -> str | None:
    """The other way to read a picture's three axes, if that is as likely."""
    shape = entry.space.shape or ()
    if len(shape) != 3:
        return None
    first = entry.axes == (1, 2)
    channels, other = (shape[0], shape[2]) if first else (shape[2], shape[0])
    clear = other == shape[1] != channels or channels <= 4 < other or channels <= 8 < other
    return None if clear else "channels last" if first else "channels first"


def _looks_like_a_picture(space: spaces.Space) -> bool:
    if not isinstance(space, spaces.Box) or space.dtype.kind in "bu" or not space.is_bounded():
        return False
    scale = (space.low.min(), space.high.max()) in ((0, 1), (0, 255), (-1, 1))
    return scale and sum(size >= 24 for size in space.shape) >= 2


def _origin(seen: np.ndarray) -> tuple[float, ...]:
    """Each number's first value, if rounding to float32 would lose over a hundredth of its range
    (or, while it is constant, of 1), and 0 for the others. Empty if there is no such number."""
    lost = np.abs(seen - seen.astype(np.float32)).max(axis=0)
    spread = np.ptp(seen, axis=0)
    origin = np.where(lost > 0.01 * np.where(spread > 0, spread, 1), seen[0], 0)
    return tuple(origin.tolist()) if origin.any() else ()
