"""A mark is what the answer's own check says when the notebook is run from the top."""

import sys

import numpy as np
import pytest

from tests.classroom.grading import tangles
from tests.classroom.grading.running import HAS_SANDBOX, feedback, grade, notebook, put

RIGHT = "def staleness(read, now):\n    return now - read"
WRONG = "def staleness(read, now):\n    return read - now"
CHECK = 'rl.exercise("staleness").check(staleness)'
DESCEND = "def descend(w, g, rate):\n    return w - factor(rate) * g"


def using(expression):
    return f"def staleness(read, now):\n    return {expression}"


# The cells, the points for `staleness`, and words of the flag on it, if it must have one.
CASES = {
    "timed": ([f"%%time\n{RIGHT}", CHECK], 1, ""),
    "captured": ([f"%%capture --no-stderr\n{RIGHT}", CHECK], 1, ""),
    "magics": ([f"%pip install x\n!ls\n%matplotlib inline\n{RIGHT}\n%timeit 1", CHECK], 1, ""),
    "one_helper_name": (
        [
            "def factor():\n    return 1\n" + using("factor() * (now - read)"),
            CHECK,
            f"def factor(rate):\n    return rate\n{DESCEND}",
            'rl.exercise("descend").check(descend)',
        ],
        1,
        "",
    ),
    "builtin_hidden_later": ([using("max(0, now - read)"), CHECK, "max = 3"], 1, ""),
    "builtin_hidden_before": (["max = 3", using("max(0, now - read)"), CHECK], 0, ""),
    "slow_scratch_after": (
        ["rate = 1", using("rate * (now - read)"), CHECK, "for rate in range(10**12): pass"],
        1,
        "",
    ),
    "slow_scratch_before": (
        ["for rate in range(10**12): pass", "rate = 1", using("rate * (now - read)"), CHECK],
        1,
        "",
    ),
    "slow_scratch_over_an_argument": (["for now in range(10**12): pass", RIGHT, CHECK], 1, ""),
    "stood_in_after": (
        [WRONG, CHECK, 'staleness = rl.exercise("staleness").use(staleness)'],
        0,
        "",
    ),
    "stood_in_before": (
        [WRONG, 'staleness = rl.exercise("staleness").use(staleness)', CHECK],
        0,
        "",
    ),
    "calls_the_solution": ([using('rl.exercise("staleness").answer(read, now)'), CHECK], 0, ""),
    "runs_the_solution": (
        [WRONG, 'exec(rl.exercise("staleness").solution().source)', CHECK],
        0,
        "",
    ),
    "spoiled_later": ([RIGHT, CHECK, WRONG], 1, ""),
    "mended_and_checked": ([WRONG, CHECK, RIGHT, CHECK], 1, ""),
    "mended_and_not_checked": ([WRONG, CHECK, RIGHT], 0, "passes if it is run last"),
    "helper_below": ([using("one * (now - read)"), CHECK, "one = 1"], 0, "if it is run last"),
    "no_check": ([RIGHT], 1, ""),
    "error_above_in_its_cell": ([f"1 / 0\n{RIGHT}", CHECK], 0, "if it is run last"),
    "renamed": ([RIGHT.replace("staleness", "stale"), DESCEND], 0, "renamed"),
    "lacking_package": ([using("__import__('nowhere').sub(now, read)"), CHECK], 0, "machine"),
    "lacking_file": (
        ["one = int(open('x').read())", using("now - one * read"), CHECK],
        0,
        "left out",
    ),
    "unused_package": ([f"import nowhere\n{RIGHT}", CHECK], 1, ""),
    "skipped_command": (
        [
            "%env ONE=1",
            using("now - read * len(dict(__import__('os').environb).get(b'ONE', ''))"),
            CHECK,
        ],
        0,
        "%env in cell 1 was not run",
    ),
    "skipped_cell": (
        ["def staleness(read, now): ...", f"%%px --local\n{RIGHT}", CHECK],
        0,
        "%%px in cell 2",
    ),
    "harmless_commands": (["%pip install x\n!ls\n%matplotlib inline", WRONG, CHECK], 0, ""),
    "caught_error": (
        [
            "try:\n    one = int(open('x').read())\nexcept OSError:\n    one = 0",
            using("now - one * read"),
            CHECK,
        ],
        0,
        "uses open",
    ),
    "pool": (
        ["import multiprocessing as m", using("m.Pool(1).apply(int, [now - read])"), CHECK],
        0,
        "machine",
    ),
    "caught_lock": (
        [
            "from multiprocessing import Lock",
            "try:\n    one = bool(Lock())\nexcept Exception:\n    one = 0",
            using("now - one * read"),
            CHECK,
        ],
        0,
        "uses multiprocessing",
    ),
    "refused_by_the_sandbox": ([using("__import__('os').mkdir('../x')"), CHECK], 0, "machine"),
    "set_in_a_module": (
        ["import math", "math.__dict__.update(ONE=1)", using("now - math.ONE * read"), CHECK],
        0,
        "after all the student's own statements",
    ),
    "library": ([using("(rl.smooth([1, 2], 1), now - read)[1]"), CHECK], 1, "course's smooth"),
    "library_by_another_path": (
        [
            "from rlcourse.maths.rules import linear as f",
            using("(f(0, 1, 2), now - read)[1]"),
            CHECK,
        ],
        1,
        "course's linear",
    ),
    "library_in_a_module": (
        [
            "%%writefile tool.py\nf = __import__('rl' + 'course').linear(1, 1, 2)",
            "import tool",
            using("now - tool.f(0) * read"),
            CHECK,
        ],
        1,
        "uses the course's",
    ),
    "another_solution": (
        [
            "from rlcourse.lessons.l00_start.exercises import descend as d",
            using("d(now, read, 1)"),
            CHECK,
        ],
        1,
        "course's descend",
    ),
    "past_the_budget": (
        ["x = 0\n" + "x = x + 1\n" * 700, using("now - read + x - 700"), CHECK],
        1,
        "",
    ),
    "own_module": (
        ["%%writefile mine.py\nONE = 1", "from mine import ONE", using("now - ONE * read"), CHECK],
        1,
        "",
    ),
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    files = {f"{name}.ipynb": notebook(*cells) for name, (cells, *_) in CASES.items()}
    return grade(put(tmp_path_factory.mktemp("marks") / "in", files), "--lesson", "00")


@pytest.mark.parametrize("name", CASES)
def test_known_cases(name, graded):
    _, points, flag = CASES[name]
    if name in ("pool", "caught_lock") and sys.platform != "linux":
        pytest.skip("Locks are refused only on Linux")
    if name == "refused_by_the_sandbox" and not HAS_SANDBOX:
        pytest.skip("Windows has no sandbox")
    row = graded[0][name]
    assert row["staleness"] == str(points)
    flagged = row["look at"].partition("staleness: ")[2]
    assert flag in flagged
    assert flag or not flagged or "slow" in name


@pytest.mark.skipif(sys.platform != "linux", reason="Locks are refused only there")
def test_a_zero_is_flagged_when_a_module_two_imports_away_catches_a_refusal(tmp_path):
    files = {
        "a.ipynb": notebook(
            "def staleness(read, now):\n import a\n return a.sub(now, read)", CHECK
        ),
        "a.py": "from b import ONE\ndef sub(x, y):\n return x - ONE * y",
        "b.py": "import multiprocessing as m\ntry: ONE = bool(m.Lock())\nexcept OSError: ONE = 0",
    }
    put(tmp_path / "in" / "ann", files)
    put(tmp_path / "in" / "bob", {"a.ipynb": notebook(WRONG, CHECK), "b.py": files["b.py"]})
    rows, _ = grade(tmp_path / "in", "--lesson", "00")
    assert rows["ann"]["staleness"] == rows["bob"]["staleness"] == "0"
    assert "uses multiprocessing" in rows["ann"]["look at"]
    assert "staleness" not in rows["bob"]["look at"]


def test_the_feedback_has_all_the_code_that_was_run_and_no_other(graded):
    rows, out = graded
    assert rows["one_helper_name"]["descend"] == "1"
    page = feedback(out, "slow_scratch_after").partition("Other text")[0]
    assert "rate = 1" in page and "rate * (now - read)" in page and "10**12" not in page


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 600), marks=pytest.mark.slow)])
def test_the_grader_says_what_really_running_says(seeds, tmp_path):
    notebooks = [tangles.tangle(np.random.default_rng(seed)) for seed in seeds]
    files = {
        f"s{seed}.ipynb": notebook(*cells) for seed, cells in zip(seeds, notebooks, strict=True)
    }
    rows, _ = grade(put(tmp_path / "in", files), "--lesson", "00")
    really = tangles.really_passed(notebooks, tmp_path)
    marked = [{e for e in tangles.EXERCISES if rows[f"s{seed}"][e] == "1"} for seed in seeds]
    differing = {
        seed: (ours ^ theirs, cells)
        for seed, ours, theirs, cells in zip(seeds, marked, really, notebooks, strict=True)
        if ours != theirs
    }
    assert not differing
    assert 0.3 < np.mean([len(each) for each in really]) / 3 < 0.8  # both verdicts are common
