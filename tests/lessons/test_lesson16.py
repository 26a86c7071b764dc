"""Lesson 16's mathematics, its agent, its widgets, and its claims about learning."""

import inspect
import itertools
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf

import rlcourse as rl
from rlcourse.envs import optimal_policy, policy_values
from rlcourse.lessons.l16_impala import agent, experiments, whose_values
from rlcourse.lessons.l16_impala import exercises as lesson16
from rlcourse.lessons.l16_impala.agent import IMPALA, Uncorrected
from rlcourse.lessons.l16_impala.by_delay import compared, plot_by_delay
from rlcourse.lessons.l16_impala.lagged_update import LaggedUpdate
from rlcourse.lessons.l16_impala.whose_values import WhoseValues
from tests.lessons.claims import undetectable
from tests.notebooks.harness import read
from tests.notebooks.variables import definitions, variables_of
from tests.toys import train

LESSON = "16_send_gradients_or_experience"
COLLAPSED = 12  # always pushing one way lasts 8 to 11 steps
MAZE = rl.Maze("...G\n.F..\nS...")
BEHAVIOUR = np.full((12, 4), 0.25)
POLICY = 0.05 + 0.8 * np.eye(4)[optimal_policy(MAZE, 0.9)]


def test_the_stored_results_agent_is_the_notebooks():
    cells = read(Path(__file__).parents[2] / "notebooks" / f"{LESSON}.ipynb").cells
    shown = definitions("\n".join(cell.source for cell in cells if cell.cell_type == "code"))
    kept = definitions(inspect.getsource(agent))
    assert len(kept) == 4 and kept == {name: shown[name] for name in kept}


def test_the_worked_examples():
    for ratios, targets in ([2, 0.5, 3], [5.635, 5.15, 11]), ([1, 1, 1], [9.91, 9.9, 11]):
        found = lesson16.vtrace_targets([1, 0, 2], [0.5, 0.4, 0.3], ratios, 0.9, 10, 1, 1)
        assert found == pytest.approx(targets)
    between = lesson16.in_between_policy(np.array([[0.9, 0.1]]), np.array([[0.5, 0.5]]), 1)
    assert between[0] == pytest.approx([5 / 6, 1 / 6])


def test_the_agent_gives_the_worked_example_whatever_lies_in_the_padding():
    """Its advantages are read from the gradient: each logit of an even policy moves by A / 2T."""
    logits, values = tf.zeros((6, 2)), tf.constant([[0.5], [0.4], [0.3], [10], [-7], [99]])
    mu = 0.5 / np.array([2, 0.5 + 1e-9, 3])
    batch = rl.padded(
        5,
        actions=np.zeros(3, np.int32),
        rewards=np.array([1.0, 0, 2]),
        discounts=np.full(3, 0.9),
        behaviour=np.log([mu, 1 - mu]).T,
    ) | {"observations": None, "state": None}
    learner = IMPALA(entropy_weight=0)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        losses = learner.losses(lambda *_: (logits, values), None, batch)
    advantages = -10 * tape.gradient(losses["policy"], logits).numpy()[:, 0]
    assert advantages == pytest.approx([5.135, 4.75, 10.7, 0, 0, 0], abs=1e-5)
    assert float(losses["value"]) == pytest.approx(0.5 * (5.135**2 + 4.75**2 + 10.7**2) / 5)
    for each, targets in (learner, [5.635, 5.15, 11]), (Uncorrected(), [9.91, 9.9, 11]):
        found = each.explain(lambda *_: (logits, values), None, batch)
        assert found["targets"].numpy()[:3] == pytest.approx(targets)


def test_a_weight_outside_stop_gradient_is_named():
    exercise, names = rl.exercise("impala_losses"), {}
    source = exercise.solution().source
    exec(source.replace("tf.stop_gradient(rho * ", "rho * tf.stop_gradient("), names)
    assert "`rho` is outside" in exercise.check(names["impala_losses"], seed=0).advice


