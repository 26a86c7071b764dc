"""A3C: Mnih et al. (2016), "Asynchronous methods for deep reinforcement learning"."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from rlcourse.agents import policies
from rlcourse.agents.signals import of_critic, optional_in_subclasses
from rlcourse.agents.trunks import check_network, policy_head, trunk
from rlcourse.maths import checks
from rlcourse.maths.argument_names import advises_on_names
from rlcourse.maths.clipping import shared_clip
from rlcourse.maths.optimizers import Adam
from rlcourse.maths.returns import gae
from rlcourse.maths.rules import linear
from rlcourse.update.actor import Actor
from rlcourse.update.agent import Function, NetworkFactory, Task, Tensor
from rlcourse.update.experience import Batch, padded
from rlcourse.update.recipe import Recipe


@advises_on_names
@dataclass(frozen=True)
class A3C:
    """Asynchronous advantage actor-critic: a policy and a value function that learn from short
    rollouts.

    Its mean gradient is the true policy gradient, but for these choices of the paper. A rollout
    that ends before its episode, or `lam` below 1, bootstraps from the critic and takes on its
    errors. Late steps count as much as early ones, although their rewards are discounted. The
    entropy bonus pulls the policy towards uniform. Clipping scales down the rare large gradients,
    and staleness delays them all.

    Args:
        rollout: The environment steps behind each gradient, or fewer if the episode ends.
        discount: The discount factor, gamma, from 0 to 1.
        lam: The lambda of generalised advantage estimation (GAE), from 0 to 1. At 1 it gives n-step
            returns, and at 0 one-step TD errors.
        value_weight: The coefficient of the value loss, a squared error.
        entropy_weight: The coefficient of the entropy bonus, which encourages exploration.
        reward_scale: Rewards are multiplied by this for learning. Reported returns are not.
        hidden: The number of units in each hidden layer, which the actor and the critic share.
        lstm: The number of units in an LSTM after the hidden layers, or 0 for none.
        network: Your own network, in place of the default: a function (observation shape, size of
            the first output) that returns a new Keras model with the outputs [policy, value].
    """

    rollout: int = 20
    discount: float = 0.99
    lam: float = 1.0
    value_weight: float = 0.5
    entropy_weight: float = 0.01
    reward_scale: float = 0.1
    hidden: tuple[int, ...] = (64, 64)
    lstm: int = 0
    network: NetworkFactory | None = None

    continuous: ClassVar[bool] = True

    def __post_init__(self) -> None:
        checks.whole("rollout", self.rollout)
        checks.between("discount", self.discount, 0, 1)
        checks.between("lam", self.lam, 0, 1)
        checks.between("value_weight", self.value_weight)
        checks.between("entropy_weight", self.entropy_weight)
        checks.positive("reward_scale", self.reward_scale)
        checks.whole("lstm", self.lstm, least=0)
        check_network(self.hidden, self.network)

    def recipe(self, task: Task, workers: int | None) -> Recipe:
        return Recipe(shared_clip(5.0), Adam(linear(1e-3, 1e-4)), workers=workers or 4)

    def heads(self, task: Task) -> dict[str, int]:
        return {"policy": policies.policy_size(task), "value": 1}

    def build(self, task: Task) -> keras.Model:
        if self.network is not None:
            return self.network(task.shape, policies.policy_size(task))
        shared = trunk(task, self.hidden, "tanh", self.lstm)
        policy = policy_head(task, shared.features)
        return shared.model(policy, keras.layers.Dense(1, name="value")(shared.features))

    def act(self, scores: np.ndarray, actor: Actor) -> Any:
        return policies.sample(scores, actor)

    def greedy(self, scores: np.ndarray, actor: Actor) -> Any:
        return policies.most_likely(scores, actor)

    def batches(self, actor: Actor) -> Iterator[Batch]:
        rollout = actor.rollout(self.rollout)
        values = actor.predict(rollout)[1][:, 0]  # (T + 1,)
        last_value = 0.0 if rollout.terminated else values[-1]
        rewards = self.reward_scale * rollout.rewards
        advantages = gae(rewards, values[:-1], self.discount, self.lam, last_value)
        batch = padded(
            self.rollout,
            observations=rollout.observations[:-1],
            actions=rollout.actions,
            rewards=rewards,
            returns=advantages + values[:-1],
            advantages=advantages,
        )
        yield batch | {"state": rollout.state}

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        # Returns and advantages are plain numbers in the batch: no gradient flows through them.
        policy, value = online(batch["observations"], batch["state"])  # (T, size), (T, 1)
        actions, mask = batch["actions"], batch["mask"]
        gain = policies.log_probability(policy, actions) * batch["advantages"]
        bonus = self.entropy_weight * policies.entropy(policy, actions)
        error = batch["returns"] - value[:, 0]
        divisor = self.divisor(mask)
        return {
            "policy": -tf.reduce_sum((gain + bonus) * mask) / divisor,
            "value": self.value_weight * (tf.reduce_sum(error * error * mask) / divisor),
        }

    def divisor(self, mask: Tensor) -> Tensor:
        """What a sum over the steps is divided by. Never their number: that depends on how the
        episode went, so whatever ends an episode early would count for more."""
        return float(self.rollout)

    @optional_in_subclasses
    def signals(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        policy, value = online(batch["observations"], batch["state"])
        entropy = policies.entropy(policy, batch["actions"])
        return of_critic("value", value[:, 0], batch["returns"], batch["mask"], entropy=entropy)
