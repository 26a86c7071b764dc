"""DRQN: Hausknecht and Stone (2015), "Deep recurrent Q-learning for partially observable MDPs".

The loss leaves out the first steps of a sequence, as in Lample and Chaplot (2017).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from rlcourse.agents.dqn import bootstrap, of_action, penalty, q_head
from rlcourse.agents.signals import of_critic, optional_in_subclasses
from rlcourse.agents.trunks import check_network, trunk
from rlcourse.maths import checks
from rlcourse.maths.argument_names import advises_on_names
from rlcourse.maths.clipping import shared_clip
from rlcourse.maths.exploration import Exploration, best_action, epsilon_greedy
from rlcourse.maths.optimizers import Adam
from rlcourse.maths.rules import LagRule, check_rule, linear, soft_update
from rlcourse.update.actor import Actor
from rlcourse.update.agent import Function, NetworkFactory, Task, Tensor
from rlcourse.update.experience import Batch
from rlcourse.update.recipe import Recipe
from rlcourse.update.replay import Draw

_EXPLORATION = epsilon_greedy(linear(1.0, 0.05, over=0.2))
_TARGET_UPDATE = soft_update(0.02)


@advises_on_names
@dataclass(frozen=True)
class DRQN:
    """Deep recurrent Q-network: DQN with an LSTM, learning from replayed sequences of steps.

    The LSTM starts each episode, and each sequence, from a zero state. In mid-episode that state is
    wrong, so the first `burn_in` steps of such a sequence have no loss. To link a cue with a later
    reward, a sequence must be long enough to hold both.

    Its values are biased as one-step DQN's are, and by whatever the zero state has forgotten.

    Args:
        discount: The discount factor, gamma, from 0 to 1.
        trace: The number of steps in a sampled sequence, or fewer if the episode ends.
        burn_in: The first steps of a sequence, which only set the LSTM's state. None for half of
            `trace`.
        batch: The number of sequences in a minibatch.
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
        hidden: The number of units in each hidden layer before the LSTM.
        lstm: The number of units in the LSTM.
        network: Your own network, in place of the default: a function (observation shape, size of
            the first output) that returns a new Keras model from [observations, *states] to [q,
            *states].
    """

    discount: float = 0.95
    trace: int = 12
    burn_in: int | None = None
    batch: int = 16
    every: int = 8
    capacity: int = 50_000
    warm_up: int = 500
    exploration: Exploration = _EXPLORATION
    target: LagRule | None = _TARGET_UPDATE
    huber: float | None = None
    double: bool = True
    dueling: bool = checks.TRUE_BY_DEFAULT
    hidden: tuple[int, ...] = (64,)
    lstm: int = 32
    network: NetworkFactory | None = None

    continuous: ClassVar[bool] = False

    def __post_init__(self) -> None:
        checks.between("discount", self.discount, 0, 1)
        for name in ("trace", "batch", "every", "warm_up", "lstm"):
            checks.whole(name, getattr(self, name))
        checks.whole("burn_in", self.skipped, least=0)
        if self.skipped >= self.trace:
            raise ValueError(
                f"burn_in={self.burn_in} leaves nothing of a sequence of {self.trace} steps to "
                "learn from. Make burn_in smaller than trace."
            )
        checks.whole("capacity", self.capacity, least=self.trace + 1)
        check_rule("exploration", self.exploration, "rl.epsilon_greedy(0.1)")
        if self.target is not None:
            check_rule("target", self.target, "rl.soft_update(0.01)")
        if self.huber is not None:
            checks.positive("huber", self.huber)
        checks.flag("double", self.double)
        checks.flag("dueling", self.dueling)
        check_network(self.hidden, self.network)

    @property
    def skipped(self) -> int:
        """The steps that the loss leaves out of a sequence that begins in mid-episode."""
        return self.trace // 2 if self.burn_in is None else self.burn_in

    def recipe(self, task: Task, workers: int | None) -> Recipe:
        optimizer = Adam(linear(3e-3, 1e-4))
        return Recipe(shared_clip(10.0), optimizer, lag=self.target, workers=workers or 1)

    def heads(self, task: Task) -> dict[str, int]:
        return {"q": task.actions}

    def build(self, task: Task) -> keras.Model:
        if self.network is None:
            body = trunk(task, self.hidden, "relu", self.lstm)
            return body.model(q_head(task, body.features, self.dueling))
        model = self.network(task.shape, task.actions)
        if isinstance(model, keras.Model) and len(getattr(model, "inputs", ())) < 2:
            raise ValueError(
                "DRQN needs a recurrent network, from [observations (batch, time, ...), *states] "
                "to [q, *states]. For a network without a state, use rl.DQN."
            )
        return model

    def act(self, scores: np.ndarray, actor: Actor) -> int:
        q = actor.task.rescaling.restored({"q": scores})["q"]  # in the units of a temperature
        return self.exploration(q, actor.rng, actor.progress)

    def greedy(self, scores: np.ndarray, actor: Actor) -> int:
        return best_action(scores, actor.rng)

    def batches(self, actor: Actor) -> Iterator[Draw]:
        replay = actor.replay(self.capacity)
        for rollout in actor.rollouts(self.every):
            replay.add(rollout, first=rollout.first & (np.arange(len(rollout.rewards)) == 0))
        if replay.rows >= self.warm_up:
            # Sample steps to learn from, then go back for their burn-in. Sampling the starts
            # instead would seldom train an episode's first steps, and would mask whole sequences.
            yield replay.rewound(replay.draw(self.batch, self.trace, actor.rng), self.skipped)

    def explain(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        """Each step's reward, target, Q-value and TD error, and whether it counts: all (B, T)."""
        observations, real = batch["observations"], batch["mask"]  # (B, T + 1, ...), (B, T)
        q = online(observations)  # (B, T + 1, actions), from a zero state
        target_q = lagging(observations)
        time = tf.range(self.trace, dtype=tf.float32)
        is_last = tf.cast(time + 1 == tf.reduce_sum(real, axis=1, keepdims=True), tf.float32)
        not_terminal = 1 - is_last * batch["terminated"][:, None]
        next_value = bootstrap(q[:, 1:], target_q[:, 1:], self.double) * not_terminal
        targets = tf.stop_gradient(batch["rewards"] + self.discount * next_value)
        taken = of_action(q[:, :-1], batch["actions"])
        # At an episode's first step the zero state is the true one, and nothing need be skipped.
        burnt_in = tf.maximum(tf.cast(time >= self.skipped, tf.float32), batch["first"][:, :1])
        return {
            "rewards": batch["rewards"],
            "targets": targets,
            "Q": taken,
            "TD_errors": targets - taken,
            "mask": real * burnt_in,
        }

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        details = self.explain(online, lagging, batch)
        penalties, mask = penalty(details["TD_errors"], self.huber), details["mask"]
        return {"value": tf.reduce_sum(penalties * mask / self.divisor(mask))}

    def divisor(self, mask: Tensor) -> Tensor:
        """What each sequence's losses are divided by, (B, 1), so that no outcome is favoured.

        The sequence from an episode's start is sampled if any of the first `skipped` + 1 steps is.
        A shorter episode has fewer of those, so its sequence is rarer and must count for more.
        """
        picks = self.skipped + 1.0
        present = tf.minimum(tf.reduce_sum(mask, axis=1, keepdims=True), picks)
        frequency = tf.where(mask[:, :1] > 0, present / picks, 1.0)
        return mask.shape[0] * (self.trace - self.skipped) * frequency

    @optional_in_subclasses
    def signals(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        details = self.explain(online, lagging, batch)
        return of_critic("q", details["Q"], details["targets"], details["mask"])
