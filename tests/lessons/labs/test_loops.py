"""A lab's last check is not luck: the solution passes, and a loop with a mistake never does."""

import re
import time

import numpy as np
import pytest

from rlcourse.lessons.checking.attempts import Outcome
from rlcourse.lessons.labs import training_check
from tests.lessons.labs.books import LOOPS, PARTS, changed, check

MISTAKES = {
    "dqn_loop": {
        "never follows": (("        follow()\n", ""), "Is `follow` called"),
        "networks swapped": (("step(online, lagging,", "step(lagging, online,"), "not to a copy"),
        "stale observations": (("steps, observations =", "steps, _ ="), "go on from"),
        "count lost": (("count = replay_add", "replay_add"), "condition for learning"),
        "own discount": (("batch, discount)", "batch, 0.99)"), "`discount` that the loop"),
        "always explores": (("max(0.02,", "max(1,"), "Does epsilon fall"),
        "never explores": (("max(0.02,", "min(0.02,"), "Epsilon should start at 1"),
        "reset not unpacked": (("env.reset()[0]", "env.reset()"), "is a pair"),
        "not compiled": (("tf.function(online)", "online"), "`tf.function`"),
    },
    "a3c_loop": {
        "never pushes": (('push(waiting[k]["clipped"])', "pass"), "has not changed"),
        "uphill": (("apply(clipped,", "apply([-g for g in clipped],"), '"clipped" given'),
        "only the policy": (('["clipped"]', '["gradients"]["policy"]'), '"clipped" given'),
        "one worker": (("for k in range(4)", "for k in range(1)"), "should play in all"),
        "shared environments": (("envs[k::4]", "envs"), "of its own"),
        "new workers": (
            ("= next(worker)", "= next(a3c_worker(shared, envs[k::4], rng, discount, 10))"),
            "made only once",
        ),
        "no list": (('["clipped"]', '["gradients"]'), '"clipped" given'),
        "never stale": (
            ("[next(worker) for worker in workers]", "{}", "push(waiting[k]",
             "waiting[k] = next(worker)\n            push(waiting[k]"),
            "none is ever stale",
        ),
        "own discount": (("rng, discount, length", "rng, 0.99, length"), "`discount` that the"),
    },
    "ppo_loop": {
        "own discount": (("rate, discount, lam", "rate, 0.99, lam"), "`discount` that the loop"),
        "stale observations": (("steps, observations =", "steps, _ ="), "go on from"),
        "one round": (("while True:", "for _ in range(1):"), "Loop for ever"),
        "not compiled": (("    @tf.function\n", ""), "`tf.function`"),
        "no report": (("yield learn(batch)", "yield learn(batch) and None"), "should be a dict"),
        "resets each round": (
            ("while True:", "while True:\n        observations = "
             "np.array([env.reset()[0] for env in envs], np.float32)"),
            "middle of an episode",
        ),
        "one report a round": (
            ("yield learn(batch)", "report = learn(batch)\n        yield report"),
            "after every optimizer step",
        ),
        "one step a round": (("yield learn", "pass\n        yield learn"), "updates once in 1,024"),
        "greedy": (("draw(predict(observations)[0].numpy(), rng)",
                    "predict(observations)[0].numpy().argmax(1)"), "hardly explores"),
        "acts blindly": (("[0].numpy(), rng", "[0].numpy() * 0, rng"), "Does `act` sample"),
    },
}  # fmt: skip


def assert_fails(name, mistake, seed):
    changes, words = MISTAKES[name][mistake]
    result = check(name, changed(name, *changes), seed=seed)
    assert result.status == "wrong" and re.search(words, repr(result)), result


@pytest.mark.slow
@pytest.mark.parametrize(("name", "mistake"), [(n, m) for n in MISTAKES for m in MISTAKES[n]])
def test_a_mistake_in_the_loop_always_fails_with_advice_that_points_at_it(name, mistake):
    for seed in range(3):
        assert_fails(name, mistake, seed)


def test_a_loop_that_stops_is_told_so():
    assert_fails("ppo_loop", "one round", 0)


@pytest.mark.slow
def test_an_error_in_compiled_code_is_shown_without_tensorflow_s_traceback():
    result = check("a3c_loop", changed("a3c_loop", "(clipped, ", "([clipped[0].numpy()], "))
    assert result.actual == "AttributeError: 'SymbolicTensor' object has no attribute 'numpy'"
    assert "`push(" in result.advice and "have no numbers" in result.advice


@pytest.mark.slow
def test_a_loop_in_other_words_passes():
    """It calls a part by keywords, with a copy, and resets twice at the start."""
    changes = (
        *("collect_round(envs, observations, act,", "collect_round(act=act, envs=envs, "
          "observations=observations.copy(),"),
        *("draw, rate = policy", "draw, rate = policy\n    [env.reset() for env in envs]"),
    )  # fmt: skip
    assert (result := check("ppo_loop", changed("ppo_loop", *changes))).passed, result


def test_a_network_that_becomes_nan_is_told_so():
    key = PARTS["gaussian_policy"].key(np.random.default_rng(0))
    found = {"readings": [("reward", "V(room 0)", 1, np.nan)], "runs": []}
    assert "become NaN" in key.judge([Outcome(found)]).advice


@pytest.mark.slow
@pytest.mark.parametrize("name", LOOPS)
def test_the_solution_passes_on_nineteen_of_twenty_seeds(name, monkeypatch):
    """And nine in ten of its first runs reach the bar that its lab states, with no second try."""
    part, seconds, on_cartpole = (
        PARTS[name],
        {"check": [], "CartPole": []},
        training_check.Trial.on_cartpole,
    )

    def timed(what, function, *arguments):
        started, result = time.process_time(), function(*arguments)
        seconds[what].append(time.process_time() - started)
        return result

    monkeypatch.setattr(
        training_check.Trial, "on_cartpole", lambda *a: timed("CartPole", on_cartpole, *a)
    )
    found = [timed("check", part.observe, part.answer, seed) for seed in range(20)]
    for what, each in seconds.items():
        print(
            f"{what}: least, median, most CPU seconds {np.percentile(each, [0, 50, 100]).round()}"
        )
    key = part.key(np.random.default_rng(0))
    passed = sum(key.judge([Outcome(each)]).passed for each in found)
    scores, steps = np.transpose([each["runs"][0] for each in found if each["runs"]])
    worst = max(abs(r.learned - r.expected) for each in found for r in each["readings"])
    print(f"{name}: {passed} of 20 pass; first runs {scores.round()}; steps {np.sort(steps)}")
    print(f"The worst reading is off by {worst:.2f}.")
    assert (
        passed >= 19 and np.sum(scores >= (350 if name == "dqn_loop" else training_check.BAR)) >= 18
    )


def test_a_weak_agent_is_sent_to_the_debugger():
    key = PARTS["dqn_loop"].key(np.random.default_rng(0))
    weak, lucky = ({"readings": [], "runs": [(120, 9), (score, 9)]} for score in (474, 475))
    assert "rl.diagnose" in (result := key.judge([Outcome(weak)])).advice
    assert (result.status, result.actual) == ("wrong", "120 and 474")
    assert "second try" in key.judge([Outcome(lucky)]).advice
