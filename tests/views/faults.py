"""What is wrong with a widget's present picture, read from its matplotlib artists.

Data may leave the axes only if the caption says "off the chart". Curves and regions that merely
form the ground of a picture, such as a half-plane, carry `gid="ground"` and may run past its edge.
"""

import ipywidgets as widgets
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.quiver import Quiver
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox, IdentityTransform

ADMITTED = "off the chart"
SLACK = 0.75  # pixels


def faults(view, labels=False):
    """One phrase for each fault. Checking the axes' `labels` too takes several times as long."""
    figure, found, outside = view.figure, [], []
    renderer = figure.canvas.get_renderer()
    for ax in figure.axes:
        ax.apply_aspect()
    legends = [*figure.legends, *(ax.get_legend() for ax in figure.axes if ax.get_legend())]
    covers = [legend.get_window_extent(renderer) for legend in legends]
    if not all(_within(cover.corners(), figure.bbox) for cover in covers):
        found.append("a legend is cut off")
    for n, ax in enumerate(figure.axes):
        shapes, words = list(_shapes(ax)), list(_words(ax, renderer))
        if not (ax.images or words or any(_shows_data(ax, *shape) for shape in shapes)):
            found.append(f"panel {n} is empty")
        for artist, points, joined in shapes:
            what = f"panel {n}: {type(artist).__name__} {artist.get_label()}"
            frame = ax.bbox if artist.get_clip_on() else figure.bbox
            if not _within(points, frame):
                outside.append(f"{what} leaves the frame")
            hidden = (Bbox.intersection(cover, frame) for cover in covers)
            if any(_touches(points, joined, box) for box in hidden if box is not None):
                found.append(f"{what} is under the legend")
        for text, box in words:
            if box is None or not _within(box.corners(), figure.bbox):
                outside.append(f"panel {n}: {text.get_text()!r} is out of sight")
            elif any(box.overlaps(cover) for cover in covers):
                found.append(f"panel {n}: {text.get_text()!r} is under the legend")
        if labels and ax.axison:
            boxes = [axis.get_tightbbox(renderer) for axis in (ax.xaxis, ax.yaxis)]
            boxes += [ax.title.get_window_extent(renderer)] if ax.get_title() else []
            if not all(_within(box.corners(), figure.bbox) for box in boxes if box):
                found.append(f"panel {n}: a label is cut off")
    if ADMITTED not in view.caption:
        return found + outside
    return found if outside else [*found, f"the caption says {ADMITTED!r}, but nothing is"]


def between_stops(view):
    """The sliders whose value the browser would round to a neighbouring stop."""
    names = []
    for name, control in view.controls.items():
        if isinstance(control, widgets.IntSlider | widgets.FloatSlider | widgets.FloatLogSlider):
            at = control.value
            if isinstance(control, widgets.FloatLogSlider):
                at = np.log(at) / np.log(control.base)
            steps = (at - control.min) / control.step
            if abs(steps - round(steps)) > 1e-6:
                names.append(name)
    return names


def _shapes(ax):
    """Each drawn shape: its artist, its points in pixels, and whether lines join them."""
    for artist in [*ax.lines, *ax.patches, *ax.collections]:
        if artist.get_gid() == "ground":
            continue
        joined, transform = True, artist.get_transform()
        if artist in ax.lines:
            parts, joined = [artist.get_xydata()], artist.get_linestyle() != "None"
        elif isinstance(artist, Rectangle):
            corners, transform = artist.get_corners(), artist.get_data_transform()
            on_log = transform is ax.transData and ax.get_xscale() == "log"
            parts = [corners[corners[:, 0] > 0] if on_log else corners]  # a bar's foot is at 0
        elif artist in ax.patches:
            parts, transform = artist.get_path().to_polygons(transform), IdentityTransform()
        elif isinstance(artist, Quiver):
            parts, transform = [artist.XY + np.c_[artist.U, artist.V]], ax.transData
            joined = False
        elif isinstance(artist, LineCollection | PolyCollection):
            parts = [path.vertices for path in artist.get_paths()]
        else:
            parts = [np.asarray(artist.get_offsets())] * (len(artist.get_offsets()) > 1)
            joined, transform = False, artist.get_offset_transform()
        for part in parts:
            points = transform.transform(part[np.isfinite(part).all(axis=1)])
            if len(points):
                yield artist, points, joined


def _words(ax, renderer):
    """Each text and its box, or None where matplotlib leaves it out with the point it marks."""
    for text in ax.texts:
        if not text.get_text():
            continue
        if isinstance(text, Annotation):
            if not _within(ax.transData.transform([text.xy]), ax.bbox):
                yield text, None
                continue
            text.update_positions(renderer)
        yield text, Text.get_window_extent(text, renderer)


def _shows_data(ax, artist, points, joined):
    """False for a rule across the panel, a bar of no height, and what is wholly out of sight."""
    if isinstance(artist, Rectangle):
        return (
            artist.get_width() * artist.get_height() and artist.get_data_transform() is ax.transData
        )
    if artist in ax.lines and artist.get_transform() is not ax.transData:
        return False
    return _touches(points, joined, ax.bbox.padded(SLACK))


def _within(points, box):
    return bool(np.all((points >= box.min - SLACK) & (points <= box.max + SLACK)))


def _touches(points, joined, box):
    if np.all((points > box.min) & (points < box.max), axis=1).any():
        return True
    return joined and len(points) > 1 and Path(points).intersects_bbox(box, filled=False)
