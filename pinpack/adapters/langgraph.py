"""LangGraph's `BaseStore` on a Pinpack store. Each item is a record whose `value` is the item's."""

import asyncio
import logging
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from typing import Any
from urllib.parse import quote, unquote

from pinpack.adapters.extras import from_extra
from pinpack.core import times
from pinpack.core.errors import Forbidden, InvalidInput, LimitExceeded, NotFound, VersionConflict
from pinpack.core.records import Record
from pinpack.packer.pack import Item as Hit
from pinpack.store import Store

with from_extra("langgraph"):
    from langgraph.store.base import (
        BaseStore,
        GetOp,
        Item,
        ListNamespacesOp,
        MatchCondition,
        Op,
        PutOp,
        Result,
        SearchItem,
        SearchOp,
        TTLConfig,
        get_text_at_path,
    )

Namespace = tuple[str, ...]

log = logging.getLogger("pinpack")

# These would split a key, be wildcards in a pattern, or be refused in a name. The colon marks an item's own key.
_RESERVED = re.compile(r"[%/:*?\[\]\s\x00-\x1f\x7f-\x9f]")
_PAGE_ITEMS = 500
_MOST_HITS = 1000
# A read makes a new version only if that moves the expiry by this share of the item's life.
_LEAST_REFRESHED_SHARE = 0.01
_RANGES: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


