"""What an agent meets: its task, rollouts, and the batches made from them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Batch = dict[str, Any]  # arrays by name; tensors inside `losses`


@dataclass(frozen=True)
class Task:
    """All that an agent is told about its environment."""

    shape: tuple[int, ...]  # of one observation
    dtype: str  # of stored observations: "uint8" or "float32"
    actions: int  # how many to choose from, or how many numbers in one continuous action
    continuous: bool = False
    pixels: bool = False  # images with values from 0 to 255

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @classmethod
    def of(cls, env: Any) -> "Task":
        """Describe an environment with Box observations and Discrete or flat Box actions."""
        seen, done = env.observation_space, env.action_space
        small = seen.dtype.name == "uint8"
        continuous = not hasattr(done, "n")
        return cls(
            shape=tuple(seen.shape),
            dtype="uint8" if small else "float32",
            actions=int(done.shape[0] if continuous else done.n),
            continuous=continuous,
            pixels=bool(small and len(seen.shape) == 3 and seen.high.max() == 255),
        )


class Rollout(NamedTuple):
    """T consecutive steps of one episode."""

    observations: np.ndarray  # (T + 1, ...): the last is where the rollout stopped
    actions: np.ndarray  # (T,) or (T, size)
    rewards: np.ndarray  # (T,)
    terminated: bool  # the episode really ended, so nothing follows
    truncated: bool = False  # a time limit ended it, so the last value still counts
    first: bool = True  # it starts an episode
    state: np.ndarray = np.zeros(0, np.float32)  # a recurrent network's, before the first step


class Episode(NamedTuple):
    """A finished episode."""

    worker: int
    steps: int  # of all workers, when it ended
    total_reward: float
    length: int


def padded(length: int, **columns: np.ndarray) -> Batch:
    """Pad columns of equal length with zeros, and add a `mask` that is 1 on the real steps.

    Every new shape makes TensorFlow compile again, so batches come in few lengths.

    >>> padded(3, rewards=np.array([5.0, 6.0]))
    {'rewards': array([5., 6., 0.], dtype=float32), 'mask': array([1., 1., 0.], dtype=float32)}
    """
    columns["mask"] = np.ones(len(next(iter(columns.values()))), np.float32)
    batch = {}
    for name, column in columns.items():
        dtype = np.float32 if column.dtype == np.float64 else column.dtype
        batch[name] = np.zeros((length, *column.shape[1:]), dtype)
        batch[name][: len(column)] = column
    return batch
