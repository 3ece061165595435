"""Formatting that changes what a text says, in plain characters."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Literal, NamedTuple

Position = Literal["normal", "raised", "lowered"]

MARK = re.compile(r"~~|[⁰¹²³⁴-⁹₀-₉☐☒^]")
"""Finds what this module adds to a text."""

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
_UNICODE_BOXES = {"☐": False, "□": False, "❑": False, "☑": True, "☒": True, "✅": True}
# Wingdings draws boxes for these characters. Files write each as it is, or moved to the private use area.
_WINGDINGS_BOXES = {"o": False, "\xa8": False, "x": True, "\xfd": True, "\xfe": True}


class Style(NamedTuple):
    is_struck: bool = False
    position: Position = "normal"


PLAIN = Style()


class Run(NamedTuple):
    """A stretch of text in one style."""

    text: str
    style: Style = PLAIN


def marked_text(runs: Iterable[Run]) -> str:
    """Join the runs of one line, as in "~~3 March~~ 17 March" and "10⁶"."""
    texts = []
    filled = (run for run in runs if run.text)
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
    return text.replace(
        words, _OPERATORS[position] + (words if _NEEDS_NO_BRACKETS.fullmatch(words) else f"({words})"), 1
    )


def position_of(height: float) -> Position:
    """`height` is how far the text stands above the line, in any unit."""
    if height == 0:
        return "normal"
    return "raised" if height > 0 else "lowered"


def check_box(is_checked: bool) -> str:
    return "☒" if is_checked else "☐"


def box_of_bullet(bullet: str, font: str = "") -> str:
    """The check box that a list's bullet shows. It is empty for any other bullet."""
    if font.lower() == "wingdings" and len(bullet) == 1 and bullet not in _UNICODE_BOXES:
        is_checked = _WINGDINGS_BOXES.get(chr(ord(bullet) % 0x100))
    else:
        is_checked = _UNICODE_BOXES.get(bullet)
    return "" if is_checked is None else check_box(is_checked)


def comment_line(text: str, author: str | None = None, about: str = "") -> str:
    """A reviewer's words, which must not read as the document's own."""
    by_author = f" by {author}" if author else ""
    on_subject = f" on {about}" if about else ""
    return " ".join(f"Comment{by_author}{on_subject}: {text}".split())
