"""What the labs' prose says of the solution's training holds of a typical seed."""

import re

import nbformat
import numpy as np
import pytest

from rlcourse.classroom.lessons import chosen
from tests.lessons.labs.books import LABS, changed, notebook, solved

pytestmark = pytest.mark.slow
SEEDS = range(5)


def cell(lab, words):
    (path,) = chosen([lab])
    cells = nbformat.read(path, as_version=4).cells
    (found,) = (c.source for c in cells if c.cell_type == "code" and words in c.source)
    return found


def after(lab, *cells, seed=0, changes=()):
    """The variables once these cells of the solved lab have run, with another seed."""
    names = notebook(cell(lab, "import rlcourse"), *solved(lab), *changes)
    names["mine"] = LABS[lab].assemble(names)
    for words in cells:
        source = re.sub(r"(seed=|seed\(|rng\()0", rf"\g<1>{seed}", cell(lab, words))
        exec(source.replace("rl.diff(", "report = rl.diff("), names)
    return names


def tenths(values):
    return [each.mean() for each in np.array_split(values, 10)]


def medians(measure):
    """Over the seeds, of each number that `measure(seed)` names."""
    found = [measure(seed) for seed in SEEDS]
    print(*found, sep="\n")
    return {name: np.median([each[name] for each in found]) for name in found[0]}


def test_dqns_loss_rises_and_falls_its_values_overshoot_and_it_pushes_under_the_pole():
    def measure(seed):
        found = after("lab-a", "rl.Recorder", "np.meshgrid", seed=seed)
        loss, q = (tenths(found["run"].updates[name]) for name in ("value_loss", "mean_q"))
        return {
            "peak loss / first": max(loss) / loss[0],
            "last loss / peak": loss[-1] / max(loss),
            "peak Q": max(q),
            "last Q": q[-1],
            "lead when falling right": found["lead"][50:70, 50:70].mean(),
            "lead when falling left": found["lead"][11:31, 11:31].mean(),
        }

    typical = medians(measure)
    assert typical["peak loss / first"] > 1.1 and typical["last loss / peak"] < 0.4
    assert typical["peak Q"] > 10 and 6.5 < typical["last Q"] < 11
    assert typical["lead when falling right"] > 0 > typical["lead when falling left"]


def test_a3cs_return_grows_twentyfold_and_it_keeps_most_of_its_entropy():
    def measure(seed):
        run = after("lab-b", "rl.Recorder", seed=seed)["run"]
        growth = run.episode_returns[-20:].mean() / run.episode_returns[:50].mean()
        return {"growth": growth, "last entropy": tenths(run.updates["entropy"])[-1]}

    typical = medians(measure)
    assert typical["growth"] > 20 and typical["last entropy"] > np.log(2) / 2


def test_ppos_ratios_leave_the_range_within_an_iteration_and_it_swings_the_pendulum_up():
    def measure(seed):
        found = after("lab-c", "rl.Recorder", "pendulums =", seed=seed)
        clipped = found["run"].updates["clipped_ratios"][:160].reshape(5, 32).mean(axis=0)
        gradients = found["run"].update(-1).gradients
        assert clipped[0] == 0 and gradients["policy"] @ gradients["value"] == 0
        returns = found["swung"].episode_returns
        return {
            "clipped at first": clipped[:3].max(),
            "clipped at the peak": clipped.max(),
            "last / peak": clipped[-1] / clipped.max(),
            "first return": returns[:16].mean(),
            "last return": returns[-20:].mean(),
        }

    typical = medians(measure)
    assert typical["clipped at first"] < 0.01 and typical["clipped at the peak"] > 0.1
    assert typical["last / peak"] < 0.75
    assert -1500 < typical["first return"] < -950 and typical["last return"] > -400


SPOKEN = {  # what each lab suggests, to see rl.diff speak
    "lab-a": (("double_q_targets", "(1 - terminated) * ", ""), "loss", "terminates"),
    "lab-b": (("bootstrapped_returns", "truncated[t], next_values[t]", "truncated[t], 0"),
              "batch", "time limit"),
    "lab-c": (("clipped_policy_loss", "tf.minimum(ratios * advantages, near * advantages)",
               "near * advantages"), "loss", "weights have moved"),
}  # fmt: skip


@pytest.mark.parametrize("lab", LABS)
def test_the_diff_cell_agrees_and_speaks_when_the_part_is_spoiled(lab):
    assert (report := after(lab, "rl.diff(")["report"]), report
    change, stage, words = SPOKEN[lab]
    report = after(lab, "rl.diff(", changes=[changed(*change)])["report"]
    assert report.stage == stage and words in repr(report), report
