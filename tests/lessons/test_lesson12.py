"""Each planted bug fails the probe that the lesson says, in the way that it says."""

import numpy as np
import pytest

import rlcourse as rl
from rlcourse.debugging.probing import probe
from rlcourse.lessons.l12_bugs.bugs import Case1, Case2, Case3, Case4, Case5, Case6, Case7, reveal
from tests.toys import train

# The broken piece, the probe that shows it, and what is learned there (None: no claim).
CASES = {
    Case1: ("policy_loss", "action", [0, 0]),
    Case2: ("value_loss", "observation", [0, 0]),
    Case3: ("last_value", "truncation", [1, 4]),
    Case4: ("td_loss", "discount", [1, 3.6, 0.4]),
    Case5: ("first_state", "memory", None),
    Case6: ("follow", "action", [1, 0.5, 1, 0.5]),
    Case7: ("step_shares", "length", [0]),
}
ORDER = list(rl.envs.PROBES)
each_case = pytest.mark.parametrize("case", CASES)
each_seed = pytest.mark.parametrize("seed", range(5))


@pytest.mark.slow
@each_seed
@each_case
def test_the_bug_fails_its_probe(case, seed):
    _, name, wrong = CASES[case]
    report = probe(case(), name, seed=seed)
    learned = [each.learned for each in report.readings]
    assert report.failed == [name], report
    if wrong is None:  # too good in training, and no longer when each episode starts from zeros
        assert learned[-1] > 0.75 > report.runs[name].evaluate(episodes=1000).mean()
    else:
        assert learned == pytest.approx(wrong, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("case", [Case1, Case2, Case3, Case4])  # where the lesson shows some
def test_it_passes_the_probes_before_that_one(case):
    report = probe(case(), *ORDER[: ORDER.index(CASES[case][1])])
    assert not report.failed, report


@pytest.mark.slow
@each_case
def test_the_exercises_solution_repairs_it(case):
    piece, name, _ = CASES[case]
    answer = staticmethod(rl.exercise(f"repaired_{piece}").answer)
    report = probe(type("Repaired", (case,), {piece: answer})(), name)
    assert not report.failed, report


def test_the_flipped_sign_moves_the_first_update_against_its_advantage():
    report = probe(Case1(), "action", steps=200)
    run = report.runs["action"]
    update = run.update(0)
    seen, action = update.batch["observations"][:1], update.batch["actions"][0]
    before, after = (
        run.outputs(seen, weights)["policy"][0]
        for weights in (update.weights_before, update.weights_after)
    )
    change = after - before
    assert np.sign(change[action] - change[1 - action]) == -np.sign(update.batch["advantages"][0])
    assert report.failed == ["action"]


@pytest.mark.slow
@each_seed
def test_the_real_bug_passes_the_other_six_probes(seed):
    *forgetful, memory, _ = ORDER
    assert not probe(Case7(), *forgetful, seed=seed).failed
    assert not probe(Case7(hidden=(32,), lstm=32), memory, steps=6000, seed=seed).failed


@pytest.mark.parametrize(("agent", "ratio"), [(Case7(), 0.25), (rl.A3C(), 1)])
def test_a_lost_gamble_pushes_a_quarter_as_hard_for_its_advantage(agent, ratio):
    run = train(agent, rl.envs.PROBES["length"], 600, workers=1, optimizer=rl.SGD(0.0))
    gambles = {True: [], False: []}
    for update in map(run.update, range(run.updates.rows)):
        batch, gradients = update.batch, update.gradients
        if batch["actions"][0] == 1:
            push = gradients["policy"][gradients.tensors["policy/bias"]][1]
            gambles[batch["rewards"][0] > 0].append((push, batch["advantages"][0]))
    lost, won = (np.divide(*np.mean(gambles[outcome], axis=0)) for outcome in (False, True))
    assert lost / won == pytest.approx(ratio, rel=0.25)


@each_case
def test_reveal_shows_the_broken_piece(case):
    shown = reveal(case)
    assert f"def {CASES[case][0]}(" in shown._repr_markdown_()
    assert shown.explanation in repr(reveal(case()))


def test_reveal_refuses_other_agents():
    with pytest.raises(ValueError, match="Case1 to Case7"):
        reveal(rl.A3C())
