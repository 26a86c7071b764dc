"""The units of observations and rewards change neither what is learned nor what is reported."""

import dataclasses
import functools
from functools import partial

import gymnasium as gym
import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlcourse as rl
from rlcourse.envs.adapter.source import EnvSource
from rlcourse.maths.rescaling import NO_RESCALING
from rlcourse.runs import units
from rlcourse.update.agent import Task
from rlcourse.views.inspector.opened import opened
from rlcourse.views.inspector.scenes import Scenes
from tests.runs.units_tasks import Lock, Spot, Warehouse
from tests.toys import SMALL, Counting, assert_same_run, in_other_units, kinds, train

A3C, DQN = SMALL["A3C"][0], SMALL["DQN"][0]
FAR = in_other_units(20, 3000, 1000)


def rescaling_of(env, agent=A3C, steps=1000):
    source = EnvSource(env)
    task = Task.of(source.tried(thoroughly=True))
    return units.measured(agent, task, source, agent.recipe(task, None).normalise, steps)


@pytest.fixture(scope="module")
def far():
    return train(DQN, FAR, 300)


# What is left alone


@pytest.mark.parametrize("agent", [rl.A3C(), rl.DPPO(), rl.Reinforce()], ids=type)
def test_the_courses_tasks_are_left_alone(agent):
    ours = [name for name in gym.registry if name.startswith("rlcourse/") and "Doom" not in name]
    corridor = partial(gym.make, "rlcourse/MemoryCorridor-v0")
    stacks = [gym.wrappers.FrameStackObservation(corridor(), k) for k in (4, 8)]
    for name in ["CartPole-v1", "Pendulum-v1", *ours, *stacks]:
        assert rescaling_of(name, agent) == NO_RESCALING, name


def test_what_the_user_has_scaled_is_left_alone():
    assert rescaling_of(in_other_units(pay=1000), rl.A3C(reward_scale=1e-4)) == NO_RESCALING
    assert rescaling_of("CartPole-v1", rl.A3C(reward_scale=1.0)) == NO_RESCALING
    assert rescaling_of("CartPole-v1", rl.A3C(reward_scale=100)).reward_factor == 0.001

    def wrapped():
        return gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(FAR()))

    assert rescaling_of(wrapped) == NO_RESCALING


def network_after(*first):
    def network(shape, actions):
        layers = [each() for each in first]
        return keras.Sequential([keras.Input(shape), *layers, keras.layers.Dense(actions)])

    return network


@pytest.mark.parametrize(
    "first, rescaled",
    [
        ([], True),
        ([keras.layers.Flatten], True),
        ([partial(keras.layers.Reshape, (4, 1)), partial(keras.layers.LSTM, 3)], True),
        ([partial(keras.layers.Rescaling, 0.05, -150)], False),
        ([partial(keras.layers.Normalization, mean=3000, variance=400)], False),
        ([partial(keras.layers.Lambda, lambda x: x / 3000)], False),
        ([partial(keras.layers.Embedding, 4000, 2), keras.layers.Flatten], False),
    ],
)
def test_a_network_that_scales_its_own_inputs_gets_them_as_they_are(first, rescaled):
    rescaling = rescaling_of(FAR, rl.DQN(network=network_after(*first)))
    assert (bool(rescaling.mean), rescaling.reward_factor) == (rescaled, 0.001)


@pytest.mark.parametrize("mean, normalised", [(0, True), (3000, False)])
def test_dppo_does_not_normalise_for_a_network_that_expects_other_units(mean, normalised):
    def network(shape, actions):
        scaled = keras.layers.Normalization(mean=mean, variance=4)(seen := keras.Input(shape))
        return keras.Model(seen, [keras.layers.Dense(size)(scaled) for size in (actions, 1)])

    run = train(rl.DPPO(network=network), FAR, 1)
    assert (run.recipe.normalise, run.task.rescaling.mean) == (normalised, ())
    assert train(run.agent, FAR, 1, resume=run).recipe.normalise == normalised


