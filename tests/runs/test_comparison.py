import signal

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rlcourse as rl
from rlcourse.runs.comparison import Interval
from tests.toys import Counting, train


def paying(amount):
    return lambda seed: train(
        env=Counting(1, reward=lambda _: amount + seed), steps=40, seed=seed, rescale=False
    )


def test_intervals_and_verdict():
    result = rl.compare({"a": paying(0), "b": paying(1), "<c>": paying(9)}, 5, progress=False)
    assert list(result.scores["b"]) == [1, 2, 3, 4, 5]
    assert result.interval("b")[1:] == pytest.approx(stats.t.interval(0.95, 4, 3, 0.5**0.5))
    assert "No detectable difference from a: the difference in means is 1.0 (" in result.verdict
    assert "Higher than a: the difference in means is 9.0 (" in result.verdict
    assert len(rl.plot(result).axes[0].lines) == 3


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((3.15, -28.3, 34.6), "3 (-28 to 35)"),
        ((-0.2, -28.3, 27.9), "0 (-28 to 28)"),
        ((12345.6, 12001.2, 12690.0), "12,346 (12,001 to 12,690)"),
        ((499.9, 499.62, 500.18), "499.90 (499.62 to 500.18)"),
        ((20.3, 0.3, 40.3), "20.3 (0.3 to 40.3)"),
        ((20.0, 0.0, 40.0), "20 (0 to 40)"),
        ((0.1, 0.1, 0.1), "0.1 (0.1 to 0.1)"),
        ((2e-9, 1e-9, 3e-9), "2e-09 (1e-09 to 3e-09)"),
        ((1.25, -np.inf, np.inf), "1.25 (-inf to inf)"),
        ((np.nan, np.nan, np.nan), "nan (nan to nan)"),
    ],
)
def test_an_interval_has_the_decimals_that_its_width_calls_for(numbers, text):
    assert str(Interval(*numbers)) == text


def test_a_printed_interval_holds_zero_only_if_the_exact_one_does():
    rng = np.random.default_rng(0)
    for ends in rng.normal(size=(500, 2)) * 10 ** rng.uniform(-8, 4, (500, 2)):
        low, high = sorted(ends)
        printed = str(Interval(ends.mean(), low, high)).replace(",", "").rstrip(")")
        assert [np.sign(float(end)) for end in printed.split("(")[1].split(" to ")] == [
            np.sign(low),
            np.sign(high),
        ]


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

        def stop(row):
            if (seed, row.steps) == (2, 80):
                signal.raise_signal(signal.SIGINT)

        return train(env=Counting(), steps=100, seed=seed, workers=1, callback=stop)

    with pytest.raises(KeyboardInterrupt):
        rl.compare({"a": variant}, progress=False)
    assert begun == [0, 1, 2]
    assert (rl.last_comparison().seeds, rl.last_run().steps) == (2, 80)


def short(seed):
    return rl.q_learning(rl.Maze("S.G"), 60, seed=seed)


def interrupted_at(stop):
    return lambda seed: signal.raise_signal(signal.SIGINT) if seed == stop else short(seed)


def draws_no_conclusion(comparison):
    words = ("Higher", "Lower", "No detectable", "nan", "inf ", "inf)")
    return "Not compared" in comparison.verdict and not any(w in comparison.verdict for w in words)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("missing", [np.nan, np.inf, -np.inf, None, [], [1.0, np.inf, -np.inf]])
def test_no_conclusion_is_drawn_from_a_missing_score(missing, tmp_path):
    scores = iter([1, 2, 3, 11, missing, 13, 21, 22, 23])
    variants = dict.fromkeys("abc", short)
    result = rl.compare(variants, 3, score=lambda run: next(scores), progress=False)
    assert np.isnan([result.interval("b"), result.difference("b", "a")]).all()
    assert result.verdict.splitlines()[2] == (
        "b: no score for 1 of 3 seeds. Not compared with a, since scores are missing."
    )
    assert "Higher than a" in result.verdict.splitlines()[3]
    result.to_csv(tmp_path / "scores.csv")
    assert list(pd.read_csv(tmp_path / "scores.csv").score.isna()) == [k == 4 for k in range(9)]


