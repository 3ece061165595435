"""The program of a store's resident. `maintenance/resident.py` starts and stops it."""

import fcntl
import logging
import os
import signal
import sys
import threading
import time
from pathlib import Path

from pinpack.core.errors import PinpackError
from pinpack.core.tokens import count_tokens
from pinpack.maintenance.forget import finish_abandoned_erasure
from pinpack.maintenance.resident import LOCK_FILE
from pinpack.store import Store
from pinpack.store import open as open_store

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 30

log = logging.getLogger("pinpack")


def stay(location: str, idle_seconds: float) -> None:
    # Locking again makes the system name this process as the lock's holder, and not the one that started it.
    for mode in (fcntl.LOCK_SH, fcntl.LOCK_EX):
        fcntl.flock(sys.stdin, mode)
    is_terminated = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: is_terminated.set())
    installed_at = os.stat(__file__).st_mtime_ns
    with open_store(location, create=False) as store:
        chores = _Chores(store)
        while not is_terminated.is_set() and _is_wanted(Path(location), installed_at):
            chores.do()
            if chores.idle_seconds() >= idle_seconds:
                return
            time.sleep(_POLL_SECONDS)


def _is_wanted(folder: Path, installed_at: int) -> bool:
    """False once the resident is told to stop, or its store is deleted, or Pinpack is installed anew."""
    try:
        has_its_lock = os.path.samestat(os.fstat(sys.stdin.fileno()), (folder / LOCK_FILE).stat())
        return has_its_lock and os.stat(__file__).st_mtime_ns == installed_at
    except OSError as error:
        log.debug("The resident ends: %s.", type(error).__name__)
        return False


class _Chores:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._holds_index = False
        self._retries_from = 0.0
        self._progress: object = None
        self._worked_at = time.monotonic()

    def do(self) -> None:
        if time.monotonic() < self._retries_from:
            return
        backend = self._store._local
        try:
            finish_abandoned_erasure(backend)
            if not self._holds_index and backend.retriever.take_index():
                self._holds_index = True
                count_tokens("")  # Loads the tokenizer.
                self._store.check_model()
        except PinpackError as error:
            log.debug("The resident will try again: %s", error)
            self._retries_from = time.monotonic() + _RETRY_SECONDS

    def idle_seconds(self) -> float:
        """The time since the last call from another process, and the last step of embedding or scrubbing."""
        backend = self._store._local
        state = backend.ledger.state()
        progress = backend.retriever.answered_calls, state.embedded_point, state.scrubbed
        if progress != self._progress:
            self._progress = progress
            self._worked_at = time.monotonic()
        return time.monotonic() - self._worked_at
