"""Errors as problem+json (RFC 9457)."""

import json
from dataclasses import dataclass

from starlette.responses import Response

from pinpack.core import errors
from pinpack.server.lanes import RETRY_SECONDS, Overloaded

MEDIA_TYPE = "application/problem+json"
_STATUS: dict[type[errors.PinpackError], int] = {
    errors.InvalidInput: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.VersionConflict: 409,
    errors.SnapshotGone: 410,
    errors.BudgetTooSmall: 422,
    errors.LimitExceeded: 429,
    errors.ModelError: 503,
    errors.StoreError: 503,
}
# The Retry-After for a limit that waiting doesn't lift. An admin may have raised the limit by then.
_FALLBACK_RETRY_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Problem:
    """The body of an error. `title` is the name of the error's class in Python."""

    type: str
    title: str
    status: int
    detail: str
    needed: int | None = None
    limit: str | None = None
    retry_after: int | None = None


def problem_response(
    error: errors.PinpackError, status: int | None = None, headers: dict[str, str] | None = None
) -> Response:
    headers = dict(headers or {})
    if isinstance(error, Overloaded):
        headers["Retry-After"] = str(RETRY_SECONDS)
        error = errors.StoreError(str(error))
    name = type(error).__name__
    status = status or _STATUS.get(type(error), 500)
    if isinstance(error, errors.LimitExceeded):
        headers["Retry-After"] = str(error.retry_after or _FALLBACK_RETRY_SECONDS)
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    body = {
        "type": f"urn:pinpack:{name}",
        "title": name,
        "status": status,
        "detail": str(error),
        **errors.details_of(error),
    }
    return Response(json.dumps(body), status, headers, MEDIA_TYPE)
