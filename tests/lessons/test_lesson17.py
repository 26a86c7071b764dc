"""Lesson 17: its mathematics against exact answers, its task and widget, and its claims."""

import inspect
import itertools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, softmax

import rlcourse as rl
from rlcourse.lessons.l17_language import experiments, grpo
from rlcourse.lessons.l17_language.exercises import (
    WRITTEN,
    effective_samples,
    group_advantages,
    grpo_loss,
    share_clipped,
)
from rlcourse.lessons.l17_language.group_update import GroupUpdate
from rlcourse.lessons.l17_language.text import (
    LIMIT,
    PROMPTS,
    TOKENS,
    Reverse,
    encode,
    right_answer,
    text_of,
)
from tests.lessons.claims import about_equal
from tests.notebooks.harness import read
from tests.notebooks.variables import definitions, variables_of
from tests.toys import train

NAME = "17_language_models"
CELLS = read(Path(__file__).parents[2] / "notebooks" / f"{NAME}.ipynb").cells


def test_the_stored_results_use_the_notebooks_code():
    shown = definitions("\n".join(cell.source for cell in CELLS if cell.cell_type == "code"))
    copies = definitions(inspect.getsource(grpo))
    assert "GRPO" in copies and copies == {name: shown[name] for name in copies}


def test_the_model_answers_are_for_the_questions_asked():
    lead = "> **Explain.** "
    assert [c.source.removeprefix(lead) for c in CELLS if c.source.startswith(lead)] == [*WRITTEN]


def loss_and_slopes(ratios, advantages, mask, divisors):
    """The loss, and minus its gradient for each token's log-probability."""
    now = tf.constant(np.log(ratios))
    with tf.GradientTape() as tape:
        tape.watch(now)
        loss = grpo_loss(now, 0, np.array(advantages), np.array(mask), np.array(divisors), 0.2)
    return float(loss), -tape.gradient(loss, now).numpy()


def test_the_worked_examples():
    advantages = group_advantages(np.array([1.0, 0, 0, 0]))
    assert advantages == pytest.approx([1.732, -0.577, -0.577, -0.577], abs=5e-4)
    assert not group_advantages(np.ones(4)).any() and not group_advantages(np.zeros(4)).any()
    assert effective_samples(np.array([1, 1, 4])) == 2

    loss, slopes = loss_and_slopes([[2, 0.5]], [[1.0, 1]], [[1.0, 1]], [2.0])
    assert loss == pytest.approx(-0.85) and slopes[0] == pytest.approx([0, 0.25])

    lengths = np.array([2.0, 2, 4, 8])
    mask = 1.0 * (np.arange(8) < lengths[:, None])
    _, slopes = loss_and_slopes(np.ones((4, 8)), advantages[:, None] * mask, mask, lengths)
    assert 4 * slopes[:, 0] == pytest.approx([0.866, -0.289, -0.144, -0.072], abs=5e-4)


@pytest.mark.parametrize(
    ("name", "old", "new", "advice"),
    [
        ("group_advantages", "np.ptp(rewards) == 0", "rewards.std() == 0", "`std == 0` misses"),
        ("grpo_loss", ", axis=1) / divisors", ") / tf.reduce_sum(mask)", "One divisor"),
    ],
)
def test_a_slip_in_the_printed_solution_is_named(name, old, new, advice):
    exercise, names = rl.exercise(name), {"np": np}
    exec(exercise.solution().source.replace(old, new), names)
    assert advice in exercise.check(names[name], seed=0).advice


def test_a_small_constant_in_the_denominator_is_accepted():
    result = rl.exercise("group_advantages").check(lambda r: (r - r.mean()) / (r.std() + 1e-8))
    assert result.status == "passed"


# A language small enough to list. At place t it writes "a" with the chance expit(logits[t]).
ANSWERS, REWARDS, G = [".", "a.", "aa.", "aaa"], np.array([0.0, 1, 0, 0]), 3
WROTE_A = np.array([[token == "a" for token in answer.ljust(3)] for answer in ANSWERS])
LENGTHS = np.array([len(answer) for answer in ANSWERS], float)
MASK, LOGITS = 1.0 * (np.arange(3) < LENGTHS[:, None]), np.array([0.4, -0.3, 0.2])


