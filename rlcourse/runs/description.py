"""What a run made of its environment, in words."""

import math
from typing import Any

from gymnasium import spaces

from rlcourse.envs.adapter.actions import is_bounded
from rlcourse.envs.adapter.observations import PICTURES, Entry
from rlcourse.envs.adapter.wrapper import Adapted
from rlcourse.maths.rescaling import Rescaling
from rlcourse.update.experience import Task

Words = dict[str, str]  # "brief" for a run's repr, then a sentence or two on each subject


def of_env(env: Adapted) -> Words:
    entries = env.observations.entries
    observations = [f"{e.name!r}: {_entry(e)}" if e.name else _entry(e) for e in entries]
    if shifted := [f"[{k}] {at:.17g}" for k, at in enumerate(env.reading.origin or ()) if at]:
        observations.append(f"to fit float32, this is subtracted first: {', '.join(shifted[:4])}")
    ambiguous = [e for e in entries if len(e.space.shape or ()) > 1 or e.kind == "ignored"]
    brief = ", ".join(f"{each.name or 'observations'} as {_kind(each)}" for each in ambiguous)
    return {"brief": brief, "Observations": "; ".join(observations), "Actions": _actions(env)}


def of_run(words: Words, task: Task, agent: Any, normalise: bool, carried: list[str]) -> str:
    own_network = getattr(agent, "network", True) is not None
    lines = {"Observations": f"{task.shape}", "Scaling": _scaling(task, normalise, own_network)}
    lines |= {name: text for name, text in words.items() if name != "brief"}
    factor = getattr(agent, "reward_scale", 1)
    if task.rescaling.reward_factor != 1:
        then = f", and then times the agent's {factor:g}," if factor != 1 else ""
        lines["Rewards"] = (
            f"not of ordinary size, so rescaled: times {task.rescaling.reward_factor:g}{then} for "
            "learning. Returns and values are reported in the environment's units"
        )
    elif factor != 1:
        lines["Rewards"] = f"times {factor:g} for learning. Returns are reported as they came"
    if own_network and hasattr(agent, "dueling"):
        lines["Network"] = "yours, as it is. No dueling head is added to it"
    if carried:
        names = ", ".join(path.partition(" ")[2].replace("/", ".") for path in sorted(carried)[:6])
        more = f" and {len(carried) - 6} more" if len(carried) > 6 else ""
        lines["State"] = f"evaluation starts from what worker 0 left in {names}{more}"
    return "\n".join(f"{name}: {text}." for name, text in lines.items())


def _actions(env: Adapted) -> str:
    actions = env.actions
    if isinstance(actions.space, spaces.Box):
        text = f"{actions.size} continuous, mapped from -1..1 onto their bounds and clipped there"
        if not is_bounded(actions.box.space).all():
            text += ". Those without two bounds keep their scale"
    elif not actions.parts:
        text = f"one of {actions.size}"
    elif env.reading.actions == "joint":
        text = f"one of the {actions.size:,} combinations of {len(actions.parts)} parts"
    else:
        text = f"{len(actions.parts)} parts, each chosen by a distribution of its own"
    if actions.mask:
        source = "a function" if callable(actions.mask) else 'its "action_mask"'
        text += f". Illegal ones are masked, by {source}"
    elif env.offers_a_mask:
        text += ". It offers an action mask, which is not used: pass action_mask=True for that"
    return text


def _scaling(task: Task, normalise: bool, own_network: bool) -> str:
    if normalise:
        text = "by their running mean and deviation, and clipped at 10 deviations"
        if task.rescaling.moments:
            text += ". They are not of ordinary size, so those statistics start from random play"
        return text
    text = _rescaled(task.rescaling) if task.rescaling.mean else "none"
    if not (task.pixels or task.pictures):
        return text
    if own_network:
        return f"{text}. The network is given pixels from 0 to 255"
    if task.rescaling.mean:
        return f"{text}. Pictures are convolved"
    others = "; other numbers not at all" if task.pictures else ""
    sides = [task.shape[:2]] if task.pixels else [p.places.shape[:2] for p in task.pictures]
    unless = ", if both their sides are 10 or more" if min(map(min, sides)) < 10 else ""
    return f"pixels from 0..255 to -1..1{others}. Pictures are convolved{unless}"


def _rescaled(rescaling: Rescaling) -> str:
    pairs = enumerate(zip(rescaling.mean, rescaling.spread, strict=True))
    each = [f"[{k}] {mean:.4g} ± {spread:.3g}" for k, (mean, spread) in pairs if spread]
    more = f" and {len(each) - 4:,} more" if len(each) > 4 else ""
    return (
        "the observations are not of ordinary size, so they are rescaled by their mean and spread "
        f"in random play: {', '.join(each[:4])}{more}"
    )


def _kind(entry: Entry) -> str:
    if entry.kind not in PICTURES:
        return entry.kind
    dimensions = len(entry.space.shape or ())
    if dimensions <= 2:
        return "pixels"
    first = entry.axes[0] > 0 and entry.axes[1] == dimensions - 1
    return "pixels, channels first" if first else "pixels, channels last"


def _entry(entry: Entry) -> str:
    space, shape = entry.space, entry.space.shape or ()
    if entry.kind == "ignored":
        return "ignored"
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return f"{space}, as {entry.size:,} one-hot numbers"
    if entry.kind not in PICTURES:
        kind = "codes, taken as plain numbers" if entry.kind == "codes" else "numbers"
        return f"{entry.size:,} {kind}" + (f", of shape {shape}" if len(shape) > 1 else "")
    assert isinstance(space, spaces.Box)
    height, width = (shape[axis] for axis in entry.axes)
    axes = " and ".join(str(axis) for axis in range(len(shape)) if axis not in entry.axes)
    channels = math.prod(shape) // (height * width)
    text = f"pixels, {height} high and {width} wide"
    plural = "s" if channels > 1 else ""
    text += f", with {channels} channel{plural} on axis {axes}" if axes else ", grey"
    if (bounds := (space.low.min(), space.high.max())) != (0, 255):
        text += ", stretched from {:g}..{:g} to 0..255".format(*map(float, bounds))
    return text
