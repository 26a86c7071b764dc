"""Lesson 15: its mathematics by other routes, its widget's counts, and its claims over seeds."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import rlcourse as rl
from rlcourse.envs.solver import optimal_q_values
from rlcourse.lessons.l15_priorities import agents, experiments, measures
from rlcourse.lessons.l15_priorities.agents import TABLE, Prioritised, Weighted, far, slippery
from rlcourse.lessons.l15_priorities.drawn_rows import LARGE_ERROR, DrawnRows
from rlcourse.lessons.l15_priorities.exercises import (
    WRITTEN,
    find_row,
    importance_weights,
    replay_priorities,
    resting_value,
)
from rlcourse.lessons.l15_priorities.measures import interval, resting_q
from tests.lessons.claims import about_equal, undetectable
from tests.notebooks.harness import read
from tests.notebooks.variables import definitions, variables_of
from tests.toys import train

LESSON = "15_which_memories_matter"
CELLS = read(Path(__file__).parents[2] / "notebooks" / f"{LESSON}.ipynb").cells
SEEDS, UP, RIGHT = range(5), 0, 1


CODE = "\n".join(cell.source for cell in CELLS if cell.cell_type == "code")
IN_NOTEBOOK = definitions(CODE.replace("(rl.DQN):", "(DQN):"), assignments=True)


def test_the_stored_results_use_the_notebooks_code():
    copies = definitions(inspect.getsource(agents), assignments=True)
    assert {"Prioritised", "Weighted", "train_far", "train_slippery"} <= set(copies)
    assert copies == {name: IN_NOTEBOOK[name] for name in copies}


def test_the_model_answers_are_to_the_notebooks_questions():
    asked = [q for cell in CELLS for q in re.findall(r"\*\*Explain\.\*\* (.*)", cell.source)]
    assert asked == list(WRITTEN)


def test_the_worked_examples():
    priorities = replay_priorities(np.array([1.0, 4, 9]), 0.5, 0)
    chances = priorities / priorities.sum()
    assert chances == pytest.approx([1 / 6, 2 / 6, 3 / 6])
    assert importance_weights(chances, 1) == pytest.approx([1, 0.5, 0.3333], abs=5e-5)
    assert resting_value(0.8, 1) == pytest.approx(1 / 3)
    assert resting_value(0.2, 0) == pytest.approx(-0.6)
    assert resting_value(0.2, 1) == pytest.approx(-1 / 3)
    at_the_truth = replay_priorities(np.array([0.4, -1.6]), 1, 0)
    assert [80, 20] * at_the_truth == pytest.approx([32, 32])  # the diagram's two halves
    assert importance_weights(at_the_truth, 1) == pytest.approx([1, 0.25])
    assert find_row([np.array([10]), np.array([3, 7]), np.array([1, 2, 3, 4])], 5.5) == 2
    assert rl.optimal_values(far, 0.95)[far.start] == pytest.approx(0.95**9)  # ten moves


@pytest.mark.parametrize("chance", [0.05, 0.5, 0.8])
@pytest.mark.parametrize("alpha", [0, 0.6, 1])
def test_the_resting_value_is_the_least_of_a_higher_power(chance, alpha):
    def loss(q):
        return chance * (1 - q) ** (2 + alpha) + (1 - chance) * (1 + q) ** (2 + alpha)

    least = minimize_scalar(loss, bounds=(-1, 1)).x
    assert resting_value(chance, alpha) == pytest.approx(least, abs=1e-4)


def test_full_weights_give_the_uniform_gradient_shortened_and_steadier():
    errors = np.random.default_rng(0).normal(size=50) ** 3
    priorities = replay_priorities(errors, 0.6, 0.001)
    chances = priorities / priorities.sum()
    shortened = 50 * chances.min()
    pulls = importance_weights(chances, 1) * errors / shortened
    assert chances @ pulls == pytest.approx(errors.mean()) and shortened < 1
    assert chances @ pulls**2 < np.mean(errors**2)


def test_the_tree_finds_the_row_that_a_running_sum_does():
    rows = np.random.default_rng(0).integers(0, 4, 64)
    levels = [rows.reshape(2**k, -1).sum(axis=1) for k in range(7)]
    points = np.arange(0, rows.sum(), 0.5)
    found = [find_row(levels, point) for point in points]
    assert found == np.searchsorted(rows.cumsum(), points, side="right").tolist()


def test_the_resting_table_agrees_with_the_solver_and_with_the_balance():
    exact, biased = (resting_q(slippery, 0.85, alpha) for alpha in (0, 0.6))
    assert exact == pytest.approx(optimal_q_values(slippery, 0.85), abs=1e-6)
    assert resting_q(far, 0.95, 1) == pytest.approx(optimal_q_values(far, 0.95), abs=1e-6)
    gamble = rl.Maze("#G#\nFSF", slip=0.2)  # up pays +1 four times in five, and else -1
    assert resting_q(gamble, 0.9, 0.6)[gamble.start, UP] == pytest.approx(resting_value(0.8, 0.6))

    start = slippery.start
    assert (exact[start].argmax(), biased[start].argmax()) == (RIGHT, UP)
    assert 0.4 < biased[start + 1].max() / exact[start + 1].max() < 0.6


@pytest.mark.parametrize("seeds", [[0], pytest.param(SEEDS, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("alpha", "beta"), [(0, 0), (0.5, 0), (1, 0), (1, 0.5), (1, 1)])
def test_one_value_settles_where_the_balance_says(alpha, beta, seeds):
    exec(IN_NOTEBOOK["settle"], names := {"np": np, "my_priorities": replay_priorities})
    for seed in seeds:
        path = names["settle"](alpha, lambda chances: importance_weights(chances, beta), seed)
        assert path[-750:].mean() == pytest.approx(resting_value(0.8, alpha * (1 - beta)), abs=0.02)


@pytest.fixture(scope="module")
def short():
    """In this corridor a reward of +1 is a step into the goal, and -1 one into the fire."""
    agent = Weighted(warm_up=9, batch=8, **TABLE)
    return train(agent, rl.Maze("FS.G"), 80, optimizer=rl.SGD(1.0))


def test_an_update_moves_the_table_by_its_weighted_errors(short):
    update = short.update(short.updates.rows // 2)
    batch, before = update.batch, measures.learned_q(short, update.weights_before)
    (cells, arrived), moves = batch["observations"].argmax(axis=2).T, batch["actions"][:, 0]
    future = 0.98 * (1 - batch["terminated"]) * before[arrived].max(axis=1)
    errors = batch["rewards"][:, 0] + future - before[cells, moves]
    np.add.at(before, (cells, moves), batch["weights"] * errors / 8)
    assert measures.learned_q(short, update.weights_after) == pytest.approx(before, abs=1e-6)
    assert batch["weights"][errors != 0].min() < batch["weights"].max() == 1


def test_the_widget_counts_what_was_drawn_and_jumps_from_goal_to_goal(short):
    rewards = [short.batch(k)["rewards"][:, 0] for k in range(short.updates.rows)]
    goals = [k for k, each in enumerate(rewards) if (each > 0).any()]
    view = DrawnRows({"run": short})
    slider = view.controls["update"]
    assert slider.value == goals[0]
    view.buttons["Next goal transition"].click()
    assert slider.value == goals[1]
    wins, fires = (np.sum(rewards[goals[1]] == reward) for reward in (1, -1))
    assert f"Into the goal: {wins}. Into a fire: {fires}." in view.caption
    assert (view.counts[2, RIGHT], view.counts[1, 3], view.counts.sum()) == (wins, fires, 8)

    slider.value = slider.max
    view.buttons["Next goal transition"].click()
    assert slider.value == goals[0]
    view.buttons["Next update"].click()
    assert view.caption.startswith(f"Update {goals[0] + 1}, run")


def test_the_widget_says_what_it_cannot_draw(short):
    with pytest.raises(TypeError, match="named runs"):
        DrawnRows(short)
    with pytest.raises(ValueError, match=r"runs on an rl\.Maze"):
        DrawnRows({"run": None})
    with pytest.raises(ValueError, match="what it sampled"):
        DrawnRows({"run": train(rl.DQN(warm_up=9, batch=8, **TABLE), rl.Maze("FS.G"), 20)})


@pytest.fixture(params=["stored", pytest.param("trained again", marks=pytest.mark.slow)])
def result(request):
    """An experiment's result, by its name."""
    return rl.stored if request.param == "stored" else lambda name: getattr(experiments, name)()


