"""The sessions of a PostgreSQL server, as another connection sees them: who works, who waits, and who is silent."""

import logging
import os
import socket
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import psycopg

log = logging.getLogger("pinpack")

_NAME_PREFIX = "pinpack pid "
# A role sees the pid, the name, the role and the locks of every session, but only of its own what they are doing.
_SESSIONS = """
    SELECT pid, application_name, coalesce(usename::text, ''), state IS NOT NULL, coalesce(wait_event, ''),
        state_change::text, extract(epoch FROM clock_timestamp() - state_change)::float8,
        CASE WHEN pid IN (SELECT pid FROM pg_locks WHERE NOT granted) THEN pg_blocking_pids(pid) ELSE '{}' END
    FROM pg_stat_activity
"""


class Session(NamedTuple):
    pid: int
    """That of the server's process for this session."""
    name: str = ""
    role: str = ""
    is_visible: bool = False
    """Whether this role may see the next three fields."""
    wait_event: str = ""
    changed_at: str | None = None
    """When it last began or ended a statement."""
    unchanged_seconds: float | None = None
    blocked_by: Iterable[int] = ()

    def __str__(self) -> str:
        if not self.pid:
            return "a prepared transaction (see pg_prepared_xacts)"
        return f"{self.name or 'an unnamed client'} (role {self.role}, PostgreSQL session {self.pid})"

    @property
    def is_pinpack(self) -> bool:
        return self.name.startswith(_NAME_PREFIX)

    @property
    def waits_for_client(self) -> bool:
        return self.wait_event in ("ClientRead", "ClientWrite")

    @property
    def waits_for_standby(self) -> bool:
        return self.wait_event == "SyncRep"

    @property
    def is_working(self) -> bool:
        return self.is_visible and not (self.waits_for_client or self.waits_for_standby or self.blocked_by)

    @property
    def silent_seconds(self) -> float:
        """How long its client is known to have sent nothing."""
        return (self.unchanged_seconds or 0) if self.wait_event == "ClientRead" else 0


Sessions = Mapping[int, Session]


class Stalls:
    """For how long each session has shown no progress, over several looks at the server."""

    def __init__(self) -> None:
        self._unchanged_since: dict[int, tuple[str | None, float]] = {}

    def seconds_of(self, session: Session) -> float:
        now = time.monotonic()
        changed_at, since = self._unchanged_since.get(session.pid, (session.changed_at, now))
        if session.is_working or changed_at != session.changed_at:
            since = now
        self._unchanged_since[session.pid] = session.changed_at, since
        return max(now - since, session.silent_seconds)


def application_name(given: str | None) -> str:
    """The name by which this process's sessions are known to others. PostgreSQL keeps the first 63 characters."""
    name = f"{_NAME_PREFIX}{os.getpid()} on {socket.gethostname()}"
    return f"{name}, {given}" if given else name


def read_sessions(connection: psycopg.Connection[Any]) -> Sessions:
    return {row[0]: Session._make(row) for row in connection.execute(_SESSIONS).fetchall()}


def holders_of(session: Session, sessions: Sessions) -> list[Session]:
    """The sessions at the front of the queues in which `session` waits for a lock."""
    seen = {session.pid}
    pending = list(session.blocked_by)
    holders = []
    while pending:
        pid = pending.pop()
        if pid in seen:
            continue
        seen.add(pid)
        blocker = sessions.get(pid, Session(pid))
        pending += blocker.blocked_by
        if not blocker.blocked_by:
            holders.append(blocker)
    return holders


def end_session(connection: psycopg.Connection[Any], session: Session) -> bool:
    """End a session of Pinpack's, unless it has moved since it was seen. That undoes only what it had not committed.

    A commit that waits for a standby is spared: it would become visible, and a retry of it would then be acknowledged
    though no standby has it.
    """
    if not session.is_pinpack:
        return False
    sql = (
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE pid = %s AND state_change = %s::timestamptz AND wait_event IS DISTINCT FROM 'SyncRep'"
    )
    try:
        return connection.execute(sql, (session.pid, session.changed_at)).fetchone() == (True,)
    except psycopg.errors.InsufficientPrivilege:
        log.debug("This role may not end the session of %s.", session)
        return False
