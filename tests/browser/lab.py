"""Drive a real JupyterLab in the system's Chromium. Tests get it as the fixture `lab`.

    def test_the_slider(lab):
        with lab.open(cells=["import ipywidgets as w", "s = w.IntSlider(); s"]) as nb:
            nb.run_all()
            nb.output(1).get_by_role("slider").press("ArrowRight")
            nb.wait_for("s.value == 1")
            assert nb.evaluate("s.value") == 1
            assert nb.console_errors == []

Each `open` has its own page, folder and kernel. Cells are numbered from 0, markdown included.
Outside pytest, use `with start_lab() as lab:`. Chromium is looked for in RLCOURSE_CHROMIUM, then
on PATH.
"""

import ast
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import nbformat
import psutil
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect, sync_playwright

from tests.notebooks.harness import QUICK, kernel_environment, read, text_of

TIMEOUT = 120  # seconds for anything but running cells; generous, for a busy machine
RUN_TIMEOUT = 1800
COURSE_SETTINGS = Path(__file__).parents[2] / "rlcourse" / "classroom" / "lab_settings"
CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
CHROMIUM_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


class CellError(AssertionError):
    """A cell raised. The message holds its traceback."""


class Notebook:
    """A notebook open in JupyterLab. `page` is Playwright's; `folder` is where the kernel runs."""

    def __init__(self, lab, page, path):
        self._lab, self.page, self.path, self.folder = lab, page, path, path.parent
        self.console_errors = []  # uncaught exceptions and console.error, once the page is ready

    def run_all(self, wait=True):
        """Run every cell and raise CellError if one fails."""
        self._start("notebook:run-all-cells", range(self.page.evaluate("panel.model.cells.length")))
        if wait:
            self.wait()

    def run(self, i, wait=True):
        """Run cell `i`. After `wait=False`, call `interrupt` or `wait`."""
        self.page.evaluate(
            "i => {panel.content.activeCellIndex = i; panel.content.deselectAll()}", i
        )
        self._start("notebook:run-cell", [i])
        if wait:
            self.wait()

    def _start(self, command, cells):
        self._started = cells
        self.page.evaluate(
            """command => {
                window.running = true;
                jupyterapp.commands.execute(command).finally(() => { window.running = false; });
            }""",
            command,
        )

    def wait(self, check=True):
        """Wait for the cells last started; if `check`, raise CellError for an error output."""
        self.page.wait_for_function("!window.running", timeout=RUN_TIMEOUT * 1000, polling=50)
        for i in self._started if check else []:
            for output in self.outputs(i):
                if output["output_type"] == "error":
                    raise CellError(f"cell {i} raised:\n{text_of(output)}")

    def interrupt(self):
        """Press the stop button, and wait until the running cell has ended, in an error or not."""
        self.page.evaluate("jupyterapp.commands.execute('notebook:interrupt-kernel')")
        self.page.wait_for_function("!window.running", polling=50)

    def command(self, name, **arguments):
        """Carry out one of JupyterLab's commands."""
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }",
            [name, arguments],
        )

    def save(self):
        """Save the notebook, and return the size of its file in bytes."""
        self.page.evaluate("panel.context.save()")
        return self.path.stat().st_size

    def change_theme(self, name):
        """To "Light" or "Dark"."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.locator(f"body[data-jp-theme-name='JupyterLab {name}']").wait_for(
            state="attached"
        )
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def reload(self, idle=True):
        """Save, and load the page again. The kernel lives on, and may be busy unless `idle`."""
        self.save()
        self._lab._load(self.page, self.path, idle=idle)

    def reopen(self, trusted=True, kernel=True):
        """Save, shut the kernel down, and open the file again, with a fresh kernel or none.

        Jupyter trusts the files that it saved, and none that was changed elsewhere.
        """
        self.save()
        self.page.goto("about:blank")
        self._lab._end_sessions(self.page.request, self.folder.name)
        notebook = nbformat.read(self.path, 4)
        if not trusted:
            notebook.metadata.changed_elsewhere = secrets.token_hex(4)
            nbformat.write(notebook, self.path)
        self._lab._load(self.page, self.path, kernel)

    def dead_widgets(self):
        """The lines on the page in which JupyterLab says that it cannot show a widget."""
        shown = self.page.locator(".jp-OutputArea-output:not(:has(*))").evaluate_all(
            "all => all.filter(e => e.checkVisibility({visibilityProperty: true}))"
            ".map(e => e.textContent)"
        )
        return [text for text in shown if re.search("displaying widget|Loading widget", text)]

    def outputs(self, i):
        """The outputs of cell `i`, as dictionaries in the notebook format."""
        return self.page.evaluate("i => panel.model.cells.get(i).toJSON().outputs ?? []", i)

    def output(self, i):
        """A locator for the output area of cell `i`, scrolled into view."""
        area = self.page.locator(".jp-Notebook .jp-Cell").nth(i).locator(".jp-Cell-outputArea")
        area.scroll_into_view_if_needed()
        return area

    def evaluate(self, expression):
        """The value of a Python expression in the notebook's kernel. Arrays come back as lists."""
        as_json = f"__import__('json').dumps(({expression}), default=lambda a: a.tolist())"
        reply = self.page.wait_for_function(
            """async value => {
                const request = {code: "", silent: true, user_expressions: {value}};
                const kernel = panel.sessionContext.session.kernel;
                return (await kernel.requestExecute(request).done).content.user_expressions.value;
            }""",
            arg=as_json,
        ).json_value()
        if reply["status"] != "ok":
            raise CellError(f"{expression} raised {reply['ename']}: {reply['evalue']}")
        return json.loads(ast.literal_eval(reply["data"]["text/plain"]))

    def wait_for(self, expression):
        """Wait until a Python expression is true: a widget's messages can trail `evaluate`."""
        deadline = time.monotonic() + TIMEOUT
        while not self.evaluate(f"bool({expression})"):
            assert time.monotonic() < deadline, f"{expression} is still false after {TIMEOUT} s"
            self.page.wait_for_timeout(50)

    def time_redraw(self, i, action):
        """Call `action()` and wait until an <img> in the output of cell `i` changes.

        Returns the milliseconds, on the browser's clock, from the action's first key, button or
        input event to the first frame after the new image has loaded.
        """
        area = self.output(i)
        area.locator("img:not(.rl-saved img)").first.wait_for()
        area.evaluate(
            """async area => {
                const images = [...area.querySelectorAll("img")];
                await Promise.allSettled(images.map(image => image.decode()));
                const old = new Set(images.map(image => image.src));
                const listening = new AbortController();
                const options = {capture: true, signal: listening.signal};
                const armed = performance.now();
                let start;
                window.redraw = null;
                for (const type of ["keydown", "pointerdown", "input", "change"])
                    window.addEventListener(type, event => { start ??= event.timeStamp; }, options);
                area.addEventListener("load", event => {
                    const live = event.target.matches("img:not(.rl-saved img)");
                    if (!live || old.has(event.target.src)) return;
                    listening.abort();
                    requestAnimationFrame(() => {
                        window.redraw = {ms: performance.now() - (start ?? armed)};
                    });
                }, options);
            }"""
        )
        action()
        return self.page.wait_for_function("window.redraw").json_value()["ms"]


