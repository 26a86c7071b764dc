"""What is evaluated, played and exported is the policy that was trained."""

import dataclasses
from dataclasses import dataclass

import gymnasium as gym
import keras
import numpy as np
import pytest
from gymnasium.wrappers import FrameStackObservation, NormalizeObservation, TransformObservation
from scipy.special import softmax

import rlcourse as rl
from rlcourse.runs.greedy import Greedy
from rlcourse.update.agent import Task
from rlcourse.update.layout import flatten
from tests import forks
from tests.runs.test_units import Gold
from tests.toys import SMALL, Counting, in_other_units, kinds, train

A3C = SMALL["A3C"][0]
FAR = in_other_units(20, 3000, 1000)


def returns_of(policy, env, episodes=2):
    """As `evaluate` plays them, in a loop such as a user writes."""
    totals = []
    for episode in range(episodes):
        seed = None if episode else int(np.random.default_rng(1).integers(2**31))
        (observation, _), ended = env.reset(seed=seed), False
        policy.reset()
        totals.append(0.0)
        while not ended:
            action = policy(observation)
            assert env.action_space.contains(action)
            observation, reward, terminated, truncated, _ = env.step(action)
            totals[-1], ended = totals[-1] + reward, terminated or truncated
    return totals


# The greedy action


@dataclass(frozen=True)
class Squashed(rl.A3C):
    def act(self, scores, actor):
        return 0.25 + 0.5 * np.tanh(super().act(scores, actor))


@dataclass(frozen=True)
class WithHook(Squashed):
    def greedy(self, scores, actor):
        return np.float32([actor.memory["action"]])

    def batches(self, actor):
        actor.memory["action"] = np.array(-0.5)
        return super().batches(actor)


def paid_its_action():
    env = Counting(length=1, action_space=gym.spaces.Box(-1, 1, (1,)))
    return gym.wrappers.TransformReward(env, lambda _: float(env.actions[-1][0]))


@pytest.mark.parametrize("kind", [Squashed, WithHook])
def test_every_evaluation_uses_the_agents_own_way_to_act(kind):
    run = train(kind(rollout=1, hidden=(4,)), paid_its_action, 20, evaluate_every=20)
    mean = run.outputs([[0.0]])["policy"][0, 0]
    found = [
        *run.evaluate(2),
        *run.play(frames=False).rewards,
        *run.evaluations[-1].returns,
        *run.policy()([0.0]),
    ]
    expected = -0.5 if kind is WithHook else 0.25 + 0.5 * np.tanh(mean)
    assert found == pytest.approx([expected] * 14, abs=1e-6)
    assert run.evaluate(5, greedy=False).std() > 0.01


def epsilon(choose, chance=0.3):
    return lambda q, rng: int(rng.integers(len(q))) if rng.random() < chance else int(choose(q))


WAYS_TO_ACT = {
    "Gumbel noise": (lambda q, rng: int(np.argmax(q + rng.gumbel(size=len(q)))), 2),
    "a draw from the softmax": (lambda q, rng: rng.choice(len(q), p=softmax(q)), 2),
    "epsilon-greedy": (epsilon(np.argmax), 2),
    "always at random": (epsilon(np.argmax, 1.0), 2),
    "the least cost": (epsilon(np.argmin), 0),
    "a mask of its own": (lambda q, rng: rng.choice(2, p=softmax(200 * q[:2])), 1),
    "no chance": (lambda q, rng: int(np.argmin(q)), 0),
}


@pytest.mark.parametrize("way", WAYS_TO_ACT)
def test_without_the_hook_the_most_likely_action_is_taken(way):
    choose, expected = WAYS_TO_ACT[way]
    agent = type("Mine", (), {"act": lambda self, scores, actor: choose(scores, actor.rng)})()
    actor = type("Actor", (), {"rng": np.random.default_rng(0), "task": Task((1,), "float32", 3)})
    scores = np.array([0.0, 0.1, 0.11])
    assert {Greedy(agent).act(scores, actor) for _ in range(20)} == {expected}


# run.policy


