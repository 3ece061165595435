"""The spaces that one process has open. A space opens on its first call, and closes when it is idle or in the way."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pinpack.backends.local import LocalBackend
from pinpack.core.errors import PinpackError, store_closed

IDLE_SECONDS = 60.0
# Closing is left to a background thread. If that falls this far behind, a call closes a space before it opens one.
_MOST_SURPLUS = 4

log = logging.getLogger("pinpack")


@dataclass(eq=False)
class _Slot:
    backend: LocalBackend | None = None
    users: int = 0
    used_at: float = -math.inf
    lock: threading.Lock = field(default_factory=threading.Lock)
    """It is held while the space is opened or closed."""


class SpacePool:
    """Open spaces, by id. A space that a call is using stays open, even if more than `most_open` are."""

    def __init__(self, open_space: Callable[[str], LocalBackend], most_open: int) -> None:
        self.most_open = most_open
        self.unfinished: set[str] = set()
        """The spaces that were closed before they had all their vectors."""
        self._open_space = open_space
        self._slots: dict[str, _Slot] = {}
        self._lock = threading.Lock()
        self._is_closed = False
        self._pid = os.getpid()

    @contextmanager
    def using(self, space_id: str, *, is_call: bool = True) -> Iterator[LocalBackend]:
        """Keep the space open for the block. Upkeep passes `is_call=False`, so that the space still counts as idle."""
        with self._slot(space_id) as slot:
            if slot.backend is None:
                self._close_down_to(self.most_open + _MOST_SURPLUS)
            with slot.lock:
                if self._is_closed:
                    raise store_closed()
                backend = slot.backend = slot.backend or self._open_space(space_id)
            try:
                yield backend
            finally:
                if is_call:
                    slot.used_at = time.monotonic()

    def backend_in_use(self, space_id: str) -> LocalBackend:
        """Call this inside `using`."""
        backend = self._slots[space_id].backend
        if backend is None:
            raise store_closed()
        return backend

    def open_ids(self) -> list[str]:
        """The least recently used comes first."""
        with self._own_lock():
            return sorted(self._slots, key=lambda space_id: self._slots[space_id].used_at)

    def idle_ids(self) -> list[str]:
        idle_since = time.monotonic() - IDLE_SECONDS
        with self._own_lock():
            return [space_id for space_id, slot in self._slots.items() if slot.used_at <= idle_since]

    def tidy(self) -> None:
        for space_id in self.idle_ids():
            self.close_space(space_id, unless_busy=True)
        self._close_down_to(self.most_open)

    def close_space(self, space_id: str, *, unless_busy: bool = False, even_in_use: bool = False) -> None:
        """A space is busy while it has something to embed or to scrub."""
        with self._slot(space_id) as slot:
            if slot.users > 1 and not even_in_use:
                return
            with slot.lock:
                backend = slot.backend
                if backend is None or (slot.users > 1 and not even_in_use):
                    return
                if not even_in_use and is_busy(backend):
                    if unless_busy:
                        return
                    self.unfinished.add(space_id)
                slot.backend = None
                backend.close()

    def close(self) -> None:
        self._is_closed = True
        for space_id in self.open_ids():
            self.close_space(space_id, even_in_use=True)

    def _close_down_to(self, most: int) -> None:
        for unless_busy in (True, False):
            for space_id in self.open_ids():
                if len(self._slots) <= most:
                    return
                self.close_space(space_id, unless_busy=unless_busy)

    @contextmanager
    def _slot(self, space_id: str) -> Iterator[_Slot]:
        with self._own_lock():
            slot = self._slots.setdefault(space_id, _Slot())
            slot.users += 1
        try:
            yield slot
        finally:
            with self._own_lock():
                slot.users -= 1
                if slot.users <= 0 and slot.backend is None:
                    self._slots.pop(space_id, None)

    def _own_lock(self) -> threading.Lock:
        """A forked child keeps the open spaces, but not its parent's locks and users."""
        if self._pid != os.getpid():
            self._lock = threading.Lock()
            self._slots = {space_id: _Slot(slot.backend) for space_id, slot in self._slots.items() if slot.backend}
            self._pid = os.getpid()
        return self._lock


def is_busy(backend: LocalBackend) -> bool:
    try:
        state = backend.ledger.state()
    except PinpackError as error:
        log.debug("A space whose ledger can't be read has nothing to do: %s", error)
        return False
    return state.covered_seq < state.head_seq or state.needs_scrub
