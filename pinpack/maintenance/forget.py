"""Erasing records from all of a store: its ledger, its audit log, its index, and what is left in their files."""

import fcntl
import logging
import os
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import cast

from pinpack.backends.local import LocalBackend
from pinpack.core.access import Caller
from pinpack.core.errors import NotFound, StoreError
from pinpack.core.processes import lock_holders
from pinpack.core.waiting import Wait, Watch, abandoned_on, promptly, require_wanted
from pinpack.ledger.removal import erase as erasure
from pinpack.ledger.team.blanking import Blanking
from pinpack.maintenance.resident import has_resident

DAMAGED_JOURNAL_PREFIX = "damaged-journal-"
_LOCK_POLL_SECONDS = 0.02
# Erasures with `wait=False` often come in a row. A background scrub waits this long first, so that they share it.
_GATHER_SECONDS = 1.0
_FIRST_RETRY_SECONDS = 30.0
_LONGEST_RETRY_SECONDS = 3600.0

log = logging.getLogger("pinpack")


def erase(backend: LocalBackend, caller: Caller, selectors: Mapping[str, str], *, wait: bool = True) -> int:
    """The records are gone from every answer at the commit. With `wait`, this returns when their bytes are too."""

    def erase_from_audit_log(blanking: Blanking) -> None:
        backend.audit_log.erase(blanking)
        _delete_damaged_audit_logs(backend)

    scrubber = _scrubber_of(backend)
    scrub = scrubber.scrub if wait else scrubber.scrub_soon
    with erasure_lock(backend, fcntl.LOCK_SH):
        try:
            erased = erasure.erase(backend.ledger, caller, selectors, erase_from_audit_log)
        except NotFound:
            scrub()  # This may be the second try of a call that failed after its rows had gone.
            raise
        scrub()
    return erased


def finish_erasure(backend: LocalBackend) -> None:
    with erasure_lock(backend, fcntl.LOCK_SH):
        _scrubber_of(backend).scrub()


def leave_unscrubbed(backend: LocalBackend) -> None:
    """Let the store close without the scrub that an erasure has left for later. The next opener does it."""
    _scrubber_of(backend).close(finish=False)


def resume_erasure(backend: LocalBackend) -> None:
    """Finish an erasure that was cut short, as a store is opened. If it has a resident, that does it.

    Opening must neither wait for an erasure that is under way or for a stalled process, nor fail because the disk is
    too full to scrub.
    """
    try:
        if is_erasing(backend) and not has_resident(backend.folder):
            with promptly():
                finish_abandoned_erasure(backend)
    except StoreError as error:
        log.warning("%s", error)


def finish_abandoned_erasure(backend: LocalBackend) -> None:
    """Scrub the files, unless the process that has erased is still at it."""
    if not is_erasing(backend):
        return
    try:
        with erasure_lock(backend, fcntl.LOCK_EX | fcntl.LOCK_NB):
            pass  # Nobody else has the lock. It is shared from here on, so that other erasures needn't wait.
        with erasure_lock(backend, fcntl.LOCK_SH | fcntl.LOCK_NB):
            _scrubber_of(backend).scrub()
    except BlockingIOError:
        log.debug("An erasure or a backup is under way, so the store is not scrubbed.")


def is_erasing(backend: LocalBackend) -> bool:
    return backend.ledger.state().needs_scrub


@contextmanager
def erasure_lock(backend: LocalBackend, mode: int) -> Iterator[None]:
    """A lock across processes, which erasures share and a backup takes alone.

    It is on the folder itself, because a lock file could not be made on a full disk.
    """
    try:
        descriptor = os.open(backend.folder, os.O_RDONLY)
    except OSError as error:
        raise StoreError(f"The store {backend.location} can't be read: {error.strerror}. Check the folder.") from error
    try:
        _lock_folder(backend, descriptor, mode)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if a forked child has the descriptor too.
        os.close(descriptor)


