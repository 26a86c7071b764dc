"""Lesson 21's mathematics, its task, its widget, and its claims about learning."""

import inspect
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from gymnasium.utils.env_checker import check_env
from scipy import integrate, linalg, stats

import rlcourse as rl
from rlcourse.lessons.l21_continuous import agents, critic_and_actor, experiments, regulator
from rlcourse.lessons.l21_continuous import exercises as lesson21
from rlcourse.lessons.l21_continuous.agents import DDPG
from rlcourse.lessons.l21_continuous.critic_and_actor import ACTIONS, STATES, CriticAndActor
from rlcourse.lessons.l21_continuous.figures import compared, plot_predicted_and_earned
from rlcourse.lessons.l21_continuous.regulator import Regulator, best_action, exact_q, true_values
from tests.lessons.claims import about_equal, undetectable
from tests.notebooks.harness import read
from tests.notebooks.variables import definitions, variables_of
from tests.toys import train

LESSON = "21_continuous_control"
SMOOTHING_COST = 0.72
seeds = pytest.mark.parametrize("seed", range(5))


def tensors(*arrays):
    return [tf.constant(each, tf.float32) for each in arrays]


def best_value(states):
    return exact_q(states, best_action(states))


def test_the_stored_results_agents_are_the_notebooks():
    cells = read(Path(__file__).parents[2] / "notebooks" / f"{LESSON}.ipynb").cells
    shown = definitions("\n".join(cell.source for cell in cells if cell.cell_type == "code"))
    kept = definitions(inspect.getsource(agents))
    assert len(kept) == 6 and kept == {name: shown[name] for name in kept}


def test_the_worked_examples():
    gradient = lesson21.deterministic_gradient(np.array([-2, 1]), np.array([[1, 1], [-0.5, 1]]))
    assert gradient == pytest.approx([-1.25, -0.5])
    action, log_pi = lesson21.squashed_gaussian(*tensors([[0]], [[0]], [[1]]))
    assert (action[0, 0].numpy(), log_pi[0].numpy()) == pytest.approx((0.7616, -0.5514), abs=5e-5)
    target = lesson21.soft_targets(*tensors([1], [0], [5], [4], [-1]), 0.2, 0.99)
    assert target.numpy() == pytest.approx([5.158])


def test_td3s_worked_example():
    """The target critics give 5 and 4 at an action of 1. The online critics give 0 and 1."""
    zero, one = tensors([[0]], [[1]])
    lagging = {"actor": lambda s: 0.9 * one, "critic_1": lambda s, a: 5 * a}
    lagging["critic_2"] = lambda s, a: 4 * a
    online = {"actor": lambda s: one, "critic_1": lambda s, a: 3 * a, "critic_2": lambda s, a: one}
    batch = {"states": zero, "next_states": zero, "actions": zero, "noise": 0.3 * one}
    batch |= {"rewards": one[0], "terminated": zero[0]}
    losses = lesson21.td3_losses(online, lagging, batch, 0.9)
    assert float(losses["value"]) == pytest.approx(4.6**2 + 3.6**2)
    assert float(losses["policy"]) == -3


def test_the_formula_is_scipys_solution_of_the_riccati_equation():
    half = np.sqrt(0.9) / 2  # discounting is the same as motion that shrinks
    [[q]] = linalg.solve_discrete_are([[half]], [[half]], [[4]], [[1]])
    assert best_value(STATES) == pytest.approx(-q * STATES**2)
    assert (q, 0.9 * q / 4) == pytest.approx((4.503, 1.013), abs=5e-4)


def step_from(state, action):
    env = Regulator()
    env.reset(seed=0)
    env.state = np.array([state])
    [after], reward, terminated, _, _ = env.step([action])
    assert not terminated and abs(after) <= 1
    return reward, after


