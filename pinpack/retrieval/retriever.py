"""The retriever of the process that holds the index. It answers queries, while its worker embeds in the background."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import structs

from pinpack.core.errors import ModelError, PinpackError, StoreError
from pinpack.core.settings import Settings
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.index_feed import texts_of_points
from pinpack.ledger.ledger import Ledger, State
from pinpack.retrieval.embedders import load_embedder
from pinpack.retrieval.index.follower import Checked
from pinpack.retrieval.index.protocol import Index
from pinpack.retrieval.index.worker import YIELD_SECONDS, Worker, require_kept_dimensions
from pinpack.retrieval.query import Query, Recall
from pinpack.retrieval.ranking.legs import is_approximate
from pinpack.retrieval.ranking.rank import rank
from pinpack.retrieval.ranking.search import Meaning, Words, parse_in, search_words
from pinpack.retrieval.ranking.searcher import Searcher
from pinpack.retrieval.synced_index import SyncedIndex
from pinpack.retrieval.text.parse_query import ParsedQuery
from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.readable import AccessClasses
from pinpack.retrieval.visibility.view import View, build_view

T = TypeVar("T")

# After a model has failed, queries do without it for this long.
_MODEL_RETRY_SECONDS = 30
# A recall is degraded if less than this share of what it searched has a vector.
_LEAST_VECTOR_SHARE = 0.5
_KEPT_VIEWS = 16
# Each query under way needs one thread to embed it. Threads are started as they are needed.
_MOST_QUERY_THREADS = 1024

log = logging.getLogger("pinpack")


class _StartedRecall(NamedTuple):
    """What the first half of a recall hands to the second."""

    model: str
    view: View
    parsed: ParsedQuery
    words: Words
    meaning: Future[Meaning | None]


class Retriever:
    def __init__(self, ledger: Ledger, index: Index, settings: Settings) -> None:
        self._ledger = ledger
        self._settings = settings
        self._synced = SyncedIndex(ledger, index)
        self._views = _ViewCache(ledger, self._synced.catalog)
        self._model_retry_at: dict[str, float] = {}
        self._query_threads = ThreadPoolExecutor(_MOST_QUERY_THREADS, "pinpack-query")
        self._worker = Worker(ledger, settings, maintain=self._synced.maintain, flush=self._synced.flush)

    def recall(self, query: Query) -> Recall:
        """Answer in two halves. The index is unlocked between them, so that a slow model holds up no other query."""
        self._worker.note_query()
        started = self._synced.run(partial(self._start_recall, query))
        meaning = started.meaning.result()
        return self._synced.run(partial(self._finish_recall, query, started, meaning))

    def catch_up(self) -> None:
        """Return when the index has every write, and no upkeep is due. Queries go on between the steps of upkeep."""
        while self._synced.maintain():
            time.sleep(YIELD_SECONDS)

    def check(self, after: int) -> Checked:
        """Compare the points that follow `after` with the ledger. A call takes one batch, so that queries go on."""
        return self._synced.check(after)

    def rebuild(self) -> None:
        self._synced.rebuild()

    def embedded_point(self, wanted: int) -> int:
        return self._worker.wait_for_progress(wanted)

    def close(self) -> None:
        self._worker.stop()
        self._synced.close()
        self._query_threads.shutdown(wait=False)

    def _start_recall(self, query: Query, transaction: Transaction, state: State) -> _StartedRecall:
        """Begin to embed the query, and meanwhile search by its words."""
        view = self._view(transaction, state, query)
        parsed = parse_in(view, query)
        # The model lets go of the GIL and Qdrant doesn't, so the model starts first, and BM25 runs beside it.
        meaning = self._start_in_thread(partial(self._embed_query, query, parsed.meaning, state.model))
        words = search_words(self._searcher(transaction, view, query), parsed)
        return _StartedRecall(state.model, view, parsed, words, meaning)

    def _finish_recall(
        self, query: Query, started: _StartedRecall, meaning: Meaning | None, transaction: Transaction, state: State
    ) -> Recall:
        """Search by the query's vector, and rank all that was found."""
        if state.model != started.model or query.covered_seq > state.covered_seq:
            meaning = None  # A reindex has changed the model since the query was made, or since it was embedded.
        covered_seq = 0 if meaning is None else query.covered_seq
        whole_view = self._view(transaction, state, query)
        view = whole_view.embedded_up_to(covered_seq, self._synced.vector_point)
        searcher = self._searcher(transaction, view, query)
        parsed = started.parsed
        words = started.words
        if not whole_view.shows_the_same(started.view):
            words = search_words(searcher, parsed)
        return structs.replace(
            rank(searcher, parsed, words, meaning),
            covered_seq=covered_seq,
            exact=not is_approximate(searcher.index, view),
            degraded=view.vector_share < _LEAST_VECTOR_SHARE,
        )

    def _view(self, transaction: Transaction, state: State, query: Query) -> View:
        if self._views.catalog is not self._synced.catalog:
            self._views = _ViewCache(self._ledger, self._synced.catalog)
        return self._views.get(transaction, state, query)

    def _searcher(self, transaction: Transaction, view: View, query: Query) -> Searcher:
        return Searcher(self._synced.index, view, partial(texts_of_points, transaction), query)

    def _start_in_thread(self, work: Callable[[], T]) -> Future[T]:
        """Return once another thread has begun the work."""
        has_begun = threading.Event()

        def run() -> T:
            has_begun.set()
            return work()

        try:
            future = self._query_threads.submit(run)
        except RuntimeError as error:  # Python is exiting, and starts no more threads.
            log.debug("The query is embedded in the calling thread: %s.", type(error).__name__)
            future = Future()
            future.set_result(run())
        has_begun.wait()
        return future

    def _embed_query(self, query: Query, text: str, model: str) -> Meaning | None:
        """The query's vector, or None when the model fails. Then BM25 serves alone, and the pack says so."""
        if query.covered_seq == 0:
            return None
        if not query.is_replay and time.monotonic() < self._model_retry_at.get(model, 0):
            return None
        try:
            embedder = load_embedder(model, self._settings)
            vector = embedder.embed_query(text)
            require_kept_dimensions(self._ledger, model, vector)
            return Meaning(vector, embedder.calibration)
        except StoreError:
            raise  # The model is well, and the next query can use it.
        except Exception as error:
            if not query.is_replay:
                log.warning("Searching without vectors: %s", error)
                self._model_retry_at[model] = time.monotonic() + _MODEL_RETRY_SECONDS
                return None
            if isinstance(error, PinpackError):
                raise
            raise ModelError(f"The model {model} failed: {error}. A replay needs it; try again.") from error


