"""Keeping the postings, and the payload that Qdrant filters by, close behind the ledger. One replica at a time does it.

A step changes the tables in one transaction, which also marks its points as stale. Their payload is then uploaded.
A search needs neither to be up to date: it lists by id the points that are stale or not yet published.
"""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from pinpack.core import times
from pinpack.core.errors import StoreError
from pinpack.core.key_patterns import parts_of_key
from pinpack.core.waiting import Wait, Watch
from pinpack.ledger import postings
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.dependencies import seqs_between, with_dependents
from pinpack.ledger.history import read_head
from pinpack.ledger.index_feed import last_point_at
from pinpack.ledger.ledger import Ledger, State, read_state
from pinpack.ledger.postings import Posting, Published, Span, read_published, stale_points
from pinpack.retrieval.cluster.derivation import change_between
from pinpack.retrieval.cluster.gates import Moment, encoded, patterns_in, patterns_of
from pinpack.retrieval.cluster.partial_catalog import PartialCatalog
from pinpack.retrieval.cluster.tags import EXPIRY, tag_of
from pinpack.retrieval.errors import index_call
from pinpack.retrieval.index.server import QdrantIndex
from pinpack.retrieval.index.server_filters import Uses
from pinpack.retrieval.synced_index import SyncedIndex

# A search waits until fewer records, expiries and stale points than this are left to be listed by id.
_MOST_BEHIND = 200
_STEP_RECORDS = 500
_STEP_POINTS = 500
_POLL_SECONDS = 0.01
_MOST_TAKEOVERS = 3

REBUILT_AGAIN_AND_AGAIN = (
    "The index is being built anew again and again. Check that all replicas use the same Qdrant, with the same "
    "settings."
)


