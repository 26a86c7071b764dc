"""What the inspector can be asked to show, and the checks of those choices."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rlcourse.views.handed import Run

STAGES = ("read", "roll out", "differentiate", "clip", "apply")
_OF_THE_AGENT = ("samples", "scene", "outputs", "effect")
PANELS = (
    "system", "timeline", "samples", "buffer", "grid", "curve",
    "batch", "scene", "outputs", "effect", "arrows", "layers",
)  # fmt: skip
TABS = {
    "gradient": [name for name in PANELS if name not in _OF_THE_AGENT],
    "agent": [name for name in PANELS if name in (*_OF_THE_AGENT, "curve")],
}


def shows_agent(panels: Sequence[str]) -> bool:
    return any(name in _OF_THE_AGENT for name in panels)


def has_only_numbers(run: Run) -> bool:
    """Whether it has updates and none can be opened, as in a homework's run."""
    return bool(run.updates.rows) and not run.openable


def tabs_of(run: Run, panels: Sequence[str] | None) -> dict[str, list[str]]:
    """The panels that each tab offers: all that apply to the run. `panels` makes a single tab."""
    if panels is not None:
        return {"gradient": [name for name in PANELS if name in panels]}
    only_numbers = has_only_numbers(run)
    unused = {
        "buffer": run.recipe.chief.wait_for == 1,
        "grid": run.sketch([]) is None,
        "timeline": run.own_loop,
        "batch": only_numbers or (run.own_loop and not run.update(-1).batch),
    }
    tabs = {"gradient": [name for name in TABS["gradient"] if not unused.get(name)]}
    return tabs if run.own_loop or only_numbers else tabs | {"agent": TABS["agent"]}


def checked_update(update: Any, rows: int) -> int:
    if not rows and update == 0:  # a trainer that has yet to start
        return 0
    if not isinstance(update, int | np.integer) or not -rows <= update < rows:
        has = f"updates 0 to {rows - 1}" if rows else "none yet"
        raise ValueError(f"There is no update {update!r}. This run has {has}.")
    return int(update) % rows


def checked_tab(tab: str, tabs: Mapping[str, list[str]]) -> str:
    if tab == "agent" and tab not in tabs:
        raise ValueError(
            "There is no agent tab with panels=, which replaces the tabs, nor for a Recorder's or "
            "a homework's run, which do not hold the agent."
        )
    if tab not in tuple(tabs):
        raise ValueError(f"tab must be one of {tuple(tabs)}, not {tab!r}.")
    return tab


def checked_signal(signal: str, run: Run) -> str:
    """Before its first update a run does not know its signals, so any name will do."""
    numeric = [name for name, column in run.updates.items() if column.dtype.kind in "fiu"]
    if not isinstance(signal, str) or (signal and run.updates.rows and signal not in numeric):
        raise ValueError(f"signal must be one of {', '.join(numeric)}; not {signal!r}.")
    return signal
