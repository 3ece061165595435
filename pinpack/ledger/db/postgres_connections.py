"""Connections to PostgreSQL that never wait forever, and a pool of them that is safe across a fork."""

import logging
import os
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg import generators
from psycopg.pq import TransactionStatus
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from pinpack.core.errors import store_closed
from pinpack.ledger.db import postgres_waits
from pinpack.ledger.db.postgres_sessions import Session, application_name
from pinpack.ledger.db.postgres_waits import ConnectionLost, GaveUp, Observer, Silence

log = logging.getLogger("pinpack")
# The pool warns of each failed connection. The caller gets that cause as a StoreError, so a program that has not set
# up logging should not print it too.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())

T = TypeVar("T")

_POOLED_CONNECTIONS = 8
_POOL_WAIT_SECONDS = 0.02
"""About what a new connection costs, so waiting longer for a pooled one gains nothing."""
_FEW_EXTRA_CONNECTIONS = 4
_CROWDED_WAIT_SECONDS = 1.0
"""With that many extra connections open, a caller waits this long for a pooled one, so that a burst takes turns."""
_POOL_RECONNECT_SECONDS = 5
# Keepalives free the sessions of a machine that has vanished, and with them their snapshots.
_SETTINGS = {"connect_timeout": "5", "keepalives_idle": "10", "keepalives_interval": "5", "keepalives_count": "3"}
_SESSION = (
    "SET synchronous_commit = on; SET work_mem = '64MB'; SET jit = off; "
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
)
# The pid that libpq reports is made up if a pooler is in between.
_OWN_SESSION = "SELECT pid, application_name FROM pg_stat_activity WHERE pid = pg_backend_pid()"

_INHERITED_POOLS: list["ConnectionPool[Connection]"] = []
"""The pools of the process that this one was forked from. They are kept so that nothing closes their connections."""


