"""The lines of a PDF's page, with what is raised or lowered, and the words that a line's end divides."""

import ctypes
import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from pinpack.core.tokens import count_tokens
from pinpack.ingest.formats.decoding import join_surrogates
from pinpack.ingest.formats.markup.inline import (
    Position,
    Run,
    Style,
    from_symbol_font,
    marked_text,
    symbol_font,
)
from pinpack.ingest.formats.markup.page_layout import Glyph, Line, main_glyph, pieces_of
from pinpack.ingest.formats.sections import tidy

# Ligatures, and the shapes that Arabic letters take in print.
_PRESENTATION_FORMS = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")
# PDFium gives one of these characters for a hyphen at the end of a line, and no line break after it.
_LINE_END_HYPHENS = ("\ufffe", "\x02")
# These are Wingdings' boxes, even if another font has stood in for that one.
_WINGDINGS_BOX = re.compile("[\uf0a8\uf0fd\uf0fe]")
_DIVIDED_WORD = re.compile(r"(?<!\S)(\S*?)(\w+)-\n(\w+)(-?)")
_WORD = re.compile(r"\w+(?:-\w+)*")
_LONGEST_SYLLABLE_CHARS = 2
_FONT_NAME_BYTES = 200
_CONJUNCTIONS = {"and", "or", "und", "oder"}  # As in "pre- and post-tax".
# The rest are shares of the font's size.
_LARGEST_SCRIPT = 0.86
_LEAST_RISE = 0.2
_LEAST_DROP = 0.07
_MOST_SHIFT = 0.7
_LEAST_SPACE = 0.15


def page_lines(page: Any) -> list[Line]:
    """The lines in the order in which the page draws them."""
    lines: list[Line] = []
    with closing(page.get_textpage()) as text_layer:
        for line in _drawn_lines(text_layer):
            if not any(glyph.text.strip() for glyph in line):
                continue
            if lines and _continues(lines[-1], line):
                lines[-1] += _space_between(lines[-1][-1], line[0]) + line
            else:
                lines.append(line)
    return lines


def _drawn_lines(text_layer: Any) -> Iterator[Line]:
    from pypdfium2 import raw

    handle = text_layer.raw
    box = raw.FS_RECTF()
    placements: dict[int | None, tuple[float, float]] = {}
    line: Line = []
    for index in range(text_layer.count_chars()):
        text = chr(min(raw.FPDFText_GetUnicode(handle, index), 0x10FFFF))
        if text in "\r\n":
            yield line
            line = []
        elif text.isspace():
            if line:
                line.append(_space_after(line[-1]))
        else:
            text_object = ctypes.cast(raw.FPDFText_GetTextObject(handle, index), ctypes.c_void_p).value
            if text_object not in placements:
                placements[text_object] = _baseline_and_size(handle, index)
            if "\uf020" <= text <= "\uf0ff":
                text = from_symbol_font(text, symbol_font(_font_name(handle, index)))
            raw.FPDFText_GetLooseCharBox(handle, index, box)
            ends_line = text in _LINE_END_HYPHENS
            line.append(Glyph("-" if ends_line else text, box.left, box.right, *placements[text_object]))
            if ends_line:
                yield line
                line = []
    yield line


def _font_name(handle: Any, index: int) -> str:
    from pypdfium2 import raw

    name = ctypes.create_string_buffer(_FONT_NAME_BYTES)
    raw.FPDFText_GetFontInfo(handle, index, name, _FONT_NAME_BYTES, None)
    return name.value.decode("latin-1").rpartition("+")[2]  # A subset's name begins with six letters and a plus.


def _baseline_and_size(handle: Any, index: int) -> tuple[float, float]:
    from pypdfium2 import raw

    x, y, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_MATRIX()
    raw.FPDFText_GetCharOrigin(handle, index, x, y)
    raw.FPDFText_GetMatrix(handle, index, matrix)
    is_upright = matrix.a > 0 and abs(matrix.b) < 0.01 * matrix.a
    return y.value, abs(raw.FPDFText_GetFontSize(handle, index) * matrix.d) if is_upright else 0


