"""The reading order of text that is known by its place on a page, as that of a PDF or a scan.

A page mostly has its text in reading order already. Only columns that were drawn row by row are taken apart here.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple

_LEAST_GUTTER = 0.8  # In font sizes. The spaces of justified text are narrower.
_MOST_LINE_PITCH = 2.5  # In font sizes. A wider gap ends a block of columns.
_DROP_CAP = 1.9  # A letter that is so many times the usual size only begins a paragraph.
_MOST_GUTTERS = 5
_LEAST_LINE_CHARS = 15
_FULL_LINE = 0.6
_SENTENCE_ENDS = (".", "!", "?", "。", "؟")


@dataclass(slots=True)
class Glyph:
    """A character, or a piece of text that is placed as a whole. Heights grow towards the top of the page."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    """0 for text that is turned, whose place says nothing about its neighbours."""
    is_struck: bool = False


class Rule(NamedTuple):
    """A horizontal line that is drawn on the page."""

    left: float
    right: float
    height: float
    thickness: float = 0


Line = list[Glyph]


def main_glyph(line: Line) -> Glyph:
    """A glyph that has the line's usual size and baseline."""
    letters = [glyph for glyph in line if glyph.text.isalnum()] or line
    largest_size = _DROP_CAP * median_high(glyph.size for glyph in letters)
    return max(letters, key=lambda glyph: glyph.size if glyph.size <= largest_size else 0)


def lines_by_position(glyphs: list[Glyph]) -> list[Line]:
    lines: list[Line] = []
    for glyph in sorted(glyphs, key=lambda glyph: -glyph.baseline):
        if lines and lines[-1][0].baseline - glyph.baseline < min(glyph.size, lines[-1][0].size) / 2:
            lines[-1].append(glyph)
        else:
            lines.append([glyph])
    return [sorted(line, key=lambda glyph: glyph.left) for line in lines]


def pieces_of(line: Line) -> list[Line]:
    """Split a line at its wide gaps."""
    pieces: list[Line] = []
    previous = None
    for glyph in line:
        if glyph.text.isspace():
            if pieces:
                pieces[-1].append(glyph)
            continue
        if previous is None or (glyph.size and glyph.left - previous.right > _LEAST_GUTTER * glyph.size):
            pieces.append([])
        pieces[-1].append(glyph)
        previous = glyph
    return pieces


class _Piece(NamedTuple):
    glyphs: Line
    text: str
    left: float
    right: float


class _Row(NamedTuple):
    pieces: list[_Piece]
    baseline: float
    size: float


def in_reading_order(lines: list[Line], rules: Sequence[Rule]) -> list[Line]:
    rows = [row for row in map(_row, lines) if row.pieces]
    starts = Counter(round(piece.left) for row in rows for piece in row.pieces)
    # A column begins where several lines do. The gutter is just left of that.
    for start in sorted(start for start, count in starts.most_common(_MOST_GUTTERS) if count > 1):
        rows = [row for block in _blocks(rows, start - 2, rules) for row in _taken_apart(block, start - 2)]
    return [[glyph for piece in row.pieces for glyph in piece.glyphs] for row in rows]


def _row(line: Line) -> _Row:
    pieces = []
    for glyphs in pieces_of(line):
        inked = [glyph for glyph in glyphs if not glyph.text.isspace()]
        text = "".join(glyph.text for glyph in glyphs).strip()
        pieces.append(_Piece(glyphs, text, min(glyph.left for glyph in inked), max(glyph.right for glyph in inked)))
    main = main_glyph(line)
    return _Row(pieces, main.baseline, main.size)


def _blocks(rows: list[_Row], gutter: float, rules: Sequence[Rule]) -> Iterator[list[_Row]]:
    """Group rows that go down the page closely, with neither text nor a table's rule across the gutter."""
    heights = [rule.height for rule in rules if rule.left < gutter < rule.right]
    block: list[_Row] = []
    for row in rows:
        is_across = any(piece.left < gutter < piece.right for piece in row.pieces)
        if block:
            above = block[-1]
            is_next = -row.size / 2 < above.baseline - row.baseline < _MOST_LINE_PITCH * row.size
            if is_across or not is_next or any(row.baseline < height < above.baseline for height in heights):
                yield block
                block = []
        if is_across:
            yield [row]
        else:
            block.append(row)
    yield block


def _taken_apart(block: list[_Row], gutter: float) -> list[_Row]:
    sides = []
    for is_left in (True, False):
        parts = [
            row._replace(pieces=[piece for piece in row.pieces if (piece.left < gutter) == is_left]) for row in block
        ]
        sides.append([row for row in parts if row.pieces])
    left, right = sides
    if not (_is_prose([row.pieces[-1] for row in left]) and _is_prose([row.pieces[0] for row in right])):
        return block
    return left + right


def _is_prose(column: list[_Piece]) -> bool:
    """Tell running text from a table's column: its lines are full, and its sentences go on from one to the next."""
    if len(column) < 2:
        return False
    widest = max(piece.right - piece.left for piece in column)
    full = [
        piece.right - piece.left >= _FULL_LINE * widest and len(piece.text) >= _LEAST_LINE_CHARS for piece in column
    ]
    continued = [
        not above.text.endswith(_SENTENCE_ENDS) and below.text[0].isalpha() and not below.text[0].isupper()
        for above, below in pairwise(column)
    ]
    has_sentence = any(piece.text.endswith(_SENTENCE_ENDS) or ". " in piece.text for piece in column)
    return has_sentence and 2 * sum(full) >= len(column) and 2 * sum(continued) >= len(continued)
