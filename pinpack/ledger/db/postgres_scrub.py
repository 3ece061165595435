"""Removing deleted rows from PostgreSQL's files, and checking that they are gone.

`VACUUM FULL` reports success in two cases in which the bytes stay. It skips a table that the role may not rewrite, and
it copies a deleted row along while any transaction, standby or replication slot might still read it.

The write-ahead log, the standbys and the backups are out of reach.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import psycopg
from psycopg.sql import SQL, Composed, Identifier, Literal

from pinpack.core.errors import StoreError, some_of
from pinpack.core.waiting import is_prompt
from pinpack.ledger.db import postgres_waits
from pinpack.ledger.db.postgres_sessions import Session, Stalls, end_session, read_sessions

log = logging.getLogger("pinpack")

_Connection = psycopg.Connection[Any]

PATIENCE_SECONDS = 15.0
"""How long to wait for others. A standby reports its oldest snapshot every 10 s."""
_LONGEST_WAIT_SECONDS = 600.0
"""How long to wait for Pinpack's own readers while they make progress, as in an export or a rebuild of an index."""
_PROMPT_WAIT_SECONDS = 0.3
"""How long to wait for anyone while a store is being opened."""
_POLL_SECONDS = 0.02
# Readers queue behind a rewrite that waits for its table. It takes a wait of 1 s to make autovacuum give way.
_LOCK_TIMEOUT = "1500ms"

_UNSAMPLED = ["text", "context", "title", "url", "locator", "reason", "entry", "vector", "metadata", "value"]
"""The columns of free text. No query selects by them, so the planner needs no sample of their values."""
_STATISTICS = "pg_statistic"

_TABLES = """
    SELECT relname::text, pg_get_userbyid(relowner)::text FROM pg_class
    WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace ORDER BY relname
"""
_OWN_COLUMNS = """
    FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
    WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace AND pg_has_role(relowner, 'USAGE')
"""
_SAMPLED_TEXT = (
    f"SELECT relname::text, attname::text {_OWN_COLUMNS} AND attname = ANY(%s) AND attstattarget IS DISTINCT FROM 0"
)
# ANALYZE leaves the old sample in place if a table is empty now, or if a column is no longer sampled.
_STALE_SAMPLES = f"""
    SELECT relname::text, attname::text, atttypid = 'text'::regtype {_OWN_COLUMNS}
    AND atttypid IN ('text'::regtype, 'bytea'::regtype) AND (attstattarget = 0 OR reltuples = 0)
    AND (relname, attname) IN (SELECT tablename, attname FROM pg_stats WHERE schemaname = current_schema())
"""
_OWNS_DATABASE = "SELECT pg_has_role(datdba, 'USAGE') FROM pg_database WHERE datname = current_database()"
# These columns are visible to every role. A transaction that writes holds back the snapshots of all databases. A plain
# VACUUM has a snapshot too, but keeps no row.
_OLD_SESSIONS = """
    SELECT pid FROM pg_stat_activity
    WHERE pid != pg_backend_pid() AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum) AND (
        age(backend_xid) > age(%(horizon)s::xid)
        OR datname = current_database() AND age(backend_xmin) > age(%(horizon)s::xid)
    )
"""
_OTHER_OLD_HOLDERS = """
    SELECT format('the prepared transaction %%L', gid), 'Commit it or roll it back'
    FROM pg_prepared_xacts WHERE age(transaction) > age(%(horizon)s::xid)
    UNION ALL
    SELECT format('the replication slot %%L', slot_name), 'Let its consumer catch up, or drop the slot'
    FROM pg_replication_slots
    WHERE age(xmin) > age(%(horizon)s::xid) OR %(catalog)s AND age(catalog_xmin) > age(%(horizon)s::xid)
    UNION ALL
    SELECT format('a query on the standby %%L', application_name), 'End it, or turn hot_standby_feedback off there'
    FROM pg_stat_activity WHERE datid IS NULL AND age(backend_xmin) > age(%(horizon)s::xid)
"""
_LOCK_HOLDERS = """
    SELECT coalesce(pid, 0), virtualtransaction FROM pg_locks WHERE granted AND relation = %s::regclass
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class _Obstacle(NamedTuple):
    name: str
    remedy: str
    session: Session | None = None


def stop_sampling_text(connection: _Connection) -> None:
    """Keep free text out of the planner's statistics, whose table only the database's owner may rewrite."""
    for _, statement in _statements_to_stop_sampling(connection):
        connection.execute(statement)


def scrub_schema(connection: _Connection, only: Sequence[str] = ()) -> None:
    """Raise `StoreError`, with the cause and the remedy, unless the deleted rows have left the schema's files."""
    with _lock_timeout(connection):
        _Scrub(connection).run(only)
    try:
        connection.execute("CHECKPOINT")
    except psycopg.errors.InsufficientPrivilege:
        log.debug("This role may not force a checkpoint. The old files are empty, and go at PostgreSQL's next one.")


