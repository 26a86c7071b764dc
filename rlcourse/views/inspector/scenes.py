"""What the agent saw, in the form that is easiest to read: a grid, a picture, a cart or numbers."""

import base64
import contextlib
import io
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim
from PIL import Image

from rlcourse.views.handed import Run

_CARTPOLE_BOUNDS = (4.8, np.inf, 0.42, np.inf)  # beyond them, a wrapper has changed the numbers
_MOST_NUMBERS, _MOST_PIXELS, _MOST_CHANNELS = 256, 160, 4


class Scenes:
    """The scenes of one run. `at_once` is how many of them are worth sending together: more
    `offline`, where no kernel can send the next ones."""

    def __init__(self, run: Run, offline: bool = False) -> None:
        task, world = run.task, run.world
        self._task = task
        self._cartpole = run.env_name.startswith("CartPole") and task.shape == (4,)
        sketches = hasattr(world, "sketch") and task.size == flatdim(world.observation_space)
        self._sketch = world.sketch if sketches else None
        self._pictures = (
            task.pixels
            or bool(task.pictures)
            or (not sketches and len(task.shape) in (2, 3) and min(task.shape[:2]) >= 16)
        )
        self.at_once = (64 if offline else 32) if self._pictures else (1000 if offline else 128)
        names = getattr(world, "action_names", ("left", "right") if self._cartpole else ())
        self.action_names = (
            [*map(str, names)] if len(names) == task.actions and not task.separate else None
        )

    def __call__(self, seen: np.ndarray, normalised: bool = False) -> dict[str, Any]:
        """A `kind` of drawing, `each` observation in that form, and perhaps a `remark`."""
        remark = "normalised" if normalised else ""
        if self._task.pictures:
            scene = _pictures(seen[:, self._task.pictures[0].places], not normalised)
            whole = self._task.pictures[0].places.size == self._task.size
            part = "" if whole else "part of the observation"
            return scene | {"remark": "; ".join(filter(None, [scene["remark"], part]))}
        if self._pictures:
            return _pictures(seen, self._task.pixels and not normalised)
        if self._sketch and not normalised:
            with contextlib.suppress(ValueError, TypeError):  # a wrapper has changed them
                return {"kind": "grid", "each": [*map(self._sketch, self._as_stored(seen))]}
        flat = np.nan_to_num(seen.reshape(len(seen), -1).astype(np.float32))
        if self._cartpole and not normalised and (np.abs(flat) <= _CARTPOLE_BOUNDS).all():
            return {"kind": "cartpole", "each": rounded(flat, 3)}
        if flat.shape[1] > _MOST_NUMBERS:
            remark = f"the first {_MOST_NUMBERS} of {flat.shape[1]:,} {remark}".strip()
        flat = flat[:, :_MOST_NUMBERS]
        extent = rounded(np.abs(flat).max(), 3)
        return {"kind": "numbers", "each": rounded(flat, 3), "extent": extent, "remark": remark}

    def _as_stored(self, seen: np.ndarray) -> np.ndarray:
        """Undoing a normalisation leaves rounding errors, and cannot undo its clipping, which
        pulled rare whole numbers towards the usual ones."""
        near = seen.round(4)
        if self._task.dtype != "uint8" or seen.dtype == np.uint8:
            return near
        return np.where(near >= np.median(near, axis=0), np.ceil(near), np.floor(near))


def rounded(values: Any, figures: int) -> Any:
    """Plain numbers that are short as JSON, nested as the array is.

    >>> rounded(np.float32([[0.123456, 1e-7], [2, 12345]]), 3)
    [[0.123, 1e-07], [2.0, 12300.0]]
    """
    short = [float(f"{value:.{figures}g}") for value in np.ravel(values).tolist()]
    return np.reshape(short, np.shape(values)).tolist()


def _pictures(seen: np.ndarray, true_colours: bool) -> dict[str, Any]:
    """Three channels are a colour picture. Any others are grey pictures, side by side."""
    seen, remarks = seen.reshape(*seen.shape[:3], -1), []
    if not true_colours:
        seen = np.nan_to_num(seen.astype(float))
        remarks.append(f"black {seen.min():.3g}, white {seen.max():.3g}")
        seen = (seen - seen.min()) / (np.ptp(seen) or 1) * 255
    if (channels := seen.shape[-1]) != 3:
        seen = np.concatenate(np.moveaxis(seen[..., -_MOST_CHANNELS:], -1, 0), axis=2)
        if channels > 1:
            some = f"the last {_MOST_CHANNELS} of " if channels > _MOST_CHANNELS else ""
            remarks.append(f"{some}{channels} channels")
    each = [*map(_png, seen.round().clip(0, 255).astype(np.uint8))]
    return {"kind": "picture", "each": each, "remark": "; ".join(remarks)}


def _png(pixels: np.ndarray) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_MOST_PIXELS * _MOST_CHANNELS, _MOST_PIXELS))
    image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()
