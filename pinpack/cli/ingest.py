"""`pinpack ingest`."""

import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import asdict
from typing import Annotated, Any

import typer
from typer import Argument, Option

import pinpack
from pinpack.cli.app import (
    EXIT_FOUND_FAULTS,
    JsonOption,
    ModelOption,
    ReadersOption,
    SpaceOption,
    StoreOption,
    WaitOption,
    app,
    names,
    opened,
)
from pinpack.cli.output import plural, progress_bar, say, say_json, warn
from pinpack.cli.write import wait_for_vectors
from pinpack.core.defaults import DEFAULT_STORE
from pinpack.core.errors import InvalidInput, NotFound
from pinpack.core.settings import Settings

_LISTED_SKIPS = 10


@app.command()
def ingest(
    paths: Annotated[list[str], Argument(help="Files, folders, git repositories and imaps:// URLs.")],
    source: Annotated[str | None, Option(metavar="NAME", help="The source's name. By default, the path's.")] = None,
    readers: ReadersOption = None,
    participants_read: Annotated[bool | None, Option(help="Make each mail's participants its readers.")] = None,
    include: Annotated[list[str] | None, Option(metavar="PATTERN", help="Read only these files. Repeatable.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="PATTERN", help="Leave these files out. Repeatable.")] = None,
    redact: Annotated[bool, Option(help="Take out API keys, tokens and private keys.")] = True,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="The files' encoding, such as cp1252. By default, it is detected.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Report what would change, and change nothing.")] = False,
    watch: Annotated[bool, Option("--watch", help="Keep running, and ingest again after every change.")] = False,
    wait: WaitOption = True,
    model: ModelOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bring the store in line with mail, documents, repositories and agent events.

    Exits with 3 if something could not be read; the rest is still ingested.
    """
    from pinpack.ingest.sync.options import check_options, resolve_paths

    # The arguments are checked before the store is opened, so that a mistake doesn't leave an empty one behind.
    resolve_paths(paths, Settings.from_environment())
    options: dict[str, Any] = {
        "source": source,
        "readers": names(readers),
        "include": include or (),
        "exclude": exclude or (),
        "participants_read": participants_read,
        "redact": redact,
        "encoding": encoding,
    }
    check_options(**options)
    if watch and dry_run:
        raise InvalidInput("--watch would repeat the same --dry-run for ever. Give one of them.")
    with ExitStack() as stack:
        try:
            handle = stack.enter_context(opened(store, space=space, create=not dry_run, model=model))
        except NotFound:
            if not dry_run:
                raise
            # A dry run makes no store, so it compares with an empty one that is thrown away.
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            handle = stack.enter_context(opened(folder, space=None, create=True))
        if wait and not dry_run:
            handle.check_model()
        if watch:
            _watch(handle, paths, options, as_json=as_json)
            return
        with progress_bar("Reading") as progress:
            report = handle.ingest(*paths, **options, dry_run=dry_run, progress=progress)
        _print_report(report, as_json=as_json)
        if dry_run:
            warn("This was a dry run: nothing was changed.")
        elif wait:
            wait_for_vectors(handle)
    if report.failed:
        raise typer.Exit(EXIT_FOUND_FAULTS)


def _watch(handle: pinpack.Store, paths: list[str], options: dict[str, Any], *, as_json: bool) -> None:
    warn("Watching. Ctrl-C stops it.")
    last = None
    try:
        for report in handle.watch(*paths, **options):
            has_changed = report.added or report.updated or report.removed
            if last is None or has_changed or report.failed != last.failed:
                _print_report(report, as_json=as_json)
            last = report
    except KeyboardInterrupt:
        return  # Ctrl-C is the ordinary way to end a watch.


def _print_report(report: pinpack.Report, *, as_json: bool) -> None:
    if as_json:
        say_json(report_fields(report))
    else:
        print_report(report)


def report_fields(report: pinpack.Report) -> dict[str, Any]:
    fields = asdict(report)
    fields["skipped"] = [problem._asdict() for problem in report.skipped]
    fields["failed"] = [problem._asdict() for problem in report.failed]
    return fields


def print_report(report: pinpack.Report, heading: str = "") -> None:
    _print_skipped(report.skipped)
    for path, reason in report.failed:
        warn(f"FAILED {path}: {reason}")
    summary = (
        f"{report.added:,} added, {report.updated:,} updated, {report.unchanged:,} unchanged, "
        f"{report.removed:,} removed; {len(report.skipped):,} skipped, {len(report.failed):,} failed"
    )
    if report.redacted:
        summary += f"; {plural(report.redacted, 'secret')} redacted"
    say(heading + summary)


def _print_skipped(skipped: list[pinpack.Problem]) -> None:
    """List a few skips one by one, and many by their most common reasons."""
    if len(skipped) <= _LISTED_SKIPS:
        for path, reason in skipped:
            warn(f"skipped {path}: {reason}")
        return
    reasons = Counter(reason.rpartition(": ")[2] for _, reason in skipped)
    for reason, count in reasons.most_common(_LISTED_SKIPS):
        warn(f"skipped {count:,}: {reason}")
    warn("(--json lists each one)")
