"""Giving stored records the readers that their source now names, without fetching or embedding them again."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pinpack.ledger.append import Appender
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.rows import dump_readers, load_readers, same_readers, stored_readers
from pinpack.ledger.sync.file_keys import WITHIN, bounds_of
from pinpack.ledger.sync.roots import nearest_above
from pinpack.ledger.versions import current_row


class NewReaders(NamedTuple):
    path: str
    key: str
    readers: tuple[str, ...]


def outdated_readers(transaction: Transaction, readers_by_path: Mapping[str, Sequence[str]]) -> list[NewReaders]:
    """The keys at or below these paths that have other readers. Retired keys count, since their history can be read."""
    wanted = {path: tuple(sorted(readers)) for path, readers in readers_by_path.items()}
    found = []
    sql = f"SELECT path, key, readers FROM holdings WHERE {WITHIN}"
    for top in wanted:
        for path, key, noted in transaction.execute(sql, bounds_of(top)).fetchall():
            readers = nearest_above(wanted, path)
            if readers is not None and load_readers(noted) != readers:
                found.append(NewReaders(path, key, readers))
    return list(dict.fromkeys(found))


def give_readers(appender: Appender, change: NewReaders) -> bool:
    """Return whether a record that is in force got a new version."""
    transaction = appender.transaction
    sql = "UPDATE holdings SET readers = ? WHERE path = ? AND key = ?"
    transaction.execute(sql, (dump_readers(change.readers), change.path, change.key))
    current = current_row(transaction, change.key)
    if current is None or current.mode != "mirror" or same_readers(change.readers, current):
        return False
    appender.authorise_amendment(current)
    readers = dump_readers(stored_readers(change.readers))
    if current.outcome == "retired":
        appender.retire(current, readers)
        return False
    appender.repeat(current._replace(readers=readers, keeper=""))
    return True