@pytest.mark.parametrize("kind", kinds(repeats=["Reinforce"]))
def test_the_policy_plays_the_episodes_of_evaluate(kind):
    agent, name = SMALL[kind]
    make = in_other_units(20, 3000, 1000, env=name)
    run = train(agent, make, 250)
    for greedy in True, False:
        found = returns_of(run.policy(greedy), make())
        assert found == pytest.approx(run.evaluate(2, greedy=greedy))


@pytest.mark.parametrize(
    "agent, env", [(A3C, "FrozenLake-v1"), (dataclasses.replace(A3C, lstm=3), "Blackjack-v1")]
)
def test_it_takes_observations_as_the_environment_gives_them(agent, env):
    run = train(agent, env, 1)
    assert returns_of(run.policy(False), gym.make(env), 9) == list(run.evaluate(9, greedy=False))
    with pytest.raises(TypeError, match="Pass only the observation"):
        run.policy()(gym.make(env).reset())


def normalised():
    env = NormalizeObservation(in_other_units(20, 3000, env="Pendulum-v1")())
    return TransformObservation(env, lambda seen: seen.clip(-1, 1), env.observation_space)


def test_it_includes_a_normalising_wrappers_statistics(tmp_path):
    run = train(A3C, normalised, 400, workers=1, optimizer=rl.Adam(0.02))
    run.save(tmp_path / "a.rlrun")
    loaded, expected = rl.load(tmp_path / "a.rlrun", env=normalised), run.evaluate(2)
    for each in run, loaded:
        assert returns_of(each.policy(), normalised().env.env) == pytest.approx(expected)
    assert np.array_equal(rl.load(tmp_path / "a.rlrun").evaluate(2, env=normalised), expected)
    mine = normalised()
    assert np.array_equal(run.evaluate(2, env=mine), expected)
    assert mine.env.update_running_mean and mine.env.obs_rms.count < 5  # it has its own again


def test_a_wrapper_that_it_cannot_include_is_refused():
    run = train(A3C, lambda: FrameStackObservation(NormalizeObservation(FAR()), 2), 1)
    with pytest.raises(TypeError, match="FrameStackObservation changes the observations"):
        run.policy()


def test_it_needs_the_mask_of_a_masked_run():
    run = train(
        A3C, lambda: gym.make(next(k for k in gym.registry if "Taxi" in k)), 1, action_mask=True
    )
    policy = run.policy()
    assert [policy(7, np.eye(6)[k]) for k in range(6)] == list(range(6))
    with pytest.raises(ValueError, match="Pass the present one"):
        policy(7)


# run.model

IN_PLAIN_KERAS = """
import sys, keras, numpy as np
for path in paths:
    stored, model = np.load(path + ".npz"), keras.models.load_model(path + ".keras")
    states = [np.zeros((1, each.shape[-1])) for each in model.inputs[1:]]
    seen = stored["seen"]
    outputs = keras.tree.flatten(model([seen[None], *states] if states else seen))
    for k, found in enumerate(outputs[: len(outputs) - len(states)]):
        np.testing.assert_allclose(found[0] if states else found, stored[f"arr_{k}"], 2e-3, 2e-3)
assert "rlcourse" not in sys.modules
"""


def test_the_model_loads_in_plain_keras_and_gives_the_runs_outputs(tmp_path):
    pixels = lambda: gym.make("rlcourse/GridWorld-v0", observation="pixels")  # noqa: E731
    parts = lambda: Counting(action_space=gym.spaces.MultiDiscrete([2, 3]))  # noqa: E731
    runs = [
        train(SMALL["DQN"][0], FAR, 100),
        train(*SMALL["DPPO"], 130),
        train(SMALL["DRQN"][0], FAR, 1),
        train(dataclasses.replace(A3C, lstm=3, rollout=1), pixels, 1),
        train(SMALL["ACER"][0], parts, 1),
        train(SMALL["DQN"][0], Gold, 1),
    ]
    for k, run in enumerate(runs):
        played = run.play(frames=False, max_steps=3)
        assert np.array_equal(flatten(run.model.trainable_variables), run.weights)
        for name in run.layout:
            run.model.get_layer(name)
        run.model.save(tmp_path / f"{k}.keras")
        np.savez(tmp_path / str(k), *played.outputs, seen=np.float32(played.observations))
    paths = [str(tmp_path / str(k)) for k in range(len(runs))]
    assert forks.exit_code(IN_PLAIN_KERAS, paths=paths) == 0
    features = keras.Model(runs[0].model.input, runs[0].model.get_layer("trunk_1").output)
    assert features(np.zeros((1, 4))).shape == (1, 8)


