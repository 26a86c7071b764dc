"""`rl.diff` finds planted faults, says what they look like, and leaves equivalent agents be."""

import copy
import dataclasses
import random
import threading

import gymnasium as gym
import keras
import numpy as np
import pytest
import tensorflow as tf

import rlcourse as rl
from rlcourse.debugging.diff.report import Report
from rlcourse.lessons.l12_bugs import bugs
from tests.benchmarks.diff_rewrites import (
    LESSON,
    PPO,
    REWRITES,
    ActorCritic,
    DequeDQN,
    Moved,
    Pictures,
    dense,
)

POLE = "CartPole-v1"
PLAIN_DQN = rl.DQN(n_steps=1, double=False, dueling=False)
slow = pytest.mark.slow


def changed(kind, **members):
    return type("Mine", (kind,), members)()


def with_batch(change):
    """A3C, with `change(batch, steps)` applied to each batch."""

    def batches(self, actor):
        for batch in rl.A3C.batches(self, actor):
            change(batch, int(batch["mask"].sum()))
            yield batch

    return changed(rl.A3C, batches=batches)


def with_losses(change):
    return changed(rl.A3C, losses=lambda *arguments: change(rl.A3C.losses(*arguments)))


def quick_first(names, quick):
    """The quick names with seed 0; the rest, and other seeds, are slow."""
    return [
        pytest.param(name, seed, marks=[] if name in quick and not seed else slow)
        for name in names
        for seed in range(2)
    ]


FOUND = {
    "case 1": ("loss", "policy", "wrong sign"),
    "case 2": ("loss", "value", "samples are being mixed"),
    "case 3": ("batch", "advantages", "only where a time limit"),
    "case 4": ("gradient", "value", "stop_gradient"),
    "case 5": ("act", "scores", "state that an episode begins with"),
    "case 6": ("loss", "lag", "never move"),
    "case 7": ("loss", "policy", "only for rollouts that are shorter"),
}


@pytest.mark.parametrize(("name", "seed"), quick_first(LESSON, set(LESSON) - {"case 1", "case 6"}))
def test_each_case_of_lesson_12_is_found_and_described(name, seed):
    report, (stage, what, words) = rl.diff(*LESSON[name], seed), FOUND[name]
    assert (report.stage, report.name) == (stage, what)
    assert words in " ".join(report.clues)
    assert not report and report.case and any(a != b for _, a, b in report.values)


@pytest.mark.parametrize(
    ("name", "seed"), quick_first(REWRITES, {"three losses", "DQN gathered by hand"})
)
def test_an_agent_in_other_words_agrees(name, seed):
    report = rl.diff(*REWRITES[name], seed)
    assert report.stage is None and report, report


def _time_limit_ends_it(self, rollout, values):
    return 0.0 if rollout.terminated or rollout.truncated else values[-1]


def _roll(batch, steps):
    batch["returns"][:steps] = np.roll(batch["returns"][:steps], 1)


def _next_observations(batch, steps):
    batch["observations"][: steps - 1] = batch["observations"][1:steps].copy()


def _old_policy_read_late(self, actor):
    for batch in list(rl.DPPO.batches(self, actor)):
        yield batch | {"behaviour": actor.whole_network(batch["observations"], actor.state)[0]}


def _relu_network(shape, outputs):
    seen = keras.Input(shape)
    x = dense(seen, [64, 64], "relu")
    return keras.Model(seen, [keras.layers.Dense(size)(x) for size in (outputs, 1)])


def _variance_for_deviation(self, scores, actor):
    return scores[:1] + np.exp(2 * scores[1:]) * actor.rng.standard_normal(1)


