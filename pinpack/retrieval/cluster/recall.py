"""One recall on a Qdrant server. It runs beside others, and reads only the records that ranking asks for."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import fields, replace
from functools import cache, partial
from math import ceil
from typing import TypeVar

import numpy as np
from msgspec import structs

from pinpack.core.errors import StoreError
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.dependencies import seqs_between, with_dependents
from pinpack.ledger.index_feed import last_point_at, point_ids_of_records, texts_of_points
from pinpack.ledger.ledger import Ledger, State, read_state
from pinpack.ledger.postings import Published
from pinpack.ledger.urgent import urgent_seqs
from pinpack.retrieval.cluster.census import Census
from pinpack.retrieval.cluster.derivation import change_between
from pinpack.retrieval.cluster.gates import Gatekeeper, Moment, patterns_in, patterns_of
from pinpack.retrieval.cluster.loader import Loader, Outgrown
from pinpack.retrieval.cluster.partial_catalog import PartialCatalog
from pinpack.retrieval.cluster.partial_view import PartialView, Searches
from pinpack.retrieval.cluster.publisher import REBUILT_AGAIN_AND_AGAIN, Publisher, expiries_between
from pinpack.retrieval.errors import IndexFailed
from pinpack.retrieval.index.server import QdrantIndex
from pinpack.retrieval.query import Query, Recall
from pinpack.retrieval.ranking.rank import rank
from pinpack.retrieval.ranking.search import Meaning, parse_in, search_words
from pinpack.retrieval.ranking.searcher import ChunkText, Searcher
from pinpack.retrieval.ranking.topic import LEAST_CHUNKS
from pinpack.retrieval.synced_index import SyncedIndex
from pinpack.retrieval.visibility.files import FILE_KINDS
from pinpack.retrieval.visibility.repositories import repositories_in
from pinpack.retrieval.visibility.view import Focus, View
from pinpack.retrieval.visibility.view_cache import ViewCache

T = TypeVar("T")
Embed = Callable[[Query, tuple[str, ...], str], Meaning | None]
"""Gives the vectors of a query's texts by the named model, or None if the search must do without."""

# A replay lists the points of the records since its snapshot by id. With more than this many, it takes the catalog.
_MOST_RECORDS_SINCE = 5000
_TRIES = 4


class _Overtaken(Exception):
    """The tables or the payload are no longer those that a search began with."""


class ClusterRetrieval:
    def __init__(self, ledger: Ledger, synced: SyncedIndex, index: QdrantIndex, embed: Embed) -> None:
        self.publisher = Publisher(ledger, synced, index)
        self._ledger = ledger
        self._synced = synced
        self._index = index
        self._embed = embed

    def recall(self, query: Query) -> Recall | None:
        """None if the query looks so far into the past that it takes the whole catalog."""
        if query.filters.as_of is not None:
            return None
        embed = cache(partial(self._embed, query))
        for tries in range(_TRIES):
            self.publisher.keep_close()
            # A write may change a point's payload under a search, which then tries again while nobody publishes.
            with self.publisher.paused() if tries else nullcontext(), suppress(_Overtaken):
                return self._try_recall(query, embed)
        raise StoreError(REBUILT_AGAIN_AND_AGAIN)

    def _try_recall(self, query: Query, embed: Callable[[tuple[str, ...], str], Meaning | None]) -> Recall | None:
        with self._ledger.database.read_transaction() as transaction:
            state = read_state(transaction)
            published = self.publisher.usable(transaction, state)
            if published is None:
                raise _Overtaken
            if not self._can_reach(transaction, state, published, query):
                return None
            search = _Search(self._ledger, transaction, state, published, self._index, query)
            with self._synced.blaming_the_index():
                try:
                    recall = search.recall(embed)
                except IndexFailed:
                    self._require_unchanged(published)  # An erasure takes the collection away, as it should.
                    raise
        self._require_unchanged(published)
        return recall

    def _can_reach(self, transaction: Transaction, state: State, published: Published, query: Query) -> bool:
        patterns = patterns_of(self._ledger.rules(transaction, query.rules_version))
        is_old = query.is_replay and state.head_seq - query.head_seq > _MOST_RECORDS_SINCE
        return not is_old and patterns.issubset(patterns_in(published.patterns))

    def _require_unchanged(self, published: Published) -> None:
        with self._ledger.database.read_transaction() as transaction:
            now = self.publisher.usable(transaction, read_state(transaction))
        if now is None or now._replace(seq=published.seq, instant=published.instant) != published:
            raise _Overtaken


