"""Signals and effects, against known answers and against Keras and SciPy."""

import dataclasses

import gymnasium as gym
import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import rlcourse as rl
from rlcourse.agents.signals import of_critic
from rlcourse.maths import checks, distributions
from tests import toys
from tests.runs.storage.saved_runs import FOLDER, recorded_loop
from tests.toys import SMALL, Replaying, train

A3C = SMALL["A3C"][0]
CRITIC = {"explained_variance", "td_error"}
EXPECTED = {
    "Reinforce": {"entropy", "kl"},
    "A3C": {"entropy", "kl", "mean_value", *CRITIC},
    "DPPO": {"entropy", "kl", "clipped_ratios", "mean_value", *CRITIC},
    "ACER": {"entropy", "kl", "clipped_ratios", "mean_q", *CRITIC},
    "DQN": {"changed_actions", "mean_q", *CRITIC},
    "DRQN": {"changed_actions", "mean_q", *CRITIC},
}


def variance_explained(values, returns, mask=None):
    mask = np.ones(len(values)) if mask is None else mask
    tensors = (tf.constant(each, tf.float32) for each in (values, returns, mask))
    return float(of_critic("value", *tensors)["explained_variance"])


@pytest.mark.filterwarnings("error")
def test_explained_variance_has_its_known_answers_and_ignores_the_padding():
    assert variance_explained([1, 2, 2], [1, 2, 3]) == pytest.approx(2 / 3)
    assert variance_explained([1, 2, 2, 7], [1, 2, 3, 90], [1, 1, 1, 0]) == pytest.approx(2 / 3)
    for constant in (0.1, -1e6, 1 / 3):
        assert np.isnan(variance_explained(np.arange(8), [constant] * 7 + [0], [1] * 7 + [0]))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_distributions_agree_with_scipy(seed):
    p, q = np.random.default_rng(seed).normal(0, 1, (2, 4))
    assert distributions.entropy(p) == pytest.approx(stats.entropy(special.softmax(p)))
    assert distributions.kl(p, q) == pytest.approx(stats.entropy(*special.softmax([p, q], axis=1)))
    log_p = distributions.of_actions(p[None, None], np.array([2]))
    assert np.exp(log_p.item()) == pytest.approx(special.softmax(p)[2])

    olds, news = ([stats.norm(x[k], np.exp(x[k + 2])) for k in (0, 1)] for x in (p, q))
    assert distributions.entropy(p, True) == pytest.approx(sum(each.entropy() for each in olds))
    density = olds[0].pdf(q[0]) * olds[1].pdf(q[1])
    log_density = distributions.of_actions(p[None, None], q[None, :2], True)
    assert np.exp(log_density.item()) == pytest.approx(density)
    total = 0
    for old, new in zip(olds, news, strict=True):
        x = np.linspace(*old.interval(1 - 1e-14), 2001)
        total += integrate.simpson(old.pdf(x) * (old.logpdf(x) - new.logpdf(x)), x=x)
    assert distributions.kl(p, q, True) == pytest.approx(total, rel=1e-5)


def by_keras(run, weights, batch):
    """Each head on the batch's real samples, one trace at a time, through the Keras model."""
    model = run.agent.build(run.task)
    model.set_weights(run.update(0).layout.split(np.asarray(weights)))
    seen, mask = batch["observations"], batch["mask"]
    traces = (
        [seen[mask > 0]]
        if mask.ndim == 1
        else [s[:-1][: int(m.sum())] for s, m in zip(seen, mask, strict=True)]
    )
    if len(model.inputs) == 1:
        return [np.array(each) for each in keras.tree.flatten(model(np.concatenate(traces)))]
    zeros = [np.zeros((1, each.shape[-1]), "f") for each in model.inputs[1:]]
    return [np.concatenate([model([trace[None], *zeros])[0][0] for trace in traces])]


@pytest.mark.parametrize("name", SMALL)
def test_each_agents_signals_and_effect_are_what_keras_gives(name):
    agent, env = SMALL[name]
    run = train(agent, env, 600, optimizer=rl.Adam(0.02))
    updates = run.updates
    assert set(updates.signals) == EXPECTED[name] | {"saturated"}
    whole = np.isfinite([updates[signal] for signal in updates.signals]).all(axis=0)
    for k in np.flatnonzero(whole)[[0, -1]]:
        update, row = run.update(k), {signal: updates[signal][k] for signal in updates.signals}
        batch, effect, expected = update.batch, update.effect, {}
        np.testing.assert_equal(run.batch(k), batch)
        before, after, read = (
            by_keras(run, weights, batch)
            for weights in (update.weights_before, update.weights_after, update.weights_read)
        )
        for ours, theirs in zip(
            [*effect.before.values(), *effect.after.values()], before + after, strict=True
        ):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)

        if "kl" in row:  # the entropy is that of the loss, at the worker's stale weights
            expected["entropy"] = distributions.entropy(read[0], effect.continuous).mean()
            expected["kl"] = distributions.kl(before[0], after[0], effect.continuous).mean()
            assert effect.kl == pytest.approx(row["kl"], rel=1e-5) and effect.kl > 0
        else:
            expected["changed_actions"] = np.mean(before[0].argmax(1) != after[0].argmax(1))
            assert effect.changed_actions == pytest.approx(row["changed_actions"])
        details, real = update.details, batch["mask"] > 0
        if "mean_value" in row:
            estimates, targets = read[1][:, 0], batch["returns"][real]
            expected["mean_value"] = estimates.mean()
        elif "mean_q" in row:
            counted = details.get("mask", np.ones_like(details["Q"])) > 0
            estimates, targets = details["Q"][counted], details["targets"][counted]
            expected["mean_q"] = estimates.mean()
        if "td_error" in row:
            expected["td_error"] = np.abs(targets - estimates).mean()
            expected["explained_variance"] = 1 - np.var(targets - estimates) / np.var(targets)
        for signal, value in expected.items():
            assert row[signal] == pytest.approx(value, rel=2e-3, abs=1e-6), signal


