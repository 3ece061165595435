"""The calls of an ingest, carried out on a ledger. `SyncState` says what each of them does."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from pinpack.core.access import Caller
from pinpack.core.errors import Forbidden, InvalidInput, VersionConflict
from pinpack.core.records import Draft, Entry
from pinpack.ledger.append import Appender, fingerprint_of
from pinpack.ledger.db.protocol import Undo
from pinpack.ledger.ledger import Ledger
from pinpack.ledger.sync import file_keys
from pinpack.ledger.sync.duplicate_message_ids import with_distinct_key
from pinpack.ledger.sync.event_logs import store_line
from pinpack.ledger.sync.failures import replace_failures
from pinpack.ledger.sync.late_links import publish_late_links
from pinpack.ledger.sync.mirrors import store_mirror
from pinpack.ledger.sync.permissions import give_readers, outdated_readers
from pinpack.ledger.sync.protocol import (
    BatchResult,
    Change,
    FileFinished,
    FileRecord,
    Holding,
    KnownFile,
    Refusal,
    Rehearsed,
    SourceState,
)
from pinpack.ledger.sync.retire import restrict_unread_keys, retire_missing_keys
from pinpack.ledger.sync.roots import Place, read_places, write_places
from pinpack.ledger.sync.source_states import drop_source, save_source, source_states

_BATCH_KEYS = 500  # Short transactions let other writers in.


class LedgerSyncState:
    def __init__(self, ledger: Ledger, chunk_draft: Callable[[Draft], Entry], caller: Caller) -> None:
        self._ledger = ledger
        self._chunk_draft = chunk_draft
        self._caller = caller

    def places(self) -> list[Place]:
        with self._ledger.database.read_transaction() as transaction:
            return read_places(transaction)

    def swap_places(self, before: Sequence[Place], after: Sequence[Place]) -> bool:
        with self._ledger.database.write_transaction() as transaction:
            if set(read_places(transaction)) != set(before):
                return False
            write_places(transaction, after)
            for place in set(after) - set(before):
                if place.readers is not None:
                    file_keys.reopen_former_keys(transaction, place.path)
            return True

    def files(self) -> list[KnownFile]:
        with self._ledger.database.read_transaction() as transaction:
            return file_keys.known_files(transaction)

    def former_keys(self, root: str) -> dict[str, str]:
        with self._ledger.database.read_transaction() as transaction:
            return file_keys.former_keys(transaction, root)

    def apply(self, steps: Sequence[FileRecord | FileFinished], undo: bool = False) -> BatchResult:
        # Chunking is slow, so all of it is done before the write lock is taken.
        entries = [self._chunk_draft(step.draft) for step in steps if isinstance(step, FileRecord)]
        next_entries = iter(entries)
        result = BatchResult()
        with self._appending(undo) as appender:
            for step in steps:
                if isinstance(step, FileRecord):
                    _store(appender, step, next(next_entries), result, is_dry_run=undo)
                else:
                    file_keys.finish_pass(appender.transaction, step)
                    if not step.whole:
                        restrict_unread_keys(appender, step)
        return result

    def release(
        self, roots: Sequence[str], gone: Sequence[str], distrusted: Sequence[str], rehearsed: Rehearsed | None = None
    ) -> int:
        undone = rehearsed or Rehearsed(held=[], done=[])
        with self._appending(undo=rehearsed is not None) as appender:
            transaction = appender.transaction
            for holding in undone.held:
                file_keys.note_holding(transaction, holding)
            for finished in undone.done:
                file_keys.finish_pass(transaction, finished)
            file_keys.clear_stamps(transaction, distrusted)
            removed = retire_missing_keys(appender, roots, gone)
            publish_late_links(transaction)
        # A dry run has undone its new versions, so a key whose line was only edited would look removed.
        updated = {holding.key for holding in undone.held if holding.is_news}
        return len(removed - updated)

    def note_failures(self, roots: Sequence[str], failed: Sequence[tuple[str, str]], kept: Sequence[str]) -> None:
        with self._ledger.database.write_transaction() as transaction:
            replace_failures(transaction, roots, failed, set(kept))

    def restrict(self, readers: Mapping[str, Sequence[str]], undo: bool = False) -> int:
        with self._ledger.database.read_transaction() as transaction:
            changes = outdated_readers(transaction, readers)
        changed = 0
        for start in range(0, len(changes), _BATCH_KEYS):
            with self._appending(undo) as appender:
                changed += sum(give_readers(appender, change) for change in changes[start : start + _BATCH_KEYS])
        return changed

    def sources(self) -> list[SourceState]:
        with self._ledger.database.read_transaction() as transaction:
            return source_states(transaction)

    def save_source(self, state: SourceState, warn_after_seconds: int) -> None:
        with self._ledger.database.write_transaction() as transaction:
            save_source(transaction, state, warn_after_seconds)

    def drop_source(self, name: str) -> None:
        with self._ledger.database.write_transaction() as transaction:
            drop_source(transaction, name)

    @contextmanager
    def _appending(self, undo: bool) -> Iterator[Appender]:
        with suppress(Undo), self._ledger.appending(self._caller) as appender:
            yield appender
            if undo:
                raise Undo


def _store(appender: Appender, found: FileRecord, entry: Entry, result: BatchResult, *, is_dry_run: bool) -> None:
    """Store one draft of a file, and add what became of it to `result`."""
    draft = with_distinct_key(appender.transaction, entry.draft, found.path, found.reading)
    entry = replace(entry, draft=draft)
    is_line = draft.mode == "log"
    line = fingerprint_of(draft) if is_line else file_keys.NO_LINE
    holding = Holding(found.path, draft.key or "", line, found.reading)

    change: Change
    try:
        change = store_line(appender, holding, entry) if is_line else store_mirror(appender, holding, entry)
    except (Forbidden, InvalidInput, VersionConflict) as error:
        result.refused.append(Refusal(found.path, str(error)))
        change = "refused"

    if is_dry_run:
        result.undone.append(replace(holding, is_news=change == "updated"))
    if change == "refused":
        return
    if change == "passed over":
        result.passed_over.append(Refusal(found.path, f"a second, different copy of {holding.key}"))
        change = "unchanged"
    # A further copy of a key is counted only if it changed the record, or turned out to be another mail.
    if not found.is_copy or change == "updated" or holding.key != found.draft.key:
        result.counts[change] += 1
