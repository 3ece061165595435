"""Building a new index beside the one in use, and then swapping the two. Queries go on meanwhile.

That is how an index loses the bytes of erased points. The new one is also packed, so it opens and searches faster.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import cast

from pinpack.core.child_process import run_in_child
from pinpack.core.errors import PinpackError
from pinpack.core.waiting import Abandoned, abandoned_on, require_wanted
from pinpack.ledger.db.protocol import Database, DurableDatabase
from pinpack.ledger.history import read_head
from pinpack.ledger.ledger import Ledger
from pinpack.retrieval.errors import IndexFailed, RetrieverClosed, build_error, index_call
from pinpack.retrieval.index.follower import Follower
from pinpack.retrieval.index.protocol import LocalIndex
from pinpack.retrieval.synced_index import SyncedIndex
from pinpack.retrieval.visibility.catalog_follower import CatalogFollower

# Fewer points than this are indexed in less time than it takes to start a process.
_FEW_POINTS = 1000
# The ledger is read in short transactions, since a long one would hold up the scrub of its files.
_POINTS_PER_TRANSACTION = 2048
_NICENESS = 5
# A holder that has just started may be a command that is about to end.
_FIRST_PAUSE_SECONDS = 30
_RETRY_SECONDS = 300

log = logging.getLogger("pinpack")


class Rebuilder:
    def __init__(self, ledger: Ledger, synced: SyncedIndex, index: LocalIndex) -> None:
        self._ledger = ledger
        self._database = cast(DurableDatabase, ledger.database)
        self._synced = synced
        self._index = index
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._packs_from = time.monotonic() + _FIRST_PAUSE_SECONDS
        self._retries_from = 0.0

    def refresh(self, generation: int) -> None:
        """Return when the index was begun at this generation or later. Callers share a rebuild where they can."""
        self._rebuild_if(lambda: self._synced.is_older_than(generation))

    def start_if_due(self) -> None:
        """Rebuild in the background after an erasure, or when much of the index is not packed."""
        is_running = self._thread is not None and self._thread.is_alive()
        if is_running or self._lock.locked() or time.monotonic() < self._retries_from or not self._is_due():
            return
        self._thread = threading.Thread(target=self._run, name="pinpack-rebuild", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        with self._lock:
            pass  # A rebuild that is under way ends at its next step.

    def _is_due(self) -> bool:
        if self._synced.follower.has_traces:
            return True
        if time.monotonic() < self._packs_from or not self._index.is_loose():
            return False
        state = self._ledger.state()
        return state.covered_seq == state.head_seq  # Embedding needs the cores more.

    def _run(self) -> None:
        try:
            self._rebuild_if(self._is_due)
        except RetrieverClosed:
            log.debug("The store is closing, so the index is left for the next holder to rebuild.")
        except PinpackError as error:
            log.warning("The index could not be rebuilt, and the old one stays in use: %s", error)
            self._retries_from = time.monotonic() + _RETRY_SECONDS

    def _rebuild_if(self, is_due: Callable[[], bool]) -> None:
        with self._lock, abandoned_on(self._stopping):
            try:
                require_wanted()
                if is_due():
                    self._rebuild()
                self._index.delete_spares()
            except Abandoned:
                raise RetrieverClosed from None

    def _rebuild(self) -> None:
        self._index.delete_spares()
        folder, open_index = self._index.new_spare()
        try:
            if self._synced.last_point < _FEW_POINTS:
                build_index(self._database, open_index)
            else:
                job = partial(_build_in_child, self._database.opener(), open_index)
                run_in_child(job, "rebuilding the index")
            self._synced.swap(partial(self._index.swap_for, folder))
        finally:
            self._index.delete_spares()


def _build_in_child(open_database: Callable[[], Database], open_index: Callable[[], LocalIndex]) -> None:
    os.nice(_NICENESS)
    with closing(open_database()) as database:
        build_index(database, open_index)


def build_index(database: Database, open_index: Callable[[], LocalIndex]) -> None:
    """Fill an empty index, and save it with its catalog."""
    with closing(open_index()) as index:
        catalog = CatalogFollower(index.catalog_file)
        follower = Follower(index)
        try:
            _fill(database, catalog, follower)
            follower.pack()
            # What was written meanwhile is added here, and not by the holder while its queries wait.
            _fill(database, catalog, follower)
            follower.flush()
            with index_call():
                catalog.save()
        except IndexFailed as failure:
            raise build_error(failure) from failure


def _fill(database: Database, catalog: CatalogFollower, follower: Follower) -> None:
    is_full = False
    while not is_full:
        require_wanted()
        with database.read_transaction() as transaction:
            head = read_head(database, transaction)
            catalog.catch_up(head)
            is_full = follower.catch_up(head, catalog.catalog.last_point, _POINTS_PER_TRANSACTION)
