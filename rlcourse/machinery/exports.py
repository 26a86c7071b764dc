"""A run as a page, a table, a log or a film, for people and programs without rlcourse."""

import csv
import io
import mimetypes
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rlcourse.machinery.playing import Played
from rlcourse.recording.archive import FilePath, replacing
from rlcourse.recording.tensorboard import write_events


def write_html(run: Any, path: FilePath, batches: int, options: dict[str, Any]) -> None:
    from rlcourse.views.inspector.page import page
    from rlcourse.views.inspector.widget import inspector

    _check_ending(path, ".html")
    widget = inspector(run, **options)
    try:
        text = page(widget, batches)
    finally:
        widget.close()
    with replacing(path) as file:
        file.write(text.encode())


def write_csv(run: Any, path: FilePath) -> None:
    _check_ending(path, ".csv")
    text = io.StringIO()
    writer, name = csv.writer(text), as_text(run.name)
    writer.writerow(["run", *map(as_text, run.updates)])
    rows = zip(*(column.tolist() for column in run.updates.values()), strict=True)
    writer.writerows((name, *row) for row in rows)
    with replacing(path) as file:
        file.write(text.getvalue().encode("utf-8-sig"))  # the mark tells Excel that it is UTF-8


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe stops that.

    >>> as_text("=1+1"), as_text("A3C")
    ("'=1+1", 'A3C')
    """
    risky = cell.lstrip()[:1] in tuple("=+-@＝＋－＠") or cell[:1] in tuple("\t\r\n")
    return f"'{cell}" if risky else cell


def dataframe(run: Any) -> Any:
    try:
        import pandas
    except ImportError:
        raise ImportError("to_dataframe needs pandas. Run: pip install pandas") from None
    return pandas.DataFrame(dict(run.updates))


def write_tensorboard(run: Any, folder: FilePath) -> None:
    """Scalars against environment steps."""
    folder = Path(folder).expanduser()
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file. Name a folder, such as logs/a3c.")
    if any(folder.glob("*tfevents*")):
        raise FileExistsError(
            f"{folder} already holds a log, and TensorBoard would draw both as one run. Give each "
            f"run a folder of its own, such as {folder.parent / (folder.name + '_2')}."
        )
    updates, rated = run.updates, run.evaluations
    series = {
        "return/episode": (run.episode_steps, run.episode_returns),
        "return/evaluation": ([each.steps for each in rated], [each.mean for each in rated]),
    }
    for name, column in updates.items():
        if column.dtype.kind != "U" and name != "steps" and not name.startswith("time_"):
            group = "signals" if name in updates.signals else "updates"
            series[f"{group}/{name}"] = updates.steps, column
    at: dict[tuple[int, int], Any] = {}  # by step, and by place among the updates on that step
    for tag, (steps, values) in series.items():
        places = np.arange(len(steps)) - np.searchsorted(steps, steps)
        for step, place, value in zip(steps, places.tolist(), values, strict=True):
            if np.isfinite(value):
                at.setdefault((int(step), place), []).append((tag, value))
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "events.out.tfevents.rlcourse").open("wb") as log:
        write_events(log, time.time(), [(key[0], at[key]) for key in sorted(at)])


def write_gif(played: Played, path: FilePath) -> None:
    _check_ending(path, ".gif")
    frames = (Image.fromarray(frame) for frame in played.frames)
    with replacing(path) as file:
        options = {"save_all": True, "append_images": frames, "loop": 0}
        next(frames).save(file, "GIF", duration=played.milliseconds, **options)


def _check_ending(path: FilePath, ending: str) -> None:
    """A GIF named a.mp4 opens in no player."""
    name = Path(path).name
    (kind, packed), (wanted, _) = mimetypes.guess_type(name), mimetypes.guess_type(f"a{ending}")
    office = Path(name).suffix.lower() in (".xlsx", ".ods", ".webp")  # not known on every system
    if packed or office or kind not in (None, wanted, "text/plain"):
        raise ValueError(
            f"This writes {ending[1:].upper()}, so {name} would not be what its name says. "
            f"Name it {Path(name).stem}{ending}."
        )
