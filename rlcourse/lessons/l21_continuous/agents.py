"""The notebook's DDPG and TD3, with type annotations, for the stored experiments.

A test holds that each definition here is the same code as the notebook's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import rlcourse as rl
from rlcourse.lessons.l21_continuous.exercises import td3_losses as my_td3_losses
from rlcourse.update.actor import Actor
from rlcourse.update.agent import Function, Task, Tensor
from rlcourse.update.experience import Batch
from rlcourse.update.recipe import Recipe
from rlcourse.update.replay import Draw


def transitions(batch: Batch) -> Batch:
    """The replay buffer samples sequences. Ours have one transition each."""
    states, next_states = tf.unstack(batch["observations"], axis=1)
    first = {"actions": batch["actions"][:, 0], "rewards": batch["rewards"][:, 0]}
    return batch | first | {"states": states, "next_states": next_states}


def ddpg_losses(
    online: Function, lagging: Function, batch: Batch, discount: float
) -> dict[str, Tensor]:
    states, next_states = batch["states"], batch["next_states"]
    next_actions = lagging["actor"](next_states)
    next_q = lagging["critic_1"](next_states, next_actions)[:, 0]
    targets = batch["rewards"] + discount * (1 - batch["terminated"]) * next_q
    errors = online["critic_1"](states, batch["actions"])[:, 0] - targets
    return {
        "value": tf.reduce_mean(errors**2),
        "policy": -tf.reduce_mean(online["critic_1"](states, online["actor"](states))),
    }


def network(inputs: list[Any], outputs: int, activation: str | None = None) -> keras.Model:
    x = keras.layers.Concatenate()(inputs)
    for units in (64, 64):
        x = keras.layers.Dense(units, "relu")(x)
    return keras.Model(inputs, keras.layers.Dense(outputs, activation)(x))


@dataclass(frozen=True)
class ActorAndCritics:
    discount: float = 0.9
    tau: float = 0.05
    delay: int = 1
    continuous, discrete = True, False
    critics = ("critic_1",)

    @property
    def trains(self) -> dict[str, Any]:
        return {"policy": "actor", "value": self.critics}

    def recipe(self, task: Task, workers: int | None) -> Recipe:
        follow, every = rl.soft_update(self.tau), {"actor": self.delay}
        return rl.Recipe(rl.no_clip(), rl.Adam(0.001), lag=follow, update_every=every)

    def heads(self, task: Task) -> dict[str, int]:
        return {"action": task.actions}

    def build(self, task: Task) -> dict[str, keras.Model]:
        state, action = keras.Input(task.shape), keras.Input((task.actions,))
        critics = {name: network([state, action], 1) for name in self.critics}
        return {"actor": network([state], task.actions, "tanh")} | critics


class DDPG(ActorAndCritics):
    def act(self, scores: np.ndarray, worker: Actor) -> np.ndarray:
        return np.clip(scores + worker.rng.normal(0, 0.3, len(scores)), -1, 1)

    def batches(self, worker: Actor) -> Iterator[Draw]:
        replay = worker.replay(100_000)
        replay.add(worker.rollout(1))
        if len(replay) >= 200:
            yield replay.draw(64, 1, worker.rng)

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        return ddpg_losses(online, lagging, transitions(batch), self.discount)


@dataclass(frozen=True)
class TD3(DDPG):
    delay: int = 2
    smoothing: float = 0.2
    critics = ("critic_1", "critic_2")  # type: ignore[assignment]

    def batches(self, worker: Actor) -> Iterator[Draw]:
        for minibatch in super().batches(worker):
            noise = worker.rng.normal(0, self.smoothing, (64, worker.task.actions))
            yield minibatch.attach(noise=noise.clip(-0.5, 0.5))

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        return my_td3_losses(online, lagging, transitions(batch), self.discount)
