"""Calls between the processes of one store, over a Unix socket: length-prefixed MessagePack, never pickle."""

import logging
import os
import socket
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from pinpack.core.errors import StoreError
from pinpack.core.hashing import digest

T = TypeVar("T")
OnSilence = Callable[[], None] | None
"""Called after each silence, to raise or to let the transfer go on. With None, a silence raises TimeoutError."""

SOCKET_FILE = "index.sock"

# A socket's path may have 108 bytes on Linux, and 104 on macOS.
_LONGEST_PATH_BYTES = 100
_LONGEST_TEMP_FOLDER_CHARS = 40
# A caller's read or write that makes no progress for this long counts as a silence.
_SILENCE_SECONDS = 0.05
_LENGTH_BYTES = 4
_MOST_READ_BYTES = 1 << 20
_MOST_WAITING_CONNECTIONS = 128
_ACCEPT_PAUSE_SECONDS = 0.01

log = logging.getLogger("pinpack")


def connect(path: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(_SILENCE_SECONDS)
        connection.connect(path)
    except BaseException:
        connection.close()
        raise
    return connection


def send(connection: socket.socket, message: bytes, on_silence: OnSilence = None) -> None:
    unsent = memoryview(len(message).to_bytes(_LENGTH_BYTES) + message)
    while unsent:
        sent_bytes = _through_silences(partial(connection.send, unsent), on_silence)
        unsent = unsent[sent_bytes:]


def receive(connection: socket.socket, on_silence: OnSilence = None) -> bytes:
    size = int.from_bytes(_read_exactly(connection, _LENGTH_BYTES, on_silence))
    return _read_exactly(connection, size, on_silence)


def _read_exactly(connection: socket.socket, size: int, on_silence: OnSilence) -> bytes:
    parts = []
    while size:
        part = _through_silences(partial(connection.recv, min(size, _MOST_READ_BYTES)), on_silence)
        if not part:
            raise ConnectionResetError
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def _through_silences(transfer: Callable[[], T], on_silence: OnSilence) -> T:
    while True:
        try:
            return transfer()
        except TimeoutError:
            if on_silence is None:
                raise
        on_silence()


class Listener:
    """A listener serves each connection on a thread of its own. If `answer` returns None, the listener hangs up."""

    def __init__(self, folder: Path, answer: Callable[[bytes], bytes | None]) -> None:
        self._answer = answer
        self._socket = socket.socket(socket.AF_UNIX)
        self._connections: set[socket.socket] = set()
        self._is_closing = False
        try:
            self.path = self._bind(folder / SOCKET_FILE)
        except OSError as error:  # The path is too long, or the file system has no sockets.
            log.debug("The socket goes in a private folder, and not in the store's: %s.", type(error).__name__)
            self.path = self._bind(_private_folder() / f"{digest(str(folder)).hex()}.sock")
        self._socket.listen(_MOST_WAITING_CONNECTIONS)
        self._acceptor = threading.Thread(target=self._accept, name="pinpack-listen", daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        self._is_closing = True
        # Linux wakes accept() on a shutdown; macOS only on a connection.
        with _best_effort("wake the listener"), socket.socket(socket.AF_UNIX) as knock:
            knock.connect(str(self.path))
        with _best_effort("shut the listener down"):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._acceptor.join(timeout=1)
        self.path.unlink(missing_ok=True)
        for connection in list(self._connections):
            with _best_effort("shut a connection down"):
                connection.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def abandon(self) -> None:
        """Let go of the parent's sockets in a forked child, without disturbing the parent's use of them."""
        for connection in (self._socket, *self._connections):
            with _best_effort("close an inherited socket"):
                os.close(connection.detach())

    def _bind(self, path: Path) -> Path:
        if len(os.fsencode(path)) > _LONGEST_PATH_BYTES:
            raise OSError(f"the socket path {path} is too long")
        path.unlink(missing_ok=True)
        self._socket.bind(str(path))
        return path

    def _accept(self) -> None:
        while not self._is_closing:
            try:
                connection, _ = self._socket.accept()
            except OSError as error:
                log.debug("The index's socket accepted no connection: %s", error)
                time.sleep(_ACCEPT_PAUSE_SECONDS)
                continue
            self._connections.add(connection)
            threading.Thread(target=self._serve, args=(connection,), name="pinpack-serve", daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, _best_effort("go on serving a connection"):
            while not self._is_closing:
                reply = self._answer(receive(connection))
                if reply is None:
                    break
                send(connection, reply)
        self._connections.discard(connection)


def _private_folder() -> Path:
    """A folder with a short path that only this user can enter."""
    base = tempfile.gettempdir()
    if len(base) >= _LONGEST_TEMP_FOLDER_CHARS:
        base = "/tmp"
    folder = Path(base, f"pinpack-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    is_open_to_others = status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or is_open_to_others:
        raise StoreError(f"{folder} is open to other users. Remove it, or move the store to a shorter path.")
    return folder


@contextmanager
def _best_effort(action: str) -> Iterator[None]:
    """Log an OSError and go on. Such errors are routine here, since a peer may hang up or die at any time."""
    try:
        yield
    except OSError as error:
        log.debug("Could not %s: %r", action, error)
