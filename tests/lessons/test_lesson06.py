"""Lesson 06: the map of learning rate against staleness, and each claim about staleness."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import iqr

import rlcourse as rl
from rlcourse.lessons.l06_asynchronous import experiments
from rlcourse.lessons.l06_asynchronous.delay_map import DELAYS, RATES, DelayMap, limit
from rlcourse.lessons.l06_asynchronous.exercises import (
    delayed_descent,
    scale_or_drop,
    staleness_of_turns,
    useful_share,
)
from tests.lessons.claims import undetectable
from tests.toys import train


def test_the_worked_examples():
    assert staleness_of_turns([0, 1, 1, 0]) == [0, 1, 0, 2]
    assert delayed_descent(0.5, 1, 3) == [1, 0.5, 0, -0.25]
    assert useful_share(np.array([1, 5]), np.array([2, 0])) == 0.5
    assert scale_or_drop(np.array([8, -4]), 3).tolist() == [2, -1]
    assert limit(np.arange(4)) == pytest.approx([2, 1, 0.618, 0.445], abs=1e-3)
    assert limit(4) > 0.3 > limit(5)


def test_the_map_is_measured_and_agrees_with_the_exact_limit():
    exact = RATES[:, None] > limit(DELAYS)
    clear = np.abs(RATES[:, None] / limit(DELAYS) - 1) > 0.01
    np.testing.assert_array_equal(DelayMap(delayed_descent).grows[clear], exact[clear])
    ignoring_delay = DelayMap(lambda rate, delay, updates: delayed_descent(rate, 0, updates))
    assert not ignoring_delay.grows[RATES < 2].any()


def shares_of(workers, seed):
    run = train(steps=20_000, workers=workers, seed=seed)
    opened = map(run.update, range(0, run.updates.rows, 5))
    return [
        useful_share(sum(u.gradients.values()), sum(u.fresh_gradients().values())) for u in opened
    ]


@pytest.mark.slow
def test_more_workers_push_uphill_more_often_but_mostly_downhill():
    shares = {n: [shares_of(n, seed) for seed in range(5)] for n in (1, 4, 64)}
    one, four, many = (np.array([np.less(u, 0).mean() for u in each]) for each in shares.values())
    assert not one.any() and four.mean() < many.mean() / 2 and 0.08 < many.mean() < 0.35
    spreads = np.array([[iqr(part) for part in np.array_split(u, 4)] for u in shares[64]])
    assert np.median(spreads[:, -1] / spreads[:, :-1].mean(axis=1)) < 1  # the last quarter's


@pytest.mark.slow
def test_only_sgd_keeps_a_common_scale():
    def ratio(optimizer):
        scaled, plain = (
            train(steps=20_000, workers=16, optimizer=optimizer, on_stale=rule).updates.step_norm
            for rule in (rl.scale_by_staleness(), None)
        )
        return scaled[-200:].mean() / plain[-200:].mean()

    assert ratio(rl.SGD(1e-6)) == pytest.approx(1 / 16, rel=0.1)
    assert ratio(rl.RMSProp(1e-6)) > 0.65
    assert ratio(rl.RMSProp(1e-6, epsilon=1e-20)) == pytest.approx(1, abs=0.05)
    assert ratio(rl.Adam(1e-6)) > 0.7


@pytest.mark.slow
def test_under_rmsprop_too_many_workers_learn_more_slowly():
    options = {"steps": 80_000, "optimizer": rl.RMSProp(), "record": False}
    variants = {str(n): partial(train, workers=n, **options) for n in (1, 4, 16, 64)}
    by_seed = {name: lambda seed, f=f: f(seed=seed) for name, f in variants.items()}
    comparison = rl.compare(by_seed, 5, progress=False)
    assert comparison.difference("16", "1").mean < -50, comparison
    assert comparison.difference("64", "16").mean < -10, comparison


def test_the_answers_read_the_stored_intervals_rightly():
    """These hold of the seeds that a learner sees. The tests below ask what nearly any show."""
    high = rl.stored("remedies_at_a_high_rate")
    assert np.median(high.scores["no remedy"]) < 50
    assert undetectable(high.difference("drop", "smaller steps"), within=150)
    assert high.difference("wait", "smaller steps").high < 0
    collapsed = share_collapsed(high)
    default = rl.stored("remedies_at_the_default_rate")
    for name in ("smaller steps", "drop", "wait"):
        assert high.difference(name, "no remedy").low > 0
        assert high.scores["wait"].std() <= high.scores[name].std()
        assert collapsed[name] < collapsed["scale"]
        assert default.difference(name, "no remedy").high < 0
    assert collapsed["scale"] > 1 / 4
    assert undetectable(default.difference("scale", "no remedy"), within=140)


def share_collapsed(remedies):
    return {name: np.mean(scores < 50) for name, scores in remedies.scores.items()}


@pytest.fixture(params=["stored", pytest.param("trained", marks=pytest.mark.slow)])
def result(request):
    return rl.stored if request.param == "stored" else lambda name: getattr(experiments, name)()


def test_sixteen_workers_cost_little_and_sixty_four_score_far_lower(result):
    """Of the final policies of 64 workers, five seeds are inconclusive."""
    training, final = result("workers_training"), result("workers_final")
    for measured in (training, final):
        one, four, sixteen, _ = (scores.mean() for scores in measured.scores.values())
        assert four > 0.75 * one and sixteen > 0.7 * one
    assert training.interval("64 workers").mean < 0.55 * training.interval("1 worker").mean


def test_at_a_high_rate_three_remedies_help_and_scaling_is_unreliable(result):
    remedies = result("remedies_at_a_high_rate")
    collapsed = share_collapsed(remedies)
    assert collapsed["no remedy"] >= 0.2
    assert remedies.difference("smaller steps", "no remedy").low > 0
    assert remedies.difference("drop", "no remedy").mean > 0
    for name in ("smaller steps", "wait"):
        assert collapsed[name] < min(collapsed["no remedy"], collapsed["scale"])
    assert remedies.scores["scale"].max() > 400
    assert remedies.scores["wait"].std() < remedies.scores["drop"].std()
    assert remedies.difference("wait", "smaller steps").mean < 0
    alone = result("one_worker_at_a_high_rate").interval("1 worker")
    assert alone.low > remedies.interval("no remedy").high


def test_at_the_default_rate_three_remedies_hurt(result):
    scores = result("remedies_at_the_default_rate").scores
    remedied = [scores[name] for name in ("smaller steps", "drop", "wait")]
    assert max(np.mean(remedied), scores["wait"].mean()) < scores["no remedy"].mean()
