"""Every case is fair, and no shortcut earns much."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

import rlcourse as rl
from rlcourse.lessons.checking.attempts import attempt
from rlcourse.lessons.homework import bugs, marking
from rlcourse.lessons.homework.agent_parts import PARTS
from rlcourse.lessons.homework.case import NAMES, Case, as_bytes, assignment, from_bytes
from rlcourse.lessons.homework.causes import CAUSES
from rlcourse.lessons.homework.student import Homework
from rlcourse.update.columns import FIELDS
from tests.lessons.homework import solvers

FEW = {"updates": 2, "diagnosis": 1, "bugs": 30}
MANY = 200


@cache
def case_of(name, seed=0):
    drawn = assignment(name).draw(np.random.default_rng(seed))
    return Case(*(from_bytes(as_bytes(each)) for each in drawn))


def as_student(name, seed=0):
    return Homework(name, Case(case_of(name, seed).given, {}), "ann")


@cache
def solved(name, seed=0):
    answers = getattr(solvers, name)(as_student(name, seed))
    return {"Agent": bugs.agent_class(answers)} if name == "bugs" else answers


def points(name, seed, answers):
    kind, case = assignment(name), case_of(name, seed)
    outcomes = {
        question: attempt(lambda value=value: value, kind.trials(case), kind.observe)
        for question, value in answers.items()
    }
    found = marking.verdicts(kind, case, outcomes)
    return sum(kind.POINTS[question] * each.share for question, each in found.items())


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("many", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_reference_solver_earns_full_marks(name, many):
    seeds = range(MANY if many else FEW[name])
    assert [seed for seed in seeds if points(name, seed, solved(name, seed)) != 10] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_classmates_answers_earn_under_a_quarter(name):
    earned = [points(name, own, solved(name, other)) for own, other in pairwise(range(MANY))]
    print(f"{name}: {np.mean(earned):.2f} of 10")
    assert np.mean(earned) + 2 * np.std(earned) / np.sqrt(len(earned)) < 2.5


@pytest.mark.slow
def test_every_answer_comes_up_about_equally_often():
    for name, question, kinds in ("diagnosis", "cause", 8), ("updates", "clip_rule", 3):
        counts = Counter(case_of(name, seed).secret[question] for seed in range(MANY))
        assert len(counts) == kinds and max(counts.values()) < 1.6 * MANY / kinds
    faulty = Counter(
        name for seed in range(MANY) for name in case_of("bugs", seed).secret["faults"]
    )
    assert len(faulty) == len(PARTS)


def test_diagnose_finds_nothing_and_says_why():
    found = rl.diagnose(as_student("diagnosis").run)
    assert not found and "no weights or batches" in found.unchecked["rate too high"]


@pytest.mark.slow
def test_diff_reports_the_specification_and_not_the_fault():
    """The repaired agent differs from the library's at the same stage as the faulty one."""
    for seed in range(10):
        handed_out = bugs.agent_class(as_student("bugs", seed).source)
        agents = handed_out(), solved("bugs", seed)["Agent"]()
        settings = {name: getattr(agents[0], name) for name in ("rollout", "discount", "lam")}
        for agent in agents:
            report = rl.diff(agent, rl.A3C(**settings), "CartPole-v1")
            assert report.stage == "batch" and report.name in ("returns", "advantages")


def methods_of(source):
    return dict(re.findall(r"(?s)    def (\w+)(\(.*?)(?=\n\n    (?:def|#))", source))


def test_an_untouched_agent_and_a_classmates_earn_nothing():
    for own, other in pairwise(range(FEW["bugs"])):
        assert points("bugs", own, {"Agent": bugs.agent_class(as_student("bugs", own).source)}) == 0
        assert points("bugs", own, solved("bugs", other)) == 0


@pytest.mark.slow
def test_comparing_with_a_classmates_agent_finds_few_faults():
    """By the lines that differ, and by a method whose description is the same but for numbers."""

    def blurred(text):
        return re.sub(r"\d+\.\d+", "", text)

    differing, exposed = [], []
    for own, other in pairwise(case_of("bugs", seed) for seed in range(MANY)):
        mine, theirs = (methods_of(blurred(each.given["source"])) for each in (own, other))
        differing.append(sum(mine[part.name] != theirs[part.name] for part in PARTS))
        for name in own.secret["faults"]:
            words = {blurred(each.secret["described"][name]) for each in (own, other)}
            exposed.append(len(words) == 1 and mine[name] != theirs[name])
    print(f"{np.mean(differing):.1f} methods differ; {np.mean(exposed):.0%} of the faults show")
    assert np.mean(differing) > 8 and np.mean(exposed) < 0.25


@pytest.mark.parametrize("name", ["updates", "diagnosis"])
def test_what_is_withheld_is_not_in_the_students_data(name):
    given, run = case_of(name).given, as_student(name).run
    hidden = {"updates": ["version_read", "version_acted"], "diagnosis": ["rate"]}[name]
    for column in hidden:
        assert not given["numbers"][FIELDS.index(column)].any()
        assert np.isnan(run.updates[column]).all()
    words = " ".join([*given, *(repr(each) for each in given.values() if np.isscalar(each))])
    words += f"{run.recipe} {run.description}"
    assert not re.search(r"shared_clip|separate|'sum'|'mean'|seed", words)
    assert not any(cause in words for cause in CAUSES)
    for use in (run.evaluate, run.contents, lambda: run.update(0), lambda: run.save("a.rlrun")):
        with pytest.raises(LookupError, match="keeps no weights"):
            use()


