"""The index on Qdrant Edge: one shard, inside this process.

Once the shard has more points than `exact_limit()`, each dense vector gets a compressed copy. An approximate search
scans the copies, and scores the best of them by their full vectors.
"""

import ctypes
import logging
import weakref
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import qdrant_edge as qdrant

from pinpack.core.errors import StoreError
from pinpack.core.settings import Settings
from pinpack.retrieval.embedders import Vector
from pinpack.retrieval.index.edge_files import EdgeFiles, Progress, Seal
from pinpack.retrieval.index.protocol import (
    Checkpoint,
    Corpus,
    IndexIdentity,
    Point,
    PointFilter,
    ScoredPoints,
    is_order_free,
    parse_exact_limit,
    weighted_by_idf,
)
from pinpack.retrieval.index.term_points import TermPoints
from pinpack.retrieval.text.terms import Sparse

# The names of a point's three vectors, and of its one payload field.
_DENSE = "dense"
_COMPRESSED = "compressed"
_SPARSE = "bm25"
_FACET = "facet"

# A query waits for the compression of this many points at most.
_COMPRESS_POINTS = 256
# An approximate search scores this many candidates exactly for each result, and more if a filter will drop some.
_OVERSAMPLING = 2
_OVERSAMPLING_BEFORE_FILTER = 8
# The shard is worth packing when this many points, and this share of all, have come since the last time.
_LEAST_LOOSE_POINTS = 10_000
_LEAST_LOOSE_SHARE = 0.1

_ListedVectors = Sequence[tuple[int, list[float]]]

log = logging.getLogger("pinpack")


