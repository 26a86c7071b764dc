"""Progress outlasts a kernel, stays in its own folder, and never gets in a check's way."""

import json
from pathlib import Path
from types import SimpleNamespace

import IPython
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

import rlcourse as rl
from rlcourse.classroom.grading.submissions import find_submissions
from rlcourse.classroom.lessons import own_kernel
from rlcourse.lessons.catalogue import catalogue
from rlcourse.lessons.checking.saved_progress import FILE
from tests.classroom.grading.students import Student
from tests.forks import forking

staleness, descend = rl.exercise("staleness"), rl.exercise("descend")


@pytest.fixture
def restart(monkeypatch):
    """Stands for a new kernel in a folder."""

    def in_folder(folder):
        shell = SimpleNamespace(kernel=object(), starting_dir=str(folder))
        monkeypatch.setattr(IPython, "get_ipython", lambda: shell)
        for each in catalogue().values():
            monkeypatch.setattr(each, "_status", "")

    return in_folder


def test_progress_survives_a_real_kernel(tmp_path):
    def run(source):
        notebook = new_notebook(cells=[new_code_cell(f"import os, rlcourse as rl\n{source}")])
        with forking():
            NotebookClient(notebook, km=own_kernel()).execute(cwd=tmp_path, cleanup_kc=True)
        return notebook.cells[0].outputs[-1].data["text/plain"]

    (tmp_path / "elsewhere").mkdir()
    run("os.chdir('elsewhere')\nrl.exercise('staleness').check(lambda read, now: now - read)")
    assert "1 of 3 done" in run("rl.progress(0)")
    assert {path.name for path in tmp_path.rglob("*")} == {FILE, "elsewhere"}


def test_the_latest_check_counts_and_each_folder_has_its_own(tmp_path, restart):
    for name in "ab":
        (tmp_path / name).mkdir()
    restart(tmp_path / "a")
    staleness.check(staleness.answer)
    descend.check(descend.answer)
    restart(tmp_path / "b")
    assert descend.check(None).footnote == "Lesson 00: 0 of 3 done"
    assert list((tmp_path / "b").iterdir()) == []
    restart(tmp_path / "a")
    assert descend.check(lambda *_: 0).footnote == "Lesson 00: 1 of 3 done"
    restart(tmp_path / "a")
    assert list(rl.progress(0).statuses.values()) == ["not attempted", "wrong", "passed"]


def test_another_lessons_kernel_is_not_overwritten(tmp_path, restart):
    restart(tmp_path)
    staleness.check(staleness.answer)
    (tmp_path / FILE).write_text(json.dumps({"staleness": "passed", "window": "passed"}))
    descend.check(descend.answer)
    assert json.loads((tmp_path / FILE).read_text()).keys() == {"staleness", "window", "descend"}


@pytest.mark.parametrize(
    "damage",
    [b"", b'{"descend": "pas', b"\xff\xfe\x00", b"[1]", b'{"descend": ["x"]}', b"[" * 10**5],
    ids=range(6),
)
def test_a_damaged_file_is_replaced(damage, tmp_path, restart):
    (tmp_path / FILE).write_bytes(damage)
    restart(tmp_path)
    assert staleness.check(staleness.answer).footnote == "Lesson 00: 1 of 3 done"
    assert json.loads((tmp_path / FILE).read_text()) == {"staleness": "passed"}


@pytest.mark.parametrize("refused", ["write_text", "replace"])
def test_a_read_only_folder_is_explained(refused, tmp_path, restart, monkeypatch):
    def refuse(*_, **__):  # permissions would not stop a test that runs as root
        raise PermissionError

    restart(tmp_path)
    monkeypatch.setattr(Path, refused, refuse)
    assert staleness.use(staleness.answer) is staleness.answer
    assert "2 of 3 done (until a restart" in descend.check(descend.answer).footnote
    assert list(tmp_path.iterdir()) == []


def test_scripts_and_nbgrader_leave_no_file(tmp_path, restart, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert staleness.check(staleness.answer)
    restart(tmp_path)
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    assert staleness.check(staleness.answer)
    assert list(tmp_path.iterdir()) == []


def test_the_file_is_no_submission(tmp_path):
    Student("00").write(tmp_path / "ada" / "work.ipynb")
    Student("00").write(tmp_path / "bo.ipynb")
    for folder in tmp_path, tmp_path / "ada":
        (folder / FILE).write_text("{}")
    found = {s.student: (len(s.notebooks), s.problems) for s in find_submissions(tmp_path)[0]}
    assert found == {"ada": (1, []), "bo": (1, [])}
