"""Answers as students write them: the wrong ones never pass, the right ones always do, and the
feedback says what kind of difference there is."""

import json
import math
import re
from collections import deque
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.linalg import norm

import rlcourse as rl
from rlcourse.classroom.grading.submission_process import outcomes_from, to_data
from rlcourse.lessons.catalogue import catalogue
from rlcourse.lessons.checking.exercise import Exercise
from rlcourse.lessons.checking.judging import Key, agree, attempt


def graded(exercise, function):
    """The grader's verdict, for which the results travel as JSON."""
    key = Key(exercise, np.random.default_rng(0))
    sent = json.dumps([to_data(each) for each in attempt(function, key.cases, exercise.observe)])
    return key.judge(outcomes_from(json.loads(sent)))


def angle(cosine, limit=lambda c: c):
    return lambda a, b: np.degrees(np.arccos(limit(cosine(a, b))))


COSINES = [
    lambda a, b: a @ b / (norm(a) * norm(b)),
    lambda a, b: a @ b / norm(a) / norm(b),
    lambda a, b: (a / norm(a)) @ (b / norm(b)),
    lambda a, b: a @ b / np.sqrt((a @ a) * (b @ b)),
    lambda a, b: sum(a * b) / math.sqrt(sum(a * a) * sum(b * b)),
    lambda a, b: math.fsum(a * b) / (math.hypot(*a) * math.hypot(*b)),
]


def three_weights(weights, gradient, rate):
    for i in range(3):
        weights[i] -= rate * gradient[i]
    return weights


def retrace(order, turn):
    def targets(rewards, q, values, ratios, discount, following, cut):
        found = []
        for t in order(range(len(rewards))):
            found.append(rewards[t] + discount * following)
            following = min(cut, ratios[t]) * (found[-1] - q[t]) + values[t]
        return turn(found)

    return targets


def unsummed(logits, actions, returns):
    return -returns * tf.gather(tf.nn.log_softmax(logits), actions, batch_dims=1)


def shifts_the_table(q, temperature):
    q -= q.max()
    return np.exp(q / temperature) / np.exp(q / temperature).sum()


def clips_the_original(total, trunk, limit):
    total[trunk] *= limit / max(norm(total[trunk]), limit)
    return total


def slices(mean):
    return lambda v, window: [mean(v[i - window + 1 : i + 1]) for i in range(len(v))]


WRONG = [
    (
        "table_backup",
        lambda old, r, q, end, rate, d: old + rate * (r + (0 if end else d * max(0, *q)) - old),
        "may be negative",
    ),
    (
        "collision_share",
        lambda g: np.mean([g[k] @ g[k + 1] != 0 for k in range(len(g) - 1)]),
        "can cancel",
    ),
    ("degrees_between", angle(COSINES[0]), "arccos.*clip"),
    ("descend", three_weights, r"shape \(3,\). Is a size written"),
    ("running_mean", slices(np.mean), "slice is empty"),
    ("running_mean", slices(lambda part: sum(part) / len(part)), "empty slice"),
    ("retrace_targets", retrace(reversed, list), "reverse order"),
    ("retrace_targets", retrace(list, list), "loop runs forwards"),
    ("reinforce_loss", unsummed, r"`loss` has shape \(1,\); it should be \(\).*sum"),
    ("boltzmann_probabilities", shifts_the_table, "changes its argument `q`"),
    ("clip_trunk", clips_the_original, "changes its argument `total`"),
    ("elite_episodes", lambda r, k: [r.index(x) for x in sorted(r)[::-1][:k]], "tie"),
    ("double_value", lambda o, t: (t * (o == o.max(1, keepdims=True))).sum(1), "tie"),
    ("seeds_needed", lambda s, gap: int(16 * s.var(ddof=1) / gap**2) + 1, "off by one"),
    (
        "clip_then_add",
        lambda gs, c: sum(g / norm(g) * min(c, norm(g)) for g in gs.values()),
        "zero",
    ),
]


