"""A search: the best chunk of each of the best records, without a budget."""

from dataclasses import replace

from pinpack.backends.local import LocalBackend
from pinpack.core.access import Caller
from pinpack.core.visibility import IN_FORCE
from pinpack.ledger.read import ReadTransaction
from pinpack.packer.pack import Item
from pinpack.packer.render import item_of
from pinpack.packing.candidates import reranked
from pinpack.packing.offers import read_chunks
from pinpack.packing.request import SearchRequest, dated_in
from pinpack.packing.snapshots import take_snapshot
from pinpack.packing.unsearched import may_be_recalled
from pinpack.retrieval.query import LEAST_DEPTH, Hit, Query


def run_search(backend: LocalBackend, caller: Caller, request: SearchRequest) -> list[Item]:
    snapshot = take_snapshot(backend.ledger.state())
    depth = max(LEAST_DEPTH, 2 * request.limit)
    while True:
        query = Query.at(
            snapshot,
            text=request.query,
            caller=caller,
            filters=request.filters,
            depth=depth,
            explain=request.explain,
            every_match=True,
            ranking=request.ranking,
            timezone=request.timezone,
        )
        recall = backend.retriever.recall(query)
        hits = _best_of_each_record(recall.hits)
        if len(hits) >= request.limit or len(recall.hits) < depth:
            break
        depth *= 4  # A few long records have filled the search with their chunks.

    with backend.ledger.read_transaction(caller, snapshot) as ledger:
        hits = reranked(backend, ledger, request.query, hits)
        hits = _best_of_each_record([*_named_by_its_key(ledger, request, hits), *hits])
        pieces = [dated_in(request.timezone, piece) for piece in read_chunks(ledger, hits[: request.limit])]
    contributions = {reasons.hit.address: reasons.contributions for reasons in recall.reasons}
    return [
        replace(item_of(piece, "recalled", citation), contributions=contributions.get(piece.address))
        for citation, piece in enumerate(pieces, 1)
    ]


def _named_by_its_key(ledger: ReadTransaction, request: SearchRequest, hits: list[Hit]) -> list[Hit]:
    """The record whose key is the query. The index has a record's title, where there is one, in place of its key."""
    key = request.query.strip()
    record = ledger.current(key) if key.isprintable() and request.filters.as_of is None else None
    if record is None or record.status not in IN_FORCE or not may_be_recalled(ledger, record, request.filters, None):
        return []
    best_score = max((hit.score for hit in hits), default=1.0)
    hit = next((hit for hit in hits if hit.seq == record.seq), Hit(record.seq, 0, 0, best_score))
    return [hit._replace(score=best_score)]


def _best_of_each_record(hits: list[Hit]) -> list[Hit]:
    best: dict[int, Hit] = {}
    for hit in hits:
        best.setdefault(hit.seq, hit)
    return list(best.values())
