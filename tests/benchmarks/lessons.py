"""Time lessons in JupyterLab, solved and at full size: their cells, then their picture widgets.

python -m tests.benchmarks.lessons [04 05 ...]
"""

import itertools
import statistics
import sys
import time
from contextlib import suppress
from functools import partial

from playwright.sync_api import TimeoutError

from rlcourse.classroom.lessons import chosen, read
from tests.browser.lab import TIMEOUT, start_lab

ACTIONS = 12  # on each widget, unless it has more controls than that


def actions_in(area):
    """Something to do with each control. Doing it twice does not always change the picture."""
    actions = [button.click for button in area.locator(".widget-button").all()]
    actions += [box.click for box in area.locator("input[type=checkbox]").all()]
    actions += [toggle.click for toggle in area.locator(".widget-toggle-button").all()[::-1]]
    for slider in area.locator("[role=slider]").all():
        actions += [partial(slider.press, key) for key in ("End", "Home", "ArrowRight")]
    for menu in area.locator("select").all():
        last = menu.locator("option").count() - 1
        actions += [partial(menu.select_option, index=index) for index in (last, 0)]
    return actions


def redraws(nb, i):
    """Milliseconds for each action that changed the picture of cell `i`."""
    actions, times = actions_in(nb.output(i)), []
    nb.page.set_default_timeout(1200)
    for action in itertools.islice(itertools.cycle(actions), max(ACTIONS, len(actions))):
        with suppress(TimeoutError):
            times.append(nb.time_redraw(i, action))
    nb.page.set_default_timeout(TIMEOUT * 1000)
    return times


def time_lesson(nb, path):
    code = {i: cell.source for i, cell in enumerate(read(path).cells) if cell.cell_type == "code"}
    seconds = {}
    for i in code:
        start = time.perf_counter()
        nb.run(i)
        seconds[i] = time.perf_counter() - start
    slowest = max(seconds, key=seconds.get)
    print(f"{path.name}: {sum(seconds.values()):.0f} s; cell {slowest}, {seconds[slowest]:.0f} s")
    for i, source in code.items():
        if nb.output(i).locator(".widget-image").count() and (times := redraws(nb, i)):
            print(
                f"  {source.splitlines()[-1][:40]}: median of {len(times)} redraws "
                f"{statistics.median(times):.0f} ms, worst {max(times):.0f}",
                flush=True,
            )


if __name__ == "__main__":
    with start_lab() as lab:
        for path in chosen(sys.argv[1:]):
            with lab.open(path=path, solved=True) as nb:
                time_lesson(nb, path)
