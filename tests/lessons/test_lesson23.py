"""Lesson 23: its mathematics against exact answers, its task and widget, and its claims."""

import ast
import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit, log_softmax, rel_entr, softmax

from rlcourse.lessons.l23_preferences.exercises import (
    WRITTEN,
    bradley_terry_loss,
    dpo_gradient,
    dpo_loss,
    regularised_optimum,
    rlhf_gradient,
)
from rlcourse.lessons.l23_preferences.policy_update import PolicyUpdate
from rlcourse.lessons.l23_preferences.soup import WORDS, Soup
from tests.notebooks.harness import read
from tests.notebooks.variables import variables_of

NAME = "23_learning_from_preferences"
CELLS = read(Path(__file__).parents[2] / "notebooks" / f"{NAME}.ipynb").cells
SHORT, WORTH = Soup(1), np.array([3, 2, 1.5, 1, 0.5, 0])
some_seeds = pytest.mark.parametrize("seed", range(5))


@pytest.fixture(scope="module")
def methods():
    """The notebook's imports, constants and functions, with the solutions, and nothing run."""
    names = {
        "my_pair_loss": bradley_terry_loss,
        "my_rlhf_gradient": rlhf_gradient,
        "my_dpo_gradient": dpo_gradient,
    }
    source = "\n".join(cell.source for cell in CELLS if cell.cell_type == "code")
    for node in ast.parse(source).body:
        code = ast.unparse(node)
        if code.startswith(("import ", "from ", "def ", "WORTH =")):
            exec(code, names)
    return SimpleNamespace(**names)


def random_problem(seed, size=4):
    """Logits, a reference policy, rewards and a KL weight."""
    rng = np.random.default_rng(seed)
    logits, other, rewards = rng.normal(size=(3, size))
    return logits, softmax(other), rewards, rng.uniform(0.4, 2)


def objective(logits, reference, rewards, kl_weight):
    policy = softmax(logits)
    return policy @ rewards - kl_weight * rel_entr(policy, reference).sum()


def slopes(function, point):
    nudges = 1e-6 * np.eye(len(point))
    return np.array([(function(point + each) - function(point - each)) / 2e-6 for each in nudges])


def test_the_model_answers_are_for_the_questions_asked():
    lead = "> **Explain.** "
    assert [c.source.removeprefix(lead) for c in CELLS if c.source.startswith(lead)] == [*WRITTEN]


def test_the_worked_examples():
    one, zero, halves = np.ones(1), np.zeros(1), np.array([0.5, 0.5])
    assert bradley_terry_loss(one, zero) == pytest.approx(0.3133, abs=5e-5)
    assert bradley_terry_loss(zero, one) == pytest.approx(1.3133, abs=5e-5)

    rewards = np.array([1.0, 0])
    assert regularised_optimum(halves, rewards, 0.5) == pytest.approx([0.8808, 0.1192], abs=5e-5)
    gradient = rlhf_gradient(np.log([0.8, 0.2]), np.log(halves), rewards, np.arange(2), 0.5)
    assert gradient == pytest.approx([-0.077, 0.077], abs=5e-4)

    reference = np.array([0.1, 0.5, 0.4])
    policy = reference[:2] * np.exp([2, -1])
    pair = np.log([*policy, 1 - policy.sum()]), np.log(reference), [0], [1], 0.1
    assert dpo_loss(*pair) == pytest.approx(0.5544, abs=5e-5)
    assert dpo_gradient(*pair) == pytest.approx([-0.0426, 0.0426, 0], abs=5e-5)


@some_seeds
def test_the_formula_is_what_a_numerical_search_finds(seed):
    logits, *problem = random_problem(seed)
    found = optimize.minimize(lambda z: -objective(z, *problem), logits, tol=1e-9)
    optimum = regularised_optimum(*problem)
    assert optimum == pytest.approx(softmax(found.x), abs=1e-4)

    reference, rewards, weight = problem
    best = weight * np.log(reference @ np.exp(rewards / weight))
    distance = rel_entr(softmax(logits), optimum).sum()
    assert objective(logits, *problem) == pytest.approx(best - weight * distance)
    assert rewards - weight * np.log(optimum / reference) == pytest.approx(best)


@some_seeds
def test_a_shift_of_the_rewards_changes_nothing_and_a_factor_divides_the_kl_weight(seed):
    _, reference, rewards, weight = random_problem(seed)
    changed = regularised_optimum(reference, 10 * rewards + 5, weight)
    assert changed == pytest.approx(regularised_optimum(reference, rewards, weight / 10))


