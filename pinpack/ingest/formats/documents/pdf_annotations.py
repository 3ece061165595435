"""What people have added to a PDF's page: the values in its form, their notes, and what they struck out."""

import ctypes
import re
from collections.abc import Callable, Iterator
from typing import Any

from pinpack.ingest.formats.markup.inline import check_box, comment_line
from pinpack.ingest.formats.markup.page_layout import Glyph, Line, main_glyph
from pinpack.ingest.formats.sections import tidy

_PASSWORD_FLAG = 1 << 13
_LONGEST_QUOTE_CHARS = 100
_BLANK = re.compile(r"[_.…\s]")


def apply_annotations(page: Any, lines: list[Line]) -> list[str]:
    """Put the form's values and the strokes into `lines`, and return the notes."""
    from pypdfium2 import raw

    marks_on_text = (
        raw.FPDF_ANNOT_HIGHLIGHT,
        raw.FPDF_ANNOT_UNDERLINE,
        raw.FPDF_ANNOT_SQUIGGLY,
        raw.FPDF_ANNOT_STRIKEOUT,
    )
    notes = []
    for annotation in _annotations(page):
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind == raw.FPDF_ANNOT_WIDGET:
            _add_field(page.pdf.formenv, annotation, lines)
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            marked = _glyphs_under(annotation, lines) if kind in marks_on_text else []
            if kind == raw.FPDF_ANNOT_STRIKEOUT:
                for glyph in marked:
                    glyph.is_struck = True
            text = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
            quote = tidy("".join(glyph.text for glyph in marked))[:_LONGEST_QUOTE_CHARS]
            if text:
                author = _string(raw.FPDFAnnot_GetStringValue, annotation, b"T")
                notes.append(comment_line(text, author, f"“{quote}”" if quote else ""))
    return notes


def _annotations(page: Any) -> Iterator[Any]:
    from pypdfium2 import raw

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if annotation and not raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
            yield annotation
        raw.FPDFPage_CloseAnnot(annotation)


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    """PDFium is asked for a string's length first, and then for the string."""
    size_bytes = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size_bytes // 2))()
    getter(*arguments, buffer, size_bytes)
    return tidy(bytes(buffer).decode("utf-16-le", "replace"))


def _glyphs_under(annotation: Any, lines: list[Line]) -> list[Glyph]:
    from pypdfium2 import raw

    glyphs = []
    quad = raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        for line in _lines_between(lines, min(ys), max(ys)):
            glyphs += [glyph for glyph in line if min(xs) <= (glyph.left + glyph.right) / 2 <= max(xs)]
    return glyphs


def _lines_between(lines: list[Line], bottom: float, top: float) -> Iterator[Line]:
    for line in lines:
        main = main_glyph(line)
        if bottom <= main.baseline + main.size / 3 <= top:
            yield line


def _add_field(form: Any, annotation: Any, lines: list[Line]) -> None:
    """A value goes where it stands in its line. Without a label beside it, it gets the field's name."""
    from pypdfium2 import raw

    value, is_box = _field_value(form, annotation) if form else ("", False)
    if not value:
        return
    box = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, box)
    bottom, top = sorted((box.bottom, box.top))

    def distance(line: Line) -> float:
        return float(min(min(abs(box.left - glyph.right), abs(glyph.left - box.right)) for glyph in line))

    line = min(_lines_between(lines, bottom, top), key=distance, default=[])
    before = [glyph for glyph in line if (glyph.left + glyph.right) / 2 < box.left]
    has_label = bool(line) if is_box else any(glyph.size and len(glyph.text) == 1 for glyph in before)
    if not has_label:
        name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
        name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, annotation)
        value = f"{value} {name}" if is_box else f"{name.rstrip(':')}: {value}"
    glyph = Glyph(f" {value} ", box.left, box.right, main_glyph(line).baseline if line else bottom, size=0)
    if line:
        # The dots or underscores that the value is written on are left out.
        after = [other for other in line[len(before) :] if other.left > box.right or not _BLANK.fullmatch(other.text)]
        line[:] = [*line[: len(before)], glyph, *after]
    else:
        lines_above = [index for index, other in enumerate(lines, 1) if other[0].baseline > bottom]
        lines.insert(max(lines_above, default=0), [glyph])


def _field_value(form: Any, annotation: Any) -> tuple[str, bool]:
    """The value, and whether it is a check box."""
    from pypdfium2 import raw

    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        # LibreOffice may give a ticked box a state for which the box has no picture.
        has_state = _string(raw.FPDFAnnot_GetStringValue, annotation, b"AS") not in ("", "Off")
        return check_box(has_state or bool(raw.FPDFAnnot_IsChecked(form, annotation))), True
    if kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        options = range(raw.FPDFAnnot_GetOptionCount(form, annotation))
        chosen = [index for index in options if raw.FPDFAnnot_IsOptionSelected(form, annotation, index)]
        if chosen:
            return ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, annotation, index) for index in chosen), False
    elif kind != raw.FPDF_FORMFIELD_TEXTFIELD or raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & _PASSWORD_FLAG:
        return "", False
    return _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation), False