class Lab:
    """A running server and browser."""

    def __init__(self, browser, home, url, token):
        self._browser, self._home, self._url, self._token = browser, home, url, token

    def plain(self):
        """A context with a second server, which has none of the course's settings."""
        return _serving(self._browser, None)

    @contextmanager
    def page(self, path):
        """Open an HTML file offline. Yields the page and a list of errors, dialogs and requests."""
        with self._browser.new_context(offline=True, viewport={"width": 1280, "height": 720}) as c:
            page, trouble = c.new_page(), []
            page.on("pageerror", lambda error: trouble.append(str(error)))
            page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
            page.on("request", lambda r: r.url.startswith("http") and trouble.append(r.url))
            page.goto(Path(path).absolute().as_uri())
            yield page, trouble

    @contextmanager
    def open(self, cells=None, path=None, theme="light", quick=False, solved=False, windowed=False):
        """Open a new notebook of code `cells`, or a copy of the one at `path`, with no cell run.

        `quick` caps steps and seeds. `solved` fills in the exercises. `windowed` lets JupyterLab
        skip the cells that are off screen, as it does for a learner.
        """
        if (cells is None) == (path is None):
            raise ValueError("Give either cells=[source, ...] or path=notebook.")
        notebook = read(path, solved) if path else new_notebook(cells=[*map(new_code_cell, cells)])
        notebook.metadata.kernelspec = {
            "name": "quick" if quick else "full",
            "display_name": "Python 3",
        }
        folder = Path(tempfile.mkdtemp(dir=self._home / "root"))
        name = Path(path).name if path else "test.ipynb"
        nbformat.write(notebook, folder / name)
        _write_json(
            self._home / "settings/@jupyterlab/apputils-extension/themes.jupyterlab-settings",
            {"theme": {"light": "JupyterLab Light", "dark": "JupyterLab Dark"}[theme]},
        )
        _write_json(
            self._home / "settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings",
            {} if windowed else {"windowingMode": "none"},
        )
        with self._browser.new_context(
            viewport={"width": 1280, "height": 720}, color_scheme=theme
        ) as context:
            context.set_default_timeout(TIMEOUT * 1000)
            page = context.new_page()
            try:
                self._load(page, folder / name)
                nb = Notebook(self, page, folder / name)
                page.on("pageerror", lambda error: nb.console_errors.append(str(error)))
                page.on("console", lambda m: m.type == "error" and nb.console_errors.append(m.text))
                yield nb
            finally:
                page.close()
                self._end_sessions(context.request, folder.name)

    def _load(self, page, path, kernel=True, idle=True):
        folder, name = path.parent.name, path.name
        workspace = f"{self._url}/lab/workspaces/{secrets.token_hex(8)}"  # one that holds nothing
        if not kernel:
            page.goto(f"{workspace}?token={self._token}")
            page.wait_for_function("window.jupyterapp", polling=100)
            page.evaluate(
                """async path => {
                    await jupyterapp.restored;
                    const kernelPreference = {shouldStart: false, shouldReuse: false};
                    const options = {path, factory: "Notebook", kernelPreference};
                    window.panel = await jupyterapp.commands.execute("docmanager:open", options);
                    await panel.revealed;
                    jupyterapp.shell.collapseLeft();
                }""",
                f"{folder}/{name}",
            )
            page.locator("#jupyterlab-splash").wait_for(state="detached")
            return
        page.goto(f"{workspace}/tree/{folder}/{name}?token={self._token}")
        page.wait_for_function(
            """idle => {
                window.panel = window.jupyterapp?.shell.currentWidget;
                const kernel = panel?.sessionContext?.session?.kernel;
                const ready = !idle || kernel?.status === "idle";
                return kernel?.connectionStatus === "connected" && ready;
            }""",
            arg=idle,
            polling=100,
        )
        page.evaluate(
            """async () => {
                await jupyterapp.restored;
                await Promise.all([panel.revealed, panel.sessionContext.ready]);
                jupyterapp.shell.collapseLeft();
            }"""
        )
        page.locator("#jupyterlab-splash").wait_for(state="detached")

    def _end_sessions(self, request, folder):
        sessions, headers = f"{self._url}/api/sessions", {"Authorization": f"token {self._token}"}
        for session in request.get(sessions, headers=headers).json():
            if session["path"].startswith(folder):
                request.delete(f"{sessions}/{session['id']}", headers=headers)


