"""Finding the tables on a sheet: where each begins and ends, which row names its columns, and what stands above it.

A block is a run of rows with no empty row between them.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pinpack.ingest.formats.tables.row_text import could_be_header, is_quantity

_SAMPLE_ROWS = 30
_HEADER_WITHIN_ROWS = 12
_MAX_LONE_NAME_WORDS = 4


class Row(NamedTuple):
    number: int
    cells: dict[int, str]
    """The cells that hold something, by column."""
    follows_gap: bool = False
    """Whether the row above is empty."""


@dataclass(slots=True)
class Table:
    above: list[Row]
    """The rows before the header, such as a title and notes."""
    header: Row | None
    rows: list[Row]


def find_tables(rows: list[Row], *, side_by_side: bool) -> list[Table]:
    """Every row ends up in one table. An empty row ends a table only if another header follows."""
    tables: list[Table] = []
    pending: list[Row] = []  # Titles, notes and lone headers, which wait for the block that they belong to.
    for block in _blocks(rows, side_by_side):
        pending += block
        if _all_single_cells(block):
            continue
        table = _as_table(pending)
        if tables and _continues(table, tables[-1]):
            tables[-1].rows += pending
            pending = []
        elif not _is_lone_header(block):
            tables.append(table)
            pending = []

    if not _all_single_cells(pending):
        tables.append(Table([], None, pending))
    elif tables:
        tables[-1].rows += pending
    elif pending:
        tables.append(_one_column_table(pending))
    return tables


def used_columns(rows: Iterable[Row]) -> set[int]:
    return {column for row in rows for column in row.cells}


def _all_single_cells(rows: list[Row]) -> bool:
    return all(len(row.cells) == 1 for row in rows)


def _is_lone_header(block: list[Row]) -> bool:
    """Whether the block could end in a header that has an empty row between itself and its data."""
    return _all_single_cells(block[:-1]) and could_be_header(block[-1].cells.values())


def _blocks(rows: list[Row], side_by_side: bool) -> Iterator[list[Row]]:
    for block in _split_at_empty_rows(rows):
        if side_by_side:
            yield from _split_at_empty_columns(block)
        else:
            yield block


def _split_at_empty_rows(rows: list[Row]) -> Iterator[list[Row]]:
    block: list[Row] = []
    for row in rows:
        if block and row.follows_gap:
            yield block
            block = []
        block.append(row)
    if block:
        yield block


def _split_at_empty_columns(block: list[Row]) -> list[list[Row]]:
    """Part tables that stand side by side. If the parts have the same rows, the empty column only spaces one table."""
    runs = _adjacent_runs(sorted(used_columns(block)))
    if len(runs) == 1 or any(len(run) < 2 for run in runs):
        return [block]
    parts = [_only_columns(block, run) for run in runs]
    are_tables = all(len(part) > 1 and _as_table(part).header for part in parts)
    extents = {(part[0].number, part[-1].number) for part in parts}
    return parts if are_tables and len(extents) > 1 else [block]


def _adjacent_runs(columns: list[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for column in columns:
        if runs and runs[-1][-1] == column - 1:
            runs[-1].append(column)
        else:
            runs.append([column])
    return runs


def _only_columns(rows: list[Row], columns: list[int]) -> list[Row]:
    narrowed = []
    for row in rows:
        cells = {column: row.cells[column] for column in columns if column in row.cells}
        if cells:
            narrowed.append(Row(row.number, cells))
    return narrowed


def _as_table(rows: list[Row]) -> Table:
    index = _header_index(rows)
    if index is None:
        return Table([], None, rows)
    header = rows[index]
    if index > 0:
        header = _with_group_names(header, rows[index - 1])
    return Table(rows[:index], header, rows[index + 1 :])


def _header_index(rows: list[Row]) -> int | None:
    """The header is the first row of words that names every column which is usually filled, or failing that, half."""
    sample = [index for index, row in enumerate(rows[: _SAMPLE_ROWS * 2]) if len(row.cells) > 1]
    sample = sample[:_SAMPLE_ROWS]
    usual_columns = _columns_that_need_names([rows[index] for index in sample])
    candidates = []
    complete_candidates = []
    for index in sample[:_HEADER_WITHIN_ROWS]:
        cells = rows[index].cells
        missing = len(usual_columns - cells.keys())
        if could_be_header(cells.values()):
            has_rows_below = index + 1 < len(rows)
            if has_rows_below and 2 * missing <= len(usual_columns):
                candidates.append(index)
                if not missing:
                    complete_candidates.append(index)
        elif not missing:
            break  # The data has begun.
    if not candidates:
        return None
    first = candidates[0]
    best = complete_candidates[0] if complete_candidates else first
    # A later row of words is the header only below a much sparser row, such as the names of groups of columns.
    is_first_sparser = 4 * len(rows[first].cells) <= 3 * len(rows[best].cells)
    return best if is_first_sparser else first


def _columns_that_need_names(sample: list[Row]) -> set[int]:
    """The columns that half of the rows fill. The first is exempt: it often holds the rows' names, and has none."""
    filled = Counter(column for row in sample for column in row.cells)
    usual = {column for column, count in filled.items() if 2 * count >= len(sample)}
    first_column = min(filled, default=0)
    return usual - {first_column}


