"""The passage around a hit in code: the definition that ingest found there, or else one that its statements show."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from pinpack.core.blocks import Block, Stretch, are_adjacent, blocks_among
from pinpack.core.source_code import container_name, defined_name, function_name
from pinpack.core.statements import end_of, head_of, is_closer, statements_of
from pinpack.packing.record_text import LONGEST_REACH_CHUNKS, Passage, RecordText, ValueOf

# Code without locators is read this many chunks to each side of a hit, and further only if the definition goes on.
_REACHES = (3, 12, LONGEST_REACH_CHUNKS)
# A class, a module or a table that is longer than this is searched for the member that matches.
_LONGEST_UNOPENED_CHARS = 1600
# Statements up to this long that define no function or type come with their neighbours.
_LONGEST_LOOSE_CHARS = 400
# The search for a member goes at most this many levels into classes and modules that lie within each other.
_MOST_OPENED_LEVELS = 8
_FENCE = '"""'

_ATTRIBUTE = re.compile(r"\s*+@(?:doc|spec|impl|deprecated|tag|typedoc)\b")
_IMPORT = re.compile(
    r"\s*+(?:(?:pub )?use |import\b|from \S++ import |using [\w. ]++;|package |namespace [\w.\\]++;|#\s*+include\b"
    r"|require(?:_relative)? |alias [A-Z]|extern crate |<\?php|['\"]use strict|\{-# LANGUAGE|#!/"
    r"|(?:const|var|let|local) [^=]{1,80}= ?(?:require\b|@import\())"
)
_LICENCE = re.compile(r"(?i)copyright\b|\(c\) |SPDX-License|licensed (?:under|to)|permission is hereby granted")


class _Unit(NamedTuple):
    """A statement with its comment and its body, or all the clauses of one function."""

    numbers: range
    head: int
    """The number of the block with the statement's first line, such as a function's signature."""
    name: str | None
    start: int
    end: int


def definition_at(source: RecordText, hit: int, names: Collection[str], value_of: ValueOf) -> Passage | None:
    symbol = source.chunks[hit].locator
    run = source.run_around(hit, lambda locator: locator == symbol)
    passage = _symbol_at(source, hit, run, names) if symbol else None
    if passage:
        return passage
    for reach in _REACHES:
        window = source.window(run, hit, reach, _FENCE)
        search = _Search(source, hit, window, names)
        units = search.best_units(value_of)
        if not units or search.holds_all_of(units, source.stretch_of(run)):
            break
    return search.passage_of(units) if units else search.import_line(value_of)


def _symbol_at(source: RecordText, hit: int, run: range, names: Collection[str]) -> Passage | None:
    """The definition that the hit's locator names. None if the hit lies between its members, or far down in it."""
    symbol = source.chunks[hit].locator
    with_members = source.run_around(hit, lambda locator: locator == symbol or locator.startswith(f"{symbol}."))
    is_named = symbol.rpartition(".")[2] in names
    if is_named and not source.is_taken(*source.stretch_of(with_members)):
        run = with_members
    if run.start > with_members.start or hit - run.start >= LONGEST_REACH_CHUNKS:
        return None
    near = run[:LONGEST_REACH_CHUNKS]
    blocks = _without_stray_closers(source.text, statements_of(source.text, *source.stretch_of(near)))
    return Passage(source, blocks, symbol, is_cut=(False, near.stop < with_members.stop))


def _without_stray_closers(text: str, blocks: list[Block]) -> list[Block]:
    """Ingest leaves the brace that closes a class with its last method."""
    end = len(blocks)
    while end > 1 and blocks[end - 1].parent is None and _is_stray_closer(text, blocks[end - 1]):
        end -= 1
    return blocks[:end]


def _is_stray_closer(text: str, block: Block) -> bool:
    return not block.needs and is_closer(head_of(text, block))


