"""docs/reference.md names the whole public surface, and its examples print what it says."""

import dataclasses
import doctest
import re
from pathlib import Path

import pytest

import rlcourse as rl

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
TEXT = PAGE.read_text(encoding="utf-8")
WITH_EXAMPLES = [PAGE.with_stem(name) for name in ("reference", "bringing", "units", "evaluating")]


def mentioned(owner):
    return set(re.findall(rf"`{owner}\.(\w+)", TEXT))


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    unfenced = re.sub(r"^```.*$", "", text, flags=re.MULTILINE)
    examples = doctest.DocTestParser().get_doctest(unfenced, {}, page.name, str(page), 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    assert (failed, attempted) == (0, text.count(">>> "))


def test_it_has_every_exported_name_and_no_other():
    assert mentioned("rl") == set(rl.__all__)


def test_it_has_every_member_of_a_run_and_an_update_and_no_other():
    run = rl.train(rl.A3C(), "CartPole-v1", steps=40, progress=False)
    for owner, instance in {"run": run, "update": run.update(0)}.items():
        assert mentioned(owner) == {name for name in dir(instance) if not name.startswith("_")}


@pytest.mark.parametrize("name", ["Reinforce", "A3C", "DPPO", "ACER", "DQN"])
def test_it_has_each_agents_settings(name):
    [row] = re.findall(rf"^\| `rl\.{name}` \|.*", TEXT, flags=re.MULTILINE)
    listed = {*re.findall(r"`(\w+)`", row), "discount", "hidden", "network"}
    assert listed == {field.name for field in dataclasses.fields(getattr(rl, name))}
