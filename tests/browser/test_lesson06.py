"""Lesson 06's widgets in JupyterLab: what is on screen is what the kernel holds."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.notebooks.harness import read

LESSON = Path(__file__).parents[2] / "notebooks" / "06_asynchronous_updates.ipynb"
SETUP = """
import ipywidgets as widgets
import numpy as np
from rlcourse.lessons.l06_asynchronous.exercises import delayed_descent
from rlcourse.views import COLOURS, View
from rlcourse.lessons.l06_asynchronous.bowl import Bowl
from rlcourse.lessons.l06_asynchronous.delay_map import DelayMap
shares = {16: np.array([1, 0.5, 0.9, 2]), 64: np.array([-1, 0.5, 0.7, 9])}
"""


@pytest.fixture(scope="module")
def nb(lab):
    (in_the_open,) = (cell.source for cell in read(LESSON).cells if "share_view =" in cell.source)
    cells = [SETUP, "bowl = Bowl(); bowl", "chart = DelayMap(delayed_descent); chart", in_the_open]
    with lab.open(cells=cells) as nb:
        nb.run_all()
        yield nb
        assert nb.console_errors == []


@pytest.mark.slow
def test_the_bowls_buttons_give_turns_and_its_slider_replays_them(nb):
    area = nb.output(1)
    for name in ("Worker 0", "Worker 0", "Worker 2"):
        area.get_by_role("button", name=name).click()
    expect(area).to_contain_text("Worker 2 read version 0 and pushed onto version 2: staleness 2")
    nb.time_redraw(1, lambda: area.get_by_role("slider").press("ArrowRight"))
    nb.wait_for("bowl.controls['rate'].value > 0.5")
    x, y = nb.evaluate("bowl.path()[-1]")
    expect(area).to_contain_text(f"to {(0.25 * x * x + y * y) / 2:.3g}.")
    area.get_by_role("button", name="Reset").click()
    expect(area).to_contain_text("All three workers hold version 0")


@pytest.mark.slow
def test_more_delay_crosses_the_limit(nb):
    area = nb.output(2)
    for delay in range(1, 6):
        area.get_by_role("slider").first.press("ArrowRight")
        expect(area).to_contain_text(f"With delay {delay} ")
    rate = nb.evaluate("chart.controls['rate'].value")
    expect(area).to_contain_text(f"the limit is 0.285. A rate of {rate:g} is above it")


@pytest.mark.slow
def test_the_view_built_in_the_open_follows_its_slider(nb):
    area = nb.output(3)
    expect(area).to_contain_text("The median share is 0.60, and 25% push uphill")
    nb.time_redraw(3, lambda: area.get_by_role("slider").press("ArrowLeft"))
    expect(area).to_contain_text("The median share is 0.95, and 0% push uphill")
