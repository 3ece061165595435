"""An ingest: bring the ledger in line with what the given paths, or one service, hold now."""

import logging
import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pinpack.core.errors import PinpackError
from pinpack.core.hashing import digest
from pinpack.core.records import EVERYONE, PRIVATE
from pinpack.core.settings import Settings
from pinpack.core.times import from_micros
from pinpack.core.validation import MAX_NAMES, one_line
from pinpack.ingest.formats.patterns import compile_patterns
from pinpack.ingest.formats.protocol import EXCLUDED, SourceFile, reason_of
from pinpack.ingest.formats.registry import formats_version
from pinpack.ingest.sources.folders import TOOL_FOLDERS, FolderSource
from pinpack.ingest.sources.git import HistorySource
from pinpack.ingest.sources.locations import ImapUrl, LocalPath, location_of, storable
from pinpack.ingest.sources.protocol import (
    Bookmark,
    Context,
    Item,
    Listing,
    Omissions,
    Request,
    Source,
    SourceError,
    Stopped,
)
from pinpack.ingest.sources.secrets import Secrets
from pinpack.ingest.sync import stamps
from pinpack.ingest.sync.naming import Places
from pinpack.ingest.sync.options import Options
from pinpack.ingest.sync.report import Problem, Progress, Report
from pinpack.ingest.sync.writer import Writer
from pinpack.ledger.sync.protocol import KnownFile, SyncState
from pinpack.ledger.sync.roots import Place, is_within, nearest_above

log = logging.getLogger("pinpack")


