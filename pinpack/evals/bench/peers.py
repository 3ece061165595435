"""The peers' side of each measurement. Each function runs in a child process."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import msgpack

from pinpack.evals.baselines import fusion_scores, words_of
from pinpack.evals.bench.chat import Turn
from pinpack.evals.bench.child import WARM_UP, Timing, seconds_of, summary, time_each, timed
from pinpack.evals.bench.corpus import BUDGET_TOKENS, GROUP
from pinpack.retrieval.embedders import DEFAULT_MODEL, Vector, load_embedder

_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_DEPTH = 100
# LanceDB's searches slow down with each write until the table is optimised, so the benchmark keeps it in shape.
_WRITES_PER_OPTIMISE = 20


class Row(NamedTuple):
    text: str
    tokens: int
    readers: str


def save_rows(folder: Path, rows: Sequence[Row], vectors: Sequence[Vector]) -> None:
    (folder / "rows.msgpack").write_bytes(msgpack.encode(rows))
    np.save(folder / "vectors.npy", np.concatenate(vectors))


def _load_rows(folder: Path) -> tuple[list[Row], Vector]:
    rows = msgpack.decode((folder / "rows.msgpack").read_bytes(), type=list[Row])
    return rows, np.load(folder / "vectors.npy")


def usual_stack(rows_folder: Path, queries: Sequence[str]) -> Timing:
    """rank-bm25, qdrant-client's local mode and sentence-transformers, fused by rank and filled greedily."""
    from qdrant_client import QdrantClient, models
    from rank_bm25 import BM25Okapi

    rows, vectors = _load_rows(rows_folder)
    model = _sentence_transformer()
    bm25 = BM25Okapi([words_of(row.text) or [""] for row in rows])
    readable = [number for number, row in enumerate(rows) if row.readers == GROUP]
    client = QdrantClient(":memory:")  # With a path it searches the same arrays, and only takes longer to fill.
    client.create_collection("chunks", models.VectorParams(size=vectors.shape[1], distance=models.Distance.DOT))
    client.upload_collection("chunks", vectors, [{"readers": row.readers} for row in rows], range(len(rows)))
    allowed = models.Filter(must=[models.FieldCondition(key="readers", match=models.MatchValue(value=GROUP))])

    def pack(query: str) -> int:
        near = client.query_points(
            "chunks", model.encode(query), query_filter=allowed, limit=_DEPTH, with_payload=False
        ).points
        matching = np.argsort(bm25.get_batch_scores(words_of(query), readable))[::-1][:_DEPTH]
        by_meaning = [int(point.id) for point in near]
        by_words = [readable[index] for index in matching]
        scores = fusion_scores([by_meaning, by_words])
        used = 0
        for number in sorted(scores, key=lambda number: -scores[number]):
            if used + rows[number].tokens <= BUDGET_TOKENS:
                used += rows[number].tokens
        return used

    return time_each(pack, queries)


def build_lancedb(rows_folder: Path, folder: Path) -> None:
    import lancedb
    import pyarrow
    from lancedb.index import FTS, Bitmap

    rows, vectors = _load_rows(rows_folder)
    columns = {
        "text": [row.text for row in rows],
        "readers": [row.readers for row in rows],
        "vector": pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
    }
    table = lancedb.connect(folder).create_table("chunks", pyarrow.table(columns))
    table.create_index("text", config=FTS())
    table.create_index("readers", config=Bitmap())


def lancedb_hybrid(folder: Path, queries: Sequence[str]) -> Timing:
    return time_each(partial(_hybrid_search, _open_lancedb(folder), GROUP), queries)


def lancedb_turns(folder: Path, turns: Sequence[Turn], warm_up: int, *, writes: bool) -> Timing:
    """Only the searches are timed, and not the writes, their embedding or the table's upkeep."""
    table = _open_lancedb(folder)
    embedder = load_embedder(DEFAULT_MODEL)
    samples = []
    for number, turn in enumerate(turns, 1):
        if writes:
            (vector,) = embedder.embed_documents([turn.text])
            table.add([{"text": turn.text, "readers": turn.writer.group, "vector": vector}])
            if number % _WRITES_PER_OPTIMISE == 0:
                table.optimize()
        samples.append(timed(partial(_hybrid_search, table, turn.asker.group), turn.question))
    return summary(samples[warm_up:])


def _open_lancedb(folder: Path) -> Any:
    import lancedb

    return lancedb.connect(folder).open_table("chunks")


def _hybrid_search(table: Any, group: str, query: str) -> int:
    vector = load_embedder(DEFAULT_MODEL).embed_query(query)
    request = table.search(query_type="hybrid").vector(vector).text(query)
    request = request.distance_type("dot").where(f"readers = '{group}'", prefilter=True)
    return len(request.select(["text"]).limit(_DEPTH).to_arrow())


def sqlite_inserts(path: Path, texts: Sequence[str]) -> Timing:
    """The least that a durable write can cost. This SQL is the peer's, and touches no store."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "CREATE TABLE records (seq INTEGER PRIMARY KEY, text TEXT)"
        )

        def insert(text: str) -> int:
            return connection.execute("INSERT INTO records (text) VALUES (?)", (text,)).rowcount

        return time_each(insert, texts)


def embedding_rate(texts: Sequence[str]) -> float:
    model = _sentence_transformer()
    model.encode(texts[:WARM_UP])
    return len(texts[WARM_UP:]) / seconds_of(lambda: model.encode(texts[WARM_UP:]))


def _sentence_transformer() -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(_MODEL, device="cpu")