def test_value_iteration_on_the_real_environment_with_its_bounds_gives_the_formula():
    grid = np.linspace(-1, 1, 41)
    rewards, after = np.transpose([[step_from(s, a) for a in grid] for s in grid], (2, 0, 1))
    q = np.zeros_like(rewards)
    for _ in range(150):
        q = rewards + 0.9 * np.interp(after, grid, q.max(axis=1))
    assert q == pytest.approx(exact_q(grid[:, None], grid), abs=0.01)


def test_it_is_an_environment_that_is_only_ever_truncated():
    env = Regulator(size=3, reward_noise=2.0)
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    ends = [env.step(np.ones(3))[2:4] for _ in range(5)]
    assert ends == [(False, False)] * 4 + [(False, True)]
    rewards = np.array([env.step(np.ones(3))[1] for _ in range(2000)])
    assert (rewards.mean(), rewards.std()) == pytest.approx((-5, 2), abs=0.2)


@pytest.mark.parametrize("temperature", [0.05, 0.2, 1.0])
def test_the_soft_values_satisfy_the_soft_bellman_equation(temperature):
    for state, action in np.random.default_rng(0).uniform(-1, 1, (3, 2)):
        reward, after = step_from(state, action)
        a = np.linspace(-1, 1, 1001)
        density = regulator.best_density(after, a, temperature)
        gains = exact_q(after, a, temperature) - temperature * np.log(density)
        assert integrate.simpson(density, x=a) == pytest.approx(1, abs=1e-3)
        backup = reward + 0.9 * integrate.simpson(density * gains, x=a)
        assert exact_q(state, action, temperature) == pytest.approx(backup, abs=2e-3)


def test_at_a_low_temperature_the_best_policy_is_the_lessons_gaussian():
    temperature = 0.032
    policy = stats.norm(best_action(0.6), np.sqrt(temperature / (2 * 2.013)))
    assert (policy.std(), policy.entropy()) == pytest.approx((0.089, -1), abs=0.002)
    density = regulator.best_density(0.6, ACTIONS, temperature)
    assert density == pytest.approx(policy.pdf(ACTIONS), abs=0.01)
    later = 9 * temperature * (policy.entropy() - 0.5)
    soft = exact_q(0.6, ACTIONS, temperature)
    assert soft == pytest.approx(exact_q(0.6, ACTIONS) + later, abs=1e-3)


def test_at_the_lessons_temperature_the_soft_q_is_about_1_lower():
    assert exact_q(0.6, ACTIONS, 0.2) == pytest.approx(exact_q(0.6, ACTIONS) - 1, abs=0.1)
    density = regulator.best_density(0.6, ACTIONS, 0.2)
    assert -0.2 < -np.trapezoid(density * np.log(density), ACTIONS) < 0


def test_noise_on_every_later_action_costs_what_the_lesson_calculates():
    rng = np.random.default_rng(0)

    def smoothed(states):
        noise = rng.normal(0, 0.2, states.shape).clip(-0.5, 0.5)
        return np.clip(best_action(states) + noise, -1, 1)

    states = rng.uniform(-1, 1, (4000, 1))
    lost = 0.9 * (best_value(states[:, 0]) - true_values(smoothed, states))
    assert lost.mean() == pytest.approx(SMOOTHING_COST, abs=0.03)


@seeds
def test_the_deterministic_policy_gradient_is_the_gradient_of_the_return(seed):
    theta = np.random.default_rng(seed).uniform(-0.5, 0.5, 2)

    def value(states, weights):
        return true_values(lambda s: weights[0] * s + weights[1], states[:, None])

    def q(states, actions):
        return -4 * states**2 - actions**2 + 0.9 * value((states + actions) / 2, theta)

    visited = [0.7]
    for _ in range(99):
        visited.append((visited[-1] + theta[0] * visited[-1] + theta[1]) / 2)
    states = np.array(visited)
    actions = theta[0] * states + theta[1]
    slopes = (q(states, actions + 1e-4) - q(states, actions - 1e-4)) / 2e-4
    rows = np.stack([states, np.ones(100)], axis=1)
    found = 100 * lesson21.deterministic_gradient(0.9 ** np.arange(100) * slopes, rows)
    rises = [value(states[:1], theta + d) - value(states[:1], theta - d) for d in 1e-4 * np.eye(2)]
    assert found == pytest.approx(np.ravel(rises) / 2e-4, rel=2e-3)


