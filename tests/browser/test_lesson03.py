"""Lesson 03's episode widget in JupyterLab, on the corridor and on the gridworld."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

SETUP = """
import rlcourse as rl
import gymnasium as gym
from rlcourse.lessons.l03_memory.memory import MemoryEpisode

def untrained(name, **options):
    return rl.train(rl.DRQN(), lambda: gym.make(name, **options), 10, progress=False)
"""


def test_the_episode_widget_follows_its_controls(lab):
    cells = [
        SETUP,
        "short = MemoryEpisode(untrained('rlcourse/MemoryCorridor-v0', length=3)); short",
        "run = untrained('rlcourse/GridWorld-v0', size=9, partial=True); MemoryEpisode(run)",
    ]
    with lab.open(cells=cells, quick=True) as nb:
        nb.run_all()

        corridor = nb.output(1)
        corridor.locator(".widget-play button").first.click()
        expect(corridor).to_contain_text("Step 2:")
        reward = nb.evaluate("float(short.played.rewards[2])")
        expect(corridor).to_contain_text(f"and gets {reward:g}.")

        grid = nb.output(2)
        nb.time_redraw(2, lambda: grid.get_by_role("slider").press("ArrowRight"))
        # An untrained network gives an empty window all zeros, which would prove nothing.
        episode = nb.evaluate("next(n for n in range(2, 99) if run.play(n).observations[1].any())")
        grid.get_by_role("spinbutton").fill(str(episode))
        nb.time_redraw(2, lambda: grid.get_by_role("spinbutton").press("Enter"))
        q = nb.evaluate(f"run.play({episode}).outputs[0][1].tolist()")
        name = ("up", "right", "down", "left")[q.index(max(q))]
        expect(grid).to_contain_text(f"Step 1: the agent chooses {name} (Q = {max(q):.2f})")
        assert nb.console_errors == []
