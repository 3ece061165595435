"""Copying the ledger's points and vectors into an index, and checking the copy."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.history import Bookmark
from pinpack.ledger.index_feed import PointRow, count_points, digest_of_point, read_points
from pinpack.ledger.ledger import State
from pinpack.retrieval.embedders import Vector
from pinpack.retrieval.errors import index_call
from pinpack.retrieval.index.protocol import Checkpoint, Index, IndexIdentity, Point
from pinpack.retrieval.text.code_terms import point_vector
from pinpack.retrieval.text.terms import Sparse

# Raise this when the terms of a text or the layout of a point change. Indexes are then rebuilt as they are opened.
_INDEX_FORMAT = 2
_BATCH_POINTS = 512
# The index keeps the weights of terms as float32.
_WEIGHT_TOLERANCE = 1e-5

log = logging.getLogger("pinpack")


class Checked(NamedTuple):
    """The result of comparing one batch of points with the ledger."""

    last_point: int | None
    """The point after which the next batch starts, or None if this was the last batch."""
    wrong_points: int
    fault: str | None = None
    """What is wrong with the index as a whole. Only the last batch tells."""


def identity_of(state: State) -> IndexIdentity:
    return IndexIdentity(_INDEX_FORMAT, state.id, state.generation, state.model)


def _was_built_from(transaction: Transaction, state: State, stored: Checkpoint) -> bool:
    if stored.identity != identity_of(state):
        return False
    if stored.last_digest != digest_of_point(transaction, stored.indexed_point):
        return False
    bookmark = stored.bookmark
    return bookmark is None or (bookmark.has_same_tip(transaction, state) and bookmark.has_same_records(transaction))


class Follower:
    """A follower is not thread-safe. Call `catch_up` before `check` or `maintain`."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self._checkpoint: Checkpoint | None = None
        self._flushed_checkpoint: Checkpoint | None = None
        self._trusts_stored_index = True
        self._has_checked_counts = False

    @property
    def checkpoint(self) -> Checkpoint:
        assert self._checkpoint, "the follower is used before catch_up()"
        return self._checkpoint

    def catch_up(
        self, transaction: Transaction, state: State, last_point: int, bookmark: Bookmark | None = None
    ) -> None:
        """Add the points up to `last_point`, and all the vectors that the ledger has for them.

        `bookmark` is that of the ledger's head. It is saved with the index, and checked when that is opened again.
        """
        identity = identity_of(state)
        if self._checkpoint is None or self._checkpoint.identity != identity:
            self._open_or_clear(transaction, state)
        self._checkpoint = self.checkpoint._replace(bookmark=bookmark)
        self._add_points(transaction, state.model, last_point)
        self._add_vectors(transaction, state.model, state.embedded_point)
        if self._has_checked_counts:
            return
        fault = self._wrong_counts(transaction)
        self._has_checked_counts = True
        if fault:
            log.warning("The index is rebuilt from the ledger, because %s.", fault)
            self.discard()
            self.catch_up(transaction, state, last_point, bookmark)

    def check(self, transaction: Transaction, state: State, after: int) -> Checked:
        """Compare the batch of points that follows `after` with the ledger."""
        rows = read_points(transaction, state.model, after, self.checkpoint.indexed_point, _BATCH_POINTS)
        if rows:
            return Checked(rows[-1].id, self._count_wrong_points(rows))
        with index_call():
            is_stored = self.index.is_stored()
        if not is_stored:
            return Checked(None, 0, "its files are gone")
        return Checked(None, 0, self._wrong_counts(transaction))

    def discard(self) -> None:
        """Distrust the index. The next `catch_up` builds it anew, from the ledger and the kept vectors."""
        self._checkpoint = self._flushed_checkpoint = None
        self._trusts_stored_index = False

    def maintain(self) -> bool:
        """Do one short step of the index's upkeep. Return False if none was due."""
        with index_call():
            was_due = self.index.maintain()
        if not was_due:
            return False
        self._flushed_checkpoint = None  # The checkpoint hasn't moved, but there is something to save.
        return True

    def flush(self) -> None:
        if self._checkpoint and self._checkpoint != self._flushed_checkpoint:
            with index_call():
                self.index.flush(self._checkpoint)
            self._flushed_checkpoint = self._checkpoint

    def _open_or_clear(self, transaction: Transaction, state: State) -> None:
        """Carry on from the stored index if it was built from this ledger, or else start from nothing."""
        identity = identity_of(state)
        self._checkpoint = self._flushed_checkpoint = None
        with index_call():
            stored = self.index.open(identity) if self._trusts_stored_index else None
        self._trusts_stored_index = False
        if stored and _was_built_from(transaction, state, stored):
            self._checkpoint = self._flushed_checkpoint = stored
        else:
            with index_call():
                self.index.clear(identity)
            self._checkpoint = Checkpoint(identity)
            self._has_checked_counts = True

    def _add_points(self, transaction: Transaction, model: str, upto: int) -> None:
        while self.checkpoint.indexed_point < upto:
            rows = read_points(transaction, model, self.checkpoint.indexed_point, upto, _BATCH_POINTS)
            points = [Point(row.id, row.facet, point_vector(row.context, row.text)) for row in rows]
            with index_call():
                self.index.add(points)
            self._checkpoint = self.checkpoint._replace(indexed_point=rows[-1].id, last_digest=rows[-1].digest.hex())

    def _add_vectors(self, transaction: Transaction, model: str, upto: int) -> None:
        while self.checkpoint.vector_point < upto:
            rows = read_points(transaction, model, self.checkpoint.vector_point, upto, _BATCH_POINTS)
            vectors = [(row.id, np.frombuffer(row.vector or b"", "<f4")) for row in rows]
            with index_call():
                self.index.add_vectors(vectors)
            self._checkpoint = self.checkpoint._replace(vector_point=rows[-1].id)

    def _wrong_counts(self, transaction: Transaction) -> str | None:
        """Say how the numbers of points and vectors differ from the ledger's, if they do."""
        due_points = count_points(transaction, 0, self.checkpoint.indexed_point)
        due_vectors = count_points(transaction, 0, self.checkpoint.vector_point)
        with index_call():
            points, vectors = self.index.count()
        if (points, vectors) == (due_points, due_vectors):
            return None
        return f"it has {points:,} points and {vectors:,} vectors in place of {due_points:,} and {due_vectors:,}"

    def _count_wrong_points(self, rows: Sequence[PointRow]) -> int:
        ids_by_facet = defaultdict(list)
        for row in rows:
            ids_by_facet[row.facet].append(row.id)
        indexed = {}
        with index_call():
            for facet, ids in ids_by_facet.items():
                indexed.update(self.index.read(facet, ids))
        return sum(row.id not in indexed or not self._agrees(row, *indexed[row.id]) for row in rows)

    def _agrees(self, row: PointRow, sparse: Sparse, dense: Vector | None) -> bool:
        """Whether the index's vectors for a point are those that the ledger's row gives."""
        terms = point_vector(row.context, row.text)
        if sparse.keys() != terms.keys():
            return False
        if not all(abs(sparse[term] - terms[term]) < _WEIGHT_TOLERANCE for term in terms):
            return False
        if row.id > self.checkpoint.vector_point:
            return True
        return dense is not None and dense.astype("<f4").tobytes() == row.vector