@seeds
def test_the_squashed_density_is_the_slope_of_the_distribution_function(seed):
    mean, log_std, noise = np.random.default_rng(seed).uniform(-1, 1, (3, 4, 2))
    actions, log_pi = lesson21.squashed_gaussian(*tensors(mean, log_std, noise))
    edges = np.arctanh(actions.numpy().astype(float) + np.array([-1e-7, 1e-7])[:, None, None])
    below, above = stats.norm.cdf(edges, mean, np.exp(log_std))
    assert log_pi.numpy() == pytest.approx(np.log((above - below) / 2e-7).sum(axis=1), abs=1e-3)


def test_the_squashed_entropy_is_highest_near_a_deviation_of_0_9():
    noise = stats.norm.ppf(np.linspace(0.0005, 0.9995, 1000))[:, None]

    def entropy(std):
        given = tensors(0 * noise, 0 * noise + np.log(std), noise)
        return -lesson21.squashed_gaussian(*given)[1].numpy().mean()

    assert max(entropy(0.7), entropy(1.1), entropy(2), entropy(30)) < entropy(0.9) < np.log(2)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: Regulator(0), "size"),
        (lambda: Regulator(reward_noise=-1), "reward_noise"),
        (lambda: Regulator().step([1.5]), "from -1 to 1"),
        (lambda: Regulator(2).step([0.5]), "list of 2"),
        (lambda: exact_q(2, 0), "states must be from -1 to 1"),
        (lambda: exact_q(0, np.nan), "actions must be from -1 to 1"),
        (lambda: exact_q(0, 0, -1), "temperature"),
        (lambda: regulator.best_density(0, 0, 0), "temperature"),
        (lambda: CriticAndActor(DDPG()), "what rl.train returns"),
    ],
)
def test_bad_input_is_refused(call, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        call()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "env", "steps", "complaint"),
    [
        (DDPG(), "Pendulum-v1", 205, "one position of the regulator"),
        (DDPG(), Regulator(2), 205, "one position of the regulator"),
        (rl.A3C(), Regulator(), 40, "critic_1"),
        (DDPG(discount=0.5), Regulator(), 205, "discount=0.9"),
    ],
)
def test_the_view_refuses_a_run_that_it_has_no_exact_answer_for(agent, env, steps, complaint):
    with pytest.raises(ValueError, match=complaint):
        CriticAndActor(train(agent, env, steps))


@pytest.fixture(scope="module")
def short_runs():
    return [experiments.train(DDPG(), Regulator(), 1_000, seed) for seed in range(5)]


@pytest.mark.slow
def test_ddpg_reaches_the_exact_actions_and_values(short_runs):
    """An untrained actor is about 0.23 from the best action, and its critic 1.3 too high."""
    found = [experiments.errors(run) for run in short_runs]
    assert np.mean([each["action"] for each in found]) < 0.1
    assert np.mean([abs(each["value"]) for each in found]) < 0.35


