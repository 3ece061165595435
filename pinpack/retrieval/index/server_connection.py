"""The connection to Qdrant: its settings, its version, retries, and errors that never show the API key."""

import logging
import re
from collections.abc import Callable
from typing import ParamSpec, TypeVar
from urllib.parse import urlsplit

from pinpack.core.errors import InvalidInput, StoreError, require_extra
from pinpack.core.retry import Backoff, RetryPolicy, asked_pause_seconds
from pinpack.core.settings import QdrantSettings

with require_extra("qdrant", "An index on a Qdrant server", StoreError):
    from qdrant_client import QdrantClient
    from qdrant_client import models as models
    from qdrant_client.common.client_exceptions import QdrantException, ResourceExhaustedResponse
    from qdrant_client.http.exceptions import ApiException, ResponseHandlingException, UnexpectedResponse

P = ParamSpec("P")
T = TypeVar("T")

# The requests are checked against this version's API.
_LEAST_VERSION = (1, 19)
_TIMEOUT_SECONDS = 30
_RETRIES = RetryPolicy(first_pause_seconds=0.25, most_pauses=5, deadline_seconds=60)
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_MOST_QUOTED_CHARS = 300

log = logging.getLogger("pinpack")


class Server:
    def __init__(self, location: str | QdrantClient, settings: QdrantSettings) -> None:
        """`location` is a URL, or a client that stays its caller's to close."""
        self.shards = _parse_count("SHARDS", settings.shards, 1)
        self.replication_factor = _parse_count("REPLICATION_FACTOR", settings.replication_factor, 1)
        # Half of the copies is enough, so that writes go on when one of two is down.
        half = (self.replication_factor + 1) // 2
        self.write_consistency_factor = _parse_count(
            "WRITE_CONSISTENCY_FACTOR", settings.write_consistency_factor, half
        )
        if self.write_consistency_factor > self.replication_factor:
            raise InvalidInput(
                f"PINPACK_QDRANT_WRITE_CONSISTENCY_FACTOR is {self.write_consistency_factor}, but a shard has only "
                f"{self.replication_factor} copies. Lower it, or raise PINPACK_QDRANT_REPLICATION_FACTOR."
            )
        self._api_key = settings.api_key.strip()
        self._owns_client = isinstance(location, str)
        self._name = f"Qdrant at {location}" if self._owns_client else "Qdrant"
        self.client = _connect(location, self._api_key) if isinstance(location, str) else location

    def require_version(self) -> None:
        try:
            version = self.call(self.client.info).version
        except LookupError as error:
            raise StoreError(f"{error}. Check that this is the URL of Qdrant's REST port.") from None
        major_and_minor = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
        if major_and_minor < _LEAST_VERSION:
            raise StoreError(
                f"{self._name} has version {version}, which is too old. "
                f"Upgrade it to {_LEAST_VERSION[0]}.{_LEAST_VERSION[1]} or later."
            )

    def call(self, request: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> T:
        """Make a request that is safe to repeat. A missing collection or point raises LookupError."""
        backoff = Backoff(_RETRIES)
        while True:
            try:
                return request(*arguments, **options)
            except (ApiException, QdrantException) as error:
                status = error.status_code if isinstance(error, UnexpectedResponse) else None
                cause = self._describe(error)
                asked_seconds = _asked_pause_seconds(error)
            # Errors are raised out here, so that no traceback carries the server's words, which might repeat the key.
            self._require_transient(status, cause)
            if not backoff.pause(asked_seconds):
                raise StoreError(
                    f"{self._name} failed {backoff.pauses + 1} times ({cause}). Check that it is running, and "
                    "try again. No acknowledged write is lost."
                )
            log.debug("A request to %s is tried again (status %s).", self._name, status)

    def close(self) -> None:
        if self._owns_client:
            self.client.close()

    def _require_transient(self, status: int | None, cause: str) -> None:
        """Raise the error for a status that another try won't mend. None stands for a request that got no answer."""
        if status is None or status in _TRANSIENT_STATUSES:
            return
        if status == 404:
            raise LookupError(f"{self._name} answered {cause}")
        if status in (401, 403):
            raise StoreError(
                f"{self._name} refused access ({cause}). Set PINPACK_QDRANT_API_KEY to a key that may manage "
                "collections."
            )
        raise StoreError(f"{self._name} refused a request ({cause}). Check its settings and its log.")

    def _describe(self, error: Exception) -> str:
        if isinstance(error, UnexpectedResponse):
            text = f"{error.status_code} {error.content.decode(errors='replace')}"
        elif isinstance(error, ResponseHandlingException):
            text = str(error.source)
        else:
            text = str(error)
        if self._api_key:
            text = text.replace(self._api_key, "***")
        return " ".join(text.split())[:_MOST_QUOTED_CHARS]


def _asked_pause_seconds(error: Exception) -> float:
    if isinstance(error, ResourceExhaustedResponse):
        return error.retry_after_s
    return asked_pause_seconds(error.headers.get("retry-after")) if isinstance(error, UnexpectedResponse) else 0


def _is_plain_url(url: str) -> bool:
    """Whether this is an HTTP URL with no place for a secret, so that messages may show it."""
    if re.search(r"[^!-~]|[@?#]", url):
        return False
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname) and port != 0


def _connect(url: str, key: str) -> QdrantClient:
    if not _is_plain_url(url):
        raise InvalidInput(
            "The index must be the URL of a Qdrant server, such as http://localhost:6333, without credentials. "
            "Put its key in PINPACK_QDRANT_API_KEY."
        )
    if not re.fullmatch("[ -~]*", key):
        raise InvalidInput(
            "PINPACK_QDRANT_API_KEY holds a line break or a character that is not ASCII. Set it to the key alone."
        )
    # The key goes as a header, since `api_key` warns about plain HTTP, which is usual inside a private network.
    headers = {"api-key": key} if key else None
    return QdrantClient(url=url, headers=headers, timeout=_TIMEOUT_SECONDS, check_compatibility=False)


def _parse_count(name: str, setting: str, default: int) -> int:
    value = setting.strip() or str(default)
    if not re.fullmatch("[1-9][0-9]{0,3}", value):
        raise InvalidInput(f"PINPACK_QDRANT_{name} is {value!r}. Set it to a whole number from 1 to 9999.")
    return int(value)
