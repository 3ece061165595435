"""Listing what a store holds, as far as the caller may read it: current records, sources and runs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Literal, NamedTuple

from pinpack.core.errors import InvalidInput
from pinpack.core.filters import FIELD_FILTERS, Filters, passes
from pinpack.core.records import Listing, Record
from pinpack.core.reserved_keys import KEYLESS_PREFIX
from pinpack.core.sessions import TURN_PREFIX
from pinpack.core.times import to_micros
from pinpack.ledger.db.protocol import placeholders
from pinpack.ledger.read import ReadTransaction
from pinpack.ledger.rows import LAST_CHARACTER, LATEST

Order = Literal["newest", "oldest"]

# A longer list of names is checked record by record, since SQLite takes only so many values.
_MOST_NAMES_IN_SQL = 200
# This steps from name to name in an index, and so passes over the many records of each.
_DISTINCT = (
    "WITH RECURSIVE found (name) AS (SELECT min({0}) FROM records WHERE {0} IS NOT NULL UNION ALL "
    "SELECT (SELECT min({0}) FROM records WHERE {0} > name) FROM found WHERE name IS NOT NULL) "
    "SELECT name FROM found WHERE name IS NOT NULL"
)


@dataclass(frozen=True, slots=True)
class Overview:
    """The names in use, each with the time of its newest record, newest first."""

    sources: dict[str, datetime]
    runs: dict[str, datetime]


class Selection(NamedTuple):
    filters: Filters = Filters()
    prefix: str | None = None
    run: str | None = None
    thread: str | None = None
    only_named: bool = False
    """Leave out the records that were written without a key, and the turns of sessions."""
    key_contains: str | None = None


def page_of(ledger: ReadTransaction, selection: Selection, order: Order, cursor: str | None, limit: int) -> Listing:
    if order not in ("newest", "oldest"):
        raise InvalidInput(f"order is {order!r}. Use 'newest' or 'oldest'.")
    found = list(islice(selected(ledger, selection, order, _place_in(cursor)), limit + 1))
    page = found[:limit]
    with_text = {record.seq: record for record in ledger.at(record.seq for record in page)}
    next_cursor = cursor_past(page[-1]) if len(found) > limit else None
    return Listing([with_text[record.seq] for record in page], next_cursor)


def cursor_past(record: Record) -> str:
    return f"{to_micros(record.time)}_{record.seq}"


def selected(
    ledger: ReadTransaction, selection: Selection, order: Order = "newest", past: tuple[int, int] | None = None
) -> Iterator[Record]:
    """The records in force, by their time and then their `seq`, without their text."""
    filters = selection.filters
    prefix = selection.prefix
    tests = {
        "run = ?": selection.run,
        "thread = ?": selection.thread,
        "key >= ?": prefix,
        "key < ?": None if prefix is None else prefix + LAST_CHARACTER,
        "lower(key) LIKE lower(?) ESCAPE '!'": _anywhere(selection.key_contains),
        "time >= ?": filters.since,
        "time <= ?": filters.until,
    }
    conditions = [test for test, value in tests.items() if value is not None]
    values: list[object] = [value for value in tests.values() if value is not None]
    for name, column in FIELD_FILTERS.items():
        wanted = getattr(filters, name)
        if wanted is not None and len(wanted) <= _MOST_NAMES_IN_SQL:
            conditions.append(f"{column} IN ({placeholders(len(wanted))})" if wanted else "false")
            values += wanted
    if selection.only_named:
        conditions.append("key NOT LIKE ? AND key NOT LIKE ?")
        values += [KEYLESS_PREFIX + "%", TURN_PREFIX + "%"]
    records = ledger.by_time(" AND ".join(conditions) or "true", values, newest_first=order == "newest", past=past)
    return (record for record in records if passes(record, filters))


def _anywhere(part: str | None) -> str | None:
    """The pattern for LIKE that finds this text, with `!` before what would be a wildcard."""
    return None if part is None else "%" + re.sub("([!%_])", r"!\1", part) + "%"


def overview_of(ledger: ReadTransaction) -> Overview:
    return Overview(_newest_of_each(ledger, "source"), _newest_of_each(ledger, "run"))


def _newest_of_each(ledger: ReadTransaction, column: str) -> dict[str, datetime]:
    newest = {}
    for (name,) in ledger.transaction.execute(_DISTINCT.format(column)).fetchall():
        record = next(ledger.by_time(f"{column} = ?", [name], newest_first=True), None)
        if record:
            newest[name] = record.time
    return dict(sorted(newest.items(), key=lambda pair: pair[1], reverse=True))


def _place_in(cursor: str | None) -> tuple[int, int] | None:
    if cursor is None:
        return None
    invalid = InvalidInput(f"{cursor!r} is not a cursor. Pass the next_cursor of the page before, unchanged.")
    try:
        time, seq = map(int, str(cursor).split("_"))
    except ValueError:
        raise invalid from None
    if max(abs(time), abs(seq)) > LATEST:
        raise invalid
    return time, seq
