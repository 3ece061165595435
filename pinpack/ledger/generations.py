"""Generations: each change to rows that were already there starts one, and notes what it changed.

The catalog and the index follow those notes in place, and so need not start over after an erasure.
"""

import secrets
from typing import NamedTuple

from pinpack.ledger.db.protocol import Transaction, select_number

MOST_ROWS = 100_000
"""With more records and points than this to follow, starting over is the quicker way."""
KEPT_GENERATIONS = 2000

# The values of the column `subject`.
GENERATION = 0
_RECORD = 1
_POINT = 2
_EVERYTHING = 3


class Revisions(NamedTuple):
    seqs: frozenset[int] = frozenset()
    """The records that were deleted, or whose columns or links changed. `read_growth_at` gives those that are left.

    A deleted record takes along its chunks, and each echo in which it is the quote or the original. The chunks of a
    record that stays never change.
    """
    points: frozenset[int] = frozenset()
    """The points that were deleted. Their ids are never given out again."""


def start_generation(transaction: Transaction, revisions: Revisions | None, *, leaves_traces: bool) -> None:
    """Without `revisions`, whatever is derived from the ledger starts over. Deleted rows leave traces to scrub."""
    if not leaves_traces:
        transaction.execute("UPDATE store SET scrubbed = scrubbed + 1 WHERE scrubbed = erasures")
    transaction.execute("UPDATE store SET erasures = erasures + 1")
    generation = select_number(transaction, "SELECT erasures FROM store")
    transaction.execute("DELETE FROM revisions WHERE generation <= ?", (generation - KEPT_GENERATIONS,))
    # The random id tells this generation from another that takes its number after a failover.
    rows = [(generation, GENERATION, 1 + secrets.randbits(62))]
    if revisions is None or _count_rows(revisions) > MOST_ROWS:
        rows.append((generation, _EVERYTHING, 0))
    else:
        rows += [(generation, _RECORD, seq) for seq in sorted(revisions.seqs)]
        rows += [(generation, _POINT, point) for point in sorted(revisions.points)]
    transaction.executemany("INSERT INTO revisions VALUES (?, ?, ?)", rows)


def revisions_between(transaction: Transaction, after: int, upto: int) -> Revisions | None:
    """All that these generations changed. None if that can't be told, or is too much to follow."""
    most_rows = MOST_ROWS + upto - after
    sql = "SELECT subject, id FROM revisions WHERE generation > ? AND generation <= ? LIMIT ?"
    rows = transaction.execute(sql, (after, upto, most_rows + 1)).fetchall()
    subjects = [subject for subject, _ in rows]
    if len(rows) > most_rows or _EVERYTHING in subjects or subjects.count(GENERATION) != upto - after:
        return None
    return Revisions(
        seqs=frozenset(seq for subject, seq in rows if subject == _RECORD),
        points=frozenset(point for subject, point in rows if subject == _POINT),
    )


def _count_rows(revisions: Revisions) -> int:
    return len(revisions.seqs) + len(revisions.points)
