"""A notebook with every kind of widget: live, reloaded, restarted, and opened again."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from rlcourse.views.saved import HINT
from tests.browser.lab import says
from tests.browser.test_inspector import at, press

CELLS = [
    "import rlcourse as rl, ipywidgets\nipywidgets.IntSlider(description='Move me')",
    "from rlcourse.lessons.l01_table.maze_editor import MazeEditor\neditor = MazeEditor(); editor",
    "run = rl.train(rl.A3C(), 'CartPole-v1', 300, name='<b>mine</b>')",
    "view = rl.inspector(run, 3); view",
    "run.watch()",
    "done = rl.compare({'a': lambda s: rl.train(rl.A3C(), 'CartPole-v1', 40, seed=s)})",
    "import matplotlib.pyplot as plt\nplt.imshow([[0, 1]], 'gray');",
    "rl.plot(run)",
]
BARE, EDITOR, CURVE, INSPECTOR, EPISODE, BAR, PLAIN, PLOT = range(8)


def picture(nb, cell):
    """The PNG in the one picture that a cell shows."""
    image = nb.output(cell).locator("img:visible")
    expect(image).to_have_count(1)
    svg = image.evaluate("async image => (await fetch(image.src)).text()")
    return base64.b64decode(re.search("base64,([^']+)", svg)[1])


def on_screen(nb, cell):
    """The pixels of a cell's picture, as the browser shows them."""
    shot = nb.output(cell).locator("img:visible").screenshot()
    return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB")).astype(int)


def saved_picture(nb, cell):
    return base64.b64decode(nb.outputs(cell)[-1]["data"]["image/png"])


def wait_until_saved(nb, cell, words):
    nb.page.wait_for_function(
        "([i, words]) => JSON.stringify(panel.model.cells.get(i).toJSON().outputs).includes(words)",
        arg=[cell, words],
        polling=100,
    )


def type_a_maze(nb, text, worth):
    nb.output(EDITOR).locator("textarea").fill(text)
    expect(nb.output(EDITOR).locator(".rl-live")).to_contain_text(f"worth {worth}")


def is_live(nb, widgets):
    expect(nb.page.locator(".rl-live")).to_have_count(widgets)
    expect(nb.page.locator(".rl-saved")).to_have_count(widgets)
    expect(nb.page.locator(".rl-saved:visible")).to_have_count(0)
    expect(nb.output(BARE).get_by_role("slider")).to_be_visible()


def shows_saved(nb, pictures):
    for cell, expected in pictures.items():
        assert picture(nb, cell) == expected
        expect(nb.output(cell).get_by_text(HINT)).to_be_visible()
    assert nb.dead_widgets() == []


def scrolling_and_saying_so(nb):
    """Whether a saved picture scrolls, and whether its hint shows, in windows of several widths."""
    ask = """async image => {
        await new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
        const box = image.parentElement;
        return [box.scrollWidth > box.clientWidth, box.nextSibling.offsetHeight > 0];
    }"""
    found = set()
    for width in (600, 760, 900, 1280):
        nb.page.set_viewport_size({"width": width, "height": 720})
        for cell in (EDITOR, INSPECTOR):
            found.add(tuple(nb.output(cell).locator(".rl-saved img").evaluate(ask)))
    return found


@pytest.fixture(scope="module")
def nb(lab):
    with lab.open(cells=CELLS, quick=True, windowed=True) as notebook:
        notebook.run_all()
        yield notebook


@pytest.fixture(scope="module")
def seen(nb):
    """Use the widgets. Gives each cell's last picture."""
    is_live(nb, 5)
    type_a_maze(nb, "S . . G", "0.810")
    nb.output(EPISODE).get_by_role("slider").press("End")
    wait_until_saved(nb, EDITOR, "worth 0.810")
    wait_until_saved(nb, EPISODE, "the episode ends")
    root = nb.output(INSPECTOR).locator(".rl-inspector")
    nb.wait_for("view._seen is not None")
    first = saved_picture(nb, INSPECTOR)
    press(root, "Next update")
    wait_until_saved(nb, INSPECTOR, "at update 4")
    assert saved_picture(nb, INSPECTOR) != first
    assert nb.console_errors == []

    nb.reload()  # after which JupyterLab ignores updates by display id
    is_live(nb, 5)
    type_a_maze(nb, "S . G", "0.900")
    wait_until_saved(nb, EDITOR, "worth 0.900")
    first = saved_picture(nb, INSPECTOR)
    press(root, "Next update")
    at(root, 5)
    wait_until_saved(nb, INSPECTOR, "at update 5")
    assert saved_picture(nb, INSPECTOR) != first
    pictures = {cell: picture(nb, cell) for cell in (EDITOR, CURVE, EPISODE)}
    return pictures | {INSPECTOR: saved_picture(nb, INSPECTOR)}


def test_after_a_restart_the_widgets_stay_and_say_what_to_do(nb, seen):
    is_live(nb, 5)
    nb.page.evaluate("panel.sessionContext.restartKernel()")
    for cell in (EDITOR, CURVE, EPISODE):
        says(nb.output(cell).locator(".rl-live"), "::before", "run the cells above")
    root = nb.output(INSPECTOR).locator(".rl-inspector")
    press(root, "roll out")
    press(root, "Next update")
    expect(root.locator(".note")).to_contain_text("The kernel was restarted")
    expect(root.locator("[data-series]")).to_have_count(0)