class PinpackStore(BaseStore):
    """`store` may be a space, or a handle from `acting_as`. `readers` and `run` go to every write.

    `fields` are the paths that are searched, unless a `put` names others. By default that is all of a value.
    """

    supports_ttl = True

    def __init__(
        self,
        store: Store,
        *,
        source: str = "langgraph",
        fields: list[str] | None = None,
        ttl: TTLConfig | None = None,
        readers: list[str] | None = None,
        run: str | None = None,
    ) -> None:
        self.store = store
        self.ttl_config = ttl
        self._source = source
        self._fields = fields
        self._written_with = {"source": source, "readers": readers, "run": run}

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, a batch's reads don't see its writes, and the last write of an item counts."""
        ops = list(ops)
        results = [self._read(op) for op in ops]
        puts = {self._key_of(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}
        records = [self._record_of(key, op) for key, op in puts.items() if op.value is not None]
        if records:
            self.store.write_many(records)
        for key, op in puts.items():
            if op.value is None and self._current(key):
                with suppress(NotFound):  # Somebody else has just deleted it.
                    self.store.retire(key)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            record = self._current(self._key_of(op.namespace, op.key))
            if record and op.refresh_ttl:
                self._refresh(record)
            return Item(**self._fields_of(record)) if record else None
        if isinstance(op, SearchOp):
            return self._search(op)
        if isinstance(op, ListNamespacesOp):
            return self._namespaces(op)
        return None

    def _search(self, op: SearchOp) -> list[SearchItem]:
        matching = (each for each in self._candidates(op) if _is_like(each.value, op.filter or {}))
        page = list(islice(matching, op.offset, op.offset + op.limit))
        for each in page:
            record = self._current(each.key) if op.refresh_ttl and "ttl" in (each.metadata or {}) else None
            if record:
                self._refresh(record)
        return [SearchItem(**self._fields_of(each), score=getattr(each, "score", None)) for each in page]

    def _candidates(self, op: SearchOp) -> Iterator[Record | Hit]:
        """What the query finds, best first, and then all the other items, newest first."""
        prefix = self._prefix_of(op.namespace_prefix)
        hits = []
        if op.query and op.query.strip():
            limit = _MOST_HITS if op.filter else max(op.offset + op.limit, 1)
            hits = self.store.search(op.query, limit=limit, keys=[prefix + "**"], where={"indexed": True})
        yield from (hit for hit in hits if hit.key.startswith(prefix))  # A pattern also matches within a source.
        found = {hit.key for hit in hits}
        yield from (record for record in self._listed(prefix) if record.key not in found)

    def _namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        conditions = op.match_conditions or ()
        namespaces = {self._place_of(record.key)[0] for record in self._listed(self._prefix_of(()))}
        matching = [each for each in namespaces if all(_meets(each, condition) for condition in conditions)]
        return sorted({each[: op.max_depth] for each in matching})[op.offset : op.offset + op.limit]

    def _listed(self, prefix: str) -> Iterator[Record]:
        cursor = None
        while True:
            page = self.store.list_records(
                prefix=prefix, where={"indexed": {"$exists": True}}, cursor=cursor, limit=_PAGE_ITEMS
            )
            yield from page.records
            cursor = page.next_cursor
            if cursor is None:
                return

    def _record_of(self, key: str, op: PutOp) -> dict[str, Any]:
        now = times.now().isoformat()
        earlier = self._current(key)
        created = earlier.metadata.get("created", now) if earlier and earlier.metadata else now
        metadata: dict[str, Any] = {"created": created, "updated": now}
        paths = self._fields if op.index is None else op.index
        text = None
        if paths and paths != ["$"]:
            parts = [part for path in paths for part in get_text_at_path(op.value, path)]
            text = "\n".join(parts).strip() or None
            metadata["indexed"] = text is not None
        else:
            metadata["indexed"] = op.index is not False
        if op.ttl is not None:
            metadata["ttl"] = op.ttl
        return self._write_of(key, text, dict(op.value or {}), metadata)

    def _write_of(self, key: str, text: str | None, value: Any, metadata: dict[str, Any]) -> dict[str, Any]:
        ttl = timedelta(minutes=metadata["ttl"]) if "ttl" in metadata else None
        return {"key": key, "text": text, "value": value, "metadata": metadata, "ttl": ttl, **self._written_with}

    def _refresh(self, record: Record) -> None:
        if record.valid_until is None or "ttl" not in (record.metadata or {}):
            return
        if times.now() - record.time < _LEAST_REFRESHED_SHARE * (record.valid_until - record.time):
            return
        again = self._write_of(record.key, record.text, record.value, record.metadata or {})
        # The new version keeps the author, so that erasing that author's records reaches it.
        again |= {"expect_version": record.version, "readers": None, "author": record.author}
        try:
            self.store.write_many([again])
        except (VersionConflict, Forbidden, LimitExceeded) as error:
            log.debug("An item's life is not renewed: %s.", type(error).__name__)

    def _current(self, key: str) -> Record | None:
        try:
            record = self.store.get(key)
        except NotFound:
            return None
        return record if record.key == key else None

    def _fields_of(self, record: Record | Hit) -> dict[str, Any]:
        namespace, key = self._place_of(record.key)
        written = record.time.isoformat()
        metadata = record.metadata or {}
        return {
            "namespace": namespace,
            "key": key,
            "value": record.value,
            "created_at": datetime.fromisoformat(metadata.get("created", written)),
            "updated_at": datetime.fromisoformat(metadata.get("updated", written)),
        }

    def _prefix_of(self, namespace: Namespace) -> str:
        return "".join(f"{_escaped(label)}/" for label in (self._source, *namespace))

    def _key_of(self, namespace: Namespace, key: str) -> str:
        return f"{self._prefix_of(namespace)}:{_escaped(key)}"

    def _place_of(self, record_key: str) -> tuple[Namespace, str]:
        _, *labels, key = record_key.split("/")
        return tuple(map(unquote, labels)), unquote(key.removeprefix(":"))


def _escaped(name: str) -> str:
    return _RESERVED.sub(lambda character: quote(character[0], safe=""), name)


def _meets(namespace: Namespace, condition: MatchCondition) -> bool:
    length = len(condition.path)
    if length > len(namespace):
        return False
    labels = namespace[:length] if condition.match_type == "prefix" else namespace[len(namespace) - length :]
    return all(wanted in ("*", label) for wanted, label in zip(condition.path, labels, strict=True))


def _is_like(value: Any, wanted: Any) -> bool:
    """LangGraph's filters differ from `where`: an object matches in part, and a list only as a whole."""
    if isinstance(wanted, Mapping) and any(name.startswith("$") for name in wanted):
        return all(_compares(value, name, operand) for name, operand in wanted.items())
    if isinstance(wanted, Mapping):
        return isinstance(value, dict) and all(_is_like(value.get(name), part) for name, part in wanted.items())
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_is_like, value, wanted))
    return bool(value == wanted)


def _compares(value: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == operand) is (name == "$eq")
    if name not in _RANGES:
        raise InvalidInput(f"A filter has {name!r}. Use $eq, $ne, {', '.join(_RANGES)}.")
    try:
        return _RANGES[name](float(value), float(operand))
    except (TypeError, ValueError):  # Dates compare as text. A field that is missing is in no range.
        return isinstance(value, str) and isinstance(operand, str) and _RANGES[name](value, operand)
