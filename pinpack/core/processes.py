"""Which processes hold a lock on a file, and whether they are running. Only Linux tells."""

import logging
import math
import os
from pathlib import Path
from typing import NamedTuple

log = logging.getLogger("pinpack")

_LOCKS = Path("/proc/locks")
# A signal stops a process in the state T, and a debugger in the state t.
_SUSPENDED_STATES = (b"T", b"t")


class Process(NamedTuple):
    pid: int
    is_suspended: bool
    cpu_seconds: float


class _Lock(NamedTuple):
    pid: int
    is_exclusive: bool
    device: int
    inode: int
    first_byte: int
    last_byte: float

    def touches(self, offsets: range) -> bool:
        return self.first_byte < offsets.stop and self.last_byte >= offsets.start


def lock_holders(path: Path, offsets: range | None = None, *, exclusive: bool = False) -> list[Process]:
    """The processes that have locked the file, or one of its bytes at `offsets`. Empty if the system doesn't tell.

    The file is never opened, because closing it again would drop the locks that SQLite has on it in this process.
    """
    try:
        file = path.stat()
        lines = _LOCKS.read_text().splitlines()
    except OSError as error:
        log.debug("The holders of a lock are unknown: %s.", type(error).__name__)
        return []
    # A line with an arrow is that of a process which waits for the lock.
    locks = [_parse_lock(line) for line in lines if " ADVISORY " in line and "->" not in line]
    locks = [lock for lock in locks if lock.inode == file.st_ino]
    # Btrfs and overlays give a file another device than its locks.
    locks = [lock for lock in locks if lock.device == file.st_dev] or locks
    if exclusive:
        locks = [lock for lock in locks if lock.is_exclusive]
    if offsets:
        locks = [lock for lock in locks if lock.touches(offsets)]
    processes = map(_process, sorted({lock.pid for lock in locks}))
    return [process for process in processes if process]


def _parse_lock(line: str) -> _Lock:
    """Read a line such as `3: POSIX  ADVISORY  WRITE 4711 fe:00:1234 120 120`."""
    *_, mode, pid, file, first_byte, last_byte = line.split()
    major, minor, inode = file.split(":")
    return _Lock(
        pid=int(pid),
        is_exclusive=mode == "WRITE",
        device=os.makedev(int(major, 16), int(minor, 16)),
        inode=int(inode),
        first_byte=int(first_byte),
        last_byte=math.inf if last_byte == "EOF" else int(last_byte),
    )


def _process(pid: int) -> Process | None:
    try:
        status = Path(f"/proc/{pid}/stat").read_bytes()
    except OSError as error:
        log.debug("The process %d has ended, or is hidden: %s.", pid, type(error).__name__)
        return None
    # The command's name, in brackets, may hold spaces. So the fields are counted from its end.
    fields = status.rpartition(b")")[2].split()
    user_ticks, system_ticks = fields[11:13]
    cpu_seconds = (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")
    return Process(pid, fields[0] in _SUSPENDED_STATES, cpu_seconds)
