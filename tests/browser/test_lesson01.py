"""Lesson 01's widgets in JupyterLab, the one that the notebook builds included."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.notebooks.harness import read

pytestmark = pytest.mark.slow

LESSON = Path(__file__).parents[2] / "notebooks" / "01_gridworld_and_table.ipynb"


def test_the_widgets_follow_their_controls(lab):
    code = [cell.source for cell in read(LESSON).cells if cell.cell_type == "code"]
    answers = "from rlcourse.lessons.l01_table.exercises import running_mean, table_backup"
    cells = [
        f"{code[0]}\n{answers}",
        "game = PlayGrid(); game",
        "editor = MazeEditor(); editor",
        "backups = Backups(table_backup); backups",
        next(source for source in code if "def draw_curve" in source),
    ]
    with lab.open(cells=cells, quick=True) as nb:
        nb.run_all()

        game = nb.output(1)
        nb.time_redraw(1, game.get_by_role("button", name="down").click)
        expect(game).to_contain_text(f"1 of 50: down, reward {nb.evaluate('game.rewards[0]'):g}.")

        editor = nb.output(2)
        text = editor.locator("textarea")
        text.fill("S . G\n. < .")
        expect(editor).to_contain_text("Unknown character '<' at line 2, column 3")
        expect(text).to_have_value("S . G\n. < .")
        text.fill("S . .\n# # G")
        expect(editor).to_contain_text("The start is worth 0.810. Best first move: right.")
        editor.get_by_role("slider").nth(1).press("ArrowRight")
        nb.wait_for("editor.maze.slip > 0")
        expect(editor).to_contain_text(
            f"{nb.evaluate('rl.optimal_values(editor.maze, .9)[0]'):.3f}"
        )
        nb.time_redraw(2, editor.get_by_role("checkbox").check)

        backups = nb.output(3)
        for move in ("right", "down"):
            backups.get_by_role("button", name=move).click()
        expect(backups).to_contain_text("from 0.000 to -0.500")
        backups.get_by_role("button", name="5,000 steps").click()
        expect(backups).to_contain_text("Step 5,002")
        error = nb.evaluate("np.abs(backups.q - backups.exact).max()")
        expect(backups).to_contain_text(f"The largest error is {error:.3f}.")

        nb.time_redraw(4, nb.output(4).get_by_role("checkbox").check)
        assert nb.evaluate("len(curve.axes.lines)") == 2
        assert nb.evaluate("'tensorflow' in __import__('sys').modules") is False
        assert nb.console_errors == []


def test_a_typed_maze_outlives_a_rerun_and_reaches_the_backups(lab):
    code = [cell.source for cell in read(LESSON).cells if cell.cell_type == "code"]
    answers = "from rlcourse.lessons.l01_table.exercises import bellman_sweep, table_backup"
    cells = [
        f"{code[0]}\n{answers}\nsweep, maze = bellman_sweep, rl.Maze()",
        *(source for source in code if "MazeEditor(" in source or "Backups(" in source),
    ]
    with lab.open(cells=cells, quick=True) as nb:
        nb.run_all()
        nb.output(1).locator("textarea").fill("S . F\n. . .")
        expect(nb.output(1)).to_contain_text("This maze has no goal")
        nb.run(1)
        expect(nb.output(1).locator("textarea")).to_have_value("S . F\n. . .")
        nb.run(2)
        expect(nb.output(2)).to_contain_text("of 20 entries")
        expect(nb.output(2)).to_contain_text("This maze has no goal")
        nb.output(1).get_by_role("button", name="Reset").click()
        expect(nb.output(1)).to_contain_text("The start is worth 0.590.")
        assert nb.console_errors == []
