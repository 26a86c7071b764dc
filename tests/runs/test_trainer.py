"""`Trainer`, callbacks and evaluations."""

import dataclasses
import signal
import threading
import warnings

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlcourse as rl
from tests.toys import SMALL, Counting, assert_same_run, kinds, train

pytestmark = pytest.mark.filterwarnings("error::rlcourse.DriftWarning")
A3C = SMALL["A3C"][0]


def trainer(agent=A3C, env="CartPole-v1", steps=600, **options):
    return rl.Trainer(agent, env, steps, **{"progress": False, **options})


@pytest.mark.parametrize("name", kinds(repeats=["A3C"]))
def test_pieces_with_evaluations_between_them_end_as_one_call_does(name):
    agent, env = SMALL[name]
    pieces = trainer(agent, env, seed=3)
    pieces.advance(updates=3)
    early = pieces.run
    early.evaluate(1), early.evaluate(1, greedy=False), early.update(-1).effect
    pieces.advance(steps=150)
    pieces.run.play(frames=False)
    pieces.advance(until=lambda row: row.steps > 400)
    pieces.advance()
    assert pieces.finished
    assert_same_run(pieces.run, train(agent, env, seed=3))
    assert early.updates.rows == 3  # a snapshot stays as it was
    assert np.array_equal(early.update(-1).weights_after, early.weights)


RUNNERS = [
    rl.Simulated(speeds=[1, 0.4, 2], jitter=0.5),
    rl.Simulated(order=[0, 1, 1, 2], split_apply=True),
    rl.Simulated(),
]


@settings(max_examples=15)
@given(
    st.sampled_from(RUNNERS),
    st.sampled_from([None, rl.Chief(2), rl.Chief(3), rl.Chief(5)]),
    st.lists(st.tuples(st.sampled_from(["updates", "steps"]), st.integers(1, 30)), max_size=8),
)
def test_any_pieces_under_any_turns_end_as_one_call_does(runner, chief, pieces):
    options = {"runner": runner, "chief": chief, "workers": 3, "steps": 300}
    mine = trainer(**options)
    for unit, count in [*pieces, ("updates", 10**6)]:
        if not mine.finished:
            mine.advance(**{unit: count})
    assert_same_run(mine.run, train(A3C, **options))


@pytest.mark.parametrize("form", ["instance", "function that returns it"])
def test_using_the_run_so_far_leaves_the_live_environment_alone(form):
    def options():
        env = gym.make("CartPole-v1")
        return {"env": env if form == "instance" else lambda: env, "workers": 1}

    mine = trainer(**options(), evaluate_every=200)
    mine.advance(updates=2)
    mine.run.evaluate(2)
    mine.advance()
    assert np.array_equal(mine.run.weights, train(A3C, **options()).weights)


def test_an_environment_that_cannot_be_copied_is_not_played_in_while_it_trains():
    env = Counting()
    env.lock = threading.Lock()
    with pytest.raises(TypeError, match=r"would disturb training.*lambda"):
        train(env=env, workers=1, evaluate_every=100)
    mine = trainer(env=env, workers=1)
    mine.advance(updates=1)
    with pytest.raises(TypeError, match="would disturb training"):
        mine.run.evaluate()


def test_it_counts_updates_exactly_and_steps_to_within_a_rollout():
    mine = trainer()
    assert (mine.steps, mine.run.updates.rows) == (0, 0)
    assert mine.advance(updates=4).update == 3
    before = mine.steps
    mine.advance(steps=100)
    assert 100 <= mine.steps - before < 100 + A3C.rollout


def test_steps_that_reach_the_end_learn_from_the_last_rollouts():
    agent, env = SMALL["DPPO"]
    mine = trainer(agent, env, steps=480)
    while mine.steps < 480:
        mine.advance(steps=120)
    assert mine.finished
    assert_same_run(mine.run, train(agent, env, 480))


def test_until_stops_just_after_the_first_such_update_and_rows_are_the_columns():
    whole = train(A3C).updates
    limit = np.sort(whole.td_error[:30])[-2]
    mine = trainer()
    row = mine.advance(until=lambda row: row.td_error >= limit)
    assert row.update == np.argmax(whole.td_error >= limit) == mine.run.updates.rows - 1
    for name in set(whole) - {"took_effect"}:
        np.testing.assert_equal(row[name], whole[name][row.update], name)
    later = mine.advance(steps=550 - mine.steps)
    assert len(mine.run.episode_returns) > 20
    assert later.mean_return == pytest.approx(mine.run.episode_returns[-20:].mean())
    with pytest.raises(AttributeError, match=r"no 'entopy'.*entropy"):
        mine.advance(until=lambda row: row.entopy < 0)


