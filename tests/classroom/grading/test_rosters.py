"""From a platform's sheet to the same sheet with the marks in it."""

import copy
import csv
import io

import pytest

from rlcourse.classroom.grading import roster_matching
from rlcourse.classroom.grading.roster import Roster
from rlcourse.classroom.grading.submissions import find_submissions
from tests.classroom.grading.rosters import BLACKBOARD, CANVAS, DOWNLOADS, MOODLE
from tests.classroom.grading.running import grade, notebook, put, zipped
from tests.classroom.grading.students import Student

every_platform = pytest.mark.parametrize("platform", DOWNLOADS)


def saved(folder, rows, encoding="utf-8", **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return put(folder, {"roster.csv": text.getvalue().encode(encoding)}) / "roster.csv"


def rows_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def changed(rows, *cells):
    rows = copy.deepcopy(rows)
    for row, column, text in cells:
        rows[row][column] = text
    return rows


@every_platform
def test_the_upload_has_the_students_and_one_column_of_marks(platform, tmp_path):
    rows, files, column, marks = DOWNLOADS[platform]
    work = Student("00").bytes(), Student("00").answer(1, "return 0", "").bytes()
    put(tmp_path, {"in.zip": zipped(dict(zip(files, work, strict=True)))})
    book, out = grade(tmp_path / "in.zip", "--roster", saved(tmp_path, rows))
    filled = changed(rows, (-3, column, marks[0]), (-2, column, marks[1]))
    total = {"Canvas": 6, "Blackboard": 5}.get(platform)
    assert rows_in(out / "upload.csv") == [
        [c for k, c in enumerate(r) if k != total] for r in filled
    ]
    assert (out / "upload.csv").read_bytes().startswith(b"Student,") == (platform == "Canvas")
    ids = Roster.read(tmp_path / "roster.csv").ids[-3:]
    assert {row["id"]: row["total"] for row in book.values()} == dict(
        zip(ids, ["3", "2", ""], strict=True)
    )
    assert not any(row["look at"] for row in book.values())
    names = Roster.read(tmp_path / "roster.csv").names[-3:]
    assert {row["name"] for row in book.values()} == set(names)
    assert all(name in (out / "summary.html").read_text("utf-8") for name in names[:2])
    late = [row["name"] for row in book.values() if "late" in row["notes"]]
    assert late == (["Lee, Bob"] if platform == "Canvas" else [])


@every_platform
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t")
def test_a_sheet_that_a_spreadsheet_saved_again(platform, encoding, separator, tmp_path):
    rows = DOWNLOADS[platform].rows
    clean = Roster.read(saved(tmp_path, rows))
    blank = [""] * (len(rows[0]) + 1)
    untidy = [["Marks, autumn"], blank, *([*row, ""] for row in rows), blank, []]
    assert Roster.read(saved(tmp_path, untidy, encoding, delimiter=separator)) == clean


def test_a_choice_of_columns_is_left_to_the_instructor(tmp_path):
    rows = changed(CANVAS, (0, 4, "Homework 10 (502)"), (2, 4, "20,00"))
    path = saved(tmp_path, rows)
    with pytest.raises(ValueError, match=r"--column, from: 'Homework 10 \(502\)'; 'Homework 1 "):
        Roster.read(path)
    chosen = [Roster.read(path, name) for name in ("homework 1", "501", "Homework 10")]
    assert [(each.column, each.most) for each in chosen] == [(5, 6), (5, 6), (4, 20)]
    with pytest.raises(ValueError, match="Several columns"):
        Roster.read(path, "Homework")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["name", "mark"], ["Ann", "3"]], "is not Canvas's"),
        (CANVAS[:3], "no students"),
        (changed(CANVAS, (4, 1, "4411")), "Rows 4 and 5 .* the same id"),
        (changed(CANVAS, (4, 1, "1.2E+11")), "changed the id in row 5"),
        (changed(CANVAS, (4, 1, "4412.0")), "changed the id in row 5"),
        (changed(MOODLE, (2, 5, "50")), "Column 6 .* the one maximum"),
        (changed(CANVAS, (3, 5, "5")), "has marks already, for 1 .* --column 'Homework 1"),
        (changed(CANVAS, (3, 5, "B+")), "has marks already"),
        (changed(MOODLE, (1, 4, "0.00")), "has marks already.* --column Grade"),
        (changed(BLACKBOARD, (3, 6, "2")), "has marks already"),
        ([*CANVAS[:2], *CANVAS[3:]], "Points Possible.* --unscaled"),
        (changed(CANVAS, (2, 5, "six")), "Points Possible"),
        (changed(CANVAS, (0, 5, "Notes")), "no assignment's column"),
        (changed(MOODLE, (0, 5, "Scale")), "on a scale"),
        ([*CANVAS, ["Wu", "Di", *"abcdef"]], "Row 7 .* more cells"),
    ],
)
def test_a_sheet_that_cannot_be_used_says_why(rows, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        Roster.read(saved(tmp_path, rows))


def test_a_column_with_marks_must_be_named_in_full(tmp_path):
    path = saved(tmp_path, changed(CANVAS, (0, 5, "Homework 10 (502)"), (3, 5, "5")))
    with pytest.raises(ValueError, match="has marks already"):
        Roster.read(path, "Homework 1")
    assert Roster.read(path, "Homework 10").column == 5


def test_a_title_is_not_taken_for_blackboards_word_for_a_total(tmp_path):
    rows = changed(BLACKBOARD, (0, 6, "Warm-up to RL [Total Pts: 1,000 Score] |78"))
    roster = Roster.read(saved(tmp_path, rows))
    assert (roster.column, roster.most) == (6, 1000)


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1250", "Dvořák, Růžena"),
        ("cp1251", "Смирнова, Татьяна"),
        ("cp1252", "Muñoz, José"),
        ("shift_jis", "さとう, はなこ"),
        ("mac_roman", "Lefèvre, Zoë"),
        ("utf-8", "Lée, Ann"),
    ],
)
def test_one_name_in_a_regional_encoding_below_thousands_of_others(encoding, name, tmp_path):
    others = [[f"Student {k}", str(k), "", "", "RL-1", "", ""] for k in range(10_000, 18_000)]
    rows = [*CANVAS[:3], *others, [name, *CANVAS[3][1:]]]
    assert Roster.read(saved(tmp_path, rows, encoding)).names[-1] == name


