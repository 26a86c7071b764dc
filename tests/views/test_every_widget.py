"""Every picture widget of the lessons, with its controls at their ends.

The quick test gives each widget small data, and moves the controls one at a time and all together.
The slow one runs each lesson's own cells at full size, and visits every corner of the controls.
"""

import importlib
import itertools
import pkgutil
import re
import symtable
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import gymnasium as gym
import ipywidgets as widgets
import numpy as np
import pytest

import rlcourse as rl
from rlcourse import envs, lessons
from rlcourse.lessons.l01_table.exercises import table_backup
from rlcourse.lessons.l06_asynchronous.exercises import delayed_descent
from rlcourse.lessons.l08_dppo.exercises import combine_gradients
from rlcourse.lessons.l09_acer.exercises import project_direction
from rlcourse.lessons.l11_model.exercises import imagine
from rlcourse.lessons.l15_priorities.agents import TABLE, Weighted
from rlcourse.lessons.l16_impala.agent import IMPALA
from rlcourse.lessons.l17_language import grpo
from rlcourse.lessons.l19_prediction.exercises import n_step_targets, td_lambda
from rlcourse.lessons.l21_continuous.regulator import Regulator
from rlcourse.lessons.l22_offline.offline_update import Record
from rlcourse.lessons.l22_offline.road import Road
from rlcourse.lessons.l23_preferences.exercises import regularised_optimum
from rlcourse.views import COLOURS, View
from rlcourse.views.painter import Painter
from tests.lessons.test_lesson18 import short_bandit_run, short_maze_run
from tests.lessons.test_lesson20 import lesson as lesson20
from tests.notebooks.harness import read
from tests.toys import train
from tests.views.faults import between_stops, faults
from tests.views.test_site import table

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
WITHOUT_VIEWS = ("00", "07", "12", "13", "lab")
WITH_VIEWS = [path for path in LESSONS if not path.name.startswith(WITHOUT_VIEWS)]


# Buttons to press before the controls are moved. Each list starts where the one before it ended.
PRESSES = {
    "PlayGrid": [["↑ up", "→ right", "↓ down", "← left"] * 13],
    "Backups": [["→ right", "↓ down"], ["100 steps"]],
    "draw_buffer": [["Play an episode"] * 5, ["Apply the buffer"]],
}

# States between the ends that are known to be hard to draw.
ALSO = {
    "MazeEditor": [{"text": "S" + "." * 63}, {"text": "S\n" + ".\n" * 62 + "G"}, {"text": "S"}],
    "SumOrMean": [{"optimizer": "Adam", "limit": 1.0, "step": 30}],
    "Projection": [{"policy": 0.1, "average": 0.9, "u_left": -4, "u_right": 4}],
}


def ends(control):
    if isinstance(control, widgets.Checkbox):
        return [False, True]
    if isinstance(control, widgets.Textarea):
        return [control.value]
    if isinstance(control, widgets.FloatLogSlider):
        return [control.base**control.min, control.base**control.max]
    if hasattr(control, "min"):
        return [control.min, control.max]
    options = control.options
    values = options.values() if isinstance(options, dict) else options
    values = [each[1] if isinstance(each, tuple) else each for each in values]
    return values if len(values) <= 5 else [values[0], values[-1]]


def settings(view, corners):
    """Changes to the starting values."""
    choices = {name: ends(control) for name, control in view.controls.items()}
    if corners:
        return [dict(zip(choices, c, strict=True)) for c in itertools.product(*choices.values())]
    together = [{name: values[end] for name, values in choices.items()} for end in (0, -1)]
    return together + [{name: value} for name, values in choices.items() for value in values]


def name_of(view):
    return view.draw.__name__ if type(view) is View else type(view).__name__


