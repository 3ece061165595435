"""The way from any process to the one that holds a store's index."""

import logging
import os
import socket
from pathlib import Path

from pinpack.core.processes import lock_holders
from pinpack.core.waiting import Wait, Watch
from pinpack.retrieval.ipc.unix_socket import SOCKET_FILE, connect, receive, send

LOCK_FILE = "index.lock"
PING = b""
"""The holder answers this request with the same bytes, to show that it is awake."""
GUEST_CALL = b"guest "
"""A request that begins with this is a whole call of the store, in JSON. Any other is a call of the retriever."""

log = logging.getLogger("pinpack")


class HolderLink:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._idle_connections: list[socket.socket] = []
        self._answered_pings = 0
        # A busy holder answers pings, or uses CPU time in native code that keeps the GIL. A stalled one does neither.
        self.watch = Watch(f"the index in {folder}", lambda: lock_holders(folder / LOCK_FILE), self._ping)

    def ask(self, request: bytes, wait: Wait) -> bytes:
        """Raises OSError if there is no holder, or it hangs up."""
        try:
            connection = self._idle_connections.pop()
        except IndexError:
            connection = self._connect()
        try:
            send(connection, request, wait.check)
            reply = receive(connection, wait.check)
        except BaseException:
            connection.close()
            raise
        self.watch.reset()
        self._idle_connections.append(connection)
        return reply

    def close(self) -> None:
        while self._idle_connections:
            self._idle_connections.pop().close()

    def _ping(self) -> int:
        """Ask the holder for a sign of life, and return how many it has given."""
        try:
            with self._connect() as probe:
                send(probe, PING)
                receive(probe)
            self._answered_pings += 1
        except OSError as error:
            log.debug("The index's holder has not answered a ping: %r", error)
        return self._answered_pings

    def _connect(self) -> socket.socket:
        first_line, _, _ = (self._folder / LOCK_FILE).read_bytes().partition(b"\n")
        path = os.fsdecode(first_line)
        if not path or path.endswith(SOCKET_FILE):
            # The socket is in the store's folder, which the holder may know by another path, as in a container.
            path = str(self._folder / SOCKET_FILE)
        return connect(path)
