"""A change happens whole or not at all, and costs only what it changes."""

import itertools
import signal
import tracemalloc
import warnings

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlcourse as rl
from rlcourse.user_code.snapshot import Snapshot
from tests.toys import SMALL, assert_same_past, assert_same_run, train

pytestmark = pytest.mark.filterwarnings("error::rlcourse.DriftWarning")
A3C = SMALL["A3C"][0]


def trainer(steps=300, agent=A3C, **options):
    return rl.Trainer(agent, "CartPole-v1", steps, progress=False, **options)


@pytest.mark.parametrize(
    "error", [KeyboardInterrupt, pytest.param(OSError, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("failing_call", range(6))  # two for the trial, and one for each worker
def test_an_environment_that_fails_to_be_made_changes_nothing(failing_call, error):
    calls, still_open = itertools.count(), set()

    class Short(gym.Wrapper):
        def __init__(self):
            if next(calls) == failing_call:
                raise error
            super().__init__(gym.make("CartPole-v1", max_episode_steps=6))
            still_open.add(id(self))

        def close(self):
            still_open.discard(id(self))

    mine = trainer()
    mine.advance(updates=4)
    with pytest.raises(error):
        mine.change(env=Short, optimizer=rl.SGD(0.1), clip=rl.no_clip())
    assert not still_open
    mine.advance()
    plain = train(A3C, steps=300)
    assert_same_run(mine.run, plain)
    assert list(mine.run.recipes) == [0] and np.array_equal(mine.run.evaluate(2), plain.evaluate(2))


@pytest.mark.parametrize(
    "wrong, right",
    [
        ({"clip": lambda gradients: gradients["polcy"]}, {"clip": rl.shared_clip(5.0)}),
        ({"on_stale": lambda gradient, staleness: {}["late"]}, {"on_stale": rl.drop_stale(9)}),
    ],
    ids=["clip", "on_stale"],
)
def test_a_rule_that_failed_and_was_corrected_does_not_stop_a_fork(wrong, right):
    mine = trainer()
    mine.advance(updates=4)
    mine.change(**wrong)
    with pytest.raises(KeyError):
        mine.advance(updates=1)
    mine.change(**right)
    mine.advance()
    run = mine.run
    for update in (2, 10):
        assert_same_run(run.fork(update, progress=False), run)
    later = run.fork(10, optimizer=rl.Adam(0.1), progress=False)
    assert later.branch.exact
    assert_same_past(later, run, 10)
    with pytest.warns(UserWarning, match="met KeyError.*went on with the run's next change"):
        assert run.fork(2, optimizer=rl.Adam(0.1), progress=False).steps == run.steps
    with pytest.raises(ZeroDivisionError), warnings.catch_warnings(action="ignore"):
        run.fork(2, clip=lambda gradients: 1 / 0, progress=False)


def test_an_interrupt_during_the_last_evaluation_is_not_lost():
    class Interrupting(rl.A3C):
        def greedy(self, scores, actor):
            if "sent" not in actor.memory:
                actor.memory["sent"] = np.ones(1)
                signal.raise_signal(signal.SIGINT)
            return 0

    mine = trainer(10, Interrupting(rollout=10, hidden=(8,)), workers=1, evaluate_every=10)
    with pytest.raises(KeyboardInterrupt):
        mine.advance()
    assert mine.finished and [each.steps for each in mine.run.evaluations] == [10]


def test_a_fork_whose_clock_alone_differs_is_exact():
    agent, runner = rl.DPPO(hidden=(8,), rollout=16, minibatch=8, epochs=2), rl.Simulated
    first = trainer(210, agent, workers=2, seed=44, runner=runner(split_apply=True))
    first.advance(steps=19), first.advance(updates=8)
    second = trainer(57, agent, resume=first.run)
    for piece in ({"worker": 1}, {"updates": 6}, {"worker": 1}, {}):
        second.advance(**piece)
    run = second.run.fork(18, optimizer=rl.SGD(0.01, 0.5), progress=False)
    run = run.fork(11, on_stale=rl.scale_by_staleness(), steps=34, progress=False)
    again = run.fork(23, progress=False)
    assert again.branch.exact and np.array_equal(again.weights, run.weights)


class RunningNorm:
    """Clips to the mean norm so far, so it has a state."""

    def __init__(self):
        self.norms = []

    def __call__(self, gradients):
        total = sum(gradients.values())
        self.norms.append(float(np.linalg.norm(total)))
        return rl.clip_by_norm(total, np.mean(self.norms))


def test_a_fork_keeps_the_state_of_a_rule_that_it_does_not_change():
    mine = trainer(clip=RunningNorm())
    mine.advance(updates=8)
    mine.change(optimizer=rl.Adam(0.01))
    mine.advance()
    run = train(A3C, steps=300, clip=RunningNorm())
    assert_same_run(run.fork(8, optimizer=rl.Adam(0.01), progress=False), mine.run)


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.random(250_000),
        lambda rng: rng.bytes(2_000_000),
        lambda rng: [rng.bytes(100) for _ in range(20_000)],
    ],
    ids=["array", "bytes", "list"],
)
def test_changes_do_not_each_copy_a_global_that_has_not_changed(make):
    table = make(np.random.default_rng(0))  # 2 MB
    mine = trainer(10**6, clip=lambda gradients: len(table) * 0 + gradients["value"])
    mine.advance(updates=1)
    tracemalloc.start()
    for k in range(4):
        mine.change(optimizer=[rl.Adam(0.1), rl.SGD(rl.linear(0.1, 0.01))][k % 2])
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 1e6  # four copies would be 8 MB


@given(st.integers(0, 300), st.sampled_from("CF"), st.text(alphabet="eu(]a", max_size=30))
def test_a_snapshot_gives_back_what_it_was_given(side, order, text):
    array = np.arange(side * (side + 1.0)).reshape(side, side + 1).copy(order)
    value = {"array": array, "again": array, "text": text, "list": list(range(10 * side))}
    snapshot = Snapshot(value)
    copy = snapshot.isolated_copy()
    np.testing.assert_equal(copy, value)
    assert copy["array"] is copy["again"] is not array and snapshot.unchanged()
    value["list"].append(0)
    assert not snapshot.unchanged() and len(snapshot.copy()["list"]) == 10 * side


def test_a_runs_recipe_is_as_it_was_like_its_updates_rule():
    limit = [0.5]
    run = train(A3C, steps=60, clip=lambda g: rl.clip_by_norm(g["value"], limit[0]))
    limit[0] = 9.0
    for rule in (run.recipe.clip, run.recipes[0].clip, run.update(0).clip_rule):
        assert rule({"value": np.array([100.0])}) == pytest.approx([0.5])
