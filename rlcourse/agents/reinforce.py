"""REINFORCE: Williams (1992), "Simple statistical gradient-following algorithms"."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from rlcourse.agents import policies
from rlcourse.agents.signals import means, optional_in_subclasses
from rlcourse.agents.trunks import check_network, policy_head, trunk
from rlcourse.maths import checks
from rlcourse.maths.argument_names import advises_on_names
from rlcourse.maths.clipping import no_clip
from rlcourse.maths.optimizers import Adam
from rlcourse.maths.returns import n_step_returns
from rlcourse.maths.rules import linear
from rlcourse.update.actor import Actor
from rlcourse.update.agent import Function, NetworkFactory, Task, Tensor
from rlcourse.update.experience import Batch, padded
from rlcourse.update.recipe import Chief, Recipe


@advises_on_names
@dataclass(frozen=True)
class Reinforce:
    """REINFORCE, the Monte Carlo policy gradient: one gradient for each whole episode. By default
    the chief accumulates five gradients and applies their mean.

    With `discount=1` its mean gradient is exactly that of the mean return. Below 1, late steps
    count as much as early ones, although their rewards are discounted. With no critic to bootstrap
    from, a return ends at a time limit, and at the end of a piece of `max_length` steps.

    Args:
        discount: The discount factor, gamma, from 0 to 1.
        baseline: Whether to subtract a baseline from each return: a running mean of earlier
            episodes' returns from the same time step.
        max_length: The most environment steps behind one gradient. A longer episode is learned from
            in pieces.
        hidden: The number of units in each hidden layer.
        network: Your own network, in place of the default: a function (observation shape, size of
            the first output) that returns a new Keras model with the policy as its output.
    """

    discount: float = 0.99
    baseline: bool = True
    max_length: int = 1000
    hidden: tuple[int, ...] = (32,)
    network: NetworkFactory | None = None

    continuous: ClassVar[bool] = True

    def __post_init__(self) -> None:
        checks.between("discount", self.discount, 0, 1)
        checks.flag("baseline", self.baseline)
        checks.whole("max_length", self.max_length)
        check_network(self.hidden, self.network)

    def recipe(self, task: Task, workers: int | None) -> Recipe:
        chief = Chief(wait_for=5, reduce="mean")
        return Recipe(no_clip(), Adam(linear(1e-2, 1e-3)), chief, workers=workers or 1)

    def heads(self, task: Task) -> dict[str, int]:
        return {"policy": policies.policy_size(task)}

    def build(self, task: Task) -> keras.Model:
        if self.network is not None:
            return self.network(task.shape, policies.policy_size(task))
        body = trunk(task, self.hidden, "tanh")
        return body.model(policy_head(task, body.features))

    def act(self, scores: np.ndarray, actor: Actor) -> Any:
        return policies.sample(scores, actor)

    def greedy(self, scores: np.ndarray, actor: Actor) -> Any:
        return policies.most_likely(scores, actor)

    def batches(self, actor: Actor) -> Iterator[Batch]:
        episode = actor.rollout(self.max_length)
        steps = len(episode.rewards)
        if not (episode.terminated or episode.truncated or steps == self.max_length):
            return  # the run ended first, so the returns are unknown
        returns = n_step_returns(episode.rewards, self.discount)
        length = 32
        while length < steps:  # pad to one of a few lengths
            length *= 4
        batch = padded(
            length,
            observations=episode.observations[:-1],
            actions=episode.actions,
            rewards=episode.rewards,
            returns=returns,
            advantages=returns - self._baseline(returns, actor) if self.baseline else returns,
        )
        yield batch | {"state": episode.state}

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        policy = online(batch["observations"], batch["state"])
        gain = policies.log_probability(policy, batch["actions"]) * batch["advantages"]
        return {"policy": -tf.reduce_sum(gain * batch["mask"])}

    @optional_in_subclasses
    def signals(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        policy = online(batch["observations"], batch["state"])
        return means(batch["mask"], entropy=policies.entropy(policy, batch["actions"]))

    def _baseline(self, returns: np.ndarray, actor: Actor) -> np.ndarray:
        """It comes from earlier episodes only, so it cannot bias this one's gradient."""
        if len(actor.memory.get("baseline", ())) != self.max_length:
            actor.memory["baseline"] = np.zeros(self.max_length)
        mean = actor.memory["baseline"][: len(returns)]
        before = mean.copy()
        mean += 0.2 * (returns - mean)
        return before
