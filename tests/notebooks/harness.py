"""Execute a lesson without a browser, and check that it keeps the course's conventions.

    python -m tests.notebooks.harness NOTEBOOK [--quick] [--solved]

prints each cell's time and text output, then every problem that the tests would report.
`--quick` caps steps and seeds; `--solved` puts each exercise's solution in the answer's place.

Every code cell has exactly one of four tags:

    setup      imports and cheap definitions that answers may need
    exercise   the learner's answer: a def whose body is `...`, with the cell metadata
               {"rlcourse": {"exercise": "<name>"}}
    check      rl.exercise("<name>").check(fn), somewhere after that exercise
    demo       everything else; grading skips these

A markdown cell for a written answer is tagged `written`.
"""

import argparse
import os
import re
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from rlcourse.classroom.lessons import exercise_name, own_kernel, read, tagged

CODE_TAGS = ("setup", "exercise", "check", "demo")
MAX_CELL_LINES = 30
QUICK = {"RLCOURSE_MAX_STEPS": "600", "RLCOURSE_MAX_SEEDS": "2", "RLCOURSE_XLA": "0"}
QUICK["RLCOURSE_PROCESSES"] = "0"  # variants are still packed for sending
QUICK["TF_NUM_INTEROP_THREADS"] = "1"  # the tests already run side by side
QUICK["PYTHONWARNINGS"] = "ignore:until held for none"  # a capped run ends before anything happens
CELL_TIMEOUT = 1800  # seconds; only a hang should reach it


def kernel_environment(quick):
    """This process's environment, less what would make a kernel differ from a learner's."""
    inherited = {k: v for k, v in os.environ.items() if k not in {"MPLBACKEND", *QUICK}}
    return inherited | QUICK if quick else inherited


def text_of(output):
    """What one output says in plain text."""
    if output["output_type"] == "stream":
        return output["text"]
    if output["output_type"] == "error":
        return re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(output["traceback"]))
    return output["data"].get("text/plain", "")


def convention_problems(notebook):
    """One sentence for each way in which a stored notebook breaks the conventions."""
    problems = ["widget state is stored"] if "widgets" in notebook.metadata else []
    for i, cell in enumerate(notebook.cells):
        roles = [tag for tag in cell.metadata.get("tags", []) if tag in (*CODE_TAGS, "written")]
        if cell.cell_type != "code":
            if roles not in ([], ["written"]):
                problems.append(f"cell {i} is not code, but is tagged {roles}")
            continue
        if len(roles) != 1 or roles == ["written"]:
            problems.append(f"cell {i} needs exactly one tag of {CODE_TAGS}, and has {roles}")
        if cell.outputs or cell.execution_count is not None:
            problems.append(f"cell {i} has a stored output or execution count")
        if (lines := len(cell.source.splitlines())) > MAX_CELL_LINES:
            problems.append(f"cell {i} has {lines} lines; the limit is {MAX_CELL_LINES}")
    for i, cell in tagged(notebook, "exercise"):
        name = exercise_name(cell)
        later = [check.source for j, check in tagged(notebook, "check") if j > i]
        if not name:
            problems.append(f"cell {i} does not name its exercise in its metadata")
        elif not any(f'"{name}"' in source and ".check(" in source for source in later):
            problems.append(f"cell {i}: no later check cell checks {name!r}")
    return problems


@dataclass(frozen=True)
class Execution:
    notebook: nbformat.NotebookNode
    seconds: dict[int, float]  # wall time of each cell that ran, by its index

    def text(self, i):
        return "\n".join(text_of(output) for output in self.notebook.cells[i].outputs)

    def problems(self, verdict):
        """Errors, anything on stderr, and each check cell that does not say `verdict`."""
        problems = [
            f"cell {i} wrote to stderr or raised:\n{text_of(output)}"
            for i in self.seconds
            for output in self.notebook.cells[i].outputs
            if output.output_type == "error" or output.get("name") == "stderr"
        ]
        return problems + [
            f"cell {i} should say {verdict!r}, but says {self.text(i)!r}"
            for i, _ in tagged(self.notebook, "check")
            if i in self.seconds and verdict not in self.text(i).lower()
        ]


def execute(path, quick=False, solved=False):
    """Run a notebook in a fresh kernel, from an empty folder, up to its first error."""
    notebook = read(path, solved)
    manager = own_kernel()
    client = NotebookClient(notebook, km=manager, timeout=CELL_TIMEOUT, startup_timeout=300)
    # A cell that raises keeps its traceback as an output, which `problems` reports.
    with tempfile.TemporaryDirectory() as folder, suppress(CellExecutionError):
        client.execute(cwd=folder, env=kernel_environment(quick), cleanup_kc=True)
    seconds = {}
    for i, cell in enumerate(notebook.cells):
        if times := cell.metadata.get("execution"):
            start, end = times["iopub.status.busy"], times["iopub.status.idle"]
            seconds[i] = (
                datetime.fromisoformat(end) - datetime.fromisoformat(start)
            ).total_seconds()
    return Execution(notebook, seconds)


def command_line(description):
    """The arguments shared by the commands that run a lesson."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("notebook", type=Path)
    parser.add_argument("--quick", action="store_true", help="cap steps and seeds")
    parser.add_argument("--solved", action="store_true", help="fill in the solutions")
    return parser


def main():
    args = command_line("Print each cell's time and text output.").parse_args()
    execution = execute(args.notebook, args.quick, args.solved)
    for i, seconds in execution.seconds.items():
        first_line = execution.notebook.cells[i].source.partition("\n")[0]
        print(f"--- cell {i}, {seconds:.1f} s: {first_line}")
        if text := execution.text(i).rstrip():
            print(text)
    print(f"--- {sum(execution.seconds.values()):.1f} s in all")
    problems = convention_problems(read(args.notebook))
    problems += execution.problems("passed" if args.solved else "not attempted")
    for problem in problems:
        print("PROBLEM:", problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
