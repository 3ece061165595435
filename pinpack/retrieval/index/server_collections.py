"""Where on a Qdrant server an index lies: in collections of its own, or as one tenant of a collection.

The default space has a collection for each generation of its ledger, so an erasure deletes whole files. The other
spaces share one, partitioned by payload, as Qdrant advises for many tenants:
https://qdrant.tech/documentation/manage-data/multitenancy/
"""

import hashlib
import logging
import re
import uuid
from typing import Any, Protocol

from pinpack.core.errors import StoreError
from pinpack.retrieval.index.protocol import IndexIdentity, Tenancy
from pinpack.retrieval.index.server_connection import Server, models
from pinpack.retrieval.index.server_filters import MATCHED_FIELDS, POINT, RANGED_FIELDS

SPARSE = "bm25"
# Writes to a shard go through one elected leader, so that its copies see racing replicas in the same order.
WRITE_OPTIONS: dict[str, Any] = {"wait": True, "ordering": models.WriteOrdering.MEDIUM}

# A tenant's point names its space, the build of the index that it belongs to, and that build's generation.
_SPACE = "space"
_BUILD = "build"
_GENERATION = "generation"
_POINT_BITS = 48
_GRAPH_LINKS = 16
_POINTS_DELETED = "The space's points have been deleted from Qdrant"
# Qdrant rewrites a segment without its deleted points once they are this share of it. It allows no smaller segment.
_VACUUM = models.OptimizersConfigDiff(deleted_threshold=0.0001, vacuum_min_vector_number=100)

log = logging.getLogger("pinpack")


class ServerCollection(Protocol):
    """The place of one build of an index, which may not exist yet."""

    name: str
    dense: str
    """The name of a point's dense vector."""
    payload: dict[str, Any]
    """What each point must have."""

    def exists(self) -> bool: ...

    def create(self) -> None:
        """Replicas may do this together."""

    def delete_outdated(self) -> None:
        """Delete the builds from before the latest erasure, and refuse to be one of them."""

    def require_whole(self) -> None:
        """Raise LookupError if the build has been deleted. Call this after a search or a write."""

    def read_metadata(self) -> dict[str, Any]: ...

    def update_metadata(self, fields: dict[str, str]) -> None: ...

    def id_of(self, point: int) -> int | str: ...

    def point_of(self, stored_id: object) -> int: ...

    def scoped(self, among: models.Filter) -> models.Filter:
        """The filter as it must be sent."""


def collection_for(server: Server, identity: IndexIdentity, tenancy: Tenancy | None) -> ServerCollection:
    return _Tenant(server, identity, tenancy) if tenancy else _OwnCollection(server, identity)


class _OwnCollection:
    dense = "dense"

    def __init__(self, server: Server, identity: IndexIdentity) -> None:
        self._server = server
        self._generation = identity.generation
        self._prefix = f"pinpack-{identity.store_id}-"
        self.name = f"{self._prefix}{identity.generation}-{_short_hash(f'{identity.to_text()} {server.shards}')}"
        self.payload: dict[str, Any] = {}

    def exists(self) -> bool:
        return self._server.call(self._server.client.collection_exists, self.name)

    def create(self) -> None:
        if not self.exists():
            self._server.call(_create_collection, self._server, self.name)
            self.delete_outdated()  # A later erasure may have overtaken this replica meanwhile.
        _index_fields(self._server, self.name, _point_fields())

    def delete_outdated(self) -> None:
        server = self._server
        generations = {}
        for collection in server.call(server.client.get_collections).collections:
            match = re.fullmatch(rf"{re.escape(self._prefix)}(\d+)-[0-9a-f]{{8}}", collection.name)
            if match:
                generations[collection.name] = int(match[1])
        latest = max([self._generation, *generations.values()])
        for name, generation in generations.items():
            if generation < latest:
                try:
                    server.call(server.client.delete_collection, name)
                except LookupError:
                    log.debug("Another replica has deleted the collection %s already.", name)
        if self._generation < latest:
            raise _overtaken(f"the collections whose names start with {self._prefix}")

    def require_whole(self) -> None:
        """A request to a deleted collection fails by itself."""

    def read_metadata(self) -> dict[str, Any]:
        return self._server.call(self._server.client.get_collection, self.name).config.metadata or {}

    def update_metadata(self, fields: dict[str, str]) -> None:
        self._server.call(self._server.client.update_collection, self.name, metadata=fields)

    def id_of(self, point: int) -> int:
        return point

    def point_of(self, stored_id: object) -> int:
        return int(str(stored_id))

    def scoped(self, among: models.Filter) -> models.Filter:
        return among


