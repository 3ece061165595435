"""Workbooks and CSV files. Each is one record, made of the tables that are found among its rows."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from pinpack.ingest.formats.left_out import LeftOut
from pinpack.ingest.formats.markup.inline import comment_line, struck
from pinpack.ingest.formats.protocol import ENCRYPTED, Failed, Part, Reader, Skipped, SourceFile, Unreadable, reason_of
from pinpack.ingest.formats.sections import Properties, Section, believable_author, document_drafts, join_locator, tidy
from pinpack.ingest.formats.sniffing import SHEET_SUFFIXES, damaged, opening, require_text
from pinpack.ingest.formats.tables.csv_rows import csv_rows, sample_rows, separator_of
from pinpack.ingest.formats.tables.find_tables import Row, Table, find_tables, used_columns
from pinpack.ingest.formats.tables.normalise import cell_text, normalise_column
from pinpack.ingest.formats.tables.row_text import could_be_header, row_sections
from pinpack.ingest.formats.tables.sheet_details import Position, SheetDetails, address_of

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

log = logging.getLogger("pinpack")

_CellRange = tuple[Position, Position]

_MAX_TITLE_CHARS = 120
# These three bound the guess that a file is a table when its name doesn't say so.
_SNIFFED_ROWS = 20
_MIN_SNIFFED_ROWS = 3
_MAX_SNIFFED_NAME_CHARS = 40


def read_workbook(file: SourceFile, read_details: Callable[[LeftOut], dict[str, SheetDetails]]) -> Iterator[Part]:
    """`read_details` gives the details of each sheet, by the sheet's name."""
    from python_calamine import CalamineError, SheetTypeEnum

    sections: list[Section] = []
    with _open_workbook(file) as workbook:
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        omitted = LeftOut()
        try:
            details_by_name = read_details(omitted)
        except Exception as error:  # calamine bears more faults than the other libraries do.
            details_by_name = {}
            yield Skipped("number formats and comments", f"they can't be read ({reason_of(error)}), so 7.5% is 0.075")
        for name in names:
            details = details_by_name.get(name, SheetDetails())
            try:
                rows = _sheet_rows(*_sheet_named(workbook, name), details)
            except CalamineError as error:
                yield Failed(f"sheet {name}", str(damaged(file, error)))
                continue
            tables = find_tables(rows, side_by_side=True)
            sheet_sections, doubts = _sections_and_doubts(tables, sheet=tidy(name), decimal_separators="")
            sections += [*sheet_sections, _remarks(tidy(name), rows, details)]
            yield from doubts
        properties = _properties(workbook)
    yield from document_drafts(file, sections, properties)
    yield from omitted.parts()


def _remarks(sheet: str, rows: list[Row], details: SheetDetails) -> Section:
    """A sheet's text boxes and comments. A comment names its row and its cell, which may be in another chunk."""
    cells_by_row = {row.number - 1: row.cells for row in rows}
    lines = [tidy(text) for text in details.text_boxes]
    for (row, column), text, author in sorted(details.comments, key=lambda comment: comment.position):
        cells = cells_by_row.get(row, {})
        shown = dict.fromkeys(cells[place] for place in (min(cells, default=0), column) if place in cells)
        about = ", ".join(value[:_MAX_TITLE_CHARS] for value in shown)
        words = tidy(text).removeprefix(f"{author}:")  # Excel begins a note with its author's name.
        address = address_of((row, column))
        lines.append(comment_line(words, believable_author(author), f"{address} ({about})" if about else address))
    return Section("".join(f"{line}\n\n" for line in lines if line), join_locator(sheet, "comments and text boxes"))


def _open_workbook(file: SourceFile) -> "CalamineWorkbook":
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError

    try:
        with file.path.open("rb") as stream:  # Given a path, calamine would trust its suffix.
            return CalamineWorkbook.from_filelike(stream)
    except PasswordError as error:
        raise Unreadable(ENCRYPTED) from error
    except CalamineError as error:
        raise damaged(file, error) from error


