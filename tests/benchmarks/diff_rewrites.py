"""The library's agents in other words, as a student might write them. `rl.diff` should agree with
each. Those from scratch have small methods, in which the tests plant faults."""

import random
from collections import deque
from dataclasses import dataclass

import gymnasium as gym
import keras
import numpy as np
import tensorflow as tf
from keras import layers

import rlcourse as rl
from rlcourse.agents import policies
from rlcourse.lessons.l12_bugs import bugs
from rlcourse.update.replay import Draw


class Pictures(gym.Env):
    """Twelve pictures, so that observations repeat."""

    action_space = gym.spaces.Discrete(3)

    def __init__(self, side=12, channels=1):
        self.observation_space = gym.spaces.Box(0, 255, (side, side, channels), np.uint8)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        picture = np.zeros(self.observation_space.shape, np.uint8)
        picture[self.np_random.integers(12)] = 255
        return picture, 0.0, False, False, {}


def dense(x, sizes, activation):
    for size in sizes:
        x = layers.Dense(size, activation)(x)
    return x


def chosen(table, actions):
    return tf.gather(table, actions, batch_dims=len(actions.shape))


class ActorCritic:
    """No padding, other names, Gumbel-max, advantages inside the loss, and one loss."""

    continuous = False
    gamma, critic_weight = 0.99, 0.5

    def recipe(self, task, workers):
        return rl.Recipe(rl.no_clip(), rl.SGD(0.01))

    def heads(self, task):
        return {"logits": task.actions, "v": 1}

    def build(self, task):
        seen = keras.Input(task.shape)
        x = dense(seen, [64, 64], "tanh")
        return keras.Model(seen, [layers.Dense(task.actions)(x), layers.Dense(1)(x)])

    def act(self, scores, actor):
        return int(np.argmax(scores + actor.rng.gumbel(size=len(scores))))

    def last(self, rollout, values):
        return 0.0 if rollout.terminated else values[-1]

    def batches(self, actor):
        rollout = actor.rollout(20)
        total, totals = self.last(rollout, actor.predict(rollout)[1][:, 0]), []
        for reward in rollout.rewards[::-1]:
            total = reward / 10 + self.gamma * total
            totals.insert(0, total)
        yield {"s": rollout.observations[:-1], "a": rollout.actions, "G": np.array(totals)}

    def hold(self, advantages):
        return tf.stop_gradient(advantages)

    def losses(self, online, lagging, batch):
        logits, v = online(batch["s"])
        log_p, advantages = tf.nn.log_softmax(logits), batch["G"] - tf.squeeze(v, -1)
        entropy = -tf.reduce_sum(tf.exp(log_p) * log_p, -1)
        actor = -chosen(log_p, batch["a"]) * self.hold(advantages) - 0.01 * entropy
        return {"total": tf.reduce_sum(actor + self.critic_weight * advantages**2)}


class ThreeLosses(ActorCritic):
    """Probabilities from the network, NumPy's global generator, and padding by repetition."""

    def build(self, task):
        seen = keras.Input(task.shape)
        x = dense(seen, [64, 64], "tanh")
        return keras.Model(seen, [layers.Dense(task.actions, "softmax")(x), layers.Dense(1)(x)])

    def act(self, scores, actor):
        return min(np.searchsorted(np.cumsum(scores), np.random.rand()), len(scores) - 1)  # noqa: NPY002

    def batches(self, actor):
        for batch in super().batches(actor):
            rows = np.minimum(np.arange(32), len(batch["a"]) - 1)
            valid = np.arange(32) < len(batch["a"])
            yield {name: each[rows] for name, each in batch.items()} | {"valid": valid}

    def losses(self, online, lagging, batch):
        p, v = online(batch["s"])
        error, w = batch["G"] - v[:, 0], batch["valid"] / 20
        gain = tf.math.log(chosen(p, batch["a"])) * tf.stop_gradient(error)
        return {
            "critic": tf.reduce_sum(w * error**2),
            "actor": -tf.reduce_sum(w * gain),
            "entropy": 0.01 * tf.reduce_sum(w[:, None] * p * tf.math.log(p)),
        }


class Moved(rl.A3C):
    """A sign and a factor moved from the loss into the batch; a spare field; an offset."""

    def batches(self, actor):
        for batch in super().batches(actor):
            spare = {"rewards": 0 * batch["rewards"], "noise": actor.rng.random(3)}
            yield batch | spare | {"advantages": -4 * batch["advantages"]}

    def losses(self, online, lagging, batch):
        losses = super().losses(online, lagging, batch | {"advantages": batch["advantages"] / -4})
        return {"policy": 3 * losses["policy"], "value": losses["value"] + 2}


class Endless(rl.A3C):
    def batches(self, actor):
        while actor.steps_left > 0:
            yield from super().batches(actor)