@pytest.mark.parametrize("seed", range(5))
def test_the_recursion_is_the_papers_sum(seed):
    rng = np.random.default_rng(seed)
    rewards, values, ratios = rng.normal(size=6), rng.normal(size=7), rng.lognormal(size=6)
    c_cut, rho_cut = np.sort(rng.uniform(0.3, 2, 2))
    errors = np.minimum(ratios, rho_cut) * (rewards + 0.9 * values[1:] - values[:-1])
    c = np.minimum(ratios, c_cut)
    gaps = [sum(0.9 ** (k - t) * c[t:k].prod() * errors[k] for k in range(t, 6)) for t in range(6)]
    found = lesson16.vtrace_targets(rewards, values[:-1], ratios, 0.9, values[-1], rho_cut, c_cut)
    assert found == pytest.approx(values[:-1] + gaps)


def every_rollout(maze, behaviour, state, length):
    """Each way that a rollout can go: its chance, and its steps (state, action, reward, next)."""
    for action in range(4):
        for chance, to, reward, ends in maze.P[state][action]:
            rests = (
                [(1, [])] if ends or length == 1 else every_rollout(maze, behaviour, to, length - 1)
            )
            for rest, steps in rests:
                yield (
                    behaviour[state, action] * chance * rest,
                    [(state, action, reward, to), *steps],
                )


@pytest.mark.parametrize(("rho_cut", "c_cut"), [(1, 1), (0.5, 0), (2, 0.5), (np.inf, np.inf)])
def test_theorem_1_and_the_widgets_exact_means_by_enumeration(rho_cut, c_cut, monkeypatch):
    monkeypatch.setattr(whose_values, "ROLLOUT", 3)
    maze = rl.Maze("S.G\n.F.", slip=0.2, step_reward=-0.1)
    policy, behaviour = np.random.default_rng(0).dirichlet([2] * 4, (2, 6))
    ratios = policy / behaviour
    chances, rollouts = zip(*every_rollout(maze, behaviour, maze.start, 3), strict=True)

    def targets(table):
        for steps in rollouts:
            s, a, r, to = map(list, zip(*steps, strict=True))
            arguments = r, table[s], ratios[s, a], 0.9, table[to[-1]], rho_cut, c_cut
            yield lesson16.vtrace_targets(*arguments)[0]

    exact = policy_values(maze, lesson16.in_between_policy(policy, behaviour, rho_cut), 0.9)
    gaps = np.array([*targets(exact)]) - exact[maze.start]
    assert chances @ gaps == pytest.approx(0, abs=1e-12)

    given = maze, behaviour, np.minimum(ratios, rho_cut), np.minimum(ratios, c_cut), 0.9
    deviation = whose_values.target_deviations(*given, exact)[maze.start]
    assert deviation == pytest.approx(np.sqrt(chances @ gaps**2))
    tables = whose_values.mean_iterations(*given)
    assert tables[2, maze.start] == pytest.approx(np.dot(chances, [*targets(tables[1])]))


def in_the_maze(rho_cut, c_cut):
    """The exact values, each round's largest error, and the deviation of the start's target."""
    exact = policy_values(MAZE, lesson16.in_between_policy(POLICY, BEHAVIOUR, rho_cut), 0.9)
    cut = (np.minimum(POLICY / BEHAVIOUR, each) for each in (rho_cut, c_cut))
    given = MAZE, BEHAVIOUR, *cut, 0.9
    errors = np.abs(whose_values.mean_iterations(*given) - exact).max(axis=1)
    return exact, errors, whose_values.target_deviations(*given, exact)[MAZE.start]


def test_rho_max_decides_whose_values_and_c_max_how_fast_and_how_noisy(monkeypatch):
    monkeypatch.setattr(whose_values, "ITERATIONS", 200)
    assert in_the_maze(0.2, 0.2)[0] == pytest.approx(policy_values(MAZE, BEHAVIOUR, 0.9))
    assert in_the_maze(4, 4)[0] == pytest.approx(policy_values(MAZE, POLICY, 0.9))
    errors = [in_the_maze(1, c_cut)[1] for c_cut in (0, 0.5, 1)]
    for slower, faster in itertools.pairwise(errors):
        assert faster[10] < slower[10] and max(slower[-1], faster[-1]) < 1e-9
    assert all((each[1:41] <= (1 - 0.1 * 0.4) * each[:40]).all() for each in errors)
    assert in_the_maze(4, 4)[1][2] < 0.01 < in_the_maze(0.2, 0.2)[1][20]
    assert in_the_maze(4, 4)[2] > 5 * in_the_maze(1, 1)[2]


