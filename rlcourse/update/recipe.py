"""The settings that turn gradients into new weights, which the parameter server follows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rlcourse.maths import checks
from rlcourse.maths.argument_names import advises_on_names
from rlcourse.maths.clipping import ClipRule
from rlcourse.maths.optimizers import SGD, Adam, Optimizers, RMSProp, each_of, for_network
from rlcourse.maths.rules import LagRule, Rule, StaleRule, check_rule, value_at
from rlcourse.update.layout import Layout


@advises_on_names
@dataclass(frozen=True)
class Chief:
    """Accumulate several gradients, then take one optimizer step with their mean or sum.

    If there are at least `wait_for` workers, each waits for the step that its gradient is part of.

    Args:
        wait_for: The number of gradients behind each optimizer step.
        reduce: How they are combined: "mean" or "sum".
        clip: A clip rule for the combined gradient, such as `rl.shared_clip(5.0)`, or None.
    """

    wait_for: int = 1
    reduce: Literal["mean", "sum"] = "mean"
    clip: ClipRule | None = None

    def __post_init__(self) -> None:
        checks.whole("wait_for", self.wait_for)
        if self.reduce not in ("mean", "sum"):
            raise ValueError(f'reduce must be "mean" or "sum", not {self.reduce!r}.')
        if self.clip is not None:
            check_rule("clip", self.clip, "rl.shared_clip(5.0)")


@advises_on_names
@dataclass(frozen=True)
class Recipe:
    """Everything that turns gradients into new weights. An agent's `recipe` gives its defaults.

    Args:
        clip: The rule that makes one gradient of the losses' gradients, such as
            `rl.shared_clip(5.0)`.
        optimizer: `rl.SGD`, `rl.RMSProp` or `rl.Adam`, with its learning rate. An agent with
            several networks may give a dict, with one for each.
        chief: How many gradients are accumulated for each optimizer step. See `rl.Chief`.
        on_stale: What is done with a stale gradient, such as `rl.drop_stale(2)`. None applies it as
            it is.
        lag: How the target network follows the online network, such as `rl.soft_update(0.01)`. None
            for no target network.
        workers: The number of workers, each with its own environment.
        normalise: Whether to standardise observations by a running mean and variance, which all
            workers share.
        horizon: The environment step at which schedules end. `rl.train` sets this and the next two.
        start: The environment step at which they begin: above 0 if a resumed run was given a new
            schedule.
        rate_span: The (start, end) of the learning rate's schedule, if it has its own. A dict, if
            the networks' schedules began at different steps.
        send: What a worker sends: its "gradient", or its "experience", which the learner then
            differentiates at its own weights, as in IMPALA.
        update_every: With several networks, those that only take every n-th optimizer step, as in
            `{"actor": 2}`. Their part of the gradient is left unused at the others.
    """

    clip: ClipRule
    optimizer: Optimizers
    chief: Chief = Chief()
    on_stale: StaleRule | None = None
    lag: LagRule | None = None
    workers: int = 1
    normalise: bool = False
    horizon: int = 1
    start: int = 0
    rate_span: tuple[int, int] | Mapping[str, tuple[int, int]] | None = None
    send: Literal["gradient", "experience"] = "gradient"
    update_every: Mapping[str, int] | None = None

    def __post_init__(self) -> None:
        if self.send not in ("gradient", "experience"):
            raise ValueError(f'send must be "gradient" or "experience", not {self.send!r}.')
        if not isinstance(self.update_every, Mapping | None):
            raise TypeError(
                f'update_every must be a dict such as {{"actor": 2}}, not {self.update_every!r}.'
            )
        for name, every in (self.update_every or {}).items():
            checks.whole(f"update_every[{name!r}]", every)
        for name in ("optimizer", "rate_span", "update_every"):
            if isinstance(given := getattr(self, name), Mapping):  # the caller may edit theirs
                object.__setattr__(self, name, dict(given))

    @property
    def synchronous(self) -> bool:
        return 1 < self.chief.wait_for <= self.workers

    @property
    def has_own_code(self) -> bool:
        """Whether any rule, or the optimizer, is not the library's."""
        rules = self.clip, self.chief.clip, self.on_stale, self.lag
        stock = all(isinstance(each, Rule | None) for each in rules)
        return not (stock and all(type(o) in (SGD, RMSProp, Adam) for o in each_of(self.optimizer)))

    def progress(self, steps: int) -> float:
        return min((steps - self.start) / (self.horizon - self.start), 1.0)

    def rate(self, steps: int, network: str | None = None) -> float:
        """The learning rate of that network, or of the first optimizer."""
        start, end = for_network(self.rate_span, network) or (self.start, self.horizon)
        schedule = for_network(self.optimizer, network).rate
        return value_at(schedule, min((steps - start) / (end - start), 1.0))

    def periods(self, layout: Layout) -> dict[str, int]:
        """`update_every` for each trainable network. Empty if all take one step together."""
        periods = self.update_every or {}
        optimizers = self.optimizer if isinstance(self.optimizer, Mapping) else {}
        if not (periods or optimizers):
            return {}
        for setting, names in ("optimizer", optimizers), ("update_every", periods):
            if unknown := [name for name in names if name not in layout.networks]:
                raise ValueError(f"{setting}= names {unknown[0]!r}. {layout.which_networks}")
        trainable = [name for name, size in layout.network_sizes if size]
        if optimizers and (lacking := [name for name in trainable if name not in optimizers]):
            raise ValueError(f"optimizer= has none for {', '.join(map(repr, lacking))}. Add them.")
        return {name: periods.get(name, 1) for name in trainable}
