"""A store behind `pinpack serve`. The client has no list of calls: it sends whichever operation it is handed."""

import json
import logging
import secrets
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import is_dataclass
from datetime import date, timedelta
from functools import partial
from typing import Any, NoReturn, Self
from urllib.parse import quote

import httpx
import msgspec

from pinpack.backends.json_schema import result_type
from pinpack.backends.operations import LOCAL_ARGUMENTS, OPERATIONS, Arguments, Call, Operation
from pinpack.core.access import Trust
from pinpack.core.defaults import DEFAULT_SPACE
from pinpack.core.errors import InvalidInput, StoreError, error_from, store_closed
from pinpack.core.hashing import digest
from pinpack.core.retry import Backoff, RetryPolicy, asked_pause_seconds

_log = logging.getLogger("pinpack")

_USUAL_TIMEOUT = httpx.Timeout(120, connect=5)
_SLOW_CALL_TIMEOUT = httpx.Timeout(None, connect=5)
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1
_RETRIED_STATUSES = (502, 503, 504)
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class HttpBackend:
    """Sends calls to a server, which checks roles and limits. Its copies for other callers share its connections."""

    is_local = False
    space_name = DEFAULT_SPACE

    def __init__(self, url: str, api_key: str | None, retry_seconds: float) -> None:
        parsed = _parse_url(url)
        if api_key is not None and not (isinstance(api_key, str) and api_key.isascii() and api_key.isprintable()):
            raise InvalidInput("The API key holds characters that no key has. Copy it again.")
        if not isinstance(retry_seconds, int | float) or not retry_seconds >= 0:
            raise InvalidInput(f"retry_seconds must be a number of at least 0; got {retry_seconds!r}.")
        self.location = url.rstrip("/")
        self.retry_seconds = retry_seconds
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key.strip()}"
        self._http = httpx.Client(
            # The environment's proxy is not for a server on this machine.
            trust_env=parsed.host not in _LOOPBACK_HOSTS,
            # Loading the certificates takes longer than a pack, so plain HTTP goes without them.
            verify=parsed.scheme == "https",
        )

    @property
    def local(self) -> NoReturn:
        raise InvalidInput(
            "That call works with the files or the network of the store's machine, so a server doesn't offer it. "
            "Run it there, on the store itself."
        )

    @property
    def credentials(self) -> bytes:
        """A hash of the URL and the headers, by which the server knows this handle's caller and space."""
        return digest(self.location, sorted(self._headers.items()))

    def call(self, call: Call) -> Any:
        return call.operation.sender(call, partial(self._send, call.operation))

    def in_space(self, name: str) -> Self:
        narrowed = self._with_headers({"Pinpack-Space": quote(name, safe="")})
        narrowed.space_name = name
        narrowed._send(OPERATIONS["whoami"], {})  # The server says whether the space is there, and is the key's.
        return narrowed

    def acting_as(self, name: str, groups: Iterable[str]) -> Self:
        quoted_groups = ",".join(quote(group, safe="") for group in groups)
        return self._with_headers({"Pinpack-As": quote(name, safe=""), "Pinpack-Groups": quoted_groups})

    def trusted_at_most(self, trust: Trust) -> Self:
        return self._with_headers({"Pinpack-Trust": trust})

    def close(self) -> None:
        self._http.close()

    def close_soon(self) -> None:
        self.close()

    def _with_headers(self, headers: dict[str, str]) -> Self:
        narrowed = copy(self)
        narrowed._headers = self._headers | headers
        return narrowed

    def _send(self, operation: Operation, arguments: Arguments) -> Any:
        body = _encode_request(operation, arguments)
        if self._http.is_closed:
            raise store_closed()
        response = self._post_with_retries(operation, body)
        return self._decode_response(operation, response)

    def _post_with_retries(self, operation: Operation, body: str) -> httpx.Response:
        url = f"{self.location}/v1/{operation.name}"
        # All tries have one idempotency key, so that a write whose answer was lost is not made twice.
        headers = self._headers | {"Idempotency-Key": secrets.token_hex(16)}
        timeout = _SLOW_CALL_TIMEOUT if operation.slow else _USUAL_TIMEOUT
        policy = RetryPolicy(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, deadline_seconds=self.retry_seconds)
        backoff = Backoff(policy)
        while True:
            try:
                response = self._http.post(url, content=body, headers=headers, timeout=timeout)
            except httpx.TransportError as error:
                may_retry = operation.repeatable or _was_never_sent(error)
                if not (may_retry and backoff.pause()):
                    raise self._no_answer(operation, error) from error
                _log.debug("Trying %s again after %s.", operation.name, type(error).__name__)
            else:
                retry_after = response.headers.get("retry-after")
                is_passing_fault = response.status_code in _RETRIED_STATUSES
                may_retry = _was_turned_away(response) or (operation.repeatable and is_passing_fault)
                if not (may_retry and backoff.pause(asked_pause_seconds(retry_after))):
                    return response
                _log.debug("Trying %s again after the status %d.", operation.name, response.status_code)

    def _no_answer(self, operation: Operation, error: httpx.TransportError) -> StoreError:
        changed_nothing = _was_never_sent(error) or operation.role == "read"
        doubt = "" if changed_nothing else " The call may or may not have been made."
        return StoreError(
            f"The server at {self.location} doesn't answer ({error or type(error).__name__}).{doubt} "
            "Check that `pinpack serve` runs there."
        )

    def _decode_response(self, operation: Operation, response: httpx.Response) -> Any:
        try:
            answer = json.loads(response.content)  # Unlike msgspec's, this decoder takes lone surrogates.
            if response.is_success:
                return msgspec.convert(answer, result_type(operation))
            refusal = error_from(answer["title"], answer["detail"], answer)
        except (ValueError, KeyError, TypeError) as error:
            raise StoreError(
                f"{self.location} answered {response.status_code}, not as Pinpack does. Check the URL."
            ) from error
        # This stands outside the `try`, because `InvalidInput` is a `ValueError`.
        raise refusal


def _parse_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise InvalidInput(f"The store's URL is not valid: {error}. Write it as http://host:port.") from error
    if parsed.userinfo or not parsed.host:
        raise InvalidInput("The store's URL needs a host, and no user or password. Give the key as api_key.")
    return parsed


def _was_never_sent(error: httpx.TransportError) -> bool:
    return isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)


def _was_turned_away(response: httpx.Response) -> bool:
    """Whether the server itself says that it never began the call. A proxy's 503 may come after the call was made."""
    is_the_servers = b'"urn:pinpack:' in response.content
    return response.status_code == 503 and "retry-after" in response.headers and is_the_servers


def _encode_request(operation: Operation, arguments: Arguments) -> str:
    sent = {name: value for name, value in arguments.items() if name not in LOCAL_ARGUMENTS}
    try:
        return json.dumps(sent, default=_as_json_value, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"An argument of {operation.name} can't be used: {error}.") from error


def _as_json_value(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return dict(value)
    if is_dataclass(value):
        return msgspec.to_builtins(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"it must be a string, a number, a time or a list, not {type(value).__name__}")