def test_it_can_be_turned_off_and_the_description_tells(far):
    off = train(DQN, FAR, 60, rescale=False)
    assert off.task.rescaling == NO_RESCALING and "rescaled" not in off.description
    assert "[0] 3000 ± " in far.description and "times 0.001 for learning" in far.description
    with pytest.raises(ValueError, match="keeps its rescale"):
        train(DQN, FAR, 60, resume=far, rescale=False)
    with pytest.raises(TypeError, match="True or False"):
        train(rescale="no")


# What is rescaled


@given(
    st.lists(st.sampled_from([1e-6, 1e-3, 50, 1e5]), min_size=4, max_size=4),
    st.floats(-300, 300),
    st.sampled_from([1e-7, 0.1, 2, 7, 1e9]),
)
def test_the_agent_gets_the_same_numbers_in_any_units(scales, offset, pay):
    scales, seen = np.array(scales), np.float32([0.1, -1, 0.2, 2])
    rescaling = rescaling_of(in_other_units(scales, offset * scales, pay))
    found = rescaling.observations(np.float32((seen + offset) * scales), (4,))
    assert found == pytest.approx(standard(*seen), abs=2e-3)
    assert rescaling.reward_factor * pay == pytest.approx(1, rel=5e-3)


@functools.cache
def standard(*seen):
    return rescaling_of(in_other_units(1024)).observations(1024 * np.float32(seen), (4,))


@pytest.mark.parametrize("kind", kinds(repeats=["Reinforce"]))
def test_training_takes_the_same_steps_in_any_units(kind):
    """Powers of two and of ten leave no rounding for a run to amplify."""
    agent, env = SMALL[kind]
    small, large = (
        train(agent, in_other_units(4096.0**sign, 0, 1e3**sign, env=env), 250) for sign in (-1, 1)
    )
    assert small.updates.step_norm.any()
    assert small.weights == pytest.approx(large.weights, abs=2e-3)
    assert small.episode_returns * 1e6 == pytest.approx(large.episode_returns, rel=1e-2)


def test_rewards_that_add_up_are_rescaled_with_continuous_actions_too():
    paid = partial(Counting, reward=lambda t: 5.0, action_space=gym.spaces.Box(-1, 1, (1,)))
    assert rescaling_of(paid).reward_factor == 0.2


class Gold(Counting):
    """Observes its step number times 100, a flag, and gold that random play never finds."""

    observation_space = gym.spaces.Dict(
        gold=gym.spaces.Box(0, 2000, (1,)),
        numbers=gym.spaces.Box(-np.inf, np.inf, (2,)),
        picture=gym.spaces.Box(0, 255, (10, 10, 1), np.uint8),
    )

    def observe(self):
        picture = np.full((10, 10, 1), 40 * self.t, np.uint8)
        return {"gold": [0.0], "numbers": [100.0 * self.t, self.t == 2], "picture": picture}

    def reset(self, **options):
        super().reset(**options)
        return self.observe(), {}

    def step(self, action):
        return self.observe(), *super().step(action)[1:]


def test_flags_and_pixels_keep_their_values_and_bounds_stand_in_for_a_spread():
    seen = np.float32([1000, 160, 1, *range(100)])
    found = rescaling_of(Gold).observations(seen, seen.shape)
    assert found[:2] == pytest.approx([1, 0], abs=0.35)
    assert np.array_equal(found[2:], seen[2:])


def test_a_rare_reward_is_looked_for_but_not_for_longer_than_training():
    rare = partial(Counting, reward=lambda t: 1e-3 * (t % 3000 == 0))
    assert rescaling_of(rare, steps=10_000).reward_factor == 1000
    assert rescaling_of(rare, steps=2_000) == NO_RESCALING


