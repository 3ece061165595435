"""An ingest: bring the ledger in line with what the given paths hold now.

The store remembers a stamp for each item: a hash of the readers' versions and the settings that it was read with, then
its source's stamp, then any encoding that was given. An item is read again when that changes.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from pinpack.core.hashing import digest
from pinpack.core.settings import Settings
from pinpack.core.times import from_micros
from pinpack.ingest.formats.protocol import SourceFile
from pinpack.ingest.formats.registry import formats_version
from pinpack.ingest.sources.folders import TOOL_FOLDERS, FolderSource, compile_patterns
from pinpack.ingest.sources.git import HistorySource
from pinpack.ingest.sources.locations import LocalPath, location_of, storable
from pinpack.ingest.sources.protocol import Item, Omissions, Request, Source
from pinpack.ingest.sync.naming import Places
from pinpack.ingest.sync.options import Options
from pinpack.ingest.sync.report import Problem, Progress, Report
from pinpack.ingest.sync.writer import Writer
from pinpack.ledger.sync.protocol import KnownFile, SyncState
from pinpack.ledger.sync.roots import Place, is_within

_SETTINGS_HASH_CHARS = 16
_BEFORE_ENCODING = " encoding="

log = logging.getLogger("pinpack")


class Sync:
    """One ingest. Make a new one for each run."""

    def __init__(
        self, state: SyncState, options: Options, settings: Settings, progress: Progress | None = None
    ) -> None:
        self._state = state
        self._options = options
        self._settings = settings
        self._progress = progress
        self._known = {file.path: file for file in state.files()}
        self._places = Places((), ())
        self._matches_patterns = _pattern_test(options)
        self._settings_hashes: dict[tuple[Place, ...], str] = {}
        self._listed_paths: set[str] = set()
        self._report = Report()
        self._omissions = Omissions(skipped=self._report.skipped, failed=self._report.failed)
        self._writer = Writer(state, self._report, redact=options.redact)

    def run(self, paths: list[str]) -> Report:
        roots = [location_of(path).stored_path() for path in paths]
        self._register(roots)
        for source in self._sources(paths):
            with closing(source):
                self._sync_source(source)
        self._writer.flush()

        gone = [path for path in self._known if self._is_gone(path, roots)]
        self._warn_of_lost_readers(gone)
        self._report.removed = self._state.release(roots, gone, list(self._writer.refused_paths))
        self._report.skipped = _distinct_and_storable(self._report.skipped)
        self._report.failed = _distinct_and_storable(self._report.failed)
        return self._report

    def _register(self, roots: list[str]) -> None:
        """Add the roots to the store's places. Start over if another ingest changes those meanwhile."""
        options = self._options
        while True:
            before = self._state.places()
            self._places = Places(before, self._known.values())
            for root in roots:
                self._places.register(root, options.source, options.readers, options.participants_read)
            after = self._places.all()
            if set(after) == set(before) or self._state.swap_places(before, after):
                return

    def _sources(self, paths: list[str]) -> Iterator[Source]:
        """Yield the sources one at a time, since only listing the folders shows which repositories there are."""
        locations = [location_of(path) for path in paths]
        local_paths = [location.path for location in locations if isinstance(location, LocalPath)]
        folders = FolderSource(local_paths, self._omissions)
        yield folders
        for repository in folders.repositories:
            key = self._places.key_of(repository.history_path)
            patterns = [*self._options.include], [*self._options.exclude]
            yield HistorySource(repository, digest(key, *patterns).hex(), self._would_read, self._omissions)
        for location in locations:
            if not isinstance(location, LocalPath):
                yield location.source(self._settings, self._omissions)

    def _sync_source(self, source: Source) -> None:
        requests = []
        for item in source.list_items():
            self._listed_paths.add(storable(item.path))
            if not self._is_selected(item):
                continue
            key = self._places.key_of(item.path)
            known = self._known.get(storable(item.path))
            encoding = self._encoding(item, known)
            if (
                known
                and (known.stamp, known.key) == (self._stamp(item, encoding), key)
                and item.records in (None, known.records)
            ):
                self._report.unchanged += known.records
            else:
                requests.append(self._request(item, key, known, encoding))

        done = 0
        total = sum(request.item.size for request in requests)
        for content in source.fetch(requests):
            self._show_progress(done, total)
            item = content.request.item
            stamp = self._stamp(item, content.request.file.encoding)
            file = KnownFile(storable(item.path), content.request.file.key, stamp, records=0)
            self._writer.write(content, file, self._places.readers_of(item.path))
            done += item.size
        self._show_progress(total, total)

    def _is_selected(self, item: Item) -> bool:
        """Apply the include and exclude patterns. A file that they leave out must still get new readers."""
        if not item.is_file or self._matches_patterns is None:
            return True
        if self._matches_patterns(self._places.name_of(item.path)):
            return True
        known = self._known.get(storable(item.path))
        if known and not known.stamp.startswith(self._settings_hash(item.path)):
            if self._options.participants_read:
                return True  # Only reading a mail tells who its participants are.
            self._writer.update_readers(known)
        self._report.skipped.append(Problem(item.path, "left out by the include and exclude patterns"))
        return False

    def _would_read(self, name: str) -> bool:
        """Whether a file of this name, which need not exist any more, is within what the ingest was asked for."""
        if not TOOL_FOLDERS.isdisjoint(name.split("/")):
            return False
        return self._matches_patterns is None or self._matches_patterns(name)

    def _encoding(self, item: Item, known: KnownFile | None) -> str | None:
        """A file keeps the encoding that it was given until it is edited, or is given another."""
        if not item.is_file:
            return None
        if self._options.encoding or known is None:
            return self._options.encoding
        earlier_stamp, _, earlier_encoding = known.stamp[_SETTINGS_HASH_CHARS:].partition(_BEFORE_ENCODING)
        return earlier_encoding if earlier_encoding and earlier_stamp == item.stamp else None

    def _request(self, item: Item, key: str, known: KnownFile | None, encoding: str | None) -> Request:
        file = SourceFile(
            path=Path(item.path),
            name=self._places.name_of(item.path),
            key=key,
            source=self._places.of(item.path).source,
            time=from_micros(0),
            participants_read=self._places.participants_read(item.path),
            encoding=encoding,
        )
        settings_hash = self._settings_hash(item.path)
        if known and known.stamp.startswith(settings_hash):
            return Request(item, file, known.stamp.removeprefix(settings_hash), known.records)
        return Request(item, file)

    def _stamp(self, item: Item, encoding: str | None) -> str:
        stamp = self._settings_hash(item.path) + item.stamp
        return stamp + _BEFORE_ENCODING + encoding if encoding else stamp

    def _settings_hash(self, path: str) -> str:
        places = self._places
        around = places.around(path)
        if around not in self._settings_hashes:
            settings = digest(
                formats_version(),
                places.of(path).source,
                places.readers_of(path),
                places.participants_read(path),
                self._options.redact,
            )
            self._settings_hashes[around] = settings.hex()[:_SETTINGS_HASH_CHARS]
        return self._settings_hashes[around]

    def _show_progress(self, done: int, total: int) -> None:
        if self._progress and total:
            self._progress(done, total)

    def _is_gone(self, path: str, roots: list[str]) -> bool:
        if path in self._listed_paths or _is_within_any(path, self._omissions.unlisted):
            return False
        if _is_within_any(path, self._places.moved):
            return True
        if not _is_within_any(path, roots):
            return False
        # A file that the listing passed over stays if it was ingested by name, or through an inner folder.
        return self._places.of(path).path in roots or not os.path.lexists(path)

    def _warn_of_lost_readers(self, gone: list[str]) -> None:
        for place in self._places.all():
            if place.readers is None or location_of(place.path).exists():
                continue
            if any(is_within(path, place.path) for path in gone):
                log.warning(
                    "%s had readers of its own, and is gone. If it moved, name them for its new path.", place.path
                )


def _pattern_test(options: Options) -> Callable[[str], bool] | None:
    """Return a test of a file's name against the include and exclude patterns, or None if there are none."""
    if not options.include and not options.exclude:
        return None
    include = compile_patterns(options.include or ["*"])
    exclude = compile_patterns(options.exclude)
    return lambda name: include.match_file(name) and not exclude.match_file(name)


def _is_within_any(path: str, folders: list[str]) -> bool:
    return any(is_within(path, folder) for folder in folders)


def _distinct_and_storable(problems: list[Problem]) -> list[Problem]:
    return [Problem(storable(path), storable(reason)) for path, reason in dict.fromkeys(problems)]
