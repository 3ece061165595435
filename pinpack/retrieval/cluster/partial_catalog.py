"""A catalog of some records, with all that decides whether they are readable and current."""

from collections.abc import Iterable

import numpy as np

from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.dependencies import with_dependencies
from pinpack.ledger.index_feed import ChunkColumns, Growth, read_growth_at
from pinpack.retrieval.visibility.catalog import Catalog
from pinpack.retrieval.visibility.columns import Ints, Numbering

_POINT = ChunkColumns._fields.index("point")


class PartialCatalog:
    """A catalog's rows are in the order of `seq`, so `catalog` is a new one after each `add`."""

    def __init__(self, transaction: Transaction, head_seq: int, floor_seq: int) -> None:
        """`floor_seq` is the earliest moment that will be asked about."""
        self.catalog = Catalog()
        self.catalog.head_seq = head_seq
        self.seqs: set[int] = set()
        self._transaction = transaction
        self._floor_seq = floor_seq
        self._rows = Growth([], [], [], [])
        # A catalog has a row for every id up to its last point's, so the points are numbered anew.
        self._points = Numbering[int]()
        self.point_ids = self._points.values
        self.point_numbers = self._points.numbers

    def add(self, seqs: Iterable[int]) -> bool:
        """Return False if all were there."""
        new = with_dependencies(self._transaction, seqs, self._floor_seq, self.seqs)
        if not new:
            return False
        self.seqs |= new
        growth = read_growth_at(self._transaction, new, with_chunks=True)
        chunks = [(*row[:_POINT], self._points.number(row[_POINT]), *row[_POINT + 1 :]) for row in growth.chunks]
        for rows, new_rows in zip(self._rows, growth._replace(chunks=chunks), strict=True):
            rows += new_rows
            rows.sort()
        head_seq = self.catalog.head_seq
        self.catalog = Catalog()
        self.catalog.extend(self._rows, head_seq)
        return True

    def records_at(self, seqs: Iterable[int]) -> Ints:
        return np.searchsorted(self.catalog.records["seq"], np.fromiter(seqs, np.int64))

    def points_of(self, seqs: Iterable[int]) -> set[int]:
        numbers = self.catalog.chunks["point"][self.catalog.slots_of(self.records_at(seqs))]
        return {self.point_ids[number] for number in numbers.tolist()}
