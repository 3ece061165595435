"""Asking retrieval for the chunks that bear on a pack's query."""

import logging
from contextlib import nullcontext

from pinpack.backends.local import LocalBackend
from pinpack.core.access import Caller
from pinpack.core.errors import PinpackError, StoreError
from pinpack.core.snapshot import Snapshot
from pinpack.core.waiting import Abandoned, promptly
from pinpack.ledger.read import ReadTransaction
from pinpack.packing.request import PackRequest
from pinpack.packing.snapshots import require_replayable
from pinpack.retrieval.query import LEAST_DEPTH, Hit, Query, Recall

log = logging.getLogger("pinpack")

# A large budget needs more hits to fill it, and the smallest items take about this much.
_TOKENS_PER_HIT = 20


def find_candidates(backend: LocalBackend, caller: Caller, request: PackRequest, snapshot: Snapshot) -> Recall | None:
    """None when the index can't be searched. The pack is still made then, since its pins don't need the index."""
    if not request.query.strip():
        return Recall([], snapshot.covered_seq, snapshot.urgent_seq)
    is_replay = request.snapshot is not None
    query = Query.at(
        snapshot,
        text=request.query,
        caller=caller,
        filters=request.filters,
        depth=max(LEAST_DEPTH, request.budget.tokens // _TOKENS_PER_HIT),
        run=request.run,
        is_replay=is_replay,
        explain=request.explain,
        ranking=request.ranking,
        timezone=request.timezone,
    )
    try:
        # A replay can't do without the index, so it waits as long as other calls do.
        with nullcontext() if is_replay else promptly():
            recall = backend.retriever.recall(query)
    except StoreError as error:
        if is_replay or isinstance(error, Abandoned):
            raise
        log.warning("Packing without recall: %s", error)
        return None
    except Exception as error:
        if is_replay or isinstance(error, PinpackError):
            raise
        log.exception("Packing without recall, because of a bug in the search. Please report it.")
        return None
    if is_replay:
        require_replayable(backend.ledger.state(), snapshot)  # A reindex may have overtaken the search.
    return recall


def reranked(backend: LocalBackend, ledger: ReadTransaction, query: str, hits: list[Hit]) -> list[Hit]:
    if backend.reranker is None or not hits:
        return hits
    return backend.reranker.rerank(query, hits, ledger)
