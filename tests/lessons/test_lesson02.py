"""Lesson 02: the update widget, the target network's arithmetic, and each claim about learning."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
from scipy import stats

import rlcourse as rl
from rlcourse.envs import GridWorld, nearest_goal_player, random_player
from rlcourse.envs.players import mean_return
from rlcourse.lessons.l02_dqn import experiments
from rlcourse.lessons.l02_dqn.dqn_update import DQNUpdate
from rlcourse.lessons.l02_dqn.exercises import double_value, dqn_targets, dueling_q, soft_step
from rlcourse.views import grids
from tests.lessons.claims import about_equal, undetectable
from tests.toys import train

SMALL = {"discount": 0.9, "n_steps": 1, "batch": 8, "warm_up": 20, "hidden": (16,)}


def test_the_worked_examples():
    lagging = np.array([[2, 5, 3, 0]])
    assert dqn_targets(np.ones(1), lagging, np.zeros(1), 0.9) == [5.5]
    assert double_value(np.array([[2, 3, 4, 0]]), lagging) == [3]
    assert dueling_q(np.array([[5]]), np.array([[1, 3, 0, 0]])).tolist() == [[5, 7, 4, 4]]
    assert soft_step(np.zeros(1), np.ones(1), 0.1) == [0.1]


def test_a_perfect_learner_keeps_pace_at_one_over_the_period():
    def value_after(rule):
        behind = np.zeros(1)
        for version in range(1, 2001):
            rule(behind, 1 + 0.9 * behind, version)
        return behind[0]

    periodic = value_after(rl.periodic_copy(200))
    assert periodic == pytest.approx(10 * (1 - 0.9**10))
    assert value_after(rl.soft_update(1 / 200)) == pytest.approx(periodic, rel=0.04)
    assert value_after(rl.soft_update(2 / 200)) > 1.3 * periodic


@pytest.fixture(scope="module")
def view():
    return DQNUpdate(train(rl.DQN(**SMALL), "rlcourse/GridWorld-v0", 80), update=-1)


def test_the_widget_shows_the_chosen_samples_own_numbers(view):
    view.controls["sample"].value = 3
    run, update = view.run, view.run.update(-1)
    i = np.argsort(np.abs(update.details["TD_errors"]))[-3]
    seen, action = update.batch["observations"][i, 0], update.batch["actions"][i, 0]
    cell = divmod("".join(run.sketch([seen])[0]).index("A"), 5)
    before, after = update.details["Q"][i], float(run.model(seen[None])[0, action])
    assert view.grids["before"][cell][action] == pytest.approx(before, abs=1e-5)
    assert view.grids["change"][cell][action] == pytest.approx(after - before, abs=1e-5)
    behind = run.outputs([seen], update.lagging_read)["q"][0]
    assert view.grids["target network"][cell] == pytest.approx(behind, abs=1e-5)
    assert f"TD target {update.details['targets'][i]:.3f} =" in view.caption
    assert f"TD error {update.details['TD_errors'][i]:+.3f}" in view.caption


def test_the_lag_starts_at_zero_and_every_choice_draws(view):
    view.controls["update"].value = 0
    assert not view.grids["lag"].any() and view.grids["change"].any()
    pictures = set()
    for choice in view.controls["show"].options:
        view.controls["show"].value = choice
        assert view.caption.startswith("Update 0,")
        pictures.add(bytes(view.image.value))
    assert len(pictures) == 4


@pytest.mark.parametrize("show", ["change", "lag"])
def test_bold_in_a_grid_of_differences_is_still_the_best_move(view, show):
    view.controls["update"].value = view.controls["update"].max
    view.controls["show"].value = show
    with mock.patch.object(grids, "_number", wraps=grids._number) as number:
        view.redraw()
    middle, right = np.reshape([call.args[2] for call in number.call_args_list], (2, -1, 4))
    assert middle.sum(axis=1).min() == 1 and (right == middle).all()
    assert np.mean(view.grids[show].argmax(axis=2) != view.grids["before"].argmax(axis=2)) > 0.3


def test_the_widget_serves_a_maze_without_a_target_network():
    view = DQNUpdate(train(rl.DQN(**SMALL, target=None), rl.Maze(), 40), update=2)
    assert view.grids["before"].shape == (4, 5, 4) and not view.grids["lag"].any()
    assert "There is no target network" in view.caption


def test_the_widget_refuses_a_run_that_it_cannot_draw():
    for env in ("CartPole-v1", partial(GridWorld, partial=True)):
        with pytest.raises(ValueError, match="fully observed gridworld"):
            DQNUpdate(train(rl.DQN(**SMALL), env, 4))


def test_the_answers_read_the_stored_intervals_rightly():
    """These hold of the seeds that a learner sees. The tests below ask what nearly any show."""
    values = rl.stored("dqn_soft_or_periodic")
    same, faster = (values.difference(f"soft, {n}/200", "copy every 200") for n in (1, 2))
    assert undetectable(same, within=faster.low / 2)

    excess = rl.stored("dqn_overestimation")
    plain, double = excess["noisy rewards, plain"], excess["noisy rewards, Double"]
    assert stats.ttest_ind(plain, double, equal_var=False).confidence_interval().low > 0
    assert 0 < np.mean(double) < np.mean(plain) / 2 and 0.7 < np.mean(plain) < 1.5


@pytest.fixture(params=["stored", pytest.param("trained", marks=pytest.mark.slow)])
def result(request):
    return rl.stored if request.param == "stored" else lambda name: getattr(experiments, name)()


def test_only_replay_is_missed(result):
    parts = result("dqn_without_each_part")
    assert parts.interval("no replay").mean < 4 < 13 < parts.interval("all four").mean
    for name in ("no target network", "no Double", "no Dueling"):
        assert about_equal(parts.difference(name, "all four"), within=3)  # replay is worth 14


def test_a_rate_of_one_over_the_period_keeps_pace(result):
    values = result("dqn_soft_or_periodic")
    same, faster = (values.difference(f"soft, {n}/200", "copy every 200") for n in (1, 2))
    assert about_equal(same, within=faster.mean / 4)


def test_noise_is_overestimated_and_double_removes_much_of_it(result):
    excess = result("dqn_overestimation")
    plain, double = excess["noisy rewards, plain"], excess["noisy rewards, Double"]
    assert np.mean(double) < 0.7 * np.mean(plain) and 0.3 < np.mean(plain) < 2
    for name in ("exact rewards, plain", "exact rewards, Double"):
        assert abs(np.mean(excess[name])) < 0.06


def test_the_same_buffer_lowers_the_loss_and_the_return(result):
    scores, losses = result("dqn_same_buffer").scores, result("dqn_same_buffer_loss")
    assert 3 * max(losses["same buffer"]) < min(losses["new steps"])
    assert max(scores["same buffer"]) < min(scores["new steps"])
    assert scores["same buffer"].mean() < 0.7 * scores["new steps"].mean()


@pytest.mark.slow
def test_the_flat_curve_is_near_the_ceiling():
    def careless(env, rng):
        return (random_player if rng.random() < 0.05 else nearest_goal_player)(env, rng)

    ceiling = mean_return(GridWorld(), nearest_goal_player, 300)
    assert 0.7 < ceiling - mean_return(GridWorld(), careless, 300) < 2.5
    runs = [experiments._train(seed, steps=24_000) for seed in range(5)]
    greedy, exploring = (
        np.array([run.evaluate(400, greedy=each).mean() for run in runs]) for each in (True, False)
    )
    print("ceiling", ceiling, greedy, exploring)
    assert ceiling - greedy.mean() < 2
    assert 0.4 < np.mean(greedy - exploring) < 2.5

    updates = [run.update(run.updates.rows // 10) for run in runs]
    outvoted = [share_outvoted(run, update) for run, update in zip(runs, updates, strict=True)]
    print("outvoted", outvoted)
    assert np.mean(outvoted) > 0.15


def share_outvoted(run, update):
    """The share of a batch whose Q-values moved away from their targets."""
    q = run.outputs(update.batch["observations"][:, 0], update.weights_after)["q"]
    moved = q[np.arange(len(q)), update.batch["actions"][:, 0]] - update.details["Q"]
    return np.mean(moved * update.details["TD_errors"] < 0)
