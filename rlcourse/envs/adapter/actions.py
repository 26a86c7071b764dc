"""Convert any action space to Discrete, MultiDiscrete, or a flat Box from -1 to 1."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlcourse.envs.adapter.guards import InvalidOutput, abbreviated
from rlcourse.envs.adapter.reading import Reading

MAX_ACTIONS = 4096  # the most combinations of an action's parts that count as one Discrete


class Actions:
    """`decode` turns an action from `space` into the environment's. A policy has `size` scores."""

    def __init__(self, space: spaces.Space, reading: Reading) -> None:
        self.given, self.mask = space, reading.action_mask
        self.parts: tuple[int, ...] = ()  # the number of choices in each
        self.separate = False  # whether an action is a row, with one choice for each part
        self.space: spaces.Space
        self.decode: Callable[[Any], Any]
        if isinstance(space, spaces.Discrete):
            start, self.size = int(space.start), int(space.n)
            self.space = spaces.Discrete(self.size)
            self.decode = lambda action: action + start if start else action
        elif isinstance(space, spaces.Box) and not self.mask:
            self.size = math.prod(space.shape)
            self.space, self.box = spaces.Box(-1, 1, (self.size,)), BoxActions(space, reading)
            self.decode = self.box.decode
        elif isinstance(space, spaces.Box):
            raise ValueError(f"action_mask= is for discrete actions, and these are {space}.")
        elif isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
            self._init_multi_part(space, reading.actions)
        else:
            raise ValueError(UNSUPPORTED.format(space))

    def _init_multi_part(self, space: Any, how: str) -> None:
        if isinstance(space, spaces.MultiBinary):
            counts, first = np.full(space.shape, 2), 0
        else:
            counts, first = space.nvec, space.start
        self.parts = parts = tuple(counts.ravel().tolist())
        too_many = math.prod(parts) > MAX_ACTIONS
        if too_many and how == "joint":
            raise ValueError(UNSUPPORTED.format(space))
        self.separate = separate = too_many or how == "parts"
        self.size = len(parts) * max(parts) if separate else math.prod(parts)
        self.space = spaces.MultiDiscrete([*parts]) if separate else spaces.Discrete(self.size)

        def decode(action: Any) -> np.ndarray:
            choices = action if separate else np.unravel_index(action, parts)
            return (np.reshape(choices, space.shape) + first).astype(space.dtype)

        self.decode = decode

    def illegal(self, env: Any, observation: Any, info: Any, ended: bool) -> np.ndarray:
        """True for each score that must not be chosen now. After the end, no mask is needed."""
        if callable(self.mask):
            mask = self.mask(env)
        else:
            holders = [each for each in (info, observation) if isinstance(each, Mapping)]
            mask = next((each["action_mask"] for each in holders if "action_mask" in each), None)
        if mask is None and ended:
            return np.zeros(self.size, bool)
        if mask is None:
            raise InvalidOutput(
                _NO_FUNCTION_MASK if callable(self.mask) else _NO_MASK.format(list(info))
            )
        rows = self._rows(mask)
        if not all(row.any() for row in rows):
            if ended:
                return np.zeros(self.size, bool)
            raise InvalidOutput(
                f"the action mask {abbreviated(mask)}, which leaves no legal action. Put 1 for "
                "legal ones, and end the episode if there is none."
            )
        if not self.separate:
            return ~functools.reduce(np.logical_and.outer, rows).ravel()
        illegal = np.zeros((len(rows), max(self.parts)), bool)
        for place, row in zip(illegal, rows, strict=True):
            place[: len(row)] = ~row
        return illegal.ravel()

    def _rows(self, mask: Any) -> list[np.ndarray]:
        """For each part, which of its choices are legal; or one row for all actions."""
        is_nested = isinstance(mask, tuple | list) and len(mask) > 0 and np.ndim(mask[0]) > 0
        flat = np.concatenate([np.ravel(each) for each in mask]) if is_nested else np.ravel(mask)
        sizes = [sum(self.parts)] if self.parts else []  # one entry for each choice of each part,
        if not self.separate:
            sizes.append(self.size)  # or one for each combination
        is_binary = flat.dtype == bool or ((flat == 0) | (flat == 1)).all()
        if len(flat) not in sizes or not is_binary:
            each = "choice of each part, in order" if self.parts else "action"
            raise InvalidOutput(
                f"the action mask {abbreviated(mask)}. For {self.given} it must be {sizes[0]} "
                f"numbers: for each {each}, 1 if it is legal and 0 if not."
            )
        by_part = self.parts and len(flat) == sizes[0]
        return np.split(flat != 0, np.cumsum(self.parts)[:-1]) if by_part else [flat != 0]

    def allows(self, action: Any, illegal: np.ndarray) -> bool:
        if self.separate:
            return not illegal.reshape(len(self.parts), -1)[range(len(self.parts)), action].any()
        return not illegal[action]

    def any_legal(self, rng: np.random.RandomState, illegal: np.ndarray | None) -> Any:
        """A uniformly random action, among those that are legal."""
        if isinstance(self.space, spaces.Box):
            return rng.uniform(-1, 1, self.size)
        if illegal is None and not self.separate:
            return int(rng.randint(self.size))
        counts = self.parts if self.separate else (self.size,)
        if illegal is None:
            illegal = np.zeros(self.size, bool)
        rows = np.reshape(illegal, (len(counts), -1))
        legal = [np.flatnonzero(~row[:count]) for row, count in zip(rows, counts, strict=True)]
        choices = [int(each[rng.randint(len(each))]) for each in legal]
        return np.array(choices) if self.separate else choices[0]


