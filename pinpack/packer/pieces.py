"""The values that pass between the packer's steps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from pinpack.core.fates import Fate
from pinpack.core.links import WHOLE
from pinpack.core.records import Record
from pinpack.core.tokens import count_tokens
from pinpack.packer.notices import Notice
from pinpack.packer.pack import Block, Item

Address = tuple[int, int]
"""A chunk's `seq` and position."""


@dataclass(frozen=True, slots=True)
class Budget:
    tokens: int
    max_size: int | None = None
    size: Callable[[str], int] = len
    """What `max_size` limits: a text's characters, or its bytes."""
    history_share: float = 1.0
    """The largest share of the fill that events take while other records compete for it."""

    def holds(self, text: str) -> bool:
        if self.max_size is not None and self.size(text) > self.max_size:
            return False
        return count_tokens(text) <= self.tokens

    def less(self, text: str) -> "Budget":
        """What is left of the budget beside `text`."""
        max_size = None if self.max_size is None else self.max_size - self.size(text)
        return replace(self, tokens=self.tokens - count_tokens(text), max_size=max_size)

    def share(self, share: float) -> "Budget":
        max_size = None if self.max_size is None else int(self.max_size * share)
        return replace(self, tokens=int(self.tokens * share), max_size=max_size)


@dataclass(frozen=True, slots=True)
class Piece:
    """Text from one record: an excerpt of a chunk, a chunk, or the whole record."""

    record: Record
    text: str
    position: int = 0
    locator: str = ""
    line: int | None = None
    score: float | None = None
    tokens: int | None = None
    """The text's length in o200k tokens, where the ledger has counted them."""
    cut: bool = False
    """The piece is the start of a pin that is larger than the budget."""
    is_abridged: bool = False
    """The piece is the start and the end of a pin. Its text has a mark between the two."""
    elided: tuple[bool, bool] = (False, False)
    """Whether some of the chunk is left out before the text, and after it."""
    link: tuple[int, str] | None = None
    """The `seq` of the record whose link led to the piece, and what the link is."""
    is_record: bool = False
    """The piece is all of its record, whatever its `position`."""
    is_quote: bool = False
    """The text is a mail's quote of another mail."""
    is_passage: bool = False
    """The piece is a definition, a section or a mail's own words. The next four fields are for such pieces."""
    is_outline: bool = False
    """Some of the passage is left out."""
    last_line: int | None = None
    whole_chunks: tuple[int, ...] = ()
    partial_chunks: tuple[int, ...] = ()
    names_author: bool = True
    """False for a file under version control, whose record has only the author of its last commit."""
    same_words: tuple[Record, ...] = ()
    """Other records that have this very text."""
    shown_metadata: str = ""
    """The fields that the request asks to see in the label, as JSON."""

    @property
    def address(self) -> Address:
        return self.record.seq, self.position

    @property
    def is_excerpt(self) -> bool:
        return self.is_outline or any(self.elided)

    def shown_chunks(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The positions of the chunks that the piece shows whole, and of those that it shows in part."""
        if self.is_passage:
            return self.whole_chunks, self.partial_chunks
        if self.is_record:
            return (WHOLE,), ()
        return ((), (self.position,)) if self.is_excerpt else ((self.position,), ())


@dataclass(frozen=True, slots=True)
class Earlier:
    """What the packs before a follow-up have shown."""

    citations: int = 0
    """The highest citation number that they used."""
    leading: frozenset[int] = frozenset()
    """The `seq` of each pin and standing record."""
    abridged: frozenset[int] = frozenset()
    """The `seq` of each pin whose middle was cut. These are not in `leading`, so recall can show the rest."""
    chunks: frozenset[Address] = frozenset()
    excerpts: frozenset[Address] = frozenset()
    notices: tuple[Notice, ...] = ()
    """What has become of their items. The follow-up must say all of these."""

    def has(self, piece: Piece) -> bool:
        seq = piece.record.seq
        if seq in self.leading or (seq, WHOLE) in self.chunks:
            return True
        whole, partial = piece.shown_chunks()
        if not all((seq, position) in self.chunks for position in whole):
            return False
        return all((seq, position) in self.chunks or (seq, position) in self.excerpts for position in partial)


@dataclass(frozen=True, slots=True)
class Entry:
    """An item, with the pieces that it was made of and its stretch of the pack's text."""

    item: Item
    pieces: tuple[Piece, ...]
    text: str


@dataclass(frozen=True, slots=True)
class Layout:
    """A pack's text, or a part of it, with what that text cites and says."""

    blocks: tuple[Block, ...] = ()
    entries: tuple[Entry, ...] = ()
    notices: tuple[Notice, ...] = ()
    fates: Mapping[Address, Fate] = field(default_factory=dict)
    """What became of the recalled chunks, other than those for which there was no room."""
    has_room_to_spare: bool = False
    """The fill took all that it was offered."""

    def __add__(self, other: "Layout") -> "Layout":
        return Layout(
            blocks=self.blocks + other.blocks,
            entries=self.entries + other.entries,
            notices=self.notices + other.notices,
            fates={**self.fates, **other.fates},
        )

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks)

    @property
    def items(self) -> list[Item]:
        return [entry.item for entry in self.entries]

    @property
    def whole_records(self) -> set[int]:
        """The `seq` of each pin and standing record that recall has nothing to add to."""
        leading = (entry for entry in self.entries if entry.item.section != "recalled")
        return {entry.item.seq for entry in leading if not entry.pieces[0].is_abridged}
