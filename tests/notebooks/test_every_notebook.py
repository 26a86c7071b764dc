"""Every lesson is stored clean, runs as a learner first meets it, and runs when solved."""

import re
import sys
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from rlcourse.classroom.export.site import cells as site
from tests import released
from tests.forks import forking
from tests.notebooks.harness import convention_problems, execute, read

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
every_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


@every_lesson
def test_keeps_the_conventions(path):
    notebook = read(path)
    nbformat.validate(notebook)
    assert convention_problems(notebook) == []


PREDICTION, ANSWER_FOLD = "**Predict.**", "<details><summary>The answer</summary>"
LANDMARK = re.compile(
    "|".join([re.escape(PREDICTION), re.escape(ANSWER_FOLD), "^##+ "]), flags=re.MULTILINE
)


def prose(notebook):
    return [(i, c.source) for i, c in enumerate(notebook.cells) if c.cell_type == "markdown"]


def unanswered(notebook):
    """The cells whose prediction meets another, a heading or the end before a folded answer."""
    marks = [(i, mark) for i, text in prose(notebook) for mark in LANDMARK.findall(text)]
    pairs = pairwise([*marks, (None, "the end")])
    return [i for (i, mark), (_, then) in pairs if mark == PREDICTION and then != ANSWER_FOLD]


def badly_folded(notebook):
    """The cells with a fold that is unbalanced, or lacks the blank lines that Markdown needs."""
    innermost = r"<details><summary>[^\n]+</summary>\n\n(?:(?!</?details).)+\n\n</details>"
    found = []
    for i, text in prose(notebook):
        removed = True
        while removed:
            text, removed = re.subn(innermost, "fold", text, flags=re.DOTALL)
        if re.search("</?(details|summary)", text):
            found.append(i)
    return found


@every_lesson
def test_each_prediction_has_a_folded_answer(path):
    notebook = read(path)
    assert unanswered(notebook) == []
    assert badly_folded(notebook) == []


ASKED, FOLDED = f"> {PREDICTION} Which?", f"{ANSWER_FOLD}\n\nThis.\n\n</details>"


@pytest.mark.parametrize(
    ("texts", "without_answer", "broken"),
    [
        ([ASKED, FOLDED, "## Next", ASKED, f"See.\n\n{FOLDED}\n\n### Exercise"], [], []),
        ([ASKED, FOLDED.replace("This.", FOLDED)], [], []),
        ([ASKED, "This."], [0], []),
        ([ASKED, ASKED, FOLDED], [0], []),
        ([ASKED, "This.\n\n## Next", FOLDED], [0], []),
        ([ASKED, FOLDED.replace("The answer", "Where this comes from")], [0], []),
        ([ASKED, FOLDED.removesuffix("</details>"), "</details>"], [], [1, 2]),
        ([ASKED, FOLDED.replace("\n\nThis", "\nThis")], [], [1]),
    ],
)
def test_a_missing_or_broken_fold_is_noticed(texts, without_answer, broken):
    notebook = new_notebook(cells=[*map(new_markdown_cell, texts)])
    assert (unanswered(notebook), badly_folded(notebook)) == (without_answer, broken)


LONG = {"10": pytest.mark.slow, "12": pytest.mark.slow}  # nearly a minute each, even when capped


@pytest.mark.parametrize(
    "path",
    [pytest.param(path, id=path.stem, marks=LONG.get(path.stem[:2], ())) for path in LESSONS],
)
def test_runs_untouched(path):
    with forking():
        problems = execute(path, quick=True).problems("not attempted")
    assert not problems, "\n".join(problems)


@pytest.mark.slow
@every_lesson
def test_runs_solved_at_full_size(path):
    done = execute(path, solved=True)
    problems = done.problems("passed") + too_wide_for_a_phone(done.notebook)
    assert not problems, "\n".join(problems)


