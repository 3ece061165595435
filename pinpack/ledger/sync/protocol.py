"""The calls that an ingest makes, and their values.

These values cross the wire as JSON when the store is a server's, so the names of their fields must not change.
In all of them, the field `reading` is the id of a pass over a file. `pass_id` would say it better, but the name is
frozen on the wire.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from pinpack.core.records import Draft
from pinpack.ledger.sync.roots import Place

Change = Literal["added", "updated", "unchanged", "passed over", "refused"]
"""What became of one draft."""


@dataclass(frozen=True, slots=True)
class KnownFile:
    """A file that an ingest has read."""

    path: str
    key: str
    stamp: str
    """Changes whenever the file or the way to read it does. It matches none if the file must be read again."""
    records: int


@dataclass(frozen=True, slots=True)
class FileRecord:
    """A draft that a pass found in a file."""

    path: str
    reading: str
    """The id of the pass."""
    draft: Draft
    is_copy: bool = False
    """The same ingest has met the draft's key before, so the draft is not counted again."""


@dataclass(frozen=True, slots=True)
class FileFinished:
    """The end of a pass over a file."""

    file: KnownFile
    reading: str
    """The id of the pass."""
    whole: bool
    """All of the file could be read, so the keys that the pass didn't meet are missing from it."""


@dataclass(frozen=True, slots=True)
class Holding:
    """The fact that a file contains a key, or one line for a key."""

    path: str
    key: str
    line: bytes
    """In a log, the fingerprint of the line. Empty for a mirror."""
    reading: str
    """The id of the pass."""
    is_news: bool = False
    """Set only in a dry run: a real ingest would have written a new version of the key."""


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why a draft of the file at `path` was not stored."""

    path: str
    reason: str


@dataclass(slots=True)
class BatchResult:
    """What became of the drafts of one batch."""

    counts: dict[str, int] = field(default_factory=lambda: {"added": 0, "updated": 0, "unchanged": 0})
    refused: list[Refusal] = field(default_factory=list)
    passed_over: list[Refusal] = field(default_factory=list)
    """Copies whose text differs from that of the copy which counts."""
    undone: list[Holding] = field(default_factory=list)
    """In a dry run, the holdings that a real ingest would have noted."""


@dataclass(frozen=True, slots=True)
class Rehearsed:
    """All that a dry run has read. Its batches were undone, so `release` has to be told of them again."""

    held: list[Holding]
    done: list[FileFinished]


class SyncState(Protocol):
    """The store as an ingest sees it: a local ledger, a server, or a dry run on either."""

    def places(self) -> list[Place]:
        """The roots of all earlier ingests."""

    def swap_places(self, before: Sequence[Place], after: Sequence[Place]) -> bool:
        """Replace the roots. Return False instead if another ingest has changed them since `before` was read."""

    def files(self) -> list[KnownFile]:
        """The files of all earlier ingests."""

    def apply(self, steps: Sequence[FileRecord | FileFinished], undo: bool = ...) -> BatchResult:
        """Store a batch in one transaction. With `undo`, only report what that would do."""

    def release(
        self, roots: Sequence[str], gone: Sequence[str], distrusted: Sequence[str], rehearsed: Rehearsed | None = ...
    ) -> int:
        """Forget the files that are `gone`, retire the keys under `roots` that no file contains now, and count those.

        The files in `distrusted` are read again by the next ingest, and late links take effect. With `rehearsed`, all
        of this is undone.
        """
