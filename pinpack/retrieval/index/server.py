"""The index on a Qdrant server or cluster, which several replicas may share without knowing of each other.

All replicas derive the same points from one ledger, each at its own pace. So a replica leaves correct points alone,
and looks no further than the last point that it has added itself.
"""

import hashlib
import json
import logging
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pinpack.core.errors import StoreError
from pinpack.core.settings import Settings
from pinpack.retrieval.embedders import Vector
from pinpack.retrieval.index.protocol import (
    Checkpoint,
    IndexIdentity,
    Point,
    PointFilter,
    ScoredPoints,
    is_order_free,
    parse_exact_limit,
)
from pinpack.retrieval.index.server_connection import Server, models
from pinpack.retrieval.text.terms import Sparse

if TYPE_CHECKING:
    from qdrant_client import QdrantClient

# The names of a point's two vectors.
_DENSE = "dense"
_SPARSE = "bm25"
# The names of its payload fields. The id is in the payload too, since ids have no range filter.
_FACET = "facet"
_POINT = "point"
_TERMS = "terms"
# The field of the collection's metadata that holds the replicas' shared checkpoint.
_CHECKPOINT = "mark"

# With 4,096 dimensions, a batch is a third of the 32 MB that Qdrant takes in a request.
_BATCH_POINTS = 128
# Writes to a shard go through one elected leader, so that its copies see racing replicas in the same order.
_WRITE_OPTIONS: dict[str, Any] = {"wait": True, "ordering": models.WriteOrdering.MEDIUM}
_MAJORITY = models.ReadConsistencyType.MAJORITY

log = logging.getLogger("pinpack")