class Connection(psycopg.Connection[Any]):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.made_at = time.monotonic()
        self.session = Session(0)
        self.observer: Observer | None = None
        self.turn = threading.RLock()
        """Held for each statement while a heartbeat may use the connection too."""
        self.failure: psycopg.Error | None = None
        """What broke the connection. Later statements can say only that it is closed."""

    def wait(self, gen: Generator[Any, Any, T], *arguments: Any, **options: Any) -> T:
        """Every exchange with the server passes through this method of psycopg's."""
        try:
            return super().wait(self._watched(gen), *arguments, **options)
        except psycopg.Error as error:
            if isinstance(error, GaveUp):
                self.pgconn.finish()
            if self.closed:
                self.failure = self.failure or error
            raise

    def end_transaction(self) -> None:
        """Roll back what is uncommitted."""
        if self.info.transaction_status not in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            return
        try:
            # psycopg's own rollback() would also drop the prepared statements.
            self.pgconn.send_query(b"ROLLBACK")
            self.wait(generators.execute(self.pgconn))
        except psycopg.Error as error:
            log.debug("A rollback failed, so its connection to PostgreSQL is closed: %s", error)
            self.close()

    def _watched(self, exchange: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        """psycopg resumes an exchange when its socket is ready, and ten times a second when it is not."""
        silence = None
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                if ready:
                    silence = None
                else:
                    silence = silence or Silence(self.observer, self.session, self.pgconn.socket)
                    silence.check()
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


class _Heartbeats:
    """Gives a lock a heartbeat thread only if it is still held at the next tick. A thread costs as much as a write."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._new: dict[Connection, threading.Event] = {}
        self._is_ticking = False

    @contextmanager
    def on(self, connection: Connection) -> Iterator[None]:
        is_over = threading.Event()
        with self._lock:
            self._new[connection] = is_over
            self._is_ticking = self._is_ticking or _start_thread(self._tick)
        try:
            yield
        finally:
            is_over.set()
            with connection.turn:
                pass  # A beat that was under way has ended now.

    def _tick(self) -> None:
        while True:
            time.sleep(postgres_waits.LOOK_SECONDS)
            with self._lock:
                new, self._new = self._new, {}
                if not new:
                    self._is_ticking = False
                    return
            for connection, is_over in new.items():
                if not is_over.is_set():
                    _start_thread(partial(_beat, connection, is_over))


def _beat(connection: Connection, is_over: threading.Event) -> None:
    while not is_over.wait(postgres_waits.LOOK_SECONDS):
        with connection.turn:
            if is_over.is_set():
                return
            try:
                connection.execute("SELECT 1", prepare=False)
            except psycopg.Error as error:
                log.debug("A heartbeat failed, and so will the next statement: %s", error)
                return


def _start_thread(work: Callable[[], None]) -> bool:
    try:
        threading.Thread(target=work, name="pinpack-heartbeat", daemon=True).start()
    except RuntimeError as error:
        log.debug("A lock is held without a heartbeat, since Python starts no more threads: %s", error)
        return False
    return True


class Connections:
    """A pool that never keeps a caller waiting for long.

    The pool connects in the background, and tells a caller only that time ran out. So when it has no live connection
    at hand, the caller makes one for itself. That reports at once why the server can't be reached, and lets any number
    of transactions be open together.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        self._given_settings = settings
        self._closed = False
        self._reset()

    def _reset(self) -> None:
        """Set all that belongs to one process. A forked child starts from here too."""
        name = application_name(self._given_settings.get("application_name"))
        self._settings: dict[str, Any] = _SETTINGS | self._given_settings
        self._settings |= {"autocommit": True, "application_name": name}
        self._pool: ConnectionPool[Connection] | None = None
        self._lock = threading.Lock()
        self._extra_places = threading.BoundedSemaphore(_FEW_EXTRA_CONNECTIONS)
        self._observer = Observer(self._connect_to_observe)
        self._heartbeats = _Heartbeats()
        self._silent_at = 0.0
        """When a connection last went silent. Older ones have probably gone the same way."""
        self._pid = os.getpid()

    @contextmanager
    def begin(self, statement: bytes) -> Iterator[Connection]:
        """A connection on which `statement` has run. What the block leaves uncommitted is rolled back."""
        pool = self._open_pool()
        with ExitStack() as stack:
            pooled = self._begin_pooled(pool, statement, _POOL_WAIT_SECONDS)
            if pooled is None and self._extra_places.acquire(blocking=False):
                stack.callback(self._extra_places.release)
            elif pooled is None:
                pooled = self._begin_pooled(pool, statement, _CROWDED_WAIT_SECONDS)
            connection = pooled or Connection.connect(**self._settings)
            stack.callback(partial(pool.putconn, connection) if pooled else connection.close)
            stack.callback(self._note_failure, connection)
            stack.callback(connection.end_transaction)
            if pooled is None:
                self._configure(connection)
                connection.execute(statement, prepare=False)
            yield connection

    def heartbeat(self, connection: Connection) -> AbstractContextManager[None]:
        """Show those who wait for the connection's locks that this process is alive, though it may be computing."""
        return self._heartbeats.on(connection)

    def close(self) -> None:
        self._leave_inherited_pool()
        with self._lock:
            self._closed = True
        if self._pool is not None:
            self._pool.close()

    def _begin_pooled(
        self, pool: "ConnectionPool[Connection]", statement: bytes, wait_seconds: float
    ) -> Connection | None:
        try:
            connection = pool.getconn(wait_seconds)
        except (PoolTimeout, PoolClosed):
            log.debug("No pooled connection to PostgreSQL is free, so another is made.")
            return None
        try:
            if connection.made_at < self._silent_at:
                connection.close()
            connection.execute(statement, prepare=False)
        except BaseException as error:
            self._note_failure(connection)
            connection.close()
            pool.putconn(connection)  # The pool replaces a closed connection.
            is_final = isinstance(error, GaveUp) and not isinstance(error, ConnectionLost)
            if is_final or not isinstance(error, psycopg.OperationalError):
                raise
            log.debug("A pooled connection to PostgreSQL has died, as after a restart, so another is made.")
            return None
        return connection

    def _note_failure(self, connection: Connection) -> None:
        if isinstance(connection.failure, ConnectionLost | postgres_waits.NoAnswer):
            self._silent_at = time.monotonic()

    def _open_pool(self) -> "ConnectionPool[Connection]":
        self._leave_inherited_pool()
        with self._lock:
            if self._closed:
                raise store_closed()
            if self._pool is None:
                self._pool = ConnectionPool(
                    connection_class=Connection,
                    kwargs=self._settings,
                    configure=self._configure,
                    min_size=0,
                    max_size=_POOLED_CONNECTIONS,
                    reconnect_timeout=_POOL_RECONNECT_SECONDS,
                    num_workers=1,
                    open=True,
                )
            return self._pool

    def _leave_inherited_pool(self) -> None:
        """After a fork, the parent still uses its connections, so the child must neither use nor close them."""
        if self._pid == os.getpid():
            return
        if self._pool is not None:
            _INHERITED_POOLS.append(self._pool)
        self._reset()

    def _configure(self, connection: Connection) -> None:
        connection.execute(_SESSION)
        [(pid, name)] = connection.execute(_OWN_SESSION).fetchall()
        connection.session = Session(pid, name)
        connection.observer = self._observer

    @contextmanager
    def _connect_to_observe(self) -> Iterator[Connection]:
        with closing(Connection.connect(**self._settings)) as connection:
            # Sessions belong to the role that logs in, and the URL's options may have set another.
            connection.execute("SET ROLE NONE")
            yield connection
