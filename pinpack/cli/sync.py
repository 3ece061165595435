"""`pinpack init`, `pinpack sync` and `pinpack sources`."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import pinpack
from pinpack.cli.app import (
    EXIT_FOUND_FAULTS,
    ConfigOption,
    ConfiguredStoreOption,
    JsonOption,
    SpaceOption,
    WaitOption,
    app,
    opened,
)
from pinpack.cli.ingest import print_report, report_fields
from pinpack.cli.output import plural, progress_bar, say, say_json, warn
from pinpack.cli.write import wait_for_vectors
from pinpack.core.defaults import DEFAULT_CONFIGURATION, DEFAULT_STORE
from pinpack.core.errors import InvalidInput, NotFound
from pinpack.core.times import shown_time

_LISTED_FAILURES = 5


@app.command()
def init(config: ConfigOption = DEFAULT_CONFIGURATION) -> None:
    """Write a pinpack.toml for the project in this folder."""
    from pinpack.ingest.sync.starter import starter_text

    try:
        with open(config, "x", encoding="utf-8") as file:
            file.write(starter_text(Path(config).parent))
    except FileExistsError:
        raise InvalidInput(f"{config} is there already. Edit it, or remove it first.") from None
    except OSError as error:
        raise InvalidInput(f"{config} can't be written: {error.strerror}.") from error
    say(f"Wrote {config}. Add your other sources to it, and run `pinpack sync`.")


@app.command()
def sync(
    names: Annotated[list[str] | None, Argument(help="The sources to sync. By default, all.")] = None,
    config: ConfigOption = DEFAULT_CONFIGURATION,
    dry_run: Annotated[bool, Option("--dry-run", help="Report what would change, and change nothing.")] = False,
    watch: Annotated[bool, Option("--watch", help="Keep running, and sync each source at its interval.")] = False,
    full: Annotated[bool, Option("--full", help="Fetch everything from the services again.")] = False,
    prune: Annotated[bool, Option("--prune", help="Retire the records of sources that have left the file.")] = False,
    wait: WaitOption = True,
    store: ConfiguredStoreOption = None,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bring the store in line with the sources that pinpack.toml names.

    Exits with 3 if a source or one of its items failed; the rest is still synced.
    """
    if watch and (dry_run or full or prune):
        raise InvalidInput("--dry-run, --full and --prune are for one run. Leave --watch out.")
    with _configured_store(config, store, space, create=not dry_run) as handle:
        if wait and not dry_run:
            handle.check_model()
        if watch:
            warn("Syncing each source at its interval. Ctrl-C stops it.")
            try:
                _print_runs(handle.keep_in_sync(*names or (), config=config), as_json=as_json)
            except KeyboardInterrupt:
                return  # Ctrl-C is the ordinary way to end it.
        with progress_bar("Syncing") as progress:
            reports = handle.sync_sources(
                *names or (), config=config, dry_run=dry_run, full=full, prune=prune, progress=progress
            )
        if as_json:
            say_json({name: report_fields(report) for name, report in reports.items()})
        else:
            for name, report in reports.items():
                print_report(report, f"{name}: ")
        if dry_run:
            warn("This was a dry run: nothing was changed.")
        elif wait:
            wait_for_vectors(handle)
    if any(report.failed for report in reports.values()):
        raise typer.Exit(EXIT_FOUND_FAULTS)


@contextmanager
def syncing(store: "pinpack.Store", config: str, space: str | None) -> Iterator[None]:
    """Keep the sources in sync on a thread, until the block ends."""
    stop = threading.Event()
    runs = (store if space is None else store.space(space)).keep_in_sync(config=config, stop=stop)
    thread = threading.Thread(target=_print_runs, args=(runs,), kwargs={"as_json": False}, name="pinpack-sync")
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _print_runs(runs: Iterator[tuple[str, pinpack.Report]], *, as_json: bool) -> None:
    """Print a source's first run, and each later one that changed or failed differently."""
    last_failures: dict[str, list[pinpack.Problem]] = {}
    for name, report in runs:
        if report.added or report.updated or report.removed or report.failed != last_failures.get(name):
            if as_json:
                say_json({name: report_fields(report)})
            else:
                print_report(report, f"{name}: ")
        last_failures[name] = report.failed


@app.command()
def sources(
    config: ConfigOption = DEFAULT_CONFIGURATION,
    store: ConfiguredStoreOption = None,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show each source's last success, counts and failures."""
    from pinpack.ingest.sync.configuration import read_configuration

    configured = None
    if config == DEFAULT_CONFIGURATION and not Path(config).exists():
        with opened(store or DEFAULT_STORE, space=space) as handle:
            statuses = handle.sources()
    else:
        configured = read_configuration(config).sources
        with _configured_store(config, store, space, create=False) as handle:
            statuses = handle.sources()
        synced = {status.name for status in statuses}
        statuses += [pinpack.SourceStatus(name, new.type, "") for name, new in configured.items() if name not in synced]
    if as_json:
        say_json(statuses)
        return
    if not statuses:
        say("No source has been synced. `pinpack init` writes the file that names them.")
    for status in statuses:
        _print_status(status)
        if configured is not None and status.name not in configured:
            say(f"  It is no longer in {config}. `pinpack sync --prune` retires its records.")


def _print_status(status: pinpack.SourceStatus) -> None:
    if status.last_attempt is None:
        say(f"{status.name} ({status.type}): not synced yet")
        return
    say(f"{status.name} ({status.type}): {plural(status.records, 'record')}, last success {_when(status.last_success)}")
    counts = (
        f"{status.added:,} added, {status.updated:,} updated, {status.removed:,} removed, {status.skipped:,} skipped"
    )
    say(f"  Last run {_when(status.last_attempt)}: {counts}")
    if status.error:
        say(f"  FAILING since {_when(status.failing_since)}: {status.error}")
    failures = [failure for failure in status.failures if failure.reason != status.error]
    for failure in failures[:_LISTED_FAILURES]:
        say(f"  FAILED {failure.path}: {failure.reason}")
    if len(failures) > _LISTED_FAILURES:
        say(f"  and {len(failures) - _LISTED_FAILURES:,} more (--json lists them)")


def _when(moment: datetime | None) -> str:
    return shown_time(moment) if moment else "never"


@contextmanager
def _configured_store(config: str, store: str | None, space: str | None, *, create: bool) -> Iterator["pinpack.Store"]:
    """The file is checked first, so that a mistake in it leaves no empty store behind."""
    from pinpack.ingest.sync.configuration import read_configuration

    configuration = read_configuration(config)
    location, space = store or configuration.store, space or configuration.space
    with ExitStack() as stack:
        try:
            handle = stack.enter_context(opened(location, space=space, create=create, model=configuration.model))
        except NotFound:
            if create:
                raise
            # There is no store yet, and none is to be made. An empty one stands in for it.
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            handle = stack.enter_context(opened(folder, space=None, create=True))
        yield handle
