"""Lesson 10's two widgets in JupyterLab."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

SETUP = """
import rlcourse as rl
import gymnasium as gym
from rlcourse.envs import MOVE_NAMES
from rlcourse.lessons.l10_pixels.layer_norms import LayerNorms
from rlcourse.lessons.l10_pixels.policy_frames import PolicyFrames

def tiny():
    env = gym.make("rlcourse/GridWorld-v0", observation="pixels", max_steps=3)
    space = gym.spaces.Box(0, 255, (9, 9, 3), "uint8")
    return gym.wrappers.TransformObservation(env, lambda x: x[4::9, 4::9], space)

run = rl.train(rl.A3C(hidden=(4,), rollout=3), tiny, 12, progress=False)
"""


def test_the_widgets_follow_their_controls(lab):
    cells = [SETUP, "PolicyFrames(run, MOVE_NAMES)", "LayerNorms(run)"]
    with lab.open(cells=cells, quick=True) as nb:
        nb.run_all()

        frames = nb.output(1)
        frames.get_by_role("spinbutton").fill("2")
        nb.time_redraw(1, lambda: frames.get_by_role("spinbutton").press("Enter"))
        nb.time_redraw(1, lambda: frames.get_by_role("slider").press("ArrowRight"))
        value = nb.evaluate("float(run.play(2).outputs[1][1, 0] / run.agent.reward_scale)")
        expect(frames).to_contain_text("Step 1:")
        expect(frames).to_contain_text(f"Its value is {value:.1f};")
        frames.locator(".widget-play button").first.click()
        expect(frames).to_contain_text("Step 2:")

        layers = nb.output(2)
        nb.time_redraw(2, lambda: layers.get_by_role("slider").press("ArrowRight"))
        nb.time_redraw(2, lambda: layers.get_by_role("combobox").select_option("value"))
        nb.time_redraw(2, lambda: layers.get_by_role("checkbox").check())
        size = nb.evaluate(
            "float((run.update(1).gradients['value'][run.layout['value']] ** 2).mean() ** 0.5)"
        )
        expect(layers).to_contain_text("Updates 1 to 1, value (5 weights).")
        expect(layers).to_contain_text(f"0 from the policy loss, {size:.2g} from the value loss")
        assert nb.console_errors == []
