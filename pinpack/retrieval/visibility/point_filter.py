"""Any set of points as a small filter for Qdrant."""

from dataclasses import dataclass

import numpy as np

from pinpack.retrieval.index.protocol import PointFilter
from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.columns import Ints, Mask, lengthened

# Measured at 100,000 points: a filter on facets adds about as much to a search as 2,000 excluded ids do.
_POINTS_PER_CHEAP_EXCLUSION = 50
# Measured at 20,000 points, half of them wanted: naming the unwanted facets is a quarter quicker than the wanted.
_POINTS_PER_WANTED_FOR_EXCLUSION = 3
# The facets are chosen anew when the exceptions have grown by a half, and by this many.
_SPARE_EXCEPTIONS = 64


@dataclass(frozen=True, eq=False)
class PointSet:
    """A set of points, put as whole facets and exceptions."""

    has: Mask
    """For each point, whether it is in the set."""
    filter: PointFilter
    _is_facet_taken: Mask | None
    """None if all facets are taken, whichever may come."""
    _is_taken: Mask
    """For each point, whether its facet is taken."""
    _exceptions: Ints
    _most_exceptions: int

    def changed_to(self, catalog: Catalog, has: Mask) -> "PointSet":
        """The set `has`, which differs little from this one. It keeps the facets, and if it can the very filter."""
        is_facet_taken = self._is_facet_taken
        has_new_facets = is_facet_taken is not None and len(is_facet_taken) < len(catalog.facets.values)
        if is_facet_taken is not None:
            is_facet_taken = lengthened(is_facet_taken, len(catalog.facets.values))
        is_taken = np.concatenate([self._is_taken, _is_taken(catalog, is_facet_taken, len(self._is_taken))])
        exceptions = np.flatnonzero(has != is_taken)
        if len(exceptions) > self._most_exceptions:
            return point_set(catalog, has)
        is_same = not has_new_facets and np.array_equal(exceptions, self._exceptions)
        point_filter = self.filter if is_same else _filter(catalog, has, is_facet_taken, exceptions)
        return PointSet(has, point_filter, is_facet_taken, is_taken, exceptions, self._most_exceptions)


def point_set(catalog: Catalog, has: Mask) -> PointSet:
    facet_of = catalog.points["facet"][: len(has)]
    is_unwanted = ~has & (facet_of >= 0)
    is_facet_taken = None
    if np.count_nonzero(is_unwanted) > len(has) // _POINTS_PER_CHEAP_EXCLUSION:
        facets = len(catalog.facets.values)
        wanted_by_facet = np.bincount(facet_of[has], minlength=facets)
        unwanted_by_facet = np.bincount(facet_of[is_unwanted], minlength=facets)
        is_facet_taken = wanted_by_facet > unwanted_by_facet
    is_taken = _is_taken(catalog, is_facet_taken, 0)[: len(has)]
    exceptions = np.flatnonzero(has != is_taken)
    point_filter = _filter(catalog, has, is_facet_taken, exceptions)
    most_exceptions = len(exceptions) * 3 // 2 + _SPARE_EXCEPTIONS
    return PointSet(has, point_filter, is_facet_taken, is_taken, exceptions, most_exceptions)


def filter_for(catalog: Catalog, points: Ints) -> PointFilter:
    """The filter of a set that is searched once. A small one is quicker to list than to put as facets."""
    if len(points) <= catalog.points.size // _POINTS_PER_CHEAP_EXCLUSION:
        return PointFilter(facets=(), plus=frozenset(points.tolist()))
    has = np.zeros(catalog.points.size, bool)
    has[points] = True
    return point_set(catalog, has).filter


def _is_taken(catalog: Catalog, is_facet_taken: Mask | None, first_point: int) -> Mask:
    facet_of = catalog.points["facet"][first_point:]
    is_used: Mask = facet_of >= 0
    return is_used if is_facet_taken is None else is_used & is_facet_taken[facet_of]


def _filter(catalog: Catalog, has: Mask, is_facet_taken: Mask | None, exceptions: Ints) -> PointFilter:
    is_plus = has[exceptions]
    without = frozenset(exceptions[~is_plus].tolist())
    if is_facet_taken is None:
        return PointFilter(None, without)
    facets = np.array(catalog.facets.values, np.int64)
    is_much = _POINTS_PER_WANTED_FOR_EXCLUSION * np.count_nonzero(has) > len(has)
    return PointFilter(
        facets=tuple(facets[is_facet_taken].tolist()),
        without=without,
        plus=frozenset(exceptions[is_plus].tolist()),
        other_facets=tuple(facets[~is_facet_taken].tolist()) if is_much else None,
    )