class Sync:
    """One ingest. Make a new one for each run."""

    def __init__(
        self,
        state: SyncState,
        options: Options,
        settings: Settings,
        progress: Progress | None = None,
        secrets: Secrets | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        self._state = state
        self._options = options
        self._settings = settings
        self._progress = progress
        self._secrets = secrets or Secrets()
        self._stop = stop or threading.Event()
        self._known = {file.path: file for file in state.files()}
        self._roots: list[str] = []
        self._places = Places((), ())
        self._matches_patterns = _pattern_test(options)
        self._settings_hashes: dict[tuple[tuple[Place, ...], bool], str] = {}
        self._listed_paths: set[str] = set()
        self._fetched_paths: set[str] = set()
        self._fetches_all = False
        self._report = Report()
        self._omissions = Omissions(skipped=self._report.skipped, failed=self._report.failed)
        self._writer = Writer(state, self._report, options, self._secrets)
        self.given_readers: dict[str, tuple[str, ...]] = {}
        """Who may read what is at or below each path, where the source has said so."""
        self.failure: Exception | None = None
        """Why a source didn't come to its end."""

    def run(self, paths: list[str]) -> Report:
        self._register([location_of(path).stored_path() for path in paths])
        for path, source in self._sources(paths):
            try:
                self._sync_source(source, save_bookmark=lambda bookmark: None)
            except Stopped:
                self._writer.flush()
                raise
            except SourceError as error:
                self.note_failure(path, error)
                self._omissions.unlisted.append(location_of(path).stored_path())
        for problem in self._report.failed:
            if problem.path in self._roots and problem.path in self._omissions.unlisted:
                self.failure = self.failure or SourceError(problem.reason)
        self._retire_unlisted()
        return self.report()

    def run_service(
        self,
        root: str,
        open_source: Callable[[Context], Source],
        bookmark: Bookmark,
        save_bookmark: Callable[[Bookmark], None],
        *,
        fetches_all: bool,
    ) -> None:
        """What the service gave before a failure is stored, and the failure is raised."""
        self._register([root])
        self._places.reserve(self._state.former_keys(root))
        self._fetches_all = fetches_all
        known_paths = {path for path in self._known if is_within(path, root)}
        wants = self._matches_patterns or (lambda name: True)
        context = Context(
            root, bookmark, known_paths, self._omissions, self._secrets, wants, self._has_changed, self._stop
        )
        is_complete = False
        try:
            is_complete = self._sync_source(open_source(context), save_bookmark)
        finally:
            if not is_complete:
                self._omissions.unlisted.append(root)
            self._retire_unlisted()

    def note_failure(self, path: str, error: Exception) -> None:
        self.failure = error
        if not isinstance(error, Stopped):
            self._report.failed.append(Problem(path, _reason(error)))

    def report(self) -> Report:
        report = self._report
        report.skipped[:] = self._presentable(report.skipped)
        report.failed[:] = self._presentable(report.failed)
        if self.failure and not isinstance(self.failure, Stopped):
            report.error = storable(self._secrets.hidden_in(_reason(self.failure)))
        return report

    def unretried_failures(self) -> list[str]:
        """The items that an earlier run failed to read, and that this run has left as they were."""
        failed = [path for path, file in self._known.items() if stamps.has_failed_for_good(file.stamp)]
        return [path for path in failed if path not in self._fetched_paths and _is_within_any(path, self._roots)]

    def vanished_places(self) -> list[str]:
        """The places that were moved or deleted. One whose parent is missing too may be on another machine."""
        names = set(map(os.path.basename, self._roots))
        missing = [place.path for place in self._places.all() if not location_of(place.path).exists()]
        gone = [path for path in missing if os.path.isdir(os.path.dirname(path)) or os.path.basename(path) in names]
        return [*self._places.moved, *gone]

    def _presentable(self, problems: list[Problem]) -> list[Problem]:
        hidden_in = self._secrets.hidden_in
        return [
            Problem(storable(hidden_in(path)), storable(hidden_in(reason))) for path, reason in dict.fromkeys(problems)
        ]

    def _register(self, roots: list[str]) -> None:
        """Add the roots to the store's places. Start over if another ingest changes those meanwhile."""
        options = self._options
        self._roots = roots
        while True:
            before = self._state.places()
            self._places = Places(before, self._known.values())
            for root in roots:
                self._places.register(root, options.source, options.readers, options.participants_read)
            after = self._places.all()
            if set(after) == set(before) or self._state.swap_places(before, after):
                return

    def _sources(self, paths: list[str]) -> Iterator[tuple[str, Source]]:
        """Yield the sources one at a time, since only listing the folders shows which repositories there are."""
        locations = [location_of(path) for path in paths]
        local_paths = [location.path for location in locations if isinstance(location, LocalPath)]
        folders = FolderSource(local_paths, self._omissions)
        yield paths[0], folders
        for repository in folders.repositories:
            key = self._places.key_of(repository.history_path)
            patterns = [*self._options.include], [*self._options.exclude]
            settings = digest(key, *patterns).hex()
            yield repository.history_path, HistorySource(repository, settings, self._would_read, self._omissions)
        for location in locations:
            if isinstance(location, ImapUrl):
                yield location.path, location.source(self._settings)

    def _sync_source(self, source: Source, save_bookmark: Callable[[Bookmark], None]) -> bool:
        """Return whether the source has listed all that it holds."""
        is_complete = False
        with closing(source):
            for listing in source.listings():
                self._retire(listing.removed)
                # Those who have lost access lose it before anything is fetched, which may fail.
                self._give_readers(listing.readers)
                self._fetch(source, self._requests(listing))
                is_complete = is_complete or listing.is_complete
                if listing.bookmark is not None:
                    self._writer.flush()
                    save_bookmark(listing.bookmark)
        return is_complete

    def _give_readers(self, identities_by_path: Mapping[str, Collection[str] | None]) -> None:
        if identities_by_path:
            readers = {path: self._readers_for(path, identities) for path, identities in identities_by_path.items()}
            self.given_readers |= readers
            self._report.updated += self._state.restrict(readers)

    def _readers_for(self, path: str, identities: Collection[str] | None) -> tuple[str, ...]:
        if identities is None or not self._options.follows_permissions:
            place_readers = self._places.readers_of(path)
            return (EVERYONE,) if place_readers is None else place_readers or (PRIVATE,)
        own = {one_line(identity.lower() if "@" in identity else identity) for identity in identities} - {"", EVERYONE}
        readers = set(self._options.people.readers(own))
        if len(readers) >= MAX_NAMES:
            readers -= own  # A record can't hold so many, so only the callers from the table of people are kept.
        return tuple(sorted({PRIVATE, *readers}))

    def _requests(self, listing: Listing) -> list[Request]:
        requests = []
        for item in listing.items:
            self._listed_paths.add(storable(item.path))
            if not self._is_selected(item):
                continue
            if item.is_due or self._has_changed(item):
                requests.append(self._request(item))
            else:
                self._report.unchanged += self._known[storable(item.path)].records
        return requests

    def _fetch(self, source: Source, requests: list[Request]) -> None:
        done = 0
        total = sum(request.item.size for request in requests)
        for content in source.fetch(requests) if requests else ():
            if self._stop.is_set():
                raise Stopped
            self._show_progress(done, total)
            item, source_file = content.request.item, content.request.file
            file = KnownFile(storable(item.path), source_file.key, self._stamp(item, source_file.encoding), records=0)
            readers = nearest_above(self.given_readers, item.path) or self._places.readers_of(item.path)
            self._writer.write(content, file, readers)
            self._fetched_paths.add(file.path)
            done += item.size
        self._show_progress(total, total)

    def _is_selected(self, item: Item) -> bool:
        """Apply the include and exclude patterns. A file that they leave out must still get new readers."""
        options = self._options
        if _is_within_any(item.path, options.inner_sources):
            return False
        if self._matches_patterns is None or not (item.is_file or item.name):
            return True
        if self._matches_patterns(self._name(item)):
            return True
        known = self._known.get(storable(item.path))
        if known and options.retires_excluded:
            if known.stamp or known.records:
                self._writer.empty(known)
        elif known and not known.stamp.startswith(self._settings_hash(item.path)):
            if options.participants_read:
                return True  # Only reading a mail tells who its participants are.
            self._writer.update_readers(known)
        self._report.skipped.append(Problem(item.name or item.path, EXCLUDED))
        return False

    def _would_read(self, name: str) -> bool:
        """Whether a file of this name, which need not exist any more, is within what the ingest was asked for."""
        if not TOOL_FOLDERS.isdisjoint(name.split("/")):
            return False
        return self._matches_patterns is None or self._matches_patterns(name)

    def _name(self, item: Item) -> str:
        return one_line(item.name) if item.name else self._places.name_of(item.path)

    def _has_changed(self, item: Item) -> bool:
        key = self._places.key_of(item.path, item.name)
        known = self._known.get(storable(item.path))
        if known is None or self._fetches_all or known.key != key or item.records not in (None, known.records):
            return True
        return not stamps.is_current(known.stamp, self._stamp(item, self._encoding(item)))

    def _encoding(self, item: Item) -> str | None:
        if not item.is_file:
            return None
        known = self._known.get(storable(item.path))
        return self._options.encoding or (stamps.kept_encoding(known.stamp, item) if known else None)

    def _request(self, item: Item) -> Request:
        file = SourceFile(
            path=Path(item.path),
            name=self._name(item),
            key=self._places.key_of(item.path, item.name),
            source=self._places.of(item.path).source,
            time=from_micros(0),
            participants_read=self._places.participants_read(item.path),
            encoding=self._encoding(item),
            exclude=self._options.exclude,
        )
        known = self._known.get(storable(item.path))
        settings_hash = self._settings_hash(item.path)
        if known and known.stamp.startswith(settings_hash):
            return Request(item, file, known.stamp.removeprefix(settings_hash), known.records)
        return Request(item, file)

    def _stamp(self, item: Item, encoding: str | None) -> str:
        # The patterns reach into an archive, so it is read again when they change.
        has_patterns = self._options.exclude and self._name(item).lower().endswith(".zip")
        if has_patterns:
            item = replace(item, stamp=f"{item.stamp} {digest(self._options.exclude).hex()}")
        return stamps.stamp_of(self._settings_hash(item.path), item, encoding)

    def _settings_hash(self, path: str) -> str:
        places = self._places
        # Readers that a source gives are updated without reading the item, so the table of people isn't in its hash.
        has_given_readers = nearest_above(self.given_readers, path) is not None
        alike = places.around(path), has_given_readers
        if alike not in self._settings_hashes:
            settings = digest(
                formats_version(),
                places.of(path).source,
                places.readers_of(path),
                places.participants_read(path),
                self._options.redact,
                "" if has_given_readers else self._options.people.version,
            )
            self._settings_hashes[alike] = settings.hex()[: stamps.SETTINGS_HASH_CHARS]
        return self._settings_hashes[alike]

    def _show_progress(self, done: int, total: int) -> None:
        if self._progress and total:
            self._progress(done, total)

    def _retire(self, removed: Sequence[str]) -> None:
        """Retire what a source has said is gone."""
        if removed:
            tops = dict.fromkeys(removed, True)
            self._release([path for path in self._known if nearest_above(tops, path)])

    def _retire_unlisted(self) -> None:
        gone = [path for path in self._known if self._is_gone(path)]
        self._warn_of_lost_readers(gone)
        self._release(gone)

    def _release(self, gone: list[str]) -> None:
        self._writer.flush()
        self._report.removed += self._state.release(self._roots, gone, list(self._writer.refused_paths))
        self._places.forget([self._known.pop(path) for path in gone])

    def _is_gone(self, path: str) -> bool:
        if path in self._listed_paths or _is_within_any(path, self._omissions.unlisted):
            return False
        if _is_within_any(path, self._places.moved):
            return True
        if not _is_within_any(path, self._roots):
            return False
        # A file that the listing passed over stays if it was ingested by name, or through an inner folder.
        return self._places.of(path).path in self._roots or not os.path.lexists(path)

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


def _is_within_any(path: str, folders: Sequence[str]) -> bool:
    return any(is_within(path, folder) for folder in folders)


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, SourceError | PinpackError) else reason_of(error)
