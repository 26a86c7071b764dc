"""What a program imported from the first release, or ran as a command, is still there."""

import ast
import subprocess
import sys

import pytest

import rlcourse as rl
from rlcourse import _moved
from tests import released


def test_an_old_path_gives_the_same_objects_and_leaves_the_new_module_as_it_is():
    import rlcourse.update.clipping
    from rlcourse.classroom.exercise import exercise
    from rlcourse.commands import lab
    from rlcourse.recorder import OwnRun

    from rlcourse.maths import clipping

    assert rlcourse.update.clipping is clipping and clipping.__spec__.name == clipping.__name__
    assert (OwnRun, exercise) == (rl.Run, rl.exercise)
    assert lab.__name__ == "rlcourse.classroom.commands.lab"
    with pytest.raises(ImportError):
        from rlcourse.recorder import Nothing  # noqa: F401


def test_the_library_itself_uses_no_old_path():
    old = tuple(f"rlcourse.{name}" for name in (*_moved.MODULES, *_moved.EMPTIED))
    for path in (released.ROOT / "rlcourse").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                names = [node.module, *(f"{node.module}.{each.name}" for each in node.names)]
                assert not set(names) & set(old), path


OWN_EXERCISE = """
from rlcourse.classroom.exercise import define, exercise
@define("week 1", lambda rng: (1, 2))
def staleness(a, b): return b - a
print("from", exercise("staleness").answer.__module__)
"""


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        (["-m", "rlcourse.classroom.stored", "nothing"], "There is no experiment 'nothing'"),
        (["-c", "from rlcourse.cli import main; main(['--version'])"], rl.__version__),
        (["-c", OWN_EXERCISE], "from __main__"),
    ],
)
@pytest.mark.slow
def test_old_commands(command, answer):
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert answer in done.stdout + done.stderr
