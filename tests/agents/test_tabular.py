"""Tabular Q-learning against exact values, and the traps that tables fall into."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rlcourse as rl
from rlcourse.envs import optimal_q_values, policy_values

RANDOM, GREEDY = rl.epsilon_greedy(1.0), rl.epsilon_greedy(0.0)


class Shifted(gym.Env):
    """One step from state 6 to state 7, which pays the action: -1, 0 or 1."""

    observation_space, action_space = spaces.Discrete(3, start=5), spaces.Discrete(3, start=-1)

    def __init__(self, last=7, pay=1.0):
        self.last, self.pay = last, pay

    def reset(self, *, seed=None, options=None):
        return 6, {}

    def step(self, action):
        assert action in (-1, 0, 1)
        return self.last, self.pay * action, True, False, {}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("slip", "rate", "error"), [(0, 1, 1e-9), (0.2, rl.linear(0.05, 0), 0.1)])
def test_it_converges_to_the_exact_values(slip, rate, error, seed):
    maze = rl.Maze("S..\n.FG", slip=slip, step_reward=-0.1)
    run = rl.q_learning(maze, 15_000, discount=0.9, rate=rate, exploration=RANDOM, seed=seed)
    assert run.q == pytest.approx(optimal_q_values(maze, 0.9), abs=error)
    assert run.visits.sum() == run.steps == 15_000


def test_it_bootstraps_from_the_last_state_at_a_time_limit_and_not_at_termination():
    settings = dict(discount=0.5, rate=1, initial=8, exploration=lambda *_: 1)
    assert rl.q_learning(rl.Maze("S.G", max_steps=1), 5, **settings).q[0, 1] == 4
    assert rl.q_learning(rl.Maze("SG"), 5, **settings).q[0, 1] == 1
    maze = rl.Maze("S..G", max_steps=4)
    run = rl.q_learning(maze, 3000, discount=0.9, rate=1, exploration=RANDOM)
    assert run.q == pytest.approx(optimal_q_values(maze, 0.9))


def test_ties_break_at_random():
    run = rl.q_learning(rl.Maze("S"), 2000, exploration=GREEDY)
    assert run.visits[0] == pytest.approx(500, abs=80)
    untrained = rl.q_learning(Shifted, 1, rate=0)
    assert set(untrained.evaluate(50)) == {-1, 0, 1}


def test_spaces_that_do_not_start_at_zero():
    run = rl.q_learning(Shifted, 100, rate=1, exploration=RANDOM)
    assert run.q.tolist() == [[0, 0, 0], [-1, 0, 1], [0, 0, 0]]
    assert run.evaluate(3).tolist() == [1, 1, 1]


def test_tuples_and_multi_discrete_observations_get_a_row_each():
    assert rl.q_learning("Blackjack-v1", 200).q.shape == (32 * 11 * 2, 2)
    space = spaces.MultiDiscrete([2, 3], start=[1, -1])
    env = gym.wrappers.TransformObservation(Shifted(), lambda s: np.array([2, s - 6]), space)
    assert np.flatnonzero(rl.q_learning(env, 20).visits.sum(axis=1)).tolist() == [4]


def test_a_seed_fixes_the_run():
    a, b, c = (rl.q_learning("FrozenLake-v1", 500, seed=seed) for seed in (0, 0, 1))
    assert np.array_equal(a.visits, b.visits) and not np.array_equal(a.visits, c.visits)
    assert np.array_equal(a.evaluate(), b.evaluate())


@pytest.mark.parametrize("scale", [2.0**-40, 2.0**40])
@pytest.mark.parametrize("masked", [False, True])
def test_the_units_of_the_rewards_change_only_those_of_the_table(scale, masked):
    def learned(scale):
        maze = rl.Maze("S..\n.FG", slip=0.2, step_reward=-0.5)
        env = gym.wrappers.TransformReward(maze, lambda reward: scale * reward)
        return rl.q_learning(env, 1000, action_mask=(lambda _: [0, 1, 1, 1]) if masked else None)

    plain, scaled = learned(1.0), learned(scale)
    np.testing.assert_array_equal(scaled.q, scale * plain.q)
    np.testing.assert_array_equal(scaled.evaluate(5), scale * plain.evaluate(5))


@pytest.mark.parametrize(("slip", "error"), [(0, 1e-3), (0.2, 0.1)])
def test_the_defaults_aim_at_the_optimal_values(slip, error):
    """Not at those of the exploring policy, which often walks into the fire."""
    maze = rl.Maze("S..\n.FG", slip=slip)
    start = rl.q_learning(maze, 10_000).q[0]
    assert start.max() == pytest.approx(optimal_q_values(maze, 0.99)[0].max(), abs=error)


def test_evaluating_a_walk_into_a_wall_ends_and_says_so():
    run = rl.q_learning("CliffWalking-v1", 1)
    run.q[:, 3] = 1
    with pytest.warns(UserWarning, match="2 of 2 episodes were truncated"):
        assert run.evaluate(2, max_steps=30).tolist() == [-30, -30]


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPole-v1", {}, "must be Discrete.*These are Box.*rl.DQN"),
        ("FrozenLak-v1", {}, "Did you mean 'FrozenLake-v1'"),
        (Shifted, {"rate": 2}, "rate must be"),
        (Shifted, {"rate": rl.linear(1, 3)}, "rate must be"),
        (Shifted, {"discount": 1.1}, "discount must be"),
        (Shifted, {"exploration": 0.1}, "must be a function"),
        (Shifted, {"exploration": rl.boltzmann}, "must be called first"),
        (Shifted, {"exploration": lambda *_: -1}, "from 0 to 2, not -1"),
        (Shifted(pay=np.nan), {}, "must be finite"),
        (gym.wrappers.TransformObservation(Shifted(), lambda s: 4, None), {}, "which is not in"),
    ],
)
def test_bad_input_is_named(env, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rl.q_learning(env, 10, **settings)


def test_it_is_plotted_and_compared_without_tensorflow():
    code = """
import sys, matplotlib, rlcourse as rl
matplotlib.use("agg")
make = lambda seed: rl.q_learning(rl.Maze("S.G"), 300, exploration=rl.boltzmann(0.1), seed=seed)
result = rl.compare({"table": make}, 2, score=lambda run: run.evaluate(), progress=False)
title = rl.plot(make(0)).axes[0].get_title()
print(result.interval("table").mean, list(result.references), title, "tensorflow" in sys.modules)
"""
    said = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert said.strip() == "1.0 ['random', 'optimal'] Q-learning on Maze False"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "steps", "start", "least"),
    [
        ("rlcourse/Maze-v0", 20_000, 10, 0.999),
        ("FrozenLake-v1", 100_000, 0, 0.7),
        ("CliffWalking-v1", 50_000, 36, -13),
    ],
)
def test_the_defaults_learn(env, steps, start, least):
    tables = [rl.q_learning(env, steps, seed=seed).q for seed in range(5)]
    scores = [policy_values(env, q.argmax(axis=1), 1.0, 100)[start] for q in tables]
    assert np.median(scores) >= least
