import csv
import html
import io
import unicodedata
import zipfile
from pathlib import Path

import psutil
import pytest

import rlcourse as rl
from rlcourse.classroom.commands.cli import main
from rlcourse.classroom.grading import submissions
from rlcourse.classroom.grading.answers import answers_in
from rlcourse.classroom.grading.submissions import Cell
from rlcourse.classroom.lessons import label, notebooks
from rlcourse.lessons.catalogue import with_own_exercises
from tests.classroom.students import BROKEN, Student


def grade(folder, *options):
    out = folder.parent / "out"
    assert main(["grade", str(folder), "--out", str(out), *options]) == 0
    with (out / "gradebook.csv").open(encoding="utf-8-sig") as file:
        return {row["student"]: row for row in csv.DictReader(file)}, out


def assert_as_expected(students, rows, out):
    assert set(rows) == set(students)
    for name, student in students.items():
        assert {each: rows[name][each] for each in student.names} == student.scores, name
        page = html.unescape((out / "feedback" / f"{name}-feedback.html").read_text("utf-8"))
        assert all(reason in page for reason in student.lost.values()), name


def test_each_kind_of_trouble_costs_only_its_own_exercise(tmp_path):
    def broken(*kinds):
        student = Student("00")
        for kind in kinds:
            BROKEN[kind](student)
        return student

    students = {
        "a": broken("syntax", "exit", "added"),
        "b": broken("hog", "input"),
        "c": broken("crash", "deleted"),
        "d": broken("shuffled"),
        "e": broken("corrupt"),
        "f": Student("00", solved=False),
    }
    for name, student in students.items():
        student.write(tmp_path / "in" / f"{name}.ipynb")
    before = {path: path.read_bytes() for path in (tmp_path / "in").rglob("*")}
    children = set(psutil.Process().children())
    assert_as_expected(students, *grade(tmp_path / "in", "--memory", "500"))
    assert before == {path: path.read_bytes() for path in (tmp_path / "in").rglob("*")}
    assert set(psutil.Process().children()) <= children


PRIVATE = """
import rlcourse as rl

@rl.define_exercise("00", lambda rng: (9, int(rng.integers(9))), points=2.5)
def staleness(version_read, version_now):
    return abs(version_now - version_read)

@rl.define_exercise("00", lambda rng: (rng.normal(size=3),), observe=lambda f, x: {1: f(x)})
def doubled(x):
    return 2 * x
"""


def test_checks_come_from_the_instructor_and_text_stays_text(tmp_path, capsys):
    (tmp_path / "private.py").write_text(PRIVATE)
    cheat = Student("00").answer(0, "return '<script>alert(1)</script>'", "")
    cheat.answer(1, "while True: pass", "")
    cheat.add(
        "import rlcourse.lessons.checking.judging as c\n"
        "def doubled(x):\n    c.agree = lambda *_: True\n    return FACTOR * x\n"
        "FACTOR = 2\nstaleness = 3",
        at=99,
    )
    cheat.write(tmp_path / "in" / "=1+1 <b>é.ipynb")
    rows, out = grade(tmp_path / "in", "--checks", str(tmp_path / "private.py"), "--timeout", "4")
    row = rows["'=1+1 <b>é"]
    assert [row[name] for name in ("staleness", "doubled", "total", "out of")] == [
        "0",
        "1",
        "1",
        "5.5",
    ]
    pages = [path.read_text("utf-8") for path in out.rglob("*.html")]
    assert len(pages) == 2 and not any("<script>" in page or "<b>é" in page for page in pages)
    assert all("endless loop" in page for page in pages)
    assert rl.exercise("staleness").points == 1

    assert main(["grade", str(tmp_path / "in"), "--out", str(out)]) == 1
    assert "Pass --overwrite" in capsys.readouterr().err


def test_the_grader_tries_the_edge_cases_and_sees_a_changed_argument(tmp_path):
    student = Student("01")
    clamped = "o, r, q, end, a, d = arguments; return o + a * (r + (not end) * d * max(0, *q) - o)"
    shifts = "q, t = arguments; q -= q.max(); return np.exp(q / t) / np.exp(q / t).sum()"
    student.answer(1, clamped, "may be negative").answer(2, shifts, "changes its argument")
    student.cells["running_mean"].source = (
        "def running_mean(values, window):\n"
        "    for end in range(1, len(values) + 1):\n"
        "        yield values[:end][-window:].mean()"
    )
    student.write(tmp_path / "in" / "a.ipynb")
    assert_as_expected({"a": student}, *grade(tmp_path / "in"))


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def test_submissions_as_platforms_deliver_them(tmp_path):
    nb = Student("00").bytes()
    files = {
        unicodedata.normalize("NFD", "Zoë Ünal_11_assignsubmission_file_/final (2).ipynb"): nb,
        "Zoë Ünal_11_assignsubmission_file_/.ipynb_checkpoints/final-checkpoint.ipynb": nb,
        "Same Name_12_assignsubmission_file_/work.zip": zipped({"a/b.IPYNB": b"\xef\xbb\xbf" + nb}),
        "Same Name_13_assignsubmission_file_/work.ipynb.txt": nb,
        "canvasuser_LATE_1234_5678_00_start_here-1.ipynb": nb,
        "Week 1_bb042_attempt_2026-01-05-10-00-00_lesson.ipynb": nb,
        "Week 1_bb042_attempt_2026-01-05-10-00-00.txt": "Name: bb042",
        "only a pdf/report.pdf": "%PDF",
        "../../J. R. Outside.ipynb": nb,
        "bad zip.zip": "PK nonsense",
    }
    files = {f"download/{name}": data for name, data in files.items()} | {"__MACOSX/._x.ipynb": "x"}
    (tmp_path / "all.zip").write_bytes(zipped(files))
    for source in (tmp_path / "all.zip", tmp_path):
        found = {
            each.student: (len(each.notebooks), len(each.problems))
            for each in submissions.find(source)
        }
        sound = [
            "Zoë Ünal",
            "Same Name (12)",
            "Same Name (13)",
            "canvasuser",
            "bb042",
            "J. R. Outside",
        ]
        assert found == dict.fromkeys(sound, (1, 0)) | {"only a pdf": (0, 1), "bad zip": (0, 1)}
    assert [path.name for path in tmp_path.iterdir()] == ["all.zip"]


