"""Signals: numbers that say how learning is going, from the same compiled call as the gradients.

An agent's `signals(online, lagging, batch)` returns named scalars, and each becomes a column of
`run.updates`. No gradient is taken of them. Those about the step are in `update/gauge.py`.
"""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from rlcourse.agents import policies
from rlcourse.agents.policies import masked_mean
from rlcourse.update.agent import Tensor

Signals = dict[str, Tensor]


def of_policy(policy: Tensor, actions: Tensor, mask: Tensor) -> Signals:
    return {"entropy": masked_mean(policies.entropy(policy, actions), mask)}


def of_critic(name: str, estimates: Tensor, targets: Tensor, mask: Tensor) -> Signals:
    """`name` says what is estimated: "value" or "q"."""
    return {
        "explained_variance": explained_variance(estimates, targets, mask),
        "td_error": masked_mean(tf.abs(targets - estimates), mask),
        f"mean_{name}": masked_mean(estimates, mask),
    }


def explained_variance(estimates: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """1 - Var(targets - estimates) / Var(targets). It is 1 for a critic that is right up to a
    constant, 0 for one that says the same everywhere, and NaN if the targets are all equal."""
    spread = _variance(targets, mask)
    return tf.where(spread > 0, 1 - _variance(targets - estimates, mask) / spread, float("nan"))


def _variance(values: Tensor, mask: Tensor) -> Tensor:
    # Measured from one of them, equal values give exactly 0. From their rounded mean they may not.
    values -= tf.reduce_max(tf.where(mask > 0, values, values.dtype.min))
    return masked_mean((values - masked_mean(values, mask)) ** 2, mask)


def where_they_fit(signals: Callable[..., Signals]) -> Callable[..., Signals]:
    """A subclass may have other outputs or batches. Then it goes without these signals."""

    @functools.wraps(signals)
    def tried(*arguments: Any) -> Signals:
        try:
            return signals(*arguments)
        except Exception:
            return {}

    return tried