def too_wide_for_a_phone(notebook):
    outputs = [each for cell in site.shown(notebook.cells) for each in cell.get("outputs", ())]
    tables = site.ROWS.finditer("".join(each.get("text", "\n") for each in outputs))
    rows = [row.rstrip() for table in tables for row in table[0].split("\n")]
    return [f"a printed row has over 60 characters: {row}" for row in rows if len(row) > 60]


def test_a_wide_table_is_noticed_and_a_long_sentence_is_not():
    def printing(text):
        return new_notebook(cells=[new_code_cell(outputs=[new_output("stream", text=text)])])

    assert len(too_wide_for_a_phone(printing(f"a  b\n{'a':60}b\n"))) == 1
    assert too_wide_for_a_phone(printing(f"{'word ' * 20}\na  b\n{'a':59}b\n")) == []


@pytest.mark.slow
@every_lesson
def test_a_students_copy_from_the_latest_release_still_runs(path, tmp_path):
    if f"notebooks/{path.name}" not in released.files("notebooks"):
        pytest.skip("the lesson came later")
    (copy := tmp_path / path.name).write_bytes(released.text(f"notebooks/{path.name}").encode())
    problems = execute(copy, quick=True, solved=True).problems("passed")
    assert not problems, "\n".join(problems)


def code(source, *tags, **metadata):
    return new_code_cell(source, metadata={"tags": list(tags), **metadata})


ANSWER = code("def f(): ...", "exercise", rlcourse={"exercise": "f"})


@pytest.mark.parametrize(
    ("cells", "complaint"),
    [
        ([code("1")], "exactly one tag"),
        ([code("1", "setup", "demo")], "exactly one tag"),
        ([new_markdown_cell("Why?", metadata={"tags": ["demo"]})], "is not code"),
        ([new_code_cell("1", execution_count=1, metadata={"tags": ["demo"]})], "execution count"),
        ([code("1\n" * 31, "demo")], "31 lines"),
        ([code("def f(): ...", "exercise")], "does not name"),
        ([code('rl.exercise("f").check(f)', "check"), ANSWER], "no later check"),
        ([ANSWER, code('rl.exercise("g").check(f)', "check")], "no later check"),
    ],
)
def test_the_harness_notices_a_broken_convention(cells, complaint):
    [problem] = convention_problems(new_notebook(cells=cells))
    assert complaint in problem


def test_a_line_shows_while_the_first_agent_waits_for_tensorflow(tmp_path):
    """In an ordinary kernel, which has not imported it yet."""
    watch = (
        "shown, publisher = [], get_ipython().display_pub\n"
        "publisher.register_hook(lambda m: shown.append(m['content']['data']['text/plain']) or m)"
    )
    sources = "import rlcourse as rl", watch, "agents = rl.A3C, rl.DQN", "print(shown)"
    nbformat.write(new_notebook(cells=[*map(code, sources)]), tmp_path / "first.ipynb")
    execution = execute(tmp_path / "first.ipynb")
    assert re.fullmatch(r"\['Loading TensorFlow[^']*', ''\]\s*", execution.text(3))
    assert execution.text(0) == execution.text(2) == ""  # it loads without a word


def test_the_harness_notices_noise_wrong_verdicts_and_errors(tmp_path):
    cells = [
        code("import os, sys; print(sys.prefix, os.environ['RLCOURSE_MAX_STEPS'])", "setup"),
        code("print('careful', file=sys.stderr)", "demo"),
        code("'passed'", "check"),
        code("1 / 0", "demo"),
        code("'never reached'", "demo"),
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "faulty.ipynb")
    with forking():
        execution = execute(tmp_path / "faulty.ipynb", quick=True)
    noise, error, verdict = execution.problems("not attempted")
    assert execution.text(0).strip() == f"{sys.prefix} 600"
    assert "careful" in noise and "ZeroDivisionError" in error and "passed" in verdict
    assert list(execution.seconds) == [0, 1, 2, 3]
