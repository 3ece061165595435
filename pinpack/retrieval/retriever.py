"""The retriever of the process that holds the index. It answers queries, while its worker embeds in the background."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from msgspec import structs

from pinpack.core.errors import ModelError, PinpackError, StoreError
from pinpack.core.settings import Settings
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.index_feed import texts_of_points
from pinpack.ledger.ledger import Ledger, State
from pinpack.ledger.urgent import urgent_seqs
from pinpack.retrieval.embedders import load_embedder
from pinpack.retrieval.index.follower import Checked
from pinpack.retrieval.index.lookout import Lookout
from pinpack.retrieval.index.protocol import Index, LocalIndex
from pinpack.retrieval.index.worker import YIELD_SECONDS, Worker, require_kept_dimensions
from pinpack.retrieval.query import Query, Recall
from pinpack.retrieval.ranking.rank import rank
from pinpack.retrieval.ranking.search import Meaning, Words, parse_in, search_words
from pinpack.retrieval.ranking.searcher import Searcher
from pinpack.retrieval.ranking.series import without_series_dates
from pinpack.retrieval.rebuilder import Rebuilder
from pinpack.retrieval.synced_index import SyncedIndex
from pinpack.retrieval.text.languages import ENGLISH, language_of
from pinpack.retrieval.text.parse_query import ParsedQuery
from pinpack.retrieval.visibility.view import View

if TYPE_CHECKING:
    from pinpack.retrieval.cluster.recall import ClusterRetrieval
    from pinpack.retrieval.index.server import QdrantIndex

T = TypeVar("T")

# After a model has failed, queries do without it for this long.
_MODEL_RETRY_SECONDS = 30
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
    def __init__(self, ledger: Ledger, index: Index, settings: Settings, lookout: Lookout | None = None) -> None:
        self._ledger = ledger
        self._settings = settings
        self._synced = SyncedIndex(ledger, index)
        self._model_retry_at: dict[str, float] = {}
        self._query_threads = ThreadPoolExecutor(_MOST_QUERY_THREADS, "pinpack-query")
        self._rebuilder = Rebuilder(ledger, self._synced, index) if isinstance(index, LocalIndex) else None
        self._cluster = None if self._rebuilder else self._cluster_on(index)
        self._worker = Worker(ledger, settings, lookout or Lookout(), maintain=self._maintain, flush=self._synced.flush)

    def recall(self, query: Query) -> Recall:
        recall = self._recall(query)
        return self._recall(without_series_dates(query)) if recall.has_stray_dates else recall

    def _recall(self, query: Query) -> Recall:
        """Answer in two halves. The index is unlocked between them, so that a slow model holds up no other query."""
        self._worker.note_query()
        recall = self._synced.retrying(partial(self._cluster.recall, query)) if self._cluster else None
        if recall:
            return recall
        self._synced.keeps_catalog = True
        started = self._synced.run(partial(self._start_recall, query))
        meaning = started.meaning.result()
        return self._synced.run(partial(self._finish_recall, query, started, meaning))

    def catch_up(self) -> None:
        """Return when the index has every write, and no upkeep is due. Queries go on between the steps of upkeep."""
        while self._synced.maintain() or self._publish():
            time.sleep(YIELD_SECONDS)

    def refresh(self, generation: int) -> None:
        """Return when the index was built at this generation or later, and so has no trace of earlier erasures."""
        if self._rebuilder:
            self._rebuilder.refresh(generation)
        self.catch_up()

    def check(self, after: int) -> Checked:
        """Compare the points that follow `after` with the ledger. A call takes one batch, so that queries go on."""
        return self._synced.check(after)

    def rebuild(self) -> None:
        self._synced.rebuild()

    def embedded_point(self, wanted: int) -> int:
        return self._worker.wait_for_progress(wanted)

    def close(self) -> None:
        if self._rebuilder:
            self._rebuilder.stop()
        self._worker.stop()
        self._synced.close()
        self._query_threads.shutdown(wait=False)

    def _maintain(self) -> bool:
        has_maintained = self._synced.maintain()
        if self._rebuilder:
            self._rebuilder.start_if_due()
        return self._publish() or has_maintained

    def _publish(self) -> bool:
        return self._cluster is not None and self._synced.retrying(self._cluster.publisher.step)

    def _cluster_on(self, index: Index) -> "ClusterRetrieval":
        from pinpack.retrieval.cluster.recall import ClusterRetrieval

        return ClusterRetrieval(self._ledger, self._synced, cast("QdrantIndex", index), self._embed_query)

    def _start_recall(self, query: Query, transaction: Transaction, state: State) -> _StartedRecall:
        """Begin to embed the query, and meanwhile search by its words."""
        view = self._view(transaction, state, query)
        parsed = parse_in(view, query)
        # The model lets go of the GIL and Qdrant doesn't, so the model starts first, and BM25 runs beside it.
        meaning = self._start_in_thread(partial(self._embed_query, query, parsed.texts_to_embed, state.model))
        words = search_words(self._searcher(transaction, view, query), parsed)
        return _StartedRecall(state.model, view, parsed, words, meaning)

    def _finish_recall(
        self, query: Query, started: _StartedRecall, meaning: Meaning | None, transaction: Transaction, state: State
    ) -> Recall:
        """Search by the query's vector, and rank all that was found."""
        if state.model != started.model or not state.has_vectors_of(query.covered_seq, query.urgent_seq):
            meaning = None  # A reindex has changed the model since the query was made, or since it was embedded.
        covered_seq, urgent_seq = (0, 0) if meaning is None else (query.covered_seq, query.urgent_seq)
        whole_view = self._view(transaction, state, query)
        urgent = urgent_seqs(transaction, covered_seq, urgent_seq)
        view = whole_view.embedded_up_to(covered_seq, urgent, self._synced.follower.has_vector)
        searcher = self._searcher(transaction, view, query)
        parsed = started.parsed
        words = started.words
        if not whole_view.shows_the_same(started.view):
            words = search_words(searcher, parsed)
        return structs.replace(rank(searcher, parsed, words, meaning), covered_seq=covered_seq, urgent_seq=urgent_seq)

    def _view(self, transaction: Transaction, state: State, query: Query) -> View:
        return self._synced.views.get(query, state.rules_version, partial(self._ledger.rules, transaction))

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

    def _embed_query(self, query: Query, texts: tuple[str, ...], model: str) -> Meaning | None:
        """The vectors of the query and its parts, or None when the model fails. Then BM25 serves alone."""
        if not query.covered_seq and not query.urgent_seq:
            return None
        if not query.is_replay and time.monotonic() < self._model_retry_at.get(model, 0):
            return None
        try:
            embedder = load_embedder(model, self._settings)
            vector, *of_parts = map(embedder.embed_query, texts)
            require_kept_dimensions(self._ledger, model, vector)
            may_be_unread = language_of(query.text) != ENGLISH and embedder.is_english_only
            return Meaning(vector, of_parts, embedder.calibration, may_be_unread)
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