A3C = rl.A3C()
# name: (the agent, the reference, the stage, words in the report, and perhaps an environment)
FAULTS = {
    "activation": (rl.A3C(network=_relu_network), A3C, "act", "output `policy` differs"),
    "greedy": (
        changed(rl.A3C, act=lambda s, x, a: x.argmax()),
        A3C,
        "act",
        "always takes the best",
    ),
    "worst greedy action": (
        changed(rl.A3C, greedy=lambda self, scores, actor: scores.argmin()),
        A3C,
        "act",
        "`greedy` chooses differently",
    ),
    "greedy action off the mean": (
        changed(rl.A3C, greedy=lambda self, scores, actor: scores[:1] + 0.1),
        A3C,
        "act",
        "another mean",
        "Pendulum-v1",
    ),
    "noise": (changed(rl.A3C, act=_variance_for_deviation), A3C, "act", "spread", "Pendulum-v1"),
    "epsilon": (
        rl.DQN(exploration=rl.epsilon_greedy(rl.linear(1.0, 0.06, over=0.2))),
        rl.DQN(),
        "act",
        "highest score less often",
    ),
    "not normalised": (rl.DPPO(normalise=False), rl.DPPO(), "act", "normalises"),
    "rollout": (rl.A3C(rollout=19), A3C, "batch", "different times"),
    "shifted": (with_batch(_roll), A3C, "batch", "shifted by one place"),
    "observations": (with_batch(_next_observations), A3C, "batch", "field `observations`"),
    "sign in the batch": (
        with_batch(lambda batch, _: batch.update(advantages=-batch["advantages"])),
        A3C,
        "batch",
        "wrong sign",
    ),
    "factor in the batch": (
        with_batch(lambda batch, _: batch.update(returns=3 * batch["returns"])),
        A3C,
        "batch",
        "3 times",
    ),
    "other names": (
        changed(ActorCritic, last=_time_limit_ends_it),
        A3C,
        "batch",
        "`G` (the reference's `returns`)",
    ),
    "negative factor": (
        with_losses(lambda losses: losses | {"value": -2 * losses["value"]}),
        A3C,
        "loss",
        "wrong sign, and 2 times",
    ),
    "NaN": (
        with_losses(lambda losses: losses | {"value": tf.sqrt(0 * losses["value"] - 1)}),
        A3C,
        "loss",
        "NaN",
    ),
    "small term": (rl.A3C(entropy_weight=0.012), A3C, "loss", "a small term"),
    "weight in a sum": (
        changed(ActorCritic, critic_weight=1.0),
        A3C,
        "loss",
        "20 × `policy` + 40 × `value`",
    ),
    "advantage not held": (
        changed(ActorCritic, hold=lambda self, advantages: advantages),
        A3C,
        "gradient",
        "in `trunk_1`, `trunk_2`, `value`.",
    ),
    "doubled gradient": (
        with_losses(lambda losses: {n: 2 * x - tf.stop_gradient(x) for n, x in losses.items()}),
        A3C,
        "gradient",
        "2 times",
    ),
    "PPO's time limit": (
        changed(PPO, last=_time_limit_ends_it),
        rl.DPPO(),
        "batch",
        "only where a time limit",
    ),
    "no shuffle": (changed(PPO, order=lambda s, a: np.arange(256)), rl.DPPO(), "batch", "anew"),
    "with replacement": (
        changed(PPO, order=lambda self, actor: actor.rng.integers(256, size=256)),
        rl.DPPO(),
        "batch",
        "equally often",
    ),
    "no minimum": (
        changed(PPO, objective=lambda self, r, adv: tf.clip_by_value(r, 0.8, 1.2) * adv),
        rl.DPPO(),
        "loss",
        "once the weights have moved on",
    ),
    "old policy read late": (
        changed(rl.DPPO, batches=_old_policy_read_late),
        rl.DPPO(),
        "batch",
        "field `behaviour`",
    ),
    "done in a deque": (
        changed(DequeDQN, done=lambda self, step: step.terminated or step.truncated),
        PLAIN_DQN,
        "batch",
        "`done` (the reference's `terminated`)",
    ),
    "only the newest": (
        changed(DequeDQN, sample=lambda self: list(self.buffer)[-64:]),
        PLAIN_DQN,
        "batch",
        "older or newer",
    ),
    "batch size": (rl.DQN(batch=32), rl.DQN(), "batch", "numbers of samples"),
    "warm-up": (rl.DQN(warm_up=1000), rl.DQN(), "batch", "begin to learn"),
    "no target": (rl.DQN(target=None), rl.DQN(), "loss", "has no target network"),
    "not double": (rl.DQN(double=False), rl.DQN(), "loss", "differs is `targets`"),
    "truncation": (rl.ACER(truncation=12), rl.ACER(), "loss", "differs is `direction`"),
    "case 4, plain": (bugs.Case4(), rl.DQN(), "batch", "`n_steps=1` against `4`"),
    "case 6, plain": (bugs.Case6(), rl.ACER(), "batch", "never move"),
    "pixels": (bugs.Case3(), A3C, "batch", "only where a time limit", Pictures),
}
QUICK = {"activation", "greedy", "noise", "rollout", "shifted", "negative factor", "warm-up"}
QUICK |= {"worst greedy action"}


@pytest.mark.parametrize(("name", "seed"), quick_first(FAULTS, QUICK))
def test_a_planted_fault_is_found_and_described(name, seed):
    mine, reference, stage, words, env = (*FAULTS[name], POLE)[:5]
    report = rl.diff(mine, reference, env, seed)
    assert report.stage == stage and words in repr(report), report


