"""Threads and processes. A process takes seconds to start, so each test asks several things."""

import multiprocessing
import os
import signal
import threading
import time
import traceback

import numpy as np
import psutil
import pytest

import rlcourse as rl
from rlcourse.update.layout import Layout
from rlcourse.update.recipe import Recipe
from rlcourse.update.server import Server, new_state
from tests.toys import Counting, Replaying, SeveralEpochs, train

pytestmark = pytest.mark.filterwarnings("error::rlcourse.DriftWarning")
both = pytest.mark.parametrize(
    "runner", [rl.Threads, pytest.param(rl.Processes, marks=pytest.mark.slow)]
)


@pytest.fixture(autouse=True)
def nothing_is_left():
    threads = set(threading.enumerate())
    warm = set(multiprocessing.active_children())  # from a comparison in an earlier test
    yield
    assert set(multiprocessing.active_children()) <= warm
    assert not [t for t in set(threading.enumerate()) - threads if t.name.endswith("(live)")]


def is_whole(run):
    return run.updates.rows > 0 and np.array_equal(run.update(-1).weights_after, run.weights)


@both
def test_one_worker_ends_on_the_simulated_weights_and_resumes_alike(runner):
    first = train(Replaying(), steps=400, seed=3)
    simulated, real = (train(Replaying(), resume=first, runner=r) for r in (None, runner(False)))
    assert np.array_equal(simulated.weights, real.weights)
    assert np.array_equal(simulated.episode_returns, real.episode_returns)
    assert is_whole(real)


@pytest.mark.parametrize(
    "runner, agent, workers",
    [
        (rl.Threads, rl.A3C(), 8),
        (rl.Threads, SeveralEpochs(), 3),
        (rl.Processes, Replaying(), 2),
        pytest.param(rl.Processes, SeveralEpochs(), 3, marks=pytest.mark.slow),
        pytest.param(rl.Processes, rl.A3C(), 8, marks=pytest.mark.slow),
    ],
)
def test_a_locked_run_reopens_exactly_and_all_contribute(runner, agent, workers):
    run = train(agent, steps=1000 * workers, workers=workers, runner=runner())
    updates, weights = run.updates, run.update(0).weights_before
    assert set(updates.worker) == set(range(workers))
    assert not updates.lost_writes.any()
    assert (updates.time_began < updates.time_applied).all()
    for k in range(updates.rows):
        update = run.update(k)
        assert np.array_equal(update.weights_before, weights)
        weights = update.weights_after
    assert np.array_equal(weights, run.weights)


class Dozing(rl.SGD):
    """Lets another thread in between the server's read and its write."""

    def step(self, *arguments):
        time.sleep(1e-5)
        return super().step(*arguments)


@pytest.mark.parametrize("guard", ["lock", "counter_lock"])
def test_four_threads_of_a_thousand_unit_steps(guard):
    recipe = Recipe(rl.no_clip(), Dozing(1.0), workers=4)
    state, layout = new_state(np.zeros(1), recipe), Layout((("w", "w", (1,)),))
    server = Server(state, recipe, layout, **{guard: threading.Lock()})

    def push():
        for _ in range(1000):
            server.push(np.array([-1.0], np.float32), 0, 0)

    threads = [threading.Thread(target=push) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    weight, write_count = state.vector
    assert weight == write_count
    assert weight == 4000 if guard == "lock" else weight < 4000


def test_a_lock_free_run_counts_its_losses_and_says_it_is_approximate():
    run = train(steps=4000, runner=rl.Threads(lock=False), optimizer=Dozing(1e-3))
    assert run.updates.lost_writes[-1] > 0
    with pytest.warns(rl.DriftWarning, match="lock-free"):
        assert np.isfinite(run.update(-1).weights_after).all()


def fails_at_step_200(step):
    return 1 / (200 - step)


@both
def test_a_workers_error_arrives_with_its_traceback(runner):
    with pytest.raises(ZeroDivisionError) as caught:
        train(
            env=lambda: Counting(reward=fails_at_step_200), steps=10**9, workers=1, runner=runner()
        )
    text = "".join(traceback.format_exception(caught.value))
    assert "raised in worker 0" in text and "return 1 / (200 - step)" in text
    assert is_whole(rl.last_run())


class DiesHoldingTheLock:
    def __init__(self):
        self.parent, self.began = os.getpid(), None

    def __call__(self, gradient, staleness):
        self.began = self.began or time.monotonic()
        if os.getpid() != self.parent and time.monotonic() > self.began + 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return gradient


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.slow
def test_a_worker_killed_in_the_lock_while_the_chief_waits_ends_the_run():
    options = dict(workers=2, runner=rl.Processes(), on_stale=DiesHoldingTheLock())
    with pytest.raises(RuntimeError, match="was ended by signal 9"):
        train(SeveralEpochs(), steps=10**9, **options)
    assert is_whole(rl.last_run())


def test_an_interrupt_stops_the_threads():
    def interrupt(step):
        if step == 300:
            signal.raise_signal(signal.SIGINT)
        return 1.0

    with pytest.raises(KeyboardInterrupt):
        train(env=lambda: Counting(reward=interrupt), steps=10**9, workers=1, runner=rl.Threads())
    assert is_whole(rl.last_run())


def test_too_many_processes_and_unsendable_code_are_refused_at_once():
    before = psutil.Process().children()
    with pytest.raises(MemoryError, match="Use fewer"):
        train(workers=1024, runner=rl.Processes())
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot be sent to another process"):
        train(clip=lambda g: lock and g["value"], runner=rl.Processes())
    assert psutil.Process().children() == before
