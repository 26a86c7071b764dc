"""The grader's hands inside a submission's kernel. They run things and report; they never judge.

Requests come as a pickle from the grader. Replies go back as JSON, since the kernel is not trusted.
"""

import builtins
import contextlib
import json
import linecache
import os
import pickle
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from rlcourse.lessons.checking.attempts import Outcome, attempt
from rlcourse.lessons.checking.parts import standing_in

_functions: dict[str, Any] = {}


def serve(folder: str, namespace: dict[str, Any]) -> None:
    """Carry out the request in `folder`, and write the reply beside it."""
    namespace.update(exit=sys.exit, quit=sys.exit)  # IPython's own would stop the kernel
    builtins.input = _no_input
    request, *arguments = pickle.loads(Path(folder, "request").read_bytes())
    reply = (_run if request == "run" else _try)(namespace, *arguments)
    Path(folder, "reply").write_text(json.dumps(reply))


def _run(namespace: dict[str, Any], source: str, names: list[str]) -> str:
    """Run a statement, and keep the answers that it defines. Returns its error, if any."""
    file = f"<statement {len(linecache.cache)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    try:
        with open(os.devnull, "w", encoding="utf-8") as sink, contextlib.redirect_stdout(sink):
            exec(compile(source, file, "exec"), namespace)
    except BaseException as error:
        return f"{type(error).__name__}: {error}"[:500]
    finally:  # a later `name = name(...)` must not lose the function
        _functions.update({n: namespace[n] for n in names if callable(namespace.get(n))})
    return ""


def _try(
    namespace: dict[str, Any], name: str, cases: list[Any], observe: Any, stand_ins: dict[str, Any]
) -> Any:
    if name not in _functions:
        return None
    namespace.update(_functions)
    with standing_in(namespace, stand_ins):
        outcomes = attempt(_functions[name], cases, observe)
    return [to_data(each) for each in outcomes]


def _no_input(prompt: object = "") -> NoReturn:
    raise RuntimeError("input() was called, and nobody is there to type during grading")


def to_data(value: Any) -> Any:
    """A result as JSON, keeping the difference between lists, arrays and dicts."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [to_data(each) for each in value]
    if isinstance(value, Mapping):
        return {"items": [[to_data(key), to_data(each)] for key, each in value.items()]}
    with contextlib.suppress(Exception):
        array = np.asarray(value)
        if array.dtype.kind in "biuf" and array.size < 1e6:
            return {"array": array.ravel().tolist(), "shape": array.shape}
    return f"<a {type(value).__name__}>"


def from_data(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(map(from_data, data))
    if not isinstance(data, dict):
        return data
    if "items" in data:
        return {from_data(key): from_data(each) for key, each in data["items"]}
    return np.array(data["array"]).reshape(data["shape"])[()]


def outcomes_from(reply: Any) -> list[Outcome]:
    return [
        Outcome(value, str(error), str(advice), bool(blank), str(warning), dict(changed))
        for value, error, advice, blank, warning, changed in from_data(reply)
    ]
