"""Ingest. Files are read in the caller's process, and the `ingest_*` operations store the result, here or remotely."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pinpack.core.errors import InvalidInput
from pinpack.core.settings import Settings
from pinpack.core.validation import Names, check_count, check_members, check_name, checked_draft
from pinpack.ingest.prepare.chunking import chunk_draft
from pinpack.ingest.sync.report import Progress, Report
from pinpack.ledger.rights import INGESTED_MODES
from pinpack.ledger.sync.dry_run import DryRun
from pinpack.ledger.sync.failures import Failure, latest_failures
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
from pinpack.ledger.sync.state import LedgerSyncState
from pinpack.packing.request import MAX_LIMIT
from pinpack.store.operation import Handle, operation, runs_of_batch


class IngestCalls(Handle):
    def ingest(
        self,
        *paths: str | os.PathLike[str],
        source: str | None = None,
        readers: Names = None,
        include: Iterable[str] = (),
        exclude: Iterable[str] = (),
        participants_read: bool | None = None,
        redact: bool = True,
        encoding: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Report:
        """Bring the store in line with these files, folders, repositories and IMAP mailboxes.

        `participants_read` makes each mail's participants its readers. `dry_run` reports, and changes nothing.
        `encoding` names the encoding of files that declare none, where the detected one is wrong.
        """
        from pinpack.ingest.sync.options import check_options, resolve_paths
        from pinpack.ingest.sync.run import Sync

        self._require_role("ingest", "ingest")
        options = check_options(
            source=source,
            readers=readers,
            include=include,
            exclude=exclude,
            participants_read=participants_read,
            redact=redact,
            encoding=encoding,
        )
        settings = Settings.from_environment()
        roots = resolve_paths(paths, settings)
        with self._any_sync_state() as state:
            if dry_run:
                return Sync(DryRun(state), options, settings, progress).run(roots)
            sync = Sync(state, options, settings, progress)
            report = sync.run(roots)
            state.note_failures([*roots, *sync.vanished_places()], list(report.failed), [])
        return report

    def watch(
        self, *paths: str | os.PathLike[str], stop: threading.Event | None = None, **options: Any
    ) -> Iterator[Report]:
        """Ingest now and after every change, until `stop` is set. It takes `ingest`'s keywords."""
        from pinpack.ingest.sources.locations import location_of
        from pinpack.ingest.sync.options import resolve_paths
        from pinpack.ingest.sync.watch import changes

        roots = resolve_paths(paths, Settings.from_environment())
        for _ in changes(roots, self._backend.location, stop or threading.Event()):
            present = [root for root in roots if location_of(root).exists()]
            if present:
                yield self.ingest(*present, **options)

    @operation("ingest")
    def ingest_places(self) -> list[Place]:
        """For `ingest`: the paths that it was given before."""
        return self._sync_state.places()

    @operation("ingest")
    def ingest_files(self) -> list[KnownFile]:
        """For `ingest`: the files that it has read."""
        return self._sync_state.files()

    @operation("ingest")
    def ingest_former_keys(self, root: str) -> dict[str, str]:
        """For `sync`: the keys that have left the items under `root`."""
        return self._sync_state.former_keys(check_name(root, "root"))

    @operation("ingest")
    def ingest_swap_places(self, before: list[Place], after: list[Place]) -> bool:
        """For `ingest`: replace the places, unless they have changed."""
        if len({place.path for place in after}) < len(after):
            raise InvalidInput("Two of the places have one path. Give each once.")
        with _refuse_unstorable():
            return self._sync_state.swap_places(before, after)

    @operation("ingest", writes=True, runs_of=runs_of_batch)
    def ingest_apply(self, records: list[FileRecord], done: list[FileFinished], undo: bool = False) -> BatchResult:
        """For `ingest`: store what files hold, and note those that were read to their end."""
        for record in records:
            if record.draft.key is None or record.draft.mode not in INGESTED_MODES:
                raise InvalidInput("An ingested record needs a key, and the mode mirror or log.")
        records = [replace(record, draft=checked_draft(record.draft)) for record in records]
        with _refuse_unstorable():
            return self._sync_state.apply([*records, *done], undo)

    @operation("ingest")
    def ingest_release(
        self, roots: list[str], gone: list[str], distrusted: list[str], rehearsed: Rehearsed | None = None
    ) -> int:
        """For `ingest`: retire what no file holds any more."""
        with _refuse_unstorable():
            return self._sync_state.release(roots, gone, distrusted, rehearsed)

    @operation("ingest")
    def ingest_note_failures(
        self, roots: list[str], failed: list[tuple[str, str]], kept: list[str] | None = None
    ) -> None:
        """For `ingest`: keep each failure, in place of the earlier ones under `roots` whose paths aren't `kept`."""
        with _refuse_unstorable():
            self._sync_state.note_failures(roots, failed, kept or [])

    @operation("ingest")
    def ingest_restrict(self, readers: dict[str, list[str]], undo: bool = False) -> int:
        """For `sync`: give the records at or below each path these readers, and count those that change."""
        checked = {path: check_members(names, "readers") for path, names in readers.items()}
        if not all(checked.values()):
            raise InvalidInput("A list of readers is empty. Name at least one.")
        with _refuse_unstorable():
            return self._sync_state.restrict(checked, undo)

    @operation("ingest")
    def ingest_sources(self) -> list[SourceState]:
        """For `sync`: what the last run of each source left for the next."""
        return self._sync_state.sources()

    @operation("ingest")
    def ingest_save_source(self, state: SourceState, warn_after_seconds: int) -> None:
        """For `sync`: keep a source's state. Packs warn of it once it has been failing for `warn_after_seconds`."""
        check_name(state.status.name, "A source's name")
        check_name(state.status.root, "A source's root")
        with _refuse_unstorable():
            self._sync_state.save_source(state, check_count(warn_after_seconds, "warn_after_seconds", 0))

    @operation("ingest")
    def ingest_drop_source(self, name: str) -> None:
        """For `sync`: forget a source's state."""
        self._sync_state.drop_source(check_name(name, "name"))

    @operation("admin")
    def ingest_failures(self, *, limit: int = 100) -> list[Failure]:
        """What the latest ingest of each place could not read, newest first."""
        with self._local.ledger.database.read_transaction() as transaction:
            return latest_failures(transaction, check_count(limit, "limit", 1, MAX_LIMIT))

    @contextmanager
    def _any_sync_state(self) -> Iterator[SyncState]:
        if not self._backend.is_local:
            yield _RemoteSyncState(self)
            return
        with self._opened():
            yield self._sync_state

    @property
    def _sync_state(self) -> LedgerSyncState:
        return LedgerSyncState(self._local.ledger, chunk_draft, self._caller)


