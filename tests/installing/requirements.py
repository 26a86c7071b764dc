"""The project's requirements and lists of versions, as the tests of installing read them."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
CONSTRAINTS, COLAB = ROOT / "constraints.txt", Path(__file__).with_name("colab.txt")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
TABLE = PROJECT["tool"]["hatch"]["metadata"]["hooks"]["custom"]


def pins(path):
    """(name, version) for each line."""
    lines = [Requirement(line) for line in path.read_text().splitlines() if line[0] != "#"]
    return [(line.name, str(line.specifier).removeprefix("==")) for line in lines]


def everything(table, extras):
    return table["dependencies"] + [r for e in extras for r in table["optional-dependencies"][e]]
