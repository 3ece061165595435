"""The text of a pack's pins, standing records and hits, read from the ledger with access checked once more."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from pinpack.ledger.read import ReadTransaction
from pinpack.packer.assemble import Frame, frame_of
from pinpack.packer.fill import Fill
from pinpack.packer.notices import DEGRADED, INDEX_UNAVAILABLE, NOTHING_RELEVANT, WEAK_MATCHES, missing_words
from pinpack.packer.pieces import Budget, Earlier, Piece
from pinpack.packer.pins import Pins, all_pins, page_of_pins
from pinpack.packing.follow_ups import News
from pinpack.packing.offers import offers_of
from pinpack.packing.request import PackRequest
from pinpack.retrieval.query import Hit, Recall

_FIRST_PINS = 16
# A pack whose hits are unlikely to answer its query gives them no more than this.
_DOUBTFUL_TOKENS = 290


@dataclass(frozen=True, slots=True)
class Pieces:
    frame: Frame
    fill: Fill | None
    """None when the pack has no recalled section."""
    next_min_seq: int | None


def read_pieces(
    ledger: ReadTransaction, request: PackRequest, news: News, recall: Recall | None, hits: Sequence[Hit]
) -> Pieces:
    history_share = ledger.rules_then.history_share if request.history_share is None else request.history_share
    budget = replace(request.budget, history_share=history_share)
    pins = _read_pins(ledger, request, budget, news.earlier)
    standing = [record for record in ledger.standing(request.run) if not request.pins(record)]
    frame = frame_of(pins, standing, budget)

    if not request.query.strip() and not news.successors:
        return Pieces(frame, None, pins.next_min_seq)
    if recall is None:
        return Pieces(frame.with_notice(INDEX_UNAVAILABLE), None, pins.next_min_seq)
    if recall.degraded:
        frame = frame.with_notice(DEGRADED)
        if DEGRADED not in frame.notices:  # Degraded recall is never shown without its warning.
            return Pieces(frame, None, pins.next_min_seq)

    offers: Iterator[Piece] = chain(news.successors, offers_of(ledger, request, recall, hits))
    if pins.next_min_seq is not None:
        # A pin that waits on a later page is not recalled ahead of its turn.
        offers = (piece for piece in offers if not request.pins(piece.record))
    first = next(offers, None)
    if first is None:
        frame = frame.with_notice(NOTHING_RELEVANT)
    elif recall.is_doubtful:
        frame = frame.with_notice(WEAK_MATCHES)
    if recall.missing_words and (first is None or recall.is_doubtful):
        frame = frame.with_notice(missing_words(recall.missing_words, request.query))
    if first is None:
        return Pieces(frame, None, pins.next_min_seq)
    most_tokens = _DOUBTFUL_TOKENS if recall.is_doubtful and not news.successors else None
    fill = _fill(frame, chain([first], offers), most_tokens)
    return Pieces(frame, fill, pins.next_min_seq)


def _read_pins(ledger: ReadTransaction, request: PackRequest, budget: Budget, earlier: Earlier) -> Pins:
    records = () if request.min_seq is None else ledger.pins(request.min_seq, request.run)
    unread = (Piece(record, record.text) for record in records if record.seq not in earlier.leading)
    if request.overflow == "error":
        return all_pins(list(unread), budget, earlier)
    # The pins are read in batches that double, so that a page costs the same however many pins follow it.
    pieces: list[Piece] = []
    while True:
        batch = list(islice(unread, max(len(pieces), _FIRST_PINS)))
        if not batch:
            return all_pins(pieces, budget, earlier)
        pieces += batch
        if not budget.holds(Pins(earlier, pieces).bare_text):
            return page_of_pins(pieces, budget, earlier)


def _fill(frame: Frame, offers: Iterator[Piece], most_tokens: int | None) -> Fill:
    """Hand pieces to the packer until it has no more room."""
    fill = frame.start_fill(most_tokens)
    in_frame = {item.seq for item in frame.head.items}
    for piece in offers:
        if piece.record.seq not in in_frame:
            fill.offer(piece)
        if fill.is_full:
            break
    fill.finish()
    return fill
