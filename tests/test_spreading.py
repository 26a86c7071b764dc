"""`compare` over processes. tests/runners/test_ray.py does the same on Ray."""

import multiprocessing
import os
import signal
import threading
import time

import gymnasium as gym
import numpy as np
import psutil
import pytest

import rlcourse as rl
from rlcourse.runners.remote import children
from tests.runners.test_in_a_kernel import gone, kernel, until  # noqa: F401
from tests.toys import Counting, train

pytestmark = pytest.mark.filterwarnings("error::rlcourse.DriftWarning")
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")


@pytest.fixture(autouse=True)
def nothing_is_left():
    yield
    assert multiprocessing.active_children() == []


@pytest.mark.slow
def test_runs_come_back_whole_in_order_and_with_the_same_scores(monkeypatch, capfd):
    class Local(Counting):  # like a cell's class, it travels by value
        def step(self, action):
            seen, _, *rest = super().step(action)
            return seen, float(action), *rest

    def variant(pause, rate):
        def make(seed):
            run = train(env="Local-v0", seed=seed, optimizer=rl.Adam(rate), progress=True)
            run.update(3)
            time.sleep(pause * (seed == 0))
            return run

        return make

    monkeypatch.setitem(gym.registry, "Local-v0", gym.envs.registration.EnvSpec("Local-v0", Local))
    step, variants = Local.step, {"slow": variant(0.5, 1e-3), "quick": variant(0, 1e-2)}
    there = rl.compare(variants, 2, runner=rl.Processes(), progress=False)
    assert capfd.readouterr().err == ""
    here = rl.compare(variants, 2, progress=False)
    assert there.verdict == here.verdict and Local.step is step
    for name in variants:
        assert np.array_equal(there.scores[name], here.scores[name])
        for ours, theirs in zip(here.runs[name], there.runs[name], strict=True):
            assert np.array_equal(theirs.update(-1).weights_after, ours.weights)
    assert np.array_equal(theirs.evaluate(2), ours.evaluate(2))
    more = [train(env="Local-v0", steps=50, resume=run).weights for run in (ours, theirs)]
    assert np.array_equal(*more)


def test_what_cannot_work_is_refused_before_any_process_starts(monkeypatch):
    before, lock = psutil.Process().children(), threading.Lock()
    for runner in (rl.Threads(), rl.Simulated(), rl.Processes, rl.Processes(lock=False), 2):
        with pytest.raises(TypeError, match="inside the variant"):
            rl.compare({"a": print}, runner=runner)
    with pytest.raises(TypeError, match="'a' cannot be sent"):
        rl.compare({"a": lambda seed: lock}, runner=rl.Processes())
    monkeypatch.setattr(children, "_available_bytes", lambda: 10**6)
    with pytest.raises(MemoryError):
        rl.compare({"a": print}, runner=rl.Processes())
    assert psutil.Process().children() == before


@pytest.mark.slow
def test_an_error_names_its_trial_and_finished_runs_are_kept(monkeypatch):
    monkeypatch.setattr(children, "room", lambda: 1)  # one process, so the order is known

    def variant(seed):
        return train(env=lambda: Counting(reward=lambda t: 1 / (t < 50 or 1 - seed)), seed=seed)

    with pytest.raises(ZeroDivisionError, match="variant 'a' with seed 1") as caught:
        rl.compare({"a": variant}, 3, runner=rl.Processes())
    notes = "\n".join(caught.value.__notes__)
    assert "1 - seed" in notes and "last_run" not in notes
    assert [run.seed for run in rl.last_comparison().runs["a"]] == [0]


@posix
def test_a_killed_process_ends_the_comparison():
    def variant(seed):
        time.sleep(600) if seed else os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(RuntimeError, match="seed 0 was ended by signal 9"):
        rl.compare({"a": variant}, 2, runner=rl.Processes())


@posix
@pytest.mark.slow
def test_in_a_kernel_an_interrupt_or_a_kill_leaves_nothing(kernel, tmp_path):  # noqa: F811
    manager, client, *_ = kernel

    def playing():
        [each.unlink() for each in tmp_path.glob("*.playing")]
        client.execute("rl.compare({'a': lambda s: train(None, 10**9)}, 1, runner=rl.Processes())")
        until(lambda: list(tmp_path.glob("*.playing")))
        return psutil.Process(int(next(tmp_path.glob("*.playing")).stem))

    child = playing()
    manager.interrupt_kernel()
    assert client.get_shell_msg(timeout=120)["content"]["ename"] == "KeyboardInterrupt"
    assert gone(child)
    time.sleep(0.5)  # the kernel discards what arrives right after an error
    child = playing()
    psutil.Process(manager.provisioner.pid).kill()
    until(lambda: gone(child))