def test_the_dots_meet_the_green_line_only_for_the_right_policy():
    def gap(in_between):
        _, green, _, dots = WhoseValues(MAZE, POLICY, BEHAVIOUR, 0.9, in_between).axes[2].lines
        return abs(dots.get_ydata()[-1] - green.get_ydata()[0])

    assert gap(lesson16.in_between_policy) < 1e-3 < 0.05 < gap(lambda pi, mu, _: (pi + mu) / 2)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("SG", POLICY, BEHAVIOUR), "must be a maze"),
        ((MAZE, POLICY[:3], BEHAVIOUR), r"shape is \(3, 4\)"),
        ((MAZE, POLICY, POLICY.round()), "every action some chance"),
        ((MAZE, POLICY, BEHAVIOUR, 2), "discount"),
        ((MAZE, POLICY, BEHAVIOUR, 0.9, None), "must be a function"),
    ],
)
def test_the_maze_view_refuses_bad_input(arguments, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        WhoseValues(*arguments)


class OftenShort(gym.Wrapper):
    """A time limit ends half of the episodes after seven steps, before the pole can fall."""

    def reset(self, **options):
        first = self.env.reset(**options)
        self.steps_left = self.np_random.choice([7, 500])
        return first

    def step(self, action):
        *outcome, truncated, info = self.env.step(action)
        self.steps_left -= 1
        return *outcome, truncated or self.steps_left == 0, info


def short_pole():
    return OftenShort(gym.make("CartPole-v1"))


@pytest.fixture(scope="module")
def lagged():
    learner = IMPALA(hidden=(8,), rollout=6, rho_cut=2.0, c_cut=0.5)
    return train(learner, short_pole, 400, workers=4, optimizer=rl.Adam(0.05))


@pytest.mark.slow
def test_real_updates_agree_with_numpy_however_the_rollout_ends(lagged):
    ends, widest = set(), 0
    for update in map(lagged.update, range(lagged.updates.rows - 1)):
        batch, steps = update.batch, len(update.ratios)
        values = lagged.outputs(batch["observations"], update.weights_read)["value"].ravel()
        x, _, angle, _ = batch["observations"][steps]
        fell = bool(abs(angle) > np.radians(12) or abs(x) > 2.4)
        given = batch["rewards"][:steps], values[:steps], update.ratios, 0.99
        expected = rl.vtrace(*given, 0 if fell else values[steps], 2.0, 0.5).targets
        assert update.details["targets"][:steps] == pytest.approx(expected, abs=1e-4)
        ends.add("fell" if fell else "out of time" if steps < 6 else "goes on")
        widest = max(widest, np.abs(update.ratios - 1).max())
    assert len(ends) == 3 and widest > 0.3


@pytest.mark.slow
def test_the_update_view_draws_the_runs_targets_at_its_cuts(lagged):
    view = LaggedUpdate(lagged, range(0, 60, 3))
    view.controls["rho_cut"].value, view.controls["c_cut"].value = 2.0, 0.5
    for index in view.updates:
        view.controls["update"].value = index
        values, plain, drawn, used = (line.get_ydata() for line in view.axes[1].lines)
        assert drawn == pytest.approx(used, abs=1e-4)
        assert view.axes[2].lines[1].get_ydata() == pytest.approx(plain - values)
        batch, details = view.updates[index].batch, view.updates[index].details
        worth = batch["rewards"] + batch["discounts"] * details["next_targets"]
        advantages = (details["rho"] * (worth - details["values"]))[: len(used)]
        assert view.axes[2].lines[2].get_ydata() == pytest.approx(advantages, abs=1e-4)
    with pytest.raises(ValueError, match="Pass a run of IMPALA"):
        LaggedUpdate(train(steps=40), [0])
    for updates in (3, []):
        with pytest.raises(ValueError, match="must list some updates"):
            LaggedUpdate(lagged, updates)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "workers"), [(IMPALA(send="gradient"), 16), (IMPALA(), 1), (Uncorrected(), 1)]
)
def test_without_policy_lag_the_run_is_a3cs(learner, workers):
    ours, a3c = (train(each, workers=workers) for each in (learner, rl.A3C()))
    assert ours.weights == pytest.approx(a3c.weights, abs=1e-5)


