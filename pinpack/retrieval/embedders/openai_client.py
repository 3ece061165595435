"""Requests to an OpenAI-compatible API. Its URL and its key are secrets, which no message or log line shows."""

import logging
import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, Self
from urllib.parse import urlsplit

import msgspec

from pinpack.core.errors import ModelError
from pinpack.core.retry import Backoff, RetryPolicy, asked_pause_seconds
from pinpack.core.settings import EndpointSettings

if TYPE_CHECKING:
    import ssl

    import httpx

_RETRIES = RetryPolicy(first_pause_seconds=0.25, most_pauses=4)
_SHORTEST_TRY_SECONDS = 0.001
_LONGEST_TIMEOUT_SECONDS = 3600
# Servers don't agree on the status for a request that is too large, or has an option that they lack.
_REFUSAL_STATUSES = (400, 413, 422)
# These, and every status from 500 up, are worth another try.
_BUSY_STATUSES = (408, 429)
# With these, the request's content is not at fault.
_OUTAGE_STATUSES = (*_BUSY_STATUSES, 502, 503, 504)
# llama.cpp says this with the status 500.
_TOO_LARGE = re.compile(r"\btoo (?:large|long)\b", re.IGNORECASE)
_ACCESS_STATUSES = (401, 403)
_MOST_ERROR_BYTES = 65_536
_MOST_QUOTED_CHARS = 200

log = logging.getLogger("pinpack")


class ApiFailure(Exception):
    """A request failed.

    `trouble` continues a sentence that begins "The endpoint". `general` says that any other request would fail too.
    """

    def __init__(self, trouble: str, remedy: str, *, general: bool = False) -> None:
        super().__init__(f"{trouble}. {remedy}.")
        self.general = general


class RequestRefused(ApiFailure):
    """The server objects to the size or the options of this request."""


class Unanswered(ApiFailure):
    """The server is away or busy, and says nothing against this request."""


class _TransientFailure(NamedTuple):
    """The outcome of a try that is worth repeating."""

    trouble: str
    retry_after_seconds: float = 0
    is_unreachable: bool = False
    is_outage: bool = True