def _sheet_named(workbook: "CalamineWorkbook", name: str) -> tuple["CalamineSheet", list[_CellRange]]:
    """The sheet, and its merged cells. calamine reads none in an ODS file."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return workbook.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges


def _properties(workbook: "CalamineWorkbook") -> Properties:
    from python_calamine import CalamineError

    try:
        stated = workbook.workbook_properties
    except CalamineError as error:
        log.debug("A workbook has no readable properties (%s)", type(error).__name__)
        return Properties()
    return Properties(stated.title, stated.creator, stated.modified or stated.created)


def _sheet_rows(sheet: "CalamineSheet", merged: list[_CellRange], details: SheetDetails) -> list[Row]:
    # calamine leaves out the empty rows above the data, and the empty columns to its left.
    top, left = sheet.start or (0, 0)
    values_by_row = sheet.to_python() if sheet.height else []
    grid = {index: _filled_cells(values, left) for index, values in enumerate(values_by_row, top)}
    for (index, column), text in details.shown.items():
        shown = tidy(text)
        if shown:
            grid.setdefault(index, {})[column] = shown
    for index, column in details.struck:
        if column in grid.get(index, {}):
            grid[index][column] = struck(grid[index][column])
    # A merged cell holds for each of its rows.
    for (first_row, column), (last_row, _) in merged:
        text = grid.get(first_row, {}).get(column, "")
        if not text:
            continue
        for index in range(first_row + 1, min(last_row + 1, top + sheet.height)):
            if grid.get(index):
                grid[index][column] = text
    filled = sorted(index for index, cells in grid.items() if cells)
    return [Row(index + 1, grid[index], follows_gap=not grid.get(index - 1)) for index in filled]


def _filled_cells(values: Sequence[object], first_column: int) -> dict[int, str]:
    cells = {}
    for column, value in enumerate(values, first_column):
        if value == "":
            continue
        text = cell_text(value)
        if text:
            cells[column] = text
    return cells


def _is_csv(file: SourceFile) -> bool:
    if file.suffix in {".csv", ".tsv"}:
        return True
    text = opening(file)
    is_other_format = text.startswith(("<", "{", "[", "#", "|", "version https://git-lfs"))
    if not text or is_other_format:
        return False
    if file.suffix in SHEET_SUFFIXES or text.lower().startswith("sep="):
        return True
    return _looks_like_table(text)


def _looks_like_table(head: str) -> bool:
    """Whether a file begins with a header, and with rows that all have as many cells as the header."""
    separator = separator_of(head)
    first_line = head.partition("\n")[0]
    is_sentence = separator != "\t" and f"{separator} " in first_line
    if is_sentence:
        return False
    whole_lines = head.rpartition("\n")[0]
    rows = sample_rows(whole_lines, _SNIFFED_ROWS, separator)
    if len(rows) < _MIN_SNIFFED_ROWS:
        return False
    header = rows[0]
    if len(header) < 2 or any(len(row) != len(header) for row in rows):
        return False
    return could_be_header(header) and all(0 < len(name) <= _MAX_SNIFFED_NAME_CHARS for name in header)


def _read_csv(file: SourceFile) -> Iterator[Part]:
    require_text(file, "a table")
    text = file.text()
    separator = separator_of(text)
    tables = find_tables(_text_rows(text, separator), side_by_side=False)
    # Between commas, "1,2" is more often a list than a number.
    decimal_separators = "." if separator == "," else ".,"
    sections, doubts = _sections_and_doubts(tables, sheet="", decimal_separators=decimal_separators)
    yield from doubts
    yield from document_drafts(file, sections)


def _text_rows(text: str, separator: str) -> list[Row]:
    rows = []
    next_line = 1
    for line, values in csv_rows(text, separator):
        tidied = enumerate(map(tidy, values))
        cells = {column: value for column, value in tidied if value}
        if cells:
            rows.append(Row(line, cells, follows_gap=line > next_line))
        breaks_inside_cells = "".join(values).count("\n")
        next_line = line + breaks_inside_cells + 1
    return rows


def _sections_and_doubts(
    tables: Iterable[Table], sheet: str, decimal_separators: str
) -> tuple[list[Section], list[Skipped]]:
    """The text of the tables, and a notice for each column that was too ambiguous to respell."""
    unit = "row" if sheet else "line"
    sections: list[Section] = []
    doubts = []
    for table in tables:
        header = table.header.cells if table.header else {}
        names = []
        columns = []
        for column in sorted(used_columns(table.rows)):
            name = header.get(column, "")
            written = [row.cells.get(column, "") for row in table.rows]
            values, doubt = normalise_column(name, written, decimal_separators)
            names.append(name)
            columns.append(values)
            if doubt:
                where = join_locator(sheet, f"{unit} {table.rows[doubt.position].number}", name)
                doubts.append(Skipped(where, f"{doubt.reason}. The column is kept as written"))
        sections += _table_sections(table, names, columns, sheet, unit)
        sections[-1] = sections[-1]._replace(text=sections[-1].text + "\n")  # An empty line ends each table.
    return sections, doubts


def _table_sections(
    table: Table, names: list[str], columns: list[Sequence[str]], sheet: str, unit: str
) -> Iterator[Section]:
    # A title goes into the locator, where every chunk of its table shows it.
    title = _title(table)
    notes = table.above[1:] if title else table.above
    path = " > ".join(dict.fromkeys(name for name in (sheet, title) if name))

    note_rows = [(row.number, _in_column_order(row)) for row in notes]
    numbers = [row.number for row in table.rows]
    data_rows = zip(numbers, zip(*columns, strict=True), strict=True)
    for section in (*row_sections((), note_rows, unit), *row_sections(names, data_rows, unit)):
        yield Section(section.text, join_locator(path, section.locator))


def _title(table: Table) -> str:
    """A title is one short cell, alone in the first row above the header."""
    if not table.above:
        return ""
    texts = _in_column_order(table.above[0])
    if len(texts) == 1 and len(texts[0]) <= _MAX_TITLE_CHARS:
        return texts[0]
    return ""


def _in_column_order(row: Row) -> list[str]:
    return [row.cells[column] for column in sorted(row.cells)]


CSV = Reader("csv", _is_csv, _read_csv)
