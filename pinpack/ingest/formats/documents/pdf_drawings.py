"""What a PDF's page says by drawing: the strokes through its text, and its check boxes."""

import ctypes
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

from pinpack.ingest.formats.markup.inline import check_box
from pinpack.ingest.formats.markup.page_layout import Glyph, Line, Rule, main_glyph

_STRIKE_HEIGHTS = (0.15, 0.55)  # In font sizes.
# The rest are in points.
_THICKEST_RULE = 2.5
_BOX_SIDES = (6, 16)
_LEAST_TICK = 3
_SLACK = 1.5
# A page with more small shapes than this shows a chart or a map.
_MOST_SMALL_SHAPES = 500
_POINTS_OF_A_SQUARE = (4, 5)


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
    flat = [shape for shape in shapes if shape.top - shape.bottom <= _THICKEST_RULE < shape.right - shape.left]
    rules = [Rule(shape.left, shape.right, (shape.top + shape.bottom) / 2) for shape in flat]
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
            if is_through and abs(overhang) < main.size:
                for glyph in crossed:
                    glyph.is_struck = True


def add_check_boxes(lines: list[Line], shapes: list[Shape]) -> None:
    """An outlined square right before a word is a check box. It is ticked if something else is drawn in it."""
    small = [shape for shape in shapes if _LEAST_TICK < shape.top - shape.bottom <= _BOX_SIDES[1]]
    if len(small) > _MOST_SMALL_SHAPES:
        return
    boxes = list(filter(_is_outlined_square, small))
    marks = [shape for shape in small if not _is_square(shape)]
    fills = [shape for shape in small if _is_square(shape) and shape not in boxes]
    for box in boxes:
        if any(map(box.holds, fills)):
            continue  # It is a swatch too, which was filled and outlined in two steps.
        is_ticked = any(map(box.holds, marks))
        for line in lines:
            _add_check_box(line, box, is_ticked=is_ticked)


def _add_check_box(line: Line, box: Shape, *, is_ticked: bool) -> None:
    if not box.bottom - _SLACK <= line[0].baseline < box.top:
        return
    following = (index for index, glyph in enumerate(line) if glyph.right > box.left + _SLACK and glyph.text.strip())
    index = next(following, None)
    if index is not None and -_SLACK <= line[index].left - box.right <= line[index].size:
        line.insert(index, Glyph(f" {check_box(is_ticked)} ", box.left, box.right, line[index].baseline, size=0))


def _is_square(shape: Shape) -> bool:
    from pypdfium2 import raw

    side = shape.top - shape.bottom
    has_four_corners = raw.FPDFPath_CountSegments(shape.path) in _POINTS_OF_A_SQUARE
    return has_four_corners and side >= _BOX_SIDES[0] and abs(shape.right - shape.left - side) < _SLACK


def _is_outlined_square(shape: Shape) -> bool:
    """A filled one is a swatch in a chart's legend."""
    from pypdfium2 import raw

    fill_mode, is_stroked = ctypes.c_int(), ctypes.c_int()
    raw.FPDFPath_GetDrawMode(shape.path, fill_mode, is_stroked)
    return _is_square(shape) and bool(is_stroked.value) and fill_mode.value == raw.FPDF_FILLMODE_NONE
