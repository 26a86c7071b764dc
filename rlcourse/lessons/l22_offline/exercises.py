"""Exercises of lesson 22: behaviour cloning, compounding error, DAgger, and two offline losses."""

from typing import Any

import numpy as np

from rlcourse.lessons.checking.cases import assorted, floats
from rlcourse.lessons.checking.exercise import define

LossAndGradient = tuple[float, np.ndarray]


def _indices(*entries: int) -> np.ndarray:
    return np.array(entries, int)


def _labelled(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return rng.integers(-2, 4, (2, 3)) * 1.0, rng.integers(0, 3, 2)


def _rescaled(result: LossAndGradient, loss: float = 1, gradient: float = 1) -> LossAndGradient:
    return loss * result[0], gradient * result[1]


def _without_softmax(logits: np.ndarray, actions: np.ndarray) -> LossAndGradient:
    return cloning_loss(logits, actions)[0], -np.eye(logits.shape[1])[actions] / len(actions)


@define(
    "22",
    _labelled,
    hints=[
        "`log_policy = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)` is log π.",
        "`np.eye(logits.shape[1])[actions]` has a one-hot row for each example. The gradient is "
        "π minus that, divided by the number of examples.",
    ],
    mistakes={
        "The loss is a mean, so divide its gradient by the number of examples too.": (
            lambda z, a: _rescaled(cloning_loss(z, a), gradient=len(a))
        ),
        "That is the sum over the examples. Take the mean, in the loss and in the gradient.": (
            lambda z, a: _rescaled(cloning_loss(z, a), len(a), len(a))
        ),
        "The gradient has the wrong sign. It is π minus the one-hot row.": (
            lambda z, a: _rescaled(cloning_loss(z, a), gradient=-1)
        ),
        "The loss has the wrong sign. It is minus log π, which is never negative.": (
            lambda z, a: _rescaled(cloning_loss(z, a), loss=-1)
        ),
        "The gradient lacks π. Every logit is in the log-sum-exp, so each has a gradient.": (
            _without_softmax
        ),
    },
    edge_cases=[
        (floats([np.log(2), 0, 0]), _indices(0)),
        (floats([0, 0], [0, 0]), _indices(1, 1)),
        (floats([-3, -1.5], [0.25, -2]), _indices(0, 1)),
        (floats([40, -30, 0], [-45, -50, -41]), _indices(1, 2)),
        (floats([900, 898]), _indices(0)),
        (assorted(12, 7), np.arange(12) % 7),
        (assorted(2, 14) / 10, _indices(13, 4)),
    ],
    unchanged=["logits", "actions"],
)
def cloning_loss(logits: np.ndarray, actions: np.ndarray) -> tuple[float, np.ndarray]:
    log_policy = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    one_hot = np.eye(logits.shape[1])[actions]
    loss = -np.sum(one_hot * log_policy) / len(actions)
    return loss, (np.exp(log_policy) - one_hot) / len(actions)


def _chances(rng: np.random.Generator) -> tuple[float, float, int]:
    epsilon, recovery = rng.choice([0.1, 0.2, 0.5]), rng.choice([0.0, 0.25, 0.5, 1.0])
    return float(epsilon), float(recovery), int(rng.integers(2, 5))


def _only_the_last(epsilon: float, recovery: float, horizon: int) -> float:
    return steps_off(epsilon, recovery, horizon) - steps_off(epsilon, recovery, horizon - 1)


@define(
    "22",
    _chances,
    hints=[
        "Keep two numbers: the probability of being off the line, and the sum of those so far.",
        "In each of the `horizon` passes, first update the probability and then add it to the sum.",
    ],
    mistakes={
        "That is only the last probability. Add up all of them.": _only_the_last,
        "`recovery` is unused.": lambda epsilon, _, horizon: steps_off(epsilon, 0, horizon),
        "The sum is one term short. It runs from t = 1 to T, and includes both.": (
            lambda epsilon, recovery, horizon: steps_off(epsilon, recovery, horizon - 1)
        ),
        "A car that is off the line stays off with probability `1 - recovery`.": (
            lambda epsilon, recovery, horizon: steps_off(epsilon, 1 - recovery, horizon)
        ),
    },
    edge_cases=[
        (0.1, 0.0, 3),
        (0.1, 0.9, 3),
        (0.25, 0.5, 1),
        (0.0, 0.5, 4),
        (1.0, 1.0, 5),
        (1.0, 0.0, 2),
        (0.003, 0.004, 150),
        (0.97, 0.35, 30),
    ],
)
def steps_off(epsilon: float, recovery: float, horizon: int) -> float:
    off, total = 0.0, 0.0
    for _ in range(horizon):
        off = (1 - off) * epsilon + off * (1 - recovery)
        total += off
    return total


def _round_of_dagger(rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    expert, states = rng.permutation(5), rng.integers(0, 5, 2)
    return states, expert[states], rng.integers(0, 5, 3), expert


@define(
    "22",
    _round_of_dagger,
    hints=[
        "`expert[visited]` is the expert's action in each visited state.",
        "`np.concatenate([old, new])` joins two arrays. Do that for the states and for the labels.",
    ],
    mistakes={
        "The old examples are lost. DAgger keeps them, and adds the new ones.": (
            lambda states, labels, visited, expert: (visited, expert[visited])
        ),
        "Put the new examples after the old ones.": lambda states, labels, visited, expert: (
            np.append(visited, states),
            np.append(expert[visited], labels),
        ),
        "That adds all of `expert`. Look up its action for each visited state.": (
            lambda states, labels, visited, expert: (
                np.append(states, visited),
                np.append(labels, expert),
            )
        ),
        "Those labels are the states themselves. Look each one up in `expert`.": (
            lambda states, labels, visited, expert: (
                np.append(states, visited),
                np.append(labels, visited),
            )
        ),
    },
    edge_cases=[
        (_indices(1), _indices(1), _indices(1, 0, 0), _indices(2, 1, 0)),
        (_indices(), _indices(), _indices(1), _indices(0, 3)),
        (_indices(2, 0, 2), _indices(1, 4, 0), _indices(0, 2), _indices(3, 3, 1)),
        (np.arange(14)[::-1], np.arange(14) * 5 % 14, np.arange(30) * 7 % 24, np.arange(24)[::-1]),
    ],
    unchanged=["visited", "expert"],
)
def aggregate(
    states: np.ndarray, labels: np.ndarray, visited: np.ndarray, expert: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    new_labels = expert[visited]
    return np.concatenate([states, visited]), np.concatenate([labels, new_labels])


def _next_values(rng: np.random.Generator) -> tuple[Any, ...]:
    seen = np.array([rng.permutation(4) < rng.integers(1, 4) for _ in range(2)])
    rewards, next_q = rng.integers(0, 3, 2) * 1.0, rng.integers(-6, 9, (2, 4)) * 1.0
    return rewards, next_q, seen, float(rng.choice([0.5, 0.9]))


@define(
    "22",
    _next_values,
    hints=[
        "`np.where(seen, next_q, -np.inf)` keeps the unseen actions out of the maximum.",
        "Take the maximum of each row, with `axis=1`. Then discount it and add the reward.",
    ],
    mistakes={
        "`seen` is unused, so the maximum still reads the unseen actions.": (
            lambda r, q, seen, d: r + d * q.max(axis=1)
        ),
        "An unseen action counts as 0, which wins if the seen ones are negative. Use `-np.inf`.": (
            lambda r, q, seen, d: r + d * (q * seen).max(axis=1)
        ),
        "That is the maximum of all the rows. Take each row's, with `axis=1`.": (
            lambda r, q, seen, d: r + d * q[seen].max()
        ),
        "`discount` is unused.": lambda r, q, seen, d: seen_targets(r, q, seen, 1.0),
    },
    edge_cases=[
        (floats(1), floats([4, 5, 20]), np.array([[True, True, False]]), 0.9),
        (floats(0), floats([-2, -1]), np.array([[True, False]]), 0.5),
        (floats(-2.5, 30), floats([3, 3], [0.25, -4]), np.ones((2, 2), bool), 1.0),
        (floats(0.25, 0), floats([-4000, 1], [9000, 2500]), np.eye(2, dtype=bool), 0.1),
        (floats(1, 2), floats([-1.5], [2]), np.ones((2, 1), bool), 0.9),
        (assorted(12), assorted(12, 14), np.arange(168).reshape(12, 14) % 5 > 1, 0.995),
    ],
    unchanged=["rewards", "next_q", "seen"],
)
def seen_targets(
    rewards: np.ndarray, next_q: np.ndarray, seen: np.ndarray, discount: float
) -> np.ndarray:
    return rewards + discount * np.where(seen, next_q, -np.inf).max(axis=1)


def _transitions(rng: np.random.Generator) -> tuple[Any, ...]:
    return *_labelled(rng), rng.integers(-2, 6, 2) * 1.0, float(rng.choice([0.1, 0.5, 2.0]))


def _penalty_in_one_part(
    q: np.ndarray, actions: np.ndarray, targets: np.ndarray, weights: tuple[float, float]
) -> LossAndGradient:
    """With one weight in the loss, and another in the gradient."""
    for_loss, for_gradient = (cql_loss(q, actions, targets, weight) for weight in weights)
    return for_loss[0], for_gradient[1]


def _nothing_pushed_up(
    q: np.ndarray, actions: np.ndarray, targets: np.ndarray, weight: float
) -> LossAndGradient:
    loss, gradient = cql_loss(q, actions, targets, weight)
    one_hot = np.eye(q.shape[1])[actions] / len(actions)
    return loss + weight * np.sum(one_hot * q), gradient + weight * one_hot


def _td_gradient_reversed(
    q: np.ndarray, actions: np.ndarray, targets: np.ndarray, weight: float
) -> LossAndGradient:
    loss, gradient = cql_loss(q, actions, targets, weight)
    return loss, gradient - 2 * cql_loss(q, actions, targets, 0)[1]


def _without_the_half(
    q: np.ndarray, actions: np.ndarray, targets: np.ndarray, weight: float
) -> LossAndGradient:
    loss, gradient = cql_loss(q, actions, targets, weight)
    return loss + cql_loss(q, actions, targets, 0)[0], gradient


@define(
    "22",
    _transitions,
    hints=[
        "The TD loss and its gradient are those of `td_loss`. Only the action taken has one.",
        "The penalty and its gradient are those of exercise 1, with `q` for the logits. Multiply "
        "both by `weight`, and add them.",
    ],
    mistakes={
        "The penalty has the wrong sign. That would raise the unseen actions' values.": (
            lambda q, a, y, weight: cql_loss(q, a, y, -weight)
        ),
        "`weight` is unused.": lambda q, a, y, weight: cql_loss(q, a, y, 1.0),
        "The loss is right, but the gradient lacks the penalty's part.": (
            lambda q, a, y, weight: _penalty_in_one_part(q, a, y, (weight, 0))
        ),
        "The penalty's gradient must be multiplied by `weight` too.": (
            lambda q, a, y, weight: _penalty_in_one_part(q, a, y, (weight, 1))
        ),
        "The penalty is only the log-sum-exp. Subtract the value of the action taken.": (
            _nothing_pushed_up
        ),
        "The TD loss's gradient has the wrong sign. It is Q - y, which is minus the TD error.": (
            _td_gradient_reversed
        ),
        "The TD loss is half the mean squared TD error.": _without_the_half,
        "The loss is a mean, so divide its gradient by the number of transitions too.": (
            lambda q, a, y, weight: _rescaled(cql_loss(q, a, y, weight), gradient=len(a))
        ),
    },
    edge_cases=[
        (floats([1, 1, 1 + np.log(2)]), _indices(0), floats(2), 2.0),
        (floats([1, 1], [0, 0]), _indices(1, 1), floats(-2, 0), 0.0),
        (floats([5, 0.5]), _indices(0), floats(5.25), 0.1),
        (floats([-3, -1.5], [0.25, -2]), _indices(0, 1), floats(-0.5, -2.25), 0.003),
        (floats([900, -30, 0], [-45, -50, -41]), _indices(1, 2), floats(-29, 30), 40.0),
        (assorted(12, 7), np.arange(12) % 7, assorted(12), 0.5),
        (assorted(2, 14) / 10, _indices(13, 4), floats(0.3, 0), 1.0),
    ],
    unchanged=["q", "actions", "targets"],
)
def cql_loss(
    q: np.ndarray, actions: np.ndarray, targets: np.ndarray, weight: float
) -> tuple[float, np.ndarray]:
    one_hot = np.eye(q.shape[1])[actions]
    taken = np.sum(one_hot * q, axis=1)
    errors = targets - taken
    log_sum_exp = np.logaddexp.reduce(q, axis=1)
    softmax = np.exp(q - log_sum_exp[:, None])
    loss = np.mean(errors**2 / 2 + weight * (log_sum_exp - taken))
    gradient = -errors[:, None] * one_hot + weight * (softmax - one_hot)
    return loss, gradient / len(actions)


WRITTEN = {
    "You cannot ask the expert about the learner's states, but you can record new demonstrations. "
    "Would you record ten times as many perfect ones, or push the expert's car sideways now and "
    "then? Why?": (
        "Push the car. More perfect demonstrations repeat the same states, and say nothing about "
        "those that the learner reaches after a mistake. After a push the expert shows how to "
        "recover, so the data cover those states, as DAgger's do. The label must be the expert's "
        "own action, and not the push. It helps only as far as the pushes resemble the learner's "
        "mistakes."
    ),
    "Lesson 02's DQN also overestimates some actions. Why does that seldom grow without bound "
    "while the agent keeps collecting data?": (
        "An overestimated action becomes the greedy one, so the agent takes it. The transition "
        "enters the replay buffer, its TD error is negative, and the value comes down. With fixed "
        "data the action is never tried and has no term in the loss. The maximum in the TD target "
        "still reads it, so the error is copied to other values and nothing corrects it."
    ),
    "A colleague trains several agents on a hospital's records, and wants to use the one with the "
    "highest predicted value. What is wrong with that, and what would you check?": (
        "The predicted value is the agent's own estimate, and extrapolation error raises it, so "
        "the rule favours the agent whose error is largest. In this lesson the highest prediction "
        "belonged to the worst policy. Check the predictions against the largest possible return "
        "and against the returns in the records, and count how often the greedy action is one "
        "that the records hardly contain. Such checks can reject a policy, but cannot prove it "
        "good. That takes off-policy evaluation, and in the end a careful trial."
    ),
}
