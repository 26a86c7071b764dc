"""Seven agents that run without an error and are wrong. Lesson 12 finds their bugs.

Reading on gives the answers away.
"""

import dataclasses
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from rlcourse.agents import policies
from rlcourse.agents.a3c import A3C
from rlcourse.agents.acer import ACER
from rlcourse.agents.dqn import DQN, of_action
from rlcourse.lessons.checking.feedback import Solution
from rlcourse.maths.optimizers import Adam
from rlcourse.maths.returns import n_step_returns
from rlcourse.maths.rules import linear
from rlcourse.update.actor import Actor
from rlcourse.update.agent import Function, Task, Tensor
from rlcourse.update.experience import Batch, padded
from rlcourse.update.recipe import Recipe

__all__ = ["Case1", "Case2", "Case3", "Case4", "Case5", "Case6", "Case7", "reveal"]


@dataclass(frozen=True)
class Case1(A3C):
    """A3C with its own policy loss."""

    @staticmethod
    def policy_loss(log_probabilities: Tensor, advantages: Tensor) -> Tensor:
        return tf.reduce_sum(log_probabilities * advantages)

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        policy, _ = online(batch["observations"], batch["state"])
        taken = policies.log_probability(policy, batch["actions"])
        advantages = batch["advantages"] / self.divisor(batch["mask"])  # 0 on the padding
        loss = self.policy_loss(taken, advantages)
        return super().losses(online, lagging, batch) | {"policy": loss}


@dataclass(frozen=True)
class Case2(DQN):
    """DQN with its own value loss."""

    @staticmethod
    def value_loss(q: Tensor, targets: Tensor) -> Tensor:
        return 0.5 * tf.reduce_mean((targets - q) ** 2)

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        targets = self.explain(online, lagging, batch)["targets"]
        q = tf.gather(online(batch["observations"][:, 0]), batch["actions"][:, :1], batch_dims=1)
        return {"value": self.value_loss(q, targets)}


@dataclass(frozen=True)
class Case3(A3C):
    """A3C with its own returns."""

    @staticmethod
    def last_value(value: float, terminated: bool, truncated: bool) -> float:
        done = terminated or truncated
        return 0.0 if done else value

    def batches(self, actor: Actor) -> Iterator[Batch]:
        rollout = actor.rollout(self.rollout)
        values = actor.predict(rollout)[1][:, 0]
        last = self.last_value(values[-1], rollout.terminated, rollout.truncated)
        rewards = self.reward_scale * rollout.rewards
        returns = n_step_returns(rewards, self.discount, last)
        steps = {"observations": rollout.observations[:-1], "actions": rollout.actions}
        steps |= {"rewards": rewards, "returns": returns, "advantages": returns - values[:-1]}
        yield padded(self.rollout, **steps) | {"state": rollout.state}


@dataclass(frozen=True)
class Case4(DQN):
    """One-step DQN that does without a target network."""

    n_steps: int = 1
    target: None = None

    @staticmethod
    def td_loss(q: Tensor, rewards: Tensor, next_values: Tensor, discount: float) -> Tensor:
        targets = rewards + discount * next_values
        return 0.5 * tf.reduce_mean((targets - q) ** 2)

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        now, after = tf.unstack(online(batch["observations"]), axis=1)
        q = of_action(now, batch["actions"][:, 0])
        next_values = tf.reduce_max(after, axis=1) * (1 - batch["terminated"])
        return {"value": self.td_loss(q, batch["rewards"][:, 0], next_values, self.discount)}


@dataclass(frozen=True)
class Case5(A3C):
    """A3C with an LSTM, whose state it hands from each rollout to the next."""

    rollout: int = 2
    hidden: tuple[int, ...] = (32,)
    lstm: int = 32

    def recipe(self, task: Task, workers: int | None) -> Recipe:
        optimizer = Adam(linear(2.5e-3, 2.5e-4))
        return dataclasses.replace(super().recipe(task, workers), optimizer=optimizer)

    @staticmethod
    def first_state(state: np.ndarray, new_episode: bool) -> np.ndarray:
        return state

    def batches(self, actor: Actor) -> Iterator[Batch]:
        state, new_episode = actor.state, actor.observation is None
        if new_episode:
            actor.begin_episode()
        actor.state = self.first_state(state, new_episode)
        yield from super().batches(actor)


