"""The request's filters as a mask of records, and any set of points as a small filter for Qdrant."""

import numpy as np

from pinpack.core.filters import EXCLUDING_FILTERS, FIELD_FILTERS, Filters
from pinpack.retrieval.index.protocol import PointFilter
from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.columns import Ints, Mask

# Measured at 100,000 points: a filter on facets adds about as much to a search as 2,000 excluded ids do.
_POINTS_PER_CHEAP_EXCLUSION = 50
# Measured at 20,000 points, half of them wanted: naming the unwanted facets is a quarter quicker than the wanted.
_POINTS_PER_WANTED_FOR_EXCLUSION = 3


def passing_records(catalog: Catalog, filters: Filters) -> Mask:
    records = catalog.records
    passing = np.ones(records.size, bool)
    for name, field in FIELD_FILTERS.items():
        wanted = getattr(filters, name)
        if wanted is not None:
            passing &= _has_one_of(catalog, field, wanted)
    for name, field in EXCLUDING_FILTERS.items():
        unwanted = getattr(filters, name)
        if unwanted:
            passing &= ~_has_one_of(catalog, field, unwanted)
    if filters.keys is not None:
        passing &= catalog.key_matches.of(filters.keys)
    if filters.exclude_keys:
        passing &= ~catalog.key_matches.of(filters.exclude_keys)
    if filters.since is not None:
        passing &= records["time"] >= filters.since
    if filters.until is not None:
        passing &= records["time"] <= filters.until
    return passing


def _has_one_of(catalog: Catalog, field: str, values: tuple[str, ...]) -> Mask:
    numbers = catalog.field_values[field].numbers
    return np.isin(catalog.records[field], [numbers.get(value, -1) for value in values])


def filter_for(catalog: Catalog, points: Ints, upto_point: int) -> PointFilter:
    """Put a set of points as whole facets and exceptions. Points past `upto_point` may fall on either side."""
    facet_of = catalog.points["facet"][: upto_point + 1]
    is_wanted = np.zeros(len(facet_of), bool)
    is_wanted[points] = True
    is_unwanted = ~is_wanted & (facet_of >= 0)
    if np.count_nonzero(is_unwanted) <= len(facet_of) // _POINTS_PER_CHEAP_EXCLUSION:
        return PointFilter(None, _ids(is_unwanted))

    facets = catalog.facets.values
    wanted_in_facet = np.bincount(facet_of[is_wanted], minlength=len(facets))
    unwanted_in_facet = np.bincount(facet_of[is_unwanted], minlength=len(facets))
    is_facet_taken = wanted_in_facet > unwanted_in_facet
    is_taken = is_facet_taken[facet_of]
    other_facets = None
    if _POINTS_PER_WANTED_FOR_EXCLUSION * wanted_in_facet.sum() > len(facet_of):
        other_facets = tuple(facets[facet] for facet in np.flatnonzero(~is_facet_taken))
    return PointFilter(
        facets=tuple(facets[facet] for facet in np.flatnonzero(is_facet_taken)),
        without=_ids(is_unwanted & is_taken),
        plus=_ids(is_wanted & ~is_taken),
        other_facets=other_facets,
    )


def _ids(is_among: Mask) -> frozenset[int]:
    return frozenset(np.flatnonzero(is_among).tolist())
