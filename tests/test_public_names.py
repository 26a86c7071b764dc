"""Programs written against a release keep working: no public name or argument goes away.

After adding to the public surface, record it with `python -m tests.test_public_names`. That only
ever appends to public_names.txt; a name that gains an argument gets a second line.
"""

import ast
import dataclasses
import functools
import importlib
import inspect
import pkgutil
import textwrap
from pathlib import Path

import nbformat

import rlcourse
from tests.released import FIRST_RELEASE, git

ROOT = Path(__file__).parents[1]
RECORD = Path(__file__).with_name("public_names.txt")
# Classes that nobody imports, but whose objects the public functions hand out.
HANDED_OUT = """
    agents.tabular.TableRun classroom.exercise.Exercise classroom.feedback.Result
    classroom.feedback.Progress playing.Played recorder.OwnUpdate recording.table.Updates
    update.actor.Actor update.agent.Task update.clipping.Gradients
""".split()  # noqa: SIM905


def public_values():
    package = Path(rlcourse.__file__).parent
    for path in sorted(package.rglob("*.py")):
        if "\n__all__ = " in path.read_text(encoding="utf-8"):
            parts = path.relative_to(package.parent).with_suffix("").parts
            module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
            for name in sorted(module.__all__):
                yield f"{module.__name__}.{name}", getattr(module, name)
    for dotted in HANDED_OUT:
        home, _, name = f"rlcourse.{dotted}".rpartition(".")
        for member, value in members(getattr(importlib.import_module(home), name)).items():
            yield f"{home}.{name}.{member}", value


@functools.cache
def members(kind):
    """The methods, properties and attributes that a class has from the library's code."""
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("rlcourse")]
    names = [name for base in ours for name in vars(base)]
    for base in ours if not hasattr(kind, "model_id") else ():  # a widget's attributes are its own
        source = ast.parse(textwrap.dedent(inspect.getsource(base)))
        stores = (n for n in ast.walk(source) if isinstance(n, ast.Attribute))
        stores = (n for n in stores if isinstance(n.ctx, ast.Store))
        names += [n.attr for n in stores if ast.unparse(n.value) == "self"]
    names += [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return {name: getattr(kind, name, None) for name in names if not name.startswith("_")}


def surface():
    """{dotted name: its parameters, in order}."""
    found = {}
    for name, value in public_values():
        found[name] = parameters(value)
        for member, each in members(value).items() if inspect.isclass(value) else ():
            found[f"{name}.{member}"] = parameters(each) if inspect.isroutine(each) else []
    return found


def parameters(value):
    if not callable(value) or not (getattr(value, "__module__", "") or "").startswith("rlcourse"):
        return []
    if inspect.isclass(value) and issubclass(value, BaseException):
        return []
    return [each for each in inspect.signature(value).parameters.values() if each.name != "self"]


def lines(names):
    return [" ".join([name, *(each.name for each in taken)]) for name, taken in names.items()]


def look_up(name):
    """The parameters of a name, by the path that a program would use. None if it is gone."""
    home, _, last = name.rpartition(".")
    try:
        owner = pkgutil.resolve_name(home)
        if not inspect.isclass(owner):
            return parameters(getattr(owner, last))
        value = members(owner)[last]
    except (ImportError, AttributeError, KeyError):
        return None
    return parameters(value) if inspect.isroutine(value) else []


def broken(recorded):
    """The recorded lines for which a call that worked would now fail."""

    def holds(name, *then):
        now = look_up(name)
        if now is None or tuple(each.name for each in now[: len(then)]) != then:
            return False
        added = [p for p in now[len(then) :] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        return all(each.default is not each.empty for each in added)

    return [line for line in recorded if not holds(*line.split())]


def test_every_recorded_name_still_takes_its_arguments():
    assert broken(RECORD.read_text().splitlines()) == []


def test_every_public_name_is_recorded():
    assert set(lines(surface())) - set(RECORD.read_text().splitlines()) == set()


def test_losing_a_property_or_an_argument_is_noticed(monkeypatch):
    monkeypatch.setitem(globals(), "members", members.__wrapped__)
    monkeypatch.delattr(rlcourse.Run, "episode_returns")
    monkeypatch.delattr(rlcourse.Run, "model")  # a cached one
    monkeypatch.setattr(
        rlcourse.Run.save, "__signature__", inspect.signature(lambda file: 0), False
    )
    longer = inspect.signature(lambda index, needed: 0)
    monkeypatch.setattr(rlcourse.Run.update, "__signature__", longer, False)
    recorded = RECORD.read_text().splitlines()
    lost = {
        line.split()[0]
        for line in broken(line for line in recorded if line.startswith("rlcourse.Run."))
    }
    assert lost == {f"rlcourse.Run.{n}" for n in ("episode_returns", "model", "save", "update")}


def test_no_line_has_left_the_record_since_the_first_release():
    path = RECORD.relative_to(ROOT).as_posix()
    later = git("log", "--format=%h", f"{FIRST_RELEASE}..", "--", path).split()
    for commit in [FIRST_RELEASE, *later]:
        then = git("show", f"{commit}:{path}")
        assert then and RECORD.read_text().startswith(then), commit


def test_the_lessons_import_only_public_names():
    imported = {
        f"{node.module}.{alias.name}"
        for path in (ROOT / "notebooks").glob("*.ipynb")
        for cell in nbformat.read(path, as_version=4).cells
        if cell.cell_type == "code"
        for node in ast.walk(ast.parse(cell.source))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("rlcourse")
        for alias in node.names
    }
    names = surface()
    assert imported
    assert imported <= {*names, *(name.rpartition(".")[0] for name in names)}


if __name__ == "__main__":
    known = RECORD.read_text().splitlines()
    with RECORD.open("a", newline="\n") as record:
        record.writelines(f"{line}\n" for line in lines(surface()) if line not in known)
