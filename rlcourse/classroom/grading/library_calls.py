"""Notice when an answer calls the course's own code, under any name."""

import contextlib
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

from rlcourse.lessons.checking import attempts

_LIBRARIES = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
# An answer may call what its check gives it, such as a scripted environment.
_CHECK_MODULES = re.compile(
    r"rlcourse\.(classroom|debugging\.diff\.(error_patterns|scripted_env)"
    r"|lessons\.(checking|labs|\w+\.observers))\b"
)
_MAX_CALLS = 3_000_000  # tracing then ends, or a lab's training would take twice as long


@contextlib.contextmanager
def traced(given: Sequence[Any]) -> Iterator[set[str]]:
    """Collects the names of the course's functions and classes that a student's code calls.
    `given` are the functions and objects that the check itself supplies."""
    found, count = set[str](), 0
    allowed = {getattr(each, "__code__", None) for each in given}
    classes = {kind.__name__ for each in given for kind in type(each).__mro__}
    # A check's function may also make objects for the answer, of the classes that stand beside it.
    homes = {each.__module__ for each in given if inspect.isfunction(each)}

    def on_call(frame: FrameType, event: str, argument: Any) -> None:
        nonlocal count
        count += 1
        if count > _MAX_CALLS:
            sys.settrace(None)
        if "rlcourse" not in frame.f_code.co_filename:  # the quickest test first
            return
        if (module := _module(frame)).startswith("rlcourse.") and frame.f_code not in allowed:
            name = frame.f_code.co_qualname
            owner = name.rpartition(".")[0]  # of a method
            makes_objects = module in homes or module.startswith("rlcourse.envs")
            is_given = owner in classes or (owner and makes_objects)
            is_allowed = is_given or "<" in name or _CHECK_MODULES.match(module)
            if not is_allowed and _called_by_an_answer(frame):
                found.add(name)

    sys.settrace(on_call)
    try:
        yield found
    finally:
        sys.settrace(None)


def _called_by_an_answer(frame: FrameType) -> bool:
    """Libraries may stand between them, or be the answer, as with `functools.partial`."""
    caller = frame.f_back
    while caller:
        if _module(caller).startswith("rlcourse"):
            return caller.f_code is attempts.run.__code__
        file = caller.f_code.co_filename
        if file.startswith("<frozen importlib"):
            return False
        if not file.startswith(_LIBRARIES):
            return True
        caller = caller.f_back
    return False


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
