"""Which records pass the filters of a request."""

import numpy as np

from pinpack.core.filters import EXCLUDING_FILTERS, FIELD_FILTERS, Filters
from pinpack.retrieval.visibility.columns import Mask
from pinpack.retrieval.visibility.versions import Versions


def passing_by_fields(versions: Versions, filters: Filters) -> Mask:
    passing = np.ones(len(versions.key), bool)
    for name, field in FIELD_FILTERS.items():
        wanted = getattr(filters, name)
        if wanted is not None:
            passing &= _has_one_of(versions, field, wanted)
    for name, field in EXCLUDING_FILTERS.items():
        unwanted = getattr(filters, name)
        if unwanted:
            passing &= ~_has_one_of(versions, field, unwanted)
    return passing


def passing_by_own_values(versions: Versions, filters: Filters) -> Mask:
    """By key, metadata and time, which differ from record to record."""
    key_matches = versions.catalog.key_matches
    passing = np.ones(len(versions.key), bool)
    if filters.keys is not None:
        passing &= key_matches.of(filters.keys)[versions.rows]
    if filters.exclude_keys:
        passing &= ~key_matches.of(filters.exclude_keys)[versions.rows]
    if filters.where:
        passing &= versions.catalog.metadata_matches.of(filters.where)[versions["metadata"]]
    if filters.since is not None:
        passing &= versions["time"] >= filters.since
    if filters.until is not None:
        passing &= versions["time"] <= filters.until
    return passing


def _has_one_of(versions: Versions, field: str, values: tuple[str, ...]) -> Mask:
    numbers = versions.catalog.field_values[field].numbers
    return np.isin(versions[field], [numbers.get(value, -1) for value in values])
