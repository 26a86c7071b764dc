"""Exercises of lesson 21: the actor's gradient, TD3's losses, tanh squashing and soft targets."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from rlcourse.lessons.checking.cases import assorted, floats
from rlcourse.lessons.checking.compiling import must_compile
from rlcourse.lessons.checking.exercise import define

if TYPE_CHECKING:
    import tensorflow as tf

    from rlcourse.update.agent import Function


def _singles(*arrays: Any) -> tuple[np.ndarray, ...]:
    return tuple(np.array(each, np.float32) for each in arrays)


def _slopes_and_gradients(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    states, weights = rng.integers(1, 4, 2)
    slopes, gradients = rng.integers(-3, 4, states), rng.integers(-2, 3, (states, weights))
    return slopes.astype(float), gradients.astype(float)


@define(
    "21",
    _slopes_and_gradients,
    hints=[
        "Multiply each row of `action_gradients` by its own slope. Then average the rows.",
        "`slopes[:, None]` is a column, and `.mean(axis=0)` averages rows.",
    ],
    mistakes={
        "That is the sum over the states. Take their mean.": lambda slopes, rows: slopes @ rows,
        "The sign is reversed. This is the direction in which Q rises, not a loss's gradient.": (
            lambda slopes, rows: -slopes @ rows / len(slopes)
        ),
        "That gives each column a slope, where each row needs one. Use `slopes[:, None]`.": (
            lambda slopes, rows: (slopes * rows).mean(axis=0)
        ),
        "That multiplies two means. Multiply within each state first, and then average.": (
            lambda slopes, rows: slopes.mean() * rows.mean(axis=0)
        ),
    },
    edge_cases=[
        (floats(-2), floats([1, 1])),
        (floats(-2, 1), floats([1, 1], [-0.5, 1])),
        (floats(0, -0.125, 30), floats([2], [-0.3], [-25])),
        (assorted(2, 14)[1], assorted(14, 13)),
    ],
    unchanged=["slopes", "action_gradients"],
)
def deterministic_gradient(slopes: np.ndarray, action_gradients: np.ndarray) -> np.ndarray:
    return (slopes[:, None] * action_gradients).mean(axis=0)


class _Linear:
    """A network that prints as its formula, so that a failed check can be redone by hand."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    def __call__(self, *inputs: Any) -> Any:
        import tensorflow as tf

        return tf.concat(inputs, axis=1) @ self.matrix

    def __repr__(self) -> str:
        return f"inputs @ {np.asarray(self.matrix, float).round(4).tolist()}"


class _Networks:
    """Like an agent's `online` or `lagging`, where a plain call also reaches the actor."""

    def __init__(self, matrices: dict[str, Any]) -> None:
        self.matrices = matrices

    def __getitem__(self, name: str) -> _Linear:
        return _Linear(self.matrices[name])

    def __call__(self, observations: Any) -> Any:
        return self["actor"](observations)


def _td3_case(online: Any, lagging: Any, columns: Any, discount: float) -> tuple[Any, ...]:
    """The arguments of `td3_losses`, from each network's matrix and the batch's columns."""
    networks = "actor", "critic_1", "critic_2"
    names = "states", "actions", "rewards", "next_states", "terminated", "noise"
    return (
        dict(zip(networks, map(_Linear, _singles(*online)), strict=True)),
        dict(zip(networks, map(_Linear, _singles(*lagging)), strict=True)),
        dict(zip(names, _singles(*columns), strict=True)),
        discount,
    )


def _td3_of(numbers: Callable[..., Any], rows: int, seen: int, size: int, discount: float) -> Any:
    """A case with `rows` transitions, `seen` numbers in a state and `size` in an action."""
    actors, critics = numbers(2, seen, size) / 2, numbers(2, 2, seen + size, 1)
    online, lagging = ([actor, *pair] for actor, pair in zip(actors, critics, strict=True))
    states, next_states = numbers(2, rows, seen)
    actions, noise = numbers(2, rows, size) / 4
    rewards, ends = numbers(2, rows)
    columns = states, actions, rewards, next_states, ends > 1, noise
    return _td3_case(online, lagging, columns, discount)


