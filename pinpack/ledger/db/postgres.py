"""The ledger's database as a schema in PostgreSQL, which any number of machines share."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import psycopg
from psycopg.sql import Identifier

from pinpack.core.errors import InvalidInput, StoreError, store_closed
from pinpack.core.hashing import opaque_id
from pinpack.core.waiting import Stalled, is_prompt
from pinpack.ledger.db import postgres_waits
from pinpack.ledger.db.postgres_connections import Connection, Connections
from pinpack.ledger.db.postgres_scrub import scrub_schema, stop_sampling_text
from pinpack.ledger.db.postgres_sessions import end_session, read_sessions
from pinpack.ledger.db.protocol import Cursor, Transaction

log = logging.getLogger("pinpack")

# The collation "C" sorts text by code point, as SQLite does.
_IN_POSTGRES = {"BLOB": "BYTEA", "INTEGER": "BIGINT", "TEXT": 'TEXT COLLATE "C"', "WITHOUT ROWID": ""}
_SQLITE_WORD = re.compile(rf"\b(?:{'|'.join(_IN_POSTGRES)})\b")
_NO_TRANSACTION = "SELECT 1"
"""In place of BEGIN, this only proves that the connection is alive."""
# PostgreSQL shows the key of an advisory lock in two halves.
_SILENT_HOLDER = (
    "SELECT pid FROM pg_locks JOIN pg_stat_activity USING (pid) "
    "WHERE locktype = 'advisory' AND granted AND datname = current_database() "
    "AND (classid::int8 << 32 | objid::int8) = %s AND state_change < clock_timestamp() - make_interval(secs => %s)"
)


def _changes_schema(sql: str) -> bool:
    return sql.lstrip().startswith(("CREATE", "ALTER"))


@lru_cache(maxsize=2048)
def _translated(sql: str) -> bytes:
    """The ledger's SQL, which is written for SQLite, as psycopg takes it."""
    if _changes_schema(sql):
        sql = _SQLITE_WORD.sub(lambda word: _IN_POSTGRES[word[0]], sql)
    return sql.replace("%", "%%").replace("?", "%s").encode()


class _Transaction:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.has_changed_schema = False

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Cursor:
        self.has_changed_schema |= _changes_schema(sql)
        with self._statement():
            return self._connection.execute(_translated(sql), parameters, binary=True)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> None:
        if isinstance(rows, list) and not rows:
            return  # This saves a round trip.
        with self._statement():
            self._connection.cursor().executemany(_translated(sql), rows)

    @contextmanager
    def _statement(self) -> Iterator[None]:
        """A broken connection is reported at once, so that the code around a statement isn't blamed for it."""
        try:
            with self._connection.turn:
                yield
        except psycopg.Error as error:
            if self._connection.failure:
                raise _store_error(self._connection.failure) from error
            raise


