"""The site reads as a book."""

import html
import re

import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from rlcourse.classroom.export.site import cells, layout
from rlcourse.classroom.lessons import notebooks, read
from rlcourse.classroom.markdown import formula

NEEDS_A_KERNEL = re.compile(
    r"\b(re-?)?run (the|this|that|its|both|these|those|each|every|all)\b.{0,20}\b(cells?|check)\b"
    r"|\brun the code\b|\bShift\W+Enter|\b(replace|in place of) the \.\.\.|^Your answer\."
    r"|\btype (a|an|it|in|into|your)\b|\bedit the (map|maze|cell|code)\b|\brestart the kernel\b"
    r"|\.hint\(\)"
    r"|\b(press|click) (on )?(Train|1 update)\b|\bmove the slider, everything works\b",
    re.IGNORECASE,
)


def instructions(page):
    """The sentences, outside code, that need a kernel. The site's test looks in every lesson."""
    text = html.unescape(re.sub(r"(?s)<(pre|script|style)\b.*?</\1>|<[^>]*>", "", page))
    sentences = re.split(r"(?<=[a-z)][.?])\s+|\n", text)
    return [each for each in sentences if NEEDS_A_KERNEL.search(each)]


@pytest.mark.parametrize(
    "sentence", ["Run this cell again.", "Replace the `...`.", "Type a maze.", "Press **Train**."]
)
def test_an_instruction_is_found_unless_it_is_marked(sentence):
    assert instructions(cells.body([new_markdown_cell(sentence)], solved=False))
    marked = [
        new_markdown_cell(sentence, metadata={"tags": ["notebook-only"]}),
        new_code_cell("secret()", metadata={"tags": ["demo", "notebook-only"]}),
        new_markdown_cell(f'<span class="notebook-only">{sentence}</span>'),
        new_markdown_cell(f'<span class="notebook-only">{sentence}</span><!-- site: *Look.* -->'),
    ]
    assert cells.body(marked, solved=False).strip() == "<p><em>Look.</em></p>"


def test_the_solutions_show_only_if_they_are_asked_for():
    lesson = read(notebooks()[0]).cells
    for solved in (False, True):
        text = BeautifulSoup(cells.body(lesson, solved), "html.parser").get_text()
        assert ("return version_now - version_read" in text) == solved


@pytest.mark.parametrize("text", ["Using your descend.\n", "All 10 parts are yours."])
def test_the_courses_solutions_are_not_called_the_readers(text):
    cell = new_code_cell("f()", outputs=[new_output("stream", text=text)])
    assert "your" not in cells.body([cell], solved=False)


def test_a_formula_is_cut_before_relations_and_between_statements_and_loses_nothing():
    whole = formula(r"f(a = b) = -c + d, \qquad x \leq y", "block")
    soup = BeautifulSoup(layout.page("a.html", "", whole, {}), "html.parser")
    clauses = [[each.text for each in clause("math")] for clause in soup.select(".clause")]
    assert clauses == [["f(a=b)", "=−c+d,"], ["x≤y"]]


def page_of(body):
    return BeautifulSoup(layout.page("a.html", "", body, {}), "html.parser")


def test_a_long_bracket_stays_in_the_term_that_it_belongs_to():
    soup = page_of(formula(r"y_{abc} = a + \big(x_{abcdefghijklmnop} - z\big)", "block"))
    terms = [[each.text for each in term("math")] for term in soup.select(".term")]
    assert terms == [["yabc"], ["=a+(xabcdefghijklmnop", "−z)"]]


def test_a_line_breaks_between_terms_before_it_breaks_a_product():
    soup = page_of(formula(r"y = r + (1 - \text{terminated}) V(s) - V(z)", "block"))
    terms = [[each.text for each in term("math")] for term in soup.select(".term")]
    assert terms == [["y=r+(1−terminated)", "V(s)"], ["−V(z)"]]


def test_a_sign_is_not_spaced_as_a_subtraction_and_a_prime_is_not_raised_twice():
    soup = page_of(formula(r"(-1, -2) - s' = -x^2", "inline"))
    signs = [each.get("form") == "prefix" for each in soup("mo", string="−")]
    assert signs == [True, True, False, True]
    assert [each.text for each in soup("msup")] == ["x2"]


def test_an_indicator_is_not_a_plain_one():
    soup = page_of(formula(r"1 - \mathbb{1}[j]", "inline"))
    assert [each.text for each in soup("mn")] == ["1", "𝟙"]


def test_a_line_of_pseudocode_is_indented_as_a_whole():
    box = new_markdown_cell("> 1. **For** each:\n> 2. &emsp;&emsp; Add $x$.")
    lines = page_of(cells.body([box], solved=False)).select("blockquote li")
    assert [(each.get("style"), each.text) for each in lines] == [
        (None, "For each:"),
        ("padding-left:2em", "Add x."),
    ]
