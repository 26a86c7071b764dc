"""Choose the inputs that every check of an exercise begins with."""

import itertools
from typing import Any

import numpy as np

from rlcourse.lessons.checking.attempts import Outcome, alike, attempt, run
from rlcourse.lessons.checking.cases import shapes, traits
from rlcourse.lessons.checking.equality import agree
from rlcourse.lessons.checking.judging import Exercise, by_name
from rlcourse.lessons.checking.plain_data import is_finite


def first_case_with_a_result(exercise: Exercise) -> tuple[Any, ...] | None:
    """The first input on which the solution returns or changes something. An error, which a check
    will raise again and report, gives None."""
    rng = np.random.default_rng(0)
    series = (tuple(exercise.inputs(rng)) for _ in range(10 * exercise.trials))
    try:
        for case in itertools.chain(exercise.edge_cases, series):
            outcome = run(exercise.answer, case, exercise.observe)
            if outcome.value is not None or outcome.changed:
                return case
    except Exception:  # when it is defined, a helper further down its file does not exist yet
        return None
    raise ValueError(
        f"{exercise.name} has nothing to compare, so every answer would pass: on all inputs tried, "
        "it returns None and changes no argument. Return its result, or pass an `observe` function "
        "that calls it and returns what to compare."
    )


def fixed_cases(exercise: Exercise) -> list[tuple[Any, ...]]:
    """The author's edge cases, and those that a long, fixed series of `inputs` adds to them: one
    that shows each usual mistake, and one for each new trait or shape."""
    rng, observe = np.random.default_rng(0), exercise.observe
    cases = [tuple(case) for case in exercise.edge_cases]
    series = [tuple(exercise.inputs(rng)) for _ in range(10 * exercise.trials)]

    def solved(case: tuple[Any, ...]) -> Outcome | None:
        (outcome,) = attempt(exercise.answer, [case], observe)
        return None if outcome.error or not is_finite(outcome.value) else outcome

    def is_like(known: Outcome, right: Outcome) -> bool:
        in_place = right.changed and (right.value is None or not observe)
        if in_place and not agree(known.changed, right.changed, exercise.tolerance):
            return False
        return alike(known, right, exercise.tolerance)

    for mistaken in exercise.mistakes.values():
        for k, case in enumerate([*cases, *series]):
            right, (known,) = solved(case), attempt(mistaken, [case], observe)
            if right and not is_like(known, right):
                if k >= len(cases):
                    cases.append(case)
                break

    def features(case: tuple[Any, ...]) -> set[str]:
        named = by_name(exercise, case)
        return {*traits(named), *(() if exercise.edge_cases else shapes(named))}

    seen, most = set[str]().union(*map(features, cases)), len(cases) + exercise.trials
    for case in series:
        if len(cases) < most and (new := features(case) - seen) and solved(case):
            cases.append(case)
            seen |= new
    outcomes = (attempt(exercise.answer, [case], observe)[0] for case in cases)
    shows_nothing = all(each.value is None and not each.changed for each in outcomes)
    if shows_nothing and (case_with_result := first_case_with_a_result(exercise)):
        cases.append(case_with_result)
    return cases