def test_a_condition_that_never_holds_says_so_and_leaves_the_whole_run():
    mine = trainer()
    with warnings.catch_warnings(action="error"):
        assert mine.advance(updates=2, until=lambda row: False) is None
    with pytest.warns(UserWarning, match="until held for none"):
        assert mine.advance(until=lambda row: row.entropy < 0) is None
    assert_same_run(mine.run, train(A3C))
    with pytest.warns(UserWarning, match="has used all its 600 steps"):
        mine.advance(updates=1)
    with pytest.raises(ValueError, match="has used all its 600 steps"):
        mine.change(clip=rl.no_clip())


def test_workers_chosen_by_hand_give_the_run_of_that_order():
    order = [2, 2, 0, 1, 2, 0]
    mine = trainer(workers=3)
    for worker in order:
        promised = mine.workers[worker].staleness
        assert mine.advance(worker=worker).staleness == promised
    assert mine.run.updates.staleness.tolist() == [0, 0, 2, 3, 2, 2]
    scripted = train(A3C, runner=rl.Simulated(order=order))
    assert np.array_equal(mine.run.weights, scripted.update(5).weights_after)
    mine.advance(updates=6)
    assert (np.diff(mine.run.updates.time_applied) > 0).all()


def test_a_worker_that_waits_for_the_chief_cannot_be_chosen():
    mine = trainer(workers=3, chief=rl.Chief(3))
    assert mine.advance(updates=5, worker=1).status == "buffered"
    assert [each.status for each in mine.workers] == ["ready", "waiting", "ready"]
    with pytest.raises(ValueError, match=r"Worker 1 waits.*: 0, 2"):
        mine.advance(worker=1)
    with pytest.raises(ValueError, match="from 0 to 2"):
        mine.advance(worker=3)


@pytest.mark.parametrize(
    "change",
    [
        {"clip": rl.separate_clip(0.01)},
        {"optimizer": rl.Adam(0.5)},
        {"optimizer": rl.RMSProp(0.01, shared=False)},
    ],
    ids=str,
)
def test_a_changed_rule_makes_the_next_update_its_what_if(change, tmp_path):
    mine = trainer()
    mine.advance(updates=7)
    mine.change(**change)
    mine.advance(updates=5)
    mine.run.save(tmp_path / "run.rlrun")
    expected = train(A3C).update(7).what_if(**change)
    for run in (mine.run, rl.load(tmp_path / "run.rlrun")):
        assert np.array_equal(run.update(7).weights_after, expected.weights_after)
        assert np.array_equal(run.update(-1).weights_after, run.weights)
        assert run.update(6).clip_rule == rl.shared_clip(5.0)


def test_a_changed_agent_changes_its_loss_by_exactly_the_bonus():
    mine, usual = trainer(), train(A3C).updates
    mine.advance(updates=7)
    mine.change(agent=dataclasses.replace(mine.agent, entropy_weight=1.01))
    row = mine.advance(updates=1)
    share = mine.run.batch(7)["mask"].mean()
    assert row.policy_loss == pytest.approx(usual.policy_loss[7] - share * row.entropy, abs=1e-5)
    assert mine.run.update(6).losses["policy"] == usual.policy_loss[6]
    assert mine.run.update(7).losses["policy"] == row.policy_loss


def test_a_new_schedule_runs_over_the_steps_that_are_left():
    mine = trainer()
    mine.advance(steps=200)
    first, rows = mine.steps, mine.run.updates.rows
    mine.change(optimizer=rl.Adam(rl.linear(0.01, 0.0)))
    mine.advance()
    updates = mine.run.updates
    expected = 0.01 * (600 - updates.steps[rows:]) / (600 - first)
    np.testing.assert_allclose(updates.rate[rows:], expected, atol=1e-12)


def test_a_new_environment_holds_from_the_next_rollout_and_has_its_own_best_weights():
    mine = trainer(env=lambda: Counting(reward=lambda t: 9.0), steps=100, evaluate_every=20)
    mine.advance(steps=50)
    mine.change(env=lambda: Counting(length=3))
    mine.advance()
    run = mine.run
    assert set(run.episode_returns[run.episode_steps <= 50]) == {45}
    assert set(run.episode_returns[run.episode_steps > 50]) == {3} == set(run.evaluate(1))
    assert [each.mean for each in run.evaluations] == [45, 45, 3, 3, 3]
    assert np.array_equal(run.best_weights, run.evaluations[2].weights)


def test_a_global_that_a_rule_reads_may_be_assigned_between_pieces():
    limit = [5.0]
    mine = trainer(clip=lambda gradients: rl.shared_clip(limit[0])(gradients))
    mine.advance(updates=3)
    limit[0] = 0.001
    mine.advance(updates=3)
    assert np.linalg.norm(mine.run.update(4).clipped) == pytest.approx(0.001)
    assert np.linalg.norm(mine.run.update(2).clipped) > 0.01


