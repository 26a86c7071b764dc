"""SAC: Haarnoja et al. (2018), "Soft actor-critic algorithms and applications".

It has four networks: the actor, two critics and, as a bare variable, the temperature.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from rlcourse.agents.policies import squashed_sample
from rlcourse.agents.signals import of_critic, optional_in_subclasses
from rlcourse.agents.trunks import action_critic, check_network, trunk
from rlcourse.maths import checks
from rlcourse.maths.argument_names import advises_on_names
from rlcourse.maths.clipping import no_clip
from rlcourse.maths.optimizers import Adam
from rlcourse.maths.rules import LagRule, check_rule, soft_update
from rlcourse.update.actor import Actor
from rlcourse.update.agent import Function, NetworkFactory, Task, Tensor
from rlcourse.update.experience import Batch
from rlcourse.update.recipe import Recipe
from rlcourse.update.replay import Draw

_TARGET_UPDATE = soft_update(0.005)
LOG_STD_RANGE = -20.0, 2.0
CRITICS = "critic_1", "critic_2"


@advises_on_names
@dataclass(frozen=True)
class SAC:
    """Soft actor-critic: off-policy learning of continuous actions, with a bonus for entropy.

    The policy is a Gaussian whose samples go through tanh, so actions need bounds. Two critics
    learn soft Q-values, which count the entropy of later actions as reward, and the smaller of the
    two is used. The actor follows that critic's gradient with respect to the action.

    Args:
        discount: The discount factor, gamma, from 0 to 1.
        batch: The number of transitions in a minibatch.
        every: The environment steps that a worker takes for each update.
        capacity: The number of transitions that each worker's replay buffer holds.
        warm_up: The number of transitions that a worker stores before it first samples any.
        temperature: The reward for one nat of entropy. None to learn it, starting from 1.
        target_entropy: The entropy that a learned temperature aims at, for actions from -1 to 1.
            None for minus the number of dimensions in an action.
        target: How the target networks follow the online networks: `rl.soft_update(tau)` or
            `rl.periodic_copy(n)`. None for no target networks.
        hidden: The number of units in each hidden layer, of the actor and of each critic.
        network: Your own actor, in place of the default: a function (observation shape, size of
            the output) that returns a new Keras model. It gives the Gaussians' means, then their
            log standard deviations. For other critics, write `build` in a subclass.
    """

    discount: float = 0.99
    batch: int = 256
    every: int = 1
    capacity: int = 300_000
    warm_up: int = 500
    temperature: float | None = None
    target_entropy: float | None = None
    target: LagRule | None = _TARGET_UPDATE
    hidden: tuple[int, ...] = (64, 64)
    network: NetworkFactory | None = None

    continuous: ClassVar[bool] = True
    discrete: ClassVar[bool] = False
    squashed: ClassVar[bool] = True
    trains: ClassVar[dict[str, str | tuple[str, ...]]] = {
        "policy": "actor",
        "value": CRITICS,
        "temperature": "log_temperature",
    }

    def __post_init__(self) -> None:
        checks.between("discount", self.discount, 0, 1)
        for name in ("batch", "every", "warm_up"):
            checks.whole(name, getattr(self, name))
        checks.whole("capacity", self.capacity, least=2)
        if self.temperature is not None:
            checks.between("temperature", self.temperature)
        if self.target_entropy is not None:
            checks.between("target_entropy", self.target_entropy, -math.inf)
            if self.temperature is not None:
                raise ValueError("target_entropy= is for a learned temperature. Leave one out.")
        if self.target is not None:
            check_rule("target", self.target, "rl.soft_update(0.005)")
        check_network(self.hidden, self.network)

    def recipe(self, task: Task, workers: int | None) -> Recipe:
        return Recipe(no_clip(), Adam(1e-3), lag=self.target, workers=workers or 1)

    def heads(self, task: Task) -> dict[str, int]:
        return {"policy": 2 * task.actions}

    def build(self, task: Task) -> dict[str, keras.Model | keras.Variable]:
        if self.network is None:
            body = trunk(task, self.hidden, "relu")
            actor = body.model(keras.layers.Dense(2 * task.actions, name="policy")(body.features))
        else:
            actor = self.network(task.shape, 2 * task.actions)
        networks = {"actor": actor} | {name: action_critic(task, self.hidden) for name in CRITICS}
        if self.temperature is None:
            networks["log_temperature"] = keras.Variable(0.0)
        return networks

    def act(self, scores: np.ndarray, actor: Actor) -> np.ndarray:
        n = actor.task.actions
        mean, log_std = scores[:n], scores[n:].clip(*LOG_STD_RANGE)
        return np.tanh(mean + np.exp(log_std) * actor.rng.standard_normal(n, np.float32))

    def greedy(self, scores: np.ndarray, actor: Actor) -> np.ndarray:
        return np.tanh(scores[: actor.task.actions])

    def batches(self, actor: Actor) -> Iterator[Draw]:
        replay = actor.replay(self.capacity)
        for rollout in actor.rollouts(self.every):
            replay.add(rollout)
        if replay.rows >= self.warm_up:
            transitions = replay.draw(self.batch, 1, actor.rng)
            # The losses sample actions. With the noise in the batch, they are a pure function.
            noise, next_noise = actor.rng.standard_normal((2, self.batch, actor.task.actions))
            yield transitions.attach(noise=noise, next_noise=next_noise)

    def explain(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        """For each transition, the terms of the three losses, all of shape (B,)."""
        now, after = tf.unstack(batch["observations"], axis=1)  # (B, ...) each
        taken, rewards = batch["actions"][:, 0], batch["rewards"][:, 0]
        temperature = self.temperature_of(online)

        # The soft value of the next state, from one action of the present policy.
        next_action, next_log_pi = self.sampled(online(after), batch["next_noise"])
        next_value = smaller_q(lagging, after, next_action) - temperature * next_log_pi
        targets = tf.stop_gradient(rewards + self.discount * (1 - batch["terminated"]) * next_value)
        q_1, q_2 = (online[name](now, taken)[:, 0] for name in CRITICS)

        # The reparameterisation trick: the gradient passes through this action into the actor.
        action, log_pi = self.sampled(online(now), batch["noise"])
        return {
            "rewards": rewards,
            "targets": targets,
            "Q": tf.minimum(q_1, q_2),
            "Q_1": q_1,
            "Q_2": q_2,
            "TD_errors": targets - tf.minimum(q_1, q_2),
            "log_pi": log_pi,
            "V": smaller_q(online, now, action) - temperature * log_pi,
        }

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        terms = self.explain(online, lagging, batch)
        squares = (terms["Q_1"] - terms["targets"]) ** 2 + (terms["Q_2"] - terms["targets"]) ** 2
        losses = {"policy": -tf.reduce_mean(terms["V"]), "value": 0.5 * tf.reduce_mean(squares)}
        if self.temperature is None:  # it falls while the entropy is above its target
            wanted = self.target_entropy
            if wanted is None:
                wanted = -batch["actions"].shape[-1]
            entropy = -tf.reduce_mean(terms["log_pi"])
            losses["temperature"] = online["log_temperature"] * (entropy - wanted)
        return losses

    @optional_in_subclasses
    def signals(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        terms = self.explain(online, lagging, batch)
        real = tf.ones_like(terms["Q"])
        signals = of_critic("q", terms["Q"], terms["targets"], real, entropy=-terms["log_pi"])
        return signals | {"temperature": self.temperature_of(online) / online.reward_factor}

    def sampled(self, policy: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """An action (B, size), and its log density (B,)."""
        mean, log_std = tf.split(policy, 2, axis=-1)
        return squashed_sample(mean, tf.clip_by_value(log_std, *LOG_STD_RANGE), noise)

    def temperature_of(self, online: Function) -> Tensor:
        """In the units of the batch's rewards, which may be rescaled."""
        if self.temperature is None:
            return tf.exp(online["log_temperature"])
        return tf.constant(self.temperature * online.reward_factor, tf.float32)


def smaller_q(networks: Function, observations: Tensor, actions: Tensor) -> Tensor:
    """The smaller of the two critics' values, (B,). Taking it works against overestimation."""
    return tf.minimum(*(networks[name](observations, actions)[:, 0] for name in CRITICS))
