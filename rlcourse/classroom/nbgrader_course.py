"""The lessons as the source of an nbgrader course: one assignment for each."""

import ast
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat

from rlcourse.classroom.lessons import exercise_name, label, read, tagged
from rlcourse.lessons.catalogue import exercise, model_answers

_CONFIG = """c = get_config()  # noqa: F821
c.CourseDirectory.course_id = "rlcourse"
c.ClearSolutions.code_stub = {"python": "..."}
c.ClearSolutions.text_stub = "*Your answer.*"
c.Execute.skip_cells_with_tag = "demo"  # no answer depends on them, and they train
c.Execute.timeout = 600  # a lab's last check trains
"""
_TEST = """verdict = rl.exercise("{name}").check({name})
display(verdict)
### BEGIN HIDDEN TESTS
assert verdict.passed, verdict
### END HIDDEN TESTS"""


def write(folder: Path, lessons: Sequence[Path]) -> None:
    (folder / "nbgrader_config.py").write_text(_CONFIG, encoding="utf-8")
    for path in lessons:
        source = folder / "source" / assignment(path)
        source.mkdir(parents=True, exist_ok=True)
        nbformat.write(_as_source(read(path), label(path)), source / path.name)


def assignment(notebook: Path) -> str:
    """`lesson05`, or `lab-a`."""
    return f"lesson{name}" if (name := label(notebook)).isdigit() else name


def _as_source(notebook: Any, lesson: str) -> Any:
    for i, cell in tagged(notebook, "setup"):
        _mark(cell, f"setup_{i}", locked=True)
    for i, cell in tagged(notebook, "exercise"):
        name = exercise_name(cell)
        cell.source = _with_solution(cell.source, exercise(name).solution().source)
        _mark(cell, name, solution=True)
        check = next(c for j, c in tagged(notebook, "check") if j > i and f'"{name}"' in c.source)
        check.source = _TEST.format(name=name)
        _mark(check, f"{name}_check", grade=True, locked=True, points=exercise(name).points)
    answers = model_answers(lesson).values()
    for (i, cell), answer in zip(tagged(notebook, "written"), answers, strict=True):
        cell.source = f"=== BEGIN SOLUTION ===\n{answer}\n=== END SOLUTION ==="
        _mark(cell, f"written_{i}", solution=True, grade=True, points=0)  # to be marked by hand
    return notebook


def _with_solution(blank: str, solution: str) -> str:
    """The blank cell, with the solution's body between nbgrader's marks in place of its `...`."""
    (definition,) = ast.parse(solution).body
    assert isinstance(definition, ast.FunctionDef)
    first = definition.body[bool(ast.get_docstring(definition))]
    start = min(each.lineno for each in [first, *getattr(first, "decorator_list", ())])
    body = textwrap.dedent("\n".join(solution.splitlines()[start - 1 :]))
    before, _, _ = blank.rpartition("    ...")
    return before + textwrap.indent(f"### BEGIN SOLUTION\n{body}\n### END SOLUTION", "    ")


def _mark(cell: Any, name: str, **roles: Any) -> None:
    plain = {"schema_version": 3, "grade": False, "solution": False, "locked": False, "task": False}
    cell.metadata["nbgrader"] = plain | {"grade_id": name, **roles}
