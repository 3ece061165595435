"""Noticing that the ledger has lost commits, as after a failover or a restore.

The ledger then gives out the same `seq`, point ids, rules versions and generations again, for other contents. So those
numbers can't tell whether something that was derived from it earlier is still true. A `Bookmark` can.
"""

from typing import NamedTuple

from pinpack.core.hashing import opaque_id
from pinpack.ledger.db.protocol import Database, Transaction, select_number
from pinpack.ledger.ledger import State

_PRIME = 1_000_000_007
_TIP = (
    "SELECT (SELECT written FROM records WHERE seq <= ? ORDER BY seq DESC LIMIT 1), "
    "(SELECT fingerprint FROM records WHERE seq <= ? ORDER BY seq DESC LIMIT 1), "
    "(SELECT document FROM rules WHERE version = ?)"
)
_CHECKSUM = f"SELECT coalesce(sum(seq * seq % {_PRIME}), 0) FROM records WHERE seq > ? AND seq <= ?"


class Bookmark(NamedTuple):
    """A place in the ledger's history, within one generation. Indexes store it as a list, in this order."""

    head_seq: int
    rules_version: int
    tip: int
    """A hash of the rules, and of the last record with the time of its write. Other commits give another."""
    checksum: int
    """A sum over the `seq` of all records. It differs if an erasure was lost, and another took its generation."""

    def has_same_tip(self, transaction: Transaction, state: State) -> bool:
        if state.head_seq < self.head_seq:
            return False
        return _tip(transaction, self.head_seq, self.rules_version) == self.tip

    def has_same_records(self, transaction: Transaction) -> bool:
        """This reads an entry of every record, so it is too slow for each query."""
        return _checksum(transaction, 0, self.head_seq) == self.checksum


class History:
    """What one reader has seen of the ledger. It is not thread-safe."""

    def __init__(self, database: Database) -> None:
        self.bookmark: Bookmark | None = None
        self._database = database
        self._generation: tuple[str, int] | None = None
        self._incarnation = ""

    def follow(self, transaction: Transaction, state: State) -> bool:
        """Move the bookmark to the head. Return False if the ledger has lost some of what was seen before."""
        generation = state.id, state.generation
        incarnation = self._database.incarnation(transaction)
        seen = self.bookmark if generation == self._generation else None
        is_intact = seen is None or seen.has_same_tip(transaction, state)
        if seen and is_intact and incarnation != self._incarnation:
            is_intact = seen.has_same_records(transaction)
        self.bookmark = _bookmark_at_head(transaction, state, seen if is_intact else None)
        self._generation = generation
        self._incarnation = incarnation
        return is_intact


def _bookmark_at_head(transaction: Transaction, state: State, earlier: Bookmark | None) -> Bookmark:
    if earlier is None:
        checksum = _checksum(transaction, 0, state.head_seq)
    elif (earlier.head_seq, earlier.rules_version) == (state.head_seq, state.rules_version):
        return earlier
    else:
        checksum = earlier.checksum + _checksum(transaction, earlier.head_seq, state.head_seq)
    tip = _tip(transaction, state.head_seq, state.rules_version)
    return Bookmark(state.head_seq, state.rules_version, tip, checksum)


def _tip(transaction: Transaction, head_seq: int, rules_version: int) -> int:
    return opaque_id(*transaction.execute(_TIP, (head_seq, head_seq, rules_version)).fetchone())


def _checksum(transaction: Transaction, after_seq: int, upto_seq: int) -> int:
    return select_number(transaction, _CHECKSUM, after_seq, upto_seq)
