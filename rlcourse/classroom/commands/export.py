"""Write the course for nbgrader, or as executed pages that read offline."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("format", choices=("nbgrader", "html"))
    add("folder", type=Path, help="a new or empty folder")
    add("--lesson", action="append", help="such as 04 or lab-a; may be repeated (default: all)")
    add("--solved", action="store_true", help="html only: show the exercises' solutions")
    add("--overwrite", action="store_true", help="write into a folder that is not empty")


def run(options: argparse.Namespace) -> None:
    from rlcourse.classroom import lessons, nbgrader_course, pages

    folder, chosen = options.folder, lessons.chosen(options.lesson)
    if folder.exists() and any(folder.iterdir()) and not options.overwrite:
        raise FileExistsError(f"{folder} is not empty. Name a new folder, or pass --overwrite.")
    folder.mkdir(parents=True, exist_ok=True)
    if options.format == "html":
        pages.write(folder, chosen, options.solved)
        print(f"Open {folder / 'index.html'}")
    else:
        nbgrader_course.write(folder, chosen)
        first = nbgrader_course.assignment(chosen[0])
        print(f"In {folder}, run: nbgrader generate_assignment {first}")
