"""Erasing records from all of a store: its ledger, its audit log, its index, and what is left in their files."""

import fcntl
import logging
import os
import shutil
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pinpack.backends.local import LocalBackend
from pinpack.core.access import Caller
from pinpack.core.errors import NotFound, StoreError
from pinpack.core.processes import lock_holders
from pinpack.core.waiting import Wait, Watch, promptly
from pinpack.ledger.removal import erase as erasure
from pinpack.ledger.team.audit_log import Erased

DAMAGED_JOURNAL_PREFIX = "damaged-journal-"
_LOCK_POLL_SECONDS = 0.02
_FIRST_RETRY_SECONDS = 30.0
_LONGEST_RETRY_SECONDS = 3600.0

_RETRY_THREADS: "weakref.WeakKeyDictionary[LocalBackend, threading.Thread]" = weakref.WeakKeyDictionary()

log = logging.getLogger("pinpack")


def erase(backend: LocalBackend, caller: Caller, selectors: Mapping[str, str]) -> int:
    def erase_from_audit_log(records: list[Erased]) -> None:
        backend.audit_log.erase(records, selectors, by_owner=caller.is_owner)
        _delete_damaged_audit_logs(backend)

    with erasure_lock(backend, fcntl.LOCK_SH):
        try:
            erased = erasure.erase(backend.ledger, caller, selectors, erase_from_audit_log)
        except NotFound:
            _scrub(backend)  # This may be the second try of a call that failed after its rows had gone.
            raise
        _scrub(backend)
    return erased


def finish_erasure(backend: LocalBackend) -> None:
    with erasure_lock(backend, fcntl.LOCK_SH):
        _scrub(backend)


def resume_erasure(backend: LocalBackend) -> None:
    """Finish an erasure that was cut short, as a store is opened.

    Opening must neither wait for an erasure that is under way or for a stalled process, nor fail because the disk is
    too full to scrub.
    """
    try:
        if is_erasing(backend):
            with promptly(), erasure_lock(backend, fcntl.LOCK_EX | fcntl.LOCK_NB):
                _scrub(backend)
    except BlockingIOError:
        log.debug("An erasure or a backup is under way, so the store is opened without scrubbing it.")
    except StoreError as error:
        log.warning("%s", error)


def is_erasing(backend: LocalBackend) -> bool:
    state = backend.ledger.state()
    return state.scrubbed < state.generation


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


def _scrub(backend: LocalBackend) -> None:
    if not is_erasing(backend):
        return
    try:
        backend.retriever.catch_up()  # This rebuilds the index without the erased points.
        backend.audit_database.scrub()
        erasure.finish_erasure(backend.ledger)
    except StoreError as error:
        _retry_later(backend)
        raise StoreError(
            f"Records were erased, but traces of them are still in the store's files. {error} "
            "Then run `pinpack doctor`, which removes the traces."
        ) from error


def _retry_later(backend: LocalBackend) -> None:
    """A server may stay open for months, and nobody may have read the error."""
    running = _RETRY_THREADS.get(backend)
    if running and running.is_alive():
        return
    thread = threading.Thread(target=_retry, args=(backend,), name="pinpack-scrub", daemon=True)
    _RETRY_THREADS[backend] = thread
    try:
        thread.start()
    except RuntimeError as error:
        log.debug("The erasure is left to the next opener, since Python starts no more threads: %s", error)


def _retry(backend: LocalBackend) -> None:
    pause_seconds = _FIRST_RETRY_SECONDS
    while True:
        time.sleep(pause_seconds)
        if not backend.is_open:
            return
        try:
            finish_erasure(backend)
            return
        except StoreError as error:
            log.log(logging.WARNING if backend.is_open else logging.DEBUG, "%s", error)
        pause_seconds = min(2 * pause_seconds, _LONGEST_RETRY_SECONDS)