@pytest.mark.parametrize("name", ["DPPO", "ACER"])
def test_the_share_of_clipped_ratios(name):
    agent, env = SMALL[name]
    agent = agent if name == "DPPO" else dataclasses.replace(agent, truncation=1.1)
    run = train(agent, env, 600, optimizer=rl.Adam(0.05))
    k = int(run.updates.clipped_ratios.argmax())
    ratios = run.update(k).details["ratios"][run.batch(k)["mask"] > 0]
    clipped = abs(ratios - 1) > 0.2 if name == "DPPO" else ratios > 1.1
    assert 0 < run.updates.clipped_ratios[k] == pytest.approx(clipped.mean())


def test_without_a_step_nothing_moves_and_the_column_is_not_measured():
    run = train(A3C, workers=1, chief=rl.Chief(2))
    buffered = run.updates.status == "buffered"
    assert np.array_equal(np.isnan(run.updates.kl), buffered)
    effect = run.update(int(buffered.argmax())).effect
    assert effect.kl == 0 and np.array_equal(*effect.probabilities)


def test_a_small_fresh_plain_step_raises_the_advantage_weighted_probabilities():
    agent = dataclasses.replace(A3C, entropy_weight=0, value_weight=0)
    run = train(agent, workers=1, optimizer=rl.SGD(1e-3), clip=rl.no_clip())
    for k in range(0, run.updates.rows, 7):
        update = run.update(k)
        before, after = update.effect.probabilities
        gain = update.effect.advantages @ np.log(after / before) / agent.rollout
        assert gain == pytest.approx(1e-3 * update.clipped @ update.clipped, rel=0.05)
        assert update.what_if(optimizer=rl.SGD(1e-2)).effect.kl == pytest.approx(
            100 * update.effect.kl, rel=0.1
        )


def test_an_effects_observations_are_the_environments_own():
    run = train(*SMALL["DPPO"])
    update = run.update(-1)
    seen = update.effect.observations
    np.testing.assert_allclose(seen[:, 0] ** 2 + seen[:, 1] ** 2, 1, atol=1e-5)  # a cosine, a sine
    outputs = run.outputs(seen, update.weights_after)
    np.testing.assert_allclose(outputs["policy"], update.effect.after["policy"], atol=1e-5)
    assert rl.load(FOLDER / "format_1" / "dppo.rlrun").update(3).effect.normalised


@pytest.mark.parametrize("activation, bias", [("relu", -9.0), ("tanh", 9.0)])
def test_saturated_counts_the_units_that_pass_no_gradient(activation, bias):
    def network(shape, actions):
        stuck = keras.initializers.Constant([bias] * 3 + [0.5] * 5)
        seen = keras.Input(shape)
        x = keras.layers.Dense(8, activation, kernel_initializer="zeros", bias_initializer=stuck)(
            seen
        )
        return keras.Model(seen, keras.layers.Dense(actions)(x))

    run = train(rl.Reinforce(max_length=32, network=network), steps=100, chief=rl.Chief(1))
    assert run.updates.saturated[0] == 3 / 8


@pytest.mark.slow
def test_pictures_through_an_lstm_and_a_network_that_numpy_cannot_run_have_signals():
    def network(shape, actions):
        seen, state = keras.Input((None, *shape)), keras.Input((3,))
        x, after = keras.layers.GRU(3, return_sequences=True, return_state=True)(seen, state)
        return keras.Model([seen, state], [keras.layers.Dense(actions)(x), after])

    def pictures():
        space = gym.spaces.Box(0, 255, (12, 12, 1), np.uint8)
        paint = lambda seen: np.resize(seen * 500 + 128, space.shape).clip(0, 255).astype("u1")  # noqa: E731
        return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), paint, space)

    recurrent = rl.DRQN(trace=4, batch=8, capacity=150, warm_up=40, network=network)
    for agent, env, signal in [
        (recurrent, "CartPole-v1", "changed_actions"),
        (rl.A3C(rollout=3, hidden=(4,), lstm=3), pictures, "kl"),
    ]:
        run = train(agent, env, 150, optimizer=rl.Adam(0.1))
        assert np.flatnonzero(np.isfinite(run.updates[signal]))[:2].tolist() == [0, 10]
        assert run.updates[signal][10] == pytest.approx(getattr(run.update(10).effect, signal))
    assert 0 < run.updates.saturated[0] < 1


