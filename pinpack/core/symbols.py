"""The definitions of a file and the sections of a document, found by name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import groupby

from pinpack.core.blocks import Block, are_adjacent
from pinpack.core.errors import InvalidInput, NotFound, some_of
from pinpack.core.line_ranges import Lines
from pinpack.core.source_code import container_name, defined_name
from pinpack.core.statements import end_of, head_of, statements_of

_IN_CODE = "."
_IN_DOCUMENTS = " > "
_QUALIFIER = re.compile(r"::|->|(?<=\w)[#:]|\.")
_PARAMETERS = re.compile(r"(?<=\w)(?:<[^<>]*>|\(\)$)")
_PLACE_IN_SECTION = re.compile(r", (?:page|slide|table|rows?) [\d-]+$")
_MARKUP = re.compile(r"\]\([^()]*\)|[\[\]`*#]")
_WORD = re.compile(r"\w+")
_CLOSES_A_BLOCK = re.compile(r"[\s)\]};]*(?:end\s*)?")
_MOST_NAME_CHARS = 200


@dataclass(frozen=True, slots=True)
class Symbol:
    """A definition with its members, or a section with its subsections."""

    name: str
    """The name in full, as a pack shows it: `Timeout.as_dict`, or `Payments > Retries`."""
    parts: tuple[str, ...]
    """The same, from the outermost to its own, in the form in which names are compared."""
    indexes: range
    """The indexes of its lines."""
    qualifiers: frozenset[str] = frozenset()
    """The words before its name, and before the names of what it is in. A Go method has its type only there."""
    is_local: bool = False


class Symbols:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._is_code = lines.record.kind == "code"
        self._separator = _IN_CODE if self._is_code else _IN_DOCUMENTS
        self.all = list(self._of_locators())
        if self._is_code:
            self.all = _merged(self.all, list(self._of_statements()))

    def named(self, name: str) -> list[Symbol]:
        """The symbol that a bare or qualified name means, with its overloads. Raises if there is none, or several."""
        key = self._lines.record.key
        found = self._matching(name)
        # A constructor may have the name of its class.
        outer = {symbol.parts for symbol in found}
        found = [symbol for symbol in found if symbol.parts[:-1] not in outer]
        if not found:
            raise NotFound(f"{key} has no symbol or heading {name!r}. {self._advice(name)}")
        if len({symbol.parts for symbol in found}) > 1:
            names = _listed(symbol.name for symbol in found)
            raise InvalidInput(f"{name!r} could be any of {names} in {key}. Give one of these names.")
        return found

    def parts_of(self, name: str) -> tuple[str, ...]:
        if self._is_code:
            parts = _QUALIFIER.split(_PARAMETERS.sub("", name.strip()))
        else:
            parts = _MARKUP.sub("", name).casefold().split(_IN_DOCUMENTS)
        return tuple(part.strip() for part in parts)

    def _matching(self, name: str) -> list[Symbol]:
        """The symbols that fit the name in the strictest way in which any does."""
        wanted = self.parts_of(name)
        by_end = [symbol for symbol in self.all if symbol.parts[-len(wanted) :] == wanted]
        exact = [symbol for symbol in by_end if symbol.parts == wanted]
        not_local = [symbol for symbol in by_end if not symbol.is_local]
        return exact or not_local or by_end or [symbol for symbol in self.all if self._fits_loosely(symbol, wanted)]

    def _fits_loosely(self, symbol: Symbol, wanted: tuple[str, ...]) -> bool:
        if self._is_code:
            return symbol.parts[-1] == wanted[-1] and set(wanted[:-1]) <= symbol.qualifiers.union(symbol.parts)
        # The first words of a heading are enough, such as a release's version without its date.
        pairs = zip(symbol.parts[-len(wanted) :], wanted, strict=False)
        return len(symbol.parts) >= len(wanted) and all(f"{own} ".startswith(f"{start} ") for own, start in pairs)

    def _advice(self, name: str) -> str:
        if not self.all:
            return "It has none; ask for lines."
        wanted = self.parts_of(name[:_MOST_NAME_CHARS])[-1].casefold()
        own_names = [symbol.parts[-1].casefold() for symbol in self.all]
        near = get_close_matches(wanted, set(own_names), n=5)
        near += [own_name for own_name in own_names if wanted in own_name]
        ranks = {own_name: rank for rank, own_name in enumerate(dict.fromkeys(near))}
        pairs = zip(own_names, self.all, strict=True)
        ranked = sorted((ranks[own_name], symbol.name) for own_name, symbol in pairs if own_name in ranks)
        if ranked:
            return f"Near it: {_listed(name for _, name in ranked)}."
        outermost_first = sorted(self.all, key=lambda symbol: len(symbol.parts))
        return f"It has: {_listed(symbol.name for symbol in outermost_first)}."

    def _of_locators(self) -> Iterator[Symbol]:
        """What ingest found. Each run of chunks whose locators begin alike is one symbol."""
        lines = self._lines
        locators = [_PLACE_IN_SECTION.sub("", chunk.locator) for chunk in lines.chunks]
        paths = [locator.split(self._separator) if locator else [] for locator in locators]
        for depth in range(1, max(map(len, paths), default=0) + 1):
            first = 0
            for path, run in groupby(path[:depth] for path in paths):
                after = first + len(list(run))
                if len(path) == depth:
                    name = self._separator.join(path)
                    indexes = lines.covering(lines.chunk_starts[first], lines.chunk_starts[after])
                    yield Symbol(name, self.parts_of(name), self._trimmed(indexes))
                first = after

    def _trimmed(self, indexes: range) -> range:
        """Without blank lines at its ends, or the brace of the class around it, which its last chunk may hold."""
        texts = self._lines.texts
        filled = [index for index in indexes if texts[index].strip()] or [indexes.start]
        indentation = _indentation(texts[filled[0]])
        while _indentation(texts[filled[-1]]) < indentation and _CLOSES_A_BLOCK.fullmatch(texts[filled[-1]]):
            filled.pop()
        return range(filled[0], filled[-1] + 1)

    def _of_statements(self) -> Iterator[Symbol]:
        """What patterns find. Ingest names no constants, no members of small classes, and nothing in some languages."""
        text = self._lines.record.text
        blocks = statements_of(text)
        top = Symbol("", (), range(0))
        # For each block, the definition that its children are in, and whether that is a function.
        scopes: dict[int | None, tuple[Symbol, bool]] = {}
        for number, block in enumerate(blocks):
            outer, is_in_function = scopes.get(block.parent, (top, False))
            scopes[number] = outer, is_in_function
            head = head_of(text, block)
            name = None if block.is_comment else defined_name(head)
            if not name:
                continue
            before, after = _split_at_name(head, name)
            if after.startswith(("?", "!")):
                name += after[0]
            parts = (*outer.parts, name)
            start = blocks[_first_of_definition(text, blocks, number)].start
            end = blocks[_end_of_definition(text, blocks, number, name) - 1].end
            qualifiers = outer.qualifiers.union(_WORD.findall(before))
            symbol = Symbol(_IN_CODE.join(parts), parts, self._lines.covering(start, end), qualifiers, is_in_function)
            scopes[number] = symbol, is_in_function or not container_name(head)
            yield symbol


def _listed(names: Iterable[str]) -> str:
    """The first few names, each once, for a message."""
    return some_of(list(dict.fromkeys(names)))


def _split_at_name(head: str, name: str) -> tuple[str, str]:
    found = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", head)
    return (head[: found.start()], head[found.end() :]) if found else ("", "")


def _first_of_definition(text: str, blocks: Sequence[Block], number: int) -> int:
    """A definition begins with the comments and attributes right above it."""
    first = number
    parent = blocks[number].parent
    for above in reversed(range(number)):
        block = blocks[above]
        if block.parent != parent:
            if block.is_comment and above != parent:
                continue  # It is the rest of a long comment.
            break
        if not are_adjacent(text, block.end, blocks[above + 1].start):
            break
        head = head_of(text, block)
        is_attribute = head.lstrip().startswith("@") and not defined_name(head)
        if not block.is_comment and not is_attribute:
            break
        first = above
    return first


def _end_of_definition(text: str, blocks: list[Block], number: int, name: str) -> int:
    """The block after a definition. A signature, as in Haskell, is followed by equations that begin with its name."""
    end = end_of(blocks, number)
    if not text.startswith(f"{name} :", blocks[number].start):
        return end
    while end < len(blocks) and text.startswith((f"{name} ", f"{name}\n"), blocks[end].start):
        end = end_of(blocks, end)
    return end


def _merged(located: Sequence[Symbol], matched: Sequence[Symbol]) -> list[Symbol]:
    """Where the parser and the patterns found the same definition, the parser's name and lines count."""
    places_by_name: defaultdict[str, list[int]] = defaultdict(list)
    for place, symbol in enumerate(located):
        places_by_name[symbol.parts[-1]].append(place)
    merged = []
    matches: list[list[Symbol]] = [[] for _ in located]
    for symbol in matched:
        same = [place for place in places_by_name[symbol.parts[-1]] if _overlap(located[place].indexes, symbol.indexes)]
        if same:
            matches[same[0]].append(symbol)
        else:
            merged.append(symbol)

    for known, its_matches in zip(located, matches, strict=True):
        if len(its_matches) == 1:
            merged.append(replace(known, qualifiers=its_matches[0].qualifiers))
            continue
        # Neighbours of one name share a locator, as two types' methods do in Go. Their qualifiers tell them apart.
        merged.append(known)
        for symbol in its_matches:
            merged.append(replace(known, indexes=_overlap(known.indexes, symbol.indexes), qualifiers=symbol.qualifiers))
    return sorted(merged, key=lambda symbol: symbol.indexes.start)


def _overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
