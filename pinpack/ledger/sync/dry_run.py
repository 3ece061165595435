"""A dry run: the calls of a real ingest, in transactions that are undone."""

from collections.abc import Sequence

from pinpack.ledger.sync.protocol import BatchResult, FileFinished, FileRecord, KnownFile, Rehearsed, SyncState
from pinpack.ledger.sync.roots import Place


class DryRun:
    """A `SyncState` that changes nothing.

    Each batch is undone by itself, so that other writers wait no longer than they do for a real ingest.
    """

    def __init__(self, real: SyncState) -> None:
        self._real = real
        self._read_so_far = Rehearsed(held=[], done=[])

    def places(self) -> list[Place]:
        return self._real.places()

    def swap_places(self, before: Sequence[Place], after: Sequence[Place]) -> bool:
        return True

    def files(self) -> list[KnownFile]:
        return self._real.files()

    def apply(self, steps: Sequence[FileRecord | FileFinished], undo: bool = True) -> BatchResult:
        result = self._real.apply(steps, undo)
        self._read_so_far.held.extend(result.undone)
        self._read_so_far.done.extend(step for step in steps if isinstance(step, FileFinished))
        return result

    def release(
        self, roots: Sequence[str], gone: Sequence[str], distrusted: Sequence[str], rehearsed: Rehearsed | None = None
    ) -> int:
        return self._real.release(roots, gone, distrusted, self._read_so_far)
