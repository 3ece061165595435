"""The tables that stand in for the catalog when the index is on a server. `retrieval/cluster/` derives them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pinpack.ledger.db.migrations import POSTING_TABLES
from pinpack.ledger.db.protocol import Database, Transaction, execute_in, placeholders, select_in

FIRST_YEAR_SPAN = 10**7
"""A tally's span is a day, counted from 1970, or this number plus a year."""

_SPANS_PER_QUERY = 160
_PAGE_ROWS = 1000


class Published(NamedTuple):
    """What the tables were derived from, and for which collection."""

    collection_id: str
    generation: int
    patterns: str
    """The key patterns of the rules, as JSON."""
    seq: int
    instant: int
    rewrites: int
    """A counter that is raised before any change to a point's payload on which a running search may rely."""


class Posting(NamedTuple):
    """A record that is in force has this tag, for the callers who pass this gate."""

    tag: int
    time: int
    seq: int
    gate: int


class Tally(NamedTuple):
    """One thing that is counted for each gate."""

    span: int
    gate: int
    measure: str


class Span(NamedTuple):
    """The postings of one tag within two times."""

    tag: int
    first: int
    last: int


def read_published(transaction: Transaction) -> Published | None:
    row = transaction.execute(f"SELECT {', '.join(Published._fields)} FROM published").fetchone()
    return Published._make(row) if row else None


def write_published(transaction: Transaction, published: Published) -> None:
    transaction.execute("DELETE FROM published")
    transaction.execute(f"INSERT INTO published VALUES ({placeholders(len(published))})", published)


def clear_postings(transaction: Transaction) -> None:
    for table in POSTING_TABLES:
        transaction.execute(f"DELETE FROM {table}")


def drop_postings_before(database: Database, generation: int) -> None:
    """Delete the postings if they were derived before this generation, since they may reveal erased records."""
    with database.write_transaction() as transaction:
        published = read_published(transaction)
        if published and published.generation < generation:
            clear_postings(transaction)


def change_postings(
    transaction: Transaction,
    removed: Iterable[Posting],
    added: Iterable[Posting],
    amounts: Mapping[Tally, int],
    gates: Mapping[int, bytes],
) -> None:
    transaction.executemany("INSERT INTO gates VALUES (?, ?) ON CONFLICT DO NOTHING", list(gates.items()))
    transaction.executemany("DELETE FROM postings WHERE tag = ? AND time = ? AND seq = ? AND gate = ?", list(removed))
    transaction.executemany("INSERT INTO postings VALUES (?, ?, ?, ?)", sorted(added))
    transaction.executemany(
        "INSERT INTO tallies VALUES (?, ?, ?, ?) "
        "ON CONFLICT (span, gate, measure) DO UPDATE SET amount = tallies.amount + excluded.amount",
        [(*tally, amount) for tally, amount in amounts.items() if amount],
    )
    transaction.executemany(
        "DELETE FROM tallies WHERE span = ? AND gate = ? AND measure = ? AND amount = 0",
        [tally for tally, amount in amounts.items() if amount < 0],
    )


def read_tallies(transaction: Transaction, first_span: int, last_span: int) -> dict[Tally, int]:
    sql = "SELECT span, gate, measure, amount FROM tallies WHERE span BETWEEN ? AND ?"
    rows = transaction.execute(sql, (first_span, last_span)).fetchall()
    return {Tally(span, gate, measure): amount for span, gate, measure, amount in rows}


def read_gates(transaction: Transaction, ids: Collection[int]) -> dict[int, bytes]:
    rows = select_in(transaction, "SELECT id, gate FROM gates WHERE id IN ({})", list(ids))
    return {number: bytes(gate) for number, gate in rows}


def postings_of(transaction: Transaction, tags: Collection[int]) -> Iterator[Posting]:
    return map(Posting._make, select_in(transaction, "SELECT * FROM postings WHERE tag IN ({})", list(tags)))


def postings_in(transaction: Transaction, spans: Sequence[Span]) -> Iterator[Posting]:
    for start in range(0, len(spans), _SPANS_PER_QUERY):
        part = spans[start : start + _SPANS_PER_QUERY]
        values = ", ".join(["(CAST(? AS BIGINT), CAST(? AS BIGINT), CAST(? AS BIGINT))"] * len(part))
        sql = (
            f"WITH spans (tag, first_time, last_time) AS (VALUES {values}) SELECT p.* FROM spans s "
            "JOIN postings p ON p.tag = s.tag AND p.time BETWEEN s.first_time AND s.last_time"
        )
        rows = transaction.execute(sql, [number for span in part for number in span]).fetchall()
        yield from map(Posting._make, rows)


def postings_by_time(transaction: Transaction, span: Span, *, oldest_first: bool) -> Iterator[Posting]:
    """They are read a page at a time, so a reader may stop early."""
    further, order = (">", "ASC") if oldest_first else ("<", "DESC")
    sql = (
        f"SELECT * FROM postings WHERE tag = ? AND time BETWEEN ? AND ? AND (time, seq) {further} (?, ?) "
        f"ORDER BY time {order}, seq {order} LIMIT ?"
    )
    place = (span.first, 0) if oldest_first else (span.last + 1, 0)
    while True:
        left = span._replace(first=place[0]) if oldest_first else span._replace(last=min(place[0], span.last))
        page = list(map(Posting._make, transaction.execute(sql, (*left, *place, _PAGE_ROWS)).fetchall()))
        yield from page
        if len(page) < _PAGE_ROWS:
            return
        place = page[-1].time, page[-1].seq


def gate_counts_of(transaction: Transaction, tags: Collection[int]) -> dict[tuple[int, int], int]:
    """The number of postings for each of these tags and its gates."""
    sql = "SELECT tag, gate, count(*) FROM postings WHERE tag IN ({}) GROUP BY tag, gate"
    return {(tag, gate): count for tag, gate, count in select_in(transaction, sql, list(tags))}


def postings_with_keys(transaction: Transaction, tags: Collection[int]) -> Iterator[tuple[Posting, str]]:
    sql = "SELECT p.*, key FROM postings p JOIN records r ON r.seq = p.seq WHERE tag IN ({})"
    for *posting, key in select_in(transaction, sql, list(tags)):
        yield Posting._make(posting), key


def stale_points(transaction: Transaction, limit: int) -> list[int]:
    """Points whose payload may not yet agree with their postings."""
    rows = transaction.execute("SELECT point FROM stale_points ORDER BY point LIMIT ?", (limit,)).fetchall()
    return [point for (point,) in rows]


def mark_stale(transaction: Transaction, points: Iterable[int]) -> None:
    rows = [(point,) for point in points]
    transaction.executemany("INSERT INTO stale_points VALUES (?) ON CONFLICT DO NOTHING", rows)


def mark_fresh(transaction: Transaction, points: Sequence[int]) -> None:
    execute_in(transaction, "DELETE FROM stale_points WHERE point IN ({})", points)