@pytest.mark.filterwarnings("error")
def test_nothing_is_compared_with_a_first_variant_whose_score_is_missing():
    scores = {"a": np.array([1, -np.inf]), "b": np.array([5.0, 6])}
    result = rl.Comparison(
        np.ones(1), {name: each[:, None] for name, each in scores.items()}, scores
    )
    assert draws_no_conclusion(result) and np.isnan(result.band("a")).all()


@pytest.mark.filterwarnings("error")
def test_runs_in_which_no_episode_ended_have_no_score_curve_or_band():
    endless = lambda seed: rl.q_learning(rl.Maze("S......G"), 5, seed=seed)  # noqa: E731
    result = rl.compare({"endless": endless, "short": short}, 3, progress=False)
    assert draws_no_conclusion(result) and "none of its episodes ended" in result.verdict
    assert np.isnan(result.band("endless")).all()
    curves, scores = result.plot().axes
    assert len(curves.collections) == 1
    assert [text.get_text() for text in scores.texts] == ["scores are missing"]


@pytest.mark.filterwarnings("error")
def test_one_seed_has_no_interval_to_state_or_draw():
    result = rl.compare({"a": short, "b": short}, 1, progress=False)
    assert draws_no_conclusion(result)
    curves = result.plot().axes[0]
    assert not curves.collections and curves.get_title() == "one seed, no interval"


@pytest.mark.parametrize(("stop", "said"), [(0, "b: no run has finished"), (3, "2 more did not")])
def test_an_interrupted_comparison_says_what_is_unfinished(stop, said):
    with pytest.raises(KeyboardInterrupt):
        rl.compare({"a": short, "b": interrupted_at(stop)}, 5, progress=False)
    result = rl.last_comparison()
    assert draws_no_conclusion(result) and said in result.verdict
    assert result.plot().axes[0].get_title().startswith("unfinished")


def test_an_interrupt_before_any_run_has_finished_is_a_short_message():
    with pytest.raises(KeyboardInterrupt) as caught:
        rl.compare({"a": interrupted_at(0)}, progress=False)
    shown = caught.value._render_traceback_()  # IPython shows this in place of the traceback
    assert shown == ["Interrupted.", "No run of the comparison had finished."]
    with pytest.raises(LookupError):
        rl.last_comparison()


def test_an_error_in_the_score_loses_no_run():
    with pytest.raises(ZeroDivisionError):
        rl.compare({"a": short}, 2, score=lambda run: 1 / 0, progress=False)
    assert [run.seed for run in rl.last_comparison().runs["a"]] == [0, 1]


def test_a_table_has_a_row_for_each_variant_and_seed(tmp_path):
    variants = {"=1+1": short, 'é, "b"': lambda seed: short(100 + seed)}
    result = rl.compare(variants, [7, 3], score=lambda run: -run.seed, progress=False)
    table = result.to_dataframe()
    assert table[["variant", "seed", "score"]].values.tolist() == [
        ["=1+1", 7, -7], ["=1+1", 3, -3], ['é, "b"', 7, -107], ['é, "b"', 3, -103],
    ]  # fmt: skip
    result.to_csv(path := tmp_path / "scores.csv")
    pd.testing.assert_frame_equal(pd.read_csv(path), table.replace("=1+1", "'=1+1"))

    stored = rl.stored("acer_replay")
    stored.to_csv(path)
    for name, rows in pd.read_csv(path).groupby("variant"):
        assert list(rows.seed) == list(range(stored.seeds))
        assert list(rows.score) == list(stored.scores[name])


def test_every_experiment_has_a_stored_result_and_the_reverse():
    from rlcourse.lessons.stored import HERE, all_experiments

    assert {path.stem for path in HERE.glob("*/results/*.json")} == set(all_experiments())
    with pytest.raises(ValueError, match="no stored result"):
        rl.stored("../nothing")