@contextmanager
def _refuse_unstorable() -> Iterator[None]:
    """JSON can carry numbers and strings that the database can't hold."""
    try:
        yield
    except (OverflowError, UnicodeEncodeError) as error:
        raise InvalidInput("A number is beyond 64 bits, or a name has a lone surrogate. Correct it.") from error


class _RemoteSyncState:
    """The `SyncState` of a server's store, reached through the `ingest_*` operations."""

    def __init__(self, store: IngestCalls) -> None:
        self._store = store

    def places(self) -> list[Place]:
        return self._store.ingest_places()

    def files(self) -> list[KnownFile]:
        return self._store.ingest_files()

    def swap_places(self, before: Sequence[Place], after: Sequence[Place]) -> bool:
        return self._store.ingest_swap_places(list(before), list(after))

    def former_keys(self, root: str) -> dict[str, str]:
        return self._store.ingest_former_keys(root)

    def apply(self, steps: Sequence[FileRecord | FileFinished], undo: bool = False) -> BatchResult:
        records = [step for step in steps if isinstance(step, FileRecord)]
        done = [step for step in steps if isinstance(step, FileFinished)]
        return self._store.ingest_apply(records, done, undo)

    def release(
        self, roots: Sequence[str], gone: Sequence[str], distrusted: Sequence[str], rehearsed: Rehearsed | None = None
    ) -> int:
        return self._store.ingest_release(list(roots), list(gone), list(distrusted), rehearsed)

    def note_failures(self, roots: Sequence[str], failed: Sequence[tuple[str, str]], kept: Sequence[str]) -> None:
        self._store.ingest_note_failures(list(roots), [(path, reason) for path, reason in failed], list(kept))

    def restrict(self, readers: Mapping[str, Sequence[str]], undo: bool = False) -> int:
        return self._store.ingest_restrict({path: list(names) for path, names in readers.items()}, undo)

    def sources(self) -> list[SourceState]:
        return self._store.ingest_sources()

    def save_source(self, state: SourceState, warn_after_seconds: int) -> None:
        self._store.ingest_save_source(state, warn_after_seconds)

    def drop_source(self, name: str) -> None:
        self._store.ingest_drop_source(name)
