"""The pools of SQLite connections, which are all emptied before a fork.

A connection that crosses a fork believes in file locks that the child doesn't hold, which can lose writes. So a fork
waits until no connection is in use and closes them all, and both sides connect again. One lock guards all pools: a
thread may use two databases at once, and a fork that locked them one by one would deadlock with it.
"""

# The imported module has a fork hook too, which takes a lock that threads need inside transactions. Hooks run in the
# reverse order of their registration, so importing it first makes it run after the wait below.
import concurrent.futures.thread  # noqa: F401
import os
import sqlite3
import threading
import weakref

from pinpack.core.errors import StoreError, store_closed

# While a fork waits, each new use is held back for this long, so that a busy process comes to rest. It is not held
# back for good, because a transaction that the fork waits for may depend on it.
_HOLD_BACK_SECONDS = 0.05


class Connection(sqlite3.Connection):
    inode: int | None
    """That of the file which was opened. It shows when the path has come to name another file."""


class Pool:
    """The connections to one database that are not in use, and the threads that use the others."""

    def __init__(self) -> None:
        self._idle: list[Connection] = []
        self._users: list[int] = []
        self._is_closed = False
        with _pools.changed:
            _pools.members.add(self)

    def take(self) -> Connection | None:
        """Begin a use, which `give_back` must end. None means that the caller has to connect."""
        with _pools.changed:
            _pools.changed.wait_for(lambda: not _pools.forking_threads, _HOLD_BACK_SECONDS)
            if self._is_closed:
                raise store_closed()
            if _pools.has_inherited_connection:
                raise StoreError(
                    "This process was forked from inside a call on a store, so it can't safely use SQLite. "
                    "Fork outside the call, or start the process with the method 'spawn'."
                )
            self._users.append(threading.get_ident())
            return self._idle.pop() if self._idle else None

    def give_back(self, connection: Connection | None, user: int) -> None:
        """`user` is the thread that called `take`."""
        with _pools.changed:
            if connection:
                self._idle.append(connection)
            self._users.remove(user)
            _pools.changed.notify_all()

    def close(self) -> None:
        """Wait until no connection is in use, and close them all."""
        with _pools.changed:
            self._is_closed = True
            if not _pools.has_inherited_connection:
                _pools.changed.wait_for(lambda: not self._users)
                self._close_idle()

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()


class _Pools:
    """All pools of this process."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.members: weakref.WeakSet[Pool] = weakref.WeakSet()
        self.forking_threads: set[int] = set()
        self.has_inherited_connection = False

    def before_fork(self) -> None:
        self.changed.acquire()
        self.forking_threads.add(threading.get_ident())
        # A thread that forks inside a transaction, as a caller's tokenizer may, must not wait for itself.
        self.changed.wait_for(lambda: self._users() <= self.forking_threads)
        for pool in self.members:
            pool._close_idle()

    def after_fork_in_parent(self) -> None:
        self.forking_threads.discard(threading.get_ident())
        self.changed.notify_all()
        self.changed.release()

    def after_fork_in_child(self) -> None:
        self.changed = threading.Condition()
        self.forking_threads.clear()
        self.has_inherited_connection |= bool(self._users())

    def _users(self) -> set[int]:
        return {user for pool in self.members for user in pool._users}


_pools = _Pools()
os.register_at_fork(
    before=_pools.before_fork, after_in_parent=_pools.after_fork_in_parent, after_in_child=_pools.after_fork_in_child
)
