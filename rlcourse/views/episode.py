"""Watch an episode play."""

import ipywidgets as widgets
import numpy as np

from rlcourse.views.canvas import Pictured, picture, png
from rlcourse.views.handed import Played


class EpisodeView(Pictured):
    """The environment's own frames, with a play button and a slider."""

    def __init__(self, played: Played) -> None:
        self.played, last = played, len(played.rewards)
        self.slider = widgets.IntSlider(0, 0, last, description="step")
        player = widgets.Play(0, 0, last, interval=played.milliseconds)
        widgets.jslink((player, "value"), (self.slider, "value"))
        height, width = played.frames[0].shape[:2]
        self.image, self.label = picture(min(round(280 * width / height), 800)), widgets.Label()
        super().__init__([widgets.HBox([player, self.slider]), self.image, self.label])
        self.slider.observe(lambda _: self._show(), names="value")
        self._show()

    def _show(self) -> None:
        played, step = self.played, self.slider.value
        self.image.value = png(np.asarray(played.frames[step], np.uint8))
        end = "the episode ends" if played.terminated else "time is up"
        self.label.value = f"Return so far: {played.rewards[:step].sum():.4g}" + (
            f"; {end}." if step == self.slider.max else ""
        )