def states(view, corners):
    """Put the view into each state in turn, and say which it is."""
    start = {name: control.value for name, control in view.controls.items()}
    changes = [{}, *settings(view, corners), *ALSO.get(name_of(view), [])]
    distinct = {str(start | change): start | change for change in changes}
    for n, labels in enumerate([[], *PRESSES.get(name_of(view), [])]):
        with mock.patch.object(view, "redraw"):
            for control, value in zip(view.controls.values(), start.values(), strict=True):
                control.value = value
            for label in labels:
                view.buttons[label].click()
                assert not re.match(r"\w+Error:", view.caption)
        for values in distinct.values():
            with view.changing():
                for name, value in values.items():
                    view.controls[name].value = value
            with mock.patch.object(Painter, "paint", return_value=np.zeros((1, 1, 3), np.uint8)):
                view.redraw()
            yield f"{name_of(view)} after {n} lists of presses, at {values}"


def sweep(view, corners):
    found = {f"{name} starts between two stops": name_of(view) for name in between_stops(view)}
    if view.figure.get_figwidth() > 8.5:
        found["it scrolls sideways in a window of 800 pixels"] = name_of(view)
    for state in states(view, corners):
        for fault in faults(view, labels=corners):
            found.setdefault(fault, state)
    return [f"{fault} ({state})" for fault, state in found.items()]


@cache
def widget_classes():
    for module in pkgutil.walk_packages(lessons.__path__, "rlcourse.lessons."):
        importlib.import_module(module.name)
    return {c.__name__: c for c in View.__subclasses__() if c.__module__.startswith("rlcourse.")}


def code_of(path):
    return [cell.source for cell in read(path, solved=True).cells if cell.cell_type == "code"]


def made_by(sources, names):
    """Run cells, and return the views that they make."""
    made, make = [], View.__init__

    def noting(view, *arguments, **options):
        make(view, *arguments, **options)
        made.append(view)

    with mock.patch.object(View, "__init__", noting):
        for source in sources:
            exec(source, names)
    return made


def in_a_cell(lesson, **names):
    """The view that a lesson builds in the open, from its own cell and stand-ins for its data."""
    [path] = [each for each in LESSONS if each.name.startswith(lesson)]
    [source] = [each for each in code_of(path) if re.search(r"\bView\(", each)]
    names |= {"rl": rl, "np": np, "widgets": widgets, "View": View, "COLOURS": COLOURS}
    [view] = made_by([source], names)
    return view


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def cliff_curve():
    short = rl.q_learning("CliffWalking-v1", 3000, discount=1.0, rate=0.5)
    with mock.patch.object(rl, "q_learning", return_value=short):
        return in_a_cell("01", running_mean=rl.exercise("running_mean").answer)


def buffer_bars():
    class Learner:
        def __init__(self, **_):
            self.policy, self.trajectory = np.full((1, 4), 0.25), [np.ones(1)] * 3
            self.apply()

        def collect(self):
            self.latest, self.count = [noise(n) for n in (1, 16, 1, 16, 1, 4)], self.count + 1
            self.buffer = [self.count * part for part in self.latest]

        def apply(self):
            self.latest = self.buffer = [np.zeros(n) for n in (1, 16, 1, 16, 1, 4)]
            self.count = 0

    names = {"keras": mock.Mock(), "maze": rl.Maze("SG"), "MOVE_NAMES": envs.MOVE_NAMES}
    return in_a_cell("04", Learner=Learner, **names)


def gradient_lengths():
    def run(scale):
        lengths = {f"{n}_norm": scale * np.exp(2 * noise(200)) for n in ("policy", "value", "sum")}
        return SimpleNamespace(updates=lengths)

    return in_a_cell("05", raw=run(300), scaled=run(0.3), LIMIT=5.0)


@cache
def on_pixels():
    def tiny():
        space = gym.spaces.Box(0, 255, (9, 9, 3), np.uint8)
        world = gym.make("rlcourse/GridWorld-v0", observation="pixels", max_steps=6)
        return gym.wrappers.TransformObservation(world, lambda x: x[4::9, 4::9], space)

    return train(rl.A3C(hidden=(4,), rollout=3), tiny, 12)


