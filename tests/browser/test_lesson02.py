"""Lesson 02's widget in JupyterLab."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

SETUP = """\
import rlcourse as rl
import numpy as np
from rlcourse.lessons.l02_dqn.dqn_update import DQNUpdate

agent = rl.DQN(discount=0.9, n_steps=1, warm_up=100)
run = rl.train(agent, "rlcourse/GridWorld-v0", 200, progress=False)"""


def test_the_update_widget_follows_its_controls(lab):
    with lab.open(cells=[SETUP, "view = DQNUpdate(run, 5)\nview"], quick=True) as nb:
        nb.run_all()
        view = nb.output(1)
        expect(view).to_contain_text("Update 5, sample 1:")

        view.get_by_role("slider").first.press("ArrowRight")
        expect(view).to_contain_text("Update 6, sample 1:")
        view.get_by_role("slider").last.press("ArrowRight")
        expect(view).to_contain_text("Update 6, sample 2:")
        error = nb.evaluate("float(sorted(run.update(6).details['TD_errors'], key=abs)[-2])")
        expect(view).to_contain_text(f"TD error {error:+.3f}.")

        nb.time_redraw(1, lambda: view.get_by_role("combobox").select_option("lag"))
        nb.wait_for("view.axes[2].get_title().startswith('before minus target network')")
        assert nb.console_errors == []
