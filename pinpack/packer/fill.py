"""Filling the room that the pins leave: the order in which hits are offered, and which offers are taken."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinpack.core.records import Record
from pinpack.core.tokens import count_tokens
from pinpack.packer.order import adjoin
from pinpack.packer.pieces import Address, Budget, Piece
from pinpack.packer.render import TITLES, also_said, group_of, heading, label, note_of
from pinpack.packer.repeats import SeenTexts, is_quote, is_same_statement

_PROVENANCE_TOKENS = 20
_EXCERPT_TOKENS = 60
# The best sentences of a chunk are taken to hold this much of its value. The rest competes for tokens by itself, so
# strong chunks come whole and weak ones as excerpts.
_EXCERPT_SHARE = 0.75
# Once this many offers in a row haven't fitted, the later ones aren't worth reading from the ledger.
_MOST_MISSES = 24
_LEAST_USEFUL_TOKENS = 8
_LARGEST_BRIEF_TOKENS = 300
# A shorter text that two records share is shown twice, since that costs little more than naming the second.
_LEAST_SHARED_CHARS = 200
# An item's number is not known until all are chosen, so its cost is estimated with this one.
_TYPICAL_CITATION = 10
# An item has a space or a line break before its text, and a line break after it.
_BLANKS_AROUND_TEXT = 2


class Offer(NamedTuple):
    hit: int
    """The hit's place in the ranking."""
    is_excerpt: bool
    value: float
    """The odds for each token."""


def by_value_per_token(odds: Sequence[float], tokens: Sequence[int], least_excerpted_tokens: int) -> list[Offer]:
    """Order hits by their odds of being evidence, for each token. A long one comes as an excerpt, and later whole."""
    size = np.array(tokens)
    is_long = size >= least_excerpted_tokens
    first_share = np.where(is_long, _EXCERPT_SHARE, 1)
    first_tokens = np.where(is_long, _EXCERPT_TOKENS, size) + _PROVENANCE_TOKENS
    rest_share = np.where(is_long, 1 - _EXCERPT_SHARE, 0)
    rest_tokens = np.maximum(size - _EXCERPT_TOKENS, 1)
    share_per_token = np.stack([first_share / first_tokens, rest_share / rest_tokens], axis=1)
    value = np.asarray(odds)[:, None] * share_per_token

    order = np.argsort(-value.ravel(), kind="stable")
    hit, is_rest = np.divmod(order, 2)
    exists = is_long[hit] | (is_rest == 0)
    is_excerpt = is_long[hit] & (is_rest == 0)
    values = value.ravel()[order[exists]]
    return list(map(Offer, hit[exists].tolist(), is_excerpt[exists].tolist(), values.tolist()))


class _Cost(NamedTuple):
    tokens: int
    size: int


