"""The site of `rlcourse export html`, offline."""

import re
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_output
from playwright.sync_api import expect

import rlcourse as rl
from rlcourse.classroom.cli.main import main
from rlcourse.classroom.export.site import cells, layout, pages, widget_files
from rlcourse.classroom.lessons import notebooks
from tests.browser.test_inspector import press
from tests.classroom.export.test_site_text import instructions
from tests.released import ROOT
from tests.toys import train


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """With no lesson run, and a toy in place of the front page's run."""
    (folder := tmp_path_factory.mktemp("site")).joinpath("states").mkdir()
    front = widget_files.inserting(rl.inspector(train(steps=400)).site_html())
    (folder / widget_files.FRONT).write_text(front, "utf-8")
    pages.write(folder, [])
    found = [*folder.glob("*.html"), *folder.glob("docs/*.html")]
    return folder, {path: BeautifulSoup(path.read_bytes(), "html.parser") for path in found}


def test_every_lesson_and_doc_is_there_and_every_link_leads_somewhere(site):
    _, soups = site
    assert len(soups) == 1 + len(notebooks()) + len(list(ROOT.glob("docs/*.md")))
    ids = {path: {each["id"] for each in soup(id=True)} for path, soup in soups.items()}
    for path, soup in soups.items():
        for source in (image["src"] for image in soup("img")):
            assert source.startswith("data:") or (path.parent / source).is_file(), (path, source)
        for link in (urlsplit(each["href"]) for each in soup("a", href=True)):
            target = (path.parent / link.path).resolve() if link.path else path
            if not link.scheme:
                assert target in soups, (path.name, link)
                assert not link.fragment or unquote(link.fragment) in ids[target], link


@pytest.mark.parametrize("path", notebooks(), ids=lambda path: path.stem)
def test_no_lesson_asks_for_what_needs_a_kernel(path, site):
    found = instructions((site[0] / f"{path.stem}.html").read_text("utf-8"))
    assert not found, "Mark these as docs/authoring.md says:\n" + "\n".join(found)


def test_no_formula_is_left_as_it_was_typed(site):
    for path, soup in site[1].items():
        for typed in soup.main(string=re.compile(r"\\[a-zA-Z]+|\$")):
            assert typed.find_parent(["pre", "code"]), (path.name, typed)
        assert not any(re.search(r"\\(frac|sum)", each.text) for each in soup.select("p > code"))
    assert sum(len(soup.find_all("math")) for soup in site[1].values()) > 500


def test_on_a_phone_the_menus_work_and_the_inspector_takes_the_theme(site, lab):
    with lab.page(site[0] / "index.html") as (page, trouble):
        page.set_viewport_size({"width": 360, "height": 720})
        root = page.locator(".rl-inspector")
        press(root, "Previous stage")
        expect(root).to_have_css("background-color", "rgb(255, 255, 255)")
        page.get_by_label("Light or dark").click()
        expect(root).to_have_css("background-color", "rgb(17, 17, 17)")
        page.get_by_text("Lessons", exact=True).click()
        page.locator("header").get_by_text("Start here").click()
        expect(page.get_by_text("Three versions later")).to_be_hidden()
        page.locator("footer [rel=next]").click()
        assert page.title().startswith("18")  # the map's order
        assert trouble == []


@pytest.mark.parametrize(
    "names", ["index|16_|lab_c|reference", pytest.param("", marks=pytest.mark.slow, id="all")]
)
def test_the_pages_fit_a_phone(names, site, lab):
    folder, soups = site
    with lab.page(folder / "index.html") as (page, trouble):
        page.set_viewport_size({"width": 360, "height": 720})
        too_wide, squeezed = [], []
        for path in (each for each in soups if re.match(names, each.name)):
            page.goto(path.as_uri())
            page.evaluate("document.querySelectorAll('main details').forEach((d) => d.open = true)")
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path.name
            page.evaluate("document.querySelectorAll('.equation').forEach(shrink)")
            cut = (
                "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.textContent)"
            )
            too_wide += page.locator(".equation").evaluate_all(cut)
            page.evaluate("document.querySelectorAll('.wide').forEach(fitTable)")
            cells = page.locator(".scrolls td").evaluate_all(
                "all => all.map(e => [e.textContent, e.offsetWidth])"
            )
            squeezed += [text for text, width in cells if len(text.split()) > 8 and width < 120]
        assert too_wide + squeezed + trouble == []


def test_on_a_phone_a_printed_table_shrinks_and_a_sentence_wraps(tmp_path, lab):
    text = f"{'word ' * 30}\n{'name':54}<b>&c\n{'a':59}1\n"
    cell = new_code_cell("report()", outputs=[new_output("stream", text=text)])
    (path := tmp_path / "a.html").write_text(
        layout.page("a.html", "", cells.body([cell], solved=False), {}), "utf-8"
    )
    with lab.page(path) as (page, trouble):
        printed = page.locator(".output > pre")
        expect(printed).to_have_css("font-size", "13.5px")
        page.set_viewport_size({"width": 375, "height": 720})
        page.wait_for_function("e => e.style.fontSize", arg=printed.element_handle())
        assert printed.evaluate("e => e.scrollWidth <= e.clientWidth")
        assert printed.locator("span").evaluate("e => e.offsetHeight") < 30  # two lines
        assert printed.text_content() == text and trouble == []


def test_a_runs_page_says_what_it_needs_where_scripts_are_off(tmp_path, lab):
    train(steps=40).to_html(tmp_path / "run.html")
    (frame := tmp_path / "as in JupyterLab.htm").write_text(
        '<iframe sandbox src="run.html"></iframe>'
    )
    with lab.page(frame) as (page, _):
        expect(page.frame_locator("iframe").get_by_text("Trust HTML")).to_be_visible()
    with lab.page(tmp_path / "run.html") as (page, _):
        expect(page.get_by_text("Trust HTML")).to_have_count(0)


@pytest.mark.slow
def test_an_exported_lesson_has_what_its_text_points_to(lab, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    assert main(["export", "html", str(tmp_path), "--lesson", "0"]) == 0
    pages.write(tmp_path, [])  # a later export keeps it
    with lab.page(tmp_path / "00_start_here.html") as (page, trouble):
        root = page.locator(".rl-inspector").first
        before = root.locator(".caption").inner_text()
        press(root, "Next stage")
        expect(root.locator(".caption")).not_to_have_text(before)
        episode = page.locator(".rl-view").filter(has_text="Return so far")
        episode.get_by_role("button", name="Play").click()
        expect(episode.get_by_role("slider")).not_to_have_value("0")
        text = page.locator("main").inner_text()
        assert not re.search("not attempted|Using your|stands in for it|To make it live", text)
        assert page.locator(".notice").count() == 0 and trouble == []
    files = [tmp_path / "00_start_here.html", *tmp_path.glob("states/00_*")]
    assert len(files) > 1 and sum(each.stat().st_size for each in files) < pages.MOST_BYTES