def token_chances(logits):
    return np.where(WROTE_A, expit(logits), expit(-logits)) ** MASK


def chances(logits):
    return token_chances(logits).prod(axis=1)


def slope_of_the_mean(values):
    nudges = 1e-6 * np.eye(3)
    return np.array([(chances(LOGITS + d) - chances(LOGITS - d)) @ values / 2e-6 for d in nudges])


def expected_direction(advantages_of, divisors, old=LOGITS):
    """What the loss climbs, averaged over every group that `old` can write."""
    total, ratios = np.zeros(3), token_chances(LOGITS) / token_chances(old)
    for group in map(list, itertools.product(range(len(ANSWERS)), repeat=G)):
        advantages = advantages_of(REWARDS[group])[:, None] * MASK[group]
        _, slopes = loss_and_slopes(ratios[group], advantages, MASK[group], divisors[group])
        total += chances(old)[group].prod() * (slopes * (WROTE_A[group] - expit(LOGITS))).sum(0)
    return total


def centred(rewards):
    return rewards - rewards.mean()


def test_with_a_constant_divisor_the_gradient_is_the_true_one_a_little_shorter():
    true = slope_of_the_mean(REWARDS)
    assert expected_direction(centred, np.ones(4)) == pytest.approx((G - 1) / G * true, abs=1e-8)


def test_dividing_by_length_climbs_the_advantage_over_the_length():
    advantages = (G - 1) / G * (REWARDS - chances(LOGITS) @ REWARDS)
    found = expected_direction(centred, LENGTHS)
    assert found == pytest.approx(slope_of_the_mean(advantages / LENGTHS), abs=1e-8)
    true = slope_of_the_mean(REWARDS)
    assert found @ true < 0.99 * np.linalg.norm(found) * np.linalg.norm(true)


def test_one_ratio_for_each_token_is_not_exact_even_inside_the_band():
    old, true = LOGITS + 0.15, (G - 1) / G * slope_of_the_mean(REWARDS)
    assert np.abs(token_chances(LOGITS) / token_chances(old) - 1).max() < 0.2
    assert np.abs(expected_direction(centred, np.ones(4), old) - true).max() > 1e-3


def test_a_clipped_token_is_one_that_has_lost_its_gradient():
    rng = np.random.default_rng(0)
    ratios, advantages = rng.lognormal(0, 0.4, 200), rng.choice([-1.0, 0, 2], 200)
    _, slopes = loss_and_slopes([ratios], [advantages], np.ones((1, 200)), [1.0])
    lost = np.mean((slopes[0] == 0) & (advantages != 0))
    assert 0 < share_clipped(ratios, advantages, 0.2) == lost


def test_the_effective_sample_size_gives_the_variance_and_shrinks_with_length():
    samples = np.array([*itertools.product([-1, 1], repeat=4)])
    ratios = np.array([0.2, 1, 1.5, 6])
    variance = np.average(samples, axis=1, weights=ratios).var()
    assert effective_samples(ratios) == pytest.approx(1 / variance)

    whole = (1 + 0.1 * samples).prod(axis=1)  # each token's ratio has a mean square of 1.01
    assert effective_samples(whole) / len(whole) == pytest.approx(1.01**-4)


def rewards_for(env, answer):
    steps = [env.step(TOKENS.index(token)) for token in answer]
    assert [step[2] for step in steps] == [False] * (len(answer) - 1) + [True]
    assert text_of(steps[-1][0]) == env.prompt + answer
    return [step[1] for step in steps]


def test_only_the_word_backwards_is_paid_and_each_prompt_is_set_for_a_whole_group():
    env, asked = Reverse(group=3), set()
    for k in range(300):
        prompt = text_of(env.reset(seed=None if k else 0)[0])
        word = "".join(reversed(prompt[:-1]))
        assert rewards_for(env, word + ".") == [0] * len(word) + [1]
        for wrong in (word + "a.", word.ljust(LIMIT, "a")):
            assert text_of(env.reset()[0]) == prompt and not any(rewards_for(env, wrong))
        asked.add(prompt)
    assert asked == set(PROMPTS) and len(asked) == 39
    assert round(1 / env.reference_returns()["random"]) == 90


