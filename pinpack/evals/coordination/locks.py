"""Which process holds a lock of a store in a folder. The kernel is asked, and no lock is taken."""

import fcntl
import logging
import os
import struct
import sys
from pathlib import Path

from pinpack.evals.coordination.events import Lock

log = logging.getLogger("pinpack")

_WAL_WRITE_BYTE = 120
"""SQLite's write lock is on this byte of a database's shared-memory file."""
_SHARED_MEMORY_FILES = {"ledger": "pinpack.sqlite-shm", "journal": "journal.sqlite-shm"}
_FLOCK = struct.Struct("hhqqi4x")
"""Linux's `struct flock`: type, whence, start, length and pid."""


def holder_in_folder(store: str, lock: Lock) -> int | None:
    """The id of the process that holds the lock just now. It can be found only on Linux.

    The caller must not have the store open, since closing a file drops all of a process's own locks on it.
    """
    if sys.platform != "linux":
        return None
    folder = Path(store).expanduser()
    try:
        if lock == "index":
            return _holder_of_file(folder / "index.lock")
        return _holder_of_write_byte(folder / _SHARED_MEMORY_FILES[lock])
    except OSError as error:
        log.debug("The holder of the %s's lock is unknown: %s", lock, error)
        return None


def _holder_of_write_byte(file: Path) -> int | None:
    """Reading /proc/locks would take longer than most transactions."""
    question = _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, _WAL_WRITE_BYTE, 1, 0)
    with file.open("rb", buffering=0) as opened:
        kind, *_, pid = _FLOCK.unpack(fcntl.fcntl(opened, fcntl.F_GETLK, question))
    return None if kind == fcntl.F_UNLCK else int(pid)


def _holder_of_file(file: Path) -> int | None:
    inode = file.stat().st_ino
    for line in Path("/proc/locks").read_text().splitlines():
        # A line reads "3: FLOCK ADVISORY WRITE 4711 fe:00:1234 0 EOF". That of a process which waits has an arrow.
        _, kind, *_, pid, device_and_inode, _, _ = line.split()
        if kind == "FLOCK" and device_and_inode.endswith(f":{inode}"):
            return int(pid)
    return None