def _lock_folder(backend: LocalBackend, descriptor: int, mode: int) -> None:
    """Do as `flock` does, but give up on a holder that is suspended."""
    thing = f"the lock for erasures and backups of {backend.folder}"
    wait = Wait(Watch(thing, lambda: lock_holders(backend.folder)), endless=True)
    while True:
        try:
            return fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if mode & fcntl.LOCK_NB:
                raise
        wait.check()
        time.sleep(_LOCK_POLL_SECONDS)


def _delete_damaged_audit_logs(backend: LocalBackend) -> None:
    for aside in backend.folder.glob(DAMAGED_JOURNAL_PREFIX + "*"):
        log.warning("Deleting %s: its queries may tell of the erased records, and can't be blanked.", aside)
        try:
            shutil.rmtree(aside)
        except FileNotFoundError:
            log.debug("Another erasure has deleted %s already.", aside)
        except OSError as error:
            raise StoreError(f"{aside} can't be deleted: {error}. Move it away, and try again.") from error


class _Scrubber:
    """Removes the traces of erasures from the files of one open store, at once or in the background."""

    def __init__(self, backend: LocalBackend) -> None:
        self.pid = os.getpid()
        self._backend = backend
        self._scrubbing = threading.Lock()
        self._starting = threading.Lock()
        self._is_running = False
        self._thread: threading.Thread | None = None
        self._closing = threading.Event()
        self._abandoned = threading.Event()

    def scrub(self) -> None:
        """One scrub serves all that was erased before it began. So a caller that has queued may find its own done."""
        ledger = self._backend.ledger
        wanted = ledger.state().generation
        with self._scrubbing:
            state = ledger.state()
            if state.scrubbed >= min(wanted, state.generation):
                return
            try:
                self._scrub_files(state.generation)
            except StoreError as error:
                self._start(_FIRST_RETRY_SECONDS)  # Try again later: a server may stay open for months unwatched.
                raise StoreError(
                    f"Records were erased, but traces of them are still in the store's files. {error} "
                    "Then run `pinpack doctor`, which removes the traces."
                ) from error

    def scrub_soon(self) -> None:
        self._start(0)

    def close(self, *, finish: bool = True) -> None:
        """Wait for a scrub that is due. One that has failed before is left to the next opener."""
        if not finish:
            self._abandoned.set()
        self._closing.set()
        if self._thread and self.pid == os.getpid():
            self._thread.join()

    def _scrub_files(self, generation: int) -> None:
        backend = self._backend
        backend.retriever.refresh(generation)
        erasure.scrub_databases(backend.ledger.database, backend.audit_log, generation)

    def _start(self, pause_seconds: float) -> None:
        with self._starting:
            if self._is_running:
                return
            thread = threading.Thread(target=self._run, args=(pause_seconds,), name="pinpack-scrub", daemon=True)
            try:
                thread.start()
            except RuntimeError as error:
                log.debug("The scrub is left to the next opener, since Python starts no more threads: %s", error)
                return
            self._thread = thread
            self._is_running = True

    def _run(self, pause_seconds: float) -> None:
        while not (pause_seconds and self._closing.wait(pause_seconds)):
            try:
                # The lock also keeps a process that opens the store from taking the scrub for one that was cut short.
                with abandoned_on(self._abandoned), erasure_lock(self._backend, fcntl.LOCK_SH):
                    self._closing.wait(0 if pause_seconds else _GATHER_SECONDS)
                    require_wanted()
                    self.scrub()
                with self._starting:
                    self._is_running = is_erasing(self._backend)
                    if not self._is_running:
                        return
                pause_seconds = 0
            except StoreError as error:
                log.log(logging.DEBUG if self._abandoned.is_set() else logging.WARNING, "%s", error)
                pause_seconds = min(max(2 * pause_seconds, _FIRST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)


def _scrubber_of(backend: LocalBackend) -> _Scrubber:
    """A forked child gets its own, since its parent's threads and locks are of no use to it."""
    return cast(_Scrubber, backend.background_jobs.setdefault(f"scrub {os.getpid()}", _Scrubber(backend)))