@some_seeds
def test_over_all_groups_rlhf_follows_the_objectives_gradient(seed):
    logits, reference, rewards, weight = random_problem(seed)
    logs, size = (log_softmax(logits), np.log(reference)), 3
    expected = sum(
        softmax(logits)[group].prod() * rlhf_gradient(*logs, rewards, group, weight)
        for group in map(np.array, itertools.product(range(4), repeat=size))
    )
    true = slopes(lambda z: objective(z, reference, rewards, weight), logits)
    assert -expected == pytest.approx((size - 1) / size * true, abs=1e-8)


@some_seeds
def test_dpos_gradient_is_the_slope_of_its_loss(seed):
    logits, reference, _, weight = random_problem(seed)
    others = np.log(reference), [0, 0, 1, 3, 2], [1, 2, 0, 0, 1], weight
    true = slopes(lambda z: dpo_loss(log_softmax(z), *others), logits)
    assert dpo_gradient(log_softmax(logits), *others) == pytest.approx(true, abs=1e-8)


@some_seeds
def test_with_unlimited_labels_dpos_minimum_is_the_optimum_for_the_true_reward(seed):
    logits, reference, rewards, weight = random_problem(seed)

    def expected_loss(z):
        return sum(
            expit(rewards[i] - rewards[j])
            * dpo_loss(log_softmax(z), np.log(reference), [i], [j], weight)
            for i, j in itertools.permutations(range(4), 2)
        )

    found = softmax(optimize.minimize(expected_loss, logits).x)
    assert found == pytest.approx(regularised_optimum(reference, rewards, weight), abs=1e-4)


def test_both_methods_reach_the_known_optimum_of_two_completions(methods):
    task = SimpleNamespace(reference=np.array([0.5, 0.5]), features=np.eye(2))
    pairs = np.repeat([[0, 1], [1, 0]], [7311, 2689], axis=0)  # sigmoid(1) is 0.7311
    rewards, rng = methods.fit_reward_model(task, pairs), np.random.default_rng(0)
    assert rewards[0] - rewards[1] == pytest.approx(1, abs=1e-3)
    by_rlhf, _ = methods.train_rlhf(task, rewards, 0.5, rng)
    by_dpo, _ = methods.train_dpo(task, pairs, 0.5, rng, 100)
    for policies in by_rlhf, by_dpo:
        assert policies[-1] == pytest.approx([0.8808, 0.1192], abs=2e-4)


def test_on_one_pair_dpo_never_stops_whatever_the_kl_weight(methods):
    for weight in 0.5, 2:
        policies, _ = methods.train_dpo(SHORT, np.array([[3, 0]]), weight, None, 500, rate=1)
        log_ratios = np.log(policies / SHORT.reference)
        margins = weight * (log_ratios[:, 3] - log_ratios[:, 0])
        assert margins[500] - margins[50] == pytest.approx(np.log(10), abs=0.1)  # as log(updates)
        assert (np.diff(policies[:, 0]) < 0).all() and (np.diff(policies[:, 3]) > 0).all()


def test_the_labeller_follows_the_bradley_terry_model(methods):
    assert methods.true_rewards(SHORT) == pytest.approx(WORTH)
    pairs = methods.collect_pairs(SHORT, SHORT.reference, 100_000, np.random.default_rng(0))
    wins = np.zeros((6, 6))
    np.add.at(wins, tuple(pairs.T), 1)
    assert not wins.diagonal().any()
    for i, j in itertools.combinations(range(6), 2):
        fraction = wins[i, j] / (wins[i, j] + wins[j, i])
        assert fraction == pytest.approx(expit(WORTH[i] - WORTH[j]), abs=0.03)


def test_the_three_word_task_is_as_the_text_says(methods):
    task = Soup(3)
    rewards = methods.true_rewards(task)
    assert task.features.shape == (216, 12) and task.reference.sum() == pytest.approx(1)
    assert rewards == pytest.approx(task.features @ np.r_[WORTH, np.full(6, -3)])
    assert rewards.max() == rewards[task.texts.index("delicious fresh hot")] == 6.5
    assert rewards[task.texts.index("delicious delicious delicious")] == 3
    assert task.reference @ task.features[:, 6:].any(axis=1) == pytest.approx(0.02, abs=0.005)
    by_hand = 0.35 * (0.2 / 0.657) * (0.007 / 0.461)
    assert task.reference[task.texts.index("okay hot okay")] == pytest.approx(by_hand)


