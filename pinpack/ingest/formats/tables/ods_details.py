"""The formats and comments of an OpenDocument spreadsheet. Each cell has the text that it shows beside its value."""

import re
from collections.abc import Iterator
from zipfile import ZipFile

from pinpack.ingest.formats import left_out
from pinpack.ingest.formats.markup.inline import PLAIN, Run, Style, marked_text
from pinpack.ingest.formats.markup.list_labels import whole_number
from pinpack.ingest.formats.markup.odf_styles import OdfStyles
from pinpack.ingest.formats.markup.xml_parts import Element, attribute, read_part, tag_of
from pinpack.ingest.formats.tables.number_formats import with_exact_value
from pinpack.ingest.formats.tables.sheet_details import Comment, SheetDetails

# A number that is only rounded or grouped. One with a leading zero, or with any other sign in it, says more.
_PLAIN_NUMBER = re.compile(r"[-+(−]?(?!0\d)[\d.,'’\s]*(E[+-]?\d+)?\)?|#+")
_MOST_COLUMNS = 16_384


def ods_details(archive: ZipFile, omitted: left_out.LeftOut) -> dict[str, SheetDetails]:
    content = read_part(archive, "content.xml")
    styles = OdfStyles([read_part(archive, "styles.xml"), content])
    for frame in content.iter("{*}frame"):
        if frame.find("{*}text-box") is None:
            omitted[left_out.PICTURE if frame.find("{*}object") is None else left_out.OBJECT] += 1
    sheets = content.iterfind("{*}body/{*}spreadsheet/{*}table")
    return {attribute(sheet, "name") or "": _sheet_details(sheet, styles) for sheet in sheets}


def _sheet_details(sheet: Element, styles: OdfStyles) -> SheetDetails:
    details = SheetDetails()
    for shape in sheet.iter("{*}text-box", "{*}custom-shape"):
        details.text_boxes.append(_text(shape, styles, PLAIN) + "\n")
    column_styles: dict[int, str | None] = {}
    for columns, column in _numbered(sheet.iter("{*}table-column"), "columns"):
        column_styles |= dict.fromkeys(columns[:_MOST_COLUMNS], attribute(column, "default-cell-style-name"))
    for rows, row in _numbered(sheet.iter("{*}table-row"), "rows"):
        for columns, cell in _numbered(row.iterchildren(), "columns"):
            for note in cell.iterfind("{*}annotation"):
                text = _text(note, styles, PLAIN)
                details.comments.append(Comment((rows[0], columns[0]), text, note.findtext("{*}creator")))
            if cell.find("{*}p") is None:
                continue
            style = styles.applied(attribute(cell, "style-name") or column_styles.get(columns[0]), PLAIN)
            _add_cell(cell, [(row, column) for row in rows for column in columns], style, styles, details)
    return details


def _numbered(elements: Iterator[Element], unit: str) -> Iterator[tuple[range, Element]]:
    """One element may stand for several rows or columns that are alike."""
    start = 0
    for element in elements:
        count = max(1, whole_number(attribute(element, f"number-{unit}-repeated"), 1))
        yield range(start, start + count), element
        start += count


def _add_cell(
    cell: Element, positions: list[tuple[int, int]], style: Style, styles: OdfStyles, details: SheetDetails
) -> None:
    value_type = attribute(cell, "value-type")
    if value_type in (None, "string"):
        # calamine would take the words of a cell's comment for the cell's own.
        details.shown |= dict.fromkeys(positions, _text(cell, styles, style))
        return
    shown = _text(cell, styles, PLAIN)
    if value_type in ("percentage", "currency") or (value_type == "float" and not _PLAIN_NUMBER.fullmatch(shown)):
        details.shown |= dict.fromkeys(positions, with_exact_value(shown, float(attribute(cell, "value") or 0)))
    if style.is_struck:
        details.struck.update(positions)


def _text(holder: Element, styles: OdfStyles, style: Style) -> str:
    return " ".join(marked_text(_runs(paragraph, styles, style)) for paragraph in holder.iterfind("{*}p"))


def _runs(element: Element, styles: OdfStyles, outer: Style) -> Iterator[Run]:
    style = styles.applied(attribute(element, "style-name"), outer)
    yield Run(" " if tag_of(element) in ("s", "tab", "line-break") else element.text or "", style)
    for child in element:
        yield from _runs(child, styles, style)
        yield Run(child.tail or "", style)
