"""What the index reads from the ledger, and the vectors that the ledger keeps for it.

A point is a distinct searchable text within one facet. A vector is kept by the text's digest and the model, so that an
index can be rebuilt without embedding anything again.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinpack.core.records import searched_text
from pinpack.ledger.db.protocol import Row, Transaction, select_in, select_number
from pinpack.ledger.generations import Revisions, start_generation
from pinpack.ledger.ledger import Ledger, State, read_state
from pinpack.ledger.rows import LATEST
from pinpack.ledger.urgent import advance_urgent_seq

_FLOAT32_BYTES = 4
_POINTS = (
    "SELECT id, p.digest, facet, context, text, vector FROM points p "
    "LEFT JOIN vectors v ON v.digest = p.digest AND model = ? WHERE"
)


class PointRow(NamedTuple):
    id: int
    digest: bytes
    facet: int
    context: str
    text: str
    vector: bytes | None

    @property
    def searched_text(self) -> str:
        return searched_text(self.context, self.text)


def last_point(transaction: Transaction) -> int:
    return select_number(transaction, "SELECT coalesce(max(id), 0) FROM points")


def texts_of_points(transaction: Transaction, points: Sequence[int]) -> list[tuple[str, str]]:
    """The context and the text of each point."""
    rows = select_in(transaction, "SELECT id, context, text FROM points WHERE id IN ({})", points)
    texts = {point: (context, text.decode()) for point, context, text in rows}
    return [texts[point] for point in points]


def read_points(transaction: Transaction, model: str, after: int, upto: int, limit: int) -> list[PointRow]:
    sql = f"{_POINTS} id > ? AND id <= ? ORDER BY id LIMIT ?"
    return _point_rows(transaction.execute(sql, (model, after, upto, limit)).fetchall())


def points_after(transaction: Transaction, model: str, after: int, limit: int) -> list[tuple[int, bool]]:
    """The next points, each with whether it has its vector."""
    sql = (
        "SELECT id, EXISTS (SELECT 1 FROM vectors v WHERE v.digest = p.digest AND model = ?) FROM points p "
        "WHERE id > ? ORDER BY id LIMIT ?"
    )
    return [(point, bool(has)) for point, has in transaction.execute(sql, (model, after, limit)).fetchall()]


def points_of_records(transaction: Transaction, model: str, seqs: Sequence[int]) -> list[PointRow]:
    sql = f"{_POINTS} id IN (SELECT point FROM chunks WHERE seq IN ({{}}))"
    return _point_rows(select_in(transaction, sql, seqs, model))


def point_ids_of_records(transaction: Transaction, seqs: Sequence[int]) -> frozenset[int]:
    rows = select_in(transaction, "SELECT point FROM chunks WHERE seq IN ({})", seqs)
    return frozenset(point for (point,) in rows)


def keys_with_points(transaction: Transaction, points: Sequence[int]) -> list[str]:
    sql = "SELECT key FROM records WHERE seq IN (SELECT seq FROM chunks WHERE point IN ({}))"
    return sorted({key for (key,) in select_in(transaction, sql, points)})


def _point_rows(rows: Iterable[Row]) -> list[PointRow]:
    return [
        PointRow(point, digest, facet, context, text.decode(), vector)
        for point, digest, facet, context, text, vector in rows
    ]


def count_points(transaction: Transaction, after: int, upto: int) -> int:
    return select_number(transaction, "SELECT count(*) FROM points WHERE id > ? AND id <= ?", after, upto)


def last_point_at(transaction: Transaction, seq: int) -> int:
    """The last point that a record up to `seq` has brought. Points are in the order of `first_seq`, so this bisects."""
    sql = "SELECT first_seq FROM points WHERE id <= ? ORDER BY id DESC LIMIT 1"

    def first_seq_of(point: int) -> int:
        row = transaction.execute(sql, (point,)).fetchone()
        return int(row[0]) if row else 0

    last = last_point(transaction)
    if first_seq_of(last) <= seq:
        return last
    return bisect_right(range(last), seq, key=first_seq_of) - 1


def digest_of_point(transaction: Transaction, point: int) -> str:
    """In hexadecimal. Empty if there is no such point."""
    row = transaction.execute("SELECT digest FROM points WHERE id = ?", (point,)).fetchone()
    return bytes(row[0]).hex() if row else ""


def keep_vectors(
    ledger: Ledger, state: State, vectors: Mapping[bytes, bytes], embedded_point: int, urgent_seq: int = 0
) -> None:
    """Keep vectors by digest, unless an erasure or a change of model since `state` may have outdated them."""
    with ledger.database.write_transaction(durable=False) as transaction:
        now = read_state(transaction)
        if (now.generation, now.model) != (state.generation, state.model):
            return
        rows = [(digest, state.model, vector) for digest, vector in vectors.items()]
        transaction.executemany("INSERT INTO vectors VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)
        # Other replicas may still be at earlier points. And after a failover, the ids may be those of other texts.
        reached = _last_embedded_point(transaction, now.model, now.embedded_point, embedded_point)
        transaction.execute("UPDATE store SET embedded_point = ? WHERE embedded_point < ?", (reached, reached))
        if urgent_seq:
            advance_urgent_seq(transaction, max(now.urgent_seq, now.covered_seq), urgent_seq)


def _last_embedded_point(transaction: Transaction, model: str, after: int, upto: int) -> int:
    """The point before the first in this range that has no vector, or else the range's last."""
    first_without_vector = (
        "SELECT coalesce(min(id) - 1, ?) FROM points p WHERE id > ? AND id <= ? AND NOT EXISTS "
        "(SELECT 1 FROM vectors v WHERE v.digest = p.digest AND v.model = ?)"
    )
    last = select_number(transaction, first_without_vector, upto, after, upto, model)
    return select_number(transaction, "SELECT coalesce(max(id), 0) FROM points WHERE id <= ?", last)