def says(locator, pseudo, words):
    """Wait until a style sheet shows `words` in an element's "::before" or "::after"."""
    locator.page.wait_for_function(
        """([element, pseudo, words]) => {
            const style = getComputedStyle(element, pseudo);
            return style.content.includes(words) && style.visibility === "visible";
        }""",
        arg=[locator.element_handle(), pseudo, words],
    )


def find_chromium():
    """The browser's path, or None."""
    chosen = os.environ.get("RLCOURSE_CHROMIUM")
    return next(filter(None, map(shutil.which, [chosen] if chosen else CHROMIUM_NAMES)), None)


@contextmanager
def start_chromium():
    """Start Chromium alone, for static pages, and end it on leaving."""
    chromium = find_chromium()
    if chromium is None:
        raise FileNotFoundError("Put Chromium on PATH, or set RLCOURSE_CHROMIUM to its path.")
    expect.set_options(timeout=TIMEOUT * 1000 / 4)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        with closing(browser):
            yield browser


@contextmanager
def start_lab(chromium=None):
    """Start JupyterLab, and Chromium unless given. On leaving, end them and every kernel."""
    with ExitStack() as stack:
        browser = chromium or stack.enter_context(start_chromium())
        yield stack.enter_context(_serving(browser, COURSE_SETTINGS))


@contextmanager
def _serving(browser, settings):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex(16)
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        log = stack.enter_context(open(home / "log", "w"))
        server = _start_server(home, port, token, log, settings)
        stack.callback(_stop_server, server)
        deadline = time.monotonic() + TIMEOUT
        while not _listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"JupyterLab did not start:\n{(home / 'log').read_text()}")
            time.sleep(0.1)
        yield Lab(browser, home, f"http://127.0.0.1:{port}", token)


def _start_server(home, port, token, log, settings):
    """With the folder of `settings` or none, and all of Jupyter's state kept under `home`."""
    (home / "root").mkdir()
    _write_json(  # a test's save never returns if it meets an automatic one
        home / "settings/@jupyterlab/docmanager-extension/plugin.jupyterlab-settings",
        {"autosave": False},
    )
    _write_json(  # for this menu the server imports all of nbconvert, which takes seconds
        home / "config/labconfig/page_config.json",
        {"disabledExtensions": {"@jupyterlab/notebook-extension:export": True}},
    )
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    for name, env in {"full": {}, "quick": QUICK}.items():
        spec = {"argv": argv, "env": env, "display_name": "Python 3", "language": "python"}
        _write_json(home / "data/kernels" / name / "kernel.json", spec)
    environment = kernel_environment(quick=False) | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_PATH": str(settings or home / "config"),
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
        "IPYTHONDIR": str(home / "ipython"),
    }
    options = [
        "--no-browser",
        "--expose-app-in-browser",
        f"--ServerApp.port={port}",
        "--ServerApp.port_retries=0",
        f"--ServerApp.root_dir={home / 'root'}",
        "--LanguageServerManager.autodetect=False",
    ]
    if settings is None:  # only what keeps a test on this machine
        options += [
            "--ip=127.0.0.1",
            "--allow-root",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
        ]
        _write_json(
            home / "settings/@jupyterlab/apputils-extension/notification.jupyterlab-settings",
            {"fetchNews": "false", "checkForUpdates": False},
        )
    command = [sys.executable, "-m", "jupyterlab", *options]
    return subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
    )


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _stop_server(server):
    kernels = psutil.Process(server.pid).children(recursive=True) if server.poll() is None else []
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(20)
    for process in [*kernels, server]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.wait()


def _write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
