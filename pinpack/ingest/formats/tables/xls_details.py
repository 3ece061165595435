"""The formats and comments of a workbook of Excel 97 to 2003."""

import io
from itertools import pairwise
from pathlib import Path
from typing import Any

from pinpack.ingest.formats.markup.inline import Position, Run, Style, marked_text
from pinpack.ingest.formats.tables.number_formats import formatted
from pinpack.ingest.formats.tables.sheet_details import Comment, SheetDetails

_ESCAPEMENTS: dict[int, Position] = {1: "raised", 2: "lowered"}


def xls_details(path: Path) -> dict[str, SheetDetails]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=path.read_bytes(), formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    return {sheet.name: _sheet_details(book, sheet) for sheet in book.sheets()}


def _sheet_details(book: Any, sheet: Any) -> SheetDetails:
    import xlrd

    details = SheetDetails()
    details.comments = [Comment(position, note.text, note.author) for position, note in sheet.cell_note_map.items()]
    for row in range(sheet.nrows):
        for column, cell in enumerate(sheet.row(row)):
            if cell.value == "":
                continue
            cell_format = book.xf_list[cell.xf_index]
            font_changes = sheet.rich_text_runlist_map.get((row, column))
            if font_changes:
                details.shown[row, column] = _rich_text(book, cell.value, [(0, cell_format.font_index), *font_changes])
                continue
            if book.font_list[cell_format.font_index].struck_out:
                details.struck.add((row, column))
            if cell.ctype == xlrd.XL_CELL_NUMBER:
                shown = formatted(cell.value, book.format_map[cell_format.format_key].format_str or "")
                if shown:
                    details.shown[row, column] = shown
    return details


def _rich_text(book: Any, text: str, font_changes: list[tuple[int, int]]) -> str:
    runs = []
    for (start, font_index), (end, _) in pairwise([*font_changes, (len(text), 0)]):
        font = book.font_list[font_index]
        runs.append(Run(text[start:end], Style(bool(font.struck_out), _ESCAPEMENTS.get(font.escapement, "normal"))))
    return marked_text(runs)
