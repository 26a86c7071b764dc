"""Train an agent briefly on the probes, and compare what it learned with the known values."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import scipy  # its parts load on first use; every exercise imports this module

from rlcourse import views
from rlcourse.envs.probes import PROBES, AimProbe, ContinuousActions, Probe
from rlcourse.maths import checks
from rlcourse.maths.argument_names import advises_on_names
from rlcourse.runs.compiled_agent import compiling_once, differentiator_for
from rlcourse.runs.run import Run
from rlcourse.runs.training import train
from rlcourse.update.agent import Agent, Task
from rlcourse.update.samples import is_critic

__all__ = ["Reading", "Report", "probe"]

DISCOUNT = 0.5  # at 0.99, a forgotten discount factor would move a value by only 1%
TOLERANCE = 0.25


class Reading(NamedTuple):
    """One number that the agent learned, beside the one that it should have learned."""

    probe: str
    quantity: str
    expected: float
    learned: float

    @property
    def passed(self) -> bool:
        return abs(self.learned - self.expected) <= TOLERANCE


@dataclass(frozen=True, repr=False)
class Report:
    """What `probe` found. `runs` holds each probe's run, for the inspector."""

    agent: str
    readings: list[Reading]
    runs: dict[str, Run]
    skipped: dict[str, str]  # probe -> why it does not apply

    @property
    def failed(self) -> list[str]:
        """The probes with a reading that is off by more than the tolerance."""
        return list(dict.fromkeys(each.probe for each in self.readings if not each.passed))

    def __repr__(self) -> str:
        rows = ("{:<13}{:<38}{:>8}{:>9}  {}".format(*row) for row in [_HEADER, *self._rows()])
        return "\n".join([self._verdict(), *(row.rstrip() for row in rows)])

    def _repr_html_(self) -> str:
        def kept_whole(text: str) -> str:
            """In a narrow table, a number stays on the line of the word before it."""
            return re.sub(r" (?=\d)", "&nbsp;", escape(text))

        def line(row: tuple[str, ...], tag: str) -> str:
            highlight = f"background:{views.COLOURS['limit']}30"
            marked = highlight if row[-1] == _WRONG else ""
            cells = (
                f'<{tag} style="text-align:{side};padding:2px 10px">{kept_whole(text)}</{tag}>'
                for text, side in zip(row, ("left", "left", "right", "right", "left"), strict=True)
            )
            return f'<tr style="{marked}">{"".join(cells)}</tr>'

        body = "".join(line(row, "td") for row in self._rows())
        return (
            f'<div class="mathjax_ignore"><b>{escape(self._verdict())}</b><table style="margin:4px '
            f'0"><thead>{line(_HEADER, "th")}</thead><tbody>{body}</tbody></table></div>'
        )

    def _verdict(self) -> str:
        if self.failed:
            return f"{self.agent} fails: {', '.join(self.failed)}."
        return f"{self.agent} passes: {', '.join(self.runs)}."

    def _rows(self) -> Iterator[tuple[str, ...]]:
        for each in self.readings:
            numbers = f"{each.expected:z.2f}", f"{each.learned:z.2f}"
            yield each.probe, each.quantity, *numbers, "✓" if each.passed else _WRONG
        for name, reason in self.skipped.items():
            yield name, f"not run: {reason}", "", "", ""


_HEADER, _WRONG = ("Probe", "Quantity", "Expected", "Learned", ""), "✗ wrong"


@advises_on_names
def probe(
    agent: Agent,
    *names: str,
    steps: int | None = None,
    seed: int = 0,
    continuous: bool | None = None,
) -> Report:
    """Train `agent` afresh on each named probe, or on all that apply to it, and report.

    A copy of the agent is trained, by one worker and with a `discount` of 0.5. Its heads named
    "value", "q", "policy" and "action" are read, and so are networks whose names start with
    "critic". Values are divided by its `reward_scale`, if it has one.
    A reading passes within 0.25. Each probe takes 3,000 steps, or 1,000 for an agent with a
    `replay_ratio`, which makes several updates a step. A slow learner may need more `steps`.

    An average policy network is read too. An agent with only a policy has no values to read, and
    skips four probes. One that is not recurrent skips "memory", unless that is named.

    With `continuous=True` an action is a number, whose sign chooses left or right, and one more
    probe applies: "aim", where the best action is -0.5 or 0.5. That is the default if "aim" is
    named, or if the agent's policy does not have one logit for each discrete action.
    """
    known = [*PROBES, "aim"]
    if unknown := [name for name in names if not isinstance(name, str) or name not in known]:
        raise ValueError(f"There is no probe {unknown[0]!r}. There are: {', '.join(known)}.")
    if isinstance(agent, type) or not hasattr(agent, "heads"):
        raise TypeError(f"probe takes an agent, such as rl.A3C() with its brackets, not {agent!r}.")
    if continuous is None:
        continuous = "aim" in names or _only_serves_continuous(agent)
    checks.flag("continuous", continuous)
    if "aim" in names and not continuous:
        raise ValueError('The probe "aim" has continuous actions. Leave out continuous=False.')
    task = Task.of(ContinuousActions(Probe()) if continuous else Probe())
    heads = list(agent.heads(task))
    if not {"policy", "action", "q"} & set(heads):
        raise ValueError(
            f'probe reads a head named "policy", "action" or "q", but the heads are {heads}.'
        )
    agent = _with_probe_discount(agent)
    if steps is None:
        steps = 1000 if getattr(agent, "replay_ratio", 0) else 3000

    report = Report(type(agent).__name__, [], {}, {})

    def trained(name: str, env: gym.Env) -> Run:
        report.runs[name] = train(agent, env, steps, workers=1, seed=seed, progress=False)
        return report.runs[name]

    with compiling_once():
        network = differentiator_for(agent, task, seed).network
        has_critic = any(map(is_critic, network.layout.networks))
        has_values = has_critic or "value" in heads or ("q" in heads and not continuous)
        for name in dict.fromkeys(names or (known if continuous else PROBES)):
            if name == "aim":
                aim = AimProbe(1.0 if getattr(agent, "squashed", False) else np.inf)
                report.readings.extend(_read_aim(trained(name, aim)))
                continue
            env = PROBES[name]()
            if not has_values and not _has_a_better_action(env):
                report.skipped[name] = 'it has no "value" or "q" head'
            elif env.needs_memory and not names and not network.state_sizes:
                report.skipped[name] = "it has no memory"
            else:
                run = trained(name, ContinuousActions(env) if continuous else env)
                report.readings.extend(Reading(name, *each) for each in _read(run, env))
    if not report.runs:
        raise ValueError(
            f'{report.agent} has no "value" or "q" head, so these probes have nothing to read. '
            'Try "action".'
        )
    return report


