import pytest
from playwright.sync_api import expect

from rlcourse.classroom.commands.cli import main
from tests.browser.test_inspector import press

pytestmark = pytest.mark.slow


def test_an_exported_lesson_reads_offline(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("RLCOURSE_MAX_STEPS", "600")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    assert main(["export", "html", str(tmp_path), "--lesson", "0"]) == 0
    with lab.page(tmp_path / "index.html") as (page, trouble):
        page.get_by_role("link", name="Start here").click()
        root = page.frame_locator("iframe").locator(".rl-inspector")
        press(root, "Next stage")
        expect(root.locator(".caption")).to_contain_text("turned out better than expected")
        assert page.locator("math[display=block]").first.bounding_box()["height"] > 10
        assert "$" not in page.locator("body").inner_text()
        assert page.locator("figure img").count() == 2  # the learning curve and the episode
        assert page.locator("a[href$='.ipynb']").count() == 0
        assert trouble == []