@pytest.mark.parametrize("checks", [2, pytest.param(40, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name, function, advice", WRONG, ids=[each[0] for each in WRONG])
def test_a_wrong_answer_never_passes_and_is_told_why(name, function, advice, checks):
    exercise = rl.exercise(name)
    results = [exercise.check(function, seed) for seed in range(checks)]
    for result in [*results, graded(exercise, function)]:
        assert result.status == "wrong" and re.search(advice, result.advice), result
        assert result.given == results[0].given and result.expected != result.actual


@pytest.mark.parametrize("cosine", COSINES)
def test_a_cosine_must_be_clipped_on_both_sides_however_it_is_computed(cosine):
    degrees = rl.exercise("degrees_between")
    for limit in (lambda c: c, lambda c: min(c, 1), lambda c: max(c, -1)):
        assert "NaN" in degrees.check(angle(cosine, limit)).advice
    assert degrees.check(angle(cosine, lambda c: np.clip(c, -1, 1)))


def padded_window(world, row, column):
    grid = np.pad([list(line) for line in world], 1, constant_values="#")
    return [np.str_("".join(line)) for line in grid[row : row + 3, column : column + 3]]


def centres_in_place(values, advantages):
    advantages -= advantages.mean(axis=1, keepdims=True)
    return values + advantages


RIGHT = [
    ("window", padded_window),
    ("dueling_q", centres_in_place),  # the lesson has no further use for the argument
    ("elite_episodes", lambda r, keep: np.argsort(-np.array(r), kind="stable")[:keep]),
    ("double_value", lambda o, t: [b[np.flatnonzero(a == a.max())[-1]] for a, b in zip(o, t)]),  # noqa: B905
    ("degrees_between", angle(lambda a, b: a @ b / (norm(a) * norm(b) + 1e-8))),
    ("degrees_between", angle(lambda a, b: COSINES[0](*np.float32([a, b])).clip(-1, 1))),
    ("clip_then_add", lambda gs, c: sum(g * min(1, c / (norm(g) + 1e-8)) for g in gs.values())),
    (
        "cap_value",
        lambda g: g["policy"] + g["value"] * min(1, norm(g["policy"]) / (norm(g["value"]) + 1e-8)),
    ),
    ("useful_share", lambda stale, fresh: stale @ fresh / (fresh @ fresh + 1e-8)),
    ("kl_from_average", lambda a, p: a @ (np.log(a + 1e-8) - np.log(p + 1e-8))),
    ("collision_share", lambda g: (g[1:] * g[:-1] != 0).any(axis=1).mean()),
    ("running_mean", lambda v, window: pd.Series(v).rolling(window, min_periods=1).mean()),
    (
        "discounted_return",
        lambda r, d: sum(Fraction(d) ** t * Fraction(x) for t, x in enumerate(r)),
    ),
    ("seeds_needed", lambda scores, gap: math.ceil((4 * np.std(scores, ddof=1) / gap) ** 2)),
    ("good_enough", lambda r, n, target: int(len(r) >= n and sum(r[-n:]) >= n * target)),
    ("convolved_side", lambda side, kernel, stride: len(range(0, side - kernel + 1, stride))),
    (
        "reinforce_loss",
        lambda z, a, r: (
            -tf.reduce_sum(tf.one_hot(a, 4) * tf.math.log(tf.nn.softmax(z) + 1e-8) * r[:, None])
        ),
    ),
]


@pytest.mark.parametrize("checks", [2, pytest.param(40, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name, function", RIGHT, ids=[each[0] for each in RIGHT])
def test_a_right_answer_always_passes(name, function, checks):
    exercise = rl.exercise(name)
    for result in [
        graded(exercise, function),
        *(exercise.check(function, s) for s in range(checks)),
    ]:
        assert result.passed, result


def repacked(value, sequence, single):
    if value is None:
        return None
    if isinstance(value, list | tuple) or np.ndim(value):
        return sequence([repacked(each, sequence, single) for each in value])
    return single(np.asarray(value)[()])


def stacked(make):
    """Parts of unequal shape cannot go into one array."""
    return lambda parts: make(parts) if len({np.shape(p) for p in parts}) == 1 else parts


CONTAINERS = {
    "lists": (list, np.generic.item),
    "tuples of NumPy scalars": (tuple, lambda x: x),
    "arrays": (stacked(np.array), np.asarray),
    "generators": (lambda parts: (each for each in parts), np.generic.item),
    "deques": (deque, np.generic.item),
    "dict values": (lambda parts: dict(enumerate(parts)).values(), np.generic.item),
    "tensors": (stacked(tf.stack), tf.constant),
}


@pytest.mark.parametrize(
    "exercise", [e for e in catalogue().values() if not e.observe], ids=lambda e: e.name
)
def test_a_right_answer_may_use_any_container(exercise):
    key = Key(exercise, np.random.default_rng(0))
    case = key.cases[0]
    for label, how in CONTAINERS.items():

        def answer(*arguments, how=how):
            return repacked(exercise.answer(*arguments), *how)

        for i in range(min(4, len(exercise.edge_cases))):
            (outcome,) = attempt(answer, [key.cases[i]], None)
            (sent,) = outcomes_from(json.loads(json.dumps([to_data(outcome)])))
            assert key.accepts(i, outcome) and key.accepts(i, sent), label
        if label == "generators":  # and the lesson gets what it would get from the solution
            ours, theirs = exercise.answer(*case), exercise.use(answer)(*case)
            assert agree(theirs, ours, 1e-6) and (np.isscalar(ours) or type(theirs) is type(ours))


def test_a_range_is_a_list_but_a_set_or_an_endless_generator_is_not():
    count = Exercise("count", "own", lambda n: list(range(n)), lambda rng: (3,), [], {}, trials=1)
    assert count.answer(3) == [0, 1, 2] and graded(count, range)
    assert not graded(count, lambda n: set(range(n)))
    assert "does not end" in graded(count, lambda n: iter(int, 1)).actual


def test_use_hands_on_indices_and_numbers_that_the_lesson_can_work_with():
    elite, side = rl.exercise("elite_episodes"), rl.exercise("convolved_side")
    assert elite.use(lambda *a: elite.answer(*a) * 1.0)([5, 9, 2], 2).dtype == int
    assert type(side.use(lambda *a: tf.constant(side.answer(*a) * 1.0))(9, 4, 2)) is int


@pytest.mark.parametrize(
    "name, spoil, advice",
    [
        ("blended_advantages", lambda x: x[:, None], "shape.*axis of length 1"),
        ("blended_advantages", lambda x: np.append(x, 0), "shape.*off by one"),
        ("blended_advantages", lambda x: x.sum() if len(x) > 1 else x, "shape.*do not add"),
        ("dueling_q", np.transpose, "shape.*swapped"),
        ("blended_advantages", np.flip, "reverse order"),
        ("blended_advantages", np.sort, "another order"),
        ("training_pairs", reversed, "another order"),
        ("window", reversed, "another order"),
        ("window", lambda rows: map(list, rows), "shape.*one string"),
        ("blended_advantages", np.negative, "wrong sign"),
        ("useful_share", np.negative, "wrong sign"),
        ("useful_share", abs, "minus sign"),
        ("boat_step", lambda x: (x[0], -x[1]), "Part 2 .*wrong sign"),
        ("blended_advantages", lambda x: x.clip(0), "stops at 0"),
        ("blended_advantages", lambda x: 2 * x, "constant factor: it is 2 times"),
        ("collision_share", lambda x: 100 * x, "constant factor: it is 100 times"),
        ("add_to_buffer", lambda xs: [x / 4 for x in xs], "constant factor: it is 0.25 times"),
        ("repaired_td_loss", lambda x: 2 * x, "`loss`.*constant factor: it is 2 times"),
        ("blended_advantages", lambda x: x / len(x), r"too small by a factor of `len\(rewards\)`"),
        ("cap_value", lambda x: x * norm(x), "factor that depends"),
        ("racing_counter", lambda x: x + 1, "off by one: 1 too high"),
        ("elite_episodes", lambda x: x + 1, "off by one: 1 too high"),
        ("staleness", lambda x: x - 1, "off by one: 1 too low"),
        ("hidden_weight", lambda x: x + 0.5, "constant: 0.5 too high"),
        ("blended_advantages", lambda x: np.append(0, x[:-1]), "off by one place"),
        ("running_mean", lambda x: x.astype(int), "lost its fraction"),
        ("gaussian_ratio", lambda x: round(x, 2), "rounded"),
        ("scale_or_drop", lambda x: 0 if x is None else x, "should be None"),
        ("gaussian_ratio", lambda x: x**2, "is too (high|low). Work this input through"),
    ],
)
def test_the_kind_of_difference_is_named(name, spoil, advice):
    exercise = rl.exercise(name)

    def answer(*arguments):
        return spoil(exercise.answer(*arguments))

    for result in exercise.check(answer, seed=0), graded(exercise, answer):
        assert re.search(advice, result.advice), result


@pytest.mark.parametrize(
    "name", ["useful_share", "descend", "lstm_step", "add_to_buffer", "window", "elite_episodes"]
)
def test_any_result_at_all_gets_a_verdict(name):
    exercise = rl.exercise(name)
    for junk in [len, "ab", b"\xff", {1: 2}, {1}, 1j, 10**400, [], [None, None], [[1], [1, 2]]]:
        result = exercise.check(lambda *_, junk=junk: junk, seed=0)
        assert result.status == "wrong" and result.advice and result.card()


def test_the_input_shown_is_the_shortest_that_fails():
    result = rl.exercise("returns_to_go").check(lambda r: abs(np.cumsum(r[::-1])[::-1]))
    assert (result.given, result.expected, result.actual) == ("rewards = [-3]", "[-3.]", "[3.]")


def own(answer, inputs, mistakes=(), **options):
    return Exercise("own", "own", answer, inputs, [], dict(mistakes), **options)


def test_an_exercise_without_edge_cases_keeps_the_rare_inputs_that_it_can_draw():
    """One input in 32 is all negative, and one in 40 is 7: 30 random ones often miss each."""
    highest = own(lambda x: x.max(), lambda rng: (rng.normal(size=5),))
    above = own(lambda n: n > 7, lambda rng: (int(rng.integers(40)),), {"Tie.": lambda n: n >= 7})
    for seed in range(40):
        for exercise, wrong in (highest, lambda x: max(0, *x)), (above, lambda n: not n < 7):
            key = Key(exercise, np.random.default_rng(seed))
            assert not key.judge(attempt(wrong, key.cases, None))
    assert graded(highest, max) and graded(above, lambda n: n >= 8)


def test_no_input_that_breaks_the_solution_becomes_a_fixed_one():
    inverse = own(lambda n: 1 / np.float64(n), lambda rng: (int(rng.integers(-20, 20)),))
    assert inverse.fixed_cases and (0,) not in inverse.fixed_cases


@pytest.mark.parametrize(
    "options, message",
    [
        ({"edge_cases": [np.ones(1)]}, r"tuple of own's arguments \(x\)"),
        ({"edge_cases": [(1, 2)]}, "tuple of own's arguments"),
        ({"unchanged": ["y"]}, "'y', which own does not take"),
    ],
)
def test_an_authors_slips_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        own(lambda x: x, lambda rng: (1,), **options)


def test_a_bug_in_also_right_gives_a_warning_and_passes_nothing():
    def also_right(result, x):
        raise NameError("name 'np' is not defined")

    exercise = Exercise(
        "double", "hw", lambda x: 2 * x, lambda rng: (1.0,), [], {}, also_right=also_right
    )
    with pytest.warns(UserWarning, match="`also_right` of double raised NameError"):
        assert graded(exercise, lambda x: 3 * x).status == "wrong"
