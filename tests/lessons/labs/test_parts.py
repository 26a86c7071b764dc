"""The labs' parts: the solutions are right, and the checks tell right from wrong."""

import ast
import re

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

import rlcourse as rl
from rlcourse.classroom.lessons import chosen, exercise_name, notebooks, read, tagged
from rlcourse.lessons.lab_b_actor_critic import solution as b
from rlcourse.lessons.lab_c_ppo import solution as c
from rlcourse.lessons.labs.observing import random_steps
from tests.lessons.labs.books import LABS, PARTS, SMALL, changed, check, notebook


def slow_with_tensorflow(names):
    def marks(name):
        source = PARTS[name].solution().source
        return [pytest.mark.slow] * ("tf." in source or "keras." in source)

    return pytest.mark.parametrize("name", [pytest.param(n, marks=marks(n)) for n in names])


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_a_solution_passes_as_printed_with_no_other_part_written(name):
    result = check(name, PARTS[name].solution().source)
    assert result.passed, result
    assert all(f"`{each.name}`" in result.advice for each in PARTS[name].earlier)


@slow_with_tensorflow([name for name in PARTS if PARTS[name].mistakes])
def test_each_usual_mistake_fails_on_a_fixed_input_and_is_named(name):
    for advice, mistaken in PARTS[name].mistakes.items():
        first, second = (PARTS[name].check(mistaken, seed) for seed in (0, 1))
        assert (first.status, first.advice) == ("wrong", advice), first
        assert (second.advice, second.given) == (advice, first.given)


@pytest.mark.parametrize("lab", LABS)
def test_a_notebook_asks_for_its_parts_in_order_as_the_solutions_take_them(lab):
    (path,) = chosen([lab])
    cells = {exercise_name(cell): cell.source for _, cell in tagged(read(path), "exercise")}
    assert list(cells) == [name for name, each in PARTS.items() if each.lesson == lab]
    for k, (name, blank) in enumerate(cells.items()):
        source = PARTS[name].solution().source
        assert source.startswith(blank.removesuffix("    ..."))
        assert 5 <= len([line for line in source.splitlines() if line]) <= 25
        assert {each.name for each in PARTS[name].earlier} <= set(list(cells)[:k])
        called = {n.id for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Name)}
        assert called & set(cells) <= {each.name for each in PARTS[name].needs}
        assert len(PARTS[name].hints) >= 2
        assert all(slip.source != source for slip in PARTS[name].mistakes.slips.values())


@pytest.mark.parametrize("lab", LABS)
def test_a_notebook_says_which_parts_go_into_the_diff_and_has_its_model_answers(lab):
    (path,) = chosen([lab])
    cells = [cell.source for cell in read(path).cells]
    k = next(k for k, source in enumerate(cells) if "\nrl.diff(" in source)
    names = [name for name, each in PARTS.items() if each.lesson == lab]
    used = {1 + names.index(name) for name in re.findall(r"mine\.(\w+)", cells[k])}
    said = re.search(r"your parts (.*?) put in", cells[k - 1])[1]
    assert set(map(int, re.findall(r"\d+", said))) == used
    asked = re.findall(r"\*\*Explain\.\*\* (.*)", "\n".join(cells))
    assert asked == list(LABS[lab].WRITTEN)


def test_no_lesson_defines_a_part_s_name():
    """The grader tells from the names which lesson was handed in."""
    lessons = "".join(path.read_text("utf-8") for path in notebooks() if path.name[0] != "l")
    assert not [name for name in PARTS if f"def {name}(" in lessons]


@pytest.mark.parametrize("seed", range(20))
def test_returns_and_advantages_are_those_of_each_episode_alone(seed):
    rng = np.random.default_rng(seed)
    rewards, values, after, terminated, truncated = random_steps(rng, 3)
    over = (terminated + truncated) > 0
    after[:-1] = np.where(over[:-1], after[:-1], values[1:])
    returns, advantages = np.zeros((2, *rewards.shape))
    for i in range(rewards.shape[1]):
        for t in np.split(np.arange(len(rewards)), 1 + np.flatnonzero(over[:-1, i])):
            last = 0 if terminated[t[-1], i] else after[t[-1], i]
            returns[t, i] = rl.n_step_returns(rewards[t, i], 0.9, last)
            advantages[t, i] = rl.gae(rewards[t, i], values[t, i], 0.9, 0.7, last)

    def near(expected):
        return pytest.approx(expected, abs=1e-4)

    ends = terminated, truncated
    assert b.bootstrapped_returns(rewards, after, *ends, 0.9) == near(returns)
    assert b.gae_advantages(rewards, values, after, *ends, 0.9, 0.7) == near(advantages)
    assert b.gae_advantages(rewards, values, after, *ends, 0.9, 1) == near(returns - values)
    targets, standardised = c.round_advantages(rewards, values, after, *ends, 0.9, 0.7)
    assert targets == near(advantages + values)
    assert standardised == near(stats.zscore(advantages, axis=None))


