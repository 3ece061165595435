"""Opening the server's port, and configuring Uvicorn."""

import socket

import uvicorn

from pinpack.core.errors import InvalidInput
from pinpack.core.hosts import is_loopback
from pinpack.server.app import create_app
from pinpack.server.auth import has_api_keys
from pinpack.store import Store

# This is longer than a call of `changes` may wait, so that such a call ends by itself.
_GRACE_SECONDS = 35
_KEEP_ALIVE_SECONDS = 75


def listen(store: Store, host: str, port: int) -> socket.socket:
    if not is_loopback(host) and not has_api_keys(store):
        raise InvalidInput(
            f"Without keys, anyone who reached {host} would own the store. Make one with `pinpack keys create`, "
            "or leave --host out."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InvalidInput(f"Can't listen on {host} port {port}: {error}. Give another --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit this option.
    return listener


def server_for(store: Store) -> uvicorn.Server:
    """On SIGTERM or SIGINT the server takes no new calls, and finishes those under way."""
    config = uvicorn.Config(
        create_app(store),
        log_level="warning",
        access_log=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        proxy_headers=False,
        ws="none",
    )
    return uvicorn.Server(config)
