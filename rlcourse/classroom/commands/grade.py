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
    add("--roster", type=Path, help="Canvas's, Moodle's or Blackboard's sheet, to be filled in")
    add("--column", help="the roster's column for the marks, if several could be meant")
    add("--unscaled", action="store_true", help="do not scale totals to that column's maximum")
    add("--out", type=Path, help="where to write (default: FOLDER-grades, beside it)")
    add("--overwrite", action="store_true", help="replace an earlier grading; your marks are kept")
    add("--jobs", type=int, default=min(os.cpu_count() or 1, 4), help="submissions at a time")
    add("--timeout", type=float, default=30, help="seconds for each answer (default: 30)")
    add("--memory", type=float, default=2000, help="megabytes for each submission (default: 2000)")
    add("--seed", type=int, help="fix the checks' inputs (default: fresh ones)")


def run(options: argparse.Namespace) -> None:
    from tqdm import tqdm

    from rlcourse.classroom import assignment
    from rlcourse.classroom.grading import choosing, entries, folder, matching
    from rlcourse.classroom.grading.handed_in import survey
    from rlcourse.classroom.grading.results import Results
    from rlcourse.classroom.grading.roster import Roster
    from rlcourse.classroom.grading.whole_class import Grader
    from rlcourse.lessons.checking.feedback import title

    # All that can be refused is refused before any student's code runs.
    source, out = _folders(options)
    roster = options.roster and Roster.read(options.roster, options.column, not options.unscaled)
    if (out / entries.FILE).exists():
        list(entries.rows_of(out / entries.FILE))
    handed_in, left_out = survey(source, set(roster.ids) - {""} if roster else ())
    matches = matching.matches(roster, handed_in) if roster else []

    with assignment.loaded(options.checks) as course:
        lessons = course.labels(options.lesson) or choosing.lessons_set(
            [choosing.lessons_of(each, course.exercises) for each in handed_in]
        )
        grader = Grader(course, lessons, handed_in, options.timeout, options.seed)
        out.mkdir(parents=True, exist_ok=True)
        heading, exercises = ", ".join(map(title, lessons)), grader.exercises
        counts = {"student": len(handed_in), "exercise": len(exercises)}
        counted = [f"{n} {each}" + "s" * (n != 1) for each, n in counts.items()]
        print(f"{heading}: {', '.join(counted)}.")
        for unused in course.own.keys() - set(lessons):
            print(f"Your {title(unused)} is not graded. To grade it, pass --lesson {unused}.")
        graded = grader.grades(options.jobs, options.memory)
        grades = list(tqdm(graded, total=len(handed_in), unit=" students", disable=None))

    if roster:
        matching.apply(roster, grades, matches)
    points = {each.name: each.points for each in exercises}
    results = Results(heading, points, grader.questions, grades, left_out, roster)
    results.save(out)
    for name in points:
        passed = sum(grade.marks[name].result.passed for grade in grades)
        print(f"  {name}: {passed} of {len(grades)} passed")
    told = folder.write(out, results)
    print(*told, f"Wrote gradebook.csv, summary.html and feedback/ to {out}", sep="\n")


def _folders(options: argparse.Namespace) -> tuple[Path, Path]:
    """Where the submissions are and where the results go, if the options are sound."""
    for name in ("jobs", "timeout", "memory"):
        checks.positive(f"--{name}", getattr(options, name))
    if not options.roster and (options.column or options.unscaled):
        raise ValueError("--column and --unscaled are about the platform's sheet. Pass --roster.")
    source = options.folder.resolve()
    out = (options.out or source.with_name(f"{source.name.removesuffix('.zip')}-grades")).resolve()
    if out.is_relative_to(source) or out.is_file():
        raise ValueError(f"--out must be a folder outside the submissions, not {out}.")
    if (out / "gradebook.csv").exists() and not options.overwrite:
        raise FileExistsError(f"{out} has a gradebook already. Pass --overwrite, or another --out.")
    written = [out / f"{name}.csv" for name in ("gradebook", "marks", "files", "upload")]
    if options.roster and options.roster.resolve() in written:
        raise ValueError(f"Grading would write over {options.roster}. Move it out of {out}.")
    return source, out
