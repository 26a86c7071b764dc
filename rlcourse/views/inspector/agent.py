"""What one update did to the agent, sample by sample.

One step moves a probability by about a thousandth, which no bar from 0 to 1 can show. So every
change is sent as a number of its own, to be drawn on a scale of its own.
"""

from typing import Any

import numpy as np

from rlcourse.maths.distributions import log_probability, log_softmax
from rlcourse.recording.effect import Effect
from rlcourse.views.inspector.scenes import Scenes, rounded

MOST_SAMPLES = 1000  # that are drawn; the counts are of all
_MOST_ROWS, _MOST_DIMENSIONS, _POINTS = 8, 8, 33
_DIVERGED = "The network has diverged: its outputs on this batch are too large to draw."


def agent(effect: Effect, scenes: Scenes, sample: int) -> dict[str, Any]:
    """The whole batch in brief and, under "block", the samples round `sample` in full."""
    outputs = (*effect.before.values(), *effect.after.values())
    if not all(np.isfinite(each).all() for each in outputs):
        raise ValueError(_DIVERGED)
    if not (samples := len(effect.observations)):
        raise ValueError("This batch has no samples.")
    drawn = min(samples, MOST_SAMPLES)
    first = min(sample, drawn - 1) // scenes.at_once * scenes.at_once
    block = slice(first, min(first + scenes.at_once, drawn))
    taken = None if effect.actions is None or effect.continuous else effect.actions.astype(int)
    if taken is not None:
        taken = taken.ravel() if taken.size == samples else None
    chosen = (
        effect.actions[block].tolist() if effect.parts > 1 and effect.actions is not None else None
    )
    return _batch(effect, taken) | {
        "samples": samples,
        "drawn": drawn,
        "actions": None if taken is None else taken[:drawn].tolist(),
        "block": {
            "first": first,
            "end": block.stop,
            "scenes": scenes(effect.observations[block], effect.normalised),
            "tables": _tables(effect, block, taken),
            "choices": chosen,
            "gaussians": _gaussians(effect, block),
        },
    }


def _batch(effect: Effect, taken: np.ndarray | None) -> dict[str, Any]:
    """How the action taken fared in each sample, against what its advantage asked for."""
    if effect.has_policy and effect.actions is not None:
        before, after = _log_probabilities(effect, taken)
        gains = after - before  # what the policy loss weighs by the advantage
        # Densities in several dimensions differ by orders of magnitude, so theirs is in per cent.
        relative = 100 * np.expm1(gains.clip(max=50))
        changes = relative if effect.continuous else np.exp(after) - np.exp(before)
        of, size = "density" if effect.continuous else "probability", effect.kl
    elif "q" in effect.before and taken is not None:
        moves = effect.after["q"].astype(float) - effect.before["q"]
        gains = changes = moves[np.arange(len(moves)), taken]
        of, size = "Q", effect.changed_actions
    else:
        return {"of": None}
    brief = {"of": of, "size": float(np.nan_to_num(size or 0)), "rose": int((changes > 0).sum())}
    brief["changes"] = rounded(changes[:MOST_SAMPLES], 3)
    if effect.advantages is None:
        return brief
    asked = np.nan_to_num(effect.advantages).astype(float)
    signs = {"positive": asked > 0, "negative": asked < 0}
    return brief | {
        "advantages": rounded(asked[:MOST_SAMPLES], 3),
        "balance": int(np.sign(asked @ gains)),
        "counts": {
            name: {
                "all": int(rows.sum()),
                "rose": int((changes[rows] > 0).sum()),
                "fell": int((changes[rows] < 0).sum()),
            }
            for name, rows in signs.items()
        },
    }


def _log_probabilities(effect: Effect, taken: np.ndarray | None) -> np.ndarray:
    """(2, N), less a constant if continuous. The probabilities themselves may round to 0."""
    policies = np.array([effect.before["policy"], effect.after["policy"]], float)
    if not effect.continuous:
        actions: Any = taken if effect.parts == 1 else effect.actions
        return log_probability(policies, actions[None], effect.parts)
    means, logs = np.split(policies, 2, axis=2)
    if np.abs(logs).max() > 100:
        raise ValueError(_DIVERGED)
    z = (np.asarray(effect.samples).reshape(means.shape[1:]) - means) * np.exp(-logs)
    return (-0.5 * z * z - logs).sum(axis=2)


