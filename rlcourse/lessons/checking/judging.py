"""Hold a learner's function against the solution, and work out what went wrong."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from rlcourse.debugging.differences.agreement import agree, is_finite, like
from rlcourse.debugging.differences.patterns import Miss, describe
from rlcourse.lessons.checking.attempts import UNFIT, Outcome, attempt, is_blank, run
from rlcourse.lessons.checking.cases import Case, in_common, shapes, traits
from rlcourse.lessons.checking.feedback import Result, shown

_LONG = 160  # characters


class Exercise(Protocol):
    """What judging reads of an exercise."""

    name: str
    mistakes: Mapping[str, Callable[..., Any]]
    trials: int
    tolerance: float
    observe: Callable[..., Any] | None
    edge_cases: Sequence[tuple[Any, ...]]
    unchanged: Sequence[str]
    also_right: Callable[..., Any] | None

    @property
    def answer(self) -> Callable[..., Any]: ...

    @property
    def inputs(self) -> Callable[[np.random.Generator], tuple[Any, ...]]: ...

    @property
    def fixed_cases(self) -> list[tuple[Any, ...]]: ...

    @property
    def signature(self) -> inspect.Signature: ...

    def key(self, rng: np.random.Generator) -> "Judge": ...


class Judge(Protocol):
    """Inputs to try a function on, and the verdict on what it did."""

    cases: list[tuple[Any, ...]]

    def judge(self, outcomes: list[Outcome]) -> Result: ...


class Key:
    """An exercise's fixed inputs, then random ones, with the solution's results."""

    def __init__(self, exercise: Exercise, rng: np.random.Generator) -> None:
        self.exercise = exercise
        self.fixed = len(exercise.fixed_cases)
        drawn = [tuple(exercise.inputs(rng)) for _ in range(exercise.trials)]
        self.cases = [*exercise.fixed_cases, *drawn]
        self.expected = [run(exercise.answer, case, exercise.observe).value for case in self.cases]
        self.named = [_by_name(exercise, case) for case in self.cases]

    def accepts(self, i: int, outcome: Outcome) -> bool:
        """Whether this is a right outcome for case `i`."""
        return self._has_right_value(i, outcome) and not self._spoiled(i, outcome)

    def judge(self, outcomes: list[Outcome]) -> Result:
        name, count = self.exercise.name, len(self.cases)
        pairs = zip(range(count), outcomes, strict=True)
        failed = [i for i, outcome in pairs if not self.accepts(i, outcome)]
        if not failed:
            counts = {"edge case": self.fixed, "random input": count - self.fixed}
            tried = " and ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in counts.items() if n)
            return Result(name, "passed", f"It agrees with the solution on {tried}.")
        if outcomes[failed[0]].blank:
            return Result(name, "not attempted")

        # The shortest fixed input first, so that the same answer is always shown the same one.
        failed.sort(key=lambda i: (i >= self.fixed, len(_listed(self.named[i]))))
        wrong = [i for i in failed if not self._has_right_value(i, outcomes[i])]
        if not wrong:
            return self._for_changing(failed[0], outcomes[failed[0]])
        i, advice = self._known_mistake(wrong, outcomes) or self._difference(wrong, outcomes)
        expected, actual = _differing(self.expected[i], outcomes[i], self.exercise.tolerance)
        return Result(name, "wrong", advice, _listed(self.named[i]), expected, actual)

    def _has_right_value(self, i: int, outcome: Outcome) -> bool:
        if outcome.error:
            return False
        if agree(outcome.value, self.expected[i], self.exercise.tolerance):
            return True
        if self.exercise.also_right:
            with contextlib.suppress(Exception):  # a wrong result can be anything at all
                return bool(self.exercise.also_right(outcome.value, *self.cases[i]))
        return False

    def _spoiled(self, i: int, outcome: Outcome) -> Case:
        """What is now in the arguments that had to stay as they were, and did not."""
        after = {name: outcome.changed.get(k) for k, name in enumerate(self.named[i])}
        return {n: after[n] for n in self.exercise.unchanged if after.get(n) is not None}

    def _for_changing(self, i: int, outcome: Outcome) -> Result:
        name, after = next(iter(self._spoiled(i, outcome).items()))
        advice = (
            f"The result is right, but the function changes its argument `{name}`, which the "
            "caller still needs. Work on a copy: `-=`, `*=`, `x[...] =` and methods such as "
            "`sort` write into the original."
        )
        before, after = (f"{name} afterwards = {shown(x)}" for x in (self.named[i][name], after))
        return Result(self.exercise.name, "wrong", advice, _listed(self.named[i]), before, after)

    def _known_mistake(self, wrong: list[int], outcomes: list[Outcome]) -> tuple[int, str] | None:
        """A usual mistake that does the same wherever it gives numbers, and a case to show it."""
        exercise = self.exercise
        for advice, mistaken in exercise.mistakes.items():
            same = set()
            for i, outcome in enumerate(outcomes):
                (known,) = attempt(mistaken, [self.cases[i]], exercise.observe)
                if _alike(outcome, known, exercise.tolerance):
                    same.add(i)
                elif not known.error and is_finite(known.value):
                    break
            else:
                showing = [i for i in wrong if i in same]
                if showing and any(not outcomes[i].error for i in same):
                    return showing[0], advice
        return None

    def _difference(self, wrong: list[int], outcomes: list[Outcome]) -> tuple[int, str]:
        """A case to show, how its result differs, and what the failing inputs have in common."""
        misses = {
            i: Miss(self.named[i], outcomes[i].value, self.expected[i], outcomes[i].warning)
            for i in wrong
            if not outcomes[i].error
        }
        # A wrong number says more than a NaN or an error, which may be a second, rarer fault.
        usual = [i for i in misses if is_finite(misses[i].actual)]
        i = usual[0] if 2 * len(usual) > len(wrong) else wrong[0]
        advice = outcomes[i].advice or describe(
            [misses.pop(i), *misses.values()], self.exercise.tolerance
        )
        right = [case for k, case in enumerate(self.named) if k not in wrong]
        return i, f"{advice} {in_common([self.named[k] for k in wrong], right)}".strip()


def check(exercise: Exercise, function: Any, rng: np.random.Generator) -> Result:
    if function is None or function is ... or is_blank(function):
        return Result(exercise.name, "not attempted")
    if not callable(function):
        advice = f"Pass the function itself, without calling it: check({exercise.name})."
        return Result(exercise.name, "wrong", advice, actual=shown(function))
    key = exercise.key(rng)
    return key.judge(attempt(function, key.cases, exercise.observe))


def fixed_cases(exercise: Exercise) -> list[tuple[Any, ...]]:
    """The author's edge cases, and those that a long, fixed series of `inputs` adds to them: one
    that shows each usual mistake, and one for each new trait or shape."""
    rng, observe = np.random.default_rng(0), exercise.observe
    cases = [tuple(case) for case in exercise.edge_cases]
    series = [tuple(exercise.inputs(rng)) for _ in range(10 * exercise.trials)]

    def solved(case: tuple[Any, ...]) -> Outcome | None:
        (outcome,) = attempt(exercise.answer, [case], observe)
        return None if outcome.error or not is_finite(outcome.value) else outcome

    for mistaken in exercise.mistakes.values():
        for k, case in enumerate([*cases, *series]):
            right, (known,) = solved(case), attempt(mistaken, [case], observe)
            if right and not _alike(known, right, exercise.tolerance):
                cases += [case] if k >= len(cases) else []
                break

    def marks(case: tuple[Any, ...]) -> set[str]:
        named = _by_name(exercise, case)
        return {*traits(named), *(() if exercise.edge_cases else shapes(named))}

    seen, most = set[str]().union(*map(marks, cases)), len(cases) + exercise.trials
    for case in series:
        if len(cases) < most and (new := marks(case) - seen) and solved(case):
            cases.append(case)
            seen |= new
    return cases


def fitted(exercise: Exercise, function: Callable[..., Any]) -> Callable[..., Any]:
    """A right answer may return other containers than the solution, or change an argument. A
    lesson's later cells count on neither, so such an answer is wrapped."""
    if exercise.observe:
        return function
    examples: list[Any] = []
    cases = Key(exercise, np.random.default_rng()).cases
    attempt(exercise.answer, cases, lambda f, *arguments: examples.append(f(*arguments)))
    example = next((each for each in reversed(examples) if each is not None), None)

    def strays(f: Callable[..., Any], *arguments: Any) -> bool:
        result = f(*arguments)
        return like(result, example) is not result

    if not any(each.value or each.changed for each in attempt(function, cases, strays)):
        return function

    @functools.wraps(function)
    def wrapped(*given: Any, **named: Any) -> Any:
        return like(function(*copy.deepcopy(given), **copy.deepcopy(named)), example)

    return wrapped


def _differing(expected: Any, outcome: Outcome, tolerance: float) -> tuple[str, str]:
    """Both results as text. Of a long dict, only the first entry that differs."""
    if outcome.error == UNFIT:
        return "", ""
    actual, whole = outcome.value, shown(expected)
    if isinstance(expected, dict) and len(whole) > _LONG:
        if outcome.error:
            return "", outcome.error
        for name in expected if isinstance(actual, dict) and set(actual) == set(expected) else ():
            if not agree(actual[name], expected[name], tolerance):
                return f"{name}:\n{shown(expected[name])}", f"{name}:\n{shown(actual[name])}"
    return whole, outcome.error or shown(actual)


def _alike(one: Outcome, other: Outcome, tolerance: float) -> bool:
    """The same result, or the same type of error."""
    if one.error or other.error:
        return one.error.partition(":")[0] == other.error.partition(":")[0]
    return agree(one.value, other.value, tolerance)


def _by_name(exercise: Exercise, arguments: tuple[Any, ...]) -> Case:
    return dict(zip(exercise.signature.parameters, arguments, strict=False))


def _listed(case: Case) -> str:
    return "\n".join(f"{name} = {shown(value)}" for name, value in case.items())