class OtherNoise(rl.A3C):
    def act(self, scores, actor):
        mean, log_std = np.split(scores, 2)
        return actor.rng.normal(mean, np.exp(log_std))


class PPO:
    """Two Sequentials, log-probabilities noted while acting, and strided minibatches."""

    continuous = False

    def recipe(self, task, workers):
        return rl.Recipe(rl.separate_clip(1.0), rl.Adam(1e-3), normalise=True)

    def heads(self, task):
        return {"pi": task.actions, "v": 1}

    def build(self, task):
        def net(size):
            hidden = [layers.Dense(64, "tanh") for _ in range(2)]
            return keras.Sequential([*hidden, layers.Dense(size)])

        seen = keras.Input(task.shape)
        return keras.Model(seen, [net(task.actions)(seen), net(1)(seen)])

    def act(self, scores, actor):
        log_p = scores - np.logaddexp.reduce(scores)
        action = int(np.argmax(log_p + actor.rng.gumbel(size=len(scores))))
        actor.memory.setdefault("log_p", []).append(log_p[action])
        return action

    def order(self, actor):
        return np.argsort(actor.rng.random(256))

    def last(self, rollout, values):
        return values[-1] * (not rollout.terminated)

    def batches(self, actor):
        actor.memory["log_p"], rows = [], []
        for rollout in actor.rollouts(256):
            v = actor.predict(rollout)[1][:, 0].astype(float)
            v[-1], running, part = self.last(rollout, v), 0.0, []
            for t in reversed(range(len(rollout.rewards))):
                running = rollout.rewards[t] / 10 + 0.98 * (v[t + 1] + 0.95 * running) - v[t]
                seen = actor.normalised(rollout.observations[t])
                part.append((seen, rollout.actions[t], running, running + v[t]))
            rows += part[::-1]
        obs, act, adv, ret = map(np.array, zip(*rows, strict=True))
        data = {"obs": obs, "act": act, "adv": (adv - adv.mean()) / (adv.std() + 1e-8), "ret": ret}
        data["old"] = np.array(actor.memory["log_p"])
        for _ in range(10):
            order = self.order(actor) % len(obs)
            for k in range(4):
                yield {name: each[order[k::4]] for name, each in data.items()}

    def objective(self, ratio, adv):
        return tf.where(adv > 0, tf.minimum(ratio, 1.2), tf.maximum(ratio, 0.8)) * adv

    def losses(self, online, lagging, batch):
        logits, v = online(batch["obs"])
        ratio = tf.exp(chosen(tf.nn.log_softmax(logits), batch["act"]) - batch["old"])
        return {
            "pi": -tf.reduce_mean(self.objective(ratio, batch["adv"])),
            "vf": tf.reduce_mean((v[:, 0] - batch["ret"]) ** 2),
        }


class Reshuffled(rl.DPPO):
    def batches(self, actor):
        actor.rng.random(7)
        own, actor.rng = actor.rng, np.random.default_rng(actor.rng.integers(2**31))
        batches, actor.rng = list(super().batches(actor)), own
        yield from reversed(batches)


class DequeDQN:
    """Its own buffer, Python's generator, drawing without replacement, and its own lag rule."""

    continuous = False

    def __init__(self):
        self.buffer = deque(maxlen=50_000)

    def recipe(self, task, workers):
        def follow(lagging, weights, version):
            lagging[:] = 0.99 * lagging + 0.01 * weights

        return rl.Recipe(rl.shared_clip(10.0), rl.Adam(1e-3), lag=follow)

    def heads(self, task):
        return {"q": task.actions}

    def build(self, task):
        hidden = [layers.Dense(64, "relu") for _ in range(2)]
        return keras.Sequential([keras.Input(task.shape), *hidden, layers.Dense(task.actions)])

    def act(self, scores, actor):
        if random.random() < max(0.05, 1 - 0.95 * actor.progress / 0.2):
            return random.randrange(len(scores))
        return np.argmax(scores)

    def done(self, step):
        return step.terminated

    def sample(self):
        return random.sample(self.buffer, 64)

    def batches(self, actor):
        for _ in range(4):
            step = actor.rollout(1)
            before, after = step.observations
            self.buffer.append((after, before, step.actions[0], step.rewards[0], self.done(step)))
        if len(self.buffer) >= 500:
            columns = map(np.array, zip(*self.sample(), strict=True))
            yield dict(zip(["s2", "s", "a", "r", "done"], columns, strict=True))

    def losses(self, online, lagging, batch):
        target = batch["r"] + 0.98 * (1 - batch["done"]) * tf.reduce_max(lagging(batch["s2"]), 1)
        return {"td": tf.reduce_mean((chosen(online(batch["s"]), batch["a"]) - target) ** 2)}


