"""Decide whether an answer is really wrong, without the checks' cases or their comparison.

Each exercise has a generator of all that its text in the notebook allows: many sizes and scales,
with zeros, ties and fractions. An answer is wrong if it differs from the solution on any of them.
"""

import copy
import functools
import warnings

import numpy as np

from rlcourse.lessons.l19_prediction.corridor import Corridor, Ranked
from rlcourse.lessons.l20_trust_regions.stand_ins import search_case
from rlcourse.lessons.l21_continuous.exercises import _Linear


class Draw:
    def __init__(self, rng):
        self.rng = rng

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def whole(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def size(self, low=1):
        return self.whole(low, self.pick(low + 2, low + 4, 24))

    def array(self, *shape):
        normal = self.rng.normal(size=shape)
        small = self.rng.integers(-2, 3, shape).astype(float)
        return self.pick(
            normal, 0.2 * normal, 20 * normal, -3 * abs(normal), small, small, 0 * small
        )

    def arrays(self, count, *shape):
        return [self.array(*shape) for _ in range(count)]

    def nonzero(self, size):
        return x if (x := self.array(size)).any() else self.nonzero(size)

    def number(self):
        return float(self.array(1)[0])

    def positive(self):
        return self.pick(1.0, 2.0, 5.0, float(np.exp(self.rng.uniform(-3.5, 4))))

    def share(self):
        return self.pick(0.5, 1.0, self.rng.uniform(0.001, 1), self.rng.uniform(0.9, 1))

    def flag(self):
        return self.pick(False, True)

    def indices(self, size, count):
        return self.rng.integers(count, size=size)

    def policy(self, size):
        weights = np.exp(self.rng.uniform(0, self.pick(0.1, 2, 6, 14), size))
        return weights / weights.sum()

    def turns(self):
        return self.indices(self.pick(1, 3) * self.size(), self.size()).tolist()


def single(*arrays):
    return [each.astype(np.float32) for each in arrays]


def bellman_sweep(d, n, m):
    chances = d.rng.dirichlet(np.ones(n + 1), (n, m))[..., :n]
    return d.array(n, m), d.pick(chances, chances.round()), d.array(n, m), d.share()


def window(d, n, m):
    cells, row, column = d.rng.choice(list(".GF"), (n, m)), d.whole(0, n - 1), d.whole(0, m - 1)
    cells[row, column] = "A"
    return ["".join(line) for line in cells], row, column


def add_to_buffer(d, n, m):
    shapes = [d.pick((d.size(),), (d.size(), m)) for _ in range(n)]
    return [[d.array(*shape) for shape in shapes] for _ in range(2)]


def degrees_between(d, n, m):
    a = d.nonzero(n)
    return a, d.pick(d.nonzero(n), d.positive() * a, -d.positive() * a)


def clip_trunk(d, n, m):
    start = d.whole(0, n - 1)
    return d.array(n), slice(start, d.whole(start + 1, n)), d.positive()


def gaussian_ratio(d, n, m):
    action, std, old_std = d.number(), d.positive(), d.positive()
    mean, old_mean = (action + each * d.rng.uniform(-4, 4) for each in (std, old_std))
    return action, mean, std, old_mean, old_std


def combine_gradients(d, n, m):
    gradients = d.array(n, m)
    near = d.rng.uniform(0.98, 1.02) * np.linalg.norm(gradients.mean(axis=0)) or 1.0
    return gradients, d.pick("sum", "mean"), d.pick(np.inf, d.positive(), near)


def cap_value(d, n, m):
    policy = d.array(n)
    near = d.rng.uniform(0.98, 1.02) * policy[::-1]
    return ({"policy": policy, "value": d.pick(d.array(n), d.array(n), near)},)


def steady_speed(d, n, m):
    steps = d.indices(n + 2, d.pick(2, 20, 500)).cumsum()
    return steps, d.positive() * d.rng.uniform(0.01, 1, n + 2).cumsum()


def retrace_targets(d, n, m):
    ratios = np.array([d.positive() for _ in range(n)])
    return *d.arrays(3, n), ratios, d.share(), d.number(), d.pick(0.0, d.positive(), d.positive())


def vtrace_targets(d, n, m):
    ratios = np.array([d.positive() for _ in range(n)])
    rho_cut, c_cut = (d.pick(low, np.inf, d.positive(), d.positive()) for low in (1.0, 0.0))
    return *d.arrays(2, n), ratios, d.share(), d.number(), rho_cut, c_cut


def impala_losses(d, n, m):
    mask = np.arange(n) < d.whole(1, n)
    columns = single(mask * d.array(n), mask * d.share(), mask)
    batch = dict(zip(("rewards", "discounts", "mask"), columns, strict=True))
    batch["actions"] = np.int32(d.indices(n, m + 1))
    rho = mask * np.array([d.positive() for _ in range(n)])
    arrays = single(np.clip(d.array(n, m + 1), -25, 25), *d.arrays(3, n), rho)
    return *arrays, batch, d.positive(), d.pick(0.0, d.share(), 3 * d.positive())


def shrink_frame(d, n, m):
    factor = d.pick(1, 2, 3, 4, 12)
    frame = d.rng.integers(0, d.pick(2, 256), (n * factor, m * factor, d.whole(1, 4)), np.uint8)
    return d.pick(frame, frame, frame / 255), factor


def two_layers(d, n, m):
    hidden, outputs = d.size(), d.size()
    weights = [d.array(m, hidden), d.array(hidden), d.array(hidden, outputs), d.array(outputs)]
    return d.pick(d.array(m), d.array(n, m)), weights


def imagine(d, n, m):
    mix = d.rng.normal(size=m)
    return lambda state, action: mix * state + action, d.array(m), d.indices(n, 2)


def good_enough(d, n, m):
    n = d.pick(n, m, n + m)
    returns = d.pick(1, 64) * (8 * d.array(n)).round() / 8  # eighths add up exactly
    near = float(returns[-m:].mean()) + d.pick(0, 0, 0.001, -0.001, 0.3, -0.3)
    return returns.tolist(), m, d.pick(near, near, d.number())


def policy_entropy(d, n, m):
    rows = np.array([d.policy(m + 1) for _ in range(n)])
    rows[:, 1:] *= d.rng.random((n, m)) < d.pick(0.5, 1)
    return (rows / rows.sum(axis=1, keepdims=True),)


def losing_choice(d, n, m):
    actions, spread = d.size(2), d.pick(0.02, 0.5)
    entropies = np.log(actions) * d.rng.uniform(0.5 - spread, 0.5 + spread, d.pick(n, m, n + m))
    return entropies.tolist(), actions, m


def prioritised_loss(d, n, m):
    q, targets, weights = single(d.array(n, m), d.array(n), np.array([d.share() for _ in range(n)]))
    return q, np.int32(d.indices(n, m)), targets, weights


def find_row(d, n, m):
    rows = d.pick(1, 1 / 1024) * (8 * abs(d.array(2 ** d.whole(0, 6)))).round()  # sums are exact
    rows[d.whole(0, len(rows) - 1)] += d.pick(1, 1 / 1024)
    levels = [rows.reshape(2**k, -1).sum(axis=1) for k in range(len(rows).bit_length())]
    borders = (rows.cumsum() - rows)[rows > 0]
    return levels, float(d.pick(d.rng.uniform(0, rows.sum()), d.rng.choice(borders)))


def grpo_loss(d, n, m):
    then = -abs(d.rng.normal(0, 3, (n, m))) - 4
    now = -abs(then + d.pick(0.1, 0.5, 1.5) * d.rng.normal(size=(n, m)))
    mask = np.arange(m) <= d.indices(n, m)[:, None]
    divisors = d.pick(mask.sum(axis=1), np.full(n, d.positive()))
    return *single(now, then, d.array(n, m), mask, divisors), 0.6 * d.share()


def share_clipped(d, n, m):
    width, noise = 0.6 * d.share(), d.rng.normal(size=n)
    near_an_edge = 1 + d.pick(width, -width) + 0.01 * noise
    return d.pick(np.exp(0.1 * noise), np.exp(2 * noise), near_an_edge), d.array(n), width


def upper_bounds(d, n, m):
    counts = 1.0 + d.indices(n + 1, d.pick(1, 5, 5000))
    return d.rng.integers(0, counts + 1) / counts, counts, d.pick(0.0, d.positive(), d.positive())


def beta_posterior(d, n, m):
    counts = 1.0 * d.indices(n + 1, d.pick(2, 5, 5000))
    return 1.0 * d.rng.integers(0, counts + 1), counts


def episode_backups(d, n, m):
    steps, ends = d.size(), d.flag()
    states, actions = d.indices(steps + 1, n).tolist(), d.indices(steps, m).tolist()
    episode = [
        (states[t], actions[t], d.number(), states[t + 1], ends and t == steps - 1)
        for t in range(steps)
    ]
    return d.array(n, m), episode, abs(d.array(steps)), d.pick(0.0, d.positive()), d.share()


def rnd_loss(d, n, m):
    outputs = d.size()
    return d.array(n, m), d.array(m, outputs), d.array(n, outputs)


def two_log_policies(d, size):
    return np.log(d.policy(size)), np.log(d.policy(size))


def preference_pairs(d, n, m):
    chosen = d.indices(m, n + 1)
    rejected = (chosen + 1 + d.indices(m, n)) % (n + 1)
    return *two_log_policies(d, n + 1), chosen, rejected, d.pick(1, 1, 10) * d.positive()


def solve_policy_values(d, n, m):
    _, transitions, rewards, discount = bellman_sweep(d, n, m)
    return np.array([d.policy(m) for _ in range(n)]), transitions, rewards, 0.99 * discount


def td_lambda(d, n, m):
    episode = d.indices(n + 1, m), d.array(n)
    return d.array(m), *episode, d.share(), d.share(), d.pick(0.0, d.share(), d.share())


def sarsa(d, n, m):
    q = d.array(n + 1, 2)
    task = Corridor(d.array(n + 1), d.size()), d.pick(q, np.sort(q)), Ranked(d.flag())
    return *task, m, d.share(), d.share()


def surrogate_and_kl(d, n, m):
    new, old = np.array([[d.policy(m + 1) for _ in range(n)] for _ in "ab"])
    return new, old, d.indices(n, m + 1), d.array(n), d.policy(n)


def natural_step(d, n, m):
    root = d.rng.normal(size=(n, n))
    fisher = d.positive() * (root @ root.T / n + 0.1 * np.eye(n))
    return d.pick(1, 1, 0.01) * d.nonzero(n), fisher, d.pick(0.1, 1) * d.positive()


def trpo_update(d, n, m):
    kl_from, gain_from = (d.pick(-0.5, d.whole(-1, 11) + 0.5) for _ in "ab")
    case = search_case(
        d.array(n), *natural_step(d, n, m), kl_from, gain_from, d.number(), d.pick(0.002, 1, 30)
    )
    *_, measure, bound = case
    measure.surrogate = d.pick(*[measure.surrogate] * 5, (d.number(), 0, 0))
    measure.kl = d.pick(*[measure.kl] * 5, (bound, 0))
    return case


def td3_losses(d, n, m):
    size = d.size()
    shapes = {"actor": (m, size), "critic_1": (m + size, 1), "critic_2": (m + size, 1)}
    online, lagging = (
        {name: _Linear(np.float32(d.array(*shape))) for name, shape in shapes.items()} for _ in "ab"
    )
    actions, noise = d.rng.uniform(-1, 1, (n, size)), d.rng.uniform(-0.5, 0.5, (n, size))
    columns = single(*d.arrays(2, n, m), actions, noise, d.array(n), d.indices(n, 2))
    names = "states", "next_states", "actions", "noise", "rewards", "terminated"
    return online, lagging, dict(zip(names, columns, strict=True)), d.share()


def squashed_gaussian(d, n, m):
    return single(d.array(n, m), np.clip(d.array(n, m), -20, 2), d.rng.normal(size=(n, m)))


def soft_targets(d, n, m):
    columns = single(d.array(n), d.indices(n, 2), *d.arrays(3, n))
    return *columns, d.pick(0.0, d.share(), d.positive()), d.share()


# By exercise: (a Draw, two sizes) -> arguments.
DOMAINS = {
    "discounted_return": lambda d, n, m: (d.array(n).tolist(), d.share()),
    "descend": lambda d, n, m: (*d.arrays(2, n), d.positive() / 10),
    "staleness": lambda d, n, m: (read := d.pick(0, n, 999 * n), read + d.pick(0, m, 30 * m)),
    "bellman_sweep": bellman_sweep,
    "table_backup": lambda d, n, m: (
        (d.number(), d.number(), d.array(n), d.flag(), d.share(), d.share())
    ),
    "boltzmann_probabilities": lambda d, n, m: (d.array(n), d.pick(0.001, d.positive())),
    "running_mean": lambda d, n, m: (d.array(n), m),
    "dqn_targets": lambda d, n, m: (d.array(n), d.array(n, m), 1.0 * d.indices(n, 2), d.share()),
    "double_value": lambda d, n, m: d.arrays(2, n, m),
    "dueling_q": lambda d, n, m: (d.array(n, 1), d.array(n, m)),
    "soft_step": lambda d, n, m: (*d.arrays(2, n), d.pick(0.0, d.share(), d.share())),
    "window": window,
    "last_frames": lambda d, n, m: (d.array(n, d.size()), m),
    "lstm_step": lambda d, n, m: (d.array(4 * n), d.array(n)),
    "loss_mask": lambda d, n, m: (1.0 * (np.arange(n) < m), d.flag(), d.whole(0, n)),
    "returns_to_go": lambda d, n, m: (d.array(n).tolist(),),
    "reinforce_loss": lambda d, n, m: (
        (*single(d.array(n, 4)), np.int32(d.indices(n, 4)), *single(d.array(n)))
    ),
    "add_to_buffer": add_to_buffer,
    "subtract_baseline": lambda d, n, m: (d.array(n), d.indices(n, m), d.array(m)),
    "clip_then_add": lambda d, n, m: (
        {name: d.array(n) for name in ["policy", "value", "entropy"][: d.whole(1, 3)]},
        d.positive(),
    ),
    "degrees_between": degrees_between,
    "clip_trunk": clip_trunk,
    "hidden_weight": lambda d, n, m: (abs(d.number()), abs(d.number()), d.positive()),
    "staleness_of_turns": lambda d, n, m: (d.turns(),),
    "delayed_descent": lambda d, n, m: (d.pick(1, 3) * d.share(), n - 1, d.pick(1, 2) * m - 1),
    "useful_share": lambda d, n, m: (d.array(n), d.nonzero(n)),
    "scale_or_drop": lambda d, n, m: (d.array(n), d.whole(0, d.pick(10, 10, 60))),
    "racing_counter": lambda d, n, m: (d.turns(),),
    "collision_share": lambda d, n, m: (
        d.pick(1, 1e-6) * d.array(n + 1, m) * (d.rng.random((n + 1, m)) < d.pick(0.2, 0.5, 1)),
    ),
    "steps_by_owner": lambda d, n, m: (
        [d.pick(1, -1) * d.positive() for _ in range(n)],
        d.indices(n, m).tolist(),
    ),
    "steady_speed": steady_speed,
    "gaussian_ratio": gaussian_ratio,
    "clipped_objective": lambda d, n, m: (
        (np.array([d.positive() * d.share() for _ in range(n)]), d.array(n), 0.6 * d.share())
    ),
    "combine_gradients": combine_gradients,
    "rmsprop_steps": lambda d, n, m: (
        (d.array(n).tolist(), d.positive(), d.pick(1e-7, d.positive()))
    ),
    "retrace_targets": retrace_targets,
    "correction_weight": lambda d, n, m: (d.policy(n + 1), d.policy(n + 1), d.positive()),
    "kl_from_average": lambda d, n, m: (d.policy(n + 1), d.policy(n + 1)),
    "project_direction": lambda d, n, m: (d.array(n), d.nonzero(n), abs(d.number())),
    "shrink_frame": shrink_frame,
    "convolved_side": lambda d, n, m: (n + d.whole(0, d.pick(3, 200)), n, m),
    "blended_advantages": lambda d, n, m: (
        (d.array(n), d.array(n + 1), d.share(), d.pick(0.0, d.share(), d.share()))
    ),
    "entry_sizes": lambda d, n, m: (abs(d.array(n)), 1 + d.indices(n, d.pick(5, 5000))),
    "training_pairs": lambda d, n, m: (d.array(n + 1, m), d.indices(n, 2)),
    "two_layers": two_layers,
    "imagine": imagine,
    "good_enough": good_enough,
    "repaired_policy_loss": lambda d, n, m: single(-abs(d.array(n)), d.array(n)),
    "repaired_value_loss": lambda d, n, m: single(d.array(n, 1), d.array(n)),
    "repaired_last_value": lambda d, n, m: (d.number(), d.flag(), d.flag()),
    "repaired_td_loss": lambda d, n, m: (*single(*d.arrays(3, n)), d.share()),
    "repaired_first_state": lambda d, n, m: (d.array(n), d.flag()),
    "repaired_follow": lambda d, n, m: (*single(d.array(n), d.pick(1, 20) * d.array(n)), m - 1),
    "repaired_step_shares": lambda d, n, m: single(np.arange(n) < m),
    "boat_step": lambda d, n, m: (d.number(), d.number(), d.whole(0, 2)),
    "cap_value": cap_value,
    "elite_episodes": lambda d, n, m: (d.array(n).tolist(), d.whole(1, n)),
    "seeds_needed": lambda d, n, m: (d.array(n + 1), 1.0137 * d.positive()),
    "policy_entropy": policy_entropy,
    "policy_movement": lambda d, n, m: tuple(
        np.array([[d.policy(m + 1) for _ in range(n)] for _ in "ab"])
    ),
    "explained_variance": lambda d, n, m: (
        np.append(x := d.array(n), x[0] + d.positive()),
        d.array(n + 1),
    ),
    "losing_choice": losing_choice,
    "replay_priorities": lambda d, n, m: (
        (d.array(n), d.pick(0.0, d.share(), d.share()), d.pick(0.0, 0.001, d.positive()))
    ),
    "resting_value": lambda d, n, m: [d.pick(0.0, d.share(), d.share()) for _ in "pa"],
    "importance_weights": lambda d, n, m: (
        (d.pick(1, 1, 1e-5) * d.policy(n), d.pick(0.0, d.share(), d.share()))
    ),
    "prioritised_loss": prioritised_loss,
    "find_row": find_row,
    "group_advantages": lambda d, n, m: (
        d.pick(d.array(n), 1.0 * d.indices(n, 2), np.ones(n), np.full(n, 0.1)),
    ),
    "grpo_loss": grpo_loss,
    "effective_samples": lambda d, n, m: (np.array([d.positive() for _ in range(n)]),),
    "share_clipped": share_clipped,
    "bradley_terry_loss": lambda d, n, m: (d.pick(1, 1, 20) * d.array(n), d.array(n)),
    "regularised_optimum": lambda d, n, m: (d.policy(n), d.array(n), d.pick(0.001, d.positive())),
    "rlhf_gradient": lambda d, n, m: (
        (*two_log_policies(d, n), d.array(n), d.indices(m, n), d.positive())
    ),
    "dpo_loss": preference_pairs,
    "dpo_gradient": preference_pairs,
    "ratios_from_logits": lambda d, n, m: (*d.arrays(2, n, m + 1), d.indices(n, m + 1)),
    "vtrace_targets": vtrace_targets,
    "impala_losses": impala_losses,
    "deterministic_gradient": lambda d, n, m: (d.array(n), d.array(n, m)),
    "td3_losses": td3_losses,
    "squashed_gaussian": squashed_gaussian,
    "soft_targets": soft_targets,
    "in_between_policy": lambda d, n, m: (
        *np.array([[d.policy(m + 1) for _ in range(n)] for _ in "ab"]),
        d.positive(),
    ),
    "cumulative_regret": lambda d, n, m: (
        d.rng.random(n + 1).round(d.pick(0, 1, 9)),
        d.indices(d.pick(1, 5) * m, n + 1),
    ),
    "upper_bounds": upper_bounds,
    "beta_posterior": beta_posterior,
    "episode_backups": episode_backups,
    "rnd_loss": rnd_loss,
    "solve_policy_values": solve_policy_values,
    "n_step_targets": lambda d, n, m: (*d.arrays(2, n), d.share(), m),
    "lambda_returns": lambda d, n, m: (*d.arrays(2, n), d.share(), d.pick(0.0, d.share())),
    "td_lambda": td_lambda,
    "sarsa": sarsa,
    "surrogate_and_kl": surrogate_and_kl,
    "fisher_matrix": lambda d, n, m: (d.array(n, m), d.policy(n)),
    "natural_step": natural_step,
    "fisher_vector_product": lambda d, n, m: (
        (d.array(n, m), d.policy(n), d.array(m), d.pick(0.0, d.share(), d.positive()))
    ),
    "trpo_update": trpo_update,
    "cloning_loss": lambda d, n, m: (d.pick(1, 1, 100) * d.array(n, m + 1), d.indices(n, m + 1)),
    "steps_off": lambda d, n, m: (
        *(d.pick(0.0, d.share(), d.share(), 0.01 * d.share()) for _ in "ex"),
        d.pick(1, 5) * n,
    ),
    "aggregate": lambda d, n, m: (
        (d.indices(n - 1, m), d.indices(n - 1, 30), d.indices(d.size(), m), d.indices(m, 30))
    ),
    "seen_targets": lambda d, n, m: (
        d.array(n),
        d.array(n, m),
        (d.rng.random((n, m)) < 0.4) | np.eye(m, dtype=bool)[d.indices(n, m)],
        d.share(),
    ),
    "cql_loss": lambda d, n, m: (
        d.pick(1, 1, 100) * d.array(n, m + 1),
        d.indices(n, m + 1),
        d.array(n),
        d.pick(0.0, d.positive(), d.positive()),
    ),
}


def _is_a_best_pick(result, online, lagging):
    rows = zip(result, online, lagging, strict=True)
    return all(np.ndim(r) == 0 and r in rates[picks == max(picks)] for r, picks, rates in rows)


def _is_an_elite(result, returns, keep):
    best = sorted(returns)[::-1][:keep]
    return (
        min(result) >= 0 and len(set(result)) == keep and [returns[int(i)] for i in result] == best
    )


# Where the text allows several results.
EITHER = {"double_value": _is_a_best_pick, "elite_episodes": _is_an_elite}


# A standard deviation of exp(-10) in place of a smaller one moves no result by this much.
COARSE = {"squashed_gaussian": 1e-3}


class Oracle:
    def __init__(self, exercise, count):
        self.exercise = exercise
        draw = Draw(np.random.default_rng(1))
        self.inputs = [DOMAINS[exercise.name](draw, draw.size(), draw.size()) for _ in range(count)]
        self.truth = functools.cache(lambda i: self._call(exercise.answer, i)[0])
        self.order = list(range(count))
        names = exercise.answer.__code__.co_varnames
        self.kept = [names.index(name) for name in exercise.unchanged]

    def counterexample(self, function):
        """Arguments on which `function` is wrong, or None."""
        with warnings.catch_warnings(action="ignore"):
            for place, i in enumerate(self.order):
                if not self._is_right(function, i):
                    self.order.insert(0, self.order.pop(place))  # it may well catch the next too
                    return self.inputs[i]
        return None

    def _call(self, function, i):
        given, observe = copy.deepcopy(self.inputs[i]), self.exercise.observe
        return observe(function, *given) if observe else function(*given), given

    def _is_right(self, function, i):
        truth, arguments = self.truth(i), self.inputs[i]
        try:
            result, given = self._call(function, i)
            if not all(_same(given[k], arguments[k]) for k in self.kept):
                return False
            either = EITHER.get(self.exercise.name)
            if either:
                return either(result, *arguments)
            return _same(result, truth, COARSE.get(self.exercise.name, 1e-5))
        except Exception:
            return False


def _same(a, b, within=1e-5):
    if a is None or b is None or isinstance(b, str):
        return type(a) is type(b) and a == b
    if isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key], within) for key in b)
    if isinstance(b, list | tuple) and not all(isinstance(each, int | float) for each in b):
        return len(a) == len(b) and all(_same(x, y, within) for x, y in zip(a, b, strict=True))
    a, b = np.asarray(a, float), np.asarray(b, float)
    return a.shape == b.shape and bool((abs(a - b) <= within + 1e-4 * abs(b)).all())