@pytest.mark.parametrize(
    ("function", "text"), [(encode, "abd>"), (encode, "a" * 13), (right_answer, "abc")]
)
def test_a_text_outside_the_language_is_refused(function, text):
    with pytest.raises(ValueError, match=text):
        function(text)


@pytest.fixture(scope="module")
def stale():
    agent = grpo.GRPO(grpo.language_model().get_weights())
    return train(agent, Reverse(), 2500, workers=3, optimizer=rl.Adam(0.05))


def test_a_batch_is_whole_groups_with_the_actors_logits(stale):
    assert stale.updates.policy_lag.tolist()[:5] == [0, 1, 2, 2, 2]
    update = stale.update(stale.updates.rows - 1)
    batch, real = update.batch, update.batch["mask"] > 0
    prompts = np.reshape([text_of(each[0]) for each in batch["observations"]], (4, 8))
    assert (prompts == prompts[:, :1]).all()
    writer = stale.update(update.version_acted).weights_before
    logits = stale.outputs(batch["observations"][real], writer)["policy"]
    assert logits.any() and batch["old"][real] == pytest.approx(logits, abs=1e-4)


def test_the_widget_shows_the_networks_own_numbers(stale):
    k = int(stale.updates.policy_norm[3:].argmax()) + 3
    view, update = GroupUpdate(stale, k), stale.update(k)
    rows = slice(8 * (group := view.controls["group"].value), 8 * group + 8)
    batch = {name: column[rows] for name, column in update.batch.items()}
    real = batch["mask"] > 0
    seen, actions = batch["observations"][real], batch["actions"][real]
    weights = update.weights_before, update.weights_after
    logits = batch["old"][real], *(stale.outputs(seen, w)["policy"] for w in weights)
    old, before, after = (softmax(z, axis=1)[range(len(z)), actions] for z in logits)

    def labels(panel):
        return view.axes[panel].collections[-1].get_label().split()

    assert labels(0) == [TOKENS[action] for action in actions]
    shown = np.array([label.split("→") for label in labels(1)], float)
    assert shown == pytest.approx(100 * np.c_[before, after], abs=0.51)
    assert f"lag 2: {batch['rewards'].sum():.0f} of 8" in view.caption

    view.controls["show"].value = "ratio"
    assert np.array(labels(1), float) == pytest.approx(before / old, abs=0.006, rel=0.05)
    framed = np.mean(np.array(view.axes[1].collections[0].get_linewidths()) > 1)
    assert framed == share_clipped(before / old, batch["advantages"][real], 0.2)


def test_the_widget_says_what_it_needs(stale):
    with pytest.raises(ValueError, match="a run of the lesson's GRPO"):
        GroupUpdate("run")
    with pytest.raises(ValueError, match="show must be"):
        GroupUpdate(stale, show="ratios")
    with pytest.raises(ValueError, match="update"):
        GroupUpdate(stale, stale.updates.rows)


def assert_the_correction_helps_unless_steps_are_small(at_4, at_16, small_steps):
    """What nearly any five seeds show."""
    both, ratio, neither = (at_4.interval(name).mean for name in experiments.KINDS)
    assert neither < both / 2 and ratio > 1.5 * neither
    late_both, _, late_neither = (at_16.interval(name).mean for name in experiments.KINDS)
    assert late_neither < min(late_both, 0.13) and late_both < 0.8 * both
    assert about_equal(small_steps.difference("no correction", "ratio and clip"), within=0.06)
    assert small_steps.interval("ratio and clip").mean < both


STORED = "grpo_lag_4", "grpo_lag_16", "grpo_lag_4_small_steps"


def test_the_stored_results_say_what_the_text_does():
    at_4, at_16, small_steps = stored = [rl.stored(name) for name in STORED]
    assert_the_correction_helps_unless_steps_are_small(*stored)
    assert {each.seeds for each in stored} == {5}

    both, ratio, neither = (at_4.interval(name).mean for name in experiments.KINDS)
    assert (both + neither) / 2 < ratio and at_4.difference("ratio and clip", "ratio alone").low > 0
    assert at_4.difference("ratio alone", "no correction").low > 0

    both, ratio, neither = (at_16.interval(name).mean for name in experiments.KINDS)
    assert neither < ratio < both < 0.3 and neither < 0.08
    assert at_16.difference("ratio and clip", "no correction").low > 0

    gap = small_steps.difference("no correction", "ratio and clip")
    assert -0.04 < gap.low < gap.high < 0.04
    assert small_steps.interval("ratio and clip").high < at_4.interval("ratio and clip").low


