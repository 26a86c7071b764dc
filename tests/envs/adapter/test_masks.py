"""An illegal action is never taken, has no gradient, and is no part of a target."""

import dataclasses

import gymnasium as gym
import keras
import numpy as np
import pytest
from gymnasium import spaces

import rlcourse as rl
from tests.envs.scripted import Doors, Matching
from tests.toys import SMALL, kinds, train

OPEN = np.array(Doors.OPEN, bool)


@pytest.fixture(scope="module", params=kinds(repeats=["Reinforce"]))
def run(request):
    return train(SMALL[request.param][0], Doors, 150, workers=1, action_mask=True)


def test_no_agent_goes_through_a_closed_door(run):
    """`Doors.step` asserts it, in training too."""
    assert set(run.evaluate(10, greedy=False)) <= {1, 2}
    assert "Illegal ones are masked" in run.description


@pytest.mark.parametrize("kind", kinds("A3C", "Reinforce", "DPPO", "ACER", "DQN"))
def test_a_weight_that_only_an_illegal_action_uses_has_no_gradient(kind):
    """Without hidden layers, the kernel has one weight for each room and action."""
    unmixed = {"DPPO": {"normalise": False}, "DQN": {"dueling": False}}.get(kind, {})
    agent = dataclasses.replace(SMALL[kind][0], hidden=(), **unmixed)
    linear = train(agent, Doors, 150, workers=1, action_mask=True)
    moved = linear.weights - linear.update(0).weights_before
    kernel = next(each for each in linear.update(0).layout.split(moved) if each.shape == (3, 3))
    np.testing.assert_array_equal(kernel[:2] != 0, OPEN[:2])


def test_the_effect_knows_what_was_legal(run):
    effect = run.update(-1).effect
    np.testing.assert_array_equal(effect.legal, OPEN[effect.observations.argmax(axis=1)])
    if "entropy" in run.updates:
        assert np.nanmax(run.updates.entropy) == pytest.approx(np.log(2), abs=0.01)


def test_a_masked_run_is_saved_and_resumed(run, tmp_path):
    run.save(tmp_path / "run.rlrun")
    loaded = rl.load(tmp_path / "run.rlrun", env=Doors)
    np.testing.assert_array_equal(loaded.evaluate(4, greedy=False), run.evaluate(4, greedy=False))
    assert train(loaded.agent, Doors, 60, resume=loaded).task.masked


@pytest.mark.parametrize("double", [False, True])
def test_a_q_target_takes_the_best_legal_action(double):
    def network(shape, actions):
        """Q is 50 for the door that the second room lacks, and 3 and 4 for those it has."""
        kernel = keras.initializers.Constant([[0, 0, 0], [50, 3, 4], [0, 0, 0]])
        layer = keras.layers.Dense(actions, use_bias=False, kernel_initializer=kernel)
        return keras.Sequential([keras.Input(shape), layer])

    agent = rl.DQN(network=network, discount=0.5, n_steps=1, warm_up=20, batch=16, double=double)
    effect = train(agent, Doors, 60, action_mask=True).update(0).effect
    first = effect.observations[:, 0] == 1
    assert first.any()
    np.testing.assert_allclose(np.abs(effect.advantages[first]), 0.5 * 4)


def test_a_table_learns_the_legal_values():
    table = rl.q_learning(Doors, 400, discount=0.5, rate=1.0, initial=9.0, action_mask=True)
    np.testing.assert_array_equal(table.q[:2], [[1, 1, 9], [9, 1, 2]])
    assert set(table.evaluate(3)) == {2}


def test_taxi_never_drives_into_a_wall():
    name = max(name for name in gym.registry if name.startswith("Taxi"))
    run = train(SMALL["A3C"][0], name, 400, workers=1, action_mask=True)
    assert run.episode_returns.min() >= -200  # an illegal pick-up would cost 10
    assert "pass action_mask=True" in train(SMALL["A3C"][0], name, 20).description


def test_a_function_gives_the_mask_and_must_be_passed_back(tmp_path):
    def mask(env):
        return env.unwrapped.action_masks()

    run = train(SMALL["A3C"][0], Doors, 40, action_mask=mask)
    run.save(path := tmp_path / "run.rlrun")
    with pytest.raises(LookupError, match=r"rl.load\(path, action_mask="):
        rl.load(path, env=Doors).evaluate(1)
    assert rl.load(path, env=Doors, action_mask=mask).evaluate(1)[0] in (1, 2)


@pytest.mark.parametrize("kind", kinds("A3C", "ACER", "DQN"))
def test_each_part_of_an_action_has_its_mask(kind):
    class Choosy(Matching):
        def step(self, action):
            assert action[0] != 0 and action[1] != 2
            return super().step(action)

    env = Choosy(spaces.MultiDiscrete([2, 3]), length=10)
    run = train(SMALL[kind][0], env, 100, action_mask=lambda env: ([0, 1], [1, 1, 0]))
    assert run.evaluate(2, greedy=False).max() <= 10


@pytest.mark.parametrize(
    ("env", "mask", "told"),
    [
        ("CartPole-v1", True, 'no "action_mask"'),
        ("Pendulum-v1", True, "for discrete actions"),
        (Doors, lambda env: [1, 1], "must be 3 numbers"),
        (Doors, lambda env: [0, 1, 2], "1 if it is legal"),
        (Doors, lambda env: [0, 0, 0], "no legal action"),
        (Doors, lambda env: None, "returned None"),
        (Doors, "info", "must be True"),
    ],
)
def test_a_wrong_mask_is_refused(env, mask, told):
    with pytest.raises((TypeError, ValueError), match=told):
        train(env=env, action_mask=mask)


def test_an_exploration_rule_that_ignores_the_mask_is_stopped():
    agent = dataclasses.replace(SMALL["DQN"][0], exploration=lambda q, rng, progress: 2)
    with pytest.raises(ValueError, match="chose action 2 on step 1, and the mask forbids it"):
        train(agent, Doors, action_mask=True)
