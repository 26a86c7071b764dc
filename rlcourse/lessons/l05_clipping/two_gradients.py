"""Two adjustable gradients, and what a shared and a separate clip make of them."""

from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as widgets
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from rlcourse.maths import checks
from rlcourse.maths.clipping import clip_by_norm, norm, separate_clip
from rlcourse.views.canvas import View, arrow
from rlcourse.views.style import COLOURS

__all__ = ["TwoGradients"]

Separate = Callable[[Mapping[str, np.ndarray], float], np.ndarray]

# Policy length, value length, the angle between them, limit.
PRESETS = {
    "+10 and −7": (10, 7, 180, 5),
    "Both short": (2, 3, 60, 5),
    "Long value": (2, 12, 90, 5),
    "Both long": (9, 9, 30, 5),
}
LEGEND = {
    "policy gradient": ("policy", "-", 1.6),
    "value gradient": ("value", "--", 1.6),
    "unclipped sum": ("neutral", ":", 1.2),
    "result": ("applied", "-", 3.2),
    "limit": ("limit", "-.", 1.0),
}


class TwoGradients(View):
    """`separate(gradients, limit)` draws the right panel; by default it is the library's rule.

    >>> view = TwoGradients()
    >>> view.buttons["+10 and −7"].click()
    >>> view.caption
    'Shared: length 3.00. Separate: length 0.00. A zero vector has no direction.'
    """

    children: tuple[widgets.Widget, ...]

    def __init__(self, separate: Separate | None = None) -> None:
        self.separate = separate or (lambda gradients, limit: separate_clip(limit)(gradients))
        checks.function("separate", self.separate, "clip_then_add")
        wide: dict[str, Any] = {"layout": {"width": "390px"}}
        controls = {
            "policy_length": widgets.FloatSlider(4, min=0, max=12, step=0.5, **wide),
            "value_length": widgets.FloatSlider(11, min=0, max=12, step=0.5, **wide),
            "angle": widgets.IntSlider(120, min=0, max=180, step=5, description="angle °", **wide),
            "limit": widgets.FloatSlider(5, min=0.5, max=8, step=0.5, **wide),
        }
        buttons = {label: self._preset(values) for label, values in PRESETS.items()}
        super().__init__(self._draw, controls, buttons, columns=2, size=(8.5, 3.5))
        bar, *rest = self.children
        bar.children = tuple(controls.values())
        bar.layout.max_width = self.image.layout.width
        self.children = (widgets.HBox(tuple(self.buttons.values())), bar, *rest)

    def _preset(self, values: tuple[float, ...]) -> Callable[[], None]:
        def choose() -> None:
            for control, value in zip(self.controls.values(), values, strict=True):
                control.value = value

        return choose

    def _draw(
        self, axes: Any, policy_length: float, value_length: float, angle: float, limit: float
    ) -> str:
        if not self.figure.legends:
            self._frame(axes)
        turn = np.radians(angle)
        policy = np.array([policy_length, 0.0])
        value = value_length * np.array([np.cos(turn), np.sin(turn)])
        shared = clip_by_norm(policy + value, limit)
        separate = np.asarray(self.separate({"policy": policy + 0, "value": value + 0}, limit))
        for ax, result in zip(axes, (shared, separate), strict=True):
            ax.add_patch(Circle((0, 0), limit, fill=False, ec=COLOURS["limit"], ls="-."))
            _arrow(ax, policy + value, "unclipped sum")
            _arrow(ax, policy, "policy gradient")
            _arrow(ax, value, "value gradient")
            _arrow(ax, result, "result")
            ax.plot(0, 0, "o", color=COLOURS["applied"], ms=4)
        # The two clipped gradients are the sides of a parallelogram; the result is its diagonal.
        corners = np.array([clip_by_norm(policy, limit), separate, clip_by_norm(value, limit)])
        axes[1].plot(*corners.T, "o-", color=COLOURS["ink"], lw=0.6, ms=4, markevery=2)

        lengths = f"Shared: length {norm(shared):.2f}. Separate: length {norm(separate):.2f}."
        if min(norm(shared), norm(separate)) < 1e-9:
            return f"{lengths} A zero vector has no direction."
        apart = abs(np.angle(complex(*separate) / complex(*shared), deg=True))
        return f"{lengths} Their directions are {apart:.0f}° apart."

    def _frame(self, axes: Any) -> None:
        for ax, title in zip(axes, ("shared: add, clip", "separate: clip, add"), strict=True):
            ax.set(xlim=(-13, 25), ylim=(-9, 13), xticks=(-10, 0, 10, 20), yticks=(0, 10))
            ax.set(aspect="equal", xlabel="first weight", title=title)
        axes[0].set_ylabel("second weight")
        lines = [Line2D([], [], color=COLOURS[c], ls=ls, lw=lw) for c, ls, lw in LEGEND.values()]
        self.figure.legend(lines, LEGEND, loc="outside lower center", ncols=5, frameon=False)


def _arrow(ax: Axes, tip: np.ndarray, meaning: str) -> None:
    colour, dashes, width = LEGEND[meaning]
    if norm(tip) > 1e-9:
        arrow(ax, tip, COLOURS[colour], linestyle=dashes, width=width)
