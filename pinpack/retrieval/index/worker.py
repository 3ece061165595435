"""The background thread of the process that holds the index. It embeds new points, and has the index looked after.

The progress of embedding lives in the ledger, so any process can resume it.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from itertools import groupby

import numpy as np

from pinpack.core.errors import ModelError, PinpackError, StoreError
from pinpack.core.settings import Settings
from pinpack.core.waiting import Abandoned, abandoned_on, require_wanted
from pinpack.ledger.index_feed import (
    PointRow,
    keep_vectors,
    kept_dimensions,
    points_after,
    points_of_records,
    read_points,
)
from pinpack.ledger.ledger import Ledger, State, read_state
from pinpack.ledger.rows import LATEST
from pinpack.ledger.urgent import urgent_seqs
from pinpack.retrieval.embedders import Vector, load_embedder
from pinpack.retrieval.embedders.protocol import Embedder, Outage
from pinpack.retrieval.errors import RetrieverClosed
from pinpack.retrieval.index.lookout import Lookout

# The index's lock is not fair. Without this pause, upkeep would take the lock again before a waiting query.
YIELD_SECONDS = 0.002
_POLL_SECONDS = 0.1
_RETRY_SECONDS = 30
_FLUSH_SECONDS = 30
# A flush holds queries up, so it waits for a lull in them, but for no more than a few of its periods.
_LULL_SECONDS = 1
_MOST_FLUSH_PERIODS = 4
# A batch of long chunks takes half a second on two cores. `stop` may have to wait that long, and a crash loses as much.
_BATCH_POINTS = 32
# This many batches can be embedded side by side.
_MOST_REPLICAS = 16
_HARMLESS_TEXT = "Is the model well?"

log = logging.getLogger("pinpack")


class Worker:
    def __init__(
        self,
        ledger: Ledger,
        settings: Settings,
        lookout: Lookout,
        maintain: Callable[[], bool],
        flush: Callable[[], None],
    ) -> None:
        """Start the thread. `maintain` brings the index up to date, and returns whether it had upkeep to do as well."""
        self._ledger = ledger
        self._settings = settings
        self._lookout = lookout
        self._maintain = maintain
        self._flush = flush
        self._flushed_at = time.monotonic()
        self._queried_at = 0.0
        self._stopping = threading.Event()
        self._wake = threading.Event()
        # The condition is notified after each batch and each failure, and guards `_failure`.
        self._progress = threading.Condition()
        self._failure: PinpackError | None = None
        self._thread = threading.Thread(target=self._run, name="pinpack-index", daemon=True)
        self._thread.start()

    def note_query(self) -> None:
        """Put off the next flush, since more queries are likely to follow."""
        self._queried_at = time.monotonic()

    def wait_for_progress(self, wanted_point: int) -> int:
        """Return the last embedded point, once it has advanced or reached `wanted_point`. Raise what holds it up."""
        with self._progress:
            self._failure = None
            self._lookout.wake()
            self._wake.set()
            first = reached = self._ledger.state().embedded_point
            while reached == first and reached < wanted_point:
                if self._stopping.is_set():
                    raise RetrieverClosed
                require_wanted()
                self._progress.wait(_POLL_SECONDS)
                if self._failure:
                    raise self._failure
                state = self._ledger.state()
                reached = state.embedded_point
                if state.covered_seq == state.head_seq:
                    break  # The wanted point may have been lost in a failover.
            return reached

    def stop(self) -> None:
        with self._progress:
            self._stopping.set()
            self._wake.set()
            self._progress.notify_all()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._wake.clear()
            try:
                with abandoned_on(self._stopping):
                    pause_seconds = self._step()
            except Abandoned:
                log.debug("The store is closing, so embedding stops waiting for the ledger.")
                return
            except BaseException as error:  # Whatever went wrong, the thread must live to try again.
                self._report_failure(error)
                pause_seconds = _RETRY_SECONDS
            if pause_seconds and not self._stopping.is_set():
                self._wake.wait(pause_seconds)

    def _step(self) -> float:
        """Do a little of each job that is due, and return the seconds to pause before the next step."""
        if not self._lookout.take_turn():
            return _POLL_SECONDS
        has_embedded = _embed_next(self._ledger, self._settings)
        self._report(None)
        if self._stopping.is_set():
            return 0
        has_maintained = self._maintain()
        now = time.monotonic()
        if is_flush_due(now - self._flushed_at, now - self._queried_at):
            self._flush()
            self._flushed_at = time.monotonic()
        if has_embedded or has_maintained:
            self._lookout.wake()
        if has_embedded:
            return 0
        return YIELD_SECONDS if has_maintained else _POLL_SECONDS

    def _report_failure(self, error: BaseException) -> None:
        if not isinstance(error, PinpackError):
            error = StoreError(
                f"Embedding failed with {type(error).__name__}: {error}. No write is lost. Run `pinpack doctor`."
            )
        # As Python exits it may refuse to start the model's threads, which is no cause for a warning.
        level = logging.WARNING if threading.main_thread().is_alive() else logging.DEBUG
        log.log(level, "Embedding is held up: %s", error)
        self._report(error)

    def _report(self, failure: PinpackError | None) -> None:
        with self._progress:
            self._failure = failure
            self._progress.notify_all()


def is_flush_due(unflushed_seconds: float, quiet_seconds: float) -> bool:
    if quiet_seconds > _LULL_SECONDS:
        return unflushed_seconds > _FLUSH_SECONDS
    return unflushed_seconds > _FLUSH_SECONDS * _MOST_FLUSH_PERIODS


def _embed_next(ledger: Ledger, settings: Settings) -> bool:
    """Embed a few points. Return False if there are none, or other replicas are embedding them."""
    state = ledger.state()
    return state.covered_seq < state.head_seq and _embed_batch(ledger, settings)


def _embed_batch(ledger: Ledger, settings: Settings) -> bool:
    """Batches are fixed ranges of ids. Each replica takes the first that lacks vectors and that no other has taken."""
    _embed_urgent(ledger, settings)
    with ledger.database.read_transaction() as transaction:
        state = read_state(transaction)
        waiting = points_after(transaction, state.model, state.embedded_point, _MOST_REPLICAS * _BATCH_POINTS)
    if not waiting:
        return False
    last_point, _ = waiting[-1]
    for batch in _in_batches(point for point, has_vector in waiting if not has_vector):
        if _try_to_embed(ledger, settings, state, batch, last_point):
            return True
    _, first_has_vector = waiting[0]
    if first_has_vector:
        keep_vectors(ledger, state, {}, last_point)
    return first_has_vector


def _embed_urgent(ledger: Ledger, settings: Settings) -> None:
    """Urgent records go first and by themselves, so that they don't wait for the rest of a batch either."""
    with ledger.database.read_transaction() as transaction:
        state = read_state(transaction)
        seqs = urgent_seqs(transaction, max(state.urgent_seq, state.covered_seq), state.head_seq, _BATCH_POINTS)
        points = points_of_records(transaction, state.model, seqs)
    for batch in _in_batches(point.id for point in points if point.vector is None):
        _try_to_embed(ledger, settings, state, batch, 0)
    if seqs:
        keep_vectors(ledger, state, {}, 0, seqs[-1])


