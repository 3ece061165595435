"""MCP over streamable HTTP. Nothing is kept between requests, so any replica can answer any of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import msgspec
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from pinpack.backends.operations import OPERATIONS, Arguments
from pinpack.core.defaults import MCP_RESULT_BYTES
from pinpack.core.errors import InvalidInput
from pinpack.mcp.agent import Agent, agent_on
from pinpack.mcp.server import server_of
from pinpack.server.auth import authenticate, in_named_space
from pinpack.server.lanes import Lanes
from pinpack.server.telemetry import Telemetry
from pinpack.store import Store

UNNAMED_AGENT = "agent"


class _Sizes(msgspec.Struct):
    max_bytes: int = MCP_RESULT_BYTES
    margin: float = 0.0


@dataclass(frozen=True)
class McpEndpoint:
    """An ASGI application that makes an MCP server for the caller of each request."""

    store: Store
    telemetry: Telemetry
    lanes: Lanes
    max_body_bytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        agent = await self.lanes.reading.run(partial(self._agent, request))
        server = server_of(agent, lambda tool: self.telemetry.call(f"mcp_{tool}", request.headers), self._run)
        transport = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=self.max_body_bytes
        )
        async with transport.run():
            await transport.handle_request(scope, receive, send)

    async def _run(self, tool: str, arguments: Arguments, answer: Callable[[], str]) -> str:
        """A tool takes the lane of the operation that has its name."""
        lane = self.lanes.of(OPERATIONS[tool], arguments) if tool in OPERATIONS else self.lanes.reading
        return await lane.run(answer)

    def _agent(self, request: Request) -> Agent:
        handle = authenticate(self.store, request)
        query = request.query_params
        # An API key brings a name. Without one the handle is the owner's, which a model never acts as.
        default_name = UNNAMED_AGENT if handle is self.store else None
        try:
            sizes = msgspec.convert(dict(query), _Sizes, strict=False)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"The URL can't be used: {error}.") from error
        name = query.get("as") or default_name
        handle = in_named_space(handle, request, query.get("space"))
        return agent_on(
            handle, name, query.getlist("group"), query.get("run"), max_bytes=sizes.max_bytes, margin=sizes.margin
        )