class EdgeIndex:
    """A `LocalIndex`. The folder holds one shard whatever the identity, so `open` and `clear` ignore that."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self._settings = settings
        self._files = EdgeFiles(folder)
        self.catalog_file = self._files.catalog_file
        self.is_verified = False
        self._loaded_shard: qdrant.EdgeShard | None = None
        self._is_flushed = True
        # These are the last point of all, the last with a dense vector, and the last with a compressed copy of it.
        self._last_point = self._vector_point = self._compressed_point = 0
        self._packed_point = 0
        self._declared_vectors: set[str] = set()
        self._term_points = TermPoints(self._points_having)
        self._filters: weakref.WeakKeyDictionary[PointFilter, qdrant.Filter] = weakref.WeakKeyDictionary()

    def open(self, identity: IndexIdentity | None = None) -> Checkpoint | None:
        self._files.require_room()
        try:
            checkpoint, progress = self._files.read_checkpoint()
            seal = self._files.unseal()
            if seal is Seal.BROKEN:
                log.warning("The index may be damaged, and is rebuilt from the ledger.")
                return None
            self._loaded_shard = qdrant.EdgeShard.load(str(self._files.shard_folder))
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A damaged shard can end in a Rust panic, which is no Exception.
            log.debug("No stored index can be opened: %s: %s", type(error).__name__, error)
            return None
        self._last_point = checkpoint.indexed_point
        self._vector_point = checkpoint.vector_point
        self._compressed_point, self._packed_point = progress
        self._declared_vectors.clear()
        self.is_verified = seal is Seal.WHOLE
        return checkpoint

    def clear(self, identity: IndexIdentity | None = None) -> None:
        self._files.require_room()
        self._close_shard()
        self._files.start_empty()
        # A packed index of terms is mapped as it is, and not read into memory when the shard is opened.
        sparse = qdrant.EdgeSparseVectorParams(memory=qdrant.Memory.Cold)
        config = qdrant.EdgeConfig(
            sparse_vectors={_SPARSE: sparse},
            # Filters read the payload's index. The payload itself would take 32 MB of memory however few the points.
            payload_memory=qdrant.Memory.Cold,
            # After a crash the ledger is replayed from the checkpoint, so the shard needs no log of its own.
            wal_enabled=False,
            max_search_threads=1,
            # Packing makes one segment, and builds no graph.
            optimizers=qdrant.EdgeOptimizersConfig(
                default_segment_number=1, max_segment_size=2**40, indexing_threshold=1
            ),
            hnsw_config=qdrant.HnswIndexConfig(m=0, ef_construct=4, full_scan_threshold=2**30, payload_m=0),
        )
        self._loaded_shard = qdrant.EdgeShard.create(str(self._files.shard_folder), config)
        self._last_point = self._vector_point = self._compressed_point = self._packed_point = 0
        self._declared_vectors.clear()
        facet_index = qdrant.IntegerIndexParams(lookup=True, range=False)
        self._update(qdrant.UpdateOperation.create_field_index(_FACET, facet_index))

    def add(self, points: Sequence[Point]) -> None:
        added = [qdrant.Point(point.id, {_SPARSE: _sparse(point.sparse)}, {_FACET: point.facet}) for point in points]
        self._update(qdrant.UpdateOperation.upsert_points(added))
        self._term_points.add(points)
        self._last_point = max([self._last_point, *(point.id for point in points)])

    def add_vectors(self, vectors: Sequence[tuple[int, Vector]]) -> None:
        # Vectors are compressed in order. While `maintain` has older ones to compress, the new ones are left to it.
        compresses_now = self._compressed_point == self._vector_point and self._is_large()
        listed = [(point, vector.tolist()) for point, vector in vectors]
        last_point = self._put_vectors(_DENSE, listed)
        self._vector_point = max(self._vector_point, last_point)
        if compresses_now:
            self._compress(listed)

    def add_early_vectors(self, vectors: Sequence[tuple[int, Vector]]) -> None:
        listed = [(point, vector.tolist()) for point, vector in vectors]
        self._put_vectors(_DENSE, listed)
        if self._is_large():
            self._put_vectors(_COMPRESSED, listed)

    def remove(self, points: Collection[int]) -> None:
        ids: list[Any] = sorted(points)
        self._update(qdrant.UpdateOperation.delete_points(ids))

    def is_loose(self) -> bool:
        # A point that gains a vector leaves its packed segment, so only those that have theirs count.
        has_all_vectors = self._compressed_point if self._is_large() else self._vector_point
        return has_all_vectors - self._packed_point >= max(_LEAST_LOOSE_POINTS, _LEAST_LOOSE_SHARE * self._last_point)

    def pack(self) -> None:
        self._files.require_room(for_a_copy=True)
        self._is_flushed = False
        self._shard.optimize()
        self._packed_point = self._vector_point

    def new_spare(self) -> tuple[Path, Callable[[], "EdgeIndex"]]:
        folder = self._files.new_spare()
        return folder, partial(EdgeIndex, folder, self._settings)

    def swap_for(self, spare: Path) -> None:
        self._close_shard()
        self._files.swap_for(spare)

    def delete_spares(self) -> None:
        self._files.delete_spares()

    def maintain(self) -> bool:
        """Compress a few of the vectors from when the index was small."""
        if self._compressed_point == self._vector_point or not self._is_large():
            return False
        self._packed_point = 0
        upto = min(self._compressed_point + _COMPRESS_POINTS, self._vector_point)
        ids: list[Any] = list(range(self._compressed_point + 1, upto + 1))
        records: list[Any] = self._shard.retrieve(ids, with_payload=False, with_vector=[_DENSE])
        if records:
            self._compress([(record.id, record.vector[_DENSE]) for record in records])
        else:  # Erased points leave gaps.
            self._compressed_point = upto
        return True

    def exact_limit(self) -> int:
        return parse_exact_limit(self._settings.exact_limit)

    def can_approximate(self) -> bool:
        return self._vector_point > 0 and self._compressed_point == self._vector_point

    def count(self) -> tuple[int, int]:
        points = self._count_having(_SPARSE)
        vectors = self._count_having(_DENSE) if self._vector_point else 0
        return points, vectors

    def read(self, facet: int, points: Sequence[int]) -> dict[int, tuple[Sparse, Vector | None]]:
        among = qdrant.Filter([_in_facets([facet]), qdrant.HasIdCondition(set(points))])
        request = qdrant.ScrollRequest(limit=len(points), filter=among, with_payload=False, with_vector=True)
        records: list[Any] = self._shard.scroll(request)[0]
        found: dict[int, tuple[Sparse, Vector | None]] = {}
        for record in records:
            sparse = record.vector.get(_SPARSE)
            dense = record.vector.get(_DENSE)
            terms = {} if sparse is None else dict(zip(sparse.indices, sparse.values, strict=True))
            vector = None if dense is None else np.array(dense, np.float32)
            found[record.id] = terms, vector
        return found

    def is_stored(self) -> bool:
        return self._files.exist()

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
        allowed = self._filter(among)
        if isinstance(query, dict):
            counts = self.count_having(query, corpus).values()
            weighted = weighted_by_idf(query, int(np.count_nonzero(corpus.has)), counts)
            return self._search_bm25(weighted, allowed, limit, floor, exact=exact)
        if exact or not self.can_approximate():
            return self._nearest(query.tolist(), _DENSE, allowed, limit, floor)
        return self._search_compressed(query.tolist(), allowed, limit, floor)

    def count_having(self, terms: Collection[int], corpus: Corpus) -> dict[int, int]:
        return {term: self._term_points.count(term, corpus.has) for term in terms}

    def flush(self, checkpoint: Checkpoint) -> None:
        self._files.require_room()
        self._shard.flush()
        self._is_flushed = True
        self._files.write_checkpoint(checkpoint, Progress(self._compressed_point, self._packed_point))

    def close(self) -> None:
        if self._close_shard():
            self._files.seal()

    @property
    def _shard(self) -> qdrant.EdgeShard:
        assert self._loaded_shard, "the index is used before open() or clear()"
        return self._loaded_shard

    def _is_large(self) -> bool:
        """Whether the shard has so many points that their vectors get compressed copies."""
        return self._last_point > self.exact_limit()

    def _close_shard(self) -> bool:
        """Let go of the shard, and return whether it closed in good order."""
        shard = self._loaded_shard
        self._loaded_shard = None
        self._term_points = TermPoints(self._points_having)
        if not shard:
            return False
        try:
            if not self._is_flushed:
                self._files.require_room()
        except StoreError as error:
            # Closing or freeing the shard would flush it to a full disk, so it is kept alive for good.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(shard))
            log.debug("The shard is left unclosed: %s", error)
            return False
        try:
            shard.close()
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            log.debug("The shard did not close in good order: %s: %s", type(error).__name__, error)
            return False
        return True

    def _update(self, operation: qdrant.UpdateOperation) -> None:
        self._files.require_room()
        self._is_flushed = False
        self._shard.update(operation)

    def _put_vectors(self, name: str, vectors: _ListedVectors) -> int:
        """Give points their vectors of this name, and return the last of the points."""
        if name not in self._declared_vectors:
            # A name is declared with its first vector, so that BM25 works before the model has ever been loaded.
            # Declaring it again changes nothing.
            size = len(vectors[0][1])
            datatype = qdrant.VectorStorageDatatype.Turbo8 if name == _COMPRESSED else None
            self._update(qdrant.UpdateOperation.create_dense_vector(name, size, qdrant.Distance.Dot, datatype=datatype))
            self._declared_vectors.add(name)
        updates = [qdrant.PointVectors(point, {name: vector}) for point, vector in vectors]
        self._update(qdrant.UpdateOperation.update_vectors(updates))
        return max(point for point, _ in vectors)

    def _compress(self, vectors: _ListedVectors) -> None:
        last_point = self._put_vectors(_COMPRESSED, vectors)
        self._compressed_point = max(self._compressed_point, last_point)

    def _count_having(self, vector_name: str) -> int:
        having = qdrant.Filter([qdrant.HasVectorCondition(vector_name)])
        return self._shard.count(qdrant.CountRequest(exact=True, filter=having))

    def _points_having(self, term: int) -> list[int]:
        nearest = qdrant.Query.Nearest(_sparse({term: 1.0}), using=_SPARSE)
        found: list[Any] = self._shard.query(qdrant.QueryRequest(max(self._last_point, 1), query=nearest))
        return [point.id for point in found]

    def _search_bm25(
        self,
        query: Sparse,
        allowed: qdrant.Filter | None,
        limit: int,
        floor: float | None,
        *,
        exact: bool,
    ) -> ScoredPoints:
        terms = _sparse(query)
        params = qdrant.SearchParams(exact=True)
        nearest = qdrant.Query.Nearest(terms, using=_SPARSE)
        if not exact or is_order_free(query):
            request = qdrant.QueryRequest(limit, query=nearest, filter=allowed, params=params, score_threshold=floor)
            return self._query(request)
        hits = qdrant.Prefetch(limit, nearest, params=params, filter=allowed, score_threshold=floor)
        score_again = qdrant.Query.RecommendSumScores(qdrant.RecommendQuery([terms], []), using=_SPARSE)
        return self._query(qdrant.QueryRequest(limit, query=score_again, prefetches=[hits], params=params))

    def _search_compressed(
        self, query: list[float], allowed: qdrant.Filter | None, limit: int, floor: float | None
    ) -> ScoredPoints:
        def scan_and_rescore(scanned: qdrant.Filter | None, oversampling: int) -> ScoredPoints:
            candidates = self._nearest(query, _COMPRESSED, scanned, limit * oversampling)
            conditions: list[Any] = [qdrant.HasIdCondition({point for point, _ in candidates})]
            if allowed:
                conditions.append(allowed)
            return self._nearest(query, _DENSE, qdrant.Filter(conditions), limit, floor)

        # A filter makes the scan four times as slow. So it is applied to the candidates, unless too few of them pass.
        if allowed:
            found = scan_and_rescore(None, _OVERSAMPLING_BEFORE_FILTER)
            if len(found) == limit:
                return found
        return scan_and_rescore(allowed, _OVERSAMPLING)

    def _nearest(
        self, query: list[float], vector_name: str, among: qdrant.Filter | None, limit: int, floor: float | None = None
    ) -> ScoredPoints:
        nearest = qdrant.Query.Nearest(query, using=vector_name)
        params = qdrant.SearchParams(exact=True)
        request = qdrant.QueryRequest(limit, query=nearest, filter=among, params=params, score_threshold=floor)
        return self._query(request)

    def _query(self, request: qdrant.QueryRequest) -> ScoredPoints:
        return [(point.id, point.score) for point in self._shard.query(request)]  # type: ignore[misc]

    def _filter(self, points: PointFilter) -> qdrant.Filter | None:
        """Qdrant's form of a filter, or None if all points pass. The form is cached, since it may hold many ids."""
        if points.facets is None and not points.without:
            return None
        if points not in self._filters:
            self._filters[points] = _translate_filter(points)
        return self._filters[points]


def _translate_filter(points: PointFilter) -> qdrant.Filter:
    plus = qdrant.HasIdCondition(set(points.plus))
    if points.facets == ():
        return qdrant.Filter(must=[plus])
    must: list[Any] = []
    must_not: list[Any] = []
    if points.without:
        must_not.append(qdrant.HasIdCondition(set(points.without)))
    if points.other_facets:
        must_not.append(_in_facets(points.other_facets))
    elif points.facets is not None:
        must.append(_in_facets(points.facets))
    by_facet = qdrant.Filter(must=must or None, must_not=must_not or None)
    if points.plus:
        return qdrant.Filter(should=[by_facet, plus])
    return by_facet


def _in_facets(facets: Sequence[int]) -> qdrant.FieldCondition:
    return qdrant.FieldCondition(_FACET, qdrant.MatchAny(list(facets)))


def _sparse(terms: Sparse) -> qdrant.SparseVector:
    ids = sorted(terms)
    return qdrant.SparseVector(ids, [terms[term] for term in ids])