def scores(curves):
    return {name: np.mean(each, axis=1) for name, each in curves.items()}


def test_priorities_halve_the_error_and_weights_give_it_back(result):
    curves = result("priorities_far_goal")
    uniform, prioritised, weighted = scores(curves).values()
    assert prioritised.mean() < uniform.mean() / 2
    assert weighted.mean() > uniform.mean() - 0.05
    assert np.subtract(curves["weighted"], curves["uniform"])[:, -1].mean() > 0.03
    assert curves["uniform"][0][0] == pytest.approx(0.81, abs=0.005)


def test_a_tuned_rate_takes_most_of_the_lead(result):
    found = result("priorities_by_rate")
    assert list(found["rates"]) == [4, 8, 16, 32]
    uniform, prioritised, weighted = map(np.array, found["errors"].values())
    for tuned in (uniform[2], weighted[2]):
        assert about_equal(interval(tuned - prioritised[0]), within=0.07)
    lead = uniform.mean(axis=1).min() - prioritised.mean(axis=1).min()
    assert 0 < lead < (uniform[0] - prioritised[0]).mean() / 2
    assert prioritised[2].max() > 0.7 > max(uniform[2].max(), weighted[2].max())


def test_the_answers_read_the_far_goals_stored_intervals_rightly():
    """These hold of the seeds that a learner sees. The tests above ask what nearly any show."""
    curves = rl.stored("priorities_far_goal")
    uniform, prioritised, weighted = scores(curves).values()
    assert interval(prioritised - uniform / 2).high < 0
    assert undetectable(interval(weighted - uniform), within=0.1)
    assert interval(weighted - uniform).low > -0.05
    assert interval(np.subtract(curves["weighted"], curves["uniform"])[:, -1]).low > 0

    steady, tossing = rl.stored("priorities_tossing_fire")["shares"].values()
    assert np.mean(steady["uniform"]) == pytest.approx(0.02, abs=0.004)
    share = interval(tossing["prioritised"])
    assert 0.2 < share.low < share.high < 0.3

    errors = rl.stored("priorities_by_rate")["errors"]
    uniform, prioritised, weighted = map(np.array, errors.values())
    for tuned in (uniform[2], weighted[2]):
        assert undetectable(interval(tuned - prioritised[0]), within=0.1)
    assert np.median(prioritised[2]) > 0.5 > max(uniform[2].max(), weighted[2].max())
    lead = uniform[2] - prioritised[1]  # each at its best learning rate
    assert interval(lead).low > 0
    assert interval(lead - (uniform[0] - prioritised[0]) / 2).high < 0
    assert 0 < np.sum(prioritised[2] > 1) < 10