def test_the_usual_tools_work_on_a_students_run(tmp_path):
    run = as_student("updates").run
    assert "batch" not in rl.inspector(run, 20).panels and rl.diagnose(run).summary
    assert rl.dashboard(run).axes and rl.plot(run, "step_norm").axes
    run.to_html(tmp_path / "run.html")
    assert run.to_dataframe()["staleness"].isna().all()


def test_partial_credit_in_updates():
    right, given = solved("updates", 1), case_of("updates", 1).given
    assert points("updates", 1, {}) == 0
    assert points("updates", 1, {"stalenesses": [99, 99, *right["stalenesses"][2:]]}) == 2
    assert points("updates", 1, {"threshold": right["threshold"] * 1.01}) == 2
    assert points("updates", 1, {"threshold": right["threshold"] * 1.03}) == 0
    assert points("updates", 1, {"weight_change": -right["weight_change"]}) == 1.5
    is_sum, count = right["reduction"] == "sum", given["wait_for"]
    assert right["clip_rule"] != "chief"  # whose clip would undo some of the factor below
    other = {"reduction": "mean" if is_sum else "sum"}
    other["weight_change"] = right["weight_change"] * (1 / count if is_sum else count)
    assert points("updates", 1, right | other) == 7.5


def test_partial_credit_in_diagnosis():
    right, first = solved("diagnosis"), case_of("diagnosis").secret["first_update"]
    earned = [points("diagnosis", 0, {"first_update": first + k}) for k in (-31, -30, 10, 11)]
    assert earned == [0, 1.5, 3, 1.5]
    column, before, after = right["evidence"]
    assert points("diagnosis", 0, {"evidence": [column, after, before]}) == 1.5
    assert points("diagnosis", 0, {"evidence": ["time_read", before, after]}) == 0


def test_partial_credit_in_bugs():
    right, faults = solved("bugs")["Agent"], list(case_of("bugs").secret["faults"])
    handed_out = bugs.agent_class(as_student("bugs").source)
    sound = next(part.name for part in PARTS if part.name not in faults)

    def earned(**methods):
        return points("bugs", 0, {"Agent": type("Agent", (right,), methods)})

    assert earned(**{faults[0]: getattr(handed_out, faults[0])}) == 5
    assert earned(**{sound: lambda *_: 1 / 0}) == earned(**{sound: lambda *_: np.nan}) == 7.5


@pytest.mark.parametrize("name", NAMES)
def test_a_students_check_cannot_tell_right_from_wrong(name):
    other = {
        "updates": solved("updates", 1),
        "diagnosis": {"cause": "rewards grew", "first_update": 0, "evidence": ["kl", 1, 2]},
        "bugs": solved("bugs", 1),
    }[name]
    homework = as_student(name)
    for question, right in solved(name).items():
        shown = {
            homework.check(**{question: e})._repr_markdown_() for e in (right, other[question])
        }
        assert len(shown) == 1 and "has the right form" in shown.pop()


@pytest.mark.parametrize(
    ("name", "answer", "words"),
    [
        ("updates", {"stalenesses": ...}, "not attempted"),
        ("updates", {"stalenesses": [1, 2]}, "a list of 6 entries"),
        ("updates", {"stalenesses": "123456"}, "a list of 6 entries"),
        ("updates", {"stalenesses": [1, 2, 3, 4, 5, -1]}, "whole number"),
        ("updates", {"stalenesses": np.arange(6.0)}, "has the right form"),
        ("updates", {"clip_rule": " Shared"}, "has the right form"),
        ("updates", {"clip_rule": rl.shared_clip}, 'one of "shared", "separate", "chief"'),
        ("updates", {"threshold": "0.5"}, "without quotes"),
        ("updates", {"threshold": np.nan}, "hold NaN?"),
        ("updates", {"threshold": 10**400}, "cannot be read as an answer"),
        ("updates", {"threshold": -1}, "above 0"),
        ("diagnosis", {"first_update": 12_000}, "a number of environment steps?"),
        ("updates", {"threshold": (0, 5)}, "one number"),
        ("diagnosis", {"evidence": ["rate", 1, 2]}, "The column must be one of"),
        ("diagnosis", {"evidence": ("Step norm", 1, np.float32(2))}, "has the right form"),
        ("bugs", {"Agent": "repaired"}, "your repaired class"),
        ("bugs", {"Agent": rl.A3C}, "Keep each method's name"),
    ],
)
def test_a_check_says_what_is_wrong_with_a_form(name, answer, words):
    assert words in repr(as_student(name).check(**answer))


@pytest.mark.parametrize("name", NAMES)
def test_a_practice_case_has_full_feedback(name):
    practice = Homework(name, case_of(name), None)
    for question, right in solved(name).items():
        feedback = practice.check(**{question: right})
        assert feedback.result.passed and len(feedback.worked) > 80
