"""ACER: Wang et al. (2017), "Sample efficient actor-critic with experience replay"."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from rlcourse.agents import policies
from rlcourse.agents.dqn import of_action
from rlcourse.agents.signals import of_critic, optional_in_subclasses
from rlcourse.agents.trunks import check_network, policy_head, trunk
from rlcourse.maths import checks
from rlcourse.maths.argument_names import advises_on_names
from rlcourse.maths.clipping import shared_clip
from rlcourse.maths.optimizers import Adam
from rlcourse.maths.rules import LagRule, check_rule, linear, soft_update
from rlcourse.update.actor import Actor
from rlcourse.update.agent import Function, NetworkFactory, Task, Tensor
from rlcourse.update.experience import Batch
from rlcourse.update.recipe import Recipe
from rlcourse.update.replay import Draw

_AVERAGE_UPDATE = soft_update(0.01)
TINY = 1e-12  # the least probability to divide by: 1 / TINY, squared, still fits a float32


@advises_on_names
@dataclass(frozen=True)
class ACER:
    """Actor-critic with experience replay: a policy and a Q-function that learn from each rollout,
    and then from sequences sampled from a replay buffer.

    It has A3C's biases, and three more by design. Importance weights correct the actions of a
    replayed sequence, but not which states it visits (Degris et al., 2012). What `truncation`
    removes from a weight is made up from the critic, with its errors. And the trust region changes
    the gradient's direction. Retrace itself is exact: Q converges to the present policy's values.

    Args:
        rollout: The environment steps in a rollout and in a replayed sequence, or fewer if the
            episode ends.
        replay_ratio: The mean number of replayed minibatches after each rollout.
        batch: The number of sequences in a replayed minibatch.
        capacity: The number of transitions that each worker's replay buffer holds.
        warm_up: The number of transitions that a worker stores before it first samples any.
        discount: The discount factor, gamma, from 0 to 1.
        truncation: The paper's c: the largest importance weight in the policy gradient.
        delta: The trust region's bound on the linearised KL divergence from the average policy.
            None for no trust region.
        average: How the average policy network follows the online network, such as
            `rl.soft_update(0.01)`.
        value_weight: The coefficient of the value loss, a squared error.
        entropy_weight: The coefficient of the entropy bonus, which encourages exploration.
        reward_scale: Rewards are multiplied by this for learning. Reported returns are not.
        hidden: The number of units in each hidden layer, which the actor and the critic share.
        network: Your own network, in place of the default: a function (observation shape, size of
            the first output) that returns a new Keras model with the outputs [policy, q].
    """

    rollout: int = 20
    replay_ratio: float = 4.0
    batch: int = 16
    capacity: int = 20_000
    warm_up: int = 500
    discount: float = 0.99
    truncation: float = 10.0
    delta: float | None = 1.0
    average: LagRule = _AVERAGE_UPDATE
    value_weight: float = 0.5
    entropy_weight: float = 0.01
    reward_scale: float = 0.1
    hidden: tuple[int, ...] = (64, 64)
    network: NetworkFactory | None = None

    continuous: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("rollout", "batch", "warm_up"):
            checks.whole(name, getattr(self, name))
        checks.whole("capacity", self.capacity, least=self.rollout + 1)
        checks.between("discount", self.discount, 0, 1)
        for name in ("replay_ratio", "truncation", "value_weight", "entropy_weight"):
            checks.between(name, getattr(self, name))
        if self.delta is not None:
            checks.between("delta", self.delta)
        check_rule("average", self.average, "rl.soft_update(0.01)")
        checks.positive("reward_scale", self.reward_scale)
        check_network(self.hidden, self.network)

    def recipe(self, task: Task, workers: int | None) -> Recipe:
        optimizer = Adam(linear(1e-3, 1e-4))
        return Recipe(shared_clip(5.0), optimizer, lag=self.average, workers=workers or 1)

    def heads(self, task: Task) -> dict[str, int]:
        return {"policy": task.actions, "q": task.actions}

    def build(self, task: Task) -> keras.Model:
        if self.network is not None:
            return self.network(task.shape, task.actions)
        shared = trunk(task, self.hidden, "tanh")
        policy = policy_head(task, shared.features)
        return shared.model(policy, keras.layers.Dense(task.actions, name="q")(shared.features))

    def act(self, scores: np.ndarray, actor: Actor) -> np.ndarray | int:
        return policies.sample(scores, actor)

    def greedy(self, scores: np.ndarray, actor: Actor) -> np.ndarray | int:
        return policies.most_likely(scores, actor)

    def batches(self, actor: Actor) -> Iterator[Batch | Draw]:
        replay, rollout = actor.replay(self.capacity), actor.rollout(self.rollout)
        logits = actor.predict(rollout)[0][:-1]  # (T, actions), under the weights that acted
        unnormalised = np.exp(logits - logits.max(axis=1, keepdims=True))
        replay.add(rollout, behaviour=unnormalised / unnormalised.sum(axis=1, keepdims=True))
        newest = np.array([replay.rows - len(rollout.rewards)])
        yield replay.gather(Draw(newest, self.rollout, replay.rows))  # the rollout itself
        if replay.rows >= self.warm_up:
            for _ in range(actor.rng.poisson(self.replay_ratio)):
                yield replay.draw(self.batch, self.rollout, actor.rng)

    def kl_gradient(self, policy: Tensor, average: Tensor) -> Tensor:
        """k, the gradient of KL(average || policy) with respect to the policy's probabilities."""
        return -average / policy

    def explain(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        """The terms of the losses for each step of each sequence, (B, T). `pull` is `excess`,
        below."""
        observations, actions, mask = batch["observations"], batch["actions"], batch["mask"]
        logits, q = online(observations)  # (B, T + 1, actions)
        values = tf.reduce_sum(tf.nn.softmax(logits) * q, axis=-1)  # V, the policy's mean of Q
        last_value = values[:, -1] * (1 - batch["terminated"])  # padding repeats the last one
        logits, q, values = logits[:, :-1], q[:, :-1], values[:, :-1]
        policy, average = tf.nn.softmax(logits), tf.nn.softmax(lagging(observations[:, :-1])[0])
        pi, mu = tf.maximum(policy, TINY), tf.maximum(batch["behaviour"], TINY)

        taken, ratios = of_action(q, actions), of_action(pi / mu, actions)
        rewards = self.reward_scale * batch["rewards"]
        targets = retrace(rewards, taken, values, ratios, self.discount, last_value, mask)

        # The direction in which the probabilities should move. d log pi / d pi = 1 / pi.
        sampled = tf.minimum(ratios, self.truncation) * (targets - values)
        correction = correction_weights(pi, mu, self.truncation) * (q - values[..., None])
        direction = (tf.one_hot(actions, q.shape[-1]) * sampled[..., None] + correction) / pi
        k = self.kl_gradient(pi, average)
        pull = tf.zeros_like(mask) if self.delta is None else excess(direction, k, self.delta)
        return {
            "targets": targets,
            "Q": taken,
            "ratios": ratios,
            "pull": pull,
            "rewards": rewards,
            "V": values,
            "KL": tf.reduce_sum(tf.math.xlogy(average, average / pi), axis=-1),
            "entropy": policies.entropy(logits, actions),
            "mask": mask,
            "last_value": last_value,  # (B,)
            "policy": policy,  # (B, T, actions), as are the rest
            "average": average,
            "direction": direction,
            "projected": direction - pull[..., None] * k,
        }

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        step = self.explain(online, lagging, batch)
        # With z held fixed, the gradient of z . policy is z, back-propagated through the network.
        gain = tf.reduce_sum(tf.stop_gradient(step["projected"]) * step["policy"], axis=-1)
        error = step["targets"] - step["Q"]
        bonus, mask = self.entropy_weight * step["entropy"], step["mask"]
        divisor = self.divisor(mask)
        return {
            "policy": -tf.reduce_sum((gain + bonus) * mask) / divisor,
            "value": self.value_weight * (tf.reduce_sum(error * error * mask) / divisor),
        }

    def divisor(self, mask: Tensor) -> Tensor:
        """What a sum over the sequences' steps is divided by. As in A3C, the padding counts too."""
        return float(mask.shape[0] * self.rollout)

    @optional_in_subclasses
    def signals(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        step = self.explain(online, lagging, batch)
        over = tf.cast(step["ratios"] > self.truncation, tf.float32)
        more = {"entropy": step["entropy"], "clipped_ratios": over}
        return of_critic("q", step["Q"], step["targets"], step["mask"], **more)


def retrace(
    rewards: Tensor,
    q_taken: Tensor,
    values: Tensor,
    ratios: Tensor,
    discount: float,
    last_value: Tensor,
    mask: Tensor,
) -> Tensor:
    """`rl.retrace` for padded sequences (B, T). No gradient flows through the targets."""

    def one_step_back(following: Tensor, step: list[Tensor]) -> Tensor:
        reward, q, value, ratio, real = step
        corrected = tf.minimum(ratio, 1.0) * (reward + discount * following - q) + value
        return tf.where(real > 0, corrected, following)

    steps = [tf.transpose(tf.stop_gradient(x)) for x in (rewards, q_taken, values, ratios, mask)]
    last_value = tf.stop_gradient(last_value)
    passed_back = tf.scan(one_step_back, steps, last_value, reverse=True)  # (T, B), to step t - 1
    following = tf.concat([tf.transpose(passed_back)[:, 1:], last_value[:, None]], axis=1)
    return tf.stop_gradient(rewards + discount * following)


def correction_weights(policy: Tensor, behaviour: Tensor, truncation: float) -> Tensor:
    """What truncation takes from each action: policy * max(0, 1 - c / ratio), multiplied out."""
    return tf.nn.relu(policy - truncation * behaviour)


def excess(direction: Tensor, k: Tensor, delta: float) -> Tensor:
    """The least s >= 0 for which z = direction - s * k has k . z <= delta: one for each step."""
    over = tf.reduce_sum(k * direction, axis=-1) - delta
    return tf.nn.relu(over) / tf.reduce_sum(k * k, axis=-1)
