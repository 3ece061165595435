"""Hashes of the ingested versions that compaction dropped, so that unchanged input doesn't bring them back.

They are stored in the table `dropped`, with the readers that their key had last.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from pinpack.core.hashing import digest
from pinpack.core.records import Draft
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.rows import RecordRow, load_readers
from pinpack.ledger.versions import rows_in_force


@dataclass(frozen=True, slots=True)
class Tombstone:
    """What is known of a key that compaction has dropped versions of."""

    readers: tuple[str, ...] | None

    def lend_readers(self, draft: Draft) -> Draft:
        """A new version that names no readers keeps those of its key, even if no other version is left."""
        if draft.readers is None:
            return replace(draft, readers=self.readers)
        return draft


def add_tombstones(transaction: Transaction, versions: Sequence[RecordRow], dropped_seqs: Collection[int]) -> None:
    """Note what compaction is about to drop. `versions` are all the versions of one key."""
    current = rows_in_force(versions)[-1]
    kept_fingerprints = {row.fingerprint for row in versions if row.seq not in dropped_seqs}

    # A log still has its old lines, so each of them needs a tombstone.
    candidates = [row for row in versions if row.mode == "log" and row.outcome != "retired"]
    # A mirror needs one only for its current version: a file that goes back to an earlier text must be stored again.
    if current.mode == "mirror" and not kept_fingerprints:
        clear_tombstones(transaction, current.key)
        candidates.append(current)

    key_digest = digest(current.key)
    rows = [(key_digest, row.fingerprint) for row in candidates if row.fingerprint not in kept_fingerprints]
    transaction.executemany("INSERT INTO dropped VALUES (?, ?, NULL) ON CONFLICT DO NOTHING", rows)
    transaction.execute("UPDATE dropped SET readers = ? WHERE key_digest = ?", (current.readers, key_digest))


def clear_tombstones(transaction: Transaction, key: str) -> None:
    transaction.execute("DELETE FROM dropped WHERE key_digest = ?", (digest(key),))


def was_dropped(transaction: Transaction, key: str, fingerprint: bytes) -> bool:
    sql = "SELECT 1 FROM dropped WHERE key_digest = ? AND fingerprint = ?"
    return transaction.execute(sql, (digest(key), fingerprint)).fetchone() is not None


def find_tombstone(transaction: Transaction, key: str) -> Tombstone | None:
    row = transaction.execute("SELECT readers FROM dropped WHERE key_digest = ? LIMIT 1", (digest(key),)).fetchone()
    if row is None:
        return None
    return Tombstone(load_readers(row[0]))
