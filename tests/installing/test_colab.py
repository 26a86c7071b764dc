"""The notebooks of `rlcourse export colab`, in an environment with Colab's versions.

Colab's own page cannot be had here. Its ipywidgets 7.7 runs in the classic notebook instead.
"""

import os
import shutil
import subprocess
import sys

import nbformat
import pytest
from playwright.sync_api import expect

from rlcourse.classroom.cli.main import main
from rlcourse.classroom.export.colab import requirement
from rlcourse.classroom.lessons import label, notebooks, read, with_inline_pictures
from tests.browser.lab import TIMEOUT
from tests.browser.test_inspector import press
from tests.installing.environment import Environment, temporary_folder
from tests.installing.explorables import WITH_OWN_FUNCTION, drag_each
from tests.installing.requirements import COLAB, ROOT, pins
from tests.runners.test_in_a_kernel import until

installs = pytest.mark.slow


@pytest.mark.parametrize(
    "source",
    ["rlcourse", "rlcourse==0.1", "-e .", "a.whl", "git@example.org:a/b", "https://x.org/a/tree/b"],
)
def test_a_source_that_colab_could_not_install_is_refused(source, tmp_path, capsys):
    assert main(["export", "colab", str(tmp_path / "out"), f"--source={source}"]) == 1
    assert source in capsys.readouterr().err and not (tmp_path / "out").exists()


def first_cell(folder, source, *options):
    assert main(["export", "colab", str(folder), "--source", source, *options]) == 0
    return read(folder / notebooks()[0].name).cells[0].source


def test_where_the_course_is_installed_the_first_cell_only_turns_widgets_on(tmp_path, monkeypatch):
    source, calls = "https://example.org/it's/{a}.git", []
    cell = first_cell(tmp_path, source, "--lesson", "0")
    assert repr(requirement(source)) in cell
    exported = [each.source for each in read(tmp_path / notebooks()[0].name).cells[1:]]
    assert exported == [with_inline_pictures(each) for each in read(notebooks()[0]).cells]
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: calls.append("pip"))
    exec(cell, {})
    output = type("Output", (), {"enable_custom_widget_manager": lambda: calls.append("widgets")})
    for name in ("google.colab", "google.colab.output"):
        monkeypatch.setitem(sys.modules, name, output)
    exec(cell, {})
    assert calls == ["widgets"]


def python_for_colab():
    """Colab's own version if it is on PATH. Its packages also have builds for 3.11 and 3.12."""
    found = shutil.which("python3.13")
    if found and subprocess.run([found, "-c", "import ensurepip"]).returncode == 0:
        return found
    if sys.version_info >= (3, 14):
        pytest.skip("Colab's TensorFlow needs Python 3.13 or older")
    return sys.executable


@pytest.fixture(scope="module")
def colab(repository):
    """With the notebooks exported for that repository."""
    if sys.platform != "linux":
        pytest.skip("Colab is Linux")
    with temporary_folder() as folder:
        made = Environment(folder, python_for_colab())
        made.install("--no-deps", "--requirement", COLAB)
        made.before = made.versions()
        assert made.before.items() >= set(pins(COLAB))
        made.first_cell = first_cell(made.folder / "notebooks", repository)
        yield made


@installs
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_first_cell_installs_and_replaces_nothing(colab, source, tmp_path):
    colab.run("-m", "pip", "uninstall", "--yes", "rlcourse")
    cell = colab.first_cell
    if source == "wheel":  # of a machine with the other builds of TensorFlow and pygame
        build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT]
        subprocess.run(build, check=True, env=os.environ | {"RLCOURSE_PREFER": "tensorflow-cpu"})
        cell = first_cell(tmp_path / "out", str(next(tmp_path.glob("*.whl"))), "--lesson", "0")
    colab.run("-c", cell)
    assert colab.versions().items() >= colab.before.items()
    assert set(colab.builds()) == {"tensorflow", "pygame"}
    colab.works()


@pytest.fixture(scope="module")
def classic(colab):
    """The address of a notebook in a server of that environment's."""
    command = [colab.python, "-m", "notebook", "--ip=127.0.0.1", "--allow-root"]
    command.append("--NotebookApp.show_banner=False")
    with colab.serving(*command, cwd=colab.folder / "notebooks") as (address, token):
        yield lambda name: f"{address}/notebooks/{name}?token={token}"


def open_until_widgets_are_ready(page, address):
    """The widget manager begins by asking the kernel for its widgets. If cells get there first,
    the answer comes after them, and the classic notebook then loses the widgets that they made."""
    received = []
    page.on("websocket", lambda each: each.on("framereceived", lambda got: received.append(got)))
    page.goto(address)
    until(lambda: page.wait_for_timeout(50) or "comm_info_reply" in str(received))


@installs
@pytest.mark.parametrize("path", notebooks(), ids=lambda path: path.stem)
def test_every_lesson_runs_and_its_widgets_answer(path, colab, classic, chromium):
    exported = colab.folder / "notebooks" / path.name
    notebook = read(exported, solved=label(path) == WITH_OWN_FUNCTION)
    notebook.cells.append(nbformat.v4.new_code_cell("print('The', 'end.')"))
    nbformat.write(notebook, exported)
    with chromium.new_context() as context:
        context.set_default_timeout(TIMEOUT * 1000)
        page = context.new_page()
        open_until_widgets_are_ready(page, classic(path.name))
        page.evaluate("Jupyter.notebook.execute_all_cells()")
        ending = page.locator(".output_error, .output_stdout:has-text('The end.')").first
        assert "The end." in ending.inner_text(timeout=900_000)
        page.locator(".rl-live img, .rl-inspector, .rl-explorable").first.wait_for()
        drag_each(page, path, "colab")
        for view in page.locator(".rl-live:has(.ui-slider-handle):has(img.widget-image)").all():
            picture = view.locator("img.widget-image").first
            before = picture.get_attribute("src")
            for handle in view.locator(".ui-slider-handle").all():
                handle.press("Home")
                handle.press("End")
            for button in view.locator(".widget-button:enabled").all()[:1]:
                button.click()  # a setting may show only at the next step
            expect(picture).not_to_have_attribute("src", before)
            expect(view).not_to_contain_text("Error:")
        for inspector in page.locator(".rl-inspector").all():
            update = inspector.get_attribute("data-update")
            assert update is not None
            if inspector.get_by_label("Scrub").get_attribute("max") == "0":
                continue  # a capped lab may make a single update
            press(inspector, "Next update" if update == "0" else "Previous update")
            expect(inspector).not_to_have_attribute("data-update", update)
            expect(inspector.locator(".note")).not_to_contain_text("aiting")
        page.evaluate("new Promise((done) => Jupyter.notebook.session.delete(done))")
