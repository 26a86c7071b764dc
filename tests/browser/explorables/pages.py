"""Explorables in a static page, as on the site, and three ways to move their handles."""

import json
from contextlib import contextmanager

import numpy as np

import rlcourse as rl
from rlcourse.lessons.l04_gradients.compass import BufferCompass
from rlcourse.update.layout import Layout
from rlcourse.update.recipe import Recipe
from rlcourse.update.server import Server, new_state

HEAD = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<style>:root { color-scheme: light dark; } body { margin: 8px 8px 100vh; }</style>"""
MAZE = rl.Maze("S..\n..G\nF..")


class Shown:
    """One explorable in a page."""

    def __init__(self, root):
        self.root, self.page = root, root.page

    @property
    def caption(self):
        return self.root.locator(".caption").text_content()

    def marks(self):
        """The value of each mark that `named` of marks.js has named."""
        pairs = self.root.evaluate(
            "root => [...root.querySelectorAll('[data-mark]')]"
            ".map(({dataset}) => [dataset.mark, dataset.value])"
        )
        return {name: json.loads(value) for name, value in pairs}

    def mark(self, name):
        return self.root.locator(f'[data-mark="{name}"]')

    def arrow(self, name):
        """A named arrow as it is drawn, from tail to tip, in pixels with y upwards."""
        return np.array(
            self.mark(name).evaluate(
                """arrow => {
                    const [line, head] = arrow.children;
                    if (!head) return [0, 0];
                    const {x, y} = head.points[0];
                    return [x - line.x1.baseVal.value, line.y1.baseVal.value - y];
                }"""
            )
        )

    def control(self, name):
        return self.root.locator(f'[aria-label="{name}"]')

    def press(self, text):
        self.root.get_by_role("button", name=text, exact=True).dispatch_event("click")

    def centre(self, name):
        """A handle's centre in the window, after scrolling to it."""
        hit = self.control(name).locator(".hit")
        return np.array(
            hit.evaluate(
                """hit => {
                    hit.scrollIntoView({block: "nearest"});
                    const {x, y, width, height} = hit.getBoundingClientRect();
                    return [x + width / 2, y + height / 2];
                }"""
            )
        )

    def drag(self, name, by, using="mouse"):
        """Move a handle by (right, down) pixels, with the browser's real input events."""
        start = self.centre(name)
        path = [(start + share * np.array(by)).tolist() for share in (0, 0.5, 1)]
        if using == "mouse":
            self.page.mouse.move(*path[0])
            self.page.mouse.down()
            for point in path[1:]:
                self.page.mouse.move(*point)
            self.page.mouse.up()
            return
        screen = self.page.context.new_cdp_session(self.page)
        touches = [[{"x": x, "y": y}] for x, y in path] + [[]]
        for kind, points in zip(("Start", "Move", "Move", "End"), touches, strict=True):
            screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        screen.detach()


@contextmanager
def shown(chromium, widgets, width=800, **options):
    """All these in one offline page. An error in it, or a request, fails the test."""
    options = {"reduced_motion": "reduce", "offline": True} | options
    with chromium.new_context(viewport={"width": width, "height": 1000}, **options) as context:
        page, trouble = context.new_page(), []
        page.on("pageerror", lambda error: trouble.append(error.stack))
        page.on("request", lambda request: trouble.append(request.url))
        page.set_content(HEAD + "".join(widget.site_html() for widget in widgets))
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        roots = page.locator(".rl-explorable").all()
        assert (len(roots), trouble) == (len(widgets), [])
        yield [Shown(root) for root in roots]
        assert trouble == []


def noisy_gradients(rng, seeds=3, episodes=60):
    """An exact gradient for `MAZE`, and samples of it that are noisier without a baseline."""
    exact = rng.normal(size=(9, 4))
    spreads = {(0, False): 4, (0, True): 3, (5, False): 20, (5, True): 3}
    noise = {key: rng.normal(0, spread, (seeds, episodes, 9, 4)) for key, spread in spreads.items()}
    return exact, {key: exact + each for key, each in noise.items()}


def compass(seeds=3, episodes=60, **settings):
    gradients = noisy_gradients(np.random.default_rng(0), seeds, episodes)
    return BufferCompass(MAZE, *gradients, **settings)


def server(weights, optimizer, **recipe):
    """The library's parameter server."""
    recipe = Recipe(rl.no_clip(), optimizer, **recipe)
    layout = Layout((("layer", "kernel", (len(weights),)),))
    return Server(new_state(np.array(weights), recipe), recipe, layout)
