"""The states that the site gets of a view, and the arrangement for phones."""

import itertools
import json
import re

import ipywidgets as widgets
import numpy as np
import pytest
from matplotlib.figure import Figure

from rlcourse.views import View
from rlcourse.views.painter import Painter
from rlcourse.views.site import states
from rlcourse.views.site.stacking import Stacked

TINY = {"size": (0.5, 0.5)}


def say(ax, **values):
    ax.set_axis_off()
    return " ".join(f"{each:g}" for each in values.values())


class Counter(View):
    def __init__(self):
        self.total = []
        buttons = {"one": lambda: self.add(1), "ten": lambda: self.add(10)}
        size = widgets.Dropdown(options=[1, 2])
        super().__init__(
            lambda ax, size: say(ax, total=sum(self.total)), {"size": size}, buttons, **TINY
        )

    def add(self, amount):
        self.total.append(amount * self.controls["size"].value)


def table(view, **options):
    return json.loads(re.search("data-states>(.*?)</script>", view.site_html(**options))[1])


def texts(found, state):
    pairs = zip(found["controls"], state["stops"], strict=True)
    return [control["stops"][stop][1] for control, stop in pairs]


@pytest.fixture(autouse=True)
def few(monkeypatch):
    monkeypatch.setattr(states, "MOST_DRAWINGS", 50)


def test_every_entry_and_round_stop_is_drawn_and_each_state_shows_its_own_settings():
    controls = {
        "reward": widgets.FloatSlider(0.07, min=-0.5, max=0.2, step=0.01),
        "menu": widgets.Dropdown(options=[3, 4, 5]),
    }
    found = table(view := View(say, controls, **TINY))
    rewards = [0.07, *(k / 20 for k in range(-10, 5))]
    assert {each["caption"] for each in found["states"]} == {
        f"{reward:g} {entry}" for reward, entry in itertools.product(rewards, (3, 4, 5))
    }
    assert all(" ".join(texts(found, each)) == each["caption"] for each in found["states"])
    assert found["states"][0]["caption"] == view.caption == "0.07 3"


def test_with_no_room_each_control_still_has_its_entries_or_its_ends():
    controls = {"n": widgets.IntSlider(0, 0, 1000), "menu": widgets.Dropdown(options=range(5))}
    found = table(View(say, controls, **TINY), most_bytes=0)
    assert [len(each["stops"]) for each in found["controls"]] == [3, 5]


def test_every_drawn_press_leads_where_the_real_button_does():
    found = table(Counter())
    presses = [(each, *press) for each in found["states"] for press in each["after"].items()]
    assert len(presses) > 15 and set(found["states"][0]["after"]) == {"one", "ten"}
    for state, label, reached in presses:
        amount = {"one": 1, "ten": 10}[label] * int(texts(found, state)[0])
        assert int(found["states"][reached]["caption"]) == int(state["caption"]) + amount


def counting_outside():
    total = []  # outside the view, so only one sequence of presses can be drawn
    buttons = {"one": lambda: total.append(1), "ten": lambda: total.append(10)}
    return View(lambda ax: say(ax, total=sum(total)), None, buttons, **TINY)


def test_buttons_that_change_something_outside_the_view_get_one_true_sequence():
    found = table(counting_outside())
    state, seen = found["states"][0], []
    while state["after"]:
        [(label, reached)] = state["after"].items()
        seen.append({"one": 1, "ten": 10}[label])
        state = found["states"][reached]
        assert int(state["caption"]) == sum(seen)
    assert set(seen) == {1, 10}


def test_a_slider_whose_range_follows_a_menu_is_drawn_over_each_range():
    step = widgets.IntSlider(0, 0, 2)

    def draw(ax, step_, length):
        step.max = length
        return say(ax, length=length, step=step.value)

    found = table(View(draw, {"step_": step, "length": widgets.Dropdown(options=[2, 4])}, **TINY))
    expected = {f"{length} {k}" for length in (2, 4) for k in range(length + 1)}
    assert {each["caption"] for each in found["states"]} == expected


def test_a_stacked_figure_holds_its_labels_and_goes_back_as_it_was():
    figure = Figure(figsize=(8.5, 2), dpi=50, layout="constrained")
    first, second = figure.subplots(1, 2, sharey=True)
    first.plot([0, 1], label="a line")
    first.legend(loc="lower left", bbox_to_anchor=(0, 1))
    figure.colorbar(second.imshow([[0, 1]], aspect="auto"))
    painter = Painter(figure)
    painter.paint()
    figure.set_layout_engine("none")
    before = painter.paint().copy()
    with Stacked(figure).arranged():
        painter.paint()
        assert first.bbox.y0 > second.bbox.y1 and second.get_yticklabels()
        for box in (each.get_tightbbox() for each in [*figure.axes, *figure.legends]):
            assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners())
    assert np.array_equal(painter.paint(), before)


@pytest.mark.parametrize(("sharex", "order"), [(False, "abcd"), ("col", "acbd")])
def test_a_stacked_panel_follows_the_one_whose_axis_it_shares(sharex, order):
    figure = Figure((8.5, 4), dpi=50, layout="constrained")
    panels = dict(zip("abcd", figure.subplots(2, 2, sharex=sharex).flat, strict=True))
    with Stacked(figure).arranged():
        assert "".join(sorted(panels, key=lambda name: -panels[name].bbox.y0)) == order


def test_a_square_panel_takes_most_of_a_phone_s_width():
    figure = Figure((8.5, 4), dpi=50, layout="constrained")
    square, _ = figure.subplots(1, 2)
    square.imshow(np.eye(2))
    with Stacked(figure).arranged():
        assert square.get_position().width > 0.75


def test_a_label_that_was_placed_by_hand_stays_clear_of_the_ticks_on_a_phone():
    figure = Figure((8.5, 2), layout="constrained")
    ax = figure.subplots()
    ax.set(ylabel="weight", ylim=(0, 0.01))
    ax.yaxis.set_label_coords(-0.08, 0.5)
    painter = Painter(figure)
    with Stacked(figure).arranged():
        painter.paint()
        label = ax.yaxis.label.get_window_extent()
        assert 0 <= label.x0 < label.x1 < ax.get_yticklabels()[1].get_window_extent().x0
    assert ax.yaxis.label.get_position() == (-0.08, 0.5)
