"""Grade a folder or zip of submitted notebooks.

This runs the students' code with your rights. docs/teaching.md says how to contain it.
"""

import argparse
import os
from pathlib import Path

from rlcourse.maths import checks


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, help="a folder or zip with a notebook, folder or zip for each student")
    add("--lesson", action="append", help="04 or lab-a; may be repeated (default: those handed in)")
    add("--checks", action="append", type=Path, default=[], help="a file of your own exercises")
    add("--out", type=Path, help="where to write (default: FOLDER-grades, beside it)")
    add("--overwrite", action="store_true", help="replace the results of an earlier grading")
    add("--jobs", type=int, default=min(os.cpu_count() or 1, 4), help="submissions at a time")
    add("--timeout", type=float, default=30, help="seconds for each answer (default: 30)")
    add("--memory", type=float, default=2000, help="megabytes for each submission (default: 2000)")
    add("--seed", type=int, help="fix the checks' inputs (default: fresh ones)")


def run(options: argparse.Namespace) -> None:
    from tqdm import tqdm

    from rlcourse.classroom.grading import reports, submissions
    from rlcourse.classroom.grading.grader import Grader, lessons_in
    from rlcourse.lessons.catalogue import label_among, with_own_exercises
    from rlcourse.lessons.checking.feedback import title

    for name in ("jobs", "timeout", "memory"):
        checks.positive(f"--{name}", getattr(options, name))
    source = options.folder.resolve()
    out = (options.out or source.with_name(f"{source.name.removesuffix('.zip')}-grades")).resolve()
    if out.is_relative_to(source) or out.is_file():
        raise ValueError(f"--out must be a folder outside the submissions, not {out}.")
    if (out / "gradebook.csv").exists() and not options.overwrite:
        raise FileExistsError(f"{out} has a gradebook already. Pass --overwrite, or another --out.")

    known = with_own_exercises(options.checks)
    handed_in = submissions.find(source)
    available = {each.lesson for each in known.values()}
    lessons = [label_among(each, available) for each in options.lesson or ()]
    lessons = lessons or lessons_in(handed_in, known)
    exercises = [each for each in known.values() if each.lesson in lessons]
    out.mkdir(parents=True, exist_ok=True)

    print(
        f"{', '.join(map(title, lessons))}: {len(handed_in)} students, {len(exercises)} exercises."
    )
    grader = Grader(exercises, options.timeout, options.memory, options.seed)
    graded = grader.grade_all(handed_in, options.jobs)
    grades = list(tqdm(graded, total=len(handed_in), unit=" students", disable=None))
    reports.write(out, grades, exercises)
    for each in exercises:
        passed = sum(grade.results[each.name].passed for grade in grades)
        print(f"  {each.name}: {passed} of {len(grades)} passed")
    print(f"Wrote gradebook.csv, summary.html and feedback/ to {out}")