def test_float64_numbers_that_float32_cannot_tell_apart_are_shifted_first(tmp_path):
    env = in_other_units(offset=np.array([0, 0, 1e9, 0]), dtype=np.float64)
    run = train(A3C, env, 100)
    run.save(tmp_path / "a.rlrun")
    leaning = np.array([[0, 0, 1e9 + 0.01 * k, 0] for k in range(3)])
    values = rl.load(tmp_path / "a.rlrun", env=env).values(leaning)
    assert len(set(values)) == 3 and np.array_equal(values, run.values(leaning))
    assert "subtracted first: [2] " in run.description


def test_measuring_leaves_the_users_environment_and_random_numbers_alone():
    env, before = Counting(reward=lambda t: 500.0), np.random.get_state()[1]  # noqa: NPY002
    assert train(A3C, env, 20, workers=1).task.rescaling.reward_factor == 0.002
    assert len(env.actions) <= 21
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


# What is reported


@pytest.mark.parametrize("kind", kinds("A3C", "DPPO", "DQN", "ACER", "DRQN"))
def test_every_reported_number_keeps_its_units(kind):
    """Both runs learn from rewards of 1, so one's numbers are 1,000 times the other's."""
    one, many = (train(SMALL[kind][0], in_other_units(pay=pay), 250) for pay in (1, 1000))
    assert np.array_equal(one.weights, many.weights)
    plain = {"policy", "observations", "between", "actions", "mask", "terminated", "first", "state"}
    plain |= {"behaviour", "average", "ratios", "ratio_clipped", "KL", "entropy"}
    plain |= {"kl", "clipped_ratios", "explained_variance", "changed_actions", "saturated"}
    plain |= {"advantages"} if kind == "DPPO" else set()  # they are standardised

    def reported(run):
        update, played = run.update(-1), run.play(frames=False)
        signals = {name: run.updates[name] for name in run.updates.signals}
        outputs = run.outputs(played.observations)
        return [
            *(update.batch, run.batch(-1), update.details, update.effect.after, signals, outputs),
            dict(zip(outputs, played.outputs, strict=True)),
            {"rewards": played.rewards, "returns": run.episode_returns},
            {"returns": run.evaluate(1), "advantages": update.effect.advantages},
        ]

    for ones, thousands in zip(reported(one), reported(many), strict=True):
        for name, each in ones.items():
            factor = 1 if name in plain else 1000
            np.testing.assert_allclose(thousands[name], each * factor, 1e-5, err_msg=name)


def test_huber_and_a_temperature_stay_in_the_environments_units():
    one, many = (
        train(
            dataclasses.replace(DQN, huber=0.5 * pay, exploration=rl.boltzmann(0.25 * pay)),
            in_other_units(pay=pay),
            200,
        )
        for pay in (1, 1000)
    )
    assert one.weights == pytest.approx(many.weights, abs=1e-5)


@pytest.mark.parametrize("pay", [pytest.param(1, marks=pytest.mark.slow), 5000])
@pytest.mark.parametrize("kind", kinds("A3C", "DPPO", "DQN", "ACER", repeats=["DPPO"]))
def test_values_are_in_the_environments_units_also_in_the_inspector(kind, pay):
    agent = dataclasses.replace(SMALL[kind][0], discount=0.5)
    env = partial(Counting, length=2, reward=lambda t: float(pay))
    run = train(agent, env, 1500, workers=1, optimizer=rl.Adam(rl.linear(0.02, 1e-4)))
    values = run.values([[0.0], [1.0]])
    assert values.shape == ((2,) if kind in ("A3C", "DPPO") else (2, 2))
    assert values.reshape(2, -1).max(axis=1) == pytest.approx([1.5 * pay, pay], rel=0.05)
    shown = opened(run, run.updates.rows - 1, False, False, Scenes(run))
    critic = np.array(shown["agent"]["block"]["tables"][-1]["before"]) / pay
    targets = np.array(shown["series"].get("returns") or shown["series"]["targets"]) / pay
    for each in critic.max(axis=1), targets:
        assert 0.9 < each.min() <= each.max() < 1.6


