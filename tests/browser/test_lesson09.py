"""Lesson 09's widgets in JupyterLab."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

CELLS = [
    """import rlcourse as rl
from rlcourse.lessons.l09_acer.projection import Projection
from rlcourse.lessons.l09_acer.replayed_trace import ReplayedTrace
agent = rl.ACER(hidden=(), warm_up=1, replay_ratio=20)
run = rl.train(agent, "CartPole-v1", 60, progress=False)
details = run.update(-1).details""",
    "Projection(rl.exercise('project_direction').answer)",
    "view = ReplayedTrace(run, -1); view",
]


def test_the_widgets_follow_their_controls(lab):
    with lab.open(cells=CELLS) as nb:
        nb.run_all()

        plane = nb.output(1)
        expect(plane).to_contain_text("u* = (-0.60, 0.38). ∇KL · u* = 1.00")
        plane.get_by_role("slider").nth(2).press("ArrowRight")
        expect(plane).to_contain_text("∇KL · u* = 1.25")
        nb.time_redraw(1, plane.get_by_role("checkbox").check)
        expect(plane).to_contain_text("u is unchanged. The bound is broken.")

        sequence = nb.output(2)
        nb.time_redraw(2, lambda: sequence.get_by_role("slider").first.press("ArrowRight"))
        expect(sequence).to_contain_text("sequence 1,")
        target = nb.evaluate("details['targets'][1, 0]")
        expect(sequence).to_contain_text(f"target {target:.2f}.")
        sequence.get_by_role("slider").last.press("ArrowLeft")
        nb.wait_for("view.controls['cut'].value == 0.5")
        expect(sequence).to_contain_text(nb.evaluate("view.caption"))
        assert nb.console_errors == []
