"""A TCP relay on loopback, which stands for a network that fails."""

import selectors
import socket
import threading
from contextlib import contextmanager, suppress


class Relay:
    def __init__(self, listener, target_port):
        self.port = listener.getsockname()[1]
        self.target_port = target_port
        self.is_silent = False
        """While this is set, a connection that is used loses all from then on, even its end."""
        self.silence_after = None
        """The connection that next carries these bytes delivers them, and then goes silent."""
        self.is_over = False
        self._listener = listener
        self._peers = {}
        self._silent = set()
        self._selector = selectors.DefaultSelector()
        self._selector.register(listener, selectors.EVENT_READ)

    def url_for(self, url):
        return url.replace(f":{self.target_port}/", f":{self.port}/")

    def silence_open_connections(self):
        self._silent.update(list(self._peers))

    def cut(self):
        for end in list(self._peers):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def run(self):
        while not self.is_over:
            for key, _ in self._selector.select(0.02):
                if key.fileobj is self._listener:
                    self._accept()
                else:
                    self._forward(key.fileobj)
        self._selector.close()
        for end in self._peers:
            end.close()

    def _accept(self):
        client, _ = self._listener.accept()
        server = socket.create_connection(("127.0.0.1", self.target_port))
        self._peers |= {client: server, server: client}
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(end, selectors.EVENT_READ)

    def _forward(self, end):
        peer = self._peers[end]
        data = b""
        with suppress(OSError):
            data = end.recv(65536)
        if not data:
            self._selector.unregister(end)
        if self.is_silent:
            self._silent.update((end, peer))
        if end in self._silent:
            return
        if self.silence_after and self.silence_after in data:
            self.silence_after = None
            self._silent.update((end, peer))
        with suppress(OSError):
            if data:
                peer.sendall(data)
            else:
                peer.shutdown(socket.SHUT_RDWR)


@contextmanager
def relay_to(port):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay = Relay(listener, port)
        thread = threading.Thread(target=relay.run)
        thread.start()
        try:
            yield relay
        finally:
            relay.is_over = True
            thread.join()