@pytest.mark.parametrize(
    "encoding", ["cp1252", "utf-8", pytest.param("utf-16", marks=pytest.mark.slow)]
)
def test_a_guessed_name_is_shown_as_it_goes_into_the_upload(encoding, tmp_path, capsys):
    roster = saved(tmp_path, changed(CANVAS, (3, 0, "Peña, Ana")), encoding)
    put(tmp_path / "in", {"peñaana_4411_9001_00.ipynb": Student("00").bytes()})
    _, out = grade(tmp_path / "in", "--roster", roster)
    name, *_, mark = rows_in(out / "upload.csv")[3]
    assert mark == "6"
    shown = f"it has the words {name.partition(',')[0]!r}" in capsys.readouterr().out
    assert shown if encoding == "cp1252" else (name, shown) == ("Peña, Ana", False)


def matched(folder, rows, names):
    roster = Roster.read(saved(folder, rows))
    found, _ = find_submissions(
        put(folder / "in", dict.fromkeys(names, notebook(""))), set(roster.ids) - {""}
    )
    pairs = zip(found, roster_matching.matches(roster, found), strict=True)
    return {
        each.student: ([roster.ids[row] for row in at], bool(flag)) for each, (at, flag) in pairs
    }


def test_files_of_no_platform_are_matched_by_any_id_but_never_twice(tmp_path):
    names = ["ALEE.ipynb", "0072.ipynb", "blee.ipynb", "stranger.ipynb", "Ng, Cy.ipynb"]
    assert matched(tmp_path, CANVAS, names) == {
        "ALEE": (["4411"], False),
        **dict.fromkeys(["0072", "blee", "stranger", "Ng, Cy"], ([], True)),
    }


def test_a_moodle_groups_mark_goes_to_its_members_and_not_to_whoever_has_its_number(tmp_path):
    rows = [[*row, group] for row, group in zip(MOODLE, ["Group", "Red", "", "Red"], strict=True)]
    found = matched(tmp_path, rows, ["Red_12_assignsubmission_file/a.ipynb"])
    assert found == {"Red": (["11", "13"], False)}


def test_another_assignments_sheet_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Is it this assignment's"):
        matched(tmp_path, MOODLE, ["Ann Lée_91_assignsubmission_file/a.ipynb"])
