import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlcourse as rl
from rlcourse.runs.storage import archive
from tests.toys import Counting, Replaying, train

pytestmark = pytest.mark.filterwarnings("error::rlcourse.DriftWarning")
SAVED = Path(__file__).with_name("saved")
TINY = rl.DQN(hidden=(4,), batch=4, capacity=100, warm_up=20)


@pytest.mark.parametrize(
    "agent, env, options",
    [
        (rl.A3C(), "CartPole-v1", dict(steps=2500, optimizer=rl.RMSProp(shared=False))),
        (rl.Reinforce(), "CartPole-v1", dict(chief=rl.Chief(7, "sum", rl.separate_clip(2)))),
        (TINY, gym.make("rlcourse/GridWorld-v0", size=4), dict(steps=1500)),
        (rl.DPPO(rollout=50, minibatch=25, epochs=2), "Pendulum-v1", dict(workers=2)),
    ],
    ids=["A3C", "Reinforce", "DQN", "DPPO"],
)
def test_a_loaded_run_is_the_same_run_and_resumes_alike(agent, env, options, tmp_path):
    run = train(agent, env, name="é <b>", **options)
    run.save(tmp_path / "run.rlrun")
    loaded = rl.load(tmp_path / "run.rlrun")
    assert (loaded.agent, loaded.recipe, repr(loaded)) == (run.agent, run.recipe, repr(run))
    assert loaded.reference_returns == run.reference_returns
    np.testing.assert_equal(dict(loaded.updates), dict(run.updates))
    for k in (0, run.updates.rows // 2, -1):
        assert np.array_equal(loaded.update(k).weights_after, run.update(k).weights_after)
    assert np.array_equal(loaded.evaluate(2), run.evaluate(2))
    a, b = (train(agent, env, 300, resume=each) for each in (run, loaded))
    assert np.array_equal(a.weights, b.weights) and not np.array_equal(a.weights, run.weights)
    b.save(tmp_path / "run.rlrun")
    assert np.array_equal(rl.load(tmp_path / "run.rlrun").update(-1).weights_after, a.weights)
    assert [path.name for path in tmp_path.iterdir()] == ["run.rlrun"]


def network(shape, outputs):
    return keras.Sequential([keras.layers.Dense(3), keras.layers.Dense(outputs)])


def halved(gradients):
    return gradients["policy"] / 2


def test_a_run_made_with_own_code_loads_for_viewing_and_takes_the_code_back(tmp_path):
    code = dict(network=network, clip=halved, rate=lambda progress: 0.01, env=Counting)
    agent, optimizer = rl.Reinforce(network=network), rl.SGD(code["rate"])
    run = train(agent, Counting, 60, clip=halved, optimizer=optimizer)
    run.save(path := tmp_path / "own.rlrun")

    bare = rl.load(path)
    assert "rl.load(path, network=...)" in rl.inspector(bare)._opened["0"]["note"]
    assert len(rl.plot(bare).axes[0].lines[0].get_ydata()) == 12
    bare.save(path)  # what is missing is remembered
    for absent in code:
        partly = rl.load(path, **{name: each for name, each in code.items() if name != absent})
        with pytest.raises(LookupError, match=rf"rl\.load\(path, {absent}=\.\.\.\)"):
            partly.update(-1), partly.evaluate(1)
    whole = rl.load(path, **code)
    assert np.array_equal(whole.update(-1).weights_after, run.weights)
    assert train(whole.agent, Counting, 10, resume=whole).steps == 70
    with pytest.raises(TypeError, match="It takes clip=, env=, network=, rate="):
        rl.load(path, clipp=halved)
    with pytest.raises(ValueError, match="weights of shapes"):
        rl.load(path, network=lambda shape, n: keras.Sequential([keras.layers.Dense(n)])).update(0)


def test_an_agent_of_ones_own(tmp_path):
    run = train(Replaying())
    run.save(path := tmp_path / "own.rlrun")
    with pytest.raises(LookupError, match="your own agent, Replaying"):
        rl.load(path).evaluate()
    assert np.array_equal(rl.load(path, agent=Replaying()).update(-1).weights_after, run.weights)
    assert train(Replaying(), resume=rl.load(path)).steps == 1200


@pytest.mark.filterwarnings("ignore::rlcourse.DriftWarning")  # made on another machine
def test_the_run_that_the_tests_below_damage_is_sound():
    run = rl.load(SAVED / "format_1.rlrun")
    assert (run.steps, run.recipe.workers, run.agent.hidden) == (1400, 2, (4,))
    assert run.update(-1).weights_after == pytest.approx(run.weights, abs=1e-3)
    assert run.update(0).batch["observations"].shape == (4, 2, 4)
    assert train(run.agent, steps=50, resume=run).evaluate(1)[0] > 0


def rewritten(path, change, padding=0):
    """A sound zip whose JSON was changed."""
    with zipfile.ZipFile(SAVED / "format_1.rlrun") as old, zipfile.ZipFile(path, "w", 8) as new:
        head = json.loads(old.read("run.json"))
        change(head)
        new.writestr("run.json", json.dumps(head) + " " * padding)
        for name in old.namelist()[1:]:
            new.writestr(name, old.read(name))
    return path


def test_files_that_cannot_be_loaded(tmp_path):
    path, whole = tmp_path / "x", (SAVED / "format_1.rlrun").read_bytes()
    with pytest.raises(FileNotFoundError, match="no file"):
        rl.load(path)
    for data, message in [
        (b"", "not a saved"),
        (b"\x80\x04K\x01.", "not a saved"),
        (whole[:-99], "incomplete"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=message):
            rl.load(path)
    np.savez(tmp_path / "x.npz", a=[1])
    with pytest.raises(ValueError, match="zip file, but not a saved run"):
        rl.load(tmp_path / "x.npz")
    with pytest.raises(ValueError, match=r"format version 99.*Update rlcourse"):
        rl.load(rewritten(path, lambda head: head.update(version=99)))
    with pytest.raises(ValueError, match="too large"):
        rl.load(rewritten(path, lambda head: None, padding=archive.MOST_TEXT))
    for change in ({"class": "train", "settings": {}}, {"rule": "load", "arguments": ["x"]}):
        with pytest.raises(ValueError, match="damaged"):
            rl.load(
                rewritten(path, lambda head, change=change: head["content"].update(agent=change))
            )


def test_a_file_cannot_make_gymnasium_import_a_module(tmp_path):
    run = rl.load(rewritten(tmp_path / "x", lambda h: h["content"]["env"].update(id="this:X-v0")))
    assert "this" not in sys.modules
    with pytest.raises(LookupError, match="env="):
        run.evaluate()


def loads_or_refuses(path):
    try:
        run = rl.load(path)
    except archive.Refused as error:
        assert str(path) in str(error)
    else:
        assert repr(run).startswith("<Run") and run.updates.rows >= 0


@settings(max_examples=150)
@given(st.integers(0, 10**9), st.binary(max_size=4), st.integers(0, 4))
def test_fuzzed_bytes(tmp_path_factory, at, new, cut):
    data, path = (SAVED / "format_1.rlrun").read_bytes(), tmp_path_factory.getbasetemp() / "fuzz"
    at = at % len(data) if at % 2 else -(at % 3000) - 1  # half of them hit the zip's index
    path.write_bytes(data[:at] + new + data[at:][cut:])
    loads_or_refuses(path)


@settings(max_examples=200)
@given(st.randoms(), st.sampled_from([None, -1, 0, 10**18, 1e308, "x", [], {}, [10**9], True]))
def test_fuzzed_content(tmp_path_factory, random, value):
    def change(node):
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        key = "content" if isinstance(node, dict) and "content" in node else key
        if isinstance(node[key], dict | list) and node[key] and random.random() < 0.85:
            change(node[key])
        else:
            node[key] = value

    loads_or_refuses(rewritten(tmp_path_factory.getbasetemp() / "fuzz", change))


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_kill_during_save_leaves_the_earlier_file_whole(tmp_path):
    path = tmp_path / "run.rlrun"
    path.write_bytes(before := (SAVED / "format_1.rlrun").read_bytes())
    code = (
        "import os, sys, zipfile, rlcourse as rl\n"
        "run, write = rl.load(sys.argv[1]), zipfile.ZipFile.writestr\n"
        "def dying(self, name, data):\n"
        "    write(self, name, data); self.fp.flush()\n"
        "    if name == 'arrays/5': os.kill(os.getpid(), 9)\n"
        "zipfile.ZipFile.writestr = dying\n"
        "run.save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == before


def test_saving_to_a_folder_that_does_not_exist(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        rl.load(SAVED / "format_1.rlrun").save(tmp_path / "nowhere" / "run.rlrun")