class _Tenant:
    """The point 0 has no vector, and is the build's marker. It holds the metadata, and is the first to be deleted."""

    def __init__(self, server: Server, identity: IndexIdentity, tenancy: Tenancy) -> None:
        self._server = server
        self._tenancy = tenancy
        self._generation = identity.generation
        self.name = _shared_name(tenancy)
        self.dense = f"dense-{_short_hash(identity.model)}"  # Spaces may have models of different sizes.
        digest = hashlib.sha256(f"{tenancy.space_id} {identity.to_text()}".encode()).digest()
        self._first_id = int.from_bytes(digest[:16]) >> _POINT_BITS << _POINT_BITS
        self._marker = self.id_of(0)
        self.payload: dict[str, Any] = {_SPACE: tenancy.space_id, _BUILD: self._marker, _GENERATION: self._generation}

    def exists(self) -> bool:
        return self._server.call(self._server.client.collection_exists, self.name) and self._has_marker()

    def create(self) -> None:
        server = self._server
        if not server.call(server.client.collection_exists, self.name):
            # Each tenant gets a graph of its own, and there is none across them.
            graph = models.HnswConfigDiff(m=0, payload_m=_GRAPH_LINKS)
            server.call(_create_collection, server, self.name, hnsw_config=graph, optimizers_config=_VACUUM)
        indexed = server.call(server.client.get_collection, self.name).payload_schema
        fields = _tenant_fields() | _point_fields()
        _index_fields(server, self.name, {field: schema for field, schema in fields.items() if field not in indexed})
        marker = models.PointStruct(id=self._marker, vector={}, payload=self.payload)
        mode = models.UpdateMode.INSERT_ONLY
        server.call(server.client.upsert, self.name, [marker], update_mode=mode, **WRITE_OPTIONS)
        self.delete_outdated()

    def delete_outdated(self) -> None:
        server = self._server
        if not server.call(server.client.collection_exists, self.name):
            return
        in_space = _has(_SPACE, self._tenancy.space_id)
        earlier = models.FieldCondition(key=_GENERATION, range=models.Range(lt=self._generation))
        later = models.FieldCondition(key=_GENERATION, range=models.Range(gt=self._generation))
        if self._has_any(in_space, earlier):
            _delete_builds(server, self.name, in_space, earlier)
        if self._has_any(in_space, later):
            _delete_builds(server, self.name, *self._own_points())
            raise _overtaken(f"the points of {self.name} whose {_SPACE} is {self._tenancy.space_id}")

    def require_whole(self) -> None:
        if not self._has_marker():
            # This replica may just have put erased points back.
            _delete_builds(self._server, self.name, *self._own_points())
            raise LookupError(_POINTS_DELETED)

    def read_metadata(self) -> dict[str, Any]:
        markers = self._server.call(self._server.client.retrieve, self.name, [self._marker])
        if not markers:
            raise LookupError(_POINTS_DELETED)
        return markers[0].payload or {}

    def update_metadata(self, fields: dict[str, str]) -> None:
        update = models.SetPayloadOperation(set_payload=models.SetPayload(payload=fields, points=[self._marker]))
        self.require_whole()
        self._server.call(self._server.client.batch_update_points, self.name, [update], **WRITE_OPTIONS)

    def id_of(self, point: int) -> str:
        return str(uuid.UUID(int=self._first_id + point))

    def point_of(self, stored_id: object) -> int:
        return uuid.UUID(str(stored_id)).int - self._first_id

    def scoped(self, among: models.Filter) -> models.Filter:
        return models.Filter(must=[*self._own_points(), self._with_own_ids(among)])

    def _own_points(self) -> list[models.FieldCondition]:
        """The conditions that the points of this build meet, and no others."""
        return [_has(_SPACE, self._tenancy.space_id), _has(_BUILD, self._marker)]

    def _with_own_ids(self, condition: Any) -> Any:
        if isinstance(condition, list):
            return [self._with_own_ids(part) for part in condition]
        if isinstance(condition, models.HasIdCondition):
            return models.HasIdCondition(has_id=[self.id_of(int(str(point))) for point in condition.has_id])
        if isinstance(condition, models.Filter):
            parts = {name: self._with_own_ids(getattr(condition, name)) for name in ("must", "should", "must_not")}
            return models.Filter(**parts)
        return condition

    def _has_marker(self) -> bool:
        return bool(self._server.call(self._server.client.retrieve, self.name, [self._marker], with_payload=False))

    def _has_any(self, *conditions: models.Condition) -> bool:
        among = models.Filter(must=list(conditions))
        return self._server.call(self._server.client.count, self.name, among, exact=True).count > 0


