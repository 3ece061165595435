"""The payload of a point on a Qdrant server, and the filters on it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pinpack.retrieval.index.protocol import PointFilter
from pinpack.retrieval.index.server_connection import models

# These fields never change. The id is in the payload too, since ids have no range filter.
FACET = "facet"
POINT = "point"
TERMS = "terms"
# These tell of the records in force that have the point. Times are in seconds, which a range's floats hold exactly.
_GATES = "gates"
_FIRST_TIME = "first_time"
_LAST_TIME = "last_time"
_PARTS = "parts"
MATCHED_FIELDS = (FACET, TERMS, _GATES, _PARTS)
RANGED_FIELDS = (POINT, _FIRST_TIME, _LAST_TIME)

# A point with more parts of keys than this has `_ANY_PART` in their place, which passes every filter on keys.
_MOST_PARTS = 64
_ANY_PART = 0
_MICROS = 10**6


class Uses(NamedTuple):
    """The gates, the times and the parts of the keys of the records in force that have a point."""

    gates: Collection[int]
    times: Collection[int]
    parts: Collection[int]

    def to_payload(self) -> dict[str, Any]:
        return {
            _GATES: sorted(self.gates),
            _FIRST_TIME: min(self.times, default=0) // _MICROS,
            _LAST_TIME: max(self.times, default=0) // _MICROS,
            _PARTS: sorted(self.parts) if len(self.parts) <= _MOST_PARTS else [_ANY_PART],
        }


@dataclass(frozen=True, slots=True)
class Selection:
    """The points that have one of `gates` but are not in `without`, and those in `plus`."""

    gates: tuple[int, ...]
    last_point: int
    """No point after this one passes, except those in `later_points`."""
    later_points: frozenset[int] = frozenset()
    without: frozenset[int] = frozenset()
    plus: frozenset[int] = frozenset()
    times: tuple[tuple[int, int], ...] | None = None
    """A point with a gate must also have records around one of these spans."""
    parts: tuple[tuple[int, ...], ...] = ()
    """And if there are any of these, it must have all the parts in one."""

    def to_filter(self) -> models.Filter:
        either: list[Any] = [has_id(self.plus)]
        if self.gates and self.times != ():
            conditions: list[Any] = [one_of(_GATES, self.gates)]
            if self.times:
                conditions.append(models.Filter(should=[_around(first, last) for first, last in self.times]))
            if self.parts:
                conditions.append(models.Filter(should=[_with_parts(parts) for parts in (*self.parts, [_ANY_PART])]))
            either.append(models.Filter(must=conditions, must_not=[has_id(self.without)]))
        return models.Filter(must=[up_to(self.last_point, self.later_points)], should=either)


def listing_filter(points: PointFilter, known: models.Condition) -> models.Filter:
    """Qdrant's form of a catalog's filter. It keeps to the `known` points, and so hides what faster replicas added."""
    if points.facets is None and not points.without:
        return models.Filter(must=[known])
    plus = has_id(points.plus)
    if points.facets == ():
        return models.Filter(must=[known, plus])
    by_facet = models.Filter(
        must=None if points.facets is None else [one_of(FACET, points.facets)],
        must_not=[has_id(points.without)] if points.without else None,
    )
    return models.Filter(must=[known], should=[by_facet, plus] if points.plus else [by_facet])


def up_to(point: int, later_points: Collection[int] = ()) -> models.Condition:
    earlier = models.FieldCondition(key=POINT, range=models.Range(lte=point))
    return models.Filter(should=[earlier, has_id(later_points)]) if later_points else earlier


def has_id(ids: Collection[int]) -> models.HasIdCondition:
    listed: list[Any] = sorted(ids)
    return models.HasIdCondition(has_id=listed)


def one_of(field: str, values: Sequence[int]) -> models.FieldCondition:
    return models.FieldCondition(key=field, match=models.MatchAny(any=list(values)))


def _around(first_micros: int, last_micros: int) -> models.Filter:
    not_before = models.FieldCondition(key=_LAST_TIME, range=models.Range(gte=first_micros // _MICROS))
    not_after = models.FieldCondition(key=_FIRST_TIME, range=models.Range(lte=last_micros // _MICROS))
    return models.Filter(must=[not_before, not_after])


def _with_parts(parts: Sequence[int]) -> models.Filter:
    return models.Filter(must=[one_of(_PARTS, [part]) for part in parts])
