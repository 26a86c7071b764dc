"""Doom is the stock scenario with smaller frames, and leaves nothing behind however it ends."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

import rlcourse as rl
from rlcourse.envs.doom import ACTION_NAMES, is_installed, make_doom

needs_doom = pytest.mark.skipif(not is_installed(), reason="needs the doom extra")
needs_signals = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
WAIT = ACTION_NAMES.index("wait")


@pytest.fixture(scope="module")
def env():
    with pickle.loads(pickle.dumps(make_doom))() as made:
        yield made


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "vizdoom", None)
    assert not is_installed()
    with pytest.raises(ModuleNotFoundError, match=r"pip install .vizdoom.* --no-deps"):
        rl.train(rl.A3C(), make_doom, 10, progress=False)


@needs_doom
def test_an_observation_is_the_frame_cropped_halved_and_stretched(env):
    observation, _ = env.reset(seed=0)
    blocks = env.render()[52:72].reshape(10, 2, 80, 2, 3).mean(axis=(1, 3))
    expected = 128 + 40 * (blocks - blocks.mean(axis=(0, 1))) / (blocks.std(axis=(0, 1)) + 1)
    assert observation in env.observation_space and observation.std() > 10
    np.testing.assert_allclose(observation, expected.clip(0, 255), atol=4)


@needs_doom
def test_the_actions_have_the_right_names(env):
    buttons = [button.name for button in env.unwrapped.game.get_available_buttons()]
    pressed = [[buttons[i] for i in np.flatnonzero(row)] for row in env.unwrapped.button_map]
    expected = {"wait": [], "shoot": ["ATTACK"], "left": ["MOVE_LEFT"], "right": ["MOVE_RIGHT"]}
    assert dict(zip(ACTION_NAMES, pressed, strict=True)) == expected


@needs_doom
def test_the_time_limit_truncates_and_keeps_the_last_frame(env):
    env.reset(seed=0)
    steps = [env.step(WAIT) for _ in range(75)]
    assert [step[1:4] for step in steps] == [(-4, False, False)] * 74 + [(-4, False, True)]
    assert steps[-1][0].std() > 10


def random_rewards(env, seed):
    env.reset(seed=seed)
    rng, rewards, ended = np.random.default_rng(seed), [], False
    while not ended:
        _, reward, terminated, truncated, _ = env.step(rng.integers(4))
        rewards.append(reward)
        ended = terminated or truncated
    return rewards


@needs_doom
def test_rewards_are_those_of_the_stock_scenario(env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with gym.make("VizdoomBasic-v1", frame_skip=4, disable_env_checker=True) as stock:
        stock.reset()
        theirs = [random_rewards(stock, seed) for seed in range(6)]
    assert [random_rewards(env, seed) for seed in range(6)] == theirs
    assert {len(rewards) == 75 for rewards in theirs} == {True, False}  # both kinds of ending
    assert (tmp_path / "_vizdoom").exists()  # the litter that the tests below look for


@needs_doom
def test_a_run_plays_and_is_watched():
    before = psutil.Process().children()
    run = rl.train(rl.DQN(hidden=(8,)), make_doom, 5, progress=False)
    view = run.watch(max_steps=3)
    assert view.played.frames[0].shape == (120, 160, 3) and view.played.frames[0].std() > 10
    assert view.played.observations.shape[1:] == (10, 80, 3)
    assert set(psutil.Process().children()) <= set(before)


@contextlib.contextmanager
def leaving_nothing(script, folder, games=1):
    """Run a script up to its first line of output, and afterwards look for what it left."""
    with subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as owner:
        started = []
        try:
            assert owner.stdout.readline() == "playing\n"
            started = psutil.Process(owner.pid).children(recursive=True)
            running = [each for each in started if each.name().startswith("vizdoom")]
            assert len(running) == games
            ids = [(words := g.cmdline())[words.index("+viz_instance_id") + 1] for g in running]
            yield owner, running
            owner.wait(60)
            deadline = time.monotonic() + 10
            while any(map(is_alive, started)) and time.monotonic() < deadline:
                time.sleep(0.05)
            assert list(filter(is_alive, started)) == []
        finally:
            owner.kill()
            for each in filter(is_alive, started):
                each.kill()
    assert [path for path in folder.iterdir() if "doom" in path.name] == []
    assert [path for name in ids for path in Path("/dev/shm").glob(f"*{name}")] == []


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


PLAY = """
import select, sys
from rlcourse.envs.doom import make_doom
env = make_doom()
print("playing", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    env.reset()
    env.step(0)
exec(input())
"""


@needs_doom
@needs_signals
@pytest.mark.parametrize("last_line", ["env.close()", "1 / 0"])
def test_nothing_is_left_after_an_end_or_an_error(tmp_path, last_line):
    with leaving_nothing(PLAY, tmp_path) as (owner, _):
        said, _ = owner.communicate(last_line + "\n", timeout=60)
        assert said == "" if last_line == "env.close()" else "ZeroDivisionError" in said


@needs_doom
@needs_signals
def test_nothing_is_left_after_a_kill(tmp_path):
    with leaving_nothing(PLAY, tmp_path) as (owner, _):
        owner.kill()


TRAIN = """
import gymnasium as gym, itertools, rlcourse as rl
from rlcourse.envs.doom import make_doom

def announce(row, updates=itertools.count()):
    if next(updates) == 3:
        print("playing", flush=True)

def flat():
    return gym.wrappers.FlattenObservation(make_doom())

try:
    agent, runner = rl.A3C(hidden=(4,)), rl.{}()
    rl.train(agent, flat, 10**8, workers=1, runner=runner, callback=announce, progress=False)
except BaseException as error:
    print(type(error).__name__, error, rl.last_run().steps > 0)
"""


@needs_doom
@needs_signals
@pytest.mark.slow
@pytest.mark.parametrize("runner", ["Simulated", "Processes"])
def test_nothing_is_left_after_an_interrupt(tmp_path, runner):
    with leaving_nothing(TRAIN.format(runner), tmp_path) as (owner, _):
        os.killpg(owner.pid, signal.SIGINT)  # as Jupyter's stop button does: the game gets it too
        said, _ = owner.communicate(timeout=60)
        assert said.startswith("KeyboardInterrupt") and said.endswith("True\n")


@pytest.mark.slow
@needs_doom
@needs_signals
def test_nothing_is_left_after_a_worker_is_killed(tmp_path):
    with leaving_nothing(TRAIN.format("Processes"), tmp_path) as (owner, [game]):
        game.parent().kill()
        assert "Worker 0's process was ended by signal 9" in owner.communicate(timeout=60)[0]