@pytest.fixture(scope="module")
def notebook():
    return variables_of(LESSON)


@pytest.mark.slow
def test_what_the_notebook_says_of_its_own_cells(notebook):
    for run, delays in (notebook.a3c, (15, 0)), (notebook.sent, (0, 15)):
        assert (run.updates.staleness.max(), run.updates.policy_lag.max()) == delays
    assert notebook.update.policy_lag == 15 and np.ptp(notebook.by_hand) > 0.05
    assert notebook.by_hand == pytest.approx(notebook.update.ratios, abs=1e-4)
    assert notebook.last.details["ratios"][notebook.last.batch["mask"] > 0] == pytest.approx(
        1, abs=1e-4
    )
    assert notebook.apart < notebook.moved / 100
    assert notebook.maze.rows == MAZE.rows and np.array_equal(notebook.skilled, POLICY)


@pytest.mark.slow
@pytest.mark.parametrize("advantage", [-1.0, 2.0])
def test_the_mean_gradients_are_the_tapes_and_the_formulas(notebook, advantage):
    mu, cut = np.array([0.5, 0.5]), []
    for first in notebook.drifts:
        pi = np.array([first, 1 - first])
        logits = tf.constant(np.log(pi))
        with tf.GradientTape() as tape:
            tape.watch(logits)
            gain = tf.reduce_sum(mu * advantage * tf.nn.log_softmax(logits))
        fresh, old, weighted, kept = notebook.mean_gradients(pi, mu, advantage).values()
        assert old == pytest.approx(tape.gradient(gain, logits).numpy()[0])
        assert (fresh, old, weighted) == pytest.approx((0, advantage * (0.5 - first), 0))
        cut.append(kept / old)
    assert 1 > cut[0] > cut[1] > cut[2] > cut[3] > 0 and cut[3] < 0.01


@pytest.mark.slow
def test_tables_learn_each_of_the_three_policies_values_from_samples(notebook):
    exact = [in_the_maze(cut, 0)[0][MAZE.start] for cut in (0.2, 1, 4)]
    learned = compared(notebook.learned)
    assert learned.seeds == 5
    for name, value in zip(notebook.learners, exact, strict=True):
        _, low, high = learned.interval(name)
        assert value - 0.15 < low < value < high < value + 0.15
    assert min(np.diff(exact)) > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_the_same_lag_gives_both_narrow_and_wide_ratios(notebook, seed):
    run = notebook.train(IMPALA(), 40_000, seed=seed) if seed else notebook.run
    chosen = np.linspace(0, run.updates.rows - 1, 40).astype(int)[1:]
    assert set(run.updates.policy_lag[chosen]) == {15}
    strays = [np.abs(run.update(k).ratios - 1).max() for k in chosen]
    assert min(strays) < 0.1 and max(strays) > 0.4


@pytest.mark.slow
def test_the_uncorrected_run_ends_with_one_action(notebook):
    episode = notebook.uncorrected.play(greedy=False, frames=False)
    assert len(set(episode.actions)) == 1 and len(episode.actions) < 12


@pytest.fixture(params=["stored", pytest.param("trained again", marks=pytest.mark.slow)])
def result(request):
    return rl.stored if request.param == "stored" else lambda name: getattr(experiments, name)()


def at(by_delay, rate, delay):
    scores = {name: each[str(delay)] for name, each in by_delay[str(rate)].items()}
    return compared(scores | {"no delay": by_delay[str(rate)]["A3C"]["0"]})


