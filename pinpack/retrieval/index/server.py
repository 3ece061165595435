"""The index on a Qdrant server or cluster, which several replicas may share without knowing of each other.

All replicas derive the same points from one ledger, each at its own pace. So a replica leaves correct points alone,
and looks no further than the last point that it has added itself.

A read asks one copy of a shard. Every active copy has every acknowledged write, since Qdrant deactivates one that
misses any. The consistency `majority` would need all copies to answer, and would drop the hits whose scores differ
between them in the last bit.
"""

import json
import logging
import math
import secrets
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pinpack.core.errors import StoreError
from pinpack.core.settings import Settings
from pinpack.ledger.history import Bookmark
from pinpack.retrieval.embedders import Vector
from pinpack.retrieval.index.protocol import (
    Checkpoint,
    Corpus,
    IndexIdentity,
    Point,
    PointFilter,
    ScoredPoints,
    Tenancy,
    is_order_free,
    parse_exact_limit,
    weighted_by_idf,
)
from pinpack.retrieval.index.server_collections import SPARSE, WRITE_OPTIONS, ServerCollection, collection_for
from pinpack.retrieval.index.server_connection import Server, models
from pinpack.retrieval.index.server_filters import (
    FACET,
    POINT,
    TERMS,
    Selection,
    Uses,
    has_id,
    listing_filter,
    one_of,
    up_to,
)
from pinpack.retrieval.text.terms import Sparse

if TYPE_CHECKING:
    from qdrant_client import QdrantClient

# The fields of the collection's metadata: the replicas' shared checkpoint, and an id that changes with each `clear`.
_CHECKPOINT = "mark"
_ID = "id"
# This one has the ledger's bookmark from when a payload that was in use was last changed.
_REWRITTEN_AT = "rewritten_at"

# With 4,096 dimensions, a batch is a third of the 32 MB that Qdrant takes in a request.
_BATCH_POINTS = 128
_COUNTING_THREADS = 8

log = logging.getLogger("pinpack")


