"""Five of the course's probes as one environment, so that a lab's loop is compiled only once."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import scipy  # its parts load on first use; every exercise imports this module

from rlcourse.debugging.probing import DISCOUNT, Reading
from rlcourse.envs.probes import PROBES, ROOMS

NAMES = "reward", "observation", "action", "discount", "truncation"
SIZE = ROOMS * len(NAMES)
_SEEN = np.eye(SIZE, dtype=np.float32).reshape(len(NAMES), ROOMS, SIZE)


class AllProbes(gym.Env):
    """Each episode is of the next probe, in rooms of its own. `chose_well` gains an entry for each
    episode of the action probe."""

    observation_space, action_space = gym.spaces.Box(0, 1, (SIZE,)), gym.spaces.Discrete(2)

    def __init__(self, chose_well: list[bool]) -> None:
        self.probes, self.turn, self.chose_well = [PROBES[name]() for name in NAMES], 0, chose_well

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        if seed is not None:
            self.turn = seed
            for probe in self.probes:
                probe.reset(seed=seed)
        self.turn = (self.turn + 1) % len(NAMES)
        self.probes[self.turn].reset()
        return self._seen(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        _, reward, terminated, truncated, _ = self.probes[self.turn].step(action)
        if NAMES[self.turn] == "action":
            self.chose_well.append(float(reward) > 0)
        return self._seen(), 10 * float(reward), terminated, truncated, {}  # a track pays a tenth

    def _seen(self) -> np.ndarray:
        return _SEEN[self.turn, self.probes[self.turn].room].copy()


def readings(network: Any, continuous: bool) -> Iterator[Reading]:
    """What a network of Q-values, or of a policy and a value, says in each room."""
    outputs = network.predict_on_batch(_SEEN.reshape(SIZE, SIZE))
    has_policy = isinstance(outputs, list | tuple)
    scores, values = outputs if has_policy else (outputs, outputs.max(axis=1, keepdims=True))
    if continuous:  # a positive action goes right
        right = scipy.special.ndtr(scores[:, 0] / np.exp(scores[:, 1]))
        scores = np.stack([1 - right, right], axis=1)
    elif has_policy:
        scores = scipy.special.softmax(scores, axis=1)
    for k, name in enumerate(NAMES):
        for rooms, exact in PROBES[name]().answers(DISCOUNT).items():
            room, row, best = rooms[-1], ROOMS * k + rooms[-1], int(np.argmax(exact))
            if exact[0] == exact[1]:
                yield Reading(name, f"V(room {room})", exact[0], values[row, 0])
            elif has_policy:
                yield Reading(name, f"π(the better action | room {room})", 1, scores[row, best])
            else:
                yield Reading(name, f"Q(room {room}, the better action)", 1, scores[row, best])
