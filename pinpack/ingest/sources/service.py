"""Requests to a web service: with a token that goes to no other host, and with the pauses that the service asks for."""

import re
import time
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, Protocol

import httpx

from pinpack.core import times
from pinpack.core.errors import InvalidInput
from pinpack.core.hosts import is_loopback
from pinpack.core.retry import Backoff, RetryPolicy
from pinpack.core.validation import one_line
from pinpack.ingest.formats import limits
from pinpack.ingest.sources.protocol import Context, SourceError, Stopped

# A service that asks for a longer pause ends the run, and the next run after that time resumes it.
RETRIES = RetryPolicy(first_pause_seconds=1, longest_pause_seconds=30, most_pauses=5, deadline_seconds=180)
_TIMEOUT_SECONDS = 60
_LONGEST_WAIT = timedelta(days=1)
_PASSING_STATUSES = {429, 500, 502, 503, 504}
_LONGEST_REASON_CHARS = 300


class Refused(SourceError):
    """The service has answered, and trying again won't change the answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Failing(SourceError):
    """The service has answered each try of one request with an error of its own."""


class Token(Protocol):
    def value(self) -> str: ...

    def renew(self) -> bool:
        """The service has refused the value. Return whether there is another to try."""


class FixedToken:
    def __init__(self, variable: str, context: Context) -> None:
        self._value = context.secrets.from_variable(variable).strip()
        if not re.fullmatch(r"[!-~]+", self._value):
            raise InvalidInput(f"The variable {variable} holds more than a token. Set it to the token alone.")

    def value(self) -> str:
        return self._value

    def renew(self) -> bool:
        return False


def check_url(url: str, name: str) -> None:
    """No error repeats the URL, since it may hold a secret."""
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        raise InvalidInput(f"{name} is not a URL.") from None
    if parsed.userinfo or parsed.query:
        raise InvalidInput(f"{name} has a user, a password or a query in it. Secrets come from variables.")
    if not parsed.host or not (parsed.scheme == "https" or (parsed.scheme == "http" and is_loopback(parsed.host))):
        raise InvalidInput(f"{name} must begin with https://, since a token is sent there.")


class Service:
    def __init__(
        self,
        name: str,
        base_url: str,
        token: Token | None,
        context: Context,
        *,
        headers: Mapping[str, str] | None = None,
        file_domains: tuple[str, ...] = (),
        is_throttled: Callable[[httpx.Response], bool] = lambda response: False,
        throttled_seconds: float = 0,
    ) -> None:
        """`file_domains` get the token too. `is_throttled` knows a refusal that is only for too many requests.

        `throttled_seconds` is the pause after such a refusal, if the answer names none.
        """
        self._throttled_seconds = throttled_seconds
        self._name = name
        self._token = token
        self._context = context
        self._file_domains = file_domains
        self._is_throttled = is_throttled
        self._client = httpx.Client(base_url=base_url, headers=headers, timeout=_TIMEOUT_SECONDS)

    def close(self) -> None:
        self._client.close()

    def get(self, url: str, **parameters: Any) -> httpx.Response:
        """`url` is below the base URL, or is whole. Parameters that are None are left out."""
        given = {name: value for name, value in parameters.items() if value is not None}
        return self._answer(lambda: self._client.build_request("GET", url, params=given or None))

    def post(self, url: str, form: Mapping[str, str]) -> httpx.Response:
        return self._answer(lambda: self._client.build_request("POST", url, data=form))

    def json_of(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise SourceError(f"{self._name} answered {response.url.path} with no JSON. Check its URL.") from None

    def _answer(self, build_request: Callable[[], httpx.Request]) -> httpx.Response:
        backoff = Backoff(RETRIES, self._context.stop.wait)
        may_renew = True
        while not self._context.stop.is_set():
            asked_seconds = 0.0
            error_type = SourceError
            try:
                response = self._send(build_request())
            except httpx.HTTPError as error:
                cause = f"{self._name} can't be reached ({type(error).__name__}: {error})"
            else:
                if response.is_success:
                    return response
                if response.status_code == 401 and may_renew and self._token and self._token.renew():
                    may_renew = False
                    continue
                cause = self._cause(response)
                if response.status_code == 401:
                    raise SourceError(f"{cause}. The token is refused; give the source a valid one.")
                if response.status_code not in _PASSING_STATUSES and not self._is_throttled(response):
                    raise Refused(f"{cause}.", response.status_code)
                asked_seconds = min(_asked_seconds(response.headers), _LONGEST_WAIT.total_seconds())
                if response.is_client_error:
                    asked_seconds = asked_seconds or self._throttled_seconds
                elif not asked_seconds:
                    error_type = Failing
            if not backoff.pause(asked_seconds):
                retry_at = times.now() + timedelta(seconds=asked_seconds) if asked_seconds else None
                raise error_type(f"{cause}. A later sync tries again.", retry_at)
        raise Stopped

    def _send(self, request: httpx.Request) -> httpx.Response:
        if self._token:
            if not self._may_have_token(request.url):
                raise Refused(f"{self._name} pointed to {request.url.host}, which is not given the token.")
            request.headers["Authorization"] = f"Bearer {self._token.value()}"
        # httpx drops the token where a redirect leaves the origin, but would send a form's secrets on. So only a GET
        # follows redirects.
        response = self._client.send(request, stream=True, follow_redirects=request.method == "GET")
        try:
            body = bytearray()
            for block in response.iter_bytes():
                body += block
                if len(body) > limits.MAX_FILE_BYTES:
                    raise Refused(f"It has more than {limits.MAX_FILE_BYTES:,} bytes, which is the limit.")
        finally:
            response.close()
        headers = {name: value for name, value in response.headers.items() if name != "content-encoding"}
        return httpx.Response(response.status_code, headers=headers, content=bytes(body), request=response.request)

    def _may_have_token(self, url: httpx.URL) -> bool:
        base = self._client.base_url
        if (url.scheme, url.host, url.port) == (base.scheme, base.host, base.port):
            return True
        return url.scheme == "https" and f".{url.host}".endswith(tuple(f".{name}" for name in self._file_domains))

    def _cause(self, response: httpx.Response) -> str:
        try:
            answer = response.json()
            error = answer.get("error_description") or answer.get("message") or answer.get("error") or ""
            reason = error.get("message", "") if isinstance(error, dict) else error
        except (ValueError, AttributeError):
            reason = ""
        shown = one_line(self._context.secrets.hidden_in(str(reason)))[:_LONGEST_REASON_CHARS].rstrip(".")
        cause = f"{self._name} answered {response.url.path} with {response.status_code}"
        return f"{cause}: {shown}" if shown else cause


def server_time(response: httpx.Response) -> datetime:
    """The time by the service's clock, which its own times must be compared with."""
    return _http_date(response.headers.get("date", "")) or times.now()


def _asked_seconds(headers: httpx.Headers) -> float:
    """`Retry-After` is a number of seconds or a date. GitHub gives the end of its hourly limit in another header."""
    retry_after = headers.get("retry-after", "")
    if retry_after.isdecimal():
        return float(retry_after)
    moment = _http_date(retry_after)
    reset = headers.get("x-ratelimit-reset", "")
    if moment:
        return max(moment.timestamp() - time.time(), 0)
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(float(reset) - time.time(), 0) + 1
    return 0


def _http_date(text: str) -> datetime | None:
    try:
        return times.parse_time(parsedate_to_datetime(text), "Date")
    except ValueError:
        return None
