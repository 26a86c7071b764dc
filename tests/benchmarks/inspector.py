"""Time widgets in JupyterLab, from a key press to the next painted frame.

python -m tests.benchmarks.widgets           # the inspector
python -m tests.benchmarks.widgets 04 05     # the widgets of these lessons
"""

import statistics
import sys
from contextlib import suppress
from functools import partial

from playwright.sync_api import TimeoutError

from rlcourse.classroom.lessons import chosen, read
from tests.browser.lab import start_lab

CELLS = [
    "import rlcourse as rl\nrun = rl.train(rl.A3C(), 'CartPole-v1', 100_000, progress=False)",
    "rl.inspector(run, 2500, other_rule=True, fresh=True)",
]
# The time until the frame after the step is drawn, and until the frame after the kernel's answer.
STEP = """async (root, key) => {
    const frame = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    const start = performance.now();
    if (key) root.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    else {
        const scrubber = root.querySelector("[type=range]");
        scrubber.value = (Number(scrubber.value) + 1237) % scrubber.max;
        scrubber.dispatchEvent(new Event("input"));
    }
    await frame();
    const painted = performance.now() - start;
    while (root.dataset.opened !== "true") await frame();
    return [painted, performance.now() - start];
}"""


def inspector(lab):
    with lab.open(cells=CELLS) as nb:
        nb.run_all()
        root = nb.output(1).locator(".rl-inspector[data-opened=true]")
        root.wait_for()
        root = root.element_handle()
        print(f"{nb.evaluate('run.updates.rows'):,} updates; median and worst of 40, in ms")
        moves = {"next stage": "ArrowRight", "next": "ArrowDown", "back": "ArrowUp", "jump": None}
        for name, key in moves.items():
            painted, answered = zip(*(root.evaluate(STEP, key) for _ in range(40)), strict=True)
            print(
                f"{name:>10}: painted {statistics.median(painted):.0f}, {max(painted):.0f}; "
                f"with the kernel's part {statistics.median(answered):.0f}, {max(answered):.0f}"
            )


def lesson_widgets(lab, path):
    """Use the first slider or button of every picture widget in a lesson, with capped runs."""
    with lab.open(path=path, quick=True) as nb:
        nb.run_all()
        for i, cell in enumerate(read(path).cells):
            if cell.cell_type != "code" or not nb.output(i).locator(".widget-image").count():
                continue
            sliders, buttons = (
                nb.output(i).locator(s) for s in ("[role=slider]", ".widget-button")
            )
            if buttons.count():
                actions = [buttons.first.click] * 5
            elif sliders.count():
                actions = [partial(sliders.first.press, key) for key in ("End", "Home") * 3]
            else:
                continue
            nb.page.set_default_timeout(2000)
            times = []
            for action in actions:
                with suppress(TimeoutError):  # this action did not change the picture
                    times.append(nb.time_redraw(i, action))
            shown = f"{statistics.median(times):.0f}, {max(times):.0f}" if times else "no change"
            print(f"{path.name[:2]} {cell.source.splitlines()[-1][:60]}: {shown}", flush=True)


def main():
    with start_lab() as lab:
        for path in chosen(sys.argv[1:]) if sys.argv[1:] else ():
            lesson_widgets(lab, path)
        if not sys.argv[1:]:
            inspector(lab)


if __name__ == "__main__":
    main()