def test_the_policies_rate_actions_as_scipy_does():
    outputs, actions = np.random.default_rng(0).normal(size=(2, 5, 4)).astype(np.float32)
    normal = stats.norm(outputs[:, :2], np.exp(outputs[:, 2:]))
    taken, entropies = c.gaussian_policy()[1](tf.constant(outputs), actions[:, :2])
    assert taken.numpy() == pytest.approx(normal.logpdf(actions[:, :2]).sum(1), rel=1e-4)
    assert entropies.numpy() == pytest.approx(normal.entropy().sum(1), rel=1e-4)
    taken, entropies = c.categorical_policy()[1](tf.constant(outputs), [3] * 5)
    odds = np.exp(outputs)
    assert taken.numpy() == pytest.approx(np.log(odds[:, 3] / odds.sum(1)), rel=1e-4)
    assert entropies.numpy() == pytest.approx(stats.entropy(odds, axis=1), rel=1e-4)


OTHER_WORDS = {
    "exploring_actions": """
def exploring_actions(q, epsilon, rng):
    pick = lambda row: int(rng.random() * len(row)) if rng.random() < epsilon else row.argmax()
    return np.array([pick(row) for row in q])""",
    "replay_add": """
def replay_add(replay, count, steps, capacity):
    for i in range(len(steps["rewards"])):
        for key, new in steps.items():
            empty = np.zeros_like(new, shape=(capacity,) + new.shape[1:])
            replay.setdefault(key, empty)[count % capacity] = new[i]
        count += 1
    return count""",
    "q_loss": """
@tf.function
def q_loss(q, actions, targets):
    errors = targets - tf.gather(q, actions, batch_dims=1)
    return tf.reduce_mean(tf.square(errors) / 2), errors""",
    "sampled_actions": """
def sampled_actions(logits, rng):
    return np.argmax(logits - np.log(rng.exponential(size=logits.shape)), axis=-1)""",
    "round_samples": """
def round_samples(steps, predict, rate, discount, lam):
    flat = {key: np.concatenate(list(each)) for key, each in steps.items()}
    shape = steps["rewards"].shape
    values = [np.squeeze(predict(flat[key])[1]).reshape(shape) for key in flat if "obs" in key]
    ends = steps["terminated"], steps["truncated"]
    both = round_advantages(steps["rewards"], *values, *ends, discount, lam)
    old, _ = rate(predict(flat["observations"])[0], tf.constant(flat["actions"]))
    return dict(observations=flat["observations"], actions=flat["actions"],
                old_log_probabilities=np.array(old), returns=both[0].flatten(),
                advantages=both[1].flatten())""",
    "shuffled_minibatches": """
def shuffled_minibatches(samples, size, epochs, rng):
    rows = list(range(len(samples["advantages"])))
    for _ in range(epochs):
        rng.shuffle(rows)
        for k in range(len(rows) // size):
            yield {key: samples[key][rows[k * size : k * size + size]] for key in samples}""",
}


@pytest.mark.parametrize("name", OTHER_WORDS)
def test_a_right_answer_in_other_words_passes(name):
    assert (result := check(name, OTHER_WORDS[name])).passed, result


