"""The snapshot at which a pack is made or replayed."""

from pinpack.core import times
from pinpack.core.errors import InvalidInput, SnapshotGone
from pinpack.core.snapshot import Snapshot, head_hash_of, store_hash_of
from pinpack.ledger.ledger import State


def take_snapshot(state: State, replayed: Snapshot | None = None, min_seq: int | None = None) -> Snapshot:
    """The store as it is now, or the snapshot that is to be replayed. `min_seq` must not be ahead of it."""
    if replayed is None:
        now_micros = times.to_micros(times.now())
        store_hash = _store_hash(state)
        head_hash = head_hash_of(state.id, state.head_written)
        urgent_seq = state.urgent_seq if state.urgent_seq > state.covered_seq else 0
        snapshot = Snapshot(
            state.head_seq, state.covered_seq, now_micros, state.rules_version, store_hash, head_hash, urgent_seq
        )
    else:
        require_replayable(state, replayed)
        snapshot = replayed
    if min_seq is not None and min_seq > snapshot.head_seq + 1:
        raise InvalidInput(
            f"min_seq is {min_seq}, but the last write is {snapshot.head_seq}. "
            f"Use a seq from this store's receipts, or {snapshot.head_seq + 1} to pin only what is written from now on."
        )
    return snapshot


def require_replayable(state: State, snapshot: Snapshot) -> None:
    is_ahead = snapshot.head_seq > state.head_seq or snapshot.rules_version > state.rules_version
    if snapshot.store_hash != _store_hash(state) or is_ahead:
        raise SnapshotGone(
            "That snapshot is of another store, or from before a compaction or a change of model, or before an ingest "
            "added links to stored commits. Ask without it."
        )
    if not state.has_vectors_of(snapshot.covered_seq, snapshot.urgent_seq):
        raise SnapshotGone("Some of that snapshot's vectors are not in the store just now. Call wait() and try again.")


def _store_hash(state: State) -> int:
    return store_hash_of(state.id, state.model, state.compactions)