def delete_vectors(ledger: Ledger, model: str, digests: Iterable[bytes]) -> None:
    with ledger.database.write_transaction() as transaction:
        rows = [(digest, model) for digest in digests]
        transaction.executemany("DELETE FROM vectors WHERE digest = ? AND model = ?", rows)


def kept_dimensions(ledger: Ledger, model: str) -> int | None:
    """The size of the first point's vector, or None if it has none of this model."""
    with ledger.database.read_transaction() as transaction:
        points = read_points(transaction, model, after=0, upto=LATEST, limit=1)
    if not points or not points[0].vector:
        return None
    return len(points[0].vector) // _FLOAT32_BYTES


def start_reindex(ledger: Ledger, model: str | None) -> None:
    """Have every index be built anew, and embedding go on from the first point that lacks a vector of the model."""
    # The search for that point reads them all, so most of it is done before the lock is taken.
    with ledger.database.read_transaction() as transaction:
        before = read_state(transaction)
        embedded_point = _last_embedded_point(transaction, model or before.model, 0, LATEST)
    with ledger.database.write_transaction() as transaction:
        now = read_state(transaction)
        checked_point = embedded_point if now.generation == before.generation else 0
        embedded_point = _last_embedded_point(transaction, model or now.model, checked_point, LATEST)
        keeps_model = model in (None, now.model)
        start_generation(transaction, Revisions() if keeps_model else None, leaves_traces=False)
        sql = "UPDATE store SET model = ?, urgent_seq = 0, embedded_point = ?"
        transaction.execute(sql, (model or now.model, embedded_point))


# The fields of the next four classes are the columns that `read_growth` selects. Each holds one value for each row.


class RecordColumns(NamedTuple):
    seq: Sequence[int]
    key: Sequence[str]
    outcome: Sequence[str]
    mode: Sequence[str]
    kind: Sequence[str]
    source: Sequence[str]
    author: Sequence[str]
    readers: Sequence[str | None]
    keeper: Sequence[str]
    thread: Sequence[str | None]
    time: Sequence[int]
    valid_until: Sequence[int | None]
    reason: Sequence[str | None]
    trust: Sequence[int]
    run: Sequence[str | None]
    metadata: Sequence[str | None]
    utc_offset: Sequence[int]


class ChunkColumns(NamedTuple):
    seq: NDArray[np.int64]
    position: NDArray[np.int64]
    point: NDArray[np.int64]
    facet: NDArray[np.int64]
    tokens: NDArray[np.int64]
    line: NDArray[np.int64]
    """0 where a chunk has no line number."""
    quoted: NDArray[np.int64]
    traits: NDArray[np.int64]


class EchoColumns(NamedTuple):
    seq: NDArray[np.int64]
    position: NDArray[np.int64]
    original: NDArray[np.int64]


class LinkColumns(NamedTuple):
    seq: Sequence[int]
    relation: Sequence[str]
    name: Sequence[str]
    position: Sequence[int]


class Growth(NamedTuple):
    """The rows that a range of `seq` added. Each method gives one list, which must not be empty, as named columns.

    The rows stay bare tuples, because an object for each of them would slow the opening of a large store.
    """

    records: list[Row]
    chunks: list[Row]
    echoes: list[Row]
    links: list[Row]

    def record_columns(self) -> RecordColumns:
        return RecordColumns._make(zip(*self.records, strict=True))

    def chunk_columns(self) -> ChunkColumns:
        return ChunkColumns._make(np.array(self.chunks, np.int64).T)

    def echo_columns(self) -> EchoColumns:
        return EchoColumns._make(np.array(self.echoes, np.int64).T)

    def link_columns(self) -> LinkColumns:
        return LinkColumns._make(zip(*self.links, strict=True))


_CHUNK_COLUMNS = ["coalesce(line, 0)" if name == "line" else name for name in ChunkColumns._fields]


def read_growth(transaction: Transaction, after_seq: int, upto_seq: int) -> Growth:
    def select(columns: Sequence[str], source: str) -> list[Any]:
        return transaction.execute(f"SELECT {', '.join(columns)} FROM {source}", (after_seq, upto_seq)).fetchall()

    return Growth(
        records=select(RecordColumns._fields, "records WHERE seq > ? AND seq <= ? ORDER BY seq"),
        chunks=select(_CHUNK_COLUMNS, "chunks WHERE seq > ? AND seq <= ? ORDER BY seq, position"),
        echoes=select(EchoColumns._fields, "echoes WHERE known_at > ? AND known_at <= ?"),
        links=select(LinkColumns._fields, "links WHERE seq > ? AND seq <= ? ORDER BY seq"),
    )


def read_growth_at(transaction: Transaction, seqs: Iterable[int], *, with_chunks: bool = False) -> Growth:
    """The rows that these `seq` have now, in order. Chunks and echoes never change, so they come only if asked for."""
    ordered = sorted(seqs)

    def select(columns: Sequence[str], table: str) -> list[Row]:
        sql = f"SELECT {', '.join(columns)} FROM {table} WHERE seq IN ({{}}) ORDER BY seq"
        return list(select_in(transaction, sql, ordered))

    return Growth(
        records=select(RecordColumns._fields, "records"),
        chunks=select(_CHUNK_COLUMNS, "chunks") if with_chunks else [],
        echoes=select(EchoColumns._fields, "echoes") if with_chunks else [],
        links=select(LinkColumns._fields, "links"),
    )
