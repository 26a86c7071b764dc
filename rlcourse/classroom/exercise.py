"""Exercises: a function to write, with a check, hints and a solution."""

import ast
import difflib
import functools
import importlib
import inspect
import pkgutil
import runpy
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rlcourse.classroom import checking, saved_progress
from rlcourse.classroom.feedback import Hint, ModelAnswers, Progress, Result, Solution

F = TypeVar("F", bound=Callable[..., Any])
EXERCISES: dict[str, "Exercise"] = {}


@dataclass
class Exercise:
    """A learner's function is right if it agrees with `answer` on fixed and random inputs."""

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
        signature = inspect.signature(self.answer)
        if unknown := [name for name in self.unchanged if name not in signature.parameters]:
            raise ValueError(f"unchanged names {unknown[0]!r}, which {self.name} does not take.")
        self.edge_cases = list(self.edge_cases)
        for case in self.edge_cases:
            try:
                signature.bind(*case)
                fits = isinstance(case, tuple)
            except TypeError:
                fits = False
            if not fits:
                raise ValueError(
                    f"Each edge case is a tuple of {self.name}'s arguments "
                    f"({', '.join(signature.parameters)}), and {case!r} is not."
                )

    @property
    def status(self) -> str:
        """At the latest check, which may have been before the kernel was restarted."""
        return self._status or saved_progress.load().get(self.name, "not attempted")

    @status.setter
    def status(self, status: str) -> None:
        self._status = status

    @functools.cached_property
    def fixed_cases(self) -> list[tuple[Any, ...]]:
        """The inputs that every check tries: `edge_cases`, and telling ones from `inputs`."""
        return checking.fixed_cases(self)

    def check(self, function: Callable[..., Any], seed: int | None = None) -> Result:
        """Try `function`. The result says: passed, wrong and how, or not attempted."""
        result = checking.check(self, function, np.random.default_rng(seed))
        self.status = result.status
        kept = saved_progress.save(self.name, result.status)
        note = "" if kept else " (until a restart: this folder cannot be written to)"
        return replace(result, footnote=progress(self.lesson).summary + note)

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
            return checking.fitted(self, function)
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
    """Make the decorated function the solution of an exercise with its name.

    `inputs(rng)` returns one tuple of arguments. The options are:

    - `edge_cases`: tuples of arguments that every check tries, before the random ones.
    - `unchanged`: the names of the arguments that an answer must not write into.
    - `also_right(result, *arguments)`: accepts other results than the solution's, as at a tie.
    - `observe(function, *arguments)`: calls the function and returns what to compare, for results
      that are not plain numbers and arrays.
    - `points`, `trials` (how many random inputs) and `tolerance`.
    """

    def register(answer: F) -> F:
        name = answer.__name__
        if not answer.__module__.startswith("rlcourse."):
            catalogue()  # first, so that an instructor's exercise can replace the course's
        elif name in EXERCISES and EXERCISES[name].answer.__module__ != answer.__module__:
            raise ValueError(f"There already is an exercise {name!r}. Rename the function.")
        label = _label(lesson)
        EXERCISES[name] = Exercise(name, label, answer, inputs, hints, mistakes or {}, **options)
        return answer

    return register


@functools.cache
def catalogue() -> dict[str, Exercise]:
    """Every exercise by name, in the order of the course."""
    package = importlib.import_module("rlcourse.classroom.exercises")
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(found.name)
    return EXERCISES


def exercise(name: str) -> Exercise:
    """The exercise with this name: `.check(function)`, `.hint()`, `.solution()`.

    >>> exercise("staleness").check(lambda version_read, version_now: 0).status
    'wrong'
    """
    known = catalogue()
    if not isinstance(name, str):
        raise TypeError('exercise takes a name in quotes, as in rl.exercise("staleness").')
    if name not in known:
        near = difflib.get_close_matches(name, known, n=1)
        advice = f"Did you mean {near[0]!r}?" if near else f"There are: {', '.join(known)}."
        raise ValueError(f"There is no exercise {name!r}. {advice}")
    return known[name]


def progress(lesson: str | int) -> Progress:
    """How each exercise of a lesson fared at its latest check."""
    own = {e.name: e.status for e in catalogue().values() if e.lesson == _label(lesson)}
    if not own:
        lessons = sorted({each.lesson for each in EXERCISES.values()})
        raise ValueError(f"There is no lesson {lesson!r}. There are: {', '.join(lessons)}.")
    return Progress(_label(lesson), own)


def model_answers(lesson: str | int) -> ModelAnswers:
    """The model answers to a lesson's written questions."""
    label = progress(lesson).lesson
    module = sys.modules.get(f"rlcourse.classroom.exercises.lesson{label}")
    return ModelAnswers(getattr(module, "WRITTEN", {}))


def with_own_exercises(files: Sequence[Path]) -> dict[str, Exercise]:
    """The catalogue with an instructor's files laid over it. The catalogue itself is unchanged."""
    public = dict(catalogue())
    try:
        for file in files:
            before = dict(EXERCISES)
            try:
                runpy.run_path(str(file))
            except Exception as error:
                raise ValueError(f"{file} failed: {type(error).__name__}: {error}") from error
            if all(before.get(name) is each for name, each in EXERCISES.items()):
                raise ValueError(f"{file} defines no exercise. Use @rl.define_exercise(...) in it.")
        return dict(EXERCISES)
    finally:
        EXERCISES.clear()
        EXERCISES.update(public)


def _label(lesson: str | int) -> str:
    return str(lesson).zfill(2) if str(lesson).isdigit() else str(lesson)


define_exercise = define  # its name at the top of the package
