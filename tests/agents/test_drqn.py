import gymnasium as gym
import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import rlcourse as rl
from rlcourse.update.experience import Rollout
from rlcourse.update.replay import Draw, Replay
from tests.toys import Counting, train

CORRIDOR = "rlcourse/MemoryCorridor-v0"
SMALL = rl.DRQN(trace=4, batch=8, capacity=60, warm_up=20, hidden=(), lstm=4)


def traces(first, real, terminated):
    """One trace of four steps, with action 0 throughout and rewards 1, 2, 3, 4."""
    mask = (np.arange(4) < real).astype("f")[None]
    return {
        "observations": np.zeros((1, 5, 1), "f"),
        "actions": np.zeros((1, 4), np.int32),
        "rewards": np.arange(1, 5, dtype="f") * mask,
        "mask": mask,
        "first": np.array([[first, 0, 0, 0]], "f"),
        "terminated": np.array([terminated], "f"),
    }


def constant(*q):
    return lambda seen: tf.ones((1, 5, 1)) * q


@pytest.mark.parametrize(
    ("first", "real", "terminated", "double", "targets"),
    [
        (False, 4, False, True, {2: 8, 3: 9}),
        (False, 4, False, False, {2: 13, 3: 14}),
        (False, 4, True, True, {2: 8, 3: 4}),
        (True, 4, False, True, {0: 6, 1: 7, 2: 8, 3: 9}),
        (True, 2, True, True, {0: 6, 1: 2}),
        (True, 2, False, True, {0: 6, 1: 7}),  # a time limit bootstraps
        (True, 1, True, True, {0: 1}),
        (False, 2, True, True, {}),
    ],
)
def test_targets_mask_and_loss_by_hand(first, real, terminated, double, targets):
    agent = rl.DRQN(trace=4, discount=0.5, double=double)
    arguments = constant(1.0, 2.0), constant(20.0, 10.0), traces(first, real, terminated)
    details = agent.explain(*arguments)
    counted = np.flatnonzero(details["mask"][0])
    assert {t: details["targets"].numpy()[0, t] for t in counted} == targets
    rarity = 3 / min(real, 3) if first else 1  # up to three picked steps lead to an episode's start
    expected = rarity * sum(0.5 * (y - 1) ** 2 for y in targets.values()) / 2
    assert float(agent.losses(*arguments)["value"]) == pytest.approx(expected)


def test_no_gradient_flows_through_the_target():
    q = tf.ones((1, 5, 2))
    with tf.GradientTape() as tape:
        tape.watch(q)
        loss = SMALL.losses(lambda _: q, lambda _: q, traces(False, 4, False))["value"]
    assert np.argwhere(tape.gradient(loss, q)[0]).tolist() == [[2, 0], [3, 0]]


@given(st.lists(st.integers(1, 200), min_size=1, max_size=8), st.integers(2, 99), st.integers(0, 9))
def test_rewinding_stops_at_the_episodes_start_and_at_the_oldest_row(lengths, capacity, back):
    replay, rng = Replay(capacity), np.random.default_rng(0)
    for length in lengths:
        seen = np.arange(length + 1)
        replay.add(Rollout(seen, seen[1:], seen[1:] * 1.0, True))
        draw = replay.draw(20, 1, rng)
        elapsed = replay.gather(draw)["observations"][:, 0]
        expected = np.maximum(draw.starts - np.minimum(elapsed, back), replay.rows - len(replay))
        assert replay.rewound(draw, back).starts.tolist() == expected.tolist()


@pytest.mark.parametrize("length", [1, pytest.param(3, marks=pytest.mark.slow), 9])
def test_every_step_is_trained_and_old_batches_reopen_after_the_ring_wraps(length):
    run = train(SMALL, lambda: Counting(length), 1000)
    assert run._recording.replays[0].past
    assert all(isinstance(each, Draw) for s in run._recording.chunks for each in s.batches)
    counts = np.zeros(length)
    for index in range(0, run.updates.rows, 5):
        update = run.update(index)
        batch, mask = update.batch, update.details["mask"]
        step = batch["observations"][:, :-1, 0].astype(int)
        assert np.array_equal(batch["first"][:, 0], step[:, 0] == 0)
        assert np.linalg.norm(update.gradients["value"]) == pytest.approx(
            run.updates.value_norm[index], rel=1e-5
        )
        counts += np.bincount(step[mask > 0], minlength=length)
    assert counts.min() > 0.3 * counts.max()


def test_the_state_is_reset_and_a_trace_from_the_start_repeats_what_the_agent_saw():
    run = train(SMALL, lambda: Counting(3), 200)
    update = run.update(-1)
    assert update.batch["first"][:, 0].all()
    acted = run.outputs([[0], [1], [2]], update.weights_read)["q"]
    expected = acted[np.arange(3), update.batch["actions"][:, :3]]
    assert update.details["Q"][:, :3] == pytest.approx(expected, abs=1e-5)

    with run._env.open(run.task) as env:
        player = run._trained().actor(env, 0, greedy=True)
        one, two, three = (player.rollout(2) for _ in range(3))
    assert two.state.any() and three.first and not three.state.any()
    assert np.array_equal(player.predict(one)[0], player.predict(three)[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trace": 4, "burn_in": 4}, "smaller than trace"),
        ({"burn_in": -1}, "burn_in must be at least 0"),
        ({"trace": 0}, "trace must be at least 1"),
        ({"lstm": 0}, "lstm must be at least 1"),
        ({"capacity": 5}, "capacity must be at least 13"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        rl.DRQN(**settings)


def test_a_network_without_a_state_is_refused():
    def forgetful(shape, actions):
        return keras.Sequential([keras.Input(shape), keras.layers.Dense(actions)])

    with pytest.raises(ValueError, match="recurrent network"):
        train(rl.DRQN(network=forgetful), CORRIDOR)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("length", [8, 12])
def test_drqn_remembers_the_cue_and_dqn_guesses(length, seed):
    def right_turns(agent):
        run = train(agent, lambda: gym.make(CORRIDOR, length=length), 5000, seed=seed)
        return np.mean(run.evaluate(400) > 0)

    assert right_turns(rl.DRQN()) >= 0.95
    assert 0.4 < right_turns(rl.DQN()) < 0.6