@pytest.mark.slow
def test_the_actor_climbs_the_critic_and_the_critic_is_best_near_the_actor(short_runs):
    off_the_top, off_the_best, error_nearby, error_far_away = [], [], [], []
    for run in short_runs:
        view, rows = CriticAndActor(run), np.arange(4, 37)
        early = [view.readings(update)[1] for update in (101, 201, 401)]
        actions = np.array([each.actor[rows, 0] for each in early])
        tops = np.array([ACTIONS[each.q[rows].argmax(axis=1)] for each in early])
        off_the_top.append(np.abs(actions - tops).mean())
        off_the_best.append(np.abs(actions - best_action(STATES[rows])).mean())

        last = view.readings(run.updates.rows - 1)[1]
        errors = np.abs(last.q - exact_q(STATES[:, None], ACTIONS))
        apart = np.abs(ACTIONS - last.actor)
        error_nearby.append(errors[apart < 0.3].mean())
        error_far_away.append(errors[apart > 0.9].mean())
    assert np.mean(off_the_top) < np.mean(off_the_best)
    assert np.mean(error_nearby) < np.mean(error_far_away)


@pytest.fixture(scope="module")
def notebook():
    return variables_of(LESSON)


@pytest.mark.slow
def test_what_the_notebook_says_of_its_own_cells(notebook):
    assert notebook.theta == pytest.approx([-0.503, 1 / (2 * 2.013)], abs=2e-3)  # the tilted one
    plain, with_baseline, reparameterised = notebook.estimates.values()
    for samples in notebook.estimates.values():
        assert abs(samples.mean() + 2 * 1.013) < 3 * samples.std() / 100
    assert plain.var() > with_baseline.var()
    assert with_baseline.var() / reparameterised.var() == pytest.approx(15.2, abs=2)
    for run, offset in (notebook.ddpg, 0), (notebook.td3, -SMOOTHING_COST), (notebook.sac, 0):
        errors = experiments.errors(run)
        assert errors["action"] < 0.1 and errors["value"] == pytest.approx(offset, abs=0.25)
    both = notebook.td3.outputs(experiments.STATES[:, None])
    assert np.abs(both["critic_1"] - both["critic_2"]).mean() < 0.06
    assert notebook.settings == experiments.SAC_SETTINGS


@pytest.mark.slow
def test_each_loss_trains_its_own_networks_and_td3s_actor_every_second_time(notebook):
    updates = [notebook.td3.update(index) for index in range(200, 204)]
    actor = np.zeros(len(notebook.td3.weights), bool)
    for layer, place in notebook.td3.layout.items():
        actor[place] = layer.startswith("actor/")
    assert [each.step[actor].any() for each in updates] == [False, True, False, True]
    for each in updates:
        assert not each.gradients["policy"][~actor].any()
        assert not each.gradients["value"][actor].any() and each.step[~actor].any()
    view = CriticAndActor(notebook.td3)
    view.controls["update"].options = [200]
    assert "leaves the actor as it is" in view.caption


@pytest.mark.slow
@pytest.mark.parametrize("temperature", [0.2, None])
def test_the_notebooks_sac_is_the_librarys(notebook, temperature):
    settings = {"temperature": temperature, "batch": 8, "warm_up": 10, "hidden": (8,)}
    assert rl.diff(notebook.MySAC(**settings), rl.SAC(**settings), Regulator(2)).stage is None


@pytest.mark.slow
def test_the_view_draws_the_runs_own_networks(notebook):
    for run in notebook.ddpg, notebook.sac:
        view, update = CriticAndActor(run), run.update(201)
        versions = update.weights_after, update.weights_before
        for line, weights in zip(view.axes[0, 0].lines, versions, strict=False):
            actions = line.get_xdata()[:, None]
            values = run.values(np.full_like(actions, 0.6), weights, actions=actions)
            assert line.get_ydata() == pytest.approx(values, abs=1e-5)
        [action] = run.policy(weights=update.weights_after)([0.6])
        assert np.median(view.axes[0, 0].lines[3].get_xdata()) == pytest.approx(action, abs=1e-5)


@pytest.mark.slow
def test_sacs_policy_ends_near_the_exact_density(notebook):
    view = CriticAndActor(notebook.sac, start=notebook.sac.updates.rows)
    learned, _, exact = (line.get_ydata() for line in view.axes[0, 1].lines)
    assert np.trapezoid(learned, ACTIONS) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(np.minimum(learned, exact), ACTIONS) > 0.75
    first, last = (view.readings(k)[1] for k in (1, notebook.sac.updates.rows - 1))
    row = critic_and_actor.row_of(0.6)
    assert np.ptp(first.quantiles(row)) > 2 * np.ptp(last.quantiles(row)) > 0.8


