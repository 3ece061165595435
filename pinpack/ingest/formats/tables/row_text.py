"""Rows as text. Each value stands beside its column's name, so any chunk or excerpt can be read by itself."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from pinpack.core.tokens import count_tokens
from pinpack.ingest.formats.sections import Block, Section
from pinpack.ingest.prepare.chunking import CHUNK_TOKENS
from pinpack.ingest.prepare.encoded_data import base64_runs

_ROOM_TOKENS = CHUNK_TOKENS - 10  # Lines are counted apart, and may come to a little more when joined.
_MAX_CHARS_PER_TOKEN = 10  # Text that is longer than this allows is split without counting its tokens.
_MAX_NAME_CHARS = 300
_MAX_LEAD_CHARS = 60
_UNSPLIT_VALUE_CHARS = 10
_QUANTITY = re.compile(
    r"(~~)?[-+(]?([$€£¥₹]|R\$|CHF|EUR|USD|GBP)? ?[-(]?\d[\d.,:/ T+-]*([%$€£Z]|CHF|EUR|USD|GBP|kr|zł)?\)?(~~)?"
    r"( \(-?[\d.]+\))?"
)
_YEAR_OR_DATE = re.compile(r"(19|20)\d\d(-\d\d){0,2}")


def is_quantity(text: str) -> bool:
    """Whether the text looks like a number, an amount of money, a date or a time."""
    return bool(_QUANTITY.fullmatch(text))


def could_be_header(cells: Iterable[str]) -> bool:
    """The names of columns are words, or a series of years or dates."""
    names = [cell for cell in cells if cell]
    if not names or max(map(len, names)) > _MAX_NAME_CHARS:
        return False
    quantities = [name for name in names if is_quantity(name)]
    is_series = len(quantities) > 1 and all(_YEAR_OR_DATE.fullmatch(quantity) for quantity in quantities)
    return is_series or not quantities


def table_blocks(rows: Sequence[Sequence[str]], has_header: bool | None = None) -> list[Block]:
    """A table inside a document, with its values as written. With `has_header=None`, the first row is judged.

    A table that fits a chunk is one block of running text, and so stays with the text around it. A longer table is
    several sections, and then an empty line.
    """
    rows = [row for row in rows if any(row)]
    if not rows:
        return []
    if has_header is None:
        has_header = _looks_like_header(rows[0])
    numbered_rows = list(enumerate(rows, 1))
    if has_header and len(rows) > 1:
        sections = list(row_sections(rows[0], numbered_rows[1:]))
    else:
        sections = list(row_sections((), numbered_rows))
    if len(sections) > 1:
        return [*sections, "\n"]
    return [section.text + "\n" for section in sections]


def _looks_like_header(row: Sequence[str]) -> bool:
    is_form_label = row[0].endswith(":")
    filled = [cell for cell in row if cell]
    is_mostly_filled = 2 * len(filled) > len(row)
    return len(row) > 1 and is_mostly_filled and not is_form_label and could_be_header(row)


def row_sections(
    names: Sequence[str], rows: Iterable[tuple[int, Sequence[str]]], unit: str = "row"
) -> Iterator[Section]:
    """Group numbered rows into sections that each fit a chunk. `unit` is the locator's word for a row."""
    lines: list[str] = []
    first = last = 0
    section_tokens = 0
    for number, cells in rows:
        for line, tokens in _row_lines(names, cells):
            if lines and section_tokens + tokens > _ROOM_TOKENS:
                yield _section(lines, unit, first, last)
                lines = []
                section_tokens = 0
            if not lines:
                first = number
            last = number
            lines.append(line)
            section_tokens += tokens
    if lines:
        yield _section(lines, unit, first, last)


def _section(lines: list[str], unit: str, first: int, last: int) -> Section:
    locator = f"{unit} {first}" if first == last else f"{unit}s {first}–{last}"
    return Section("".join(lines), locator)


def _row_lines(names: Sequence[str], cells: Sequence[str]) -> Iterator[tuple[str, int]]:
    """The row's line with its count of tokens, or several lines if the row is too wide for a chunk."""
    fields = [(_label(name), cell) for name, cell in zip_longest(names, cells) if cell]
    if not fields:
        return
    line = " | ".join(label + value for label, value in fields) + "\n"
    if len(line) < _MAX_CHARS_PER_TOKEN * _ROOM_TOKENS:
        tokens = count_tokens(line)
        if tokens <= _ROOM_TOKENS:
            yield line, tokens
            return
    yield from _wide_row_lines(fields)


def _label(name: str | None) -> str:
    return f"{name.rstrip(':')}: " if name else ""


def _wide_row_lines(fields: list[tuple[str, str]]) -> Iterator[tuple[str, int]]:
    """Every line begins with the row's first field, if that is short, to show which row the line belongs to."""
    first_field = "".join(fields[0])
    lead = ""
    if len(fields) > 1 and len(first_field) <= _MAX_LEAD_CHARS:
        lead = first_field + " | "
        fields = fields[1:]
    lead_tokens = count_tokens(lead)
    room_tokens = _ROOM_TOKENS - lead_tokens
    pieces: list[str] = []
    used_tokens = 0
    for label, value in fields:
        for piece, tokens in _field_pieces(label, value, room_tokens):
            if pieces and used_tokens + tokens > room_tokens:
                yield lead + " | ".join(pieces) + "\n", lead_tokens + used_tokens
                pieces = []
                used_tokens = 0
            pieces.append(piece)
            used_tokens += tokens
    yield lead + " | ".join(pieces) + "\n", lead_tokens + used_tokens


def _field_pieces(label: str, value: str, room_tokens: int) -> Iterator[tuple[str, int]]:
    """Halve a value until each piece fits. Every piece has the label before it, and comes with its count of tokens."""
    if any(base64_runs(value)):
        # Base64 is taken out later. It stays whole, since its halves could be too short to be recognised.
        yield label + value, room_tokens
        return
    if len(value) < _MAX_CHARS_PER_TOKEN * room_tokens:
        tokens = count_tokens(f"{label}{value} |")
        is_too_short_to_split = len(value) <= max(len(label), _UNSPLIT_VALUE_CHARS)
        if tokens <= room_tokens or is_too_short_to_split:
            yield label + value, tokens
            return
    cut = _cut_near_middle(value)
    yield from _field_pieces(label, value[:cut].rstrip(), room_tokens)
    yield from _field_pieces(label, value[cut:].lstrip(), room_tokens)


def _cut_near_middle(value: str) -> int:
    """Prefer the end of a sentence, and then the end of a word."""
    middle = len(value) // 2
    for boundary in (". ", " "):
        position = value.rfind(boundary, middle // 2, middle + middle // 2)
        if position > 0:
            return position + 1
    return middle