def _td3_inputs(rng: np.random.Generator) -> tuple[Any, ...]:
    rows, discount = int(rng.integers(1, 4)), float(rng.choice([0.5, 0.9]))
    return _td3_of(lambda *shape: rng.integers(-2, 3, shape), rows, 1, 1, discount)


def _td3_losses_and_gradients(function: Callable[..., Any], *arguments: Any) -> Any:
    """The losses, and each one's gradient for the networks that it trains."""
    import tensorflow as tf

    online, lagging = (
        {name: tf.constant(network.matrix) for name, network in each.items()}
        for each in arguments[:2]
    )
    batch = {name: tf.constant(column) for name, column in arguments[2].items()}
    given = _Networks(online), _Networks(lagging), batch, arguments[3]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(online)
        losses = function(*given)
    if not isinstance(losses, dict) or set(losses) != {"policy", "value"}:
        return losses
    must_compile(function, *given)
    seen = dict(losses)
    for network, weights in online.items():
        loss = "policy" if network == "actor" else "value"
        seen[f"gradient of {loss} by {network}"] = tape.gradient(
            tf.convert_to_tensor(losses[loss]), weights, unconnected_gradients="zero"
        )
    return seen


def _td3_with(slip: str) -> Callable[..., Any]:
    """TD3's losses, with one slip."""

    def mistaken(online: Any, lagging: Any, batch: Any, discount: float) -> Any:
        import tensorflow as tf

        states, next_states = batch["states"], batch["next_states"]
        next_actions = (online if slip == "online actor" else lagging)["actor"](next_states)
        if slip != "no noise":
            next_actions += batch["noise"]
        if slip not in ("no noise", "no clip"):
            next_actions = tf.clip_by_value(next_actions, -1, 1)
        judges = online if slip == "online critics" else lagging
        critics = "critic_1", "critic_2"
        next_1, next_2 = (judges[name](next_states, next_actions) for name in critics)
        if slip != "next column":
            next_1, next_2 = next_1[:, 0], next_2[:, 0]
        next_q = {"first": next_1, "max": tf.maximum(next_1, next_2)}.get(
            slip, tf.minimum(next_1, next_2)
        )
        goes_on = 1.0 if slip == "no end" else 1 - batch["terminated"]
        targets = batch["rewards"] + discount * goes_on * next_q
        q = [online[name](states, batch["actions"]) for name in critics]
        errors = [(each if slip == "column" else each[:, 0]) - targets for each in q]
        squares = [tf.reduce_mean(each**2) for each in errors]
        chosen = batch["actions"] if slip == "stored actions" else online["actor"](states)
        gain = online["critic_1"](states, chosen)
        if slip == "actor's min":
            gain = tf.minimum(gain, online["critic_2"](states, chosen))
        value = {"one critic": squares[0], "half": sum(squares) / 2}.get(slip, sum(squares))
        return {"policy": (1 if slip == "sign" else -1) * tf.reduce_mean(gain), "value": value}

    return mistaken


_ONLINE = [[0.5]], [[1], [2]], [[-1], [1]]