def test_the_answers_read_the_stored_intervals_rightly():
    """These hold of the ten seeds that a learner sees.

    On another processor the same seeds can end far from these, so the tests below, which also
    train again, ask only what nearly any ten seeds show.
    """
    by_delay, halves = rl.stored("impala_by_delay"), rl.stored("impala_halves")
    some, long = (at(by_delay, experiments.DEFAULT_RATE, delay) for delay in (15, 63))
    assert undetectable(some.difference("no correction", "V-trace"), within=90)
    for name in ("V-trace", "no correction"):
        assert undetectable(some.difference(name, "no delay"), within=90)
        assert some.difference(name, "A3C").low > 0 and long.difference(name, "A3C").low > 0
    assert undetectable(long.difference("no correction", "V-trace"), within=280)

    some, long = (at(by_delay, experiments.HIGH_RATE, delay) for delay in (15, 63))
    for each in some, long:
        assert np.sum(each.scores["no correction"] < COLLAPSED) >= 8
        assert each.difference("V-trace", "no correction").low > 100
        assert each.interval("V-trace").low > 150
    assert undetectable(some.difference("A3C", "V-trace"), within=220)
    assert long.interval("A3C").high < 100 < long.difference("V-trace", "A3C").low
    assert np.sum(some.scores["no delay"] == 500) >= 8
    assert some.scores["V-trace"].min() < COLLAPSED
    assert undetectable(halves.difference("actor only", "V-trace"), within=250)


def test_at_the_usual_rate_sending_experience_matters_more_than_the_ratios(result):
    by_delay = result("impala_by_delay")
    some, long = (at(by_delay, experiments.DEFAULT_RATE, delay) for delay in (15, 63))
    assert some.seeds == long.seeds == 10
    assert abs(some.difference("no correction", "V-trace").mean) < 90
    for name in ("V-trace", "no correction"):
        assert abs(some.difference(name, "no delay").mean) < 90
        assert some.difference(name, "A3C").mean > 0 and long.difference(name, "A3C").mean > 0
    assert long.difference("V-trace", "A3C").low > 0
    assert long.interval("A3C").mean < long.interval("V-trace").mean / 2
    assert long.scores["no correction"].std() > 2 * some.scores["no correction"].std()


def test_at_the_high_rate_only_vtrace_learns_at_every_delay(result):
    by_delay = result("impala_by_delay")
    some, long = (at(by_delay, experiments.HIGH_RATE, delay) for delay in (15, 63))
    uncorrected, vtrace = (
        np.append(some.scores[name], long.scores[name]) for name in ("no correction", "V-trace")
    )
    assert np.sum(uncorrected < COLLAPSED) >= 16
    assert all(each.difference("V-trace", "no correction").low > 0 for each in (some, long))
    assert some.difference("A3C", "no correction").low > 100
    assert long.interval("A3C").mean < some.interval("A3C").mean / 2
    assert long.difference("V-trace", "A3C").mean > 0
    assert some.interval("no delay").mean > 440 and np.sum(vtrace < 400) >= 3


@pytest.mark.slow
def test_at_a_lag_of_15_the_uncorrected_collapse_and_vtrace_mostly_learns():
    vtrace, uncorrected = (
        np.array([*map(experiments._final, experiments._runs(each, experiments.HIGH_RATE, 15))])
        for each in (IMPALA(), Uncorrected())
    )
    assert np.sum(uncorrected < COLLAPSED) >= 8 and np.median(vtrace) > 100


def test_the_actors_half_prevents_the_collapse(result):
    halves = result("impala_halves")
    assert halves.difference("actor only", "V-trace").high > 0
    assert halves.difference("actor only", "critic only").low > 100
    assert np.sum(halves.scores["critic only"] < COLLAPSED) >= 8


def test_the_picture_shows_each_mean_and_its_interval():
    [ax] = plot_by_delay({"a": {"0": [1, 2, 3], "7": [5, 5, 5]}}).axes
    [(means, _, [bars])] = ax.containers
    assert list(means.get_ydata()) == [2, 5]
    assert bars.get_segments()[0][:, 1] == pytest.approx([2 - 2.484, 2 + 2.484], abs=1e-3)
