"""Copying the ledger's points and vectors into an index, and checking the copy."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.generations import Revisions
from pinpack.ledger.history import Head
from pinpack.ledger.index_feed import PointRow, count_points, digest_of_point, points_of_records, read_points
from pinpack.ledger.ledger import State
from pinpack.ledger.rows import LATEST
from pinpack.ledger.urgent import urgent_seqs
from pinpack.retrieval.embedders import Vector
from pinpack.retrieval.errors import index_call
from pinpack.retrieval.index.protocol import Checkpoint, Index, IndexIdentity, LocalIndex, Point
from pinpack.retrieval.text.code_terms import point_vector
from pinpack.retrieval.text.terms import Sparse

# Raise this when the terms of a text or the layout of a point change. Indexes are then rebuilt as they are opened.
_INDEX_FORMAT = 5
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


class Follower:
    """A follower is not thread-safe. Call `catch_up` before `check` or `maintain`."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.local_index = index if isinstance(index, LocalIndex) else None
        self._checkpoint: Checkpoint | None = None
        self._flushed_checkpoint: Checkpoint | None = None
        self._trusts_stored_index = True
        self._has_checked_counts = False
        self._urgent_seq = 0
        self._early_points = np.empty(0, np.int64)

    @property
    def checkpoint(self) -> Checkpoint:
        assert self._checkpoint, "the follower is used before catch_up()"
        return self._checkpoint

    @property
    def has_traces(self) -> bool:
        """Whether the files may still hold the bytes of erased points. Any thread may ask."""
        checkpoint = self._checkpoint
        if checkpoint is None or checkpoint.bookmark is None:
            return False
        return checkpoint.identity.generation < checkpoint.bookmark.generation

    def has_vector(self, points: NDArray[np.integer[Any]]) -> NDArray[np.bool_]:
        return (points <= self.checkpoint.vector_point) | np.isin(points, self._early_points)

    def catch_up(self, head: Head, last_point: int, most_points: int = LATEST) -> bool:
        """Add the points up to `last_point`, and all the vectors that the ledger has for them.

        Return False if that would have been more than `most_points`, and some are left.
        """
        transaction, state, _ = head
        self._follow_revisions(head)
        upto = min(last_point, self.checkpoint.indexed_point + most_points)
        self._add_points(transaction, state.model, upto)
        self._add_vectors(transaction, state.model, min(state.embedded_point, upto))
        if upto < last_point:
            return False
        self._add_early_vectors(transaction, state)
        if self._has_checked_counts:
            return True
        fault = self._wrong_counts(transaction)
        self._has_checked_counts = True
        if not fault:
            return True
        log.warning("The index is rebuilt from the ledger, because %s.", fault)
        self.discard()
        return self.catch_up(head, last_point, most_points)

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

    def open_again(self) -> None:
        """The index's files have been swapped. The next `catch_up` carries on from the new ones."""
        self.discard()
        self._trusts_stored_index = True

    def pack(self) -> None:
        if self._checkpoint and self.local_index and self.local_index.is_loose():
            self._flushed_checkpoint = None
            with index_call():
                self.local_index.pack()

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

    def _follow_revisions(self, head: Head) -> None:
        """Carry on from the open or the stored index if it was built from this ledger, or else start from nothing."""
        is_open = self._checkpoint is not None
        checkpoint = self._checkpoint or self._open(head.state)
        revisions = self._revisions_since(checkpoint, head) if checkpoint else None
        if (
            checkpoint is None
            or revisions is None
            or not (is_open or _has_same_last_point(checkpoint, head, revisions))
        ):
            checkpoint = self._clear(head.state)
        elif revisions.points and self.local_index:
            with index_call():
                self.local_index.remove(revisions.points)
            if checkpoint.indexed_point in revisions.points:
                checkpoint = checkpoint._replace(last_digest="")
        self._checkpoint = checkpoint._replace(bookmark=head.bookmark)

    def _revisions_since(self, checkpoint: Checkpoint, head: Head) -> Revisions | None:
        identity = identity_of(head.state)
        if checkpoint.bookmark is None:
            return Revisions() if checkpoint.identity == identity else None
        if self.local_index:
            identity = identity._replace(generation=checkpoint.identity.generation)
        return head.revisions_since(checkpoint.bookmark, "the index") if checkpoint.identity == identity else None

    def _open(self, state: State) -> Checkpoint | None:
        self._forget_early_vectors()
        with index_call():
            stored = self.index.open(identity_of(state)) if self._trusts_stored_index else None
        self._flushed_checkpoint = stored
        self._has_checked_counts = self.local_index is not None and self.local_index.is_verified
        self._trusts_stored_index = False
        return stored

    def _clear(self, state: State) -> Checkpoint:
        identity = identity_of(state)
        self.discard()
        self._forget_early_vectors()
        with index_call():
            self.index.clear(identity)
        self._has_checked_counts = True
        return Checkpoint(identity)

    def _forget_early_vectors(self) -> None:
        self._urgent_seq = 0
        self._early_points = np.empty(0, np.int64)

    def _add_points(self, transaction: Transaction, model: str, upto: int) -> None:
        while self.checkpoint.indexed_point < upto:
            rows = read_points(transaction, model, self.checkpoint.indexed_point, upto, _BATCH_POINTS)
            if not rows:  # The rest was erased.
                self._checkpoint = self.checkpoint._replace(indexed_point=upto, last_digest="")
                return
            points = [Point(row.id, row.facet, point_vector(row.context, row.text)) for row in rows]
            with index_call():
                self.index.add(points)
            self._checkpoint = self.checkpoint._replace(indexed_point=rows[-1].id, last_digest=rows[-1].digest.hex())

    def _add_vectors(self, transaction: Transaction, model: str, upto: int) -> None:
        while self.checkpoint.vector_point < upto:
            rows = read_points(transaction, model, self.checkpoint.vector_point, upto, _BATCH_POINTS)
            if not rows:
                return
            with index_call():
                self.index.add_vectors(_vectors_of(rows))
            self._checkpoint = self.checkpoint._replace(vector_point=rows[-1].id)

    def _add_early_vectors(self, transaction: Transaction, state: State) -> None:
        seqs = urgent_seqs(transaction, max(self._urgent_seq, state.covered_seq), state.urgent_seq)
        vector_point = self.checkpoint.vector_point
        rows = [row for row in points_of_records(transaction, state.model, seqs) if row.id > vector_point]
        if rows:
            with index_call():
                self.index.add_early_vectors(_vectors_of(rows))
            still_early = self._early_points[self._early_points > vector_point]
            self._early_points = np.union1d(still_early, [row.id for row in rows])
        self._urgent_seq = state.urgent_seq

    def _wrong_counts(self, transaction: Transaction) -> str | None:
        """Say how the numbers of points and vectors differ from the ledger's, if they do."""
        due_points = count_points(transaction, 0, self.checkpoint.indexed_point)
        due_vectors = count_points(transaction, 0, self.checkpoint.vector_point)
        with index_call():
            points, vectors = self.index.count()
        if points == due_points and vectors >= due_vectors:  # Some vectors may have come early.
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


def _has_same_last_point(stored: Checkpoint, head: Head, revisions: Revisions) -> bool:
    last_point = stored.indexed_point
    return last_point in revisions.points or stored.last_digest == digest_of_point(head.transaction, last_point)


def _vectors_of(rows: Sequence[PointRow]) -> list[tuple[int, Vector]]:
    return [(row.id, np.frombuffer(row.vector or b"", "<f4")) for row in rows]