def with_signals(measure):
    @dataclasses.dataclass(frozen=True)
    class Mine(rl.A3C):
        def signals(self, online, lagging, batch):
            return measure(super().signals(online, lagging, batch), batch)

    return Mine(**vars(A3C))


def test_an_agent_from_a_cell_adds_its_own(tmp_path):
    agent = with_signals(lambda usual, batch: usual | {"=real": tf.reduce_sum(batch["mask"])})
    train(agent).save(tmp_path / "run.rlrun")
    updates = rl.load(tmp_path / "run.rlrun").updates
    assert updates.signals[0] == "entropy" and updates.signals[-1] == "=real"
    assert np.array_equal(updates["=real"], np.diff(updates.steps, prepend=0))


@pytest.mark.parametrize(
    "measure, message",
    [
        (lambda usual, batch: {"mask": batch["mask"]}, r"'mask' is of shape \(10,\)"),
        (lambda usual, batch: {"staleness": 1.0}, "already has a meaning"),
        (lambda usual, batch: {"value_loss": 1.0}, "already has a meaning"),
        (lambda usual, batch: usual["entropy"], "must return named numbers"),
    ],
)
def test_a_signal_that_is_no_column_is_refused(measure, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train(with_signals(measure))


def test_agents_that_know_nothing_of_signals_train_and_get_those_that_fit():
    @dataclasses.dataclass(frozen=True)
    class Renamed(rl.A3C):
        key: str = "observations"

        def batches(self, actor):
            (batch,) = super().batches(actor)
            yield {self.key: batch["observations"], "gains": batch["advantages"]}

        def losses(self, online, lagging, batch):
            return {"policy": -tf.reduce_sum(online(batch[self.key])[0][:, 0] * batch["gains"])}

    assert train(Renamed(hidden=(4,))).updates.signals == ["entropy", "kl", "saturated"]
    assert train(Replaying()).updates.signals == ["changed_actions", "mean_q", "saturated"]
    checks.warn_once.cache_clear()
    with pytest.warns(UserWarning, match='such as kl.*under the name "observations"') as told:
        unknown = train(Renamed(hidden=(4,), key="x"))
    assert [each.filename for each in told] == [toys.__file__]
    assert unknown.updates.signals == []
    with pytest.raises(ValueError, match='under the name "observations"'):
        _ = unknown.update(0).effect


def test_a_signal_that_fails_is_an_error_in_the_library_and_a_warning_in_a_subclass(monkeypatch):
    class Mine(rl.A3C):
        pass

    def broken(*_, **__):
        raise ZeroDivisionError("broken")

    with monkeypatch.context() as patch:
        patch.setattr(distributions, "kl", broken)
        with pytest.raises(ZeroDivisionError):
            train(A3C, steps=50)
    monkeypatch.setattr("rlcourse.agents.a3c.of_critic", broken)
    batch = {
        "observations": 0,
        "state": 0,
        "actions": tf.zeros(1, tf.int32),
        "returns": 0,
        "mask": 0,
    }
    arguments = lambda *_: (tf.zeros((1, 2)), tf.zeros((1, 1))), None, batch
    with pytest.raises(ZeroDivisionError):
        A3C.signals(*arguments)
    checks.warn_once.cache_clear()
    with pytest.warns(UserWarning, match="Mine trains without.*A3C.signals.*broken") as told:
        assert Mine().signals(*arguments) == Mine().signals(*arguments) == {}
    assert len(told) == 1


def test_an_old_run_has_signals_from_where_it_was_resumed():
    old = rl.load(FOLDER / "format_1" / "a3c.rlrun")
    assert old.updates.signals == [] and old.update(5).effect.kl > 0
    entropy = train(old.agent, steps=100, resume=old).updates.entropy
    assert np.array_equal(np.isnan(entropy), np.arange(len(entropy)) < old.updates.rows)


def test_a_recorder_logs_numbers_to_its_latest_update():
    weights = [keras.Variable([3.0])]
    recorder = rl.Recorder(weights, keras.optimizers.SGD())
    with pytest.raises(ValueError, match="call record first"):
        recorder.log(entropy=1)
    for k in range(4):
        recorder.record([tf.ones(1)])
        if k % 2 == 0:
            recorder.log(entropy=9)
            recorder.log(entropy=tf.constant(k / 4))
    np.testing.assert_equal(recorder.run.updates.entropy, [0, np.nan, 0.5, np.nan])
    for numbers, message in [
        ({"a": [1, 2]}, "one number"),
        ({"a": "1"}, "one number"),
        ({"rate": 1}, "Rename"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            recorder.log(**numbers)
    with pytest.raises(TypeError, match="Recorder"):
        _ = recorded_loop().update(0).effect