def delete_tenant(server: Server, tenancy: Tenancy) -> None:
    if server.call(server.client.collection_exists, _shared_name(tenancy)):
        _delete_builds(server, _shared_name(tenancy), _has(_SPACE, tenancy.space_id))


def _delete_builds(server: Server, collection: str, *conditions: models.Condition) -> None:
    """The markers go first, so that no search takes a part of a build for the whole."""
    is_marker = models.IsEmptyCondition(is_empty=models.PayloadField(key=POINT))
    for must in ([*conditions, is_marker], list(conditions)):
        server.call(server.client.delete, collection, models.Filter(must=must), **WRITE_OPTIONS)


def _create_collection(server: Server, name: str, **options: Any) -> None:
    try:
        server.client.create_collection(
            name,
            vectors_config={},
            sparse_vectors_config={SPARSE: models.SparseVectorParams()},
            shard_number=server.shards,
            replication_factor=server.replication_factor,
            write_consistency_factor=server.write_consistency_factor,
            **options,
        )
    except Exception:
        if not server.client.collection_exists(name):
            raise
        log.debug("Another replica has made the collection %s already.", name)


def _index_fields(server: Server, collection: str, schemas: dict[str, Any]) -> None:
    for field, schema in schemas.items():
        server.call(server.client.create_payload_index, collection, field, schema, **WRITE_OPTIONS)


def _point_fields() -> dict[str, Any]:
    return {field: _integers(is_ranged=field in RANGED_FIELDS) for field in (*MATCHED_FIELDS, *RANGED_FIELDS)}


def _tenant_fields() -> dict[str, Any]:
    keyword = models.KeywordIndexType.KEYWORD
    return {
        _SPACE: models.KeywordIndexParams(type=keyword, is_tenant=True),
        _BUILD: models.KeywordIndexParams(type=keyword),
        _GENERATION: _integers(is_ranged=True),
    }


def _integers(*, is_ranged: bool) -> models.IntegerIndexParams:
    return models.IntegerIndexParams(type=models.IntegerIndexType.INTEGER, lookup=not is_ranged, range=is_ranged)


def _has(field: str, value: str) -> models.FieldCondition:
    return models.FieldCondition(key=field, match=models.MatchValue(value=value))


def _shared_name(tenancy: Tenancy) -> str:
    return f"pinpack-{tenancy.store_id}-spaces"


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _overtaken(what_to_delete: str) -> StoreError:
    return StoreError(
        "Qdrant holds this store's index from after a later erasure or reindex. Try again. If the ledger was "
        f"restored from a backup, delete {what_to_delete} first."
    )
