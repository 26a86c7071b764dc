"""Grade submissions. Students' code runs in a sandbox; solutions and verdicts stay out here."""

import itertools
import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlcourse.classroom.grading.answers import Answers, Statement, answers_in
from rlcourse.classroom.grading.in_kernel import outcomes_from
from rlcourse.classroom.grading.sandbox import Sandbox, Stopped, sandbox
from rlcourse.classroom.grading.submissions import Cell, Submission, cells_of
from rlcourse.classroom.lessons import label, notebooks
from rlcourse.lessons.checking.exercise import Exercise
from rlcourse.lessons.checking.feedback import Result
from rlcourse.lessons.checking.parts import Part, with_credit

_SET_UP_SECONDS = 600  # for the instructor's own cells
_MOST_RESTARTS = 3  # for statements that stop the kernel; answers may each stop it once more


@dataclass
class Grade:
    student: str
    results: dict[str, Result] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    written: list[tuple[str, str]] = field(default_factory=list)  # question, answer
    files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Grader:
    """Every student gets the same inputs, drawn afresh for each grading unless `seed` is given."""

    def __init__(
        self, exercises: Sequence[Exercise], seconds: float, megabytes: float, seed: int | None
    ) -> None:
        self.exercises = {each.name: each for each in exercises}
        self.seconds, self.megabytes = seconds, megabytes
        rng = np.random.default_rng(seed)
        self.keys = {each.name: each.key(rng) for each in exercises}
        self.lessons: dict[str, list[Cell]] = {each.lesson: [] for each in exercises}
        for path in notebooks():
            if label(path) in self.lessons:
                self.lessons[label(path)] = cells_of(path.read_bytes())
        self._here = threading.Lock()  # judging and parsing redirect output and warnings
        self._stop = threading.Event()

    def grade_all(self, submissions: Sequence[Submission], jobs: int) -> Iterator[Grade]:
        pool = ThreadPoolExecutor(jobs)
        try:
            yield from pool.map(self.grade, submissions)
        finally:
            self._stop.set()
            pool.shutdown(cancel_futures=True)

    def grade(self, submission: Submission) -> Grade:
        grade = Grade(submission.student, notes=list(submission.problems))
        for lesson, original in self.lessons.items():
            names = [name for name, each in self.exercises.items() if each.lesson == lesson]
            with self._here:
                found = {f: answers_in(c, names, original) for f, c in submission.notebooks.items()}
            found = {file: a for file, a in found.items() if _attempts(a, names) or a.blank}
            answers = Answers()
            if found:
                file = max(reversed(found), key=lambda file: _attempts(found[file], names))
                answers = found.pop(file)
                grade.files.append(file)
                grade.notes += [f"{file} was graded, not {other}." for other in found]
                grade.written += _written(submission.notebooks[file])
            grade.sources |= answers.sources
            grade.results |= self._results(answers, names, original, submission.problems)
        grade.notes += [
            f"{name} refers to the course's own solution."
            for name, source in grade.sources.items()
            if re.search(r"\bexercise\(|classroom\.exercises", source)
        ]
        return grade

    def _results(
        self, answers: Answers, names: list[str], original: list[Cell], problems: list[str]
    ) -> dict[str, Result]:
        failures: dict[Statement, str] = {}
        results: dict[str, Result] = {}
        fatal: set[Statement] = set()
        pending = [name for name in names if name in answers.sources]
        while pending and len(fatal) <= _MOST_RESTARTS and not self._stop.is_set():
            with sandbox(self.megabytes, self._stop) as box:
                self._set_up(box, original)
                if self._define(box, answers.statements, names, failures, fatal):
                    self._try(box, pending, results)

        reasons = {name: why for each, why in failures.items() for name in each.binds}
        reasons = answers.unreadable | reasons
        for name in names:
            result = results.get(name)
            if result is None and (name in reasons or name in answers.sources):
                reason = reasons.get(name, "It is not a function, or could not be run.")
                results[name] = Result(name, "wrong", reason)
            elif result is None:
                absent = "" if name in answers.blank else f"No function {name} was found."
                results[name] = Result(name, "not attempted", " ".join([absent, *problems]).strip())
            elif lacking := re.match(r"NameError: name '(\w+)'", result.actual):
                advice = f"{result.advice} {reasons.get(lacking[1], '')}".strip()
                results[name] = Result(
                    name, "wrong", advice, result.given, result.expected, result.actual
                )
        return results

    def _set_up(self, box: Sandbox, original: list[Cell]) -> None:
        """The instructor's set-up cells, in case the student's were changed or deleted."""
        sources = [cell.source for cell in original if "setup" in cell.tags]
        for source in ["import rlcourse as rl, numpy as np", *sources]:
            try:
                error = box.ask(_SET_UP_SECONDS, "run", source, [])
            except Stopped as stopped:
                error = f"It {stopped}"
            if error:
                raise ValueError(
                    f"The lesson's own set-up cell failed ({error}), so nobody can be graded. "
                    "Raise --memory, or run `rlcourse doctor`."
                )

    def _define(
        self,
        box: Sandbox,
        statements: list[Statement],
        names: list[str],
        failures: dict[Statement, str],
        fatal: set[Statement],
    ) -> bool:
        """Run the student's statements. False if one stopped the kernel: it is not run again."""
        for each in statements:
            try:
                own = [name for name in names if name in each.binds]
                if each not in fatal and (error := box.ask(self.seconds, "run", each.source, own)):
                    failures[each] = f"Cell {each.cell} raised {error}"
            except Stopped as stopped:
                failures[each] = f"Cell {each.cell} {stopped}"
                fatal.add(each)
                return False
        return True

    def _try(self, box: Sandbox, pending: list[str], results: dict[str, Result]) -> None:
        """Take answers from `pending` until none is left or one stops the kernel."""
        while pending:
            name = pending.pop(0)
            exercise, cases = self.exercises[name], self.keys[name].cases
            seconds, missing = self.seconds, []
            if isinstance(exercise, Part):
                seconds += exercise.seconds
                missing = [each for each in exercise.earlier if not results.get(each.name)]
            stand_ins = {each.name: each.answer for each in missing}
            try:
                reply = box.ask(seconds, "try", name, cases, exercise.observe, stand_ins)
            except Stopped as stopped:
                results[name] = Result(name, "wrong", f"It {stopped}")
                return
            if reply is not None:
                results[name] = with_credit(self._judge(name, reply), stand_ins)

    def _judge(self, name: str, reply: Any) -> Result:
        with self._here:
            try:
                return self.keys[name].judge(outcomes_from(reply))
            except Exception:  # the reply comes from a process that ran the student's code
                return Result(name, "wrong", "Its results could not be read.")


def lessons_in(submissions: Sequence[Submission], exercises: Mapping[str, Exercise]) -> list[str]:
    """The lessons that were set: those found at least half as often as the commonest one."""
    counts: Counter[str] = Counter()
    for submission in submissions:
        text = "\n".join(cell.source for cells in submission.notebooks.values() for cell in cells)
        defined = set(re.findall(r"\bdef\s+(\w+)", text))
        counts.update({exercises[name].lesson for name in defined & set(exercises)})
    if not counts:
        raise ValueError("No submission defines any known exercise. Pass --lesson or --checks.")
    return sorted(lesson for lesson, n in counts.items() if 2 * n >= max(counts.values()))


def _attempts(answers: Answers, names: list[str]) -> int:
    return sum(name in answers.sources or name in answers.unreadable for name in names)


def _written(cells: list[Cell]) -> list[tuple[str, str]]:
    """Each written answer, with the question that ends the cell before it."""
    return [
        (before.source.rpartition("**Explain.**")[2].strip()[-600:], cell.source)
        for before, cell in itertools.pairwise(cells)
        if "written" in cell.tags
    ]