def _in_batches(points: Iterable[int]) -> list[list[int]]:
    return [list(batch) for _, batch in groupby(sorted(points), lambda point: point // _BATCH_POINTS)]


def _try_to_embed(ledger: Ledger, settings: Settings, state: State, batch: list[int], last_point: int) -> bool:
    """Return False if another replica is at this batch. `embedded_point` goes on as far as `last_point` if it can."""
    with ledger.database.try_job_lock(f"embedding {batch[0] // _BATCH_POINTS}") as is_ours:
        if is_ours:
            # The points are read under the lock, since another replica may just have embedded them.
            with ledger.database.read_transaction() as transaction:
                rows = read_points(transaction, state.model, batch[0] - 1, batch[-1], LATEST)
            points = [point for point in rows if point.id in batch]
            keep_vectors(ledger, state, _new_vectors(ledger, state, points, settings), last_point)
        return is_ours


def _new_vectors(ledger: Ledger, state: State, points: list[PointRow], settings: Settings) -> dict[bytes, bytes]:
    """The vectors that these points lack, by digest."""
    texts = {point.digest: point.searched_text for point in points if point.vector is None}
    vectors = _embed_texts(state.model, list(texts.values()), settings)
    if vectors:
        require_kept_dimensions(ledger, state.model, vectors[0])
    return {digest: vector.astype("<f4").tobytes() for digest, vector in zip(texts, vectors, strict=True)}


def _embed_texts(model: str, texts: list[str], settings: Settings) -> list[Vector]:
    if not texts:
        return []
    try:
        return _embed_or_pass_over(load_embedder(model, settings), texts)
    except Outage as error:
        raise ModelError(str(error)) from None
    except PinpackError:
        raise
    except Exception as error:
        raise ModelError(f"The model {model} failed: {error}. No write is lost; wait() tries again.") from error


def _embed_or_pass_over(embedder: Embedder, texts: list[str]) -> list[Vector]:
    """Points are embedded in order, so a text that always fails would hold up all the later ones. It gets zeros."""
    try:
        return embedder.embed_documents(texts)
    except Outage:
        raise
    except Exception as error:
        log.debug("A batch failed with %s, so its texts are embedded one by one.", type(error).__name__)
    vectors = []
    for text in texts:
        try:
            vectors += embedder.embed_documents([text])
        except Outage:
            raise
        except Exception as error:
            [harmless] = embedder.embed_documents([_HARMLESS_TEXT])  # This raises if the fault is the model's.
            vectors.append(np.zeros_like(harmless))
            # The error is not quoted, since it may repeat the text, which a log must not keep.
            log.warning(
                "The model can't embed a chunk of %d characters (%s), so only its words find it. "
                "`pinpack doctor` names its record, and tries again.",
                len(text),
                type(error).__name__,
            )
    return vectors


def require_kept_dimensions(ledger: Ledger, model: str, vector: Vector) -> None:
    """Refuse a vector of another size than the kept ones, which the index could never take.

    A folder or an endpoint can come to hold another model under the same name.
    """
    kept = kept_dimensions(ledger, model)
    if kept is not None and kept != len(vector):
        raise ModelError(
            f"The model {model} now gives {len(vector)} dimensions, and the store's vectors have {kept}. Bring the "
            "earlier model back, or run `pinpack reindex --model` with a new name, such as NAME?revision=2."
        )
