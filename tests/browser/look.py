"""Run a lesson in JupyterLab and save what a learner sees, one 1280x720 screen at a time.

    python -m tests.browser.look NOTEBOOK OUTDIR [--dark] [--quick] [--solved] [--reopen]

The screens are OUTDIR/<notebook>-<theme>-01.png and so on. They are saved even if a cell raises.
`--reopen` then saves the lesson, prints its size, and opens it with a fresh kernel, for the screens
OUTDIR/<notebook>-<theme>-reopened-01.png and so on.
"""

import sys
from itertools import count
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.lab import CellError, start_lab
from tests.notebooks.harness import command_line

MOST_BYTES = 10_000_000
OVERLAP = 60  # pixels shown twice, so that no line is only ever seen cut in half


def save_screens(nb, folder, prefix):
    """Scroll through the open notebook and yield each screenshot's path."""
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob(f"{prefix}-[0-9][0-9].png"):
        old.unlink()
    scroller = nb.page.locator(".jp-Notebook .jp-WindowedPanel-outer")
    last_cell = nb.page.locator(".jp-Notebook .jp-Cell").last
    for n in count():
        scroller.evaluate(f"view => view.scrollTo(0, {n} * (view.clientHeight - {OVERLAP}))")
        nb.page.wait_for_timeout(400)
        path = folder / f"{prefix}-{n + 1:02}.png"
        nb.page.screenshot(path=path)
        yield path
        view, cell = scroller.bounding_box(), last_cell.bounding_box()
        if cell["y"] + cell["height"] <= view["y"] + view["height"] + 1:
            return


def reopening_problems(nb):
    """Save and reopen a notebook that has been run. Returns its size, and what is wrong."""
    live, problems = nb.page.locator(".rl-live").count(), list(nb.console_errors)
    if nb.page.locator(".rl-saved:visible").count():
        problems.append("a saved picture shows in the live notebook")
    size = nb.save()
    nb.reopen()
    expect(nb.page.locator(".rl-saved:visible")).to_have_count(live)
    if size >= MOST_BYTES:
        problems.append(f"the saved notebook has {size:,} bytes")
    return size, problems + nb.dead_widgets()


def main():
    parser = command_line("Save screenshots of a lesson run in JupyterLab.")
    parser.add_argument("outdir", type=Path)
    parser.add_argument("--dark", action="store_true", help="use the dark theme")
    parser.add_argument("--reopen", action="store_true", help="then save it and open it again")
    args = parser.parse_args()
    theme = "dark" if args.dark else "light"
    problems = []
    with (
        start_lab() as lab,
        lab.open(path=args.notebook, theme=theme, quick=args.quick, solved=args.solved) as nb,
    ):
        try:
            nb.run_all()
        except CellError as error:
            problems.append(error)
        nb.page.wait_for_timeout(2000)  # widgets draw after their cell has ended
        for path in save_screens(nb, args.outdir, f"{args.notebook.stem}-{theme}"):
            print(path)
        if args.reopen:
            size, found = reopening_problems(nb)
            problems += found
            print(f"Saved: {size / 1e6:.2f} MB")
            nb.page.wait_for_timeout(2000)  # the hints come late
            for path in save_screens(nb, args.outdir, f"{args.notebook.stem}-{theme}-reopened"):
                print(path)
        else:
            problems += nb.console_errors
    for problem in problems:
        print("PROBLEM:", problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