def _with_group_names(header: Row, above: Row) -> Row:
    """Where names repeat, the row above tells them apart: each of its cells spans the columns up to the next."""
    counts = Counter(header.cells.values())
    if len(above.cells) < 2 or header.follows_gap or len(counts) == len(header.cells):
        return header
    renamed = {}
    for column, name in header.cells.items():
        if counts[name] > 1:
            renamed[column] = f"{_group_name(above, column)} {name}".lstrip()
    if len(set(renamed.values())) < len(renamed):
        return header
    return header._replace(cells=header.cells | renamed)


def _group_name(groups: Row, column: int) -> str:
    starts = [start for start in groups.cells if start <= column]
    return groups.cells[max(starts)] if starts else ""


def _continues(table: Table, previous: Table) -> bool:
    """Whether `table` is only more rows of `previous`, after an empty row."""
    first_row = table.header or next(row for row in table.rows if len(row.cells) > 1)
    if previous.header is None:
        return table.header is None and not could_be_header(first_row.cells.values())
    previous_rows = previous.rows[:_SAMPLE_ROWS]
    if not first_row.cells.keys() <= used_columns([previous.header, *previous_rows]):
        return False
    if table.header is None:
        return True
    if table.above or first_row.cells == previous.header.cells:
        return False
    # The first row looks like a header. It is data all the same if it repeats a value of the previous table.
    previous_cells = {cell for row in previous_rows for cell in row.cells.items()}
    if previous_cells & first_row.cells.items():
        return True
    # Words in a column that holds numbers, in either table, are names.
    numeric_columns = _numeric_columns(previous.rows) | _numeric_columns(table.rows)
    return numeric_columns.isdisjoint(first_row.cells)


def _numeric_columns(rows: list[Row]) -> set[int]:
    votes: Counter[int] = Counter()
    for row in rows[:_SAMPLE_ROWS]:
        for column, cell in row.cells.items():
            votes[column] += 1 if is_quantity(cell) else -1
    return {column for column, vote in votes.items() if vote > 0}


def _one_column_table(rows: list[Row]) -> Table:
    has_title = len(rows) > 2 and rows[1].follows_gap and not rows[2].follows_gap
    index = 1 if has_title else 0
    header = rows[index]
    words = "".join(header.cells.values()).split()
    is_name = could_be_header(header.cells.values()) and len(words) <= _MAX_LONE_NAME_WORDS
    if is_name and len(rows) > 1 and len(used_columns(rows)) == 1:
        return Table(rows[:index], header, rows[index + 1 :])
    return Table([], None, rows)
