"""Exercises: a function to write, with a check, hints and a solution."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from rlcourse.lessons.checking import fixed_inputs, judging, saved_progress
from rlcourse.lessons.checking.feedback import Hint, Progress, Result, Solution
from rlcourse.lessons.checking.questions import Question

F = TypeVar("F", bound=Callable[..., Any])
EXERCISES: dict[str, "Exercise"] = {}
DEFINED: list["Exercise | Question"] = []  # in order, which is that of an instructor's handout


@dataclass
class Exercise:
    """A student's function is right if it agrees with `answer` on fixed and random inputs."""

    name: str
    lesson: str
    answer: Callable[..., Any]
    inputs: Callable[[np.random.Generator], tuple[Any, ...]]
    hints: Sequence[str]
    mistakes: Mapping[str, Callable[..., Any]]  # what to say -> a function that makes the mistake
    points: float = 1
    trials: int = 30
    tolerance: float = 1e-4
    observe: Callable[..., Any] | None = None
    edge_cases: Sequence[tuple[Any, ...]] = ()
    unchanged: Sequence[str] = ()
    also_right: Callable[..., Any] | None = None
    _status: str = field(default="", init=False, repr=False)
    _hints_given: int = field(default=0, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.unchanged, str):
            self.unchanged = [self.unchanged]
        signature = self.signature
        if unknown := [name for name in self.unchanged if name not in signature.parameters]:
            raise ValueError(f"unchanged names {unknown[0]!r}, which {self.name} does not take.")
        self.edge_cases = list(self.edge_cases)
        for case in self.edge_cases:
            try:
                signature.bind(*case)
                fits = isinstance(case, tuple)
            except TypeError:  # refused below
                fits = False
            if not fits:
                raise ValueError(
                    f"Each edge case is a tuple of {self.name}'s arguments "
                    f"({', '.join(signature.parameters)}), and {case!r} is not."
                )

    @property
    def signature(self) -> inspect.Signature:
        """What the entries of an input are called."""
        return inspect.signature(self.answer)

    @property
    def status(self) -> str:
        """At the latest check, which may have been before the kernel was restarted."""
        return self._status or saved_progress.load().get(self.name, "not attempted")

    @status.setter
    def status(self, status: str) -> None:
        self._status = status

    @functools.cached_property
    def fixed_cases(self) -> list[tuple[Any, ...]]:
        """The inputs that every check tries: `edge_cases`, and informative ones from `inputs`."""
        return fixed_inputs.fixed_cases(self)

    def key(self, rng: np.random.Generator) -> judging.Judge:
        return judging.Key(self, rng)

    def verdict(self, function: Any, rng: np.random.Generator) -> Result:
        """As `check`, but the student's progress is left as it is."""
        return judging.check(self, function, rng)

    def check(self, function: Callable[..., Any], seed: int | None = None) -> Result:
        """Try `function`. The result says: passed, wrong and how, or not attempted."""
        result = self.verdict(function, np.random.default_rng(seed))
        self.status = result.status
        kept = saved_progress.save(self.name, result.status)
        note = "" if kept else " (until a restart: this folder cannot be written to)"
        return replace(result, footnote=progress_of(self.lesson).summary + note)

    def hint(self) -> Hint:
        """The hints so far, and one more each time."""
        self._hints_given = min(self._hints_given + 1, len(self.hints))
        return Hint(self.hints[: self._hints_given], len(self.hints))

    def solution(self) -> Solution:
        """The model answer, as source code."""
        lines = textwrap.dedent(inspect.getsource(self.answer)).splitlines(keepends=True)
        definition = ast.parse("".join(lines)).body[0]
        return Solution("".join(lines[definition.lineno - 1 :]))

    def use(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` if it passes, or else the solution, so that the lesson can go on."""
        result = self.check(function)
        if result.passed:
            print(f"Using your {self.name}.")
            return judging.fitted(self, function)
        state = "is not written yet" if result.status == "not attempted" else "fails its check"
        print(f"Your {self.name} {state}, so the course's solution stands in for it.")
        return self.answer


def define(
    lesson: str,
    inputs: Callable[[np.random.Generator], tuple[Any, ...]],
    hints: Sequence[str] = (),
    mistakes: Mapping[str, Callable[..., Any]] | None = None,
    **options: Any,
) -> Callable[[F], F]:
    """Make the decorated function an exercise's solution. See `catalogue.define_exercise`."""

    def register(answer: F) -> F:
        name = answer.__name__
        earlier = EXERCISES[name].answer.__module__ if name in EXERCISES else answer.__module__
        if answer.__module__.startswith("rlcourse.") and earlier != answer.__module__:
            if not earlier.startswith("rlcourse."):
                return answer  # an instructor's exercise replaces the course's
            raise ValueError(f"There already is an exercise {name!r}. Rename the function.")
        label = label_of(lesson)
        exercise = Exercise(name, label, answer, inputs, hints, mistakes or {}, **options)
        if not answer.__module__.startswith("rlcourse."):  # the course's would load TensorFlow
            fixed_inputs.first_case_with_a_result(exercise)
        EXERCISES[name] = exercise
        DEFINED.append(exercise)
        return answer

    return register


def progress_of(label: str) -> Progress:
    own = [each for each in EXERCISES.values() if each.lesson == label]
    return Progress(label, {e.name: e.status for e in own}, {e.name: e.points for e in own})


def label_of(lesson: str | int) -> str:
    return str(lesson).zfill(2) if str(lesson).isdigit() else str(lesson)
