"""`rlcourse grade --key`, in the sandbox."""

import pytest

from rlcourse.classroom.cli.main import main
from rlcourse.classroom.grading.spreadsheets import as_csv
from rlcourse.lessons.homework.case import NAMES
from tests.classroom.grading.rosters import DOWNLOADS
from tests.classroom.grading.running import HAS_SANDBOX, feedback, grade, put, sheet
from tests.classroom.homework.handing_in import answers_of, exported, filled_in


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    """A class that hands in `updates` in many ways."""
    folder = tmp_path_factory.mktemp("homework")
    names = "right copied mistyped untouched guesses computed raises below curious"
    handout, options = exported(folder, "updates", "id\n" + "\n".join(names.split()))
    own = {each: answers_of(handout, "updates", each) for each in names.split()}

    def handed_in(student, *more_cells, typed=None, **changed):
        return filled_in(handout, "updates", typed or student, own[student] | changed, *more_cells)

    rules = '"shared"', '"separate"', '"chief"'
    wrong = next(each for each in rules if each[1:-1] not in own["guesses"]["clip_rule"])
    answer = own["below"]["threshold"]
    notebooks = {
        "right": handed_in("right", "while True: pass"),
        "copied": handed_in("right"),
        "mistyped": handed_in("mistyped", typed="<b>mistpyed"),
        "untouched": filled_in(handout, "updates", ""),
        "guesses": handed_in(
            "guesses", *(f"homework.check(clip_rule={e})" for e in (*rules, wrong))
        ),
        "computed": handed_in(
            "computed",
            stalenesses="[sum((updates.status == 'applied') & (updates.time_read[k] < "
            "updates.time_applied) & (updates.time_applied < updates.time_applied[k])) for k in "
            "map(int, repr(homework).split('updates are ')[1].split('.')[0].split(','))]",
        ),
        "raises": handed_in("raises", threshold="from_a_deleted_cell"),
        "below": handed_in("below", f"threshold = {answer}", threshold="..."),
        "curious": handed_in(
            "curious", reduction=f"open({str(folder / 'hw/key/key.json')!r}).read()"
        ),
        "stranger": handed_in("right"),
    }
    return grade(put(folder / "in", {f"{n}.ipynb": e for n, e in notebooks.items()}), *options)


@pytest.mark.parametrize(
    ("student", "total", "flag"),
    [
        ("right", "10", ""),
        ("computed", "10", ""),
        ("below", "10", ""),
        ("untouched", "0", ""),
        ("guesses", "9", ""),
        ("mistyped", "10", "'<b>mistpyed', is nobody's"),
        ("raises", "8", "NameError"),
        ("curious", "9", "PermissionError"),
        ("stranger", "0", "matches nobody"),
    ],
)
def test_each_way_of_handing_in(graded, student, total, flag):
    if student == "curious" and not HAS_SANDBOX:
        pytest.skip("Windows has no sandbox")
    row = graded[0][student]
    assert row["total"] == total and flag in row["look at"] and bool(row["look at"]) == bool(flag)


def test_a_classmates_notebook_is_marked_against_ones_own_case(graded):
    row = graded[0]["copied"]
    assert "'right', is another student's" in row["look at"]
    assert row["weight_change"] == "0" and float(row["total"]) < 7


def test_the_feedback_works_the_students_case_through(graded):
    page = feedback(graded[1], "untouched")
    assert "updates that made a step in between" in page and "data:image/png" in page
    assert "<b>mistpyed" not in (graded[1] / "feedback/mistyped-feedback.html").read_text("utf-8")


SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "platform"),
    [
        pytest.param(name, platform, marks=() if name == "bugs" else SLOW)
        for name, platform in zip(NAMES, DOWNLOADS, strict=True)
    ],
)
def test_from_a_platforms_download_to_its_upload(tmp_path, name, platform):
    download = DOWNLOADS[platform]
    handout, options = exported(tmp_path, name, as_csv(download.rows))
    ann, bob = ("a_lee", "b_lee") if platform == "Blackboard" else ("alee", "blee")
    notebooks = (
        filled_in(handout, name, ann, answers_of(handout, name, ann)),
        filled_in(handout, name, bob),
    )
    _, out = grade(
        put(tmp_path / "in", dict(zip(download.files, notebooks, strict=True))), *options
    )
    heading = download.rows[0][download.column]
    marks = [row[heading] for row in sheet(out / "upload.csv")]
    assert marks[-3:] == [download.marks[0], "0", ""]
    assert main(["mark", str(out)]) == 0
    assert [row[heading] for row in sheet(out / "upload.csv")] == marks