class PostgresDatabase:
    def __init__(self, url: str, schema: str, connections: Connections | None = None) -> None:
        try:
            settings: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:
            # The cause is left out, because its message quotes the URL with the password.
            raise InvalidInput("The store's URL is not valid. Write it as postgresql://user@host/database.") from None
        self._url = url
        self._schema = schema
        self._quoted_schema = Identifier(schema).as_string()
        self._connections = connections or Connections(settings)
        self._owns_connections = connections is None
        self._is_closed = False

    def beside(self, schema: str) -> "PostgresDatabase":
        """Another schema of the same database, which uses this one's connections."""
        return PostgresDatabase(self._url, schema, self._connections)

    @contextmanager
    def read_transaction(self) -> Iterator[Transaction]:
        with self._session("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY") as connection:
            yield _Transaction(connection)

    @contextmanager
    def write_transaction(self, *, durable: bool = True) -> Iterator[Transaction]:
        # The lock is held until the commit is visible, so `seq` is in commit order. A sequence would not ensure that.
        begin = f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({opaque_id(self._schema)})"
        if not durable:
            begin += "; SET LOCAL synchronous_commit = off"
        with self._session(begin) as connection:
            transaction = _Transaction(connection)
            with self._connections.heartbeat(connection):
                yield transaction
            if transaction.has_changed_schema:
                stop_sampling_text(connection)
            _commit(connection)

    @contextmanager
    def try_job_lock(self, job: str) -> Iterator[bool]:
        lock = opaque_id(self._schema, job)
        with self._session(_NO_TRANSACTION) as connection:
            [(is_ours,)] = connection.execute("SELECT pg_try_advisory_lock(%s)", (lock,)).fetchall()
            if not is_ours:
                _end_silent_holder(connection, lock)
                yield False
                return
            try:
                with self._connections.heartbeat(connection):
                    yield True
            finally:
                _unlock(connection, lock)

    def exists(self) -> bool:
        with self.read_transaction() as transaction:
            return self.has_table(transaction, "migrations")

    def create(self) -> None:
        with self.write_transaction() as transaction:
            if not transaction.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", (self._schema,)).fetchone():
                transaction.execute(f"CREATE SCHEMA {self._quoted_schema}")

    def drop(self) -> None:
        with self.write_transaction() as transaction:
            transaction.execute(f"DROP SCHEMA IF EXISTS {self._quoted_schema} CASCADE")

    def has_table(self, transaction: Transaction, name: str) -> bool:
        sql = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = ?"
        return transaction.execute(sql, (self._schema, name)).fetchone() is not None

    def incarnation(self, transaction: Transaction) -> str:
        """A standby was started at another time, and a restored table is in another file."""
        sql = "SELECT pg_postmaster_start_time() || ' ' || pg_relation_filenode('store')"
        return str(transaction.execute(sql).fetchone()[0])

    def scrub(self, only: Sequence[str] = ()) -> None:
        with self._session(_NO_TRANSACTION) as connection:
            scrub_schema(connection, only)

    def opener(self) -> Callable[[], "PostgresDatabase"]:
        return partial(PostgresDatabase, self._url, self._schema)

    def damage(self) -> str | None:
        """Only check that the server answers. It checks its own pages as it reads them."""
        with self.read_transaction():
            return None

    def copy_to(self, file: Path) -> None:
        raise InvalidInput("This store is in PostgreSQL. Back it up with pg_dump, or with `pinpack export`.")

    def set_aside(self, folder: Path) -> None:
        raise StoreError(f"The schema {self._schema} must be repaired in PostgreSQL.")

    def close(self) -> None:
        self._is_closed = True
        if self._owns_connections:
            self._connections.close()

    @contextmanager
    def _session(self, begin: str) -> Iterator[Connection]:
        """A connection on which `begin` has run, with psycopg's errors turned into Pinpack's."""
        if self._is_closed:
            raise store_closed()
        # The connection may have served another schema last.
        statement = f"{begin}; SET search_path = {self._quoted_schema}"
        try:
            with self._connections.begin(statement.encode()) as connection:
                yield connection
        except psycopg.errors.ProgramLimitExceeded as error:
            raise InvalidInput("A key or a path is too long for PostgreSQL: keep it under 2,600 bytes.") from error
        except psycopg.DataError as error:
            raise InvalidInput(f"PostgreSQL can't hold one of the values: {error}. Change it.") from error
        except psycopg.Error as error:
            raise _store_error(error) from error


def _commit(connection: Connection) -> None:
    try:
        outcome = connection.execute("COMMIT").statusmessage
    except psycopg.OperationalError as error:
        raise _store_error(connection.failure or error, "This change may or may not have been made. ") from error
    # After a failed statement, such as a heartbeat that was cancelled, COMMIT rolls back without an error.
    if outcome != "COMMIT":
        raise _store_error(psycopg.OperationalError("it has undone the transaction"))


def _end_silent_holder(connection: Connection, lock: int) -> None:
    """Free a job's lock from a process that is suspended or cut off, so that the next try gets it."""
    for (pid,) in connection.execute(_SILENT_HOLDER, (lock, postgres_waits.STALL_SECONDS)).fetchall():
        holder = read_sessions(connection).get(pid)
        if holder and holder.silent_seconds > postgres_waits.STALL_SECONDS and end_session(connection, holder):
            log.warning("%s held a job while it was suspended or cut off, so its session was ended.", holder)


def _unlock(connection: Connection, lock: int) -> None:
    try:
        connection.execute("SELECT pg_advisory_unlock(%s)", (lock,))
    except psycopg.Error as error:
        log.debug("A job's lock goes with its connection to PostgreSQL, which has failed: %s", error)
        connection.close()


def _store_error(error: psycopg.Error, doubt: str = "") -> StoreError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    remedy = error.remedy if isinstance(error, postgres_waits.GaveUp) else "Check the server"
    error_type = Stalled if isinstance(error, postgres_waits.HolderStalled) and is_prompt() else StoreError
    return error_type(
        f"PostgreSQL can't be used: {cause}. {doubt}No acknowledged write is lost. {remedy}, and try again."
    )
