"""A run's own look at PostgreSQL: where it listens, and which process holds a write lock."""

import logging
import re
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import psycopg

from pinpack.backends.postgres import schema_of_space
from pinpack.core.errors import StoreError
from pinpack.core.hashing import opaque_id
from pinpack.evals.coordination.events import Lock

log = logging.getLogger("pinpack")

_HOLDER_OF_ADVISORY_LOCK = (
    "SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid) "
    "WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32) | objid::bigint = %s"
)
_PID_IN_NAME = re.compile(r"pinpack pid (\d+)")


class Postgres:
    def __init__(self, store: str, space_id: str = "") -> None:
        self._address, _, query = store.partition("?")
        self._options = dict(parse_qsl(query))
        schema = schema_of_space(self._options.get("schema", "pinpack"), space_id)
        self._lock_ids: dict[Lock, int] = {"ledger": opaque_id(schema), "journal": opaque_id(f"{schema}_journal")}
        self._connection = self._connect()
        info = self._connection.info
        self.host = info.hostaddr or info.host
        self.port = info.port

    def store_through(self, proxy_port: int) -> str:
        """The store's URL by way of a proxy on loopback. The host's name stays, since TLS checks it."""
        return self._url(self._options | {"hostaddr": "127.0.0.1", "port": str(proxy_port)})

    def holder(self, lock: Lock) -> int | None:
        """The id of the process that holds a write lock just now, as the name of its session gives it."""
        if lock not in self._lock_ids:
            return None
        try:
            if self._connection.closed:
                self._connection = self._connect()
            row = self._connection.execute(_HOLDER_OF_ADVISORY_LOCK, (self._lock_ids[lock],)).fetchone()
        except (psycopg.Error, StoreError) as error:
            log.debug("PostgreSQL's locks can't be listed, as during its restart: %s", error)
            return None
        found = _PID_IN_NAME.match(row[0]) if row else None
        return int(found[1]) if found else None

    def close(self) -> None:
        self._connection.close()

    def _connect(self) -> psycopg.Connection[Any]:
        options = {name: value for name, value in self._options.items() if name != "schema"}
        try:
            return psycopg.connect(self._url(options), autocommit=True, connect_timeout=5)
        except psycopg.Error as error:
            raise StoreError(f"PostgreSQL can't be reached: {error}. Check the server.") from error

    def _url(self, options: dict[str, str]) -> str:
        return f"{self._address}?{urlencode(options, quote_via=quote)}".removesuffix("?")
