"""The inspector widget: step through any update of a run."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets

from rlcourse.views.handed import Run
from rlcourse.views.inspector import overview
from rlcourse.views.inspector.opened import opened
from rlcourse.views.inspector.still import still
from rlcourse.views.saved import Look, Saved

STAGES = ("read", "roll out", "differentiate", "clip", "apply")
PANELS = ("timeline", "buffer", "grid", "curve", "batch", "arrows", "layers")
_HERE = Path(__file__).parent
_MODULES = ("drawing", "captions", *PANELS, "controls", "snapshot", "inspector")


def script(*more: str) -> str:
    """The JavaScript modules as one, since a widget is sent as a single module."""
    files = (_HERE / f"{name}.js" for name in (*_MODULES, *more))
    source = "\n".join(file.read_text(encoding="utf-8") for file in files)
    return re.sub(r'^import [^;]* from "\./\w+\.js";$', "", source, flags=re.MULTILINE)


class Inspector(Saved, anywidget.AnyWidget):
    """`update`, `stage`, `other_rule` and `fresh` follow the browser, and can be set."""

    _esm = script()
    _css = (_HERE / "inspector.css").read_text(encoding="utf-8")

    update = traitlets.CInt(0).tag(sync=True)
    stage = traitlets.Enum(STAGES, "apply").tag(sync=True)
    other_rule = traitlets.Bool(False).tag(sync=True)
    fresh = traitlets.Bool(False).tag(sync=True)
    _summary = traitlets.Dict().tag(sync=True)
    _table = traitlets.Bytes().tag(sync=True)  # float32, one column after another
    _opened = traitlets.Dict().tag(sync=True)  # details by update number

    def __init__(self, run: Run, panels: Sequence[str], **settings: Any) -> None:
        self.run, self.panels = run, panels
        columns = overview.columns(run)
        self._numbers = np.array(list(columns.values()), "<f4")
        super().__init__(
            _summary=overview.summary(run, columns) | {"panels": panels},
            _table=self._numbers.tobytes(),
            **settings,
        )
        self._seen: tuple[int, Look] | None = None  # an update, as the browser last drew it
        self.add_class("rl-live")
        self.on_msg(self._keep_snapshot)
        self.observe(self._open, names=["update", "fresh"])
        self._open()

    @traitlets.validate("update")
    def _in_range(self, proposal: Any) -> int:
        return _position(proposal["value"], self.run.updates.rows)

    def _open(self, _: object = None) -> None:
        detail = opened(self.run, self.update, self.fresh, "grid" in self.panels)
        self._opened = {str(self.update): detail}

    def _keep_snapshot(self, _: object, message: Any, buffers: Sequence[memoryview]) -> None:
        if isinstance(message, dict) and message.get("snapshot") == self.update and buffers:
            self._seen = self.update, Look(bytes(buffers[0]), f"{int(message['width'])}px")
            self._save()

    def _look(self) -> Look:
        if self._seen and self._seen[0] == self.update:
            return self._seen[1]
        row = dict(zip(self._summary["columns"], self._numbers[:, self.update], strict=True))
        return Look(still(self.run, row, self.update), "816px")

    def _metadata(self) -> dict[str, Any]:
        return (anywidget.AnyWidget._repr_mimebundle_(self) or ({}, {}))[1]

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return super()._repr_mimebundle_(**options), self._metadata()

    def __repr__(self) -> str:
        return f"<Inspector of {self.run.name!r} at update {self.update}, stage {self.stage!r}>"


def inspector(
    run: Run,
    update: int = 0,
    stage: str = "apply",
    panels: Sequence[str] | None = None,
    other_rule: bool = False,
    fresh: bool = False,
) -> Inspector:
    """A widget that steps through a run's updates, starting at `update` and `stage`.

    `panels` chooses among "timeline", "buffer", "grid", "curve", "batch", "arrows" and "layers";
    by default, all that apply. `other_rule` overlays separate clipping on a run with shared
    clipping and the reverse; `fresh` overlays the gradient that no delay would have given.
    """
    if not hasattr(run, "updates"):
        raise TypeError(f"inspector takes the run that rl.train returns, not {run!r}.")
    if not run.updates.rows:
        raise ValueError(
            "This run has no recorded updates. Train for more steps, and without record=False."
        )
    if stage not in STAGES:
        raise ValueError(f"stage must be one of {STAGES}, not {stage!r}.")
    if panels is None:
        unused = {
            "buffer": run.recipe.chief.wait_for == 1,
            "grid": run.sketch([]) is None,
            "timeline": run.own_loop,
            "batch": run.own_loop and not run.update(-1).batch,
        }
        panels = [name for name in PANELS if not unused.get(name)]
    panels = [panels] if isinstance(panels, str) else list(panels)
    if not panels or set(panels) - set(PANELS):
        raise ValueError(f"panels must be one or more of {PANELS}, not {panels}.")
    return Inspector(
        run,
        [name for name in PANELS if name in panels],
        update=_position(update, run.updates.rows),
        stage=stage,
        other_rule=bool(other_rule),
        fresh=bool(fresh),
    )


def _position(update: Any, rows: int) -> int:
    if not isinstance(update, int | np.integer) or not -rows <= update < rows:
        raise ValueError(f"There is no update {update!r}. This run has updates 0 to {rows - 1}.")
    return int(update) % rows
