"""Views and episodes on the site, with no kernel."""

from types import SimpleNamespace

import ipywidgets as widgets
import numpy as np
import pytest
from playwright.sync_api import expect

from rlcourse.classroom import output
from rlcourse.classroom.export.site import layout, widget_files
from rlcourse.views import View
from rlcourse.views.episode import EpisodeView
from rlcourse.views.site import states
from tests.views.test_site import TINY, Counter, counting_outside, say


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    frames = [np.full((8, 8, 3), 10 * step, np.uint8) for step in range(6)]
    played = SimpleNamespace(frames=frames, rewards=np.ones(5), milliseconds=20, terminated=True)
    sliders = {name: widgets.IntSlider(0, 0, 10) for name in "ab"}
    views = View(say, sliders, **TINY), Counter(), EpisodeView(played), counting_outside()
    folder, files = tmp_path_factory.mktemp("views"), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(states, "MOST_DRAWINGS", 25)
        body = "".join(widget_files.lightened(v.site_html(), "states/a", files) for v in views)
    output.write(folder, files | {"a.html": layout.page("a.html", "", body, {})})
    return folder


def test_the_controls_work_and_always_show_the_pictures_true_settings(lab, site):
    with lab.page(site / "a.html") as (page, trouble):
        sliders, counter, episode, outside = page.locator(".rl-view").all()
        expect(outside.get_by_role("button", name="ten")).to_be_disabled()
        expect(outside.get_by_role("status")).to_contain_text("no picture for the grey buttons")

        a, b = sliders.get_by_role("slider").all()
        a.press("ArrowRight")
        expect(sliders.locator("figcaption")).to_have_text("1 0")
        expect(sliders.get_by_role("status")).to_be_empty()
        b.press("End")  # "1 10" was not drawn
        expect(sliders.locator("figcaption")).to_have_text("0 10")
        expect(a).to_have_attribute("aria-valuetext", "0")
        expect(sliders.get_by_role("status")).to_contain_text("a is now 0")

        counter.get_by_role("combobox").select_option("2")
        counter.get_by_role("button", name="ten").click()
        expect(counter.locator("figcaption")).to_have_text("20")
        counter.get_by_role("button", name="Start again").click()
        expect(counter.locator("figcaption")).to_have_text("0")
        for _ in range(25):  # further than was drawn
            counter.get_by_role("button", name="ten").dispatch_event("click")
            if counter.get_by_role("status").text_content():
                break
        expect(counter.get_by_role("status")).to_contain_text("was made from the start")
        expect(counter.locator("figcaption")).to_have_text("10")

        first = episode.locator("img").get_attribute("src")
        episode.get_by_role("button", name="Play").click()
        expect(episode).to_contain_text("Return so far: 5; the episode ends.")
        assert episode.locator("img").get_attribute("src") != first and trouble == []


def test_a_page_reads_without_its_states_and_says_that_they_are_missing(lab, site, tmp_path):
    (tmp_path / "a.html").write_bytes((site / "a.html").read_bytes())
    with lab.page(tmp_path / "a.html") as (page, trouble):
        view = page.locator(".rl-view").first
        view.get_by_role("slider").first.press("End")
        expect(view.get_by_role("status")).to_contain_text("could not be loaded")
        expect(view.get_by_role("slider").first).to_have_value("0")
        assert view.locator("img").evaluate("image => image.naturalWidth") and trouble == []
