"""The web application: one route for each operation of the store."""

import asyncio
import json
import logging
import threading
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from opentelemetry.trace import TracerProvider
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Route

from pinpack.backends.json_schema import arguments_from
from pinpack.backends.operations import OPERATIONS, Arguments, Operation
from pinpack.core.defaults import DEFAULT_SPACE
from pinpack.core.errors import Forbidden, InvalidInput, NotFound, PinpackError
from pinpack.core.validation import check_name
from pinpack.core.waiting import Abandoned, abandoned_on
from pinpack.packer.pack import Pack
from pinpack.server.auth import handle_for
from pinpack.server.errors import problem_response
from pinpack.server.inspector_routes import inspector_routes
from pinpack.server.lanes import Lane, Lanes
from pinpack.server.mcp import McpEndpoint
from pinpack.server.openapi import openapi_document
from pinpack.server.telemetry import Telemetry
from pinpack.store import Store
from pinpack.store.operation import report_bug, request_idempotency_key

_log = logging.getLogger("pinpack")

MAX_BODY_BYTES = 64_000_000
_MAX_IDEMPOTENCY_KEY_CHARS = 200
# A larger body takes so long to parse that it would hold up the event loop.
_SMALL_BODY_BYTES = 16_000
_CLIENT_CLOSED_REQUEST = 499


def create_app(store: Store, tracer_provider: TracerProvider | None = None) -> FastAPI:
    """`store` is the owner's handle, and stays open. If it has no API keys, serve the app on loopback only."""
    app = FastAPI(docs_url=None, redoc_url=None, redirect_slashes=False)
    app.openapi = cache(lambda: openapi_document(list(OPERATIONS.values())))  # type: ignore[method-assign]
    telemetry = Telemetry(store, tracer_provider)
    lanes = Lanes()
    for operation in OPERATIONS.values():
        methods = ["POST", "GET"] if operation.by_get else ["POST"]
        app.add_route(f"/v1/{operation.name}", _endpoint(store, operation, telemetry, lanes), methods)
    app.router.routes.append(Route("/mcp", McpEndpoint(store, telemetry, lanes, MAX_BODY_BYTES), methods=["POST"]))
    app.router.routes += inspector_routes()

    @app.get("/healthz")
    def health() -> dict[str, str]:
        store.position()
        return {"status": "ok"}

    @app.get("/metrics")
    def metrics(request: Request) -> Response:
        if handle_for(store, request).whoami().space != DEFAULT_SPACE:
            raise Forbidden("The metrics count the calls of all spaces. Use a key of the default space.")
        return Response(telemetry.exposition(), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(PinpackError)
    async def refused(request: Request, error: PinpackError) -> Response:
        return problem_response(error)

    @app.exception_handler(HTTPException)
    async def unroutable(request: Request, error: HTTPException) -> Response:
        error_type = NotFound if error.status_code == 404 else InvalidInput
        refusal = error_type(f"{error.detail}. See /openapi.json.")
        return problem_response(refusal, error.status_code, dict(error.headers or {}))

    return app


def _endpoint(
    store: Store, operation: Operation, telemetry: Telemetry, lanes: Lanes
) -> Callable[[Request], Awaitable[Response]]:
    def run(handle: Store, request: Request, arguments: Arguments, unwanted: threading.Event) -> bytes:
        idempotency_key = request.headers.get("idempotency-key")
        if idempotency_key:
            check_name(idempotency_key, "Idempotency-Key")
            # The worker thread has a copy of the context, so the value ends with this call.
            request_idempotency_key.set(idempotency_key[:_MAX_IDEMPOTENCY_KEY_CHARS])
        method = getattr(handle, operation.name)
        # A call that can't be repeated, such as an erasure, is carried through even if its client has gone.
        with abandoned_on(unwanted if operation.repeatable else None):
            result = method(**arguments)
        if isinstance(result, Pack):
            telemetry.packed(result)
        return _encode(result)

    async def endpoint(request: Request) -> Response:
        try:
            with telemetry.call(operation.name, request.headers):
                # The caller is checked first, so that a stranger can't make the server read a large body.
                handle = await lanes.reading.run(partial(handle_for, store, request))
                body = await _read_body(request)
                parse = partial(_arguments, operation, request, body)
                arguments = parse() if len(body) <= _SMALL_BODY_BYTES else await lanes.reading.run(parse)
                call = partial(run, handle, request, arguments)
                lane = lanes.of(operation, arguments)
                answer = None
                if operation.waits and lane.is_busy:
                    answer = await _answer_at_hand(call, lanes.reading)
                if answer is None:
                    answer = await _run_while_wanted(call, request, lane)
        except (ClientDisconnect, Abandoned):
            _log.debug("The client of a call of %s went away.", operation.name)
            return Response(status_code=_CLIENT_CLOSED_REQUEST)
        except (PinpackError, HTTPException):
            raise
        except Exception as error:
            return problem_response(report_bug(error, operation.name))
        return Response(answer, media_type="application/json", headers={"Cache-Control": "no-store"})

    return endpoint


async def _answer_at_hand(call: Callable[[threading.Event], bytes], lane: Lane) -> bytes | None:
    """Try the call without letting it wait, so that it needn't queue behind those that do. None if it has to wait."""
    no_waiting = threading.Event()
    no_waiting.set()
    try:
        return await lane.run(partial(call, no_waiting))
    except Abandoned:
        _log.debug("A call has to wait, and queues for a thread.")
        return None


async def _run_while_wanted(call: Callable[[threading.Event], bytes], request: Request, lane: Lane) -> bytes:
    """Run the call on a thread, and end its waits if the client hangs up. The request's body must have been read."""
    hung_up = threading.Event()
    # After the body, the only message that can come is that of a disconnect.
    disconnect = asyncio.ensure_future(request.receive())
    disconnect.add_done_callback(lambda _: hung_up.set())
    try:
        return await lane.run(partial(call, hung_up))
    finally:
        disconnect.cancel()


async def _read_body(request: Request) -> bytes:
    too_large = HTTPException(413, f"The request is over the limit of {MAX_BODY_BYTES:,} bytes; send less at once")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)


def _encode(result: object) -> bytes:
    try:
        return msgspec.json.encode(result)
    except UnicodeEncodeError:  # A scratch value may hold a lone surrogate, which only `json` can write.
        return json.dumps(result).encode()


def _arguments(operation: Operation, request: Request, body: bytes) -> dict[str, Any]:
    try:
        if request.method != "POST":
            # The values of a query string are all text, so numbers are read from it.
            return arguments_from(operation, dict(request.query_params), strict=False)
        return arguments_from(operation, json.loads(body or b"{}"))
    except msgspec.ValidationError as error:
        raise InvalidInput(f"The arguments of {operation.name} are wrong: {error}. See /openapi.json.") from error
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The body is not JSON: {error}. Send one object with the call's arguments.") from error
