"""The inspector and general pictures. They draw what they are handed and never train."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlcourse.views.canvas import View, arrow
    from rlcourse.views.style import COLOURS, figure, series_style

__all__ = ["COLOURS", "View", "arrow", "figure", "series_style"]


def __getattr__(name: str) -> Any:
    """Import matplotlib only when something is drawn: worker processes never need it."""
    if name not in __all__:
        raise AttributeError(f"module 'rlcourse.views' has no attribute {name!r}")
    home = "canvas" if name in ("View", "arrow") else "style"
    return getattr(importlib.import_module(f"rlcourse.views.{home}"), name)