@pytest.mark.parametrize("length", [0, 50, 2.5, "3"])
def test_a_length_that_cannot_be_listed_is_refused(length):
    with pytest.raises((TypeError, ValueError), match="number of words"):
        Soup(length)


def drawn(view, panel):
    """A panel's bar lengths, the places of its optimum's marks, and its texts."""
    ax = view.axes[panel]
    bars = [bar.get_width() for container in ax.containers for bar in container]
    marks = [line.get_xdata() for line in ax.lines if line.get_marker() == "v"]
    return bars, np.ravel(marks), [text.get_text() for text in ax.texts]


def test_the_widget_shows_rlhfs_own_numbers(methods):
    rng = np.random.default_rng(0)
    trainings = {w: methods.train_rlhf(SHORT, WORTH, w, rng, 9) for w in (1, 0.5)}
    view = PolicyUpdate("RLHF", trainings, WORTH, regularised_optimum, update=8)
    view.controls["kl_weight"].value = 0.5
    (*_, before, after), group = trainings[0.5][0], trainings[0.5][1][8]
    bars, marks, texts = drawn(view, 0)
    assert bars == pytest.approx(before) and f"{before[2]:.3f} → {after[2]:.3f}" in texts
    assert marks == pytest.approx(regularised_optimum(SHORT.reference, WORTH, 0.5))

    baseline, _, dots = view.axes[1].collections
    advantages = np.asarray(dots.get_offsets())[:, 0] - baseline.get_segments()[0][0, 0]
    moved = np.log(after / before) - 0.5 * np.bincount(group, minlength=6) * advantages / 8
    assert np.ptp(moved) < 1e-12  # the advantages on show explain the whole update


def test_the_widget_shows_dpos_own_numbers(methods):
    training = methods.train_dpo(SHORT, np.array([[4, 1]]), 0.5, None, 2, rate=0.3)
    view = PolicyUpdate("DPO", {0.5: training}, WORTH, regularised_optimum, update=1)
    bars, _, texts = drawn(view, 1)
    assert bars == pytest.approx(0.5 * np.log(training[0][1] / SHORT.reference))
    assert texts[-2:] == ["chosen", "rejected"]
    assert "“plain” was chosen over “fresh”. The margin is +0.30" in view.caption
    assert "the weight 0.43" in view.caption and "rises" in view.caption


POLICIES, GROUPS = np.tile(SHORT.reference, (2, 1)), [np.array([0, 0])]
GOOD = {
    "method": "RLHF",
    "trainings": {1: (POLICIES, GROUPS)},
    "rewards": WORTH,
    "optimum": regularised_optimum,
}