class _Search:
    def __init__(
        self,
        ledger: Ledger,
        transaction: Transaction,
        state: State,
        published: Published,
        index: QdrantIndex,
        query: Query,
    ) -> None:
        self._transaction = transaction
        self._state = state
        self._index = index
        self._query = query
        self._read_rules = partial(ledger.rules, transaction)
        filters = query.filters
        beyond_gates = filters.since, filters.until, filters.keys, filters.exclude_keys, filters.where
        self._has_filters_beyond_gates = any(value is not None for value in beyond_gates)
        self._texts: dict[int, ChunkText] = {}

        floor_seq = min(published.seq, query.head_seq)
        earlier, later = sorted((published.instant, query.instant_micros))
        changed = seqs_between(transaction, floor_seq, state.head_seq)
        changed += [posting.seq for posting in expiries_between(transaction, earlier, later, None)]
        unsettled = with_dependents(transaction, changed, floor_seq)
        self._part = PartialCatalog(transaction, state.head_seq, floor_seq)
        self._part.add(unsettled)

        in_tables = Moment(published.seq, published.instant, published.seq)
        at_snapshot = Moment(query.head_seq, query.instant_micros, state.head_seq)
        change = change_between(self._part, unsettled, in_tables, at_snapshot, patterns_in(published.patterns))
        rules = map(self._read_rules, (query.rules_version, state.rules_version))
        keeper = Gatekeeper(query.caller, query.run, *rules)
        self._census = Census(transaction, keeper, query.filters, change, self._part.points_of(unsettled))
        self._loader = Loader(transaction, self._part, self._census, query)
        self._searches = Searches(index, self._census, self._loader)

    def recall(self, embed: Callable[[tuple[str, ...], str], Meaning | None]) -> Recall:
        query = self._query
        parsed = parse_in(self._until_complete(lambda view: view), query)
        meaning = embed(parsed.texts_to_embed, self._state.model)
        if not self._state.has_vectors_of(query.covered_seq, query.urgent_seq):
            meaning = None  # A reindex has changed the model since the query was made.
        covered_seq, urgent_seq = (0, 0) if meaning is None else (query.covered_seq, query.urgent_seq)
        urgent = urgent_seqs(self._transaction, covered_seq, urgent_seq)
        self._searches.vector_point = last_point_at(self._transaction, covered_seq)
        self._searches.early_points = point_ids_of_records(self._transaction, urgent)
        share = 1.0 if covered_seq >= query.head_seq else self._searches.vector_share()

        def rank_in(view: PartialView) -> Recall:
            view = replace(
                view,
                embedded_records=view.catalog.records_up_to(covered_seq),
                urgent_records=self._part.records_at(seq for seq in urgent if seq in self._part.seqs),
            )
            embedded = ceil(share * view.size)
            if self._is_narrow(view.size):
                embedded = int(view.has_vector(np.flatnonzero(view.is_shown)).sum())
            view = replace(view, embedded=embedded)
            searcher = Searcher(self._index, view, self._read_points, query)
            recall = rank(searcher, parsed, search_words(searcher, parsed), meaning)
            return structs.replace(recall, covered_seq=covered_seq, urgent_seq=urgent_seq)

        return self._until_complete(rank_in)

    def _until_complete(self, work: Callable[[PartialView], T]) -> T:
        while True:
            with suppress(Outgrown):
                return work(self._view())

    def _view(self) -> PartialView:
        census = self._census
        local = ViewCache(self._part.catalog).get(self._query, self._state.rules_version, self._read_rules)
        view = PartialView(
            **{field.name: getattr(local, field.name) for field in fields(View)},
            part=self._part,
            census=census,
            loader=self._loader,
            searches=self._searches,
            focus=Focus(),
        )
        if self._has_filters_beyond_gates:
            view.load_first(Focus(), LEAST_CHUNKS)
        size = local.size if self._is_narrow(local.size) else census.chunk_count
        for kinds in (FILE_KINDS, ("commit",)):
            view.load_first(Focus(kinds=kinds, sources=frozenset(census.repository_sources)), 1)
        repositories = repositories_in(local.catalog, local.current, local.visible, census.repository_sources)
        return replace(view, size=size, embedded=size, repositories=repositories)

    def _is_narrow(self, size: int) -> bool:
        """Whether filters that the census can't count by leave so few chunks that all of them are loaded."""
        return self._has_filters_beyond_gates and size < LEAST_CHUNKS

    def _read_points(self, numbers: Sequence[int]) -> list[ChunkText]:
        points = [self._part.point_ids[number] for number in numbers]
        unread = sorted(set(points) - self._texts.keys())
        self._texts.update(zip(unread, texts_of_points(self._transaction, unread), strict=True))
        return [self._texts[point] for point in points]
