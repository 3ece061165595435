"""Metrics and spans. Neither holds a query, a text, a key or a name."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import propagate, trace
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.datastructures import Headers

from pinpack.core.errors import PinpackError
from pinpack.packer.pack import Pack
from pinpack.store import Store

_BUCKETS_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5, 30)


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
        except PinpackError as error:
            # The other metrics are still served, since they matter most when the ledger is down.
            logging.getLogger("pinpack").debug("The metrics keep their last position: %s.", type(error).__name__)
        else:
            self._head.set(position.head_seq)
            self._covered.set(position.covered_seq)
        return generate_latest(self._registry)