class Publisher:
    def __init__(self, ledger: Ledger, synced: SyncedIndex, index: QdrantIndex) -> None:
        self._ledger = ledger
        self._database = ledger.database
        self._synced = synced
        self._index = index
        self._lock = threading.Lock()
        self._checked_incarnation: int | None = None
        self._noted_rewrites: tuple[str, int] | None = None
        # How often this process has found the tables kept for another collection, and has cleared them.
        self._takeovers = 0
        self._watch = Watch("the job of keeping the index's filters up to date", list, self._progress)

    def keep_close(self) -> None:
        """Return when the index has every write, and little is left to publish."""
        wanted_seq = self._catch_up().head_seq
        wait = Wait(self._watch, endless=True)
        earlier_takeovers = self._takeovers
        while self._is_behind(wanted_seq, _MOST_BEHIND):
            if self._takeovers - earlier_takeovers > _MOST_TAKEOVERS:
                raise StoreError(REBUILT_AGAIN_AND_AGAIN)
            if not self.step():
                wait.check()
                time.sleep(_POLL_SECONDS)

    def step(self) -> bool:
        """Return False if there was nothing to do, or another process is at it."""
        indexed = self._catch_up()
        if not self._is_behind(indexed.head_seq, 0):
            return False
        with self._try_lock() as is_ours, self._synced.blaming_the_index():
            return is_ours and (self._start_over(indexed) or self._upload() or self._derive(indexed))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No replica publishes during the block."""
        wait = Wait(self._watch, endless=True)
        while True:
            with self._try_lock() as is_ours:
                if is_ours:
                    yield
                    return
            wait.check()
            time.sleep(_POLL_SECONDS)

    def usable(self, transaction: Transaction, state: State) -> Published | None:
        """None if the tables are not those of this collection and of these rules."""
        published = read_published(transaction)
        if not published or (published.collection_id, published.generation) != (self._index.id, state.generation):
            return None
        patterns = patterns_of(self._ledger.rules(transaction, state.rules_version))
        return published if patterns.issubset(patterns_in(published.patterns)) else None

    def _catch_up(self) -> State:
        """Bring the index up to date, and disown its payload if that tells of commits which the ledger has lost."""
        bookmark, state = self._synced.catch_up()
        if bookmark.incarnation != self._checked_incarnation:
            with self._synced.blaming_the_index():
                with index_call():
                    rewritten_at = self._index.last_rewrite()
                with self._database.read_transaction() as transaction:
                    head = read_head(self._database, transaction)
                    is_lost = rewritten_at and head.revisions_since(rewritten_at, "the index's payload") is None
                if is_lost:
                    with index_call():
                        self._index.renew_id()
            self._checked_incarnation = bookmark.incarnation
        return state

    @contextmanager
    def _try_lock(self) -> Iterator[bool]:
        if not self._lock.acquire(blocking=False):
            yield False
            return
        try:
            with self._database.try_job_lock("publishing") as is_ours:
                yield is_ours
        finally:
            self._lock.release()

    def _progress(self) -> object:
        with self._database.read_transaction() as transaction:
            return read_published(transaction), stale_points(transaction, 1)

    def _is_behind(self, wanted_seq: int, allowed: int) -> bool:
        with self._database.read_transaction() as transaction:
            state = read_state(transaction)
            published = self.usable(transaction, state)
            if published is None or min(wanted_seq, state.head_seq) - published.seq > allowed:
                return True
            expired = expiries_between(transaction, published.instant, times.to_micros(times.now()), allowed + 1)
            return max(len(expired), len(stale_points(transaction, allowed + 1))) > allowed

    def _start_over(self, indexed: State) -> bool:
        with self._database.read_transaction() as transaction:
            if self.usable(transaction, read_state(transaction)):
                return False
        with index_call():
            self._index.read_id()  # Another replica may have filled the collection anew.
        with self._database.write_transaction() as transaction:
            state = read_state(transaction)
            if state.generation == indexed.generation and not self.usable(transaction, state):
                earlier = read_published(transaction)
                patterns = json.dumps(sorted(patterns_of(self._ledger.rules(transaction, state.rules_version))))
                now = times.to_micros(times.now())
                rewrites = earlier.rewrites + 1 if earlier else 0
                if earlier and earlier.generation == state.generation and earlier.collection_id != self._index.id:
                    self._takeovers += 1
                postings.clear_postings(transaction)
                published = Published(self._index.id, state.generation, patterns, 0, now, rewrites)
                postings.write_published(transaction, published)
        return True

    def _derive(self, indexed: State) -> bool:
        with self._database.read_transaction() as transaction:
            state = read_state(transaction)
            old = self.usable(transaction, state)
            if old is None:
                return True
            seq = max(old.seq, min(old.seq + _STEP_RECORDS, indexed.head_seq))
            instant = max(old.instant, times.to_micros(times.now()))
            expired = expiries_between(transaction, old.instant, instant, _STEP_RECORDS)
            if len(expired) == _STEP_RECORDS:
                instant = expired[-1].time
                expired = expiries_between(transaction, old.instant, instant, None)
            written = seqs_between(transaction, old.seq, seq)
            affected = with_dependents(transaction, [*written, *(posting.seq for posting in expired)], old.seq)
            part = PartialCatalog(transaction, state.head_seq, old.seq)
            part.add(affected)
            last_old_point = last_point_at(transaction, old.seq)

        before = Moment(old.seq, old.instant, old.seq)
        change = change_between(part, affected, before, Moment(seq, instant, seq), patterns_in(old.patterns))
        # A point without postings may still have a payload from before the tables were cleared.
        points = part.points_of(written) | {posting.tag for posting in change.removed | change.added if posting.tag > 0}
        changes_old_points = any(point <= last_old_point for point in points)
        rewrites = old.rewrites + 1 if changes_old_points else old.rewrites
        with self._database.write_transaction() as transaction:
            if self.usable(transaction, read_state(transaction)) == old:
                gates = {number: encoded(gate) for number, gate in change.gates.items()}
                postings.change_postings(transaction, change.removed, change.added, change.amounts, gates)
                postings.mark_stale(transaction, points)
                postings.write_published(transaction, old._replace(seq=seq, instant=instant, rewrites=rewrites))
        return True

    def _upload(self) -> bool:
        rows_by_point = defaultdict(list)
        with self._database.read_transaction() as transaction:
            bookmark = read_head(self._database, transaction).bookmark
            published = read_published(transaction)
            points = stale_points(transaction, _STEP_POINTS)
            for posting, key in postings.postings_with_keys(transaction, points):
                rows_by_point[posting.tag].append((posting, key))
        if not points or not published:
            return False
        with index_call():
            if (published.collection_id, published.rewrites) != self._noted_rewrites:
                self._index.note_rewrite(bookmark)
                self._noted_rewrites = published.collection_id, published.rewrites
            self._index.set_uses({point: _uses_of(rows_by_point[point]) for point in points})
        with self._database.write_transaction() as transaction:
            now = read_published(transaction)
            if now == published:
                postings.mark_fresh(transaction, points)
            elif now and now.generation == published.generation:
                # This process lost the lock meanwhile, and may have overwritten a newer payload.
                postings.mark_stale(transaction, points)
                postings.write_published(transaction, now._replace(rewrites=now.rewrites + 1))
        return True


def expiries_between(transaction: Transaction, after_micros: int, upto_micros: int, limit: int | None) -> list[Posting]:
    span = Span(EXPIRY, after_micros + 1, upto_micros)
    return list(islice(postings.postings_by_time(transaction, span, oldest_first=True), limit))


def _uses_of(rows: list[tuple[Posting, str]]) -> Uses:
    return Uses(
        gates={posting.gate for posting, _ in rows},
        times=[posting.time for posting, _ in rows],
        parts={tag_of("part", part) for _, key in rows for part in parts_of_key(key)},
    )
