"""Compare a student's function with the solution, and work out what went wrong."""

import copy
import functools
import inspect
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from rlcourse.debugging.diff.error_patterns import Mismatch
from rlcourse.debugging.diff.report import counted
from rlcourse.lessons.checking.arguments import contents
from rlcourse.lessons.checking.attempts import UNFIT, Outcome, alike, attempt, is_blank, run
from rlcourse.lessons.checking.cases import Case, in_common
from rlcourse.lessons.checking.equality import agree
from rlcourse.lessons.checking.errors import brief
from rlcourse.lessons.checking.feedback import Result, shown
from rlcourse.lessons.checking.mismatch_advice import describe
from rlcourse.lessons.checking.plain_data import is_finite, like

_LONG = 160  # characters
# What `also_right` may raise on a result of the wrong type or shape.
_FROM_WRONG_RESULTS = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError)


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
        sampled = [tuple(exercise.inputs(rng)) for _ in range(exercise.trials)]
        self.cases = [*exercise.fixed_cases, *sampled]
        self.solved = [run(exercise.answer, case, exercise.observe) for case in self.cases]
        self.expected = [each.value for each in self.solved]
        self.named = [by_name(exercise, case) for case in self.cases]
        # Where the solution writes into an argument, an answer must leave the same there.
        # What an `observe` function returns is all that it wants compared.
        self.returns = any(each is not None for each in self.expected)
        written = set[int]().union(*(each.changed for each in self.solved))
        self.in_place = [] if exercise.observe and self.returns else sorted(written)
        self._mistaken: dict[tuple[str, int], Outcome] = {}  # by a mistake's advice and a case

    def accepts(self, i: int, outcome: Outcome) -> bool:
        """Whether this is a right outcome for case `i`."""
        return self._is_right(i, outcome) and not self._wrongly_changed(i, outcome)

    def judge(self, outcomes: list[Outcome]) -> Result:
        name, count = self.exercise.name, len(self.cases)
        pairs = zip(range(count), outcomes, strict=True)
        failed = [i for i, outcome in pairs if not self.accepts(i, outcome)]
        if not failed:
            counts = {"edge case": self.fixed, "random input": count - self.fixed}
            tried = " and ".join(counted(n, kind) for kind, n in counts.items() if n)
            return Result(name, "passed", f"It agrees with the solution on {tried}.")
        if outcomes[failed[0]].blank:
            return Result(name, "not attempted")

        # The shortest fixed input first, so that the same answer is always shown the same one.
        failed.sort(key=lambda i: (i >= self.fixed, len(_listed(self.named[i]))))
        wrong = [i for i in failed if not self._is_right(i, outcomes[i])]
        if not wrong:
            return self._changed_argument_result(failed[0], outcomes[failed[0]])
        mistake = self._known_mistake(wrong, outcomes)
        returned_wrong = [i for i in wrong if not self._has_right_value(i, outcomes[i])]
        if not returned_wrong or (mistake and mistake[0] not in returned_wrong):
            return self._wrong_argument_result(wrong, outcomes, mistake)
        i, advice = mistake or self._difference(returned_wrong, outcomes)
        expected, actual = _differing(self.expected[i], outcomes[i], self.exercise.tolerance)
        return Result(name, "wrong", advice, _listed(self.named[i]), expected, actual)

    def _is_right(self, i: int, outcome: Outcome) -> bool:
        solved = self.solved[i]
        return self._has_right_value(i, outcome) and not self._wrong_arguments(i, outcome, solved)

    def _has_right_value(self, i: int, outcome: Outcome) -> bool:
        if outcome.error:
            return False
        if self.in_place and not self.returns:
            return True
        if agree(outcome.value, self.expected[i], self.exercise.tolerance):
            return True
        if self.exercise.also_right:
            try:
                return bool(self.exercise.also_right(outcome.value, *self.cases[i]))
            except _FROM_WRONG_RESULTS:  # so the result is wrong
                return False
            except Exception as error:
                message = f"The `also_right` of {self.exercise.name} raised {brief(error)}"
                warnings.warn(message, stacklevel=1)  # one place, so Python shows it once
        return False

    def _after(self, i: int, outcome: Outcome, position: int) -> Any:
        if position in outcome.changed:
            return outcome.changed[position]
        return contents(self.cases[i][position]) if position < len(self.cases[i]) else None

    def _wrong_arguments(self, i: int, outcome: Outcome, model: Outcome) -> list[int]:
        """The positions of the arguments whose final contents differ from those in `model`."""
        tolerance = self.exercise.tolerance
        return [
            k
            for k in self.in_place
            if not agree(self._after(i, outcome, k), self._after(i, model, k), tolerance)
        ]

    def _wrong_argument_result(
        self, wrong: list[int], outcomes: list[Outcome], mistake: tuple[int, str] | None
    ) -> Result:
        i = mistake[0] if mistake else wrong[0]
        k = self._wrong_arguments(i, outcomes[i], self.solved[i])[0]
        name = dict(enumerate(self.named[i])).get(k, f"number {k + 1}")  # one of *args has no name
        mismatches = [
            Mismatch(
                self.named[j], self._after(j, outcomes[j], k), self._after(j, self.solved[j], k)
            )
            for j in dict.fromkeys([i, *wrong])
            if k in self._wrong_arguments(j, outcomes[j], self.solved[j]) and not outcomes[j].error
        ]
        if mistake:
            advice = mistake[1]
        elif any(k in each.changed for each in outcomes):
            advice = describe(mismatches, self.exercise.tolerance, f"After the call, `{name}`")
        else:
            advice = (
                f"The function must change its argument `{name}` in place, and leaves it as it "
                f"was. Write into it: `{name} = ...` only gives the name to a new object."
            )
        after = (
            f"{name} afterwards = {shown(x)}"
            for x in (mismatches[0].expected, mismatches[0].actual)
        )
        return Result(self.exercise.name, "wrong", advice, _listed(self.named[i]), *after)

    def _wrongly_changed(self, i: int, outcome: Outcome) -> Case:
        """What is now in the arguments that had to stay as they were, and did not."""
        after = {name: outcome.changed.get(k) for k, name in enumerate(self.named[i])}
        return {n: after[n] for n in self.exercise.unchanged if after.get(n) is not None}

    def _changed_argument_result(self, i: int, outcome: Outcome) -> Result:
        name, after = next(iter(self._wrongly_changed(i, outcome).items()))
        advice = (
            f"The result is right, but the function changes its argument `{name}`, which the "
            "caller still needs. Work on a copy: `-=`, `*=`, `x[...] =` and methods such as "
            "`sort` write into the original."
        )
        before, after = (f"{name} afterwards = {shown(x)}" for x in (self.named[i][name], after))
        return Result(self.exercise.name, "wrong", advice, _listed(self.named[i]), before, after)

    def _known_mistake(self, wrong: list[int], outcomes: list[Outcome]) -> tuple[int, str] | None:
        """A usual mistake that does the same wherever it gives numbers, and a case to show it."""
        for advice in self.exercise.mistakes:
            same = set()
            for i, outcome in enumerate(outcomes):
                known = self._outcome_of_mistake(advice, i)
                if self._does_the_same(i, outcome, known):
                    same.add(i)
                elif not known.error and is_finite(known.value):
                    break
            else:
                showing = [i for i in wrong if i in same]
                if showing and any(not outcomes[i].error for i in same):
                    return showing[0], advice
        return None

    def _outcome_of_mistake(self, advice: str, i: int) -> Outcome:
        """It is worked out once, however many answers this key judges."""
        if (advice, i) not in self._mistaken:
            mistaken, observe = self.exercise.mistakes[advice], self.exercise.observe
            (self._mistaken[advice, i],) = attempt(mistaken, [self.cases[i]], observe)
        return self._mistaken[advice, i]

    def _does_the_same(self, i: int, outcome: Outcome, known: Outcome) -> bool:
        same_result = alike(outcome, known, self.exercise.tolerance)
        return same_result and not self._wrong_arguments(i, outcome, known)

    def _difference(self, wrong: list[int], outcomes: list[Outcome]) -> tuple[int, str]:
        """A case to show, how its result differs, and what the failing inputs have in common."""
        mismatches = {
            i: Mismatch(self.named[i], outcomes[i].value, self.expected[i], outcomes[i].warning)
            for i in wrong
            if not outcomes[i].error
        }
        # A wrong number says more than a NaN or an error, which may be a second, rarer fault.
        usual = [i for i in mismatches if is_finite(mismatches[i].actual)]
        i = usual[0] if 2 * len(usual) > len(wrong) else wrong[0]
        advice = outcomes[i].advice or describe(
            [mismatches.pop(i), *mismatches.values()], self.exercise.tolerance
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


def fitted(exercise: Exercise, function: Callable[..., Any]) -> Callable[..., Any]:
    """A right answer may return other containers than the solution, or change an argument. A
    lesson's later cells expect neither, so such an answer is wrapped."""
    if exercise.observe:
        return function
    examples: list[Any] = []
    key = Key(exercise, np.random.default_rng())
    cases = key.cases
    attempt(exercise.answer, cases, lambda f, *arguments: examples.append(f(*arguments)))
    example = next((each for each in reversed(examples) if each is not None), None)

    def needs_conversion(f: Callable[..., Any], *arguments: Any) -> bool:
        result = f(*arguments)
        return like(result, example) is not result

    tried = attempt(function, cases, needs_conversion)
    if not any(each.value or each.changed.keys() - key.in_place for each in tried):
        return function
    names = list(exercise.signature.parameters)
    in_place = {*key.in_place, *(name for k, name in enumerate(names) if k in key.in_place)}

    def own(which: int | str, argument: Any) -> Any:
        return argument if which in in_place else copy.deepcopy(argument)

    @functools.wraps(function)
    def wrapped(*given: Any, **named: Any) -> Any:
        named = {name: own(name, each) for name, each in named.items()}
        return like(function(*itertools.starmap(own, enumerate(given)), **named), example)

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


def by_name(exercise: Exercise, arguments: tuple[Any, ...]) -> Case:
    return dict(zip(exercise.signature.parameters, arguments, strict=False))


def _listed(case: Case) -> str:
    return "\n".join(f"{name} = {shown(value)}" for name, value in case.items())
