"""A notebook's cells as the text of a book: without what only a notebook can do."""

import base64
import re
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from bs4 import BeautifulSoup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from rlcourse.classroom.lessons import exercise_name, with_inline_pictures
from rlcourse.classroom.markdown import rendered
from rlcourse.lessons.catalogue import exercise
from rlcourse.views import saved
from rlcourse.views.picture import Picture

_LEFT_OUT = {"notebook-only", "check", "written"}
# What `Exercise.use` and a lab's `assemble` say. On the site, the code is the course's own.
_WHOSE_CODE = re.compile(r"^(Using your \w+|All \d+ parts are yours)\.\n?", re.MULTILINE)
# Neighbouring lines with a gap in them are a table's rows, and must not wrap as sentences do.
ROWS = re.compile(r"^.*\S  +\S.*(\n.*\S  +\S.*)+", re.MULTILINE)
_EXERCISES = (
    '<p class="aside">The notebook checks your answers to the exercises. On this page, the '
    "course's own solutions made the results.</p>"
)
_PNG = "data:image/png;base64,"


def shown(cells: Sequence[Any]) -> list[Any]:
    return [cell for cell in cells if not _LEFT_OUT & set(cell.metadata.get("tags", ()))]


def model_of(output: Any) -> str:
    """The id of the widget that an output displays, if any."""
    return output.get("data", {}).get(saved.WIDGET, {}).get("model_id", "")


def body(cells: Sequence[Any], solved: bool, widgets: Mapping[str, str] | None = None) -> str:
    """`widgets` has the HTML of widgets, by their ids. Any other keeps its saved picture."""
    parts, aside = [], _EXERCISES
    for cell in shown(cells):
        if cell.cell_type == "markdown":
            parts.append(_prose(with_inline_pictures(cell)))
        elif name := exercise_name(cell):
            parts.append(_exercise(name, cell.source, solved) + aside)
            aside = ""
        elif cell.cell_type == "code":
            parts.append(_code(cell.source) + _outputs(cell.outputs, widgets))
    return "\n".join(parts)


def _prose(markdown: str) -> str:
    markdown = re.sub(r"(?s)<!--\s*site:\s*(.*?)\s*-->", r"\1", markdown)
    soup = BeautifulSoup(rendered(markdown, trusted=True), "html.parser")
    for each in soup.select(".notebook-only"):
        holder = each.parent
        each.extract()
        if holder and holder.name in ("p", "li") and not holder.text.strip() and not holder.img:
            holder.extract()
    for image in soup.select(f'img[src^="{_PNG}"]'):  # diagrams, which are drawn for white paper
        image["src"] = Picture(base64.b64decode(str(image["src"]).removeprefix(_PNG))).url()
    return str(soup)


def _code(source: str) -> str:
    return highlight(source, PythonLexer(), HtmlFormatter())


def _exercise(name: str, source: str, solved: bool) -> str:
    if solved:
        return _code(exercise(name).solution().source)
    hints = rendered("\n".join(f"1. {hint}" for hint in exercise(name).hints), trusted=True)
    return _code(source) + (hints and f"<details><summary>Hints</summary>{hints}</details>")


def _outputs(outputs: Sequence[Any], widgets: Mapping[str, str] | None) -> str:
    """Before the widgets have their HTML, their saved pictures do not count towards the page."""
    parts = []
    for output in outputs:
        pictured = output.get("metadata", {}).get("rlcourse", {}).get("widget")
        is_bar = "image/png" not in output.get("data", {})  # a progress bar saves only words
        if widgets and model_of(output) in widgets:
            parts.append(f'<div class="output widget">{widgets[model_of(output)]}</div>')
        elif pictured and (widgets is None or pictured in widgets or is_bar):
            continue
        elif html := _output(output):
            parts.append(f'<div class="output">{html}</div>')
    return "".join(parts)


def _output(output: Any) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return data["text/html"].removeprefix(saved.STYLE).replace(saved.HINT, "")
    if "text/markdown" in data:
        return rendered(data["text/markdown"], trusted=True)
    for kind in data.keys() & {"image/png", "image/gif"}:
        return f'<img alt="A figure" src="data:{kind};base64,{data[kind]}">'
    text = "" if saved.WIDGET in data else output.get("text") or data.get("text/plain", "")
    text = escape(_WHOSE_CODE.sub("", text))
    marked, tables = ROWS.subn(r"<span>\g<0></span>", text)
    return text and (f'<pre class="columns">{marked}</pre>' if tables else f"<pre>{text}</pre>")
