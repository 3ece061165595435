"""What the latest ingest of each root could not read."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from pinpack.core import times
from pinpack.core.records import Record
from pinpack.ledger.db.protocol import Transaction, select_in
from pinpack.ledger.sync.roots import is_within


@dataclass(frozen=True, slots=True)
class Failure:
    place: str
    """The path that ingest was given."""
    path: str
    reason: str
    time: datetime


def replace_failures(
    transaction: Transaction, roots: Sequence[str], failed: Iterable[tuple[str, str]], kept: Collection[str] = ()
) -> None:
    """Replace what earlier ingests of `roots` left. `failed` has the path and the reason of each new failure."""
    if not roots:
        return
    known = transaction.execute("SELECT DISTINCT place, path FROM failures").fetchall()
    stale = []
    for place, path in known:
        is_ours = place in roots or any(is_within(path, root) for root in roots)
        if is_ours and path not in kept:
            stale.append((place, path))
    transaction.executemany("DELETE FROM failures WHERE place = ? AND path = ?", stale)

    now_micros = times.to_micros(times.now())
    rows = []
    for path, reason in failed:
        root = _root_of(path, roots)
        rows.append((_storable(root), _storable(path), _storable(reason), now_micros))
    transaction.executemany("INSERT INTO failures VALUES (?, ?, ?, ?)", rows)


def _root_of(path: str, roots: Sequence[str]) -> str:
    for root in roots:
        if is_within(path, root):
            return root
    # A repository that fails may lie above the folder that was asked for.
    return roots[0]


def _storable(text: str) -> str:
    """PostgreSQL's text can't hold NUL."""
    return text.replace("\0", "\ufffd")


def latest_failures(transaction: Transaction, limit: int) -> list[Failure]:
    sql = "SELECT place, path, reason, time FROM failures ORDER BY time DESC, path, reason LIMIT ?"
    rows = transaction.execute(sql, (limit,)).fetchall()
    return [Failure(place, path, reason, times.from_micros(time)) for place, path, reason, time in rows]


def failures_of(transaction: Transaction, place: str) -> list[Failure]:
    sql = "SELECT path, reason, time FROM failures WHERE place = ? ORDER BY path, reason"
    rows = transaction.execute(sql, (place,)).fetchall()
    return [Failure(place, path, reason, times.from_micros(time)) for path, reason, time in rows]


def erase_failures(transaction: Transaction, erased: Sequence[Record], names: Iterable[str]) -> None:
    """Delete the failures of each file that has an erased record, or whose failures mention its key or a name."""
    failures = transaction.execute("SELECT path, reason FROM failures").fetchall()
    if not failures:
        return
    keys = {record.key for record in erased}
    paths = {path for (path,) in select_in(transaction, "SELECT path FROM holdings WHERE key IN ({})", list(keys))}

    texts = [(path, f"{path}\n{reason}") for path, reason in failures]
    all_text = "\n".join(text for _, text in texts)
    for spelling in _spellings(keys, names):
        if spelling not in all_text:  # This test is far cheaper than compiling a pattern for each erased key.
            continue
        as_whole_word = re.compile(rf"(?<!\w){re.escape(spelling)}(?!\w)")
        paths.update(path for path, text in texts if as_whole_word.search(text))
    transaction.executemany("DELETE FROM failures WHERE path = ?", [(path,) for path in paths])


def _spellings(keys: set[str], names: Iterable[str]) -> set[str]:
    """The ways in which a failure may mention these keys and names."""
    # After its source or scheme, an ingested key is a file's name or a Message-ID, which a reason may give alone.
    short_keys = {re.split("[/:]", key, maxsplit=1)[-1] for key in keys}
    plain = {*keys, *short_keys, *names} - {""}
    escaped = {repr(word)[1:-1] for word in plain}
    return plain | escaped
