"""The verbs that serve a store: over HTTP, and to a model over MCP."""

import signal
from typing import Annotated

from typer import Option

from pinpack.cli.app import (
    GroupsOption,
    ModelOption,
    RerankerOption,
    StoreOption,
    app,
    names,
    opened,
)
from pinpack.cli.output import say
from pinpack.core.errors import InvalidInput
from pinpack.store import DEFAULT_STORE


@app.command()
def mcp(
    name: Annotated[
        str | None, Option("--as", metavar="NAME", help="The agent's name. With a URL, an API key can give it.")
    ] = None,
    groups: GroupsOption = None,
    run: Annotated[str | None, Option(metavar="NAME", help="The run of all its packs and writes.")] = None,
    read_only: Annotated[bool, Option("--read-only", help="Leave out the tools write and forget.")] = False,
    trusted: Annotated[bool, Option("--trusted", help="Let it write and change standing records.")] = False,
    model: ModelOption = None,
    reranker: RerankerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Serve MCP on standard input and output, as a named agent."""
    from pinpack.mcp.agent import agent_on
    from pinpack.mcp.server import serve_stdio

    if name is None and "://" not in store:
        raise InvalidInput("A model acts as a named agent. Name it, as in --as researcher.")
    with opened(store, create=not read_only, model=model, reranker=reranker) as handle:
        agent = agent_on(handle, name, names(groups) or (), run, read_only=read_only, trusted=trusted)
        serve_stdio(agent)


@app.command()
def serve(
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs keys.")] = "127.0.0.1",
    port: Annotated[int, Option(help="The port; 0 for any free one.")] = 8765,
    model: ModelOption = None,
    reranker: RerankerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Serve the store over HTTP."""
    from pinpack.server.listen import listen, server_for

    with opened(store, create=True, model=model, reranker=reranker) as handle, listen(handle, host, port) as listener:
        server = server_for(handle)
        # uvicorn raises the signal again when it has stopped, which would end the process with the store open.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, server.handle_exit)
        url_host = f"[{host}]" if ":" in host else host  # A URL has an IPv6 address in brackets.
        bound_port = listener.getsockname()[1]
        say(f"Serving on http://{url_host}:{bound_port}")
        server.run([listener])
