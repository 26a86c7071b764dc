"""Lesson 07's race in JupyterLab: what is on screen is what the kernel holds."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_an_update_is_lost_and_then_saved_by_a_lock(lab):
    with lab.open(
        cells=["from rlcourse.lessons.l07_locks.race import Race\nrace = Race(); race"]
    ) as nb:
        nb.run_all()
        area = nb.output(0)

        def press(name):
            nb.time_redraw(0, area.get_by_role("button", name=name).click)

        for worker in [0, 1] * 3:
            press(f"Worker {worker}")
        expect(area).to_contain_text("Weight: 6. Writes lost: 1 of 2.")
        for lock, weight, staleness in ("fetch to write", 4, 1), ("read to write", 4.5, 0):
            area.get_by_role("combobox").select_option(lock)
            expect(area).to_contain_text("Writes lost: 0 of 1.")
            press("Worker 1")
            expect(area).to_contain_text(
                f"Weight: {weight}. Writes lost: 0 of 2. Staleness of each write: 0, {staleness}."
            )
            assert nb.evaluate("race.outcome.weight") == weight
        press("Undo")
        expect(area).to_contain_text("Worker 1 fetches 6")
        press("Reset")
        expect(area).to_contain_text("Press a worker's button")
        assert nb.console_errors == []