class Fill:
    """Takes the pieces that it is offered, as far as they fit by an estimate that errs little.

    A piece that is offered again in a longer form takes the place of the shorter one.
    """

    def __init__(self, room: Budget, in_frame: Iterable[Piece]) -> None:
        self.chosen: dict[Address, Piece] = {}
        self.repeats: set[Address] = set()
        """The chunks that were passed over because the pack has their text."""
        self.has_refused = False
        """Whether any offer didn't fit."""
        room = room.less(TITLES["recalled"])
        self._size = room.size
        self._tokens_left = room.tokens
        self._size_left = math.inf if room.max_size is None else room.max_size
        self._event_tokens_left = room.tokens * room.history_share
        self._seen = SeenTexts(in_frame)
        self._text_costs: dict[Address, _Cost] = {}
        self._last_under_heading: dict[object, Record] = {}
        self._deferred_events: list[Piece] = []
        self._misses = 0
        self._have_passages_stopped = False

    @property
    def is_full(self) -> bool:
        return self._tokens_left < _LEAST_USEFUL_TOKENS or self._misses == _MOST_MISSES

    def offer(self, piece: Piece, *, may_defer: bool = True) -> None:
        is_longer_form = piece.address in self.chosen
        if self.is_full or (piece.is_passage and self._have_passages_stopped):
            return
        if not is_longer_form and not piece.is_outline and self._is_repeat(piece):
            return
        text_cost = self._text_cost(piece)
        cost = self._added_cost(piece, text_cost)
        is_event = piece.record.kind == "event"
        if not self._fits(cost):
            self._misses += 1
            self.has_refused = True
            # No more passages are taken after one that doesn't fit. A larger budget would give their room to this
            # one, and so would lose them. They are still taken if this one is outsized even in its brief form, or if
            # the pack would otherwise stay empty.
            is_outsized = not is_longer_form and cost.tokens > _LARGEST_BRIEF_TOKENS
            if piece.is_passage and self.chosen and not is_outsized:
                self._have_passages_stopped = True
        elif is_event and may_defer and cost.tokens > self._event_tokens_left:
            self._deferred_events.append(piece)
        else:
            self._take(piece, text_cost, cost)

    def finish(self) -> None:
        """Give the room that no other record wanted to the events that were past their share."""
        for piece in self._deferred_events:
            self.offer(piece, may_defer=False)

    def _is_repeat(self, piece: Piece) -> bool:
        """Whether the pack says this already. A long text that is also someone else's is shown once, and names both."""
        original = self._seen.original_of(piece)
        if original is None:
            return False
        if not is_quote(piece) and not is_same_statement(original, piece):
            first = self.chosen.get(original.address)
            # Two records may agree in an excerpt and differ in the rest.
            is_in_part = piece.is_excerpt or original.is_excerpt
            if first is None or is_in_part or first.record.seq == piece.record.seq:
                return False
            if len(piece.text) < _LEAST_SHARED_CHARS:
                return False
            self._name_beside(first, piece.record)
        self.repeats.add(piece.address)
        return True

    def _name_beside(self, first: Piece, record: Record) -> None:
        note = also_said(record, first.names_author)
        if any(note == also_said(other, first.names_author) for other in first.same_words):
            return
        mention = f" ({note})"
        cost = _Cost(count_tokens(mention), self._size(mention))
        if self._fits(cost):
            self.chosen[first.address] = replace(first, same_words=(*first.same_words, record))
            self._spend(cost)

    def _take(self, piece: Piece, text_cost: _Cost, cost: _Cost) -> None:
        record = piece.record
        shorter = self.chosen.get(piece.address)
        self.chosen[piece.address] = replace(piece, same_words=shorter.same_words) if shorter else piece
        self._text_costs[piece.address] = text_cost
        self._seen.add(piece)
        self.repeats.discard(piece.address)
        self._last_under_heading[group_of(record)] = record
        self._last_under_heading[_day_of(record)] = record
        self._spend(cost)
        if record.kind == "event":
            self._event_tokens_left -= cost.tokens
        self._misses = 0

    def _fits(self, cost: _Cost) -> bool:
        return cost.tokens <= self._tokens_left and cost.size <= self._size_left

    def _spend(self, cost: _Cost) -> None:
        self._tokens_left -= cost.tokens
        self._size_left -= cost.size

    def _text_cost(self, piece: Piece) -> _Cost:
        tokens = piece.tokens or count_tokens(piece.text)
        ellipses = sum(piece.elided)
        size = self._size(piece.text) + _BLANKS_AROUND_TEXT + self._size(" …") * ellipses
        return _Cost(tokens + ellipses, size)

    def _added_cost(self, piece: Piece, text_cost: _Cost) -> _Cost:
        """The cost of the text and its provenance, less that of the excerpt whose place it takes."""
        paid = self._text_costs.get(piece.address, _Cost(0, 0))
        lines = self._provenance(piece)
        tokens = text_cost.tokens - paid.tokens + sum(map(count_tokens, lines))
        size = text_cost.size - paid.size + sum(map(self._size, lines))
        return _Cost(tokens, size)

    def _provenance(self, piece: Piece) -> tuple[str, str]:
        """The heading and the label that the piece would add. It adds neither if it extends an item."""
        record = piece.record
        before = self.chosen.get((record.seq, piece.position - 1))
        after = self.chosen.get((record.seq, piece.position + 1))
        if piece.address in self.chosen or (before and adjoin(before, piece)) or (after and adjoin(piece, after)):
            return "", ""
        previous = self._last_under_heading.get(_day_of(record)) or self._last_under_heading.get(group_of(record))
        citations = {piece.link[0]: _TYPICAL_CITATION} if piece.link else {}
        return heading(record, previous), f"[{_TYPICAL_CITATION}] {label(piece, note_of(piece, citations))}:"


def _day_of(record: Record) -> object:
    return group_of(record), record.day, record.thread
