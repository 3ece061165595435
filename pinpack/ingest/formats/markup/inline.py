"""Formatting that changes what a text says, in plain characters."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Literal, NamedTuple

Position = Literal["normal", "raised", "lowered"]

MARK = re.compile(r"~~|[⁰¹²³⁴-⁹₀-₉☐☒^]")
"""Finds what this module adds to a text."""

LEAST_SHIFT_HALF_POINTS = 4
"""In Word and RTF, text that is moved up or down by less than this is only aligned with its neighbours."""

_SIGNS = "0123456789+-−–=()"
_SMALL_SIGNS = {
    "raised": str.maketrans(_SIGNS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾"),
    "lowered": str.maketrans(_SIGNS, "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎"),
}
_OPERATORS = {"raised": "^", "lowered": "_"}
_ONLY_SIGNS = re.compile(rf"[{re.escape(_SIGNS)}, ]+")
# These mean the same on the line as above it: an ordinal's ending, a reference in brackets, and signs such as ® or †.
_NEEDS_NO_MARK = re.compile(r"st|nd|rd|th|er|ère|ème|TM|(\[[^\[\]]*\]\s*)+|\W+")
_NEEDS_NO_BRACKETS = re.compile(r".|\([^()]*\)")
_PADDED = re.compile(r"(\s*)(.*\S)(\s*)", re.DOTALL)
# Unicode has many characters for a check box. Each becomes one of the two that records use.
_BOXES = dict.fromkeys("☐□❑❒🞎🞏", "☐") | dict.fromkeys("☑☒✅⌧🗷🗹🗵", "☒")
_SYMBOL_FONT = re.compile(r"""["']?(symbol(?=mt|\d|\W|$)|webdings|wingdings(?: ?[23])?)""", re.IGNORECASE)


class Style(NamedTuple):
    is_struck: bool = False
    position: Position = "normal"
    font: str = ""
    """A font that draws signs in the place of letters, as `symbol_font` names it."""
    is_hidden: bool = False


PLAIN = Style()


class Run(NamedTuple):
    """A stretch of text in one style."""

    text: str
    style: Style = PLAIN


def marked_text(runs: Iterable[Run]) -> str:
    """Join the runs of one line, as in "~~3 March~~ 17 March" and "10⁶"."""
    texts = []
    filled = (Run(from_symbol_font(text, style.font), style) for text, style in runs if text and not style.is_hidden)
    for is_struck, stretch in groupby(filled, lambda run: run.style.is_struck):
        by_position = groupby(stretch, lambda run: run.style.position)
        text = "".join(shifted("".join(run.text for run in group), position) for position, group in by_position)
        texts.append(struck(text) if is_struck else text)
    return "".join(texts)


def struck(text: str) -> str:
    if not text.strip():
        return text
    return _PADDED.sub(r"\1~~\2~~\3", text, count=1)


def shifted(text: str, position: Position) -> str:
    """Write raised or lowered text in Unicode's small digits, or else as in "x^n" and "x_(i+1)"."""
    words = text.strip()
    if position == "normal" or not words:
        return text
    if _ONLY_SIGNS.fullmatch(words):
        return text.translate(_SMALL_SIGNS[position])
    if _NEEDS_NO_MARK.fullmatch(words):
        return text
    operand = words if _NEEDS_NO_BRACKETS.fullmatch(words) else f"({words})"
    return text.replace(words, _OPERATORS[position] + operand, 1)


def position_of(height: float) -> Position:
    """`height` is how far the text stands above the line, in any unit."""
    if height == 0:
        return "normal"
    return "raised" if height > 0 else "lowered"


def check_box(is_checked: bool) -> str:
    return "☒" if is_checked else "☐"


def box_of_bullet(bullet: str, font: str = "") -> str:
    """The check box that a list's bullet shows. It is empty for any other bullet."""
    return _BOXES.get(from_symbol_font(bullet, symbol_font(font)), "")


def symbol_font(name: str | None) -> str:
    """The name of a font such as Wingdings, in its usual spelling. It is empty for a font of letters."""
    found = _SYMBOL_FONT.match(name or "")
    return re.sub(r" ?(\d)", r" \1", found[1]).capitalize() if found else ""


def from_symbol_font(text: str, font: str) -> str:
    """Such a font has μ in the place of m. A file has either that m, or an m that is moved to the private use area."""
    if not font:
        return text
    from mammoth.docx.dingbats import dingbats

    codes = [ord(char) - 0xF000 if "\uf020" <= char <= "\uf0ff" else ord(char) for char in text]
    signs = [chr(dingbats.get((font, code), ord(char))) for code, char in zip(codes, text, strict=True)]
    return "".join(_BOXES.get(sign, sign) for sign in signs)


def comment_line(text: str, author: str | None = None, about: str = "") -> str:
    """A reviewer's words, which must not read as the document's own."""
    by_author = f" by {author}" if author else ""
    on_subject = f" on {about}" if about else ""
    return " ".join(f"Comment{by_author}{on_subject}: {text}".split())
