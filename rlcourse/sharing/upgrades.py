"""Bring the content of an older file up to the present format, one version at a time."""

from collections.abc import Callable
from typing import Any


def _from_1(content: dict[str, Any]) -> None:
    """Every update of version 1 had its loss divided by the batch's own number of real steps."""
    for stretch in content["recording"]["stretches"]:
        stretch["own_length"] = True


UPGRADES: dict[int, Callable[[dict[str, Any]], None]] = {1: _from_1}  # by the version they read
