"""Run the commands as an instructor does, and read what they wrote."""

import csv
import html
import io
import json
import sys
import zipfile

from rlcourse.classroom.cli.main import main

# Windows has no sandbox, so there the tests' own notebooks are graded without one.
HAS_SANDBOX = sys.platform != "win32"
GRADE = ["grade"] if HAS_SANDBOX else ["grade", "--unconfined"]


def grade(folder, *options):
    """In one sandbox, unless the options say `--jobs`: each takes a second or more to start."""
    out = folder.parent / "out"
    assert main([*GRADE, str(folder), "--out", str(out), "--jobs", "1", *map(str, options)]) == 0
    return gradebook(out), out


def gradebook(out):
    return {row["student"]: row for row in sheet(out / "gradebook.csv")}


def sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def feedback(out, student):
    return html.unescape((out / "feedback" / f"{student}-feedback.html").read_text("utf-8"))


def assert_as_expected(students, rows, out):
    assert set(rows) == set(students)
    for name, student in students.items():
        assert {each: rows[name][each] for each in student.names} == student.scores, name
        assert all(reason in feedback(out, name) for reason in student.lost.values()), name


def notebook(*sources):
    cells = [{"cell_type": "code", "source": each, "metadata": {}} for each in sources]
    return json.dumps({"cells": cells}).encode()


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
