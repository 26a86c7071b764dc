import numpy as np
import pytest

import rlcourse as rl
from rlcourse.update.server import Server
from tests.toys import Replaying, SeveralEpochs, train

SETTINGS = {
    "A3C": dict(steps=4500),
    "uneven": dict(steps=4500, runner=rl.Simulated(speeds=[1, 3, 0.02], jitter=0.3)),
    "own statistics": dict(steps=2500, optimizer=rl.RMSProp(shared=False)),
    "dropping": dict(steps=2500, on_stale=rl.drop_stale(3), runner=rl.Simulated(jitter=0.5)),
    "lost writes": dict(steps=2500, runner=rl.Simulated(split_apply=True)),
    "buffer": dict(agent=rl.Reinforce(), steps=5000, chief=rl.Chief(7, clip=rl.shared_clip(1))),
    "LSTM": dict(agent=rl.A3C(lstm=8, hidden=(8,)), steps=2200),
    "continuous": dict(env="Pendulum-v1", steps=2200),
    "replay": dict(agent=Replaying(), steps=3000, workers=2),
    "epochs": dict(agent=SeveralEpochs(), steps=1000),
    "quorum": dict(agent=SeveralEpochs(), steps=1000, chief=rl.Chief(2)),
}


@pytest.fixture
def witnessed(monkeypatch):
    """Train, noting the weights after every push from outside the recording."""

    def run(**options):
        seen, push = [], Server.push

        def spy(server, *arguments):
            receipt = push(server, *arguments)
            seen.append(server.state.weights.copy())
            return receipt

        with monkeypatch.context() as patch:
            patch.setattr(Server, "push", spy)
            return train(**options), seen

    return run


@pytest.mark.filterwarnings("error::rlcourse.DriftWarning")
@pytest.mark.parametrize("name", SETTINGS)
def test_every_update_reopens_to_what_training_produced(name, witnessed):
    run, seen = witnessed(**SETTINGS[name])
    assert len(seen) == run.updates.rows > 100
    at_random = np.random.default_rng(0).integers(len(seen), size=5)
    for k in [*range(len(seen)), *at_random]:
        update = run.update(k)
        assert np.array_equal(update.weights_after, seen[k])
        assert (update.status, update.staleness) == (
            run.updates.status[k],
            run.updates.staleness[k],
        )
    assert np.array_equal(run.update(-1).weights_after, run.weights)


@pytest.mark.filterwarnings("error::rlcourse.DriftWarning")
@pytest.mark.parametrize("agent, memory_mb", [(rl.A3C(), 1.3), (Replaying(), 0.5)])
def test_eviction_is_even_and_what_is_left_still_opens(agent, memory_mb, witnessed):
    run, seen = witnessed(agent=agent, steps=24_000, workers=2, memory_mb=memory_mb)
    assert run._recording.size <= memory_mb * 1e6
    assert run.updates.rows == len(seen)
    assert run.openable[-1].stop == len(seen)
    starts = [span.start for span in run.openable]
    assert len(starts) > 2
    assert max(np.diff(starts)) < 0.6 * len(seen)
    for span in run.openable:
        for k in (span[0], span[-1]):
            assert np.array_equal(run.update(k).weights_after, seen[k])
    with pytest.raises(LookupError, match=f"nearest that can be opened is {run.openable[0][-1]}"):
        run.update(run.openable[0].stop)


def test_columns_describe_the_reopened_vectors():
    run = train(rl.A3C(reward_scale=1.0))
    k = run.updates.sum_norm.argmax()
    update, row = run.update(k), {name: column[k] for name, column in run.updates.items()}
    policy, value = update.gradients["policy"], update.gradients["value"]
    length = np.linalg.norm
    assert row["policy_norm"] == pytest.approx(length(policy), rel=1e-5)
    assert row["cosine"] == pytest.approx(policy @ value / length(policy) / length(value), abs=1e-5)
    assert row["sum_norm"] == pytest.approx(length(policy + value), rel=1e-5)
    assert row["sum_norm"] > row["clipped_norm"] == pytest.approx(5, rel=1e-5)
    assert row["step_norm"] == pytest.approx(length(update.step), rel=1e-3)
    assert row["value_loss"] == update.losses["value"]
    by_layer = [length(value[part]) for part in run.layout.values()]
    assert run.updates.layer_norms[k, 1] == pytest.approx(by_layer, rel=1e-5)
    assert {len(column) for column in run.updates.values()} == {run.updates.rows}


def test_a_fresh_gradient_differs_only_when_the_update_was_stale():
    run = train()
    fresh, stale = run.update(0), run.update(9)
    assert np.array_equal(fresh.fresh_gradients()["value"], fresh.gradients["value"])
    assert not np.allclose(stale.fresh_gradients()["value"], stale.gradients["value"])
    assert np.array_equal(stale.weights_read, run.update(5).weights_after)


def test_what_if_changes_the_rule_and_not_the_run():
    run = train()
    update = run.update(12)
    after = update.weights_after.copy()
    assert np.array_equal(update.what_if().weights_after, after)
    other = update.what_if(clip=rl.separate_clip(0.01), optimizer=rl.SGD(2.0))
    expected = -2.0 * rl.separate_clip(0.01)(update.gradients)
    assert other.step == pytest.approx(expected, abs=1e-7)
    assert np.array_equal(update.what_if(optimizer=run.recipe.optimizer).weights_after, after)
    for vector in (update.weights_read, update.weights_after, update.batch["returns"], run.weights):
        vector[:] = 0
    assert np.array_equal(run.update(12).weights_after, after)


@pytest.mark.filterwarnings("error::rlcourse.DriftWarning")
def test_editing_a_global_that_a_rule_reads_does_not_change_the_past():
    cell = {"__name__": "__main__"}
    exec("share = 0.5\ndef rule(g): return share * g['policy']", cell)
    run = train(clip=cell["rule"])
    cell["share"] = 100
    assert np.array_equal(run.update(-1).weights_after, run.weights)


def test_training_leaves_a_rules_class_able_to_see_later_edits():
    cell = {"__name__": "__main__"}
    exec("share = 1\nclass Rule:\n def __call__(self, g): return share * g['policy']", cell)
    train(clip=cell["Rule"](), steps=20)
    cell["share"] = 7
    assert cell["Rule"]()({"policy": 1}) == 7


def test_a_rule_that_is_not_repeatable_is_reported():
    run = train(clip=lambda g: g["value"] * np.random.default_rng().uniform(0.1, 10))
    with pytest.warns(rl.DriftWarning, match="away from the recorded"):
        [run.update(k) for k in range(5)]


def test_an_update_that_does_not_exist():
    with pytest.raises(IndexError, match="updates 0 to 1"):
        train(steps=12, agent=rl.A3C(rollout=6)).update(2)
    with pytest.raises(IndexError, match="record=False"):
        train(record=False).update(0)