def test_constants_and_the_recipe_are_only_noted():
    def recipe(self, task, workers):
        return dataclasses.replace(A3C.recipe(task, workers), clip=rl.no_clip(), lag=lambda *_: 0)

    report = rl.diff(changed(Moved, recipe=recipe), A3C, POLE)
    assert report.stage is None
    for words in "3 times the reference's", "off by the constant 2", "clip is `no_clip()`":
        assert any(words in note for note in report.notes), report


def test_an_error_in_your_agent_is_reported_with_its_stage_and_case():
    report = rl.diff(with_batch(lambda batch, steps: 1 / (steps - 1)), A3C, POLE)
    assert report.stage == "batch" and isinstance(report.error, ZeroDivisionError)
    assert report.case.startswith("1 step from") and "1 / (steps - 1)" in repr(report)
    report = rl.diff(changed(rl.A3C, act=lambda self, scores, actor: 2), A3C, POLE)
    assert report.stage == "act" and "from 0 to 1, not 2" in report.summary
    report = rl.diff(with_losses(lambda losses: losses["polcy"]), A3C, POLE)
    assert report.stage == "loss" and isinstance(report.error, KeyError)


@pytest.mark.parametrize(
    ("mine", "reference", "env", "why"),
    [
        (bugs.Case5(), A3C, POLE, "same weights.*`lstm=32` against `0`"),
        (rl.DQN(), A3C, POLE, "same algorithm"),
        (rl.DQN(), rl.DQN(), "Pendulum-v1", "needs discrete actions"),
        (A3C, changed(rl.A3C, act=lambda *_: 1 / 0), POLE, "reference fails.*ZeroDivision"),
        pytest.param(*[rl.DQN(warm_up=10**6)] * 2, POLE, "smaller warm_up", marks=slow),
    ],
)
def test_agents_that_cannot_be_compared_are_told_why(mine, reference, env, why):
    with pytest.raises(ValueError, match=f"cannot be compared.*{why}"):
        rl.diff(mine, reference, env)


@slow
def test_an_attribute_that_cannot_be_copied_and_a_failing_explain_are_noted():
    def negated(*arguments):
        return {name: -loss for name, loss in rl.A3C.losses(*arguments).items()}

    agent = changed(rl.A3C, explain=lambda *_: 1 / 0, losses=negated)
    vars(agent)["lock"] = threading.Lock()
    notes = " ".join(rl.diff(agent, A3C, POLE).notes)
    assert "`lock` could not be copied" in notes and "`explain` raised ZeroDivisionError" in notes


def test_a_class_is_no_agent():
    with pytest.raises(TypeError, match="brackets"):
        rl.diff(rl.A3C, A3C, POLE)


class Hoarder(rl.A3C):
    """It keeps notes on itself, and acts at random by both global generators."""

    def __post_init__(self):
        vars(self)["seen"] = []

    def act(self, scores, actor):
        self.seen.append(scores)
        return int(random.random() < np.random.rand())  # noqa: NPY002


@pytest.mark.parametrize("kind", ["itself", "a function", "one that cannot be copied"])
def test_nothing_of_the_users_changes_and_the_seed_decides_the_report(kind):
    def states():
        numpy = np.random.get_state()  # noqa: NPY002
        spaces = env.observation_space, env.action_space, env.unwrapped
        generators = [copy.deepcopy(each.np_random.bit_generator.state) for each in spaces]
        return random.getstate(), numpy[1].tolist(), numpy[2], generators, list(env.unwrapped.state)

    env, agent = gym.make(POLE), Hoarder()
    env.reset(seed=1)
    env.unwrapped.lock = threading.Lock() if "cannot" in kind else None
    given, before = (lambda: env) if kind == "a function" else env, states()
    first = rl.diff(agent, A3C, given, seed=3)
    assert states() == before and agent.seen == []
    assert any("could not be copied" in note for note in first.notes) == ("cannot" in kind)
    random.random(), np.random.rand()  # noqa: NPY002
    assert first == rl.diff(agent, A3C, given, seed=3) != rl.diff(agent, A3C, given, seed=4)


def test_the_card_escapes_whatever_the_user_named():
    bad = "<img src=x>"
    texts = dict(case=bad, values=((bad, bad, bad),), clues=(bad,), notes=(bad,), agents=(bad, bad))
    html = Report("loss", f"`{bad}`", **texts)._repr_html_()
    assert "<img" not in html and html.count("&lt;img src=x&gt;") == 9
