"""Reading the pins that a request asks for: all of them, the oldest page, or the newest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from pinpack.core.records import Record
from pinpack.core.sessions import is_prompt
from pinpack.core.tokens import count_tokens
from pinpack.ledger.read import ReadTransaction
from pinpack.packer.assemble import room_beside_standing
from pinpack.packer.newest_pins import abridged, newest_pins, room_for_one_pin
from pinpack.packer.notices import MOST_COUNTED_PINS
from pinpack.packer.pieces import Budget, Earlier, Piece
from pinpack.packer.pins import Pins, all_pins, page_of_pins
from pinpack.packing.request import PackRequest
from pinpack.packing.unsearched import asks_for_the_newest
from pinpack.retrieval.query import Hit

_FIRST_PINS = 16
_PAGE_PINS = 64
# Beside a query, the newest pins get this share of what the standing records leave.
_SHARE_OF_NEWEST = 0.6


def read_pins(
    ledger: ReadTransaction,
    request: PackRequest,
    budget: Budget,
    earlier: Earlier,
    standing: Sequence[Piece],
    hits: Sequence[Hit],
) -> Pins:
    if request.overflow == "newest":
        return _newest(ledger, request, budget, earlier, standing, hits)
    unseen = (request.labelled(Piece(record, record.text)) for record in _unseen(ledger, request, earlier))
    if request.overflow == "page":
        return _oldest(unseen, budget, earlier)
    return all_pins(list(unseen), budget, earlier)


def _unseen(ledger: ReadTransaction, request: PackRequest, earlier: Earlier) -> Iterator[Record]:
    """For `overflow="newest"` they come newest first and without their text, since most are only counted."""
    if request.min_seq is None:
        return
    is_newest = request.overflow == "newest"
    skipped = request.skip_pins or ()
    pins = ledger.pins(
        request.min_seq, request.run, ingested="ingested" not in skipped, newest_first=is_newest, text=not is_newest
    )
    for record in pins:
        is_seen = record.seq in earlier.leading or (is_newest and record.seq in earlier.abridged)
        if not is_seen and not ("prompts" in skipped and is_prompt(record)):
            yield record


def _oldest(unseen: Iterator[Piece], budget: Budget, earlier: Earlier) -> Pins:
    """The pins are read in batches that double, so that a page costs the same however many pins follow it."""
    pieces: list[Piece] = []
    while True:
        batch = list(islice(unseen, max(len(pieces), _FIRST_PINS)))
        if not batch:
            return all_pins(pieces, budget, earlier)
        pieces += batch
        if not budget.holds(Pins(earlier, pieces).bare_text):
            return page_of_pins(pieces, budget, earlier)


def _newest(
    ledger: ReadTransaction,
    request: PackRequest,
    budget: Budget,
    earlier: Earlier,
    standing: Sequence[Piece],
    hits: Sequence[Hit],
) -> Pins:
    # A pack shows fewer pins than it has tokens, and counts at most `MOST_COUNTED_PINS` others. More need not be read.
    records = list(islice(_unseen(ledger, request, earlier), MOST_COUNTED_PINS + budget.tokens))
    recalls_unsearched = request.about or asks_for_the_newest(request)
    room = room_beside_standing(standing, budget, earlier)
    if request.query.strip() or recalls_unsearched:
        room = room.share(_SHARE_OF_NEWEST)
    with_text = _with_text(ledger, records, budget.tokens, room_for_one_pin(room))
    pieces = [request.labelled(piece) for piece in with_text]
    older = records[len(pieces) :]

    if not older:
        # Pins that fit the budget give way only if recall has something else to show.
        at_hand = earlier.leading | {record.seq for record in records} | {piece.record.seq for piece in standing}
        has_rivals = recalls_unsearched or any(hit.seq not in at_hand for hit in hits)
        whole = Pins(earlier, pieces[::-1])
        limit = room if has_rivals else budget
        if not pieces or limit.holds(whole.bare_text):
            return all_pins(whole.pieces, budget, earlier)
    pins = newest_pins(pieces, older, room, budget, earlier)
    if len(older) > MOST_COUNTED_PINS:
        return replace(pins, next_min_seq=request.min_seq)  # The oldest pin was not read.
    return pins


def _with_text(ledger: ReadTransaction, records: Sequence[Record], tokens: int, pin_room: Budget) -> list[Piece]:
    """Read the records' text page by page, until they take more than `tokens` even if each is abridged."""
    pieces: list[Piece] = []
    while tokens >= 0 and len(pieces) < len(records):
        page = records[len(pieces) : len(pieces) + _PAGE_PINS]
        texts = {record.seq: record.text for record in ledger.at(record.seq for record in page)}
        for record in page:
            pieces.append(Piece(record, texts[record.seq]))
            tokens -= 1 + count_tokens(abridged(pieces[-1], pin_room).text)
    return pieces
