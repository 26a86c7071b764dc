"""How a run interprets observations and actions, where their spaces do not determine that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

KINDS = ("pixels", "channels first", "channels last", "codes", "numbers", "ignored")
Kinds = str | Mapping[Any, str] | None  # one for the observation, or by a Dict's keys
Mask = bool | Callable[[Any], Any] | None


@dataclass(frozen=True)
class Reading:
    """`observations` and `action_mask` are `train`'s. `actions` is for an action with several
    parts: it is a row of "parts", or one number for each combination. That number is chosen by
    the "product" of a distribution for each part, or by one "joint" distribution.

    `origin` is subtracted from each observation, where float32 could not tell its numbers apart
    otherwise. It is empty if there is no need, and None until the environment has been tried.

    `centred` is for a continuous action with one bound: a policy's 0 stands for the allowed value
    that is nearest to 0. Otherwise it stands for 0, even if that is out of bounds."""

    observations: Kinds = None
    action_mask: Mask = None
    actions: Literal["parts", "product", "joint"] = "joint"
    origin: tuple[float, ...] | None = None
    centred: bool = True

    def __post_init__(self) -> None:
        given = self.observations
        kinds = [] if given is None else [given]
        for kind in given.values() if isinstance(given, Mapping) else kinds:
            if not isinstance(kind, str) or kind not in KINDS:
                raise ValueError(
                    f"observations= takes one of {', '.join(map(repr, KINDS))}, or a dict of them "
                    f"by the keys of a Dict, not {kind!r}."
                )
        mask = self.action_mask
        if not (mask is None or isinstance(mask, bool | np.bool_) or callable(mask)):
            raise TypeError(
                'action_mask must be True, to read info["action_mask"], or a function from the '
                f"environment to its mask, not {mask!r}."
            )
