"""Fit the requirements in pyproject.toml to the environment that they are installed into.

Some import packages are shipped by several distributions. pip takes those for unrelated, and lays
one over the other's files. A requirement cannot say "either", so this build hook names whichever
is already there.
"""

from __future__ import annotations  # pip runs this before it refuses a Python that is too old

import json
import os
import re
import subprocess
import sys
from collections.abc import Collection
from typing import Any

# What pyproject.toml names, and the other distributions that ship the same import package.
RIVALS = {
    "tensorflow": (
        "tensorflow-cpu", "tensorflow-rocm", "intel-tensorflow", "tf-nightly", "tf-nightly-cpu",
    ),
    "keras": ("keras-nightly",),
    "pygame-ce": ("pygame",),
}  # fmt: skip
_LIST = (
    "import importlib.metadata as m, json;"
    "print(json.dumps([each.metadata.get('Name', '') for each in m.distributions()]))"
)


def installed(python: str = sys.executable) -> set[str]:
    """pip builds with the target's own Python, and hides its packages by environment variables."""
    said = subprocess.check_output([python, "-E", "-c", _LIST], text=True)
    return {re.sub(r"[-_.]+", "-", name).lower() for name in json.loads(said.splitlines()[-1])}


def fitted(table: dict[str, Any], present: Collection[str], preferred: Collection[str]) -> Any:
    """The requirements, each naming the distribution that is present, or else preferred."""

    def choose(name: str) -> str:
        names = (name, *RIVALS.get(name, ()))
        return next((n for group in (present, preferred) for n in names if n in group), name)

    extras = dict(table["optional-dependencies"])
    if choose("pygame-ce") == "pygame":
        extras["doom"] = []  # ViZDoom would bring pygame-ce; `make_doom` says how to add it alone
    return {
        "dependencies": [
            re.sub(r"^[\w-]+", lambda name: choose(name[0]), line) for line in table["dependencies"]
        ],
        "optional-dependencies": extras,
    }


def get_metadata_hook() -> type:
    from hatchling.metadata.plugin.interface import MetadataHookInterface

    class Hook(MetadataHookInterface):
        def update(self, metadata: dict[str, Any]) -> None:
            preferred = os.environ.get("RLCOURSE_PREFER", "").split()
            metadata.update(fitted(self.config, installed(), preferred))

    return Hook