def _continues(line: Line, following: Line) -> bool:
    """PDFium may break a line where it goes up to a superscript, or comes back."""
    last, first = line[-1], following[0]
    size = max(last.size, first.size)
    is_beside = -size / 2 < first.left - last.right < size and abs(first.baseline - last.baseline) < _MOST_SHIFT * size
    return is_beside and min(last.size, first.size) < _LARGEST_SCRIPT * size


def _space_between(last: Glyph, first: Glyph) -> Line:
    is_apart = first.left - last.right > _LEAST_SPACE * max(last.size, first.size)
    return [_space_after(last)] if is_apart else []


def _space_after(glyph: Glyph) -> Glyph:
    return Glyph(" ", glyph.right, glyph.right, glyph.baseline, glyph.size)


def line_text(line: Line) -> str:
    runs = []
    for piece in pieces_of(line):
        main = main_glyph(piece)
        runs += [Run(glyph.text, Style(glyph.is_struck, _position(glyph, main))) for glyph in piece]
        runs.append(Run(" ", Style(piece[-1].is_struck)))
    # PDFium gives a character beyond 16 bits as two surrogates.
    text = join_surrogates(marked_text(runs))
    text = _WINGDINGS_BOX.sub(lambda match: from_symbol_font(match[0], "Wingdings"), text)
    return tidy(_PRESENTATION_FORMS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text))


def _position(glyph: Glyph, main: Glyph) -> Position:
    if not 0 < glyph.size < _LARGEST_SCRIPT * main.size:
        return "normal"
    rise = (glyph.baseline - main.baseline) / main.size
    if _LEAST_RISE < rise < _MOST_SHIFT:
        return "raised"
    return "lowered" if _LEAST_DROP < -rise < _MOST_SHIFT else "normal"


class Spelling(NamedTuple):
    """What a whole document shows of its own words."""

    words: set[str]
    divides_words: bool
    """Whether its lines end in hyphens that are no part of a word. Most programs add none unless they are told to."""


def spelling_of(text: str) -> Spelling:
    words = set(_WORD.findall(text.lower()))
    halves = [(found[2].lower(), found[3]) for found in _DIVIDED_WORD.finditer(text)]
    divides_words = any(
        (before + after in words or _is_common_word(before + after))
        and not (_is_common_word(before) and _is_common_word(after))
        for before, after in halves
        if (before + after).isalpha() and len(before) > 1
    )
    return Spelling(words, divides_words)


def rejoin_words(text: str, spelling: Spelling) -> str:
    """Join what a hyphen divides at a line's end."""

    def rejoined(found: re.Match[str]) -> str:
        lead, before, after, next_hyphen = found.groups()
        if after in _CONJUNCTIONS and not next_hyphen and f"{before}{after}".lower() not in spelling.words:
            return f"{lead}{before}- {after}"
        is_in_compound = bool(next_hyphen) or re.search(r"[-/@_.]", lead) is not None
        hyphen = "" if _is_one_word(before, after, spelling, is_in_compound=is_in_compound) else "-"
        return f"{lead}{before}{hyphen}{after}{next_hyphen}"

    return _DIVIDED_WORD.sub(rejoined, text)


def _is_one_word(before: str, after: str, spelling: Spelling, *, is_in_compound: bool) -> bool:
    """Whether the hyphen was only added to divide a word. In doubt it stays, since the page does show it."""
    joined = before + after
    if not joined.isalpha() or f"{before}-{after}".lower() in spelling.words:
        return False
    if joined.lower() in spelling.words:
        return True
    if not spelling.divides_words or is_in_compound or len(before) == 1 or not joined[1:].islower():
        return False
    are_two_words = all(len(half) > _LONGEST_SYLLABLE_CHARS and _is_common_word(half) for half in (before, after))
    return _is_common_word(joined) or not are_two_words


def _is_common_word(word: str) -> bool:
    """The tokenizer's vocabulary serves as a dictionary of many languages."""
    return count_tokens(f" {word.lower()}") == 1
