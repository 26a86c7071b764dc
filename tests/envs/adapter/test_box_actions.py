"""A continuous action reaches the environment within its bounds, and can be learned there."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import rlcourse as rl
from rlcourse.envs.adapter.actions import BoxActions
from rlcourse.envs.adapter.reading import Reading
from tests.toys import train

# Commit 1ec3149 saved this small A3C, after 100 steps of Aim(0.5, np.inf, 2).
RELEASED = Path(__file__).parents[2] / "runs/storage/saved/format_4/one_bound.rlrun"


class Aim(gym.Env):
    """One step, which pays minus the distance from the action to `target`."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, low, high, target):
        self.action_space, self.target = spaces.Box(low, high, (1,)), target

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        return np.ones(1, np.float32), -abs(float(action[0]) - self.target), True, False, {}


@pytest.mark.parametrize(
    "low, high, expected",
    [
        (2, 6, [2, 2, 4, 5, 6]),
        (-np.inf, np.inf, [-3, -1, 0, 0.5, 3]),
        (0, np.inf, [0, 0, 0, 0.5, 3]),
        (-2, np.inf, [-2, -1, 0, 0.5, 3]),
        (10, np.inf, [10, 10, 10, 10.5, 13]),
        (10, np.finfo("f").max, [10, 10, 10, 10.5, 13]),
        (-np.inf, -10, [-13, -11, -10, -10, -10]),
    ],
)
def test_what_the_environment_is_given(low, high, expected):
    box = BoxActions(spaces.Box(low, high, (5,)), Reading())
    assert box.decode(np.array([-3, -1, 0, 0.5, 3])).tolist() == expected


@given(st.floats(-50, 50), st.floats(0.1, 20), st.floats(0, 1), st.booleans(), st.booleans())
def test_an_allowed_action_comes_back_from_its_encoding(low, width, fraction, has_low, has_high):
    bounds = (low if has_low else -np.inf), (low + width if has_high else np.inf)
    box = BoxActions(spaces.Box(*bounds, (1,), np.float64), Reading())
    action = low + fraction * width
    assert box.decode(box.encode([[action]])[0]) == pytest.approx([action], abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("agent", [rl.A3C(), rl.PPO()], ids=["A3C", "PPO"])
@pytest.mark.parametrize("task", [(10, np.inf, 12), (-np.inf, -10, -12)], ids=str)
def test_an_action_with_one_bound_is_learned(task, agent, seed):
    """An agent that stays at the bound gets -2."""
    assert train(agent, Aim(*task), 4000, seed=seed).evaluate(1)[0] > -0.5


def test_saved_runs_act_as_they_were_trained(tmp_path):
    env, observation = Aim(0.5, np.inf, 2), np.ones(1, np.float32)
    released = rl.load(RELEASED, env=env)
    resumed = train(released.agent, env, 5, resume=released)
    new = train(released.agent, env, 100, optimizer=rl.Adam(0.03))
    for run, shift in [(released, 0), (resumed, 0), (new, 0.5)]:
        run.save(tmp_path / "run.rlrun")
        loaded = rl.load(tmp_path / "run.rlrun", env=env)
        mean = run.outputs([observation])["policy"][0, 0]
        assert mean + shift > 0.5  # or clipping would hide a difference
        assert loaded.policy()(observation) == pytest.approx([mean + shift])
