"""A lock for work that needs a server. When the server is silent, those in the queue don't each wait that out."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pinpack.core.errors import StoreError
from pinpack.core.waiting import Abandoned, Stalled

# A quicker failure costs the next in the queue little to try for itself.
_SLOW_FAILURE_SECONDS = 1.0


class Turns:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._slow_failures = 0
        self._last_failure = ""

    @contextmanager
    def take(self) -> Iterator[None]:
        """Hold the lock. If a turn ahead ends in a `StoreError` after a long wait, raise that error too."""
        failures_before = self._slow_failures
        with self.lock:
            if self._slow_failures > failures_before:
                raise StoreError(self._last_failure)
            began_at = time.monotonic()
            try:
                yield
            except (Abandoned, Stalled):
                raise  # These say only that one caller has no more time.
            except StoreError as error:
                if time.monotonic() - began_at >= _SLOW_FAILURE_SECONDS:
                    self._last_failure = str(error)
                    self._slow_failures += 1
                raise