OFF_THE_TAPE = (
    *("with tf", 'q_values = online(batch["observations"])\n    with tf'),
    *('tape:\n        q_values = online(batch["observations"])', "tape:"),
)
ONE_NOISE = "rng.normal(means, np.exp(log_deviations))", "(means + rng.normal())"


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("step_together", ("terminated[i] or truncated[i]", "terminated[i]"), "time limit"),
        ("step_together", ("rewards, np.float32", "rewards"), "`rewards`.*float32, not .*float64"),
        ("step_together", ("return steps, current", "return steps"), "two things"),
        ("exploring_actions", ("return np.where(explores, random, greedy)", "return [0]"), "list"),
        ("double_q_targets", ("(1 - terminated)", "(1 - terminated.numpy())"), "`tf.function`"),
        (
            "double_q_targets",
            ("* future\n", "* future - terminated\n"),
            "steps where .* terminated",
        ),
        ("q_loss", ("0.5 * ", "1.5 * "), "`loss` is off by a constant factor: it is 3 times"),
        ("q_loss", ("errors**2", "errors * tf.stop_gradient(errors)"), "`gradient by q_values`"),
        ("gae_advantages", ("return advantages", "return -advantages"), "wrong sign"),
        (
            "play_rollout",
            ("observations = np.array(", "observations[:] = np.array("),
            "writes into",
        ),
        ("shuffled_minibatches", ("yield", "return"), "generator"),
        ("step_together", ("actions, np.int32", "actions"), "`actions`.*int32, not .*int64"),
        ("play_rollout", ("np.int32 if", "None if"), "`actions`.*int32, not .*int64"),
        ("step_together", ("current[i], _ =", "current[i] ="), "is a pair"),
        ("play_rollout", ("observations[i], _ =", "observations[i] ="), "is a pair"),
        ("sampled_actions", ("rng.random", "np.random.random"), "same seed"),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                ("exploring_actions", ("rng.integers", "np.random.randint"), "same seed"),
                ("replay_draw", ("rng.integers", "np.random.randint"), "same seed"),
                ("categorical_policy", ("rng.", "np.random."), "same seed"),
                ("shuffled_minibatches", ("rng.", "np.random."), "same seed"),
                ("gaussian_policy", ("rng.", "np.random."), "same seed"),
                ("sampled_actions", ("rng.", "np.random.default_rng(0)."), "of your own"),
                ("exploring_actions", ("rng.random(n)", "rng.random()"), r"\[4., 3.\]"),
                ("collect_round", ("observations[i], _ =", "observations[i] ="), "is a pair"),
                ("dqn_step", OFF_THE_TAPE, "inside its block"),
                ("ppo_step", ("    errors =", "errors =", "    losses =", "losses ="), "its block"),
                ("clipped_gradients", ("    losses =", "losses ="), "inside its block"),
                ("clipped_gradients", ("clipped, _ =", "clipped ="), "returns two things"),
                ("ppo_step", ("1.0)[0]", "1.0)"), "returns two things"),
                ("a3c_worker", ("[0].numpy()", "[0]"), "given a tensor"),
                ("a3c_worker", ("    @tf.function\n", ""), "`tf.function`"),
                ("a3c_worker", ("tf.function(local)", "local"), "`tf.function`"),
                ("a3c_worker", ("lam=0.9", "lam=0.5"), "nothing to work by hand"),
                ("dqn_step", ("mean(q_values)", "max(q_values)"), "nothing to work by hand"),
                ("twin_network", ("tanh", "relu"), "sets the weights itself"),
                ("gaussian_policy", ONE_NOISE, "`size`"),
            ]
        ),
    ],
)
def test_an_unusual_mistake_is_described(name, changes, words):
    result = check(name, changed(name, *changes))
    assert result.status == "wrong" and re.search(words, repr(result)), result
    assert not (PARTS[name].unseen and "through by hand" in result.advice)


def test_a_right_earlier_part_is_used_and_a_wrong_one_is_stood_in_for():
    counting = changed("gae_advantages", "    errors =", "    calls.append(1)\n    errors =")
    wrong = changed("bootstrapped_returns", "return returns", "return 0 * returns")
    names = notebook("calls = []", counting, wrong, PARTS["rollout_batch"].solution().source)
    theirs = names["bootstrapped_returns"]
    assert PARTS["gae_advantages"].check(names["gae_advantages"])
    before, status = len(names["calls"]), PARTS["bootstrapped_returns"].status
    result = PARTS["rollout_batch"].check(names["rollout_batch"])
    assert result.passed and result.advice.endswith("stood in for `bootstrapped_returns`.)")
    assert len(names["calls"]) > before and names["bootstrapped_returns"] is theirs
    assert PARTS["bootstrapped_returns"].status == status


def test_progress_counts_points():
    for each in PARTS.values():
        each.check(None)
    check("play_rollout", PARTS["play_rollout"].solution().source)
    for typed in ("B", "b", "lab B", "lab-b"):
        assert rl.progress(typed).summary == "Lab B: 1 of 10 done, 2 of 18 points"
    with pytest.raises(ValueError, match=r"no lesson 'D'.*lab-c"):
        rl.progress("D")