class QdrantIndex:
    def __init__(
        self, location: "str | QdrantClient", folder: Path, settings: Settings, tenancy: Tenancy | None = None
    ) -> None:
        self._tenancy = tenancy
        self._settings = settings
        self._server = Server(location, settings.qdrant)
        self._client = self._server.client
        self._call = self._server.call
        self._checkpoint_file = folder / "mark.json"
        self.id = ""
        self._counting_threads = ThreadPoolExecutor(_COUNTING_THREADS, "pinpack-count")
        self._collection: ServerCollection
        self._indexed_point = self._vector_point = 0
        self._early_points: set[int] = set()
        self._has_declared_dense = False

    def open(self, identity: IndexIdentity) -> Checkpoint | None:
        self._select_collection(identity)
        if not self.is_stored():
            return None
        metadata = self.read_id()
        if _CHECKPOINT not in metadata:  # The collection was made anew, and is still being filled.
            return None
        # The shared checkpoint saves a new replica the upload. A replica's own checkpoint is preferred, since that one
        # is never ahead of the ledger as the replica reads it.
        checkpoint = self._own_checkpoint(identity) or _parse_checkpoint(metadata[_CHECKPOINT], identity)
        if checkpoint:
            self._indexed_point = checkpoint.indexed_point
            self._vector_point = checkpoint.vector_point
        return checkpoint

    def clear(self, identity: IndexIdentity) -> None:
        self._select_collection(identity)
        self._collection.create()
        self.renew_id()

    def renew_id(self) -> None:
        """Disown all payload that was published so far."""
        new_id = secrets.token_hex(8)
        self._collection.update_metadata({_ID: new_id, _REWRITTEN_AT: "[]"})
        self.id = new_id

    def note_rewrite(self, bookmark: Bookmark) -> None:
        self._collection.update_metadata({_REWRITTEN_AT: json.dumps(bookmark)})

    def last_rewrite(self) -> Bookmark | None:
        numbers = json.loads(self.read_id().get(_REWRITTEN_AT, "[]"))
        return Bookmark._make(numbers) if numbers else None

    def read_id(self) -> dict[str, Any]:
        """Take `id` from the collection's metadata, and return all of that."""
        metadata = self._collection.read_metadata()
        self.id = metadata.get(_ID, "")
        return metadata

    def set_uses(self, uses_by_point: Mapping[int, Uses]) -> None:
        payloads = [
            models.SetPayload(payload=uses.to_payload(), points=[self._collection.id_of(point)])
            for point, uses in uses_by_point.items()
        ]
        operations = [models.SetPayloadOperation(set_payload=payload) for payload in payloads]
        self._call(self._client.batch_update_points, self._collection.name, operations, **WRITE_OPTIONS)

    def add(self, points: Sequence[Point]) -> None:
        for start in range(0, len(points), _BATCH_POINTS):
            self._add_batch(points[start : start + _BATCH_POINTS])

    def add_vectors(self, vectors: Sequence[tuple[int, Vector]]) -> None:
        self._put_vectors(vectors)
        self._vector_point = vectors[-1][0]
        self._early_points = {point for point in self._early_points if point > self._vector_point}

    def add_early_vectors(self, vectors: Sequence[tuple[int, Vector]]) -> None:
        self._put_vectors(vectors)
        self._early_points.update(point for point, _ in vectors)

    def _put_vectors(self, vectors: Sequence[tuple[int, Vector]]) -> None:
        if not self._has_declared_dense:
            # The name is declared with the first vector, so that BM25 works before the model has ever been loaded.
            # Declaring it again changes nothing.
            dense = models.DenseVectorConfig(size=len(vectors[0][1]), distance=models.Distance.DOT)
            config = models.DenseVectorNameConfig(dense=dense)
            self._call(
                self._client.create_vector_name, self._collection.name, self._collection.dense, config, **WRITE_OPTIONS
            )
            self._has_declared_dense = True
        for start in range(0, len(vectors), _BATCH_POINTS):
            batch = vectors[start : start + _BATCH_POINTS]
            updates = [
                models.PointVectors(id=self._collection.id_of(point), vector={self._collection.dense: vector.tolist()})
                for point, vector in batch
            ]
            self._call(self._client.update_vectors, self._collection.name, updates, **WRITE_OPTIONS)

    def count(self) -> tuple[int, int]:
        points = self._count_having(SPARSE, self._indexed_point)
        vectors = self._count_having(self._collection.dense, self._vector_point)
        return points, vectors

    def read(self, facet: int, points: Sequence[int]) -> dict[int, tuple[Sparse, Vector | None]]:
        among = models.Filter(must=[one_of(FACET, [facet]), has_id(points), up_to(self._indexed_point)])
        page = self._call(
            self._client.scroll,
            self._collection.name,
            self._collection.scoped(among),
            limit=len(points),
            with_payload=False,
            with_vectors=True,
        )
        records: list[Any] = page[0]
        found: dict[int, tuple[Sparse, Vector | None]] = {}
        for record in records:
            point = self._collection.point_of(record.id)
            dense = record.vector.get(self._collection.dense) if point <= self._vector_point else None
            vector = None if dense is None else np.array(dense, np.float32)
            found[point] = _terms_of(record) or {}, vector
        return found

    def is_stored(self) -> bool:
        return self._collection.exists()

    def search(
        self,
        query: Sparse | Vector,
        among: PointFilter,
        corpus: Corpus,
        limit: int,
        floor: float | None = None,
        *,
        exact: bool = True,
    ) -> ScoredPoints:
        if isinstance(query, dict):
            known = up_to(self._indexed_point)
            in_corpus = listing_filter(corpus.filter, known)
            corpus_size = self._count(in_corpus)
            counts = self._count_terms(in_corpus, query).values()
            query = weighted_by_idf(query, corpus_size, counts)
        elif self._vector_point or self._early_points:
            known = up_to(self._vector_point, self._early_points)
        else:
            return []
        return self._search(query, listing_filter(among, known), limit, floor, exact=exact)

    def count_having(self, terms: Collection[int], corpus: Corpus) -> dict[int, int]:
        return self._count_terms(listing_filter(corpus.filter, up_to(self._indexed_point)), terms)

    def search_in(
        self, query: Sparse | Vector, among: Selection, limit: int, floor: float | None, *, exact: bool
    ) -> ScoredPoints:
        """The weights of terms must include their IDF. Any thread may call this and the two counts."""
        return self._search(query, among.to_filter(), limit, floor, exact=exact)

    def count_in(self, points: Selection) -> int:
        return self._count(points.to_filter())

    def count_terms_in(self, points: Selection, terms: Collection[int]) -> dict[int, int]:
        return self._count_terms(points.to_filter(), terms)

    def exact_limit(self) -> int:
        return parse_exact_limit(self._settings.exact_limit)

    def can_approximate(self) -> bool:
        return True

    def maintain(self) -> bool:
        return False  # The server builds the HNSW graph for approximate search by itself.

    def flush(self, checkpoint: Checkpoint) -> None:
        """The points are durable since they were acknowledged, so only the checkpoint is left to save."""
        text = json.dumps(checkpoint.to_stored())
        self._collection.update_metadata({_CHECKPOINT: text})
        try:
            self._checkpoint_file.parent.mkdir(parents=True, exist_ok=True)
            self._checkpoint_file.write_text(text)  # If the file is cut short, `open` takes the shared checkpoint.
        except OSError as error:
            raise StoreError(
                f"{self._checkpoint_file} can't be written: {error.strerror}. Check the free space and the permissions."
            ) from error

    def close(self) -> None:
        self._counting_threads.shutdown(wait=False)
        self._server.close()

    def _own_checkpoint(self, identity: IndexIdentity) -> Checkpoint | None:
        try:
            text = self._checkpoint_file.read_bytes()
        except OSError as error:
            log.debug("This replica has no checkpoint of its own: %s", error)
            return None
        return _parse_checkpoint(text, identity)

    def _select_collection(self, identity: IndexIdentity) -> None:
        """Turn to the collection for `identity`, which may not exist yet. None of its points counts as known."""
        self._server.require_version()
        self.id = ""
        self._collection = collection_for(self._server, identity, self._tenancy)
        self._indexed_point = self._vector_point = 0
        self._early_points = set()
        self._has_declared_dense = False
        self._collection.delete_outdated()

    def _add_batch(self, points: Sequence[Point]) -> None:
        """Upload the missing points. Points that differ from the ledger's, as after a restore, are replaced."""
        ids = [point.id for point in points]
        stored_ids = list(map(self._collection.id_of, ids))
        records = self._call(self._client.retrieve, self._collection.name, stored_ids, with_vectors=[SPARSE])
        stored = {self._collection.point_of(record.id): record for record in records}
        wrong = {point.id for point in points if point.id in stored and not self._agrees(stored[point.id], point)}
        self._delete_wrong_and_stray(list(wrong), ids)
        missing = [
            models.PointStruct(id=stored_id, vector={SPARSE: _sparse(point.sparse)}, payload=self._payload(point))
            for point, stored_id in zip(points, stored_ids, strict=True)
            if point.id not in stored or point.id in wrong
        ]
        if missing:
            # A plain upsert would wipe a dense vector that a faster replica has set since the points were read.
            mode = models.UpdateMode.INSERT_ONLY
            self._call(self._client.upsert, self._collection.name, missing, update_mode=mode, **WRITE_OPTIONS)
            self._collection.require_whole()
        self._indexed_point = ids[-1]

    def _delete_wrong_and_stray(self, wrong_ids: list[int], batch_ids: list[int]) -> None:
        """A stray point is one whose id falls into a gap of the batch, where the ledger has no point."""
        has_gaps = batch_ids[-1] - self._indexed_point > len(batch_ids)
        if not wrong_ids and not has_gaps:
            return
        in_span = models.FieldCondition(key=POINT, range=models.Range(gt=self._indexed_point, lte=batch_ids[-1]))
        stray = models.Filter(must=[in_span], must_not=[has_id(batch_ids)])
        unwanted = self._collection.scoped(models.Filter(should=[stray, has_id(wrong_ids)]))
        self._call(self._client.delete, self._collection.name, unwanted, **WRITE_OPTIONS)

    def _payload(self, point: Point) -> dict[str, Any]:
        return {FACET: point.facet, POINT: point.id, TERMS: sorted(point.sparse)} | self._collection.payload

    def _agrees(self, record: models.Record, point: Point) -> bool:
        terms = _terms_of(record)
        return (
            self._payload(point).items() <= (record.payload or {}).items()
            and terms is not None
            and terms.keys() == point.sparse.keys()
            and all(math.isclose(terms[term], weight, rel_tol=1e-6) for term, weight in point.sparse.items())
        )

    def _search(
        self, query: Sparse | Vector, allowed: models.Filter, limit: int, floor: float | None, *, exact: bool
    ) -> ScoredPoints:
        allowed = self._collection.scoped(allowed)
        if not isinstance(query, dict):
            params = models.SearchParams(exact=exact)
            return self._query(
                query.tolist(), self._collection.dense, params, limit, query_filter=allowed, score_threshold=floor
            )
        terms = _sparse(query)
        params = models.SearchParams(exact=True)
        if not exact or is_order_free(query):
            return self._query(terms, SPARSE, params, limit, query_filter=allowed, score_threshold=floor)
        hits = models.Prefetch(
            query=terms, using=SPARSE, filter=allowed, params=params, limit=limit, score_threshold=floor
        )
        score_again = models.RecommendInput(positive=[terms], strategy=models.RecommendStrategy.SUM_SCORES)
        return self._query(models.RecommendQuery(recommend=score_again), SPARSE, params, limit, prefetch=hits)

    def _query(
        self, query: Any, vector_name: str, params: models.SearchParams, limit: int, **options: Any
    ) -> ScoredPoints:
        response = self._call(
            self._client.query_points,
            self._collection.name,
            query,
            using=vector_name,
            search_params=params,
            limit=limit,
            with_payload=False,
            **options,
        )
        self._collection.require_whole()
        return [(self._collection.point_of(point.id), point.score) for point in response.points]

    def _count_terms(self, corpus: models.Filter, terms: Collection[int]) -> dict[int, int]:
        """How many points have each term.

        Qdrant's own IDF is that of each shard alone, and counts a point twice while its segment is being optimised.
        Scores would then depend on where points fall, and so on records that the caller may not read.
        """
        counts = self._counting_threads.map(lambda term: self._count(corpus, one_of(TERMS, [term])), terms)
        return dict(zip(terms, counts, strict=True))

    def _count_having(self, vector_name: str, upto: int) -> int:
        if not upto:
            return 0
        return self._count(up_to(upto), models.HasVectorCondition(has_vector=vector_name))

    def _count(self, *conditions: models.Condition) -> int:
        among = self._collection.scoped(models.Filter(must=list(conditions)))
        return self._call(self._client.count, self._collection.name, among, exact=True).count


def _parse_checkpoint(text: str | bytes, identity: IndexIdentity) -> Checkpoint | None:
    """The checkpoint in a JSON text, unless it is damaged or belongs to another identity."""
    try:
        checkpoint = Checkpoint.from_stored(json.loads(text))
    except (TypeError, ValueError) as error:
        log.debug("A checkpoint of the index can't be read: %s", error)
        return None
    return checkpoint if checkpoint.identity == identity else None


def _sparse(terms: Sparse) -> models.SparseVector:
    ids = sorted(terms)
    return models.SparseVector(indices=ids, values=[terms[term] for term in ids])


def _terms_of(record: Any) -> Sparse | None:
    sparse = (record.vector or {}).get(SPARSE)
    if sparse is None:
        return None
    return dict(zip(sparse.indices, sparse.values, strict=True))