@define(
    "21",
    _td3_inputs,
    hints=[
        "Start from `ddpg_losses`. The policy loss stays as it is.",
        'The next actions are `tf.clip_by_value(lagging["actor"](next_states) + batch["noise"], '
        "-1, 1)`. Give them to both target critics, and take `tf.minimum`.",
        "Both online critics have the same targets. Add their two mean squared errors.",
    ],
    mistakes={
        'The next actions have no noise. Add `batch["noise"]`, and clip.': _td3_with("no noise"),
        "With the noise, a next action can leave its bounds. Clip it to -1 and 1.": (
            _td3_with("no clip")
        ),
        "The next actions come from the online actor. Use `lagging`.": _td3_with("online actor"),
        "The targets come from the online critics. Use `lagging`.": _td3_with("online critics"),
        "The targets use the first critic alone. Take the smaller of the two.": _td3_with("first"),
        "The targets use the larger value. Take the smaller.": _td3_with("max"),
        "A terminal state has no next value. Multiply by `1 - terminated`.": _td3_with("no end"),
        "A critic returns shape (B, 1), and subtracting targets of shape (B,) gives (B, B). Take "
        "`[:, 0]` first.": _td3_with("column"),
        "A target critic returns shape (B, 1), so the targets become (B, B). Take `[:, 0]` of "
        "each.": _td3_with("next column"),
        "Only the first critic learns. Add the second one's error.": _td3_with("one critic"),
        "That averages the two critics' losses. Add them.": _td3_with("half"),
        "The policy loss uses the stored actions, so the actor gets no gradient. Ask the online "
        "actor for new ones.": _td3_with("stored actions"),
        "TD3's actor follows the first critic alone. The minimum is only for the targets.": (
            _td3_with("actor's min")
        ),
        "The policy loss has the wrong sign. It must fall when Q rises.": _td3_with("sign"),
    },
    observe=_td3_losses_and_gradients,
    trials=4,
    tolerance=1e-3,
    edge_cases=[
        _td3_case(
            _ONLINE,
            ([[0.9]], [[3], [2]], [[1], [3]]),
            ([[1]], [[0.25]], [1], [[1]], [0], [[0.3]]),
            0.5,
        ),
        _td3_case(
            _ONLINE,
            ([[0.75]], [[3], [2]], [[1], [3]]),
            ([[1], [-2]], [[0.5], [-1]], [-1, 2], [[-1], [1]], [0, 1], [[-0.5], [0]]),
            1.0,
        ),
        _td3_case(
            ([[12]], [[21], [-14]], [[-30], [0.125]]),
            ([[0.01]], [[3], [20]], [[1], [25]]),
            ([[-11], [15]], [[0], [1]], [-60, 45], [[30], [-25]], [0, 0], [[0.125], [-0.375]]),
            0.125,
        ),
        _td3_case(_ONLINE, _ONLINE, ([[0.125]], [[0]], [0.25], [[0.5]], [1], [[0]]), 0.9),
        _td3_of(lambda *shape: assorted(*shape) / 12, 14, 13, 15, 0.995),
    ],
)
def td3_losses(
    online: "Function", lagging: "Function", batch: dict[str, "tf.Tensor"], discount: float
) -> dict[str, "tf.Tensor"]:
    import tensorflow as tf

    states, next_states = batch["states"], batch["next_states"]
    next_actions = tf.clip_by_value(lagging["actor"](next_states) + batch["noise"], -1, 1)
    next_q_1 = lagging["critic_1"](next_states, next_actions)[:, 0]
    next_q_2 = lagging["critic_2"](next_states, next_actions)[:, 0]
    next_q = tf.minimum(next_q_1, next_q_2)
    targets = batch["rewards"] + discount * (1 - batch["terminated"]) * next_q
    errors_1 = online["critic_1"](states, batch["actions"])[:, 0] - targets
    errors_2 = online["critic_2"](states, batch["actions"])[:, 0] - targets
    return {
        "policy": -tf.reduce_mean(online["critic_1"](states, online["actor"](states))),
        "value": tf.reduce_mean(errors_1**2 + errors_2**2),
    }