def test_priorities_make_the_agent_timid_and_weights_mend_it(result):
    uniform, prioritised, weighted = map(np.array, result("priorities_slippery").values())
    exact, resting = (resting_q(slippery, 0.85, alpha)[slippery.start] for alpha in (0, 0.6))
    assert np.sum(prioritised.argmax(axis=1) == UP) >= 4
    assert prioritised[:, RIGHT].mean() < exact[RIGHT] - 0.05
    assert prioritised.mean(axis=0) == pytest.approx(resting, abs=0.04)
    for unbiased in (uniform, weighted):
        assert np.sum(unbiased.argmax(axis=1) == RIGHT) >= 4
        assert about_equal(interval(unbiased[:, RIGHT] - exact[RIGHT]), within=0.06)
    assert about_equal(interval((weighted - uniform)[:, RIGHT]), within=0.03)


def test_the_answer_reads_the_slippery_mazes_stored_intervals_rightly():
    """Rounding changes which rows are sampled, so these hold of the seeds that a learner sees."""
    uniform, prioritised, weighted = map(np.array, rl.stored("priorities_slippery").values())
    exact = resting_q(slippery, 0.85, 0)[slippery.start, RIGHT]
    resting = resting_q(slippery, 0.85, 0.6)[slippery.start]
    assert prioritised.mean(axis=0) == pytest.approx(resting, abs=0.025)
    assert interval(prioritised[:, RIGHT] - exact).high < -0.05
    for unbiased in (uniform, weighted):
        assert (unbiased.argmax(axis=1) == RIGHT).all()
        assert undetectable(interval(unbiased[:, RIGHT] - exact), within=0.07)
    assert undetectable(interval((weighted - uniform)[:, RIGHT]), within=0.02)


def test_the_tossing_fire_takes_a_quarter_of_the_draws_and_a_little_speed(result):
    found = result("priorities_tossing_fire")
    steady, tossing = found["shares"].values()
    assert np.mean(steady["uniform"]) == pytest.approx(0.02, abs=0.005)
    assert interval(np.subtract(steady["prioritised"], steady["uniform"])).high < 0
    assert 0.21 < np.mean(tossing["prioritised"]) < 0.29
    quiet = scores(result("priorities_far_goal"))["prioritised"]
    cost = interval(scores(found["errors"])["prioritised"] - quiet)
    assert 0 < cost.low < cost.high < 0.08


def gains(curves):
    uniform, prioritised, weighted = scores(curves).values()
    return interval(1 - prioritised / uniform), interval(1 - weighted / uniform)


