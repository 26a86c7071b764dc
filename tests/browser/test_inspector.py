"""The inspector and training, used in JupyterLab, against the numbers in the kernel."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.lab import says

CELLS = [
    "import rlcourse as rl, numpy as np\n"
    "run = rl.train(rl.A3C(), 'CartPole-v1', 4000, runner=rl.Simulated(jitter=0.5),\n"
    "               name='<img src=x onerror=alert(1)>')",
    "view = rl.inspector(run, update=20, stage='read'); view",
    "buffered = rl.train(rl.Reinforce(), 'rlcourse/GridWorld-v0', 600, progress=False)\n"
    "rl.inspector(buffered, update=7, panels=['buffer', 'grid', 'batch'])",
    "episode = run.watch(); episode",
    "import os, time\nwhile not os.path.exists('go'):\n    time.sleep(0.05)",
    "rl.compare({'long': lambda s: rl.train(rl.A3C(), 'CartPole-v1', 10**9 if s else 99, seed=s)})",
]


@pytest.fixture(scope="module")
def nb(lab):
    with lab.open(cells=CELLS) as notebook:
        for cell in range(4):
            notebook.run(cell)
        yield notebook
        assert notebook.console_errors == []


@pytest.fixture
def inspector(nb):
    start = dict(update=20, stage="read", other_rule=False, fresh=False, _chosen={})
    nb.evaluate(f"[view.set_trait(*each) for each in {start}.items()]")
    root = nb.output(1).locator(".rl-inspector")
    at(root, 20, "read")
    open_more(root)
    return root


def at(root, update, stage=None):
    expect(root).to_have_attribute("data-update", str(update))
    expect(root).to_have_attribute("data-opened", "true")
    if stage:
        expect(root).to_have_attribute("data-stage", stage)


def press(root, name):
    root.get_by_role("button", name=name, exact=True).click()


def open_more(root):
    more = root.get_by_role("button", name="More", exact=True)
    if more.get_attribute("aria-expanded") == "false":
        more.click()


def panels(root):
    return root.locator("section").evaluate_all("all => all.map(each => each.dataset.panel)")


def numbers(locator):
    text = " ".join(locator.locator("text").all_text_contents()).replace("−", "-")
    return [float(each) for each in re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", text)]


def shown(value):
    return pytest.approx(value, rel=6e-3)  # three figures


def test_buttons_step_through_stages_and_updates(nb, inspector):
    caption = inspector.locator(".caption")
    row = nb.evaluate("{name: column[20] for name, column in run.updates.items()}")
    expect(caption).to_contain_text(f"Worker {row['worker']} copies version {row['version_read']} ")
    for stage in ("roll out", "differentiate", "clip", "apply"):
        press(inspector, "Next stage")
        at(inspector, 20, stage)
    expect(caption).to_contain_text("to make version 21.")
    expect(inspector.locator("[data-panel=timeline]")).to_contain_text(
        f"reads v{row['version_read']}"
    )
    press(inspector, "Next stage")
    at(inspector, 21, "read")
    press(inspector, "Previous update")
    press(inspector, "Previous stage")
    at(inspector, 19, "apply")
    nb.wait_for("(view.update, view.stage) == (19, 'apply')")


def test_keyboard_scrubber_and_play(nb, inspector):
    inspector.locator(".caption").click()
    for key in ("ArrowRight", "ArrowRight", "ArrowLeft", "ArrowDown", "ArrowDown", "ArrowUp"):
        nb.page.keyboard.press(key)
    at(inspector, 21, "roll out")
    inspector.get_by_label("Scrub").fill("150")
    nb.page.keyboard.press("ArrowDown")  # with the focus on the scrubber
    at(inspector, 151)
    last = nb.evaluate("run.updates.rows - 1")
    inspector.get_by_label("Update", exact=True).fill("999999")
    nb.page.keyboard.press("Enter")
    at(inspector, last)
    inspector.get_by_label("Scrub").fill(str(last - 8))
    inspector.get_by_label("Pace of playing").select_option("fast")
    press(inspector, "Play or pause")
    at(inspector, last)
    expect(inspector.locator(".play")).to_have_text("Play")


@pytest.mark.parametrize(
    "button, update",
    [
        ("Stalest", "run.updates.staleness.argmax()"),
        ("Most clipped", "run.updates.sum_norm.argmax()"),
        ("Most conflicting", "run.updates.cosine.argmin()"),
    ],
)
def test_jumps_and_the_numbers_on_screen(nb, inspector, button, update):
    press(inspector, button)
    at(inspector, k := nb.evaluate(update))
    for panel in ("Batch", "Layers"):
        press(inspector, panel)
    inspector.get_by_label("Other clip rule").check()
    inspector.get_by_label("Fresh gradient").check()
    inspector.locator("[data-arrow='if fresh']").wait_for()
    u = f"run.update({k})"
    vectors = {
        "policy": f"{u}.gradients['policy']",
        "value": f"{u}.gradients['value']",
        "pushed": f"{u}.clipped",
        "if separate": f"{u}.what_if(clip=rl.separate_clip(5.0)).clipped",
        "if fresh": f"rl.shared_clip(5.0)({u}.fresh_gradients())",
    }
    for name, vector in vectors.items():
        norm = numbers(inspector.locator(f"[data-arrow='{name}']"))[0]
        assert norm == shown(nb.evaluate(f"np.linalg.norm({vector})"))
    in_layer = nb.evaluate(f"np.linalg.norm({vectors['value']}[run.layout['trunk_2']])")
    assert numbers(inspector.locator("[data-layer='trunk_2 value']")) == [shown(in_layer)]
    for name in ("returns", "advantages"):
        values = nb.evaluate(
            f"{u}.batch['{name}'][{u}.batch['mask'] == 1] / run.agent.reward_scale"
        )
        on_screen = numbers(inspector.locator(f"[data-series={name}]"))
        assert on_screen == shown(sorted({min(values), max(values)}))


def test_the_buffer_fills_and_the_rollout_shows_on_the_grid(nb):
    root = nb.output(2).locator(".rl-inspector")
    assert root.locator("section").count() == 3
    expect(root.locator("[data-panel=buffer]")).to_contain_text("3 of 5")
    press(root, "Next update")
    press(root, "Next update")
    at(root, 9)
    expect(root.locator("[data-panel=buffer]")).to_contain_text("5 of 5: mean applied")
    total = nb.evaluate("np.linalg.norm(sum(buffered.update(k).clipped for k in range(5, 10)))")
    assert numbers(root.locator("[data-panel=buffer]"))[-1] == shown(total)
    root.locator("[data-panel=batch] svg").hover(position={"x": 3, "y": 50})
    expect(root.locator("[data-panel=grid]")).to_contain_text("sample 0")
    rows = nb.evaluate("buffered.sketch(buffered.update(9).batch['observations'])[0]")
    marks = root.locator("[data-panel=grid] text.strong").all_text_contents()
    assert "".join(marks) == "".join(rows).replace(".", "")


def test_the_agent_tab_shows_a_samples_value_before_and_after(nb, inspector):
    press(inspector, "The agent")
    try:
        inspector.locator("[data-scene=cartpole]").wait_for()
        press(inspector, "Next sample")
        seen = "run.update(20).batch['observations'][[1]]"
        before, after = (
            nb.evaluate(f"run.values({seen}, run.update(20).weights_{when}).item()")
            for when in ("before", "after")
        )
        on_screen = numbers(inspector.locator("[data-output='value 0']"))
        assert on_screen == shown([before, after, after - before])
    finally:
        press(inspector, "The gradient")


def test_a_runs_name_stays_text_and_training_is_quiet(nb, inspector):
    expect(inspector.locator(".note")).to_have_text("<img src=x onerror=alert(1)>")
    expect(nb.output(0)).to_contain_text("<img src=x onerror=alert(1)>: 4,000 of 4,000 steps")
    loading, *progress = nb.outputs(0)  # the line about TensorFlow has been emptied
    assert not any(loading["data"].values())
    assert [output["output_type"] for output in progress] == ["display_data"] * 2


def test_an_episode_plays(nb):
    nb.time_redraw(3, lambda: nb.output(3).get_by_role("slider").press("End"))
    total = nb.evaluate("run.evaluate(1)[0]")
    expect(nb.output(3)).to_contain_text(f"Return so far: {total:g}; the episode ends")


def test_the_panels_outlast_a_change_of_theme(nb, inspector):
    blank = inspector.locator("section > svg:empty")
    for theme, paper in (("Dark", "rgb(17, 17, 17)"), ("Light", "rgb(255, 255, 255)")):
        nb.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        expect(inspector).to_have_css("background-color", paper)
        nb.page.locator("#jupyterlab-splash").wait_for(state="detached")
        expect(blank).to_have_count(0)
    # JupyterLab hides the page for less than a frame. Whether a redraw falls there is luck.
    inspector.evaluate(
        """async root => {
            root.style.display = "none";
            root.querySelector("[aria-label='Next stage']").click();
            await null;
            root.style.display = "";
        }"""
    )
    expect(inspector.locator("[data-series=returns]")).to_be_visible()
    expect(blank).to_have_count(0)


def test_jupyterlabs_keys_work_from_inside_the_inspector(nb, inspector):
    keyboard, page = nb.page.keyboard, nb.page
    press(inspector, "Curve")
    page.evaluate("panel.context.saveState.connect((_, state) => { window.saving = state; })")
    controls = ("[aria-label=clip]", ".row select", "[type=number]", "[aria-label=Scrub]")
    for name in (".caption", *controls, ".title select", "[data-role=server]"):
        page.evaluate("panel.content.activeCellIndex = 1; window.saving = null")
        inspector.locator(name).click() if name == ".caption" else inspector.locator(name).focus()
        keyboard.press("Control+s")
        page.wait_for_function("window.saving === 'completed'")
    inspector.locator(".caption").click()
    keyboard.press("ArrowDown")
    at(inspector, 21)
    assert page.evaluate("panel.content.activeCellIndex") == 1  # our keys are ours alone
    inspector.get_by_label("Update", exact=True).focus()
    keyboard.press("Escape")
    expect(inspector.locator(":focus")).to_have_count(0)

    inspector.locator(".caption").click()
    before = nb.evaluate("view.model_id")
    keyboard.press("Shift+Enter")
    nb.wait_for(f"view.model_id != {before!r}")
    assert page.evaluate("panel.content.activeCellIndex") == 2


def test_space_presses_the_control_that_has_the_focus(nb, inspector):
    inspector.get_by_role("button", name="Next update").press("Space")
    at(inspector, 21, "read")
    inspector.get_by_role("button", name="clip", exact=True).press("Enter")
    at(inspector, 21, "clip")
    expect(inspector.locator(".play")).to_have_text("Play")
    tick = inspector.get_by_label("Other clip rule")
    tick.press("Space")
    expect(tick).to_be_checked()
    inspector.locator(".caption").click()
    for label in ("Pause", "Play"):
        nb.page.keyboard.press("Space")
        expect(inspector.locator(".play")).to_have_text(label)
    update, stage = (inspector.get_attribute(f"data-{name}") for name in ("update", "stage"))
    nb.wait_for(
        f"(view.update, view.stage) == ({update}, {stage!r})"
    )  # before the next test sets them


def test_widgets_say_that_they_wait_for_a_busy_kernel(nb, inspector):
    note, episode = inspector.locator(".note"), nb.output(3).locator(".rl-live")
    press(inspector, "Batch")
    nb.run(4, wait=False)
    try:
        inspector.get_by_label("Fresh gradient").check()
        expect(note).to_contain_text("Waiting for the kernel")
        press(inspector, "Next update")
        expect(inspector.locator("[data-panel=batch] svg")).to_have_text("waiting for the kernel")
        episode.get_by_role("slider").press("Home")
        says(episode, "::after", "Waiting for the kernel")
    finally:
        (nb.folder / "go").touch()
        nb.wait()
    at(inspector, 21)
    expect(inspector.locator("[data-series=returns]")).to_be_visible()
    expect(note).not_to_contain_text("Waiting")
    says(episode, "::after", "none")


def test_a_narrow_notebook_cuts_no_button_and_shrinks_no_label(nb, inspector):
    nb.page.set_viewport_size({"width": 800, "height": 720})
    try:
        picture = nb.output(0).locator(".rl-live img")
        nb.page.wait_for_function("e => e.offsetWidth < 630", arg=picture.element_handle())
        hint = nb.output(0).locator(".rl-live .rl-scrolls")
        expect(hint).to_be_hidden()
        nb.page.evaluate("jupyterapp.shell.activateById('filebrowser')")
        nb.page.wait_for_function("e => e.offsetWidth < 450", arg=inspector.element_handle())
        parts = ".rl-inspector, .rl-inspector button, .rl-live, .rl-live .widget-label"
        cut = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.textContent)"
        assert nb.page.locator(parts).evaluate_all(cut) == []
        assert picture.bounding_box()["width"] / 816 * 12 >= 10
        expect(hint).to_be_visible()
    finally:
        nb.page.evaluate("jupyterapp.shell.collapseLeft()")
        nb.page.set_viewport_size({"width": 1280, "height": 720})


def test_the_stop_button_ends_a_comparison_and_keeps_the_run_so_far(nb):
    nb.run(5, wait=False)
    expect(nb.output(5)).to_contain_text("1 of 5 runs")
    nb.page.wait_for_timeout(1000)
    nb.interrupt()
    expect(nb.output(5)).to_contain_text("rl.last_run() returns the run so far")
    assert nb.evaluate("rl.last_run().seed == 1 and rl.last_comparison().seeds == 1")
    assert nb.evaluate("(rl.last_run().update(-1).weights_after == rl.last_run().weights).all()")
