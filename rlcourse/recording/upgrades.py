"""Bring the content of an older file up to the present format, one version at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np


def _from_1(content: dict[str, Any]) -> None:
    """Version 1 has one agent for all legs, and no fingerprints, scalings or fixed weights. Its
    losses were divided by each batch's own number of real steps."""
    recording, agent = content["recording"], content.pop("agent")
    recording["legs"] = [
        {"first": first, "agent": agent, "recipe": recipe, "own_length": True}
        for first, recipe in recording.pop("recipes")
    ]
    for stretch in recording["stretches"]:
        stretch.update(fingerprints=np.zeros(0, np.uint8), ends=[], scalings=np.zeros(0))
    content["network"] = {}
    if content["env"] is not None:
        content["env"]["trace"] = None


UPGRADES: dict[int, Callable[[dict[str, Any]], None]] = {1: _from_1}  # by the version they read