class _Search:
    """The statements near a hit whose chunk is not one definition, and the search for the best of them."""

    def __init__(self, source: RecordText, hit: int, window: Stretch, names: Collection[str]) -> None:
        self._source = source
        self._text = source.text
        self._symbol = source.chunks[hit].locator
        self._chunk = source.stretch_of_chunk(hit)
        self._window = window
        self._names = names
        self._blocks = statements_of(source.text, *window)
        units = self._units_in_chunk(range(len(self._blocks)), most_levels=_MOST_OPENED_LEVELS)
        self._units = [unit for unit in units if not source.is_taken(unit.start, unit.end)]

    def best_units(self, value_of: ValueOf) -> list[_Unit]:
        """The unit that matches best. A short statement, such as a constant, comes with those around it."""
        units = [unit for unit in self._units if not self._is_preamble(unit)]
        if not units:
            return []
        best = max(units, key=lambda unit: self._value(unit, value_of))
        if not self._is_loose(best):
            return [best]
        first = last = units.index(best)
        while first > 0 and self._go_together(units[first - 1], units[first]):
            first -= 1
        while last + 1 < len(units) and self._go_together(units[last], units[last + 1]):
            last += 1
        return units[first : last + 1]

    def holds_all_of(self, units: list[_Unit], run: Stretch) -> bool:
        """Whether a wider window would show no more of these units, and no function that they lie in."""
        head = self._head(units[0].head)
        is_outermost = not head[:1].isspace() or function_name(head) is not None
        has_code_before = any(not block.is_comment for block in self._blocks[1 : units[0].numbers.start])
        has_start = self._window.start <= run.start or (is_outermost and has_code_before)
        has_end = self._window.end >= run.end or units[-1].numbers.stop + 1 < len(self._blocks)
        return has_start and has_end

    def passage_of(self, units: list[_Unit]) -> Passage:
        numbers = range(units[0].numbers.start, units[-1].numbers.stop)
        name = units[0].name if len(units) == 1 else None
        locator = self._symbol
        if name and name != locator.rpartition(".")[2]:
            locator = f"{locator}.{name}" if locator else name
        is_cut = any(needed >= numbers.stop for needed in self._blocks[units[0].head].needs)
        return Passage(self._source, blocks_among(self._blocks, numbers), locator, is_cut=(False, is_cut))

    def import_line(self, value_of: ValueOf) -> Passage | None:
        """All that is shown of a chunk of imports and licence: the import that matches best, if any matches."""
        imports = [self._blocks[unit.head] for unit in self._units if _IMPORT.match(self._head(unit.head))]
        values = [value_of(self._text[block.start : block.end]) for block in imports]
        if not any(values):
            return None
        best = imports[values.index(max(values))]
        return Passage(self._source, [Block(best.start, best.end)], self._symbol)

    def _units_in_chunk(self, among: range, most_levels: int) -> Iterator[_Unit]:
        """The units that touch the hit's chunk. A long one that is no function gives its opening and its members."""
        for unit in self._units_among(among):
            if not self._touches_chunk(unit):
                continue
            if most_levels == 0 or not self._should_open(unit):
                yield unit
                continue
            body = unit.head + 1
            while body < unit.numbers.stop and self._is_docstring_of(unit, body):
                body += 1
            opening = self._unit(range(unit.numbers.start, body), unit.head)
            if self._touches_chunk(opening):
                yield opening
            yield from self._units_in_chunk(range(body, unit.numbers.stop), most_levels - 1)

    def _units_among(self, among: range) -> list[_Unit]:
        units: list[_Unit] = []
        first = number = among.start
        while number < among.stop:
            after = min(end_of(self._blocks, number), among.stop)
            if after < among.stop and self._leads_in(number, after):
                number = after
                continue
            unit = self._unit(range(first, after), number)
            if units and self._is_clause_of(units[-1], unit):
                units[-1] = units[-1]._replace(numbers=range(units[-1].numbers.start, after), end=unit.end)
            elif not is_closer(self._head(number)):
                units.append(unit)
            first = number = after
        return units

    def _unit(self, numbers: range, head: int) -> _Unit:
        name = None if self._blocks[head].is_comment else defined_name(self._head(head))
        return _Unit(numbers, head, name, self._blocks[numbers.start].start, self._blocks[numbers[-1]].end)

    def _head(self, number: int) -> str:
        return head_of(self._text, self._blocks[number])

    def _leads_in(self, number: int, after: int) -> bool:
        """Whether a comment or an attribute belongs to the statement after it."""
        if _ATTRIBUTE.match(self._head(number)):
            return True
        if not self._blocks[number].is_comment or self._is_licence(number):
            return False
        is_doc_comment = self._head(number).lstrip().startswith("/**") and not self._blocks[after].is_comment
        return is_doc_comment or are_adjacent(self._text, self._blocks[after - 1].end, self._blocks[after].start)

    def _is_clause_of(self, function: _Unit, unit: _Unit) -> bool:
        """Elixir repeats a function's head for each clause. Haskell begins each with the name, and may add a pragma."""
        if function.name is None or function.numbers.stop != unit.numbers.start:
            return False
        words = self._head(unit.head).replace("'", "").split(maxsplit=3)
        if words[:1] == ["{-#"]:
            return function.name in words
        return unit.name == function.name or words[:1] == [function.name]

    def _is_docstring_of(self, unit: _Unit, number: int) -> bool:
        block = self._blocks[number]
        is_later_part = block.parent != unit.head
        opens_string = self._head(number).lstrip().startswith((_FENCE, "@moduledoc"))
        return block.is_comment and (is_later_part or (opens_string and number == unit.head + 1))

    def _should_open(self, unit: _Unit) -> bool:
        chars = unit.end - unit.start
        if chars <= _LONGEST_UNOPENED_CHARS or self._blocks[unit.head].is_comment:
            return False
        if unit.name in self._names and not self._source.is_taken(unit.start, unit.end):
            return False
        return function_name(self._head(unit.head)) is None

    def _touches_chunk(self, unit: _Unit) -> bool:
        return unit.start < self._chunk.end and self._chunk.start < unit.end

    def _value(self, unit: _Unit, value_of: ValueOf) -> tuple[bool, float]:
        """A match in the name counts twice. Among equals, the unit that fills most of the chunk is the best."""
        in_chunk = self._text[max(self._chunk.start, unit.start) : min(self._chunk.end, unit.end)]
        share = len(in_chunk) / (self._chunk.end - self._chunk.start)
        match_value = value_of(in_chunk) + value_of(unit.name or "")
        return unit.name in self._names, match_value + share / 10

    def _is_preamble(self, unit: _Unit) -> bool:
        is_import = _IMPORT.match(self._head(unit.head)) is not None
        has_comment = unit.numbers.start < unit.head
        return (is_import and not has_comment) or self._is_licence(unit.head)

    def _is_licence(self, number: int) -> bool:
        block = self._blocks[number]
        is_near_top = self._source.first_position + self._source.chunk_at(block.start) <= 1
        return block.is_comment and is_near_top and _LICENCE.search(self._text, block.start, block.end) is not None

    def _is_loose(self, unit: _Unit) -> bool:
        head = self._head(unit.head)
        return unit.end - unit.start <= _LONGEST_LOOSE_CHARS and not function_name(head) and not container_name(head)

    def _go_together(self, unit: _Unit, following: _Unit) -> bool:
        return unit.numbers.stop == following.numbers.start and self._is_loose(unit) and self._is_loose(following)
