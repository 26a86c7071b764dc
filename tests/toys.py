"""Small agents and environments that put the one update path through its paces."""

from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf

import rlcourse as rl
from rlcourse.agents import policies
from rlcourse.agents.trunks import policy_head, trunk
from rlcourse.update.recipe import Recipe


def train(agent=None, env="CartPole-v1", steps=600, **options):
    return rl.train(agent or rl.A3C(), env, steps, **{"progress": False, **options})


def in_other_units(scale=1, offset=0, pay=1, dtype=np.float32, env="CartPole-v1"):
    """A function that makes CartPole, with observations * scale + offset and rewards * pay."""

    def make():
        plain = gym.make(env)
        space = gym.spaces.Box(-np.inf, np.inf, plain.observation_space.shape, dtype)
        moved = gym.wrappers.TransformObservation(
            plain, lambda seen: (seen.astype(dtype) * scale + offset).astype(dtype), space
        )
        return gym.wrappers.TransformReward(moved, lambda reward: reward * pay)

    return make


_REPLAY = {"hidden": (8,), "batch": 8, "capacity": 150, "warm_up": 40}
# One of each kind of agent, with an environment. Their compiled gradients are shared by all tests.
SMALL = {
    "A3C": (rl.A3C(rollout=10, hidden=(8,)), "CartPole-v1"),
    "Reinforce": (rl.Reinforce(max_length=32, hidden=(8,)), "CartPole-v1"),
    "DPPO": (rl.DPPO(rollout=30, minibatch=15, epochs=2, hidden=(8,)), "Pendulum-v1"),
    "ACER": (rl.ACER(rollout=10, replay_ratio=1, **_REPLAY), "CartPole-v1"),
    "DQN": (rl.DQN(**_REPLAY), "CartPole-v1"),
    "DRQN": (rl.DRQN(trace=4, lstm=4, **_REPLAY), "CartPole-v1"),
}


def kinds(*names, repeats=()):
    """Names in SMALL, as parameters. Two take seconds to compile, and wait for --slow. So do
    `repeats`, which add nothing to the others in that test."""
    slow = dict.fromkeys(["ACER", "DRQN", *repeats], pytest.mark.slow)
    return [pytest.param(name, marks=slow.get(name, ())) for name in names or SMALL]


def assert_same_past(one, other, updates):
    """Those first updates, and the episodes up to them, to the bit."""
    assert min(one.updates.rows, other.updates.rows) >= updates
    for name in {*one.updates, *other.updates} - {"took_effect"} if updates else ():
        np.testing.assert_array_equal(
            one.updates[name][:updates], other.updates[name][:updates], name
        )
    last = one.updates.steps[updates - 1] if updates else 0
    returns = [run.episode_returns[run.episode_steps <= last] for run in (one, other)]
    np.testing.assert_array_equal(*returns)


def assert_same_run(one, other):
    assert (one.steps, one.updates.rows) == (other.steps, other.updates.rows)
    assert_same_past(one, other, one.updates.rows)
    np.testing.assert_array_equal(one.episode_returns, other.episode_returns)
    np.testing.assert_array_equal(one.weights, other.weights)


@dataclass(frozen=True)
class Replaying:
    """Learns from a small replay that soon wraps, against a lagging copy."""

    continuous = False

    def recipe(self, task, workers):
        return Recipe(rl.no_clip(), rl.Adam(), lag=rl.soft_update(0.1), workers=workers or 1)

    def heads(self, task):
        return {"q": task.actions}

    def build(self, task):
        body = trunk(task, (8,), "relu")
        return body.model(policy_head(task, body.features))

    def act(self, scores, actor):
        return policies.sample(scores, actor)

    def batches(self, actor):
        replay = actor.replay(100)
        replay.add(actor.rollout(8))
        if len(replay) > 20:
            yield replay.draw(16, 2, actor.rng)

    def losses(self, online, lagging, batch):
        seen = batch["observations"]
        target = batch["rewards"] + 0.9 * tf.reduce_max(lagging(seen[:, 1:]), axis=-1)
        q = tf.gather(online(seen[:, :-1]), batch["actions"], batch_dims=2)
        return {"value": policies.masked_mean((target - q) ** 2, batch["mask"])}


@dataclass(frozen=True)
class SeveralEpochs(rl.A3C):
    """Pushes each rollout three times, to a chief that waits for everybody."""

    def recipe(self, task, workers):
        workers = workers or 3
        return Recipe(rl.no_clip(), rl.Adam(), rl.Chief(workers), workers=workers, normalise=True)

    def batches(self, actor):
        (batch,) = super().batches(actor)
        yield from [batch | {"observations": actor.normalised(batch["observations"])}] * 3


@dataclass(frozen=True)
class Sending(rl.A3C):
    """Hands over its rollouts, with the logits that acted."""

    def recipe(self, task, workers):
        return replace(super().recipe(task, workers), send="experience")

    def batches(self, actor):
        for batch in super().batches(actor):
            played = rl.Rollout(batch["observations"], (), (), False, state=batch["state"])
            yield batch | {"logits": actor.predict(played)[0]}


@dataclass(frozen=True)
class Prioritised(rl.DQN):
    def batches(self, actor):
        replay = actor.replay(self.capacity)
        priorities = rl.Priorities(replay, actor.memory)
        for rollout in actor.rollouts(self.every):
            replay.add(rollout)
        if replay.rows >= self.warm_up:
            draw = priorities.draw(self.batch, self.n_steps, actor.rng, ends_only=True)
            chances = priorities.chances(draw)
            yield draw.attach(weights=chances.min() / chances, rows=draw.starts)
            priorities.set(draw, abs(actor.details()["TD_errors"]) + 0.01)

    def losses(self, online, lagging, batch):
        errors = self.explain(online, lagging, batch)["TD_errors"]
        return {"value": tf.reduce_mean(batch["weights"] * errors**2) / 2}


SENDING, PRIORITISED = Sending(rollout=10, hidden=(8,)), Prioritised(**_REPLAY)


class Counting(gym.Env):
    """Observes its step number, pays `reward(step)` and ends after `length` steps."""

    observation_space = gym.spaces.Box(0, 1e6, (1,))

    def __init__(self, length=5, terminates=True, reward=lambda t: 1.0, action_space=None):
        self.length, self.terminates, self.reward = length, terminates, reward
        self.action_space = action_space or gym.spaces.Discrete(2)
        self.actions = []

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        self.actions.append(action)
        over = self.t == self.length
        seen = np.array([self.t], np.float32)
        reward = self.reward(len(self.actions))
        return seen, reward, over and self.terminates, over and not self.terminates, {}
