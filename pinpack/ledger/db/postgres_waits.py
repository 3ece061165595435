"""Telling a slow answer of PostgreSQL from one that will never come.

A time limit on statements can't do that: a rewrite of the tables takes minutes, and a lost packet takes forever. So
when an answer is late, a second connection looks at what the server is doing about it.
"""

import logging
import select
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import psycopg

from pinpack.core.waiting import is_prompt
from pinpack.ledger.db.postgres_sessions import Session, Sessions, Stalls, end_session, holders_of, read_sessions

log = logging.getLogger("pinpack")

LOOK_SECONDS = 0.5
"""How late an answer is at the first look, and the time between looks."""
LOST_SECONDS = 3.0
"""A connection is lost if the server and this process have both waited this long for the other."""
STALL_SECONDS = 10.0
"""How long a statement waits without any sign of progress."""
PROMPT_STALL_SECONDS = 2.0
"""The same for work that a pack can do without, and after a first stall."""
LONGEST_LOCK_WAIT_SECONDS = 600.0
"""How long it waits for a lock whose holder makes progress."""


class GaveUp(psycopg.OperationalError):
    """Waiting has ended. The message gives the cause, and `remedy` what to do."""

    def __init__(self, cause: str, remedy: str = "Check the server and the network") -> None:
        super().__init__(cause)
        self.remedy = remedy


class HolderStalled(GaveUp):
    def __init__(self, holder: Session) -> None:
        if holder.waits_for_standby:
            super().__init__(f"{holder} holds a lock until a standby confirms its commit", "Bring a standby back")
        else:
            super().__init__(f"{holder} holds a lock and shows no progress", "Resume it or end it")


class NoAnswer(GaveUp):
    """The server answers on no connection."""


class ConnectionLost(GaveUp):
    """One connection carries nothing any more. A new one may work."""


class _Look(NamedTuple):
    began_at: float
    ended_at: float
    sessions: Sessions | None = None
    """None if the server could not be asked."""
    timed_out: bool = False


class Observer:
    """Looks at the server for all the waiting threads of a process, so that they share one more connection."""

    def __init__(self, connect: Callable[[], AbstractContextManager[psycopg.Connection[Any]]]) -> None:
        self._connect = connect
        self._lock = threading.Lock()
        self._latest: _Look | None = None

    def look(self) -> _Look:
        with self._lock:
            if self._latest is None or time.monotonic() - self._latest.ended_at > LOOK_SECONDS / 2:
                self._latest = self._look_now()
            return self._latest

    def end(self, sessions: list[Session]) -> bool:
        """End these sessions in order, and return whether the last was ended."""
        try:
            with self._connect() as connection:
                ended = [end_session(connection, session) for session in sessions]
        except psycopg.Error as error:
            log.debug("The session of %s could not be ended: %s", sessions[-1], error)
            return False
        return ended[-1]

    def _look_now(self) -> _Look:
        began_at = time.monotonic()
        try:
            with self._connect() as connection:
                sessions = read_sessions(connection)
        except psycopg.Error as error:
            log.debug("PostgreSQL can't be asked why an answer is late: %s", error)
            timed_out = isinstance(error, psycopg.errors.ConnectionTimeout | ConnectionLost)
            return _Look(began_at, time.monotonic(), timed_out=timed_out)
        return _Look(began_at, time.monotonic(), sessions)


class Silence:
    """A stretch of time in which a connection waits for the server, and no byte moves."""

    def __init__(self, observer: Observer | None, own: Session, socket: int) -> None:
        """Without an observer, the statement must be one that is always answered at once."""
        self._observer = observer
        self._own = own
        self._socket = socket
        self._began_at = self._looked_at = self._explained_at = time.monotonic()
        self._stalls = Stalls()
        self._has_met_stall = False

    def check(self) -> None:
        """Raise `GaveUp` if there is no point in waiting on."""
        if self._observer is None:
            if time.monotonic() - self._began_at > LOST_SECONDS:
                raise ConnectionLost("it doesn't answer")
            return
        if time.monotonic() - self._looked_at < LOOK_SECONDS:
            return
        look = self._observer.look()
        self._looked_at = time.monotonic()
        if look.began_at < self._began_at or self._has_answer():
            return
        if look.sessions is not None:
            self._judge(self._observer, look.sessions, look.began_at - self._began_at)
            self._explained_at = look.began_at
        elif look.timed_out or self._looked_at - self._explained_at > STALL_SECONDS:
            raise NoAnswer("it doesn't answer")

    def _has_answer(self) -> bool:
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(0))

    def _judge(self, observer: Observer, sessions: Sessions, waited_seconds: float) -> None:
        own = sessions.get(self._own.pid)
        if own is None or own.name != self._own.name:  # After a failover, the pid may be that of a stranger.
            raise ConnectionLost("the connection was lost")
        try:
            if own.waits_for_client and waited_seconds > LOST_SECONDS:
                raise ConnectionLost("the connection was lost")
            if own.waits_for_standby and self._stalls.seconds_of(own) > STALL_SECONDS:
                raise GaveUp("no synchronous standby confirms the commit", "Bring a standby back")
            for holder in holders_of(own, sessions):
                self._judge_holder(observer, holder, sessions, waited_seconds)
        except GaveUp:
            # The server wouldn't notice that the client has gone, so the session would keep its locks and its place.
            observer.end([own])
            raise

    def _judge_holder(self, observer: Observer, holder: Session, sessions: Sessions, waited_seconds: float) -> None:
        stalled_seconds = self._stalls.seconds_of(holder)
        if stalled_seconds > STALL_SECONDS and not self._has_met_stall:
            self._has_met_stall = True
            self._end_holder(observer, holder, sessions)
        elif stalled_seconds > PROMPT_STALL_SECONDS and (self._has_met_stall or is_prompt()):
            # One stall is all that a statement waits out, however many stalled processes are queued before it.
            raise HolderStalled(holder)
        elif waited_seconds > LONGEST_LOCK_WAIT_SECONDS:
            raise GaveUp(f"{holder} still holds a lock after {waited_seconds:.0f} s", "Let it finish, or end it")

    def _end_holder(self, observer: Observer, holder: Session, sessions: Sessions) -> None:
        """End the holder's session, if this role may. The next look shows whether that has freed the lock."""
        # The other threads of its process would get the lock next, and stall in turn.
        queued = []
        if holder.name != self._own.name:
            queued = [other for other in sessions.values() if other.blocked_by and other.name == holder.name]
        if observer.end([*queued, holder]):
            log.warning("%s held a lock while it was suspended or cut off, so its session was ended.", holder)
        self._looked_at = time.monotonic()
