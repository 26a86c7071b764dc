import signal

import numpy as np
import pytest
from scipy import stats

import rlcourse as rl
from tests.toys import Counting, train


def paying(amount):
    return lambda seed: train(env=Counting(1, reward=lambda _: amount + seed), steps=40, seed=seed)


def test_intervals_and_verdict():
    result = rl.compare({"a": paying(0), "b": paying(1), "<c>": paying(9)}, 5, progress=False)
    assert list(result.scores["b"]) == [1, 2, 3, 4, 5]
    assert result.interval("b")[1:] == pytest.approx(stats.t.interval(0.95, 4, 3, 0.5**0.5))
    assert "No detectable difference from a: the difference in means is 1 (" in result.verdict
    assert "Higher than a: the difference in means is 9 (" in result.verdict
    assert len(rl.plot(result).axes[0].lines) == 3


def test_a_verdict_tells_a_score_from_a_difference():
    scores = {"X": np.array([499.0, 501]), "Y": np.array([261.0, 263])}
    assert rl.Comparison(np.zeros(0), {}, scores).verdict.splitlines()[2] == (
        "Y: 262 (249 to 275) over 2 seeds. "
        "Lower than X: the difference in means is -238 (-244 to -232)."
    )


def test_the_difference_is_welchs():
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 1, 5), rng.normal(1, 4, 8)
    ours = rl.Comparison(np.zeros(0), {}, {"a": a, "b": b}).difference("a", "b")
    assert ours[1:] == pytest.approx(stats.ttest_ind(a, b, equal_var=False).confidence_interval())


def test_a_variant_that_ignores_its_seed_is_refused():
    with pytest.raises(ValueError, match="seed 0 twice"):
        rl.compare({"a": lambda seed: train(steps=20)}, progress=False)


def test_an_interrupt_stops_the_whole_comparison():
    begun = []

    def variant(seed):
        begun.append(seed)
        stop = lambda step: signal.raise_signal(signal.SIGINT) if (seed, step) == (2, 83) else 1.0  # noqa: E731
        return train(env=Counting(reward=stop), steps=100, seed=seed, workers=1)

    with pytest.raises(KeyboardInterrupt):
        rl.compare({"a": variant}, progress=False)
    assert begun == [0, 1, 2]
    assert (rl.last_comparison().seeds, rl.last_run().steps) == (2, 80)


def test_every_experiment_has_a_stored_result_and_the_reverse():
    from rlcourse.lessons.stored import HERE, all_experiments

    assert {path.stem for path in HERE.glob("*/results/*.json")} == set(all_experiments())
    with pytest.raises(ValueError, match="no stored result"):
        rl.stored("../nothing")
