"""Distributed PPO: the chief of Heess et al. (2017), "Emergence of locomotion behaviours in rich
environments", with the clipped objective of Schulman et al. (2017), "Proximal policy optimization
algorithms"."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from rlcourse.agents import policies
from rlcourse.agents.policies import masked_mean
from rlcourse.agents.signals import of_critic, optional_in_subclasses
from rlcourse.agents.trunks import check_network, policy_head, trunk
from rlcourse.maths import checks
from rlcourse.maths.argument_names import advises_on_names
from rlcourse.maths.clipping import separate_clip
from rlcourse.maths.optimizers import Adam
from rlcourse.maths.returns import gae
from rlcourse.maths.rules import linear
from rlcourse.update.actor import Actor
from rlcourse.update.agent import Function, NetworkFactory, Task, Tensor
from rlcourse.update.experience import Batch, Rollout, padded
from rlcourse.update.recipe import Chief, Recipe


@advises_on_names
@dataclass(frozen=True)
class DPPO:
    """Distributed PPO. In a round, each worker takes `rollout` environment steps, then pushes one
    gradient for each minibatch of them, for `epochs` passes. A chief waits for all workers and
    applies the mean. There are four workers by default; with one, this is `rl.PPO`.

    A round takes workers x rollout environment steps. If the run ends before the last worker has
    begun one, the chief never has all its gradients, and that round is not learned from.

    It has A3C's biases, and two more by design. After a round's first optimizer step the ratios
    correct the actions but not the states, and are clipped. And advantages are standardised within
    each rollout, so one with a rare, huge reward or penalty counts for no more than any other.

    Args:
        rollout: The environment steps that each worker takes in a round, through as many episodes
            as that needs.
        minibatch: The largest number of transitions behind one worker's gradient.
        epochs: The number of passes over each rollout.
        ratio_clip: The epsilon of the clipped surrogate objective: nothing is gained from a
            probability ratio further than this from 1.
        discount: The discount factor, gamma, from 0 to 1.
        lam: The lambda of generalised advantage estimation (GAE), from 0 to 1. At 1 it gives n-step
            returns, and at 0 one-step TD errors.
        value_weight: The coefficient of the value loss, a squared error.
        entropy_weight: The coefficient of the entropy bonus, which encourages exploration.
        reward_scale: Rewards are multiplied by this for learning. Reported returns are not.
        normalise: Whether to standardise observations by a running mean and variance, which all
            workers share. Pixels never are.
        hidden: The number of units in each hidden layer of the policy network, and again of the
            value network.
        network: Your own network, in place of the default: a function (observation shape, size of
            the first output) that returns a new Keras model with the outputs [policy, value].
    """

    rollout: int = 256
    minibatch: int = 64
    epochs: int = 10
    ratio_clip: float = 0.2
    discount: float = 0.98
    lam: float = 0.95
    value_weight: float = 0.5
    entropy_weight: float = 0.0
    reward_scale: float = 0.1
    normalise: bool = True
    hidden: tuple[int, ...] = (64, 64)
    network: NetworkFactory | None = None

    continuous: ClassVar[bool] = True
    standardised: ClassVar[tuple[str, ...]] = ("advantages",)  # so they are in no reward's units

    def __post_init__(self) -> None:
        checks.whole("rollout", self.rollout, least=2)  # advantages are measured against each other
        checks.whole("minibatch", self.minibatch)
        checks.whole("epochs", self.epochs)
        checks.positive("ratio_clip", self.ratio_clip)
        checks.between("discount", self.discount, 0, 1)
        checks.between("lam", self.lam, 0, 1)
        checks.between("value_weight", self.value_weight)
        checks.between("entropy_weight", self.entropy_weight)
        checks.positive("reward_scale", self.reward_scale)
        checks.flag("normalise", self.normalise)
        check_network(self.hidden, self.network)

    def recipe(self, task: Task, workers: int | None) -> Recipe:
        workers = workers or 4
        return Recipe(
            separate_clip(1.0),
            Adam(linear(2e-3, 1e-4)),
            Chief(wait_for=workers),
            workers=workers,
            normalise=self.normalise and not (task.pixels or (task.pictures and not self.network)),
        )

    def heads(self, task: Task) -> dict[str, int]:
        return {"policy": policies.policy_size(task), "value": 1}

    def build(self, task: Task) -> keras.Model:
        if self.network is not None:
            return self.network(task.shape, policies.policy_size(task))
        actor = trunk(task, self.hidden, "tanh", name="policy")
        critic = trunk(task, self.hidden, "tanh", name="value", observations=actor.inputs[0])
        value = keras.layers.Dense(1, name="value")(critic.features)
        return actor.model(policy_head(task, actor.features), value)

    def act(self, scores: np.ndarray, actor: Actor) -> Any:
        return policies.sample(scores, actor)

    def greedy(self, scores: np.ndarray, actor: Actor) -> Any:
        return policies.most_likely(scores, actor)

    def batches(self, actor: Actor) -> Iterator[Batch]:
        # The actor's weights and scaling change at every yield, so all is worked out beforehand.
        parts = [self._samples(rollout, actor) for rollout in actor.rollouts(self.rollout)]
        samples = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        advantages = samples["advantages"]
        samples["advantages"] = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        # A worker whose steps were cut short by the run's end makes smaller minibatches, never
        # fewer: the chief is waiting for one from everybody.
        count = math.ceil(self.rollout / self.minibatch)
        size = math.ceil(self.rollout / count)
        for _ in range(self.epochs):
            order = np.resize(actor.rng.permutation(len(advantages)), max(len(advantages), count))
            for rows in np.array_split(order, count):
                yield padded(size, **{name: each.take(rows, 0) for name, each in samples.items()})

    def _samples(self, rollout: Rollout, actor: Actor) -> Batch:
        policy, value = actor.predict(rollout)  # (T + 1, size), (T + 1, 1)
        values, last_value = value[:-1, 0], 0.0 if rollout.terminated else value[-1, 0]
        rewards = self.reward_scale * rollout.rewards
        advantages = gae(rewards, values, self.discount, self.lam, last_value)
        return {
            "observations": actor.normalised(rollout.observations[:-1]),
            "actions": rollout.actions,
            "behaviour": policy[:-1],  # the policy that chose the actions
            "returns": advantages + values,
            "advantages": advantages,
        }

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        policy, value = online(batch["observations"])  # (B, size), (B, 1)
        plain, clipped = self._surrogates(_ratios(policy, batch), batch["advantages"])
        bonus = self.entropy_weight * policies.entropy(policy, batch["actions"])
        error = batch["returns"] - value[:, 0]
        return {
            "policy": -masked_mean(tf.minimum(plain, clipped) + bonus, batch["mask"]),
            "value": self.value_weight * masked_mean(error * error, batch["mask"]),
        }

    def explain(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        policy, value = online(batch["observations"])
        ratios = _ratios(policy, batch)
        plain, clipped = self._surrogates(ratios, batch["advantages"])
        return {
            "advantages": batch["advantages"],
            "ratios": ratios,
            "ratio_clipped": tf.cast(clipped < plain, tf.float32),  # 1: it adds no policy gradient
            "returns": batch["returns"],
            "values": value[:, 0],
        }

    @optional_in_subclasses
    def signals(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        policy, value = online(batch["observations"])
        far = tf.cast(tf.abs(_ratios(policy, batch) - 1) > self.ratio_clip, tf.float32)
        more = {"entropy": policies.entropy(policy, batch["actions"]), "clipped_ratios": far}
        return of_critic("value", value[:, 0], batch["returns"], batch["mask"], **more)

    def _surrogates(self, ratios: Tensor, advantages: Tensor) -> tuple[Tensor, Tensor]:
        """The objective is the smaller of these: r A, and clip(r, 1 - eps, 1 + eps) A."""
        clipped_ratios = tf.clip_by_value(ratios, 1 - self.ratio_clip, 1 + self.ratio_clip)
        return ratios * advantages, clipped_ratios * advantages


@dataclass(frozen=True)
class PPO(DPPO):
    """Proximal policy optimization: `rl.DPPO` with one worker by default.

    It takes `rollout` environment steps, then one optimizer step for each minibatch of them, for
    `epochs` passes. With `workers=` in `rl.train`, it trains as DPPO does with that many.

    Args:
        rollout: The environment steps that each worker takes in a round, through as many episodes
            as that needs.
        minibatch: The largest number of transitions behind one worker's gradient.
        epochs: The number of passes over each rollout.
        ratio_clip: The epsilon of the clipped surrogate objective: nothing is gained from a
            probability ratio further than this from 1.
        discount: The discount factor, gamma, from 0 to 1.
        lam: The lambda of generalised advantage estimation (GAE), from 0 to 1. At 1 it gives n-step
            returns, and at 0 one-step TD errors.
        value_weight: The coefficient of the value loss, a squared error.
        entropy_weight: The coefficient of the entropy bonus, which encourages exploration.
        reward_scale: Rewards are multiplied by this for learning. Reported returns are not.
        normalise: Whether to standardise observations by a running mean and variance, which all
            workers share. Pixels never are.
        hidden: The number of units in each hidden layer of the policy network, and again of the
            value network.
        network: Your own network, in place of the default: a function (observation shape, size of
            the first output) that returns a new Keras model with the outputs [policy, value].
    """

    def recipe(self, task: Task, workers: int | None) -> Recipe:
        return super().recipe(task, workers or 1)


def _ratios(policy: Tensor, batch: Batch) -> Tensor:
    """Each action's probability now, over its probability when it was chosen."""
    now = policies.log_probability(policy, batch["actions"])
    return tf.exp(now - policies.log_probability(batch["behaviour"], batch["actions"]))
