"""The critic's curve over actions with the policy on it, before and after one real update."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
import numpy as np
from matplotlib.ticker import MaxNLocator

from rlcourse.lessons.l21_continuous import regulator
from rlcourse.maths import checks
from rlcourse.views.canvas import View
from rlcourse.views.style import COLOURS

if TYPE_CHECKING:
    from rlcourse.runs.run import Run

__all__ = ["CriticAndActor"]

UPDATES = 1, 21, 61, 101, 201, 401, 801
SHOWN_STATES = -0.6, 0.0, 0.6
STATES = np.linspace(-1, 1, 41)
ACTIONS = np.linspace(-0.995, 0.995, 399)  # a squashed Gaussian has no density on its bounds
QUANTILES = np.array([NormalDist().inv_cdf(p) for p in np.linspace(0.1, 0.9, 9)])

EXACT: dict[str, Any] = {"color": COLOURS["ink"], "ls": "--", "lw": 1.3, "label": "exact"}
BEFORE: dict[str, Any] = {
    "color": COLOURS["stale"],
    "lw": 5,
    "alpha": 0.4,
    "zorder": 1,
    "label": "before",
}
CRITIC: dict[str, Any] = {"color": COLOURS["value"], "lw": 2, "label": "critic, after"}
ACTOR: dict[str, Any] = {"color": COLOURS["policy"], "lw": 2, "label": "actor, after"}


@dataclass(frozen=True)
class Reading:
    """What the networks say under one version of the weights. Each row is one of STATES."""

    q: np.ndarray  # at each of ACTIONS, by the critic that the actor follows
    actor: np.ndarray  # the action, or a Gaussian's mean and log standard deviation

    def value(self, row: int, actions: Any) -> Any:
        return np.interp(actions, ACTIONS, self.q[row])

    def quantiles(self, row: int) -> np.ndarray:
        mean, log_std = self.actor[row]
        return np.tanh(mean + np.exp(log_std) * QUANTILES)

    def density(self, row: int) -> np.ndarray:
        mean, log_std = self.actor[row]
        noise = (np.arctanh(ACTIONS) - mean) / np.exp(log_std)
        return np.exp(-0.5 * noise**2 - log_std) / np.sqrt(2 * np.pi) / (1 - ACTIONS**2)


class CriticAndActor(View):
    """Some updates of a run of DDPG, TD3 or SAC on `Regulator()`, beside the exact answer.

    It opens on the latest of its updates that is no later than `start`.
    """

    def __init__(self, run: "Run", start: int = 201) -> None:
        _check(run)
        checks.whole("start", start, least=0)
        self.run, self.soft = run, getattr(run.agent, "squashed", False)
        last = run.updates.rows - 1
        updates = [index for index in UPDATES if index < last] + [last]
        self._readings: dict[int, tuple[Reading, Reading]] = {}
        opening = max((index for index in updates if index <= start), default=updates[0])
        controls = {
            "update": widgets.SelectionSlider(options=updates, value=opening),
            "state": widgets.SelectionSlider(options=SHOWN_STATES, value=SHOWN_STATES[-1]),
        }
        grid = {"height_ratios": (3, 1), "wspace": 0.06}
        layout: dict[str, Any] = {"size": (8.5, 4.2), "gridspec_kw": grid, "sharex": "col"}
        super().__init__(self._draw, controls, rows=2, columns=2, **layout)

    def readings(self, index: int) -> tuple[Reading, Reading]:
        """Before and after this update."""
        if index not in self._readings:
            update = self.run.update(index)
            before, after = map(self._read, (update.weights_before, update.weights_after))
            self._readings[index] = before, after
        return self._readings[index]

    def _read(self, weights: np.ndarray) -> Reading:
        states, actions = (x.reshape(-1, 1) for x in np.meshgrid(STATES, ACTIONS, indexing="ij"))
        outputs = self.run.outputs(states, weights, actions=actions)
        q, actor = outputs["critic_1"], outputs["policy" if self.soft else "action"]
        if self.soft:
            q = np.minimum(q, outputs["critic_2"])
        return Reading(q.reshape(len(STATES), -1), actor[:: len(ACTIONS)])

    def _draw(self, axes: Any, update: int, state: float) -> str:
        before, after = self.readings(update)
        row = row_of(state)
        temperature = float(self.run.updates.temperature[update]) if self.soft else 0.0
        (critic, actor), (critic_change, actor_change) = axes

        exact = regulator.exact_q(state, ACTIONS, temperature)
        critic.plot(ACTIONS, after.q[row], **CRITIC)
        critic.plot(ACTIONS, before.q[row], **BEFORE)
        critic.plot(ACTIONS, exact, **EXACT)
        top = ACTIONS[exact.argmax()] if self.soft else float(regulator.best_action(state))
        critic.vlines(top, exact.min(), exact.max(), COLOURS["neutral"], ":", lw=1)
        beside = {"xytext": (4, 0), "textcoords": "offset points", "fontsize": 9}
        critic.annotate("best action", (top, exact.min()), **beside)
        critic.set_title(f"The critic, in state {state:g}", fontsize=10)
        shown = np.concatenate([exact, before.q[row], after.q[row]])
        critic.set_ylim(shown.min() - 0.05 * np.ptp(shown), shown.max() + 0.25 * np.ptp(shown))
        _draw_change(critic_change, ACTIONS, after.q[row] - before.q[row], COLOURS["value"])

        if self.soft:
            words = _draw_gaussian(critic, actor, actor_change, before, after, row, temperature)
        else:
            words = _draw_deterministic(critic, actor, actor_change, before, after, row)
        if not self.figure.legends:
            self._frame(axes)
        return (
            f"Update {update}. {words} For the best action, {top:z.2f}, the critic's value goes "
            f"from {before.value(row, top):z.3f} to {after.value(row, top):z.3f}. The exact value "
            f"is {exact.max():z.2f}."
        )

    def _frame(self, axes: Any) -> None:
        (critic, actor), (critic_change, actor_change) = axes
        critic.set(ylabel="soft Q(s, a)" if self.soft else "Q(s, a)", xlim=(-1.05, 1.05))
        actor.set(ylabel="density π(a | s)" if self.soft else "action μ(s)", xlim=(-1.05, 1.05))
        critic_change.set(xlabel="action a", ylabel="change")
        actor_change.set(xlabel="action a" if self.soft else "state s", ylabel="change")
        for ax in axes.flat:
            ax.set_xticks([-1, -0.5, 0, 0.5, 1])
            ax.yaxis.set_label_coords(-0.19, 0.5)  # leaves room for wider numbers later
        for ax in axes[1]:
            ax.yaxis.set_major_locator(MaxNLocator(3, symmetric=True))
        after, before, exact = critic.get_legend_handles_labels()[0]
        handles = [before, after, actor.get_legend_handles_labels()[0][0], exact]
        self.figure.legend(
            handles=handles, loc="outside upper center", ncols=4, frameon=False, fontsize=9
        )


def row_of(state: float) -> int:
    return int(np.abs(STATES - state).argmin())


def _draw_deterministic(
    critic: Any, actor: Any, change: Any, before: Reading, after: Reading, row: int
) -> str:
    old, new = before.actor[:, 0], after.actor[:, 0]
    critic.plot(new[row], after.value(row, new[row]), "o", color=COLOURS["policy"], ms=8)
    _label(critic, "the actor's action", new[row], after.value(row, new[row]))

    actor.plot(STATES, new, **ACTOR)
    actor.plot(STATES, old, **BEFORE)
    actor.plot(STATES, regulator.best_action(STATES), **EXACT)
    actor.plot(STATES[row], new[row], "o", color=COLOURS["policy"], ms=8)
    actor.set_ylim(-1.05, 1.05)
    actor.set_title("The actor, in every state", fontsize=10)
    _draw_change(change, STATES, new - old, COLOURS["policy"])

    if np.array_equal(old, new):
        return "This update leaves the actor as it is."
    return f"The actor's action moves by {new[row] - old[row]:+z.4f}, to {new[row]:z.3f}."


def _draw_gaussian(
    critic: Any,
    actor: Any,
    change: Any,
    before: Reading,
    after: Reading,
    row: int,
    temperature: float,
) -> str:
    old, new = before.quantiles(row), after.quantiles(row)
    critic.plot(new, after.value(row, new), "o", color=COLOURS["policy"], ms=5)
    middle = len(new) // 2
    _label(critic, "the actor's actions", new[middle], after.value(row, new[middle]))

    best = regulator.best_density(STATES[row], ACTIONS, temperature)
    densities = before.density(row), after.density(row)
    actor.fill_between(ACTIONS, densities[1], color=COLOURS["policy"], alpha=0.12, lw=0)
    actor.plot(ACTIONS, densities[1], **ACTOR)
    actor.plot(ACTIONS, densities[0], **BEFORE)
    actor.plot(ACTIONS, best, **EXACT)
    actor.set_ylim(0, 1.1 * np.max([best, *densities]))
    actor.set_title(f"The actor, at temperature {temperature:.2g}", fontsize=10)
    _draw_change(change, ACTIONS, densities[1] - densities[0], COLOURS["policy"])

    old_std, new_std = np.exp([before.actor[row, 1], after.actor[row, 1]])
    return (
        f"The median action moves from {old[middle]:z.3f} to {new[middle]:z.3f}, and σ from "
        f"{old_std:.3f} to {new_std:.3f}."
    )


def _draw_change(ax: Any, x: np.ndarray, change: np.ndarray, colour: str) -> None:
    """After minus before, on a scale of its own."""
    ax.axhline(0, color=COLOURS["neutral"], lw=0.8)
    ax.fill_between(x, change, color=colour, alpha=0.25, lw=0)
    ax.plot(x, change, color=colour, lw=1.5)
    limit = max(1.2 * np.abs(change).max(), 0.0012)
    ax.set_ylim(-limit, limit)


def _label(ax: Any, words: str, action: float, value: float) -> None:
    """Above all the curves, with a line down to the point."""
    line = {"arrowstyle": "-", "color": COLOURS["policy"], "lw": 0.8, "shrinkB": 5}
    place = {
        "xytext": (np.clip(action + 0.25, -0.6, 0.6), 0.93),
        "textcoords": ("data", "axes fraction"),
    }
    ax.annotate(words, (action, value), ha="center", fontsize=9, arrowprops=line, **place)


def _check(run: Any) -> None:
    example = "Pass a run of DDPG, TD3 or SAC on Regulator()."
    if not hasattr(run, "updates"):
        raise TypeError(f"run must be what rl.train returns, not {type(run).__name__}. {example}")
    if "Regulator" not in run.env_name or run.task.actions != 1:
        raise ValueError(f"The exact answer is for one position of the regulator. {example}")
    if not any(layer.startswith("critic_1/") for layer in run.layout):
        raise ValueError(f'{run.name!r} has no network named "critic_1". {example}')
    if run.agent.discount != regulator.DISCOUNT:
        raise ValueError(f"The exact answer is for discount=0.9, not {run.agent.discount}.")
    if run.updates.rows < 2:
        raise ValueError(f"{run.name!r} has hardly left its warm-up. Train it for more steps.")
