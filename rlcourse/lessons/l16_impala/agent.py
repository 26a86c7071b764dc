"""The notebook's agent, with type annotations, for the stored experiments.

A test holds that each definition here is the same code as the notebook's.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

import rlcourse as rl
from rlcourse.lessons.l16_impala.exercises import impala_losses as my_losses
from rlcourse.update.actor import Actor
from rlcourse.update.agent import Function, Task, Tensor
from rlcourse.update.experience import Batch
from rlcourse.update.recipe import Recipe


@dataclass(frozen=True)
class Sender(rl.A3C):
    send: str = "experience"
    continuous = False

    def recipe(self, task: Task, workers: int | None) -> Recipe:
        return replace(super().recipe(task, workers), send=self.send)  # type: ignore[arg-type]

    def batches(self, actor: Actor) -> Iterator[Batch]:
        rollout = actor.rollout(self.rollout)
        discounts = np.full(len(rollout.rewards), float(self.discount))
        if rollout.terminated:
            discounts[-1] = 0.0
        steps = rl.padded(
            self.rollout,
            actions=rollout.actions,
            rewards=self.reward_scale * rollout.rewards,
            discounts=discounts,
            behaviour=actor.predict(rollout)[0][:-1],
        )
        seen = rl.padded(self.rollout + 1, observations=rollout.observations)
        yield seen | steps | {"state": rollout.state}


def vtrace_in_tf(values: Tensor, rho: Tensor, c: Tensor, batch: Batch) -> Tensor:
    """T + 1 targets from T + 1 values. The last target is the last value."""
    errors = rho * (batch["rewards"] + batch["discounts"] * values[1:] - values[:-1])
    decays = batch["discounts"] * c
    corrections = [0.0]
    for error, decay in zip(tf.unstack(errors[::-1]), tf.unstack(decays[::-1]), strict=True):
        corrections.append(error + decay * corrections[-1])
    return values + tf.stack(corrections[::-1])


@dataclass(frozen=True)
class IMPALA(Sender):
    rho_cut: float = 1.0
    c_cut: float = 1.0

    def truncate(self, ratios: Tensor) -> tuple[Any, Any]:
        return tf.minimum(ratios, self.rho_cut), self.lam * tf.minimum(ratios, self.c_cut)

    def explain(self, online: Function, lagging: Function, batch: Batch) -> Batch:
        logits, values = online(batch["observations"], batch["state"])
        log_ratios = tf.nn.log_softmax(logits[:-1]) - tf.nn.log_softmax(batch["behaviour"])
        ratios = tf.exp(tf.gather(log_ratios, batch["actions"], batch_dims=1))
        rho, c = (each * batch["mask"] for each in self.truncate(ratios))
        targets = vtrace_in_tf(values[:, 0], rho, c, batch)
        found = {"ratios": ratios, "rho": rho, "values": values[:-1, 0]}
        return found | {"targets": targets[:-1], "next_targets": targets[1:]}

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        logits, _ = online(batch["observations"], batch["state"])
        found = self.explain(online, lagging, batch)
        columns = found["values"], found["targets"], found["next_targets"], found["rho"]
        return my_losses(logits[:-1], *columns, batch, self.value_weight, self.entropy_weight)


class Uncorrected(IMPALA):
    def truncate(self, ratios: Tensor) -> tuple[Any, Any]:
        return 1.0, 1.0
