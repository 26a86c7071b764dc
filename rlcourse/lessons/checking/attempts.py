"""Call a student's function, and note all that it did."""

import contextlib
import copy
import dis
import inspect
import os
import sysconfig
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlcourse.lessons.checking.arguments import changes
from rlcourse.lessons.checking.equality import agree
from rlcourse.lessons.checking.errors import brief
from rlcourse.lessons.checking.plain_data import plain

UNFIT = "unfit"  # in place of an error's text
_DOES_NOTHING = {"POP_TOP", "LOAD_CONST", "RETURN_VALUE", "RETURN_CONST"}


class Unfit(Exception):
    """Raised by an `observe` function for a result that cannot be used. It says what to change."""


class Outcome(NamedTuple):
    """What one call of a student's function gave."""

    value: Any = None
    error: str = ""
    advice: str = ""  # where the error was
    blank: bool = False  # the function has not been written
    warning: str = ""  # NumPy's first, which says where a NaN came from
    changed: Mapping[int, Any] = {}  # by position: the `contents` of the arguments that it changed


class Lookup:
    """Stands in for a function whose outcomes were recorded."""

    def outcome(self, arguments: tuple[Any, ...]) -> Outcome:
        raise NotImplementedError

    def __call__(self, *arguments: Any) -> Any:
        return self.outcome(arguments).value


def alike(one: Outcome, other: Outcome, tolerance: float) -> bool:
    """The same result, or the same type of error."""
    if one.error or other.error:
        return one.error.partition(":")[0] == other.error.partition(":")[0]
    return agree(one.value, other.value, tolerance)


def attempt(function: Any, cases: Sequence[tuple[Any, ...]], observe: Any) -> list[Outcome]:
    """Call a student's function on every case."""
    outcomes = []
    for arguments in cases:
        try:
            outcomes.append(run(function, arguments, observe))
        except Unfit as unfit:
            outcomes.append(Outcome(None, UNFIT, str(unfit)))
        except (Exception, SystemExit) as error:
            blank = type(error) is NotImplementedError
            outcomes.append(Outcome(None, brief(error), _where(error), blank))
    return outcomes


def run(function: Callable[..., Any], arguments: tuple[Any, ...], observe: Any) -> Outcome:
    """Call it on its own copy of the arguments, without a student's prints thirty times over."""
    if isinstance(function, Lookup):
        return function.outcome(arguments)
    given = copy.deepcopy(arguments)
    with (
        open(os.devnull, "w", encoding="utf-8") as sink,
        contextlib.redirect_stdout(sink),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        value = plain(observe(function, *given) if observe else function(*given))
    warning = next((str(each.message) for each in caught if each.category is RuntimeWarning), "")
    return Outcome(value, warning=warning[:200], changed=dict(changes(arguments, given)))


def is_blank(function: Any) -> bool:
    """Whether the body is only a docstring, `...` or `pass`. Forgetting `return` is an attempt."""
    if not inspect.isfunction(function):
        return False
    steps = [
        step for step in dis.get_instructions(function) if step.opname not in ("RESUME", "NOP")
    ]
    return all(step.opname in _DOES_NOTHING and step.argval in (None, ...) for step in steps)


def _where(error: BaseException) -> str:
    """Point at the student's own line: the first one outside this package."""
    frames = traceback.extract_tb(error.__traceback__)
    package = str(Path(__file__).parents[1])  # the checks, and the lessons' exercises
    others = package, sysconfig.get_path("purelib")  # TensorFlow may stand between them and it
    theirs = [frame for frame in frames if not frame.filename.startswith(others)]
    if not theirs:
        return "The check could not call it or use its result. Keep the arguments as given."
    return f"It raised an error at line {theirs[0].lineno}: `{(theirs[0].line or '?')[:200]}`."