class QdrantIndex:
    def __init__(self, location: "str | QdrantClient", folder: Path, settings: Settings) -> None:
        self._settings = settings
        self._server = Server(location, settings.qdrant)
        self._client = self._server.client
        self._call = self._server.call
        self._checkpoint_file = folder / "mark.json"
        # Qdrant takes IDF from each shard alone. Scores would then depend on where points fall, and so on records that
        # the caller may not read. With several shards, this index counts the terms over all of them and computes IDF.
        self._computes_idf = self._server.shards > 1
        self._collection = ""
        self._indexed_point = self._vector_point = 0
        self._early_points: set[int] = set()
        self._has_declared_dense = False

    def open(self, identity: IndexIdentity) -> Checkpoint | None:
        self._select_collection(identity)
        if not self.is_stored():
            return None
        metadata = self._call(self._client.get_collection, self._collection).config.metadata or {}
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
        if not self.is_stored():
            self._call(self._create_collection)
            self._drop_outdated_collections(identity)  # A later erasure may have overtaken this replica meanwhile.
        fields = [_FACET, _POINT]
        if self._computes_idf:
            fields.append(_TERMS)
        for field in fields:
            schema = models.IntegerIndexParams(
                type=models.IntegerIndexType.INTEGER, lookup=field != _POINT, range=field == _POINT
            )
            self._call(self._client.create_payload_index, self._collection, field, schema, **_WRITE_OPTIONS)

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
            self._call(self._client.create_vector_name, self._collection, _DENSE, config, **_WRITE_OPTIONS)
            self._has_declared_dense = True
        for start in range(0, len(vectors), _BATCH_POINTS):
            batch = vectors[start : start + _BATCH_POINTS]
            updates = [models.PointVectors(id=point, vector={_DENSE: vector.tolist()}) for point, vector in batch]
            self._call(self._client.update_vectors, self._collection, updates, **_WRITE_OPTIONS)

    def count(self) -> tuple[int, int]:
        return self._count_having(_SPARSE, self._indexed_point), self._count_having(_DENSE, self._vector_point)

    def read(self, facet: int, points: Sequence[int]) -> dict[int, tuple[Sparse, Vector | None]]:
        among = models.Filter(must=[_one_of(_FACET, [facet]), _has_id(points), _upto(self._indexed_point)])
        page = self._call(
            self._client.scroll,
            self._collection,
            among,
            limit=len(points),
            with_payload=False,
            with_vectors=True,
            consistency=_MAJORITY,
        )
        records: list[Any] = page[0]
        found: dict[int, tuple[Sparse, Vector | None]] = {}
        for record in records:
            dense = record.vector.get(_DENSE) if record.id <= self._vector_point else None
            vector = None if dense is None else np.array(dense, np.float32)
            found[record.id] = _terms_of(record) or {}, vector
        return found

    def is_stored(self) -> bool:
        return self._call(self._client.collection_exists, self._collection)

    def search(
        self,
        query: Sparse | Vector,
        among: PointFilter,
        corpus: PointFilter,
        limit: int,
        floor: float | None = None,
        *,
        exact: bool = True,
    ) -> ScoredPoints:
        if isinstance(query, dict):
            return self._search_bm25(query, among, corpus, limit, floor, exact=exact)
        if not self._vector_point and not self._early_points:
            return []
        known = models.Filter(should=[_upto(self._vector_point), _has_id(sorted(self._early_points))])
        allowed = _translate_filter(among, known if self._early_points else _upto(self._vector_point))
        params = models.SearchParams(exact=exact)
        return self._query(query.tolist(), _DENSE, params, limit, query_filter=allowed, score_threshold=floor)

    def exact_limit(self) -> int:
        return parse_exact_limit(self._settings.exact_limit)

    def can_approximate(self) -> bool:
        return True

    def maintain(self) -> bool:
        return False  # The server builds the HNSW graph for approximate search by itself.

    def flush(self, checkpoint: Checkpoint) -> None:
        """The points are durable since they were acknowledged, so only the checkpoint is left to save."""
        text = json.dumps(checkpoint.to_stored())
        self._call(self._client.update_collection, self._collection, metadata={_CHECKPOINT: text})
        try:
            self._checkpoint_file.parent.mkdir(parents=True, exist_ok=True)
            self._checkpoint_file.write_text(text)  # If the file is cut short, `open` takes the shared checkpoint.
        except OSError as error:
            raise StoreError(
                f"{self._checkpoint_file} can't be written: {error.strerror}. Check the free space and the permissions."
            ) from error

    def close(self) -> None:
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
        layout = hashlib.sha256(f"{identity.to_text()} {self._server.shards}".encode()).hexdigest()[:8]
        self._collection = f"{_collection_prefix(identity)}{identity.generation}-{layout}"
        self._indexed_point = self._vector_point = 0
        self._early_points = set()
        self._has_declared_dense = False
        self._drop_outdated_collections(identity)

    def _drop_outdated_collections(self, identity: IndexIdentity) -> None:
        """Delete the store's collections from before its latest erasure, and refuse to bring one of them back."""
        prefix = _collection_prefix(identity)
        generations = {}
        for collection in self._call(self._client.get_collections).collections:
            match = re.fullmatch(rf"{re.escape(prefix)}(\d+)-[0-9a-f]{{8}}", collection.name)
            if match:
                generations[collection.name] = int(match[1])
        latest = max([identity.generation, *generations.values()])
        for name, generation in generations.items():
            if generation < latest:
                try:
                    self._call(self._client.delete_collection, name)
                except LookupError:
                    log.debug("Another replica has deleted the collection %s already.", name)
        if identity.generation < latest:
            raise StoreError(
                "Qdrant holds this store's index from after a later erasure or reindex. Try again. If the ledger was "
                f"restored from a backup, delete the collections whose names start with {prefix} first."
            )

    def _create_collection(self) -> None:
        modifier = None if self._computes_idf else models.Modifier.IDF
        try:
            self._client.create_collection(
                self._collection,
                vectors_config={},
                sparse_vectors_config={_SPARSE: models.SparseVectorParams(modifier=modifier)},
                shard_number=self._server.shards,
                replication_factor=self._server.replication_factor,
                write_consistency_factor=self._server.write_consistency_factor,
            )
        except Exception:
            if not self._client.collection_exists(self._collection):
                raise
            log.debug("Another replica has made the collection %s already.", self._collection)

    def _add_batch(self, points: Sequence[Point]) -> None:
        """Upload the missing points. Points that differ from the ledger's, as after a restore, are replaced."""
        ids = [point.id for point in points]
        records = self._call(
            self._client.retrieve, self._collection, ids, with_vectors=[_SPARSE], consistency=_MAJORITY
        )
        stored = {record.id: record for record in records}
        wrong = {point.id for point in points if point.id in stored and not self._agrees(stored[point.id], point)}
        self._delete_wrong_and_stray(list(wrong), ids)
        missing = [
            models.PointStruct(id=point.id, vector={_SPARSE: _sparse(point.sparse)}, payload=self._payload(point))
            for point in points
            if point.id not in stored or point.id in wrong
        ]
        if missing:
            # A plain upsert would wipe a dense vector that a faster replica has set since the points were read.
            mode = models.UpdateMode.INSERT_ONLY
            self._call(self._client.upsert, self._collection, missing, update_mode=mode, **_WRITE_OPTIONS)
        self._indexed_point = ids[-1]

    def _delete_wrong_and_stray(self, wrong_ids: list[int], batch_ids: list[int]) -> None:
        """A stray point is one whose id falls into a gap of the batch, where the ledger has no point."""
        has_gaps = batch_ids[-1] - self._indexed_point > len(batch_ids)
        if not wrong_ids and not has_gaps:
            return
        in_span = models.FieldCondition(key=_POINT, range=models.Range(gt=self._indexed_point, lte=batch_ids[-1]))
        stray = models.Filter(must=[in_span], must_not=[_has_id(batch_ids)])
        unwanted = models.Filter(should=[stray, _has_id(wrong_ids)])
        self._call(self._client.delete, self._collection, unwanted, **_WRITE_OPTIONS)

    def _payload(self, point: Point) -> dict[str, Any]:
        payload: dict[str, Any] = {_FACET: point.facet, _POINT: point.id}
        if self._computes_idf:
            payload[_TERMS] = sorted(point.sparse)
        return payload

    def _agrees(self, record: models.Record, point: Point) -> bool:
        terms = _terms_of(record)
        return (
            record.payload == self._payload(point)
            and terms is not None
            and terms.keys() == point.sparse.keys()
            and all(math.isclose(terms[term], weight, rel_tol=1e-6) for term, weight in point.sparse.items())
        )

    def _search_bm25(
        self, query: Sparse, among: PointFilter, corpus: PointFilter, limit: int, floor: float | None, *, exact: bool
    ) -> ScoredPoints:
        if not self._indexed_point:
            return []
        allowed = _translate_filter(among, _upto(self._indexed_point))
        in_corpus = _translate_filter(corpus, _upto(self._indexed_point))
        if self._computes_idf:
            terms = _sparse(self._weighted_by_idf(query, in_corpus))
            params = models.SearchParams(exact=True)
        else:
            terms = _sparse(query)
            params = models.SearchParams(exact=True, idf=models.IdfCorpusParams(corpus=in_corpus))
        if not exact or is_order_free(query):
            return self._query(terms, _SPARSE, params, limit, query_filter=allowed, score_threshold=floor)
        hits = models.Prefetch(
            query=terms, using=_SPARSE, filter=allowed, params=params, limit=limit, score_threshold=floor
        )
        score_again = models.RecommendInput(positive=[terms], strategy=models.RecommendStrategy.SUM_SCORES)
        return self._query(models.RecommendQuery(recommend=score_again), _SPARSE, params, limit, prefetch=hits)

    def _query(
        self, query: Any, vector_name: str, params: models.SearchParams, limit: int, **options: Any
    ) -> ScoredPoints:
        response = self._call(
            self._client.query_points,
            self._collection,
            query,
            using=vector_name,
            search_params=params,
            limit=limit,
            with_payload=False,
            consistency=_MAJORITY,
            **options,
        )
        return [(int(point.id), point.score) for point in response.points]

    def _weighted_by_idf(self, query: Sparse, corpus: models.Filter) -> Sparse:
        """Weight the query's terms by Qdrant's own formula for IDF, with counts over all shards."""
        size = self._count(corpus)
        weighted = {}
        for term, weight in query.items():
            having = self._count(corpus, _one_of(_TERMS, [term]))
            weighted[term] = weight * math.log((size - having + 0.5) / (having + 0.5) + 1)
        return weighted

    def _count_having(self, vector_name: str, upto: int) -> int:
        if not upto:
            return 0
        return self._count(_upto(upto), models.HasVectorCondition(has_vector=vector_name))

    def _count(self, *conditions: models.Condition) -> int:
        among = models.Filter(must=list(conditions))
        return self._call(self._client.count, self._collection, among, exact=True).count


