"""Over which environment steps a run's schedules go from their start to their end."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rlcourse.maths.optimizers import for_network
from rlcourse.maths.rules import Rule, name_of, value_at
from rlcourse.runs.missing_code import Missing, identifying_settings
from rlcourse.update.recipe import Recipe

Span = tuple[int, int]  # the first and the last step
Spans = Span | Mapping[str, Span]  # one for all networks, or each network's own


def continued(before: tuple[Any, Recipe], after: tuple[Any, Recipe], steps_left: Span) -> Recipe:
    """Each is an agent and a recipe. A schedule that the run had goes on where it was, and a new
    one runs over the steps that are left."""
    (old_agent, old), (agent, new) = before, after
    explorations = (getattr(each, "exploration", None) for each in (old_agent, agent))
    return with_spans(
        new,
        acting=acting_span(old) if _same_rule(*explorations) else steps_left,
        rate=_rate_spans(old, new, steps_left),
    )


def acting_span(recipe: Recipe) -> Span:
    return recipe.start, recipe.horizon


def rate_span(recipe: Recipe) -> Spans:
    return recipe.rate_span or acting_span(recipe)


def with_spans(recipe: Recipe, acting: Span, rate: Spans) -> Recipe:
    own = None if rate == acting else rate
    return replace(recipe, start=acting[0], horizon=acting[1], rate_span=own)


def _rate_spans(old: Recipe, new: Recipe, steps_left: Span) -> Spans:
    def span_of(network: str | None) -> Span:
        rates = (for_network(each.optimizer, network).rate for each in (old, new))
        return for_network(rate_span(old), network) if _same_values(*rates) else steps_left

    if isinstance(new.optimizer, Mapping):
        spans = {network: span_of(network) for network in new.optimizer}
        return spans if len(set(spans.values())) > 1 else for_network(spans, None)
    if isinstance(old.optimizer, Mapping) and len(set(map(span_of, old.optimizer))) > 1:
        return steps_left  # one optimizer cannot go on from several places
    return span_of(None)


def _same_values(old: Any, new: Any) -> bool:
    """By their values, since a cell that is run again makes a new function."""
    if old is new:
        return True
    if isinstance(old, Missing):
        return old.settings == identifying_settings(new, "rate") if old.settings else old.names(new)
    return all(value_at(old, at) == value_at(new, at) for at in np.linspace(0, 1, 101))


def _same_rule(old: Any, new: Any) -> bool:
    if old is None:
        return True
    if isinstance(old, Missing):
        return old.names(new)
    if isinstance(old, Rule) and isinstance(new, Rule):
        return old.name == new.name and all(map(_same_values, old.arguments, new.arguments))
    if hasattr(old, "__name__") and hasattr(new, "__name__"):
        return name_of(old) == name_of(new)
    return type(old).__name__ == type(new).__name__
