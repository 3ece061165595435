"""Which records decide whether another is readable and current, so that a part of the ledger can be judged alone.

`floor_seq` is the earliest moment that is asked about. Versions that were superseded by then decide nothing.
"""

from collections.abc import Collection, Iterable, Set
from typing import Any

from pinpack.core.links import KEY, NEEDS, REPLACES
from pinpack.ledger.db.protocol import Transaction, select_in

_VERSIONS = (
    "SELECT r.seq FROM (SELECT key, max(CASE WHEN outcome IN ('won', 'retired') AND seq <= ? THEN seq ELSE 0 END) "
    "AS settled FROM records WHERE key IN ({}) GROUP BY key) k JOIN records r ON r.key = k.key AND r.seq >= k.settled"
)


def with_dependencies(transaction: Transaction, seqs: Iterable[int], floor_seq: int, known: Set[int]) -> set[int]:
    """These records and all that they depend on, except the `known`, whose dependencies are known too."""
    found: set[int] = set()
    new = set(seqs) - known
    while new:
        found |= new
        keys = _keys_of(transaction, new)
        more = _versions(transaction, keys, floor_seq) | _naming(transaction, REPLACES, keys)
        more |= _versions(transaction, _named(transaction, NEEDS, new), 0)
        more |= _column(transaction, "SELECT original FROM echoes WHERE seq IN ({})", new)
        new = more - found - known
    return found


def with_dependents(transaction: Transaction, seqs: Collection[int], floor_seq: int) -> set[int]:
    """These records, and those that can change when these are written or expire."""
    keys = _keys_of(transaction, seqs)
    keys |= _keys_of(transaction, _naming(transaction, NEEDS, keys))
    found = {*seqs, *_versions(transaction, keys, floor_seq)}
    found |= _versions(transaction, _named(transaction, REPLACES, found), floor_seq)
    return found | _column(transaction, "SELECT seq FROM echoes WHERE original IN ({})", found)


def seqs_between(transaction: Transaction, after_seq: int, upto_seq: int) -> list[int]:
    rows = transaction.execute("SELECT seq FROM records WHERE seq > ? AND seq <= ?", (after_seq, upto_seq)).fetchall()
    return [seq for (seq,) in rows]


def _keys_of(transaction: Transaction, seqs: Collection[int]) -> set[str]:
    return _column(transaction, "SELECT key FROM records WHERE seq IN ({})", seqs)


def _versions(transaction: Transaction, keys: Collection[str], floor_seq: int) -> set[int]:
    return _column(transaction, _VERSIONS, keys, floor_seq)


def _named(transaction: Transaction, relation: str, seqs: Collection[int]) -> set[str]:
    """The keys to which these records have the relation."""
    names = _column(transaction, "SELECT name FROM links WHERE relation = ? AND seq IN ({})", seqs, relation)
    return {name.removeprefix(KEY) for name in names}


def _naming(transaction: Transaction, relation: str, keys: Collection[str]) -> set[int]:
    """The records that have the relation to these keys."""
    names = [KEY + key for key in keys]
    return _column(transaction, "SELECT seq FROM links WHERE relation = ? AND name IN ({})", names, relation)


def _column(transaction: Transaction, sql: str, values: Collection[Any], *before: Any) -> set[Any]:
    return {value for (value,) in select_in(transaction, sql, list(values), *before)}