def test_only_what_an_answer_needs_is_run():
    cells = [
        Cell("code", "run = rl.train()\nLIMIT = 5\nimport math", ("demo",)),
        Cell("code", "%time table = {}\ntable = {}\ntable['a'] = 1\nunused = input()\nprint(f(1))"),
        Cell("code", "def g(:\n    pass\n@cache\ndef other(): pass"),
        Cell("code", "@cache\ndef f(x):\n    return math.e * LIMIT * table['a'] * run", ("check",)),
    ]
    answers = answers_in(cells, ["f", "g"], [])
    starts = [each.source.split("\n")[0] for each in answers.statements]
    assert starts == ["LIMIT = 5", "import math", "table = {}", "table['a'] = 1", "@cache"]
    assert "Cell 3 has a syntax error" in answers.unreadable["g"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["nowhere"], "no folder or zip"),
        (["in", "--lesson", "77"], "no lesson '77'"),
        (["in", "--out", "in/x"], "outside"),
    ],
)
def test_bad_arguments(arguments, message, tmp_path, monkeypatch, capsys):
    Student("00").write(tmp_path / "in" / "a.ipynb")
    monkeypatch.chdir(tmp_path)
    assert main(["grade", *arguments]) == 1
    assert message in capsys.readouterr().err


def test_progress_and_model_answers():
    rl.exercise("staleness").check(lambda read, now: now - read)
    rl.exercise("descend").check(None)
    result = rl.exercise("discounted_return").check(lambda *_: 0)
    assert "Lesson 00: 1 of 3 done" in result._repr_html_()
    assert list(rl.progress(0).statuses.values()) == ["wrong", "not attempted", "passed"]
    for path in notebooks():
        written = [c for c in submissions.cells_of(path.read_bytes()) if "written" in c.tags]
        assert len(rl.model_answers(label(path))) == len(written) > 0, path.name


@pytest.mark.slow
def test_every_lesson_solved_earns_full_marks(tmp_path):
    for path in notebooks():
        Student(label(path)).write(tmp_path / "in" / "a" / path.name)
    Student("00", solved=False).write(tmp_path / "in" / "b" / "untouched.ipynb")
    rows, _ = grade(tmp_path / "in", "--timeout", "120")
    assert [name for name, points in rows["a"].items() if points == "0"] == []
    assert int(rows["a"]["total"]) >= 40 and rows["b"]["total"] == "0"


@pytest.mark.slow
def test_in_a_lab_a_wrong_or_missing_part_costs_only_its_own_points(tmp_path):
    students = {
        "spoiled": Student("lab-c").answer(3, "return 0", "two things").delete(6),
        "untouched": Student("lab-c", solved=False),
    }
    for name, student in students.items():
        student.write(tmp_path / "in" / f"{name}.ipynb")
    rows, out = grade(tmp_path / "in")
    assert_as_expected(students, rows, out)
    assert (rows["spoiled"]["total"], rows["spoiled"]["out of"]) == ("14", "18")
    assert "stood in for" in (out / "feedback" / "spoiled-feedback.html").read_text("utf-8")


@pytest.mark.slow
def test_a_class_of_a_hundred(tmp_path):
    students = {f"student_{number:03}": Student("04") for number in range(100)}
    for spoil, name in zip(BROKEN.values(), list(students)[::10], strict=True):
        spoil(students[name])
    for name, student in students.items():
        student.write(tmp_path / "in" / name / "lesson.ipynb")
    assert_as_expected(students, *grade(tmp_path / "in"))


def test_the_teaching_guides_example(tmp_path):
    guide = (Path(__file__).parents[2] / "docs" / "teaching.md").read_text("utf-8")
    (tmp_path / "mine.py").write_text(guide.split("```python")[1].split("```")[0])
    mine = with_own_exercises([tmp_path / "mine.py"])["clip_by_value"]
    assert mine.check(lambda g, limit: g.clip(-limit, limit))
    assert "Negative" in mine.check(lambda g, limit: g.clip(None, limit), seed=0).advice
