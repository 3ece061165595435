"""The formats, comments, check boxes and text boxes of an XLSX workbook."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any
from zipfile import ZipFile

from pinpack.ingest.formats import left_out
from pinpack.ingest.formats.markup.drawing_text import body_text
from pinpack.ingest.formats.markup.inline import Position as TextPosition
from pinpack.ingest.formats.markup.inline import Run, Style, check_box, marked_text
from pinpack.ingest.formats.markup.list_labels import whole_number
from pinpack.ingest.formats.markup.xml_parts import Element, attribute, read_part, related_parts, related_roots
from pinpack.ingest.formats.protocol import Unreadable
from pinpack.ingest.formats.sandbox import show_progress
from pinpack.ingest.formats.tables.number_formats import formatted
from pinpack.ingest.formats.tables.sheet_details import Comment, Position, SheetDetails

_POSITIONS: dict[str, TextPosition] = {"superscript": "raised", "subscript": "lowered"}
_WORKBOOK = "xl/workbook.xml"


def xlsx_details(archive: ZipFile, omitted: left_out.LeftOut) -> dict[str, SheetDetails]:
    if _WORKBOOK not in archive.NameToInfo:
        raise Unreadable("only XLSX, XLS and ODS give them")
    sheet_parts = related_parts(archive, _WORKBOOK, "worksheet")
    people: dict[str, str] = {}
    for root in related_roots(archive, _WORKBOOK, "person"):
        people |= {person.get("id"): person.get("displayName") for person in root}
    details = {}
    for sheet in read_part(archive, _WORKBOOK).iterfind("{*}sheets/{*}sheet"):
        part = sheet_parts.get(attribute(sheet, "id") or "")
        if part:
            details[sheet.get("name")] = SheetDetails(
                shown=dict(_check_boxes(archive, part)),
                comments=_comments(archive, part, people),
                text_boxes=list(_text_boxes(archive, part, omitted)),
            )
    _add_cells(archive, details)
    return details


def _add_cells(archive: ZipFile, details: dict[str, SheetDetails]) -> None:
    import openpyxl

    # openpyxl warns of each feature that it would lose if it saved the workbook.
    with warnings.catch_warnings(action="ignore"), open(str(archive.filename), "rb") as stream:
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True, rich_text=True, keep_links=False)
        with closing(workbook):
            for sheet in workbook.worksheets:
                show_progress()
                sheet.reset_dimensions()  # Some programs state a sheet's size wrongly.
                for row in sheet.iter_rows():
                    for cell in row:
                        if cell.value is not None:
                            _add_cell(cell, details[sheet.title])


def _add_cell(cell: Any, details: SheetDetails) -> None:
    position = (cell.row - 1, cell.column - 1)
    if isinstance(cell.value, list):
        details.shown[position] = marked_text(_run(piece, cell.font) for piece in cell.value)
        return
    if cell.font.strike:
        details.struck.add(position)
    shown = formatted(cell.value, cell.number_format) if cell.data_type == "n" else None
    if shown:
        details.shown[position] = shown


def _run(piece: Any, cell_font: Any) -> Run:
    font = getattr(piece, "font", cell_font)
    return Run(str(piece), Style(bool(font.strike), _POSITIONS.get(font.vertAlign, "normal")))


def _comments(archive: ZipFile, sheet_part: str, people: dict[str, str]) -> list[Comment]:
    """A thread of comments is there twice: as itself, and as one note for older programs."""
    threaded = []
    for root in related_roots(archive, sheet_part, "threadedComment"):
        for comment in root.iterfind("{*}threadedComment"):
            author = people.get(comment.get("personId"))
            threaded.append(Comment(_position(comment), comment.findtext("{*}text") or "", author))
    with_threads = {comment.position for comment in threaded}
    notes = []
    for root in related_roots(archive, sheet_part, "comments"):
        authors = {str(index): author.text for index, author in enumerate(root.iterfind("{*}authors/{*}author"))}
        for comment in root.iter("{*}comment"):
            text = "".join(piece.text or "" for piece in comment.iter("{*}t"))
            notes.append(Comment(_position(comment), text, authors.get(comment.get("authorId"))))
    return threaded + [note for note in notes if note.position not in with_threads]


def _position(comment: Element) -> Position:
    from openpyxl.utils import coordinate_to_tuple

    row, column = coordinate_to_tuple(comment.get("ref", "A1").partition(":")[0])
    return row - 1, column - 1


def _check_boxes(archive: ZipFile, sheet_part: str) -> Iterator[tuple[Position, str]]:
    """A check box floats above the sheet, and is given to the cell under its corner."""
    for name in related_parts(archive, sheet_part, "vmlDrawing").values():
        # These drawings are not always well-formed XML.
        for shape in re.findall(rb"<v:shape\b.*?</v:shape>", archive.read(name), re.DOTALL):
            anchor = re.search(rb'ObjectType="(?:Checkbox|Radio)".*?Anchor>\s*(\d+),\s*\d+,\s*(\d+)', shape, re.DOTALL)
            if anchor:
                label = re.sub(rb"<x:ClientData.*|<[^<>]*>", b"", shape, flags=re.DOTALL).decode("utf-8", "replace")
                position = (whole_number(anchor[2].decode(), 0), whole_number(anchor[1].decode(), 0))
                yield position, f"{check_box(b'Checked>1' in shape)} {label}"


def _text_boxes(archive: ZipFile, sheet_part: str, omitted: left_out.LeftOut) -> Iterator[str]:
    for root in related_roots(archive, sheet_part, "drawing"):
        omitted[left_out.PICTURE] += len(root.findall(".//{*}pic"))
        omitted[left_out.OBJECT] += len(root.findall(".//{*}graphicFrame"))
        yield from map(body_text, root.iterfind(".//{*}txBody"))
