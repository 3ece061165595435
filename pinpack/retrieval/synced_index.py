"""The catalog and the index of one process, which are brought up to the ledger's head before every use."""

import logging
from collections.abc import Callable
from typing import TypeVar

from pinpack.core.errors import PinpackError, StoreError
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.history import History
from pinpack.ledger.index_feed import read_growth
from pinpack.ledger.ledger import Ledger, State, read_state
from pinpack.retrieval.errors import IndexFailed, RetrieverClosed
from pinpack.retrieval.index.follower import Checked, Follower, identity_of
from pinpack.retrieval.index.protocol import Index, IndexIdentity
from pinpack.retrieval.turns import Turns
from pinpack.retrieval.visibility.catalog import Catalog

T = TypeVar("T")

_BATCH_RECORDS = 50_000

log = logging.getLogger("pinpack")


class SyncedIndex:
    """One lock guards the catalog and the index. Use `catalog`, `index` and `vector_point` only inside `run`."""

    def __init__(self, ledger: Ledger, index: Index) -> None:
        self.index = index
        self.catalog = Catalog()
        self._catalog_identity: IndexIdentity | None = None
        self._ledger = ledger
        self._history = History(ledger.database)
        self._follower = Follower(index)
        self._turns = Turns()
        self._is_closed = False

    @property
    def vector_point(self) -> int:
        """The last point that has its dense vector in the index."""
        return self._follower.checkpoint.vector_point

    def run(self, work: Callable[[Transaction, State], T]) -> T:
        """Do `work` under the lock, on an index that holds every acknowledged write.

        If the index fails, it is rebuilt and `work` is done once more. Any other exception leaves the index alone.
        """
        with self._turns.take():
            if self._is_closed:
                raise RetrieverClosed
            try:
                return self._attempt(work)
            except IndexFailed as failure:
                log.warning("The index failed, and is rebuilt from the ledger: %s", failure)
            try:
                return self._attempt(work)
            except IndexFailed as failure:
                if failure.is_of_the_disk:
                    remedy = "Check the free space and the permissions of the store, and run `pinpack doctor`"
                else:
                    remedy = "Run `pinpack doctor`, and report this as a bug if it finds no cause"
                raise StoreError(f"The index can't be built: {failure}. {remedy}.") from failure

    def maintain(self) -> bool:
        """Do one short step of the index's upkeep. Return False if none was due."""
        return self.run(lambda transaction, state: self._update(self._follower.maintain))

    def flush(self) -> None:
        self.run(lambda transaction, state: self._update(self._follower.flush))

    def check(self, after: int) -> Checked:
        return self.run(lambda transaction, state: self._follower.check(transaction, state, after))

    def rebuild(self) -> None:
        with self._turns.lock:
            self._discard()
        self.flush()

    def close(self) -> None:
        self._is_closed = True
        with self._turns.lock:
            try:
                self._follower.flush()
            except (KeyboardInterrupt, SystemExit):
                raise
            except BaseException as error:  # A panic in Qdrant's Rust code is no Exception.
                log.warning("The index could not be saved, and will catch up from the ledger: %s", error)
            self.index.close()

    def _attempt(self, work: Callable[[Transaction, State], T]) -> T:
        # Each attempt reads the ledger anew, since another replica may have dropped a shared index after an erasure.
        with self._ledger.database.read_transaction() as transaction:
            state = read_state(transaction)
            try:
                self._update(lambda: self._catch_up(transaction, state))
                return work(transaction, state)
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

    def _catch_up(self, transaction: Transaction, state: State) -> None:
        if not self._history.follow(transaction, state):
            log.warning("The ledger has lost commits, as after a failover or a restore. The index is rebuilt from it.")
            self._discard()
        identity = identity_of(state)
        if identity != self._catalog_identity:
            self.catalog = Catalog()
            self._catalog_identity = identity
        while self.catalog.head_seq < state.head_seq:
            upto_seq = min(self.catalog.head_seq + _BATCH_RECORDS, state.head_seq)
            growth = read_growth(transaction, self.catalog.head_seq, upto_seq)
            self._catalog_identity = None  # An error leaves the catalog half grown. It is then loaded anew.
            self.catalog.extend(growth, upto_seq)
            self._catalog_identity = identity
        self._follower.catch_up(transaction, state, self.catalog.last_point, self._history.bookmark)

    def _discard(self) -> None:
        self._catalog_identity = None
        self._follower.discard()
