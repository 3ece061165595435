"""One run of a source that pinpack.toml names, and what the store remembers of it for the next."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinpack.core import times
from pinpack.core.errors import InvalidInput, StoreError, Unauthorized
from pinpack.core.hashing import digest
from pinpack.core.records import EVERYONE, PRIVATE
from pinpack.core.settings import Settings
from pinpack.ingest.formats.registry import formats_version
from pinpack.ingest.sources.clones import clone_folder, update_clone
from pinpack.ingest.sources.locations import LocalPath, ServiceUrl
from pinpack.ingest.sources.protocol import Bookmark, SourceError, Stopped
from pinpack.ingest.sources.secrets import Secrets
from pinpack.ingest.sync.configuration import SourceSettings
from pinpack.ingest.sync.options import Options
from pinpack.ingest.sync.report import Problem, Progress, Report
from pinpack.ingest.sync.run import Sync
from pinpack.ledger.sync.protocol import SourceState, SourceStatus, SyncState
from pinpack.ledger.sync.roots import is_within

_NOBODY = "(nobody)"


class SourceRun:
    def __init__(
        self, state: SyncState, source: SourceSettings, stop: threading.Event, progress: Progress | None, *, full: bool
    ) -> None:
        self._state = state
        self._source = source
        self._stop = stop
        self._progress = progress
        self._is_full = full
        self._secrets = Secrets()
        self._root = root_of(source)
        self._others = {saved.status.name: saved for saved in state.sources()}
        self._saved = self._others.get(source.name) or SourceState(SourceStatus(source.name, source.type, self._root))
        self._settings_digest = _digest_of(source)

    def run(self) -> Report:
        retry_at = self._saved.status.retry_at
        if retry_at and retry_at > times.now():
            reason = f"The service has asked not to be called before {times.shown_time(retry_at)}."
            return Report(failed=[Problem(self._root, reason)], error=reason)
        clone_failure = self._update_clone() if self._source.type == "git" else None
        removed = self._leave_earlier_folder() if clone_failure is None else 0
        sync = Sync(
            self._state, self._options(), Settings.from_environment(), self._progress, self._secrets, self._stop
        )
        if clone_failure:
            sync.note_failure(self._root, clone_failure)
        try:
            # An earlier clone is read as it is, since its readers may have changed.
            if clone_failure is None or os.path.exists(os.path.join(self._root, ".git", "index")):
                self._read(sync)
        except (StoreError, Unauthorized):
            raise  # The other sources would fare no better.
        except Exception as error:
            sync.note_failure(self._root, error)
        report = sync.report()
        report.removed += removed
        if self._saved.status.root != self._root and sync.failure is None:
            report.removed += retire_root(self._state, self._saved.status.root, sparing=[self._root])
        if not isinstance(sync.failure, Stopped):
            roots = [self._root, self._saved.status.root, *sync.vanished_places()]
            self._state.note_failures(roots, list(report.failed), sync.unretried_failures())
            self._save(replace(self._saved, status=self._status(report, sync.failure)), sync)
        return report

    def _read(self, sync: Sync) -> None:
        source = self._source
        if source.service:
            service = source.service
            is_continued = self._saved.settings_digest == self._settings_digest and not self._is_full
            sync.run_service(
                self._root,
                lambda context: service.open(source.own_options, context),
                self._saved.bookmark if is_continued else {},
                lambda bookmark: self._save_bookmark(bookmark, sync),
                fetches_all=self._is_full,
            )
        else:
            sync.run([LocalPath(self._root).resolve(Settings.from_environment())])

    def _leave_earlier_folder(self) -> int:
        """A source that was given another folder frees its keys first, so that the new folder's files can have them."""
        earlier_root = self._saved.status.root
        is_replaced = earlier_root != self._root and os.path.exists(earlier_root) and os.path.exists(self._root)
        return retire_root(self._state, earlier_root) if is_replaced else 0

    def _update_clone(self) -> Exception | None:
        try:
            update_clone(Path(self._root), self._source.own_options, self._secrets)
        except (SourceError, InvalidInput, OSError) as error:
            return error
        return None

    def _options(self) -> Options:
        source = self._source
        if source.readers_from:
            origin = self._others.get(source.readers_from)
            readers = tuple(name for name in (origin.readers if origin else ()) if name != PRIVATE)
            return replace(source.options, readers=readers or (_NOBODY,))
        # A mailbox keeps its last readers, since nothing at its source says who may read it.
        if source.service and source.type != "imap" and source.options.readers is None:
            return replace(source.options, readers=(EVERYONE,))
        return source.options

    def _save_bookmark(self, bookmark: Bookmark, sync: Sync) -> None:
        self._save(replace(self._saved, bookmark=bookmark, settings_digest=self._settings_digest), sync)

    def _save(self, saved: SourceState, sync: Sync) -> None:
        self._saved = replace(saved, readers=sync.given_readers.get(self._root, saved.readers))
        self._state.save_source(self._saved, round(self._source.warn_after.total_seconds()))

    def _status(self, report: Report, failure: Exception | None) -> SourceStatus:
        now = times.now()
        before = self._saved.status
        counts: dict[str, Any] = {name: getattr(report, name) for name in ("added", "updated", "removed")}
        status = replace(before, type=self._source.type, last_attempt=now, skipped=len(report.skipped), **counts)
        if failure is None:
            return replace(status, root=self._root, last_success=now, failing_since=None, error=None, retry_at=None)
        retry_at = getattr(failure, "retry_at", None)
        return replace(status, failing_since=before.failing_since or now, error=report.error, retry_at=retry_at)


def retire_root(state: SyncState, root: str, sparing: Sequence[str] = ()) -> int:
    """Retire all that came from a place which no source reads any more, but for what lies in the places spared."""
    paths = [file.path for file in state.files() if is_within(file.path, root)]
    return state.release([root], [path for path in paths if not any(is_within(path, kept) for kept in sparing)], [])


def root_of(source: SourceSettings) -> str:
    if source.service:
        url = source.service.root(source.own_options) if source.service.root else f"{source.type}://{source.name}"
        return ServiceUrl(url).stored_path()
    if source.type == "git":
        return str(clone_folder(source.own_options, source.name))
    return str(source.own_options.path)


def _digest_of(source: SourceSettings) -> str:
    """A bookmark holds only for the settings that it was made with. With others, all is listed again."""
    return digest(repr(source.own_options), repr(source.options), formats_version()).hex()
