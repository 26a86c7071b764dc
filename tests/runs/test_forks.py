"""`run.fork` keeps the past and plays another future."""

import dataclasses
import warnings

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlcourse as rl
from tests.runs.storage.saved_runs import FOLDER, recorded_loop
from tests.toys import SMALL, assert_same_past, assert_same_run, kinds, train

pytestmark = pytest.mark.filterwarnings("error::rlcourse.DriftWarning")
A3C = SMALL["A3C"][0]


def fork(run, update, **changes):
    return run.fork(update, progress=False, **changes)


def reloaded(run, folder, **code):
    run.save(folder / "run.rlrun")
    return rl.load(folder / "run.rlrun", **code)


@pytest.mark.parametrize("name", kinds(repeats=["Reinforce"]))
def test_with_nothing_changed_it_equals_the_run_and_with_a_rule_its_what_if(name, tmp_path):
    run = train(*SMALL[name], seed=2, evaluate_every=300)
    k, loaded = run.updates.rows // 2, reloaded(run, tmp_path)
    for parent, update in [(run, 0), (run, -1), (loaded, k)]:
        same = fork(parent, update)
        assert_same_run(same, run)
        assert same.branch.exact and str(same.evaluations) == str(run.evaluations)

    other = reloaded(fork(loaded, k, clip=rl.shared_clip(1e-3)), tmp_path)
    assert_same_past(other, run, k)
    assert other.branch == (k, run.updates.steps[k - 1], True) and other.steps == run.steps
    what_if = run.update(k).what_if(clip=rl.shared_clip(1e-3))
    assert np.array_equal(other.update(k).clipped, what_if.clipped)
    assert np.array_equal(other.update(k).weights_after, what_if.weights_after)
    assert not np.array_equal(other.weights, run.weights)


MOVES = {
    "clip": {"clip": rl.separate_clip(0.05)},
    "optimizer": {"optimizer": rl.SGD(rl.linear(0.1, 0.0))},
    "stale": {"on_stale": rl.scale_by_staleness()},
    "agent": {"agent": dataclasses.replace(A3C, entropy_weight=0.5)},
    "env": {"env": lambda: gym.make("CartPole-v1", max_episode_steps=7)},
}


