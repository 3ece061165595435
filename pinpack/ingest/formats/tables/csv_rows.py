"""CSV and its relatives: the separator, and the rows."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from pinpack.core.validation import MAX_TEXT_CHARS
from pinpack.ingest.formats.protocol import Unreadable

log = logging.getLogger("pinpack")

# In a tie the earlier separator wins, because commas between semicolons are decimal commas.
_SEPARATORS = "\t;,|"
_SEP_LINE = re.compile(r'\s*"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_CODE_FENCE = re.compile(r"\s*```\w*\n")
# A tab-separated line in which every cell that begins with a quote is properly quoted.
_QUOTED_TAB_LINE = re.compile(r'(?: *+"(?:[^"]|"")*+(?:" *(?:\t|\n?\Z)|\Z)|(?! *")[^\t]*+\t?)*+')
# One name above numbers such as 1,5 is a single column whose commas are decimal.
_DECIMAL_COLUMN = re.compile(r"\s*+[^,;|\t\n]++(?:\n++-?[\d.]++(?:,\d++)?)++\s*+")
_SAMPLE_CHARS = 100_000
_SAMPLE_ROWS = 100


def csv_rows(text: str, separator: str | None = None) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the line that it starts on. Cells are stripped, and otherwise as written."""
    separator = separator or separator_of(text)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARS))
    lines = io.StringIO(_without_preamble(text), newline="").readlines()
    index = 0
    while index < len(lines):
        cells, line_count = _row_at(lines, index, separator)
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield index + 1, cells
        index += line_count


def sample_rows(sample: str, count: int, separator: str | None = None) -> list[list[str]]:
    """The first rows of the beginning of a file, which may break off inside a quoted cell."""
    rows = []
    try:
        for _, cells in islice(csv_rows(sample, separator), count):
            rows.append(cells)
    except Unreadable:
        log.debug("A sample of a table ends inside a quoted cell, after %d rows", len(rows))
    return rows


def separator_of(text: str) -> str:
    """The separator that a `sep=` line names, or else the one that gives most rows the same number of cells."""
    sep_line = _SEP_LINE.match(text)
    if sep_line:
        return sep_line[1]
    if _DECIMAL_COLUMN.fullmatch(text):
        return ";"
    scores = {separator: _rows_of_equal_width(text[:_SAMPLE_CHARS], separator) for separator in _SEPARATORS}
    best = max(scores, key=lambda separator: scores[separator])
    return best if scores[best] else ","


def _rows_of_equal_width(sample: str, separator: str) -> int:
    rows = sample_rows(sample, _SAMPLE_ROWS, separator)
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    # A separator that under a third of the rows have is part of a value, in a file of one column.
    if not rows or 3 * widths.total() < len(rows):
        return 0
    return max(widths.values())


def _without_preamble(text: str) -> str:
    """Remove a Markdown code fence and a `sep=` line. Empty lines take their place, so that line numbers stay true."""
    fence = _CODE_FENCE.match(text)
    if fence:
        fenced = text[fence.end() :].rstrip().removesuffix("```")
        text = "\n" * fence[0].count("\n") + fenced
    sep_line = _SEP_LINE.match(text)
    if sep_line:
        text = "\n" * sep_line[0].count("\n") + text[sep_line.end() :]
    return text


def _row_at(lines: list[str], start: int, separator: str) -> tuple[list[str], int]:
    """A row's cells, and how many lines the row takes."""
    line = lines[start]
    # Many programs write tab-separated text with no quoting at all, so a quote there may be part of a value.
    if '"' not in line or (separator == "\t" and not _QUOTED_TAB_LINE.fullmatch(line)):
        return line.split(separator), 1

    def remaining_lines() -> Iterator[str]:
        for index in range(start, len(lines)):
            yield lines[index]
        # The csv module asks for a line past the last only while it is inside a quoted cell.
        raise Unreadable(f"line {start + 1}: a quote opens and never closes; close it, or export the file again")

    reader = csv.reader(remaining_lines(), delimiter=separator, skipinitialspace=separator != " ")
    cells = next(reader)
    return cells, reader.line_num