def drift(make):
    actions = np.arange(40) % 2 - 0.5
    real = imagine(lambda s, a: s + 0.1 * a, np.zeros(4), actions)
    predictors = {"wild": lambda s, a: 1.3 * s + 0.1 * a, "exact": lambda s, a: s + 0.1 * a}
    return make([SimpleNamespace(actions=actions, observations=real)] * 2, predictors, imagine)


def diagnosis_quiz(make):
    healthy, faulty = (train(steps=300, optimizer=rl.Adam(rate)) for rate in (1e-9, 1.0))
    return make(dict.fromkeys("ABCDE", faulty), healthy)


def group_update(make):
    agent = grpo.GRPO(grpo.language_model().get_weights())
    return make(train(agent, grpo.Reverse(), 400, workers=2))


def policy_update(make):
    policies = np.random.default_rng(0).dirichlet(np.ones(6), 4)
    trainings = dict.fromkeys([1, 0.1], (policies, [np.array([0, 0, 3, 5])] * 3))
    return make("RLHF", trainings, noise(6), regularised_optimum)


def offline_update(make):
    road = Road()
    data = road.drive(np.tile(np.eye(9)[4], (9, 1)), 40, 1, np.random.default_rng(0), True)

    def run(scale):
        q, targets, gradient = scale * noise(9, 9), scale * noise(40), scale * noise(40, 9)
        return [Record(n, q + n, targets, gradient, 1.1 * q + n) for n in (0, 200)]

    return make(road, data, envs.optimal_q_values(road, 0.9), {"a": run(0.1), "b": run(1000)})


TINY = {"batch": 4, "warm_up": 10, "hidden": (8,)}
RULES = {"none": rl.no_clip(), "tiny": rl.shared_clip(1e-5), "huge": lambda g: 1e6 * g["value"]}
IN_CELLS = {
    "01": cliff_curve,
    "04": buffer_bars,
    "05": gradient_lengths,
    "06": lambda: in_a_cell("06", shares={1: np.ones(50), 64: 1 + 3 * noise(50)}),
}
IN_LIBRARY = {
    "Backups": lambda make: make(table_backup),
    "ClipByLayer": lambda make: make(on_pixels(), RULES),
    "CriticAndActor": lambda make: make(train(rl.SAC(0.9, temperature=0.2, **TINY), Regulator, 14)),
    "DQNUpdate": lambda make: make(train(rl.DQN(**TINY), envs.GridWorld, 30)),
    "DelayMap": lambda make: make(delayed_descent),
    "DrawnRows": lambda make: make(
        dict.fromkeys("ab", train(Weighted(warm_up=9, **TABLE), rl.Maze("FSG"), 40))
    ),
    "Drift": drift,
    "EpisodeBackups": lambda make: make(
        rl.Maze("FSG"), {"goal": [1, 1, 2], "fire": [1, 0]}, n_step_targets, td_lambda
    ),
    "GroupUpdate": group_update,
    "LaggedUpdate": lambda make: make(
        train(IMPALA(hidden=(), rollout=4), steps=40, optimizer=rl.Adam(0.3)), [0, 5, -1]
    ),
    "LayerNorms": lambda make: make(on_pixels()),
    "MazeEditor": lambda make: make(),
    "MemoryEpisode": lambda make: make(train(rl.DRQN(), partial(envs.GridWorld, partial=True), 4)),
    "OneEpisode": lambda make: make(short_maze_run()),
    "OnePull": lambda make: make(short_bandit_run(), "bounds"),
    "OfflineUpdate": offline_update,
    "PlayGrid": lambda make: make(),
    "PolicyFrames": lambda make: make(on_pixels(), envs.MOVE_NAMES),
    "PolicyUpdate": policy_update,
    "Projection": lambda make: make(project_direction),
    "ReplayedTrace": lambda make: make(train(rl.ACER(hidden=(), warm_up=1), "CartPole-v1", 40), -1),
    "SumOrMean": lambda make: make(noise(30, 7, 90) * np.logspace(-9, 0, 90), combine_gradients),
    "TrpoAndPpo": lambda make: make(
        lesson20().gradient_and_fisher, lesson20().trpo, lesson20().ppo
    ),
    "TwoSteps": lambda make: make(lesson20().gradient_and_fisher, lesson20().natural_step_of),
    "Ward": diagnosis_quiz,
    "WhoseValues": lambda make: make(
        rl.Maze("S.\nFG"), np.tile([0.05, 0.85, 0.05, 0.05], (4, 1)), np.full((4, 4), 0.25)
    ),
}


