"""The gradebook, a feedback page for each student, and a summary of the class."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from html import escape
from pathlib import Path

from rlcourse.classroom.grading.grader import Grade
from rlcourse.lessons.checking.exercise import Exercise
from rlcourse.machinery.exports import as_text
from rlcourse.recording.archive import replacing

_STYLE = """
body { max-width: 52em; margin: 2em auto; padding: 0 1em; font: 15px/1.5 system-ui, sans-serif; }
h2 { margin: 1.6em 0 .4em; font-size: 1.15em; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; }
body > pre { padding: .6em .8em; background: #f3f4f6; }
table { border-collapse: collapse; }
th, td { padding: .25em 1.2em .25em 0; border-bottom: 1px solid #ddd; text-align: left; }
"""


def write(folder: Path, grades: Sequence[Grade], exercises: Sequence[Exercise]) -> None:
    (folder / "feedback").mkdir(parents=True, exist_ok=True)
    pages = _file_names([grade.student for grade in grades])
    for grade, page in zip(grades, pages, strict=True):
        _put(folder / "feedback" / page, _feedback(grade, exercises))
    _put(folder / "summary.html", _summary(grades, exercises, pages))
    _put(folder / "gradebook.csv", "\ufeff" + _gradebook(grades, exercises))  # UTF-8, for Excel


def points(grade: Grade, exercises: Sequence[Exercise]) -> list[float]:
    return [each.points if grade.results[each.name].passed else 0 for each in exercises]


def _gradebook(grades: Sequence[Grade], exercises: Sequence[Exercise]) -> str:
    text = io.StringIO()
    writer, most = csv.writer(text), sum(each.points for each in exercises)
    writer.writerow(["student", *(each.name for each in exercises), "total", "out of", "notes"])
    for grade in grades:
        earned = points(grade, exercises)
        numbers = [f"{number:g}" for number in (*earned, sum(earned), most)]
        writer.writerow([as_text(grade.student), *numbers, as_text(" ".join(grade.notes))])
    return text.getvalue()


def _feedback(grade: Grade, exercises: Sequence[Exercise]) -> str:
    earned, most = points(grade, exercises), sum(each.points for each in exercises)
    files = f", for {escape(', '.join(grade.files))}" if grade.files else ""
    parts = [f"<p><b>{sum(earned):g} of {most:g} points</b>{files}.</p>"]
    parts += [f"<p>{escape(note)}</p>" for note in grade.notes]
    for each, got in zip(exercises, earned, strict=True):
        parts.append(f"<h2>{escape(each.name)}: {got:g} of {each.points:g}</h2>")
        parts.append(grade.results[each.name].card())
        if each.name in grade.sources:
            parts.append(f"<pre>{escape(grade.sources[each.name][:10_000])}</pre>")
    if grade.written:
        parts.append("<h2>Written answers (not marked here)</h2>")
    for question, answer in grade.written:
        parts.append(f"<p>{escape(question)}</p><pre>{escape(answer[:10_000])}</pre>")
    return _page(f"Feedback for {grade.student}", parts)


def _summary(grades: Sequence[Grade], exercises: Sequence[Exercise], pages: list[str]) -> str:
    statuses, rows, details = ("passed", "wrong", "not attempted"), [], []
    for each in exercises:
        results = [grade.results[each.name] for grade in grades]
        counts: Counter[str] = Counter(result.status for result in results)
        rows.append([escape(each.name), *(str(counts[status]) for status in statuses)])
        reasons = Counter(_kind_of(r.advice, r.actual) for r in results if r.status == "wrong")
        if reasons:
            items = (f"<li>{n} × {escape(why)}</li>" for why, n in reasons.most_common(8))
            details.append(
                f"<h2>What went wrong in {escape(each.name)}</h2><ul>{''.join(items)}</ul>"
            )
    students = [
        [
            f'<a href="feedback/{escape(page)}">{escape(grade.student)}</a>',
            f"{sum(points(grade, exercises)):g}",
            escape(" ".join(grade.notes)),
        ]
        for grade, page in zip(grades, pages, strict=True)
    ]
    parts = [_table(["exercise", *statuses], rows), *details, "<h2>Students</h2>"]
    parts.append(_table(["student", "points", "notes"], students))
    return _page(f"Summary of {len(grades)} submissions", parts)


def _kind_of(advice: str, actual: str) -> str:
    """A reason without the parts that differ from one student to the next."""
    if advice.startswith("It raised"):
        return f"It raised {actual.partition(':')[0]}."
    return "A syntax error." if "syntax error" in advice else re.sub(r"^Cell \d+", "A cell", advice)


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = ["".join(f"<th>{cell}</th>" for cell in head)]
    lines += ["".join(f"<td>{cell}</td>" for cell in row) for row in rows]
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _page(title: str, parts: list[str]) -> str:
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    head = f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
    head += f"<title>{escape(title)}</title><style>{_STYLE}</style>"
    return "\n".join([f'<!doctype html><html lang="en">{head}<h1>{escape(title)}</h1>', *parts])


def _file_names(students: list[str]) -> list[str]:
    """Safe on every system, and distinct even where file names ignore case."""
    seen: Counter[str] = Counter()
    names = []
    for student in students:
        stem = re.sub(r"\W+", "_", student).strip("_")[:60] or "student"
        seen[stem.casefold()] += 1
        names.append(f"{stem}-{seen[stem.casefold()]}.html")
    return [name.replace("-1.html", "-feedback.html") for name in names]


def _put(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))