@dataclasses.dataclass(frozen=True)
class OneMoreLoss(rl.A3C):
    def losses(self, online, lagging, batch):
        losses = super().losses(online, lagging, batch)
        return losses | {"again": losses["value"]}


def test_a_change_that_does_not_fit_is_refused_and_changes_nothing():
    mine = trainer()
    mine.advance(updates=3)
    for change, message in [
        ({"agent": rl.A3C(hidden=(5,))}, "weights of shapes"),
        ({"agent": rl.DQN()}, "kind of agent: it was A3C"),
        ({"agent": rl.A3C}, "not its class"),
        ({"agent": OneMoreLoss(**vars(A3C))}, "keeps its losses"),
        ({"env": "Acrobot-v1", "clip": rl.no_clip()}, "was trained for"),
        ({"chief": rl.Chief(2)}, "wait_for"),
        ({"clip": 5.0}, "must be a function"),
        ({"optimizer": 0.1}, "rl.Adam"),
        ({"entropy_weight": 0.1}, r"dataclasses.replace\(agent, entropy_weight="),
        ({"learning_rate": 0.1}, r"optimizer=rl.Adam\(rate\)"),
        ({"workers": 2}, "only clip=, optimizer="),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            mine.change(**change)
    mine.advance()
    assert_same_run(mine.run, train(A3C))


def test_it_goes_on_after_a_rule_has_failed():
    mine = trainer(steps=2500)
    mine.advance(updates=100)  # the next push takes a checkpoint
    whole = mine.run
    for bad, good in [
        ({"clip": lambda gradients: 1 / 0}, {"clip": rl.no_clip()}),
        ({"on_stale": lambda gradient, staleness: 1 / 0}, {"on_stale": rl.drop_stale(9)}),
        ({"optimizer": rl.Adam(1e39)}, {"optimizer": rl.Adam(1e-3)}),
    ]:
        mine.change(**bad)
        with pytest.raises(ArithmeticError, match="It can go on"), np.errstate(all="ignore"):
            mine.advance(updates=1)
        assert np.array_equal(mine.run.weights, whole.weights)
        mine.change(**good)
    mine.advance()
    assert set(mine.run.updates.worker[100:]) == {0, 1, 2, 3}
    assert np.array_equal(mine.run.update(110).weights_before, mine.run.update(109).weights_after)
    assert np.array_equal(mine.run.update(-1).weights_after, mine.run.weights)


def test_an_interrupt_in_mid_rollout_loses_nothing():
    class Interrupting(gym.Wrapper):
        left = -1

        def step(self, action):
            Interrupting.left -= 1
            if not Interrupting.left:
                signal.raise_signal(signal.SIGINT)
            return super().step(action)

    mine = trainer(env=lambda: Interrupting(gym.make("CartPole-v1")))
    Interrupting.left = 42  # from here, after the trial before training
    with pytest.raises(KeyboardInterrupt):
        mine.advance()
    assert 0 < mine.steps < 200
    mine.advance()
    assert_same_run(mine.run, train(A3C))


def test_a_callback_may_change_the_trainer_but_not_advance_it():
    mine = trainer(callback=lambda row: row.update == 6 and mine.change(optimizer=rl.SGD(0.0)))
    mine.advance()
    assert np.flatnonzero(mine.run.updates.step_norm).tolist() == list(range(7))
    nested = trainer(callback=lambda row: nested.advance())
    with pytest.raises(RuntimeError, match="inside advance"):
        nested.advance()


def test_on_threads_it_advances_by_at_least_what_was_asked():
    mine = trainer(runner=rl.Threads(), steps=10**6)
    mine.advance(updates=5)
    rows = mine.run.updates.rows
    mine.change(clip=rl.shared_clip(0.001))
    assert mine.advance(until=lambda row: True).update == rows >= 5
    mine.advance(steps=100)
    run = mine.run
    assert run.updates.clipped_norm[rows:].max() < 0.0011 < run.updates.clipped_norm[:rows].min()
    assert np.array_equal(run.update(-1).weights_after, run.weights)
    with pytest.raises(ValueError, match=r"Only with rl\.Simulated"):
        mine.advance(worker=0)


REMOTE = [pytest.param(each, marks=pytest.mark.slow) for each in (rl.Processes(), rl.Ray())]


@pytest.mark.parametrize("runner", [rl.Simulated(), rl.Threads(), *REMOTE], ids=str)
def test_callbacks_and_evaluations_on_every_runner(runner):
    if isinstance(runner, rl.Ray):
        pytest.importorskip("ray")
    options, seen = {"runner": runner, "workers": 2, "evaluate_every": 200}, []
    run = train(A3C, callback=seen.append, **options)
    assert [row.update for row in seen] == list(range(run.updates.rows))
    assert [row.entropy for row in seen] == run.updates.entropy.tolist()
    assert [each.steps // 200 for each in run.evaluations] == [1, 2, 3]
    assert np.array_equal(run.evaluations[-1].returns, run.evaluate(10, seed=0))
    first = run.evaluations[0]
    assert np.array_equal(
        first.returns, run.evaluate(10, 0, weights=run.update(first.version).weights_before)
    )
    best = max(each.mean for each in run.evaluations)
    assert run.evaluate(10, seed=0, weights=run.best_weights).mean() == best

    seen.clear()
    stopped = train(
        A3C, steps=10**7, callback=lambda row: seen.append(row) or row.update == 9, **options
    )
    assert len(seen) == 10 and stopped.steps < 10**5
    assert stopped.updates.rows == 10 or runner != rl.Simulated()
    assert np.array_equal(stopped.update(-1).weights_after, stopped.weights)

    with pytest.raises(ZeroDivisionError, match=r"(?s)callback raised this on update 9.*last_run"):
        train(A3C, steps=10**7, callback=lambda row: 1 / (9 - row.update), **options)
    assert np.array_equal(rl.last_run().update(-1).weights_after, rl.last_run().weights)


def test_watching_a_run_does_not_change_it_and_only_true_stops_it():
    assert_same_run(train(A3C, callback=lambda row: row.steps, evaluate_every=70), train(A3C))


def test_the_best_weights_keep_their_scaling_also_in_a_file(tmp_path):
    agent, env = SMALL["DPPO"]
    run = train(agent, env, 480, evaluate_every=240, optimizer=rl.Adam(0.05))
    run.save(tmp_path / "run.rlrun")
    loaded = rl.load(tmp_path / "run.rlrun")
    for kept in (each for each in loaded.evaluations if each.weights is not None):
        assert np.array_equal(loaded.evaluate(10, seed=0, weights=kept.weights), kept.returns)
    assert np.array_equal(loaded.best_weights, run.best_weights)
    assert len(train(agent, env, 240, resume=loaded).evaluations) == 3


def test_what_is_missing_or_wrong_is_named():
    with pytest.raises(LookupError, match="evaluate_every="):
        _ = train(A3C, steps=50).best_weights
    with pytest.raises(ValueError, match="flat vector"):
        train(A3C, steps=50).evaluate(weights=np.zeros(1))
    with pytest.raises(ValueError, match="record=False"):
        train(callback=print, record=False)
    with pytest.raises(TypeError, match="until must be a function"):
        trainer().advance(until=True)
    assert len(train(A3C, evaluate_every=300, record=False).evaluations) == 2


@pytest.mark.parametrize(
    "agent, options, cause",
    [
        (SMALL["DQN"][0], {"steps": 10}, "made no batch"),
        (A3C, {"chief": rl.Chief(500)}, "waits for 500 gradients"),
        (A3C, {"on_stale": lambda gradient, staleness: None}, "dropped by on_stale"),
    ],
)
def test_train_warns_if_no_step_was_ever_taken(agent, options, cause):
    with pytest.warns(UserWarning, match=f"never took a step.*{cause}"):
        train(agent, **options)


def test_train_warns_of_no_other_sickness():
    with warnings.catch_warnings(action="error"):
        train(A3C, optimizer=rl.Adam(1.0)), train(A3C, optimizer=rl.Adam(1e-12))


def test_a_stop_by_the_callback_is_not_taken_for_the_condition():
    trainer = rl.Trainer(*SMALL["A3C"], 300, callback=lambda row: row.update == 2)
    assert trainer.advance(until=lambda row: False) is None and trainer.run.updates.rows == 3


def test_slips_of_a_new_user_are_answered_with_the_fix():
    trainer = rl.Trainer(*SMALL["A3C"], 300)
    with pytest.raises(AttributeError, match="Pass evaluate_every="):
        trainer.advance(until=lambda row: row.evaluation > 100)
    with pytest.raises(TypeError, match="Did you mean optimizer"):
        trainer.change(optimiser=rl.Adam())
    for show in (rl.plot, rl.dashboard, rl.diagnose):
        with pytest.raises(TypeError, match=r"Pass its \.run"):
            show(trainer)
    with pytest.raises(TypeError, match=r"rl\.dashboard"):
        rl.plot(trainer.run, ["kl", "entropy"])
    with pytest.raises(KeyError, match=r"A3C on CartPole-v1: .*mean_q"):
        rl.plot(trainer.run, "mean_q")
    assert rl.plot(trainer.run, "mean_return").axes[0].get_ylabel() == "return"
