"""Syncing the sources that pinpack.toml names. They are read in the caller's process, as an ingest's files are."""

import logging
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pinpack.core.defaults import DEFAULT_CONFIGURATION
from pinpack.core.errors import InvalidInput, PinpackError
from pinpack.core.rules import rules_from
from pinpack.ingest.sync.report import Progress, Report
from pinpack.ledger.sync.dry_run import DryRun
from pinpack.ledger.sync.protocol import SourceStatus
from pinpack.ledger.sync.source_states import source_statuses
from pinpack.store.admin import AdminCalls
from pinpack.store.ingest import IngestCalls
from pinpack.store.operation import operation
from pinpack.store.rules_file import read_rules

if TYPE_CHECKING:
    from pinpack.ingest.sync.configuration import Configuration, SourceSettings

log = logging.getLogger("pinpack")


class SyncCalls(IngestCalls, AdminCalls):
    def sync_sources(
        self,
        *names: str,
        config: str | os.PathLike[str] = DEFAULT_CONFIGURATION,
        dry_run: bool = False,
        full: bool = False,
        prune: bool = False,
        progress: Progress | None = None,
    ) -> dict[str, Report]:
        """Set the rules that the file `config` gives, and sync its sources, or those named. Returns a report for each.

        A source that fails has the cause in its report's `error`, and stops no other. `full` fetches even what seems
        unchanged. `prune` retires the records of the sources that are no longer in the file.
        """
        from pinpack.ingest.sync.configuration import read_configuration

        self._require_role("ingest", "sync")
        configuration = read_configuration(config)
        sources = _chosen(configuration, names)
        if not dry_run:
            self._set_configured_rules(configuration)
        reports = self._prune(configuration, dry_run=dry_run) if prune else {}
        for source in sources:
            reports[source.name] = self._run_source(source, threading.Event(), progress, dry_run=dry_run, full=full)
        return reports

    def keep_in_sync(
        self, *names: str, config: str | os.PathLike[str] = DEFAULT_CONFIGURATION, stop: threading.Event | None = None
    ) -> Iterator[tuple[str, Report]]:
        """Sync each source now and then at its interval, until `stop` is set. Changes to the file are followed."""
        from pinpack.ingest.sync.configuration import read_configuration
        from pinpack.ingest.sync.schedule import scheduled_runs

        self._require_role("ingest", "sync")
        sources: list[SourceSettings] = []
        watched = [Path(config)]
        last_stamps = None

        def current_sources() -> list["SourceSettings"]:
            nonlocal sources, watched, last_stamps
            stamps = [path.stat().st_mtime_ns if path.exists() else None for path in watched]
            if stamps != last_stamps:
                last_stamps = stamps
                try:
                    configuration = read_configuration(config)
                    watched = [Path(config), *([configuration.rules] if isinstance(configuration.rules, Path) else [])]
                    self._set_configured_rules(configuration)
                    sources = _chosen(configuration, names)
                except PinpackError as error:
                    if not sources:
                        raise
                    log.warning("The sync goes on with its earlier settings. %s", error)
            return sources

        current_sources()  # A mistake in the file is raised here, and not by the first step of the loop.
        return scheduled_runs(current_sources, self._run_source, stop or threading.Event())

    @operation("ingest", by_get=True)
    def sources(self) -> list[SourceStatus]:
        """How each source that was ever synced is: its last success, its counts and its failures."""
        with self._local.ledger.database.read_transaction() as transaction:
            return source_statuses(transaction)

    def _set_configured_rules(self, configuration: "Configuration") -> None:
        given = configuration.rules
        if given is None:
            return
        rules = read_rules(given) if isinstance(given, Path) else given
        if rules_from(rules) != rules_from(self.rules()):
            self.set_rules(rules)

    def _run_source(
        self,
        source: "SourceSettings",
        stop: threading.Event,
        progress: Progress | None = None,
        *,
        dry_run: bool = False,
        full: bool = False,
    ) -> Report:
        from pinpack.ingest.sync.sources import SourceRun

        with self._any_sync_state() as state:
            return SourceRun(DryRun(state) if dry_run else state, source, stop, progress, full=full).run()

    def _prune(self, configuration: "Configuration", *, dry_run: bool) -> dict[str, Report]:
        from pinpack.ingest.sync.sources import retire_root, root_of

        reports = {}
        configured_roots = list(map(root_of, configuration.sources.values()))
        with self._any_sync_state() as real_state:
            state = DryRun(real_state) if dry_run else real_state
            for saved in state.sources():
                name, root = saved.status.name, saved.status.root
                if name not in configuration.sources:
                    reports[name] = Report(removed=retire_root(state, root, sparing=configured_roots))
                    state.drop_source(name)
        return reports


def _chosen(configuration: "Configuration", names: Sequence[str]) -> list["SourceSettings"]:
    from pinpack.ingest.sync.toml_file import nearest

    if not configuration.sources:
        raise InvalidInput(f"{configuration.path} names no source. Add a table such as [sources.docs], with its type.")
    for name in names:
        if name not in configuration.sources:
            advice = nearest(str(name), list(configuration.sources))
            raise InvalidInput(f"{configuration.path} has no source {name!r}. {advice}")
    return [source for source in configuration.sources.values() if not names or source.name in names]
