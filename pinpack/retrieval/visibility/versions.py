"""A part of the catalog whose records decide among themselves which are readable and current."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.columns import Ints, Mask, Table, distinct, rows_with


class Ties(NamedTuple):
    """Records that name keys, in `needs` or in `replaces`. Both are numbered as in their `Versions`."""

    record: Ints
    key: Ints


@dataclass(frozen=True, eq=False)
class Versions:
    """All the versions of some keys, and of every key that is tied to them. Records and keys count from 0 here."""

    catalog: Catalog
    rows: Ints | slice
    """The records' rows in the catalog, in order."""
    key: Ints
    key_count: int
    needs: Ties
    replacements: Ties

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.catalog.records[column][self.rows]

    def latest_of_each_key(self, among: Mask) -> Ints:
        """For each key, the last of its records in `among`, or -1."""
        latest = np.full(self.key_count, -1, np.intp)
        chosen = np.flatnonzero(among)
        np.maximum.at(latest, self.key[chosen], chosen)
        return latest


def all_versions(catalog: Catalog) -> Versions:
    needs, replacements = (Ties(table["record"], table["key"]) for table in (catalog.needs, catalog.replacements))
    return Versions(catalog, slice(None), catalog.records["key"], len(catalog.keys.values), needs, replacements)


def versions_around(catalog: Catalog, records: Ints) -> Versions:
    """The records whose state can depend on these, and those that they depend on in turn."""
    key_of = catalog.records["key"]
    tables = [table for table in (catalog.needs, catalog.replacements) if table.size]
    keys = distinct(key_of[records])
    rows = catalog.versions_of(keys)
    while tables:
        named = [table["key"][rows_with(table["record"], rows)] for table in tables]
        naming = [key_of[table["record"][rows_with(table["key"], keys)]] for table in tables]
        tied_keys = distinct(np.concatenate([keys, *named, *naming]))
        if len(tied_keys) == len(keys):
            break
        keys = tied_keys
        rows = catalog.versions_of(keys)

    def ties_in(table: Table) -> Ties:
        ties = rows_with(table["record"], rows)
        return Ties(np.searchsorted(rows, table["record"][ties]), np.searchsorted(keys, table["key"][ties]))

    key = np.searchsorted(keys, key_of[rows])
    return Versions(catalog, rows, key, len(keys), ties_in(catalog.needs), ties_in(catalog.replacements))
