"""Starting and stopping a store's resident: a process that stays behind, and ends when it has been idle for a while.

It holds the index and the model for short-lived commands, embeds what they write, and scrubs what they erase. It keeps
a lock on a file in the store's folder, and ends when that file is deleted. `store/resident.py` is its program.
"""

import fcntl
import logging
import os
import subprocess
import threading
import time
from pathlib import Path
from typing import BinaryIO

from pinpack.core.child_process import python_command
from pinpack.core.errors import StoreError
from pinpack.core.processes import lock_holders
from pinpack.core.waiting import Wait, Watch

LOCK_FILE = "resident.lock"
IDLE_SECONDS = 600

_POLL_SECONDS = 0.02

log = logging.getLogger("pinpack")


def start_resident(folder: Path, idle_seconds: float = IDLE_SECONDS) -> bool:
    """Return False if there is one already."""
    command = python_command("pinpack.store.resident", "stay", str(folder), idle_seconds)
    nowhere = subprocess.DEVNULL
    try:
        with (folder / LOCK_FILE).open("ab") as lock:
            if not try_to_lock(lock, fcntl.LOCK_EX):
                return False
            # The resident inherits the lock with its standard input, so it counts as running from this moment.
            resident = subprocess.Popen(command, stdin=lock, stdout=nowhere, stderr=nowhere, start_new_session=True)
    except OSError as error:
        raise StoreError(f"No resident process can be started for {folder}: {error}.") from error
    threading.Thread(target=resident.wait, name="pinpack-reap", daemon=True).start()  # In case it ends first.
    return True


def has_resident(folder: Path) -> bool:
    try:
        with (folder / LOCK_FILE).open("rb") as lock:
            return not try_to_lock(lock, fcntl.LOCK_SH)
    except OSError as error:
        log.debug("The store has no resident: %s.", type(error).__name__)
        return False


def stop_resident(folder: Path) -> bool:
    """Return when it has ended, and False if there was none."""
    if not has_resident(folder):
        return False
    # Under its new name the file still shows who holds it.
    stopping = folder / f"{LOCK_FILE}.{os.getpid()}"
    wait = Wait(Watch(f"the resident's lock in {folder}", lambda: lock_holders(stopping)))
    try:
        with (folder / LOCK_FILE).rename(stopping).open("rb") as lock:
            while not try_to_lock(lock, fcntl.LOCK_SH):
                wait.check()
                time.sleep(_POLL_SECONDS)
    except OSError as error:
        raise StoreError(f"The resident process of {folder} can't be stopped: {error}.") from error
    finally:
        stopping.unlink(missing_ok=True)
    return True


def try_to_lock(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