class _ViewCache:
    """The views of one catalog that were used last, and the access decisions that they were built from."""

    def __init__(self, ledger: Ledger, catalog: Catalog) -> None:
        self.catalog = catalog
        self._ledger = ledger
        self._views: OrderedDict[Hashable, View] = OrderedDict()
        self._classes_by_rules_version: dict[int, AccessClasses] = {}

    def get(self, transaction: Transaction, state: State, query: Query) -> View:
        key = self._key(state, query)
        if key not in self._views:
            self._views[key] = self._build(transaction, state, query)
            if len(self._views) > _KEPT_VIEWS:
                self._views.popitem(last=False)
        self._views.move_to_end(key)
        return self._views[key]

    def _key(self, state: State, query: Query) -> Hashable:
        # The query's instant matters only through the records that have expired by then.
        expired = int(np.count_nonzero(self.catalog.records["valid_until"] <= query.instant_micros))
        return (
            query.caller,
            query.filters,
            query.head_seq,
            query.rules_version,
            expired,
            state.head_seq,
            state.rules_version,
            self.catalog.scopes.numbers.get(query.run),
        )

    def _build(self, transaction: Transaction, state: State, query: Query) -> View:
        # The classes grow as they are used. They are put back only on success, as an error may leave them half grown.
        earlier = self._classes_by_rules_version
        self._classes_by_rules_version = {}
        classes = {}
        for version in {query.rules_version, state.rules_version}:
            if version in earlier:
                classes[version] = earlier[version]
            else:
                classes[version] = AccessClasses(self.catalog, self._ledger.rules(transaction, version))
        access_then = classes[query.rules_version].access_of(query.caller)
        access_now = classes[state.rules_version].access_of(query.caller)
        self._classes_by_rules_version = classes
        return build_view(self.catalog, query, access_then, access_now)
