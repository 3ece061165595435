"""The text of a pack's pins, standing records and hits, read from the ledger with access checked once more."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from pinpack.core.records import Record
from pinpack.ledger.read import ReadTransaction
from pinpack.packer.assemble import Frame, frame_of
from pinpack.packer.fill import Fill
from pinpack.packer.notices import DEGRADED, INDEX_UNAVAILABLE, NOTHING_RELEVANT, WEAK_MATCHES, Notice, missing_words
from pinpack.packer.pieces import Piece
from pinpack.packing.follow_ups import News
from pinpack.packing.offers import offers_of
from pinpack.packing.pins import read_pins
from pinpack.packing.request import PackRequest
from pinpack.packing.unsearched import asks_for_the_newest, newest_matches, reasons_about
from pinpack.retrieval.query import Hit, Recall

# A pack whose hits are unlikely to answer its query gives them no more than this.
_DOUBTFUL_TOKENS = 290


@dataclass(frozen=True, slots=True)
class Pieces:
    frame: Frame
    fill: Fill | None
    """None when the pack has no recalled section."""
    next_min_seq: int | None


def read_pieces(
    ledger: ReadTransaction,
    request: PackRequest,
    news: News,
    recall: Recall | None,
    hits: Sequence[Hit],
    warnings: Sequence[Notice] = (),
) -> Pieces:
    history_share = ledger.rules_then.history_share if request.history_share is None else request.history_share
    budget = replace(request.budget, history_share=history_share)
    standing = [request.labelled(Piece(record, record.text)) for record in ledger.standing(request.run)]
    pins = read_pins(ledger, request, budget, news.earlier, standing, hits)
    pinned = {piece.record.seq for piece in pins.pieces}

    def waits(record: Record) -> bool:
        """A pin that is due on a later page is not shown ahead of its turn."""
        return request.overflow == "page" and pins.next_min_seq is not None and request.pins(record)

    unpinned = [piece for piece in standing if piece.record.seq not in pinned and not waits(piece.record)]
    frame = frame_of(pins, unpinned, budget)
    for warning in warnings:
        frame = frame.with_notice(warning)

    linked = [*news.successors, *reasons_about(ledger, request)]
    is_listing = asks_for_the_newest(request)
    if not request.query.strip() and not linked and not is_listing:
        return Pieces(frame, None, pins.next_min_seq)
    if recall is None:
        return Pieces(frame.with_notice(INDEX_UNAVAILABLE), None, pins.next_min_seq)
    if recall.degraded:
        frame = frame.with_notice(DEGRADED)
        if DEGRADED not in frame.notices:  # Degraded recall is never shown without its warning.
            return Pieces(frame, None, pins.next_min_seq)

    found = newest_matches(ledger, request) if is_listing else offers_of(ledger, request, recall, hits)
    offers = (request.labelled(piece) for piece in chain(linked, found) if not waits(piece.record))
    first = next(offers, None)
    if first is None and not is_listing:
        frame = frame.with_notice(NOTHING_RELEVANT)
    elif recall.is_doubtful:
        frame = frame.with_notice(WEAK_MATCHES)
    if recall.missing_words and (first is None or recall.is_doubtful):
        frame = frame.with_notice(missing_words(recall.missing_words, request.query))
    if first is None:
        return Pieces(frame, None, pins.next_min_seq)
    most_tokens = _DOUBTFUL_TOKENS if recall.is_doubtful and not linked else None
    fill = _fill(frame, chain([first], offers), most_tokens)
    return Pieces(frame, fill, pins.next_min_seq)


def _fill(frame: Frame, offers: Iterator[Piece], most_tokens: int | None) -> Fill:
    """Hand pieces to the packer until it has no more room."""
    fill = frame.start_fill(most_tokens)
    in_frame = frame.head.whole_records
    abridged = {entry.item.seq: entry.item.text for entry in frame.head.entries if entry.pieces[0].is_abridged}
    for piece in offers:
        seq = piece.record.seq
        if seq not in in_frame and piece.text.strip() not in abridged.get(seq, ""):
            fill.offer(piece)
        if fill.is_full:
            break
    fill.finish()
    return fill