def is_bounded(space: spaces.Box) -> np.ndarray:
    """For each dimension, whether both bounds are finite. Huge ones stand for none."""
    return np.maximum(np.abs(space.low), np.abs(space.high), dtype=np.float64).ravel() < 1e30


class BoxActions:
    """Scale -1..1 to each dimension's bounds, if both are finite, and clip to the bounds.

    With one bound it is shifted instead. If a new policy's samples all lay beyond that bound, they
    would be clipped to the same action, and the policy gradient would be 0.
    """

    def __init__(self, space: spaces.Box, reading: Reading) -> None:
        self.space, bounded = space, is_bounded(space)
        self.low, self.high = space.low.ravel().astype(float), space.high.ravel().astype(float)
        centre = np.clip(0, self.low, self.high) if reading.centred else 0
        lowest, highest = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
        self.middle = np.where(bounded, (lowest + highest) / 2, centre)
        self.half_range = (highest - lowest) / 2

    def decode(self, action: np.ndarray) -> np.ndarray:
        value = np.minimum(np.maximum(self.middle + self.half_range * action, self.low), self.high)
        if self.space.dtype.kind != "f":
            value = value.round()
        return value.astype(self.space.dtype).reshape(self.space.shape)

    def encode(self, actions: Any) -> np.ndarray:
        """A sequence of the environment's actions as an agent chooses them: flat, from -1 to 1."""
        actions = np.asarray(actions, float)
        if not actions.ndim or actions.size != len(actions) * len(self.middle):
            raise ValueError(
                f"actions must be a sequence of actions of shape {self.space.shape}, but has the "
                f"shape {actions.shape}."
            )
        offsets = actions.reshape(len(actions), -1) - self.middle
        return offsets / np.where(self.half_range, self.half_range, 1)


UNSUPPORTED = (
    "This agent cannot act in {}. Most agents support Discrete actions, and MultiDiscrete or "
    f"MultiBinary ones with up to {MAX_ACTIONS:,} combinations; A3C, PPO, DPPO and Reinforce also "
    "support Box, and any number of combinations. SAC supports only Box. Convert another space "
    "with gymnasium.wrappers.TransformAction."
)
_NO_MASK = (
    'no "action_mask", in its info (which has {}) or in its observation. Put one in the info of '
    "both reset and step, or pass a function: action_mask=lambda env: env.unwrapped.action_masks()."
)
_NO_FUNCTION_MASK = (
    "no mask: the action_mask function returned None. Return 1 for each legal action."
)
