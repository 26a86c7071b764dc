"""What the browser gets once: the numbers of every update, so that stepping needs no kernel."""

from typing import Any

import numpy as np

from rlcourse.maths.falls import worst_fall
from rlcourse.maths.optimizers import Optimizers, each_of
from rlcourse.maths.rules import Rule, name_of
from rlcourse.recording.external_loop import counts_steps
from rlcourse.update.columns import COUNTS, TIMES
from rlcourse.update.server import STATUSES
from rlcourse.views.handed import Run
from rlcourse.views.inspector import geometry
from rlcourse.views.inspector.curves import column_curve, learning_curve
from rlcourse.views.inspector.network import parts_of

_COPIED = (
    "worker", "staleness", "version_acted", "version_read", "version_base", "version", "steps",
    "buffered", "buffer_norm", "rate", "step_norm", "sum_norm", "clipped_norm",
    *(f"time_{name}" for name in TIMES),
)  # fmt: skip
# Counts, and times, whose differences are drawn: an exported page must not round them.
EXACT = (*COUNTS, "staleness", *(f"time_{name}" for name in TIMES))
_OTHER_RULE = {"shared_clip": "separate_clip", "separate_clip": "shared_clip"}


def limit_of(clip: object) -> float | None:
    """The threshold of a built-in clip rule."""
    known = isinstance(clip, Rule) and clip.name in _OTHER_RULE
    return float(clip.arguments[0]) if known and isinstance(clip, Rule) else None


def plotted(run: Run) -> list[str]:
    """The columns that the curve panel offers: the agent's signals, then a few that any run has."""
    updates = run.updates
    losses = [f"{name}_loss" for name in updates.losses]
    known = [n for n in ("sum_norm", "step_norm", "staleness") if not np.isnan(updates[n]).all()]
    lag = ["policy_lag"] if (_lags(run) > 0).any() else []
    return [*updates.signals, *losses, *known, *lag]


def _lags(run: Run) -> np.ndarray:
    """The policy lag where workers send experience. Elsewhere it only counts a rollout's reuse."""
    sent = np.zeros(run.updates.rows, bool)
    for first, recipe in run.recipes.items():
        sent[first:] = recipe.send == "experience"
    return run.updates.policy_lag * sent


def columns(run: Run) -> dict[str, np.ndarray]:
    """One number an update in each. Vector k is loss k's gradient; the last is the clipped one."""
    updates = run.updates
    products, losses = updates.inner_products, len(updates.losses)
    table = {name: updates[name] for name in _COPIED}
    table["status"] = np.select([updates.status == name for name in STATUSES], range(3))

    points, outside = geometry.in_plane(products, losses)
    unit = np.eye(losses + 1)
    total, clipped = unit[:-1].sum(axis=0), unit[-1]
    for k in range(losses + 1):
        table |= {f"x{k}": points[:, k, 0], f"y{k}": points[:, k, 1], f"outside{k}": outside[:, k]}
        table[f"norm{k}"] = geometry.length(unit[k], products)
        table |= {f"layer{k}_{j}": each for j, each in enumerate(updates.layer_norms[:, k].T)}
    table["sum_x"], table["sum_y"] = (total @ points).T
    table["turned"] = geometry.angle(total, products, clipped)
    larger = np.maximum(np.maximum(table["sum_norm"], table["clipped_norm"]), 1e-30)
    changed = geometry.length(total - clipped, products) / larger
    table["changed"] = np.where(changed > 3e-3, changed, 0)  # below is rounding
    if losses > 1:
        first, second = geometry.largest_two(products, losses)
        table["angle"] = geometry.angle(first, products, second)

    limits, separate = np.zeros(updates.rows), np.zeros(updates.rows, bool)
    for first, recipe in run.recipes.items():
        limits[first:] = limit_of(recipe.clip) or 0
        separate[first:] = name_of(recipe.clip).startswith("separate_clip(")
    if losses > 1 and limits.any():
        factors = np.zeros((updates.rows, losses + 1))
        for limit in np.unique(limits[limits > 0]):
            for was_separate in (False, True):
                rows = (limits == limit) & (separate == was_separate)
                among_losses = products[rows, :-1, :-1]
                factors[rows, :-1] = geometry.combination(among_losses, limit, not was_separate)
        table["other_x"], table["other_y"] = np.einsum("rk,rkc->cr", factors, points)
        table["other_norm"] = geometry.length(factors, products)
        table["other_angle"] = geometry.angle(factors, products, clipped)
    return table


def summary(run: Run, table: dict[str, np.ndarray], signals: list[str]) -> dict[str, Any]:
    """What does not change from one update to the next. `signals` are the columns to plot."""
    updates = run.updates
    fall, branch = worst_fall(run.episode_steps, run.episode_returns), run.branch
    networks = run._recording.layout.networks
    return {
        "name": run.name,
        "rows": updates.rows,
        "columns": list(table),
        "losses": updates.losses,
        "layers": updates.layers,
        "network": parts_of(updates.layer_norms[:, :-1], updates.layers, networks),
        "workers": run.recipe.workers,
        "optimizer": _optimizer_name(run.recipe.optimizer),
        "optimizers": run._recording.optimizers,
        "countsSteps": not run.own_loop or counts_steps(updates),
        "ownLoop": run.own_loop,
        "opens": bool(run.openable),
        "seconds": type(run.runner).__name__ != "Simulated",
        "rules": [_rules(first, recipe) for first, recipe in run.recipes.items()],
        "jumps": {
            "Stalest": _largest(table["staleness"] + _lags(run)),
            "Most clipped": _largest(table["changed"]),
            "Most conflicting": _largest(table.get("angle")),
            "Largest change of policy": _largest(updates.get("kl", updates.get("changed_actions"))),
            "Worst fall": fall and min(int((updates.steps <= fall.start).sum()), updates.rows - 1),
        },
        "steps": run.steps,
        "curve": learning_curve(run),
        "signals": [column_curve(name, updates.steps, updates[name]) for name in signals],
        "fall": fall and fall._asdict(),
        "branch": branch and {"steps": int(branch[1]), "exact": bool(branch[2])},
    }


def _largest(column: np.ndarray | None) -> int | None:
    """The update with the largest measured value, if any is above 0."""
    return int(np.nanargmax(column)) if column is not None and (column > 0).any() else None


def _rules(first: int, recipe: Any) -> dict[str, Any]:
    """What holds from update `first` on: a resumed, changed or forked run has several recipes."""
    clip, limit = recipe.clip, limit_of(recipe.clip)
    return {
        "first": first,
        "clip": name_of(clip),
        "limit": limit,
        "other": limit and f"{_OTHER_RULE[clip.name]}({clip.arguments[0]})",
        "waitFor": recipe.chief.wait_for,
        "sendsExperience": recipe.send == "experience",
        "synchronous": recipe.synchronous,
        "reduce": recipe.chief.reduce,
        "optimizer": _optimizer_name(recipe.optimizer),
    }


def _optimizer_name(optimizers: Optimizers) -> str:
    names = (getattr(each, "__name__", type(each).__name__) for each in each_of(optimizers))
    return "/".join(dict.fromkeys(names))