def _only_serves_continuous(agent: Agent) -> bool:
    if not getattr(agent, "continuous", False):
        return False
    if not getattr(agent, "discrete", True):
        return True
    heads = agent.heads(task := Task.of(Probe()))
    return "action" in heads or heads.get("policy", task.actions) != task.actions


def _with_probe_discount(agent: Any) -> Agent:
    twin = copy.copy(agent)
    vars(twin)["discount"] = DISCOUNT  # an agent may be frozen
    if not hasattr(agent, "discount") or twin.discount != DISCOUNT:
        raise TypeError(
            f"probe has to set the discount factor. Keep {type(agent).__name__}'s in a plain "
            "attribute named `discount`."
        )
    return twin


def _has_a_better_action(env: Probe) -> bool:
    """A policy alone has nothing to learn where both actions are worth the same."""
    return any(left != right for left, right in env.answers(DISCOUNT).values())


def _read_aim(run: Run) -> Iterator[Reading]:
    for room, target in enumerate(AimProbe.targets):
        action = run.policy()(Probe.observations(room)[0])
        yield Reading("aim", f"greedy action in room {room}", target, float(action[0]))


def _read(run: Run, env: Probe) -> Iterator[tuple[str, float, float]]:
    """(quantity, expected, learned) for each of the probe's known answers."""
    scale = getattr(run.agent, "reward_scale", 1.0)
    for rooms, exact in env.answers(DISCOUNT).items():
        heads = _heads(run, rooms)
        where = f"room {rooms[-1]}" + (f" after room {rooms[0]}" if env.needs_memory else "")
        if exact[0] == exact[1]:
            yield f"V({where})", exact[0], _value(heads) / scale
        elif "policy" in heads:
            best = int(np.argmax(exact))
            choice = f"π({env.action_names[best]} | {where})"
            yield choice, 1, _probabilities(heads["policy"], run.task)[best]
            # Of several networks, the actor's follows too, but is no average policy.
            if run.recipe.lag is not None and run.updates.rows and not _critics(heads):
                average = _heads(run, rooms, run.update(-1).lagging_after)["policy"]
                yield f"{choice}, average policy", 1, _probabilities(average, run.task)[best]
        else:
            for action, name in enumerate(env.action_names):
                yield f"Q({where}, {name})", exact[action], heads["q"][action] / scale
    if env.return_without_leak is not None:
        returns = run.episode_returns
        late = returns[-max(len(returns) // 3, 1) :].mean() if len(returns) else np.nan
        yield "mean return, last third of training", env.return_without_leak, late


def _heads(
    run: Run, rooms: tuple[int, ...], weights: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Each head's output in the last of the rooms."""
    outputs = run.outputs(Probe.observations(*rooms), weights)
    if "action" in outputs:  # a deterministic policy
        outputs.setdefault("policy", outputs["action"])
    return {name: np.atleast_1d(each)[-1].astype(float) for name, each in outputs.items()}


def _critics(heads: dict[str, np.ndarray]) -> list[np.ndarray]:
    return [output for name, output in heads.items() if is_critic(name)]


def _probabilities(policy: np.ndarray, task: Task) -> np.ndarray:
    """Those of left and of right, from two logits, or from a mean and any log deviation."""
    if not task.continuous:
        return scipy.special.softmax(policy)
    if len(policy) > 1:
        right = scipy.special.ndtr(policy[0] / np.exp(policy[1]))
    else:
        right = float(policy[0] > 0)
    return np.array([1 - right, right])


def _value(heads: dict[str, np.ndarray]) -> float:
    if critics := _critics(heads):
        return min(each.max() for each in critics)
    if "value" in heads:
        return heads["value"][0]
    if "policy" in heads:
        return scipy.special.softmax(heads["policy"]) @ heads["q"]
    return heads["q"].max()
