"""Notebooks for lesson 00 as untidy as students make them, and what really running them says."""

import re

from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from rlcourse.classroom.lessons import own_kernel
from tests.forks import forking

# By exercise: its arguments, and its result if X is 1.
EXERCISES = {
    "discounted_return": ("r, d", "X * sum(d**t * x for t, x in enumerate(r))"),
    "descend": ("w, g, a", "w - X * a * g"),
    "staleness": ("read, now", "now - X * read"),
}
NAMES = ("factor", "rate", "max", "table")  # few, so that they collide
# What comes before an answer, and what then stands for X in it. N is a name, and V a value.
HELPERS = [
    ("", "V"),
    ("", "max(0, V)"),
    ("N = V", "N"),
    ("N = 0\nN += V", "N"),
    ("N, other = V, 5", "N"),
    ("def N():\n    return V", "N()"),
    ("def inner():\n    return V\ndef N():\n    return inner()", "N()"),
    ("N = lambda: base\nbase = V", "N()"),
    ("N = {}\nN['k'] = V", "N['k']"),
    ("N = []\nN.append(V)", "N[-1]"),
    ("N = [0]\nalias = N\nalias[0] = V", "N[0]"),
    ("N = np.zeros(1)\nnp.copyto(N, V)", "N[0]"),
    ("N = [0]\ndef fill(x):\n    x[0] = V\nfill(N)", "N[0]"),
    ("def setter():\n    global N\n    N = V\nsetter()", "N"),
    ("class N:\n    k = 0\nN.k = V", "N.k"),
    ("for N in range(V + 1):\n    pass", "N"),
    ("try:\n    N = int('x')\nexcept ValueError:\n    N = V", "N"),
    ("if False:\n    N = 7\nelse:\n    N = V", "N"),
    ("from math import floor as N", "N(V.5)"),
    ("%time N = V", "N"),
    ("N = V\nprint(N)\n%matplotlib inline", "N"),
    ("N = 2 - V\nN = 2 - N", "N"),
]
SCRATCH = [
    "N = 3",
    "N = 1",
    "del N",
    "def N():\n    return 3",
    "for N in range(4):\n    total = N * 2",
    "N[0] = 3",
    "N['k'] = 3",
    "N.append(3)",
    "alias[0] = 3",
    "base = 3",
    "1 / 0\nN = 3",
    "N = 3\n1 / 0",
    "N = undefined",
    "N = 3\nthis is not Python",
    "print(N)",
    "[N for N in range(3)]",
    "if False:\n    N = 3",
    "def unused():\n    N = 3",
    "!echo hello",
    "%%time\nN = 3",
    "def inner():\n    return 3",
    "E = rl.exercise('E').use(E)",
    "E = 3",
]


def tangle(rng):
    """The sources of its code cells. Each exercise's last definition has a check below it."""

    def pick(options):
        return options[rng.integers(len(options))]

    def filled(text, name, value=1):
        text = re.sub(r"\bE\b", pick(list(EXERCISES)), text)
        return re.sub(r"\bV\b", str(value), re.sub(r"\bN\b", name, text))

    def answer(exercise):
        name, value = pick(NAMES), pick([1, 1, 1, 2])
        before, x = (filled(each, name, value) for each in pick(HELPERS))
        arguments, result = EXERCISES[exercise]
        source = f"def {exercise}({arguments}):\n    return {result.replace('X', x)}"
        if rng.random() < 0.15:
            source = f"def {exercise}({arguments}, x={x}):\n    return {result.replace('X', 'x')}"
        cells = pick([[before, source], [f"{before}\n{source}"], [source, before]])
        return [pick(["", "", "", "%%time\n", "%%capture\n"]) + each for each in cells if each]

    cells = []
    for exercise in EXERCISES:
        cells += answer(exercise) if rng.random() < 0.2 else []  # an earlier try
        cells += [*answer(exercise), f'rl.exercise("{exercise}").check({exercise})']
    for _ in range(rng.integers(5)):
        scratch = pick(SCRATCH)
        if not scratch.startswith("E"):
            cells.insert(rng.integers(len(cells) + 1), filled(scratch, pick(NAMES)))
        else:  # after the checks: before its check, `use` would pass the solution off as the answer
            cells.append(filled(scratch, ""))
    for _ in range(rng.integers(3)):  # a cell is copied or moved
        at = rng.choice([k for k, each in enumerate(cells) if not re.match(r"\w+ = (rl|3)", each)])
        moved = cells[at] if rng.random() < 0.5 or ".check" in cells[at] else cells.pop(at)
        cells.insert(rng.integers(at + 1), moved)
    return ["import rlcourse as rl\nimport numpy as np", *cells]


def really_passed(notebooks, folder):
    """For each, the exercises that a check passes when a kernel runs every cell from the top."""
    cells = [
        new_code_cell(source, metadata={"of": number})
        for number, sources in enumerate(notebooks)
        for source in ["%reset -f", *sources]
    ]
    client = NotebookClient(new_notebook(cells=cells), km=own_kernel(), allow_errors=True)
    passed = [set() for _ in notebooks]
    with forking():
        executed = client.execute(cwd=folder, cleanup_kc=True)
    for cell in executed.cells:
        for output in cell.outputs:
            said = output.get("data", {}).get("text/plain", "")
            passed[cell.metadata["of"]].update(re.findall(r"^(\w+): passed\.", said))
    return passed
