"""Signals: numbers that say how learning is going, from the same compiled call as the gradients.

An agent's `signals(online, lagging, batch)` returns named scalars, and each becomes a column of
`run.updates`. No gradient is taken of them. Those about the step are in `update/gauge.py`.
"""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from rlcourse.update.agent import Tensor

Signals = dict[str, Tensor]


def means(mask: Tensor, **columns: Tensor) -> Signals:
    """Each column's mean over the real samples. In one sum, since each sum takes its own time."""
    stacked = tf.stack([tf.reshape(each * mask, [-1]) for each in (mask, *columns.values())])
    count, *totals = tf.unstack(tf.reduce_sum(stacked, axis=1))
    return {name: total / count for name, total in zip(columns, totals, strict=True)}


def of_critic(
    name: str, estimates: Tensor, targets: Tensor, mask: Tensor, **more: Tensor
) -> Signals:
    """How well a critic fits, and the means of `more`. `name` is "value" or "q".

    The explained variance is 1 - Var(targets - estimates) / Var(targets). It is 1 for a critic that
    is right up to a constant, 0 for one that says the same everywhere, and NaN for equal targets.
    """
    errors = targets - estimates
    # Measured from one real sample's own, equal targets give a variance of exactly 0. Two things
    # here slow XLA much: indexing with [one], and finding `one` from the mask alone.
    one = tf.argmax(tf.reshape(mask * (1 + tf.abs(errors)), [-1]))
    t, e = (each - tf.gather(tf.reshape(each, [-1]), one) for each in (targets, errors))
    more |= {"td_error": tf.abs(errors), f"mean_{name}": estimates}
    found = means(mask, t=t, tt=t * t, e=e, ee=e * e, **more)
    spread, left = (found.pop(2 * x) - found.pop(x) ** 2 for x in "te")
    return found | {"explained_variance": tf.where(spread > 0, 1 - left / spread, float("nan"))}


def where_they_fit(signals: Callable[..., Signals]) -> Callable[..., Signals]:
    """A subclass may have other outputs or batches. Then it goes without these signals."""

    @functools.wraps(signals)
    def tried(*arguments: Any) -> Signals:
        try:
            return signals(*arguments)
        except Exception:
            return {}

    return tried
