"""What `explain=True` adds to a pack: the fate of each candidate, and the size of each item."""

from collections.abc import Sequence
from dataclasses import replace

from pinpack.core.fates import Fate
from pinpack.core.tokens import count_tokens
from pinpack.ledger.read import ReadTransaction
from pinpack.packer.pack import Candidate, Item
from pinpack.packer.pieces import Layout
from pinpack.packing.offers import offered_in_turn, read_chunks
from pinpack.packing.request import PackRequest
from pinpack.retrieval.query import Hit, Recall


def explain_candidates(
    ledger: ReadTransaction, request: PackRequest, recall: Recall | None, hits: Sequence[Hit], layout: Layout
) -> list[Candidate]:
    if recall is None:
        return []
    in_frame = layout.whole_records
    # A larger budget would add nothing to a pack that has room to spare, or that doubts its hits.
    is_short_of_room = not layout.has_room_to_spare and not recall.is_doubtful
    waiting_for_room = offered_in_turn(hits, request.ranking) if is_short_of_room else set()
    reasons_at = {reasons.hit.address: reasons for reasons in recall.reasons}
    candidates = []
    for piece in read_chunks(ledger, [reasons.hit for reasons in recall.reasons]):
        record = piece.record
        reasons = reasons_at[piece.address]
        if record.seq in in_frame:
            fate = Fate.PINNED
        else:
            left_out = Fate.NO_ROOM if piece.address in waiting_for_room else Fate.TOO_WEAK
            fate = layout.fates.get(piece.address) or reasons.dropped or left_out
        candidate = Candidate(
            key=record.key,
            seq=record.seq,
            position=piece.position,
            source=record.source,
            text=piece.text,
            score=reasons.hit.score,
            kept=fate.is_packed,
            reason=fate,
            signals=reasons.signals,
            contributions=reasons.contributions,
        )
        candidates.append(candidate)
    return candidates


def items_with_tokens(layout: Layout, pack_tokens: int) -> list[Item]:
    """If the pack was counted by the caller's function, each item has its share of that count."""
    scale = pack_tokens / count_tokens(layout.text)
    return [replace(entry.item, tokens=round(count_tokens(entry.text) * scale)) for entry in layout.entries]
