"""Which versions of a key are in force.

A key's current version is its last one that did not lose. Under the policy `contested` several versions can be in
force together: the last winner and the contested versions after it. These are the sides of a contest.
"""

from collections.abc import Sequence

from pinpack.core.conflicts import Verdict, decide
from pinpack.core.rules import Rules
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.rows import COLUMNS, LATEST, RecordRow, text_of

_SETTLING = ("won", "retired")
"""A version with one of these outcomes ends all the versions before it."""


def _last_with(*outcomes: str) -> str:
    """SQL for the last version of a key that has one of these outcomes.

    It has a subquery for each outcome among the later versions, and one for the first version, so its cost doesn't grow
    with the number of versions. Each subquery takes two parameters: the key, and the last `seq` that counts.
    """
    later = "(SELECT max(seq) FROM records WHERE key = ? AND seq <= ? AND version > 1 AND outcome = '{}')"
    candidates = [*map(later.format, outcomes), "(SELECT min(seq) FROM records WHERE key = ? AND seq <= ?)"]
    listed = ", ".join(f"'{outcome}'" for outcome in outcomes)
    return f"FROM records WHERE seq IN ({', '.join(candidates)}) AND outcome IN ({listed}) ORDER BY seq DESC LIMIT 1"


_CURRENT_ROW = f"SELECT {COLUMNS} {_last_with(*_SETTLING, 'contested')}"
_SETTLED_SEQ = f"SELECT seq {_last_with(*_SETTLING)}"


def current_row(transaction: Transaction, key: str, head_seq: int = LATEST) -> RecordRow | None:
    """The key's current version as of `head_seq`. It may have expired, or mark a removal."""
    row = transaction.execute(_CURRENT_ROW, (key, head_seq) * 4).fetchone()
    return RecordRow._make(row) if row else None


def unless_retired(row: RecordRow | None) -> RecordRow | None:
    """The row, or None if it marks a removal."""
    return row if row and row.outcome != "retired" else None


def versions_of(transaction: Transaction, key: str, head_seq: int = LATEST) -> list[RecordRow]:
    sql = f"SELECT {COLUMNS} FROM records WHERE key = ? AND seq <= ? ORDER BY seq"
    rows = transaction.execute(sql, (key, head_seq)).fetchall()
    return [RecordRow._make(row) for row in rows]


def settled_seq(transaction: Transaction, key: str, head_seq: int) -> int:
    """The `seq` of the key's last winner or removal, which is where an open contest starts. 0 if there is none."""
    row = transaction.execute(_SETTLED_SEQ, (key, head_seq) * 3).fetchone()
    return row[0] if row else 0


def leading_row(transaction: Transaction, current: RecordRow, instant_micros: int) -> RecordRow:
    """The version that `get` returns: the current one, or in a contest the latest side that has not expired."""
    if current.outcome != "contested" or not current.has_expired(instant_micros):
        return current
    first_side_seq = settled_seq(transaction, current.key, current.seq)
    sql = (
        f"SELECT {COLUMNS} FROM records WHERE key = ? AND seq BETWEEN ? AND ? AND outcome != 'lost' "
        "AND (valid_until IS NULL OR valid_until > ?) ORDER BY seq DESC LIMIT 1"
    )
    row = transaction.execute(sql, (current.key, first_side_seq, current.seq, instant_micros)).fetchone()
    if row is None:
        return current
    return RecordRow._make(row)._replace(outcome="contested")


def rows_in_force(versions: Sequence[RecordRow]) -> list[RecordRow]:
    """The current version, or the sides of the contest, among all of a key's versions in order."""
    start = max((row.seq for row in versions if row.outcome in _SETTLING), default=0)
    return [row for row in versions if row.seq >= start and row.outcome != "lost"]


def resettle(transaction: Transaction, rules: Rules, staying: Sequence[RecordRow]) -> list[RecordRow]:
    """Settle a key again after some of its versions were erased, or deleted from their log.

    Returns the versions that stay. Those after the last winner get the outcome they would have had without the others.
    """
    settled_count = max((count for count, row in enumerate(staying, 1) if row.outcome in _SETTLING), default=0)
    rows = list(staying[:settled_count])
    sides = rows[-1:]
    for row in staying[settled_count:]:
        verdict = _verdict(transaction, rules, row, sides)
        resettled = row._replace(outcome=verdict.outcome, reason=verdict.reason)
        rows.append(resettled)
        if verdict.outcome == "won":
            sides = [resettled]
        elif verdict.outcome == "contested":
            sides.append(resettled)
    return rows


def _verdict(transaction: Transaction, rules: Rules, row: RecordRow, sides: Sequence[RecordRow]) -> Verdict:
    if not sides or sides[-1].outcome == "retired":
        return Verdict("won")
    # The rival is the side that `leading_row` would have chosen when `row` was written.
    unexpired = (side for side in reversed(sides) if not side.has_expired(row.written))
    rival = next(unexpired, sides[-1])

    def differs() -> bool:
        return text_of(transaction, row.seq) != text_of(transaction, rival.seq) or row.value != rival.value

    rival_claim = rival.claim._replace(contested=len(sides) > 1)
    return decide(rules, row.claim, rival_claim, now=row.written, differs=differs)
