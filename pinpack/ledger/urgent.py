"""Agents' writes that meet a backlog, and so get their vectors ahead of it.

They are embedded in their own order, up to `urgent_seq`. With `covered_seq`, that one number says which records had
vectors at a snapshot.
"""

from collections.abc import Sequence

from pinpack.core.records import Entry
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.rows import LATEST

# A call with more chunks than this is a batch itself.
_MOST_CHUNKS = 32
# A backlog of up to this many points is gone in a moment.
_SHORT_BACKLOG = 64

_LACKS_A_VECTOR = (
    "EXISTS (SELECT 1 FROM chunks c JOIN points p ON p.id = c.point WHERE c.seq = urgent.seq AND NOT EXISTS "
    "(SELECT 1 FROM vectors v WHERE v.digest = p.digest AND v.model = (SELECT model FROM store)))"
)


def note_if_urgent(transaction: Transaction, entries: Sequence[Entry], after_seq: int) -> None:
    """`entries` have just been appended after `after_seq`."""
    if sum(len(entry.chunks) for entry in entries) <= _MOST_CHUNKS:
        transaction.execute(
            "INSERT INTO urgent SELECT seq FROM records WHERE seq > ? "
            "AND (SELECT max(id) FROM points) - (SELECT embedded_point FROM store) > ?",
            (after_seq, _SHORT_BACKLOG),
        )


def urgent_seqs(transaction: Transaction, after_seq: int, upto_seq: int, limit: int = LATEST) -> list[int]:
    if upto_seq <= after_seq:
        return []
    sql = "SELECT seq FROM urgent WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
    return [seq for (seq,) in transaction.execute(sql, (after_seq, upto_seq, limit)).fetchall()]


def advance_urgent_seq(transaction: Transaction, after_seq: int, upto_seq: int) -> None:
    """Move `urgent_seq` on, but not past a record without vectors: after a failover, a `seq` may be another record."""
    transaction.execute(
        "UPDATE store SET urgent_seq = coalesce((SELECT min(seq) - 1 FROM urgent WHERE seq > ? AND seq <= ? "
        f"AND {_LACKS_A_VECTOR}), ?) WHERE urgent_seq < ? AND head_seq >= ?",
        (after_seq, upto_seq, upto_seq, upto_seq, upto_seq),
    )
