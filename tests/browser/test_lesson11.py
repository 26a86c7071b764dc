"""Lesson 11's widget in JupyterLab: what is on screen is what the kernel holds."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

SETUP = """
from types import SimpleNamespace
import numpy as np
from rlcourse.lessons.l11_model.exercises import imagine
from rlcourse.lessons.l11_model.drift import Drift

episodes = [SimpleNamespace(observations=np.zeros((n + 1, 4)), actions=[0] * n) for n in (60, 30)]
predictors = {"poor": lambda s, a: s + np.radians(0.35), "good": lambda s, a: s + np.radians(0.06)}
drift = Drift(episodes, predictors, imagine)
drift
"""


def test_each_control_changes_the_drift_on_screen(lab):
    with lab.open(cells=[SETUP]) as nb:
        nb.run_all()
        area = nb.output(0)
        expect(area).to_contain_text("over 1° off at step 3, and falls at step 35.")
        nb.time_redraw(0, area.get_by_role("button", name="good").click)
        expect(area).to_contain_text("over 1° off at step 17.")
        area.get_by_role("combobox").select_option("5 steps")
        expect(area).to_contain_text("never more than 0.3° off")
        area.get_by_role("slider").press("ArrowRight")
        expect(area).to_contain_text("The real episode lasts 30 steps.")
        expect(area).to_contain_text(nb.evaluate("drift.caption"))
        assert nb.console_errors == []