@pytest.fixture(params=["stored", pytest.param("trained again", marks=pytest.mark.slow)])
def result(request):
    return rl.stored if request.param == "stored" else lambda name: getattr(experiments, name)()


def test_each_agent_reaches_its_own_exact_answer(result):
    errors = result("regulator_errors")
    distance, offset = compared(errors["action"]), compared(errors["value"])
    assert distance.seeds == 5
    for name, expected in {"DDPG": 0, "TD3": -SMOOTHING_COST, "SAC": 0}.items():
        assert distance.interval(name).mean < 0.1
        assert offset.interval(name).mean == pytest.approx(expected, abs=0.25)


def test_the_temperature_settles_where_the_formula_says(result):
    learned = result("regulator_temperature")
    temperature, entropy = (np.array(learned[name])[:, -10:] for name in ("temperature", "entropy"))
    assert temperature.mean(axis=1) == pytest.approx([0.032] * 5, rel=0.2)
    assert entropy.mean(axis=1) == pytest.approx([-1] * 5, abs=0.05)


def excess_of(noisy):
    earned = noisy["earned"]
    return compared({name: np.subtract(noisy["predicted"][name], earned[name]) for name in earned})


def test_twin_critics_reduce_overestimation_and_td3_more_than_halves_it(result):
    noisy = result("regulator_overestimation")
    excess, earned = excess_of(noisy), compared(noisy["earned"])
    ddpg, twins, smoothing, td3 = excess.scores
    mean = {name: scores.mean() for name, scores in excess.scores.items()}
    assert excess.seeds == 10 and np.mean(noisy["predicted"][ddpg]) > 0
    assert mean[ddpg] > 2.5 and mean[ddpg] > mean[twins] > max(mean[smoothing], 1)
    assert about_equal(excess.difference(td3, smoothing), within=1.1)
    assert mean[td3] < mean[ddpg] / 2 and earned.difference(td3, ddpg).mean > 0


def test_the_answer_reads_the_stored_intervals_rightly():
    """These hold of the ten seeds that a learner sees."""
    noisy = rl.stored("regulator_overestimation")
    excess, earned = excess_of(noisy), compared(noisy["earned"])
    ddpg, twins, smoothing, td3 = excess.scores
    assert np.sum(np.array(noisy["predicted"][ddpg]) > 0) > 5
    assert excess.interval(ddpg).mean == pytest.approx(4, abs=0.5)
    assert excess.difference(twins, ddpg).high < 0 and excess.interval(twins).low > 1
    assert excess.difference(smoothing, twins).high < 0 < earned.difference(td3, ddpg).low
    assert excess.interval(td3).high < excess.interval(ddpg).mean / 2
    assert undetectable(excess.difference(td3, smoothing), within=0.7)
    assert undetectable(earned.difference(td3, smoothing), within=0.3)
    distance = compared(rl.stored("regulator_errors")["action"])
    assert all(distance.interval(name).high < 0.05 for name in distance.scores)


def test_the_picture_shows_each_mean_with_its_interval_and_the_best_return():
    [ax] = plot_predicted_and_earned({"predicted": {"a": [1, 2, 3]}, "earned": {"a": [0, 0]}}).axes
    (mean, _, [bar]), _ = ax.containers
    assert list(mean.get_ydata()) == [2]
    assert bar.get_segments()[0][:, 1] == pytest.approx([2 - 2.484, 2 + 2.484], abs=1e-3)
    best = best_value(np.linspace(-1, 1, 10_001)).mean()
    assert ax.lines[-1].get_ydata()[0] == pytest.approx(best, abs=1e-3)