def test_an_agent_without_a_critic_has_no_values():
    with pytest.raises(TypeError, match="learns no values"):
        train(*SMALL["Reinforce"], 1).values(np.zeros((1, 4)))


@pytest.mark.filterwarnings("error::rlcourse.DriftWarning")
def test_it_is_saved_resumed_and_forked(far, tmp_path):
    far.save(tmp_path / "far.rlrun")
    loaded = rl.load(tmp_path / "far.rlrun", env=FAR)
    assert loaded.description == far.description
    assert np.array_equal(loaded.update(-1).weights_after, far.weights)
    assert_same_run(loaded.fork(20, progress=False), far)
    longer = train(DQN, in_other_units(40, 3000, 2000), 40, resume=loaded)
    assert longer.task.rescaling == far.task.rescaling


# How well it learns

BUDGETS = {
    "A3C": 40_000, "DQN": 20_000, "DPPO": 20_480, "ACER": 15_000, "DRQN": 20_000,
    "Reinforce": 40_000,
}  # fmt: skip
ROWS = {"far": (20, 3000, 1), "tiny": (1e-3, 0, 1e-3), "large rewards": (1, 0, 1000)}


def score(kind, env, steps=None):
    """The mean of the last 20 training episodes, as the median of five seeds."""
    agent, steps = getattr(rl, kind)(), steps or BUDGETS[kind]
    runs = (train(agent, env, steps, seed=seed, record=False) for seed in range(5))
    return np.median([run.episode_returns[-20:].mean() for run in runs])


@pytest.mark.slow
@pytest.mark.parametrize("kind", BUDGETS)
def test_cartpole_is_learned_in_any_units(kind):
    plain = score(kind, "CartPole-v1")
    scores = {name: score(kind, in_other_units(*row)) / row[2] for name, row in ROWS.items()}
    print(kind, round(plain), {name: round(each) for name, each in scores.items()})
    assert min(scores.values()) >= 0.7 * plain


@pytest.mark.slow
@pytest.mark.parametrize("kind", BUDGETS)
def test_the_inventory_task_is_learned(kind):
    print(kind, found := score(kind, Warehouse))
    assert found >= 8500


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
@pytest.mark.parametrize("kind", ["A3C", "DQN", "DPPO"])
def test_a_large_reward_that_random_play_never_sees_is_learned(kind, unit):
    lock = partial(Lock, small=unit, large=100 * unit)
    assert rescaling_of(lock).reward_factor * unit == pytest.approx(1)  # it saw only small ones
    print(kind, unit, found := score(kind, lock, 10_000) / (115 * unit))
    assert found >= 0.6  # DQN's last exploration rate allows 0.7


PICTURES = {
    "80 to 220": Spot,
    "tiny": partial(Spot, 1e-3, 2e-3),
    "large, dark on white": partial(Spot, 1.0, 0.0, zoom=4),
    "pale bytes": partial(Spot, 100, 112, np.uint8),
}


def picture_case(kind, name):
    quick = (kind, name) == ("A3C", "80 to 220")
    return pytest.param(kind, name, marks=() if quick else pytest.mark.slow)


@pytest.mark.parametrize(
    "kind, name", [picture_case(kind, name) for kind in ("A3C", "DQN", "DPPO") for name in PICTURES]
)
def test_a_picture_is_learned_in_any_units(kind, name):
    steps = 6144 if kind == "DPPO" else 2000
    run = train(getattr(rl, kind)(), PICTURES[name], steps, record=False)
    assert run.evaluate(50).mean() > 0.9


def test_pale_pixels_are_stretched():
    rescaling = rescaling_of(env := PICTURES["pale bytes"])
    found = rescaling.observations(env().reset(seed=1)[0], (12, 12, 3))
    assert 200 < np.ptp(found) < 300 and 100 < np.median(found) < 140
