"""`pinpack extract`."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from pinpack.cli.app import EXIT_FOUND_FAULTS, JsonOption, SpaceOption, StoreOption, WaitOption, app, opened
from pinpack.cli.output import plural, progress_bar, say, say_json, warn
from pinpack.cli.write import wait_for_vectors
from pinpack.core.defaults import DEFAULT_STORE
from pinpack.core.retry import Backoff, RetryPolicy
from pinpack.core.times import parse_duration

if TYPE_CHECKING:
    from pinpack.extraction.extractor import Extraction

log = logging.getLogger("pinpack")

_LONGEST_PAUSE_FACTOR = 16


@app.command()
def extract(
    url: Annotated[str | None, Option(help="The chat API's base URL. By default PINPACK_CHAT_URL.")] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="The chat model. By default PINPACK_CHAT_MODEL.")] = None,
    run: Annotated[str | None, Option(metavar="NAME", help="Only this run, which counts as finished.")] = None,
    idle: Annotated[str, Option(metavar="TIME", help="A run that is quiet for so long is finished.")] = "1h",
    batch_chars: Annotated[int, Option(metavar="N", help="The most text in one request.")] = 6000,
    watch: Annotated[bool, Option("--watch", help="Keep running, and extract what comes in.")] = False,
    every: Annotated[str, Option(metavar="TIME", help="With --watch, the pause between passes.")] = "1m",
    wait: WaitOption = True,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have a chat model turn events and messages into facts, and summarise finished runs.

    The API's key is read from PINPACK_CHAT_KEY. Exits with 3 if a batch failed; it is tried again next time.
    """
    pause_seconds = parse_duration(every, "--every").total_seconds()
    with opened(store, space=space) as handle:
        one_pass = partial(handle.extract, url=url, model=model, run=run, idle=idle, batch_chars=batch_chars)
        if watch:
            _watch(one_pass, pause_seconds, as_json=as_json)
            return
        with progress_bar("Extracting") as progress:
            report = one_pass(progress=progress)
        _print_report(report, as_json=as_json)
        if wait and (report.facts or report.summaries):
            wait_for_vectors(handle)
    if report.failed:
        raise typer.Exit(EXIT_FOUND_FAULTS)


def _watch(one_pass: Callable[[], "Extraction"], pause_seconds: float, *, as_json: bool) -> None:
    warn("Watching. Ctrl-C stops it.")
    # A batch that always fails is paid for on every pass, so the pauses grow while no batch succeeds.
    policy = RetryPolicy(
        first_pause_seconds=2 * pause_seconds, longest_pause_seconds=_LONGEST_PAUSE_FACTOR * pause_seconds
    )
    backoff = Backoff(policy)
    try:
        while True:
            report = one_pass()
            if report.batches or report.failed:
                _print_report(report, as_json=as_json)
            if report.failed and not report.batches:
                backoff.pause()
            else:
                backoff = Backoff(policy)
                time.sleep(pause_seconds)
    except KeyboardInterrupt:
        log.debug("Ctrl-C has stopped the watch.")


def _print_report(report: "Extraction", *, as_json: bool) -> None:
    if as_json:
        say_json(report)
        return
    for problem in report.rejected:
        warn(f"rejected from {problem.batch}: {problem.reason}: {problem.output}")
    for problem in report.failed:
        warn(f"FAILED {problem.batch}: {problem.reason}")
    say(
        f"{plural(len(report.facts), 'fact')} written, {plural(len(report.summaries), 'run')} summarised, "
        f"{len(report.rejected):,} rejected; batches: {report.batches:,} done, {len(report.failed):,} failed, "
        f"{report.waiting:,} waiting"
    )
