"""Blocks: the stretches of a text that are shown whole or not at all, and what each needs beside it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

_PART_CHARS = 400


@dataclass(slots=True)
class Block:
    """A statement, a comment, a paragraph or a sentence. Other blocks are named by their place in the list."""

    start: int
    end: int
    parent: int | None = None
    needs: list[int] = field(default_factory=list)
    """The blocks that must be shown with it, other than its parent: its closing brace, or the `if` of an `else`."""
    is_comment: bool = False
    decorator_chars: int = 0
    """The length of the decorators that it begins with."""
    continues: bool = False
    """It is a later sentence of a long paragraph."""

    @property
    def chars(self) -> int:
        return self.end - self.start


class Stretch(NamedTuple):
    start: int
    end: int


def lines_of(text: str, start: int, end: int) -> Iterator[Stretch]:
    """The lines that are not blank, each with its indentation and without the white space at its end."""
    for line in text[start:end].split("\n"):
        chars = len(line.rstrip())
        if chars:
            yield Stretch(start, start + chars)
        start += len(line) + 1


def indentation_of(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


def are_adjacent(text: str, end: int, start: int) -> bool:
    """Whether no blank line lies between the end of one stretch and the start of the next."""
    return text.count("\n", end, start) <= 1


def parts_of(text: str, start: int, end: int) -> list[Stretch]:
    """Cut a stretch that is too long to show whole: at its blank lines, and between lines where that is not enough."""
    parts: list[Stretch] = []
    for line in lines_of(text, start, end):
        if parts and line.end - parts[-1].start <= _PART_CHARS and are_adjacent(text, parts[-1].end, line.start):
            parts[-1] = Stretch(parts[-1].start, line.end)
        else:
            parts += _parts_of_line(text, *line)
    return parts


def add_enclosed(blocks: list[Block], text: str, whole: Block) -> None:
    """Add a long string, comment or fence in parts. The first part opens it, and needs the line that closes it."""
    last_line = text.rfind("\n", whole.start, whole.end) + 1
    has_closing_line = last_line > whole.start and not any(map(str.isalnum, text[last_line : whole.end]))
    if has_closing_line:
        parts = parts_of(text, whole.start, last_line) + parts_of(text, last_line, whole.end)
    else:
        parts = parts_of(text, whole.start, whole.end)
    first = len(blocks)
    blocks.append(replace(whole, end=parts[0].end))
    blocks += [Block(*part, parent=first, is_comment=whole.is_comment) for part in parts[1:]]
    if has_closing_line:
        blocks[first].needs.append(len(blocks) - 1)


def blocks_among(blocks: list[Block], kept: range) -> list[Block]:
    """The blocks in a range, numbered anew. They lose their ties to the others."""
    if len(kept) == len(blocks):
        return blocks
    renumbered = []
    for block in blocks[kept.start : kept.stop]:
        parent = block.parent - kept.start if block.parent is not None and block.parent in kept else None
        needs = [number - kept.start for number in block.needs if number in kept]
        renumbered.append(replace(block, parent=parent, needs=needs))
    return renumbered


def _parts_of_line(text: str, start: int, end: int) -> Iterator[Stretch]:
    while end - start > _PART_CHARS:
        space = text.rfind(" ", start + _PART_CHARS // 2, start + _PART_CHARS)
        cut = space if space >= 0 else start + _PART_CHARS
        yield from lines_of(text, start, cut)
        start = cut + 1 if space >= 0 else cut
    yield Stretch(start, end)