def _tables(effect: Effect, block: slice, taken: np.ndarray | None) -> list[dict[str, Any]]:
    """One table for each head: its outputs before the step, and their changes."""
    heads = {
        name: np.array([effect.before[name], effect.after[name]], float)  # (2, N, size)
        for name in effect.before
        if not (name == "policy" and effect.has_policy and effect.continuous)
    }
    most = max(_MOST_ROWS // max(sum(each.shape[2] > 1 for each in heads.values()), 1), 2)
    tables = []
    for name, outputs in heads.items():
        if logits := name == "policy" and effect.has_policy:
            outputs = np.exp(log_softmax(outputs, effect.parts))
        legal = np.ones(outputs.shape[1:], bool)
        if effect.legal is not None and outputs.shape[2] == effect.legal.shape[1]:
            legal, outputs = effect.legal, outputs * effect.legal
        before, changes = outputs[0], outputs[1] - outputs[0]
        span = (0, 1) if logits else (min(outputs.min(), 0), max(outputs.max(), 0))
        table = {
            "name": "probability" if logits else "Q" if name == "q" else name,
            "size": before.shape[1],
            "byAction": taken is not None and (logits or (name == "q" and before.shape[1] > 1)),
            "span": rounded(span, 3),
            "largestChange": rounded(np.abs(changes).max(), 3),
        }
        before, changes, legal = before[block], changes[block], legal[block]
        rows = None
        if logits and effect.parts > 1 and effect.actions is not None:  # each part's choice
            width = before.shape[1] // effect.parts
            rows = (effect.actions[block] + width * np.arange(effect.parts))[:, :most]
            table |= {"size": effect.parts, "width": width}
        elif before.shape[1] > most:  # keep the highest, and always the action taken
            rank = np.where(legal, before, -np.inf)
            if table["byAction"] and taken is not None:
                rank[np.arange(len(rank)), taken[block]] = np.inf
            rows = np.sort(np.argsort(-rank, axis=1)[:, :most], axis=1)
        if rows is not None:
            before, changes, legal = (
                np.take_along_axis(x, rows, 1) for x in (before, changes, legal)
            )
            table["rows"] = rows.tolist()
        if not legal.all():
            table["legal"] = legal.astype(int).tolist()
        tables.append(table | {"before": rounded(before, 6), "changes": rounded(changes, 3)})
    return tables


def _gaussians(effect: Effect, block: slice) -> dict[str, Any] | None:
    """Each dimension's Gaussian before and after, and the difference between the two densities."""
    if not (effect.continuous and effect.has_policy) or (samples := effect.samples) is None:
        return None
    policies = np.array([effect.before["policy"], effect.after["policy"]], float)
    means, logs = (each[..., :_MOST_DIMENSIONS] for each in np.split(policies, 2, axis=2))
    deviations = np.exp(logs)
    actions = samples.reshape(len(samples), -1)[:, :_MOST_DIMENSIONS]
    low, high = (means - 3.2 * deviations).min(axis=0), (means + 3.2 * deviations).max(axis=0)
    axes = [np.minimum(low, actions).min(axis=0), np.maximum(high, actions).max(axis=0)]

    means, deviations = means[:, block], deviations[:, block]  # (2, n, dimensions)
    x = np.linspace(low[block], high[block], _POINTS, axis=-1)
    densities = _bell((x - means[..., None]) / deviations[..., None]) / deviations[..., None]
    gained = densities[1] - densities[0]
    # Further apart, the points would miss the narrower one, and the change needs no magnifying.
    close = (high - low)[block] < 16 * deviations.min(axis=0)
    z = np.linspace(-3.2, 3.2, _POINTS)
    return {
        "size": policies.shape[2] // 2,
        "squashed": effect.squashed,
        "bell": rounded([z, _bell(z)], 3),
        "axes": rounded(np.transpose(axes), 3),
        "actions": rounded(actions[block], 3),
        "means": _moved(means),
        "deviations": _moved(deviations),
        "spans": rounded(np.stack([low[block], high[block]], axis=-1), 4),
        "gained": [[*map(_curve, *each)] for each in zip(gained, close, strict=True)],
    }


def _moved(pairs: np.ndarray) -> list[Any]:
    """Before, after and the change, along the last axis."""
    return rounded(np.stack([*pairs, pairs[1] - pairs[0]], axis=-1), 4)


def _curve(gained: np.ndarray, drawn: bool) -> list[int]:
    """In per cent of its own peak."""
    peak = np.abs(gained).max() or 1
    return (100 * gained / peak).round().astype(int).tolist() if drawn else []


def _bell(z: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * z * z)
