"""Runs each source at its interval, for good. Each run has a thread, so that a slow source holds up no other."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from pinpack.core.errors import PinpackError
from pinpack.ingest.sync.configuration import SourceSettings
from pinpack.ingest.sync.report import Problem, Report

_TICK_SECONDS = 0.5
_MOST_AT_ONCE = 8


def scheduled_runs(
    current_sources: Callable[[], list[SourceSettings]],
    run: Callable[[SourceSettings, threading.Event], Report],
    stop: threading.Event,
) -> Iterator[tuple[str, Report]]:
    """`current_sources` is asked again and again. A source whose settings have changed is due at once."""
    last_runs: dict[str, tuple[SourceSettings, float]] = {}
    running: dict[Future[Report], SourceSettings] = {}
    ending = threading.Event()
    with ThreadPoolExecutor(_MOST_AT_ONCE, "pinpack-sync") as threads:
        try:
            while not stop.is_set():
                for source in current_sources():
                    last_settings, last_end = last_runs.get(source.name, (None, 0.0))
                    is_due = source != last_settings or time.monotonic() >= last_end + source.interval.total_seconds()
                    if is_due and not any(_must_wait(source, other) for other in running.values()):
                        running[threads.submit(run, source, ending)] = source
                if not running:
                    stop.wait(_TICK_SECONDS)
                for future in wait(running, _TICK_SECONDS, FIRST_COMPLETED).done:
                    source = running.pop(future)
                    last_runs[source.name] = source, time.monotonic()
                    yield source.name, _report_of(future, source.name)
        finally:
            ending.set()


def _must_wait(source: SourceSettings, running: SourceSettings) -> bool:
    """Folders may lie inside each other, so they keep their order."""
    return running.name in (source.name, source.readers_from) or source.type == running.type == "folder"


def _report_of(future: Future[Report], source_name: str) -> Report:
    try:
        return future.result()
    except PinpackError as error:  # The store may answer again by the next run.
        return Report(failed=[Problem(source_name, str(error))], error=str(error))