@pytest.mark.parametrize(
    "trusted, kernel",
    [(True, False), (False, True), pytest.param(True, True, marks=pytest.mark.slow)],
)
def test_a_reopened_notebook_shows_what_was_last_seen(nb, seen, trusted, kernel):
    nb.reopen(trusted, kernel)
    assert nb.page.evaluate(f"panel.model.cells.get({CURVE}).trusted") == trusted
    shows_saved(nb, seen)
    expect(nb.output(CURVE).get_by_text("<b>mine</b>: 300 of 300 steps")).to_be_visible()
    expect(nb.output(BAR).get_by_text("2 of 2 runs")).to_be_visible()
    if trusted:
        says(nb.output(BARE).locator(".jp-OutputArea-output"), "::before", "To make it live")
    # An untrusted notebook loses the styles, so its pictures only shrink.
    assert scrolling_and_saying_so(nb) == {(False, False), (trusted, trusted)}


@pytest.mark.slow
def test_pictures_follow_the_theme_with_no_kernel_and_images_keep_their_colours(nb, seen):
    nb.reopen(trusted=False, kernel=False)
    for theme, ground in {"Dark": 17, "Light": 255}.items():
        nb.change_theme(theme)
        for cell in (EDITOR, CURVE, PLAIN, PLOT):
            assert np.abs(on_screen(nb, cell)[3, 3] - ground).max() <= 1, (theme, cell)
        assert np.abs(on_screen(nb, INSPECTOR)[1, 1] - ground).max() <= 1  # outside a round corner
        pixels = on_screen(nb, PLAIN)
        row, width = pixels[len(pixels) // 2, :, 0], pixels.shape[1]
        assert (row[width // 3], row[3 * width // 4]) == (0, 255)


@pytest.mark.slow
def test_a_typed_maze_outlasts_the_kernel(nb, seen):
    nb.reopen()
    expect(nb.output(EDITOR)).to_contain_text("S . G")
    nb.run(EDITOR)
    expect(nb.output(EDITOR).locator("textarea")).to_have_value("S . G")
    assert nb.evaluate("editor.maze.rows") == ["S.G"]
    nb.output(EDITOR).get_by_role("button", name="Reset").click()
    nb.wait_for("len(editor.maze.rows) > 1")
    assert not list(nb.folder.glob(".rlcourse-typed/*"))


@pytest.mark.slow
def test_a_training_that_ends_after_a_reload_is_saved_as_it_ended(lab):
    cell = """import os, time, rlcourse as rl
def wait(row):
    while not os.path.exists("go on"):
        time.sleep(0.02)
run = rl.train(rl.A3C(), "CartPole-v1", 300, callback=wait)"""
    with lab.open(cells=[cell]) as nb:
        nb.run(0, wait=False)
        wait_until_saved(nb, 0, "rl-saved")
        assert "300 of 300" not in str(nb.outputs(0))
        nb.reload(idle=False)
        (nb.folder / "go on").touch()
        wait_until_saved(nb, 0, "300 of 300")
        expect(nb.output(0).locator(".rl-live")).to_contain_text("300 of 300")
        last = picture(nb, 0)
        nb.reopen(kernel=False)
        shows_saved(nb, {0: last})


@pytest.mark.slow
def test_a_comparison_that_is_interrupted_at_once_says_so_briefly(lab):
    cell = """import pathlib, time, rlcourse as rl
def slow(seed):
    pathlib.Path("started").touch()
    return rl.train(rl.A3C(), "CartPole-v1", 10**7, seed=seed, callback=lambda row: time.sleep(1))
rl.compare({"a": slow})"""
    with lab.open(cells=[cell]) as nb:
        nb.run(0, wait=False)
        while not (nb.folder / "started").exists():
            assert nb.page.evaluate("window.running"), nb.outputs(0)
            nb.page.wait_for_timeout(100)
        nb.interrupt()
        said = nb.output(0).locator("[data-mime-type*=stderr]").all_inner_texts()
        assert (
            " ".join(" ".join(said).split())
            == "Interrupted. No run of the comparison had finished."
        )


@pytest.mark.slow
def test_a_plain_jupyterlab_reopens_it_too_and_running_makes_it_live(lab):
    with lab.plain() as plain, plain.open(cells=CELLS[:2], windowed=True) as nb:
        nb.run_all()
        type_a_maze(nb, "S . . G", "0.810")
        wait_until_saved(nb, EDITOR, "worth 0.810")
        last = picture(nb, EDITOR)
        nb.reopen()
        shows_saved(nb, {EDITOR: last})
        styles = nb.page.locator(".jp-OutputArea-output > style")
        styles.evaluate_all("all => all.forEach(style => style.remove())")
        assert len(nb.dead_widgets()) == 2  # so it is the style sheet that hides them
        nb.run_all()
        is_live(nb, 1)
