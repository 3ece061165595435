"""What has become of the ledger since a bookmark. It may also have lost commits, in a failover or a restore.

After such a loss it gives out the same `seq`, point ids, rules versions and generations again, for other contents. So
those numbers can't tell whether something that was derived from it earlier is still true. A `Bookmark` can.
"""

import logging
from typing import NamedTuple

from pinpack.core.hashing import opaque_id
from pinpack.ledger.db.protocol import Database, Transaction
from pinpack.ledger.generations import GENERATION, Revisions, revisions_between
from pinpack.ledger.ledger import State, read_state

_TIP = (
    "SELECT (SELECT written FROM records WHERE seq <= ? ORDER BY seq DESC LIMIT 1), "
    "(SELECT fingerprint FROM records WHERE seq <= ? ORDER BY seq DESC LIMIT 1), "
    "(SELECT document FROM rules WHERE version = ?), "
    f"(SELECT coalesce(max(id), 0) FROM revisions WHERE generation = ? AND subject = {GENERATION})"
)

log = logging.getLogger("pinpack")


class Bookmark(NamedTuple):
    """A place in the ledger's history. Indexes store it as a list, in this order."""

    head_seq: int
    rules_version: int
    generation: int
    tip: int
    """A hash of the rules, and of the last record with the time of its write. Other commits give another."""
    generation_id: int
    incarnation: int
    """A hash that changes when the ledger may have been swapped for an older copy."""


class Head(NamedTuple):
    """The ledger as one transaction sees it."""

    transaction: Transaction
    state: State
    bookmark: Bookmark

    def revisions_since(self, earlier: Bookmark, follower: str) -> Revisions | None:
        """What has changed in the rows that were there at `earlier`. None if `follower` must read all anew."""
        if earlier == self.bookmark:
            return Revisions()
        revisions: Revisions | None = Revisions()
        if earlier.generation < self.state.generation:
            revisions = revisions_between(self.transaction, earlier.generation, self.state.generation)
        if revisions is None:
            return None
        if self._may_have_lost(earlier):
            log.warning("The ledger may have lost commits, as in a failover or a restore, so %s is rebuilt.", follower)
            return None
        return revisions

    def _may_have_lost(self, earlier: Bookmark) -> bool:
        if earlier.head_seq > self.state.head_seq or earlier.generation > self.state.generation:
            return True
        tip, generation_id = _read_tip(self.transaction, earlier.head_seq, earlier.rules_version, earlier.generation)
        if generation_id != earlier.generation_id:
            return True
        # A later erasure may have taken the tip away. That can't be told from a loss, unless the database is the same.
        may_be_erased = earlier.generation < self.state.generation and earlier.incarnation == self.bookmark.incarnation
        return tip != earlier.tip and not may_be_erased


def read_head(database: Database, transaction: Transaction) -> Head:
    state = read_state(transaction)
    incarnation = database.incarnation(transaction)
    place = state.head_seq, state.rules_version, state.generation
    tip, generation_id = _read_tip(transaction, *place)
    bookmark = Bookmark(*place, tip, generation_id, opaque_id(incarnation))
    return Head(transaction, state, bookmark)


def _read_tip(transaction: Transaction, head_seq: int, rules_version: int, generation: int) -> tuple[int, int]:
    *tip, generation_id = transaction.execute(_TIP, (head_seq, head_seq, rules_version, generation)).fetchone()
    return opaque_id(*tip), generation_id
