"""What a learner sees while waiting: a bar and, in a notebook, the curve so far."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from tqdm import tqdm

from rlcourse.views.handed import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_busy: ContextVar[bool] = ContextVar("busy", default=False)  # an outer bar hides inner ones
Advance = Callable[[int], None]


@contextmanager
def showing_progress(
    label: str, first: int, last: int, unit: str, shown: bool, run: Run | None = None
) -> Iterator[Advance | None]:
    """Yields a function to call with the count so far, or None if nothing is shown."""
    shown, token = shown and not _busy.get(), _busy.set(True)
    try:
        if not shown:
            yield None
        elif _in_notebook():
            with _in_widgets(label, first, last, unit, run) as advance:
                yield advance
        else:
            with tqdm(desc=label, initial=first, total=last, unit=f" {unit}") as bar:

                def advance(count: int) -> None:
                    bar.update(max(min(count, last) - bar.n, 0))

                yield advance
                advance(run.steps if run else 0)
    finally:
        _busy.reset(token)


@contextmanager
def _in_widgets(label: str, first: int, last: int, unit: str, run: Run | None) -> Iterator[Advance]:
    import ipywidgets as widgets
    from IPython.display import display

    from rlcourse.views.canvas import Pictured, View
    from rlcourse.views.curves import draw_run

    bar, text = widgets.IntProgress(first, min=first, max=last), widgets.Label(label)
    if run is None:
        box = Pictured([widgets.HBox([bar, text])])
    else:

        def draw(ax: "Axes") -> None:
            draw_run(ax, run)
            ax.set_xlim(0, last)

        box = View(draw, extras=[bar, text], size=(8.5, 2.4))
        box.axes.set_position((0.09, 0.19, 0.88, 0.77))  # room for labels that are yet to come
    display(box.add_class("rl-progress"))
    started = due = saved = time.perf_counter()
    done = first

    def show() -> None:
        nonlocal due, saved
        now = time.perf_counter()
        bar.value = min(done, last)  # parallel workers may each take a last step
        text.value = f"{label}: {bar.value:,} of {last:,} {unit}, {now - started:.1f} s"
        if run is not None:
            box.redraw()
            due = now + max(0.4, 8 * (time.perf_counter() - now))  # drawing gets a small share
        if now > saved + 5:  # for a notebook that is saved before the end
            saved = now
            box._save()

    def advance(count: int) -> None:
        nonlocal done
        done = count
        if time.perf_counter() >= due:
            show()

    try:
        yield advance
    finally:
        done = run.steps if run else done
        bar.bar_style = "success" if done >= last else "warning"
        show()
        box._save(last=True)


def _in_notebook() -> bool:
    from IPython import get_ipython

    return getattr(get_ipython(), "kernel", None) is not None