class _Scrub:
    def __init__(self, connection: _Connection) -> None:
        self._connection = connection
        self._deadline = time.monotonic() + (_PROMPT_WAIT_SECONDS if is_prompt() else _LONGEST_WAIT_SECONDS)
        self._stalls = Stalls()
        [(self._owns_database,)] = connection.execute(_OWNS_DATABASE).fetchall()

    def run(self, only: Sequence[str]) -> None:
        if is_prompt():
            self._wait_for_horizon()  # This spares the work below when it would be in vain.
        tables = self._connection.execute(_TABLES).fetchall()
        tables = [(name, owner) for name, owner in tables if name in only or not only]
        unreachable_samples = self._renew_samples([name for name, _ in tables])
        horizon = self._wait_for_horizon()
        for name, owner in tables:
            self._rewrite(name, owner, horizon)
        if self._owns_database:
            self._wait_until_gone(lambda: self._older_than(horizon, catalog=True))
            self._rewrite(_STATISTICS, "the database's owner", horizon)
        elif unreachable_samples:
            raise StoreError(
                f"PostgreSQL's statistics hold samples of {some_of(unreachable_samples)}, and only the database's "
                "owner may rewrite them. Connect once as that role."
            )

    def _renew_samples(self, tables: list[str]) -> list[str]:
        """Take deleted values out of the statistics. Return the columns whose free text has to stay in them."""
        for table, statement in _statements_to_stop_sampling(self._connection):
            self._run_locking(table, statement)
        for table in tables:
            self._run_locking(table, SQL("ANALYZE {}").format(Identifier(table)))
        unreachable = []
        for table, column, is_text in self._connection.execute(_STALE_SAMPLES).fetchall():
            if column in _UNSAMPLED and not self._owns_database:
                unreachable.append(f"{table}.{column}")  # The sample stays in sight, so that the next scrub knows.
                continue
            # Giving a column its own type again drops its sample, and changes nothing else.
            same_type = SQL('TEXT COLLATE "C"' if is_text else "BYTEA")
            statement = SQL("ALTER TABLE {} ALTER {} TYPE {}").format(Identifier(table), Identifier(column), same_type)
            self._run_locking(table, statement)
        return unreachable

    def _wait_for_horizon(self) -> str:
        """Wait until nothing can read what is deleted by now. Return an id that is later than the deletions'."""
        [(horizon,)] = self._connection.execute("SELECT pg_snapshot_xmax(pg_current_snapshot())::xid::text").fetchall()
        self._wait_until_gone(lambda: self._older_than(horizon, catalog=False))
        return str(horizon)

    def _older_than(self, horizon: str, *, catalog: bool) -> list[_Obstacle]:
        parameters = {"horizon": horizon, "catalog": catalog}
        pids = [pid for (pid,) in self._connection.execute(_OLD_SESSIONS, parameters).fetchall()]
        others = self._connection.execute(_OTHER_OLD_HOLDERS, parameters).fetchall()
        return self._transactions_of(pids) + [_Obstacle(name, remedy) for name, remedy in others]

    def _transactions_of(self, pids: list[int]) -> list[_Obstacle]:
        known = read_sessions(self._connection) if pids else {}
        sessions = [known.get(pid, Session(pid)) for pid in pids if pid in known or not pid]  # The others have ended.
        return [_Obstacle(f"an open transaction of {session}", "End it", session) for session in sessions]

    def _rewrite(self, table: str, owner: str, horizon: str) -> None:
        # A rewrite gives the table another file, and notes in `relfrozenxid` the id before which it dropped all.
        sql = "SELECT relfilenode, age(relfrozenxid) <= age(%s::xid) FROM pg_class WHERE oid = %s::regclass"
        [(old_file, _)] = self._connection.execute(sql, (horizon, table)).fetchall()
        self._run_locking(table, SQL("VACUUM FULL {}").format(Identifier(table)))
        [(new_file, has_dropped_all)] = self._connection.execute(sql, (horizon, table)).fetchall()
        if new_file == old_file:
            raise StoreError(
                f"PostgreSQL doesn't let the role {self._connection.info.user} rewrite the table {table}, which "
                f"belongs to {owner}. Connect as its owner, or grant that role to this one."
            )
        if not has_dropped_all:
            raise StoreError(
                f"PostgreSQL kept deleted rows when it rewrote the table {table}, for a snapshot that may need them. "
                "End old transactions, on standbys too, and set vacuum_defer_cleanup_age to 0 if the server has it."
            )

    def _run_locking(self, table: str, statement: Composed) -> None:
        """Run a statement that locks a table. A long reader is waited for outside the lock's queue."""
        while True:
            try:
                self._connection.execute(statement)
                return
            except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                log.debug("The table %s is in use, so the scrub waits.", table)
            self._wait_for_users_of(table)
            if time.monotonic() > self._deadline:
                raise StoreError(f"The table {table} was never free to be rewritten. Pause its long readers.")

    def _wait_for_users_of(self, table: str) -> None:
        def holders() -> set[tuple[int, str]]:
            return set(self._connection.execute(_LOCK_HOLDERS, (table,)).fetchall())

        at_first = holders()
        self._wait_until_gone(lambda: self._transactions_of([pid for pid, _ in holders() & at_first]))

    def _wait_until_gone(self, find_obstacles: Callable[[], list[_Obstacle]]) -> None:
        began_at = time.monotonic()
        deadline = max(self._deadline, began_at + _PROMPT_WAIT_SECONDS)
        while obstacles := find_obstacles():
            now = time.monotonic()
            for name, remedy, session in obstacles:
                is_worth_waiting = now - began_at < PATIENCE_SECONDS
                if session and session.is_pinpack and session.is_visible:
                    is_worth_waiting |= self._moves_or_is_ended(session)
                if not is_worth_waiting or now > deadline:
                    raise StoreError(f"PostgreSQL keeps the deleted rows for {name}. {remedy}.")
            time.sleep(_POLL_SECONDS)

    def _moves_or_is_ended(self, session: Session) -> bool:
        """The session of a process that was cut off can stay open for good, and would stop every later scrub too."""
        if self._stalls.seconds_of(session) < postgres_waits.STALL_SECONDS or session.blocked_by:
            return True
        is_ended = end_session(self._connection, session)
        if is_ended:
            log.warning("%s was silent and kept erased rows in the files, so its session was ended.", session)
        return is_ended


def _statements_to_stop_sampling(connection: _Connection) -> list[tuple[str, Composed]]:
    """Each statement comes with the table that it changes."""
    alter = SQL("ALTER TABLE {} ALTER {} SET STATISTICS 0")
    columns = connection.execute(_SAMPLED_TEXT, (_UNSAMPLED,)).fetchall()
    return [(table, alter.format(Identifier(table), Identifier(column))) for table, column in columns]


@contextmanager
def _lock_timeout(connection: _Connection) -> Iterator[None]:
    connection.execute(SQL("SET lock_timeout = {}").format(Literal(_LOCK_TIMEOUT)))
    try:
        yield
    finally:
        if not connection.closed:
            connection.execute("RESET lock_timeout")
