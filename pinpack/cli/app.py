"""The app, and the options that several verbs share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer import Option

import pinpack
from pinpack.cli.overview import VerbsByTask
from pinpack.core.errors import InvalidInput

app = typer.Typer(
    cls=VerbsByTask,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

EXIT_FOUND_FAULTS = 3
"""The verb ran to its end, and has failures to report."""

StoreOption = Annotated[
    str, Option("--store", envvar="PINPACK_STORE", metavar="DIR|URL", help="The store's folder, or its URL.")
]
ConfiguredStoreOption = Annotated[
    str | None,
    Option("--store", envvar="PINPACK_STORE", metavar="DIR|URL", help="The store. By default, that of pinpack.toml."),
]
ConfigOption = Annotated[str, Option("--config", metavar="FILE", help="The file that names the sources.")]
SpaceOption = Annotated[
    str | None, Option("--space", envvar="PINPACK_SPACE", metavar="NAME", help="A space of the store.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
AsOption = Annotated[str | None, Option("--as", metavar="NAME", help="Act as this caller, and not as the owner.")]
GroupsOption = Annotated[
    list[str] | None, Option("--group", "--groups", metavar="NAME", help="A group of that caller. Repeatable.")
]
ReadersOption = Annotated[
    list[str] | None,
    Option(
        "--readers", "--reader", metavar="NAMES", help="Who may read it, with commas. '*': everyone. '': its author."
    ),
]
ModelOption = Annotated[
    str | None, Option("--model", envvar="PINPACK_MODEL", metavar="NAME", help="The embedding model of a new store.")
]
RerankerOption = Annotated[
    str | None,
    Option("--reranker", envvar="PINPACK_RERANKER", metavar="NAME", help="A cross-encoder to reorder the best hits."),
]
MarginOption = Annotated[
    float | None,
    Option(
        metavar="SHARE", help="Leave this share of a budget unused, for a model that counts more tokens than o200k."
    ),
]
WaitOption = Annotated[bool, Option("--wait/--no-wait", help="Wait until it is embedded.")]
ResidentOption = Annotated[
    bool, Option(envvar="PINPACK_RESIDENT", help="Whether a process may stay behind. See `pinpack resident`.")
]
KeyArgument = Annotated[str, typer.Argument(help="The record's key.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("pinpack", version("pinpack"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """The shared memory of a team of AI agents.

    Start with `pinpack ingest FOLDER`, and then `pinpack pack "YOUR QUESTION"`. Each command has its own --help.
    """


def names(values: list[str] | None) -> list[str] | None:
    """Names from an option that may be repeated, or hold several with commas."""
    if values is None:
        return None
    parts = ",".join(values).split(",")
    return [part.strip() for part in parts if part.strip()]


def json_in(text: str | None, option: str) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{option} is not JSON ({error}). Put names and strings in double quotes.") from error


def require_caller(caller: str | None, groups: list[str] | None) -> None:
    if groups and caller is None:
        raise InvalidInput("--group needs --as. Name the caller who is in that group.")


@contextmanager
def opened(
    location: str,
    caller: str | None = None,
    groups: list[str] | None = None,
    *,
    space: str | None,
    create: bool = False,
    model: str | None = None,
    reranker: str | None = None,
) -> Iterator["pinpack.Store"]:
    """Open the store, as `caller` if one is named and otherwise as its owner. `create` is for the space too."""
    require_caller(caller, groups)
    with pinpack.open(location, model=model or None, reranker=reranker or None, create=create) as store:
        handle = store if space is None else store.space(space, create=create)
        yield handle if caller is None else handle.acting_as(caller, names(groups) or ())
