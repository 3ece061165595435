"""Telling when a piece only repeats what a pack holds already."""

from collections.abc import Iterable

from pinpack.core.reserved_keys import telling_key
from pinpack.packer.pieces import Piece

# A shorter quote, such as "Yes", stands inside other texts without being taken from them.
_LEAST_QUOTED_CHARS = 40


class SeenTexts:
    """The pieces of a pack, by their text. Case, spacing and quote marks make no difference."""

    def __init__(self, pieces: Iterable[Piece]) -> None:
        self._by_text: dict[str, list[Piece]] = {}
        for piece in pieces:
            self.add(piece)

    def add(self, piece: Piece) -> None:
        self._by_text.setdefault(_normalised(piece.text), []).append(piece)

    def original_of(self, piece: Piece) -> Piece | None:
        """The piece that has the same text, or that this one quotes.

        Only a quote repeats a text by lying inside it: "restart it" lies inside "never restart it".
        """
        text = _normalised(piece.text)
        if text in self._by_text:
            same = self._by_text[text]
            return next((other for other in same if is_same_statement(other, piece)), same[0])
        if is_quote(piece) and len(text) >= _LEAST_QUOTED_CHARS:
            return next((same[0] for seen, same in self._by_text.items() if text in seen), None)
        return None


def is_quote(piece: Piece) -> bool:
    return piece.is_quote or all(line.startswith(">") for line in piece.text.strip().split("\n"))


def is_same_statement(first: Piece, second: Piece) -> bool:
    """Whether both have the same author, day and subject, so that the same words in the second add nothing."""
    return _provenance(first) == _provenance(second)


def _provenance(piece: Piece) -> tuple[object, ...]:
    record = piece.record
    key = telling_key(record.key, record.thread, record.title)
    return record.author, record.day, record.title, key, piece.locator, piece.shown_metadata


def _normalised(text: str) -> str:
    if ">" in text:
        text = " ".join(line.lstrip("> ") for line in text.split("\n"))
    return " ".join(text.casefold().split())
