"""What a PDF's page says by drawing: the strokes through its text, and its check boxes."""

import ctypes
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

from pinpack.ingest.formats.markup.inline import check_box
from pinpack.ingest.formats.markup.page_layout import Glyph, Line, Rule, main_glyph

# These are in font sizes.
_STRIKE_HEIGHTS = (0.15, 0.55)
_THICKEST_STROKE = 0.25
_SMALLEST_BOX = 0.55
# The rest are in points.
_THICKEST_RULE = 10
_BOX_SIDES = (6, 16)
_LEAST_TICK = 3
_SLACK = 1.5
_LARGEST_DOT = 0.75  # As a share of its box.
# A page with more small shapes than this shows a chart or a map.
_MOST_SMALL_SHAPES = 500
_MOST_POINTS_OF_A_TICK = 3
_PALE = 200  # Of 255, for each colour.
_HALF_OPAQUE = 128


class Shape(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float
    path: Any

    def holds(self, other: "Shape") -> bool:
        is_within_width = self.left - _SLACK <= other.left and other.right <= self.right + _SLACK
        return is_within_width and self.bottom - _SLACK <= other.bottom and other.top <= self.top + _SLACK


def page_shapes(page: Any) -> list[Shape]:
    from pypdfium2 import raw

    paths = page.get_objects(filter=[raw.FPDF_PAGEOBJ_PATH], max_depth=1)
    return [Shape._make((*path.get_bounds(), path)) for path in paths]


def rules_among(shapes: list[Shape]) -> list[Rule]:
    rules = []
    for left, bottom, right, top, _ in shapes:
        if top - bottom <= min(_THICKEST_RULE, (right - left) / 2):
            rules.append(Rule(left, right, (top + bottom) / 2, top - bottom))
    return sorted(rules, key=lambda rule: rule.height)


def strike_out(lines: list[Line], rules: Sequence[Rule]) -> None:
    """Mark the glyphs that a rule runs through. One that goes on far beyond them belongs to a chart or a table."""
    low, high = _STRIKE_HEIGHTS
    heights = [rule.height for rule in rules]
    for line in lines:
        main = main_glyph(line)
        first, last = (bisect_left(heights, main.baseline + share * main.size) for share in (low, high))
        for rule in rules[first:last]:
            crossed = [glyph for glyph in line if rule.left <= (glyph.left + glyph.right) / 2 <= rule.right]
            overhang = rule.right - rule.left - (crossed[-1].right - crossed[0].left) if crossed else 0
            # A fraction's bar is at the same height, and passes below one glyph and above another.
            is_through = any(low * glyph.size < rule.height - glyph.baseline < high * glyph.size for glyph in crossed)
            if is_through and abs(overhang) < main.size and rule.thickness <= _THICKEST_STROKE * main.size:
                for glyph in crossed:
                    glyph.is_struck = True


def add_check_boxes(lines: list[Line], shapes: list[Shape]) -> None:
    """A small square or circle right before a word may be a check box, which is drawn as several shapes."""
    small = [shape for shape in shapes if _LEAST_TICK < shape.top - shape.bottom <= _BOX_SIDES[1]]
    if len(small) > _MOST_SMALL_SHAPES:
        return
    outlines: list[Shape] = []
    for shape in filter(_is_square, small):
        if not any(outline.holds(shape) for outline in outlines):
            outlines.append(shape)
    for box in outlines:
        is_ticked = _state_of(box, list(filter(box.holds, small)))
        if is_ticked is None:
            continue
        for line in lines:
            _add_check_box(line, box, is_ticked=is_ticked)


def _state_of(box: Shape, parts: list[Shape]) -> bool | None:
    """Whether the box is ticked. None if it is a swatch in a chart's legend, or a bullet, which are only filled."""
    from pypdfium2 import raw

    def is_tick(part: Shape) -> bool:
        is_dot = part.top - part.bottom < _LARGEST_DOT * (box.top - box.bottom)
        return is_dot or raw.FPDFPath_CountSegments(part.path) <= _MOST_POINTS_OF_A_TICK

    ticks = list(filter(is_tick, parts))
    frames = [_paint_of(part) for part in parts if not is_tick(part)]
    is_outlined = any(paint.is_stroked for paint in frames)
    if ticks:
        return True if is_outlined or any(_paint_of(tick).is_stroked for tick in ticks) else None
    return False if is_outlined and not any(paint.is_coloured for paint in frames) else None


def _add_check_box(line: Line, box: Shape, *, is_ticked: bool) -> None:
    if not box.bottom - _SLACK <= line[0].baseline < box.top:
        return
    following = (index for index, glyph in enumerate(line) if glyph.right > box.left + _SLACK and glyph.text.strip())
    index = next(following, None)
    if index is None:
        return
    next_glyph = line[index]
    is_large_enough = box.top - box.bottom >= _SMALLEST_BOX * next_glyph.size
    is_right_before = -_SLACK <= next_glyph.left - box.right <= next_glyph.size
    if is_large_enough and is_right_before:
        line.insert(index, Glyph(f" {check_box(is_ticked)} ", box.left, box.right, next_glyph.baseline, size=0))


def _is_square(shape: Shape) -> bool:
    side = shape.top - shape.bottom
    return side >= _BOX_SIDES[0] and abs(shape.right - shape.left - side) < _SLACK


class _Paint(NamedTuple):
    is_stroked: bool
    is_coloured: bool


def _paint_of(shape: Shape) -> _Paint:
    from pypdfium2 import raw

    fill_mode, is_stroked = ctypes.c_int(), ctypes.c_int()
    raw.FPDFPath_GetDrawMode(shape.path, fill_mode, is_stroked)
    *colour, opacity = [ctypes.c_uint() for _ in "RGBA"]
    raw.FPDFPageObj_GetFillColor(shape.path, *colour, opacity)
    is_dark = opacity.value >= _HALF_OPAQUE and any(channel.value < _PALE for channel in colour)
    return _Paint(bool(is_stroked.value), fill_mode.value != raw.FPDF_FILLMODE_NONE and is_dark)