def test_the_answer_reads_the_networks_stored_intervals_rightly():
    """These hold of the seeds that a learner sees. The tests below ask what nearly any show."""
    prioritised, weighted = gains(rl.stored("priorities_with_a_network"))
    assert prioritised.low > 0 and 0.05 < prioritised.mean < 0.15
    assert undetectable(weighted, within=prioritised.mean)
    gap = rl.stored("priorities_on_the_gridworld").difference("weighted", "uniform")
    assert undetectable(gap, within=2.5)


def test_a_network_gains_little_on_the_far_goal(result):
    prioritised, weighted = gains(result("priorities_with_a_network"))
    assert 0 < prioritised.mean < 0.2 and about_equal(weighted, within=0.12)


def test_the_gridworld_shows_little_difference(result):
    gap = result("priorities_on_the_gridworld").difference("weighted", "uniform")
    assert about_equal(gap, within=3)  # of a return of 16


def goal_draws(run):
    return np.array([np.sum(run.batch(k)["rewards"] > 0) for k in range(run.updates.rows)])


def large_errors(run, updates):
    """For each filled disc of a rising value, its update and its cell's moves from the goal."""
    values = rl.optimal_values(far, 0.95)
    found = []
    for k in updates:
        update = run.update(k)
        cells = update.batch["observations"][:, 0].argmax(axis=1)
        rising = cells[update.details["TD_errors"] >= LARGE_ERROR]
        found += [(k, 1 + np.log(values[cell]) / np.log(0.95)) for cell in rising]
    return np.reshape(found, (-1, 2))


@pytest.mark.slow
def test_what_the_widget_shows_on_the_far_goal():
    waits = []
    for seed in SEEDS:
        plain = agents.train_far(rl.DQN, seed=seed)
        assert 0 < np.sum(plain.episode_returns > 0) < plain.steps / 200
        assert np.mean(goal_draws(plain) == 0) > 0.5 and measures.value_errors(plain)[-1] > 0.02

        runs = [agents.train_far(kind, seed=seed) for kind in experiments.VARIANTS.values()]
        uniform, prioritised, weighted = runs
        for run in runs[1:]:
            assert np.array_equal(run.episode_steps, uniform.episode_steps)
        draws = [goal_draws(run) for run in runs]
        waits.append([np.diff(np.flatnonzero(each)[:10]).mean() for each in draws[:2]])
        assert draws[2].sum() > max(draws[0].sum(), draws[1].sum())

        total = prioritised.updates.rows
        when, moves = large_errors(prioritised, range(total)).T
        middle = len(moves) // 2
        assert moves[:20].mean() < 3 and moves[middle - 50 : middle + 50].mean() > 5
        assert np.sum(when >= total - 100) < 100

        late = range(total - 100, total)
        rows = [prioritised.batch(k)["rows"] for k in late]
        assert np.mean([each > each.max() - 100 for each in rows]) > 0.15  # of 6,000 rows
        weights, rewards = (
            np.array([weighted.batch(k)[name] for k in range(total)])
            for name in ("weights", "rewards")
        )
        assert weights[-100:].mean() < 0.5 and np.median(weights[rewards[..., 0] > 0]) < 0.2
    uniform, prioritised = np.transpose(waits)
    assert prioritised.max() < 5 and np.mean(uniform / prioritised) > 3


@pytest.mark.slow
def test_a_batch_of_one_has_no_correction():
    one, other = (
        train(kind(batch=1, warm_up=9, **TABLE), slippery, 600) for kind in (Prioritised, Weighted)
    )
    assert one.weights.any() and one.weights == pytest.approx(other.weights, abs=1e-6)


@pytest.mark.slow
def test_the_weighted_agent_learns_cartpole_as_it_stands():
    run = train(Weighted(), "CartPole-v1", 20_000)
    assert run.episode_returns[-20:].mean() > 3 * run.episode_returns[:20].mean()


@pytest.mark.slow
def test_the_notebooks_own_results():
    lesson = variables_of(LESSON)
    start = slippery.start
    arrows = [q[start].argmax() for q in (lesson.exact, lesson.biased, lesson.corrected)]
    assert arrows == [RIGHT, UP, RIGHT]
    errors = {name: measures.value_errors(run).mean() for name, run in lesson.runs.items()}
    assert errors["prioritised"] < 0.6 * errors["uniform"]
    assert measures.fire_share(lesson.tossing) > 0.15
    for rows in (lesson.mine, lesson.theirs):
        assert np.bincount(rows) / len(rows) == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.025)
