"""What a sheet shows beyond its cells' values. calamine reads only those, so each format has a reader for the rest."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pinpack.ingest.formats.markup.list_labels import letters

Position = tuple[int, int]
"""A cell's row and column, from 0."""


class Comment(NamedTuple):
    position: Position
    text: str
    author: str | None


@dataclass(slots=True)
class SheetDetails:
    shown: dict[Position, str] = field(default_factory=dict)
    """The text of the cells whose value alone would say something else."""
    struck: set[Position] = field(default_factory=set)
    comments: list[Comment] = field(default_factory=list)
    text_boxes: list[str] = field(default_factory=list)


def address_of(position: Position) -> str:
    row, column = position
    return f"{letters(column + 1).upper()}{row + 1}"