def _collection_prefix(identity: IndexIdentity) -> str:
    """How the names of all of one store's collections begin."""
    return f"pinpack-{identity.store_id}-"


def _parse_checkpoint(text: str | bytes, identity: IndexIdentity) -> Checkpoint | None:
    """The checkpoint in a JSON text, unless it is damaged or belongs to another identity."""
    try:
        checkpoint = Checkpoint.from_stored(json.loads(text))
    except (TypeError, ValueError) as error:
        log.debug("A checkpoint of the index can't be read: %s", error)
        return None
    return checkpoint if checkpoint.identity == identity else None


def _translate_filter(points: PointFilter, known: models.Condition) -> models.Filter:
    """Qdrant's form of a filter, which keeps to the `known` points, and so hides what faster replicas have added."""
    if points.facets is None and not points.without:
        return models.Filter(must=[known])
    plus = _has_id(list(points.plus))
    if points.facets == ():
        return models.Filter(must=[known, plus])
    by_facet = models.Filter(
        must=None if points.facets is None else [_one_of(_FACET, points.facets)],
        must_not=[_has_id(list(points.without))] if points.without else None,
    )
    return models.Filter(must=[known], should=[by_facet, plus] if points.plus else [by_facet])


def _upto(point: int) -> models.FieldCondition:
    return models.FieldCondition(key=_POINT, range=models.Range(lte=point))


def _has_id(ids: Sequence[int]) -> models.HasIdCondition:
    return models.HasIdCondition(has_id=list(ids))


def _one_of(field: str, values: Sequence[int]) -> models.FieldCondition:
    return models.FieldCondition(key=field, match=models.MatchAny(any=list(values)))


def _sparse(terms: Sparse) -> models.SparseVector:
    ids = sorted(terms)
    return models.SparseVector(indices=ids, values=[terms[term] for term in ids])


def _terms_of(record: Any) -> Sparse | None:
    sparse = (record.vector or {}).get(_SPARSE)
    if sparse is None:
        return None
    return dict(zip(sparse.indices, sparse.values, strict=True))