@dataclass(frozen=True)
class Api:
    prefix: str
    """The start of the names of the environment's variables: `<prefix>_URL`, `<prefix>_KEY` and `<prefix>_TIMEOUT`."""
    url: str = field(repr=False)
    key: str = field(repr=False)
    timeout_seconds: float

    @classmethod
    def configured(
        cls,
        settings: EndpointSettings,
        route: str,
        timeout_seconds: float,
        url: str | None = None,
        key: str | None = None,
    ) -> Self:
        """Take from the settings what is not given. `timeout_seconds` applies if the settings have none."""
        prefix = settings.prefix
        base_url = str(url or settings.url).strip()
        if not _is_usable_url(base_url):
            setting = "the URL" if url else f"{prefix}_URL"
            raise ModelError(
                f"Set {setting} to the endpoint's base URL, such as http://localhost:8000/v1, "
                f"and {prefix}_KEY to its key."
            )
        if key is None:
            key = settings.key
        key = str(key).strip()
        if not re.fullmatch("[ -~]*", key):
            raise ModelError(
                f"{prefix}_KEY holds a line break or a character that is not ASCII. Set it to the key alone."
            )
        return cls(prefix, _with_route(base_url, route), key, _parse_timeout(settings, timeout_seconds))

    def post(self, body: Mapping[str, object]) -> bytes:
        """Return the bytes of the answer. Transient failures are tried again, within the timeout."""
        content = msgspec.json.encode(body)
        backoff = Backoff(replace(_RETRIES, deadline_seconds=self.timeout_seconds))
        while True:
            outcome = self._try_once(content, max(backoff.seconds_left, _SHORTEST_TRY_SECONDS))
            if isinstance(outcome, bytes):
                return outcome
            if not backoff.pause(outcome.retry_after_seconds):
                remedy = f"Check the server, {self.prefix}_URL and {self.prefix}_TIMEOUT, and try again"
                failure = Unanswered if outcome.is_outage else ApiFailure
                raise failure(outcome.trouble, remedy, general=outcome.is_unreachable)
            log.debug("The endpoint at %s_URL failed, and is tried again.", self.prefix)

    def unexpected(self, trouble: str) -> ApiFailure:
        """The error for an answer that doesn't have the shape which the API specifies."""
        return ApiFailure(trouble, f"Check that {self.prefix}_URL is the base of an OpenAI-compatible API")

    def _try_once(self, content: bytes, timeout_seconds: float) -> bytes | _TransientFailure:
        import httpx

        headers = {"Content-Type": "application/json", "User-Agent": "pinpack"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        extensions = {"timeout": httpx.Timeout(timeout_seconds).as_dict()}
        try:
            request = httpx.Request("POST", self.url, content=content, headers=headers, extensions=extensions)
            transport = _transport_to(self.url)
        except (httpx.InvalidURL, ValueError, ImportError):
            # The error is not quoted, since it may repeat a proxy's URL with its password.
            remedy = f"Check {self.prefix}_URL, and the proxy that the environment names"
            raise ApiFailure("can't be addressed", remedy, general=True) from None
        try:
            with transport, closing(transport.handle_request(request)) as response:
                if response.is_success:
                    return response.read()
                return self._judge_status(response)
        except httpx.RequestError as error:
            is_unsent = isinstance(
                error,
                httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError | httpx.WriteError | httpx.WriteTimeout,
            )
            return _TransientFailure(f"didn't answer ({self._quote(str(error))})", is_unreachable=is_unsent)

    def _judge_status(self, response: "httpx.Response") -> _TransientFailure:
        """Raise the error for an unsuccessful status, unless another try may mend it."""
        status = response.status_code
        trouble = f"answered with status {status}"
        if status not in _ACCESS_STATUSES:  # The body of these may quote a part of the key.
            explanation = self._quote(_start_of_body(response))
            if explanation:
                trouble += f": {explanation}"
        if status in _REFUSAL_STATUSES or (status == 500 and _TOO_LARGE.search(trouble)):
            raise RequestRefused(trouble, "Check the model's name and options")
        if status in _BUSY_STATUSES or status >= 500:
            pause_seconds = asked_pause_seconds(response.headers.get("Retry-After"))
            return _TransientFailure(trouble, pause_seconds, is_outage=status in _OUTAGE_STATUSES)
        remedy = f"Check {self.prefix}_URL, {self.prefix}_KEY and the model's name"
        # A 403 may come from a filter on what this one request says.
        raise ApiFailure(trouble, remedy, general=status != 403)

    def _quote(self, text: str) -> str:
        """Make a foreign text fit for a message: short, on one line, and without the secrets."""
        parts = urlsplit(self.url)
        for secret in (self.key, self.url, parts.query, parts.hostname):
            if secret:
                text = text.replace(secret, "…")
        return " ".join(text.split())[:_MOST_QUOTED_CHARS]


def _transport_to(url: str) -> "httpx.HTTPTransport":
    """A bare transport, in place of an `httpx.Client`, which would log the URL.

    A transport also follows no redirect. A redirect would take the key to a host that the user didn't name.
    """
    from urllib.request import getproxies, proxy_bypass

    import httpx

    parts = urlsplit(url)
    proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    return httpx.HTTPTransport(verify=_system_tls_context(), proxy=proxy)


@cache
def _system_tls_context() -> "ssl.SSLContext":
    """Trust the system's certificates, which may include a company's own. The bundle that httpx brings does not."""
    import ssl

    return ssl.create_default_context()


def _start_of_body(response: "httpx.Response") -> str:
    import httpx

    try:
        start = next(response.iter_bytes(_MOST_ERROR_BYTES), b"")
    except httpx.RequestError as error:
        log.debug("The body of an endpoint's error can't be read: %s", type(error).__name__)
        return ""
    return start.decode(errors="replace")


def _is_usable_url(url: str) -> bool:
    if not re.fullmatch("[!-~]+", url):
        return False
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        port = parts.port
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(host) and port != 0 and parts.username is None


def _with_route(base_url: str, route: str) -> str:
    """Add the route to the URL's path, unless the user has given it already."""
    parts = urlsplit(base_url)
    path = parts.path.rstrip("/").removesuffix(route) + route
    return parts._replace(path=path).geturl()


def _parse_timeout(settings: EndpointSettings, default_seconds: float) -> float:
    try:
        seconds = float(settings.timeout or default_seconds)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= _LONGEST_TIMEOUT_SECONDS:
        raise ModelError(
            f"{settings.prefix}_TIMEOUT is {settings.timeout!r}. "
            f"Set it to a number of seconds, up to {_LONGEST_TIMEOUT_SECONDS}."
        )
    return seconds
