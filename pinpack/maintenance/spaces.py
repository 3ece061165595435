"""Dropping a space, and the upkeep of the spaces that no call is using."""

import fcntl
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import cast

from pinpack.backends.local import LocalBackend
from pinpack.backends.spaces import SPACES_FOLDER, Spaces, delete_space_folder, folder_of_space
from pinpack.core.errors import InvalidInput, NotFound, PinpackError, StoreError
from pinpack.core.waiting import abandoned_on, is_prompt, promptly
from pinpack.ledger.spaces import DEFAULT
from pinpack.maintenance.forget import finish_abandoned_erasure, resume_erasure
from pinpack.maintenance.resident import try_to_lock
from pinpack.retrieval.ipc.holder_link import LOCK_FILE

TICK_SECONDS = 0.5
# A process that has just started may be a command that is about to end.
FIRST_ROUND_SECONDS = 10.0
ROUND_SECONDS = 300.0
_VISIT_PAUSE_SECONDS = 0.05
# Another process closes a dropped space at its next tick, unless it is suspended.
_LET_GO_SECONDS = 10.0
_LOCK_POLL_SECONDS = 0.02

log = logging.getLogger("pinpack")


def drop_space(spaces: Spaces, name: str) -> None:
    """The space is gone from every answer at the commit. This returns when its bytes are too."""
    if name == DEFAULT.name:
        raise InvalidInput("The default space can't be dropped. Erase its records with forget, or delete the store.")
    try:
        spaces.registry.drop(spaces.named(name).id)
    except NotFound:
        finish_drops(spaces)  # This may be the second try of a call that failed after its commit.
        raise
    finish_drops(spaces)


def finish_drops(spaces: Spaces) -> None:
    dropped = spaces.registry.dropped_ids()
    if not dropped:
        return
    try:
        for space_id in dropped:
            spaces.pool.close_space(space_id, even_in_use=True)
            with _deleting_folder(spaces, space_id):
                spaces.home.delete(space_id)
            spaces.default.retriever.delete_tenant(spaces.tenancy(space_id))
        spaces.default.ledger_database.scrub(only=["spaces"])
    except StoreError as error:
        raise StoreError(
            f"A space was dropped, but traces of it are still in the store's files. {error} Then drop it again."
        ) from error
    for space_id in dropped:
        spaces.registry.remove(space_id)


@contextmanager
def _deleting_folder(spaces: Spaces, space_id: str) -> Iterator[None]:
    """Let the index's holder close its files first, and keep any other process from taking its place."""
    lock_file = folder_of_space(spaces.default.folder, space_id) / LOCK_FILE
    deadline = time.monotonic() + (0 if is_prompt() else _LET_GO_SECONDS)
    try:
        with ExitStack() as stack:
            with suppress(FileNotFoundError):
                lock = stack.enter_context(lock_file.open("ab"))
                while not try_to_lock(lock, fcntl.LOCK_EX) and time.monotonic() < deadline:
                    time.sleep(_LOCK_POLL_SECONDS)
            yield
    except OSError as error:
        raise StoreError(f"A space's folder can't be deleted: {error}. Check its permissions.") from error


def look_after(spaces: Spaces) -> None:
    """Start the upkeep of spaces as a store is opened. A store without spaces gets no threads until it has some."""

    def on_open(backend: LocalBackend) -> None:
        _upkeep_of(spaces).start()
        resume_erasure(backend)

    spaces.on_open = on_open
    if spaces.registry.is_empty() and not (spaces.default.folder / SPACES_FOLDER).exists():
        return
    _upkeep_of(spaces).start()
    try:
        with promptly():
            finish_drops(spaces)
    except StoreError as error:
        log.warning("%s", error)


class _Upkeep:
    """One thread closes spaces. The other goes round the closed ones, and finishes what was left undone there."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces
        self._pid = os.getpid()
        self._starting = threading.Lock()
        self._closing = threading.Event()
        self._threads: list[threading.Thread] = []
        self._to_visit: list[str] = []
        self._next_round_at = time.monotonic() + FIRST_ROUND_SECONDS

    def start(self) -> None:
        with self._starting:
            if self._threads or self._closing.is_set():
                return
            for step in (self._close_spaces, self._go_round):
                thread = threading.Thread(target=self._repeat, args=(step,), name="pinpack-spaces", daemon=True)
                thread.start()
                self._threads.append(thread)

    def close(self) -> None:
        if self._pid != os.getpid():
            return
        with self._starting:
            self._closing.set()
        for thread in self._threads:
            thread.join()

    def _repeat(self, step: Callable[[], float]) -> None:
        """`step` returns the seconds until it is next due."""
        pause_seconds = TICK_SECONDS
        while not self._closing.wait(pause_seconds):
            try:
                with abandoned_on(self._closing):
                    pause_seconds = step()
            except PinpackError as error:
                log.debug("The upkeep of spaces goes on after an error, which a call would meet too: %s", error)
                pause_seconds = TICK_SECONDS

    def _close_spaces(self) -> float:
        spaces = self._spaces
        open_ids = spaces.pool.open_ids()
        if open_ids:
            spaces.pool.tidy()
            for space_id in spaces.registry.dropped_among(open_ids):
                _delete_own_index(spaces, space_id)
        return TICK_SECONDS

    def _go_round(self) -> float:
        spaces = self._spaces
        pool = spaces.pool
        if not self._to_visit and time.monotonic() >= self._next_round_at:
            self._next_round_at = time.monotonic() + ROUND_SECONDS
            self._to_visit = spaces.registry.ids()
            _delete_stray_indexes(spaces)
            finish_drops(spaces)
        # An idle space stays open while it embeds, and such spaces mustn't crowd out those that are in use.
        has_room = len(pool.idle_ids()) < (pool.most_open + 1) // 2
        if not has_room or not (pool.unfinished or self._to_visit):
            return TICK_SECONDS
        space_id = (pool.unfinished or self._to_visit).pop()
        if space_id not in pool.open_ids() and spaces.registry.has(space_id):
            self._visit(space_id)
        return _VISIT_PAUSE_SECONDS

    def _visit(self, space_id: str) -> None:
        pool = self._spaces.pool
        with pool.using(space_id, is_call=False) as backend:
            finish_abandoned_erasure(backend)
            backend.retriever.refresh_stored_index()
        if space_id in pool.idle_ids():
            pool.close_space(space_id, unless_busy=True)


def _delete_own_index(spaces: Spaces, space_id: str) -> None:
    """Whoever drops a space deletes its files, but can't reach the indexes on other machines."""
    spaces.pool.close_space(space_id, even_in_use=True)
    if spaces.home.has_only_indexes():
        with _deleting_folder(spaces, space_id):
            delete_space_folder(spaces.default.folder, space_id)


def _delete_stray_indexes(spaces: Spaces) -> None:
    if spaces.home.has_only_indexes():
        stored = [folder.stem for folder in spaces.default.folder.glob(f"{SPACES_FOLDER}/*")]
        for space_id in spaces.registry.dropped_among(stored):
            _delete_own_index(spaces, space_id)


def _upkeep_of(spaces: Spaces) -> _Upkeep:
    """The upkeep of this process. A forked child starts its own, since it has none of its parent's threads."""
    return cast(_Upkeep, spaces.default.background_jobs.setdefault(f"spaces {os.getpid()}", _Upkeep(spaces)))
