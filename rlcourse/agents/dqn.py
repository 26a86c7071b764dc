"""DQN: Mnih et al. (2015), "Human-level control through deep reinforcement learning".

With Double Q-learning (van Hasselt et al., 2016) and the dueling head (Wang et al., 2016).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from rlcourse.agents.signals import of_critic, optional_in_subclasses
from rlcourse.agents.trunks import check_network, trunk
from rlcourse.maths import checks
from rlcourse.maths.argument_names import advises_on_names
from rlcourse.maths.clipping import shared_clip
from rlcourse.maths.exploration import Exploration, best_action, epsilon_greedy
from rlcourse.maths.optimizers import Adam
from rlcourse.maths.rules import LagRule, check_rule, linear, soft_update
from rlcourse.networks.layers import Dueling
from rlcourse.update.actor import Actor
from rlcourse.update.agent import Function, NetworkFactory, Task, Tensor
from rlcourse.update.experience import Batch
from rlcourse.update.recipe import Recipe
from rlcourse.update.replay import Draw

_EXPLORATION = epsilon_greedy(linear(1.0, 0.05, over=0.2))
_TARGET_UPDATE = soft_update(0.01)


@advises_on_names
@dataclass(frozen=True)
class DQN:
    """Deep Q-network: Q-learning with a neural network, a replay buffer and a target network.

    A target adds up to `n_steps` rewards, and bootstraps before the first action that the online
    network would not take (Watkins, 1989). So it aims at the optimal values, whatever policy
    filled the replay buffer. The default discount factor and `n_steps` are a compromise: CartPole
    needs a long horizon, while the gridworld is learned fastest with `discount=0.9, n_steps=1`.

    The best of several noisy estimates is too high on average, which `double` lessens. With `huber`
    a value converges to a point between its targets' mean and their median.

    Args:
        discount: The discount factor, gamma, from 0 to 1.
        n_steps: The largest number of rewards in a target before it bootstraps.
        batch: The number of transitions in a minibatch.
        every: The environment steps that a worker takes for each update.
        capacity: The number of transitions that each worker's replay buffer holds.
        warm_up: The number of transitions that a worker stores before it first samples any.
        exploration: How actions are chosen in training: `rl.epsilon_greedy(epsilon)`,
            `rl.boltzmann(temperature)`, or f(Q-values, rng, progress) -> action.
        target: How the target network follows the online network: `rl.soft_update(tau)` or
            `rl.periodic_copy(n)`. None for no target network.
        huber: The TD error at which the loss turns from squared to linear (the Huber loss). None
            for the squared error throughout.
        double: Whether to use Double Q-learning: the online network chooses the next action, and
            the target network evaluates it.
        dueling: Whether to use the dueling head: Q is a state's value plus each action's advantage.
        hidden: The number of units in each hidden layer.
        network: Your own network, in place of the default: a function (observation shape, size of
            the first output) that returns a new Keras model with one Q-value for each action.
    """

    discount: float = 0.98
    n_steps: int = 4
    batch: int = 64
    every: int = 4
    capacity: int = 50_000
    warm_up: int = 500
    exploration: Exploration = _EXPLORATION
    target: LagRule | None = _TARGET_UPDATE
    huber: float | None = None
    double: bool = True
    dueling: bool = checks.TRUE_BY_DEFAULT
    hidden: tuple[int, ...] = (64, 64)
    network: NetworkFactory | None = None

    continuous: ClassVar[bool] = False

    def __post_init__(self) -> None:
        checks.between("discount", self.discount, 0, 1)
        for name in ("n_steps", "batch", "every", "warm_up"):
            checks.whole(name, getattr(self, name))
        checks.whole("capacity", self.capacity, least=2)
        check_rule("exploration", self.exploration, "rl.epsilon_greedy(0.1)")
        if self.target is not None:
            check_rule("target", self.target, "rl.soft_update(0.01)")
        if self.huber is not None:
            checks.positive("huber", self.huber)
        checks.flag("double", self.double)
        checks.flag("dueling", self.dueling)
        check_network(self.hidden, self.network)

    def recipe(self, task: Task, workers: int | None) -> Recipe:
        # Grids and images learn better with a lower learning rate than CartPole needs.
        optimizer = Adam(linear(1e-3 if len(task.shape) > 1 or task.pictures else 2e-3, 1e-4))
        return Recipe(shared_clip(10.0), optimizer, lag=self.target, workers=workers or 1)

    def heads(self, task: Task) -> dict[str, int]:
        return {"q": task.actions}

    def build(self, task: Task) -> keras.Model:
        if self.network is not None:
            return self.network(task.shape, task.actions)
        body = trunk(task, self.hidden, "relu")
        return body.model(q_head(task, body.features, self.dueling))

    def act(self, scores: np.ndarray, actor: Actor) -> int:
        q = actor.task.rescaling.restored({"q": scores})["q"]  # in the units of a temperature
        return self.exploration(q, actor.rng, actor.progress)

    def greedy(self, scores: np.ndarray, actor: Actor) -> int:
        return best_action(scores, actor.rng)

    def batches(self, actor: Actor) -> Iterator[Draw]:
        replay = actor.replay(self.capacity)
        for rollout in actor.rollouts(self.every):
            replay.add(rollout)
        if replay.rows >= self.warm_up:
            yield replay.draw(self.batch, self.n_steps, actor.rng, ends_only=True)

    def explain(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        """Each sample's discounted rewards, target, Q-value and TD error, all of shape (B,)."""
        first, last = tf.unstack(batch["observations"], axis=1)  # (B, ...) each
        mask, terminated = batch["mask"], batch["terminated"]  # (B, n), (B,)
        if "between" in batch:  # the samples have several steps
            mask, last, terminated = self.cut_at_exploration(online, batch)
        k = tf.reduce_sum(mask, axis=1)  # the steps from `first` to `last`
        discounts = self.discount ** np.arange(self.n_steps)
        rewards = tf.reduce_sum(batch["rewards"] * mask * discounts, axis=1)
        next_value = bootstrap(online(last), lagging(last), self.double) * (1 - terminated)
        targets = tf.stop_gradient(rewards + self.discount**k * next_value)
        q = of_action(online(first), batch["actions"][:, 0])
        return {"rewards": rewards, "targets": targets, "Q": q, "TD_errors": targets - q}

    def cut_at_exploration(self, online: Function, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """End each sample before its first later action that is not greedy.

        Returns its mask (B, n), the observation that it ends on, and whether that is terminal.
        """
        q = tf.stop_gradient(online(batch["between"]))  # (B, n - 1, actions)
        greedy = of_action(q, batch["actions"][:, 1:]) >= tf.reduce_max(q, axis=-1)
        keep = tf.pad(tf.cast(greedy, tf.float32), [[0, 0], [1, 0]], constant_values=1)
        mask = batch["mask"] * tf.math.cumprod(keep, axis=1)
        k = tf.reduce_sum(mask, axis=1)
        after = tf.concat([batch["between"], batch["observations"][:, 1:]], axis=1)  # (B, n, ...)
        last = tf.gather(after, tf.cast(k, tf.int32) - 1, batch_dims=1)
        is_whole = tf.cast(k == tf.reduce_sum(batch["mask"], axis=1), tf.float32)
        return mask, last, batch["terminated"] * is_whole

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        errors = self.explain(online, lagging, batch)["TD_errors"]
        return {"value": tf.reduce_mean(penalty(errors, self.huber))}

    @optional_in_subclasses
    def signals(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        details = self.explain(online, lagging, batch)
        return of_critic("q", details["Q"], details["targets"], tf.ones_like(details["Q"]))


def q_head(task: Task, features: Tensor, dueling: bool) -> Tensor:
    """The last layers: one Q-value for each action."""
    if not dueling:
        return keras.layers.Dense(task.actions, name="q")(features)
    value = keras.layers.Dense(1, name="value")(features)
    return Dueling(name="q")([value, keras.layers.Dense(task.actions, name="advantage")(features)])


def of_action(q: Tensor, actions: Tensor) -> Tensor:
    """Q(s, a) for the given action in each row."""
    return tf.reduce_sum(q * tf.one_hot(actions, q.shape[-1]), axis=-1)


def bootstrap(online_q: Tensor, target_q: Tensor, double: bool) -> Tensor:
    """The target network's value of the best action. With `double`, the online one chooses it."""
    return of_action(target_q, tf.argmax(online_q if double else target_q, axis=-1))


def penalty(errors: Tensor, huber: float | None) -> Tensor:
    """Half the squared error; with `huber`, linear beyond that size."""
    size = tf.abs(errors)
    within = size if huber is None else tf.minimum(size, huber)
    return within * (size - 0.5 * within)