@dataclass(frozen=True)
class Case6(ACER):
    """ACER with its own rule for the average policy."""

    replay_ratio: float = 1.0

    @staticmethod
    def follow(lagging: np.ndarray, weights: np.ndarray, version: int) -> None:
        lagging = 0.99 * lagging + 0.01 * weights

    def recipe(self, task: Task, workers: int | None) -> Recipe:
        return dataclasses.replace(super().recipe(task, workers), lag=self.follow)


@dataclass(frozen=True)
class Case7(A3C):
    """A3C that works out for itself how much each step counts in the losses."""

    @staticmethod
    def step_shares(mask: np.ndarray) -> np.ndarray:
        return mask / mask.sum()

    def batches(self, actor: Actor) -> Iterator[Batch]:
        for batch in super().batches(actor):
            yield batch | {"shares": np.array(self.step_shares(batch["mask"]), np.float32)}

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        policy, value = online(batch["observations"], batch["state"])
        gain = policies.log_probability(policy, batch["actions"]) * batch["advantages"]
        bonus = self.entropy_weight * policies.entropy(policy, batch["actions"])
        error = batch["returns"] - value[:, 0]
        return {
            "policy": -tf.reduce_sum(batch["shares"] * (gain + bonus)),
            "value": self.value_weight * tf.reduce_sum(batch["shares"] * error * error),
        }


class Revealed(NamedTuple):
    """A case's bug, in words and in its source."""

    explanation: str
    code: Solution

    def __repr__(self) -> str:
        return f"{self.explanation}\n\n{self.code!r}"

    def _repr_markdown_(self) -> str:
        told = f"{self.explanation}\n\n{self.code._repr_markdown_()}"
        return f"<details><summary>The bug</summary>\n\n{told}\n\n</details>"


_EXPLANATIONS: dict[type, str] = {
    Case1: (
        "**A flipped sign.** `policy_loss` returns the quantity that should rise, and the "
        "optimizer lowers whatever it is given. So actions that turned out well become less "
        "probable. The value has a loss of its own, and faithfully predicts the poor results."
    ),
    Case2: (
        "**Broadcasting in the value loss.** `targets` has shape (B,) and `q` has shape (B, 1), so "
        "their difference has shape (B, B): every Q-value against every target. The mean hides the "
        "shape, and each Q-value learns the average target of the minibatch."
    ),
    Case3: (
        "**Truncation treated as termination.** `last_value` gives 0 whenever the episode ends. "
        "After a truncation more rewards would have followed, so the return must bootstrap from "
        "the value of the last observation."
    ),
    Case4: (
        "**A gradient through the target.** `next_values` comes from the network that is being "
        "trained, and nothing stops its gradient. The loss can then fall in two ways: by moving "
        "the prediction towards the target, or the target towards the prediction."
    ),
    Case5: (
        "**LSTM state kept across episodes.** `first_state` hands the state on even when a new "
        "episode begins. In training the agent learns to use what the last episode left there. "
        "When it is evaluated, each episode starts from zeros and that knowledge is gone."
    ),
    Case6: (
        "**An update that is not in place.** `lagging = ...` makes a new array and points a local "
        "name at it. The parameter server's array is untouched, so the average policy network "
        "never moves. ACER then limits every update that leads away from the untrained policy."
    ),
    Case7: (
        "**A mean over the rollout's own length.** `step_shares` divides by the number of real "
        "steps, and that depends on how the episode turned out. A step of a short episode counts "
        "for more than the same step of a long one, so the agent learns as if whatever ends an "
        "episode early happened more often than it does."
    ),
}


def reveal(case: Any) -> Revealed:
    """What is wrong with one of the seven agents, and its source."""
    kind = case if isinstance(case, type) else type(case)
    if kind not in _EXPLANATIONS:
        raise ValueError(f"reveal takes one of Case1 to Case7, as in reveal(Case1), not {case!r}.")
    return Revealed(_EXPLANATIONS[kind], Solution(inspect.getsource(kind)))