def test_the_widget_explains_a_group_of_one_word():
    caption = PolicyUpdate(**GOOD).caption
    assert "every advantage is 0" in caption and "stays near" in caption


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "PPO"}, "method must be"),
        ({"method": "DPO"}, "size=1"),
        ({"rewards": WORTH[:2]}, "one for each word"),
        ({"trainings": (POLICIES, GROUPS)}, "map each KL weight"),
        ({"trainings": {0: (POLICIES, GROUPS)}}, "above 0"),
        ({"trainings": {1: POLICIES}}, "its policies and its batches"),
        ({"trainings": {1: (np.ones((2, 216)), GROUPS)}}, r"Soup\(1\)"),
        ({"trainings": {1: (0 * POLICIES, GROUPS)}}, "lower learning rate"),
        ({"trainings": {1: (POLICIES, [np.array([[0, 1]])])}}, "not groups"),
        ({"optimum": WORTH}, "must be a function"),
        ({"optimum": lambda *_: None}, "must return"),
        ({"update": 1}, "update must be"),
    ],
)
def test_the_widget_says_what_it_needs(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        PolicyUpdate(**GOOD | change)


@pytest.fixture(scope="module")
def lesson():
    return variables_of(NAME)


def bounds(lesson, samples):
    mean, half_width = lesson.interval(np.array(samples))
    return mean - half_width, mean + half_width


@pytest.mark.slow
def test_the_reward_model_is_right_up_to_a_constant(lesson):
    for seed in lesson.SEEDS:
        pairs = lesson.collect_pairs(SHORT, SHORT.reference, 2000, np.random.default_rng(seed))
        errors = lesson.fit_reward_model(SHORT, pairs) - WORTH
        assert errors.max() < -0.7 and errors.std() < 0.25


@pytest.mark.slow
def test_rlhfs_updates_die_away_and_those_of_single_pairs_do_not(lesson):
    optimum = regularised_optimum(SHORT.reference, lesson.learned, 1)
    for rng in map(np.random.default_rng, lesson.SEEDS):
        by_rlhf, _ = lesson.train_rlhf(SHORT, lesson.learned, 1, rng, 101, rate=1.0)
        penalised = lesson.learned - np.log(by_rlhf[-1] / SHORT.reference)
        assert np.ptp(penalised) < 0.1 * np.ptp(lesson.learned)
        assert np.abs(np.diff(by_rlhf[-20:], axis=0)).max() < 0.003

        by_dpo, _ = lesson.train_dpo(SHORT, lesson.pairs, 1, rng, 501, size=1, rate=0.2)
        distances = rel_entr(by_dpo, optimum).sum(axis=1)
        assert 0.3 < np.mean(np.diff(distances[200:]) > 0) < 0.7
        assert 0.005 < distances[200:].mean() < distances[0] / 2


@pytest.mark.slow
def test_both_methods_reach_the_reward_models_optimum_and_share_its_error(lesson):
    assert list(lesson.SEEDS) == list(range(10))
    for curves in lesson.to_model.values():
        assert np.array(curves)[:, -1].max() < 1e-4
    by_rlhf, by_dpo = (np.array(lesson.to_truth[name])[:, -1] for name in ("RLHF", "DPO"))
    low, high = bounds(lesson, by_rlhf - by_dpo)
    assert -5e-4 < low < high < 5e-4 and by_dpo.mean() > 2e-3


@pytest.mark.slow
def test_ten_times_the_pairs_leave_about_a_tenth_of_the_error(lesson):
    def error(count, seed):
        pairs = lesson.collect_pairs(SHORT, SHORT.reference, count, np.random.default_rng(seed))
        rewards = lesson.fit_reward_model(SHORT, pairs), WORTH
        return rel_entr(*(regularised_optimum(SHORT.reference, r, 1) for r in rewards)).sum()

    few, many = (np.mean([error(count, seed) for seed in range(30)]) for count in (2000, 20_000))
    assert 5 < few / many < 20


@pytest.mark.slow
def test_the_true_reward_peaks_and_falls_while_the_proxy_rises(lesson):
    assert (np.diff(lesson.proxy_gains) > -1e-9).all()
    few, some, many = (np.array(lesson.true_gains[count]) for count in (300, 3000, 30_000))
    low, high = bounds(lesson, few)
    peak = few.mean(axis=0).argmax()
    assert 0.3 <= lesson.KL_WEIGHTS[peak] <= 0.5 and low[peak] > 2 and high[-1] < 0.5
    assert (np.diff(many) > -1e-3).all() and many[:, -1].min() > 3.1
    assert some[:, -1].min() < 0 and some[:, -1].max() > 3


@pytest.mark.slow
def test_held_out_pairs_do_not_show_the_gap_that_the_optimum_finds(lesson):
    ceiling = lesson.accuracy(lesson.long_truth, lesson.held_out)
    low, _ = bounds(lesson, [lesson.accuracy(r, lesson.held_out) for r in lesson.models[300]])
    assert ceiling - 0.015 < low < ceiling
    best = [lesson.long.texts[rewards.argmax()] for rewards in lesson.models[300]]
    assert best.count(" ".join([WORDS[0]] * 3)) >= 8
    assert lesson.repeats[0] == 0 and lesson.phi[6] == pytest.approx(0, abs=1e-9)


@pytest.mark.slow
def test_both_trained_methods_hack_the_reward(lesson):
    for name in "RLHF", "DPO":
        assert bounds(lesson, lesson.trained[name, 0.5])[0] > 2
        assert bounds(lesson, lesson.trained[name, 0.1])[1] < 0.5


@pytest.mark.slow
def test_labels_on_the_policys_own_text_remove_the_hack(lesson):
    assert bounds(lesson, lesson.at_once)[1] < 0.5
    with_30_000 = np.mean(lesson.true_gains[30_000], axis=0)[lesson.KL_WEIGHTS.index(0.1)]
    assert bounds(lesson, lesson.in_rounds)[0] > with_30_000 - 0.3