@settings(max_examples=12)
@given(
    st.lists(st.sampled_from([*MOVES, 0, 1, "resume"]), max_size=5),
    st.floats(0, 0.99),
    st.sampled_from(list(MOVES)),
    st.booleans(),
)
def test_any_history_can_be_forked_anywhere(tmp_path_factory, moves, share, change, saved):
    runner = rl.Simulated(speeds=[1, 0.6], jitter=0.3)
    trainer = rl.Trainer(A3C, "CartPole-v1", 300, runner=runner, progress=False)
    for move in moves:
        trainer.advance(updates=2)
        if move == "resume":
            trainer = rl.Trainer(trainer.agent, "CartPole-v1", 300, resume=trainer.run, seed=7)
        elif move in MOVES:
            trainer.change(**MOVES[move])
        else:
            trainer.advance(worker=move)
    trainer.advance(updates=4)
    run = trainer.run
    parent = reloaded(run, tmp_path_factory.mktemp("fork")) if saved else run
    k = int(share * run.updates.rows)
    assert_same_run(fork(parent, k), run)
    other = fork(parent, k, seed=11, **MOVES[change])
    assert_same_past(other, run, k)
    assert np.array_equal(other.update(-1).weights_after, other.weights)
    assert_same_run(fork(other, other.updates.rows // 2), other)


@pytest.mark.parametrize("change", MOVES)
def test_it_is_what_a_trainer_gives_with_the_same_change(change):
    trainer = rl.Trainer(A3C, "CartPole-v1", 600, progress=False)
    trainer.advance(updates=9)
    trainer.change(**MOVES[change])
    trainer.advance()
    assert_same_run(fork(train(A3C), 9, **MOVES[change]), trainer.run)


def test_later_changes_are_made_again_unless_the_fork_overrules_them():
    trainer = rl.Trainer(A3C, "CartPole-v1", 600, progress=False)
    trainer.advance(steps=300)
    changed_at = trainer.steps
    trainer.change(clip=rl.shared_clip(0.01), optimizer=rl.Adam(0.02))
    trainer.advance()
    updates = fork(trainer.run, 3, optimizer=rl.Adam(0.005)).updates
    assert set(updates.rate[3:]) == {0.005}
    assert updates.clipped_norm[updates.steps > changed_at + A3C.rollout].max() < 0.0101
    assert updates.clipped_norm[updates.steps < changed_at].min() > 0.0101


def test_seeds_give_other_futures_and_steps_count_from_the_fork():
    run = train(A3C)
    futures = [fork(run, 10, seed=seed, steps=900) for seed in (1, 1, 2)]
    assert_same_run(*futures[:2])
    assert not np.array_equal(futures[1].weights, futures[2].weights)
    for each in futures:
        assert_same_past(each, run, 10)
        assert each.steps == run.updates.steps[9] + 900
    assert_same_run(fork(run, 10, seed=run.seed), run)
    short = fork(run, 10, steps=100)
    assert_same_past(short, run, short.updates.rows - 1)  # the last rollout is cut


def test_it_can_go_on_from_the_end_with_all_its_workers():
    agent, env = SMALL["DPPO"]
    run = train(agent, env, 150)  # the second round is incomplete, and some workers have left
    longer = fork(run, run.updates.rows, steps=600)
    assert_same_past(longer, run, run.updates.rows)
    assert longer.steps == 750 and longer.updates.version[-1] > 3 * run.updates.version[-1]


def test_a_run_that_a_callback_stopped_is_forked_to_where_it_stopped():
    run = train(*SMALL["DPPO"], callback=lambda row: row.update == 21)
    assert_same_run(fork(run, 5), run)
    assert fork(run, 5, optimizer=rl.Adam(0.1)).steps < 600


def test_an_update_that_was_evicted_can_be_forked_at():
    run = train(A3C, steps=5000, memory_mb=0.1)
    gone = next(k for k in range(run.updates.rows) if not any(k in span for span in run.openable))
    assert_same_run(fork(run, gone), run)


class Unseeded(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=UNSEEDED.integers(10**9).item())


class _Dice:
    """Shared by every copy of the environment, as a real robot's noise would be."""

    _never_changes = True
    integers = np.random.default_rng(0).integers


UNSEEDED = _Dice()


@pytest.mark.parametrize("name", kinds("A3C", "DQN", "ACER", "DPPO", repeats=["A3C"]))
def test_where_a_seed_does_not_fix_the_world_it_says_so_and_keeps_the_past(name, tmp_path):
    agent, env = SMALL[name]
    run = train(agent, lambda: Unseeded(gym.make(env)), 720, evaluate_every=340)
    k = 2 * run.updates.rows // 3
    with pytest.warns(rl.DriftWarning, match="not exact.*a seed does not determine.*new episodes"):
        other = fork(run, k, clip=rl.no_clip())
    for each in (other, reloaded(other, tmp_path)):
        assert_same_past(each, run, k)
        assert not each.branch.exact and each.steps == run.steps
        assert np.array_equal(each.update(k).weights_before, run.update(k).weights_before)
        assert np.array_equal(each.update(k - 1).clipped, run.update(k - 1).clipped)
        assert np.array_equal(each.update(-1).weights_after, each.weights)
        assert [e.steps // 340 for e in each.evaluations] == [1, 2]
    with pytest.warns(rl.DriftWarning, match="its future differs"):
        assert not fork(run, 0).branch.exact


def test_an_inexact_forks_replay_holds_what_it_held_then_and_nothing_later():
    agent, env = SMALL["DQN"]
    run = train(agent, env, 2000, runner=rl.Threads())
    k = run.updates.rows // 2
    with pytest.warns(rl.DriftWarning, match="operating system"):
        replay = fork(run, k, steps=1).contents().recording.replays[0]
    trainer = rl.Trainer(agent, env, 2000, progress=False)  # one worker: the same, but for times
    trainer.advance(updates=k)
    then = trainer.run.contents().recording.replays[0]
    assert replay.rows == then.rows + 2  # the new episode's first observation and step
    draw = then.draw(500, 3, np.random.default_rng(0))
    for name, column in then.gather(draw).items():
        assert np.array_equal(replay.gather(draw)[name], column), name
    assert not replay.ring["is_step"][then.rows % replay.size]


@pytest.mark.parametrize("name", ["a3c", "dppo", "dqn", "resumed"])
@pytest.mark.parametrize("version", [1, 2])
def test_files_of_earlier_formats_can_be_forked(version, name):
    run = rl.load(FOLDER / f"format_{version}" / f"{name}.rlrun")
    k = 3 * run.updates.rows // 4
    with warnings.catch_warnings(record=True, action="always") as caught:  # another machine's
        other = fork(run, k, optimizer=rl.Adam(0.01))
    assert other.branch.exact != any("not exact" in str(each.message) for each in caught)
    for column in ("steps", "worker", "sum_norm", "step_norm"):
        assert np.array_equal(other.updates[column][:k], run.updates[column][:k])
    assert other.steps == run.steps and set(other.updates.rate[k:]) == {0.01}


def test_what_cannot_be_done_is_refused_and_the_run_stays_whole(tmp_path):
    run = train(A3C)
    rows = run.updates.rows
    for update, changes, message in [
        (rows + 1, {}, f"has updates 0 to {rows - 1}"),
        (rows, {}, "pass steps="),
        (1.5, {}, "whole number"),
        (3, {"steps": 0}, "at least 1"),
        (3, {"env": "Acrobot-v1"}, "was trained for"),
        (3, {"agent": rl.A3C(hidden=(3,))}, "weights of shapes"),
        (3, {"discount": 0.5}, "setting of the agent"),
    ]:
        with pytest.raises((IndexError, TypeError, ValueError), match=message):
            fork(run, update, **changes)
    with pytest.raises(ZeroDivisionError, match="last_run"):
        fork(run, 3, clip=lambda gradients: 1 / 0)
    assert rl.last_run().updates.rows == 3
    assert_same_run(run, train(A3C))

    with pytest.raises(TypeError, match="Recorder"):
        fork(recorded_loop(), 3)
    with pytest.raises(IndexError, match="record=False"):
        fork(train(A3C, record=False), 0)
    own = train(A3C, lambda: Unseeded(gym.make("CartPole-v1")), clip=lambda g: sum(g.values()))
    with pytest.raises(LookupError, match=r"rl.load\(path, clip="):
        fork(reloaded(own, tmp_path), 3)
    with pytest.raises(LookupError, match=r"rl.load\(path, env="):
        fork(reloaded(own, tmp_path, clip=rl.no_clip()), 3)


def test_a_fork_uses_the_code_as_it_was():
    limit = [0.05]
    run = train(A3C, clip=lambda gradients: rl.shared_clip(limit[0])(gradients))
    limit[0] = 5.0
    assert_same_run(fork(run, 10), run)