class Gathered(rl.DQN):
    """The n-step sums in NumPy, under other names, for every length that a sample may be cut to."""

    def batches(self, actor):
        for draw in super().batches(actor):
            got = actor.replay_buffer.gather(draw)
            taken = got["mask"].cumsum(1)
            ends = (taken == taken[:, -1:]) * got["terminated"][:, None]
            yield {
                "now": got["observations"][:, 0],
                "then": np.concatenate([got["between"], got["observations"][:, 1:]], 1),
                "a": got["actions"],
                "paid": np.cumsum(got["rewards"] * self.discount ** np.arange(self.n_steps), 1),
                "left": self.discount**taken * (1 - ends),
            }

    def losses(self, online, lagging, batch):
        best = tf.argmax(online(batch["then"]), 2, tf.int32)
        future = tf.gather(lagging(batch["then"]), best, batch_dims=2)
        targets = batch["paid"] + batch["left"] * future
        target = targets[:, -1]
        for t in reversed(range(self.n_steps - 1)):
            target = tf.where(batch["a"][:, t + 1] == best[:, t], target, targets[:, t])
        error = target - chosen(online(batch["now"]), batch["a"][:, 0])
        return {"value": tf.reduce_sum(error**2)}


class OwnDraws(rl.DRQN):
    def batches(self, actor):
        for _ in super().batches(actor):
            replay = actor.replay_buffer
            steps = np.flatnonzero(replay.ring["is_step"][: replay.rows])
            draw = Draw(actor.rng.choice(steps, self.batch), self.trace, replay.rows)
            yield replay.rewound(draw, self.skipped)


class OtherCounts(rl.ACER):
    """Other luck for the number of batches, and a surrogate loss of another value."""

    def batches(self, actor):
        own, actor.rng = actor.rng, np.random.default_rng(actor.rng.integers(2**31))
        batches, actor.rng = list(super().batches(actor)), own
        yield from batches

    def losses(self, online, lagging, batch):
        losses = super().losses(online, lagging, batch)
        return losses | {"policy": losses["policy"] + tf.stop_gradient(losses["value"])}


@dataclass(frozen=True)
class Unpadded(rl.Reinforce):
    def batches(self, actor):
        for batch in super().batches(actor):
            real = batch["mask"] > 0
            yield {"x": batch["observations"][real], "u": batch["actions"][real]} | {
                "weights": batch["advantages"][real] / 100
            }

    def losses(self, online, lagging, batch):
        log_p = policies.log_probability(online(batch["x"]), batch["u"])
        return {"loss": -tf.tensordot(log_p, batch["weights"], 1)}


_POLE, _PLAIN = "CartPole-v1", dict(n_steps=1, double=False, dueling=False)
_SMALL = dict(hidden=(16,), lstm=8)
# name: (the rewrite, the library's agent, the environment)
REWRITES = {
    "actor-critic from scratch": (ActorCritic(), rl.A3C(), _POLE),
    "three losses": (ThreeLosses(), rl.A3C(), "Acrobot-v1"),
    "moved constants": (Moved(), rl.A3C(), "FrozenLake-v1"),
    "moved constants, recurrent": (Moved(**_SMALL), rl.A3C(**_SMALL), _POLE),
    "moved constants, pixels": (Moved(), rl.A3C(), Pictures),
    "one endless generator": (Endless(), rl.A3C(), "MountainCar-v0"),
    "other noise, continuous": (OtherNoise(), rl.A3C(), "Pendulum-v1"),
    "PPO from scratch": (PPO(), rl.DPPO(), _POLE),
    "reshuffled, continuous": (
        Reshuffled(rollout=50, minibatch=16),
        rl.DPPO(rollout=50, minibatch=16),
        "Pendulum-v1",
    ),
    "DQN with a deque": (DequeDQN(), rl.DQN(**_PLAIN), _POLE),
    "DQN gathered by hand": (Gathered(), rl.DQN(), "Acrobot-v1"),
    "DRQN with its own draws": (OwnDraws(), rl.DRQN(), _POLE),
    "ACER with other luck": (OtherCounts(), rl.ACER(), _POLE),
    "REINFORCE unpadded": (Unpadded(), rl.Reinforce(), _POLE),
}
# Lesson 12's faulty agents, each beside the library's with the same settings.
LESSON = {
    "case 1": (bugs.Case1(), rl.A3C(), _POLE),
    "case 2": (bugs.Case2(), rl.DQN(), _POLE),
    "case 3": (bugs.Case3(), rl.A3C(), _POLE),
    "case 4": (bugs.Case4(), rl.DQN(n_steps=1, target=None), _POLE),
    "case 5": (bugs.Case5(), rl.A3C(rollout=2, hidden=(32,), lstm=32), _POLE),
    "case 6": (bugs.Case6(), rl.ACER(replay_ratio=1.0), _POLE),
    "case 7": (bugs.Case7(), rl.A3C(), _POLE),
}
