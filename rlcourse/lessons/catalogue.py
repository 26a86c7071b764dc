"""The exercises of all the lessons, and an instructor's own."""

import difflib
import functools
import importlib
import re
import runpy
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from rlcourse.lessons import FOLDERS
from rlcourse.lessons.checking.exercise import EXERCISES, Exercise, F, define, label_of, progress_of
from rlcourse.lessons.checking.feedback import ModelAnswers, Progress


@functools.cache
def catalogue() -> dict[str, Exercise]:
    """Every exercise by name, in the order of the course."""
    for label in FOLDERS:
        _exercises_of(label)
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
    """How each exercise of a lesson ("05") or a lab ("A") fared at its latest check."""
    return progress_of(label_among(lesson, {each.lesson for each in catalogue().values()}))


def label_among(lesson: str | int, labels: Collection[str]) -> str:
    """The label that a person means.

    >>> [label_among(typed, ["05", "lab-a"]) for typed in (5, "05", "A", "Lab A", "lab_a")]
    ['05', '05', 'lab-a', 'lab-a', 'lab-a']
    """
    lab = re.sub(r"^(?:lab[ _-]?)?([a-z])$", r"lab-\1", str(lesson).lower())
    for label in (label_of(lesson), lab):
        if label in labels:
            return label
    raise ValueError(f"There is no lesson {lesson!r}. There are: {', '.join(sorted(labels))}.")


def model_answers(lesson: str | int) -> ModelAnswers:
    """The model answers to a lesson's written questions."""
    label = progress(lesson).lesson
    return ModelAnswers(_exercises_of(label).WRITTEN if label in FOLDERS else {})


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


def define_exercise(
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
    catalogue()  # first, so that a lesson's exercises stay in their order
    return define(lesson, inputs, hints, mistakes, **options)


def _exercises_of(label: str) -> ModuleType:
    return importlib.import_module(f"rlcourse.lessons.{FOLDERS[label]}.exercises")
