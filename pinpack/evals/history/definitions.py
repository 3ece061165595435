"""The definitions in a file: functions, methods, and the lines of a class or type that are in none of those."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from pinpack.core.records import Draft, Span
from pinpack.core.source_code import function_name
from pinpack.core.statements import end_of, head_of, statements_of
from pinpack.ingest.formats.protocol import SourceFile, Unreadable, Unsupported
from pinpack.ingest.formats.registry import read_file

log = logging.getLogger("pinpack")

# Ingest gives the line that closes a class to its last member. Such lines are ignored, so that a member doesn't count
# as changed when another is added after it.
_ONLY_CLOSES = re.compile(r"\s*(?:[})\];]*|end)\s*")
_TEST = re.compile(r"(?:^|\.)(?:tests?(?:[._]|$)|[Tt]est[A-Z])")


@dataclass(frozen=True, slots=True)
class Definition:
    symbol: str
    start: int
    end: int
    """This and `start` are lines, from 1 and inclusive."""
    code: str
    """Its text without white space, so that a definition which was only moved or laid out anew is the same."""

    @property
    def is_test(self) -> bool:
        """Some languages keep tests in the file that they test."""
        return bool(_TEST.search(self.symbol)) or "#[test]" in self.code or "#[cfg(test)]" in self.code


def definitions_in(path: str, content: bytes, scratch: Path) -> list[Definition]:
    """The file is read as ingest reads it, from a copy in the folder `scratch`. One that it can't read has none."""
    copy = scratch / f"file{PurePosixPath(path).suffix}"
    copy.write_bytes(content)
    try:
        parts = list(read_file(SourceFile(copy, path, key=path, source="", time=datetime.fromtimestamp(0, UTC))))
    except (Unreadable, Unsupported) as error:
        log.debug("A file can't be read, so it labels no definitions: %s.", type(error).__name__)
        return []
    definitions = []
    for draft in parts:
        if isinstance(draft, Draft):
            stretches = list(_by_grammar(draft.text, draft.spans)) or _by_patterns(draft.text)
            definitions += [_definition(draft.text, *stretch) for stretch in stretches]
    return [definition for definition in definitions if definition.code]


def _by_grammar(text: str, spans: Sequence[Span]) -> Iterator[tuple[str, int, int]]:
    """Each definition's symbol, and its offsets in the text."""
    ends = [*(span.start for span in spans[1:]), len(text)]
    for span, end in zip(spans, ends, strict=False):
        if span.locator:
            yield span.locator, span.start, end


def _by_patterns(text: str) -> Iterator[tuple[str, int, int]]:
    """The same for a language that has no grammar here. Only functions are found."""
    blocks = statements_of(text)
    number = 0
    while number < len(blocks):
        name = None if blocks[number].is_comment else function_name(head_of(text, blocks[number]))
        if name is None:
            number += 1
            continue
        after = end_of(blocks, number)
        while after < len(blocks) and text.startswith(f"{name} ", blocks[after].start):
            after = end_of(blocks, after)  # In Haskell, the equations follow the signature.
        yield name, blocks[number].start, blocks[after - 1].end
        number = after


def _definition(text: str, symbol: str, start: int, end: int) -> Definition:
    lines = text[start:end].rstrip().split("\n")
    first_line = text.count("\n", 0, start) + 1
    code = "".join("".join(line.split()) for line in lines if not _ONLY_CLOSES.fullmatch(line))
    return Definition(symbol, first_line, first_line + len(lines) - 1, code)
