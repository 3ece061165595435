"""What must hold in any ledger, whatever its database."""

from collections.abc import Callable, Iterator

from pinpack.core.hashing import digest
from pinpack.ledger.db.protocol import Transaction

_PAGE_ROWS = 1000
_MOST_LISTED = 5
# Each query finds the rows that break its rule. Erasure leaves gaps in `seq`, versions and points, so those are fine.
_RULES = {
    "Records beyond the head": "SELECT seq FROM records WHERE seq < 1 OR seq > (SELECT head_seq FROM store)",
    "Records whose versions are out of order": (
        "SELECT seq FROM (SELECT seq, version, lag(version, 1, 0) OVER (PARTITION BY key ORDER BY seq) AS earlier "
        "FROM records) AS ordered WHERE version <= earlier"
    ),
    "Records that lack chunks": (
        "SELECT seq FROM records r WHERE outcome != 'retired' AND length(text) > 0 AND "
        "(SELECT count(*) != coalesce(max(position), 0) + 1 FROM chunks c WHERE c.seq = r.seq)"
    ),
    "Records with a chunk that lacks its point": (
        "SELECT DISTINCT seq FROM chunks c LEFT JOIN points p ON p.id = c.point AND p.facet = c.facet "
        "AND p.first_seq <= c.seq WHERE p.id IS NULL"
    ),
    "Records that are gone, though their chunks or links are there": (
        "SELECT seq FROM chunks UNION SELECT seq FROM links UNION SELECT seq FROM late_links "
        "EXCEPT SELECT seq FROM records"
    ),
    "Points that belong to no record": "SELECT id FROM points EXCEPT SELECT point FROM chunks",
    "Versions of the rules that are in force but missing": (
        "SELECT rules_version FROM store WHERE rules_version > 0 EXCEPT SELECT version FROM rules"
    ),
}


def breaches(transaction: Transaction) -> Iterator[str]:
    """A sentence for each rule that is broken, with the first few rows that break it."""
    found = {}
    for rule, sql in _RULES.items():
        found[rule] = [number for (number,) in transaction.execute(sql).fetchall()]
    found["Records whose text is not UTF-8"] = _failing_rows(transaction, "records", "seq", "text", _is_utf8)
    found["Points whose text has changed"] = _failing_rows(
        transaction, "points", "id", "digest, context, text", _matches_digest
    )
    for rule, numbers in found.items():
        if numbers:
            yield f"{rule}: {_first_few(numbers)}."


def touch_ledger(transaction: Transaction) -> None:
    """Change nothing, but make the commit write to the disk. SQLite skips an update to the same value."""
    transaction.execute("UPDATE store SET compactions = compactions + 1")
    transaction.execute("UPDATE store SET compactions = compactions - 1")


def touch_audit_log(transaction: Transaction) -> None:
    """Change nothing, but make the commit write to the disk."""
    transaction.execute("INSERT INTO usage VALUES ('', '', 0, 0)")
    transaction.execute("DELETE FROM usage WHERE scope = ''")


def _first_few(numbers: list[int]) -> str:
    listed = ", ".join(str(number) for number in sorted(numbers)[:_MOST_LISTED])
    if len(numbers) > _MOST_LISTED:
        return f"{listed} and {len(numbers) - _MOST_LISTED:,} more"
    return listed


def _failing_rows(
    transaction: Transaction, table: str, id_column: str, columns: str, is_sound: Callable[..., bool]
) -> list[int]:
    """The ids of the rows whose `columns` fail a test that SQL can't express."""
    sql = f"SELECT {id_column}, {columns} FROM {table} WHERE {id_column} > ? ORDER BY {id_column} LIMIT {_PAGE_ROWS}"
    failing = []
    last_id = 0
    while rows := transaction.execute(sql, (last_id,)).fetchall():
        for row_id, *values in rows:
            if not is_sound(*values):
                failing.append(row_id)
        last_id = rows[-1][0]
    return failing


def _is_utf8(text: object) -> bool:
    return isinstance(text, bytes) and text.decode(errors="replace").encode() == text


def _matches_digest(stored_digest: bytes, context: str, text: bytes) -> bool:
    return _is_utf8(text) and digest(context, text.decode()) == stored_digest
