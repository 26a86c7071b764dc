"""Paint one figure again and again, quickly.

Ticks and their labels cost almost half of a picture, and seldom change. So the pixels of each axis
are kept, and pasted in for as long as it would look the same.
"""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axis import Axis, XAxis, YAxis
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.text import Text
from matplotlib.transforms import IdentityTransform
from PIL import Image

_SIDES = ("left", "right", "bottom", "top")


class Painter:
    def __init__(self, figure: Figure) -> None:
        self.figure, self.canvas = figure, FigureCanvasAgg(figure)
        self._kept: dict[Axis, tuple[Any, tuple[int, int, np.ndarray]]] = {}  # looks, and pixels
        self._blank = FigureCanvasAgg(Figure())

    def paint(self) -> np.ndarray:
        """The figure's pixels, (height, width, 4). The next call overwrites them."""
        axes = [*self.figure.axes, *(inset for ax in self.figure.axes for inset in ax.child_axes)]
        plain: set[Any] = {
            axis for ax in axes for axis in (ax.xaxis, ax.yaxis) if type(axis) in (XAxis, YAxis)
        }
        self._kept = {axis: self._kept[axis] for axis in plain if axis in self._kept}
        try:
            for axis in plain:
                axis.draw = partial(self._paste, axis)
            self.canvas.draw()
        finally:
            for axis in plain:
                del axis.draw
        return np.asarray(self.canvas.buffer_rgba())

    def _paste(self, axis: Axis, renderer: RendererAgg) -> None:
        if axis not in self._kept or self._kept[axis][0] != _looks(axis):
            pixels = self._alone(axis, renderer)  # first, since drawing moves the label
            self._kept[axis] = _looks(axis), pixels
        renderer.draw_image(renderer.new_gc(), *self._kept[axis][1])

    def _alone(self, axis: Axis, like: RendererAgg) -> tuple[int, int, np.ndarray]:
        """An axis on a clear ground, cropped: its left, its bottom, and its rows from below."""
        self._blank.figure.set(dpi=like.dpi, size_inches=self.figure.get_size_inches())
        renderer = self._blank.get_renderer()
        renderer.clear()
        type(axis).draw(axis, renderer)
        pixels = np.asarray(renderer.buffer_rgba())
        left, top, right, bottom = Image.fromarray(pixels).getbbox() or (0, 0, 1, 1)
        return left, len(pixels) - bottom, pixels[top:bottom, left:right][::-1].copy()


class Pixels(AxesImage):
    """An RGB picture of bytes that fills its axes. matplotlib would resize it as floating-point
    numbers, which takes about eight times as long."""

    def make_image(self, renderer: Any, magnification: float = 1.0, unsampled: bool = False) -> Any:
        left, right, bottom, top = self.get_extent()
        whole = (self.axes.get_xlim(), self.axes.get_ylim()) == ((left, right), (bottom, top))
        x, y, *far = np.round(self.axes.bbox.extents).astype(int).tolist()
        size = far[0] - x, far[1] - y
        if unsampled or magnification != 1 or not whole or min(size) < 1:
            return super().make_image(renderer, magnification, unsampled)
        picture = Image.fromarray(np.asarray(self.get_array()))
        resized = picture.resize(size, Image.Resampling.NEAREST).convert("RGBA")
        return np.asarray(resized)[::-1].copy(), x, y, IdentityTransform()


def _looks(axis: Axis) -> list[Any]:
    """What decides an axis's pixels."""
    ax = axis.axes
    spines = [spine for side, spine in ax.spines.items() if side in _SIDES]
    major, minor = axis.get_majorticklocs(), axis.get_minorticklocs()
    # Asking for the labels would work all the ticks out again, twice.
    ticks = [*axis.get_major_ticks(len(major)), *axis.get_minor_ticks(len(minor))]
    formats = (axis.get_major_formatter(), major), (axis.get_minor_formatter(), minor)
    return [
        (ax.bbox.bounds, ax.figure.bbox.bounds, [spine.get_position() for spine in spines]),
        (axis.get_visible(), axis.get_scale(), axis.labelpad, axis.get_label_position()),
        [*axis.get_view_interval(), *major, *minor],
        [formatter.format_ticks(list(places)) for formatter, places in formats],
        str([axis.get_tick_params("major"), axis.get_tick_params("minor")]),
        [_text(each) for each in (axis.label, *(tick.label1 for tick in ticks))],
    ]


def _text(text: Text) -> tuple[Any, ...]:
    font = str(text.get_color()), text.get_alpha(), hash(text.get_fontproperties())
    place = text.get_position(), text.get_rotation(), text.get_horizontalalignment()
    return text.get_text(), text.get_visible(), font, place
