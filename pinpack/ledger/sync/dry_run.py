"""A dry run: the calls of a real ingest, in transactions that are undone."""

from collections.abc import Mapping, Sequence

from pinpack.ledger.sync.protocol import (
    BatchResult,
    FileFinished,
    FileRecord,
    KnownFile,
    Rehearsed,
    SourceState,
    SyncState,
)
from pinpack.ledger.sync.roots import Place


class DryRun:
    """A `SyncState` that changes nothing.

    Each batch is undone by itself, so that other writers wait no longer than they do for a real ingest.
    """

    def __init__(self, real: SyncState) -> None:
        self._real = real
        self._read_so_far = Rehearsed(held=[], done=[])
        self._gone_so_far: list[str] = []
        self._removed_so_far = 0

    def places(self) -> list[Place]:
        return self._real.places()

    def swap_places(self, before: Sequence[Place], after: Sequence[Place]) -> bool:
        return True

    def files(self) -> list[KnownFile]:
        return self._real.files()

    def former_keys(self, root: str) -> dict[str, str]:
        return self._real.former_keys(root)

    def apply(self, steps: Sequence[FileRecord | FileFinished], undo: bool = True) -> BatchResult:
        result = self._real.apply(steps, undo)
        self._read_so_far.held.extend(result.undone)
        self._read_so_far.done.extend(step for step in steps if isinstance(step, FileFinished))
        return result

    def release(
        self, roots: Sequence[str], gone: Sequence[str], distrusted: Sequence[str], rehearsed: Rehearsed | None = None
    ) -> int:
        self._gone_so_far += gone
        earlier = self._removed_so_far
        self._removed_so_far = self._real.release(roots, self._gone_so_far, distrusted, self._read_so_far)
        return self._removed_so_far - earlier

    def note_failures(self, roots: Sequence[str], failed: Sequence[tuple[str, str]], kept: Sequence[str]) -> None:
        pass

    def restrict(self, readers: Mapping[str, Sequence[str]], undo: bool = True) -> int:
        return self._real.restrict(readers, undo)

    def sources(self) -> list[SourceState]:
        return self._real.sources()

    def save_source(self, state: SourceState, warn_after_seconds: int) -> None:
        pass

    def drop_source(self, name: str) -> None:
        pass