@pytest.mark.slow
def test_the_stored_results_when_trained_again():
    assert_the_correction_helps_unless_steps_are_small(*(getattr(experiments, n)() for n in STORED))


@pytest.fixture(scope="module")
def lesson():
    return variables_of(NAME)


@pytest.mark.slow
def test_accuracy_rises_and_groups_have_no_variance_at_both_ends(lesson):
    assert [run.seed for run in lesson.runs] == [0, 1, 2, 3, 4]
    assert all(map(np.array_equal, lesson.start, experiments.start()))
    assert np.median([run.episode_returns[:500].mean() for run in lesson.runs]) < 0.09
    assert np.median([run.episode_returns[-500:].mean() for run in lesson.runs]) > 0.65
    first, middle, last = np.mean(
        [
            (each[:20].mean(), each[len(each) // 4 : len(each) // 2].mean(), each[-50:].mean())
            for each in map(lesson.zero_variance_groups, lesson.runs)
        ],
        axis=0,
    )
    assert min(first, last) > max(0.5, middle + 0.1)
    assert all(run.update(100).ratios == pytest.approx(1, abs=1e-4) for run in lesson.runs)


@pytest.mark.slow
def test_a_right_first_letter_in_a_wrong_answer_rises_about_as_often_as_it_falls(lesson):
    rose = []
    for run in lesson.runs:
        for update in map(run.update, range(run.updates.rows // 8, run.updates.rows // 2, 2)):
            first = {name: column[:, 0] for name, column in update.batch.items()}
            right = [TOKENS.index(text_of(seen)[-2]) for seen in first["observations"]]
            before, after = update.effect.probabilities[:, update.batch["mask"].nonzero()[1] == 0]
            rose.extend((after > before)[(first["advantages"] < 0) & (first["actions"] == right)])
    assert len(rose) > 500 and 0.42 < np.mean(rose) < 0.63


@pytest.mark.slow
def test_what_lag_costs_and_what_the_metrics_read(lesson):
    lagged = lesson.lagged
    assert about_equal(lagged.difference("lag 1", "lag 0"), within=0.1)
    assert -0.18 < lagged.difference("lag 4", "lag 0").mean < 0
    assert lagged.interval("lag 16").mean < 0.62 * lagged.interval("lag 0").mean
    assert np.median([run.episode_returns[-500:].mean() for run in lagged.runs["lag 16"]]) > 0.12
    for lag in lesson.LAGS:
        assert set(lagged.runs[f"lag {lag}"][0].updates.policy_lag[lag:]) == {lag}

    tokens, answers, clipped = lesson.means.T
    assert (np.diff(tokens) < 0).all() and (np.diff(clipped) > 0).all()
    assert (answers[1:] < tokens[1:]).all() and tokens[2] > 0.9
    assert clipped[0] == 0 and 0.05 < clipped[3] < 0.25


@pytest.mark.slow
def test_without_the_correction_the_same_lag_makes_staler_text(lesson):
    runs = {"with": lesson.lagged.runs["lag 4"], "without": experiments.runs(grpo.NoCorrection, 4)}
    shares = rl.Comparison.of(
        runs, lambda r: [lesson.metrics(u)[0] for u in lesson.some_updates(r)]
    )
    assert shares.difference("without", "with").mean < -0.02


@pytest.mark.slow
def test_dividing_by_length_lengthens_wrong_answers_and_costs_no_right_ones(lesson):
    rambling = rl.Comparison.of(lesson.divided.runs, lambda r: lesson.wrong_lengths(r) == LIMIT)
    for name in ("constant divisor", "Dr. GRPO"):
        gap = lesson.lengthy.difference(name, "GRPO")
        assert -0.75 < gap.mean < -0.3
        assert rambling.interval("GRPO").mean > 2 * rambling.interval(name).mean
        assert about_equal(lesson.divided.difference(name, "GRPO"), within=0.13)
    assert about_equal(lesson.lengthy.difference("Dr. GRPO", "constant divisor"), within=0.25)