# A user's own network


class Subclassed(keras.Model):
    def __init__(self, shape, actions):
        super().__init__()
        self.body = keras.Sequential([keras.layers.Dense(4, name="hidden")])
        self.pi, self.v = keras.layers.Dense(actions, name="pi"), keras.layers.Dense(1, name="v")

    def call(self, seen):
        features = self.body(seen)
        return self.pi(features), self.v(features)


def two_towers(shape, actions):
    seen = keras.Input(shape)
    towers = [
        keras.Sequential(
            [keras.layers.Dense(4, name="hidden"), keras.layers.Dense(size, name=out)], name=name
        )
        for name, out, size in [("actor", "pi", actions), ("critic", "v", 1)]
    ]
    return keras.Model(seen, [tower(seen) for tower in towers])


@pytest.mark.parametrize(
    "network, names",
    [
        (Subclassed, ["hidden", "pi", "v"]),
        (two_towers, ["actor/hidden", "pi", "critic/hidden", "v"]),
    ],
)
def test_an_own_network_keeps_its_layers_names(network, names):
    run = train(rl.A3C(network=network), FAR, 40)
    assert list(run.layout) == run.updates.layers == list(run.update(0).gradients.layout) == names
    seen = np.full((1, 4), 3000, "f")
    assert np.array(run.model(seen)[1]) == pytest.approx(run.outputs(seen)["value"], rel=1e-4)


def adapting(shape, actions):
    scaled = keras.layers.Normalization()
    scaled.adapt(np.random.default_rng().normal(3000, 20, (5, *shape)))  # another sample each time
    return keras.Sequential([keras.Input(shape), scaled, keras.layers.Dense(actions)])


@pytest.mark.filterwarnings("error::rlcourse.DriftWarning")
def test_a_normalization_layer_has_the_saved_statistics(tmp_path):
    run = train(rl.DQN(network=adapting, warm_up=20), FAR, 60)
    run.save(tmp_path / "a.rlrun")
    loaded, seen = rl.load(tmp_path / "a.rlrun", env=FAR, network=adapting), np.full((1, 4), 3e3)
    assert np.array_equal(loaded.update(-1).weights_after, run.weights)
    for found in loaded.values(seen), loaded.model(seen), run.model(seen):
        assert np.array(found) == pytest.approx(run.values(seen), rel=1e-4)
    assert train(loaded.agent, FAR, 1).steps == 1  # its dueling is still only the default


@pytest.mark.parametrize(
    "kind, setting",
    [
        (rl.DQN, {"dueling": True}),
        (rl.DRQN, {"dueling": True}),
        (rl.DRQN, {"lstm": 8}),
        (rl.A3C, {"lstm": 8}),
        *((kind, {"hidden": (8,)}) for kind in (rl.DQN, rl.A3C, rl.DPPO, rl.ACER, rl.Reinforce)),
    ],
)
def test_a_setting_that_an_own_network_would_ignore_is_refused(kind, setting):
    with pytest.raises(ValueError, match=f"Leave out {next(iter(setting))}="):
        train(kind(network=adapting, **setting))


@pytest.mark.parametrize(
    "kind, setting",
    [
        (rl.A3C, {"hidden": (10**6, 10**6)}),
        (rl.A3C, {"lstm": 10**6}),
        (rl.A3C, {"rollout": 10**12}),
        (rl.DQN, {"capacity": 10**12}),
        (rl.DQN, {"batch": 10**10}),
        (rl.Reinforce, {"max_length": 10**12}),
    ],
)
def test_a_setting_that_cannot_fit_in_memory_is_refused(kind, setting):
    with pytest.raises(ValueError, match=f"Make {next(iter(setting))} smaller"):
        train(kind(**setting))
