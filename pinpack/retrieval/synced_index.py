"""The catalog and the index of one process, which are brought up to the ledger's head before every use."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

from pinpack.core.errors import PinpackError, StoreError
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.history import Bookmark, Head, read_head
from pinpack.ledger.index_feed import last_point
from pinpack.ledger.ledger import Ledger, State
from pinpack.retrieval.errors import IndexFailed, RetrieverClosed, build_error, index_call
from pinpack.retrieval.index.follower import Checked, Follower
from pinpack.retrieval.index.protocol import Index
from pinpack.retrieval.turns import Turns
from pinpack.retrieval.visibility.catalog_follower import CatalogFollower
from pinpack.retrieval.visibility.view_cache import ViewCache

T = TypeVar("T")

log = logging.getLogger("pinpack")


class SyncedIndex:
    """One lock guards the catalog and the index. Use `views`, `index` and `follower` only inside `run`."""

    def __init__(self, ledger: Ledger, index: Index) -> None:
        self.index = index
        self.follower = Follower(index)
        local_index = self.follower.local_index
        self._catalog = CatalogFollower(local_index.catalog_file if local_index else None)
        self.keeps_catalog = local_index is not None
        """Beside an index on a server, the catalog is loaded only when a query first needs it."""
        self._followed: tuple[Bookmark, State] | None = None
        self._ledger = ledger
        self._turns = Turns()
        self._is_closed = False

    @property
    def views(self) -> ViewCache:
        return self._catalog.views

    @property
    def last_point(self) -> int:
        return self._catalog.catalog.last_point

    def run(self, work: Callable[[Transaction, State], T]) -> T:
        """Do `work` under the lock, on an index that holds every acknowledged write.

        If the index fails, it is rebuilt and `work` is done once more. Any other exception leaves the index alone.
        """
        with self._turns.take():
            if self._is_closed:
                raise RetrieverClosed
            return self.retrying(lambda: self._attempt(work))

    def retrying(self, work: Callable[[], T]) -> T:
        """Do `work` once more if it ends with the index discarded."""
        try:
            return work()
        except IndexFailed as failure:
            log.warning("The index failed, and is rebuilt from the ledger: %s", failure)
        try:
            return work()
        except IndexFailed as failure:
            raise build_error(failure) from failure

    @contextmanager
    def blaming_the_index(self) -> Iterator[None]:
        """For work on a server's index outside of `run`."""
        try:
            yield
        except IndexFailed:
            with self._turns.lock:
                self._discard()
            raise

    def catch_up(self) -> tuple[Bookmark, State]:
        """How far the index has come. The lock is taken only if there is something to add."""
        with self._ledger.database.read_transaction() as transaction:
            head = read_head(self._ledger.database, transaction)
        if (head.bookmark, head.state) == self._followed and not self._is_closed:
            return head.bookmark, head.state
        return self.run(lambda transaction, state: cast(tuple[Bookmark, State], self._followed))

    def maintain(self) -> bool:
        """Do one short step of the index's upkeep. Return False if none was due."""
        return self.run(lambda transaction, state: self._update(self.follower.maintain))

    def flush(self) -> None:
        self.run(lambda transaction, state: self._update(self.follower.flush))

    def check(self, after: int) -> Checked:
        return self.run(lambda transaction, state: self.follower.check(transaction, state, after))

    def is_older_than(self, generation: int) -> bool:
        """Whether the index may have traces of what was erased up to this generation."""

        def is_older(transaction: Transaction, state: State) -> bool:
            begun_at = self.follower.checkpoint.identity.generation
            return begun_at < min(generation, state.generation)

        return self.run(is_older)

    def swap(self, swap_files: Callable[[], None]) -> None:
        """Carry on from the files that `swap_files` puts in place. The catalog stays as it is."""

        def swap(transaction: Transaction, state: State) -> None:
            self.follower.open_again()
            with index_call():
                swap_files()

        self.run(swap)
        self.run(lambda transaction, state: None)  # Each run catches up first, which opens the new files.

    def rebuild(self) -> None:
        with self._turns.lock:
            self._discard()
        self.flush()

    def close(self) -> None:
        """Leave the files so that the next holder opens them quickly."""
        self._is_closed = True
        with self._turns.lock:
            try:
                self.follower.flush()
                self._catalog.save()
                self.follower.pack()
                self.follower.flush()
            except (KeyboardInterrupt, SystemExit):
                raise
            except BaseException as error:  # A panic in Qdrant's Rust code is no Exception.
                log.warning("The index could not be saved, and will catch up from the ledger: %s", error)
            self.index.close()

    def _attempt(self, work: Callable[[Transaction, State], T]) -> T:
        # Each attempt reads the ledger anew, since another replica may have dropped a shared index after an erasure.
        with self._ledger.database.read_transaction() as transaction:
            head = read_head(self._ledger.database, transaction)
            try:
                self._update(lambda: self._catch_up(head))
                return work(transaction, head.state)
            except IndexFailed:
                self._discard()
                raise

    def _update(self, change: Callable[[], T]) -> T:
        """Change the index or the catalog. An interruption leaves them in no known state, so they are discarded."""
        try:
            return change()
        except (KeyboardInterrupt, SystemExit):
            self._discard()
            raise
        except (IndexFailed, PinpackError):
            raise
        except Exception as error:  # The index is not at fault, so it stays.
            raise StoreError(
                f"The index can't follow the ledger: {type(error).__name__}: {error}. Run `pinpack doctor`, and "
                "report this as a bug if it finds no damage."
            ) from error

    def _catch_up(self, head: Head) -> None:
        if self.keeps_catalog:
            self._catalog.catch_up(head)
        self.follower.catch_up(head, self.last_point if self.keeps_catalog else last_point(head.transaction))
        self._followed = head.bookmark, head.state

    def _discard(self) -> None:
        self._followed = None
        self._catalog.discard()
        self.follower.discard()
