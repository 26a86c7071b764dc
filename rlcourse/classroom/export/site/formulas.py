"""Formulas as a browser needs them. It never breaks a line inside MathML, so each is cut up."""

from bs4 import BeautifulSoup, NavigableString, Tag

_RELATIONS, _SUMS = set("=≈≤≥<>←→∝"), set("+−")
_OPENING, _CLOSING = set("([{"), set(")]}")
_BEFORE_A_SIGN = _RELATIONS | _SUMS | _OPENING | set(",×·")
_SHORT = 10  # symbols: such a formula, or such a piece of one, stays whole
_MAY_BREAK = "\N{ZERO WIDTH SPACE}"  # with <wbr> between formulas, Chromium 156 can crash
_WIDE_SPACES = ("1em", "2em")  # \quad and \qquad, which stand between two statements


def set_symbols(formula: Tag) -> None:
    """As TeX does. A browser spaces the sign in (−1, 2) as a subtraction, and raises ′ twice."""
    for sign in formula.find_all("mo"):
        before = sign.find_previous_sibling(lambda tag: tag.name != "mspace")
        if sign.text in _SUMS and before and before.name == "mo" and before.text in _BEFORE_A_SIGN:
            sign["form"] = "prefix"
    for power in formula.find_all("msup"):
        if power.find_all(recursive=False)[-1].text == "′":
            power.name = "mrow"
    for one in formula.find_all("mn", mathvariant="double-struck"):  # which Chromium ignores
        one.string = one.text.replace("1", "\N{MATHEMATICAL DOUBLE-STRUCK DIGIT ONE}")


def let_wrap(formula: Tag, soup: BeautifulSoup) -> None:
    """A line breaks between statements if it can, and otherwise before a relation or a sign."""
    block = formula.get("display") == "block"
    if not block and _symbols([formula]) <= _SHORT:
        _attach(_following_marks(formula), formula, soup)
        return
    row = formula
    while len(parts := row.find_all(recursive=False)) == 1 and parts[0].name == "mrow":
        row = parts[0]
    clauses: list[list[Tag]] = [[]]
    for part in parts:
        if block and part.name == "mspace" and part.get("width") in _WIDE_SPACES:
            clauses.append([])
        else:
            clauses[-1].append(part)

    whole = soup.new_tag("span", attrs={"class": "equation"} if block else {})
    for clause in filter(None, clauses):
        holder = soup.new_tag("span", attrs={"class": "clause"})
        term = holder
        for piece, inside_a_term in _pieces(clause):
            if block and not inside_a_term:  # a term moves to the next line before it is broken
                holder.append(term := soup.new_tag("span", attrs={"class": "term"}))
            math = soup.new_tag("math", attrs={"displaystyle": str(block).lower()})
            math.extend(piece)
            term.extend([math, _MAY_BREAK])
            if not block and _symbols(piece) > 2 * _SHORT:
                math.wrap(soup.new_tag("span", attrs={"class": "formula"}))  # which can scroll
        whole.append(holder)
    if not block:
        _attach(_following_marks(formula), whole.select(".clause > *")[-1], soup)
    formula.replace_with(whole)


def _following_marks(formula: Tag) -> str:
    """Take the punctuation after a formula out of the text."""
    after = formula.next_sibling
    if not isinstance(after, NavigableString):
        return ""
    rest = after.lstrip(".,;:?)")
    after.replace_with(rest)
    return after.removesuffix(rest)


def _attach(marks: str, piece: Tag, soup: BeautifulSoup) -> None:
    """Or a line could begin with them."""
    if marks:
        piece.wrap(soup.new_tag("span", attrs={"class": "with-mark"})).append(marks)


def _pieces(clause: list[Tag]) -> list[tuple[list[Tag], bool]]:
    """Each with whether it begins inside a term: in brackets, or between two factors."""
    pieces: list[tuple[list[Tag], bool]] = [([], False)]
    depth = 0
    for part in clause:
        text, piece = part.get_text(), pieces[-1][0]
        follows_operand = bool(piece) and (piece[-1].name != "mo" or piece[-1].text in _CLOSING)
        begins_factor = bool(piece) and piece[-1].text in _CLOSING and part.name != "mo"
        if part.name == "mo" and follows_operand and text in _RELATIONS | _SUMS:
            part["form"] = "infix"  # as the first of a formula it would lose its spaces
            least = 4 if text in _RELATIONS and not depth else _SHORT * (1 + depth / 2)
            ends_a_broken_term = pieces[-1][1] and not depth
            if _symbols(piece) >= least or ends_a_broken_term:
                pieces.append(([], depth > 0))
        elif begins_factor and not depth and _symbols(piece) > 1.5 * _SHORT:
            pieces.append(([], True))
        if part.name not in ("mrow", "mfrac"):
            depth += (text[:1] in _OPENING) - (text[:1] in _CLOSING)
        pieces[-1][0].append(part)
    return pieces


def _symbols(parts: list[Tag]) -> int:
    return sum(len(part.get_text()) for part in parts)
