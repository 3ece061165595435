"""A relay on loopback between the run's processes and PostgreSQL, so that their connections can be cut."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from socketserver import ThreadingTCPServer
from typing import Any

from pinpack.evals.coordination.events import CutStyle

log = logging.getLogger("pinpack")

_BUFFER_BYTES = 2**16


class Proxy(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN  # After a cut, all processes connect at once.

    def __init__(self, host: str, port: int) -> None:
        """Relay to PostgreSQL at `host`, which may be the folder of its Unix socket, until `close`."""
        super().__init__(("127.0.0.1", 0), self._relay)  # type: ignore[arg-type]
        self.port = self.server_address[1]
        self._upstream = host, port
        self._clients: set[socket.socket] = set()
        self._is_refusing = False
        self._is_flowing = threading.Event()
        self._is_flowing.set()
        threading.Thread(target=self.serve_forever, name="pinpack-proxy", daemon=True).start()

    @contextmanager
    def cut(self, style: CutStyle) -> Iterator[None]:
        """A reset closes every connection, old or new. A silent cut keeps them open, and holds back what they send."""
        if style == "silent":
            self._is_flowing.clear()
        else:
            self._hang_up()
        try:
            yield
        finally:
            self._is_refusing = False
            self._is_flowing.set()

    def close(self) -> None:
        self._hang_up()
        self.shutdown()
        self.server_close()

    def _hang_up(self) -> None:
        self._is_refusing = True
        for client in list(self._clients):
            _shut(client)

    def _relay(self, client: socket.socket, *_: Any) -> None:
        self._clients.add(client)
        try:
            if self._is_refusing:
                return
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._connect() as server:
                answers = threading.Thread(target=self._pump, args=(server, client), daemon=True)
                answers.start()
                self._pump(client, server)
                answers.join()
        except OSError as error:
            log.debug("A connection to PostgreSQL can't be relayed: %s", error)
        finally:
            self._clients.remove(client)

    def _connect(self) -> socket.socket:
        host, port = self._upstream
        if not host.startswith("/"):
            server = socket.create_connection((host, port))
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return server
        server = socket.socket(socket.AF_UNIX)
        try:
            server.connect(f"{host}/.s.PGSQL.{port}")
        except OSError:
            server.close()
            raise
        return server

    def _pump(self, source: socket.socket, sink: socket.socket) -> None:
        try:
            while True:
                data = source.recv(_BUFFER_BYTES)
                self._is_flowing.wait()  # A silent cut holds back the end of a connection too.
                if not data:
                    break
                sink.sendall(data)
        except OSError as error:
            log.debug("A relayed connection has broken: %s", error)
        _shut(sink)


def _shut(connection: socket.socket) -> None:
    """Unlike closing it, this wakes the thread that reads the connection."""
    try:
        connection.shutdown(socket.SHUT_RDWR)
    except OSError as error:
        log.debug("A relayed connection had ended already: %s", error)
