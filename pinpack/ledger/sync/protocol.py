"""The calls that an ingest makes, and their values.

These values cross the wire as JSON when the store is a server's, so the names of their fields must not change.
In all of them, the field `reading` is the id of a pass over a file. `pass_id` would say it better, but the name is
frozen on the wire.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol

from pinpack.core.records import Draft
from pinpack.ledger.sync.failures import Failure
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


@dataclass(frozen=True, slots=True)
class SourceStatus:
    """How a source is. A run succeeds if it comes to its end, even if some of its items fail."""

    name: str
    type: str
    root: str
    """The path or URL under which the store knows its items."""
    last_attempt: datetime | None = None
    last_success: datetime | None = None
    failing_since: datetime | None = None
    error: str | None = None
    """Why the last run didn't come to its end."""
    retry_at: datetime | None = None
    """The service has asked not to be called before this."""
    added: int = 0
    updated: int = 0
    removed: int = 0
    skipped: int = 0
    """These four count what the last run did."""
    records: int = 0
    failures: list[Failure] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class SourceState:
    """What a run leaves for the next."""

    status: SourceStatus
    bookmark: dict[str, Any] = field(default_factory=dict)
    settings_digest: str = ""
    readers: tuple[str, ...] = ()
    """Who may read the source as a whole, if it says so."""


class SyncState(Protocol):
    """The store as an ingest sees it: a local ledger, a server, or a dry run on either."""

    def places(self) -> list[Place]:
        """The roots of all earlier ingests."""

    def swap_places(self, before: Sequence[Place], after: Sequence[Place]) -> bool:
        """Replace the roots. Return False instead if another ingest has changed them since `before` was read."""

    def files(self) -> list[KnownFile]:
        """The files of all earlier ingests."""

    def former_keys(self, root: str) -> dict[str, str]:
        """The keys that have left the items under `root`, each with an item that had it."""

    def apply(self, steps: Sequence[FileRecord | FileFinished], undo: bool = ...) -> BatchResult:
        """Store a batch in one transaction. With `undo`, only report what that would do."""

    def release(
        self, roots: Sequence[str], gone: Sequence[str], distrusted: Sequence[str], rehearsed: Rehearsed | None = ...
    ) -> int:
        """Forget the files that are `gone`, retire the keys under `roots` that no file contains now, and count those.

        The files in `distrusted` are read again by the next ingest, and late links take effect. With `rehearsed`, all
        of this is undone.
        """

    def note_failures(self, roots: Sequence[str], failed: Sequence[tuple[str, str]], kept: Sequence[str]) -> None:
        """Replace the failures under `roots`, except for those of the paths that are `kept`."""

    def restrict(self, readers: Mapping[str, Sequence[str]], undo: bool = ...) -> int:
        """Give the records at or below each path these readers, and count those that change."""

    def sources(self) -> list[SourceState]:
        """What the last run of each source of pinpack.toml left for the next."""

    def save_source(self, state: SourceState, warn_after_seconds: int) -> None:
        """Packs warn of the source once it has been failing for `warn_after_seconds`."""

    def drop_source(self, name: str) -> None: ...