def test_no_widget_is_left_out():
    assert set(IN_LIBRARY) == set(widget_classes())
    built = [p.name[:2] for p in LESSONS for cell in code_of(p) if re.search(r"\bView\(", cell)]
    assert built == list(IN_CELLS)


@pytest.mark.parametrize("name", [*IN_LIBRARY, *IN_CELLS])
def test_everything_is_in_sight_at_the_ends_of_the_controls(name):
    view = IN_CELLS[name]() if name in IN_CELLS else IN_LIBRARY[name](widget_classes()[name])
    assert not (found := sweep(view, corners=False)), "\n".join(found)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*IN_LIBRARY, *IN_CELLS])
def test_on_the_site_every_control_does_something(name):
    view = IN_CELLS[name]() if name in IN_CELLS else IN_LIBRARY[name](widget_classes()[name])
    found = table(view, most_bytes=200_000)
    assert all(len(control["stops"]) > 1 for control in found["controls"])
    assert {label for state in found["states"] for label in state["after"]} == set(view.buttons)
    assert not [each for each in found["states"] if re.match(r"\w+Error:", each["caption"])]


def widget_cells(path):
    """The cells that make a widget, after those that set the names which they use."""
    makes = re.compile(rf"\b({'|'.join(['View', *widget_classes()])})\(")
    needed, cells = set(), []
    for source in reversed(code_of(path)):
        table = symtable.symtable(source, "cell", "exec")
        sets = {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}
        if makes.search(source) or sets & needed:
            needed, cells = (needed | globals_in(table)) - sets, [source, *cells]
    return cells


def globals_in(table):
    own = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
    return own.union(*map(globals_in, table.get_children()))


@pytest.mark.slow
@pytest.mark.parametrize("path", WITH_VIEWS, ids=lambda path: path.name[:2])
def test_everything_is_in_sight_in_every_corner_of_the_lesson_s_own_widgets(path):
    made = made_by(widget_cells(path), {"__name__": "__main__"})
    found = [fault for view in made for fault in sweep(view, corners=True)]
    assert made and not found, "\n".join(found)


@pytest.mark.parametrize(
    ("draw", "fault"),
    [
        (lambda ax: ax.plot([0.5, 2], [0.5, 0.5]), "leaves the frame"),
        (lambda ax: ax.bar([0.5], [2], 0.1), "leaves the frame"),
        (lambda ax: ax.vlines([0.5], 0.5, 2), "leaves the frame"),
        (lambda ax: ax.scatter([0.5, 0.5], [0.5, 2]), "leaves the frame"),
        (lambda ax: ax.annotate("lost", (2, 2)), "out of sight"),
        (lambda ax: (ax.plot([0, 1], [0, 1], label="a"), ax.legend(loc="center")), "the legend"),
        (lambda ax: (ax.axhline(0.5), ax.bar([0.5], [0], 0.1)), "is empty"),
        (lambda ax: ax.plot([0, 1], [0, 1]) and "It is off the chart.", "but nothing is"),
    ],
)
def test_each_kind_of_fault_is_found(draw, fault):
    view = View(lambda ax: ax.set(xlim=(0, 1), ylim=(0, 1)) and draw(ax), size=(2, 1.5))
    [found] = faults(view)
    assert fault in found


def test_a_slider_that_the_browser_would_round_is_found():
    sliders = {"a": widgets.FloatLogSlider(5, step=0.1), "b": widgets.FloatLogSlider(10, step=0.1)}
    assert between_stops(SimpleNamespace(controls=sliders)) == ["a"]
