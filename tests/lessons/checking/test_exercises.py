"""Every exercise of the course accepts its solution and names its usual mistakes."""

import copy
import subprocess
import sys

import numpy as np
import pytest

from rlcourse.lessons.catalogue import catalogue
from rlcourse.lessons.checking.attempts import attempt

IN_LESSONS = [e for e in catalogue().values() if e.lesson.isdigit()]  # labs have their own tests
each = pytest.mark.parametrize("exercise", IN_LESSONS, ids=lambda e: f"{e.lesson}-{e.name}")


@pytest.fixture(params=["few inputs", pytest.param("all inputs", marks=pytest.mark.slow)])
def checked(request, exercise):
    """The exercise, with all its fixed inputs, and in the quick tests only one random one."""
    assert exercise.fixed_cases  # found now, among as many inputs as a student's check searches
    checked = copy.copy(exercise)
    if request.param == "few inputs":
        checked.trials = 1
    return checked


@each
def test_the_solution_passes_as_printed(checked):
    namespace = {"np": np}
    exec(checked.solution().source, namespace)
    assert checked.check(namespace[checked.name], seed=0).status == "passed"
    assert checked.use(checked.answer) is checked.answer
    assert len(checked.hints) >= 2


@each
def test_each_usual_mistake_is_rejected_by_name(checked):
    assert len(checked.mistakes) >= 2
    key = checked.key(np.random.default_rng(1))
    for advice, mistaken in checked.mistakes.items():
        result = key.judge(attempt(mistaken, key.cases, checked.observe))
        assert (result.status, result.advice) == ("wrong", advice)
        assert result.given and result.expected and result.actual


@each
def test_a_pasted_result_fails(checked):
    pasted = checked.answer(*checked.inputs(np.random.default_rng(0)))
    assert checked.check(lambda *_: pasted, seed=0).status == "wrong"


def test_the_catalogue_loads_without_the_libraries_that_are_slow_to_import():
    code = "import rlcourse as rl, sys; rl.exercise('staleness'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numpy" in loaded and not {"tensorflow", "matplotlib", "scipy.special"} & set(loaded)