def _gaussians(rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    shape = rng.integers(1, 3, 2)
    return _singles(*rng.integers(-2, 3, (3, *shape)) / 2)


def _sample_and_gradients(function: Callable[..., Any], *arguments: Any) -> Any:
    """The sample is of no use to the actor unless gradients pass through it."""
    import tensorflow as tf

    mean, log_std, noise = map(tf.constant, arguments)
    watched = {"mean": mean, "log_std": log_std}
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(watched)
        result = function(mean, log_std, noise)
    if not isinstance(result, tuple | list) or len(result) != 2:
        return result
    must_compile(function, mean, log_std, noise)
    seen = dict(zip(("actions", "log_pi"), map(tf.convert_to_tensor, result), strict=True))
    for name, output in list(seen.items()):
        for by, gradient in tape.gradient(output, watched, unconnected_gradients="zero").items():
            seen[f"gradient of {name} by {by}"] = gradient
    return seen


def _squashed_with(slip: str) -> Callable[..., Any]:
    """A squashed Gaussian's sample and log-density, with one slip."""

    def mistaken(mean: Any, log_std: Any, noise: Any) -> Any:
        import tensorflow as tf

        u = mean + (log_std if slip == "no exp" else tf.exp(log_std)) * noise
        if slip == "stopped":
            u = tf.stop_gradient(u)
        log_slope = 2 * (np.log(2) - u - tf.nn.softplus(-2 * u))
        correction = {
            "no correction": 0.0,
            "added": -log_slope,
            "plain": tf.math.log(1 - tf.tanh(u) ** 2),
            "small constant": tf.math.log(1 - tf.tanh(u) ** 2 + 1e-6),
        }.get(slip, log_slope)
        terms = -0.5 * noise**2 - log_std - 0.5 * np.log(2 * np.pi) - correction
        return tf.tanh(u), terms if slip == "no sum" else tf.reduce_sum(terms, axis=1)

    return mistaken


@define(
    "21",
    _gaussians,
    hints=[
        "`u = mean + tf.exp(log_std) * noise`, and the actions are `tf.tanh(u)`.",
        "The Gaussian's log-density is `-0.5 * noise**2 - log_std - 0.5 * np.log(2 * np.pi)`.",
        "Subtract `2 * (np.log(2) - u - tf.nn.softplus(-2 * u))`, and sum over `axis=1`.",
    ],
    mistakes={
        "That is the density of u, before the tanh. Subtract the logarithm of tanh's slope.": (
            _squashed_with("no correction")
        ),
        "The correction has the wrong sign. Squashing makes the density higher.": (
            _squashed_with("added")
        ),
        "For a large u, `1 - tanh(u)**2` rounds to 0. Use the form with softplus.": (
            _squashed_with("plain")
        ),
        "A small constant keeps the logarithm finite, but it is wrong for a large u. Use the form "
        "with softplus.": _squashed_with("small constant"),
        "The standard deviation is `tf.exp(log_std)`.": _squashed_with("no exp"),
        "Each row is one action, with one log-density. Sum over `axis=1`.": (
            _squashed_with("no sum")
        ),
        "No gradient passes through the sample. Leave out `tf.stop_gradient`.": (
            _squashed_with("stopped")
        ),
    },
    observe=_sample_and_gradients,
    trials=6,
    tolerance=1e-3,
    edge_cases=[
        _singles([[0]], [[0]], [[1]]),
        _singles([[0.5, -1]], [[-1, 0.25]], [[-0.3, 0.5]]),
        _singles([[25], [-30]], [[-20], [2]], [[3.5], [-2.5]]),
        _singles(*assorted(3, 14, 13) / 14),
    ],
)
def squashed_gaussian(
    mean: "tf.Tensor", log_std: "tf.Tensor", noise: "tf.Tensor"
) -> tuple["tf.Tensor", "tf.Tensor"]:
    import tensorflow as tf

    u = mean + tf.exp(log_std) * noise
    log_gaussian = -0.5 * noise**2 - log_std - 0.5 * np.log(2 * np.pi)
    log_slope = 2 * (np.log(2) - u - tf.nn.softplus(-2 * u))
    return tf.tanh(u), tf.reduce_sum(log_gaussian - log_slope, axis=1)


def _soft_inputs(rng: np.random.Generator) -> tuple[Any, ...]:
    rows = rng.integers(1, 4)
    rewards, *later = rng.integers(-2, 6, (4, rows))
    columns = _singles(rewards, rng.random(rows) < 0.3, *later)
    return *columns, float(rng.choice([0.2, 0.5])), float(rng.choice([0.5, 0.9]))


def _on_tensors(function: Callable[..., Any], *arguments: Any) -> Any:
    import tensorflow as tf

    given = (*map(tf.constant, arguments[:5]), *arguments[5:])
    result = function(*given)
    if result is not None:
        must_compile(function, *given)
    return result


def _soft_with(slip: str) -> Callable[..., Any]:
    """Soft targets, with one slip."""

    def mistaken(*arguments: Any) -> Any:
        import tensorflow as tf

        rewards, terminated, q_1, q_2, log_pi, temperature, discount = arguments
        q = (q_1 + q_2) / 2 if slip == "mean" else tf.minimum(q_1, q_2)
        bonus = {"sign": 1, "no bonus": 0}.get(slip, -1) * temperature * log_pi
        weight = discount * (1.0 if slip == "no end" else 1 - terminated)
        return rewards + weight * q + (1.0 if slip == "outside" else weight) * bonus

    return mistaken


@define(
    "21",
    _soft_inputs,
    hints=[
        "The next state's soft value is the smaller critic, minus `temperature * next_log_pi`.",
        "Multiply all of that by `discount * (1 - terminated)`, and add the rewards.",
    ],
    mistakes={
        "The entropy term has the wrong sign. An unlikely action earns more.": _soft_with("sign"),
        "The entropy term is missing. Subtract `temperature * next_log_pi`.": (
            _soft_with("no bonus")
        ),
        "The entropy term belongs to the next state, so it goes inside the bracket, with the "
        "critic's value.": _soft_with("outside"),
        "That averages the critics. Take the smaller.": _soft_with("mean"),
        "A terminal state has no next value. Multiply by `1 - terminated`.": _soft_with("no end"),
    },
    observe=_on_tensors,
    trials=6,
    edge_cases=[
        (*_singles([1], [0], [5], [4], [-1]), 0.2, 0.99),
        (*_singles([-1, 2], [0, 1], [-3, 1], [-2, 1], [0.5, -2]), 1.0, 0.5),
        (*_singles([0, -25], [0, 0], [30, -40], [25, -22], [21, -30]), 15.0, 1.0),
        (*_singles([0.125], [0], [0.3], [0.4], [2]), 0.0, 0.125),
        (*_singles([0], [0], [0], [0], [0.125]), 2.0, 1.0),
        (*_singles(assorted(14), np.arange(14) % 3 == 1, *assorted(4, 14)[1:]), 0.031, 0.995),
    ],
)
def soft_targets(
    rewards: "tf.Tensor",
    terminated: "tf.Tensor",
    next_q_1: "tf.Tensor",
    next_q_2: "tf.Tensor",
    next_log_pi: "tf.Tensor",
    temperature: float,
    discount: float,
) -> "tf.Tensor":
    import tensorflow as tf

    next_values = tf.minimum(next_q_1, next_q_2) - temperature * next_log_pi
    return rewards + discount * (1 - terminated) * next_values


WRITTEN = {
    "PPO needs a probability ratio to reuse its data. DDPG learns from much older transitions with "
    "no ratio at all. Why can it?": (
        "Its critic is given the action. The reward and the next state that follow a state and an "
        "action depend only on the environment, whichever policy chose that action. The next "
        "action in the target is not read from the replay buffer: the target actor chooses it "
        "anew. The policy loss also asks the actor for a new action. So no average is ever taken "
        "over an old policy's choices, and there is nothing to reweight. The old data still "
        "decide at which states and actions the critic is accurate."
    ),
    "DDPG's target has no maximum in it. Why does its critic overestimate all the same? And when "
    "does a second critic not help?": (
        "The actor is trained to find the critic's highest point, so it does the work of the "
        "maximum. It moves to actions where the critic's error happens to be positive. The target "
        "uses the value of those actions, and bootstrapping passes the error on to earlier states. "
        "The smaller of two critics removes only errors that they do not share. Both learn from "
        "the same transitions and the same targets, so where those mislead, as noisy rewards do, "
        "both are too high together."
    ),
    "You multiply every reward by 10, and keep SAC's temperature fixed at 0.2. What happens to the "
    "policy? What would a learned temperature do?": (
        "The best policy depends on Q divided by the temperature. So this is the same as a "
        "temperature of 0.02 with the old rewards: the policy becomes narrower, by about the "
        "square root of 10 on this task, and explores less. A learned temperature aims at an "
        "entropy, which does not depend on the rewards' units. It would settle ten times as high "
        "as before, and the policy would be the same as before."
    ),
}
