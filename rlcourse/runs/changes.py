"""What may change in the course of a run, and what is refused."""

import re
from dataclasses import dataclass, replace
from enum import Enum
from typing import TYPE_CHECKING, Any

from rlcourse.envs.adapter.reading import Kinds, Mask
from rlcourse.maths import checks
from rlcourse.maths.argument_names import advice_for
from rlcourse.maths.clipping import ClipRule
from rlcourse.maths.optimizers import Optimizers, check_optimizer, kind_of
from rlcourse.maths.rules import StaleRule, check_rule, drop_stale
from rlcourse.recording.recording import Recording
from rlcourse.runners.runner import Runner
from rlcourse.runs.missing_code import Missing, identifying_settings, is_frozen, missing_in
from rlcourse.update.recipe import Chief, Recipe

if TYPE_CHECKING:
    from rlcourse.networks.differentiation import Differentiator

RULES = ("clip", "optimizer", "chief", "on_stale")  # the parts of a recipe that can be replaced
AGENTS_OWN = ("lag", "normalise", "send", "update_every")  # the parts that follow the agent


class Operation(Enum):
    """Each value is the advice that goes with a refusal."""

    RESUME = "Pass the same, or train anew without resume=."
    CHANGE = "Nothing was changed. To try that, train anew."  # by a Trainer or a fork


@dataclass(frozen=True)
class Changes:
    """New settings. Each that is None stays as it is."""

    agent: Any = None
    env: Any = None
    clip: ClipRule | None = None
    optimizer: Optimizers | None = None
    chief: Chief | None = None
    on_stale: StaleRule | None = None
    workers: int | None = None
    runner: Runner | None = None
    seed: int | None = None
    last_step: int | None = None
    observations: Kinds = None
    action_mask: Mask = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            checks.whole("workers", self.workers)
        if self.seed is not None:
            checks.whole("seed", self.seed, least=0)
            object.__setattr__(self, "seed", int(self.seed))
        if isinstance(self.runner, type) or not isinstance(self.runner, Runner | None):
            raise TypeError(f"runner must be a runner such as rl.Simulated(), not {self.runner!r}.")
        if self.clip is not None:
            check_rule("clip", self.clip, "rl.shared_clip(5.0)")
        if self.on_stale is not None:
            check_rule("on_stale", self.on_stale, "rl.drop_stale(2)")
        if self.optimizer is not None:
            check_optimizer(self.optimizer)
        if not isinstance(self.chief, Chief | None):
            raise TypeError(
                f"chief must be an rl.Chief, such as rl.Chief(wait_for=4), not {self.chief!r}."
            )

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any], agent: Any) -> "Changes":
        """Those of `Trainer.change` and `Run.fork`."""
        accepted, settings = [*RULES, "agent", "env"], getattr(agent, "__dict__", {})
        for name in keywords:
            if name in accepted:
                continue
            if name in settings:
                raise TypeError(
                    f"{name} is a setting of the agent. Pass a changed one: "
                    f"agent=dataclasses.replace(agent, {name}=...)."
                )
            listed = ", ".join(f"{each}=" for each in accepted)
            raise TypeError(
                f"{name}= cannot be changed, only {listed}. {advice_for(name, accepted)}"
            )
        return cls(**keywords)

    def given(self, *names: str) -> dict[str, Any]:
        """Those of the named settings, or of all, that are not None."""
        values = {name: getattr(self, name) for name in names or vars(self)}
        return {name: value for name, value in values.items() if value is not None}

    def applied_to(self, recipe: Recipe) -> Recipe:
        recipe = replace(recipe, **self.given(*RULES, "workers"))
        if recipe.synchronous and recipe.on_stale is None:  # a waiting chief drops stale gradients
            return replace(recipe, on_stale=drop_stale(0))
        return recipe


def check_allowed(
    operation: Operation, before: tuple[Any, Recipe], after: tuple[Any, Recipe]
) -> None:
    """Refuse an agent or a recipe that does not fit the state that the run has reached.

    A run also keeps its task and its network, which are checked where those are built.
    """
    (old_agent, old), (agent, new) = before, after
    always, on_resuming, on_changing = set(Operation), {Operation.RESUME}, {Operation.CHANGE}
    # What a run keeps, when it must keep it, and its value before and after.
    table: list[tuple[Any, ...]] = [
        ("agent", on_resuming, *_with_settings(old_agent, agent)),
        ("kind of agent", on_changing, *_kinds(old_agent, agent)),
        ("capacity", on_changing, *(getattr(a, "capacity", None) for a in (old_agent, agent))),
        ("chief's wait_for", always, old.chief.wait_for, new.chief.wait_for),
        ("number of workers", always, old.workers, new.workers),
        ("target network", always, *("present" if r.lag else "absent" for r in (old, new))),
        ("normalise", always, old.normalise, new.normalise),
        ("kind of optimizer", on_resuming, *_optimizer_kinds(old.optimizer, new.optimizer)),
    ]
    for what, kept_when, then, now in table:
        if operation in kept_when and then != now:
            raise refusal(operation, what, then, now)


def refusal(operation: Operation, what: str, then: Any, now: Any) -> ValueError:
    return ValueError(
        f"A run keeps its {what}: it was {then}, and cannot become {now}. {operation.value}"
    )


def check_same_losses(
    differentiator: "Differentiator", recipe: Recipe, recording: Recording
) -> None:
    """Try a new agent on the latest batch, to refuse other losses before it takes over."""
    if not recording.table.rows:
        return
    weights = differentiator.network.initial_weights
    batch = recording.batch(recording.table.rows - 1)
    try:
        losses, _ = differentiator(weights, weights if recipe.lag else weights[:0], batch)
    except Exception:  # its own batches may differ; a real error recurs in its first update
        return
    if list(losses) != recording.table.losses:
        raise refusal(Operation.CHANGE, "losses", recording.table.losses, list(losses))


def _kinds(old: Any, new: Any) -> tuple[str, str]:
    """By name, since a cell that is run again makes a new class. Related classes are one kind."""
    bases = [{kind.__name__ for kind in type(each).__mro__[:-1]} for each in (old, new)]
    return type(old).__name__, type(old if bases[0] & bases[1] else new).__name__


def _with_settings(old: Any, new: Any) -> tuple[str, str]:
    """Their classes and plain settings. Their functions may have been defined again since."""
    if isinstance(old, Missing):
        now = identifying_settings(new) if old.settings else ""
        return f"{old.__name__}({old.settings})", f"{old.__name__}({now})"

    def described(agent: Any) -> str:
        fields = vars(agent).items() if is_frozen(agent) else ()
        text = ", ".join(f"{name}={value}" for name, value in fields if not callable(value))
        return re.sub(r" at 0x\w+", "", f"{type(agent).__name__}({text})")  # a copy lies elsewhere

    return described(old), described(new)


def _optimizer_kinds(old: Any, new: Any) -> tuple[str, str]:
    if missing_in(old):  # a file does not say whether a user's optimizer was shared
        return kind_of(old), kind_of(new).replace(" per worker", "")
    return kind_of(old), kind_of(new)
