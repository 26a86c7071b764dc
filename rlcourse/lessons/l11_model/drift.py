"""Simulated CartPole trajectories beside real ones, under the same actions."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
import numpy as np
from matplotlib.ticker import NullLocator

from rlcourse.views.canvas import View
from rlcourse.views.style import COLOURS, literal, series_style

if TYPE_CHECKING:
    from rlcourse.runs.episode import Played

__all__ = ["Drift"]

ANGLE = 2  # its place in CartPole's state
FALLEN = 12  # degrees
ANGLE_LIMIT = 16  # of the first chart, in degrees
ERRORS = (1e-6, 100)  # the ends of the second chart; an error beyond one is drawn on it


class Drift(View):
    """Replays each episode's actions in each named `predict(state, action) -> state`.

    `imagine(predict, start, actions)` returns the states, `start` first.
    """

    def __init__(
        self,
        episodes: Sequence["Played"],
        predictors: Mapping[str, Callable[..., Any]],
        imagine: Callable[..., Any],
    ) -> None:
        if not episodes or not predictors:
            raise ValueError("Drift needs at least one episode from run.play, and one predictor.")
        self.episodes, self.predictors, self.imagine = episodes, predictors, imagine
        self._known: dict[tuple[str, int, int], np.ndarray] = {}
        periods = {"1 step": 1, "5 steps": 5, "20 steps": 20, "50 steps": 50, "never": 0}
        controls = {
            "predictor": widgets.ToggleButtons(
                options=list(predictors), style={"button_width": "auto"}
            ),
            "correct_every": widgets.Dropdown(options=periods, value=0, layout={"width": "190px"}),
            "episode": widgets.IntSlider(0, 0, len(episodes) - 1, layout={"width": "230px"}),
        }
        super().__init__(self._draw, controls, columns=2, width_ratios=(5, 4))

    def angles(self, predictor: str, correct_every: int, episode: int) -> np.ndarray:
        """The simulated angles in degrees. Every `correct_every` steps, the state is corrected."""
        key = predictor, correct_every, episode
        if key not in self._known:
            real, predict = self.episodes[episode], self.predictors[predictor]
            span = correct_every or len(real.actions)
            rollouts = [
                self.imagine(predict, real.observations[t].copy(), real.actions[t : t + span])[1:]
                for t in range(0, len(real.actions), span)
            ]
            self._known[key] = np.degrees(np.vstack([real.observations[:1], *rollouts])[:, ANGLE])
        return self._known[key]

    def errors(self, predictor: str, correct_every: int, episode: int) -> np.ndarray:
        """How many degrees the simulated pole is from the real one, at each step."""
        real = np.degrees(self.episodes[episode].observations[:, ANGLE])
        return np.abs(self.angles(predictor, correct_every, episode) - real)

    def _draw(self, axes: Any, predictor: str, correct_every: int, episode: int) -> str:
        left, right = axes
        if not left.get_xlabel():
            self._label(left, right)
        for edge in (-FALLEN, FALLEN):
            left.axhline(edge, color=COLOURS["neutral"], lw=0.8, ls=":")
        real = np.degrees(self.episodes[episode].observations[:, ANGLE])
        left.plot(real, color=COLOURS["neutral"], lw=4, alpha=0.45, label="real")
        simulated = self.angles(predictor, correct_every, episode)
        for i, name in enumerate(self.predictors):
            errors, chosen = self.errors(name, correct_every, episode), name == predictor
            style = series_style(i) | {"label": literal(name), "lw": 1.8 if chosen else 0.9}
            right.plot(range(1, len(errors)), np.clip(errors[1:], *ERRORS), **style)
            if chosen:
                left.plot(simulated, **style)
        above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "frameon": False, "fontsize": 9}
        left.legend(ncols=2, **above)
        right.legend(ncols=3, columnspacing=0.8, handletextpad=0.4, borderaxespad=0.3, **above)

        errors = self.errors(predictor, correct_every, episode)
        said = f"The real episode lasts {len(real) - 1} steps. With “{predictor}”, the simulated"
        if errors.max() <= 1:
            return f"{said} pole is never more than {errors.max():.2g}° off."
        falls = np.flatnonzero(np.abs(simulated) > FALLEN)
        end = f", and falls at step {falls[0]}" if len(falls) else ""
        gone = np.flatnonzero(np.abs(simulated) > ANGLE_LIMIT)
        end += f". It goes off the chart at step {gone[0]}" if len(gone) else ""
        return f"{said} pole is over 1° off at step {np.argmax(errors > 1)}{end}."

    def _label(self, left: Any, right: Any) -> None:
        steps = (0, max(len(each.actions) for each in self.episodes))
        left.set(xlim=steps, ylim=(-ANGLE_LIMIT, ANGLE_LIMIT), xlabel="time step")
        left.set_ylabel("pole angle (degrees)")
        left.set_yticks([-FALLEN, 0, FALLEN])
        right.set(xlim=steps, yscale="log", ylim=(ERRORS[0] / 2, ERRORS[1] * 2))
        right.set(xlabel="time step", ylabel="error of the angle (degrees)")
        right.set_yticks([1e-6, 1e-4, 1e-2, 1, 100], ["≤ 0.000001", "0.0001", "0.01", "1", "≥ 100"])
        right.yaxis.set_minor_locator(NullLocator())
