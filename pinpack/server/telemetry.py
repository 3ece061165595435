"""Metrics and spans. Neither holds a query, a text, a key or a name, but for those of the sources."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from opentelemetry import propagate, trace
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.datastructures import Headers

from pinpack.core.errors import PinpackError
from pinpack.ledger.sync.protocol import SourceStatus
from pinpack.packer.pack import Pack
from pinpack.store import Store

_BUCKETS_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5, 30)
_SOURCE_GAUGES: tuple[tuple[str, str, Callable[[SourceStatus], float]], ...] = (
    ("last_success_seconds", "When a run last came to its end, or 0.", lambda source: _seconds(source.last_success)),
    ("failing_since_seconds", "Since when its runs fail, or 0.", lambda source: _seconds(source.failing_since)),
    ("records", "Its current records.", lambda source: source.records),
    ("changes", "What its last run added, updated or removed.", lambda each: each.added + each.updated + each.removed),
    ("failures", "What it could not read.", lambda source: len(source.failures)),
)


def _seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0


class Telemetry:
    def __init__(self, store: Store, tracer_provider: trace.TracerProvider | None) -> None:
        self._store = store
        self._tracer = trace.get_tracer("pinpack", tracer_provider=tracer_provider)
        # Each app has a registry of its own, so that one process can serve several.
        registry = CollectorRegistry()
        self._registry = registry
        self._calls = Counter("pinpack_calls", "Calls, by how they ended.", ["operation", "outcome"], registry=registry)
        self._seconds = Histogram(
            "pinpack_call_seconds", "Time in calls.", ["operation"], buckets=_BUCKETS_SECONDS, registry=registry
        )
        self._tokens = Counter("pinpack_packed_tokens", "Tokens in packs.", registry=registry)
        self._degraded = Counter("pinpack_degraded_packs", "Packs made without vectors.", registry=registry)
        self._head = Gauge("pinpack_head_seq", "The last write.", registry=registry)
        self._covered = Gauge("pinpack_covered_seq", "How far embedding has come.", registry=registry)
        self._of_sources = [
            (Gauge(f"pinpack_source_{name}", description, ["source"], registry=registry), measure)
            for name, description, measure in _SOURCE_GAUGES
        ]

    @contextmanager
    def call(self, operation: str, headers: Headers) -> Iterator[None]:
        """Count, time and trace the call that runs inside the block."""
        start = time.perf_counter()
        outcome = "ok"
        # An exception's message may quote its input, so only its class is noted.
        with self._tracer.start_as_current_span(
            f"pinpack.{operation}",
            propagate.extract(headers),
            trace.SpanKind.SERVER,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except Exception as error:
                outcome = type(error).__name__
                span.set_attribute("error.type", outcome)
                span.set_status(trace.StatusCode.ERROR)
                raise
            finally:
                self._calls.labels(operation, outcome).inc()
                self._seconds.labels(operation).observe(time.perf_counter() - start)

    def packed(self, pack: Pack) -> None:
        self._tokens.inc(pack.tokens)
        self._degraded.inc(pack.degraded)
        sizes = {"pinpack.tokens": pack.tokens, "pinpack.items": len(pack.items), "pinpack.degraded": pack.degraded}
        trace.get_current_span().set_attributes(sizes)

    def exposition(self) -> bytes:
        """The body of /metrics."""
        try:
            position = self._store.position()
            sources = self._store.sources()
        except PinpackError as error:
            # The other metrics are still served, since they matter most when the ledger is down.
            logging.getLogger("pinpack").debug("The metrics keep their last position: %s.", type(error).__name__)
        else:
            self._head.set(position.head_seq)
            self._covered.set(position.covered_seq)
            for gauge, measure in self._of_sources:
                gauge.clear()
                for source in sources:
                    gauge.labels(source.name).set(measure(source))
        return generate_latest(self._registry)
