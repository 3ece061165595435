"""The ledger's database as one SQLite file that many threads and processes share."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from pinpack.core.child_process import run_in_child
from pinpack.core.errors import StoreError
from pinpack.core.processes import Process, lock_holders
from pinpack.core.waiting import Wait, Watch
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.db.sqlite_errors import is_busy, is_damage, is_storage_fault, statement_advice
from pinpack.ledger.db.sqlite_gaps import MOST_PAGES, logged_pages, zero_gaps
from pinpack.ledger.db.sqlite_pool import Connection, Pool

log = logging.getLogger("pinpack")

T = TypeVar("T")

LEDGER_FILE = "pinpack.sqlite"
_POLL_SECONDS = 0.001
_QUEUE_POLL_SECONDS = 0.02
_SCRUB_HOLD_SECONDS = 0.2
_SCRUB_PAUSE_SECONDS = 0.8
# A scrub rewrites a file of up to 8 MB, or one of which this share is free.
_FEW_PAGES = 2000
_MUCH_FREE_SPACE = 1 / 3
# fullfsync matters on macOS only, where a plain fsync stops at the drive's cache.
_PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
# The bytes of the `-shm` file that SQLite locks: one for the writer, and then those for checkpoints and readers.
_WRITER_BYTE = range(120, 121)
_LOG_BYTES = range(120, 128)


class SqliteDatabase:
    def __init__(self, path: Path, *, replaceable: bool = False) -> None:
        """A `replaceable` database holds no records, so `doctor` in any process may put an empty file in its place."""
        self._path = path
        self._replaceable = replaceable
        self._first_inode: int | None = None
        self._pool = Pool()
        self._write_lock = threading.Lock()
        self._writer = Watch(f"the lock on {path}", self._lock_holders, self._log_stamp)
        # Readers go on beside a stalled writer, so they have a watch of their own to reset.
        self._opener = Watch(f"the lock on {path}", self._lock_holders, self._log_stamp)
        self._readers = Watch(f"an old view of {path}", lambda: lock_holders(Path(f"{path}-shm"), _LOG_BYTES))

    @contextmanager
    def read_transaction(self) -> Iterator[Transaction]:
        with self._connection() as connection:
            connection.execute("BEGIN")
            # The first read fixes the view. It is busy only while another process recovers or removes the log.
            self._retry_while_busy(lambda: connection.execute("PRAGMA schema_version").fetchall())
            yield connection

    @contextmanager
    def write_transaction(self, *, durable: bool = True) -> Iterator[Transaction]:
        wait = Wait(self._writer)
        with self._connection() as connection, self._turn_to_write(wait):
            if not durable:
                connection.execute("PRAGMA synchronous = NORMAL")
            try:
                self._retry_while_busy(lambda: connection.execute("BEGIN IMMEDIATE"), wait)
                yield connection
                connection.execute("COMMIT")
            finally:
                connection.rollback()
                if not durable:
                    connection.execute("PRAGMA synchronous = FULL")

    def try_job_lock(self, job: str) -> AbstractContextManager[bool]:
        return nullcontext(True)  # Only one machine uses a file.

    def incarnation(self, transaction: Transaction) -> str:
        return ""  # A ledger whose file was replaced is refused.

    def has_table(self, transaction: Transaction, name: str) -> bool:
        return transaction.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone() is not None

    def scrub(self, only: Sequence[str] = ()) -> None:
        with self._connection() as connection:
            # Old readers are waited for first, so that no work is wasted if one of them is suspended.
            self._truncate_log(connection)
            # With auto_vacuum, the file has pages that `zero_gaps` would take for those of b-trees.
            if self._is_worth_rewriting(connection) or self._pragma(connection, "auto_vacuum"):
                wait = Wait(self._writer)
                with self._turn_to_write(wait):
                    self._retry_while_busy(lambda: connection.execute("VACUUM"), wait)
            else:
                run_in_child(partial(_zero_gaps_in, self._path), f"scrubbing {self._path}")
            self._truncate_log(connection)

    def opener(self) -> Callable[[], "SqliteDatabase"]:
        return partial(SqliteDatabase, self._path)

    def _is_worth_rewriting(self, connection: Connection) -> bool:
        """A rewrite gives free space back, and holds up writes for as long as it takes."""
        pages, free_pages = (self._pragma(connection, name) for name in ("page_count", "freelist_count"))
        return pages <= _FEW_PAGES or free_pages >= _MUCH_FREE_SPACE * pages or pages >= MOST_PAGES

    def _pragma(self, connection: Connection, name: str) -> int:
        return int(self._retry_while_busy(lambda: connection.execute(f"PRAGMA {name}")).fetchone()[0])

    def zero_gaps(self, descriptor: int) -> None:
        """`descriptor` is of this database's file. Closing it frees all of this process's locks on that file."""
        wait = Wait(self._readers)
        while not self._try_to_zero_gaps(descriptor):
            wait.check()
            time.sleep(_SCRUB_PAUSE_SECONDS)
        os.fsync(descriptor)

    def _try_to_zero_gaps(self, descriptor: int) -> bool:
        """Go through the file while writes go on, and then once more through the pages that they have changed."""
        with self._connection() as connection, ExitStack() as reading:
            page_bytes = self._pragma(connection, "page_size")
            with self.write_transaction():
                if not self._try_to_checkpoint(connection, "PASSIVE"):
                    return False
                # The file now has all commits, and no checkpoint can add to it for as long as this reader stays.
                reading.enter_context(self.read_transaction())
            zero_gaps(descriptor, page_bytes, range(1, os.fstat(descriptor).st_size // page_bytes + 1))
            os.fsync(descriptor)

            with self.write_transaction() as writer:
                reading.close()
                if not self._try_to_checkpoint(connection, "PASSIVE"):
                    return False
                zero_gaps(descriptor, page_bytes, logged_pages(Path(f"{self._path}-wal"), page_bytes))
                # Any commit makes the other connections drop their cached pages, which have the old gaps.
                writer.execute("PRAGMA user_version = 0")
        return True

    def _truncate_log(self, connection: Connection) -> None:
        wait = Wait(self._readers)
        while not self._try_to_truncate_log(connection):
            wait.check()
            time.sleep(_SCRUB_PAUSE_SECONDS)
        self._readers.reset()

    def _try_to_truncate_log(self, connection: Connection) -> bool:
        self._retry_while_busy(lambda: connection.execute("PRAGMA wal_checkpoint(PASSIVE)"))  # This holds up nobody.
        with self._turn_to_write(Wait(self._writer)):
            return self._try_to_checkpoint(connection, "TRUNCATE")

    def _try_to_checkpoint(self, connection: Connection, mode: str) -> bool:
        """Move the whole log into the file. The caller holds up writes, so that short readers can leave the log.

        This gives up after a moment, because a long reader, such as an export, must not stop the writes.
        """
        deadline = time.monotonic() + _SCRUB_HOLD_SECONDS
        while time.monotonic() < deadline:
            checkpoint = self._retry_while_busy(lambda: connection.execute(f"PRAGMA wal_checkpoint({mode})"))
            is_blocked, frames, moved_frames = checkpoint.fetchone()
            if not is_blocked and moved_frames == frames:
                return True
            time.sleep(_POLL_SECONDS)
        return False

    def damage(self) -> str | None:
        try:
            # The check runs on a new connection, because a cache of pages would hide what is on disk.
            with self._connection(), closing(self._connect()) as fresh:
                (report,) = self._retry_while_busy(lambda: fresh.execute("PRAGMA integrity_check(1)").fetchone())
        except StoreError as error:
            if self._inode() is None:
                return "its file is missing"
            if not is_damage(error.__cause__):
                raise
            return str(error.__cause__)
        return None if report == "ok" else str(report).splitlines()[-1]

    def copy_to(self, file: Path) -> None:
        with self._connection() as connection:
            try:
                self._retry_while_busy(lambda: connection.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(file),)))
            except sqlite3.OperationalError as error:
                if not is_storage_fault(error):
                    raise
                raise OSError(str(error)) from error  # The fault lies with the copy's file, not with the store.

    def set_aside(self, folder: Path) -> None:
        assert self._replaceable
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                os.rename(f"{self._path}{suffix}", folder / (self._path.name + suffix))
        self._first_inode = None

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        user = threading.get_ident()
        connection = self._pool.take()
        try:
            if connection and connection.inode != self._inode():
                connection.close()
                connection = None
            connection = connection or self._connect()
            try:
                yield connection
            finally:
                connection.rollback()
        except sqlite3.Error as error:
            raise StoreError(f"{self._path} can't be used: {error}. {self._remedy(error)}") from error
        finally:
            self._pool.give_back(connection, user)

    def _inode(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except OSError as error:
            log.debug("A database's file can't be examined: %s.", type(error).__name__)
            return None

    def _connect(self) -> Connection:
        # SQLite would go on writing to a file that was deleted, and those writes would be lost.
        first_inode = self._first_inode  # This is read first, since another thread may be making the file just now.
        inode = self._inode()
        if first_inode is not None and inode != first_inode:
            if not self._replaceable:
                raise StoreError(f"{self._path} was removed or replaced while it was open. Open the store again.")
            if inode is None:
                raise StoreError(f"{self._path} is missing. Run `pinpack doctor`, which starts a new one.")
        connection = sqlite3.connect(
            self._path, timeout=0, isolation_level=None, check_same_thread=False, factory=Connection
        )
        connection.inode = self._first_inode = self._inode()
        try:
            self._retry_while_busy(lambda: connection.executescript(_PRAGMAS))
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def _turn_to_write(self, wait: Wait) -> Iterator[None]:
        """Queue behind this process's other threads, so that only one of them polls for SQLite's lock."""
        while not self._write_lock.acquire(timeout=_QUEUE_POLL_SECONDS):
            wait.check()
        try:
            yield
        finally:
            self._write_lock.release()

    def _retry_while_busy(self, attempt: Callable[[], T], wait: Wait | None = None) -> T:
        """Retry while another process holds a lock. A writer gives its `wait`.

        SQLite's own handler backs off to 100 ms, and so loses every race against a batch job.
        """
        wait = wait or Wait(self._opener)
        while True:
            try:
                result = attempt()
            except sqlite3.OperationalError as error:
                if not is_busy(error):
                    raise
            else:
                wait.watch.reset()
                return result
            wait.check()
            time.sleep(_POLL_SECONDS)

    def _lock_holders(self) -> list[Process]:
        """The writer, or else the process that has the whole file to itself, as it opens or closes the log."""
        writer = lock_holders(Path(f"{self._path}-shm"), _WRITER_BYTE, exclusive=True)
        return writer or lock_holders(self._path, exclusive=True)

    def _log_stamp(self) -> tuple[int, int] | None:
        """This changes with each commit, and whenever a long transaction has filled its cache."""
        try:
            status = os.stat(f"{self._path}-wal")
        except OSError as error:
            log.debug("A database's log can't be examined: %s.", type(error).__name__)
            return None
        return status.st_mtime_ns, status.st_size

    def _remedy(self, error: sqlite3.Error) -> str:
        if is_storage_fault(error):
            return "Check the free space and the permissions of its folder. No acknowledged write is lost."
        if not is_damage(error):
            return f"No acknowledged write is lost. {statement_advice()}"
        if self._replaceable:
            return "The file is damaged, but it holds no records. Run `pinpack doctor`, which starts a new one."
        return "The file is damaged, or is not a ledger. Restore it from a backup."


def _zero_gaps_in(path: Path) -> None:
    """This needs a process of its own, which holds the locks for just as long as it may write to the file."""
    with path.open("r+b", buffering=0) as file, closing(SqliteDatabase(path)) as database:
        database.zero_gaps(file.fileno())
