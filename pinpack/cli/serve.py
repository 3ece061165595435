"""The verbs that serve a store: over HTTP, and to a model over MCP."""

import signal
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from pinpack.cli.app import (
    ConfigOption,
    GroupsOption,
    MarginOption,
    ModelOption,
    RerankerOption,
    SpaceOption,
    StoreOption,
    app,
    names,
    opened,
)
from pinpack.cli.output import say
from pinpack.cli.sync import syncing
from pinpack.core.defaults import DEFAULT_CONFIGURATION, DEFAULT_STORE, MCP_RESULT_BYTES
from pinpack.core.errors import InvalidInput
from pinpack.maintenance.resident import IDLE_SECONDS, start_resident, stop_resident


@app.command()
def mcp(
    name: Annotated[
        str | None, Option("--as", metavar="NAME", help="The agent's name. With a URL, an API key can give it.")
    ] = None,
    groups: GroupsOption = None,
    run: Annotated[str | None, Option(metavar="NAME", help="The run of all its packs and writes.")] = None,
    read_only: Annotated[
        bool, Option("--read-only", help="Leave out the tools that write, retire and forget.")
    ] = False,
    trusted: Annotated[bool, Option("--trusted", help="Let it write and change standing records.")] = False,
    max_bytes: Annotated[int, Option(help="The most that the client shows of a result.")] = MCP_RESULT_BYTES,
    margin: MarginOption = None,
    model: ModelOption = None,
    reranker: RerankerOption = None,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
) -> None:
    """Serve MCP on standard input and output, as a named agent."""
    from pinpack.mcp.agent import agent_on
    from pinpack.mcp.server import serve_stdio

    if name is None and "://" not in store:
        raise InvalidInput("A model acts as a named agent. Name it, as in --as researcher.")
    with opened(store, space=space, create=not read_only, model=model, reranker=reranker) as handle:
        agent = agent_on(
            handle,
            name,
            names(groups) or (),
            run,
            read_only=read_only,
            trusted=trusted,
            max_bytes=max_bytes,
            margin=margin or 0.0,
        )
        serve_stdio(agent)


@app.command()
def serve(
    context: Context,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs keys.")] = "127.0.0.1",
    port: Annotated[int, Option(help="The port; 0 for any free one.")] = 8765,
    sync: Annotated[bool, Option("--sync", help="Keep the sources of pinpack.toml in sync meanwhile.")] = False,
    config: ConfigOption = DEFAULT_CONFIGURATION,
    model: ModelOption = None,
    reranker: RerankerOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Serve the store over HTTP."""
    from pinpack.ingest.sync.configuration import read_configuration
    from pinpack.server.listen import listen, server_for

    configuration = read_configuration(config) if sync else None
    if configuration:
        origin = context.get_parameter_source("store")
        if origin is None or origin.name == "DEFAULT":
            store = configuration.store
        model = model or configuration.model
    with (
        opened(store, space=None, create=True, model=model, reranker=reranker) as handle,
        listen(handle, host, port) as listener,
        syncing(handle, config, configuration.space) if configuration else nullcontext(),
    ):
        server = server_for(handle)
        # uvicorn raises the signal again when it has stopped, which would end the process with the store open.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, server.handle_exit)
        url_host = f"[{host}]" if ":" in host else host  # A URL has an IPv6 address in brackets.
        bound_port = listener.getsockname()[1]
        say(f"Serving on http://{url_host}:{bound_port}")
        server.run([listener])


@app.command()
def resident(
    stop: Annotated[bool, Option("--stop", help="End it, and wait until it has.")] = False,
    idle: Annotated[float, Option(min=1, metavar="SECONDS", help="End when idle for this long.")] = IDLE_SECONDS,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Leave a process behind that holds the index and the model, so that `pack` and `hook` answer sooner."""
    if "://" in store:
        raise InvalidInput("Only a store in a folder has a resident process. For any other, run `pinpack serve`.")
    with opened(store, space=None) as handle:
        folder = Path(handle.location)
    if stop:
        say("The resident process has ended." if stop_resident(folder) else "No resident process is running.")
    elif start_resident(folder, idle):
        say(f"A resident process is starting. It ends when it has been idle for {idle:g} s, or with --stop.")
    else:
        say("A resident process is running already.")
